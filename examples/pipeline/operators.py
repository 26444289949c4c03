"""The custom operators that the passes fuse into.

A real pipeline would call a kernel in each. irlens reads their meaning from these Python bodies,
which also serve as their own shape functions.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def operator(*writes: str) -> Callable[[Callable[..., Any]], Any]:
    def define(body: Callable[..., Any]) -> Any:
        defined = torch.library.custom_op(f"deploy::{body.__name__}", body, mutates_args=writes)
        defined.register_fake(body)
        return getattr(torch.ops.deploy, body.__name__).default

    return define


@operator()
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)).to(x.dtype)


@operator()
def rotary(
    q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, interleaved: bool
) -> tuple[Tensor, Tensor]:
    """Turns pairs of channels: neighbours if `interleaved`, and otherwise one from each half."""

    def turned(x: Tensor) -> Tensor:
        if interleaved:
            partners = torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)
        else:
            first, second = x.chunk(2, -1)
            partners = torch.cat((-second, first), -1)
        return x * cos + partners * sin

    return turned(q), turned(k)


@operator()
def attention(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """Causal, over [batch, heads, tokens, channels]. Several heads of q may share one of k."""
    return scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale, enable_gqa=True)


@operator("k_cache", "v_cache")
def cached_attention(
    q: Tensor, k: Tensor, v: Tensor, start: Tensor, k_cache: Tensor, v_cache: Tensor, scale: float
) -> Tensor:
    """Stores k and v behind the `start` tokens that the caches hold, and attends to them all."""
    slots = start + torch.arange(q.shape[2], device=q.device)
    k_cache.index_copy_(2, slots, k)
    v_cache.index_copy_(2, slots, v)
    is_visible = torch.arange(k_cache.shape[2], device=q.device) <= slots[:, None]
    return scaled_dot_product_attention(
        q, k_cache, v_cache, is_visible, scale=scale, enable_gqa=True
    )
