"""Convolution, pooling, resizing and sampling."""

import numpy as np
from onnx_cases import Op
from onnx_operands import array, normal, reseed, with_nonfinite

reseed()

WINDOWS = [
    ((9,), {"kernel_shape": [3], "strides": [2], "pads": [2, 1]}),
    ((7, 8), {"kernel_shape": [3, 2], "dilations": [2, 3], "pads": [1, 0, 2, 1]}),
    ((5, 6, 4), {"kernel_shape": [2, 3, 2], "strides": [2, 1, 3], "pads": [1, 0, 1, 0, 2, 1]}),
    *(
        ((7, 8), {"kernel_shape": [4, 3], "strides": [2, 3], "auto_pad": mode})
        for mode in ("VALID", "SAME_UPPER", "SAME_LOWER")
    ),
]
CEILINGS = [
    ((6, 7), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
    ((5, 6), {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}),
    ((8,), {"kernel_shape": [2], "strides": [3], "dilations": [3], "ceil_mode": 1}),
    ((2,), {"kernel_shape": [3], "strides": [2], "ceil_mode": 1}),
    ((6,), {"kernel_shape": [3], "strides": [2], "auto_pad": "VALID", "ceil_mode": 1}),
    ((7,), {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_UPPER", "ceil_mode": 1}),
]
COORDINATES = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric")
PICKS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
# Plain, whole, thin, partly outside, and back to front.
BOXES = array(
    [[1.3, 0.2, 9.6, 7.7], [2, 1, 8, 5], [3, 3, 3.4, 3.1], [-4.1, 5, 7, 13.3], [6, 6, 2, 1]]
)


def resize(x, scales=None, sizes=None, coordinates="half_pixel", roi=None, **options):
    options = {"mode": "linear", "coordinate_transformation_mode": coordinates} | options
    return Op("Resize", x, roi, scales, sizes, **options)


def transposed(size, kernel, group=1, dtype="f4", **options):
    shapes = [(2, 4, *size), (4, 3, *kernel), (3 * group,)]
    return Op("ConvTranspose", *(normal(*s, dtype=dtype) for s in shapes), group=group, **options)


def grid_sample(*size, dtype="f4", **options):
    grid = normal(2, *[4] * len(size), len(size), dtype=dtype)
    return Op("GridSample", normal(2, 3, *size, dtype=dtype), grid, **options)


def roi_align(dtype="f4", boxes=BOXES, **options):
    operands = normal(2, 3, 9, 12, dtype=dtype), boxes.astype(dtype), np.arange(len(boxes)) % 2
    return Op("RoiAlign", *operands, output_height=2, output_width=3, **options)


def shifted_conv():
    """Offsets of one whole step down, which make it a plain convolution of the lower rows."""
    x, weight, offsets = normal(2, 4, 5, 6), normal(6, 2, 1, 1), np.zeros((2, 4, 5, 3), "f4")
    offsets[:, ::2] = 1
    lower = np.pad(x[:, :, 1:, ::2], [(0, 0), (0, 0), (0, 1), (0, 0)]).reshape(2, 2, 2, 5, 3)
    y = np.einsum("ngihw,goi->ngohw", lower, weight.reshape(2, 3, 2)).reshape(2, 6, 5, 3)
    return Op("DeformConv", x, weight, offsets, group=2, offset_group=2, strides=[1, 2]).giving(y)


CASES = [
    *(
        Op(
            "Conv",
            normal(2, 4, *size),
            normal(6, 4 // g, *o["kernel_shape"]),
            normal(6),
            group=g,
            **o,
        )
        for size, o in WINDOWS
        for g in (1, 2)
    ),
    Op("Conv", normal(1, 3, 6, 6), normal(6, 1, 3, 3), group=3, opset=7),
    Op("Conv", *(normal(*s, dtype="f2") for s in [(1, 8, 6, 6), (4, 8, 3, 3), (4,)])),
    Op("Conv", normal(1, 2, 6), normal(2, 2, 1), strides=[4], auto_pad="SAME_UPPER"),
    Op("Conv", normal(1, 2, 7), normal(2, 2, 1), strides=[4], auto_pad="SAME_LOWER"),
    Op("Conv", with_nonfinite(normal(1, 1, 9, 9)), normal(2, 1, 2, 2), pads=[1, 1, 1, 1]),
    Op("Conv", normal(0, 2, 5, 5), normal(3, 2, 3, 3)),
    *(
        Op("MaxPool", normal(2, 3, *size), outputs=2, storage_order=order, **options)
        for size, options in WINDOWS + CEILINGS
        for order in (0, 1)
    ),
    *(Op("AveragePool", normal(2, 3, *size), **options) for size, options in WINDOWS + CEILINGS),
    # From opset 19, ONNX Runtime counts the wrong axis's padding where the two ends differ.
    *(
        Op("AveragePool", normal(2, 3, *size), count_include_pad=1, opset=opset, **options)
        for opset, table in [(11, WINDOWS), (19, CEILINGS)]
        for size, options in table
        if opset == 19 or "dilations" not in options
    ),
    *(
        Op("MaxPool", normal(1, 2, 5, 5, dtype=t), kernel_shape=[2, 2], pads=[1, 1, 1, 1])
        for t in ("f2", "f8", "i1", "u1")
    ),
    Op("MaxPool", np.ones((1, 1, 4, 4), "f4"), kernel_shape=[2, 2], pads=[1] * 4, outputs=2),
    *(Op(op, normal(1, 2, 6), kernel_shape=[3], opset=7) for op in ("MaxPool", "AveragePool")),
    *(Op(op, normal(0, 2, 6), kernel_shape=[3]) for op in ("MaxPool", "AveragePool")),
    Op("AveragePool", normal(1, 2, 9, 9, dtype="f2"), kernel_shape=[5, 5]),
    Op("AveragePool", with_nonfinite(normal(1, 2, 9)), kernel_shape=[2]),
    *(Op("GlobalAveragePool", normal(2, 3, *size), opset=7) for size in [(9,), (4, 5, 6)]),
    Op("GlobalAveragePool", normal(2, 3, 9, 9, dtype="f2")),
    *(resize(normal(1, 2, 5, 7), [1.0, 1, 1.7, 0.6], None, c) for c in COORDINATES),
    *(
        resize(normal(1, 2, 5, 7), None, [1, 2, *size], c)
        for c in (*COORDINATES, "align_corners")
        for size in [(13, 4), (1, 7)]
    ),
    resize(normal(1, 1, 3, 4, 5), [1.0, 1, 2, 1.5, 3], None, "align_corners"),
    resize(normal(1, 1, 4, 4), [1.0, 1, 1.1, 2]),
    resize(normal(1, 1, 4, 4, dtype="f2"), [1.0, 1, 3, 3]),
    resize(normal(1, 2, 4, 5), None, [9, 3], axes=[3, 2]),
    resize(normal(1, 1, 10, 10), [1.0, 1, 0.7, 1.3]),
    resize(normal(4, 5), [2.0, 2], roi=normal(0), opset=11),
    resize(normal(4, 5), normal(0), [6, 6], roi=normal(0), opset=11),
    *(
        resize(normal(1, 2, 6, 8), [1.0, 1, 3, 0.5], None, c, mode="nearest", nearest_mode=pick)
        for c in ("half_pixel", "asymmetric")
        for pick in PICKS
    ),
    *(
        resize(normal(1, 2, 5, 7), None, [1, 2, 9, 3], c, mode=mode)
        for c in (*COORDINATES, "align_corners")
        for mode in ("nearest", "cubic")
    ),
    *(
        resize(normal(1, 2, 3, 4, dtype=t), [1.0, 1, 2, 1.5], mode="nearest")
        for t in ("f2", "u1", "i4")
    ),
    resize(
        normal(3, 5), [2.0, 2], None, "tf_half_pixel_for_nn", normal(0), mode="nearest", opset=11
    ),
    resize(with_nonfinite(normal(1, 1, 4, 4)), [1.0, 1, 2, 2], mode="nearest"),
    resize(normal(0, 2, 4, 4), [1.0, 1, 2, 2]),
    resize(
        normal(1, 2, 6, 7), [1.0, 1, 2.3, 0.7], mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1
    ),
    *(
        resize(
            normal(1, 2, 23, 9),
            None,
            [1, 2, 5, 14],
            mode=mode,
            antialias=1,
            exclude_outside=excluded,
        )
        for mode in ("linear", "cubic")
        for excluded in (0, 1)
    ),
    *(
        resize(normal(1, 2, 6, 9), None, [4, 4], axes=[2, 3], keep_aspect_ratio_policy=policy)
        for policy in ("not_larger", "not_smaller")
    ),
    *(
        resize(
            normal(1, 2, 6, 8),
            None,
            [1, 2, 4, 5],
            "tf_crop_and_resize",
            [0.0, 0, 0, 0.83, 1, 1, 1.3, -0.2],
            mode=mode,
            extrapolation_value=2.0,
        )
        for mode in ("nearest", "linear", "cubic")
    ),
    *(
        Op(op, normal(1, 2, 5, 7), [1.0, 1, 2.5, width], mode=mode, opset=opset)
        for op, opset, width in [("Upsample", 9, 2), ("Resize", 10, 0.45)]
        for mode in ("nearest", "linear")
    ),
    Op("Upsample", normal(1, 2, 3, 3), scales=[1.0, 1.0, 2.0, 3.0], opset=7),
    *(
        transposed(size, o["kernel_shape"], g, **o)
        for g, (size, o) in zip([1, 2] * 3, WINDOWS, strict=True)
    ),
    transposed(
        (5, 4), (3, 2), strides=[2, 4], dilations=[2, 3], output_padding=[1, 2], pads=[1, 0, 0, 1]
    ),
    *(transposed((5,), (4,), strides=[3], output_shape=[n]) for n in (13, 17)),
    transposed((5,), (2,), strides=[3], auto_pad="SAME_UPPER"),
    transposed((9,), (16,), 4, "f2", strides=[8], pads=[4, 4], opset=7),
    Op("ConvTranspose", with_nonfinite(normal(1, 1, 12)), normal(1, 2, 3), strides=[2]),
    shifted_conv(),
    Op(
        "Col2Im",
        normal(2, 12, 12),
        [5, 7],
        [2, 3],
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 1, 1],
    ),
    *(
        Op("LpPool", normal(2, 3, *size), p=1 + i % 3, **options)
        for i, (size, options) in enumerate(WINDOWS + CEILINGS[:2])
    ),
    Op("LpPool", array([[[0, 0, 1, -2]]]), p=3, kernel_shape=[2], opset=7),
    *(Op("GlobalLpPool", normal(2, 3, 4, 5), p=p) for p in (1, 2, 3)),
    Op("GlobalMaxPool", normal(2, 3, 4, 5, 2, dtype="f2")),
    Op(
        "MaxUnpool",
        normal(1, 2, 2),
        array([[[0, 2], [4, 5]]], "i8"),
        [1, 2, 3],
        kernel_shape=[3],
        strides=[2],
        pads=[1, 1],
    ),
    *(
        grid_sample(5, 6, mode=mode, padding_mode=padding, align_corners=aligned)
        for mode in ("nearest", "linear", "cubic")
        for padding in ("zeros", "border", "reflection")
        for aligned in (0, 1)
    ),
    *(grid_sample(3, 4, 5, mode=mode, padding_mode="reflection") for mode in ("nearest", "linear")),
    *(grid_sample(5, 6, dtype=t, mode="cubic") for t in ("f2", "f8")),
    grid_sample(1, 6, mode="bicubic", opset=16),
    Op("AffineGrid", normal(2, 2, 3), [2, 1, 1, 50]),
    Op("AffineGrid", normal(2, 3, 4), [2, 1, 3, 4, 5], align_corners=1),
    *(
        roi_align(mode=mode, sampling_ratio=samples, opset=opset)
        for mode in ("avg", "max")
        for samples, opset in [(0, 10), (0, 16), (2, 16)]
    ),
    roi_align("f8", spatial_scale=0.3, coordinate_transformation_mode="output_half_pixel"),
    roi_align(boxes=BOXES[:0]),
    *(
        Op(
            "MaxRoiPool",
            normal(2, 3, 9, 12),
            np.insert(BOXES, 0, [0, 1, 1, 0, 1], 1),
            pooled_shape=[2, 3],
            spatial_scale=scale,
        )
        for scale in (0.5, 1.7)
    ),
]

UNCHECKED = {
    "test_resize_downsample_scales_*_align_corners": "runtimes space the samples otherwise",
    "test_maxunpool_export_with_output_shape": "runtimes count the indices in the larger shape",
}
MISSTATED = dict.fromkeys(
    [
        "test_averagepool_2d_ceil_last_window_starts_on_pad",
        "test_gridsample_bicubic",
        "test_roialign_aligned_*",
    ],
    "it was typed in with four digits",
)
