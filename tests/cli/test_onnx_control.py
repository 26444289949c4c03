"""Graphs with regions, sequences, optionals, functions and random nodes, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from harness import check, irlens, refusal, verdicts
from onnx_cases import Case, run_onnxruntime, save_tensors
from onnx_checks import assert_conforms, judge
from onnx_operands import normal

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]> main '
INPUTS = {"x": normal(3, 4), "n": np.array(3)}
SIGNATURE = "(float[3,4] x, int64 n)"

# Each with what `dump` must infer of y.
GRAPHS = {
    "if": (
        """=> (float[?,?] y) {
        zero = Constant<value_int = 0>() c = Greater(n, zero)
        y = If(c) <then_branch = a () => (float[?,?] t) { t = Concat<axis = 0>(x, x) },
                   else_branch = b () => (float[?,?] f) { f = Exp(x) }> }""",
        "f32[?,4]",
    ),
    "loop that grows": (
        """=> (float[?,?] y, float[?] peaks) {
        yes = Constant<value = bool {1}>()
        y, peaks = Loop(n, yes, x) <body = b (int64 i, bool c, float[?,?] s)
            => (bool d, float[?,?] t, float p) {
            d = Identity(c) e = Tanh(s) t = Concat<axis = 1>(s, e)
            p = ReduceMean<keepdims = 0>(e) }> }""",
        "f32[3,?]",
    ),
    "loop that ends itself, around an if": (
        """=> (float[?,?] y, int64[?] turns) {
        yes = Constant<value = bool {1}>()
        y, turns = Loop(, yes, x) <body = b (int64 i, bool c, float[3,4] s)
            => (bool d, float[3,4] t, int64 j) {
            d = Less(i, n) j = Identity(i) half = Constant<value_float = 0.5>() h = Mul(s, half)
            t = If(d) <then_branch = a () => (float[3,4] u) { u = Add(h, x) },
                       else_branch = e () => (float[3,4] v) { v = Neg(h) }> }> }""",
        "f32[3,4]",
    ),
    "loop with no turn": (
        """=> (float[?,?] y, float[?,?,?] all) {
        no = Constant<value = bool {0}>()
        y, all = Loop(n, no, x) <body = b (int64 i, bool c, float[3,4] s)
            => (bool d, float[3,4] t, float[3,4] u) {
            d = Identity(c) t = Exp(s) u = Neg(s) }> }""",
        "f32[3,4]",
    ),
    "scan": (
        """=> (float[?] last, float[?,?] y) {
        start = Constant<value_floats = [1.0, 2.0, 3.0]>()
        last, y = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[3] s, float[3] e) => (float[3] t, float[3] o) { t = Add(s, e)
            o = Mul(s, e) }> }""",
        "f32[3,4]",
    ),
    "sequence": (
        """=> (float[?,?,?] y, int64 count, float[?] one) {
        back = Constant<value_int = -2>() rows = SplitToSequence<keepdims = 0>(x)
        one = SequenceAt(rows, back) twice = Add(one, one)
        longer = SequenceInsert(rows, twice, back) shorter = SequenceErase(longer)
        mapped = SequenceMap(shorter, x) <body = b (float[4] e, float[3,4] w) => (float[3,4] o)
            { o = Mul(e, w) }>
        count = SequenceLength(longer) y = ConcatFromSequence<axis = -1, new_axis = 1>(mapped) }""",
        "f32[3,4,3]",
    ),
    "pieces": (
        """=> (float[?,?] y) {
        three = Constant<value_int = 3>() first = Constant<value_int = 0>()
        pieces = SplitToSequence<axis = 1>(x, three) moved = SequenceErase(pieces, first)
        z = ConcatFromSequence<axis = 1>(moved) both = SequenceConstruct(z, x)
        y = ConcatFromSequence<axis = 1>(both) }""",
        "f32[3,5]",
    ),
    "sequence in a loop": (
        """=> (float[?,?] y) {
        yes = Constant<value = bool {1}>() none = SequenceEmpty()
        all = Loop(n, yes, none) <body = b (int64 i, bool c, seq(float) s)
            => (bool d, seq(float) t) {
            d = Identity(c) k = Cast<to = 1>(i) e = Add(x, k) t = SequenceInsert(s, e) }>
        y = ConcatFromSequence<axis = 0>(all) }""",
        "f32[?,?]",
    ),
    "optional": (
        """=> (float[?,?] y, bool full, bool empty) {
        e = Exp(x) some = Optional(e) y = OptionalGetElement(some)
        none = Optional<type = float[2]>()
        full = OptionalHasElement(some) empty = OptionalHasElement(none) }""",
        "f32[3,4]",
    ),
    "functions": (
        """=> (float[?,?] y) { a = local.Outer<slope = 0.25>(x) b = local.Outer(a)
        y = local.Product(b, x) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Outer<slope: float = 3.0>(p) => (q)
            { r = local.Inner<alpha: float = @slope>(p) q = local.Inner(r) }
        <domain: "local", opset_import: ["": 18]>
        Inner<alpha>(p) => (q) { q = LeakyRelu<alpha: float = @alpha>(p) }
        <domain: "local", opset_import: ["": 18]>
        Product(p, q, bias) => (r) { r = Gemm<transB = 1>(p, q, bias) }""",
        "f32[3,3]",
    ),
}


def write(text, folder):
    model = onnx.parser.parse_model(HEADER + SIGNATURE + text)
    onnx.save(model, folder / "model.onnx")
    return model, folder / "model.onnx"


@pytest.mark.parametrize("name", GRAPHS)
def test_against_onnxruntime(name, tmp_path):
    text, inferred = GRAPHS[name]
    model, path = write(text, tmp_path)
    case = Case(path, INPUTS, run_onnxruntime(model, INPUTS))
    assert f"%y: {inferred}" in assert_conforms(case, tmp_path)

    irlens("opt", path, "-o", tmp_path / "optimised.irl")
    case.model = tmp_path / "optimised.irl"
    assert judge(case, tmp_path) == {}
    case.outputs["y"] = case.outputs["y"] * np.float32(1.2)
    assert judge(case, tmp_path) == {"y": "wrong"}


ENDLESS = {
    """=> (float[3,4] y) { yes = Constant<value = bool {1}>()
    y = Loop(, yes, x) <body = b (int64 i, bool c, float[3,4] s) => (bool c, float[3,4] s) {}> }
    """: "which is the limit",
    """=> (float[3,4] y) { y = local.Again(x) }
    <domain: "local", opset_import: ["local": 1]> Again(p) => (q) { q = local.Again(p) }
    """: "calls itself",
}


@pytest.mark.parametrize("text", ENDLESS, ids=ENDLESS.values())
def test_what_would_never_end_is_refused(text, tmp_path):
    _, path = write(text, tmp_path)
    assert ENDLESS[text] in refusal("run", path, "-o", tmp_path / "y.safetensors")


RANDOM = {
    "RandomNormal<shape = [3, 4]>()": "f32[3,4]",
    "RandomUniform<shape = [3, 4], dtype = 11>()": "f64[3,4]",
    "RandomNormalLike(x)": "f32[3,4]",
    "RandomUniformLike(x)": "f32[3,4]",
    "Multinomial<sample_size = 4>(x)": "i32[3,4]",
    "Bernoulli(x)": "f32[3,4]",
    "Dropout(x, , yes)": "f32[3,4]",
}


@pytest.mark.parametrize("node", RANDOM)
def test_a_random_value_is_unchecked_and_checking_goes_on_from_it(node, tmp_path):
    text = f"""=> (float[3,4] y) {{ yes = Constant<value = bool {{1}}>() r = {node} again = {node}
        a = Cast<to = 1>(r) b = Cast<to = 1>(again) y = Sub(a, b) }}"""
    _, path = write(text, tmp_path)
    assert f"%r: {RANDOM[node]}" in irlens("dump", path).stdout
    assert irlens("opt", path).stdout.count(f"onnx.{node[:7]}") == 2  # not merged, and not folded

    dtype = {"f32": "f4", "f64": "f8", "i32": "i4"}[RANDOM[node][:3]]
    r, again = (normal(3, 4, dtype=dtype) for _ in range(2))
    values = INPUTS | {"r": r, "again": again, "y": r.astype("f4") - again.astype("f4")}
    report = check(path, save_tensors(tmp_path / "capture.safetensors", values), status=3)
    assert verdicts(report) == {"r": "unchecked", "again": "unchecked"}
    assert "is random" in report["values"]["r"]["reason"]


def test_a_branch_that_hangs_on_a_tie_is_not_judged(tmp_path):
    text = """=> (float[3,4] y) {
        third = Constant<value_float = 0.3>() a = ReduceSum<keepdims = 0>(x) b = Mul(a, third)
        back = Div(b, third) c = Less(back, a)
        y = If(c) <then_branch = t () => (float[3,4] p) { p = Neg(x) },
                   else_branch = f () => (float[3,4] q) { q = Abs(x) }> }"""
    _, path = write(text, tmp_path)
    for taken in (-INPUTS["x"], np.abs(INPUTS["x"])):
        assert judge(Case(path, INPUTS, {"y": taken}), tmp_path) == {"y": "unchecked"}
