"""Arithmetic, comparisons and activations."""

import numpy as np
from onnx import TensorProto, helper
from onnx_cases import Op
from onnx_operands import FLOATS, all_pairs, array, extremes, normal, positive, reseed, special

reseed()

ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Max", "Min")
COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
BITWISE = ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
UNARY = ("Neg", "Abs", "Relu", "Exp", "Log", "Sqrt", "Reciprocal", "Sin", "Cos", "Tanh", "Sigmoid")
ACTIVATIONS = ("Erf", "LeakyRelu", "Elu", "Gelu")
CURVES = ("Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh")
STEPS = ("Floor", "Ceil", "Round", "Sign", "IsInf")
GATES = ("Selu", "HardSigmoid", "HardSwish", "Mish", "Softplus", "Softsign", "ThresholdedRelu")
HALVES = np.arange(-3, 3, 0.5)
CAST_TARGETS = ("FLOAT", "DOUBLE", "BOOL", "INT8", "UINT16", "INT32", "INT64", "UINT64")

CASES = [
    *(Op(op, *all_pairs(special(t))) for op in ARITHMETIC for t in FLOATS),
    *(Op("Pow", *all_pairs(special(t, smallest=0.25, largest=4))) for t in FLOATS),
    *(Op(op, *all_pairs(special())) for op in COMPARISONS),
    *(Op(op, *all_pairs(extremes(t))) for op in (*COMPARISONS, "Max") for t in ("i8", "u8")),
    *(Op(op, *all_pairs(extremes(t))) for op in ("Add", "Sub", "Mul") for t in ("i1", "u4", "i8")),
    *(Op(op, *all_pairs(extremes(t))) for op in BITWISE for t in ("i1", "u8")),
    *(Op("Div", extremes(t)[:, None], array([1, 2, 7], t)) for t in ("i4", "i8", "u8")),
    Op("Div", *all_pairs(array([-7, -2, 2, 7], "i8"))),
    *(Op(op, normal(2, 0, 3), normal(1, 3), opset=8) for op in ARITHMETIC),
    *(Op(op, normal(2, 1, 1), normal(3, 1), normal(), normal(4)) for op in ("Max", "Min")),
    *(Op(op, *all_pairs(array([0, 1], "?")), opset=7) for op in ("And", "Or", "Xor", "Equal")),
    *(Op(op, special(t)) for op in (*UNARY, "IsNaN") for t in FLOATS if (op, t) != ("Cos", "f8")),
    *(Op(op, special(t, 1e-4, 200)) for op in ACTIVATIONS for t in ("f2", "f4") if op != "Erf"),
    *(Op(op, special("f4", 1e-30, 1e30)) for op in ("Tanh", "Sigmoid", "Sin", "Log")),
    Op("Erf", array([np.nan, np.inf, -9, 0])).giving(array([np.nan, 1, -1, 0])),
    *(Op(op, 3 * normal(500, dtype=t)) for op in UNARY + ACTIVATIONS for t in ("f2", "f4")),
    *(Op(op, extremes(t)) for op in ("Neg", "Abs", "BitwiseNot") for t in ("i1", "i8")),
    *(Op(op, special(t)) for op in CURVES + GATES for t in ("f2", "f4")),
    *(Op(op, special()) for op in STEPS),
    *(Op(op, 4 * normal(2000)) for op in CURVES + GATES),
    *(Op(op, 1e-3 * normal(2000)) for op in CURVES),
    *(Op(op, 2 * normal(2000, dtype="f2")) for op in CURVES + GATES),
    *(Op(op, special("f4", 1e-30, 1e30)) for op in ("Atan", "Asinh", "Acosh", "Softplus", "Mish")),
    *(Op(op, HALVES.astype(t)) for op in STEPS for t in FLOATS),
    *(Op("Sign", extremes(t)) for t in ("i1", "i8", "u8")),
    Op("IsInf", special(), detect_negative=0, detect_positive=0, opset=10),
    *(Op("Mod", *all_pairs(special(t)), fmod=1) for t in FLOATS),
    *(Op("Mod", extremes(t)[:, None], array([1, 2, 7], t)) for t in ("i1", "i8", "u8")),
    *(Op("Mod", *all_pairs(array([-7, -2, 2, 7], "i4")), fmod=f, opset=10) for f in (0, 1)),
    Op("Mod", extremes("i8"), [-1]).giving(np.zeros(7, "i8")),
    *(
        Op("BitShift", extremes(t)[:, None], array([0, 1, 7], t), direction=direction)
        for t in ("u1", "u8")
        for direction in ("LEFT", "RIGHT")
    ),
    Op("BitShift", extremes("u8"), array(64, "u8"), direction="RIGHT").giving(np.zeros(7, "u8")),
    *(
        Op("BitCast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)), opset=26).giving(
            x.view(to)
        )
        for size in "248"
        for numbers in [special(f"f{size}", 1e-7)[:-1]]
        for x, to in ((numbers, f"i{size}"), (numbers.view(f"i{size}"), f"f{size}"))
    ),
    *(Op("Clip", special(t), array(-1, t), array(2, t)) for t in FLOATS),
    *(Op("Clip", special(t), None, array(2, t)) for t in FLOATS),
    *(Op("Clip", extremes(t), array(5, t)) for t in ("i1", "i8", "u8")),
    Op("Clip", special(), array(2), array(-1)),
    Op("Clip", special(), min=-0.3, opset=7),
    Op("Clip", normal(50, dtype="f2"), min=-0.3, max=0.7, opset=10),
    *(Op(op, normal(2, 1, 1), normal(3, 1), normal(), normal(4)) for op in ("Sum", "Mean")),
    *(Op(op, *(normal(2000, dtype="f2") for _ in range(5))) for op in ("Sum", "Mean")),
    *(Op("PRelu", normal(2, 3, 4, dtype=t), normal(3, 1, dtype=t), opset=7) for t in ("f2", "f4")),
    Op("PRelu", array([-3, 0, 4], "i4"), array([2], "i4")).giving(array([-6, 0, 4], "i4")),
    *(Op("Celu", x, alpha=0.7) for x in (special(), normal(500))),
    Op("Selu", normal(50), alpha=0.3, gamma=2.5, opset=7),
    Op("HardSigmoid", normal(50), alpha=-0.7, beta=0.1, opset=7),
    *(Op("Swish", 3 * normal(500, dtype=t), alpha=1.7, opset=24) for t in ("f2", "f4")),
    *(
        Op("Shrink", x, lambd=1.0, bias=0.3)
        for x in (special("f2"), special(), normal(50, dtype="i4"))
    ),
    Op("Abs", extremes("u8")),
    Op("Relu", extremes("i4")),
    Op("Relu", normal(0, 2), opset=7),
    Op("Gelu", 3 * normal(500), approximate="tanh"),
    Op("LeakyRelu", normal(50), alpha=-1.5, opset=7),
    Op("Elu", normal(50), alpha=-0.3, opset=7),
    Op("Pow", normal(50, dtype="f2"), array(3, "f4")),
    Op("Pow", normal(5, 1), array([-2, -1, 0, 1, 5], "i8")),
    Op("Pow", array([[-3], [-1], [1], [2]], "i8"), array([-2, -1, 0, 1, 9], "i8")),
    Op("Pow", array([2, 10, 17], "i4"), array(0.5)),
    Op("Pow", positive(50), [17.3], opset=7),
    Op("Where", normal(2, 1, 1) > 0, special()[:, None], special(), opset=9),
    Op("Where", normal(7) > 0, extremes("i8"), array(3, "i8")),
    *(
        Op("Cast", x, to=getattr(TensorProto, to))
        for x in (array([0, 0.4, 0.5, 1.5, 126.9], "f8"), extremes("i8"), extremes("u8"))
        for to in CAST_TARGETS
    ),
    Op("Cast", special(), to=TensorProto.BOOL, opset=7),
    Op("Cast", array([-1.9, -0.5, 1e9]), to=TensorProto.INT32),
    Op("Cast", array([65519, -np.inf, 1e-8, 3e-8, np.nan]), to=TensorProto.FLOAT16),
    Op("CastLike", array([0, 1], "?"), normal(0, dtype="f2")),
]


REFUSED = {"test_equal_string*": "'x'"}
