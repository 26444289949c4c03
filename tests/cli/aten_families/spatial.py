"""ATen cases: convolutions, pools."""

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
    """,
}
