"""The operators' tables against PyTorch's and ONNX's own schemas, and what a diff makes of them."""

import json
import re

import numpy as np
import onnx
import pytest
import torch
from harness import ROOT, irlens
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

OLDEST_OPSET = 7
UNSET = "no default"


def rows():
    """Each operator's parameters, as they are written."""
    for table in ("onnx", "aten"):
        text = re.sub(r"#.*", "", (ROOT / f"ir/schema/{table}.txt").read_text())
        for space, section in re.findall(r"^\[(.*)\]\n((?:[^\[\n].*\n)*)", text, re.MULTILINE):
            for names, parameters in re.findall(r"([^()]+)\(([^)]*)\).*\n", section):
                for name in names.split():
                    yield space, name, parameters.split()


def literal(text):
    return json.loads(text.replace("...", "").replace("none", "null").replace('"null"', '"none"'))


def defaults(words, opset=0):
    found = {}
    for word in words:
        name, first, since, later = re.fullmatch(
            r"[!~&?]?([^=]+)=?([^@]*)@?(\d*)=?(.*)", word
        ).groups()
        text = later if since and opset >= int(since) else first
        found[name] = literal(text) if text else UNSET
    return found


def test_the_schema_has_the_operators_that_run():
    listed = {f"{space}.{name}".removesuffix(".default") for space, name, _ in rows()}
    running = {name.removesuffix(".default") for name in irlens("list", "ops").stdout.split()}
    assert listed - {"aten.detach_"} == running  # that one has a row only to give it a kind


def torch_defaults(schema):
    found = {}
    for argument in schema.arguments:
        value = argument.default_value if argument.has_default_value() else UNSET
        if isinstance(value, list) and len(set(value)) == 1:
            value = value[:1]
        elif value not in (None, UNSET) and "MemoryFormat" in str(argument.real_type):
            value = ["contiguous"][value]
        elif value is not None and "ScalarType" in str(argument.real_type):
            value = UNSET  # the tables have no spelling for a dtype
        found[argument.name] = value
    return found


def test_names_orders_and_defaults_are_pytorchs():
    in_place = 0
    for space, name, words in rows():
        if space != "aten":
            continue
        base, _, overload = name.partition(".")
        overload = overload or "default"
        ours = defaults(word for word in words if word != "memory_order")
        theirs = torch_defaults(getattr(getattr(torch.ops.aten, base), overload)._schema)
        if base.startswith("resize"):
            del theirs["memory_format"]  # the reader puts memory_order in its place
        assert list(ours.items()) == list(theirs.items()), name
        # One that writes in place borrows the row, so its defaults must be the same.
        writer = getattr(getattr(torch.ops.aten, f"{base}_", None), overload, None)
        if writer is not None and not base.startswith("resize"):
            in_place += 1
            own = torch_defaults(writer._schema)
            assert all(own[key] == ours[key] for key in own.keys() & ours.keys()), name
    assert in_place > 100


def attribute_default(proto):
    if not proto.type:
        return UNSET
    value = onnx.helper.get_attribute_value(proto)
    if isinstance(value, list):
        return [item.decode() if isinstance(item, bytes) else item for item in value]
    return value.decode() if isinstance(value, bytes) else value


# The specification gives these in words alone.
IN_PROSE = {"strides": [1], "dilations": [1], "pads": [0]}


def assert_default(ours, theirs, name, where):
    ours = float(np.float32(ours)) if isinstance(ours, float) else ours
    assert ours == theirs or (theirs == UNSET and ours == IN_PROSE.get(name)), (where, name)


def test_attributes_and_defaults_are_onnxs_in_each_opset():
    compared = 0
    for space, name, words in rows():
        for opset in range(OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1):
            if space != "onnx" or not onnx.defs.has(name, opset):
                continue
            schema, ours = onnx.defs.get_schema(name, opset), defaults(words, opset)
            places = words.index("|") if "|" in words else len(words)
            assert "*" in words or places >= len(schema.inputs), (name, opset)
            for key, attribute in schema.attributes.items():
                if not key.startswith("value_string"):  # strings are not supported
                    theirs = attribute_default(attribute.default_value)
                    assert_default(ours[key], theirs, key, (name, opset))
                    compared += 1
    assert compared > 3000


def test_defaults_are_onnx_runtimes():
    schemas = {s.name: s for s in get_all_operator_schema() if s.domain == "com.microsoft"}
    compared = 0
    for space, name, words in rows():
        for key, ours in defaults(words).items():
            if space == "com.microsoft" and ours != UNSET:
                proto = onnx.AttributeProto.FromString(schemas[name].attributes[key]._default_value)
                assert_default(ours, attribute_default(proto), key, name)
                compared += 1
    assert compared > 30


def write(path, call):
    """`call` may start with an opset."""
    opset, call = re.fullmatch(r"(\d*) ?(.*)", call).groups()
    dialect = f"onnx\nopset onnx {opset or 20}" if call.startswith("onnx") else "fx"
    inputs = "input %x: f32[2,2]\ninput %y: f32[2,2]\ninput %z: f32[2,2]"
    weights = "weight %w: f32[2] = [1, 2]\nweight %v: f32[2] = [3, 4]"
    path.write_text(
        f"irlens 1 {dialect}\ngraph g {{\n{inputs}\n{weights}\n%r = {call}\noutput %r\n}}\n"
    )
    return path


def changes(tmp_path, a, b):
    paths = write(tmp_path / "a.irl", a), write(tmp_path / "b.irl", b)
    found = json.loads(irlens("diff", *paths, "--format", "json", status=None).stdout)["changes"]
    return [change["text"] for change in found if change["kind"] != "opset"]


ALIKE = [
    ("aten.softmax.int(%x, 1)", "aten.softmax.int(%x, dim=1)"),
    ("aten.softmax.int(%x, 1)", "aten.softmax.int(%x, dim=1, dtype=none)"),
    ("aten.linear(%x, %y, %w)", "aten.linear(%x, bias=%w, weight=%y)"),
    ("aten.elu(%x)", "aten.elu(%x, 1, scale=1.0)"),
    ("aten.elu(%x, 1.0)", "aten.elu(%x, alpha=1)"),
    ("aten.gelu(%x)", 'aten.gelu(%x, approximate="none")'),
    ("aten.conv2d(%x, %y)", "aten.conv2d(%x, %y, none, [1, 1], padding=[0, 0], groups=1)"),
    ("aten.add.Tensor(%x, %y)", "aten.add.Tensor(%y, %x, alpha=1)"),
    ("aten.mul.Tensor(%x, %w)", "aten.mul.Tensor(%w, other=%x)"),
    ("onnx.Add(%x, %y)", "onnx.Add(%y, %x)"),
    ("onnx.Mul(%w, %v)", "onnx.Mul(%v, %w)"),
    ("onnx.LeakyRelu(%x)", "onnx.LeakyRelu(%x, alpha=0.01)"),
    ("onnx.Conv(%x, %y)", "onnx.Conv(%x, %y, group=1, pads=[0, 0], strides=[1])"),
    ("11 onnx.Softmax(%x)", "11 onnx.Softmax(%x, axis=1)"),
    ("13 onnx.Softmax(%x)", "13 onnx.Softmax(%x, axis=-1)"),
    ("11 onnx.Softmax(%x)", "13 onnx.Softmax(%x, axis=1)"),
]

UNLIKE = [
    ("aten.softmax.int(%x, 1)", "aten.softmax.int(%x, dim=0)", "dim: 1 → 0"),
    ("aten.addmm(%x, %y, %z, 2, 3)", "aten.addmm(%x, %y, %z, alpha=2, beta=3)", "beta: 2 → 3"),
    ("aten.add.Tensor(%x, %y, alpha=2)", "aten.add.Tensor(%y, %x, alpha=2)", "operands swapped"),
    ("aten.add.Tensor(%x, %y)", "aten.add.Tensor(%x, %y, alpha=2)", "alpha: unset → 2"),
    ("aten.add_.Tensor(%x, %y)", "aten.add_.Tensor(%y, %x)", "operands swapped"),
    ("aten.sub.Tensor(%x, %y)", "aten.sub.Tensor(other=%x, self=%y)", "operands swapped"),
    ("aten.arange.start_step(0, 4)", "aten.arange.start_step(0, 4, 1.0)", "unset → 1.0"),
    ("aten.var.dim(%x, [0])", "aten.var.dim(%x, [0], unbiased=false)", "unset → false"),
    ("aten.conv2d(%x, %y)", "aten.conv2d(%x, %y, stride=[1, 2])", "unset → [1, 2]"),
    ("mine.op(%x, 1)", "mine.op(%x, dim=1)", "dim: unset → 1"),
    ("onnx.Sub(%x, %y)", "onnx.Sub(%y, %x)", "operands swapped"),
    ("onnx.Add(%x, %y)", "onnx.Add(%y, %y)", "reads another value"),
    ("onnx.Add(%x, %y)", "onnx.Add(%z, %x)", "reads another value"),
    ("6 onnx.Add(%x, %y, broadcast=1)", "6 onnx.Add(%y, %x, broadcast=1)", "operands swapped"),
    ("11 onnx.Softmax(%x)", "11 onnx.Softmax(%x, axis=-1)", "axis: unset → -1"),
    ("13 onnx.Softmax(%x)", "13 onnx.Softmax(%x, axis=1)", "axis: unset → 1"),
    ("11 onnx.Softmax(%x, axis=1)", "13 onnx.Softmax(%x)", "axis: 1 → unset"),
    ("11 onnx.Softmax(%x, axis=1)", "13 onnx.Softmax(%x, axis=-1)", "axis: 1 → -1"),
    (
        "10 onnx.RoiAlign(%x, %y, %z)",
        '16 onnx.RoiAlign(%x, %y, %z, coordinate_transformation_mode="half_pixel")',
        'unset → "half_pixel"',
    ),
]


@pytest.mark.parametrize(("a", "b"), ALIKE)
def test_another_spelling_is_no_change(tmp_path, a, b):
    assert changes(tmp_path, a, b) == changes(tmp_path, b, a) == []


@pytest.mark.parametrize(("a", "b", "text"), UNLIKE)
def test_another_meaning_is_one_change(tmp_path, a, b, text):
    (found,) = changes(tmp_path, a, b)
    assert text in found
    assert len(changes(tmp_path, b, a)) == 1


def chain(rng, layers, commutes, dropped=None):
    """Gated residual layers whose branches differ only in their weights."""
    lines = ["irlens 1 onnx\nopset onnx 20\ngraph g {\ninput %h0: f32[2]"]
    for i in range(layers):
        lines += [f"weight %{w}{i}: f32[2] = [{i}, {n}]" for n, w in enumerate("uv")]
    for i in range(layers):
        for op, result, operands in [
            ("Mul", f"a{i}", [f"h{i}", f"u{i}"]),
            ("Mul", f"b{i}", [f"h{i}", f"v{i}"]),
            ("Mul", f"g{i}", [f"a{i}", f"{'a' if i == dropped else 'b'}{i}"]),
            ("Add", f"h{i + 1}", [f"h{i}", f"g{i}"]),
        ]:
            first, second = rng.permutation(operands) if commutes else operands
            lines.append(f"%{result} = onnx.{op}(%{first}, %{second})")
    return "\n".join([*lines, f"output %h{layers}\n}}\n"])


@pytest.mark.parametrize("seed", range(5))
def test_one_change_stands_out_among_commuted_operands(tmp_path, seed):
    rng = np.random.default_rng(seed)
    a, b, c = (tmp_path / f"{name}.irl" for name in "abc")
    a.write_text(chain(rng, 20, False))
    b.write_text(chain(rng, 20, True))
    c.write_text(chain(rng, 20, True, dropped=7))
    irlens("diff", a, b, status=0)
    (change,) = json.loads(irlens("diff", a, c, "--format", "json", status=1).stdout)["changes"]
    assert (change["kind"], change["a"], change["detail"]) == ("rewired", "g7", "%b7 → %a7")


@pytest.mark.parametrize(
    "a, b, shown",
    [
        ("aten.addmm(%x, %y, %z, 2, 3)", "aten.addmm(%x, %y, %z, alpha=3, beta=4)", "%z, 4, 3)"),
        ("aten.elu(%x, scale=2)", "aten.elu(%x, 1, 3, input_scale=1)", "(%x, scale=3)"),
        ("aten.elu(%x)", "aten.elu(%x, 1, 3)", "(%x, 1, 3)"),
        (
            "onnx.Gemm(%x, %y, alpha=1.0, transB=1)",
            "onnx.Gemm(%x, %y, transA=0, transB=0)",
            "(%x, %y, alpha=1.0, transB=0)",
        ),
        (
            "onnx.Gemm(%x, %y, beta=2.0, alpha=3.0)",
            "onnx.Gemm(%x, %y, alpha=3.0)",
            "%y, alpha=3.0)",
        ),
    ],
)
def test_a_changed_node_is_shown_as_its_partner_is_spelt(tmp_path, a, b, shown):
    paths = write(tmp_path / "a.irl", a), write(tmp_path / "b.irl", b)
    lines = irlens("diff", *paths, status=1).stdout.splitlines()
    (before,), (after,) = ([x for x in lines if x.lstrip().startswith(f"{s} %")] for s in "-+")
    assert before.endswith(a) and after.endswith(shown)
