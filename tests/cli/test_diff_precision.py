"""Arithmetic that became narrower is said in one line."""

import json

import pytest
from harness import irlens

NORM = """
%w{i}: f32[2,8] = onnx.Cast(%h{i}, to=1)
%s{i} = onnx.Mul(%w{i}, %w{i})
%m{i} = onnx.ReduceMean(%s{i}, %axes)
%e{i} = onnx.Add(%m{i}, %eps)
%r{i} = onnx.Sqrt(%e{i})
%n{i} = onnx.Div(%w{i}, %r{i})
%c{i} = onnx.Cast(%n{i}, to=10)
%h{j} = onnx.Mul(%c{i}, %gain)
"""
NO_CASTS = """
%s{i} = onnx.Mul(%h{i}, %h{i})
%m{i} = onnx.ReduceMean(%s{i}, %axes)
%e{i} = onnx.Add(%m{i}, %eps16)
%r{i} = onnx.Sqrt(%e{i})
%n{i} = onnx.Div(%h{i}, %r{i})
%h{j} = onnx.Mul(%n{i}, %gain)
"""
LATE_CAST = NORM.replace(
    "%c{i} = onnx.Cast(%n{i}, to=10)", "%c{i} = onnx.Mul(%n{i}, %gain32)"
).replace("onnx.Mul(%c{i}, %gain)", "onnx.Cast(%c{i}, to=10)")
FUSED = "%h{j} = onnx.RMSNormalization(%h{i}, %gain)"
STASHED = "%h{j} = onnx.RMSNormalization(%h{i}, %gain, stash_type=10)"
SOFTMAX = (
    "%w{i} = onnx.Cast(%h{i}, to=1) %p{i} = onnx.Softmax(%w{i}) %h{j} = onnx.Cast(%p{i}, to=10)"
)
CASES = {
    "casts dropped": (NORM, NO_CASTS, "3 norms"),
    "cast moved": (LATE_CAST, NORM, "parts of 3 norms"),
    "stash_type": (FUSED, STASHED, "3 norms"),
    "fused narrowly": (NORM, STASHED, "3 norms"),
    "spelled out narrowly": (FUSED, NO_CASTS, "3 norms"),
    "softmax": (SOFTMAX, "%h{j} = onnx.Softmax(%h{i})", "3 softmaxes"),
    "fused": (NORM, FUSED, None),
    "spelled out": (FUSED, NORM, None),
    "widened": (NO_CASTS, NORM, None),
}


def layers(path, layer):
    gain = "[1, 2, 3, 4, 5, 6, 7, 8]"
    body = "\n".join(
        (layer + "\n%k{j} = onnx.Relu(%h{j})").replace("%h{i}", "%k{i}").format(i=i, j=i + 1)
        for i in range(3)
    )
    path.write_text(f"""irlens 1 onnx opset onnx 23 graph g {{
        input %k0: f16[2,8] weight %gain: f16[8] = {gain} weight %gain32: f32[8] = {gain}
        weight %axes: i64[1] = [-1] weight %eps: f32[] = 1e-5 weight %eps16: f16[] = 1e-5
        {body} output %k3 }}""")
    return path


@pytest.mark.parametrize("case", CASES)
def test_one_line_within_any_budget(tmp_path, case):
    old, new, subject = CASES[case]
    paths = layers(tmp_path / "a.irl", old), layers(tmp_path / "b.irl", new)
    words = [f"{subject} now compute in f16, and were f32"] if subject else []
    lines = irlens("diff", *paths, "--max-tokens", "100", status=1).stdout.splitlines()
    assert [line.split(":")[0] for line in lines[:2] if " now " in line] == words
    assert all(
        line in irlens("diff", *paths, "--format", "html", status=1).stdout for line in words
    )
    report = json.loads(irlens("diff", *paths, "--format", "json", status=1).stdout)
    assert [entry["text"] for entry in report.get("narrower", [])] == words


def test_a_dtype_argument_in_a_history(tmp_path):
    for name, argument, dtype in ("0_a", ", dtype=f32", "f32"), ("1_b", "", "bf16"):
        (tmp_path / f"{name}.irl").write_text(f"""irlens 1 fx graph g {{ input %x: bf16[2,8]
            %p: {dtype}[2,8] = aten.softmax.int(%x, -1{argument})
            %y: bf16[2,8] = aten.to.dtype(%p, bf16) output %y }}""")
    assert (
        "1 softmax now computes in bf16, and was f32" in irlens("diff", tmp_path, status=1).stdout
    )
