"""The ONNX operators, against ONNX's own node tests and against ONNX Runtime."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import FINDINGS, check, irlens, refusal, verdicts
from onnx import TensorProto, numpy_helper
from onnx_cases import NODE_DATA, Op, as_stored, load_tensors, save_tensors, stored_case

SUPPORTED = set(re.findall(r"^onnx\.(\w+)", irlens("list", "ops").stdout, re.MULTILINE))
STORED_OPERATORS = {
    path.parent.name: {node.op_type for node in onnx.load(path).graph.node}
    for path in sorted(NODE_DATA.glob("*/model.onnx"))
}
RUNNABLE = [name for name, operators in STORED_OPERATORS.items() if operators <= SUPPORTED]

# Stored cases that irlens refuses, with the words in which it does.
REFUSED = {
    "test_cast_e8m0_*_to_FLOAT8E8M0": "casting to f8e8m0 is not supported",
    "test_equal_string*": "'x'",  # these three have an input that safetensors cannot hold
    "test_identity_sequence": "'x'",
    "test_identity_opt": "'opt_in'",
    "test_resize_*_not_*er": "its keep_aspect_ratio_policy 'not_",
    "test_resize_*_cubic*": "its mode 'cubic' is not supported",
    "test_resize_*_nearest*": "only linear resizing",
    "test_resize_*_antialias": "without antialiasing",
    "test_resize_tf_crop_and_resize*": "'tf_crop_and_resize' is not supported",
    "test_resize_downsample_scales_linear_align_corners": "has no one meaning",
}

MISSTATED = {
    "test_averagepool_2d_ceil_last_window_starts_on_pad": "it was typed in with four digits",
}

# Stored cases that run, and that `check` must decline to judge.
UNCHECKED = {
    "test_cast*_to_*INT[24]*": "a float outside an integer's range converts as the machine likes",
    "test_cast*_to_FLOAT4E2M1*": "so does NaN, to a dtype that has none",
    "test_cast*_to_FLOAT8E5M2*": "one rounding to three bits is too loose a budget",
    "test_pow_types_int*_float32": "a whole power may come out just under, and be truncated",
}
EXCEPTIONS = REFUSED | MISSTATED | UNCHECKED


def listed(table, name):
    return next((text for pattern, text in table.items() if fnmatch(name, pattern)), None)


def is_float(x):
    return "float" in x.dtype.name


def allowance(x):
    """For the reference's own rounding. It computes the narrow floats in f32, and rounds once."""
    return {1: 0, 2: 2}.get(x.itemsize, 16) * float(ml_dtypes.finfo(x.dtype).eps)


def assert_same(actual, expected, allowed):
    stored = as_stored(expected)
    assert (actual.dtype, actual.shape) == (stored.dtype, stored.shape)
    if not is_float(expected):
        np.testing.assert_array_equal(actual, stored)
        return
    actual, expected = actual.astype("f8"), expected.astype("f8")
    # What cancels keeps the error of its terms, which here are seldom over 4.
    terms = min(np.abs(expected).max(initial=0, where=np.isfinite(expected)), 4)
    np.testing.assert_allclose(actual, expected, rtol=allowed, atol=allowed * terms)


def run_arguments(model, inputs, folder):
    inputs = save_tensors(folder / "inputs.safetensors", inputs)
    return "run", model, "--inputs", inputs, "-o", folder / "outputs.safetensors"


def assert_runs(case, folder):
    irlens(*run_arguments(case.model, case.inputs, folder))
    results = load_tensors(folder / "outputs.safetensors")
    assert results.keys() == case.outputs.keys()
    allowed = max((allowance(x) for x in case.outputs.values() if is_float(x)), default=0)
    for name, expected in case.outputs.items():
        assert_same(results[name], expected, allowed)


def judge(case, folder):
    """The verdicts that are not `ok`."""
    report = check(case.model, save_tensors(folder / "all.safetensors", case.inputs | case.outputs))
    assert report["values"].keys() == case.outputs.keys()
    return verdicts(report)


def assert_conforms(case, folder, verdict=None):
    """Gives the model's text, with its inferred types."""
    assert_runs(case, folder)
    assert judge(case, folder) == (dict.fromkeys(case.outputs, verdict) if verdict else {})
    inferred = irlens("opt", case.model, "--passes", "infer-shapes")
    assert inferred.stderr == ""
    return inferred.stdout


@pytest.mark.parametrize("name", RUNNABLE)
def test_stored_case(name, tmp_path):
    case = stored_case(name)
    if words := listed(REFUSED, name):
        assert words in refusal(*run_arguments(case.model, case.inputs, tmp_path))
    elif listed(MISSTATED, name):
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            assert_conforms(case, tmp_path)
    else:
        assert_conforms(case, tmp_path, "unchecked" if listed(UNCHECKED, name) else None)


def test_each_exception_names_a_stored_case():
    assert [p for p in EXCEPTIONS if not any(fnmatch(n, p) for n in RUNNABLE)] == []


def test_every_stored_model_dumps_and_parses_back(tmp_path):
    def comes_back(name):
        text = tmp_path / f"{name}.irl"
        text.write_text(irlens("dump", NODE_DATA / name / "model.onnx").stdout)
        return irlens("dump", text).stdout == text.read_text()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = dict(zip(STORED_OPERATORS, pool.map(comes_back, STORED_OPERATORS), strict=True))
    assert len(results) > 1000
    assert [name for name, same in results.items() if not same] == []


RANDOM = np.random.default_rng(0)
FLOATS = ("f2", "f4", "f8")
LAST, FIRST = 2**63 - 1, -(2**63)


def normal(*shape, dtype="f4"):
    """Integers are small, and those with a sign have either."""
    values = RANDOM.standard_normal(shape)
    if np.dtype(dtype).kind != "f":
        values = np.abs(values * 20) if np.dtype(dtype).kind == "u" else values * 20
    return np.asarray(values).astype(dtype)


def positive(*shape, dtype="f4"):
    return RANDOM.uniform(1, 5, shape).astype(dtype)


def array(values, dtype="f4"):
    return np.array(values, dtype)


def special(dtype="f4", smallest=0.01, largest=10):
    return array(
        [0.0, -0.0, 1, -1, 2.5, -2.5, smallest, largest, -largest, np.inf, -np.inf, np.nan], dtype
    )


def extremes(dtype):
    limits = np.iinfo(dtype)
    return array([limits.min, limits.min + 1, 0, 1, 7, limits.max - 1, limits.max], dtype)


def with_nonfinite(x):
    """One each of NaN and the infinities, far apart."""
    x.flat[[1, x.size // 2, -1]] = np.nan, np.inf, -np.inf
    return x


def all_pairs(x):
    return x[:, None], x


def tensor(values, dtype):
    return numpy_helper.from_array(array(values, dtype))


ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Max", "Min")
COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
BITWISE = ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
UNARY = ("Neg", "Abs", "Relu", "Exp", "Log", "Sqrt", "Reciprocal", "Sin", "Cos", "Tanh", "Sigmoid")
ACTIVATIONS = ("Erf", "LeakyRelu", "Elu", "Gelu")
CAST_TARGETS = ("FLOAT", "DOUBLE", "BOOL", "INT8", "UINT16", "INT32", "INT64", "UINT64")

ELEMENTWISE = [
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


def batch_norm(x, parameters=None, **options):
    shape = parameters or x.shape[1:2]
    statistics = [normal(*shape, dtype=x.dtype) for _ in range(3)]
    return Op("BatchNormalization", x, *statistics, positive(*shape, dtype=x.dtype), **options)


REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax")
PRODUCTS = [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((2, 1, 3, 5), (4, 5, 2))]
EMPTY_PRODUCTS = [((0, 5), (5, 3)), ((2, 0), (0, 3)), ((2, 3, 5), (5, 0)), ((0, 2, 5), (0, 5, 3))]

LAYERS = [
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

LAYOUT = [
    Op("Constant", value_float=0.1),
    Op("Constant", value_floats=[0.1, -np.inf]),
    Op("Constant", value_int=FIRST),
    Op("Constant", value_ints=[LAST, -1]),
    Op("Constant", value=tensor([[1.5]], "f2"), opset=7),
    Op("ConstantOfShape", [2, 0], opset=9),
    Op("ConstantOfShape", [], value=tensor([LAST], "i8")),
    Op("ConstantOfShape", [2, 3], value=tensor([True], "?")),
    Op("Shape", normal(), opset=7),
    *(Op("Shape", normal(2, 0, 4), start=s, end=e) for s, e in [(-9, 9), (2, 1), (1, -1)]),
    Op("Identity", extremes("u8"), opset=7),
    *(Op("Reshape", normal(2, 3, 4), shape, opset=7) for shape in ([0, -1], [-1, 0, 2], [24])),
    Op("Reshape", normal(1, 1), []),
    Op("Reshape", normal(0, 3), [-1, 3]),
    Op("Reshape", normal(3, 0), [0, 5], allowzero=1),
    *(Op("Flatten", normal(2, 0, 4), axis=axis) for axis in (0, 2, 3, -3)),
    Op("Flatten", normal(), axis=0, opset=7),
    Op("Squeeze", normal(1, 3, 1), axes=[-1], opset=11),
    Op("Squeeze", normal(1, 3, 1, 0), opset=7),
    Op("Squeeze", normal(1, 3, 1), []),
    Op("Unsqueeze", normal(2, 3), axes=[3, 0], opset=7),
    Op("Unsqueeze", normal(), [-1, 0]),
    Op("Transpose", normal(), opset=7),
    Op("Transpose", normal(2, 1, 3, 2, 2, 3, dtype="i2"), perm=[5, 0, 3, 1, 4, 2]),
    *(Op("Expand", normal(3, 1), shape, opset=8) for shape in ([], [1], [2, 1, 4], [3, 0])),
    Op("Concat", normal(2, 0), normal(2, 3), normal(2, 1), axis=1, opset=7),
    Op("Concat", normal(2, 2) > 0, axis=-2),
    Op("Split", normal(2, 6), axis=1, split=[1, 0, 5], outputs=3, opset=7),
    Op("Split", normal(2, 6), axis=-1, outputs=3, opset=11),
    Op("Split", normal(6, dtype="i8"), [4, 2], outputs=2, opset=13),
    Op("Split", normal(10, 2), num_outputs=4, outputs=4),
    Op("Slice", normal(4, 5), starts=[1, -3], ends=[LAST, -1], opset=7),
    Op("Slice", normal(4, 5), starts=[-9], ends=[2], axes=[1], opset=9),
    *(
        Op("Slice", normal(2, 7), [start], [end], [-1], [step])
        for start, end in [(0, 7), (-1, FIRST), (LAST, 2), (FIRST, 4), (5, 5), (-8, -9), (9, -8)]
        for step in (1, 3, -1, -2)
    ),
    Op("Slice", normal(0, 3), [-1], [FIRST], [0], [-1]),
    Op("Slice", normal(4, 5), [0, 1], [4, 5], None, [2, 2**40], opset=10),
    *(Op("Gather", normal(3, 4, 2), array(i, "i4"), axis=-2) for i in (-4, [], [[3, -1], [0, 0]])),
    Op("Gather", extremes("u8"), [6, 0], opset=7),
    Op("Gather", normal(3, 0), [2]),
    Op("GatherElements", normal(3, 4, dtype="f2"), array([[-1, 0, 2, 2, 1]] * 2, "i4"), axis=1),
    Op("GatherElements", normal(3, 4), np.zeros((0, 4), "i8"), opset=11),
    *(
        Op("ScatterND", normal(4, 3, dtype=t), [[1], [-1], [1]], normal(3, 3, dtype=t), reduction=r)
        for r in ("add", "mul", "max", "min")
        for t in ("f4", "i1", "u8")
    ),
    Op("ScatterND", normal(4, 3), [[[1, -1]], [[0, 0]]], normal(2, 1), opset=11),
    Op("ScatterND", normal(4, 3), [2], normal(3)),
    Op("ScatterND", normal(4, 3), np.zeros((0, 1), "i8"), normal(0, 3)),
]

WINDOWS = [
    ((9,), {"kernel_shape": [3], "strides": [2], "pads": [2, 1]}),
    ((7, 8), {"kernel_shape": [3, 2], "dilations": [2, 3], "pads": [1, 0, 2, 1]}),
    ((5, 6, 4), {"kernel_shape": [2, 3, 2], "strides": [2, 1, 3], "pads": [1, 0, 1, 0, 2, 1]}),
    *(
        ((7, 8), {"kernel_shape": [4, 3], "strides": [2, 3], "auto_pad": mode})
        for mode in ("VALID", "SAME_UPPER", "SAME_LOWER")
    ),
]
CEILINGS = [
    ((6, 7), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
    ((5, 6), {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}),
    ((8,), {"kernel_shape": [2], "strides": [3], "dilations": [3], "ceil_mode": 1}),
    ((2,), {"kernel_shape": [3], "strides": [2], "ceil_mode": 1}),
    ((6,), {"kernel_shape": [3], "strides": [2], "auto_pad": "VALID", "ceil_mode": 1}),
    ((7,), {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_UPPER", "ceil_mode": 1}),
]
COORDINATES = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric")


def resize(x, scales=None, sizes=None, coordinates="half_pixel", roi=None, **options):
    options |= {"mode": "linear", "coordinate_transformation_mode": coordinates}
    return Op("Resize", x, roi, scales, sizes, **options)


SPATIAL = [
    *(
        Op(
            "Conv",
            normal(2, 4, *size),
            normal(6, 4 // g, *o["kernel_shape"]),
            normal(6),
            group=g,
            **o,
        )
        for size, o in WINDOWS
        for g in (1, 2)
    ),
    Op("Conv", normal(1, 3, 6, 6), normal(6, 1, 3, 3), group=3, opset=7),
    Op("Conv", *(normal(*s, dtype="f2") for s in [(1, 8, 6, 6), (4, 8, 3, 3), (4,)])),
    Op("Conv", normal(1, 2, 6), normal(2, 2, 1), strides=[4], auto_pad="SAME_UPPER"),
    Op("Conv", normal(1, 2, 7), normal(2, 2, 1), strides=[4], auto_pad="SAME_LOWER"),
    Op("Conv", with_nonfinite(normal(1, 1, 9, 9)), normal(2, 1, 2, 2), pads=[1, 1, 1, 1]),
    Op("Conv", normal(0, 2, 5, 5), normal(3, 2, 3, 3)),
    *(
        Op("MaxPool", normal(2, 3, *size), outputs=2, storage_order=order, **options)
        for size, options in WINDOWS + CEILINGS
        for order in (0, 1)
    ),
    *(Op("AveragePool", normal(2, 3, *size), **options) for size, options in WINDOWS + CEILINGS),
    # From opset 19, ONNX Runtime counts the wrong axis's padding where the two ends differ.
    *(
        Op("AveragePool", normal(2, 3, *size), count_include_pad=1, opset=opset, **options)
        for opset, table in [(11, WINDOWS), (19, CEILINGS)]
        for size, options in table
        if opset == 19 or "dilations" not in options
    ),
    *(
        Op("MaxPool", normal(1, 2, 5, 5, dtype=t), kernel_shape=[2, 2], pads=[1, 1, 1, 1])
        for t in ("f2", "f8", "i1", "u1")
    ),
    Op("MaxPool", np.ones((1, 1, 4, 4), "f4"), kernel_shape=[2, 2], pads=[1] * 4, outputs=2),
    *(Op(op, normal(1, 2, 6), kernel_shape=[3], opset=7) for op in ("MaxPool", "AveragePool")),
    *(Op(op, normal(0, 2, 6), kernel_shape=[3]) for op in ("MaxPool", "AveragePool")),
    Op("AveragePool", normal(1, 2, 9, 9, dtype="f2"), kernel_shape=[5, 5]),
    Op("AveragePool", with_nonfinite(normal(1, 2, 9)), kernel_shape=[2]),
    *(Op("GlobalAveragePool", normal(2, 3, *size), opset=7) for size in [(9,), (4, 5, 6)]),
    Op("GlobalAveragePool", normal(2, 3, 9, 9, dtype="f2")),
    *(resize(normal(1, 2, 5, 7), [1.0, 1, 1.7, 0.6], None, c) for c in COORDINATES),
    *(
        resize(normal(1, 2, 5, 7), None, [1, 2, *size], c)
        for c in (*COORDINATES, "align_corners")
        for size in [(13, 4), (1, 7)]
    ),
    resize(normal(1, 1, 3, 4, 5), [1.0, 1, 2, 1.5, 3], None, "align_corners"),
    resize(normal(1, 1, 4, 4), [1.0, 1, 1.1, 2]),
    resize(normal(1, 1, 4, 4, dtype="f2"), [1.0, 1, 3, 3]),
    resize(normal(1, 2, 4, 5), None, [9, 3], axes=[3, 2]),
    resize(normal(1, 1, 10, 10), [1.0, 1, 0.7, 1.3]),
    resize(normal(4, 5), [2.0, 2], roi=normal(0), opset=11),
    resize(normal(4, 5), normal(0), [6, 6], roi=normal(0), opset=11),
]

GENERATED = ELEMENTWISE + LAYERS + LAYOUT + SPATIAL


def type_text(x):
    dtype = "bool" if x.dtype == bool else f"{x.dtype.kind}{8 * x.itemsize}"
    return f"{dtype}[{','.join(map(str, x.shape))}]"


@pytest.mark.parametrize("op", GENERATED, ids=str)
def test_against_onnxruntime(op, tmp_path):
    case = op.case(tmp_path)
    text = assert_conforms(case, tmp_path)
    for name, expected in case.outputs.items():
        assert f"%{name}: {type_text(expected)}" in text


OVERFLOWING = [
    Op("Exp", array([1, 200])),
    Op("Div", array([1, 200], "f2"), array(1e-4, "f2")),
    Op("Pow", array([1, 200]), [30.0]),
    Op("Cast", array([65520]), to=TensorProto.FLOAT16),
    Op("Cast", extremes("i8"), to=TensorProto.FLOAT16),
]


@pytest.mark.parametrize("op", OVERFLOWING, ids=str)
def test_a_result_too_large_for_its_dtype(op, tmp_path):
    assert_conforms(op.case(tmp_path), tmp_path, "overflow")


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("scale", [0.3, 1 / 3, 0.6, 1.7])
def test_rounded_coordinates_on_a_long_axis_are_no_fault(coordinates, scale, tmp_path):
    op = resize(normal(1, 1, 20, 997), [1.0, 1, 1, scale], None, coordinates)
    assert judge(op.case(tmp_path), tmp_path) == {}


DISPUTED = [
    Op("MaxPool", normal(1, 1, 12), kernel_shape=[2], strides=[4], auto_pad="SAME_UPPER"),
    Op("Conv", normal(1, 1, 8), normal(1, 1, 1), strides=[4], auto_pad="SAME_LOWER"),
    resize(normal(4, 5), [0.6, 0.6], None, "align_corners"),
]


@pytest.mark.parametrize("op", DISPUTED, ids=str)
def test_what_runtimes_disagree_on_is_not_judged(op, tmp_path):
    assert judge(op.case(tmp_path), tmp_path) == {"y0": "unchecked"}


@pytest.mark.parametrize("reduction", ["max", "min"])
def test_scatter_orders_the_largest_unsigned_integers(reduction, tmp_path):
    op = Op("ScatterND", extremes("u8"), [[0], [6]], extremes("u8")[::-6], reduction=reduction)
    assert_conforms(op.case(tmp_path), tmp_path)


def test_every_operator_has_a_case():
    passing = [name for name in RUNNABLE if not listed(EXCEPTIONS, name)]
    exercised = {op.op for op in GENERATED}.union(*(STORED_OPERATORS[name] for name in passing))
    assert SUPPORTED and SUPPORTED - exercised == set()


def first_of_each_operator():
    """From the stored cases of one node, with an output that has an element to spoil."""
    return {
        min(STORED_OPERATORS[name]): name
        for name in reversed(RUNNABLE)
        if len(STORED_OPERATORS[name]) == 1
        and not listed(EXCEPTIONS, name)
        and not re.search("empty|zero|cast", name)
    }.values()


@pytest.mark.parametrize("name", [*first_of_each_operator(), "test_cast_DOUBLE_to_FLOAT"])
def test_one_spoilt_element_is_found(name, tmp_path):
    case = stored_case(name)
    output, values = next(iter(case.outputs.items()))
    spoilt = case.outputs[output] = values.copy()
    at = np.nan_to_num(np.abs(values.astype("f8")), posinf=0).argmax()
    if values.dtype.kind == "f":
        spoilt.flat[at] *= 1 + 1000 * np.finfo(values.dtype).eps
    else:
        spoilt.flat[at] ^= True
    assert judge(case, tmp_path).get(output) in FINDINGS
    with pytest.raises(AssertionError):
        assert_runs(case, tmp_path)
