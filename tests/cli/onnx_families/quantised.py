"""Casts and quantisation."""

import numpy as np
from onnx_cases import Op
from onnx_operands import array, normal, positive, reseed

reseed()

MISSTATED = {"test_qlinearmatmul_*_int8_*": "it wraps what the operator's text saturates"}
UNCHECKED = {
    "test_cast*_to_*INT[24]*": "a float outside an integer's range converts as the machine likes",
    "test_cast*_to_FLOAT4E2M1*": "so does NaN, to a dtype that has none",
}

# Its own, so that a case added to another family cannot move one of these onto a tie.
RANDOM = np.random.default_rng(0)
BYTES = ("u1", "i1")
# Where x86 has no VNNI, ONNX Runtime adds pairs of u8·i8 products in 16 bits, and saturates.
SAFE_WEIGHT = 63


def codes(*shape, dtype="u1", within=2**20):
    limits = np.iinfo(dtype)
    return RANDOM.integers(max(limits.min, -within), min(limits.max, within) + 1, shape, dtype)


def scales(*shape, around=0.02, dtype="f4"):
    return np.asarray(RANDOM.uniform(0.3, 1.7, shape) * around, dtype)


def grid(*shape, dtype="u1", around=0.02):
    """A scale, and a zero point near the middle."""
    middle = (np.iinfo(dtype).min + np.iinfo(dtype).max) // 2
    zero = middle + RANDOM.integers(-20, 20, shape)
    return scales(*shape, around=around), np.asarray(zero, dtype)


def operand(*shape, dtype="u1"):
    return codes(*shape, dtype=dtype), *grid(dtype=dtype)


def weight(*shape, dtype="i1", per=()):
    within = SAFE_WEIGHT if dtype == "i1" else 255
    return codes(*shape, dtype=dtype, within=within), *grid(*per, dtype=dtype)


def microsoft(op, *operands, **attributes):
    return Op(op, *operands, domain="com.microsoft", **attributes)


def n_bits(bits, zeros=None, depth=72, dtype="f4", rows=(2, 3), g_idx=None, bias=None, **options):
    columns, size = 10, 32
    blocks = -(-depth // size)
    zeros = {
        None: None,
        "packed": codes(columns, -(-blocks * bits // 8)),
        "float": positive(columns, blocks, dtype=dtype),
    }[zeros]
    packed = codes(columns, blocks, size * bits // 8)
    operands = [normal(*rows, depth, dtype=dtype), packed]
    operands += [scales(columns, blocks, around=2.0**-bits, dtype=dtype), zeros, g_idx, bias]
    return microsoft(
        "MatMulNBits", *operands, K=depth, N=columns, bits=bits, block_size=size, **options
    )


def softmax(meaning, scale):
    """Its attribute `opset` has the name of one of Op's own arguments."""
    op = microsoft("QLinearSoftmax", *operand(3, 4, 5), array(scale), array(0, "u1"), axis=1)
    op.attributes["opset"] = meaning
    return op


def per_filter(dtype, filters):
    """ONNX Runtime wants one zero point for them all."""
    w, scale, zero = weight(filters, 2, 3, 3, dtype=dtype, per=(filters,))
    return w, scale, np.full_like(zero, zero[0])


PAIRS = [("u1", "u1"), ("u1", "i1"), ("i1", "i1")]
WINDOWS = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}
POOL = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}

CASES = [
    *(Op("QuantizeLinear", normal(5, 40), *grid(dtype=t)) for t in (*BYTES, "u2", "i2")),
    Op("QuantizeLinear", normal(9), scales(), opset=10),
    Op("QuantizeLinear", array([np.inf, -np.inf, 1e30, -0.0]), *grid()),
    Op("QuantizeLinear", normal(0, 3), *grid(3)),
    Op("QuantizeLinear", normal(3, 4, 5), *grid(3, dtype="i1"), axis=-3, opset=13),
    Op("QuantizeLinear", normal(3, 7, 2), *grid(3, 3, 2), block_size=3),
    *(Op("DequantizeLinear", *operand(5, 8, dtype=t)) for t in (*BYTES, "u2", "i2")),
    Op("DequantizeLinear", codes(6, dtype="i4", within=2**30), scales(6), axis=0),
    Op("DequantizeLinear", codes(4, 6), scales(6, dtype="f2"), codes(6)),
    Op("DequantizeLinear", codes(5, 2), *grid(3, 2), axis=0, block_size=2),
    Op("DequantizeLinear", codes(2, 5), *grid(2, 1), axis=-1, block_size=2**20),
    *(
        Op("DynamicQuantizeLinear", x, outputs=3)
        for x in (normal(7, 30), positive(9), -positive(9))
    ),
    Op("DynamicQuantizeLinear", array([0, 0]), outputs=3),
    *(
        Op("MatMulInteger", codes(2, 3, 70, dtype=a), w, codes(dtype=a), zero)
        for a, b in PAIRS
        for w, _, zero in [weight(70, 5, dtype=b, per=(5,))]
    ),
    Op("MatMulInteger", codes(9), codes(2, 9, 4)),
    *(
        Op("MatMulInteger", a, b, zero).giving((a.astype("i4") - zero[:, None]) @ b)
        for a, b, zero in [(codes(3, 3), codes(3, 4), codes(3))]
    ),
    *(
        Op(
            "QLinearMatMul",
            *operand(2, 6, 50, dtype=a),
            *weight(50, 7, dtype=b, per=(7,)),
            *grid(dtype=a, around=0.2),
        )
        for a, b in PAIRS
    ),
    Op("ConvInteger", codes(2, 4, 6, 5), codes(6, 2, 3, 3), codes(), codes(), **WINDOWS),
    Op("ConvInteger", codes(1, 2, 9), codes(3, 2, 2), auto_pad="SAME_LOWER"),
    *(
        Op(
            "QLinearConv",
            *operand(2, 4, 6, 5, dtype=a),
            *per_filter(b, 6),
            *grid(dtype=a, around=0.1),
            codes(6, dtype="i4", within=5000),
            **WINDOWS,
        )
        for a, b in PAIRS
    ),
    microsoft("QuantizeLinear", normal(4, 30), *grid(4, dtype="i2"), axis=0),
    microsoft("DequantizeLinear", *operand(4, 5, dtype="u2")),
    *(
        microsoft(
            op, *operand(3, 1, 40, dtype=t), *operand(4, 40, dtype=t), *grid(dtype=t, around=0.04)
        )
        for op in ("QLinearAdd", "QLinearMul")
        for t in BYTES
    ),
    microsoft("QLinearAdd", *operand(9), *operand(), *grid(around=0.05)),
    *(
        microsoft("QLinearSigmoid", *operand(200, dtype=t), *grid(dtype=t, around=0.01))
        for t in BYTES
    ),
    *(
        microsoft("QLinearLeakyRelu", *operand(200, dtype=t), *grid(dtype=t), alpha=0.3)
        for t in BYTES
    ),
    softmax(13, 1 / 256),
    softmax(11, 1 / 255),
    microsoft("QLinearWhere", normal(3, 9) > 0, *operand(3, 9), *operand(9), *grid()),
    microsoft("QLinearConcat", *grid(), *operand(2, 30), *operand(2, 5), axis=-1),
    *(
        case
        for last, t in enumerate(BYTES)
        for x in [(*operand(2, 5, 6, 7, dtype=t), *grid(dtype=t))]
        for case in [
            microsoft("QLinearGlobalAveragePool", *x, channels_last=last),
            microsoft("QLinearAveragePool", *x, channels_last=last, count_include_pad=last, **POOL),
        ]
    ),
    microsoft("QGemm", *operand(20, 3), *weight(5, 20, per=(5,)), transA=1, transB=1, alpha=0.7),
    microsoft(
        "QGemm",
        *operand(6, 20),
        *weight(20, 5),
        codes(5, dtype="i4", within=5000),
        *grid(around=0.1),
        alpha=0.5,
    ),
    microsoft("DynamicQuantizeMatMul", normal(2, 3, 40), *weight(40, 6, per=(6,)), normal(6)),
    microsoft("DynamicQuantizeMatMul", normal(3, 40), codes(40, 6), scales()),
    *(
        microsoft("MatMulIntegerToFloat", a, b, a_scale, b_scale, a_zero, b_zero, normal(6))
        for t in BYTES
        for a, a_scale, a_zero in [operand(2, 3, 40, dtype=t)]
        for b, b_scale, b_zero in [weight(40, 6, per=(6,))]
    ),
    *(n_bits(bits, zeros) for bits in (2, 4, 8) for zeros in (None, "packed")),
    n_bits(4, "float", bias=normal(10)),
    n_bits(4, "packed", dtype="f2", rows=()),
    # With g_idx, ONNX Runtime 1.24 ignores packed zero points.
    n_bits(4, "float", depth=96, g_idx=codes(96).astype("i4") % 3),
    # It misplaces packed zero points where a row has an odd number of blocks.
    *(
        microsoft(
            "GatherBlockQuantized",
            codes(6, 28),
            [-1, 2, 2],
            scales(6, blocks),
            zeros,
            bits=bits,
            block_size=16,
        )
        for bits, blocks in [(4, 4), (8, 2)]
        for zeros in (None, codes(6, 2))
    ),
]
