"""diff of a folder. Each test makes the edits that it expects to be told of."""

import json
import re
import shutil

import numpy as np
import onnx
import pytest
from autodeploy_dumps import dump_text
from doc_pages import code_blocks
from graphs import EXAMPLE, write_graph
from harness import ROOT, irlens, refusal
from onnx import TensorProto, helper, numpy_helper

REPEATS = """input %x: f32[2]
%a: f32[2] = onnx.Relu(%x)
%b: f32[2] = onnx.Relu(%x)
%unused: f32[2] = onnx.Neg(%x)
%y: f32[2] = onnx.Add(%a, %b)
output %y"""


def save_chain(path, *links, gain=1.0, external=False):
    """x times a weight, and then each link in turn: (result, operator[, attributes])."""
    nodes = [helper.make_node("Mul", ["x", "w"], ["scaled"])]
    for name, op, *attributes in (*links, ("y", "Abs")):
        nodes.append(helper.make_node(op, nodes[-1].output, [name], **dict(*attributes)))
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [32]) for name in "xy")
    weight = numpy_helper.from_array(np.full(32, gain, np.float32), "w")
    model = helper.make_model(helper.make_graph(nodes, "g", [x], [y], [weight]))
    data = {"save_as_external_data": True, "size_threshold": 0, "location": f"{path.name}.data"}
    onnx.save(model, path, format="protobuf", **(data if external else {}))


def history(folder, *flags, status):
    report = json.loads(irlens("diff", folder, "--format", "json", *flags, status=status).stdout)
    assert report["schema"] == "irlens.history/1"
    return report


def states(folder, status):
    return [(step["file"], step["state"]) for step in history(folder, status=status)["steps"]]


def events(folder, value, status=1):
    found = history(folder, "--value", value, status=status)["events"]
    return [(event["pass"], event["kind"], event["b"]) for event in found]


def dumps_of(folder, passes, *flags):
    irlens(
        "opt", write_graph(folder, REPEATS), "--passes", passes, "--dump-dir", folder / "d", *flags
    )
    return folder / "d"


@pytest.fixture
def compiled(tmp_path):
    """Another compiler's dumps."""
    slope, steeper = {"alpha": 0.1}, {"alpha": 0.2}
    save_chain(tmp_path / "0_input.onnx", ("leaky", "LeakyRelu", slope))
    added = ("exp", "Exp"), ("log", "Log")
    save_chain(tmp_path / "1_expand.onnx", ("leaky", "LeakyRelu", slope), *added)
    added = ("t2", "Exp"), ("t3", "Log")
    save_chain(tmp_path / "2_rename.onnx", ("t1", "LeakyRelu", slope), *added)
    save_chain(tmp_path / "9_tune.onnx", ("t1", "LeakyRelu", steeper), *added)
    save_chain(tmp_path / "10_fuse.onnx", ("t1", "LeakyRelu", steeper), ("fused", "Softplus"))
    save_chain(
        tmp_path / "11_scale.onnx", ("t1", "LeakyRelu", steeper), ("fused", "Softplus"), gain=2
    )
    return tmp_path


def test_our_dumps_get_a_line_for_each_pass(tmp_path):
    folder = dumps_of(tmp_path, "cse,cse,dce")
    save_chain(folder / "002_stray.onnx")
    steps = history(folder, status=1)["steps"]
    assert [(s["pass"], s["state"], s["nodes"]) for s in steps] == [
        (None, "first", 4),
        ("cse", "changed", 3),
        ("cse", "unchanged", 3),
        ("dce", "changed", 2),
    ]
    assert steps[3]["changes"] == [{"kind": "removed", "a": "unused", "b": None}]
    *lines, summary = irlens("diff", folder, status=1).stdout.splitlines()
    assert [line.split()[0] for line in lines] == [step["file"] for step in steps]
    assert "Neg" in lines[3] and summary == "2 of 3 passes changed the graph"
    assert irlens("diff", folder, "--quiet", status=1).stdout == summary + "\n"


def test_a_pass_left_out_is_told_from_a_dump_that_was_not_written(tmp_path):
    folder = dumps_of(tmp_path, "infer-shapes", "--dump-changed")
    assert states(folder, 0) == [("000_input.irl", "first"), (None, "unchanged")]
    (folder / "001_infer-shapes.irl").write_text("someone's notes")
    dumps_of(tmp_path, "infer-shapes,infer-shapes")
    assert [state for _, state in states(folder, 3)] == ["first", "unreadable", "unchanged"]


def test_each_edit_is_laid_on_its_own_pass(compiled):
    steps = history(compiled, status=1)["steps"]
    assert [(s["pass"], [c["kind"] for c in s.get("changes", [])]) for s in steps] == [
        ("input", []),
        ("expand", ["added"]),
        ("rename", []),
        ("tune", ["attribute"]),
        ("fuse", ["rewrite"]),
        ("scale", ["weight"]),
    ]
    assert steps[2]["summary"] == {"added": 0, "removed": 0, "changed": 0, "renamed": 3}


@pytest.mark.parametrize(
    "stems",
    [
        ["2", "10", "0100"],
        ["step2", "step10_opset_1", "step11"],
        ["input_1", "fp16_2", "conv2d_10"],
        ["resnet50_to_fp16_1_z", "resnet50_cse_2_y", "resnet50_a_10_x"],
        ["1_1", "1_2", "1_10", "2_1"],
        ["z1", "2y", "x10w"],
        ["9" * 30, "1" + "0" * 30],
    ],
)
def test_files_go_by_their_numbers(tmp_path, stems):
    for stem in stems:
        save_chain(tmp_path / f"{stem}.onnx")
    assert [file for file, _ in states(tmp_path, 0)] == [f"{stem}.onnx" for stem in stems]


def test_other_files_are_not_dumps(tmp_path):
    for name in "1_a.onnx", "2_b.onnx", "gpt2.onnx", "final.onnx", "._3_c.onnx":
        save_chain(tmp_path / name, external=True)
    for name in "1_a.irl", "3_log.txt", "4_config.json", "5.png":
        (tmp_path / name).write_text("{}")
    (tmp_path / "index.json").write_text('{"dumps": 3}')
    assert states(tmp_path, 0) == [("1_a.onnx", "first"), ("2_b.onnx", "unchanged")]
    assert re.findall(r"warning: (\S+)", irlens("diff", tmp_path).stderr) == [
        "final.onnx",
        "gpt2.onnx",
    ]


def test_a_pt2_and_its_ir_text_are_one_graph(tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "1.pt2")
    irlens("dump", EXAMPLE, "-o", tmp_path / "2.irl")
    assert states(tmp_path, 0) == [("1.pt2", "first"), ("2.irl", "unchanged")]


def test_an_unreadable_dump_is_bridged(compiled):
    (compiled / "9_tune.onnx").write_bytes(b"\x08\x09\x3a\x7f")
    tune, fuse = history(compiled, status=1)["steps"][3:5]
    assert tune["state"] == "unreadable" and fuse["since"] == "2_rename.onnx"
    assert "t1" in [change["b"] for change in fuse["changes"]]
    text = irlens("diff", compiled, "--value", "t1", status=1).stdout
    assert "cannot be read" in text and "(since 2_rename.onnx)" in text


def test_what_was_not_compared_is_not_clean(tmp_path):
    save_chain(tmp_path / "1.onnx")
    assert "only one dump" in irlens("diff", tmp_path, status=3).stdout
    save_chain(tmp_path / "2.onnx", external=True)
    irlens("diff", tmp_path)
    (tmp_path / "2.onnx.data").unlink()
    assert "1 weight could not be compared" in irlens("diff", tmp_path, status=3).stdout


def test_refusals(tmp_path):
    assert "no dumps" in refusal("diff", tmp_path)
    (tmp_path / "1.onnx").touch()
    assert "1.onnx: the file is empty" in refusal("diff", tmp_path)
    save_chain(tmp_path / "2.onnx")
    assert "name a second" in refusal("diff", tmp_path / "2.onnx")
    assert "two graphs" in refusal("diff", tmp_path, "--dim", "n=2")
    assert "'z'" in refusal("diff", tmp_path, "--value", "z")
    assert "being read" in refusal("diff", tmp_path, "-o", tmp_path / "2.onnx")
    index = {"schema": "irlens.dumps/1", "dumps": [{"file": "../1.onnx"}]}
    (tmp_path / "index.json").write_text(json.dumps(index))
    assert "not in the folder" in refusal("diff", tmp_path)


@pytest.mark.parametrize("name", ["exp", "t2", "%t2"])
def test_a_value_is_followed_under_any_of_its_names(compiled, name):
    assert events(compiled, name) == [
        ("expand", "made", "exp"),
        ("rename", "renamed", "t2"),
        ("fuse", "replaced", "fused"),
    ]


def test_a_value_changes_with_its_attributes_and_weights_alone(compiled):
    assert [kind for _, kind, _ in events(compiled, "t1")] == ["present", "renamed", "changed"]
    for name in "scaled", "w":
        assert events(compiled, name) == [("input", "present", name), ("scale", "changed", name)]
    assert events(compiled, "x", status=0) == [("input", "present", "x")]
    text = irlens("diff", compiled, "--value", "leaky", status=1).stdout
    assert re.search(r"9_tune.onnx +changed.*\n  - %t1.*alpha=0.1\)\n  \+ %t1.*alpha=0.2\)\n", text)


def test_a_value_is_followed_into_its_twin_or_to_its_end(tmp_path):
    folder = dumps_of(tmp_path, "cse,dce")
    assert events(folder, "b")[1:] == [("cse", "replaced", "a")]
    assert events(folder, "unused")[1:] == [("dce", "removed", None)]


def test_a_weight_is_followed_into_the_one_that_it_was_folded_into(tmp_path):
    graph = """input %x: f32[1,1,2]
    weight %kernel: f32[2,1,1] = [1, 2]
    weight %p: f32[2] = [3, 4]
    %c: f32[1,2,2] = onnx.Conv(%x, %kernel)
    %y: f32[1,2,2] = onnx.BatchNormalization(%c, %p, %p, %p, %p)
    output %y"""
    irlens(
        "opt", write_graph(tmp_path, graph), "--passes=fuse-conv-bn", "--dump-dir", tmp_path / "d"
    )
    _, (_, _, folded) = events(tmp_path / "d", "kernel")
    assert re.search(rf"Conv\(%x, %{folded},", (tmp_path / "d/001_fuse-conv-bn.irl").read_text())
    assert events(tmp_path / "d", "c")[1:] == [("fuse-conv-bn", "replaced", "y")]


def test_autodeploy_dumps(tmp_path):
    def dump(op):
        call = (
            f"%y = aten.{op}.Tensor(%x : 2 : torch.int64, %w : 2 : torch.int64) : 2 : torch.int64"
        )
        return dump_text({"model": ["%x : 2 : torch.int64", call, "output %y"]})

    (tmp_path / "001_export_to_gm.txt").write_text(dump("add"))
    (tmp_path / "002_post_export_cleanup.txt").write_text(dump("add"))
    assert "no keyword arguments" in irlens("diff", tmp_path).stdout
    (tmp_path / "003_sharding_detect.txt").touch()
    assert states(tmp_path, 3)[2] == ("003_sharding_detect.txt", "unreadable")
    (tmp_path / "004_compile_fuse.txt").write_text(dump("mul"))
    assert events(tmp_path, "y")[1:] == [("compile_fuse", "changed", "y")]


@pytest.mark.parametrize("style", ["text", "markdown"])
def test_a_limit_keeps_the_pass_that_changed_something(tmp_path, style):
    for number in range(40):
        save_chain(tmp_path / f"{number}_pass.onnx", gain=1 + (number + 1) // 2)
    whole = irlens("diff", tmp_path, "--format", style, status=1).stdout
    cut = irlens("diff", tmp_path, "--format", style, "--max-tokens", 150, status=1).stdout
    assert len(cut) < 150 * 5 < len(whole) and "1_pass.onnx" in cut and "no change" not in cut
    assert f"left out: {20 - cut.count('_pass.onnx')} changed steps" in cut
    assert "20 other steps" in cut and f"irlens diff {tmp_path}" in cut


def test_a_limit_on_json_says_what_it_left_out(compiled):
    report = history(compiled, "--max-tokens", 300, status=1)
    assert {step["state"] for step in report["steps"]} == {"changed"}
    assert report["left_out"] == {
        "entries": 6 - len(report["steps"]),
        "command": f"irlens diff {compiled} --format json",
    }
    assert history(compiled, "--max-tokens", 9000, status=1) == history(compiled, status=1)


def test_names_stay_text(tmp_path):
    save_chain(tmp_path / "1.onnx")
    save_chain(tmp_path / "2 ``@all <b>\n# \x1b[2J.onnx")
    assert "\x1b" not in irlens("diff", tmp_path).stdout
    markdown = irlens("diff", tmp_path, "--format", "markdown").stdout
    assert "- ``` 2 ``@all <b>\\x0a# \\x1b[2J.onnx ```, 2 nodes" in markdown


def test_the_page_shows_what_is_printed(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    scripts, reports = (
        code_blocks("docs/guides/compiler-pass.md", kind) for kind in ("sh", "text")
    )
    commands = "".join(scripts[:2]).splitlines()
    printed = [irlens(*line.split()[1:], status=None, cwd=tmp_path).stdout for line in commands]
    assert printed[1:] == reports[2:]
