"""Pools, convolutions, and the other operators that slide a window."""

import itertools
import math

import numpy as np

from .nodes import cannot_be_asked, departs, draws


def reaches(a):
    dilations = a.get("dilations") or itertools.repeat(1)
    return [(k - 1) * step + 1 for k, step in zip(a["kernel_shape"], dilations, strict=False)]


def window(d, rank=None, pools=False):
    """Attributes, and spatial sizes that they fit. A pool's padding is shorter than its window."""
    rank = rank or d.randint(1, 3)
    kernel = d.ints(rank, 1, 4 if rank < 3 else 3)
    a = {
        "kernel_shape": kernel,
        "strides": d.maybe(d.ints(rank, 1, 4)),
        "dilations": d.maybe(d.ints(rank, 1, 3), 0.4 * d.has("dilations")),
        "auto_pad": d.maybe(
            d.pick("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), 0.4 * d.has("auto_pad")
        ),
    }
    if a["auto_pad"] in (None, "NOTSET"):
        a["pads"] = d.maybe([d.randint(0, k - 1 if pools else 3) for k in kernel * 2], 0.8)
    pads = a.get("pads") or [0] * 2 * rank
    # A dilated window could otherwise step over the whole input, and have nothing to pool.
    least = [
        r if pools and a["dilations"] else r - pads[i] - pads[rank + i]
        for i, r in enumerate(reaches(a))
    ]
    return a, [max(size, 1) + d.randint(0, 5) for size in least]


def window_counts(a, sizes):
    """With stated padding, and no ceil_mode."""
    rank = len(sizes)
    pads, strides = a.get("pads") or [0] * 2 * rank, a.get("strides") or [1] * rank
    return [
        (sizes[i] + pads[i] + pads[rank + i] - reach) // strides[i] + 1
        for i, reach in enumerate(reaches(a))
    ]


@draws("AveragePool MaxPool LpPool", weight=8)
def pool(d):
    a, sizes = window(d, pools=True)
    return a | {
        "X": d.normal(*d.ints(2, 1, 2), *sizes),
        "ceil_mode": d.bit(),
        "count_include_pad": d.bit(),
        "storage_order": d.bit(),
        "p": d.maybe(d.randint(1, 3)),
        "outputs": d.randint(1, len(d.schema.outputs)),
    }


def is_same(a):
    return a["auto_pad"] in ("SAME_UPPER", "SAME_LOWER")


def with_stated_padding(a):
    """By the specification's formula. A negative padding is disputed, and none is judged."""
    sizes = next(x for x in (a["X"], a["x"]) if x is not None).shape[2:]
    spans = zip(sizes, a["strides"] or [1] * len(sizes), reaches(a.arguments), strict=True)
    totals = [
        max((-(-size // stride) - 1) * stride + reach - size, 0) for size, stride, reach in spans
    ]
    befores = [(total + (a["auto_pad"] == "SAME_LOWER")) // 2 for total in totals]
    afters = [total - before for total, before in zip(totals, befores, strict=True)]
    return a.changed(auto_pad=None, pads=befores + afters)


def pool_by_arithmetic(a):
    """One window at a time, as the specification's text has it."""
    a = with_stated_padding(a) if is_same(a) else a
    x, rank = a["X"], len(a["kernel_shape"])
    pads, axes = a["pads"] or [0] * 2 * rank, []
    for i, (size, reach) in enumerate(zip(x.shape[2:], reaches(a.arguments), strict=True)):
        stride, step = ((a[name] or [1] * rank)[i] for name in ("strides", "dilations"))
        end = size + pads[rank + i]
        last = (math.ceil if a["ceil_mode"] else math.floor)((pads[i] + end - reach) / stride)
        starts = range(-pads[i], min(last * stride - pads[i] + 1, size), stride)
        axes.append([np.arange(start, min(start + reach, end), step) for start in starts])
    y = np.zeros((*x.shape[:2], *map(len, axes)), x.dtype)
    for place in np.ndindex(y.shape[2:]):
        taps = [windows[i] for windows, i in zip(axes, place, strict=True)]
        inside = [t[(t >= 0) & (t < size)] for t, size in zip(taps, x.shape[2:], strict=True)]
        terms = x[(..., *np.ix_(*inside))].reshape(*x.shape[:2], -1).astype("f8")
        divisor = math.prod(map(len, taps if a["count_include_pad"] else inside))
        y[(..., *place)] = {
            "AveragePool": terms.sum(-1) / divisor,
            "MaxPool": terms.max(-1),
            "LpPool": np.linalg.norm(terms, a["p"] or 2, -1),
        }[a.op]
    return [y]


def is_same_and_dilated(a):
    return is_same(a) and max(a["dilations"] or [1]) > 1


departs(
    "AveragePool MaxPool LpPool",
    "auto_pad leaves dilations out of its padding",
    is_same_and_dilated,
    lambda a: pool_by_arithmetic(a) if len(a.outputs) == 1 else with_stated_padding(a).answer(),
)
cannot_be_asked(
    "Conv ConvInteger QLinearConv com.microsoft.FusedConv",
    "it refuses auto_pad with dilations",
    is_same_and_dilated,
    lambda a: with_stated_padding(a).answer(),
)
departs(
    "AveragePool",
    "from opset 19 it counts the padding of the wrong end or axis",
    lambda a: a.opset >= 19 and (is_same(a) or len(set(a["pads"] or [])) > 1),
    pool_by_arithmetic,
)
departs(
    "AveragePool",
    "before opset 19 it counts what overhangs the padding",
    lambda a: a.opset < 19 and a["count_include_pad"] and a["ceil_mode"],
    pool_by_arithmetic,
)


@draws("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(d):
    return {"X": d.normal(*d.shape(3, 5)), "p": d.maybe(d.randint(1, 3))}


def grid(d, dtype, scale=0.05):
    low = -20 if dtype == "i1" else 100
    return np.float32(scale * d.uniform(0.5, 2)), d.integers(low, low + 40, dtype=dtype)[()]


def codes(d, dtype, *shape):
    """Short of the whole range, where ONNX Runtime's products saturate on some processors."""
    return (
        d.integers(-60, 60, *shape, dtype="i1")
        if dtype == "i1"
        else d.integers(0, 128, *shape, dtype="u1")
    )


def quantised(d, *shape):
    """The operands of a com.microsoft operator from codes to codes, under each of their names."""
    dtype = d.pick("u1", "i1")
    (x_scale, x_zero), (y_scale, y_zero) = grid(d, dtype), grid(d, dtype)
    return {
        "X": codes(d, dtype, *shape),
        "x_scale": x_scale,
        "X_scale": x_scale,
        "x_zero_point": x_zero,
        "y_scale": y_scale,
        "y_zero_point": y_zero,
    }


@draws("com.microsoft.QLinearAveragePool com.microsoft.QLinearGlobalAveragePool", weight=2)
def quantised_pool(d):
    d.has_ties = True
    (a, sizes), last = window(d, pools=True), d.bit()
    shape = [2, *sizes, 3] if last else [2, 3, *sizes]
    return (
        a
        | quantised(d, *shape)
        | {"channels_last": last, "ceil_mode": d.bit(), "count_include_pad": d.bit()}
    )


def quantised_pool_by_arithmetic(a):
    x = (a["X"].astype("f8") - a["x_zero_point"]) * a["x_scale"]
    channels = -1 if a["channels_last"] else 1
    (y,) = pool_by_arithmetic(a.changed("AveragePool", 19, X=np.moveaxis(x, channels, 1)))
    y, limits = np.moveaxis(y, 1, channels), np.iinfo(a["X"].dtype)
    return [
        np.rint(y / a["y_scale"] + a["y_zero_point"])
        .clip(limits.min, limits.max)
        .astype(limits.dtype)
    ]


departs(
    "com.microsoft.QLinearAveragePool",
    "it counts what overhangs the padding",
    lambda a: a["count_include_pad"] and a["ceil_mode"],
    quantised_pool_by_arithmetic,
)


@draws("com.microsoft.QLinearSoftmax")
def quantised_softmax(d):
    d.has_ties = True
    shape = d.shape(2)
    a = quantised(d, *shape)
    zero = a["X"].dtype.type(np.iinfo(a["X"].dtype).min)
    return a | {
        "y_scale": np.float32(1 / 256),
        "y_zero_point": zero,
        "axis": d.index(len(shape)),
        "opset": d.pick(11, 13),
    }


def softmax_rows(a):
    axis = a["axis"] % a["X"].ndim
    return tuple(range(axis, a["X"].ndim if a["opset"] < 13 else axis + 1))


def softmax_steps(a):
    terms = np.exp(a["X"] * np.float64(a["X_scale"]))
    return np.rint(terms / terms.sum(softmax_rows(a), keepdims=True) / a["y_scale"])


departs(
    "com.microsoft.QLinearSoftmax",
    "a probability of 1 may come out as 0",
    lambda a: softmax_steps(a).max() == 256,
    lambda a: [(softmax_steps(a).clip(0, 255) + a["y_zero_point"]).astype(a["X"].dtype)],
)


@draws("com.microsoft.QLinearConcat")
def quantised_concat(d):
    d.has_ties = True
    shape, dtype = d.shape(), d.pick("u1", "i1")
    axis, (scale, zero), parts = d.index(len(shape)), grid(d, dtype), ()
    for shape[axis] in d.ints(d.randint(2, 3), 1, 4):
        parts += codes(d, dtype, *shape), *grid(d, dtype)
    return {"Y_scale": scale, "Y_zero_point": zero, "inputs": parts, "axis": axis}


@draws("Conv com.microsoft.FusedConv", weight=4)
def convolution(d, rank=None):
    (a, sizes), (group, inputs, outputs) = window(d, rank), d.ints(3, 1, 3)
    return a | {
        "X": d.normal(d.randint(1, 2), group * inputs, *sizes),
        "W": d.normal(group * outputs, inputs, *a["kernel_shape"]),
        "B": d.maybe(d.normal(group * outputs)),
        "group": group,
        "activation": d.pick("Relu", "Tanh", "Sigmoid"),
    }


@draws("ConvInteger QLinearConv", weight=2)
def quantised_convolution(d):
    d.has_ties = True
    a, dtype = convolution(d), d.pick("u1", "i1")
    filters = len(a["W"])
    for name, kind in ("x", dtype), ("w", d.pick(dtype, "i1")), ("y", dtype):
        a[f"{name}_scale"], a[f"{name}_zero_point"] = grid(d, kind, 0.5 if name == "y" else 0.03)
        if name != "y":
            a[name] = codes(d, kind, *a[name.upper()].shape)
    if d.flag():
        a["w_scale"] = [d.uniform(0.01, 0.05) for _ in range(filters)]
    return a | {"B": d.maybe(d.integers(-999, 999, filters, dtype="i4"))}


@draws("ConvTranspose", weight=6)
def transposed_convolution(d):
    a, _ = window(d)
    rank, (group, inputs, outputs) = len(a["kernel_shape"]), d.ints(3, 1, 3)
    sizes, strides = d.ints(rank, 1, 5), a["strides"] or [1] * rank
    extra = d.maybe([d.randrange(stride) for stride in strides], 0.5)
    if not a.get("pads") and d.flag(0.4):
        full = [(n - 1) * s + r for n, s, r in zip(sizes, strides, reaches(a), strict=True)]
        a["output_shape"] = [
            max(n + d.randrange(-3, s), 1) for n, s in zip(full, strides, strict=True)
        ]
    return a | {
        "X": d.normal(d.randint(1, 2), group * inputs, *sizes),
        "W": d.normal(group * inputs, outputs, *a["kernel_shape"]),
        "B": d.maybe(d.normal(group * outputs)),
        "group": group,
        "output_padding": extra,
    }


@draws("DeformConv")
def deformed_convolution(d):
    a = convolution(d, 2)
    batch, channels, *sizes = a["X"].shape
    groups = d.choice([n for n in (1, 2, 3) if channels % n == 0])
    taps, counts = groups * math.prod(a["kernel_shape"]), window_counts(a, sizes)
    return a | {
        "offset": d.normal(batch, 2 * taps, *counts),
        "mask": d.maybe(d.positive(batch, taps, *counts)),
        "offset_group": groups,
    }


def deformed_by_arithmetic(a):
    """A bilinear sample is a sum over the whole image, weighted by a tent along each axis."""
    x, w, (batch, _, *counts) = a["X"], a["W"], a["offset"].shape
    offsets = a["offset"].reshape(batch, a["offset_group"], *w.shape[2:], 2, *counts).astype("f8")
    taps, tents = np.indices((*w.shape[2:], *counts)), []
    for i in range(2):
        stride, step, before = (
            (a[name] or [other] * 2)[i]
            for name, other in [("strides", 1), ("dilations", 1), ("pads", 0)]
        )
        at = taps[2 + i] * stride + taps[i] * step - before + offsets[:, :, :, :, i]
        tents.append(np.maximum(1 - abs(at[..., None] - np.arange(x.shape[2 + i])), 0))
    if a["mask"] is not None:
        tents[0] *= a["mask"].reshape(*tents[0].shape[:-1], 1)
    images = x.reshape(batch, a["offset_group"], -1, *x.shape[2:])
    patches = np.einsum("ngchw,ngijyxh,ngijyxw->ngcijyx", images, *tents)
    patches = patches.reshape(batch, a["group"], *w.shape[1:], *counts)
    y = np.einsum("ngcijyx,gocij->ngoyx", patches, w.reshape(a["group"], -1, *w.shape[1:]))
    bias = 0 if a["B"] is None else a["B"][:, None, None]
    return [(y.reshape(batch, -1, *counts) + bias).astype(x.dtype)]


cannot_be_asked("DeformConv", "it has no kernel", oracle=deformed_by_arithmetic)


@draws("Col2Im", weight=3)
def fold(d):
    a, sizes = window(d)
    columns = d.normal(
        2, d.randint(1, 2) * math.prod(a["kernel_shape"]), math.prod(window_counts(a, sizes))
    )
    return a | {"input": columns, "image_shape": sizes, "block_shape": a["kernel_shape"]}


cannot_be_asked(
    "Col2Im", "it writes outside its result, but for images", lambda a: len(a["image_shape"]) != 2
)


@draws("MaxUnpool", weight=2)
def unpool(d):
    a, sizes = window(d, pools=True)
    rank, counts = len(sizes), window_counts(a, sizes)
    pads, strides = a["pads"] or [0] * 2 * rank, a["strides"] or [1] * rank
    shape = [
        2,
        2,
        *(
            (n - 1) * strides[i] + a["kernel_shape"][i] - pads[i] - pads[rank + i]
            for i, n in enumerate(counts)
        ),
    ]
    x = d.normal(2, 2, *counts)
    if min(shape) < 1 or x.size > math.prod(shape):  # no pool gives this
        return unpool(d)
    places = d.distinct_along([x.size], 0, math.prod(shape)).reshape(x.shape)
    return a | {"X": x, "I": places, "output_shape": d.maybe(shape, 0.3)}


@draws("LRN", weight=2)
def local_response(d):
    return {
        "X": d.normal(d.randint(1, 2), d.randint(1, 7), *d.ints(2, 1, 3)),
        "size": d.pick(1, 3, 5, 7, 9),
        **{name: d.maybe(d.uniform(0.3, 2)) for name in ("alpha", "beta", "bias")},
    }


@draws("DepthToSpace SpaceToDepth")
def blocks(d):
    size, (n, c, h, w) = d.randint(1, 3), d.ints(4, 1, 3)
    shape = (n, c * size**2, h, w) if d.op == "DepthToSpace" else (n, c, h * size, w * size)
    return {"input": d.normal(*shape), "blocksize": size, "mode": d.maybe(d.pick("DCR", "CRD"))}


@draws("HannWindow HammingWindow BlackmanWindow")
def taper(d):
    return {
        "size": d.randint(3, 40),
        "periodic": d.bit(),
        "output_datatype": d.maybe(d.pick(1, 11)),
    }


@draws("DFT", weight=3)
def fourier(d):
    shape, inverse, parts = d.shape(2, 3), d.bit(), d.randint(1, 2)
    if inverse:
        d.stay_in_f32()
    axis = d.pick(*range(len(shape)), *range(-len(shape) - 1, -1))
    return {
        "input": d.normal(*shape, parts),
        "axis": d.maybe(axis),
        "dft_length": d.maybe(d.randint(1, 9), 0.4),
        "inverse": inverse,
        "onesided": d.bit() if parts == 1 and not inverse else None,
    }


@draws("STFT", weight=2)
def short_time_fourier(d):
    length, parts = d.randint(1, 12), d.randint(1, 2)
    taper = d.maybe(d.positive(length))
    return {
        "signal": d.normal(d.randint(1, 2), length + d.randint(0, 12), parts),
        "frame_step": d.randint(1, 5),
        "window": taper,
        "frame_length": length if taper is None else d.maybe(length),
        "onesided": d.bit() if parts == 1 else 0,
    }


def stft_by_numpy(a):
    signal = a["signal"][..., 0] + 1j * a["signal"][..., 1]
    taper = np.ones(a["frame_length"]) if a["window"] is None else a["window"]
    frames = np.lib.stride_tricks.sliding_window_view(signal, len(taper), 1)[:, :: a["frame_step"]]
    y = np.fft.fft(frames.astype("c16") * taper)
    return [np.stack([y.real, y.imag], -1).astype(a["signal"].dtype)]


cannot_be_asked(
    "STFT",
    "it reads past the end of a complex signal",
    lambda a: a["signal"].shape[2] == 2,
    stft_by_numpy,
)
