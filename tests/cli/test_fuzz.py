"""The fuzz targets still run, and what they once found stays mended."""

import subprocess

import pytest
from graphs import write_graph
from harness import IRLENS, ROOT, irlens, refusal
from samples import write_samples

FUZZER = IRLENS.parent / "tests/fuzz/fuzz"


def test_each_target_takes_every_sample(tmp_path):
    files = [path for path in write_samples(tmp_path).rglob("*") if path.is_file()]
    files += (ROOT / "tests/cli/passes").glob("*.irl")
    targets = subprocess.check_output([FUZZER], text=True).split()
    assert len(targets) == 11
    for target in targets:
        done = subprocess.run(
            [FUZZER, f"--target={target}", *files], capture_output=True, text=True
        )
        assert done.returncode == 0 and done.stderr.count("Running") == len(files), done.stderr


@pytest.mark.parametrize(
    "body",
    ['weight %w: "SymInt" = ? absent', "weight %w: f32[2] = ?[2] absent", "x.Op(t=?[2] absent)"],
)
def test_text_comes_back(body, tmp_path):
    assert f"  {body}\n" in irlens("dump", write_graph(tmp_path, body)).stdout


@pytest.mark.parametrize("opset, cause", [("", "no 'opset' line"), ("opset onnx 0", "1 or more")])
def test_onnx_is_not_written_without_an_opset(opset, cause, tmp_path):
    (tmp_path / "a.irl").write_text(f"irlens 1 onnx {opset} graph g {{ input %x output %x }}")
    assert cause in refusal("opt", tmp_path / "a.irl", "-o", tmp_path / "a.onnx")
