"""Reductions, orderings, and the operators that move elements along an axis."""

import numpy as np
from drawing import resized
from onnx import helper
from onnx_cases import declare

from .nodes import cannot_be_asked, departs, draws

LAST, FIRST = 2**63 - 1, -(2**63)


@draws(
    "ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 "
    "ReduceSumSquare ReduceLogSum ReduceLogSumExp",
    weight=2,
)
def reduction(d):
    shape = d.shape(
        0, empty=d.op in ("ReduceSum", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceProd")
    )
    draw = {
        "ReduceLogSum": d.positive,
        "ReduceProd": d.positive,
        "ReduceSum": d.data,
        "ReduceMean": d.data,
        "ReduceMax": d.data,
        "ReduceMin": d.data,
    }.get(d.op, d.normal)
    return {
        "data": draw(*shape),
        "axes": d.maybe(d.axes(len(shape))),
        "keepdims": d.bit(),
        "noop_with_empty_axes": d.bit(),
    }


departs(
    "ReduceSum ReduceProd ReduceL1 ReduceL2 ReduceSumSquare",
    "of an empty input, it ignores negative axes and noop_with_empty_axes",
    lambda a: a["data"].size == 0,
)


@draws("ArgMax ArgMin", weight=2)
def place_of_extreme(d):
    x = d.data(*d.shape())
    return {
        "data": x,
        "axis": d.maybe(d.axis(x.ndim)),
        "keepdims": d.bit(),
        "select_last_index": d.bit(),
    }


@draws("CumSum CumProd", weight=3)
def running_total(d):
    x = d.data(*d.shape(empty=True))
    return {"x": x, "axis": d.axis(x.ndim), "exclusive": d.bit(), "reverse": d.bit()}


cannot_be_asked("CumProd", "it has no kernel")


@draws("Softmax LogSoftmax Hardmax LpNormalization Flatten", weight=2)
def along_axis(d):
    x = d.normal(*d.shape(2))
    return {"input": x, "axis": d.maybe(d.axis(x.ndim)), "p": d.maybe(d.randint(1, 2))}


@draws("TopK", weight=2)
def top_k(d):
    d.has_ties = True
    x = d.data(*d.shape())
    axis = d.maybe(d.axis(x.ndim))
    k = d.randint(1, x.shape[-1 if axis is None else axis])
    return {
        "X": x,
        "k": k,
        "K": [k],
        "axis": axis,
        "largest": d.bit(),
        "sorted": d.bit(),
        "outputs": 2,
    }


@draws("Unique", weight=2)
def unique(d):
    x = d.integers(0, 3, *d.shape(1, 3), dtype=d.pick("f4", "i8"))
    return {"X": x, "axis": d.maybe(d.axis(x.ndim)), "sorted": d.bit(), "outputs": d.randint(1, 4)}


@draws("Concat")
def concat(d):
    x = d.data(*d.shape(empty=True))
    axis = d.axis(x.ndim)
    others = [d.like(x, *resized(x.shape, axis, n)) for n in d.ints(d.randint(0, 3), 0, 3)]
    return {"inputs": (x, *others), "axis": axis}


@draws("Split", weight=2)
def split(d):
    shape, count = d.shape(), d.randint(1, 4)
    axis = d.maybe(d.axis(len(shape)))
    sizes = d.maybe(d.parts(shape[axis or 0], count), 0.5)
    if not sizes:
        size = d.randint(1, 4)
        shape[axis or 0] = count * size - (d.randrange(min(size, count)) if d.opset >= 18 else 0)
    return {
        "input": d.data(*shape),
        "axis": axis,
        "split": sizes,
        "num_outputs": None if sizes else count,
        "outputs": count,
    }


@draws("ConcatFromSequence")
def concat_sequence(d):
    x, stacks = d.data(*d.shape()), d.bit()
    axis = d.axis(x.ndim + bool(stacks))
    others = [
        d.like(x, *(x.shape if stacks else resized(x.shape, axis, n)))
        for n in d.ints(d.randint(0, 3), 1, 3)
    ]
    return {"input_sequence": (x, *others), "axis": axis, "new_axis": stacks}


@draws("SplitToSequence", weight=2)
def split_to_sequence(d):
    x = d.data(*d.shape())
    axis = d.maybe(d.axis(x.ndim))
    sizes = d.pick(None, d.randint(1, 4), d.parts(x.shape[axis or 0], d.randint(1, 3)))
    return {"input": x, "axis": axis, "split": sizes, "keepdims": d.bit()}


departs(
    "SplitToSequence",
    "it heeds keepdims beside a split that is one number",
    lambda a: isinstance(a["split"], int) and a["keepdims"] == 0,
    lambda a: a.changed(keepdims=None).answer(),
)


@draws("Scan", weight=2)
def scan(d):
    """Its body adds the product of two scanned rows to its state, and gives that as a row too."""
    row, steps, batch = d.shape(1, 2), d.randint(1, 4), [2] * (d.opset < 9)
    state, a, b, total, copy = (
        declare(f"{d.name}_{n}", d.normal(*row)) for n in ("state", "a", "b", "total", "copy")
    )
    nodes = [
        helper.make_node("Mul", [a.name, b.name], [f"{d.name}_product"]),
        helper.make_node("Add", [state.name, f"{d.name}_product"], [total.name]),
        helper.make_node("Identity", [total.name], [copy.name]),
    ]
    axes = d.maybe([d.axis(len(row) + 1) for _ in range(2)], 0.7 * (not batch))
    scanned = [
        d.normal(*batch, *np.insert(row, axis % (len(row) + 1), steps)) for axis in axes or (0, 0)
    ]
    return {
        "initial_state_and_scan_inputs": (d.normal(*batch, *row), *scanned),
        "body": helper.make_graph(nodes, "body", [state, a, b], [total, copy]),
        **{"num_scan_inputs": 2, "outputs": 2, "scan_input_axes": axes},
        **{name: d.maybe(d.ints(2, 0, 1), 0.9) for name in ("directions", "scan_input_directions")},
        "scan_output_axes": d.maybe([d.axis(len(row) + 1)]),
        "scan_output_directions": d.maybe(d.ints(1, 0, 1)),
    }


@draws("Slice", weight=6)
def slice_(d):
    x = d.data(*d.shape(empty=True))
    count = d.randint(1, x.ndim)
    bounds = [[d.pick(*d.ints(6, -7, 7), FIRST, LAST) for _ in range(count)] for _ in range(2)]
    steps = [d.pick(1, 1, 2, 3, -1, -2, -3) for _ in range(count)]
    return {
        "data": x,
        "starts": bounds[0],
        "ends": bounds[1],
        "axes": d.maybe(d.axes(x.ndim, count)),
        "steps": d.maybe(steps),
    }


departs(
    "Slice",
    "it takes an end of INT64_MAX for the front, when it steps backwards",
    lambda a: any(
        end == LAST and step < 0 for end, step in zip(a["ends"], a["steps"] or [], strict=False)
    ),
    lambda a: a.changed(ends=[min(end, 99) for end in a["ends"]]).answer(),
)


@draws("Squeeze Unsqueeze", weight=2)
def squeeze(d):
    shape = d.shape(empty=True)
    axes = d.axes(len(shape), d.randint(1, len(shape)))
    for axis in axes:
        shape[axis] = 1
    x = d.data(*shape)
    return (
        {"data": x, "axes": d.maybe(axes)}
        if d.op == "Squeeze"
        else {"data": x.squeeze(tuple(axes)), "axes": axes}
    )


@draws("Transpose")
def transpose(d):
    x = d.data(*d.shape(1, 5, empty=True))
    return {"data": x, "perm": d.maybe(d.sample(range(x.ndim), x.ndim))}


@draws("Shape")
def shape_of(d):
    return {
        "data": d.normal(*d.shape(0)),
        "start": d.maybe(d.randint(-5, 5)),
        "end": d.maybe(d.randint(-5, 5)),
    }


@draws("Tile")
def tile(d):
    x = d.data(*d.shape(empty=True))
    return {"input": x, "repeats": d.ints(x.ndim, 0 if d.flag(0.2) else 1, 3)}


@draws("Trilu EyeLike")
def diagonal(d):
    x = d.data(*d.shape(2, 4 if d.op == "Trilu" else 2))
    return {
        "input": x,
        "k": d.maybe(d.randint(-6, 6)),
        "upper": d.bit(),
        "dtype": d.maybe(d.pick(1, 7)),
    }


def indices(d, extent, *shape):
    return d.integers(-extent * (d.opset >= 11), extent, *shape, dtype=d.pick("i4", "i8"))


@draws("Gather", weight=2)
def gather(d):
    x = d.data(*d.shape())
    axis = d.maybe(d.axis(x.ndim))
    return {
        "data": x,
        "indices": indices(d, x.shape[axis or 0], *d.shape(0, 2, empty=True)),
        "axis": axis,
    }


@draws("GatherElements", weight=2)
def gather_elements(d):
    x = d.data(*d.shape())
    axis = d.maybe(d.axis(x.ndim))
    shape = resized([d.randint(1, n) for n in x.shape], axis or 0, d.randint(1, 6))
    return {"data": x, "indices": indices(d, x.shape[axis or 0], *shape), "axis": axis}


@draws("GatherND", weight=2)
def gather_tuples(d):
    x = d.data(*d.shape())
    shared = d.randrange(x.ndim) if d.has("batch_dims") else 0
    shape, extents = (
        [*x.shape[:shared], *d.shape(0, 2)],
        x.shape[shared : d.randint(shared + 1, x.ndim)],
    )
    return {
        "data": x,
        "indices": np.stack([d.integers(-n, n, *shape) for n in extents], -1),
        "batch_dims": shared,
    }


def merging(d):
    return d.maybe(
        d.pick("none", "add", "mul", *("max", "min") * (d.opset >= 18)), 0.8 * d.has("reduction")
    )


@draws("Scatter ScatterElements", weight=3)
def scatter_elements(d):
    x, reduction = d.data(*d.shape()), merging(d)
    axis, shape = d.maybe(d.axis(x.ndim)), [d.randint(1, n) for n in x.shape]
    extent = x.shape[axis or 0]
    places = (
        d.distinct_along(shape, axis or 0, extent)
        if reduction in (None, "none")
        else indices(d, extent, *shape)
    )
    return {
        "data": x,
        "indices": places,
        "updates": d.like(x, *shape),
        "axis": axis,
        "reduction": reduction,
    }


@draws("ScatterND", weight=3)
def scatter_tuples(d):
    x, reduction = d.data(*d.shape()), merging(d)
    extents = x.shape[: d.randint(1, x.ndim)]
    room = int(np.prod(extents))
    count = d.randint(1, min(room, 6))
    flat = (
        d.distinct_along([count], 0, room)
        if reduction in (None, "none")
        else d.integers(0, room, count)
    )
    places = np.stack(np.unravel_index(flat, extents), -1) - np.array(extents) * d.flag()
    return {
        "data": x,
        "indices": places,
        "updates": d.like(x, count, *x.shape[len(extents) :]),
        "reduction": reduction,
    }


@draws("TensorScatter", weight=4)
def cache_update(d):
    cache, mode = d.normal(*d.shape(3)), d.maybe(d.pick("linear", "circular"))
    axis = d.maybe(d.randrange(1, cache.ndim) - cache.ndim * d.flag())
    room = cache.shape[axis or -2]
    length = d.randint(1, room)
    starts = d.integers(0, room if mode == "circular" else room - length + 1, len(cache))
    return {
        "past_cache": cache,
        "update": d.normal(*resized(cache.shape, axis or -2, length)),
        "write_indices": d.maybe(starts),
        "axis": axis,
        "mode": mode,
    }


def cache_by_arithmetic(a):
    """ONNX's reference wraps the index of the batch too."""
    y, axis = a["past_cache"].copy(), a["axis"] or -2
    cache, update = np.moveaxis(y, axis, 1), np.moveaxis(a["update"], axis, 1)
    for item, start in enumerate(
        [0] * len(y) if a["write_indices"] is None else a["write_indices"]
    ):
        cache[item, (start + np.arange(update.shape[1])) % cache.shape[1]] = update[item]
    return [y]


cannot_be_asked("TensorScatter", "it has no kernel", oracle=cache_by_arithmetic)


@draws("Compress")
def compress(d):
    x = d.data(*d.shape())
    axis = d.maybe(d.axis(x.ndim))
    length = d.randint(1, x.size if axis is None else x.shape[axis])
    return {"input": x, "condition": d.normal(length) > 0, "axis": axis}


@draws("OneHot", weight=2)
def one_hot(d):
    depth, shape = d.randint(1, 5), d.shape(1, 3)
    places = d.integers(-(depth + 1) * (d.opset >= 11), depth + 2, *shape)
    return {
        "indices": places,
        "depth": depth,
        "values": [0.5, 3.0],
        "axis": d.maybe(d.axis(len(shape) + 1)),
    }


@draws("ReverseSequence")
def reverse_sequence(d):
    x, time = d.data(*d.shape(2)), d.randint(0, 1)
    return {
        "input": x,
        "sequence_lens": d.integers(0, x.shape[time] + 1, x.shape[1 - time]),
        "time_axis": time,
        "batch_axis": 1 - time,
    }


departs(
    "ReverseSequence",
    "it does not copy a sequence of length 0",
    lambda a: 0 in a["sequence_lens"],
    lambda a: a.changed(sequence_lens=np.maximum(a["sequence_lens"], 1)).answer(),
)


def quantisation(d, prefix):
    """For the whole tensor, for each place along an axis, or for each block of places."""
    shape, dtype = d.shape(2), d.pick("u1", "i1")
    axis = d.maybe(d.index(len(shape)), 0.7 * d.has("axis"))
    along, block = 1 if axis is None else axis, d.maybe(d.randint(1, 4), 0.4 * d.has("block_size"))
    sizes = (
        resized(shape, along, -(-shape[along] // block))
        if block
        else [shape[along]]
        if d.has("axis") and d.flag(0.8)
        else []
    )
    return (
        shape,
        dtype,
        {
            f"{prefix}_scale": (d.positive(*sizes) / 30).astype("f4"),
            f"{prefix}_zero_point": d.maybe(d.integers(0, 100, *sizes, dtype=dtype)),
            "axis": axis,
            "block_size": block,
        },
    )


@draws("QuantizeLinear com.microsoft.QuantizeLinear", weight=2)
def quantise(d):
    d.has_ties = True
    shape, _, a = quantisation(d, "y")
    return a | {"x": d.normal(*shape).astype("f4") * 2}


@draws("DequantizeLinear com.microsoft.DequantizeLinear", weight=2)
def dequantise(d):
    shape, dtype, a = quantisation(d, "x")
    return a | {"x": d.integers(-128, 128, *shape, dtype=dtype)}
