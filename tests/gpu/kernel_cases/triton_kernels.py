"""A product and an attention as people write them in Triton, with switches for common mistakes."""

# mypy: allow-untyped-defs, allow-incomplete-defs
# Triton reads a kernel's annotations, so only its constants have them.

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = 32
STEP = 16  # along the inner axis; the least that a tensor core takes


@triton.jit
def product_kernel(
    x,
    weight,
    total,
    rows,
    columns,
    inner,
    steps,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    PRECISION: tl.constexpr,
    IS_SUM_NARROW: tl.constexpr,
):
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    column = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    part = tl.zeros((TILE, TILE), tl.float32)
    for step in range(tl.program_id(2), steps, tl.num_programs(2)):
        k = step * STEP + tl.arange(0, STEP)
        left = tl.load(x + row * inner + k[None, :], (row < rows) & (k[None, :] < inner), 0.0)
        is_inside = (column < columns) & (k[:, None] < inner)
        right = tl.load(weight + column * inner + k[:, None], is_inside, 0.0)
        part = tl.dot(left, right, part, input_precision=PRECISION)
        if IS_SUM_NARROW:
            part = part.to(left.dtype).to(tl.float32)
    stored = part.to(total.dtype.element_ty)
    tl.atomic_add(total + row * columns + column, stored, (row < rows) & (column < columns))


def multiply(
    x: Tensor,
    weight: Tensor,
    parts: int = 1,
    precision: str = "tf32",  # Triton's default
    is_total_wide: bool = False,
    is_sum_narrow: bool = False,
    drops_tail: bool = False,
) -> Tensor:
    """x @ weight.T. The parts take the steps of the inner axis in turn, and add atomically."""
    (rows, inner), columns = x.shape, len(weight)
    total = x.new_zeros(rows, columns, dtype=torch.float32 if is_total_wide else x.dtype)
    steps = inner // STEP if drops_tail else triton.cdiv(inner, STEP)
    grid = triton.cdiv(rows, TILE), triton.cdiv(columns, TILE), parts
    product_kernel[grid](
        x, weight, total, rows, columns, inner, steps, TILE, STEP, precision, is_sum_narrow
    )
    return total.to(x.dtype)


@triton.jit
def attention_kernel(
    query,
    key,
    value,
    result,
    tokens,
    scale,
    lookahead,
    SIZE: tl.constexpr,
    TILE: tl.constexpr,
    RESCALES_SUM: tl.constexpr,
):
    row, channel = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, SIZE)[None, :]
    queries = tl.load(query + row[:, None] * SIZE + channel)
    maximum = tl.full((TILE,), float("-inf"), tl.float32)
    denominator = tl.zeros((TILE,), tl.float32)
    numerator = tl.zeros((TILE, SIZE), tl.float32)
    for start in range(0, tokens, TILE):
        column = start + tl.arange(0, TILE)
        places = column[:, None] * SIZE + channel
        scores = tl.dot(queries, tl.trans(tl.load(key + places))) * scale
        scores = tl.where(column[None, :] <= row[:, None] + lookahead, scores, float("-inf"))
        raised = tl.maximum(maximum, tl.max(scores, 1))
        shrink = tl.exp(maximum - raised)
        weights = tl.exp(scores - raised[:, None])
        if RESCALES_SUM:
            denominator *= shrink
        denominator += tl.sum(weights, 1)
        values = tl.load(value + places)
        numerator = tl.dot(weights.to(values.dtype), values, numerator * shrink[:, None])
        maximum = raised
    tl.store(result + row[:, None] * SIZE + channel, numerator / denominator[:, None])


def attend_causally(
    query: Tensor, key: Tensor, value: Tensor, lookahead: int = 0, rescales_sum: bool = True
) -> Tensor:
    """One head, whose tokens fill whole tiles."""
    result, (tokens, size) = torch.empty_like(query), query.shape[-2:]
    attention_kernel[(tokens // TILE,)](
        query, key, value, result, tokens, size**-0.5, lookahead, size, TILE, rescales_sum
    )
    return result
