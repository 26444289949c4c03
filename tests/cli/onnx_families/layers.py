"""Products, softmax, normalisation, attention and recurrent layers."""

import numpy as np
from onnx import TensorProto, helper
from onnx_cases import Op, declare, make_model, run_onnxruntime
from onnx_operands import FLOATS, array, extremes, normal, positive, reseed, special, with_nonfinite

reseed()


def batch_norm(x, parameters=None, **options):
    shape = parameters or x.shape[1:2]
    statistics = [normal(*shape, dtype=x.dtype) for _ in range(3)]
    return Op("BatchNormalization", x, *statistics, positive(*shape, dtype=x.dtype), **options)


def normals(*shapes, dtype="f4"):
    return [normal(*shape, dtype=dtype) for shape in shapes]


def attention(*rest, queries=5, dtype="f4", opset=23, **options):
    """Four heads of queries share two of seven keys."""
    heads = normals((2, 4, queries, 8), (2, 2, 7, 8), (2, 2, 7, 6), dtype=dtype)
    return Op("Attention", *heads, *rest, opset=opset, **options)


def recurrent(op, lengths=None, steps=6, dtype="f4", peepholes=False, **options):
    size, sides = 5, 1 + (options.get("direction") == "bidirectional")
    rows = size * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    x, *weights = normals(
        (steps, 3, 4), (sides, rows, 4), (sides, rows, size), (sides, 2 * rows), dtype=dtype
    )
    states = normals(*[(sides, 3, size)] * (1 + (op == "LSTM")), dtype=dtype)
    operands = [x, *(w / 3 for w in weights), lengths and array(lengths, "i4"), *states]
    operands += [normal(sides, 3 * size)] if peepholes else []
    return Op(op, *operands, hidden_size=size, outputs=1 + len(states), **options)


def with_batch_first(op):
    """ONNX Runtime has only the other layout."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(op.operands)]
    inputs = {name: x for name, x in zip(names, op.operands, strict=True) if name}
    node = helper.make_node(op.op, names, op.outputs, **op.attributes)
    model = make_model([node], [declare(*pair) for pair in inputs.items()], op.outputs)
    y, *states = run_onnxruntime(model, inputs).values()
    operands = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(op.operands)]
    return Op(op.op, *operands, outputs=len(op.outputs), layout=1, **op.attributes).giving(
        y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)
    )


def group_norm_18(x, gain, bias):
    groups = x.astype("f8").reshape(len(x), len(gain), -1)
    y = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    y = (y * gain[:, None] + bias[:, None]).reshape(x.shape).astype(x.dtype)
    return Op("GroupNormalization", x, gain, bias, num_groups=len(gain), opset=18).giving(y)


CELLS = ("RNN", "GRU", "LSTM")
EARLIER_KEYS = np.tri(5, 7, -1, bool)  # the first query sees none
REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax")
PRODUCTS = [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((2, 1, 3, 5), (4, 5, 2))]
EMPTY_PRODUCTS = [((0, 5), (5, 3)), ((2, 0), (0, 3)), ((2, 3, 5), (5, 0)), ((0, 2, 5), (0, 5, 3))]

CASES = [
    *(Op("MatMul", normal(*a), normal(*b), opset=7) for a, b in PRODUCTS + EMPTY_PRODUCTS),
    *(Op("MatMul", normal(3, 70, dtype=t), normal(70, 4, dtype=t)) for t in (*FLOATS, "i4", "u8")),
    Op("MatMul", with_nonfinite(normal(6, 5)), normal(5, 4)),
    *(
        Op("Gemm", normal(9, 3, dtype=t), normal(4, 9, dtype=t), normal(*bias, dtype=t), **options)
        for t, bias in zip(FLOATS, [(3, 1), (), (4,)], strict=True)
        for options in [{"transA": 1, "transB": 1, "alpha": 0.3, "beta": -1.7, "opset": 7}]
    ),
    Op("Gemm", normal(3, 0), normal(0, 4), normal(4)),
    Op("Gemm", normal(3, 2), normal(2, 12), special(), beta=0.0),
    *(Op(op, normal(3, 4, 5), axes=[-1, 0], keepdims=0, opset=11) for op in REDUCTIONS),
    *(Op(op, normal(3, 4), opset=7) for op in REDUCTIONS),
    *(Op(op, normal(3, 99, dtype=t), [1]) for op in REDUCTIONS for t in ("f2", "f8", "i4", "i8")),
    *(Op(op, normal(3, 4), [], noop_with_empty_axes=n) for op in REDUCTIONS for n in (0, 1)),
    *(Op(op, normal()) for op in REDUCTIONS),
    *(Op(op, normal(0, 4), [1]) for op in REDUCTIONS),
    *(Op(op, with_nonfinite(normal(6, 5)), [1]) for op in ("ReduceSum", "ReduceMean")),
    Op("ReduceMax", normal(2, 0), [1]),
    *(
        Op("ReduceMax", normal(0, dtype=t)).giving(extremes(t)[:1])
        for t in ("i1", "i4", "i8", "u8")
    ),
    *(
        Op("CumSum", normal(3, 40, 2, dtype=t), array(-2, "i4"), exclusive=e, reverse=r)
        for t, e, r in [("f4", 0, 0), ("f8", 1, 0), ("i4", 0, 1), ("i8", 1, 1)]
    ),
    Op("CumSum", with_nonfinite(normal(6, 5)), array(1, "i8"), exclusive=1),
    Op("CumSum", normal(2, 0), array(1, "i8"), exclusive=1, reverse=1),
    *(Op("Softmax", normal(2, 3, 4), opset=opset) for opset in (7, 11, 13)),
    *(Op("Softmax", normal(2, 3, 4), axis=a, opset=o) for a in (0, -2) for o in (11, 13)),
    *(Op("Softmax", 5 * normal(3, 200, dtype=t)) for t in FLOATS),
    Op("Softmax", array([[0, -np.inf, 1], [-1e30, 3, 80]])),
    Op("Softmax", normal(0, 4)),
    *(
        Op(
            "LayerNormalization",
            *(normal(*s, dtype=t) for s in [(2, 3, 40), (3, 40), (3, 40)]),
            **o,
        )
        for t in FLOATS
        for o in [{"axis": 1, "outputs": 3}]
    ),
    Op("LayerNormalization", normal(4, 64), normal(64), epsilon=0.1),
    Op("LayerNormalization", normal(2, 3, 8), normal(2, 1, 8), normal(1, 3, 8)),
    Op("LayerNormalization", with_nonfinite(normal(6, 8)), normal(8)),
    Op("LayerNormalization", normal(0, 8), normal(8)),
    *(batch_norm(normal(2, 3, 4, 5), opset=opset) for opset in (7, 9, 14)),
    *(batch_norm(normal(2, 3, 4, dtype=t), epsilon=0.1) for t in FLOATS),
    batch_norm(normal(5, 3)),
    batch_norm(normal(5), (1,)),
    batch_norm(normal(2, 3, 4), (3, 4), spatial=0, opset=7),
    batch_norm(normal(4, 3, 5), training_mode=1, momentum=0.7, outputs=3),
    group_norm_18(*normals((2, 6, 5), (3,), (3,))),
    *(
        Op("GroupNormalization", *normals((2, 6, 5, 7), (6,), (6,), dtype=t), **options)
        for t, stash in zip(FLOATS, [TensorProto.FLOAT] * 2 + [TensorProto.DOUBLE], strict=True)
        for options in [{"num_groups": 2, "stash_type": stash}]
    ),
    *(
        Op("InstanceNormalization", 3 + normal(*x, dtype=t), *normals((3,), (3,), dtype=t))
        for t, x in [("f4", (2, 3, 40, 50)), ("f2", (2, 3, 9)), ("f4", (0, 3, 4))]
    ),
    *(
        Op("RMSNormalization", *normals((2, 3, 40), (3, 40), dtype=t), axis=1, opset=23)
        for t in FLOATS
    ),
    Op("RMSNormalization", with_nonfinite(normal(6, 8)), normal(8), opset=23),
    *(Op("LpNormalization", normal(3, 40, dtype=t), p=p) for t in FLOATS for p in (1, 2)),
    Op("LpNormalization", array([[0, 3], [0, -4]]), axis=0),
    *(Op("MeanVarianceNormalization", 2 + normal(2, 3, 9, 9, dtype=t)) for t in ("f2", "f4")),
    Op("MeanVarianceNormalization", normal(4, 30), axes=[-1], opset=9),
    *(Op("LRN", normal(2, 6, 3, 3, dtype=t), size=3, alpha=0.5) for t in ("f2", "f4")),
    Op("LRN", 30 * normal(1, 256, 4, 4), size=5, opset=7),
    Op("LRN", normal(1, 2, 3, 3), size=7, alpha=2.0, beta=1.5, bias=0.5),
    *(attention(dtype=t, is_causal=1, scale=0.6) for t in ("f2", "f4")),
    attention(EARLIER_KEYS),
    attention(~EARLIER_KEYS, dtype="f2"),
    attention(EARLIER_KEYS, is_causal=1),
    attention(array(np.where(EARLIER_KEYS, 0, -np.inf))),
    attention(normal(2, 1, 5, 7), softcap=2.0, is_causal=1),
    *(
        attention(
            *normals((5, 10), (2, 2, 3, 8), (2, 2, 3, 6), dtype=t),
            dtype=t,
            softcap=3.0,
            qk_matmul_output_mode=mode,
            outputs=4,
        )
        for t, mode in [("f4", 0), ("f4", 1), ("f4", 2), ("f4", 3), ("f2", 3)]
    ),
    attention(None, *normals((2, 2, 3, 8), (2, 2, 3, 6)), is_causal=1, outputs=3),
    *(
        Op(
            "RotaryEmbedding",
            *normals((2, 3, 16), (9, 3), (9, 3), dtype=t),
            array([[0, 8, 2], [5, 5, 1]], "i8"),
            num_heads=2,
            rotary_embedding_dim=6,
            interleaved=interleaved,
            opset=23,
        )
        for t, interleaved in [("f2", 0), ("f4", 1)]
    ),
    *(recurrent(op, opset=7, direction="reverse") for op in CELLS),
    *(recurrent(op, [6, 1, 3], direction="bidirectional") for op in CELLS),
    *(recurrent(op, [6, 0, 3]) for op in ("GRU", "LSTM")),
    *(recurrent(op, dtype="f2", steps=30) for op in CELLS),
    *(recurrent(op, clip=0.4) for op in CELLS),
    *(recurrent(op, steps=2000) for op in ("GRU", "LSTM")),
    *(with_batch_first(recurrent(op, direction="bidirectional")) for op in CELLS),
    recurrent("GRU", [2, 6, 3], linear_before_reset=1),
    recurrent("LSTM", peepholes=True),
    recurrent("LSTM", input_forget=1),
    recurrent("RNN", activations=["Affine"], activation_alpha=[0.5], activation_beta=[0.1]),
    recurrent("GRU", activations=["HardSigmoid", "Softsign"]),
    recurrent(
        "LSTM",
        direction="bidirectional",
        activations=["HardSigmoid", "LeakyRelu", "ScaledTanh", "Sigmoid", "Elu", "Relu"],
        activation_alpha=[0.3, 0.1, 1.5, 0.7],
        activation_beta=[0.4, 0.6],
    ),
]
