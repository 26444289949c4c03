"""Every ATen operator against PyTorch: values, verdicts, text and shapes.

A case is one line of Python, which gives a tensor or a list of them. The cases of a family are
exported as one module, since an export is slow.
"""

import functools
import math
import re
import tempfile
from pathlib import Path

import pytest
import torch
from harness import FINDINGS, check, irlens, refusal, verdicts
from torch_cases import Module, capture, round_trip, run, save

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "f64": torch.float64}
INTEGERS = {"u8": torch.uint8, "i8": torch.int8, "i16": torch.int16, "i32": torch.int32}
NAMES = {
    **DTYPES,
    **INTEGERS,
    **{"i64": torch.int64, "torch": torch, "A": torch.ops.aten, "F": torch.nn.functional},
    **{"inf": math.inf, "nan": math.nan},
}

# r(*shape) is a new input of normal numbers, in the dtype under test. These are ready-made.
OPERANDS = {
    "x": "r(3, 4)",
    "y": "r(3, 4)",
    "row": "r(4)",
    "column": "r(3, 1)",
    "cube": "r(2, 3, 4)",
    "scalar": "r()",
    "empty": "r(0, 4)",
    "positive": "r(3, 4).abs() + 0.1",
    "wide": "r(200) * 4",
    "far": "r(200) * 1000",
    "tiny": "r(3, 4) * 1e-3",
    "tenths": "torch.arange(1, 9).div(10).to(x.dtype)",
    "odd": "torch.tensor([nan, inf, -inf, 0, -0.0, 1, -1, 2.5], dtype=x.dtype)",
    "odds": "odd[:, None]",
    "single": "r(3, 4).float()",
    "double": "r().double()",
    "i": "torch.randint(-9, 10, (3, 4))",
    "j": "torch.randint(1, 4, (4,), dtype=i32)",
    "byte": "torch.randint(0, 256, (3, 4), dtype=u8)",
    "char": "torch.randint(-128, 128, (3, 4), dtype=i8)",
    "huge": "torch.tensor([2**62 + 1, -(2**63), 2**63 - 1, 2**53 + 1])",
    "two": "torch.tensor(2)",
    "picks": "torch.tensor([[2, 0], [1, 1]])",
    "back": "torch.tensor([-1, 0])",
    "mask": "torch.arange(12).reshape(3, 4) % 3 != 1",
    "flags": "torch.tensor([True, False, False, True])",
    "signal": "r(2, 4, 11)",
    "image": "r(2, 4, 7, 9)",
    "nhwc": "r(2, 7, 9, 4).permute(0, 3, 1, 2)",
    "skew": "r(2, 4, 9, 7).transpose(2, 3)",
    "q": "r(2, 4, 5, 8)",
    "k": "r(2, 4, 7, 8)",
    "v": "r(2, 4, 7, 6)",
    "allowed": "torch.ones(5, 7, dtype=bool).tril(-1)",
}

# These run in every floating-point dtype.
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
    "products": """
        [row @ row, x @ row, row @ r(4, 2), x @ r(4, 5), cube @ row, row @ r(2, 4, 3)]
        [cube @ r(4, 2), x @ r(2, 4, 5), r(2, 1, 3, 4) @ r(5, 4, 2), r(5, 700) @ r(700, 3)]
        [empty @ r(4, 2), r(3, 0) @ r(0, 2), r(0, 3, 4) @ r(4, 2), odds @ odd[None]]
        [torch.mm(x, y.t()), torch.bmm(cube, r(2, 4, 5))]
        [F.linear(t, r(5, 4), r(5)) for t in (row, x, cube, empty)]
        [F.linear(cube, y), F.linear(x, row), F.linear(x, y, scalar), F.linear(x, y, r(3, 3))]
        [torch.addmm(bias, x, r(4, 4)) for bias in (y, row, column, scalar)]
        [torch.addmm(row, x, r(4, 4), beta=0.3, alpha=-1.7), torch.addmm(row, x, r(4, 4), alpha=0)]
        [torch.addmm(odd, x, r(4, 8), beta=0), torch.addmm(row, r(3, 0), empty, beta=2)]
    """,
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
    "norms": """
        [F.layer_norm(cube, (4,), *p) for p in ((), (row,), (None, row), (row, r(4), 0.1))]
        [F.layer_norm(cube, (3, 4), x, y), F.layer_norm(x, (3, 4)), F.layer_norm(empty, (4,))]
        [F.layer_norm(r(2, 900) + 3, (900,)), F.layer_norm(odds + row, (4,))]
        [F.batch_norm(t, row, positive[0], r(4), r(4)) for t in (x, signal, nhwc, skew, empty)]
        [F.batch_norm(image, row, positive[0], eps=0.1), F.batch_norm(x, row, positive[0], row)]
        [F.batch_norm(t, None, None, row, r(4), training=True) for t in (x, image, nhwc, skew)]
        [F.batch_norm(image, m := row * 1, s := positive[0] * 1, None, None, True), m * 1, s * 1]
        F.batch_norm(image, row.float(), positive[0].float(), single[0]) if x.dtype != f64 else x
        F.layer_norm(cube, (4,), single[0], single[1]) if x.dtype != f64 else x
    """,
    "attention": """
        [sdpa(q, k, v), sdpa(q, k, v, scale=0.7), sdpa(q, k, k), sdpa(q, k, k, scale=-1.0)]
        [sdpa(q, k, v, is_causal=True), sdpa(k, q, q, is_causal=True), sdpa(q, q, q, None, 0, True)]
        [sdpa(q, k, value, allowed) for value in (k, v)]
        [sdpa(q, k, k, m) for m in (r(5, 7), r(2, 1, 1, 7), r(4, 5, 1), r(5, 7) > 0, allowed[3:4])]
        sdpa(q, k, k, r(5, 7).masked_fill(~allowed, -inf))
        sdpa(q[:, :, 1:], k, k, r(4, 7).masked_fill(~allowed[1:], -1e4))
        sdpa(q, k, k, r(5, 7).masked_fill(~allowed, torch.finfo(x.dtype).min))
        [sdpa(q, r(2, h, 7, 8), r(2, h, 7, 8), is_causal=True, enable_gqa=True) for h in (1, 2, 4)]
        sdpa(q, r(2, 2, 7, 8), r(2, 1, 7, 6), r(4, 5, 7), enable_gqa=True)
        [sdpa(x, y, y), sdpa(cube, y, y), sdpa(q, k[:1], v[:1]), sdpa(q, k[:, :1], k[:, :1])]
        [sdpa(q[:, :, :1], k, k), sdpa(q[:, :, :0], k, k), sdpa(q, k[:, :, :0], k[:, :, :0])]
        [sdpa(q * 4, k * 4, k), sdpa(r(1, 2, 3, 64), r(1, 2, 600, 64), r(1, 2, 600, 64))]
    """,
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

# These only move elements, or are exact, or are large. They run in f32 alone.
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
    "creation": """
        [f(size) for f in (torch.zeros, torch.ones) for size in ((2, 3), (), (0, 2))]
        [torch.zeros(2, dtype=bool), torch.ones(2, dtype=i8, device="cpu", layout=torch.strided)]
        [torch.full((2,), value) for value in (3, 0.1, True, nan, 2**63 - 1)]
        [torch.full((2,), 2.7, dtype=i32), torch.full((), 0.1, dtype=f64)]
        [x.new_zeros(2), i.new_ones(()), x.new_ones(2, 1, dtype=bool), i.new_full((3,), -1.5)]
        [torch.zeros_like(i), torch.ones_like(x, dtype=f16), torch.full_like(mask, 2), A.zero(x)]
        [torch.ones_like(image, memory_format=torch.channels_last), torch.full_like(empty, 1)]
        [A.copy(x, row), A.copy(i, x), A.copy(mask, two), x.clone().copy_(i, True), A.fill(i, 1.5)]
        [torch.arange(*a) for a in ((5,), (0,), (2, 7), (3, 3), (0, 10, 3), (5, -6, -4), (2.5,))]
        [torch.arange(0, 1, 0.1), torch.arange(1, 1.3, 0.1), torch.arange(2**60, 2**60 + 3)]
        [torch.arange(4, dtype=u8), torch.arange(0, 8.0, 2.0, dtype=i64)]
        [torch.arange(3.0, dtype=i32), torch.tensor([1.5, 2]), torch.tensor(3)]
    """,
    "views": """
        [A.alias(x), x.clone(), x.detach(), x.t().contiguous(), odd.clone()]
        [F.dropout(x, 0.5, False), F.dropout(x, 0.0, True)]
        image.contiguous(memory_format=torch.channels_last)
        [cube.view(4, -1), scalar.view(1, 1), empty.view(2, 0, 5), A._unsafe_view(x, [12])]
        [x.t().reshape(-1), r(1, 1).reshape(()), empty.reshape(-1, 2), scalar.flatten()]
        [cube.flatten(), cube.flatten(1), cube.flatten(-3, -2), cube.flatten(1, 1)]
        [x.unsqueeze(dim) for dim in (0, 2, -1, -3)] + [scalar.unsqueeze(-1), empty.flatten()]
        [r(1, 3, 1).squeeze(*dim) for dim in ((), (0,), (1,), (-1,), ((0, 1),), ([],))]
        [scalar.squeeze(), scalar.squeeze(-1), x.t(), row.t(), scalar.t(), scalar.transpose(0, -1)]
        [cube.transpose(-1, 0), cube.transpose(1, -2), cube.permute(2, 0, -2), scalar.permute(())]
        [column.expand(2, -1, 5), column.expand(3, 0), scalar.expand(2, 2), scalar.expand(())]
        [x[1:], x[:, -3:-1], x[:, ::3], x[2:1], x[-9:9], x[5:], empty[:2]]
        A.slice(x, -1, 1, None, 2)
        [A.slice(x), A.slice(x, 1, -(2**63), 2**63 - 1), x[1], x[:, -4], cube.select(-1, 2), row[0]]
        [*x.split(2), *x.split(9, -1), *x.split([1, 0, 3], -1)]
        [torch.cat([x]), torch.cat([x, empty, y]), torch.cat([x, column, mask], -1)]
        [torch.cat([r(0), x], 1), torch.cat([r(0), r(0)]), torch.cat([r(0).double(), x])]
    """,
    "lookups": """
        [F.embedding(t, x) for t in (picks, two, j - 1, picks[:0])] + [F.embedding(picks, i)]
        F.embedding(picks, x, padding_idx=1, scale_grad_by_freq=True, sparse=True)
        [x.gather(0, picks), x.gather(-1, picks, sparse_grad=True), x.gather(1, picks[:0])]
        [row.gather(0, two), scalar.gather(0, two - 2), cube.gather(1, picks[None])]
        [x[back], x[:, picks], x[picks, back], A.index(x, [two]), x[j - 1], x[back[:0]]]
        [image[:, picks, back], image[back, :, picks], image[:, back, :, picks], image[..., back]]
        [image[back, back, picks, picks], A.index(cube, [None, two, back]), mask[back]]
    """,
    "masked lookups": """
        [x[mask], x[:, flags], cube[:, mask], image[:, flags, back], x[mask & False]]
        [cube[back, :, flags], x[:, flags].sum(1)]
    """,
    "regions": """
        [*torch.no_grad()(lambda: (x.exp(), y + i))(), torch.no_grad()(lambda: x @ y.t())() + 1]
        torch.autocast("cpu", enabled=False)(lambda: x @ y.t())()
    """,
    "autocast": """
        torch.autocast("cpu", bf16)(lambda: F.linear(x, y, r(3)).relu() + column)()
        torch.autocast("cpu", f16)(lambda: F.conv1d(signal, r(2, 4, 3)))()
        torch.autocast("cpu", bf16)(lambda: sdpa(q, k, v, allowed))()
        torch.autocast("cpu", bf16)(lambda: x.double() @ y.double().t())()
        torch.autocast("cpu", bf16)(lambda: torch.no_grad()(lambda: x @ y.t())())()
    """,
    "row blocks": """
        sdpa(r(1, 2, 1100, 2), r(1, 1, 2000, 2), r(1, 1, 2000, 2), None, 0, True, enable_gqa=True)
        sdpa(r(1, 40, 1100, 2), r(1, 40, 100, 2), r(1, 40, 100, 2), r(1100, 100))
        F.conv2d(r(1, 2, 150, 150), r(2, 1, 10, 10), r(2), padding=4, groups=2)
    """,
}

# Here the first axis of each input is a symbol.
SIZES = """
    [x.new_ones(x.shape[0] + 1, y.shape[0] * 2), x.reshape(x.numel()) * x.shape[0], x[1:]]
    [torch.arange(x.shape[0] // 2, x.shape[0] * 3 - 1), torch.arange(0, x.shape[0], 2)]
    [torch.add(x, x, alpha=y.shape[0]), torch.full((2,), x.shape[0]), x[x.shape[0] - 1]]
"""

# An export writes this as a product of sizes, so no case can hold it.
NUMEL = """irlens 1 fx
graph main {
  input %x: f32[n,4]
  %count = aten.sym_numel(%x)
  output %count
}
"""

REFUSED = {
    "F.dropout(x, 0.5, True)": "random",
    "sdpa(x, x, x, dropout_p=0.5)": "random",
    "torch.arange(0.5, 4, dtype=i64)": "fractional bounds",
}

FAMILIES = ROUNDING | OTHERS | {"sizes": SIZES}
EXPORTS = [(family, dtype) for family in ROUNDING for dtype in DTYPES]
EXPORTS += [(family, "f32") for family in FAMILIES if family not in ROUNDING]
NAMES["sdpa"] = torch.nn.functional.scaled_dot_product_attention
NAMES["bilinear"] = functools.partial(torch.nn.functional.interpolate, mode="bilinear")


def evaluate(lines, names):
    """Each result of these cases, with its line."""
    results = [(line, eval(line, NAMES | names)) for line in lines]
    return [(line, t) for line, ts in results for t in (ts if isinstance(ts, list) else [ts])]


class Export:
    """One family in one dtype, saved, with all that PyTorch computes for it."""

    def __init__(self, family, dtype):
        lines = [line.strip() for line in FAMILIES[family].strip().splitlines()]
        torch.manual_seed(0)
        drawn = []

        def draw(*shape):
            drawn.append(torch.randn(shape).to(DTYPES[dtype]))
            return drawn[-1]

        operands = {"r": draw}
        for name, formula in OPERANDS.items():
            operands[name] = eval(formula, NAMES | operands).clone()
        drawn.clear()
        evaluate(lines, operands)
        used = [name for name in OPERANDS if re.search(rf"\b{name}\b", FAMILIES[family])]
        inputs = (*(operands[name] for name in used), *drawn)

        def forward(_, *given):
            rest = iter(given[len(used) :])
            names = dict(zip(used, given, strict=False), r=lambda *shape: next(rest))
            self.lines, results = zip(*evaluate(lines, names), strict=True)
            return results

        sizes = (({0: torch.export.Dim.DYNAMIC},) * len(inputs),) if family == "sizes" else None
        program = torch.export.export(Module(forward), inputs, dynamic_shapes=sizes)
        self.scratch = tempfile.TemporaryDirectory()
        self.model = Path(self.scratch.name) / "model.pt2"
        torch.export.save(program, self.model)
        self.nodes = {node.name: node for node in program.graph.nodes}
        self.outputs = program.graph_signature.user_outputs
        self.values = capture(program, inputs)
        self.inputs = {name: self.values[name] for name in program.graph_signature.user_inputs}
        self.results = {n: t for n, t in self.values.items() if self.nodes[n].op != "placeholder"}

    def describe(self, name):
        node = self.nodes[name]
        line = self.lines[self.outputs.index(name)] if name in self.outputs else "an operand"
        return f"{name} = {node.target}{node.args}, in {line}"


exported = functools.cache(Export)
each_export = pytest.mark.parametrize(("family", "dtype"), EXPORTS)


def difference(ours, theirs, unit):
    """None if they agree to a few roundings of the tensor's largest element."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype}{list(ours.shape)} for {theirs.dtype}{list(theirs.shape)}"
    if not theirs.is_floating_point():
        return None if torch.equal(ours, theirs) else f"{ours} for {theirs}"
    unit = max(unit, torch.finfo(theirs.dtype).eps)
    ours, theirs = ours.double(), theirs.double()
    size = theirs.nan_to_num(0, 0, 0).abs().max() if theirs.numel() else 0
    close = torch.isclose(ours, theirs, rtol=0, atol=float(4 * unit * size), equal_nan=True)
    return None if close.all() else f"{ours[~close][:4]} for {theirs[~close][:4]}"


@each_export
def test_run_gives_what_pytorch_does(family, dtype, tmp_path):
    export = exported(family, dtype)
    ours = run(export.model, export.inputs, tmp_path)
    # Sums in f32 and f64 have no wider accumulator to hide their roundings in.
    unit = 1e-14 if dtype == "f64" else 1e-5
    found = {name: difference(ours[name], export.values[name], unit) for name in export.outputs}
    wrong = [f"{export.describe(name)}: {text}" for name, text in found.items() if text]
    assert not wrong, "\n".join(wrong)


@each_export
def test_check_passes_what_pytorch_gives(family, dtype, tmp_path):
    export = exported(family, dtype)
    report = check(export.model, save(export.values, tmp_path / "capture.safetensors"))
    alarms = [f"{export.describe(name)}: {report['values'][name]}" for name in verdicts(report)]
    assert not alarms, "\n".join(alarms)
    assert report["values"].keys() == export.results.keys()


@pytest.mark.parametrize("channels, size, groups", [(64, 7, 64), (64, 3, 1), (512, 1, 1)])
def test_a_convolution_may_start_its_sum_from_a_large_bias(channels, size, groups, tmp_path):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(channels, 64, size, groups=groups)
    torch.nn.init.constant_(layer.bias, 30.3)
    inputs = (torch.randn(2, channels, 24, 24),)
    program = torch.export.export(layer, inputs)
    torch.export.save(program, tmp_path / "conv.pt2")
    values = save(capture(program, inputs), tmp_path / "capture.safetensors")
    assert check(tmp_path / "conv.pt2", values, status=0)["values"]["conv2d"]["resolution"] < 1e-5


def spoilt(tensor, error):
    """With its largest finite element changed by this share, or one integer changed at all."""
    flat = tensor.flatten().clone()
    at = flat.double().nan_to_num(0, 0, 0).abs().argmax()
    is_scalable = flat.is_floating_point() and flat[at].isfinite() and flat[at] != 0
    flat[at] = flat[at] * (1 - error) if is_scalable else flat[at] == 0
    return flat.reshape(tensor.shape)


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "row blocks"])
def test_check_flags_one_changed_element(family, tmp_path):
    export = exported(family, "f32")
    error = 0.3 if family in ("choices", "integers", "creation", "autocast") else 1e-3  # 16 bits
    changed = {
        name: spoilt(export.values[name], error)
        for name in export.outputs
        if len(export.nodes[name].users) == 1 and export.values[name].isfinite().any()
    }
    report = check(export.model, save(export.values | changed, tmp_path / "capture.safetensors"))
    missed = [name for name in changed if report["values"][name]["verdict"] not in FINDINGS]
    assert changed and not missed, "\n".join(
        f"{export.describe(n)}: {report['values'][n]}" for n in missed
    )


@each_export
def test_text_round_trips_and_its_types_can_be_inferred(family, dtype, tmp_path):
    model = exported(family, dtype).model
    text = round_trip(model, tmp_path)
    assert irlens("opt", model, "--passes", "infer-shapes").stderr == ""
    if family == "masked lookups":  # its sizes depend on the data
        return
    result_types = r": \w+\[[^]]*\](?=(, %.*)? = [a-z_]+\.)"
    bare = tmp_path / "bare.ir"
    bare.write_text(re.sub(result_types, "", text))
    assert bare.read_text() != text
    inferred = irlens("opt", bare, "--passes", "infer-shapes").stdout
    assert inferred.splitlines() == text.splitlines()


def test_sym_numel(tmp_path):
    (tmp_path / "numel.ir").write_text(NUMEL)
    assert run(tmp_path / "numel.ir", {"x": torch.ones(5, 4)}, tmp_path)["count"] == 20


@pytest.mark.parametrize("line", REFUSED)
def test_a_form_with_no_one_answer_is_refused(line, tmp_path):
    module = Module(lambda _, x: eval(line, NAMES | {"x": x}))
    torch.export.save(torch.export.export(module, (torch.ones(3, 4),)), tmp_path / "model.pt2")
    assert REFUSED[line] in refusal("run", tmp_path / "model.pt2", "-o", tmp_path / "y.safetensors")


def test_every_operator_has_a_case():
    listed = re.findall(r"^(?:aten|operator|higher_order)\.\S+", irlens("list", "ops").stdout, re.M)
    texts = [irlens("dump", exported(family, "f32").model).stdout for family in FAMILIES]
    used = set(re.findall(r" ([\w.]+)\(", "".join(texts) + NUMEL))
    untested = {name.removesuffix(".default") for name in listed} - used
    assert listed and not untested, sorted(untested)
