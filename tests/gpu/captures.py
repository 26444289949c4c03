"""Small models, exported and run by PyTorch, with every value recorded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from irlens.exported import feed_of, input_names
from irlens.folder import CaptureFolder, Step
from irlens.torch_settings import torch_metadata

HEAD_SIZE = 64


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width, bias=False)
        self.up, self.gate = nn.Linear(width, 3 * width), nn.Linear(width, 3 * width, bias=False)
        self.down = nn.Linear(3 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.norm(x)).view(*x.shape[:2], -1, HEAD_SIZE).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(
            *heads.split(heads.shape[1] // 3, dim=1), is_causal=True
        )
        x = x + self.out(attended.transpose(1, 2).reshape(x.shape))
        normed = self.mlp_norm(x)
        return x + self.down(functional.gelu(self.up(normed)) * functional.silu(self.gate(normed)))


class Subject(NamedTuple):
    model: nn.Module
    x: Tensor


def transformer(width: int = 256, layers: int = 2, tokens: int = 192) -> Subject:
    blocks = (Block(width) for _ in range(layers))
    ends = nn.Linear(width, 1000), nn.Softmax(-1)
    model = nn.Sequential(nn.Embedding(1000, width), *blocks, *ends)
    return Subject(model, torch.randint(1000, (1, tokens)))


def convnet() -> Subject:
    model = nn.Sequential(
        nn.Conv2d(3, 64, 7, stride=2, padding=3),
        nn.BatchNorm2d(64),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(64, 128, 3, padding=1, bias=False),
        nn.Tanh(),
        nn.Conv2d(128, 128, 3, padding=1, groups=128),
        nn.Conv2d(128, 64, 1),
        nn.AdaptiveAvgPool2d(1),
    )
    return Subject(model, torch.randn(2, 3, 64, 64))


class Engine(NamedTuple):
    """How PyTorch is to compute."""

    dtype: torch.dtype
    tf32: bool = False
    attention: str = "MATH"  # an SDPBackend, by name, as one cannot be sent to a worker

    @contextmanager
    def running(self) -> Iterator[None]:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = self.tf32
        with torch.no_grad(), sdpa_kernel(getattr(SDPBackend, self.attention)):
            yield


class Recorder(torch.fx.Interpreter):
    """Keeps each node's result. With `spoil`, the first GELU's is 1% too large."""

    def __init__(self, module: nn.Module, step: Step, spoil: bool) -> None:
        super().__init__(module)
        self.step, self.spoil = step, spoil

    def run_node(self, node: torch.fx.Node) -> Any:
        value = super().run_node(node)
        if self.spoil and node.name == "gelu":
            value = value * 1.01
        if node.op == "call_function" and isinstance(value, Tensor):
            self.step.add(node.name, value)
        return value


def capture(
    subject: Subject, engine: Engine, device: str, folder: Path, spoil: bool = False
) -> tuple[Path, Path]:
    """Write the model and its capture, which says how PyTorch was set to compute."""
    model = subject.model.eval().to(device, engine.dtype)
    x = subject.x.to(device, engine.dtype if subject.x.is_floating_point() else None)
    files = folder / "model.pt2", folder / "capture"
    with engine.running():
        program = torch.export.export(model, (x,))
        with CaptureFolder(files[1], torch_metadata(device)) as run, run.step() as step:
            step.add(input_names(program)[0], x)
            Recorder(program.graph_module, step, spoil).run(*feed_of(program, [x]))
    torch.export.save(program, files[0])
    return files
