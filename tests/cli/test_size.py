"""Values too large to hold, threads, progress and Ctrl-C."""

import json
import os
import pty
import re
import resource
import signal
import subprocess

import numpy as np
import pytest
from graphs import normal, write_graph, write_tensors
from harness import IRLENS, check, irlens, verdicts
from safetensors.numpy import load_file

pytestmark = pytest.mark.long

TOKENS = 6000  # so the scores are 288 MB as doubles, and their noise as much again
SCORES = f"""
input %q: f32[{TOKENS},8] input %k: f32[8,{TOKENS}] input %v: f32[{TOKENS},8]
%s = onnx.MatMul(%q, %k) %p = onnx.Softmax(%s) %y = onnx.MatMul(%p, %v) output %y
"""
ON_CPU = "--device", "cpu", "--threads", "2"


def in_400_megabytes():
    resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))


@pytest.fixture(scope="module")
def attention():
    q, k, v = normal(TOKENS, 8), normal(8, TOKENS), normal(TOKENS, 8)[::-1]
    s = q @ k
    p = np.exp(s - s.max(-1, keepdims=True))
    return {"q": q, "k": k, "v": v, "s": s, "y": p / p.sum(-1, keepdims=True) @ v}


def test_a_span_through_huge_values_never_holds_one(tmp_path, attention):
    tensors = {name: attention[name].copy() for name in "qkvy"}
    files = write_graph(tmp_path, SCORES), write_tensors(tmp_path, tensors)
    assert "1 ok" in irlens("check", *files, *ON_CPU, preexec_fn=in_400_megabytes).stdout


def test_a_fault_in_one_tile_is_given_by_its_place_in_the_whole(tmp_path, attention):
    tensors = {name: attention[name].copy() for name in "qks"}
    tensors["s"][4321, 5678] += 1
    files = write_graph(tmp_path, SCORES), write_tensors(tmp_path, tensors)
    text = irlens("check", *files, *ON_CPU, status=1, preexec_fn=in_400_megabytes).stdout
    assert "1 of 36,000,000" in text and "[4321,5678]" in text
    expected = float(re.search(r"expected (-?[\d.]+\d)", text)[1])
    assert expected == pytest.approx(attention["s"][4321, 5678], rel=1e-3)


@pytest.mark.parametrize(
    "declared, scale, verdict", [("f32", 1, "imprecise"), ("f16", 100, "overflow")]
)
def test_a_large_value_gets_the_verdict_that_a_small_one_would(tmp_path, declared, scale, verdict):
    a, b = (np.float16(normal(*shape) * scale) for shape in [(3000, 8), (8, 3000)])
    with np.errstate(over="ignore"):
        tensors = {"a": a, "b": b, "p": np.float16(a.astype(float) @ b)}
    tensors = {name: x.astype(declared.replace("f", "float")) for name, x in tensors.items()}
    body = f"input %a: {declared}[3000,8] input %b: {declared}[8,3000] "
    model = write_graph(tmp_path, body + "%p = onnx.MatMul(%a, %b) output %p")
    report = check(model, write_tensors(tmp_path, tensors), *ON_CPU, status=1)
    assert verdicts(report) == {"p": verdict}


def test_a_wide_weight_is_multiplied_in_slabs_alike_on_any_threads(tmp_path):
    x, w = normal(7, 300), normal(300, 70_000)
    body = "input %x: f32[7,300] input %w: f32[300,70000] %p = onnx.MatMul(%x, %w) "
    model = write_graph(tmp_path, body + "%y = onnx.Softmax(%p) output %p output %y")
    reports = set()
    for threads in "1", "2", "7":
        flags = "--device", "cpu", "--threads", threads
        capture = write_tensors(tmp_path, {"x": x, "w": w, "p": x @ w})
        irlens("run", model, "--inputs", capture, "-o", tmp_path / "y.safetensors", *flags)
        results = load_file(tmp_path / "y.safetensors")
        report = check(model, capture, "--allow-partial", *flags, status=0)
        reports.add((json.dumps(report), results["p"].tobytes(), results["y"].tobytes()))
    assert len(reports) == 1
    np.testing.assert_allclose(results["p"], x.astype(float) @ w, rtol=1e-6, atol=1e-9)


def test_progress_shows_on_a_terminal_and_ctrl_c_gives_the_findings_so_far(tmp_path):
    x = normal(2000, 2000)
    slow = " ".join(f"%m{i + 1} = onnx.MatMul(%m{i}, %x)" for i in range(2000))
    body = f"input %x: f32[2000,2000] %n = onnx.Neg(%x) %m0 = onnx.Abs(%x) {slow} output %m2000"
    tensors = {"x": x, "n": x, "m0": abs(x), "m2000": x}
    command = IRLENS, "check", write_graph(tmp_path, body), write_tensors(tmp_path, tensors)
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*command, *ON_CPU, "--format=json"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        shown = b""
        while not re.search(rb"check: \d+%, about \d+ (s|min) left", shown):
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        report = json.load(process.stdout)
    os.close(screen)
    assert process.returncode == -signal.SIGINT
    report["values"] = {value["name"]: value for value in report["values"]}
    assert verdicts(report) == {"n": "wrong", "m2000": "unchecked"}
    assert "interrupted" in report["values"]["m2000"]["reason"] and "m0" in report["values"]
