"""A small transformer as source text, so that a test can edit it as an author would."""

import importlib.util
import sys

import torch

SOURCE = """import torch
import torch.nn.functional as F
from torch import nn

WIDTH, HEADS, HEAD, HIDDEN = 32, 4, 8, 48


class RotateHalf(nn.Module):
    def forward(self, x):
        low, high = x[..., : HEAD // 2], x[..., HEAD // 2 :]
        return torch.cat([-high, low], dim=-1)


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(WIDTH) + 0.5)

    def forward(self, x):
        variance = x.pow(2).mean(-1, keepdim=True)
        x = x * torch.rsqrt(variance + 1e-2)
        return x * self.weight


class Attention(nn.Module):
    def __init__(self, index):
        super().__init__()
        self.index, self.rotate_half = index, RotateHalf()
        self.q, self.k, self.v, self.o = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))

    def forward(self, x, cos, sin, future):
        q, k, v = self.q(x), self.k(x), self.v(x)
        q, k, v = (t.view(1, -1, HEADS, HEAD).transpose(1, 2) for t in (q, k, v))
        q = q * cos + self.rotate_half(q) * sin
        k = k * cos + self.rotate_half(k) * sin
        scores = q @ k.transpose(2, 3) * HEAD**-0.5
        mixed = scores.masked_fill(future, float("-inf")).softmax(-1) @ v
        merged = mixed.transpose(1, 2).reshape(1, -1, WIDTH)
        return self.o(merged)


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x):
        gate, up = self.gate(x), self.up(x)
        return self.down(F.silu(gate) * up)


class Layer(nn.Module):
    def __init__(self, index):
        super().__init__()
        self.attn_norm, self.attn = Norm(), Attention(index)
        self.mlp_norm, self.mlp = Norm(), Mlp()

    def forward(self, x, cos, sin, future):
        x = x + self.attn(self.attn_norm(x), cos, sin, future)
        normed = self.mlp_norm(x)
        return x + self.mlp(normed)


class Transformer(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.embed = nn.Embedding(50, WIDTH)
        self.layers = nn.ModuleList(Layer(index) for index in range(layers))
        self.register_buffer("rates", 100 ** -(torch.arange(HEAD // 2) / (HEAD // 2)))

    def forward(self, tokens, positions):
        angles = positions[:, None] * self.rates
        angles = torch.cat([angles, angles], dim=-1)
        cos, sin = angles.cos(), angles.sin()
        future = positions[None, :] > positions[:, None]
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x, cos, sin, future)
        return x
"""

INPUTS = torch.tensor([[3, 14, 15, 9, 26, 5]]), torch.arange(6)


def edited(old, new):
    """The source with one edit, and the numbers of the lines that hold it."""
    assert SOURCE.count(old) == 1
    first = SOURCE[: SOURCE.index(old)].count("\n") + 1
    return SOURCE.replace(old, new), range(first, first + new.count("\n") + 1)


def build(folder, source, layers):
    """Every version has the same weights, and is called model.py."""
    folder.mkdir()
    (folder / "model.py").write_text(source)
    spec = importlib.util.spec_from_file_location("edited_model", folder / "model.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    torch.manual_seed(0)
    return module.Transformer(layers).eval()
