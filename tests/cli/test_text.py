"""IR text: it comes back the same, and what is malformed is refused with its line."""

from pathlib import Path

import pytest
from graphs import write_graph
from harness import irlens, refusal
from onnx import helper, save

EVERY_FORM = Path(__file__).with_name("every_form.irl").read_text()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n// a note\n" + text.replace(", ", " ,\t").replace("\n", "  // a note\n"),
        lambda text: text.replace("\n", " "),
    ],
)
def test_every_form_comes_back_however_it_was_saved(save, tmp_path):
    (tmp_path / "any.name").write_bytes(save(EVERY_FORM).encode())
    assert irlens("dump", tmp_path / "any.name").stdout == EVERY_FORM


@pytest.mark.parametrize(
    "body, cause",
    [
        ("%a = onnx.Neg(%b)\n%b = onnx.Neg(%a)", "line 4: %b is used before it is defined"),
        ("%a = onnx.Neg(%a)", "cyclic"),
        ("input %a\ninput %a", "%a is defined twice"),
        ("input %a as n  input %b as n", "two values are named 'n'"),
        ("weight %w: f32[3] = [1.0, 2.0]", "size disagrees with its shape"),
        ("weight %w: i8[] = 128", "a number that i8 holds"),
        ("weight %w: f32[3] = @2", "no 'file' line declares @2"),
        ("input %a: float[3]", "'float' is not a dtype"),
        ("input %a: f32[-3]", "negative size"),
        ("input %a: f32[" + "1," * 12 + "1]", "more than 12 dimensions"),
        ("input %a: f32[9999999,9999999]", "2^40 elements"),
        ("input %a  output written %a  output %a", "only the last outputs"),
        ("x.Op(graph r { input %i  output written %i })", "of the main graph"),
        ("x.Op(a=1, a=2)", "'a' is given twice"),
        ("x.Op(" + "[" * 100000, "nest more than"),
        ('x.Op("open)', "no closing quote"),
        ("x.Op(graph r { input %i })  output %i", "%i is used where it is not defined"),
    ],
    ids=lambda text: text[:24],
)
def test_malformed_text_is_refused(body, cause, tmp_path):
    message = refusal("dump", write_graph(tmp_path, body))
    assert "model.irl" in message and cause in message


def test_one_inserted_node_changes_two_lines(tmp_path):
    def dump_of(operators):
        nodes, last = [], "x"
        for module, operator in operators:
            name = f"{module}_{operator}"
            nodes.append(helper.make_node(operator, [last], [name], f"/{module}/node"))
            last = name
        ends = [[helper.make_tensor_value_info(name, 1, [2])] for name in ("x", last)]
        save(helper.make_model(helper.make_graph(nodes, "g", *ends)), tmp_path / "m.onnx")
        return set(irlens("dump", tmp_path / "m.onnx").stdout.splitlines())

    layers = [(f"layers.{i}", operator) for i in range(4) for operator in ("Neg", "Exp")]
    before, after = dump_of(layers), dump_of([*layers[:3], ("layers.1", "Abs"), *layers[3:]])
    assert [line.split(":")[0] for line in sorted(after - before)] == [
        "  %layers.1.abs",
        "  %layers.1.exp",
    ]


def test_a_newer_version_is_refused(tmp_path):
    (tmp_path / "new.irl").write_text("irlens 2 onnx graph g {}")
    assert "version 2" in refusal("dump", tmp_path / "new.irl")
