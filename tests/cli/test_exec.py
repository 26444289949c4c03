"""A pass of the user's own."""

import os
import re
import sys

import numpy as np
import onnx
import pytest
from graphs import EXAMPLE, normal
from harness import irlens, refusal
from onnx import helper, numpy_helper
from onnx_cases import declare, make_model, run_onnxruntime

X, W = normal(2, 8), normal(8, 8)


def chain(*ops, weight=W):
    """A product, and then `ops` in one module."""
    names = ["p", *(f"after_{op}" for op in ops[:-1]), "y"]
    nodes = [helper.make_node("MatMul", ["x", "w"], ["p"])] + [
        helper.make_node(op, [names[i]], [names[i + 1]], f"/block/{op}_{names[i + 1]}")
        for i, op in enumerate(ops)
    ]
    weights = [numpy_helper.from_array(weight, "w")]
    return make_model(nodes, [declare("x", X)], [declare("y", X)], weights)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Temporary files go to a folder whose name the shell would misread."""
    temporaries = tmp_path / "it's a $(folder)"
    temporaries.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporaries))
    monkeypatch.chdir(tmp_path)
    onnx.save(chain("Neg", "Abs", "Neg"), "model.onnx")
    yield "model.onnx"
    assert os.listdir(temporaries) == []


def run(model, command):
    """The line for the pass, and its dump."""
    done = irlens("opt", model, "--passes", f"exec{{cmd={command}}}", "--dump-dir", "dumps")
    with open("dumps/001_exec.irl") as dump:
        return done.stdout.splitlines()[-1], dump.read()


@pytest.mark.parametrize("command", ["cp", "cat {in} > {out}"])
def test_a_command_that_changes_nothing(model, command):
    line, dump = run(model, command)
    with open("dumps/000_input.irl") as before:
        assert "no change" in line and dump == before.read()
    assert not [name for name in os.listdir("dumps") if name.endswith(".safetensors")]


def test_its_output_does_not_mix_with_ours(model):
    done = irlens("opt", model, "--passes", "exec{cmd=echo chatter && cp}")
    assert done.stdout.startswith("irlens 1 onnx") and done.stderr == "chatter\n"


def test_what_is_left_keeps_its_label_and_module(model):
    edited = chain("Abs", "Neg")
    for node in edited.graph.node:
        node.name = ""
    onnx.save(edited, "edited.onnx")
    line, dump = run(model, "cp edited.onnx {out}")
    assert "changed" in line and "block.neg" in line
    assert "in block\n" in dump and "%block.neg_1: f32[2,8] = onnx.Neg(%block.abs)" in dump


def test_weights_that_are_only_renamed_and_reordered_stay_where_they_were(model):
    def with_weights(names):
        nodes = [helper.make_node("Gemm", ["x", names["w"], names["b"]], ["y"])]
        arrays = {"w": W, "b": 3 * X}
        weights = [numpy_helper.from_array(arrays[role], name) for role, name in names.items()]
        return make_model(nodes, [declare("x", X)], [declare("y", X)], weights)

    onnx.save(with_weights({"w": "w", "b": "b"}), model)
    onnx.save(with_weights({"b": "b", "w": "other"}), "edited.onnx")
    line, dump = run(model, "cp edited.onnx {out}")
    assert "changed 1: w" in line
    assert re.search(r"weight %w: f32\[8,8\] = @1\[w\] #\w{16}  as other\n  weight %b", dump)


def test_a_changed_weight_is_named_and_outlives_its_files(model):
    onnx.save(chain("Neg", "Abs", "Neg", weight=2 * W), "edited.onnx")
    script = (
        "import onnx, sys\n"
        "onnx.save(onnx.load('edited.onnx'), sys.argv[2], save_as_external_data=True,"
        " size_threshold=0)"
    )
    with open("tool.py", "w") as tool:
        tool.write(script)
    passes = f"exec{{cmd={sys.executable} tool.py}},dce"
    assert "changed 1: w" in irlens("opt", model, "--passes", passes, "-o", "out.onnx").stdout
    result = run_onnxruntime(onnx.load("out.onnx"), {"x": X})["y"]
    np.testing.assert_allclose(result, -abs(X @ (2 * W)), atol=1e-5)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("cp {in} {out}; exit 3", "failed with exit status 3"),
        ("kill $$ #", "was ended by signal 15"),
        ("true", "wrote no model"),
        ("touch {out}", "it is empty"),
        ("echo text > {out}", "it is not an ONNX model"),
        ("head -c 99 {in} > {out}", "cut short"),
        ("mkdir -p {out}/inner", "is a folder"),
        ("", "it needs a command"),
    ],
)
def test_a_command_that_fails(model, command, cause):
    assert cause in refusal("opt", model, "--passes", f"exec{{cmd={command}}}", "-o", "out.onnx")
    assert not os.path.exists("out.onnx")


def test_a_pytorch_graph_is_refused():
    assert "PyTorch graph" in refusal("opt", EXAMPLE, "--passes", "exec{cmd=cp}")
