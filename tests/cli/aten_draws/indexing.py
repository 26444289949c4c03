"""Reading and writing at the places that other tensors give."""

import numpy as np
from drawing import resized

from .nodes import draws


def reduction(d):
    names = {
        "scatter": ["add", "multiply"],
        "scatter_reduce": ["sum", "prod", "mean", "amax", "amin"],
    }
    return d.choice(names.get(d.op.partition(".")[0], ["prod", "mean", "amax", "amin"]))


def may_repeat(d):
    """Where an update replaces what is there, either of two may land last."""
    return "reduce" in d.op or not d.op.startswith(("scatter.src", "index_copy"))


@draws("gather scatter scatter_add scatter_reduce", weight=3)
def by_element(d):
    x = d.data(*d.shape(0))
    dim, shape = d.index(x.ndim), [d.randint(1, size) for size in x.shape]
    extent = x.shape[dim] if x.ndim else 1
    if x.ndim and may_repeat(d):
        shape[dim] = d.randint(0, 6)
    index = (
        d.distinct_along(shape, dim, extent)
        if x.ndim and not may_repeat(d)
        else d.integers(0, extent, *shape)
    )
    source = d.like(x, *(size + d.flag(0.2) for size in shape))
    return {
        "self": x,
        "dim": dim,
        "index": index,
        "src": source,
        "value": 2,
        "reduce": reduction(d),
    }


@draws("index_select index_add index_copy index_fill index_reduce", weight=2)
def by_slice(d):
    x = d.data(*d.shape())
    dim = d.index(x.ndim)
    extent, count = x.shape[dim], d.randint(0, 6 if may_repeat(d) else x.shape[dim])
    index = (
        d.integers(-extent * ("fill" in d.op), extent, count)
        if may_repeat(d)
        else d.distinct_along([count], 0, extent)
    )
    return {
        **{
            "self": x,
            "dim": dim,
            "index": index,
            "source": d.like(x, *resized(x.shape, dim, count)),
        },
        **{
            "value": d.like(x) if d.op.endswith("Tensor") else 2,
            "alpha": d.maybe(-2),
            "reduce": reduction(d),
        },
    }


@draws("take_along_dim", weight=2)
def take_along(d):
    shape = d.shape()
    dim = d.maybe(d.index(len(shape)))
    x = d.data(*(d.pick(size, size, 1) for size in shape))
    picked = resized([d.pick(size, size, 1) for size in shape], dim or 0, d.randint(1, 4))
    return {
        "self": x,
        "indices": d.integers(0, x.size if dim is None else x.shape[dim], *picked),
        "dim": dim,
    }


@draws("index _unsafe_index index_put _unsafe_index_put", weight=3)
def advanced(d):
    """Indices that broadcast, with whole axes between them."""
    x, common, writes = d.data(*d.shape()), d.shape(0, 2), "put" in d.op
    indices = [
        d.maybe(d.integers(-size, size, *(d.pick(n, 1) for n in common)), 0.6)
        for size in x.shape[: d.randint(1, x.ndim)]
    ]
    if all(index is None for index in indices):
        indices[-1] = d.integers(0, x.shape[len(indices) - 1], 2)
    places = np.arange(x.size).reshape(x.shape)[
        tuple(slice(None) if i is None else i for i in indices)
    ]
    has_repeats = writes and len(np.unique(places)) < places.size
    values = d.like(x, *places.shape[d.randint(0, places.ndim) :])
    return {"self": x, "indices": indices, "values": values, "accumulate": has_repeats or d.flag()}


@draws("repeat_interleave")
def repeat_each(d):
    x = d.data(*d.shape(1, 3))
    dim = d.maybe(d.index(x.ndim))
    extent = x.size if dim is None else x.shape[dim]
    if "self" not in d.formals:
        repeats = d.integers(0, 4, extent)
    else:
        repeats = (
            d.randint(0, 3)
            if d.op.endswith("int")
            else d.integers(0, 4, *d.pick([], [1], [extent], [extent]))
        )
    total = int(np.broadcast_to(repeats, extent).sum())
    return {"self": x, "repeats": repeats, "dim": dim, "output_size": d.maybe(total)}


@draws("embedding embedding_bag _embedding_bag _embedding_bag_forward_only", weight=2)
def bags(d):
    rows, count, mode, closed = d.randint(1, 5), d.randint(1, 8), d.randint(0, 2), d.flag()
    offsets = np.array([0, *sorted(d.ints(d.randint(0, 3), 0, count)), *[count] * closed])
    return {
        "weight": d.normal(rows, d.randint(1, 4)),
        "indices": d.integers(0, rows, count),
        **{"offsets": offsets, "mode": mode, "include_last_offset": closed},
        "per_sample_weights": d.maybe(d.normal(count), 0.5 * (mode == 0)),
        "padding_idx": d.maybe(d.randrange(rows) if d.op.startswith("_") else d.index(rows)),
    }


@draws("searchsorted bucketize")
def search(d):
    batch = d.shape(0, 2) if d.op == "searchsorted.Tensor" else []
    edges, side = (
        d.integers(-4, 5, *batch, d.randint(1, 6), dtype=d.dtype),
        d.maybe(d.pick("left", "right"), 0.4),
    )
    sorter = d.maybe(edges.argsort(), 0.3)
    return {
        "self": d.randint(-4, 4)
        if d.op.endswith("Scalar")
        else d.integers(-5, 6, *batch, 5, dtype=d.dtype),
        **{
            "sorted_sequence": np.sort(edges) if sorter is None else edges,
            "boundaries": np.sort(edges),
        },
        **{"sorter": sorter, "side": side, "right": side == "right" if side else d.flag()},
    }
