"""ATen cases: arithmetic, activations, choices, integers, non-finite."""

ROUNDING = {
    "arithmetic": """
        [f(x, y) for f in (A.add.Tensor, A.sub.Tensor, A.rsub.Tensor, A.mul.Tensor, A.div.Tensor)]
        [f(x, 0.1) for f in (A.add.Scalar, A.sub.Scalar, A.rsub.Scalar, A.mul.Scalar, A.div.Scalar)]
        [f(row, column, alpha=-0.3) for f in (torch.add, torch.sub, torch.rsub)]
        [f(x, 3, 1.7) for f in (A.add.Scalar, A.sub.Scalar, A.rsub.Scalar)]
        [f(odd, odds) for f in (torch.add, torch.mul, torch.div, torch.maximum, torch.minimum)]
        [x + other for other in (scalar, single, double, i, two, mask, True)]
        [scalar + double, scalar * i, empty + row, x / 3, x / 0, x * inf, odd * 0, 2 / x]
        [x * 1e-3, tiny * 1e5, far / 1e5, x * double, x / double, x / j]
        [torch.maximum(x, row), torch.minimum(i, x), torch.maximum(x, double)]
        [positive**p for p in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.7, 5)]
        [odd**p for p in (0, 2, 3, -1, -2, 1.5)]
        [positive**y, x**j, 2**x, 0.3**x, 10000 ** (row / 4), 1**odd, odd**odds, positive**scalar]
        [x.clone().add_(single), x.clone().mul_(0.3), x.clone().div_(y), x.clone().pow_(2)]
    """,
    "activations": """
        [f(t) for t in (wide, odd) for f in (A.neg, A.abs, A.relu, A.silu, A.sigmoid, A.tanh)]
        [f(t) for t in (wide, odd) for f in (A.sin, A.cos, A.erf, A.reciprocal, A.elu)]
        [f(t) for t in (positive, odd) for f in (A.exp, A.log, A.sqrt, A.rsqrt)]
        [F.gelu(wide), F.gelu(wide, approximate="tanh"), F.gelu(odd, approximate="tanh")]
        [F.leaky_relu(wide), F.leaky_relu(wide, -1.3), F.leaky_relu(odd, 0.2)]
        [F.elu(wide, 0.3), A.elu(wide, 1.67, 1.05, 0.7), F.silu(x.clone(), inplace=True)]
        [scalar.exp(), empty.tanh(), far.sin(), tiny.tanh(), far.sigmoid(), F.gelu(far)]
    """,
    "choices": """
        [f(odd, odds) for f in (torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge)]
        [f(odd, 2.5) for f in (torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge)]
        [tenths != 0.3, tenths > 0.3, tenths <= 0.7, tenths != tenths.float() * 1.00001]
        [x < i, x >= single, x > double, odd == nan, odd < inf, odd.isnan(), odd.logical_not()]
        [torch.where(mask, x, row), torch.where(flags, column, i), torch.where(mask, x, double)]
        [torch.where(mask, x, 0.1), torch.where(mask, -inf, x), torch.where(mask, 1, x)]
        [x.masked_fill(flags, value) for value in (0.1, -inf, 3, scalar, torch.finfo(x.dtype).min)]
        [t.to(dtype) for t in (x, odd) for dtype in (f16, bf16, f32, f64, torch.bool)]
        [wide.to(i32), A.to.other(i, x), j.type_as(x), mask.to(x.dtype), byte.to(x.dtype)]
        [x.to("cpu", f32), x.to("cpu"), x.to(f16, copy=True), A._to_copy(x, dtype=bf16)]
        x.to(torch.float8_e4m3fn).to(x.dtype)
        [x.new_full((2,), 0.1), torch.full_like(x, -inf), torch.full((2,), 1e-3, dtype=x.dtype)]
        [x.clone().fill_(0.3), A.fill.Tensor(x, double), A.fill.Scalar(x, nan), A.copy(x, single)]
        [torch.arange(*a, dtype=x.dtype) for a in ((300,), (0.5, 9), (-1, 1, 0.03), (9, 0, -2))]
        [torch.cat([x, single]), torch.cat([i, x], 1)]
    """,
}

OTHERS = {
    "integers": """
        [f(i, j) for f in (torch.add, torch.sub, torch.mul, torch.div, torch.pow, torch.maximum)]
        [byte + byte, byte * 3, byte - 7, byte + char, char * char, byte + two, j + two, byte / 2]
        [huge + 1, huge * 3, huge - 2**62, huge > 2**62, huge == 2**53, huge.float(), huge.to(i32)]
        [i + 0.5, i * True, 3 - j, torch.add(i, j, alpha=-2), i / 0, i * double, two / two]
        [mask + flags, mask * flags, mask + 1, mask * 0.5, mask / flags, mask + True, mask * char]
        [torch.maximum(mask, flags), torch.minimum(byte, char), torch.add(mask, flags, alpha=False)]
        [i**2, i**0, char**3, 2**j, i**0.5, 0.5**i, j ** (-j), (j - 2) ** (-j), mask**2]
        [-byte, -char, char.abs(), byte.abs(), i.relu(), i.isnan(), huge.abs(), i.logical_not()]
        [i.exp(), j.sqrt(), mask.sigmoid(), byte.sin(), j.reciprocal(), j.log(), i.tanh()]
        [i < 0.5, byte > char, mask == flags, mask > flags, mask == 1, i >= True, j != two]
        [byte > -1, byte == 300, char < 200, byte > two]
        [f(i, j) for f in (A.__and__, A.__or__, A.__xor__)] + [~i, ~byte, ~mask]
        [f(char, 6) for f in (A.__and__, A.__or__, A.__xor__)] + [mask & True, mask | 2]
        [f(t, u) for t, u in ((mask, flags), (byte, 5)) for f in (A.bitwise_and, A.bitwise_or)]
        [A.bitwise_xor(mask, char), A.bitwise_xor(i, -1), mask.clone().bitwise_and_(flags)]
        [f(i.clone(), other) for f in (A.__iand__, A.__ior__, A.__ixor__) for other in (j, 3)]
        [torch.where(mask, 1, 2), torch.where(mask, 1, 0.5), torch.where(mask, True, False)]
        [torch.where(mask, j, 7), torch.where(mask, i, 0.5), torch.where(mask, byte, char)]
        [i.masked_fill(mask, 2.7), mask.masked_fill(flags, False), row.masked_fill(mask, 1)]
        [i.to(u8), byte.to(i8), i.bool(), mask.long(), positive.to(u8), char.to(i16)]
        [i.sum(), byte.sum(0), mask.sum(-1), byte.sum(dtype=u8), huge.sum(), i.sum(0, dtype=bool)]
        [char.cumsum(1), mask.cumsum(0), byte.cumsum(1, dtype=u8), mask.diff(), byte.diff(2)]
        [i @ i.t(), char @ char.t(), torch.addmm(two, i, i.t(), beta=2, alpha=3), F.linear(i, i)]
        [F.max_pool2d(char[None], 2, 1, 1), F.avg_pool2d(i[None], 2), F.conv1d(i, i[None])]
        [x.half() + y.bfloat16(), x.half() * two, scalar.half() + scalar, i + scalar.half()]
    """,
    "non-finite": """
        [odd**0.5, odd**-0.5, F.conv1d(odd[None], r(1, 1, 2)), F.avg_pool1d(odd[None], 2, 1)]
        [odd[1:].flatten().softmax(0), odd[2:].cumsum(0), F.adaptive_avg_pool1d(odd[None], 5)]
        [F.batch_norm(odds, row[:1], positive[0, :1]), sdpa(odds[3:], odds[3:], odds[2:7])]
    """,
}

COARSE = {"choices": "16-bit results", "integers": "16-bit results"}
