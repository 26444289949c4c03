"""Elementwise operators on symbolic sizes, and at their ties."""

import numpy as np
import onnx
import pytest
from harness import check, irlens, refusal, verdicts
from onnx import TensorProto, helper, numpy_helper
from onnx_cases import Op, declare, make_model, run_onnxruntime, save_tensors
from onnx_checks import run_arguments
from onnx_operands import array, normal


def write_model(folder, steps, inputs, constants):
    """A step is an operator, its result, its operands, and maybe its attributes."""
    nodes = [
        helper.make_node(op, operands.split(), [result], **dict(*attributes))
        for op, result, operands, *attributes in steps
    ]
    weights = [numpy_helper.from_array(np.array(x), name) for name, x in constants.items()]
    model = make_model(nodes, inputs, ["y"], weights)
    onnx.save(model, folder / "model.onnx")
    return model


def unless(comparison, operands):
    return [(comparison, "holds", operands), ("Where", "target", "holds one sizes")]


@pytest.mark.parametrize(
    "steps, k, shape",
    [
        (unless("Equal", "sizes k"), [-1, -1, -1], "n,m,6"),
        (unless("Equal", "sizes k"), [-1, 4, 6], "n,?,1"),
        (unless("Equal", "sizes sizes"), [0], "1,1,1"),
        (unless("Less", "sizes k"), [0, 2, 7], "n,?,1"),
        (unless("GreaterOrEqual", "sizes k"), [0, -3, 7], "1,1,6"),
        ([("Add", "more", "sizes k"), *unless("Greater", "more sizes")], [1, 0, -1], "1,m,6"),
        ([("Max", "target", "sizes k")], [0, 5, 9], "n,Max(5,m),9"),
        ([("Min", "target", "sizes k")], [0, 5, 9], "0,Min(5,m),6"),
        ([("Mod", "target", "sizes k")], [1, 5, 4], "0,mod(m,5),2"),
        ([("Mul", "more", "sizes k"), ("Mod", "target", "more k", {"fmod": 1})], [3], "0,0,0"),
    ],
)
def test_sizes_stay_symbolic(steps, k, shape, tmp_path):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", "m", 6])
    steps = [("Shape", "sizes", "x"), *steps, ("Expand", "y", "one target")]
    write_model(tmp_path, steps, [x], {"k": k, "one": 1})
    text = irlens("opt", tmp_path / "model.onnx", "--passes", "infer-shapes").stdout
    assert f"%y: i64[{shape}]" in text


# x / 3 is 1 within its noise at the first element, and nowhere near a boundary at the others.
THIRDS = ("Div", "q", "x three")
X = array([3] + [4, 5, 7, 8] * 50)
CONSTANTS = {"one": array(1), "three": array(3), "zero": array(0)}
EITHER_WAY = ("GreaterOrEqual", "tie", "q one")


@pytest.mark.parametrize(
    "steps, other_outcome, verdict",
    [
        ([("Floor", "y", "q")], 0, None),
        ([("Floor", "y", "q")], 3, "wrong"),
        ([("Mod", "y", "q one", {"fmod": 1})], 1 - 2**-24, None),
        ([("Mod", "y", "q three", {"fmod": 1})], 2, "wrong"),
        ([("ThresholdedRelu", "y", "q")], 1, None),
        ([EITHER_WAY, ("Greater", "sure", "x zero"), ("And", "y", "tie sure")], False, None),
        ([EITHER_WAY, ("Greater", "sure", "x zero"), ("Or", "y", "tie sure")], False, "wrong"),
    ],
)
def test_only_a_tie_may_fall_the_other_way(steps, other_outcome, verdict, tmp_path):
    model = write_model(tmp_path, [THIRDS, *steps], [declare("x", X)], CONSTANTS)
    y = run_onnxruntime(model, {"x": X})["y"]
    y[0] = other_outcome
    capture = save_tensors(tmp_path / "all.safetensors", {"x": X, "y": y})
    assert verdicts(check(tmp_path / "model.onnx", capture)).get("y") == verdict


@pytest.mark.parametrize("op", ["Asin", "Acos", "Acosh"])
def test_a_vertical_slope_leaves_a_budget(op, tmp_path):
    x = array([3] + [4 if op == "Acosh" else 1] * 9)
    model = write_model(tmp_path, [THIRDS, (op, "y", "q")], [declare("x", x)], CONSTANTS)
    capture = save_tensors(
        tmp_path / "all.safetensors", {"x": x} | run_onnxruntime(model, {"x": x})
    )
    assert verdicts(check(tmp_path / "model.onnx", capture)) == {}


@pytest.mark.parametrize(
    "op, words",
    [
        (Op("BitCast", normal(2), to=TensorProto.INT64, opset=26), "differ in width"),
        (Op("BitShift", normal(2), normal(2), direction="LEFT"), "must be integers"),
        (Op("BitShift", array([1], "u1"), array([1], "u1")), "lacks its 'direction'"),
        (Op("PRelu", normal(2, 3), normal(2)), "broadcast"),
        (Op("Acosh", array([1], "i4")), "floating-point"),
        (Op("Mean"), "no operand"),
    ],
    ids=str,
)
def test_bad_operands_are_refused(op, words, tmp_path):
    _, inputs = op.write(tmp_path)
    assert words in refusal(*run_arguments(tmp_path / "model.onnx", inputs, tmp_path))
