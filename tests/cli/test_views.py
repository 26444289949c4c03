"""Parts, summaries, JSON, dot, and reports that stay within a number of tokens."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from graphs import EXAMPLE, normal, write_graph, write_tensors
from harness import IRLENS, ROOT, irlens, refusal
from safetensors.numpy import load_file
from test_fold import LAYER, decoder

EVERY_FORM = ROOT / "tests/cli/every_form.irl"
HOSTILE = 'it\'s $(a) "b" \\N &lt; \x1b[1m'


@pytest.fixture
def model(tmp_path):
    return write_graph(tmp_path, decoder(True))


def dump(*arguments):
    return irlens("dump", *arguments).stdout


def graph(*arguments):
    return json.loads(dump(*arguments, "--format", "json"))["graph"]


def results(part):
    return [node["outputs"][0]["label"] for node in part["nodes"]]


def follow(report, folder):
    """What each command that a report suggests prints."""
    path = {"PATH": f"{IRLENS.parent}:{os.environ['PATH']}"}
    printed = []
    for command in re.findall(r"(?:All|next): (irlens .*)", report):
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=folder,
            env=os.environ | path,
            capture_output=True,
            text=True,
        )
        assert done.returncode in (0, 1) and done.stdout, done.stderr
        printed.append(done.stdout)
    return printed


def words_and_marks(text):
    """No tokenizer makes fewer tokens of a text than this."""
    return len(re.findall(r"[A-Za-z]+|\d+|[^\sA-Za-z\d]+", text))


def test_a_scope_is_a_model_of_its_own(model, tmp_path):
    irlens("dump", model, "--scope", "layers.1.mlp", "-o", tmp_path / "part.irl")
    part = graph(tmp_path / "part.irl")
    assert results(part) == [f"layers.1.mlp.{name}" for name in ("gate", "act", "up", "mul")]
    assert [value["label"] for value in part["inputs"]] == ["layers.1.add"]
    assert [value["label"] for value in part["weights"]] == ["layers.1.gate", "layers.1.up"]
    assert part["outputs"] == ["layers.1.mlp.mul"]


def test_scopes_are_globs_that_add_up_and_fold(model):
    assert len(graph(model, "--scope", "layers.1")["nodes"]) == len(LAYER)
    assert len(graph(model, "--scope", "mlp", "--scope", "layers.2?.attn")["nodes"]) == 32 * 4 + 60
    assert "repeat 10 times, i = 10..19" in dump(model, "--scope", "layers.1?", "--fold")


def test_around_reaches_three_steps_each_way_and_the_part_runs(tmp_path):
    chain = "\n".join(f"%v{i + 1}: f32[3] = onnx.Sin(%v{i})  as name{i + 1}" for i in range(20))
    path = write_graph(tmp_path, f"input %v0: f32[3]\n{chain}\noutput %v20")
    assert dump(path, "--around", "name10") == dump(path, "--around", "%v10")
    irlens("dump", path, "--around", "v10", "-o", tmp_path / "part.irl")
    expected = x = normal(3)
    inputs = write_tensors(tmp_path, {"name6": x})
    irlens("run", tmp_path / "part.irl", "--inputs", inputs, "-o", tmp_path / "out.safetensors")
    for _ in range(7):
        expected = np.sin(expected)
    np.testing.assert_allclose(load_file(tmp_path / "out.safetensors")["name13"], expected, 1e-5)


def test_every_part_of_every_form_parses_back(tmp_path):
    for node in graph(EVERY_FORM)["nodes"]:
        for value in filter(None, node["outputs"][:1]):
            part = dump(EVERY_FORM, "--around", f"%{value['label']}")
            (tmp_path / "part.irl").write_text(part)
            assert dump(tmp_path / "part.irl") == part


def test_what_matches_nothing_gets_a_suggestion(model):
    assert "nearest is 'layers.17.mlp'" in refusal("dump", model, "--scope", "layer.17.mlp")
    assert "nearest is 'layers.17.mlp.act'" in refusal("dump", model, "--around", "17.mlp.actt")


@pytest.mark.parametrize("path", [EVERY_FORM, EXAMPLE])
def test_operand_types_parse_back(path, tmp_path):
    typed = dump(path, "--operand-types")
    assert re.search(r"\(%[\w.]+: \w+\[", typed)
    (tmp_path / "typed.irl").write_text(typed)
    assert dump(tmp_path / "typed.irl") == dump(path)


def test_an_operand_type_must_be_the_declared_one(tmp_path):
    path = write_graph(tmp_path, "input %x: f32[2]\n%y = onnx.Neg(%x: f16[2])\noutput %y")
    assert "%x is used with another type" in refusal("dump", path)


def test_summary_counts_and_collapses_only_what_is_the_same(tmp_path):
    body = decoder(True).replace("Sub(%layers.17.", "Div(%layers.17.")
    text = dump(write_graph(tmp_path, body), "--summary")
    each = 4 * 32 * 32 + 1
    assert f"g: 384 nodes, {32 * each + 4 * 32:,} parameters in 161 weights" in text
    assert "input %x: f32[4,32]\noutput %layers.31.out: f32[4,32]" in text
    assert "operators: 128 onnx.MatMul, 96 onnx.Add" in text
    assert re.findall(rf"\n    (\S.*?)  12 nodes, {each:,} parameters", text) == [
        "0..16, each of 17",
        "17",
        "18..31, each of 14",
    ]
    (tmp_path / "view.irl").write_text(text)
    assert "this is a summary view" in refusal("dump", tmp_path / "view.irl")


def test_json_has_every_kind_of_argument_exactly(tmp_path):
    body = r"""input %x: f32[n,?,2]
    weight %w: i64[2] = [9223372036854775807, -1]
    in a.b (Block)
    %y, _ = my.Op(%x, none, [%w, 1], f=0.1, g=inf, b=true, s="hi", z="a\x00\xff", d=f16,
                  t=f32[] 1.5, r=graph inner { output %x })  as why  at m.py:3
    output %y"""
    found = graph(write_graph(tmp_path, body))
    assert found["inputs"] == [{"name": "x", "label": "x", "dtype": "f32", "shape": ["n", None, 2]}]
    assert found["weights"][0]["tensor"]["elements"] == [2**63 - 1, -1]
    inner = {"name": "inner", "inputs": [], "weights": [], "nodes": [], "outputs": ["x"]}
    assert found["nodes"] == [
        {
            "op": "my.Op",
            "args": [
                {"value": "x"},
                {},
                {"list": [{"value": "w"}, {"int": 1}]},
                {"name": "f", "float": 0.1},
                {"name": "g", "float": "inf"},
                {"name": "b", "bool": True},
                {"name": "s", "string": "hi"},
                {"name": "z", "bytes": [97, 0, 255]},
                {"name": "d", "dtype": "f16"},
                {"name": "t", "tensor": {"dtype": "f32", "shape": [], "elements": [1.5]}},
                {"name": "r", "graph": inner},
            ],
            "outputs": [{"name": "why", "label": "y", "dtype": None, "shape": None}, None],
            "module": "a.b",
            "class": "Block",
            "line": "m.py:3",
        }
    ]


def test_dot_has_clusters_and_edges(model):
    text = dump(model, "--scope", "layers.3", "--format", "dot")
    uses = sum(len(re.findall(r"\{x\}|\{p\}(?!scale)", call)) for _, _, call in LAYER)
    assert text.count("subgraph cluster") == 3 and text.count(" -> ") == uses + 1


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_a_hostile_name_as_text(tmp_path):
    name = json.dumps(HOSTILE).replace("\\u001b", "\\x1b")
    body = f"input %x\nin {name}\n%y = {name}(%x) as {name}\noutput %y"
    text = dump(write_graph(tmp_path, body), "--format", "dot")
    drawn = subprocess.run(
        ["dot", "-Tjson"], input=text, capture_output=True, text=True, check=True
    )
    lines = [op.get("text") for o in json.loads(drawn.stdout)["objects"] for op in o["_ldraw_"]]
    assert lines.count(HOSTILE.replace("\x1b", "\\x1b")) == 2


def test_autodeploy_style_reads_back_with_the_same_operators(tmp_path):
    irlens("dump", EXAMPLE, "--style", "autodeploy", "-o", tmp_path / "dump.txt")
    assert not (tmp_path / "dump.txt").read_text().startswith("irlens")
    ours, theirs = ([n["op"] for n in graph(p)["nodes"]] for p in (EXAMPLE, tmp_path / "dump.txt"))
    assert ours == [op for op in theirs if op != "operator.getitem"]


@pytest.mark.parametrize(
    "flags",
    [
        "--fold --summary",
        "--operand-types --summary",
        "--fold --format=dot",
        "--max-tokens=9 --format=json",
        "--summary --style=autodeploy",
        "--format=json --style=autodeploy",
    ],
)
def test_views_that_do_not_combine_are_refused(model, flags):
    assert "does not go with" in refusal("dump", model, *flags.split())


def test_a_limit_steps_down_from_whole_to_folded_to_truncated(model, tmp_path):
    assert dump(model, "--max-tokens", 100_000) == dump(model)
    folded = dump(model, "--max-tokens", 2000)
    assert folded.startswith(dump(model, "--fold")) and follow(folded, tmp_path) == [dump(model)]
    for limit in (250, 400, 600):
        text = dump(model, "--max-tokens", limit)
        assert limit / 3 < words_and_marks(text) <= limit
        shown = len(re.findall(r" = onnx\.", text))
        assert f"Left out: {384 - shown} of 384 nodes" in text and "// g: 384 nodes" in text
    (tmp_path / "view.irl").write_text(text)
    assert "this is a truncated view" in refusal("dump", tmp_path / "view.irl")


def test_a_limit_keeps_the_nearest_nodes_and_its_commands_work(tmp_path):
    body = decoder(True).replace("input %x: f32[4,", "input %x: f32[n,")
    write_graph(tmp_path, body).rename(tmp_path / f"-{HOSTILE}.irl")
    flags = ["--dim", "n=4", "--around", "layers.17.add", "--scope", "layers.2?"]
    operand = ["--", f"-{HOSTILE}.irl"]
    text = irlens("dump", *flags, "--max-tokens", 600, *operand, cwd=tmp_path).stdout
    assert "%layers.17.add: f32[4,32] = " in text and "%layers.20" not in text
    assert "\x1b" not in text and "--dim n=4" in text
    following, everything = follow(text, tmp_path)
    assert re.search(r"--around (\S+)\n", text)[1] + ": f32[4,32] = " in following
    assert everything == irlens("dump", *flags, "--fold", *operand, cwd=tmp_path).stdout


def test_a_limit_makes_a_summary_shallower(model, tmp_path):
    text = dump(model, "--summary", "--max-tokens", 150)
    assert "384 nodes" in text and "mlp" not in text
    assert follow(text, tmp_path) == [dump(model, "--summary")]


def test_check_shows_as_much_as_its_limit_has_room_for(tmp_path):
    pairs = (f"%s{i}: f32[64] = onnx.Sin(%x)\n%y{i}: f32[64] = onnx.Neg(%s{i})" for i in range(9))
    outputs = "".join(f"\noutput %y{i}" for i in range(9))
    path = write_graph(tmp_path, "input %x: f32[64]\n" + "\n".join(pairs) + outputs)
    x = normal(64)
    tensors = {"x": x, **{f"y{i}": np.sin(x) + i + 1 for i in range(9)}}
    capture = write_tensors(tmp_path, tensors, f"{HOSTILE}.safetensors")

    def report(*flags):
        return irlens("check", path, capture, *flags, status=1).stdout

    assert report().count("wrong  %") == 4
    whole = report("--max-tokens", 100_000)
    assert whole.count("wrong  %") == 9 and "left out" not in whole
    assert "    %s8: f32[64] = onnx.Sin(%x)\n    %y8: f32[64] = onnx.Neg(%s8)\n" in whole
    short = report("--max-tokens", 450)
    shown = short.count("wrong  %")
    assert short.startswith("wrong  %y0") and words_and_marks(short) <= 450
    assert f"left out: {9 - shown} findings" in short and short.endswith("9 values: 9 wrong\n")
    assert follow(short, tmp_path) == [whole]
    assert "does not go with" in refusal("check", path, capture, "--max-tokens=9", "--format=json")
