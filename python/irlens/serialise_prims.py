"""The `prims` operators of Inductor's graphs in terms of ATen, which is what irlens computes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

# Inductor's own generator has no counterpart in ATen.
SEEDED = ("inductor_seed", "inductor_lookup_seed", "inductor_rand")


def convert_element_type(a: Any, dtype: Any) -> Any:
    """PyTorch's own form of this writes into an empty tensor."""
    return torch.ops.aten._to_copy.default(a, dtype=dtype)


def aten_form(target: Any) -> Callable[..., Any] | None:
    """A function to trace in place of the operator, or None if it is to be written as it is."""
    if not isinstance(target, torch._ops.OpOverload) or target.namespace != "prims":
        return None
    if target is torch.ops.prims.convert_element_type.default:
        return convert_element_type
    return None if target.__name__.startswith(SEEDED) else getattr(target, "impl_aten", None)
