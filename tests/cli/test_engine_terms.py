"""What only one engine does wrong is clean from that engine, and widens no other's budget."""

import numpy as np
import pytest
from graphs import F16, F32, normal, write_graph, write_tensors
from harness import check
from healthy_runs import OnnxRun
from safetensors.numpy import save_file


def through_f16(y):
    return y.astype(F16).astype(F32)


def with_noise(share):
    return lambda y: y + normal(*y.shape) * F32(share * y.std())


@pytest.mark.parametrize(
    "body, shape",
    [
        ("y = DFT(x)", (2, 4099, 2)),
        ("y = DFT<inverse=1>(x)", (2, 1200, 2)),
        ("y = STFT(x, hop, window)", (1, 1600, 1)),
    ],
)
def test_a_rounded_chirp_is_clean_and_no_other_error_of_its_size(tmp_path, body, shape):
    weights = {"hop": 160, "window": np.hanning(400).astype(F32)}
    run = OnnxRun(tmp_path, body, weights, x=normal(*shape))
    assert run.last(status=0)["resolution"] < 1e-4
    run.report(spoil=through_f16, status=1)
    run.report(spoil=with_noise(1e-4), status=1)


def test_a_range_is_right_by_adding_steps_or_by_multiplying(tmp_path):
    ends = {"start": 0.5, "end": 2000.55, "step": 0.1}
    run = OnnxRun(
        tmp_path, "y = Range(start, end, step)", **{k: np.array(v, F32) for k, v in ends.items()}
    )
    multiplied = F32(0.5) + np.arange(20001, dtype=F32) * F32(0.1)
    assert np.abs(run.values["y"] / multiplied - 1).max() > 1e-4
    run.report(status=0)
    run.report(spoil=lambda _: multiplied, status=0)
    run.report(spoil=lambda _: multiplied * F32(1.00002), status=1)


def test_a_total_that_slides_along_the_channels_must_look_so_or_be_named(tmp_path):
    x = normal(1, 64, 8, 8)
    x[:, 2] = 1000
    run = OnnxRun(tmp_path, "y = LRN<size=5, alpha=0.01>(x)", x=x)
    run.report(status=0)

    squares = np.pad(x.astype("f8") ** 2, [(0, 0), (2, 2), (0, 0), (0, 0)])
    y = (x * (1 + 0.002 * sum(squares[:, i : i + 64] for i in range(5))) ** -0.75).astype(F32)
    y[:, 8:] *= F32(1.0001)
    assert run.last(spoil=lambda _: y)["verdict"] in ("wrong", "imprecise")
    named = tmp_path / "named.safetensors"
    save_file({"x": x, "y": y}, named, {"framework": "onnxruntime"})
    check(run.model, named, status=0)


def test_a_partial_product_in_16_bits_is_imprecise_unless_the_engine_is_pytorch(tmp_path):
    x, y = (1 + np.abs(normal(256, 1000)) / 2000).astype(F16), np.ones(1000, F16)
    x[x > 1.001] = 1
    x[0] = 1 + np.abs(normal(1000)) / 4
    for factor in x:
        y *= factor
    body = "input %x: f16[256,1000]  %y = aten.prod.dim_int(%x, 0)  output %y"
    model = write_graph(tmp_path, body, "fx")
    check(model, write_tensors(tmp_path, {"x": x, "y": y}), status=0)
    named = tmp_path / "named.safetensors"
    save_file({"x": x, "y": y}, named, {"framework": "another"})
    found = check(model, named, status=1)["values"]["y"]
    assert found["verdict"] == "imprecise" and "Accumulate in f32" in found["cause"]["text"]


def test_a_variance_in_one_pass_hides_no_other_error(tmp_path):
    x, gain = normal(64, 768) + F32(30), np.ones(768, F32)
    run = OnnxRun(tmp_path, "y = LayerNormalization(x, gain)", {"gain": gain}, x=x)
    run.report(status=0)
    wide = x.astype("f8")
    centred = wide - wide.mean(-1, keepdims=True)
    right = (centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5)).astype(F32)
    run.report(spoil=lambda _: right, status=0)
    run.report(spoil=lambda _: through_f16(right), status=1)
    run.report(spoil=lambda _: right * F32(1.002), status=1)


@pytest.mark.parametrize("levels, status", [(255, 0), (254, 0), (253, 1)])
def test_a_fused_softmax_may_be_quantised_by_the_whole_part_of_its_levels(tmp_path, levels, status):
    grid = {"scale": F32(1 / 255), "zero": np.uint8(0)}
    body = "p = Softmax(x)  y = QuantizeLinear(p, scale, zero)"
    run = OnnxRun(tmp_path, body, grid, x=2 * normal(64, 16))
    codes = np.rint(run.values["p"] * levels).astype(np.uint8)
    run.report(spoil=lambda _: codes, status=status)
    run.report(dense=True, spoil=lambda _: codes, status=int(levels != 255))
