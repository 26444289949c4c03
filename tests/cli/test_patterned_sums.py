"""Correct kernels on data whose patterns make errors add up, and faults on the same data."""

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from graphs import F32, write_graph, write_tensors
from harness import FINDINGS, check


def draw(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(F32)


@pytest.fixture
def judge(tmp_path):
    def run(nodes, inputs, y, *flags, version=20):
        declared = "  ".join(f"input %{k}: f32{list(v.shape)}" for k, v in inputs.items())
        graph = write_graph(tmp_path, f"{declared}  {nodes}  output %y", version=version)
        return check(graph, write_tensors(tmp_path, inputs | {"y": y}), *flags)["values"]["y"]

    return run


def has_margin(value):
    return value["verdict"] == "ok" and value["score"] < 0.75 * value["threshold"]


def added_in_turn(terms):
    """Along the last axis, in f32."""
    return np.add.accumulate(terms, axis=-1, dtype=F32)[..., -1]


def in_lanes(terms, lanes):
    split = terms.reshape(*terms.shape[:-1], -1, lanes)
    return added_in_turn(added_in_turn(split.swapaxes(-1, -2)))


def alternating(rows, depth):
    return (1 - np.arange(depth) % 2 * 2).astype(F32) + draw(0, rows, depth) / 10


@pytest.mark.parametrize("lanes", [2, 4, 8])
def test_each_lane_may_take_the_terms_of_one_sign(lanes, judge):
    w, x = alternating(512, 4096), 1 + draw(1, 4096) / 10
    value = judge("%y = onnx.MatMul(%w, %x)", {"w": w, "x": x}, in_lanes(w * x, lanes))
    assert has_margin(value) and value["terms"] == ["any_order"]


def test_so_may_the_lanes_of_a_plain_sum(judge):
    x = alternating(512, 4096)
    nodes, y = "%y = onnx.ReduceSum(%x, axes=[1], keepdims=0)", in_lanes(x, 4)
    value = judge(nodes, {"x": x}, y, version=11)
    assert has_margin(value) and value["terms"] == ["any_order"]
    assert judge(nodes, {"x": x}, y - x[:, -1], version=11)["verdict"] == "wrong"


def test_a_convolution_may_take_one_tap_of_every_channel_before_the_next(judge):
    x = 1 + draw(0, 1, 128, 12, 12) / 5
    w = np.array([[1], [0], [-1]], F32) + draw(1, 16, 128, 3, 3) / 5
    windows = np.lib.stride_tricks.sliding_window_view(x[0], (3, 3), axis=(1, 2))
    terms = np.einsum("cyxij,ocij->oyxijc", windows, w).reshape(1, 16, 10, 10, -1)
    nodes, inputs = "%y = onnx.Conv(%x, %w)", {"x": x, "w": w}
    value = judge(nodes, inputs, added_in_turn(terms))
    assert has_margin(value) and value["terms"] == ["any_order"]
    assert judge(nodes, inputs, added_in_turn(terms[..., :-1]))["verdict"] == "wrong"


def test_an_error_that_no_order_makes_is_a_finding_though_the_term_would_hold_it(judge):
    x, w = draw(0, 32, 1024), draw(1, 1024, 32)
    worst_order = 2.0**-24 * np.sqrt(1024) * (np.abs(x) @ np.abs(w)) / 6
    y = x.astype(float) @ w + 4 * worst_order * np.sign(draw(2, 32, 32))
    value = judge("%y = onnx.MatMul(%x, %w)", {"x": x, "w": w}, y.astype(F32))
    assert value["verdict"] in FINDINGS


def flat_patches():
    """A vision transformer's first layer, on a picture of plain squares."""
    x = np.kron(draw(0, 1, 3, 8, 8), np.ones((16, 16), F32))
    # Filters that answer to hue, and not to brightness.
    w = np.array([1, -2, 1], F32)[:, None, None] + draw(1, 24, 3, 16, 16) / 4
    return x / 20 + 1, w


def cut_to_tf32(x):
    return (x.view(np.uint32) & np.uint32(0xFFFFE000)).view(F32)


NARROWINGS = {
    "bf16": lambda x: x.astype(ml_dtypes.bfloat16).astype(F32),
    "f16": lambda x: x.astype(np.float16).astype(F32),
    "tf32": lambda x: cut_to_tf32((x.view(np.uint32) + np.uint32(0x1000)).view(F32)),
}


@pytest.mark.parametrize("precision", NARROWINGS)
def test_the_pixels_of_a_flat_patch_share_one_rounding(precision, judge):
    (x, w), narrow = flat_patches(), NARROWINGS[precision]
    nodes, flag = "%y = onnx.Conv(%x, %w, strides=[16, 16])", f"--precision={precision}"

    def convolved(x):
        operands = (torch.from_numpy(narrow(operand)).double() for operand in (x, w))
        return F.conv2d(*operands, stride=16).float().numpy()

    assert has_margin(judge(nodes, {"x": x, "w": w}, convolved(x), flag))
    assert judge(nodes, {"x": x, "w": w}, convolved(x)[..., ::-1], flag)["verdict"] == "wrong"
    # Pixels that the narrow format holds have no error to share.
    assert judge(nodes, {"x": narrow(x), "w": w}, convolved(x * F32(1.1)), flag)["verdict"] != "ok"


def with_a_sink(queries=1024, keys=128):
    """The first key takes most of each row and has next to no value. The others agree."""
    q, k = 2.4 + draw(0, 1, 1, queries, 64), draw(1, 1, 1, keys, 64) / 10
    v = 1 + draw(2, 1, 1, keys, 64) / 2
    q[..., 0], k[..., 0] = 40, 8
    k[:, :, 0, 0] += 1.7
    v[:, :, 0] = draw(3, 64) / 100
    return {"q": q, "k": k, "v": v}


ATTENTIONS = {
    "fused": "%y = onnx.Attention(%q, %k, %v)",
    "spelled out": """%eighth = onnx.Constant(value_float=0.125)
        %t = onnx.Transpose(%k, perm=[0, 1, 3, 2])  %s = onnx.MatMul(%q, %t)
        %l = onnx.Mul(%s, %eighth)  %p = onnx.Softmax(%l)  %y = onnx.MatMul(%p, %v)""",
}


@pytest.mark.parametrize("form", ATTENTIONS)
def test_the_error_of_a_sink_scales_all_other_weights_alike(form, judge):
    inputs = with_a_sink()
    q, k, v = inputs.values()
    logits = added_in_turn(q[..., None, :] * k[:, :, None]) / 8
    y = torch.from_numpy(logits).softmax(-1).numpy() @ v
    assert has_margin(judge(ATTENTIONS[form], inputs, y, version=23))
    assert judge(ATTENTIONS[form], inputs, y * F32(1.002), version=23)["verdict"] == "wrong"
