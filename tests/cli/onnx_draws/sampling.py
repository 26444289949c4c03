"""Resizing, padding, and sampling on grids and in regions."""

import numpy as np
import torch

from .nodes import cannot_be_asked, departs, draws

SCALES = 0.3, 0.5, 0.6, 0.75, 1.0, 1.25, 1.5, 1.7, 2.0, 2.5, 3.0


@draws("Upsample", weight=4)
def upsample(d):
    mode = d.maybe(d.pick("nearest", "linear"))
    d.has_ties = mode != "linear"
    scales = [d.choice([s for s in SCALES if s >= 1 or d.op == "Resize"]) for _ in range(2)]
    return {"X": d.normal(1, 2, *d.ints(2, 4, 8)), "scales": [1.0, 1.0, *scales], "mode": mode}


@draws("Resize", weight=16)
def resize(d):
    if d.opset < 11:
        return upsample(d)
    mode = d.pick("nearest", "linear", "cubic")
    d.has_ties = mode == "nearest"
    shape = d.pick([], [1, 2], [2, 1]) + d.ints(2 if mode == "cubic" else d.pick(2, 2, 3), 1, 9)
    rank = len(shape)
    spatial = range(2 if rank > 3 else 0, rank)
    coordinates = [
        "half_pixel",
        "pytorch_half_pixel",
        "asymmetric",
        "align_corners",
        "tf_crop_and_resize",
    ]
    coordinates += ["half_pixel_symmetric"] * (d.opset >= 19) + ["tf_half_pixel_for_nn"] * (
        d.opset < 13 and mode == "nearest"
    )
    a = {
        "X": d.normal(*shape),
        "mode": mode,
        "coordinate_transformation_mode": d.maybe(d.choice(coordinates), 0.9),
        "nearest_mode": d.maybe(d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
        "cubic_coeff_a": d.maybe(d.pick(-0.5, -0.75, -1.0)),
        "antialias": d.bit() if mode != "nearest" and d.has("antialias") else None,
        "extrapolation_value": d.maybe(2.5),
        "axes": d.maybe(
            [i - rank * d.flag(0.3) for i in d.sample(spatial, d.randint(1, len(spatial)))],
            0.4 * d.has("axes"),
        ),
    }
    a["exclude_outside"] = d.bit() if mode == "cubic" or a["antialias"] else None
    axes = [axis % rank for axis in a["axes"] or range(rank)]
    if d.flag():
        a["scales"] = [
            d.choice([s for s in SCALES if s * shape[i] >= 1]) if i in spatial else 1.0
            for i in axes
        ]
    else:
        a["sizes"] = [d.randint(1, 14) if i in spatial else shape[i] for i in axes]
        if a["axes"]:
            a["keep_aspect_ratio_policy"] = d.maybe(d.pick("stretch", "not_larger", "not_smaller"))
    if a["coordinate_transformation_mode"] == "tf_crop_and_resize":
        a["roi"] = [
            end + d.uniform(-0.2, 0.4) * (1 - 2 * end) * (i in spatial)
            for end in (0, 1)
            for i in axes
        ]
    if d.opset < 13:  # they were not optional yet
        a = {"roi": np.zeros(0, "f4"), "scales": np.zeros(0, "f4")} | a
    return a


cannot_be_asked(
    "Resize",
    "it indexes memory with an axis that counts from the end",
    lambda a: min(a["axes"] or [0]) < 0,
    lambda a: a.changed(axes=[axis % a["X"].ndim for axis in a["axes"]]).answer(),
)


def requests(a):
    """The size and the scale of each axis that is named."""
    sizes = np.take(a["X"].shape, a["axes"] or range(a["X"].ndim))
    scales = np.divide(a["sizes"], sizes) if a["sizes"] else a["scales"]
    common = {"not_larger": min, "not_smaller": max}.get(a["keep_aspect_ratio_policy"])
    return zip(sizes, [common(scales)] * len(sizes) if common else scales, strict=True)


departs(
    "Resize",
    "it ignores the roi of an axis whose scale is 1",
    lambda a: (
        a["coordinate_transformation_mode"] == "tf_crop_and_resize"
        and any(scale == 1 and a["roi"][i] != 0 for i, (_, scale) in enumerate(requests(a)))
    ),
)
departs(
    "Resize",
    "with antialias it ignores the scale of an axis that keeps its size",
    lambda a: (
        a["antialias"] and any(0 < abs(size * scale - size) < 1 for size, scale in requests(a))
    ),
)


@draws("Pad", weight=6)
def pad(d):
    x = d.data(*d.shape())
    mode = d.maybe(d.pick("constant", "reflect", "edge", "wrap" if d.opset >= 19 else "edge"), 0.9)
    axes = d.maybe(d.axes(x.ndim, d.randint(1, x.ndim)), 0.5 * (d.opset >= 18))
    befores, afters = [], []
    for size in (x.shape[axis] for axis in axes or range(x.ndim)):
        cuts = d.parts(size - 1, 3)[:2] if d.flag(0.3) else [0, 0]
        cuts = [cut * d.flag() for cut in cuts]
        most = size - sum(cuts) - 1 if mode == "reflect" else 6
        for amounts, cut in zip((befores, afters), cuts, strict=True):
            amounts.append(-cut or d.randint(0, most))
    return {
        "data": x,
        "pads": befores + afters,
        "axes": axes,
        "mode": mode,
        "value": d.maybe(1.5),
        "constant_value": d.maybe(d.like(x)),
    }


def padded_axes(a):
    """Each axis, with the amounts before and after it."""
    count = len(a["pads"]) // 2
    return zip(a["axes"] or range(count), a["pads"][:count], a["pads"][count:], strict=True)


def wraps_twice(a):
    sizes = a["data"].shape
    return a["mode"] == "wrap" and any(
        max(before, after) > sizes[axis] + min(before, after, 0)
        for axis, before, after in padded_axes(a)
    )


def wrap_by_numpy(a):
    y = a["data"]
    for axis, before, after in padded_axes(a):
        kept = np.arange(max(-before, 0), y.shape[axis] + min(after, 0))
        y = y.take(np.pad(kept, (max(before, 0), max(after, 0)), "wrap"), axis)
    return [y]


cannot_be_asked(
    "Pad", "it reads outside its input to wrap more than once", wraps_twice, wrap_by_numpy
)


@draws("CenterCropPad", weight=2)
def centre_crop(d):
    x = d.data(*d.shape())
    axes = d.maybe(d.axes(x.ndim, d.randint(1, x.ndim)))
    return {"input_data": x, "shape": d.ints(len(axes or x.shape), 1, 8), "axes": axes}


@draws("GridSample", weight=8)
def grid_sample(d):
    rank = d.pick(2, 2, 3) if d.opset >= 20 else 2
    prefix = "bi" * (d.opset < 20)
    return {
        "X": d.normal(2, 2, *d.ints(rank, 1, 6)),
        "grid": d.normal(2, *d.ints(rank, 1, 4), rank) * d.pick(1, 3),
        "mode": d.maybe(
            d.pick("nearest", f"{prefix}linear", f"{prefix}cubic" if rank == 2 else "nearest")
        ),
        "padding_mode": d.maybe(d.pick("zeros", "border", "reflection")),
        "align_corners": d.bit(),
    }


def sampled_by_pytorch(a):
    mode = {None: "bilinear", "linear": "bilinear", "cubic": "bicubic"}.get(a["mode"], a["mode"])
    x, grid = torch.from_numpy(a["X"]), torch.from_numpy(a["grid"])
    return [torch.nn.functional.grid_sample(x, grid, mode, "reflection", True).numpy()]


cannot_be_asked(
    "GridSample",
    "it divides by zero for an index, to reflect between the corners of one element",
    lambda a: a["padding_mode"] == "reflection" and a["align_corners"] and 1 in a["X"].shape[2:],
    sampled_by_pytorch,
)


@draws("AffineGrid", weight=2)
def affine_grid(d):
    d.stay_in_f32()
    rank = d.randint(2, 3)
    return {
        "theta": d.normal(2, rank, rank + 1),
        "size": [2, 1, *d.ints(rank, 1, 6)],
        "align_corners": d.bit(),
    }


def boxes(d, count):
    """Some reach outside the image."""
    corners = d.uniform_array(-2, 7, count, 2)
    return np.concatenate([corners, corners + d.uniform_array(0, 7, count, 2)], 1)


@draws("RoiAlign", weight=4)
def roi_align(d):
    return {
        "X": d.normal(2, 2, *d.ints(2, 1, 9)),
        "rois": boxes(d, 3),
        "batch_indices": d.integers(0, 2, 3),
        "mode": d.maybe(d.pick("avg", "max")),
        "coordinate_transformation_mode": d.maybe(d.pick("half_pixel", "output_half_pixel")),
        "spatial_scale": d.maybe(d.uniform(0.3, 1.5)),
        **{name: d.maybe(d.randint(1, 4)) for name in ("output_height", "output_width")},
        "sampling_ratio": d.maybe(d.randint(0, 3)),
    }


@draws("MaxRoiPool", weight=2)
def roi_pool(d):
    return {
        "X": d.normal(2, 2, *d.ints(2, 1, 9)),
        "rois": np.insert(boxes(d, 3), 0, d.ints(3, 0, 1), 1),
        "pooled_shape": d.ints(2, 1, 4),
        "spatial_scale": d.maybe(d.uniform(0.3, 1.5)),
    }


@draws("NonMaxSuppression")
def suppression(d):
    batch, count, centred = d.randint(1, 2), d.randint(1, 9), d.bit()
    corners = d.uniform_array(0.5, 4, batch, count, 4)
    return {
        "boxes": corners,
        "scores": d.positive(batch, d.randint(1, 3), count),
        "max_output_boxes_per_class": d.maybe([d.randint(0, 5)], 0.9),
        "iou_threshold": d.maybe([d.random()]),
        "score_threshold": d.maybe([d.uniform(0.5, 1.5)]),
        "center_point_box": centred,
    }
