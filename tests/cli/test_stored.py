"""What each release stored still opens, whole. make_stored.py made the archives."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import check, irlens, listing, refusal, verdicts
from library import Library
from make_stored import REPORTS
from safetensors.numpy import load_file

from irlens.folder import CaptureFolder

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.tar.gz"))


@pytest.fixture(autouse=True, params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.gz"))
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    shutil.copy("model.onnx", "dumps")  # a text that has moved looks beside itself


def report_of(*arguments, status=0):
    return json.loads(irlens(*arguments, "--format=json", status=status).stdout)


def output_of(model, inputs):
    irlens("run", model, "--inputs", inputs, "-o", "out.safetensors")
    (output,) = load_file("out.safetensors").values()
    return output


def test_texts_compute_what_their_models_do():
    x, w = np.load("inputs/0/x.npy"), onnx.load("model.onnx").graph.initializer[0]
    expected = -np.tanh(x @ onnx.numpy_helper.to_array(w).T)
    dumps = sorted(Path("dumps").glob("*.irl"))
    assert len(dumps) == 3
    for text in "onnx.irl", "folded.irl", "onnx_graphs/000_input.irl", *dumps:
        np.testing.assert_allclose(output_of(text, "inputs/0"), expected, atol=1e-6)
    expected = load_file("pt2/000.safetensors")["tanh"]
    for text in "fx.irl", "graphs/001_same.irl", "graphs/001_same.json":
        np.testing.assert_allclose(output_of(text, "pt2"), expected, atol=1e-6)
    irlens("diff", "onnx.irl", "model.onnx")
    irlens("diff", "fx.irl", "model.pt2")


@pytest.mark.parametrize(
    "folder, status, states",
    [
        ("dumps", 0, ["first", "changed", "changed"]),
        ("graphs", 0, ["first", "unchanged"]),
        ("onnx_graphs", 1, ["first", "changed"]),
    ],
)
def test_a_folder_of_dumps_has_its_history(folder, status, states):
    steps = report_of("diff", folder, "--numeric", status=status)["steps"]
    assert [step["state"] for step in steps] == states


@pytest.mark.parametrize(
    "operands, count",
    [
        ("model.onnx onnx", 4),
        ("model.onnx steps", 12),
        ("library", 6),
        ("model.onnx saves", 3),
        ("model.onnx results", 12),
        ("model.pt2 pt2", 2),
        ("model.pt2 eager", 4),
        ("model.onnx renamed.npz --map names.map", 2),
        ("model.onnx renamed.npz --map names.json", 2),
    ],
)
def test_every_value_of_a_capture_passes(operands, count):
    values = report_of("check", *operands.split())["values"]
    assert [value["verdict"] for value in values] == ["ok"] * count


def test_captures_compare():
    irlens("compare", "steps", "results")
    irlens("compare", "eager", "eager")


def test_a_case_keeps_its_verdict():
    assert verdicts(check("onnx_case/model.onnx", "onnx_case", status=1)) == {"a": "wrong"}
    assert report_of("check", "onnx_case", status=1)["summary"]["wrong"] == 1
    assert report_of("check", "fx_case")["summary"]["ok"] == 1


def test_a_folder_that_says_it_is_ours_may_be_written_again():
    with CaptureFolder("steps", {}) as folder:
        folder.step().add("x", np.ones(2))
    Library().record("eager", {"x": np.ones(2, "f4")})
    irlens("run", "model.onnx", "-o", "results")
    assert irlens("opt", "model.onnx", "--passes=dce", "--dump-dir", "graphs").stderr == ""
    assert listing("steps") == listing("eager") == ["000.safetensors"]
    assert listing("results") == ["output_0.pb"]
    assert listing("graphs") == ["000_input.irl", "001_dce.irl", "index.json"]
    assert "may have been edited" in refusal("extract", "model.onnx", "h", "-o", "onnx_case")


def keys_in(item, path=""):
    """The path of every key, where the items of a list count as one."""
    if isinstance(item, list):
        return {key for part in item for key in keys_in(part, f"{path}[]")}
    parts = item.items() if isinstance(item, dict) else ()
    return {path}.union(*(keys_in(part, f"{path}.{key}") for key, part in parts))


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_has_every_key_that_it_had(name):
    old = json.loads(Path(f"reports/{name}.json").read_text())
    new = report_of(*REPORTS[name].split(), status=None)
    assert keys_in(old) <= keys_in(new) and old["schema"] == new["schema"]
