"""Products, softmax and normalisation."""

import numpy as np
from onnx_cases import Op
from onnx_operands import FLOATS, array, extremes, normal, positive, special, with_nonfinite


def batch_norm(x, parameters=None, **options):
    shape = parameters or x.shape[1:2]
    statistics = [normal(*shape, dtype=x.dtype) for _ in range(3)]
    return Op("BatchNormalization", x, *statistics, positive(*shape, dtype=x.dtype), **options)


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
]
