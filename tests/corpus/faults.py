"""Faulty kernels, each of a kind that has shipped in a real runtime or compiler."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import torch
import torch.nn.functional as F
from frameworks import Site

T: TypeAlias = torch.Tensor
F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16


def attention(q: T, k: T, v: T, mask: T | None, scale: float | None) -> T:
    return F.scaled_dot_product_attention(q, k, v, mask, scale=scale)


KERNELS: dict[str, Callable[..., T]] = {
    "matmul": lambda a, b, bias: a @ b if bias is None else a @ b + bias,
    "conv": F.conv2d,
    "layernorm": lambda x, w, b, eps: F.layer_norm(x, x.shape[-1:], w, b, eps),
    "attention": attention,
    "softmax": lambda x: x.softmax(-1),
    "gelu": F.gelu,
    "silu": F.silu,
    "tanh": torch.tanh,
    "add": torch.add,
    "mul": torch.mul,
}


def widen(site: Site, dtype: torch.dtype) -> list[T]:
    return [a.to(dtype) if torch.is_tensor(a) and a.is_floating_point() else a for a in site.args]


def correct(site: Site, dtype: torch.dtype = F32) -> T:
    return KERNELS[site.kind](*widen(site, dtype), **site.attrs)


@dataclass(frozen=True)
class Fault:
    name: str
    cause: str  # the class of cause that a report should give
    kinds: tuple[str, ...]
    kernel: Callable[..., T | None]  # (site, output dtype, *float32 inputs); None: does not apply
    dtypes: tuple[torch.dtype, ...] = (F32, F16, BF16)
    gross: bool = False  # still plain to see several nodes later, so fair on a sparse capture


def keep_bits(x: T, bits: int, nearest: bool = True) -> T:
    """Round float32 to `bits` stored mantissa bits."""
    drop = 23 - bits
    raw = x.contiguous().view(torch.int32) + ((1 << drop - 1) if nearest else 0)
    return (raw >> drop << drop).view(F32)


def tanh_by_exp(site: Site, dtype: torch.dtype, x: T) -> T:
    t = (2 * x).exp()
    return (t - 1) / (t + 1)


def softmax_without_max(site: Site, dtype: torch.dtype, x: T) -> T:
    e = x.exp().to(dtype).float()
    return e / e.sum(-1, keepdim=True)


def tf32(site: Site, dtype: torch.dtype, a: T, b: T, bias: T) -> T:
    return KERNELS[site.kind](keep_bits(a, 10), keep_bits(b, 10), bias, **site.attrs)


def narrow_accumulator(site: Site, dtype: torch.dtype, a: T, b: T, bias: T) -> T:
    total = torch.zeros((), dtype=dtype)
    for k in range(a.shape[-1]):
        total = (total + a[..., k : k + 1] * b[..., k : k + 1, :]).to(dtype)
    return total if bias is None else total + bias


def drop_inner_tail(site: Site, dtype: torch.dtype, a: T, b: T, bias: T) -> T:
    k = a.shape[-1] // 16 * 16
    return KERNELS["matmul"](a[..., :k], b[..., :k, :], bias)


def sample_variance(site: Site, dtype: torch.dtype, x: T, w: T, b: T) -> T:
    return (x - x.mean(-1, True)) * (x.var(-1, keepdim=True) + site.attrs["eps"]).rsqrt() * w + b


def mask_one_ahead(site: Site, dtype: torch.dtype, q: T, k: T, v: T, mask: T) -> T | None:
    if mask is None or mask.dtype != torch.bool:
        return None
    return attention(q, k, v, mask | mask.roll(1, -1), **site.attrs)


def pad_at_end(site: Site, dtype: torch.dtype, x: T, w: T, bias: T) -> T:
    h, v = site.attrs["padding"]
    return F.conv2d(F.pad(x, (0, 2 * v, 0, 2 * h)), w, bias, **{**site.attrs, "padding": 0})


def tail_unwritten(site: Site, dtype: torch.dtype, *_: T) -> T:
    y = correct(site)
    y[..., y.shape[-1] // 32 * 32 or -1 :] = 0
    return y


def one_element(site: Site, dtype: torch.dtype, *_: T) -> T:
    y = correct(site).contiguous()
    flat = y.view(-1)
    flat[flat.abs().argsort()[len(flat) * 3 // 4]] *= -1
    return y


def axes_swapped(site: Site, dtype: torch.dtype, *_: T) -> T | None:
    y = correct(site)
    return y.transpose(-1, -2).reshape(y.shape) if y.dim() > 1 else None


ANY = tuple(KERNELS)
FAULTS = [
    Fault("tanh-by-exp", "overflow", ("tanh",), tanh_by_exp, gross=True),
    Fault("softmax-without-max", "overflow", ("softmax",), softmax_without_max, (F16,), gross=True),
    Fault("tf32", "precision", ("matmul", "conv"), tf32, (F32,)),
    Fault("narrow-accumulator", "precision", ("matmul",), narrow_accumulator, (F16, BF16)),
    Fault(
        "truncation",
        "rounding",
        ("matmul", "add"),
        lambda s, d, *_: keep_bits(correct(s), 7, nearest=False),
        (BF16,),
    ),
    Fault("gelu-tanh", "approximation", ("gelu",), lambda s, d, x: F.gelu(x, approximate="tanh")),
    Fault("gelu-sigmoid", "approximation", ("gelu",), lambda s, d, x: x * (1.702 * x).sigmoid()),
    Fault(
        "epsilon", "attribute", ("layernorm",), lambda s, d, *a: KERNELS["layernorm"](*a, eps=1e-3)
    ),
    Fault("sample-variance", "attribute", ("layernorm",), sample_variance),
    Fault("softmax-axis", "attribute", ("softmax",), lambda s, d, x: x.softmax(-2), gross=True),
    Fault(
        "attention-scale",
        "attribute",
        ("attention",),
        lambda s, d, q, k, v, m: attention(q, k, v, m, (q.shape[-1] * q.shape[1]) ** -0.5),
        gross=True,
    ),
    Fault("pad-at-end", "attribute", ("conv",), pad_at_end, gross=True),
    Fault("mask-one-ahead", "operand", ("attention",), mask_one_ahead, gross=True),
    Fault("bias-missing", "operand", ("matmul",), lambda s, d, a, b, _: a @ b, gross=True),
    Fault("inner-tail-dropped", "operand", ("matmul",), drop_inner_tail, gross=True),
    Fault("axes-swapped", "layout", ANY, axes_swapped, gross=True),
    Fault("tail-unwritten", "region", ANY, tail_unwritten, gross=True),
    Fault("one-element", "region", ANY, one_element),
]
