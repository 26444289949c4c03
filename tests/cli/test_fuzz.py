"""The fuzz targets still run, and what they once found stays mended."""

import subprocess

import onnx
import pytest
from graphs import write_graph
from harness import IRLENS, ROOT, irlens, refusal
from onnx_cases import make_model
from samples import write_samples

FUZZER = IRLENS.parent / "tests/fuzz/fuzz"


def test_each_target_takes_every_sample(tmp_path):
    files = [path for path in write_samples(tmp_path).rglob("*") if path.is_file()]
    files += (ROOT / "tests/cli/passes").glob("*.irl")
    targets = subprocess.check_output([FUZZER], text=True).split()
    assert len(targets) == 12
    for target in targets:
        done = subprocess.run(
            [FUZZER, f"--target={target}", *files], capture_output=True, text=True
        )
        assert done.returncode == 0 and done.stderr.count("Running") == len(files), done.stderr


@pytest.mark.parametrize(
    "body",
    [
        'weight %w: "SymInt" = ? absent',
        "weight %w: f32[2] = ?[2] absent",
        "x.Op(t=?[2] absent)",
        '"input"()',
        '"as"()',
    ],
)
def test_text_comes_back(body, tmp_path):
    assert f"  {body}\n" in irlens("dump", write_graph(tmp_path, body)).stdout


@pytest.mark.parametrize("opset, cause", [("", "no 'opset' line"), ("opset onnx 0", "1 or more")])
def test_onnx_is_not_written_without_an_opset(opset, cause, tmp_path):
    (tmp_path / "a.irl").write_text(f"irlens 1 onnx {opset} graph g {{ input %x output %x }}")
    assert cause in refusal("opt", tmp_path / "a.irl", "-o", tmp_path / "a.onnx")


@pytest.mark.parametrize("default", ["%x", "[[%x]]", "graph r { output %x }"])
def test_a_function_cannot_reach_its_caller_through_a_default(default, tmp_path):
    model = write_graph(tmp_path, f"input %x }} function f(a={default}) {{")
    assert "cannot be a value or a graph" in refusal("dump", model)


@pytest.mark.parametrize(
    "key, text, line",
    [
        ("pkg.torch.onnx.stack_trace", 'File "a.py", line 3, in f\nFile "b.py", line None', ":3"),
        ("pkg.torch.onnx.stack_trace", 'File "a.py", line 007', ":7"),
        ("pkg.torch.onnx.stack_trace", f'File "a.py", line {10**30}', f":{2**63 - 1}"),
        ("irlens.line", "a.py:007", None),
    ],
)
def test_an_odd_source_line_leaves_text_that_parses(key, text, line, tmp_path):
    node = onnx.helper.make_node("Op", [], ["y"])
    node.metadata_props.add(key=key, value=text)
    onnx.save(make_model([node]), tmp_path / "a.onnx")
    printed = irlens("dump", tmp_path / "a.onnx").stdout
    assert (f"Op()  at a.py{line}\n" if line else "Op()\n") in printed
    (tmp_path / "a.irl").write_text(printed)
    assert irlens("dump", tmp_path / "a.irl").stdout == printed


LEAST, MOST = -(2**63), 2**63 - 1
REGION = "input %x: f32[1,1,4,4] input %boxes: f32[1,4] weight %images: i64[1] = [0]"


@pytest.mark.parametrize(
    "operands, call, cause",
    [
        (REGION, f"onnx.RoiAlign(%x, %boxes, %images, sampling_ratio={MOST})", "out of range"),
        ("input %x: f32[40]", f"aten.stft(%x, n_fft={LEAST}, win_length=8)", "does not fit"),
    ],
)
def test_an_absurd_argument_is_refused(operands, call, cause, tmp_path):
    dialect = "onnx" if call.startswith("onnx") else "fx"
    model = write_graph(tmp_path, f"{operands} %y = {call} output %y", dialect)
    assert cause in refusal("run", model, "-o", tmp_path / "y.npz")


@pytest.mark.parametrize("extension", ["safetensors", "npz", "json"])
def test_names_that_are_not_utf8_are_not_written_as_one(extension, tmp_path):
    body = r'input %x: f32[2] %a = onnx.Neg(%x) as "a\xfe" %b = onnx.Abs(%x) as "a\xff"'
    model = write_graph(tmp_path, f"{body} output %a output %b")
    out = tmp_path / f"y.{extension}"
    assert r"not UTF-8: 'a\xfe'" in refusal("run", model, "-o", out)
    assert not out.exists()
