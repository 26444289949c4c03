"""The structural diff: one edit is one change, and names and order are none."""

import json
import shlex

import edits
import numpy as np
import onnx
import pytest
from harness import ROOT, irlens, refusal
from onnx import helper, numpy_helper


@pytest.fixture
def pair(tmp_path):
    """Writes two graphs, from their bodies."""

    def write(a, b, dialect="onnx", tails=("", "")):
        paths = tmp_path / "a.irl", tmp_path / "b.irl"
        opset = "opset onnx 20\n" if dialect == "onnx" else ""
        for path, body, tail in zip(paths, (a, b), tails, strict=True):
            whole = f"irlens 1 {dialect}\n{opset}graph g {{\n{body}\n}}\n{tail}"
            path.write_text(body if body.startswith("irlens") else whole)
        return paths

    return write


def report(paths, *flags, status=None):
    return json.loads(irlens("diff", *paths, "--format", "json", *flags, status=status).stdout)


def changes(paths, *flags):
    found = report(paths, *flags, status=1)["changes"]
    return [(change["kind"], change["a"], change["b"]) for change in found]


@pytest.mark.parametrize("count", [0, 1, 3])
def test_random_edits_are_recovered_under_misleading_names(pair, count):
    for seed in range(30):
        a, b, expected = edits.case(seed, count)
        found = report(pair(a, b), status=1 if expected else 0)["changes"]
        assert sorted(c["kind"] for c in found) == sorted(kind for kind, _, _ in expected), seed
        # Two edits of a periodic chain can be exchanged, and still give the same graph.
        if count < 2 or edits.family_of(seed) != "chain":
            assert {(c["kind"], c["a"], c["b"]) for c in found} == set(expected), seed


BASE = """input %x: f32[2,2]
input %z: f32[2,2]
weight %q: f32[2,2] = [1, 2, 3, 4]
weight %k: f32[2,2] = [5, 6, 7, 8]
%a: f32[2,2] = onnx.MatMul(%x, %q)
%b: f32[2,2] = onnx.MatMul(%x, %k)
%c: f32[2,2] = onnx.Cast(%a, to=1)
%d: f32[2,2] = onnx.Relu(%c)
%e: f32[2,2] = onnx.Sub(%b, %z)
output %d
output %e"""

# What to replace, and the one change that it makes, with a piece of its text.
EDITS = {
    "swapped weights": (
        {"[1, 2, 3, 4]": "[5, 6, 7,8]", "[5, 6, 7, 8]": "[1, 2, 3, 4]"},
        ("swapped", "q", "q"),
        "two weights swapped",
    ),
    "transposed": ({"1, 2, 3, 4": "1, 3, 2, 4"}, ("weight", "q", "q"), "weight transposed"),
    "cast": ({"%q: f32": "%q: f16"}, ("weight", "q", "q"), "weight cast from f32 to f16"),
    "shared weight": (
        {"(%x, %k)": "(%x, %q)", "weight %k: f32[2,2] = [5, 6, 7, 8]": ""},
        ("rewired", "b", "b"),
        "%k → %q",
    ),
    "types follow": (
        {"to=1": "to=10", "%c: f32": "%c: f16", "%d: f32": "%d: f16"},
        ("attribute", "c", "c"),
        "the type of 1 later value changed",
    ),
    "type alone": ({"%d: f32[2,2]": "%d: f32[4]"}, ("type", "d", "d"), "f32[2,2] → f32[4]"),
    "operands": ({"(%b, %z)": "(%z, %b)"}, ("rewired", "e", "e"), "operands swapped"),
    "input type": ({"%z: f32[2,2]": "%z: f32[n,2]"}, ("input", "z", "z"), "→ f32[n,2]"),
    "input added": ({"input %x": "input %n: i64[]\ninput %x"}, ("input", None, "n"), "added"),
    "inputs reordered": (
        {"input %x: f32[2,2]\ninput %z": "input %z: f32[2,2]\ninput %x"},
        ("input", "z", "z"),
        "inputs reordered",
    ),
    "output removed": ({"output %d\n": ""}, ("output", "d", None), "output removed"),
    "output moved": ({"output %d": "output %c"}, ("output", "d", "c"), "%d → %c"),
    "outputs reordered": (
        {"output %d\noutput %e": "output %e\noutput %d"},
        ("output", "e", "e"),
        "outputs reordered",
    ),
    "unused weight": (
        {"weight %k": "weight %u: i64[] = 1\nweight %k"},
        ("added", None, "u"),
        "unused",
    ),
    "folded": (
        {"%b: f32[2,2] = onnx.MatMul(%x, %k)": "", "%k: f32[2,2] = [5": "%b: f32[2,2] = [9"},
        ("removed", "b", None),
        "1 node folded into a weight",
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_one_edit_is_one_change(pair, edit):
    replacements, expected, words = EDITS[edit]
    edited = BASE
    for old, new in replacements.items():
        edited = edited.replace(old, new)
    assert changes(pair(BASE, edited)) == [expected]
    assert words in irlens("diff", *pair(BASE, edited), status=1).stdout


def test_a_new_node_does_not_hide_that_it_reads_something_else(pair):
    edited = BASE.replace("%d: f32[2,2] = onnx.Relu(%c)", "%n = onnx.Neg(%b)\n%d = onnx.Relu(%n)")
    assert changes(pair(BASE, edited)) == [("added", None, "n"), ("rewired", "d", "d")]


def test_what_means_the_same_is_no_change(pair):
    constant = BASE.replace("weight %k: f32[2,2] =", "%k = onnx.Constant(value=f32[2,2]")
    assert report(pair(BASE, constant.replace("7, 8]", "7, 8])")), status=0)["changes"] == []
    assert report(pair(BASE, BASE.replace("%d: f32[2,2]", "%d")), status=0)["changes"] == []
    renamed = BASE.replace("%x", "%p_").replace("%z", "%q_")
    assert report(pair(BASE, renamed), status=0)["summary"]["renamed"] == 2


def test_an_opset_and_the_sharing_of_equal_weights_are_changes(pair):
    paths = pair(BASE, BASE)
    paths[1].write_text(paths[1].read_text().replace("onnx 20", "onnx 21"))
    assert changes(paths) == [("opset", None, None)]
    equal = BASE.replace("5, 6, 7, 8", "1, 2, 3, 4")
    tied = equal.replace("(%x, %k)", "(%x, %q)").replace("weight %k", "//")
    assert changes(pair(equal, tied)) == [("removed", "k", None)]


def test_symbolic_sizes_may_be_renamed_or_given(pair):
    def sized(first, second):
        return f"input %x: f32[{first},{second}]\n%y = onnx.Relu(%x)\noutput %y"

    report(pair(sized("n", "m"), sized("batch", "n")), status=0)
    assert changes(pair(sized("n", "m"), sized("n", "n"))) == [("input", "x", "x")]
    paths = pair(sized("n", 3), sized(2, 3).replace("%x", "%other"))
    report(paths, "--dim", "n=2", status=0)
    report(paths, "--shape", "x=2x3", status=0)
    assert "no size named 'k'" in refusal("diff", *paths, "--dim", "k=2")


def test_dead_twins_are_told_apart_by_what_joins_them(pair):
    def twins(order):
        lines = [f"%r{i} = onnx.Relu(%x)" for i in order]
        lines += [f"%s{i} = onnx.Sub(%r{i}, %r{i // 5 * 5 + (i + 1) % 5})" for i in order]
        return "\n".join(["input %x: f32[2]", *lines, "output %x"])

    shuffled = np.random.default_rng(0).permutation(40)
    report(pair(twins(range(40)), twins(shuffled)), status=0)


def model_with(folder, name, weight, **options):
    x, y = (helper.make_tensor_value_info(n, 1, weight.shape) for n in "xy")
    nodes = [helper.make_node("Mul", ["x", "w"], ["y"])]
    graph = helper.make_graph(nodes, "g", [x], [y], [numpy_helper.from_array(weight, "w")])
    onnx.save(helper.make_model(graph), folder / name, **options)
    return folder / name


def test_a_weight_says_how_far_it_moved(tmp_path):
    old = np.random.default_rng(0).normal(size=(30, 40)).astype(np.float32)
    new = np.where(old > 1, old * np.float32(1.5), old)
    paths = model_with(tmp_path, "a.onnx", old), model_with(tmp_path, "b.onnx", new)
    step = new.astype(np.float64) - old
    expected = {
        "elements": np.count_nonzero(step),
        "max_abs": np.abs(step).max(),
        "relative_l2": np.linalg.norm(step) / np.linalg.norm(old),
    }
    assert report(paths, status=1)["changes"][0]["moved"] == pytest.approx(expected, rel=1e-5)


def test_weights_that_cannot_be_read_are_not_called_equal(tmp_path):
    weight = np.ones((30, 40), np.float32)
    a = model_with(tmp_path, "a.onnx", weight)
    b = model_with(tmp_path, "b.onnx", weight, save_as_external_data=True, location="b.data")
    assert irlens("diff", a, b).stdout == "no difference\n"
    (tmp_path / "b.data").unlink()
    text = irlens("diff", a, b, status=3).stdout
    assert "1 weight not compared" in text and "b.data" in text
    assert report((a, b), "--allow-partial", status=0)["uncompared"] == 1


def test_regions_and_functions_are_compared(pair):
    branches = """input %c: bool[]
    input %x: f32[2]
    %y = onnx.If(%c, then_branch=graph t { %t = onnx.Elu(%x, alpha=1.0) output %t },
                     else_branch=graph e { %e = onnx.Neg(%x) output %e })
    output %y"""
    assert changes(pair(branches, branches.replace("1.0", "2.0"))) == [("attribute", "t", "t")]
    crossed = branches.replace("then_", "_").replace("else_", "then_").replace(" _b", " else_b")
    assert report(pair(branches, crossed), status=1)["changes"]
    hoisted = branches.replace("%e = onnx.Neg(%x)", "").replace("%y =", "%e = onnx.Neg(%x) %y =")
    assert changes(pair(branches, hoisted)) == [("rewired", "e", "e")]

    call = "input %x: f32[2]\n%y = my.f(%x)\noutput %y"
    body = "function my.f(k=1) { input %p %r = onnx.Relu(%p) output %r }"
    for old, new, expected in (
        ("Relu", "Tanh", ("operator", "r", "r")),
        ("k=1", "k=2", ("function", None, None)),
        (body, "", ("function", "r", None)),
    ):
        assert changes(pair(call, call, tails=(body, body.replace(old, new)))) == [expected]


def layers(fused, odd=None, prefix="v"):
    lines, x = ["input %x: f32[2]", "weight %half: f32[] = 0.5"], "%x"
    for i in range(32):
        p = f"%{prefix}{i}"
        lines += [f"weight {p}w: f32[2] = [{i}, 1]", f"{p}a: f32[2] = onnx.Add({x}, {p}w)"]
        if fused:
            lines += [f"{p}d: f32[2] = onnx.Gelu({p}a)"]
        else:
            lines += [f"{p}b: f32[2] = onnx.Erf({p}a)", f"{p}c: f32[2] = onnx.Mul({p}a, {p}b)"]
            lines += [f"{p}d: f32[2] = onnx.Mul({p}c, %half)"]
        lines += [f"{p}e: f32[2] = onnx.Softmax({p}d, axis={int(i == odd)})"]
        x = f"{p}e"
    return "\n".join([*lines, f"output {x}"])


def test_a_fusion_in_each_layer_is_said_once_and_the_odd_layer_stands_out(pair):
    paths = pair(layers(False), layers(True, odd=17, prefix="u"))
    text = irlens("diff", *paths, status=1).stdout
    assert [line for line in text.splitlines() if line.startswith("@@")] == [
        "@@ onnx.Softmax axis: 0 → 1 @@",
        "@@ 3 nodes became 1 onnx.Gelu ×32 @@",
    ]
    expected = [("rewrite", f"v{i}d", f"u{i}d") for i in range(32)]
    expected.insert(18, ("attribute", "v17e", "u17e"))
    assert changes(paths) == expected
    assert irlens("diff", *paths, "--quiet", status=1).stdout == text.splitlines(True)[0]
    assert "\x1b[31m- %v17e" in irlens("diff", *paths, "--color", "always", status=1).stdout


def test_the_manual_shows_a_real_report(pair, tmp_path):
    pair(layers(False), layers(True, odd=17))
    text = irlens("diff", "a.irl", "b.irl", cwd=tmp_path, status=1).stdout
    assert f"```text\n{text}```" in (ROOT / "docs/guides/compiler-pass.md").read_text()


def test_a_limit_keeps_the_rare_change_and_says_how_to_see_the_rest(pair, tmp_path):
    pair(layers(False), layers(True, odd=17))
    (tmp_path / "b.irl").rename(tmp_path / "it's b.irl")
    paths, here = ("a.irl", "it's b.irl"), {"cwd": tmp_path, "status": 1}
    text = irlens("diff", *paths, "--max-tokens", 150, **here).stdout
    assert "axis: 0 → 1" in text and "Gelu" not in text and "left out: 32 changes" in text
    command = shlex.split(text.split("to see all: ")[1])
    assert "×32" in irlens(*command[1:], **here).stdout
    cut = json.loads(irlens("diff", *paths, "--max-tokens", 500, "--format", "json", **here).stdout)
    assert "attribute" in [change["kind"] for change in cut["changes"]]
    assert 0 < cut["left_out"]["changes"] == 33 - len(cut["changes"])


def test_a_change_too_large_for_the_limit_does_not_hide_the_others(pair):
    def graph(length, axis):
        values = ", ".join(["%x"] * length)
        return f"""input %x: f32[2,2]
        %wide = onnx.Sum({values})
        %y: f32[2,2] = onnx.Softmax(%x, axis={axis})
        output %wide output %y"""

    paths = pair(graph(400, 0), graph(401, 1))
    assert "onnx.Sum" in irlens("diff", *paths, status=1).stdout
    text = irlens("diff", *paths, "--max-tokens", 500, status=1).stdout
    assert "axis: 0 → 1" in text and "onnx.Sum" not in text and "left out: 1 change\n" in text


def test_a_limit_first_takes_the_early_lines_of_a_long_change(pair):
    chain = [f"%v{i + 1}: f32[2] = onnx.Sin(%v{i})" for i in range(60)]
    short = "input %v0: f32[2]\n%v60: f32[2] = onnx.Cos(%v0)\noutput %v60"
    paths = pair("\n".join(["input %v0: f32[2]", *chain, "output %v60"]), short)
    whole = irlens("diff", *paths, status=1).stdout
    assert irlens("diff", *paths, "--max-tokens", 9000, status=1).stdout == whole
    text = irlens("diff", *paths, "--max-tokens", 600, status=1).stdout
    lines = whole.count("onnx.Sin(")
    assert f"({lines - 8} of {lines} lines left out)" in text and text.count("onnx.Sin(") == 8
    assert "left out: the lines marked" in text


def test_markdown_keeps_names_inside_its_block(pair):
    hostile = BASE.replace("onnx.Relu", '"x\\x0a```\\x0a<b>\\x1b"')
    lines = irlens(
        "diff", *pair(BASE, hostile), "--format", "markdown", status=1
    ).stdout.splitlines()
    assert lines[0] == "**1 change: 1 changed**" and "\x1b" not in "".join(lines)
    assert [line for line in lines if line.startswith("`")] == ["```diff", "```"] and lines[
        -1
    ] == "```"


def test_other_dialects_and_misuse(pair):
    paths = pair(BASE, "irlens 1 fx\ngraph g { input %x: f32[2] output %x }")
    assert "--numeric" in irlens("diff", *paths, status=1).stdout
    assert "one of the files being read" in refusal("diff", *paths, "-o", paths[1])
    assert "one of the files being read" in refusal("diff", *paths, "-o", paths[0])
    assert "folder" in refusal("diff", *paths, "--value", "x")
    assert "missing.irl" in refusal("diff", paths[0], "missing.irl")


def test_matching_starts_from_provenance_which_hides_nothing(tmp_path):
    def save(name, sources, alphas):
        nodes = [
            helper.make_node("Elu", ["x"], [f"{name}{i}"], alpha=v) for i, v in enumerate(alphas)
        ]
        for node, source in zip(nodes, sources, strict=True):
            node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=f"['', '{source}']")
        x = helper.make_tensor_value_info("x", 1, [2])
        onnx.save(
            helper.make_model(helper.make_graph(nodes, "g", [x], [x])), tmp_path / f"{name}.onnx"
        )
        return tmp_path / f"{name}.onnx"

    def pairs(sources, alphas):
        return [
            (a, b) for _, a, b in changes((save("a", "pq", [2.0, 3.0]), save("b", sources, alphas)))
        ]

    assert pairs("pq", [4.0, 5.0]) == [("a0", "b0"), ("a1", "b1")]
    assert pairs("qp", [4.0, 5.0]) == [("a0", "b1"), ("a1", "b0")]
    assert pairs("qp", [2.0, 5.0]) == [("a1", "b1")]
    report((save("a", "pq", [2.0, 3.0]), save("b", "qp", [2.0, 3.0])), status=0)
