"""The pass fake-quant, run by ONNX Runtime and by irlens, against number_formats.py."""

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import normal, write_graph
from harness import irlens, refusal
from number_formats import FORMATS, assert_same_bits, dequantised
from onnx import numpy_helper
from onnx_cases import load_tensors, save_tensors


def build(folder, signature, body, weights, opset=20):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}]> g {signature} {{ {body} }}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    onnx.save(model, folder / "in.onnx")
    return folder / "in.onnx"


def quantised(model, options):
    path = model.with_name("out" + model.suffix)
    irlens("opt", model, "--passes", f"fake-quant{{{options}}}", "-o", path)
    return path


def by_irlens(path, inputs):
    given, got = path.with_name("x.safetensors"), path.with_name("y.safetensors")
    irlens("run", path, "--inputs", save_tensors(given, inputs), "--all", "-o", got)
    return load_tensors(got)


def operands_by_onnxruntime(path, inputs):
    """What each product really reads, with the optimiser on."""
    onnx.checker.check_model(path, full_check=True)
    model = onnx.load(path)
    products = [node for node in model.graph.node if node.op_type in ("MatMul", "Gemm", "Conv")]
    names = sorted({name for node in products for name in node.input})
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    values = dict(zip(names, session.run(names, inputs), strict=True))
    return {node.output[0]: [(name, values[name]) for name in node.input] for node in products}


def activations():
    x = normal(2, 6, 40) * np.logspace(-9, 5, 6, dtype="f4")[:, None]
    x[0, 0], x[0, 1], x[0, 2] = 0, np.nextafter(np.float32(0.125), 0), 1e-41
    x[0, 3, :3], x[0, 4] = [np.nan, np.inf, -np.inf], np.arange(40) / 4 - 6
    return x


@pytest.mark.parametrize("spelling", FORMATS)
def test_both_operands_get_the_formats_bits(tmp_path, spelling):
    inputs = {"x": activations(), "image": normal(1, 35, 2, 3, dtype="f2")}
    weights = {"w": normal(40, 5), "kernel": normal(4, 35, 2, 2, dtype="f2")}
    model = build(
        tmp_path,
        "(float[n,t,40] x, float16[1,35,h,3] image) => (float[n,t,5] y, float16[1,4,?,2] z)",
        "y = MatMul(x, w) z = Conv(image, kernel)",
        weights,
        opset=11 + FORMATS.index(spelling) % 11,
    )
    path = quantised(model, f"format={spelling},activations={spelling}")
    operands, ours = operands_by_onnxruntime(path, inputs), by_irlens(path, inputs)
    sources = [
        (inputs["x"], (2,)),
        (weights["w"], (0,)),
        (inputs["image"], (1,)),
        (weights["kernel"], (1, 2, 3)),
    ]
    for (name, actual), (source, axes) in zip(operands["y"] + operands["z"], sources, strict=True):
        expected = dequantised(source, spelling, axes)
        # ONNX Runtime's Where drops the sign of a zero.
        np.testing.assert_array_equal(actual, expected, name, strict=True)
        assert_same_bits(actual if name in weights else ours[name], expected, name)


@pytest.mark.parametrize("spelling", ["bf16", "e4m3", "int8:channel", "int4:7", "mxfp4", "nvfp4"])
def test_an_fx_graph_computes_with_the_rounded_operands(tmp_path, spelling):
    x, w, v = normal(3, 40), normal(5, 40), normal(40, 5)
    body = f"""input %x: f32[n,40]
        weight %w: f32[5,40] = {w.ravel().tolist()}
        weight %v: f32[40,5] = {v.ravel().tolist()}
        %a = aten.linear.default(%x, %w)
        %y = aten.addmm.default(%a, %x, %v)
        output %y"""
    path = quantised(write_graph(tmp_path, body, "fx"), f"format={spelling},activations={spelling}")
    rounded = dequantised(w, spelling).T.astype("f8") + dequantised(v, spelling, (0,))
    np.testing.assert_allclose(
        by_irlens(path, {"x": x})["y"], dequantised(x, spelling) @ rounded, atol=5e-6
    )
    assert path.read_text().count("aten.lt.Scalar") == 1  # the two products share their input


def test_only_the_chosen_products_see_a_shared_weight_rounded(tmp_path):
    w, v, x = normal(8, 8), normal(8, 9)[:, :8], normal(2, 8)
    body = """t = Transpose(w) q = MatMul(x, t) k = MatMul(x, t)
        g = Gemm<transB=1>(x, v) y = Sum(q, k, g)"""
    model = build(tmp_path, "(float[2,8] x) => (float[2,8] y)", body, {"w": w, "v": v})
    operands = operands_by_onnxruntime(quantised(model, "format=int4:channel,only={q,v}"), {"x": x})
    assert_same_bits(operands["q"][1][1], dequantised(w, "int4:channel").T, "q")
    assert_same_bits(operands["k"][1][1], w.T, "k")
    assert_same_bits(operands["g"][1][1], dequantised(v, "int4:channel"), "g")
    assert operands["g"][1][0] == "v" and {pair[0][0] for pair in operands.values()} == {"x"}


def test_a_tied_embedding_keeps_its_elements(tmp_path):
    w, x = normal(8, 8), normal(2, 8)
    body = "t = Transpose(w) e = Gather(w, ids) h = Add(e, x) y = MatMul(h, t)"
    model = build(tmp_path, "(float[2,8] x) => (float[2,8] y)", body, {"w": w, "ids": np.arange(2)})
    path = quantised(model, "format=int4:channel")
    (_, h), (_, t) = operands_by_onnxruntime(path, {"x": x})["y"]
    assert_same_bits(h, w[:2] + x, "h")
    assert_same_bits(t, dequantised(w, "int4:channel").T, "t")
    assert len(onnx.load(path).graph.node) == 4


def test_what_is_not_done_is_said(tmp_path):
    model = build(
        tmp_path, "(float[2,8] x) => (float[2,8] y)", "y = MatMul(x, w)", {"w": normal(8, 8)}, 10
    )
    assert "names no matmul" in irlens("opt", model, "--passes=fake-quant{only=z*}").stderr
    assert "before opset 11" in irlens("opt", model, "--passes=fake-quant{activations=int8}").stderr
    assert "'int3' is not one of" in refusal("opt", model, "--passes=fake-quant{format=int3}")
