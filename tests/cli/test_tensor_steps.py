"""`run` and `check` on other tools' files, with several steps."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from harness import irlens, refusal
from polygraphy.comparator import IterationResult, RunResults
from polygraphy.json import save_json

STEPS = [np.arange(6, dtype=np.float32).reshape(2, 3) + step for step in range(3)]


def negation(folder, dtype="float"):
    text = f'<ir_version: 9, opset_import: ["": 18]> g ({dtype}[n,3] x) => ({dtype}[n,3] y)'
    onnx.save(onnx.parser.parse_model(text + "{y = Neg(x)}"), folder / "m.onnx")
    return folder / "m.onnx"


def results(**runners):
    iterations = {n: [IterationResult({"y": y}, 0.1, n) for y in ys] for n, ys in runners.items()}
    return RunResults(list(iterations.items()))


@pytest.fixture
def model(tmp_path):
    save_json([{"x": x} for x in STEPS], str(tmp_path / "in.json"))
    return negation(tmp_path)


def test_check_takes_polygraphys_inputs_apart_and_judges_each_step(model, tmp_path):
    good, bad = [torch.tensor(-x) for x in STEPS], [-STEPS[0], STEPS[1], -STEPS[2]]
    results(onnxrt=good, trt=bad).save(str(tmp_path / "out.json"))
    command = "check", model, tmp_path / "out.json", "--inputs", tmp_path / "in.json"
    assert "0 'onnxrt', 1 'trt'" in refusal(*command)
    assert irlens(*command, "--runner=onnx").stdout.endswith("3 steps: 3 ok\n")
    text = irlens(*command, "--runner=1", status=1).stdout
    assert text.startswith("step 1\nwrong") and text.endswith("2 ok, 1 wrong; findings in step 1\n")
    report = json.loads(irlens(*command, "--runner=trt", "--format=json", status=1).stdout)
    assert [(v["step"], v["verdict"]) for v in report["values"]] == [
        *enumerate(["ok", "wrong", "ok"])
    ]
    assert '"step"' not in irlens(*command, "--runner=trt", "--step=2", "--format=json").stdout

    np.save(tmp_path / "one.npy", STEPS[2])
    command = *command[:-1], tmp_path / "one.npy", "--runner=trt"
    assert "it has 1 step" in refusal(*command)
    irlens(*command, "--step=2")


def test_polygraphys_folders_and_older_spelling(model, tmp_path):
    for folder in "in", "out":
        (tmp_path / folder).mkdir()
    for step, x in enumerate(STEPS):
        save_json({"x": x}, str(tmp_path / f"in/{step:010}.json"))
        text = results(r=[-x]).to_json().replace("LazyArray", "LazyNumpyArray")
        text = "\ufeff" + text.replace("/", "\\/").replace("\n", "\r\n")
        (tmp_path / f"out/{step:010}.json").write_text(text)
    done = irlens("check", model, tmp_path / "out", "--inputs", tmp_path / "in")
    assert done.stdout.endswith("3 steps: 3 ok\n")


def test_run_writes_each_step_for_polygraphy_or_as_test_data(model, tmp_path):
    command = "run", model, "--inputs", tmp_path / "in.json", "--all", "-o"
    irlens(*command, tmp_path / "out.json")
    loaded = RunResults.load(str(tmp_path / "out.json"))["irlens"]
    assert [step["y"].tolist() for step in loaded] == [(-x).tolist() for x in STEPS]
    irlens(*command, tmp_path / "data")
    last = onnx.load_tensor(tmp_path / "data/test_data_set_2/output_0.pb")
    assert onnx.numpy_helper.to_array(last).tolist() == (-STEPS[2]).tolist()
    assert irlens("check", model, tmp_path / "data", "--quiet").stdout == "3 steps: 3 ok\n"
    irlens(*command, tmp_path / "data", "--step=0")
    assert not list(tmp_path.glob("data/test_data_set_*"))
    (tmp_path / "data/test_data_set_7").mkdir()
    assert "read as a step" in refusal(*command, tmp_path / "data", "--step=0")
    assert "holds one step" in refusal(*command, tmp_path / "out.npz")
    assert "being read" in refusal(*command, tmp_path / "in.json")
    assert "--step" in refusal("diff", model, model, "--numeric", "--inputs", tmp_path / "in.json")
    irlens("diff", model, model, "--numeric", "--inputs", tmp_path / "in.json", "--step=1")


@pytest.mark.parametrize("name", ["any.npy", "any.bin"])
def test_a_nameless_tensor_is_the_only_input_and_takes_its_type(name, tmp_path):
    model, x = negation(tmp_path, "bfloat16"), STEPS[1].astype(ml_dtypes.bfloat16)
    np.save(tmp_path / "any.npy", x)
    x.tofile(tmp_path / "any.bin")
    irlens("run", model, "--inputs", tmp_path / name, "--all", "-o", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as out:
        assert out["y"].dtype == np.float32 and out["y"].tolist() == (-STEPS[1]).tolist()
    irlens("check", model, tmp_path / "out.npz")
