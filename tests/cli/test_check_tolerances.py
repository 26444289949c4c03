"""A user's tolerance in place of the derived budget."""

import numpy as np
import pytest
from graphs import F32, normal, write_graph, write_tensors
from harness import check, irlens, refusal, verdicts

BODY = """input %x: f32[8,32]  %t = onnx.Tanh(%x) as "tanh:0"  %y = onnx.Exp(%t)  output %y"""


@pytest.fixture
def case(tmp_path):
    """A tanh that is 0.1% too large, and a correct exponential of that."""
    x = normal(8, 32)
    t = (np.tanh(x.astype(float)) * 1.001).astype(F32)
    tensors = {"x": x, "tanh:0": t, "y": np.exp(t.astype(float)).astype(F32)}
    return write_graph(tmp_path, BODY), write_tensors(tmp_path, tensors)


def test_a_tolerance_replaces_the_budget_only_where_it_is_named(case):
    assert verdicts(check(*case, status=1)) == {"tanh:0": "wrong"}
    report = check(*case, "--rtol", "tanh:0:1.1e-3", "--atol", "tanh:0:0", status=0)
    assert report["values"]["tanh:0"]["tolerance"] == {"rtol": 1.1e-3, "atol": 0}
    assert "tolerance" not in report["values"]["y"]
    assert verdicts(check(*case, "--rtol", "tanh:0:0.9e-3", status=1)) == {"tanh:0": "wrong"}
    assert verdicts(check(*case, "--rtol", "y:1", status=1)) == {"tanh:0": "wrong"}


def test_a_statistic_is_held_to_it(case):
    mean = 1e-3 * np.abs(np.tanh(normal(8, 32))).mean()
    flags = "--check-error-stat", "mean", "--rtol", "0", "--atol"
    check(*case, *flags, f"{1.01 * mean}", status=0)
    check(*case, *flags, f"{0.99 * mean}", status=1)
    check(*case, "--rtol", "0", "--atol", f"{1.01 * mean}", status=1)


def test_a_tolerance_that_no_kernel_could_meet_is_said_to_be_so(case):
    text = irlens("check", *case, "--rtol", "tanh:0:1", "y:0", "--atol", "y:0", status=1).stdout
    assert text.startswith("wrong  %y") and "rounding explains that" in text
    assert "2 judged by your tolerance" in text


def test_a_name_that_nothing_has_is_refused(case):
    assert "'tanh'" in refusal("check", *case, "--rtol", "tanh:1e-2")
