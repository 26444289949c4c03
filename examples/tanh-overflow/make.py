#!/usr/bin/env python3
"""Write model.pt2 and capture.safetensors beside this file.

The model is a small GPT. The capture is of a run in which tanh was computed as
(e^2x - 1) / (e^2x + 1), as a GPU compiler once shipped it. Above x = 44.4 that is inf / inf.
"""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

VOCABULARY, WIDTH, HEADS, TOKENS = 96, 32, 4, 12


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(x).view(1, TOKENS, 3 * HEADS, -1).transpose(1, 2)
        place = torch.arange(TOKENS)
        causal = place[None, :] <= place[:, None]
        y = F.scaled_dot_product_attention(*heads.split(HEADS, dim=1), attn_mask=causal)
        return self.out(y.transpose(1, 2).reshape(x.shape))


class Gelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attn = Attention()
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.act = Gelu()

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(self.ln_1(x))
        return x + self.down(self.act(self.up(self.ln_2(x))))


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(TOKENS, WIDTH)
        self.h = nn.Sequential(Block(), Block(), Block())
        self.ln_f = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.places(torch.arange(TOKENS))
        return self.head(self.ln_f(self.h(x)))


class FaultyRuntime(torch.fx.Interpreter):
    """Runs a graph on PyTorch's kernels, all but tanh, and keeps every value."""

    def __init__(self, module: torch.fx.GraphModule) -> None:
        super().__init__(module)
        self.values: dict[str, Tensor] = {}

    def run_node(self, node: torch.fx.Node) -> Any:
        result = super().run_node(node)
        if node.target is torch.ops.aten.tanh.default:
            grown = torch.exp(2 * self.env[node.args[0]])
            result = (grown - 1) / (grown + 1)
        if node.op == "call_function" and isinstance(result, Tensor):
            self.values[node.name] = result.clone(memory_format=torch.contiguous_format)
        return result


def drop_folders_from_traces(program: torch.export.ExportedProgram) -> None:
    for node in program.graph.nodes:
        trace = node.meta.get("stack_trace") or ""
        trace = re.sub(r'File "[^"]*(/torch/[^"]*)"', r'File "...\1"', trace)
        node.meta["stack_trace"] = re.sub(r'File "[^"]*make\.py"', 'File "make.py"', trace)


@torch.no_grad()
def main(folder: Path) -> None:
    torch.manual_seed(0)
    model, tokens = Gpt().eval(), torch.randint(VOCABULARY, (1, TOKENS))
    model.h[1].up.bias[77] = 10  # one outlier channel, as trained models have

    program = torch.export.export(model, (tokens,))
    drop_folders_from_traces(program)
    torch.export.save(program, folder / "model.pt2")

    specs = program.graph_signature.input_specs
    runtime = FaultyRuntime(program.graph_module)
    runtime.run(*(program.state_dict[spec.target] if spec.target else tokens for spec in specs))
    save_file({"tokens": tokens, **runtime.values}, folder / "capture.safetensors")


if __name__ == "__main__":
    main(Path(__file__).parent)
