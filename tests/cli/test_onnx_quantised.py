"""What is discrete about casts and quantisation, with the dtypes that NumPy lacks."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import FINDINGS, irlens, refusal
from onnx import TensorProto, helper, numpy_helper
from onnx_cases import Case, Op, declare, make_model, run_onnxruntime
from onnx_checks import assert_conforms, assert_runs, judge, run_arguments
from onnx_families.quantised import codes, grid, microsoft, n_bits, operand, scales, weight
from onnx_operands import array, normal

E4M3, E8M0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
SMALL_FLOATS = [
    E4M3,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
    ml_dtypes.float4_e2m1fn,
]


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def finds(case, folder):
    return judge(case, folder).get("y0") in FINDINGS


@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_a_cast_to_a_small_float_has_one_answer(dtype, tmp_path):
    values = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype="u1").view(dtype).astype("f4")
    values = np.unique(values[np.isfinite(values)])
    halves = (values[1:] + values[:-1]) / 2
    x = np.concatenate([halves, np.nextafter(halves, 1e9), np.nextafter(halves, -1e9), values])
    case = Op("Cast", x, to=code_of(dtype), opset=24).giving(x.astype(dtype)).case(tmp_path)
    assert_conforms(case, tmp_path)
    case.outputs["y0"][0] = values[0] + values[1] - float(case.outputs["y0"][0])
    assert finds(case, tmp_path)


def test_a_double_may_go_by_way_of_f32(tmp_path):
    x = array([1.0625 + 1e-12, 1.0625, *range(2, 9)], "f8")
    for first_two, found in [((1.125, 1), False), ((1, 1), False), ((1, 1.125), True)]:
        op = Op("Cast", x, to=code_of(E4M3)).giving(array([*first_two, *x[2:]], E4M3))
        assert finds(op.case(tmp_path), tmp_path) == found


POWERS = [
    ("up", 1, [1, 2, 2, 2, 2**-127, 2**127]),
    ("down", 1, [1, 1, 1, 1, 2**-127, 2**127]),
    ("nearest", 1, [1, 1, 2, 2, 2**-127, 2**127]),
    ("nearest", 0, [1, 1, 2, 2, np.nan, np.nan]),
]


@pytest.mark.parametrize(("mode", "saturate", "expected"), POWERS)
def test_a_cast_to_a_power_of_two(mode, saturate, expected, tmp_path):
    x = array([1, 1 + 2**-23, 1.5, 2 - 2**-23, 0, np.inf])
    op = Op("Cast", x, to=code_of(E8M0), round_mode=mode, saturate=saturate, opset=24)
    assert_conforms(op.giving(array(expected, "f8").astype(E8M0)).case(tmp_path), tmp_path)


@pytest.mark.parametrize(("opset", "expected"), [(23, np.nan), (24, 240)])
def test_infinity_saturates_by_its_opset(opset, expected, tmp_path):
    dtype = ml_dtypes.float8_e4m3fnuz
    op = Op("Cast", array([np.inf, 1e9]), to=code_of(dtype), opset=opset)
    assert_conforms(op.giving(array([expected, 240], dtype)).case(tmp_path), tmp_path)


def test_sizes_stay_symbolic_through_a_cast(tmp_path):
    nodes = [
        helper.make_node("Shape", ["x"], ["wide"]),
        helper.make_node("Cast", ["wide"], ["narrow"], to=TensorProto.INT32),
        helper.make_node("Cast", ["narrow"], ["again"], to=TensorProto.INT64),
        helper.make_node("Expand", ["one", "again"], ["y"]),
    ]
    inputs = [helper.make_tensor_value_info("x", 1, ["batch", 3]), declare("one", array(1))]
    onnx.save(make_model(nodes, inputs), tmp_path / "model.onnx")
    text = irlens("opt", tmp_path / "model.onnx", "--passes", "infer-shapes").stdout
    assert "%y: f32[batch,3]" in text


@pytest.mark.parametrize(
    ("first_two", "found"), [((2, 3), False), ((3, 3), False), ((4, 3), True), ((2, 2), True)]
)
def test_only_a_half_may_round_either_way(first_two, found, tmp_path):
    op = Op("QuantizeLinear", array([0.25, 0.25001, 0.1, 99]), array(0.1))
    case = op.giving(array([*first_two, 1, 255], "u1")).case(tmp_path)
    assert judge(case, tmp_path) == ({"y0": "wrong"} if found else {})


def test_a_division_in_either_precision_is_ok(tmp_path):
    x, scale = normal(4000, dtype="f2"), scales(dtype="f2")
    op = Op("QuantizeLinear", x, scale, array(0, "i1"))
    for quotient in (x.astype("f4") / scale, x * (1 / scale), x / scale):
        case = op.giving(np.rint(quotient).clip(-128, 127).astype("i1")).case(tmp_path)
        assert judge(case, tmp_path) == {}
    assert_runs(case, tmp_path)


def test_the_attributes_that_name_dtypes(tmp_path):
    x, scale = normal(500), scales(around=0.1)
    halves = x.astype("f2") / scale.astype("f2")
    by_two = array([0.25, 8], "f4").astype(E8M0)
    for op in [
        Op("QuantizeLinear", x, scale, precision=10, output_dtype=5, opset=23).giving(
            np.rint(halves).astype("i2")
        ),
        Op(
            "QuantizeLinear", array([1, 900]), array(2 / 3), output_dtype=code_of(E4M3), saturate=0
        ).giving(array([1.5, np.nan], E4M3)),
        Op(
            "DequantizeLinear", array([3, -5], "i1"), by_two, axis=0, output_dtype=10, opset=24
        ).giving(array([0.75, -40], "f2")),
    ]:
        assert_conforms(op.case(tmp_path), tmp_path)


def test_a_product_of_small_floats(tmp_path):
    a, b, one, zero = (
        normal(6, 20).astype(E4M3),
        normal(20, 5).astype(E4M3),
        array(1),
        array(0, E4M3),
    )
    op = Op("QLinearMatMul", a, one, zero, b, one, zero, array(0.3), zero)
    expected = (a.astype("f8") @ b.astype("f8") / 0.3).astype(E4M3)
    assert_conforms(op.giving(expected).case(tmp_path), tmp_path)


def test_ties_inside_a_span_are_noise(tmp_path):
    """All of a row's ties fall one way here, and the weights have one sign."""
    x, scale, w = normal(8, 64), array(0.05), np.abs(normal(64, 4))
    x[:, :6] = 0.125
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale"], ["q"], output_dtype=TensorProto.INT8),
        helper.make_node("DequantizeLinear", ["q", "scale"], ["back"]),
        helper.make_node("MatMul", ["back", "w"], ["y0"]),
    ]
    inputs = {"x": x, "scale": scale, "w": w}
    onnx.save(
        make_model(nodes, [declare(*item) for item in inputs.items()], ["y0"]), tmp_path / "m.onnx"
    )
    for nudge, expected in [(1e-5, {}), (-1e-5, {}), (0.5, {"y0": "wrong"})]:
        y = (np.rint(x / scale + nudge) * scale) @ w
        assert judge(Case(tmp_path / "m.onnx", inputs, {"y0": y}), tmp_path) == expected


def with_weights(op, folder):
    """All but the first input become weights, which ONNX Runtime packs for its fast kernels."""
    model, inputs = op.write(folder)
    kept = "x1" if op.op == "GatherBlockQuantized" else "x0"
    for name in inputs.keys() - {kept}:
        model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    model.graph.ClearField("input")
    model.graph.input.append(declare(kept, inputs[kept]))
    onnx.save(model, folder / "model.onnx")
    return Case(folder / "model.onnx", inputs, run_onnxruntime(model, inputs))


@pytest.mark.parametrize("rows", [(1,), (2, 9)])
@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_packed_weights(bits, level, rows, tmp_path):
    op = n_bits(bits, "packed", depth=2048, rows=rows, accuracy_level=level, bias=normal(10))
    op.operands[0][..., :1024] += 2
    case = with_weights(op, tmp_path)
    assert judge(case, tmp_path) == {}
    y = case.outputs["y0"]
    y.flat[3] += y.std() * (0.1 if level else 0.001)
    assert finds(case, tmp_path)


def test_eight_bit_activations_need_their_accuracy_level(tmp_path):
    op = n_bits(4, depth=256)
    case = with_weights(op, tmp_path)
    blocks = op.operands[0].reshape(-1, 32)
    step = np.abs(blocks).max(1, keepdims=True) / 127
    model = onnx.load(case.model)
    rounded = (np.rint(blocks / step) * step).reshape(op.operands[0].shape)
    case.outputs = run_onnxruntime(model, {"x0": rounded})
    assert finds(case, tmp_path)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("along", "blocked"), [(0, 1), (1, 1), (-1, 1)])
def test_gathering_codes_of_four_bits(dtype, along, blocked, tmp_path):
    data, zeros = (codes(3, size, 4).astype(dtype) for size in (40, 3))
    indices = array([[2, -1], [0, 1]], "i4")
    for given in (None, zeros):
        op = microsoft(
            "GatherBlockQuantized",
            data,
            indices,
            scales(3, 3, 4),
            given,
            gather_axis=along,
            quantize_axis=blocked,
            block_size=16,
        )
        assert_conforms(with_weights(op, tmp_path), tmp_path)


def changed(op, **attributes):
    op.attributes |= attributes
    return op


BAD = [
    (Op("QuantizeLinear", normal(2, 3), *grid(2)), "a vector along axis 1"),
    (Op("QuantizeLinear", normal(3), *grid(3)), "no axis 1"),
    (Op("QuantizeLinear", normal(2, 8), *grid(2, 3), block_size=4), "one entry for each block"),
    (Op("QuantizeLinear", normal(2, 8), *grid(2, 3), block_size=-4), "must be positive"),
    (Op("QuantizeLinear", normal(2), *grid(), output_dtype=3), "not that of its zero point"),
    (Op("QuantizeLinear", normal(2), scales(), output_dtype=1), "nothing is quantised to f32"),
    (Op("DequantizeLinear", codes(2), None), "lacks its 'x_scale'"),
    (Op("DynamicQuantizeLinear", codes(2), outputs=3), "must be floating-point"),
    (Op("MatMulInteger", normal(2, 2), codes(2, 2)), "must be integers"),
    (Op("ConvInteger", codes(1, 3, 4), codes(2, 2, 1)), "do not fit"),
    (microsoft("QLinearConcat", *grid(), codes(2), axis=0), "for each part"),
    (microsoft("QGemm", *operand(4), *weight(4, 2)), "must be matrices"),
    (changed(n_bits(4), bits=3), "3 bits are not supported"),
    (changed(n_bits(4), block_size=0), "not positive"),
    (changed(n_bits(4), block_size=16), "one entry for each block"),
    (changed(n_bits(4), N=7), "cannot be reshaped"),
    (n_bits(4, g_idx=np.full(72, 3, "i4")), "an index is outside"),
    (microsoft("GatherBlockQuantized", codes(2, 8), [2], scales(2, 1)), "an index is outside"),
]


@pytest.mark.parametrize(("op", "words"), BAD, ids=str)
def test_bad_operands(op, words, tmp_path):
    _, inputs = op.write(tmp_path)
    assert words in refusal(*run_arguments(tmp_path / "model.onnx", inputs, tmp_path))
