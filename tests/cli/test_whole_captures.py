"""A capture says whether it ended well, and one that did not, or has lost a part, never passes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from graphs import write_graph
from harness import irlens, refusal
from library import Library, Refused

import irlens as package
from irlens.folder import CaptureFolder

X = np.arange(4, dtype="f4")
VALUES = {"x": X, "a": -X, "y": X}
KILLED, RAISED = "it was killed before its end", "an error stopped it"


@pytest.fixture(autouse=True)
def beside_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_graph(tmp_path, "input %x: f32[4]  %a = onnx.Neg(%x)  %y = onnx.Neg(%a)  output %y")


def record(folder="run", steps=3, ending=lambda: None):
    """A shard for each value."""
    with CaptureFolder(folder, {}) as capture:
        for _ in range(steps):
            step = capture.step()
            for name, value in VALUES.items():
                step.add(name, value)
                step.flush()
        ending()


def omissions(folder="run", *flags):
    """Those of `check`, once `compare` has been seen to give them too."""
    found = []
    for command in ("check", "model.irl", folder), ("compare", folder, folder):
        done = irlens(*command, *flags, "--format=json", status=None)
        report = json.loads(done.stdout)["omissions"]
        assert done.returncode == (3 if report else 0)
        found.append({omission["name"]: omission["reason"] for omission in report})
    assert found[1].keys() <= found[0].keys() and bool(found[0]) == bool(found[1])
    return found[0]


def in_a_process(script):
    prelude = f"import os, sys, numpy as np, irlens\nX = np.arange(4, dtype='f4')\n{script}"
    return subprocess.run([sys.executable, "-c", prelude]).returncode


def test_whatever_is_lost_is_named():
    record("whole")
    assert omissions("whole") == omissions("whole/1") == {}
    parts = sorted(path.relative_to("whole") for path in Path("whole").glob("[0-9]*/**/*"))
    for part in [*parts, "0", "1", "2"]:
        shutil.copytree("whole", "run")
        (shutil.rmtree if len(str(part)) == 1 else os.remove)(f"run/{part}")
        assert "it is gone" in omissions()[f"run/{part}"]
        shutil.rmtree("run")
    assert len(parts) == 9


def test_a_part_may_be_asked_for():
    record()
    shutil.rmtree("run/2")
    assert omissions("run", "--step=1") == {}
    irlens("check", "model.irl", "run", "--allow-partial")
    irlens("compare", "run/0/001.safetensors", "run/1/001.safetensors")


def test_a_step_that_has_lost_all_of_its_shards_is_named():
    record()
    for shard in Path("run/1").iterdir():
        shard.unlink()
    assert list(omissions()) == ["run/1"]


@pytest.mark.parametrize("length", [0, 5, 30, -1])
def test_a_shard_that_is_cut_short_is_named(length):
    record()
    shard = Path("run/0/001.safetensors")
    shard.write_bytes(shard.read_bytes()[:length])
    for command in "check run", "check model.irl run", "compare run run":
        message = refusal(*command.split())
        assert str(shard) in message and ("cut short" if length else "empty") in message


@pytest.mark.parametrize("part", ["0/001.safetensors", "1"])
def test_a_mixture_of_two_captures_is_refused(part):
    record("run"), record("other")
    os.renames(f"run/{part}", "away/it")
    os.rename(f"other/{part}", f"run/{part}")
    assert "of another capture" in refusal("check", "model.irl", "run")


def test_separate_captures_may_be_the_steps_of_a_folder():
    record("run/0", steps=1), record("run/1", steps=1)
    assert omissions() == {}


def test_a_block_that_raises_after_its_last_value():
    with pytest.raises(ZeroDivisionError):
        record(ending=lambda: 1 / 0)
    assert RAISED in omissions()["run"]


def test_a_call_that_raises_is_marked_though_the_block_goes_on():
    model = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(4, 4))
    with package.capture(model, "run"):
        with pytest.raises(RuntimeError):
            model(torch.ones(5))
        model(torch.ones(4))
    assert RAISED in irlens("compare", "run", "run", status=3).stdout


def test_an_earlier_capture_stays_but_does_not_stand_in_for_one_that_raised():
    record(steps=1)
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    with pytest.raises(ZeroDivisionError):
        record(ending=lambda: 1 / 0)
    assert {path: path.read_bytes() for path in before} == before
    (later,) = omissions()
    assert RAISED in omissions(later)[later]
    record()
    assert omissions() == {}


SAVES = (
    "def saves():\n  for name, value in zip('xay', (X, -X, X)): irlens.save(name, value, 'run')\n"
)
WORKER = "import multiprocessing as m\nw = m.get_context('fork').Process(target={})\nw.start()"


@pytest.mark.parametrize(
    "script, status, reason",
    [
        ("saves()", 0, None),
        ("saves(); sys.exit()", 0, None),
        ("saves(); 1 / 0", 1, RAISED),
        ("saves(); os.kill(os.getpid(), 9)", -signal.SIGKILL, KILLED),
        ("saves(); os.fork() or sys.exit(); os.wait(); os._exit(0)", 0, KILLED),
        (WORKER.format("saves"), 0, None),
        (WORKER.format("lambda: (saves(), 1 / 0)"), 0, RAISED),
    ],
)
def test_saves_end_as_their_process_does(script, status, reason):
    assert in_a_process(SAVES + script) == status
    assert reason in omissions()["run"] if reason else omissions() == {}


def test_saves_keep_the_last_whole_run_until_their_process_ends_well():
    record(steps=1)
    before = {path.name: path.read_bytes() for path in Path("run").iterdir()}
    kept = Path("run/.irlens-capture.old")
    for ending in "1 / 0", "os._exit(0)":
        in_a_process(f"irlens.save('x', X, 'run'); {ending}")
        assert f"the run before it is in {kept}" in omissions()["run"]
        assert {path.name: path.read_bytes() for path in kept.iterdir()} == before
    in_a_process(SAVES + "saves()")
    assert omissions() == {} and not kept.exists()


def test_dumps_end_as_their_process_does():
    script = """import onnx
text = '<ir_version: 9, opset_import: ["": 18]> g (float[4] x) => (float[4] y) { y = Neg(x) }'
for name in "ab": irlens.dump_graph(onnx.parser.parse_model(text), name, folder="dumps")
"""
    irlens("opt", "model.irl", "--passes=cse", "--dump-dir=dumps")
    for ending in "1 / 0", "os._exit(0)":
        in_a_process(script + ending)
        assert "stopped before its end" in irlens("diff", "dumps", status=3).stdout
        assert "001_cse.irl" in irlens("diff", "dumps/.irlens-dumps.old").stdout
    in_a_process(script)
    irlens("diff", "dumps")
    assert [path.name for path in Path("dumps").glob(".*")] == [".irlens-dumps"]


def test_a_folder_that_was_killed_among_its_renames_is_not_whole():
    record("inputs", steps=2)
    irlens("run", "model.irl", "--inputs=inputs", "--all", "-o", "run")
    os.renames("run/test_data_set_1", "run/.irlens-results.new/test_data_set_1")
    assert list(omissions()) == ["run/.irlens-results.new"]

    irlens("opt", "model.irl", "--passes=cse", "--dump-dir=dumps")
    os.renames("dumps/index.json", "dumps/.irlens-dumps.new/index.json")
    assert "remove dumps/.irlens-dumps.new" in irlens("diff", "dumps", status=3).stdout


def test_dumps_whose_index_is_damaged_are_not_whole():
    irlens("opt", "model.irl", "--passes=cse", "--dump-dir=dumps")
    Path("dumps/index.json").write_text("{")
    assert "001_cse.irl" in irlens("diff", "dumps", status=3).stdout


def test_saves_can_be_judged_while_their_process_lives():
    for folder in "run", *range(70):  # more than are held open
        for name, value in VALUES.items():
            package.save(name, value, str(folder))
    assert omissions() == omissions("69") == {}
    package.save("more", X, "run")
    assert "4 tensors" in irlens("show", "run").stdout


def test_a_save_after_a_block_joins_its_capture():
    model = torch.nn.Tanh()
    with package.capture(model, "run", rerun=False):
        model(torch.ones(4)), model(torch.ones(4))
    package.save("loss", X, "run")
    assert "5 tensors" in irlens("show", "run").stdout
    with package.capture(model, "run", rerun=False):
        model(torch.ones(4))
    assert "2 tensors" in irlens("show", "run").stdout


def test_saves_never_go_into_another_processs_capture():
    package.save("mine", X, "run")
    assert in_a_process(SAVES + "saves()") == 0
    with pytest.raises(package.CaptureError, match="another capture has replaced"):
        package.save("more", X, "run")
    assert omissions() == {}
    shutil.rmtree("run")
    package.save("anew", X, "run")


def test_the_library_marks_its_captures():
    library = Library()
    capture = library.open("run")
    for _ in range(2):
        for name, value in VALUES.items():
            library.add(capture, name, "f32", value.shape, value.tobytes())
        library.call("capture_end_step", capture)
    assert KILLED in omissions()["run"]
    library.call("capture_close", capture)
    assert (
        omissions() == {} and library.judge("check", library.load("model.irl"), "run").status == 0
    )

    capture = library.open("run")
    library.add(capture, "x", "f32", X.shape, X.tobytes())
    for call in ("capture_describe", capture, "too", "late"), ("capture_close", capture):
        with pytest.raises(Refused):
            library.call(*call)
    assert list(omissions()) == ["run/.irlens-capture.new"]
    library.record("run", VALUES, VALUES)
    shutil.rmtree("run/1")
    assert list(omissions()) == ["run/1"]
    library.close()
