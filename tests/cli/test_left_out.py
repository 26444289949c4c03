"""Whatever a command leaves out of a folder is named, and makes its result incomplete."""

import json

import numpy as np
import pytest
import torch
from graphs import write_graph
from harness import irlens, refusal
from safetensors.numpy import save_file

X = np.arange(8, dtype=np.float32).reshape(2, 4)
NEGATION = "input %x: f32[2,4]\n%y: f32[2,4] = onnx.Neg(%x)\noutput %y"


def folder_of(path, **tensors):
    path.mkdir(parents=True)
    for name, tensor in tensors.items():
        np.save(path / f"{name}.npy", tensor)
    return path


def write_npy(path, x):
    with path.open("wb") as file:
        np.save(file, x)


WRITERS = {
    "b.NPY": write_npy,
    "b": write_npy,
    "b.ckpt": lambda path, x: torch.save(torch.tensor(x), path),
    "b.st": lambda path, x: save_file({"b": x}, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_read_for_its_content_whatever_it_is_called(name, tmp_path):
    a, b = folder_of(tmp_path / "a", x=X), folder_of(tmp_path / "b", x=X)
    WRITERS[name](a / name, X)
    WRITERS[name](b / name, X)
    assert irlens("compare", a, b, "--quiet").stdout == "2 pairs: 2 passed\n"
    WRITERS[name](b / name, X + 1)
    irlens("compare", a, b, status=1)


# What is written, and what is then named.
LEFT_OUT = {
    "raw": ("b.dat", lambda path: X.tofile(path), "b.dat"),
    "numbers as text": ("b.txt", lambda path: np.savetxt(path, X), "b.txt"),
    "another format": ("b.h5", lambda path: path.write_bytes(b"\x89HDF"), "b.h5"),
    "hidden": (".b.npy", lambda path: write_npy(path, X), ".b.npy"),
    "deep": ("rank/0/layer/b.npy", lambda path: write_npy(path, X), "rank"),
    "shard": (
        "m-00001-of-00002.safetensors",
        lambda path: save_file({"x": X}, path),
        "m-00002-of-00002.safetensors",
    ),
}


@pytest.mark.parametrize("case", LEFT_OUT)
def test_what_is_not_read_is_named(case, tmp_path):
    name, write, named = LEFT_OUT[case]
    folder = folder_of(tmp_path / "a", y=-X)
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    write(folder / name)
    report = json.loads(irlens("compare", folder, folder, "--format=json", status=3).stdout)
    assert [omission["name"] for omission in report["omissions"]] == [str(folder / named)]
    irlens("compare", folder, folder, "--allow-partial")


def test_inputs_that_were_left_out_prove_no_equivalence(tmp_path):
    folder, model = folder_of(tmp_path / "a", x=X), write_graph(tmp_path, NEGATION)
    command = "diff", model, model, "--numeric", "--inputs", folder
    irlens(*command)
    X.tofile(folder / "stray.dat")
    assert "stray.dat" in irlens(*command, status=3).stdout
    irlens(*command, "--allow-partial")


def test_every_command_and_format_names_it(tmp_path):
    folder, model = folder_of(tmp_path / "a", x=X, y=-X), write_graph(tmp_path, NEGATION)
    X.tofile(folder / "stray.dat")
    documents = "text json markdown html junit"
    for command, formats in {
        ("compare", folder, folder): documents,
        ("compare", folder, folder, "--logits"): documents,
        ("check", model, folder): documents,
        ("quant", folder, "--to=int8"): "text json markdown",
        ("show", folder): "text json",
    }.items():
        for kind in formats.split():
            assert "stray.dat" in irlens(*command, "--format", kind, status=3).stdout, command
        irlens(*command, "--allow-partial")
    run = "run", model, "--inputs", folder, "-o", tmp_path / "y.npz"
    assert "stray.dat" in irlens(*run, status=3).stdout


def test_its_name_stays_text_in_a_markdown_headline(tmp_path):
    folder = folder_of(tmp_path / "a", x=X)
    X.tofile(folder / "<b>\t\x0f.dat")
    headline = irlens("compare", folder, folder, "--format=markdown", status=3).stdout.split("\n")[
        0
    ]
    assert headline.endswith(f"`'{folder}/<b>\\x09\\x0f.dat'`**")


def test_what_holds_no_tensors_is_passed_over(tmp_path):
    folder = folder_of(tmp_path / "a", x=X)
    (folder / "logs").mkdir()
    for name, content in {
        "config.json": b'{"layers": 2}',
        "prompts.json": b'[{"prompt": "hi"}]',
        "logs/run.log": "dur\xe9e 1.5".encode("latin-1"),
        "README": b"two rows",
        "VERSION": b"1.0\n",
        "plot.png": b"\x89PNG\0",
        "._x.npy": b"\0\5\x16\7",
        "empty": b"",
    }.items():
        (folder / name).write_bytes(content)
    assert not irlens("compare", folder, folder).stderr


def test_steps_go_by_their_numbers(tmp_path):
    model = write_graph(tmp_path, NEGATION)
    for step in 9, 10, 12:
        folder_of(tmp_path / f"a/{step}", x=X + step, y=-(X + step) + (step == 12))
    for step in 10, 12:
        folder_of(tmp_path / f"b/test_data_set_{step}", x=X + step, y=-(X + step))
    a, b = tmp_path / "a", tmp_path / "b"
    report = json.loads(irlens("compare", a, b, "--format=json", status=1).stdout)
    assert [(pair["step"], pair["passed"]) for pair in report["pairs"]][1::2] == [
        (10, True),
        (12, False),
    ]
    assert "irlens.compare.step12" in irlens("compare", a, b, "--format=junit", status=1).stdout
    irlens("compare", a, b, "--step=10")
    assert "no step 0" in refusal("show", a, "--step=0")
    assert irlens("check", model, a, status=1).stdout.endswith("findings in step 12\n")
    irlens("run", model, "--inputs", b, "--all", "-o", tmp_path / "c")
    irlens("compare", tmp_path / "c", b)
    folder_of(a / "009", x=X)
    assert "both step 9" in refusal("show", a)


def test_a_model_without_a_number_leaves_a_history_incomplete(tmp_path):
    for name, op in ("1_a", "Neg"), ("2_b", "Neg"), ("final", "Abs"):
        write_graph(tmp_path, NEGATION.replace("Neg", op)).rename(tmp_path / f"{name}.IRL")
    assert "final.IRL" in irlens("diff", tmp_path, status=3).stdout


def test_the_name_of_an_output_is_understood_or_refused(tmp_path):
    model, capture = write_graph(tmp_path, NEGATION), folder_of(tmp_path / "a", x=X, y=-X)
    for command, name, start in [
        (("opt", model), "M.ONNX", b"\x08"),
        (("run", model), "Y.NPZ", b"PK"),
        (("dump", model), "g.Dot", b"digraph"),
        (("check", model, capture), "r.JSON", b"{"),
        (("check", model, capture), "r.xml", b"<?xml"),
        (("check", model, capture, "--format=json"), "r.txt", b"{"),
    ]:
        irlens(*command, "-o", tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start), name
    for command, name in [
        (("run", model), "y.npy"),
        (("run", model), "y.PT"),
        (("opt", model), "m.safetensors"),
        (("opt", model), "m.json"),
        (("dump", model), "m.PT2"),
        (("show", capture), "r.html"),
        (("check", model, capture), "r.pdf"),
        (("extract", model, "y"), "case.onnx"),
    ]:
        assert "cannot be written" in refusal(*command, "-o", tmp_path / name), name
        assert not (tmp_path / name).exists()
    assert "cannot be written" in refusal("show", capture, "-o", tmp_path / "Y.NPZ")
    assert np.load(tmp_path / "Y.NPZ")["y"].shape == X.shape
