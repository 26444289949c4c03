"""Small models, and PyTorch's switches, for the tests of what a capture says of itself."""

import contextlib
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

WIDTH = 32


class RMSNorm(nn.Module):
    """It casts back to its input's dtype, which an f32 export does not show."""

    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x):
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, True) + 1e-6)).to(x.dtype)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = RMSNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.query_norm = nn.Linear(WIDTH, 3 * WIDTH), RMSNorm(WIDTH // 2)
        self.mix, self.router = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 8)

    def forward(self, x):
        q, k, v = self.qkv(self.before(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(self.query_norm(q), k, v, is_causal=True)
        x = self.after(x + self.mix(heads.transpose(1, 2).flatten(2)))
        with torch.autocast(x.device.type, enabled=False):
            return x, self.router(x)


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layer, self.head = kind(WIDTH, WIDTH, batch_first=True), nn.Linear(WIDTH, 8)

    def forward(self, x):
        states = self.layer(x)[0]
        return states, self.head(states)


class Cells(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.lstm = nn.GRUCell(WIDTH, WIDTH), nn.LSTMCell(WIDTH, WIDTH)

    def forward(self, x):
        return self.gru(x[0], x[1]), self.lstm(x[0])[0]


class PlainAttention(nn.Module):
    def forward(self, x):
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            return F.scaled_dot_product_attention(x[:1], x[1:], x[1:].flip(1), scale=2)


def convnet():
    layers = nn.Conv1d(16, 16, 3), nn.BatchNorm1d(16), nn.SiLU(), nn.GroupNorm(4, 16)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * (WIDTH - 2), 8), nn.LogSoftmax(1))


MODELS = {
    "block": Block,
    "convnet": convnet,
    "gru": lambda: Recurrent(nn.GRU),
    "cells": Cells,
    "attention": PlainAttention,
}


def make(name, dtype=torch.float32):
    """The model and its input, from NumPy's numbers, which are the same in every release."""
    random, model = np.random.RandomState(0), MODELS[name]().eval()
    for weight in model.parameters():
        noise = torch.from_numpy(random.standard_normal(weight.shape))
        scale = weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1
        weight.data = (noise * scale + (weight.data == 1).all()).float()
    return model.to(dtype), torch.from_numpy(random.standard_normal((2, 16, WIDTH))).to(dtype)


@contextlib.contextmanager
def switched(owner, name, value):
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextlib.contextmanager
def attention_reduction():
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(False)


@contextlib.contextmanager
def as_if_on_a_gpu(capability=(9, 0)):
    with (
        mock.patch("torch.version.cuda", "13.0"),
        mock.patch("torch.cuda.get_device_capability", return_value=capability),
    ):
        yield
