"""Export a model, run it in a real framework and record every value, maybe with one replaced."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
import torch
from onnx import helper, numpy_helper

Tensors = dict[str, torch.Tensor]


@dataclass
class Site:
    """A node where a fault can go, described alike for ONNX and FX."""

    value: str
    kind: str
    args: list[Any]
    attrs: dict[str, Any] = field(default_factory=dict)


class Torch:
    """A torch.export archive, executed by PyTorch's own kernels."""

    suffix = ".pt2"

    def __init__(self, model: torch.nn.Module, x: torch.Tensor, path: Path) -> None:
        self.program = torch.export.export(model, (x,))
        torch.export.save(self.program, path)
        state = {**self.program.state_dict, **self.program.constants}
        specs = self.program.graph_signature.input_specs
        self.feed = [state[spec.target] if spec.target else x for spec in specs]
        self.inputs = {spec.arg.name: x for spec in specs if not spec.target}
        self.outputs = list(self.program.graph_signature.user_outputs)
        self.weights = {spec.arg.name: state[spec.target] for spec in specs if spec.target}

    def run(self, replace: Tensors) -> Tensors:
        seen = dict(self.inputs)

        class Recorder(torch.fx.Interpreter):
            def run_node(self, node: torch.fx.Node) -> Any:
                out = super().run_node(node)
                if node.name in replace:
                    out = torch.empty_like(out).copy_(replace[node.name])
                if node.op == "call_function" and isinstance(out, torch.Tensor):
                    seen[node.name] = out.clone(memory_format=torch.contiguous_format)
                return out

        with torch.no_grad():
            Recorder(self.program.graph_module).run(*self.feed)
        return seen

    def sites(self, seen: Tensors) -> list[Site]:
        known = {**self.weights, **seen}
        found = []
        for node in self.program.graph.nodes:
            if node.name not in seen or not str(node.target).startswith("aten."):
                continue
            op = str(node.target).split(".")[1]
            a = list(torch.fx.node.map_arg(node.args, lambda n: known.get(n.name))) + [None] * 6
            if op == "linear":
                found.append(Site(node.name, "matmul", [a[0], a[1].T, a[2]]))
            elif op == "addmm":
                found.append(Site(node.name, "matmul", [a[1], a[2], a[0]]))
            elif op == "conv2d":
                attrs = {"stride": a[3] or 1, "padding": a[4] or [0, 0], "groups": a[6] or 1}
                found.append(Site(node.name, "conv", a[:3], attrs))
            elif op == "layer_norm":
                found.append(
                    Site(node.name, "layernorm", [a[0], a[2], a[3]], {"eps": a[4] or 1e-5})
                )
            elif op == "scaled_dot_product_attention" and not a[5]:
                found.append(
                    Site(node.name, "attention", a[:4], {"scale": node.kwargs.get("scale")})
                )
            elif op == "gelu" and not node.kwargs or op in ("tanh", "silu"):
                found.append(Site(node.name, op, a[:1]))
            elif op in ("add", "mul") and all(torch.is_tensor(t) for t in a[:2]):
                found.append(Site(node.name, op, a[:2]))
        return found


class OnnxRuntime:
    """An ONNX export, executed by ONNX Runtime's CPU kernels."""

    suffix = ".onnx"

    def __init__(self, model: torch.nn.Module, x: torch.Tensor, path: Path) -> None:
        # onnxscript 0.5.6 folds BatchNorm wrongly when two convolutions share an input.
        optimize = not any(isinstance(m, torch.nn.BatchNorm2d) for m in model.modules())
        torch.onnx.export(
            model, (x,), path, dynamo=True, verbose=False, external_data=False, optimize=optimize
        )
        self.model = onnx.load(path)
        graph = self.model.graph
        self.inputs = {graph.input[0].name: x}
        self.outputs = [o.name for o in graph.output]
        self.weights = {t.name: torch.tensor(numpy_helper.to_array(t)) for t in graph.initializer}

    def run(self, replace: Tensors) -> Tensors:
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        graph = model.graph
        for node in graph.node:
            if node.output[0] in replace:
                constant = numpy_helper.from_array(replace[node.output[0]].numpy())
                node.CopyFrom(helper.make_node("Constant", [], node.output[:1], value=constant))
        names = [o for node in graph.node for o in node.output if o]
        graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in self.outputs)
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        session = ort.InferenceSession(model.SerializeToString(), options)
        values = session.run(names, {k: v.numpy() for k, v in self.inputs.items()})
        return {**self.inputs, **{n: torch.tensor(v) for n, v in zip(names, values, strict=True)}}

    def sites(self, seen: Tensors) -> list[Site]:
        known = {**self.weights, **seen}
        found = []
        for node in self.model.graph.node:
            op, value = node.op_type, node.output[0]
            a: list[Any] = [known.get(name) for name in node.input] + [None] * 3
            at = {x.name: helper.get_attribute_value(x) for x in node.attribute}
            if op in ("MatMul", "Gemm"):
                found.append(
                    Site(value, "matmul", [a[0], a[1].T if at.get("transB") else a[1], a[2]])
                )
            elif op == "Conv" and a[0].dim() == 4:
                attrs = {"stride": at["strides"], "padding": at["pads"][:2], "groups": at["group"]}
                found.append(Site(value, "conv", a[:3], attrs))
            elif op == "LayerNormalization":
                found.append(Site(value, "layernorm", a[:3], {"eps": at["epsilon"]}))
            elif op == "Gelu" and at["approximate"] == b"none" or op in ("Tanh", "Softmax"):
                found.append(Site(value, op.lower(), a[:1]))
            elif op in ("Add", "Mul"):
                found.append(Site(value, op.lower(), a[:2]))
        return found
