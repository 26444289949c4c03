"""Convolution, pooling and resizing."""

import numpy as np
from onnx_cases import Op
from onnx_operands import normal, with_nonfinite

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


def resize(x, scales=None, sizes=None, coordinates="half_pixel", roi=None, **options):
    options |= {"mode": "linear", "coordinate_transformation_mode": coordinates}
    return Op("Resize", x, roi, scales, sizes, **options)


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
]

REFUSED = {
    "test_resize_*_not_*er": "its keep_aspect_ratio_policy 'not_",
    "test_resize_*_cubic*": "its mode 'cubic' is not supported",
    "test_resize_*_nearest*": "only linear resizing",
    "test_resize_*_antialias": "without antialiasing",
    "test_resize_tf_crop_and_resize*": "'tf_crop_and_resize' is not supported",
    "test_resize_downsample_scales_linear_align_corners": "has no one meaning",
}
MISSTATED = {
    "test_averagepool_2d_ceil_last_window_starts_on_pad": "it was typed in with four digits"
}
