"""Reductions, ordering, losses and algebra."""

import numpy as np
from onnx_cases import Op
from onnx_operands import FLOATS, array, extremes, normal, positive, reseed, with_nonfinite

reseed()


SIGNED = ("ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp")
REDUCTIONS = (*SIGNED, "ReduceLogSum")
LOSSES = ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
EQUATIONS = {
    "ij,jk": [(3, 40), (40, 2)],
    "ba,aC": [(3, 4), (4, 2)],
    "ii": [(4, 4)],
    "ijij->ji": [(2, 3, 2, 3)],
    "iji,j->i": [(3, 4, 3), (4,)],
    "i,j->ij": [(3,), (4,)],
    "ij,ij->ij": [(3, 4), (3, 4)],
    "ab,cd->": [(2, 3), (4, 2)],
    "...ij, ...jk -> ...ki": [(2, 1, 3, 4), (1, 5, 4, 2)],
    "i...j->j...": [(2, 3, 4, 5)],
    "bhqd,bhkd,bhkv->bqhv": [(2, 3, 4, 5), (2, 3, 6, 5), (2, 3, 6, 2)],
}
REPEATS = array([[2, 7, 7, 1, 2, 1], [0, 0, 0, 0, 0, 0]])


def labels(*shape, dtype="i8"):
    return (np.arange(np.prod(shape)).reshape(shape) * 3 % 5).astype(dtype)


def running_product(x, **options):
    expected = np.flip(x, 1) if options.get("reverse") else x
    expected = expected.cumprod(1, "f8" if x.dtype.kind == "f" else x.dtype).astype(x.dtype)
    if options.get("exclusive"):
        expected = np.concatenate([np.ones_like(x[:, :1]), expected[:, :-1]], 1)
    expected = np.flip(expected, 1) if options.get("reverse") else expected
    return Op("CumProd", x, array(1, "i4"), opset=26, **options).giving(expected)


def einsum(equation, *shapes):
    """By NumPy, since ONNX Runtime refuses capitals and some diagonals."""
    operands = [normal(*shape) for shape in shapes]
    expected = np.asarray(np.einsum(equation, *operands, dtype="f8"), "f4")
    return Op("Einsum", *operands, equation=equation).giving(expected)


def determinant(x):
    return Op("Det", x).giving(np.linalg.det(x.astype("f8")).astype(x.dtype))


CASES = [
    *(Op(op, positive(3, 4, 2), axes=[-1, 0], keepdims=0, opset=11) for op in REDUCTIONS),
    *(Op(op, positive(3, 4), opset=7) for op in REDUCTIONS),
    *(Op(op, normal(3, 9, dtype=t), [1]) for op in SIGNED for t in ("f2", "f8")),
    *(Op(op, normal(3, 4, dtype="i4"), [1]) for op in SIGNED[:5]),
    *(Op(op, positive(3, 4), [], noop_with_empty_axes=1) for op in REDUCTIONS),
    *(Op(op, with_nonfinite(normal(6, 5)), [1]) for op in SIGNED[1:5]),
    Op("ReduceLogSumExp", array([[1e4, 1e4], [-np.inf, 3], [-1e4, -1e4]]), [1]),
    *(Op("ReduceMin", extremes(t)).giving(extremes(t)[:1]) for t in ("i1", "u1", "i8", "u8")),
    *(Op("ReduceMin", normal(0, dtype=t)).giving(extremes(t)[-1:]) for t in ("i1", "i8", "u8")),
    *(
        running_product(normal(3, 7, dtype=t), exclusive=e, reverse=r)
        for t, e, r in [("f4", 0, 0), ("f8", 1, 0), ("f2", 0, 1), ("i4", 1, 1)]
    ),
    *(
        Op(op, REPEATS.astype(t), axis=-1, keepdims=last, select_last_index=last)
        for op in ("ArgMax", "ArgMin")
        for t, last in [("f4", 0), ("f8", 1), ("i4", 1), ("u1", 0)]
    ),
    Op("ArgMax", normal(3, 4), opset=7),
    Op("ArgMin", extremes("u8")[::-1]).giving(array([4], "i8")),
    *(
        Op(op, normal(2, 3, 4), opset=opset, **axis)
        for op in ("LogSoftmax", "Hardmax")
        for opset in (11, 13)
        for axis in ({}, {"axis": 0})
    ),
    *(Op("LogSoftmax", 5 * normal(3, 200, dtype=t)) for t in FLOATS),
    Op("LogSoftmax", array([[0, -np.inf, 1], [-1e30, 3, 80]])),
    *(Op(op, normal(0, 4)) for op in ("LogSoftmax", "Hardmax")),
    Op("Hardmax", REPEATS),
    Op("TopK", normal(3, 9), k=4, opset=7, outputs=2),
    *(Op("TopK", normal(9, 3, dtype=t), [4], axis=0, outputs=2) for t in (*FLOATS, "i4")),
    *(Op("TopK", REPEATS, [k], largest=up, outputs=2) for k in (0, 3, 6) for up in (0, 1)),
    *(
        Op(op, normal(4, 5, 3), labels(4, 3, dtype=t), *weights, reduction=how, ignore_index=3)
        for op in LOSSES
        for how, t in [("none", "i4"), ("mean", "i8"), ("sum", "i8")]
        for weights in ([], [positive(5)])
    ),
    Op("SoftmaxCrossEntropyLoss", 5 * normal(300, 5), labels(300), outputs=2),
    *(einsum(equation, *shapes) for equation, shapes in EQUATIONS.items()),
    *(Op("Einsum", *[normal(3, 9, dtype=t)] * 2, equation="ik,jk") for t in ("f2", "f8", "i8")),
    *(Op("Det", normal(3, n, n)) for n in (1, 2, 4)),
    determinant(normal(3, 3, dtype="f8")),
    determinant(normal(2, 3, 3, dtype="f2")),
    determinant(np.zeros((3, 3), "f4")),
    determinant(normal(0, 3, 3)),
]
