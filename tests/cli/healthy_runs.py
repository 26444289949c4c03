"""Checks what PyTorch and ONNX Runtime really compute, in captures that name no engine."""

import numpy as np
import onnx
import onnxruntime
import torch
from graphs import write_tensors
from harness import check, verdicts
from torch_cases import Module, capture, save


class Run:
    """A model, and every value that an engine gave for it."""

    def report(self, *, dense=False, spoil=None, status=None):
        """`spoil` changes the last output. A sparse capture has only the inputs and the outputs."""
        values = {k: v for k, v in self.values.items() if dense or k in self.inputs + self.outputs}
        if spoil:
            values[self.outputs[-1]] = spoil(values[self.outputs[-1]])
        return check(self.model, self.write(values), status=status)

    def verdicts(self, **how):
        return verdicts(self.report(**how))

    def last(self, **how):
        """The report's entry for the last output."""
        return self.report(**how)["values"][self.outputs[-1]]


class TorchRun(Run):
    def __init__(self, folder, function, *inputs):
        program = torch.export.export(Module(lambda _, *given: function(*given)), inputs)
        self.model, self.values = folder / "model.pt2", capture(program, inputs)
        torch.export.save(program, self.model)
        self.inputs = list(program.graph_signature.user_inputs)
        self.outputs = list(program.graph_signature.user_outputs)

    def write(self, values):
        return save(values, self.model.with_name("capture.safetensors"))


class OnnxRun(Run):
    """`body` is in ONNX's own text, and its output is `y`. A keyword is an input."""

    def __init__(self, folder, body, weights=None, opset=20, **inputs):
        header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
        model = onnx.parser.parse_model(f"{header} g () => () {{{body}}}")
        graph = model.graph
        for name, x in inputs.items():
            dtype = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, x.shape))
        for name, weight in (weights or {}).items():
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(weight), name))
        self.model, self.inputs, self.outputs = folder / "model.onnx", list(inputs), ["y"]
        graph.output.add().name = "y"
        onnx.save(model, self.model)

        names = ["y", *(name for node in graph.node for name in node.output if name != "y")]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[1:])
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
        self.values = inputs | dict(zip(names, results, strict=True))

    def write(self, values):
        return write_tensors(self.model.parent, values)
