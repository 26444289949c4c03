"""Causes: the right one for a known fault, and none for an unknown one."""

import json

import numpy as np
import pytest
from faulty_kernels import BF16, FAULTS, layer_norm, tanh_by_exp
from graphs import F16, F32, normal, write_graph, write_tensors
from harness import check, irlens, verdicts

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def case(tmp_path):
    def write(body, tensors, opset=23):
        return write_graph(tmp_path, body, version=opset), write_tensors(tmp_path, tensors)

    return write


@pytest.mark.parametrize("name", FAULTS)
def test_a_known_fault_gets_its_cause(case, name):
    fault = FAULTS[name]()
    report = check(*case(fault.body(), fault.tensors(), fault.opset), status=1)
    assert list(verdicts(report)) == ["y"]
    cause = report["values"]["y"]["cause"]
    assert cause and cause["class"] == fault.cause and fault.says in cause["text"]


@pytest.mark.parametrize("name", FAULTS)
def test_a_known_fault_with_another_on_top_gets_no_cause(case, name):
    fault = FAULTS[name]()
    wide = np.nan_to_num(fault.y.astype(float), nan=1, posinf=1, neginf=1)
    fault.y = (wide + (np.abs(wide) + 2) * np.sin(wide + 1)).astype(fault.y.dtype)
    report = check(*case(fault.body(), fault.tensors(), fault.opset), status=1)
    assert report["values"]["y"]["cause"] is None


def test_a_relu_that_drops_nan_does_not_hide_the_finding_before_it(case):
    x = 30 * normal(8, 32)
    body = "input %x: f32[8,32] %t = onnx.Tanh(%x) %y = onnx.Relu(%t) output %y"
    tensors = {"x": x, "t": tanh_by_exp(x), "y": np.fmax(tanh_by_exp(x), 0)}
    report = check(*case(body, tensors), status=1)
    assert verdicts(report) == {"t": "wrong", "y": "inherited"}
    assert report["values"]["t"]["cause"]["class"] == "overflow"


NORMS = """input %x: f32[6,40] input %g: f32[40]
    %a = onnx.LayerNormalization(%x, %g) %b = onnx.Exp(%a) %c = onnx.LayerNormalization(%b, %g)
    %d = onnx.Exp(%c) output %d"""


def norms(first, second):
    v = {"x": normal(6, 40), "g": np.ones(40, F32)}
    v["a"] = layer_norm(v["x"], first)
    v["b"] = np.exp(v["a"])
    v["c"] = layer_norm(v["b"], second)
    return v | {"d": np.exp(v["c"])}


@pytest.mark.parametrize(
    "epsilons, at", [((0.01, 1e-5), "a"), ((1e-5, 0.01), "c"), ((0.01, 0.01), None)]
)
def test_a_cause_narrows_a_sparse_finding_to_its_node(case, epsilons, at):
    v = norms(*epsilons)
    files = case(NORMS, {name: v[name] for name in "xgd"})
    finding = check(*files, status=1)["values"]["d"]
    assert "epsilon is 0.01" in finding["cause"]["text"] and finding["cause"].get("at") == at
    assert finding["span"] == list("abcd")
    assert (
        f"%{at}: f32[6,40] = onnx.LayerNorm" in irlens("check", *files, status=1).stdout
    ) == bool(at)


def test_findings_with_one_cause_are_one_entry(case):
    text = irlens("check", *case(NORMS, norms(0.01, 0.01)), status=1).stdout
    assert text.count("cause: attribute") == 1 and "the same cause: %c\n" in text


def test_an_exact_half_has_one_code_only_where_all_kernels_agree(case):
    body = """input %x: f32[4] input %s: f32[] input %z: i8[]
              %y = onnx.QuantizeLinear(%x, %s, %z) output %y"""
    for scale, zero, status in [(0.5, 0, 1), (0.5, 1, 0), (3, 0, 0)]:
        steps = np.array([0.5, 1, 2, 3], F32)
        tensors = {"x": steps * scale, "s": F32(scale), "z": np.int8(zero)}
        check(*case(body, tensors | {"y": np.int8([1, 1, 2, 3]) + zero}), status=status)


@pytest.mark.parametrize("dtype, name", [(F16, "f16"), (BF16, "bf16")])
def test_a_bias_that_a_correct_kernel_has_is_no_finding(case, dtype, name):
    """A constant or a row's statistic, once rounded, moves all elements one way."""
    x = normal(32, 512, dtype=dtype)
    for factor in np.linspace(1, 2, 23):
        body = f"""input %x: {name}[32,512] weight %c: f32[] = {factor}
                   %h = onnx.CastLike(%c, %x) %y = onnx.Mul(%x, %h) output %y"""
        check(*case(body, {"x": x, "y": x * dtype(factor)}), status=0)
    body = f"""input %x: {name}[32,512] input %g: {name}[512]
               %y = onnx.RMSNormalization(%x, %g) output %y"""
    for row in x[:6]:
        rows = np.tile(row, (32, 1))
        scale = dtype(1 / np.sqrt(np.mean(row.astype(float) ** 2) + 1e-5))
        check(*case(body, {"x": rows, "g": np.ones(512, dtype), "y": rows * scale}), status=0)


@pytest.mark.parametrize("share", [0.25, 0.8])
def test_a_gain_that_rounds_to_one_is_no_truncation(case, share):
    x = normal(32, 256, dtype=BF16)
    w = np.where(np.arange(256) < 256 * share, 0.0038, 0.0002).astype(BF16)
    body = """input %x: bf16[32,256] input %w: bf16[256]
              %g = onnx.Exp(%w) %y = onnx.Mul(%x, %g) output %y"""
    check(*case(body, {"x": x, "w": w, "y": x * np.exp(w)}), status=0)


X = normal(16, 48)
ROW = X[:1]


def zeroed(x, *places):
    x = x.copy()
    for place in places:
        x[place] = 0
    return x


@pytest.mark.parametrize(
    "nodes, x, y, says",
    [
        ("Abs(%x)", X, X, "It is its input"),
        ("Neg(%x)", X, -np.minimum(X, np.sort(X, None)[-4]), None),
        ("Neg(%x)", X, zeroed(-X, (1, 5), (6, 6)), "2 elements, which are zero"),
        ("Neg(%x)", X, np.where(np.arange(16)[:, None] == 3, np.nan, -X), "[3, :], which is NaN"),
        ("Neg(%x)", F32([1, -1]), F32([1, -1]), None),
        ("Relu(%x)", np.eye(8, dtype=F32)[2], np.eye(8)[5], "right but for [[2, 5]]"),
        ("Exp(%x) %y = onnx.ReduceSum(%h)", X, F32([[7]]), None),
        ("LayerNormalization(%x, %g)", ROW, layer_norm(ROW) / 2, "0.5 times"),
        ("LayerNormalization(%x, %g)", ROW, layer_norm(ROW) * 0.98, "0.98 times"),
        ("LayerNormalization(%x, %g)", ROW, layer_norm(ROW, 1e-3), "epsilon is 0.001"),
        ("LayerNormalization(%x, %g)", X / 30, layer_norm(X / 30, 1e-12), "epsilon is 0, or"),
    ],
)
def test_what_fits_only_by_chance_is_not_named(case, nodes, x, y, says):
    body = f"""input %x: f32{list(x.shape)} input %g: f32[48]
               %{"h" if "%h" in nodes else "y"} = onnx.{nodes} output %y"""
    tensors = {"x": x, "g": np.ones(48, F32), "y": y.astype(F32)}
    found = check(*case(body, tensors), status=1)["values"]["y"]
    said = found["cause"] or found["pattern"]
    assert says in said["text"] if says else said is None


@pytest.mark.parametrize("faulty, at", [([12], "m12"), (range(50), None)])
def test_a_fault_far_back_or_throughout_a_long_span_gets_its_cause(case, faulty, at):
    layers, rows, width = 50, 8, 16
    v = {"v0": normal(rows, width), "w": normal(width, width) / 16, "b": normal(width) / 4}
    body = f"input %v0: f32[{rows},{width}] input %w: f32[{width},{width}] input %b: f32[{width}]"
    x = v["v0"].astype("f8")
    for i in range(layers):
        body += f""" %m{i} = onnx.Gemm(%v{i}, %w, %b) %s{i} = onnx.Sin(%m{i})
            %v{i + 1} = onnx.Add(%v{i}, %s{i})"""
        x = x + np.sin(x @ v["w"] + (i not in faulty) * v["b"])
    last = f"v{layers}"
    report = check(*case(f"{body} output %{last}", v | {last: x.astype(F32)}), status=1)
    cause = report["values"][last]["cause"]
    assert "bias is missing" in cause["text"] and cause.get("at") == at


def test_a_hypothesis_is_tried_on_norms_of_two_kinds_at_once(case):
    body = """input %x: f32[6,40] input %g: f32[40] %a = onnx.LayerNormalization(%x, %g)
        %b = onnx.RMSNormalization(%a, %g) %y = onnx.LayerNormalization(%b, %g) output %y"""
    x, y = normal(2, 6, 40)
    report = check(*case(body, {"x": x, "g": np.ones(40, F32), "y": y}), status=1)
    assert not report["values"]["y"]["cause"]


@pytest.mark.parametrize(
    "a, b, cause, says",
    [
        ("Gelu(%x)", 'Gelu(%x, approximate="tanh")', "approximation", "GELU by tanh"),
        ("Softmax(%x)", "Softmax(%x, axis=0)", "attribute", "over axis 0"),
        ("Identity(%x)", "Transpose(%x)", "layout", "(1, 0)"),
    ],
)
def test_diff_gives_causes(tmp_path, a, b, cause, says):
    graphs = []
    for side, op in zip("ab", (a, b), strict=True):
        (tmp_path / side).mkdir()
        graphs.append(
            write_graph(tmp_path / side, f"input %x: f32[16,16] %y = onnx.{op} output %y")
        )
    assert f"cause: {cause}" in irlens("diff", *graphs, "--numeric", status=1).stdout
    report = json.loads(irlens("diff", *graphs, "--numeric", "--format=json", status=1).stdout)
    (region,) = report["numeric"]["regions"]
    assert region["cause"]["class"] == cause and says in region["cause"]["text"]


def with_zero_tail(b):
    b[:, 32:] = 0
    return b


@pytest.mark.parametrize(
    "spoil, cause, says",
    [
        (lambda b: b.T.reshape(b.shape), "layout", "(1, 0)"),
        (lambda b: b[::-1], "layout", "axis 0 is reversed"),
        (with_zero_tail, "region", "[:, 32:40], which is zero"),
        (lambda b: b / 8, "attribute", "0.125 times"),
        (lambda b: b + 3, "operand", "3 too high"),
        (lambda b: b.astype(BF16).astype(F32), "precision", "8 bits, as in bf16"),
        (lambda b: (b.view(np.uint32) >> 16 << 16).view(F32), "rounding", "after 8 bits"),
        (lambda b: b + normal(*b.shape)[::-1] / 100, None, ""),
        (np.sin, None, ""),
    ],
)
def test_compare_gives_the_causes_that_need_no_graph(tmp_path, spoil, cause, says):
    b = normal(64, 40)
    files = (
        write_tensors(tmp_path, {"t": spoil(b.copy())}, "a"),
        write_tensors(tmp_path, {"t": b}, "b"),
    )
    (pair,) = json.loads(irlens("compare", *files, "--format=json", status=1).stdout)["pairs"]
    assert (pair["cause"] and pair["cause"]["class"]) == cause
    assert says in irlens("compare", *files, status=1).stdout


@pytest.mark.parametrize("last, says", [(0.125, "0.125 times"), (3, None)])
def test_a_cause_that_samples_of_a_large_tensor_suggest_must_hold_everywhere(tmp_path, last, says):
    b = np.resize(normal(10_007), 2**24 + 5)
    a = b / 8
    b[-1], a[-1] = 1, last
    files = write_tensors(tmp_path, {"t": a}, "a"), write_tensors(tmp_path, {"t": b}, "b")
    (pair,) = json.loads(irlens("compare", *files, "--format=json", status=1).stdout)["pairs"]
    assert says in pair["cause"]["text"] if says else pair["cause"] is None
