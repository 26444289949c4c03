"""AutoDeploy's text dumps, laid out from graphs that torch.export made."""

import json
import re

import pytest
import torch
from autodeploy_dumps import dump_of, dump_text
from graphs import EXAMPLE, EXAMPLE_CAPTURE, write_graph
from harness import irlens, refusal

X = "%x : 2x4 : torch.float32"


class Mixed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 6)
        self.prefix = torch.nn.Parameter(torch.ones(1, 3))

    def forward(self, x):
        left, right = self.linear(x).split(3, dim=1)
        with torch.no_grad():
            scale = right.cos()
        rows = torch.cat([self.prefix, left * scale])
        square = torch.einsum("ik,jk->ij", left, right).reshape(x.shape[0] * x.shape[0])
        return rows.to(torch.float16).clamp(None, 1e-5), square.sum()


@pytest.fixture(scope="module")
def exported():
    sizes = ({0: torch.export.Dim.AUTO},)
    return torch.export.export(Mixed(), (torch.ones(5, 4),), dynamic_shapes=sizes).module()


def written(folder, text, name="001_export_test.txt"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def as_ir(folder, text):
    return irlens("dump", written(folder, text)).stdout


def root(*lines):
    return dump_text({"(root)": lines})


def test_every_node_of_an_export_is_read_with_its_operands(tmp_path, exported):
    main, region = as_ir(tmp_path, dump_of(exported)).split("\nfunction ")
    for node in exported.graph.nodes:
        if node.op == "call_function":
            operands = re.search(rf"^  %{node.name}: .* = (.*)", main, re.MULTILINE)[1]
            assert set(re.findall(r"%(\w+)", operands)) == {n.name for n in node.all_input_nodes}
    rows = re.search(r"input %x: f32\[(s\d+),4\]", main)[1]
    for part in (
        "weight %linear_weight: f32[6,4] = absent",
        "weight %prefix: ? = absent",
        f"%cat: f32[{rows}+1,3] = aten.cat([%prefix, %mul",
        f'f32[{rows},{rows}] = aten.einsum("ik,jk->ij", [',
        f"%reshape: f32[{rows}*{rows}] =",
        "= operator.getitem(%split, 1)",
        "= aten.to.dtype(%cat, f16)",
        "= aten.clamp(%to, none, 1e-05)",
        "%sum_1: f32[] =",
    ):
        assert part in main
    assert "aten.cos(" in region


def test_ir_text_and_the_style_both_read_back(tmp_path, exported):
    text = as_ir(tmp_path, dump_of(exported))
    assert as_ir(tmp_path, text) == text
    styled = irlens("dump", written(tmp_path, text), "--style", "autodeploy").stdout
    assert as_ir(tmp_path, styled) == text


@pytest.mark.parametrize(
    ("spelled", "read"),
    [
        ("True, None, -3, 2.5, -inf, torch.bfloat16", "true, none, -3, 2.5, -inf, bf16"),
        ("x, cuda:0, torch.strided, ", '"x", "cuda:0", "torch.strided", ""'),
        ("[x, None, 'x', (1,), [], w]", '[%x, none, "x", [1], [], %w]'),
        ("(slice(None, 2, None), Ellipsis)", '["slice(None, 2, None)", "Ellipsis"]'),
        ("{'a, b': x}, (b h) d -> b h d", '["a, b", %x], "(b h) d -> b h d"'),
        ("%x : Max(1, s0)x4 : torch.float32, %x : ? : unknown", "%x, %x"),
        (
            "%<bound method Op.name of <Op(op='a', overload='b')>> : ? : unknown",
            "\"<bound method Op.name of <Op(op='a', overload='b')>>\"",
        ),
    ],
)
def test_python_literals(tmp_path, spelled, read):
    text = as_ir(tmp_path, root(X, f"%y = f({spelled}) : ? : N/A", "output %y, None"))
    assert f"  %y: ? = f({read})\n  output %y\n" in text


@pytest.mark.parametrize(
    ("spelled", "read"),
    [
        ("scalar : torch.int64", "i64[]"),
        ("0x4 : torch.bool", "bool[0,4]"),
        ("s0xs1 + 1x2*s0x(s1//2) : torch.float16", "f16[s0,s1+1,2*s0,floordiv(s1,2)]"),
        ("2xMax(1, u0)xs0**2 : torch.float8_e4m3fn", "f8e4m3fn[2,Max(1,u0),s0*s0]"),
        ("? : unknown", "?"),
        ("? : SymInt", '"SymInt"'),
        ("4x8 : torch.float4_e2m1fn_x2", '"4x8 : torch.float4_e2m1fn_x2"'),
        ("(2, ?) : (torch.int32, None)", '"(2, ?) : (torch.int32, None)"'),
    ],
)
def test_types(tmp_path, spelled, read):
    assert f"input %x: {read}\n" in as_ir(tmp_path, root(f"%x : {spelled}", "output %x"))


def test_no_type_is_inferred_without_the_keyword_arguments(tmp_path):
    dump = written(tmp_path, root(X, f"%y = aten.sum.default({X}) : ? : N/A", "output %y"))
    assert "%y: ? =" in irlens("dump", dump, "--shape", "x=2x4").stdout


@pytest.mark.parametrize(
    "target",
    [
        "<function {} at {}>",
        "<built-in method {} of type object at {}>",
        "functools.partial(<function {} at {}>, 1)",
    ],
)
def test_an_address_is_no_difference_and_a_name_is(tmp_path, target):
    def dump(name, address):
        call = target.format(name, address)
        lines = (
            X,
            f"%y = {call}({X}, %w : 4 : torch.float32, <T at {address}>) : ? : N/A",
            "output %y",
        )
        return written(tmp_path, root(*lines), f"{name}{address}.txt")

    same = irlens("diff", dump("add", "0x7f3a10"), dump("add", "0x55e0c8"))
    assert "no keyword arguments" in same.stderr
    irlens("diff", dump("add", "0x7f3a10"), dump("mul", "0x7f3a10"), status=1)


def test_a_change_in_a_second_module_shows(tmp_path, exported):
    text = dump_of(exported)
    edited = written(tmp_path, text.replace("aten.cos.", "aten.sin."), "edited.txt")
    report = irlens("diff", written(tmp_path, text), edited, "--format", "json", status=1)
    assert len(json.loads(report.stdout)["changes"]) == 1


def test_two_weights_in_each_others_places_show(tmp_path):
    def dump(first, second):
        return written(
            tmp_path,
            root(
                X,
                f"%y = aten.mul.Tensor({X}, %{first} : 4 : torch.float32) : ? : N/A",
                f"%z = aten.add.Tensor(%y : ? : unknown, %{second} : 4 : torch.float32) : ? : N/A",
                "output %z",
            ),
            f"{first}.txt",
        )

    irlens("diff", dump("gain", "bias"), dump("bias", "gain"), status=1)
    irlens("diff", dump("gain", "bias"), dump("other", "bias"), status=3)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", " \t").replace("\n", " \n\n"),
        lambda text: text.rstrip(),
    ],
)
def test_other_spellings_read_the_same(tmp_path, exported, respell):
    text = dump_of(exported)
    assert as_ir(tmp_path, respell(text)) == as_ir(tmp_path, text)


def test_a_dump_that_is_cut_short_is_refused(tmp_path):
    call = "%x_1 = aten.cat.default([x, x]) : 4x4 : torch.float32"
    text = dump_text({"a": [X, "output %x"], "b": [X, call, "output %x, %x_1"]})
    for length in range(len(text) - 1):
        if length > text.rindex("output") or length % 13 == 0:
            assert "001_export_test.txt: " in refusal("dump", written(tmp_path, text[:length]))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([X, X], "line 11: %x is defined twice"),
        (["%y = f([x]) : ? : N/A", X], "%x is used before it is defined"),
        (["%y = f([y]) : ? : N/A"], "%y is used before it is defined"),
        (["%y = f : ? : N/A"], "expected a call"),
        (["%y = f([1, 2) : ? : N/A"], "no closing ']'"),
        ([f"%y = f({'[' * 99}{']' * 99}) : ? : N/A"], "more than 32 deep"),
        (["Traceback"], "found 'Traceback'"),
        ([X, "output %x", X], "after an output line"),
        (["\0"], "NUL"),
    ],
)
def test_malformed_dumps(tmp_path, lines, cause):
    assert cause in refusal("dump", written(tmp_path, root(*lines, "output ")))


def test_nothing_computes_with_a_dump_or_with_its_ir_text(tmp_path):
    dump = written(tmp_path, root(X, f"%y = aten.gelu.default({X}) : ? : N/A", "output %y"))
    irlens("dump", dump, "-o", tmp_path / "dump.irl")
    for model in dump, tmp_path / "dump.irl":
        for command in (
            ("run", model, "-o", tmp_path / "out.safetensors"),
            ("check", model, EXAMPLE_CAPTURE),
            ("opt", model, "--passes", "cse"),
            ("lint", model),
        ):
            assert "leaves out keyword arguments" in refusal(*command)


def test_the_style_spells_a_pt2_as_python_does():
    styled = irlens("dump", EXAMPLE, "--style", "autodeploy").stdout.splitlines()
    expected = dump_of(torch.export.load(EXAMPLE).graph_module).splitlines()
    assert styled[2:9] == expected[2:9]
    lines = [line for line in expected if re.search(r"= aten\.(tanh|mul|pow|linear)\.", line)]
    assert len(lines) > 10 and set(lines) <= set(styled)


def test_the_style_keeps_onnx_sizes_results_and_regions(tmp_path):
    model = write_graph(
        tmp_path,
        """input %0: f32[batch,max_len,4]
        input %c: bool[]
        %a: f32[batch,max_len,2], %b: f32[batch,max_len,2] = onnx.Split(%0, axis=2, num_outputs=2)
        %y: f32[?] = onnx.If(%c, then_branch=graph t { output %a },
                             else_branch=graph e { output %b })
        output %y""",
    )
    text = as_ir(tmp_path, irlens("dump", model, "--style", "autodeploy").stdout)
    assert 'onnx.Split(%_0, "axis=2", "num_outputs=2")' in text
    assert "%b: f32[batch,max_len,2] = operator.getitem(%a_tuple, 1)" in text
    assert "%y: f32[?] = onnx.If(%c, %submod_1, %submod_2)" in text and text.count("function") == 2


def test_a_scope_is_found_in_the_names_of_the_nodes(tmp_path):
    kind = "2 : torch.float32"
    names = [f"model_layers_{layer}_mlp_silu" for layer in (1, 10)]
    calls = [f"%{name} = aten.silu.default(%x : {kind}) : {kind}" for name in names]
    dump = written(tmp_path, root(f"%x : {kind}", *calls, f"output %{names[0]}, %{names[1]}"))
    for scope in "model.layers.1", "model_layers_1", "layers.1.mlp":
        text = irlens("dump", dump, "--scope", scope).stdout
        assert names[0] in text and names[1] not in text
    assert "layers.2" in refusal("dump", dump, "--scope", "layers.2")


def test_a_read_that_moves_past_a_write_in_place_is_a_change(tmp_path):
    kind = "2 : torch.float32"
    calls = [f"%{op} = aten.{op}.default(%x : {kind}) : {kind}" for op in ("relu_", "neg")]
    a, b = (
        written(tmp_path, root(f"%x : {kind}", *order, "output %neg"), name)
        for name, order in (("a.txt", calls), ("b.txt", calls[::-1]))
    )
    assert "aten.neg reads another value" in irlens("diff", a, b, status=1).stdout
