#!/usr/bin/env python3
"""Write the full-size inputs that speed is measured on (2 GB): make_workloads.py OUT."""

from __future__ import annotations

import sys
from pathlib import Path

import models
import numpy as np
import onnx
import torch
import transformers as hf
from frameworks import OnnxRuntime
from onnx import helper, numpy_helper
from safetensors.torch import save_file


def gpt2(out: Path) -> None:
    """GPT-2 small, 128 tokens, with every value that ONNX Runtime computed."""
    zoo: models.Zoo = {
        "gpt2": (lambda: hf.GPT2LMHeadModel(hf.GPT2Config(use_cache=False)), "input_ids")
    }
    model, _ = models.build(zoo, "gpt2", torch.float32, seed=1)
    runner = OnnxRuntime(model, torch.randint(50257, (1, 128)), out / "gpt2.onnx")
    save_file(runner.run({}), out / "gpt2.safetensors")


def tensor_pair(out: Path) -> None:
    """Two near-equal attention tensors of a video model: 48 million elements each."""
    a = torch.randn(1, 9360, 40, 128)
    b = a + 0.01 * torch.randn_like(a)
    for name, dtype in (("f32", torch.float32), ("bf16", torch.bfloat16)):
        save_file({"q": a.to(dtype)}, out / f"a-{name}.safetensors")
        save_file({"q": b.to(dtype)}, out / f"b-{name}.safetensors")


def deep(path: Path, blocks: int, edited: bool) -> None:
    """Five nodes to a residual block. `edited` renames all, and changes an attribute."""
    p = "u" if edited else "t"
    nodes, weights, x = [], [], "x"
    rng = np.random.default_rng(1)
    for i in range(blocks):
        w, a, b, c, d, y = (f"{p}{i * 6 + k}" for k in range(6))
        weights.append(numpy_helper.from_array(rng.normal(0, 0.3, (8, 8)).astype(np.float32), w))
        alpha = 0.2 if edited and i == blocks // 2 else 0.1
        nodes += [
            helper.make_node("MatMul", [x, w], [a]),
            helper.make_node("LeakyRelu", [a], [b], alpha=alpha),
            helper.make_node("Softmax", [b], [c], axis=-1),
            helper.make_node("Add", [x, c], [d]),
            helper.make_node("Tanh", [d], [y]),
        ]
        x = y
    io = [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [4, 8]) for n in ("x", x)]
    graph = helper.make_graph(nodes, "deep", io[:1], io[1:], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10), path
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    out = Path(sys.argv[1])
    out.mkdir(parents=True, exist_ok=True)
    gpt2(out)
    tensor_pair(out)
    for label, blocks in (("10k", 2_000), ("100k", 20_000)):
        deep(out / f"deep-{label}.onnx", blocks, edited=False)
        deep(out / f"deep-{label}-edited.onnx", blocks, edited=True)
