"""Rewrites that agree on ordinary inputs, in ONNX's own text: faulty ones and sound ones."""

import numpy as np
from graphs import normal
from rewrites import ROWS

f32 = np.float32
INTEGERS = "(int64[4,16] x) => (int64[4,16] y)"
OPEN = "(float[n,8] x) => (float[n,8] y)"
IMAGE = "(float[n,2,h,w] x) => (y)"
CACHED = "(float[1,s,8] x, float[1,1,p,8] past, bool[1,t] keep) => (y)"
ATTEND = (
    "o = Squeeze(past, second) k = Concat<axis=1>(o, x) u = Transpose<perm=[0,2,1]>(k)"
    " z = MatMul(x, u) v = {} a = Softmax(v) y = MatMul(a, k)"
)
LOOP = (
    "top = Identity({}) k = Sub(n, i5) y = Loop(k, , x) <body = b (int64 i, bool c, float[64] s)"
    " => (bool d, float[64] t) {{ d = Identity(c) t = Min(s, top) }}>"
)
PLACES = "s = Shape<end=1>(x) n = Squeeze(s) p = Range(i0, n, i1) "
MASKED = "(float[2,6] x, int64[2,6] keep) => (float[2,6] y)"
ADD_MASK = "c = Cast<to=1>(keep) d = Sub(one, c) e = Mul(d, {}) t = Add(x, e) y = Softmax(t)"
FILL_MASK = "c = Cast<to=9>(keep) t = Where(c, x, {}) y = Softmax(t)"
TABLE = normal(5000, 16)
CONSTANTS = {
    **{f"f{n}": f32(n) for n in (0, 6, 60, 100, 1000)},
    **{f"i{n}": np.int64(n) for n in (0, 1, 5, 7, 500, 501, 1001, 4992)},
    **{f"back{n}": np.array([-n]) for n in (1, 64, 128, 3_000_000)},
    "one": f32(1),
    "half": f32(0.5),
    "tiny": f32(1e-12),
    "low": f32(-1e4),
    "lowest": np.finfo(f32).min,
    "largest_half": np.finfo(np.float16).max,
    "minus_infinity": f32(-np.inf),
    "first": np.array([0]),
    "last": np.array([2**62]),
    "small": normal(16, 16) / 100,
    "kernel": normal(2, 2, 9, 9),
    "table": TABLE,
    "one_row_off": TABLE * (np.arange(5000) != 4321)[:, None],
    "short_table": TABLE[:4999],
    "places": TABLE[:40, :8],
    "later_places_off": TABLE[:40, :8] * (np.arange(40) < 12)[:, None],
}
BY_PLACE = "n = Shape<end=1>(x) p = Slice({}, first, n) y = Add(x, p)"
# The signature, A, B, the value of A that is blamed, and what the report says of the inputs.
FAULTS = {
    "a clip's bound": (ROWS, "y = Clip(x, f0, f100)", "y = Clip(x, f0, f1000)", "y", "%x has"),
    "a clip after small weights": (
        ROWS,
        "h = MatMul(x, small) y = Clip(h, f0, f6)",
        "h = MatMul(x, small) y = Clip(h, f0, f60)",
        "y",
        "%x has elements of about 1,000",
    ),
    "a clip that is dropped at an output": (
        ROWS,
        "r = Relu(x) y = Min(r, f100)",
        "y = Relu(x)",
        "y",
        "%x has",
    ),
    "a clip behind a flag": (
        "(float[16] x, bool on) => (float[16] y)",
        "c = Min(x, f100) y = Where(on, c, x)",
        "c = Min(x, f1000) y = Where(on, c, x)",
        None,
        "%x has",
    ),
    "a flag that is ignored": (
        "(float[16] x, bool on) => (float[16] y)",
        "n = Neg(x) y = Where(on, x, n)",
        "y = Neg(x)",
        "y",
        "",
    ),
    "an open bound": (
        ROWS,
        "g = Less(x, f6) y = Where(g, x, f0)",
        "g = LessOrEqual(x, f6) y = Where(g, x, f0)",
        "g",
        "near the region's constants",
    ),
    "halves round up": (ROWS, "y = Round(x)", "h = Add(x, half) y = Floor(h)", "y", "halves"),
    "an epsilon that is dropped": (
        ROWS,
        "n = ReduceL2(x, back1) m = Max(n, tiny) y = Div(x, m)",
        "n = ReduceL2(x, back1) y = Div(x, n)",
        "y",
        "rows of zeros",
    ),
    "a softmax without its maximum": (
        ROWS,
        "y = Softmax(x)",
        "e = Exp(x) s = ReduceSum(e, back1) y = Div(e, s)",
        "y",
        "large elements",
    ),
    "the same in f16": (
        "(float16[6,16] x) => (float16[6,16] y)",
        "y = Softmax(x)",
        "e = Exp(x) s = ReduceSum(e, back1) y = Div(e, s)",
        "y",
        "large elements",
    ),
    "a norm in f16 that no longer squares in f32": (
        "(float16[4,8] x) => (y)",
        "f = Cast<to=1>(x) q = Mul(f, f) m = ReduceMean(q, back1) s = Sqrt(m) d = Div(f, s)"
        " y = Cast<to=10>(d)",
        "q = Mul(x, x) m = ReduceMean(q, back1) s = Sqrt(m) y = Div(x, s)",
        "q",
        "%x has elements of about 300",
    ),
    "a guard against NaN": (
        ROWS,
        "n = IsNaN(x) y = Where(n, f0, x)",
        "y = Identity(x)",
        "y",
        "NaN",
    ),
    "a guard that tests another value": (
        ROWS,
        "t = Tanh(x) n = ReduceL1(t, back1) q = Div(t, n) g = IsNaN(q) y = Where(g, f0, q)",
        "t = Tanh(x) n = ReduceL1(t, back1) q = Div(t, n) g = IsNaN(x) y = Where(g, f0, q)",
        None,
        "zeros",
    ),
    "a modulus": (INTEGERS, "y = Mod(x, i7)", "y = Mod(x, i5)", "y", "integers"),
    "a remainder's sign": (INTEGERS, "y = Mod(x, i7)", "y = Mod<fmod=1>(x, i7)", "y", "sign"),
    "an integer of 32 bits": (
        INTEGERS,
        "y = Identity(x)",
        "n = Cast<to=6>(x) y = Cast<to=7>(n)",
        None,
        "all over its range",
    ),
    "an integer by way of a float": (
        INTEGERS,
        "y = Add(x, i5)",
        "f = Cast<to=1>(x) n = Cast<to=7>(f) y = Add(n, i5)",
        None,
        "all over its range",
    ),
    "a padding token": (
        INTEGERS,
        "p = Equal(x, i500) y = Where(p, i5, x)",
        "p = Equal(x, i501) y = Where(p, i5, x)",
        "p",
        "near the region's constants",
    ),
    "an index from the end": (
        "(int64[3] x) => (float[3,16] y)",
        "y = Gather(table, x)",
        "p = Abs(x) y = Gather(table, p)",
        None,
        "from the end",
    ),
    "another input's length": (
        "(float[n] x, float[m] z) => (int64[1] y)",
        "y = Shape(x)",
        "y = Shape(z)",
        "y",
        "%x is [2], %z is [3]",
    ),
    "one row of a table": (
        "(int64[3] x) => (float[3,16] y)",
        "y = Gather(table, x)",
        "y = Gather(one_row_off, x)",
        "y",
        "other entries",
    ),
    "a table's last row": (
        "(int64[3] x) => (float[3,16] y)",
        "y = Gather(table, x)",
        "y = Gather(short_table, x)",
        "y",
        "",
    ),
    "a table's later places": (
        OPEN,
        BY_PLACE.format("places"),
        BY_PLACE.format("later_places_off"),
        "p",
        "%x is [40,8]",
    ),
    "a window": (
        OPEN,
        "s = Slice(x, back128, last) m = ReduceMean(s, first) y = Sub(x, m)",
        "s = Slice(x, back64, last) m = ReduceMean(s, first) y = Sub(x, m)",
        "s",
        "%x is [",
    ),
    "a window that is dropped": (
        OPEN,
        "s = Slice(x, back128, last) m = ReduceMean(s, first) y = Sub(x, m)",
        "m = ReduceMean(x, first) y = Sub(x, m)",
        None,
        "%x is [",
    ),
    "padding that differs at even sizes, of which A refuses the small": (
        IMAGE,
        'p = MaxPool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x)'
        " y = Conv(p, kernel)",
        "p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x) y = Conv(p, kernel)",
        "p",
        "%x is [1,2,",
    ),
    "a remainder after a stride": (
        IMAGE,
        "y = MaxPool<kernel_shape=[2,2], strides=[3,3], ceil_mode=1>(x)",
        "y = MaxPool<kernel_shape=[2,2], strides=[3,3]>(x)",
        "y",
        "%x is [",
    ),
    "a size that is taken for a constant, before a count": (
        "(float[n,m] x) => (y)",
        "s = Shape<start=1>(x) c = Cast<to=1>(s) d = Div(x, c) g = Greater(d, f100) y = NonZero(g)",
        "c = Cast<to=1>(i7) d = Div(x, c) g = Greater(d, f100) y = NonZero(g)",
        None,
        "%x is [4,8]",
    ),
    "a bound on the number of elements": (
        OPEN,
        "n = Size(x) c = Greater(n, i500) y = Where(c, x, one)",
        "n = Size(x) c = Greater(n, i1001) y = Where(c, x, one)",
        "c",
        "%x is [",
    ),
    "what is done past a size that both test": (
        OPEN,
        "n = Size(x) c = Greater(n, i500) k = Neg(x) y = Where(c, k, x)",
        "n = Size(x) c = Greater(n, i500) k = Abs(x) y = Where(c, k, x)",
        None,
        "",
    ),
    "positions in bf16": (
        "(float[n,8] x) => (y)",
        PLACES + "c = Cast<to=1>(p) y = Sin(c)",
        PLACES + "b = Cast<to=16>(p) c = Cast<to=1>(b) y = Sin(c)",
        None,
        "%x is [",
    ),
    "a clip in a loop that makes no step at first": (
        "(float[64] x, int8 m) => (y)",
        "n = Cast<to=7>(m) " + LOOP.format("f60"),
        "n = Cast<to=7>(m) " + LOOP.format("f100"),
        "y",
        "and %m is",
    ),
    "a cap on an index, just short of what A refuses": (
        "(int64[4,16] x) => (y)",
        "j = Add(x, i5) y = Gather(table, j)",
        "c = Min(x, i4992) j = Add(c, i5) y = Gather(table, j)",
        "j",
        "one integer throughout",
    ),
    "a mask over a cache that is dropped": (
        CACHED,
        ATTEND.format("Where(keep, z, low)"),
        ATTEND.format("Identity(z)"),
        None,
        "",
    ),
    "an axis of one": (
        "(float[n,1,8] x) => (float[n,8] y)",
        "y = ReduceSum<keepdims=0>(x, second)",
        "y = Squeeze(x)",
        "y",
        "%x is [1,1,8]",
    ),
    "a mask that makes NaN of an empty row": (
        MASKED,
        FILL_MASK.format("lowest"),
        FILL_MASK.format("minus_infinity"),
        None,
        "all padding",
    ),
    "a head that sees no box": (
        "(float[16,4] x) => (float[n,4] y)",
        "m = ReduceMax<keepdims=0>(x, back1) k = Greater(m, f6) b = Compress<axis=0>(x, k) "
        "y = Tanh(b)",
        "m = ReduceMax<keepdims=0>(x, back1) k = Greater(m, f6) b = Compress<axis=0>(x, k) "
        "y = Neg(b)",
        "y",
        "",
    ),
}
SOUND = {
    "a softmax gains its maximum": (ROWS, *FAULTS["a softmax without its maximum"][2:0:-1]),
    "a softplus is fused": (ROWS, "e = Exp(x) s = Add(e, one) y = Log(s)", "y = Softplus(x)"),
    "a clip of a sigmoid": (ROWS, "s = Sigmoid(x) y = Clip(s, f0, one)", "y = Sigmoid(x)"),
    "a relu of what cannot be negative": (
        ROWS,
        "q = Mul(x, x) s = Add(q, one) r = Relu(s) y = Sqrt(r)",
        "q = Mul(x, x) s = Add(q, one) y = Sqrt(s)",
    ),
    "a relu joins a clip": (ROWS, "r = Relu(x) y = Min(r, f6)", "y = Clip(x, f0, f6)"),
    "clips change places": (
        ROWS,
        "m = Min(x, f6) r = Relu(m) y = Tanh(r)",
        "p = Relu(x) q = Min(p, f6) y = Tanh(q)",
    ),
    "a mask is filled in and not added": (MASKED, ADD_MASK.format("low"), FILL_MASK.format("low")),
    "a slice to the end": (OPEN, "s = Slice(x, first, last) y = Relu(s)", "y = Relu(x)"),
    "a window on an axis that is fixed": (
        OPEN,
        "s = Slice(x, back128, last, second) y = Relu(s)",
        "y = Relu(x)",
    ),
    "a head that sees no box": (
        *FAULTS["a head that sees no box"][:2],
        "m = ReduceMax<keepdims=0>(x, back1) k = Greater(m, f6) t = Tanh(x) "
        "y = Compress<axis=0>(t, k)",
    ),
    "a convolution is wider than the first image": (
        IMAGE,
        "c = Conv(x, kernel) y = Relu(c)",
        "c = Conv(x, kernel) y = Max(c, f0)",
    ),
    "a mask is as long as a cache and the new tokens": (
        CACHED,
        ATTEND.format("Where(keep, z, low)"),
        ATTEND.format("Where(keep, z, lowest)"),
    ),
    "a flag's negation is another flag at first": (
        "(float[16] x, bool p, bool q, bool r) => (y)",
        "a = Where(p, x, f0) b = Where(q, a, one) y = Where(r, b, f6)",
        "n = Not(p) m = Not(q) o = Not(r) a = Where(n, f0, x)"
        " b = Where(m, one, a) y = Where(o, f6, b)",
    ),
    "a clip of a TopK's places": (
        "(float[6,8] x) => (y)",
        "v, j = TopK(x, second) y = Gather(table, j)",
        "v, j = TopK(x, second) k = Clip(j, i0, i7) y = Gather(table, k)",
    ),
    "a norm in f16 is clipped at the end of its range": (
        "(float16[4,16] x) => (y)",
        "n = ReduceL2(x, back1) y = Div(x, n)",
        "n = ReduceL2(x, back1) c = Min(n, largest_half) y = Div(x, c)",
    ),
    "a length divides": (
        "(float[16] x, int64[16] n) => (y)",
        "c = Cast<to=1>(n) y = Div(x, c)",
        "c = Cast<to=1>(n) r = Reciprocal(c) y = Mul(x, r)",
    ),
    "a count sets a size": (
        "(int64 x) => (int64[n] y)",
        "r = Range(i5, x, i7) y = Add(r, r)",
        "r = Range(i5, x, i7) n = Neg(r) y = Sub(r, n)",
    ),
}
