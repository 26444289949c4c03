"""Tensors in ONNX's test-data layout. test_onnx_ops.py reads and writes each dtype this way."""

import numpy as np
import onnx
import pytest
from harness import check, irlens, refusal
from onnx import helper, numpy_helper
from onnx_cases import declare, make_model

A, B = np.array([[1, 2], [3, 4]], "f4"), np.array([10, 20], "f4")


@pytest.fixture
def model(tmp_path):
    nodes = [helper.make_node("Sub", ["a", "b"], ["d"]), helper.make_node("Neg", ["d"], ["y"])]
    onnx.save(make_model(nodes, [declare("a", A), declare("b", B)]), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def write(folder, **files):
    """Each file is given as its tensor and the name inside it."""
    folder.mkdir(exist_ok=True)
    for stem, (array, name) in files.items():
        onnx.save_tensor(numpy_helper.from_array(array, name), folder / f"{stem}.pb")
    return folder


def read(folder):
    tensors = {path.stem: onnx.load_tensor(path) for path in folder.glob("*.pb")}
    return {stem: (t.name, numpy_helper.to_array(t).tolist()) for stem, t in tensors.items()}


@pytest.mark.parametrize("names", [("a", "b", "y"), ("", "", ""), ("p", "q", "r")])
def test_a_tensor_without_a_known_name_goes_by_its_place(model, tmp_path, names):
    stems = "input_0", "input_1", "output_0"
    data = write(
        tmp_path / "data", **dict(zip(stems, zip((A, B, B - A), names, strict=True), strict=True))
    )
    irlens("run", model, "--inputs", data, "-o", tmp_path / "out")
    assert read(tmp_path / "out") == {"output_0": ("y", (B - A).tolist())}
    assert check(model, data, status=0)["summary"]["ok"] == 1


def test_a_known_name_outranks_the_place(model, tmp_path):
    data = write(tmp_path / "data", input_0=(B, "b"), input_1=(A, "a"), output_0=(A - B, "y"))
    assert check(model, data, status=1)["values"]["y"]["verdict"] == "wrong"


def test_all_values_make_a_capture_and_a_later_run_leaves_none_stale(model, tmp_path):
    data = write(tmp_path / "data", input_0=(A, "a"), input_1=(B, "b"))
    given = (data / "input_0.pb").read_bytes()
    irlens("run", model, "--inputs", data, "--all", "-o", data)
    assert read(data)["value_0"] == ("d", (A - B).tolist())
    assert check(model, data, status=0)["summary"]["ok"] == 2
    irlens("run", model, "--inputs", data, "-o", data)
    assert read(data).keys() == {"input_0", "input_1", "output_0"}
    assert (data / "input_0.pb").read_bytes() == given


def test_anothers_results_are_not_replaced(model, tmp_path):
    data = write(tmp_path / "data", input_0=(A, "a"), input_1=(B, "b"), output_0=(A, "y"))
    assert "output_0.pb is in the way" in refusal("run", model, "--inputs", data, "-o", data)
    assert read(data)["output_0"] == ("y", A.tolist())


def test_a_damaged_or_misplaced_file_is_named(model, tmp_path):
    data = write(tmp_path / "data", input_0=(A, "a"), input_1=(B, "b"))
    assert "a file of tensors" in refusal("dump", data / "input_0.pb")
    whole = (data / "input_1.pb").read_bytes()
    for length in range(len(whole)):
        (data / "input_1.pb").write_bytes(whole[:length])
        assert "input_1.pb" in refusal("check", model, data)
