"""Attention by each of PyTorch's backends, and by a Triton kernel with and without faults."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attend

from kernel_cases.case import (
    F32,
    FAULTY,
    FAULTY_OPERAND,
    HALVES,
    HEALTHY,
    Case,
    Expected,
    Function,
    Normal,
    Runner,
    in_triton,
)

causal = partial(attend, is_causal=True)

BACKENDS = {
    "flash": (SDPBackend.FLASH_ATTENTION, HALVES),
    "cudnn": (SDPBackend.CUDNN_ATTENTION, HALVES),
    "efficient": (SDPBackend.EFFICIENT_ATTENTION, (F32, *HALVES)),
    "math": (SDPBackend.MATH, (F32, *HALVES)),
}


def heads(
    count: int, queries: int, keys: int, size: int, scale: float = 1, mean: float = 0
) -> list[Normal]:
    """A larger `scale` makes the weights sharper. With a `mean`, the values do not cancel."""
    key = (1, count, keys, size)
    return [Normal((1, count, queries, size), scale), Normal(key, scale), Normal(key, mean=mean)]


FORMS = {
    "causal": (causal, heads(1, 150, 150, 32)),
    "causal-long": (causal, heads(2, 1500, 1500, 96)),
    "peaked": (attend, heads(1, 40, 700, 64, scale=2.5)),
    "decoding": (attend, heads(8, 1, 3000, 128, scale=1.3)),  # flash splits the keys
    "flat": (attend, heads(1, 24, 5000, 80, scale=0.4, mean=2)),
}


def by_backend(backend: SDPBackend, graph: Function) -> Function:
    def kernel(*inputs: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return graph(*inputs)

    return kernel


def without_last_keys(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return attend(query, key[:, :, :-12], value[:, :, :-12])


def with_tiled_heads(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each head of keys should serve neighbouring heads of queries."""
    groups = query.shape[1] // key.shape[1]
    return attend(query, key.repeat(1, groups, 1, 1), value.repeat(1, groups, 1, 1))


def averaging_halves(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Splits the keys, and forgets that each half counts by its own sum of weights."""
    halves = map(partial(attend, query), key.chunk(2, 2), value.chunk(2, 2))
    return torch.stack(list(halves)).mean(0)


def cases() -> Iterator[Case]:
    for (label, (backend, encodings)), (form, (graph, operands)) in product(
        BACKENDS.items(), FORMS.items()
    ):
        kernel = by_backend(backend, graph)
        for encoding in encodings:
            yield Case(f"{label}-{form}", encoding, graph, operands, kernel, runner=Runner.CUDA)
    sharing = partial(attend, enable_gqa=True)
    shared = [Normal((1, 6, 8, 64)), *heads(2, 8, 400, 64)[1:]]
    short = heads(1, 40, 268, 64)
    for encoding in HALVES:
        yield Case("shared-heads", encoding, sharing, shared)
        yield Case("biased", encoding, attend, [*heads(2, 24, 320, 48), Normal((1, 2, 24, 320), 3)])
        yield Case(
            "tiles-shared-heads", encoding, sharing, shared, with_tiled_heads, FAULTY_OPERAND
        )
        yield Case("drops-last-keys", encoding, attend, short, without_last_keys, FAULTY)
        yield Case("averages-halves", encoding, attend, short, averaging_halves, FAULTY)
        other_scale = partial(attend, scale=1 / 9)
        yield Case(
            "other-scale", encoding, attend, short, other_scale, Expected(("wrong",), "attribute")
        )
        for label, options, expected in (
            ("online", {}, HEALTHY),
            ("sees-next-key", {"lookahead": 1}, FAULTY_OPERAND),
            ("keeps-stale-sum", {"rescales_sum": False}, FAULTY),
        ):
            kernel, operands = in_triton("attend_causally", **options), heads(1, 128, 128, 32, 1.4)
            yield Case(
                f"triton-{label}", encoding, causal, operands, kernel, expected, Runner.TRITON
            )
