"""Steers transformers round what a .pt2 cannot hold, while a model is exported.

None of it should change a result, and `irlens check` would see if it did: it also judges the
outputs of the model as it is.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from transformers import masking_utils


@contextlib.contextmanager
def exportable_experts() -> Iterator[None]:
    """On a CPU, transformers picks the kernel for bf16 experts by their address, which a traced
    tensor lacks. This has it pick the one that takes any address, as it does for other dtypes."""
    experts: Any = sys.modules.get("transformers.integrations.moe")
    can_group = getattr(experts, "_can_use_grouped_mm", None)
    if can_group is None:
        yield
        return
    experts._can_use_grouped_mm = lambda x, *rest, **named: (
        x.device.type != "cpu" and can_group(x, *rest, **named)
    )
    try:
        yield
    finally:
        experts._can_use_grouped_mm = can_group


def by_broadcasting(mask_at: Callable[..., Any]) -> Callable[..., Any]:
    def mask(batch: Any, head: Any, query: Any, key: Any) -> Any:
        places = batch[:, None, None, None], head[:, None, None], query[:, None], key
        return mask_at(*places).expand(*(axis.shape[0] for axis in (batch, head, query, key)))

    return mask


@contextlib.contextmanager
def masks_without_vmap() -> Iterator[None]:
    """A mask with parts of the model's own, as for images, is otherwise made with vmap."""
    with mock.patch.multiple(
        masking_utils,
        create=True,
        _vmap_expansion_sdpa=by_broadcasting,
        TransformGetItemToIndex=contextlib.nullcontext,
    ):
        yield


@contextlib.contextmanager
def exportable() -> Iterator[None]:
    # Such as on the count of image tokens. The run that captures nothing still makes them.
    no_assertions = mock.patch.dict(os.environ, TRANSFORMERS_DISABLE_TORCH_CHECK="1")
    with no_assertions, masks_without_vmap(), exportable_experts():
        yield


def without_idle_draws(program: Any) -> Any:
    """Layers that may be dropped in training draw a number in any mode, which could not be checked.
    If some draw is read, all stay, so that it gets the numbers that it has in the model."""
    draws = [node for node in program.graph.nodes if str(node.target).startswith("aten.rand")]
    if draws and not any(node.users for node in draws):
        for node in draws:
            program.graph.erase_node(node)
        program.graph_module.recompile()
    return program
