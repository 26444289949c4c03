"""A value's threshold, the chance of a false alarm, and the margin that healthy values keep."""

import json
import math

import numpy as np
import pytest
from graphs import F32, normal, write_graph, write_tensors
from harness import check, irlens

SMALL, LARGE = 1000, 1 << 20


def threshold(elements):
    return max(8, math.sqrt(2 * math.log(2 * elements / 1e-9)))


def narrowed(folder, elements, scores, last=1.5):
    """A cast whose first elements have these scores. Its budget is one rounding."""
    sigma = 1.5 * 2.0**-24 / math.sqrt(3)
    x = np.full(elements, 1.5)
    x[: len(scores)] += np.array(scores) * sigma
    body = f"input %x: f64[{elements}]  %y = onnx.Cast(%x, to=1)  output %y"
    tensors = {"x": x, "y": np.full(elements, 1.5, F32)}
    tensors["y"][-1] = last
    return write_graph(folder, body), write_tensors(folder, tensors)


@pytest.mark.parametrize(
    "elements, score, status", [(SMALL, 7.9, 0), (SMALL, 8.1, 1), (LARGE, 8.3, 0), (LARGE, 8.5, 1)]
)
def test_the_threshold_follows_from_the_number_of_elements(elements, score, status, tmp_path):
    value = check(*narrowed(tmp_path, elements, [score]), status=status)["values"]["y"]
    assert value["threshold"] == pytest.approx(threshold(elements), rel=1e-3)
    assert value["score"] == pytest.approx(score, rel=1e-3)


def test_a_finding_is_told_by_its_own_threshold(tmp_path):
    text = irlens("check", *narrowed(tmp_path, LARGE, [8.3, -8.3], last=2), status=1).stdout
    assert "1 of 1,048,576 elements is off" in text and "right but for 1 element" in text
    assert f"+/- {threshold(LARGE) * 1.5 * 2.0**-24 / math.sqrt(3):.2g}" in text


@pytest.mark.parametrize("elements", [SMALL, LARGE])
def test_the_report_has_the_chance_of_a_false_alarm_and_the_tail(elements, tmp_path):
    report = check(*narrowed(tmp_path, elements, [2.9, -3.1, 3.9, 4.1, -5.5, 6.5, 7]), status=0)
    chance = 2 * elements * math.exp(-(threshold(elements) ** 2) / 2)
    assert report["false_alarm_chance"] == pytest.approx(chance, rel=1e-2) and chance < 1.01e-9
    assert report["tail"] == {"elements": elements, "beyond": {"3": 6, "4": 4, "5": 3, "6": 2}}


def test_a_region_of_two_graphs_has_a_threshold(tmp_path):
    def graph(name, step):
        (tmp_path / name).mkdir()
        return write_graph(tmp_path / name, f"input %x: f32[{LARGE}]  %y = {step}  output %y")

    graphs = graph("a", "onnx.Add(%x, %x)"), graph("b", "onnx.Sum(%x, %x)")
    done = irlens("diff", "--numeric", "--format=json", *graphs, status=None)
    (region,) = json.loads(done.stdout)["numeric"]["regions"]
    assert region["threshold"] == pytest.approx(threshold(LARGE), rel=1e-3)


def in_order(a, b):
    """As a plain kernel adds its terms."""
    total = np.zeros((len(a), b.shape[1]), F32)
    for column, row in zip(a.T, b, strict=True):
        total += np.outer(column, row)
    return total


@pytest.mark.parametrize("scale, status", [(1, 0), (1.001, 1)])
def test_a_sum_that_rises_and_falls_keeps_its_margin(scale, status, tmp_path):
    """As attention does, over a picture whose upper and lower halves have opposite values."""
    weights = 1 + normal(64, 200) / 4
    values = normal(200, 64) + np.repeat([[0.45], [-0.45]], 100, axis=0).astype(F32)
    exact = weights.astype(float) @ values
    squares = weights.astype(float) ** 2 @ values**2 + exact**2
    y = in_order(weights, values)
    in_any_order = np.abs(y - exact) / np.sqrt(2.0**-48 * 200 * squares / 6)
    assert 6 < in_any_order.max() < 8
    body = "input %w: f32[64,200]  input %v: f32[200,64]  %y = onnx.MatMul(%w, %v)  output %y"
    tensors = {"w": weights, "v": values, "y": y * F32(scale)}
    report = check(write_graph(tmp_path, body), write_tensors(tmp_path, tensors), status=status)
    assert status or report["values"]["y"]["score"] < 3
