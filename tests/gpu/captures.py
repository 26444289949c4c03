"""Small models, exported and run by PyTorch alone, with every value recorded."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

HEAD_SIZE = 64
DTYPE_NAMES = {
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int64: "I64",
    torch.bool: "BOOL",
}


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
    attention: SDPBackend = SDPBackend.MATH

    @contextmanager
    def running(self) -> Iterator[None]:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = self.tf32
        with torch.no_grad(), sdpa_kernel(self.attention):
            yield


class Recorder(torch.fx.Interpreter):
    """Keeps each node's result. With `spoil`, the first GELU's is 1% too large."""

    def __init__(self, module: nn.Module, spoil: bool) -> None:
        super().__init__(module)
        self.values: dict[str, Tensor] = {}
        self.spoil = spoil

    def run_node(self, node: torch.fx.Node) -> Any:
        value = super().run_node(node)
        if self.spoil and node.name == "gelu":
            value = value * 1.01
        if node.op == "call_function" and isinstance(value, Tensor):
            self.values[node.name] = value.to("cpu", copy=True)
        return value


def save_safetensors(tensors: dict[str, Tensor], path: Path) -> None:
    """By hand, as the machine may have neither that package nor NumPy."""
    header, start = {}, 0
    for name, tensor in tensors.items():
        extent = [start, start := start + tensor.nbytes]
        header[name] = {
            "dtype": DTYPE_NAMES[tensor.dtype],
            "shape": tensor.shape,
            "data_offsets": extent,
        }
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in tensors.values():
            packed = tensor.cpu().contiguous()
            file.write(ctypes.string_at(packed.data_ptr(), packed.nbytes))


def capture(
    subject: Subject, engine: Engine, device: str, folder: Path, spoil: bool = False
) -> tuple[Path, Path]:
    """Write the model and its capture."""
    model = subject.model.eval().to(device, engine.dtype)
    x = subject.x.to(device, engine.dtype if subject.x.is_floating_point() else None)
    with engine.running():
        program = torch.export.export(model, (x,))
        state = program.state_dict | program.constants
        specs = program.graph_signature.input_specs
        recorder = Recorder(program.graph_module, spoil)
        recorder.run(*(state[spec.target] if spec.target else x for spec in specs))
    files = folder / "model.pt2", folder / "capture.safetensors"
    torch.export.save(program, files[0])
    save_safetensors({specs[-1].arg.name: x} | recorder.values, files[1])
    return files
