"""Reductions, orderings, views and copies along an axis."""

import math

import torch
from drawing import resized

from .nodes import draws


def along_axes(d, x):
    """With one axis or a list of them, as the operator takes."""
    dim = d.axes(max(x.ndim, 1)) if d.takes_list("dim") else d.index(x.ndim)
    may_be_left_out = "dim" in d.formals and (
        d.formals["dim"].has_default_value() or "Optional" in str(d.formals["dim"].type)
    )
    return {"self": x, "dim": d.maybe(dim, 0.8 if may_be_left_out else 1)}


@draws("sum cumsum all any count_nonzero amax amin aminmax argmax argmin max.dim min.dim")
@draws("squeeze squeeze_copy unbind unbind_copy sym_size")
def of_any_numbers(d):
    return along_axes(d, d.data(*d.shape(0, empty=True)))


@draws("mean prod cumprod logsumexp softmax _softmax _safe_softmax log_softmax _log_softmax")
def of_floats(d):
    dtype = d.maybe(d.pick(torch.float32, torch.float64), 0.2)
    x = d.normal(*d.shape(0, 2 if d.op.startswith("prod.default") else 4, empty=True))
    return along_axes(d, x) | {"dtype": dtype, "half_to_float": False}


@draws("var var_mean std std_mean")
def spread(d):
    return along_axes(d, d.normal(*d.shape(0, empty=True))) | {
        "correction": d.maybe(d.pick(0, 1, 2, 0.5, -1))
    }


@draws("linalg_vector_norm norm", weight=2)
def norm(d):
    order = d.pick(0, 1, 2, 3, 0.5, -1, -2.5, math.inf, -math.inf)
    dtype = torch.float64 if d.op.endswith("dtype") else None
    return along_axes(d, d.normal(*d.shape(0, empty=True))) | {
        "ord": d.maybe(order),
        "p": order,
        "dtype": dtype,
    }


@draws("glu")
def gated(d):
    return along_axes(d, d.normal(*(2 * size for size in d.shape(1, 3))))


@draws("sort argsort topk", weight=2)
def ordering(d):
    x, stable, in_order = d.data(*d.shape(0, empty=True)), d.flag(), d.flag(0.8)
    d.has_ties = not in_order or (x.dtype.kind != "f" and not (stable and "stable" in d.formals))
    return along_axes(d, x) | {"stable": stable, "k": d.randint(0, 3), "sorted": in_order}


@draws("diff", weight=2)
def differences(d):
    x = d.data(*d.shape())
    dim = d.index(x.ndim)
    ends = {
        name: d.maybe(d.like(x, *resized(x.shape, dim, d.randint(0, 2))), 0.4)
        for name in ("prepend", "append")
    }
    return {"self": x, "dim": dim, "n": d.maybe(d.randint(0, 4)), **ends}


@draws("cat concat concatenate stack")
def join(d):
    x, stacks = d.data(*d.shape(empty=True)), d.op.startswith("stack")
    dim = d.index(x.ndim + stacks)
    others = [
        d.data(*(x.shape if stacks else resized(x.shape, dim, n)))
        for n in d.ints(d.randint(0, 3), 0, 3)
    ]
    return {"tensors": [x, *others], "dim": dim}


@draws("split split_copy split_with_sizes split_with_sizes_copy chunk tensor_split")
def split(d):
    x, count = d.data(*d.shape(empty=True)), d.randint(1, 6)
    dim = d.index(x.ndim)
    return {
        **{"self": x, "dim": dim, "split_size": count, "chunks": count, "sections": count},
        **{"split_sizes": d.parts(x.shape[dim], count), "indices": d.ints(count - 1, -6, 6)},
    }


@draws("slice slice_copy slice_scatter", weight=3)
def slice_(d):
    x = d.data(*d.shape(empty=True))
    dim, step = d.index(x.ndim), d.maybe(d.randint(1, 3))
    start, end = (d.maybe(d.pick(*d.ints(6, -7, 7), 2**63 - 1)) for _ in range(2))
    count = len(range(x.shape[dim])[start:end:step])
    return {
        "self": x,
        "src": d.like(x, *resized(x.shape, dim, count)),
        "dim": dim,
        "start": start,
        "end": end,
        "step": step,
    }


@draws("select select_copy select_scatter narrow narrow_copy")
def select(d):
    x = d.data(*d.shape())
    dim = d.index(x.ndim)
    index = d.index(x.shape[dim])
    length = d.randint(0, x.shape[dim] - index % x.shape[dim])
    return {
        "self": x,
        "src": d.like(x, *x.take(0, dim).shape),
        "dim": dim,
        "index": index,
        "start": index,
        "length": length,
    }


@draws("diagonal diagonal_copy diagonal_scatter diag_embed", weight=2)
def diagonal(d):
    x, offset = d.data(*d.shape(2)), d.randint(-4, 4)
    first, second = d.axes(x.ndim + ("embed" in d.op), 2)
    shape = x.shape if "embed" in d.op else x.diagonal(offset, first, second).shape
    return {"self": x, "src": d.like(x, *shape), "offset": offset, "dim1": first, "dim2": second}


@draws("diag tril triu")
def triangle(d):
    shape = d.shape(1, 2) if d.op.startswith("diag") else d.shape(2, empty=True)
    return {"self": d.data(*shape), "diagonal": d.maybe(d.randint(-6, 6))}


@draws("transpose transpose_copy swapdims swapaxes flatten")
def two_axes(d):
    x = d.data(*d.shape(0, empty=True))
    return {"self": x} | {
        name: d.index(x.ndim) for name in ("dim0", "dim1", "axis0", "axis1", "start_dim", "end_dim")
    }


@draws("unsqueeze unsqueeze_copy")
def unsqueeze(d):
    x = d.data(*d.shape(0, empty=True))
    return {"self": x, "dim": d.index(x.ndim + 1)}


@draws("unflatten")
def unflatten(d):
    shape, sizes = d.shape(), d.shape(1, 3)
    dim = d.index(len(shape))
    x = d.data(*resized(shape, dim, math.prod(sizes)))
    return {
        "self": x,
        "dim": dim,
        "sizes": resized(sizes, d.index(len(sizes)), -1) if d.flag() else sizes,
    }


@draws("permute permute_copy flip roll")
def reorder(d):
    x = d.data(*d.shape(0, empty=True))
    dims = d.axes(x.ndim, x.ndim if "permute" in d.op else None)
    if d.op.startswith("roll") and dims and d.flag(0.3):
        dims.append(dims[0])
    return {"self": x, "dims": dims, "shifts": d.ints(max(len(dims), 1), -9, 9)}


@draws("movedim moveaxis")
def move(d):
    x = d.data(*d.shape(1, 5))
    count = d.randint(1, x.ndim)
    places = {name: d.axes(x.ndim, count) for name in ("source", "destination")}
    return {"self": x} | {
        name: axes if d.takes_list(name) else axes[0] for name, axes in places.items()
    }


@draws("repeat tile")
def tile(d):
    repeats = d.ints(d.randint(1, 4), 0 if d.flag(0.2) else 1, 3)
    return {"self": d.data(*d.shape(0, 3, empty=True)), "repeats": repeats, "dims": repeats}


@draws("meshgrid")
def meshgrid(d):
    return {
        "tensors": [d.normal(*d.shape(0, 1)) for _ in range(d.randint(1, 4))],
        "indexing": d.pick("ij", "xy"),
    }


@draws("as_strided as_strided_copy as_strided_scatter")
def strided(d):
    """Its elements do not overlap, so that a scatter has one result."""
    size, order, stride, span = (
        (shape := d.shape(1, 3)),
        d.sample(range(len(shape)), len(shape)),
        {},
        1,
    )
    for axis in order:
        stride[axis] = span * d.randint(1, 2)
        span = stride[axis] * size[axis]
    offset = d.maybe(d.randint(0, 4))
    return {
        "self": d.normal(2, span // 2 + 3),
        "src": d.normal(*size),
        "size": size,
        "stride": [stride[axis] for axis in range(len(size))],
        "storage_offset": offset,
    }
