#!/usr/bin/env python3
"""Write healthy captures that fool a simple error model, for score.py: make_hard_cases.py OUT."""

from __future__ import annotations

import json
import logging
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import torch
import torch.nn.functional as F
from faults import BF16, F16, F32
from make_corpus import SHORT, TARGETS
from safetensors.torch import save_file

T: TypeAlias = torch.Tensor


class Function(torch.nn.Module):
    def __init__(self, function: Callable[[T], T]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: T) -> T:
        return self.function(x)


def one_peak(*shape: int) -> T:
    x = torch.randn(shape)
    x[:, 0] = 18
    return x


def repeated_tokens() -> T:
    return torch.randn(3, 1, 1, 4, 64)[:, :, :, torch.randint(4, (2048,))]


def write_through_view(x: T) -> T:
    y = x.clone()
    y[:, :2].add_(1)
    return y * 2


CASES: dict[str, tuple[Callable[[T], T], Callable[[], T], tuple[torch.dtype, ...]]] = {
    "scalar-add": (lambda x: x + 0.1, lambda: torch.randn(64, 512) * 0.1, (F16, BF16)),
    "scalar-power": (lambda x: x**17.3, lambda: torch.rand(64, 512) + 0.6, (F32, F16, BF16)),
    "long-softmax": (lambda x: x.softmax(1), lambda: one_peak(4, 131072), (F32,)),
    "long-softmax-inner": (lambda x: x.softmax(1), lambda: one_peak(1, 131072, 4), (F32,)),
    "flat-pool": (
        lambda x: F.avg_pool2d(x, 224),
        lambda: torch.rand(1, 16, 1, 1).repeat(1, 1, 224, 224),
        (F32,),
    ),
    "constant-matvec": (lambda x: x @ x[0], lambda: torch.rand(16, 1).repeat(1, 16384), (F32,)),
    "constant-cumsum": (lambda x: x.cumsum(1), lambda: torch.rand(16, 1).repeat(1, 16384), (F32,)),
    "repeated-tokens": (
        lambda x: F.scaled_dot_product_attention(x[0], x[1], x[2]),
        repeated_tokens,
        (F16, BF16),
    ),
    "offset-layernorm": (
        lambda x: F.layer_norm(x, (768,)),
        lambda: torch.randn(64, 768) + 10,
        (F32,),
    ),
    "bilinear": (
        lambda x: F.interpolate(x, size=(333, 333), mode="bilinear"),
        lambda: torch.randn(1, 2, 224, 224),
        (F32,),
    ),
    "elu": (F.elu, lambda: torch.randn(64, 512) * torch.logspace(-8, 1, 512), (F32,)),
    "write-through-view": (write_through_view, lambda: torch.randn(8, 8), (F32,)),
}

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    out, cases = Path(sys.argv[1]), []
    out.mkdir(parents=True, exist_ok=True)
    for name, (function, make_input, dtypes) in CASES.items():
        for framework, dtype in TARGETS:
            if dtype not in dtypes:
                continue
            torch.manual_seed(1)
            model = f"{name}-{SHORT[dtype]}{framework.suffix}"
            runner = framework(Function(function).eval(), make_input().to(dtype), out / model)
            save_file(runner.run({}), out / f"{model}.safetensors")
            cases.append(
                {
                    "name": model,
                    "model": model,
                    "capture": f"{model}.safetensors",
                    "density": "all",
                    "fault": None,
                }
            )
    (out / "cases.json").write_text(json.dumps(cases, indent=1))
