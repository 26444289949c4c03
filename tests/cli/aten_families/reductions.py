"""ATen cases: reductions."""

ROUNDING = {
    "reductions": """
        [f(t) for f in (torch.sum, torch.mean) for t in (cube, scalar, empty, odd, r(5000))]
        [f(cube, dim) for f in (torch.sum, torch.mean) for dim in (-1, (0, 2), [], None)]
        [f(cube, (-3, 1), keepdim=True) for f in (torch.sum, torch.mean)]
        [scalar.sum(0), scalar.mean(-1, True), empty.sum(0), empty.mean(0), empty.mean(1)]
        [x.sum(dtype=f64), x.mean(1, dtype=f32), single.sum(0, dtype=x.dtype), wide.sum(dtype=i32)]
        [single.mean(0, dtype=x.dtype), i.mean(dtype=x.dtype), r(3000, 2).abs().mean(0)]
        [cube.cumsum(1), cube.cumsum(-1, dtype=f32), r(2000).cumsum(0), odd.flatten().cumsum(0)]
        [scalar.cumsum(0), empty.cumsum(0), i.cumsum(1, dtype=x.dtype)]
        [x.diff(), x.diff(2, 0), x.diff(0), x.diff(5), odd.diff(), x.diff(0, prepend=y)]
        [x.diff(prepend=column), x.diff(2, 0, y, single), x.diff(append=i)]
        [cube.softmax(0), wide.softmax(-1), scalar.softmax(0), empty.softmax(0), empty.softmax(1)]
        [x.softmax(1, dtype=f32), single.softmax(1, dtype=x.dtype), A._softmax(x, -2, False)]
        [f(x.masked_fill(flags, -inf), d) for f in (A.softmax, A._safe_softmax) for d in (0, 1)]
        [f(odds + row, 1) for f in (A.softmax, A._safe_softmax)]
        [A._safe_softmax(x, 1, f32), r(2, 4000).softmax(1), (x * 100).softmax(1)]
    """,
}
