"""Models that onnxruntime.quantization made, with every value captured from ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import FINDINGS, check, irlens, verdicts
from onnx import numpy_helper
from onnx_cases import run_onnxruntime, save_tensors
from onnxruntime import quantization

from irlens import cli

TRANSFORMER = """
    (float[2,12,32] x) => (float[2,12,32] y)
    <int64[4] heads = {2, 12, 4, 8}, int64[3] merged = {2, 12, 32}, float root = {0.35}> {
        normal = LayerNormalization(x, gain)
        q = MatMul(normal, wq)  q4 = Reshape(q, heads)  qt = Transpose<perm=[0,2,1,3]>(q4)
        k = MatMul(normal, wk)  k4 = Reshape(k, heads)  kt = Transpose<perm=[0,2,3,1]>(k4)
        v = MatMul(normal, wv)  v4 = Reshape(v, heads)  vt = Transpose<perm=[0,2,1,3]>(v4)
        products = MatMul(qt, kt)  scores = Mul(products, root)  shares = Softmax<axis=-1>(scores)
        mixed = MatMul(shares, vt)  mt = Transpose<perm=[0,2,1,3]>(mixed)  m3 = Reshape(mt, merged)
        stream = Add(x, m3)
        up = MatMul(stream, w)  gate = Sigmoid(up)  gated = Mul(up, gate)
        down = MatMul(gated, wd)  y = Add(stream, down)
    }"""
CONVNET = """
    (float[2,3,16,16] x) => (float[2,10] y) {
        first = Conv<pads=[1,1,1,1]>(x, stem, bias)  active = Relu(first)
        pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(active)
        second = Conv<pads=[1,1,1,1], group=2>(pooled, w)  leaky = LeakyRelu<alpha=0.1>(second)
        stream = Add(pooled, leaky)  both = Concat<axis=1>(stream, second)
        smooth = AveragePool<kernel_shape=[3,3]>(both)  means = GlobalAveragePool(smooth)
        flat = Flatten(means)  y = Gemm<transB=1>(flat, head, offsets)
    }"""
SQUARE = (32, 32)
MODELS = {
    "transformer": (
        TRANSFORMER,
        {"gain": (32,), "wq": SQUARE, "wk": SQUARE, "wv": SQUARE, "w": (32, 64), "wd": (64, 32)},
    ),
    "convnet": (
        CONVNET,
        {"stem": (8, 3, 3, 3), "bias": (8,), "w": (8, 4, 3, 3), "head": (10, 16), "offsets": (10,)},
    ),
}
FORMS = {"dynamic": "DynamicQuantizeLinear", "QDQ": "DequantizeLinear", "QOperator": "QLinearAdd"}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x}])

    def get_next(self):
        return next(self.batches, None)


def quantised(name, form, folder):
    """The model and its input. Weights of 7 bits cannot saturate a kernel for x86 without VNNI."""
    text, shapes = MODELS[name]
    random = np.random.default_rng(1)
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {name} {text}')
    for weight, shape in shapes.items():
        values = random.normal(weight == "gain", 0.2, shape).astype("f4")
        model.graph.initializer.append(numpy_helper.from_array(values, weight))
    for node in model.graph.node:
        node.name = node.output[0]
    sizes = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    x = random.standard_normal(sizes, "f4")
    paths = folder / "float.onnx", folder / "model.onnx"
    onnx.save(model, paths[0])
    if form == "dynamic":
        quantization.quantize_dynamic(*paths, reduce_range=True)
    else:
        quantization.quantize_static(
            *paths,
            Calibration(x),
            quantization.QuantFormat[form],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    return onnx.load(paths[1]), x


def capture(model, x):
    every = onnx.ModelProto()
    every.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name != "y"]
    every.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return {"x": x} | run_onnxruntime(every, {"x": x})


def judged(tensors, folder):
    return verdicts(check(folder / "model.onnx", save_tensors(folder / "all.safetensors", tensors)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", MODELS)
def test_a_quantised_model(name, form, tmp_path):
    model, x = quantised(name, form, tmp_path)
    assert FORMS[form] in {node.op_type for node in model.graph.node}
    healthy = capture(model, x)
    assert judged(healthy, tmp_path) == {}
    floats = {name: value for name, value in healthy.items() if value.dtype.kind == "f"}
    assert not set(judged(floats, tmp_path).values()) & set(FINDINGS)

    for parameter, spoil in [("w_zero_point", lambda v: v + 1), ("w_scale", lambda v: v * 1.01)]:
        faulty = onnx.ModelProto()
        faulty.CopyFrom(model)
        (weight,) = (w for w in faulty.graph.initializer if w.name == parameter)
        weight.CopyFrom(
            numpy_helper.from_array(np.asarray(spoil(numpy_helper.to_array(weight))), parameter)
        )
        (user,) = (node.output[0] for node in model.graph.node if parameter in node.input)
        found = judged(capture(faulty, x), tmp_path)
        assert found.keys() == {user} and found[user] in FINDINGS


@pytest.mark.parametrize("form", FORMS)
def test_our_own_capture_of_a_quantised_model_is_clean_with_its_fusions(form, tmp_path):
    _, x = quantised("transformer", form, tmp_path)
    inputs, run = save_tensors(tmp_path / "x.safetensors", {"x": x}), tmp_path / "run"
    assert cli.main([str(tmp_path / "model.onnx"), "--inputs", str(inputs), "-o", str(run)]) == 0
    irlens("check", run, status=0)
