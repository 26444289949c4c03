"""A toy engine with one fault, for docs/tutorial.md.

    python engine.py MODEL INPUTS FOLDER [GLOB...]

FOLDER gets a capture of the inputs, the outputs, and the values that a GLOB names.
"""

import sys
from collections.abc import Callable
from fnmatch import fnmatch

import numpy as np
import onnx

import irlens


def layer_norm(x: np.ndarray, gain: np.ndarray, epsilon: float = 1e-5) -> np.ndarray:
    centred = x - x.mean(-1, keepdims=True)
    return gain * centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5)


KERNELS: dict[str, Callable[..., np.ndarray]] = {
    "Add": np.add,
    "Gather": lambda table, indices: table[indices],
    "LayerNormalization": layer_norm,
    "MatMul": np.matmul,
    "Relu": lambda x: np.maximum(x, 0),
}


def main(model: str, inputs: str, folder: str, *globs: str) -> None:
    graph = onnx.load(model).graph
    values = {weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}
    values.update(np.load(inputs))
    for node in graph.node:
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        operands = (values[name] for name in node.input)
        values[node.output[0]] = KERNELS[node.op_type](*operands, **attributes)

    ends = [value.name for value in (*graph.input, *graph.output)]
    for name in [value.name for value in graph.input] + [node.output[0] for node in graph.node]:
        if name in ends or any(fnmatch(name, glob) for glob in globs):
            irlens.save(name, values[name], folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
