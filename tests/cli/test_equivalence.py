"""diff --numeric and opt --verify. ONNX Runtime says which rewrites are sound."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from graphs import EXAMPLE, normal, write_tensors
from harness import irlens, refusal
from rewrites import REWRITES, ROWS, SQUARE, TAIL, build, f32, renamed


def numeric(a, b, *flags, status):
    done = irlens("diff", a, b, "--numeric", "--format", "json", *flags, status=status)
    return json.loads(done.stdout)["numeric"]


def pair(folder, before, after, weights=SQUARE, signature=ROWS):
    return (
        build(folder / "a.onnx", signature, before, weights),
        build(folder / "b.onnx", signature, after, weights),
    )


def forms(folder, case):
    return [
        build(folder / f"{number}_{name}.onnx", case.signature, getattr(case, name), case.weights)
        for number, name in enumerate(("before", "sound", "bad"))
    ]


def in_onnx_runtime(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {"x": normal(*session.get_inputs()[0].shape)})[0]


@pytest.mark.parametrize("name", REWRITES)
def test_a_bad_rewrite_is_traced_to_its_pass_and_node(name, tmp_path):
    case = REWRITES[name]
    before, sound, bad = forms(tmp_path, case)
    expected, kept, spoilt = map(in_onnx_runtime, (before, sound, bad))
    assert np.abs(kept - expected).max() < 2e-6 < 1e-5 < np.abs(spoilt - expected).max()

    passes = f"dce,exec{{cmd=cp {sound} {{out}}}},cse,exec{{cmd=cp {bad} {{out}}}},dce"
    report = irlens("opt", before, "--verify", "--passes", passes, status=1).stdout
    assert report.startswith("pass 4, exec: not equivalent at %")

    assert numeric(before, sound, status=0)["equivalent"]
    found = numeric(before, bad, status=1)
    assert not found["equivalent"] and found["first"] == dict(zip("ab", case.at, strict=True))
    report = irlens("opt", before, "--verify", f"--passes=exec{{cmd=cp {bad} {{out}}}}", status=1)
    assert f"'{case.at[1]}' should equal '{case.at[0]}'" in report.stdout


# Without names, siblings that swap weights are the same two nodes, wired the other way.
@pytest.mark.parametrize("name", [name for name in REWRITES if "siblings" not in name])
def test_names_are_not_needed(name, tmp_path):
    case = REWRITES[name]
    before, sound, bad = forms(tmp_path, case)
    renamed(sound)
    names = renamed(bad)
    assert numeric(before, sound, status=0)["first"] is None
    first = numeric(before, bad, status=1)["first"]
    assert first == {"a": case.at[0], "b": names[case.at[1]]}


def test_a_folder_of_dumps_names_the_pass(tmp_path):
    forms(tmp_path, REWRITES["gemm loses alpha"])
    text = irlens("diff", tmp_path, "--numeric", status=1).stdout
    assert text.startswith("2_bad.onnx: not equivalent at %h")
    steps = json.loads(irlens("diff", tmp_path, "--numeric", "--format=json", status=1).stdout)
    assert [step.get("numeric") for step in steps["steps"]] == [
        None,
        {"equivalent": True, "first": None},
        {"equivalent": False, "first": {"a": "h", "b": "h"}},
    ]
    (tmp_path / "2_bad.onnx").unlink()
    assert "and none the numbers" in irlens("diff", tmp_path, "--numeric").stdout


def layers(count, slope_at=lambda i: 0.1):
    lines = [
        f"a{i} = MatMul(x{i}, w{i}) b{i} = LeakyRelu<alpha={slope_at(i)}>(a{i}) "
        f"c{i} = Softmax(b{i}) d{i} = Add(x{i}, c{i}) x{i + 1} = Tanh(d{i})"
        for i in range(count)
    ]
    return f"x0 = Identity(x) {' '.join(lines)} y = Identity(x{count})"


def test_each_fault_is_one_finding_even_if_it_fades_before_the_output(tmp_path):
    weights = {f"w{i}": (16, 16) for i in range(200)}
    a, b = pair(tmp_path, layers(200), layers(200, lambda i: 0.2 if i in (3, 40) else 0.1), weights)
    assert np.abs(in_onnx_runtime(a) - in_onnx_runtime(b)).max() < 1e-6
    names = renamed(b)
    regions = numeric(a, b, status=1)["regions"]
    assert [(r["a_nodes"], r["b_nodes"], r["verdict"]) for r in regions] == [
        ([name], [names[name]], "wrong") for name in ("b3", "b40")
    ]


def test_a_difference_that_a_rewrite_undoes_is_no_finding(tmp_path):
    weights = SQUARE | {"more": f32(1.0001), "shift": f32(1e-4)}
    before = "g = MatMul(x, w1) f = Relu(g) e = MatMul(f, w2) s = Mul(e, more) h = Softmax(s) "
    after = "t = Mul(x, more) g = MatMul(t, w1) f = Relu(g) e = MatMul(f, w2) s = Add(e, shift) "
    a, b = pair(tmp_path, before + TAIL, after + "h = Softmax(s) " + TAIL, weights)
    assert numeric(a, b, status=0)["equivalent"]


def test_an_argmax_that_happens_to_agree_hides_nothing(tmp_path):
    body = "g = Gemm<alpha={}>(x, w1) f = Relu(g) h = MatMul(f, w2) y = ArgMax<axis=1>(h)"
    signature = "(float[6,16] x) => (int64[6,1] y)"
    a, b = pair(tmp_path, body.format(2.0), body.format(1.0), signature=signature)
    assert (in_onnx_runtime(a) == in_onnx_runtime(b)).all()
    assert numeric(a, b, status=1)["first"] == {"a": "g", "b": "g"}


def typed(path):
    model = onnx.load(path)
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("u", 1, [6, 16]))
    onnx.save(model, path)
    return path


def test_an_unknown_operator_that_stays_does_not_stop_the_comparison(tmp_path):
    start = "i = Identity(x) u = mine.Magic(i) p = MatMul(u, w1) h = Add(p, b1) "
    for gemm, status in [("Gemm", 0), ("Gemm<beta=2.0>", 1)]:
        a, b = pair(tmp_path, start + TAIL, f"u = mine.Magic(x) h = {gemm}(u, w1, b1) " + TAIL)
        found = numeric(typed(a), typed(b), status=status)
        assert found["first"] == ({"a": "h", "b": "h"} if status else None)


@pytest.mark.parametrize("backwards", [False, True])
def test_a_region_with_an_unknown_operator_is_unchecked_and_the_rest_is_judged(backwards, tmp_path):
    rest = " h = MatMul(u, w1) r = {}(h) y = MatMul(r, w3)"
    for activation, status in [("Tanh", 3), ("Relu", 1)]:
        a, b = pair(
            tmp_path, "u = Gelu(x)" + rest.format("Tanh"), "u = mine.G(x)" + rest.format(activation)
        )
        found = numeric(*[typed(a), typed(b)][:: -1 if backwards else 1], status=status)
        assert not found["equivalent"] and "mine.G" in found["regions"][0]["reason"]
        assert found["first"] == (None if status == 3 else {"a": "r", "b": "r"})


def test_two_random_nodes_are_not_one(tmp_path):
    draw = "{} = RandomNormal<shape=[6,16]>() "
    before = draw.format("u") + draw.format("v") + "s = Sub(u, v) y = Add(x, s)"
    a, b = pair(tmp_path, before, draw.format("u") + "s = Sub(u, u) y = Add(x, s)")
    assert numeric(a, a, status=0)["equivalent"]
    assert not numeric(a, b, status=None)["equivalent"]


def test_nan_on_both_sides_is_unchecked_until_the_inputs_suit(tmp_path):
    before, after = "s = Sqrt({}) y = Log(s)", "l = Log({}) y = Mul(l, half)"
    half = {"half": f32(0.5)}
    assert numeric(*pair(tmp_path, before.format("x"), after.format("x"), half), status=0)
    a, b = pair(tmp_path, *(f"n = Neg(x) {body.format('n')}" for body in (before, after)), half)
    assert "--inputs" in irlens("diff", a, b, "--numeric", status=3).stdout
    irlens("diff", a, b, "--numeric", "--allow-partial")
    inputs = write_tensors(tmp_path, {"x": -np.abs(normal(6, 16))})
    assert numeric(a, b, "--inputs", inputs, status=0)["equivalent"]


def test_a_node_that_became_invalid_is_a_finding(tmp_path):
    weights = SQUARE | {"short": (8,)}
    a, b = pair(tmp_path, "h = Gemm(x, w1, b1) " + TAIL, "h = Gemm(x, w1, short) " + TAIL, weights)
    assert numeric(a, b, status=1)["first"] == {"a": "h", "b": "h"}


def test_an_output_that_changes_shape_or_goes_missing_is_not_equivalent(tmp_path):
    a = build(tmp_path / "a.onnx", ROWS, "y = Relu(x)", {})
    flat = "(float[6,16] x) => (float[1,96] y)"
    b = build(tmp_path / "b.onnx", flat, "r = Relu(x) y = Flatten<axis=0>(r)", {})
    assert numeric(a, b, status=1)["first"] == {"a": "y", "b": "y"}
    both = "(float[6,16] x) => (float[6,16] y, float[6,16] z)"
    b = build(tmp_path / "b.onnx", both, "y = Relu(x) z = Tanh(x)", {})
    assert not numeric(b, a, status=3)["equivalent"]


def test_the_same_node_in_another_opset_is_computed(tmp_path):
    cube = "(float[2,3,4] x) => (float[2,3,4] y)"
    a, b = (build(tmp_path / f"{n}.onnx", cube, "y = Softmax<axis=1>(x)", {}, n) for n in (11, 13))
    assert numeric(a, b, status=1)["first"] == {"a": "y", "b": "y"}


def test_a_lower_precision_is_said_and_its_overflow_is_a_finding(tmp_path):
    body = "g = Mul(x, scale) q = Mul(g, g) h = Sqrt(q) y = MatMul(h, w1)"
    verify = "--verify", "--passes", "convert-precision{to=f16}"
    model = build(tmp_path / "a.onnx", ROWS, body, SQUARE | {"scale": f32(0.7)})
    assert "equivalent, to the precision of f16" in irlens("opt", model, *verify).stdout
    model = build(tmp_path / "a.onnx", ROWS, body, SQUARE | {"scale": f32(300)})
    done = irlens("opt", model, *verify, "-o", tmp_path / "half.onnx", status=1)
    assert "not equivalent at %q" in done.stdout and "outside the range of f16" in done.stdout
    assert "is not written" in done.stderr and not (tmp_path / "half.onnx").exists()


def test_made_up_inputs_take_the_sizes_that_either_graph_fixes(tmp_path):
    a = build(
        tmp_path / "a.onnx", "(float[n,16] x) => (float[n,16] y)", "y = MatMul(x, w1)", SQUARE
    )
    b = build(tmp_path / "b.onnx", ROWS, "y = Gemm(x, w1)", SQUARE)
    assert numeric(b, a, status=0)["equivalent"]
    assert numeric(a, b, "--shape", "x=6x16", status=0)["equivalent"]
    fused, fixed = numeric(a, b, status=1)["regions"]
    assert fused["verdict"] == "ok" and "must be [6,16], and could be [n,16]" in fixed["reason"]
    irlens("opt", a, "--verify", "--passes", "set-shapes{n=5},simplify")


def test_only_the_passes_that_changed_something_are_dumped(tmp_path):
    irlens("opt", EXAMPLE, "--passes", "inline,dce,dce", "--dump-dir", tmp_path, "--dump-changed")
    index = json.loads((tmp_path / "index.json").read_text())
    dumped = [dump["file"] for dump in index["dumps"] if dump.get("summary") != "no change"]
    assert dumped == sorted(path.name for path in tmp_path.glob("*.irl")) and len(dumped) < 4


def test_what_cannot_be_compared_is_refused(tmp_path):
    a, b = pair(tmp_path, "y = Relu(x)", "y = Relu(x)")
    inputs = write_tensors(tmp_path, {"other": normal(6, 16)})
    assert "no tensor named 'x'" in refusal("diff", a, b, "--numeric", "--inputs", inputs)
    assert "--numeric" in refusal("diff", a, b, "--inputs", inputs)
    assert "--verify" in refusal("opt", a, "--inputs", inputs)
    irlens("dump", EXAMPLE, "--style", "autodeploy", "-o", tmp_path / "dump.txt")
    assert "AutoDeploy" in refusal("diff", EXAMPLE, tmp_path / "dump.txt", "--numeric")


def test_a_formula_that_rounding_ruins_is_a_finding_unless_it_does_no_harm(tmp_path):
    weights = SQUARE | {"far": f32(1e9)}
    detour = "p = Add(x, far) h = Sub(p, far) "
    a, b = pair(tmp_path, "h = Identity(x) " + TAIL, detour + TAIL, weights)
    assert np.abs(in_onnx_runtime(a) - in_onnx_runtime(b)).max() > 0.1
    assert [r["verdict"] for r in numeric(a, b, status=1)["regions"]] == ["imprecise"]
    slight = "s = Div(h, far) y = Add(x, s)"
    a, b = pair(tmp_path, "h = Identity(x) " + slight, detour + slight, weights)
    assert np.abs(in_onnx_runtime(a) - in_onnx_runtime(b)).max() < 1e-6
    assert numeric(a, b, status=0)["equivalent"]


def test_the_branch_that_is_not_taken_is_judged_too(tmp_path):
    body = """s = ReduceSum<keepdims=0>(x) c = Less(s, far)
              y = If(c) <then_branch = t () => (float[6,16] u) {{ u = Relu(x) }},
                         else_branch = e () => (float[6,16] v) {{ v = {}(x) }}>"""
    a, b = pair(tmp_path, body.format("Tanh"), body.format("Neg"), {"far": np.float32(1e9)})
    assert numeric(a, a, status=0)["regions"] == []
    assert "do not take" in numeric(a, b, status=1)["regions"][-1]["reason"]


def test_open_sizes_differ_so_that_a_swap_of_axes_shows(tmp_path):
    signature = "(float[n,m] x) => (float[n,m] y)"
    swapped = "t = Transpose(x) s = Shape(t) r = Reshape(x, s) y = Relu(r)"
    a, b = pair(tmp_path, "y = Relu(x)", swapped, signature=signature)
    assert numeric(a, b, status=1)["first"] == {"a": "x", "b": "r"}


def test_inputs_that_exchange_their_names_are_not_equivalent(tmp_path):
    a = build(tmp_path / "a.onnx", "(float[4] x, float[4] w) => (float[4] y)", "y = Sub(x, w)", {})
    b = build(tmp_path / "b.onnx", "(float[4] w, float[4] x) => (float[4] y)", "y = Sub(w, x)", {})
    assert numeric(a, b, status=1)["first"] == {"a": "y", "b": "y"}


def test_a_program_with_a_write_and_an_idle_input_equals_its_other_forms(tmp_path):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(4))

        def forward(self, idle, x):
            y = x * self.total
            self.total.add_(x)
            return y

    program = torch.export.export(Counter(), (torch.randn(4), torch.randn(4)))
    torch.export.save(program, tmp_path / "a.pt2")
    torch.export.save(program.run_decompositions(), tmp_path / "b.pt2")
    assert numeric(tmp_path / "a.pt2", tmp_path / "b.pt2", status=0)["equivalent"]
    # An export has neither the input nor the write, and that leaves the write unchecked.
    export = build(tmp_path / "b.onnx", "(float[4] i) => (float[4] y)", "y = Identity(i)", {})
    assert numeric(tmp_path / "a.pt2", export, status=3)["first"] is None


def test_many_changed_weights_are_each_found_and_spoil_no_sound_rewrite(tmp_path):
    """The search grows hastier with each finding, but must wait for a softmax to be divided."""
    layers = range(12)
    weights = {f"w{i}": (16, 16) for i in layers} | {f"u{i}": (16, 16) for i in layers}
    weights |= {"v": (16, 16), "last": np.array([-1])}
    chain = " ".join(f"m{i} = MatMul(x{i}, {{0}}{i}) x{i + 1} = Sin(m{i})" for i in layers)
    start = "x0 = Identity(x) " + chain
    signature = "(float[8,16] x) => (float[8,16] y)"
    fused = " p = Softmax(x12) o = MatMul(p, v) y = Sin(o)"
    spelt = " e = Exp(x12) t = ReduceSum(e, last) n = MatMul(e, v) o = Div(n, t) y = Sin(o)"
    a, b = pair(tmp_path, start.format("w") + fused, start.format("u") + spelt, weights, signature)
    verdicts = {region["b"]: region["verdict"] for region in numeric(a, b, status=1)["regions"]}
    assert verdicts == {f"m{i}": "wrong" for i in layers} | {"o": "ok"}
