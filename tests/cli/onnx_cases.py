"""Models with their inputs and expected outputs, from ONNX's test data and from ONNX Runtime."""

import json
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

NODE_DATA = Path(onnx.__file__).parent / "backend/test/data/node"

SAFETENSORS_DTYPES = {
    "BOOL": np.bool_,
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": ml_dtypes.bfloat16,
    "C64": np.complex64,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}
SAFETENSORS_NAMES = {np.dtype(dtype): name for name, dtype in SAFETENSORS_DTYPES.items()}
WIDENED = {"int2": "i1", "int4": "i1", "uint2": "u1", "uint4": "u1", "float4_e2m1fn": "f4"}


def as_stored(array):
    """safetensors has no dtype under a byte."""
    return array.astype(WIDENED.get(array.dtype.name, array.dtype))


def save_tensors(path, tensors):
    """By hand, since the safetensors library has no FP8 or bf16 for NumPy."""
    header, body = {}, bytearray()
    for name, array in tensors.items():
        array = as_stored(array)
        header[name] = {
            "dtype": SAFETENSORS_NAMES[array.dtype],
            "shape": array.shape,
            "data_offsets": [len(body), len(body) + array.nbytes],
        }
        body += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + body)
    return path


def load_tensors(path):
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    body = raw[start:]
    return {
        name: np.frombuffer(
            body[slice(*entry["data_offsets"])], SAFETENSORS_DTYPES[entry["dtype"]]
        ).reshape(entry["shape"])
        for name, entry in json.loads(raw[8:start]).items()
        if name != "__metadata__"
    }


def declare(name, array):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


def make_model(nodes, inputs=(), outputs=("y",), weights=(), opset=21, **fields):
    """An output that is only a name is declared with no type."""
    outputs = [onnx.ValueInfoProto(name=o) if isinstance(o, str) else o for o in outputs]
    graph = helper.make_graph(nodes, "main", inputs, outputs, weights)
    fields = {"ir_version": 10, "opset_imports": [helper.make_opsetid("", opset)], **fields}
    return helper.make_model(graph, **fields)


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in model.graph.output]
    return dict(zip(names, session.run(names, inputs), strict=True))


@dataclass
class Case:
    model: Path
    inputs: dict
    outputs: dict
    data: Path | None = None  # the same in ONNX's test-data layout


def stored_case(name):
    """What is not a tensor of numbers is left out, for irlens to refuse the model itself."""
    folder = NODE_DATA / name
    graph = onnx.load(folder / "model.onnx").graph

    def read(kind, values):
        return {
            value.name: numpy_helper.to_array(
                onnx.load_tensor(folder / f"test_data_set_0/{kind}_{i}.pb")
            )
            for i, value in enumerate(values)
            if value.type.tensor_type.elem_type not in (0, onnx.TensorProto.STRING)
        }

    tensors = read("input", graph.input), read("output", graph.output)
    return Case(folder / "model.onnx", *tensors, folder / "test_data_set_0")


class Op:
    """One node. An array is an input, a list is a weight, and None is an operand left out."""

    def __init__(self, op, *operands, opset=21, outputs=1, domain="", **attributes):
        self.domain = domain
        self.op, self.operands, self.attributes = op, operands, attributes
        self.opset, self.outputs = opset, [f"y{i}" for i in range(outputs)]
        self.results = None

    def giving(self, *results):
        """Where ONNX Runtime has no kernel, or departs from the specification."""
        self.results = dict(zip(self.outputs, results, strict=True))
        return self

    def __str__(self):
        operands = [
            f"{x.dtype}{list(x.shape)}" if isinstance(x, np.ndarray) else x for x in self.operands
        ]
        attributes = [
            f"{key}={getattr(value, 'dims', value)}" for key, value in self.attributes.items()
        ]
        return f"{self.op}-{self.opset}({','.join(map(str, operands + attributes))})".replace(
            " ", ""
        )

    def write(self, folder):
        """Gives the model and its inputs, and leaves the model in `folder`."""
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        named = list(zip(names, self.operands, strict=True))
        inputs = {name: x for name, x in named if isinstance(x, np.ndarray)}
        weights = [
            numpy_helper.from_array(np.array(x, "f4" if float in map(type, x) else "i8"), name)
            for name, x in named
            if isinstance(x, list)
        ]
        node = helper.make_node(self.op, names, self.outputs, domain=self.domain, **self.attributes)
        declared = [declare(name, x) for name, x in inputs.items()]
        model = make_model([node], declared, self.outputs, weights, self.opset)
        if self.domain:
            model.opset_import.append(helper.make_opsetid(self.domain, 1))
        onnx.save(model, folder / "model.onnx")
        return model, inputs

    def case(self, folder):
        model, inputs = self.write(folder)
        return Case(folder / "model.onnx", inputs, self.results or run_onnxruntime(model, inputs))
