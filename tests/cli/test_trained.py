"""Healthy runs of small trained models, downloaded from Hugging Face."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from graphs import F32, write_graph, write_tensors
from harness import IRLENS, ROOT, check


def test_trained_models_raise_no_alarm(tmp_path):
    script, folder = ROOT / "tests/trained/check_trained.py", tmp_path / "trained"
    command = [sys.executable, script, IRLENS, folder, "minilm", "minilm-quantised"]
    done = subprocess.run(command, capture_output=True, text=True)
    shutil.rmtree(folder, ignore_errors=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [line.split("|")[1:-1] for line in done.stdout.split("\n\n")[0].splitlines()[2:]]
    assert len(rows) == 10
    for _, form, values, not_ok, *_ in rows:
        assert (
            int(values) > (100 if "pt2" in form or "onnx" in form else 50) and not not_ok.strip()
        ), done.stdout


@pytest.mark.parametrize(
    "x, y, verdict",
    [(-np.inf, -(2**63), "ok"), (-np.inf, 0, "wrong"), (np.inf, -(2**63), "unchecked")],
)
def test_minus_infinity_has_one_integer(x, y, verdict, tmp_path):
    """T5 makes one of the logarithm of a distance of 0."""
    body = "input %x: f32[2]  %y = onnx.Cast(%x, to=7)  output %y"
    tensors = {"x": np.array([x, 2.5], F32), "y": np.array([y, 2])}
    report = check(write_graph(tmp_path, body), write_tensors(tmp_path, tensors))
    assert report["values"]["y"]["verdict"] == verdict
