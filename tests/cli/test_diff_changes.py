"""A change's boundary, its place, and which changes count as alike."""

import json
import shlex

import pytest
from harness import irlens, refusal
from test_diff import pair, report  # noqa: F401

# ruff: noqa: F811


def stack(layer, count, before=""):
    """Layer i makes %x{i+1} of %x{i}. In its text, # is the prefix of its own values."""
    lines = ["input %x0: f32[4,4]", "input %keep: f32[4,4]", before]
    for i in range(count):
        body = layer(i).replace("%x", f"%x{i}").replace("#", f"%v{i}")
        lines += [f"weight %w{i}: f32[4,4] = {[i] * 16}", f"in layers.{i}", body]
        lines += [f"%x{i + 1} = onnx.MatMul(%v{i}y, %w{i})"]
    return "\n".join([*lines, f"output %x{count}"])


def titles(paths, *flags):
    text = irlens("diff", *paths, *flags, status=1).stdout
    return [line for line in text.splitlines() if line.startswith("@@")]


@pytest.mark.parametrize("count", [3, 30])
def test_a_shared_operand_does_not_join_the_layers(pair, count):
    before = stack(
        lambda _: "#s = onnx.Add(%x, %mask) #y = onnx.Softmax(#s)", count, "%mask = onnx.Log(%keep)"
    )
    paths = pair(before, stack(lambda i: f"#y = my.Causal(%x, scale={1 + (i == 1)})", count))
    assert titles(paths) == [
        "@@ 2 nodes became 1 my.Causal @@ in layers.1",
        "@@ 1 onnx.Log removed @@",
        f"@@ 2 nodes became 1 my.Causal ×{count - 1} @@ in layers.0",
    ]
    assert [c["module"] for c in report(paths, status=1)["changes"] if c.get("odd")] == ["layers.1"]


def test_nor_does_one_that_takes_the_place_of_a_value_in_each(pair):
    own = stack(lambda _: "#m = onnx.Log(%keep) #y = onnx.Add(%x, #m)", 30)
    shared = stack(lambda _: "#y = onnx.Add(%x, %mask)", 30, "%mask = onnx.Neg(%keep)")
    for graphs in ((own, shared), (shared, own)):
        paths = pair(*graphs)
        found = report(paths, status=1)["changes"]
        assert max(len(c["a_all"] + c["b_all"]) for c in found) <= 2
        assert len(titles(paths)) == 2


def test_the_parts_of_a_fused_projection_are_one_change(pair):
    end = "#p = onnx.Sub(#q, #k) #y = onnx.Div(#p, #v)"
    apart = stack(lambda _: f"#q = my.Q(%x) #k = my.K(%x) #v = my.V(%x) {end}", 4)
    parts = " ".join(f"#{name} = my.Part(#all, at={i})" for i, name in enumerate("qkv"))
    fused = stack(lambda _: f"#all = my.QKV(%x) {parts} {end}", 4)
    assert titles(pair(apart, fused)) == ["@@ 3 nodes became 4 nodes ×4 @@ in layers.0"]


# The usual rewrite and the odd one, which have the same operators and arguments.
ODD_ONES = {
    "boundary": ("#a, #b = my.Both(%x, %keep)", "#b, #a = my.Both(%x, %keep)"),
    "operands": ("#a, #b = my.Both(%x, %keep)", "#a, #b = my.Both(%keep, %x)"),
    "inner wiring": (
        "#t = my.T(%x) #a, #b = my.Both(#t, %x)",
        "#t = my.T(%x) #a, #b = my.Both(%x, #t)",
    ),
    "constant": ("#a, #b = my.Both(%x, %axes)", "#a, #b = my.Both(%x, %other)"),
}


@pytest.mark.parametrize("what", ODD_ONES)
def test_a_layer_that_is_wired_otherwise_is_the_odd_one_out(pair, what):
    constants = "weight %axes: i64[2] = [0, 1] weight %other: i64[2] = [1, 0]"
    end = " #y = onnx.Sub(#a, #b)"
    old = stack(lambda _: "#a = onnx.Pow(%x, %keep) #b = onnx.Relu(%x)" + end, 12, constants)
    paths = pair(old, stack(lambda i: ODD_ONES[what][i == 7] + end, 12, constants))
    odd, usual = titles(paths)
    assert odd.endswith("@@ in layers.7") and "×11" in usual


def test_changes_of_other_shapes_are_not_alike(pair):
    def graph(op):
        return "\n".join(
            f"input %x{i}: f32[{size}] %y{i}: f32[{size}] = onnx.{op}(%x{i}) output %y{i}"
            for i, size in enumerate([4, 4, 8, 4])
        )

    def ordered(text):
        words = text.replace(" %y", "\n%y").replace("output\n", "\noutput ").splitlines()
        return "\n".join(sorted(words, key=lambda line: "i%o".index(line[0])))

    paths = pair(ordered(graph("Relu")), ordered(graph("Gelu")))
    assert titles(paths) == [f"@@ onnx.Relu became onnx.Gelu {n}@@" for n in ("", "×3 ")]


def test_a_limit_keeps_the_line_where_a_long_change_is_odd(pair):
    def chain(i):
        steps = [
            f"#t{k + 1} = my.Step(#t{k}, by={7 if (i, k) == (5, 1) else 1})" for k in range(30)
        ]
        return " ".join(["#t0 = my.Start(%x)", *steps, "#y = my.End(#t30)"])

    paths = pair(stack(lambda _: "#y = onnx.Relu(%x)", 9), stack(chain, 9))
    text = irlens("diff", *paths, "--max-tokens", 600, status=1).stdout
    assert "by=7" in text and "first differs at %v5t2" in text and "lines left out" in text


def test_room_that_is_left_goes_to_the_new_lines(pair):
    def chain(op, length):
        steps = [f"%t{k + 1} = my.{op}(%t{k}, by={k})" for k in range(length)]
        return " ".join(["input %t0", *steps, f"output %t{length}"])

    paths = pair(chain("Old", 80), chain("New", 20))
    text = irlens("diff", *paths, "--max-tokens", 1000, status=1).stdout
    assert (text.count("my.Old("), text.count("my.New(")) == (8, 20)
    assert "(72 of 80 lines left out)" in text and "--around t80" in text


def test_a_constant_shows_where_it_is_read(pair):
    start = "input %x weight %val_3: i64[1] = [2] weight %eps: f32[] = 0.5"
    paths = pair(*(f"{start} %y = my.{op}(%x, %val_3, %eps) output %y" for op in "FG"))
    assert "my.G(%x, [2], %eps=0.5)\n" in irlens("diff", *paths, status=1).stdout


def test_json_has_the_boundary(pair):
    end = "%n = onnx.Neg(%high) output %n output %low"
    old = f"input %x %low = my.Low(%x) %high = my.High(%x) {end}"
    new = f"input %x %high, %low = onnx.Split(%x) {end}".replace("%high", "%s0")
    (change,) = report(pair(old, new), status=1)["changes"]
    assert change["boundary"] == [
        {"a": "high", "b": "s0", "readers": ["n"]},
        {"a": "low", "b": "low", "readers": []},
    ]


def test_scope_narrows_and_is_offered_for_what_was_cut(pair, tmp_path):
    pair(*(stack(lambda i, k=k: f"#y = my.F(%x, by={k * i + k})", 12) for k in (1, 2)))
    paths, here = ("a.irl", "b.irl"), {"cwd": tmp_path, "status": 1}
    text = irlens("diff", *paths, "--max-tokens", 300, **here).stdout
    shown = text.count("@@ my.F")
    assert 0 < shown < 12
    command = shlex.split(text.split("to see the next: ")[1].splitlines()[0])
    part = irlens(*command[1:], **here).stdout
    assert part.startswith("1 change: 1 changed; 11 changes elsewhere\n")
    assert f"@@ in layers.{shown}\n" in part
    found = json.loads(irlens("diff", *paths, "--around", "v3y", "--format", "json", **here).stdout)
    assert [change["a"] for change in found["changes"]] == ["v3y"]
    assert found["summary"]["elsewhere"] == 11
    calm = irlens("diff", *paths, "--around", "keep", cwd=tmp_path).stdout
    assert calm == "no difference in this part; 12 changes elsewhere\n"
    assert "nearest is 'layers." in refusal("diff", *paths, "--scope", "leyers.3", cwd=tmp_path)
    assert "neither graph" in refusal("diff", *paths, "--around", "nothing", cwd=tmp_path)


def frames(*paths):
    return "\n".join(f'File "{path}", line {i + 1}, in forward' for i, path in enumerate(paths))


@pytest.mark.parametrize(
    ("path", "trace", "module", "line"),
    [
        ("L['self'].layers.0", frames("net.py", "<eval_with_key>.3"), "layers.0", "net.py:1"),
        ("L['self']._modules['h'][2]", frames("net.py", "/e/onnxscript/x.py"), "h.2", "net.py:1"),
        ("getattr(L['self'].h, '0').self", frames("/e/torch/_dynamo/x.py"), "h.0.self", None),
        ("h.slice(None, 30, None)._modules.4", frames("/e/torch/_ops.py"), "h.4", None),
        ("G['net'].up", frames("/torch/nn/linear.py", "/torch/fx/x.py"), "net.up", "linear.py:1"),
    ],
)
def test_a_place_has_nothing_of_the_tracer(tmp_path, path, trace, module, line):
    weight = "l_self_modules_up_proj_parameters_weight_"
    for name in ("relu", "tanh"):
        node = {
            "target": f"torch.ops.aten.{name}.default",
            "inputs": [{"name": "self", "arg": {"as_tensor": {"name": weight}}, "kind": 1}],
            "outputs": [{"as_tensor": {"name": "y"}}],
            "metadata": {"stack_trace": trace, "nn_module_stack": f"key,{path},net.Block"},
        }
        graph = {
            "inputs": [{"as_tensor": {"name": weight}}],
            "outputs": [{"as_tensor": {"name": "y"}}],
            "nodes": [node],
            "tensor_values": {},
        }
        signature = {
            "input_specs": [{"user_input": {"arg": graph["inputs"][0]}}],
            "output_specs": [{"user_output": {"arg": graph["outputs"][0]}}],
        }
        program = {
            "graph_module": {"graph": graph, "signature": signature},
            "schema_version": {"major": 8, "minor": 0},
        }
        (tmp_path / f"{name}.json").write_text(json.dumps(program))
    paths = tmp_path / "relu.json", tmp_path / "tanh.json"
    (change,) = report(paths, status=1)["changes"]
    assert (change["module"], change["line"]) == (module, line)
    assert "aten.tanh(%up_proj.weight)" in irlens("diff", *paths, status=1).stdout


def test_scope_narrows_a_history(pair, tmp_path):
    dumps = tmp_path / "dumps"
    dumps.mkdir()
    for step in range(3):
        text = stack(lambda i, step=step: f"#y = my.F(%x, by={int(i < step)})  at net.py:7", 3)
        pair(text, text)[0].rename(dumps / f"{step}_pass.irl")
    found = irlens("diff", dumps, "--scope", "layers.1", "--format", "json", status=1).stdout
    assert [
        [(change["module"], change["line"]) for change in step["changes"]]
        for step in json.loads(found)["steps"][1:]
    ] == [[], [("layers.1", "net.py:7")]]
    irlens("diff", dumps, "--scope", "layers.2")
    assert "no module matches" in refusal("diff", dumps, "--scope", "layers.9")
    assert "--numeric" in refusal("diff", dumps, "--scope", "layers.1", "--numeric")


def test_a_reader_that_takes_the_new_value_in_one_place_of_two_shows_which(pair):
    old = stack(lambda _: "#y = onnx.Sub(%x, %x)", 5)
    edits = ("#n = onnx.Neg(%x) #y = onnx.Sub(#n, %x)", "#n = onnx.Neg(%x) #y = onnx.Sub(%x, #n)")
    text = irlens("diff", *pair(old, stack(lambda i: edits[i == 3], 5)), status=1).stdout
    assert text.index("onnx.Sub(%x3, %v3n)") < text.index("×4") < text.index("onnx.Sub(%v0n, %x0)")


def test_changes_on_other_source_lines_are_shown_apart(pair):
    def layers(op):
        return stack(lambda i: f"#y = onnx.{op}(%x)  at net.py:{9 if i == 2 else 7}", 4)

    assert [title.split("@@")[2] for title in titles(pair(layers("Relu"), layers("Gelu")))] == [
        " at net.py:9 in layers.2",
        " at net.py:7 in layers.0",
    ]
