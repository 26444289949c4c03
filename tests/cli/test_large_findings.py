"""A large finding is confirmed and explained on a sample, which must change no answer."""

import numpy as np
import pytest
from faulty_kernels import BF16, attend, layer_norm
from graphs import normal, write_graph, write_tensors
from harness import check, irlens, verdicts

ROWS, DEPTH, WIDTH = 256, 96, 1024  # of which a sample is 16 rows by 512 columns
LINEAR = f"""input %x: f32[{ROWS},{DEPTH}] input %w: f32[{DEPTH},{WIDTH}] input %b: f32[{WIDTH}]
    %t = onnx.Tanh(%x) %y = onnx.Gemm(%t, %w, %b) output %y"""


@pytest.fixture
def finding(tmp_path):
    def judge(body, tensors):
        files = write_graph(tmp_path, body, version=23), write_tensors(tmp_path, tensors)
        report = check(*files, status=1)
        assert list(verdicts(report)) == ["y"]
        return report["values"]["y"]

    return judge


@pytest.fixture
def linear():
    v = {"x": normal(ROWS, DEPTH), "w": normal(DEPTH, WIDTH), "b": normal(WIDTH)}
    return v | {"y": np.tanh(v["x"]) @ v["w"] + v["b"]}


@pytest.mark.parametrize(
    "lost, says",
    [(slice(88, None), "stops after 88 of its 96"), (slice(32, 48), "lacks the terms [32:48]")],
)
def test_lost_terms_are_counted(finding, linear, lost, says):
    linear["y"] -= np.tanh(linear["x"])[:, lost] @ linear["w"][lost]
    assert says in finding(LINEAR, linear)["cause"]["text"]


def test_a_cause_that_fits_only_the_sample_is_not_named(finding, linear):
    linear["b"][768] = 9  # so the worst element is in the middle of the faulty half
    linear["y"] = np.tanh(linear["x"]) @ linear["w"]
    linear["y"][:, :512] += linear["b"][:512]
    found = finding(LINEAR, linear)
    assert found["cause"] is None and "512:1024" in found["pattern"]["text"]


def test_one_wrong_element_is_in_the_sample(finding, linear):
    linear["y"][-1, 3] = 0
    found = finding(LINEAR, linear)
    assert found["verdict"] == "wrong" and found["cause"]["class"] == "region"


def test_a_row_of_nans_from_nowhere_is_a_region(finding, linear):
    linear["y"][100] = np.nan
    found = finding(LINEAR, linear)
    assert found["verdict"] == "wrong" and "[100, :], which is NaN" in found["pattern"]["text"]


def test_a_narrower_dtype_is_told_from_a_fault(finding, linear):
    t, w = (x.astype(BF16).astype("f4") for x in (np.tanh(linear["x"]), linear["w"]))
    linear["y"] = (t @ w + linear["b"]).astype(BF16).astype("f4")
    found = finding(LINEAR, linear)
    assert found["verdict"] == "imprecise" and "bf16" in found["cause"]["text"]


def test_an_epsilon_is_fitted_before_a_product(finding):
    body = f"""input %x: f32[{ROWS},{DEPTH}] input %g: f32[{DEPTH}] input %w: f32[{DEPTH},{WIDTH}]
        %n = onnx.LayerNormalization(%x, %g) %y = onnx.MatMul(%n, %w) output %y"""
    v = {"x": normal(ROWS, DEPTH), "g": np.ones(DEPTH, "f4"), "w": normal(DEPTH, WIDTH)}
    cause = finding(body, v | {"y": layer_norm(v["x"], 0.01) @ v["w"]})["cause"]
    assert "epsilon is 0.01," in cause["text"] and cause["at"] == "n"


def test_a_mask_is_tried_with_all_its_keys(finding):
    body = """input %q: f32[8,8,64,64] input %k: f32[8,8,64,64] input %v: f32[8,8,64,64]
        %y = onnx.Attention(%q, %k, %v, is_causal=1) output %y"""
    q, k, v = normal(3, 8, 8, 64, 64)
    y = attend(q, k, v, np.tri(64, k=1, dtype=bool))
    assert "a key too many" in finding(body, {"q": q, "k": k, "v": v, "y": y})["cause"]["text"]


def test_a_cause_under_diff_is_sought_on_a_sample_and_holds_for_all(tmp_path):
    body = f"""input %x: f32[{ROWS},{WIDTH}] input %g: f32[{WIDTH}]
        %y = onnx.LayerNormalization(%x, %g, epsilon=EPSILON) output %y"""
    graphs = []
    for epsilon in ("0.00001", "0.01"):
        (tmp_path / epsilon).mkdir()
        graphs.append(write_graph(tmp_path / epsilon, body.replace("EPSILON", epsilon), version=23))
    assert "epsilon is 0.01," in irlens("diff", "--numeric", *graphs, status=1).stdout
