"""Recipes: how a weight is made of a checkpoint's original weights, in the syntax of ir/recipe.h.

Each is kept in its simplest form, so that a weight that was cut out of a join, or transposed twice,
has the text that it had before.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence

Sizes = tuple[int, ...]
MOST_REPEATS = 16  # each is spelled out; a key head serves no more query heads than about that


@dataclasses.dataclass(frozen=True)
class Original:
    shape: Sizes
    name: str

    def __str__(self) -> str:
        quote = '"' if "'" in self.name else "'"
        return f"{quote}{self.name}{quote}<{','.join(map(str, self.shape))}>"


@dataclasses.dataclass(frozen=True)
class Slice:
    shape: Sizes
    of: Recipe
    ranges: tuple[range, ...]

    def __str__(self) -> str:
        items = [
            ":" if len(r) == size else f"{r[0]}:{r[-1] + 1}" + f":{r.step}" * (r.step > 1)
            for r, size in zip(self.ranges, self.of.shape, strict=True)
        ]
        while items[-1] == ":":
            items.pop()
        return f"{self.of}[{', '.join(items)}]"


@dataclasses.dataclass(frozen=True)
class Reshape:
    shape: Sizes
    of: Recipe

    def __str__(self) -> str:
        if not self.shape:
            return f"reshape({self.of}, 1)[0]"
        return f"reshape({self.of}, {', '.join(map(str, self.shape))})"


@dataclasses.dataclass(frozen=True)
class Permute:
    shape: Sizes
    of: Recipe
    axes: Sizes

    def __str__(self) -> str:
        return f"permute({self.of}, {', '.join(map(str, self.axes))})"


@dataclasses.dataclass(frozen=True)
class Concat:
    shape: Sizes
    parts: tuple[Recipe, ...]
    axis: int

    def __str__(self) -> str:
        return f"concat({', '.join(map(str, self.parts))}, {self.axis})"


Recipe = Original | Slice | Reshape | Permute | Concat


def reshaped(of: Recipe, shape: Sequence[int]) -> Recipe:
    of = of.of if isinstance(of, Reshape) else of
    return of if of.shape == tuple(shape) else Reshape(tuple(shape), of)


def permuted(of: Recipe, axes: Sequence[int]) -> Recipe:
    if isinstance(of, Permute):
        return permuted(of.of, [of.axes[axis] for axis in axes])
    shape = tuple(of.shape[axis] for axis in axes)
    moved = [axis for axis in axes if of.shape[axis] != 1]
    return reshaped(of, shape) if moved == sorted(moved) else Permute(shape, of, tuple(axes))


def joined(parts: Sequence[Recipe], axis: int) -> Recipe:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return parts[0] if len(parts) == 1 else Concat(tuple(shape), tuple(parts), axis)


def sliced(of: Recipe, ranges: Sequence[range]) -> Recipe:
    """`ranges` are of the first axes, and none is empty."""
    ranges = [*ranges, *map(range, of.shape[len(ranges) :])]
    shape = tuple(map(len, ranges))
    if shape == of.shape:
        return of
    if isinstance(of, Slice):
        pairs = zip(of.ranges, ranges, strict=True)
        return sliced(of.of, [outer[r.start : r.stop : r.step] for outer, r in pairs])
    if isinstance(of, Permute):
        inner = [ranges[of.axes.index(axis)] for axis in range(len(shape))]
        return permuted(sliced(of.of, inner), of.axes)
    if isinstance(of, Concat) and ranges[of.axis].step == 1:
        pieces, wanted, start = [], ranges[of.axis], 0
        for part in of.parts:
            size = part.shape[of.axis]
            ranges[of.axis] = range(max(wanted.start - start, 0), min(wanted.stop - start, size))
            if ranges[of.axis]:
                pieces.append(sliced(part, ranges))
            start += size
        return joined(pieces, of.axis)
    return Slice(shape, of, tuple(ranges))


def packed_strides(shape: Sizes) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def block_of(whole: Recipe, steps: Sequence[tuple[int, int]], offset: int) -> Recipe | None:
    """The slice that takes `size` steps of each `stride`, if each keeps to one axis."""
    ranges, left = [], list(steps)
    for size, stride in zip(whole.shape, packed_strides(whole.shape), strict=True):
        start, offset = divmod(offset, stride)
        is_here = size > 1 and left and left[0][0] % stride == 0
        step, count = left.pop(0) if is_here else (stride, 1)
        ranges.append(range(start, start + count * step // stride, step // stride))
        if ranges[-1][-1] >= size:
            return None
    return None if left else sliced(whole, ranges)


def viewed(memory: Recipe, shape: Sizes, strides: Sizes, offset: int) -> Recipe | None:
    """A strided view of `memory`'s elements in row-major order. None if it has no recipe."""
    for axis, size in enumerate(shape):
        if size > 1 and strides[axis] == 0:
            once = viewed(memory, (*shape[:axis], 1, *shape[axis + 1 :]), strides, offset)
            return joined([once] * size, axis) if once and size <= MOST_REPEATS else None
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    steps = [(strides[axis], shape[axis]) for axis in order if shape[axis] > 1]
    block = block_of(memory, steps, offset)
    if block is None:
        # The view splits or merges axes. So the rows that it reaches get the axes that it has.
        row = math.prod(memory.shape[1:])
        last = offset + sum(stride * (size - 1) for stride, size in steps)
        rows = sliced(memory, [range(offset // row, last // row + 1)])
        for source, start in (rows, offset % row), (memory, offset):
            grid = list(itertools.pairwise([math.prod(source.shape), *(s for s, _ in steps), 1]))
            if block is None and not any(outer % inner for outer, inner in grid):
                sizes = [outer // inner for outer, inner in grid if outer > inner]
                block = block_of(reshaped(source, sizes), steps, start)
    if block is None:
        return None
    block = reshaped(block, [shape[axis] for axis in order])
    return permuted(block, [order.index(axis) for axis in range(len(shape))])
