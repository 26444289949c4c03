"""A fault in a fusion that capturing switches off shows in the outputs of an undisturbed run."""

import json
import threading

import numpy as np
import onnx
import pytest
import torch
from capture_folders import read
from graphs import F32, normal, write_graph, write_tensors
from harness import FINDINGS, irlens
from safetensors.numpy import save_file
from torch import nn

import irlens as package
from irlens import cli
from irlens.disturbance import fewest
from irlens.onnx_sessions import Sessions

pytestmark = pytest.mark.filterwarnings("error::irlens.CaptureWarning")

CHAIN = """input %x: f32[40,64]  %a = onnx.Tanh(%x)  %b = onnx.Exp(%a)  %c = onnx.Mul(%b, %b)
    %y = onnx.Sqrt(%c)  output %y"""
X = normal(40, 64)


def chain():
    a = np.tanh(X)
    b = np.exp(a)
    return {"x": X, "a": a, "b": b, "c": b * b, "y": np.sqrt(b * b)}


def not_ok(*operands, status):
    values = json.loads(irlens("check", *operands, "--format=json", status=status).stdout)["values"]
    return [(v["name"], v["verdict"], v.get("span")) for v in values if v["verdict"] != "ok"]


@pytest.fixture
def case(tmp_path):
    def write(tensors, body=CHAIN, **metadata):
        save_file(tensors, tmp_path / "capture.safetensors", metadata)
        return write_graph(tmp_path, body), tmp_path / "capture.safetensors"

    return write


def test_a_run_that_only_rounds_otherwise_passes(case):
    fused = np.exp(np.tanh(X.astype(float))).astype(F32)
    assert (fused != chain()["y"]).any()
    assert not_ok(*case(chain() | {":undisturbed.y": fused}), status=0) == []


@pytest.mark.parametrize(
    "spoil",
    [
        lambda y: y * F32(1.00002),
        lambda y: np.where(np.arange(64) == 7, y * F32(1.0001), y),
        lambda y: np.where(X > 3, F32("nan"), y),
        lambda y: y[:, :32].copy(),
    ],
)
def test_a_fault_of_that_run_alone_is_found_from_the_inputs(case, spoil):
    files = case(chain() | {":undisturbed.y": spoil(chain()["y"])})
    assert not_ok(*files, status=1) == [("y", "wrong", list("abcy"))]


def test_a_narrowed_stretch_takes_the_blame_and_can_be_extracted(case, tmp_path):
    v = chain()
    tensors = v | {":undisturbed.y": 2 * v["y"], ":narrowed.c": 4 * v["c"]}
    model, capture = case(tensors, **{":narrowed.c": '["b"]'})
    found = not_ok(model, capture, status=1)
    assert found == [("c", "wrong", ["b", "c"]), ("y", "inherited", None)]
    assert "only an undisturbed run" in irlens("check", model, capture, status=1).stdout
    done = irlens("extract", model, "c", "--capture", capture, "-o", tmp_path / "case")
    assert "2 nodes" in done.stdout
    # One that is right clears nothing.
    files = case(tensors | {":narrowed.c": v["c"]}, **{":narrowed.c": '["b"]'})
    assert not_ok(*files, status=1) == [("y", "wrong", list("abcy"))]


def test_a_fault_of_both_runs_is_one_finding(case):
    v = chain()
    tensors = v | {"c": 4 * v["c"], "y": 2 * v["y"], ":undisturbed.y": F32(2.001) * v["y"]}
    assert not_ok(*case(tensors), status=1) == [("c", "wrong", ["c"])]


def test_a_difference_that_cannot_be_judged_is_no_pass(case):
    files = case(
        chain() | {":undisturbed.y": 2 * chain()["y"]}, CHAIN.replace("onnx.Tanh", "my.Op")
    )
    assert [found[:2] for found in not_ok(*files, status=3)] == [
        ("a", "unchecked"),
        ("y", "unchecked"),
    ]


@pytest.mark.parametrize("gain, status", [(1, 0), (2, 1)])
def test_two_runs_of_a_quantised_model_may_be_codes_apart_and_no_more(case, gain, status):
    scale, w = F32(0.05), normal(64, 64) / 8
    body = "input %v0: f32[40,64]  input %w: f32[64,64]  weight %s: f32[] = 0.05"
    body += " weight %z: i8[] = 0"
    for i in range(10):
        body += f" %p{i} = onnx.MatMul(%v{i}, %w)  %q{i} = onnx.QuantizeLinear(%p{i}, %s, %z)"
        body += f" %v{i + 1} = onnx.DequantizeLinear(%q{i}, %s, %z)"

    def run(x):
        v = {"v0": x, "w": w}
        for i in range(10):
            v[f"p{i}"] = v[f"v{i}"] @ w
            v[f"q{i}"] = np.rint(v[f"p{i}"] / scale).clip(-128, 127).astype("i1")
            v[f"v{i + 1}"] = v[f"q{i}"] * scale
        return v

    recorded, other = run(X), run(X * F32(1.0001))["v10"]
    assert (other != recorded["v10"]).mean() > 0.05
    files = case(recorded | {":undisturbed.v10": F32(gain) * other}, body + " output %v10")
    irlens("check", *files, status=status)


def test_compare_holds_an_undisturbed_output_against_the_other_sides_own(tmp_path):
    plain = write_tensors(tmp_path, chain(), "plain.safetensors")
    for factor, status in (1 + 2**-23, 0), (2, 1):
        both = write_tensors(tmp_path, chain() | {":undisturbed.y": F32(factor) * chain()["y"]})
        irlens("compare", both, plain, status=status)
        irlens("compare", plain, both, status=status)
        irlens("compare", both, both)


@pytest.mark.parametrize("needed", [[], [3], [0, 99], [41, 42, 43, 70]])
def test_delta_debugging_keeps_just_what_is_needed(needed):
    assert fewest(range(100), lambda rest: {*needed} <= {*rest}) == needed


def write_onnx(path, nodes, **weights):
    header = '<ir_version: 9, opset_import: ["": 17]> g (float[8,8] v0) => (float[8,8] y)'
    model = onnx.parser.parse_model(f"{header} {{ {nodes} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, k) for k, w in weights.items())
    onnx.save(model, path)


@pytest.fixture
def faulty_fusion(monkeypatch):
    """ONNX Runtime, with a pass that takes Abs(Neg(x)) for Neg(x) unless the Neg is an output."""
    sound_open = Sessions.open

    def faulty_open(self, model, folder=None):
        model = onnx.load(model) if isinstance(model, str) else onnx.load_from_string(model)
        negated = {node.output[0] for node in model.graph.node if node.op_type == "Neg"}
        negated -= {output.name for output in model.graph.output}
        for node in model.graph.node:
            if node.op_type == "Abs" and node.input[0] in negated:
                node.op_type = "Identity"
        return sound_open(self, model.SerializeToString(), folder)

    monkeypatch.setattr(Sessions, "open", faulty_open)


@pytest.mark.parametrize("at", [0, 13, 20, 38])
def test_onnx_runtime_is_narrowed_down_to_the_nodes_that_it_fuses(faulty_fusion, tmp_path, at):
    operators = {at: "Neg", at + 1: "Abs"}
    nodes = " ".join(f"v{i + 1} = {operators.get(i, 'Sin')}(v{i})" for i in range(40))
    write_onnx(tmp_path / "m.onnx", nodes + " y = Add(v40, v0)")
    assert cli.main([str(tmp_path / "m.onnx"), "-o", str(tmp_path / "run")]) == 0
    span = [f"v{at + 1}", f"v{at + 2}"]
    assert not_ok(tmp_path / "run", status=1) == [
        (span[1], "wrong", span),
        ("y", "inherited", None),
    ]


def test_a_shape_that_is_right_does_not_clear_the_fault_before_it(faulty_fusion, tmp_path):
    nodes = "n = Neg(v0) a = Abs(n) h = Sin(a) s = Shape(h) t = Identity(s) u = Identity(t)"
    write_onnx(tmp_path / "m.onnx", nodes + " r = Reshape(h, u) y = Sin(r)")
    assert cli.main([str(tmp_path / "m.onnx"), "-o", str(tmp_path / "run")]) == 0
    assert not_ok(tmp_path / "run", status=1)[0] == ("a", "wrong", ["n", "a"])


def test_a_model_that_runs_only_while_it_is_recorded_has_not_passed(tmp_path, monkeypatch, capsys):
    sound_open = Sessions.open
    monkeypatch.setattr(
        Sessions,
        "open",
        lambda s, model, folder=None: sound_open(s, model if folder else b"?", folder),
    )
    write_onnx(tmp_path / "m.onnx", "h = Neg(v0) y = Sin(h)")
    assert cli.main([str(tmp_path / "m.onnx"), "-o", str(tmp_path / "run")]) == 0
    assert "no undisturbed run" in capsys.readouterr().err
    assert not_ok(tmp_path / "run", status=3) == []


def test_a_sound_fusion_is_kept_and_passes(tmp_path):
    write_onnx(tmp_path / "m.onnx", "p = MatMul(v0, w) y = Div(p, k)", w=normal(8, 8), k=F32(3))
    assert cli.main([str(tmp_path / "m.onnx"), "-o", str(tmp_path / "run")]) == 0
    assert list(read(tmp_path / "run")) == ["v0", "p", "y", ":undisturbed.y"]
    assert not_ok(tmp_path / "run", status=0) == []


def test_an_output_that_is_a_constant_is_captured_too(tmp_path):
    nodes = f"y = Constant<value = float[8,8] {{{', '.join('1' * 64)}}}>() h = Add(v0, y)"
    write_onnx(tmp_path / "m.onnx", nodes)
    assert cli.main([str(tmp_path / "m.onnx"), "-o", str(tmp_path / "run")]) == 0
    assert not_ok(tmp_path / "run", status=0) == []


class FastPath(nn.Module):
    """As PyTorch's transformer layers do, it fuses its children unless one of them has a hook."""

    def __init__(self):
        super().__init__()
        self.fc, self.act, self.gain = nn.Linear(8, 8), nn.Tanh(), None

    def forward(self, x):
        if self.gain is None or self.fc._forward_hooks or self.act._forward_hooks:
            return x + self.act(self.fc(x))
        return x + self.gain * torch.tanh(x @ self.fc.weight.T + self.fc.bias)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_eager_fast_path_is_narrowed_down_to_its_module_in_any_step(tmp_path):
    torch.manual_seed(0)
    model, x = nn.Sequential(*(FastPath() for _ in range(5))), torch.randn(6, 8)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "m.pt2")
    with torch.no_grad(), package.capture(model, tmp_path / "run"):
        for model[2].gain in 1, 1.05:
            model(x)
    operands = tmp_path / "m.pt2", tmp_path / "run"
    assert not_ok(*operands, "--step", 0, status=0) == []
    found = [span for _, verdict, span in not_ok(*operands, status=1) if verdict in FINDINGS]
    assert found == [["linear_2", "tanh_2", "add_2"]]


def test_a_model_that_deepcopy_refuses_has_its_undisturbed_run(tmp_path):
    model, x = FastPath(), torch.randn(6, 8)
    model.gain, model.lock, model.fc.kept = 1.05, threading.Lock(), [model.fc(x)]
    with package.capture(model, tmp_path):
        model(x)
    assert ":undisturbed.:output" in read(tmp_path)


def test_a_model_that_never_repeats_itself_is_not_taken_for_a_fusion(tmp_path):
    model, offsets = nn.Tanh(), iter(range(100))
    model.register_forward_hook(lambda _, __, y: y + next(offsets))
    with pytest.warns(match="other outputs each time"), package.capture(model, tmp_path):
        model(torch.ones(3))
    assert list(read(tmp_path)) == [":input.input", ":output"]


class Unusual(nn.Module):
    """It returns a size, and a tensor that it has written to through a view."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        self.calls.add_(1)
        y = x.sin()
        y[0].mul_(self.calls + 1)
        return y, None, 7, x.cos(), 2 * x.shape[0]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("decomposed", [False, True])
def test_a_capture_of_only_one_value_still_holds_what_is_returned(tmp_path, decomposed):
    sizes = [{0: torch.export.Dim.DYNAMIC}]
    program = torch.export.export(Unusual(), (torch.randn(3, 4),), dynamic_shapes=sizes)
    torch.export.save(program.run_decompositions() if decomposed else program, tmp_path / "m.pt2")
    assert cli.main([str(tmp_path / "m.pt2"), "--only", "cos", "-o", str(tmp_path / "run")]) == 0
    assert not_ok(tmp_path / "run", status=0) == []
