"""ATen cases: arithmetic, activations, choices, integers, non-finite."""

import functools

import torch

A = torch.ops.aten
ROUNDED_DIVISIONS = [functools.partial(torch.div, rounding_mode=m) for m in ("trunc", "floor")]
NAMES = {
    "DIVISIONS": (torch.fmod, torch.remainder, torch.floor_divide, *ROUNDED_DIVISIONS),
    "SHIFTS": (A.__lshift__, A.__rshift__, A.bitwise_left_shift, A.bitwise_right_shift),
}
OPERANDS = {
    "inside": "r(200).tanh()",
    "share": "r(200).sigmoid()",
    "divisors": "torch.tensor([nan, inf, -inf, 0, -0.0, 0.75, -0.375], dtype=x.dtype)[:, None]",
}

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
    "curves": """
        [f(t) for t in (x, odd) for f in (A.exp2, A.expm1, A.sinh, A.cosh, A.erfc)]
        [f(t) for t in (wide, tiny, odd) for f in (A.tan, A.atan, A.asinh)]
        [f(t) for t in (positive, odd) for f in (A.log2, A.log10, A.log1p)]
        [f(t) for t in (inside, tiny, odd) for f in (A.asin, A.acos, A.atanh)]
        [A.acosh(t) for t in (positive + 1, far, odd)] + [A.log1p(tiny), A.sinh(tiny)]
        [A.logit(share), A.logit(odd), A.logit(x, 0.125), A.logit(odd, 0.1)]
        [f(odd, odds) for f in (A.atan2, A.hypot, A.copysign, A.logaddexp, A.xlogy)]
        [f(x, row) for f in (A.atan2, A.hypot, A.copysign, A.logaddexp)] + [A.logaddexp(far, wide)]
        [A.xlogy(x, positive), A.xlogy(scalar, positive), A.copysign(x, -0.0)]
        [A.atan2(x, i), A.atan2(empty, row), torch.atan2(x, y, out=torch.zeros_like(x))]
        [A.lerp(x, y, w) for w in (0.3, 1, -2.5, row)] + [A.lerp(odd, odds, 0.75)]
        [A.addcmul(x, row, column), A.addcmul(x, y, single, value=-0.3), x.square(), odd.square()]
        [A.addcdiv(x, y, positive), x.clone().addcdiv_(row, positive, value=0.1)]
    """,
    "gates": """
        [f(t) for t in (wide, odd) for f in (A.relu6, A.selu, A.celu, A.mish, A.log_sigmoid)]
        [f(t) for t in (wide, odd) for f in (A.hardsigmoid, A.hardswish, A.hardtanh, A.softplus)]
        [f(t) for t in (wide, odd) for f in (A.hardshrink, A.softshrink)]
        [F.softplus(wide, 0.3, 2), F.softplus(wide, 5), F.celu(x, 0.7), F.hardtanh(x, -0.3, 0.7)]
        [F.hardshrink(x, 0.3), F.softshrink(x, 0.3), F.threshold(x, 0.1, -0.7), F.logsigmoid(far)]
        [F.threshold(odd, 1, 9), F.hardswish(x.clone(), True), F.relu6(scalar), F.mish(empty)]
        [F.prelu(image, row), F.prelu(x, row), F.prelu(odd, scalar), F.prelu(scalar, row[:1])]
        [F.glu(x), F.glu(image, 1), F.glu(cube, -3), F.glu(odd), F.glu(empty)]
    """,
    "steps": """
        [f(t) for t in (wide, odd) for f in (A.floor, A.ceil, A.trunc, A.round, A.frac, A.sign)]
        [x.round(decimals=1), far.round(decimals=-2), odd.round(decimals=0), x.sgn()]
        [f(odd) for f in (A.isinf, A.isposinf, A.isneginf, A.isfinite, A.signbit, A.nan_to_num)]
        [odd.nan_to_num(0.1, 7, -0.3), A.fmax(odd, odds), A.fmin(odd, odds), A.fmax(x, i)]
        [f(t, u) for t, u in ((odd, divisors), (wide, scalar), (wide, -1.75)) for f in DIVISIONS]
        [2.5 % positive, A.div.Scalar_mode(x, 0.3, rounding_mode=None), x.clone().fmod_(row)]
        [x.clamp(-0.3, 0.7), x.clamp(max=0), odd.clamp(min=-1), x.clamp(1, -1), odd.clamp(max=inf)]
        [x.clamp(row, column), odd.clamp(odds), x.clamp(max=single), x.clone().clamp_(min=double)]
        [f(odd, bound) for f in (A.clamp_min, A.clamp_max, A.clip) for bound in (0.1, odds)]
        [f(odd, odds) for f in (A.logical_and, A.logical_or, A.logical_xor, A.isclose)]
        [A.isclose(odd.expand(8, 8), odds, equal_nan=True), A.isclose(x, y, 0.5, 0.2)]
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
    "whole numbers": """
        [f(t, u) for t, u in ((i, j), (i, -j), (byte, 7), (char, -3), (i, 2.5)) for f in DIVISIONS]
        [f(huge, 1000003) for f in DIVISIONS] + [7 % j, A.floor_divide.Scalar(i, 2)]
        [f(t, u) for t, u in ((char, j), (byte, 3), (i, 70), (char, i.to(i8))) for f in SHIFTS]
        [f(i.clone(), other) for f in (A.__ilshift__, A.__irshift__) for other in (j, 2)]
        [f(5, j) for f in (*SHIFTS[2:], A.bitwise_and, A.bitwise_or, A.bitwise_xor)]
        [f(i) for f in (A.floor, A.round, A.sign, A.signbit, A.isinf, A.isfinite, A.nan_to_num)]
        [byte.sign(), mask.sign(), mask.square(), char.square(), i.atan(), j.log2(), j.acosh()]
        [i.clamp(-2, 3), i.clamp(max=0.5), byte.clamp(char, j), huge.clamp(min=2**53 + 2)]
        [F.hardtanh(i, -2, 3), F.relu6(i), F.threshold(i, 2, -1), A.addcmul(i, i, j, value=2)]
        [A.atan2(i, j), A.copysign(j, i), A.xlogy(i, j), A.fmin(i, j), A.isclose(i, i * j, 0, 2.5)]
        [A.logical_and(i, x), A.logical_or(mask, flags), mask.clone().logical_xor_(i)]
    """,
    "other names": """
        [f(x, y) for f in (A.subtract, A.multiply, A.divide, A.true_divide, A.arctan2)]
        [f.Scalar(x, 3) for f in (A.subtract, A.multiply, A.divide, A.true_divide)]
        [A.divide(x, y, rounding_mode="floor"), A.divide.Scalar_mode(i, 2, rounding_mode="trunc")]
        [f(i, u) for f in (A.greater, A.greater_equal, A.less, A.less_equal) for u in (j, 2)]
        [A.not_equal(i, j), A.not_equal(i, 2), torch.max(x, y), torch.min(x, y)]
        [f(share) for f in (A.negative, A.absolute, A.arcsin, A.arccos, A.arctan, A.arctanh)]
        [f(wide) for f in (A.fix, A.arcsinh, A.arccosh, A.special_expit, A.special_exp2)]
        [f(share) for f in (A.special_erf, A.special_erfc, A.special_expm1, A.special_log1p)]
        [A.special_logit(share), A.special_xlogy(x, positive)]
    """,
    "non-finite": """
        [odd**0.5, odd**-0.5, F.conv1d(odd[None], r(1, 1, 2)), F.avg_pool1d(odd[None], 2, 1)]
        [odd[1:].flatten().softmax(0), odd[2:].cumsum(0), F.adaptive_avg_pool1d(odd[None], 5)]
        [F.batch_norm(odds, row[:1], positive[0, :1]), sdpa(odds[3:], odds[3:], odds[2:7])]
    """,
}

COARSE = {"choices": "16-bit results", "integers": "16-bit results"}
