"""ATen cases: convolution, pooling, resizing and sampling."""

import torch

NAMES = {
    "resize": torch.nn.functional.interpolate,
    "sample": torch.nn.functional.grid_sample,
    "NEAREST": ("nearest", "nearest-exact"),
    "PADDINGS": ("zeros", "border", "reflection"),
}
OPERANDS = {
    "volume": "r(2, 2, 4, 5, 6)",
    "grid": "r(2, 3, 5, 2)",
    "quarters": "(grid * 4).round() / 4",
}

ROUNDING = {
    "convolutions": """
        [F.conv1d(signal, r(6, 4, 3)), F.conv1d(signal[0], r(6, 2, 3), r(6), 2, 3, 2, 2)]
        [F.conv1d(signal, r(2, 4, 4), padding=p, dilation=3) for p in ("same", "valid")]
        [F.conv2d(image, r(3, 4, 1, 1)), F.conv2d(image[0], r(3, 4, 7, 9), r(3))]
        F.conv2d(image, r(6, 2, 3, 2), r(6), (2, 1), (1, 3), (1, 2), 2)
        [F.conv2d(image, r(8, 1, 3, 3), r(8), 2, 1, groups=4), F.conv2d(image[:0], r(3, 4, 2, 2))]
        F.conv2d(image, r(3, 4, 2, 4), r(3), padding="same")
        A.conv2d(image, r(2, 4, 2, 2), None, [3])
        [F.conv2d(r(1, 64, 6, 6), r(4, 64, 3, 3), r(4)), F.conv2d(nhwc, r(4, 4, 3, 3), r(4))]
        F.conv3d(r(2, 2, 4, 5, 6), r(4, 1, 2, 3, 2), r(4), (1, 2, 3), (1, 0, 1), (2, 1, 1), 2)
        F.conv3d(image, r(3, 2, 2, 3, 1), padding="same")
        F.conv_transpose1d(signal, r(4, 3, 16), r(3), 8, 4)
        F.conv_transpose1d(x, r(3, 2, 1), None, 3)
        F.conv_transpose2d(image, r(4, 3, 3, 2), r(6), (2, 3), (0, 2), (1, 2), 2, (2, 1))
        F.conv_transpose2d(nhwc, r(4, 2, 5, 5), r(2))
        F.conv_transpose2d(image[:0], r(4, 1, 2, 2))
        F.conv_transpose3d(volume, r(2, 3, 2, 3, 2), r(3), 2, 1, 1)
        [F.unfold(image, (2, 3), (2, 1), 1, (1, 2)), F.fold(r(2, 12, 9), (5, 5), (2, 3), 1, 1, 2)]
        [F.unfold(cube, 2), F.fold(r(25, 36), 10, 5)]
    """,
    "pools": """
        [F.max_pool1d(signal, 2), F.max_pool1d(x, 3, 2, 1), F.max_pool1d(odd[None], 2, 1, 1)]
        [F.max_pool1d(signal, 3, s, 1, 2, ceil_mode=True) for s in (3, 4)]
        [F.max_pool2d(image, 2, ceil_mode=True), F.max_pool2d(cube, (2, 3), (1, 2), 1)]
        [F.max_pool2d(image, 2, 2, 1, (1, 3), True), F.max_pool2d(image[:0], 3)]
        [F.avg_pool1d(signal, 4, 3, 2, c, pad) for c in (False, True) for pad in (False, True)]
        [F.avg_pool2d(image, (3, 4), 2, 1, c, pad) for c in (False, True) for pad in (False, True)]
        [F.avg_pool1d(x, 2), F.avg_pool2d(cube, 2), F.avg_pool2d(image, 2, 2, 1, True)]
        F.adaptive_avg_pool1d(x, 2)
        [F.avg_pool2d(image, 3, 2, 1, True, False, 5), F.avg_pool2d(cube, 4, 2, ceil_mode=True)]
        [F.adaptive_avg_pool1d(signal, n) for n in (1, 4, 11, 15, 0)]
        [F.adaptive_avg_pool2d(image, n) for n in (1, (7, 3), (3, 4), (None, 2), (9, 10))]
        [F.adaptive_avg_pool2d(cube, 2), F.adaptive_avg_pool2d(r(1, 2, 40, 60).abs(), (2, 3))]
        [bilinear(image, n, align_corners=c) for n in ((12, 5), 1, (7, 20)) for c in (False, True)]
        [bilinear(image, None, s, align_corners=c) for s in (2, (1.7, 0.6)) for c in (False, True)]
        [F.avg_pool2d(nhwc, 5, 1, 2), F.adaptive_avg_pool2d(nhwc, (2, 3)), bilinear(nhwc, (9, 20))]
        [bilinear(image, None, 1.1), bilinear(image, None, (1.1, 2.0)), bilinear(r(1, 1, 1, 1), 3)]
        bilinear(image, None, 1.7, recompute_scale_factor=True)
        bilinear(r(1, 1, 2, 300), (3, 701))
        F.max_pool3d(volume, 2, 1, 1)
        [*F.max_pool3d(volume, 3, 2, ceil_mode=True, return_indices=True)]
        [*F.max_pool1d(signal, 3, 2, 1, 2, return_indices=True)]
        [*F.max_pool2d_with_indices(cube, 2, 1, 1)]
        [*F.adaptive_max_pool1d(signal, 4, True), *F.adaptive_max_pool2d(image, (3, 11), True)]
        [*F.adaptive_max_pool3d(volume, (2, 3, 1), True)]
        [resize(signal, 30, mode="linear"), resize(volume, (5, 3, 9), mode="trilinear")]
        [resize(image, (12, 5), mode="bicubic", align_corners=c) for c in (False, True)]
        [resize(image, None, (1.1, 2.5), "bicubic"), resize(image, None, 2), resize(nhwc, (10, 4))]
        [sample(image, quarters, "bilinear", p, c) for p in PADDINGS for c in (False, True)]
        F.affine_grid(r(2, 2, 3), (2, 1, 3, 9), False)
        F.affine_grid(r(1, 3, 4), (1, 1, 2, 3, 4), True)
    """,
}
OTHERS = {
    "sampling": """
        F.adaptive_avg_pool3d(volume, (3, 2, 3))
        [F.avg_pool3d(volume, 3, 2, 1, True, False), F.avg_pool3d(image, 2, divisor_override=3)]
        [*F.max_pool1d_with_indices(odd[None], 2, 1, 1), *F.max_pool2d_with_indices(i[None], 2, 1)]
        F.max_unpool2d(*F.max_pool2d_with_indices(image, 2), 2, output_size=(7, 9))
        F.max_unpool3d(*F.max_pool3d_with_indices(volume, 2), 2, output_size=(4, 5, 6))
        [resize(t, None, 1.5, m) for t in (signal, image, volume) for m in NEAREST]
        resize(image, None, (1.14, 2.1), "nearest-exact")
        [resize(byte[None, None], None, 3), resize(odd[None, None], 4), resize(image[:0], 3)]
        [resize(image, (3, 13), mode=m, antialias=True) for m in ("bilinear", "bicubic")]
        [resize(image, None, 0.4, m, True, antialias=True) for m in ("bilinear", "bicubic")]
        [A.upsample_nearest1d(signal, [5]), A._upsample_nearest_exact1d(signal, [25], 2.3)]
        [A.upsample_nearest2d(image, [9, 4], 1.3), A._upsample_nearest_exact2d(image, [3, 20])]
        [A.upsample_nearest3d(volume, [2, 7, 3]), A._upsample_nearest_exact3d(volume, [3, 7, 5])]
        [A.upsample_linear1d(signal, [18], False, 1.7), A.upsample_bilinear2d(image, [4, 11], True)]
        A.upsample_trilinear3d(volume, [6, 3, 7], False, 1.6, None, 1.3)
        [A.upsample_bicubic2d(image, [9, 5], False), A._upsample_bicubic2d_aa(image, [2, 5], False)]
        A._upsample_bilinear2d_aa(image, [3, 4], False, 0.45, 0.45)
        [sample(image, grid, m, p, False) for m in ("nearest", "bicubic") for p in PADDINGS]
        [sample(image, quarters, "nearest", p, True) for p in PADDINGS[:2]]
        A.grid_sampler_2d(image, grid, 2, 2, True)
        A.grid_sampler_3d(volume, r(2, 2, 3, 4, 3), 0, 0, False)
    """,
}
