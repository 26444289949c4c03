"""Lint finds every planted problem, at its node, and nothing in a sound graph."""

import json

import numpy as np
import onnx
import pytest
from graphs import EXAMPLE, normal, write_graph
from harness import irlens, refusal
from onnx import helper, numpy_helper
from onnx_cases import NODE_DATA, declare, make_model

X = normal(2, 3)


def lint(path, *flags):
    """(level, name, text) for each problem."""
    done = irlens("lint", path, "--format", "json", *flags, status=None)
    report = json.loads(done.stdout)
    problems = [(p["level"], p["name"], p["text"]) for p in report["problems"]]
    assert report["schema"] == "irlens.lint/1"
    assert done.returncode == any(level == "error" for level, _, _ in problems)
    return problems


def expect(path, *expected):
    """Each text is a part of the problem's."""
    found = lint(path)
    assert [problem[:2] for problem in found] == [problem[:2] for problem in expected], found
    assert all(part in text for (*_, text), (*_, part) in zip(found, expected, strict=True)), found


def saved(folder, model):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def one_node(folder, call, *types, dialect="onnx"):
    inputs = "".join(f"input %{name}: {t}\n" for name, t in zip("abcde", types, strict=False))
    return write_graph(folder, f"{inputs}%y = {call}\noutput %y", dialect)


def test_every_problem_of_structure_in_one_go(tmp_path):
    node = helper.make_node
    repeats = node("Softmax", ["x"], ["repeats"], axis=0)
    repeats.attribute.append(helper.make_attribute("axis", 1))
    nodes = [
        node("Add", ["x", "nowhere"], ["uses"]),
        node("Neg", ["x"], ["twice"]),
        node("Abs", ["x"], ["twice"]),
        node("Neg", ["back"], ["forth"]),
        node("Neg", ["forth"], ["back"]),
        repeats,
        node("Gelu", ["x"], ["foreign"], domain="com.microsoft"),
        node("MatMul", ["x", "x"], ["misfit"]),
    ]
    path = saved(tmp_path, make_model(nodes, [declare("x", X)], ["uses", "dangling"]))
    expect(
        path,
        ("error", "uses", "'nowhere'"),
        ("error", "twice", "two values are named 'twice'"),
        ("error", "back", "cycle"),
        ("error", "repeats", "'axis' is given twice"),
        ("error", "dangling", "nothing defines the output"),
        ("error", "foreign", "no opset for the domain 'com.microsoft'"),
        ("error", "misfit", "f32[2,3], f32[2,3]"),
    )
    assert "defined twice" in refusal("dump", path)


def test_the_structure_of_text(tmp_path):
    body = "input %x: f32[2]\n%a = onnx.Neg(%b)\n%b = onnx.Neg(%a)\n%b = onnx.Neg(%x)\noutput %c"
    expect(
        write_graph(tmp_path, body),
        ("error", "a", "'b'"),
        ("error", "b", "defined twice"),
        ("error", "c", "nothing defines"),
    )


def test_a_conv_with_the_bias_of_its_sibling(tmp_path):
    x = normal(1, 4, 5, 5)
    arrays = {"wide": normal(32, 4, 1, 1), "narrow": normal(8, 4, 1, 1), "x_bias": normal(32)}
    weights = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    nodes = [helper.make_node("Conv", ["x", w, "x_bias"], [f"{w}_y"]) for w in ("wide", "narrow")]
    outputs = [declare("wide_y", normal(1, 32, 5, 5)), declare("narrow_y", normal(1, 8, 5, 5))]
    model = make_model(nodes, [declare("x", x)], outputs, weights)
    onnx.checker.check_model(model, full_check=True)
    path = saved(tmp_path, model)
    expect(path, ("error", "narrow_y", "[32], where [8] is needed; the bias is %x_bias"))
    assert "onnx.Conv(%x, %narrow, %x_bias)" in irlens("dump", path).stdout
    irlens("diff", path, path)


IMAGE = "f32[1,4,5,5]"
# The call, the types before the bias, its right length, and the level of a bias of one element.
BIASED = [
    ("onnx.Conv(%a, %b, %c)", ["?", "f32[6,4,1,1]"], 6, "error"),
    ("onnx.ConvTranspose(%a, %b, %c, group=2)", [IMAGE, "f32[4,3,1,1]"], 6, "error"),
    ("onnx.Gemm(%a, %b, %c, transB=1)", ["f32[2,4]", "f32[6,4]"], 6, "warning"),
    ("onnx.BatchNormalization(%a, %b, %c, %b, %b)", [IMAGE, "f32[4]"], 4, "error"),
    ("onnx.InstanceNormalization(%a, %b, %c)", [IMAGE, "f32[4]"], 4, "error"),
    ("onnx.GroupNormalization(%a, %b, %c, num_groups=2)", [IMAGE, "f32[2]"], 2, "error"),
    ("onnx.LayerNormalization(%a, %b, %c)", [IMAGE, "f32[5]"], 5, "warning"),
    ("aten.conv2d(%a, %b, bias=%c)", [IMAGE, "f32[6,4,1,1]"], 6, "error"),
    ("aten.conv_transpose2d.input(%a, %b, %c, groups=2)", [IMAGE, "f32[4,3,1,1]"], 6, "error"),
    (
        "aten.convolution(%a, %b, %c, [1, 1], [0, 0], [1, 1], true, [0, 0], 2)",
        [IMAGE, "f32[4,3,1,1]"],
        6,
        "error",
    ),
    ("aten.linear(%a, %b, %c)", [IMAGE, "f32[6,5]"], 6, "warning"),
    ("aten.addmm(%c, %a, %b)", ["f32[2,4]", "f32[4,6]"], 6, "warning"),
    ("aten.layer_norm(%a, [5], %b, %c)", [IMAGE, "f32[5]"], 5, "error"),
    ("aten.group_norm(%a, 2, %b, %c)", [IMAGE, "f32[4]"], 4, "error"),
    ("aten.batch_norm(%a, %b, %c, %b, %b, false, 0.1, 1e-5, true)", [IMAGE, "f32[4]"], 4, "error"),
]


@pytest.mark.parametrize(("call", "types", "length", "of_one"), BIASED)
def test_the_length_of_a_bias(tmp_path, call, types, length, of_one):
    dialect = "onnx" if call.startswith("onnx") else "fx"
    for given, levels in ((length, []), (2 * length, ["error"]), (1, [of_one])):
        found = lint(one_node(tmp_path, call, *types, f"f32[{given}]", dialect=dialect))
        assert [problem[:2] for problem in found] == [(level, "y") for level in levels], found


@pytest.mark.parametrize(
    ("op", "dtypes"),
    [
        ("Add", ["f4", "f2"]),
        ("Sqrt", ["i8"]),
        ("Where", ["f4", "f4", "f4"]),
        ("Gather", ["f4", "f4"]),
        ("Expand", ["f4", "i4"]),
    ],
)
def test_dtypes_that_onnx_forbids(tmp_path, op, dtypes):
    inputs = [declare(f"x{i}", np.ones(1, dtype)) for i, dtype in enumerate(dtypes)]
    model = make_model([helper.make_node(op, [i.name for i in inputs], ["y"])], inputs)
    with pytest.raises(onnx.shape_inference.InferenceError):
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    expect(saved(tmp_path, model), ("error", "y", "and must be"))


def test_a_wrong_declaration_is_reported_where_it_starts(tmp_path):
    body = """input %x: f32[n,3]
        %a: f32[n,4] = onnx.Neg(%x)
        %b: f32[n,4] = onnx.Neg(%a)
        %c: f16[n,3] = onnx.Abs(%x)
        %d: f32[5,3] = onnx.Exp(%x)
        output %b output %c output %d"""
    path = write_graph(tmp_path, body)
    expect(path, ("error", "a", "f32[n,4], but its node gives f32[n,3]"), ("error", "c", "f16"))
    assert [name for _, name, _ in lint(path, "--dim", "n=2")] == ["a", "c", "d"]


@pytest.mark.parametrize(("taken", "names"), [("true", ["bad"]), ("false", [])])
def test_a_branch_counts_if_it_is_taken(tmp_path, taken, names):
    body = f"""input %x: f32[2,3]
        weight %c: bool[] = {taken}
        %y = onnx.If(%c, then_branch=graph t {{ %bad = onnx.MatMul(%x, %x) output %bad }},
                         else_branch=graph e {{ %good = onnx.Neg(%x) output %good }})
        output %y"""
    assert [name for _, name, _ in lint(write_graph(tmp_path, body))] == names


@pytest.mark.parametrize(
    ("op", "weight", "expected"),
    [
        ("Mul", "f32[3] = [1, nan, 2]", ("error", "NaN; 1 of 3")),
        ("Add", "f16[3] = [1, inf, 2]", ("error", "infinity; 1 of 3")),
        ("Mul", "f32[3] = [1, -inf, 2]", ("error", "infinity")),
        ("Add", "f32[3] = [1, -inf, 2]", None),
        ("Min", "f32[3] = [0, -inf, 0]", None),
        ("Min", "f32[] = inf", None),
        ("Add", "f32[] = nan", ("warning", "NaN")),
        ("Add", "f32[3] = [0, -65520, 1]", ("warning", "overflow")),
        ("Add", "f32[] = 65519", None),
        ("Add", "f32[] = 2.9e-8", ("warning", "zero")),
        ("Add", "f32[] = 3e-8", None),
        ("Mul", "f32[3] = [0.5, 1e-12, 0]", None),
    ],
)
def test_numbers(tmp_path, op, weight, expected):
    body = f"input %x: {weight[:3]}[3]\nweight %w: {weight}\n%y = onnx.{op}(%x, %w)\noutput %y"
    expect(write_graph(tmp_path, body), *[(expected[0], "w", expected[1])] if expected else [])


def test_a_literal_that_f16_cannot_hold(tmp_path):
    path = one_node(tmp_path, "aten.add.Tensor(%a, 1e-12)", "f32[2]", dialect="fx")
    expect(path, ("warning", "y", "1e-12"))


def test_a_missing_weight_file(tmp_path):
    weights = [numpy_helper.from_array(X, "w")]
    model = make_model([helper.make_node("Neg", ["w"], ["y"])], weights=weights)
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    expect(path)
    (tmp_path / "w.bin").unlink()
    expect(path, ("error", "w", "w.bin"))


def test_unused_and_unsupported(tmp_path):
    body = """input %x: f32[2]
        input %spare: f32[2]
        weight %w: f32[] = 1
        %dead = onnx.Add(%x, %w)
        %odd = onnx.Odd(%x)
        %y = onnx.Neg(%odd)
        output %y"""
    path = write_graph(tmp_path, body)
    unused = [("warning", name, "no output depends") for name in ("spare", "w", "dead")]
    expect(path, ("warning", "odd", "does not know the operator onnx.Odd"), *unused)
    summary = "0 errors, 4 warnings; the shapes of 2 nodes could not be checked\n"
    assert irlens("lint", path, "--quiet").stdout == summary


def test_the_same_problem_in_many_layers_is_said_once(tmp_path):
    layers = "".join(f"%y{i} = onnx.MatMul(%x, %x)\noutput %y{i}\n" for i in range(32))
    path = write_graph(tmp_path, f"input %x: f32[2,3]\n{layers}")
    lines = irlens("lint", path, status=1).stdout.splitlines()
    assert lines[0] == "error  %y0 = onnx.MatMul   ×32" and len(lines) == 4
    assert len(lint(path)) == 32


@pytest.mark.parametrize(
    ("call", "types"),
    [
        ("onnx.GatherND(%a, %b)", ["f32[2,2]", "i64[3,?]"]),
        ("onnx.Resize(%a, none, %b)", [IMAGE, "f32[?]"]),
        ("onnx.DequantizeLinear(%a, %b)", ["i8[4]", "f32[?]"]),
        ("onnx.Squeeze(%a)", ["f32[n,1]"]),
    ],
)
def test_what_only_a_run_would_show_is_unchecked_and_no_error(tmp_path, call, types):
    summary = "0 errors, 0 warnings; the shapes of 1 node could not be checked\n"
    assert irlens("lint", one_node(tmp_path, call, *types)).stdout == summary


def test_no_false_alarm():
    """The named ones take their axes or scales as inputs."""
    names = ["test_slice", "test_squeeze", "test_resize_upsample_scales_linear"]
    names += [path.name for path in sorted(NODE_DATA.iterdir())[::40]]
    for path in [EXAMPLE, *(NODE_DATA / name / "model.onnx" for name in names)]:
        irlens("lint", path)


def test_a_limit_of_irlens_is_a_warning_and_chance_is_no_problem(tmp_path):
    wide = f"input %x: f32{[1] * 12} weight %at: i64[1] = [0] %y = onnx.Unsqueeze(%x, %at)"
    expect(write_graph(tmp_path, wide + " output %y"), ("warning", "y", "which is the limit"))
    expect(write_graph(tmp_path, "input %x: f32[2] %y = onnx.RandomUniformLike(%x) output %y"))
