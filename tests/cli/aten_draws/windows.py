"""Pools, convolutions, padding, resizing and sampling."""

import math

from .nodes import draws


def image(d, sizes, channels=None):
    """With a batch, or without."""
    return d.normal(*d.pick([], [1], [2]), channels or d.randint(1, 3), *sizes)


def window(d, most_padding):
    """Arguments, and spatial sizes that they fit."""
    kernel = d.ints(d.rank, 1, 5 if d.rank < 3 else 3)
    dilation = d.ints(d.rank, 1, 3 if "dilation" in d.formals and d.flag() else 1)
    padding = [d.randint(0, most_padding(size)) for size in kernel]
    a = {
        "kernel_size": kernel,
        "stride": d.ints(d.rank, 1, 4),
        "padding": padding,
        "dilation": dilation,
    }
    if d.rank > 1 and "pool" in d.op and d.flag(0.2):  # one entry stands for all
        a = {name: entries[:1] for name, entries in a.items()}
    reaches = [(k - 1) * step + 1 for k, step in zip(a["kernel_size"], a["dilation"], strict=True)]
    return a, [max(reaches[i % len(reaches)] + d.randint(-1, 6), 1) for i in range(d.rank)]


@draws("avg_pool* max_pool*", weight=3)
def pool(d):
    a, sizes = window(d, lambda size: size // 2)
    return a | {
        "self": image(d, sizes),
        "stride": d.maybe(a["stride"]),
        "divisor_override": d.maybe(d.pick(1, 3, -2), 0.2),
    }


@draws("adaptive_* _adaptive_*", weight=2)
def adaptive_pool(d):
    return {"self": image(d, d.ints(d.rank, 1, 9)), "output_size": d.ints(d.rank, 1, 9)}


@draws("max_unpool*")
def unpool(d):
    sizes = d.ints(d.rank, 1, 3)
    x, output_size = image(d, sizes), [size * 2 + d.randint(-1, 1) for size in sizes]
    places = d.distinct_along(
        [x.size // math.prod(sizes), math.prod(sizes)], 1, math.prod(output_size)
    )
    return {
        "self": x,
        "indices": places.reshape(x.shape),
        "output_size": output_size,
        "stride": [2] * 3,
        "padding": [0] * 3,
    }


@draws("conv?d conv_transpose?d convolution", weight=2)
def convolution(d):
    (a, sizes), (groups, inputs, outputs) = window(d, lambda _: 3), d.ints(3, 1, 3)
    transposed = "transpose" in d.op or (d.op == "convolution.default" and d.flag())
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    if d.op.endswith("padding"):
        a |= d.pick({"padding": "same", "stride": [1] * d.rank}, {"padding": "valid"})
    x = image(d, sizes, groups * inputs)
    return a | {
        "input": x[None] if d.op == "convolution.default" and x.ndim == d.rank + 1 else x,
        "weight": d.normal(*channels, *a["kernel_size"]),
        "bias": d.maybe(d.normal(groups * outputs)),
        "output_padding": [
            transposed * d.randrange(max(pair))
            for pair in zip(a["stride"], a["dilation"], strict=True)
        ],
        **{"groups": groups, "transposed": transposed},
    }


@draws("im2col col2im", weight=2)
def fold(d):
    d.rank = 2
    a, sizes = window(d, lambda _: 3)
    if d.op.startswith("im2col"):
        return a | {"self": image(d, sizes)}
    axes = zip(
        sizes, *(a[name] for name in ("kernel_size", "stride", "padding", "dilation")), strict=True
    )
    count = math.prod(
        max((n + 2 * pad - (k - 1) * step - 1) // stride + 1, 0) for n, k, stride, pad, step in axes
    )
    return a | {"self": image(d, [count], 2 * math.prod(a["kernel_size"])), "output_size": sizes}


@draws("unfold unfold_copy")
def unfold(d):
    return {
        "self": d.data(*(shape := d.shape(0))),
        "dimension": d.index(len(shape)),
        "size": d.randint(0, 3),
        "step": d.randint(1, 3),
    }


@draws("pad constant_pad_nd", weight=6)
@draws("reflection_pad* replication_pad*", weight=2)
def pad(d):
    sizes, mode = (
        d.ints(d.rank, 1, 6),
        d.maybe(d.pick("constant", "reflect", "replicate", "circular"), 0.9),
    )
    amounts = []
    for size in reversed(sizes):
        cuts = [d.randint(0, (size - 1) // 2) * d.flag(0.3) for _ in range(2)]
        # Past what is left, PyTorch would wrap round to memory that it has not written.
        most = size - sum(cuts) if mode == "circular" else size - d.flag(0.8)
        amounts += [-cut or d.randint(0, most) for cut in cuts]
    value = d.maybe(1.5) if mode in (None, "constant") else None
    return {
        "self": image(d, sizes),
        "pad": amounts,
        "padding": amounts,
        "mode": mode,
        "value": value,
    }


@draws("upsample_* _upsample_*", weight=2)
def resize(d):
    d.has_ties = "nearest" in d.op
    sizes = d.ints(d.rank, 1, 9)
    scales = [
        d.choice([s for s in (0.3, 0.5, 0.75, 1.0, 1.1, 1.5, 1.7, 2.0, 2.1, 3.0) if s * size >= 1])
        for size in sizes
    ]
    x = d.normal(d.randint(1, 2), d.randint(1, 4), *sizes)
    if d.flag():
        return {"self": x, "input": x, "output_size": d.ints(d.rank, 1, 14)}
    if d.op.endswith(".vec"):
        return {"input": x, "scale_factors": scales}
    names = ["scales"] if d.rank == 1 else ["scales_d", "scales_h", "scales_w"][-d.rank :]
    return {
        "self": x,
        "output_size": [int(n * s) for n, s in zip(sizes, scales, strict=True)],
        **dict(zip(names, scales, strict=True)),
    }


@draws("grid_sampler*", weight=4)
def grid_sample(d):
    rank = max(d.rank, 2)
    return {
        "input": d.normal(2, 2, *d.ints(rank, 1, 6)),
        "grid": d.normal(2, *d.ints(rank, 1, 4), rank) * d.pick(1, 3),
        "interpolation_mode": d.randint(0, 4 - rank),
        "padding_mode": d.randint(0, 2),
    }


@draws("affine_grid_generator")
def affine_grid(d):
    rank = max(d.rank, 2)
    return {"theta": d.normal(2, rank, rank + 1), "size": [2, 1, *d.ints(rank, 1, 6)]}


@draws("pixel_shuffle pixel_unshuffle channel_shuffle")
def shuffle(d):
    size, (c, h, w) = d.randint(1, 3), d.ints(3, 1, 3)
    x = image(d, [h * size, w * size], c * size**2)
    return {"self": x, "upscale_factor": size, "downscale_factor": size, "groups": size}


def spectrum(d, *shape):
    return d.normal(*shape) + 1j * d.normal(*shape)


@draws("fft_* _fft_*", weight=2)
def fourier(d):
    d.dtype = "f4"  # safetensors has no wider complex numbers
    shape = d.shape(1, 3)
    axes = sorted(d.sample(range(len(shape)), d.randint(1, len(shape))))
    is_real = d.op.startswith(("fft_rfft", "_fft_r2c")) or (d.op.startswith("fft") and d.flag(0.3))
    return {
        "self": d.normal(*shape) if is_real else spectrum(d, *shape),
        "dim": axes if d.takes_list("dim") else d.maybe(d.index(len(shape))),
        "n": d.maybe(d.randint(1, 9)),
        "norm": d.maybe(d.pick("forward", "backward", "ortho")),
        "normalization": d.randint(0, 2),
        "last_dim_size": max(2 * shape[axes[-1]] - d.randint(1, 2), 1),
    }


@draws("stft", weight=2)
def short_time_fourier(d):
    d.dtype, size = "f4", d.randint(4, 12)
    width = d.maybe(d.randint(1, size))
    return {
        "self": d.normal(*d.pick([], [2]), size + d.randint(0, 12)),
        **{"n_fft": size, "hop_length": d.maybe(d.randint(1, 5)), "win_length": width},
        "window": d.maybe(d.positive(width or size)),
        **{"onesided": d.maybe(d.flag()), "return_complex": d.flag()},
    }


@draws("hann_window")
def taper(d):
    return {"window_length": d.randint(0, 40)}
