"""A value is `inherited` only if the earlier finding accounts for it."""

import numpy as np
import pytest
from graphs import F32, normal, write_graph, write_tensors
from harness import check, verdicts

X = normal(40, 64)


def judged(folder, body, tensors):
    return verdicts(check(write_graph(folder, body), write_tensors(folder, tensors), status=1))


def layers(spoil):
    """A residual stream that is not captured, and what each of five layers adds to it."""
    body, stream, tensors = "input %r0: f32[40,64]", X, {"r0": X}
    for i in range(5):
        body += f" %n{i} = onnx.Sin(%r{i}) %d{i} = onnx.Tanh(%n{i})"
        body += f" %r{i + 1} = onnx.Add(%r{i}, %d{i})"
        tensors[f"d{i}"] = spoil(f"d{i}", np.tanh(np.sin(stream)))
        stream = spoil(f"r{i + 1}", stream + tensors[f"d{i}"])
    return body + " output %r5", tensors | {"r5": stream}


def noise_in(*names):
    return lambda name, x: x + normal(64) / 50 if name in names else x


def test_a_second_fault_shows_beside_an_uncaptured_residual_stream(tmp_path):
    assert judged(tmp_path, *layers(noise_in("d1", "d3"))) == {"d1": "wrong", "d3": "wrong"}


def test_a_fault_in_the_stream_itself_is_one_finding(tmp_path):
    found = judged(tmp_path, *layers(noise_in("r2")))
    assert found == {"d2": "wrong"} | dict.fromkeys(["d3", "d4", "r5"], "inherited")


@pytest.mark.parametrize(
    "r, a, b, second",
    [(2, 0, 3, None), (2, 1, 3, "wrong"), (6, 0, 1, "inherited"), (2.01, 0, 1, "inherited")],
)
def test_two_readers_of_one_value_are_two_findings_if_each_has_its_own_cause(
    tmp_path, r, a, b, second
):
    body = """input %x: f32[40,64]  %r = onnx.Add(%x, %x)  %a = onnx.Neg(%r)  %b = onnx.Cos(%r)
        output %a  output %b"""
    tensors = {"x": X, "a": a - F32(r) * X, "b": b * np.cos(F32(r) * X)}
    assert judged(tmp_path, body, tensors) == (
        {"a": "wrong", "b": second} if second else {"b": "wrong"}
    )
