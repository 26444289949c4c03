#!/usr/bin/env python3
"""Check models and captures that are far larger than the memory allowed: size.py IRLENS FOLDER.

FOLDER needs 12 GB, and keeps them for the next run. ONNX Runtime makes every capture. Exits with 1
if a check needs over 2 GB.
"""

from __future__ import annotations

import multiprocessing
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from bench import Cost, Program

MOST_MEGABYTES = 2000
HEADS, HEAD_WIDTH = 8, 128


class Builder:
    """A graph whose weights go straight to a file beside it."""

    def __init__(self, folder: Path) -> None:
        import numpy as np

        self.folder = folder
        self.random = np.random.default_rng(1)
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.inputs: dict[str, Any] = {}
        self.size = 0

    def normal(self, *shape: int) -> Any:
        return self.random.standard_normal(shape, "float32")

    def input(self, array: Any) -> str:
        name = f"input_{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def weight(self, array: Any) -> str:
        from onnx import TensorProto

        name = f"weight_{len(self.weights)}"
        tensor = TensorProto(name=name, dims=array.shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in ("location", "weights"), ("offset", self.size), ("length", array.nbytes):
            tensor.external_data.add(key=key, value=str(value))
        with (self.folder / "weights").open("ab" if self.size else "wb") as file:
            array.tofile(file)
        self.size += array.nbytes
        self.weights.append(tensor)
        return name

    def op(self, kind: str, *operands: str, **attributes: Any) -> str:
        from onnx import helper

        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, operands, [name], **attributes))
        return name

    def linear(self, x: str, width: int, outputs: int) -> str:
        weight = self.normal(width, outputs)
        weight *= width**-0.5
        return self.op("MatMul", x, self.weight(weight))

    def save(self, captured: list[str]) -> None:
        import onnx
        import onnxruntime as ort
        from onnx import helper
        from safetensors.numpy import save_file

        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in captured]
        graph = helper.make_graph(self.nodes, "large", inputs, outputs, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11)
        onnx.save(model, self.folder / "model.onnx")
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
        values = ort.InferenceSession(self.folder / "model.onnx", options).run(None, self.inputs)
        capture = self.inputs | dict(zip(captured, values, strict=True))
        save_file(capture, self.folder / "capture.safetensors")

    def every_value(self) -> list[str]:
        return [node.output[0] for node in self.nodes]


def llama(g: Builder, layers: int, tokens: int, vocabulary: int) -> list[str]:
    """The widths are those of Llama 3 8B."""
    import numpy as np

    width, shared_width, inner = 4096, 1024, 14336
    angles = np.outer(range(tokens), 5e5 ** -np.linspace(0, 1, HEAD_WIDTH // 2))[None]
    turns = [g.weight(f(angles).astype("float32")) for f in (np.cos, np.sin)]

    def norm(x: str) -> str:
        return g.op("RMSNormalization", x, g.weight(1 + g.normal(width) / 10))

    def rotated(x: str, size: int) -> str:
        heads = size // HEAD_WIDTH
        return g.op("RotaryEmbedding", g.linear(x, width, size), *turns, num_heads=heads)

    ids = g.input(g.random.integers(vocabulary, size=(1, tokens)))
    x = g.op("Gather", g.weight(g.normal(vocabulary, width)), ids)
    for _ in range(layers):
        y = norm(x)
        operands = rotated(y, width), rotated(y, shared_width), g.linear(y, width, shared_width)
        y = g.op("Attention", *operands, is_causal=1, q_num_heads=32, kv_num_heads=8)
        x = g.op("Add", x, g.linear(y, width, width))
        y = norm(x)
        gate = g.linear(y, width, inner)
        y = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), g.linear(y, width, inner))
        x = g.op("Add", x, g.linear(y, inner, width))
    g.linear(norm(x), width, vocabulary)
    return g.every_value()


def fused_attention(g: Builder, tokens: int) -> list[str]:
    operands = [g.input(g.normal(1, HEADS, tokens, HEAD_WIDTH)) for _ in "qkv"]
    return [g.op("Attention", *operands, is_causal=1)]


def plain_attention(g: Builder, tokens: int, heads: int, is_dense: bool) -> list[str]:
    query, key, value = (g.input(g.normal(1, heads, tokens, HEAD_WIDTH)) for _ in "qkv")
    scores = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 1, 3, 2]))
    scores = g.op("Mul", scores, g.op("Constant", value_float=HEAD_WIDTH**-0.5))
    result = g.op("MatMul", g.op("Softmax", scores), value)
    return g.every_value() if is_dense else [result]


def chain(g: Builder, nodes: int) -> list[str]:
    x, weight = g.input(g.normal(4, 8)), g.weight(g.normal(8, 8))
    for _ in range(nodes // 2):
        x = g.op("Tanh", g.op("MatMul", x, weight))
    return g.every_value()


Maker = Callable[[Builder], list[str]]
CASES: dict[str, Maker] = {
    "llama": partial(llama, layers=5, tokens=128, vocabulary=128256),
    "attention-819": partial(fused_attention, tokens=819),
    "attention-8192": partial(fused_attention, tokens=8192),
    "plain-attention-8192": partial(plain_attention, tokens=8192, heads=HEADS, is_dense=False),
    "dense-attention-8192": partial(plain_attention, tokens=8192, heads=2, is_dense=True),
    "chain-10k": partial(chain, nodes=10_000),
    "chain-100k": partial(chain, nodes=100_000),
}


def make(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    builder = Builder(folder)
    builder.save(CASES[name](builder))


def measure(irlens: Path, name: str, folder: Path) -> Cost:
    capture = folder / "capture.safetensors"
    if not capture.exists():
        # Apart, since a child's peak memory starts from that of this process.
        maker = multiprocessing.Process(target=make, args=(name, folder))
        maker.start()
        maker.join()
    command: list[str | Path] = [irlens, "check", folder / "model.onnx", capture]
    return Program(name, command, proof=r"^(\S+) values?: \1 ok").run()


def main(irlens: Path, root: Path, names: list[str]) -> int:
    most = 0.0
    for name in names or CASES:
        cost = measure(irlens, name, root / name)
        gigabytes = sum(file.stat().st_size for file in (root / name).iterdir()) / 1e9
        print(f"{name:22}{gigabytes:6.2f} GB of files", end="")
        print(f"{cost.seconds:8.2f} s{cost.megabytes:7.0f} MB", flush=True)
        most = max(most, cost.megabytes)
    return int(most > MOST_MEGABYTES)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= set(CASES):
        sys.exit(f"{__doc__}\nAny more arguments choose from: {', '.join(CASES)}")
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
