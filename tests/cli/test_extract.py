"""An extracted case runs in its own framework, and is judged as it was in the whole model."""

import runpy
import shlex
import shutil
import sys
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from graphs import EXAMPLE, EXAMPLE_CAPTURE, F16, normal, write_graph, write_tensors
from harness import FINDINGS, ROOT, check, irlens, refusal
from safetensors.numpy import load_file, save_file
from torch_cases import Module, capture, save


class Source(NamedTuple):
    model: object
    capture: object
    name: str
    healthy: object  # what the framework gives for that value when it has no fault


def finding(value):
    return value["verdict"], value["cause"] and value["cause"]["class"]


def extract(source, folder, *flags, status=0):
    given = source.model, source.name, "--capture", source.capture
    return irlens("extract", *given, "-o", folder, *flags, status=status).stdout


def judged(folder, name):
    return check(
        folder / ("model.onnx" if (folder / "model.onnx").exists() else "model.irl"), folder
    )["values"][name]


def as_double(x):
    return torch.as_tensor(x).double().numpy()


@pytest.fixture
def run_script(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["repro.py"])
    return lambda folder: runpy.run_path(str(folder / "repro.py"))


def from_torch(folder, function, inputs, name, fault, keep=None, dynamic=None, **state):
    """`fault` makes the faulty value from the healthy ones. `keep` names the captured results."""
    program = torch.export.export(Module(function, **state), inputs, dynamic_shapes=dynamic)
    torch.export.save(program, folder / "model.pt2")
    values = capture(program, inputs)
    kept = {k: v for k, v in values.items() if keep is None or k in keep or "inputs" in k}
    tensors = save(kept | {name: fault(values)}, folder / "capture.safetensors")
    return Source(folder / "model.pt2", tensors, name, values[name])


def from_onnx(folder, text, inputs, name, fault, **weights):
    """The values to capture are the graph's outputs."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20, "own": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, k) for k, w in weights.items())
    onnx.save(model, folder / "model.onnx")
    results = onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)
    values = inputs | {o.name: x for o, x in zip(model.graph.output, results, strict=True)}
    tensors = write_tensors(folder, values | {name: fault(values | weights)})
    return Source(folder / "model.onnx", tensors, name, values[name])


def randn(*shape):
    return torch.from_numpy(normal(*shape))


def nudged(x, at):
    x = x.clone() if isinstance(x, torch.Tensor) else x.copy()
    x[at] += 1
    return x


def tanh_by_exp(folder):
    def fault(values):
        grown = (2 * values["mul"]).exp()
        return (grown - 1) / (grown + 1)

    return from_torch(folder, lambda _, x: (x * 30).tanh(), (randn(8, 32),), "tanh", fault)


def missing_bias_in_bf16(folder):
    return from_torch(
        folder,
        lambda m, x: F.linear(F.silu(x), m.w, m.b),
        (randn(2, 12, 32).bfloat16(),),
        "linear",
        lambda v: F.linear(v["silu"], v["b_w"]),
        w=randn(32, 32).bfloat16(),
        b=randn(32).bfloat16(),
    )


def attention_scale_in_a_sparse_dynamic_graph(folder):
    def attend(x, scale=None):
        heads = x.view(x.shape[0], 2, 8).transpose(0, 1)
        mixed = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True, scale=scale)
        return mixed.transpose(0, 1).reshape(x.shape[0], 16).neg()

    return from_torch(
        folder,
        lambda _, x: attend(x),
        (randn(12, 16),),
        "neg",
        lambda v: attend(v["inputs_0"], 1.0),
        keep=[],
        dynamic=(({0: torch.export.Dim("seq")},),),
    )


def lost_write_through_a_view(folder):
    def function(_, x):
        y = x.exp()
        y[:, :2].add_(1)
        return y * 2

    return from_torch(folder, function, (randn(6, 5),), "mul", lambda v: v["exp"] * 2, ["exp"])


def wrong_branch(folder):
    def function(_, x):
        return torch.cond(x.abs().sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (x,)).neg()

    return from_torch(folder, function, (randn(4, 6),), "neg", lambda v: -v["inputs_0"].cos(), [])


def loop_that_stops_early(folder):
    def function(_, x):
        start = torch.tensor(0), x
        _, grown = torch.while_loop(lambda i, t: i < 3, lambda i, t: (i + 1, t * 2), start)
        return grown[torch.where(x[:, 0] > -9)[0]].neg()

    return from_torch(folder, function, (randn(4, 6),), "neg", lambda v: -4 * v["inputs_0"], [])


def square_that_overflows(folder):
    x = (randn(4, 16) * 200).half()
    return from_torch(folder, lambda _, t: t * t, (x,), "mul", lambda v: v["mul"])


def padding_at_the_end(folder):
    return from_torch(
        folder,
        lambda m, x: F.conv2d(x, m.w, padding=1),
        (randn(2, 3, 8, 8),),
        "conv2d",
        lambda v: F.conv2d(F.pad(v["inputs_0"], (0, 2, 0, 2)), v["b_w"]),
        w=randn(5, 3, 3, 3),
    )


def product_in_f16(folder):
    return from_onnx(
        folder,
        "g (float[n, 64] x) => (float[n, 64] r, float[n, 48] y) { r = Relu(x) y = MatMul(r, w) }",
        {"x": normal(24, 64)},
        "y",
        lambda v: v["r"].astype(F16).astype("f") @ v["w"].astype(F16).astype("f"),
        w=normal(64, 48),
    )


def softmax_along_another_axis(folder):
    return from_onnx(
        folder,
        "g (float[3, 8, 8] x) => (float[3, 8, 8] y) { y = Softmax(x) }",
        {"x": normal(3, 8, 8)},
        "y",
        lambda v: torch.from_numpy(v["x"]).softmax(1).numpy(),
    )


def epsilon_in_a_sparse_graph(folder):
    return from_onnx(
        folder,
        """g (float[10, 32] x) => (float[10, 32] y) {
            shape = Constant<value = int64[2] {10, 32}>()
            flat = Reshape(x, shape)
            normed = LayerNormalization(flat, gain)
            y = Neg(normed)
        }""",
        {"x": normal(10, 32)},
        "y",
        lambda v: -F.layer_norm(torch.from_numpy(v["x"]), [32], eps=0.01).numpy() * v["gain"],
        gain=normal(32),
    )


def one_element_of_a_function(folder):
    return from_onnx(
        folder,
        """g (float[6, 7] x) => (float[6, 7] u, float[6, 7] y) { u = own.Other(x) y = own.Swish(u) }
        <domain: "own", opset_import: ["": 20]> Swish (a) => (b) { s = Sigmoid(a) b = Mul(a, s) }
        <domain: "own", opset_import: ["": 20]> Other (a) => (b) { b = Neg(a) }""",
        {"x": normal(6, 7)},
        "y",
        lambda v: nudged(v["y"], (4, 5)),
    )


def unwritten_tail_of_a_branch(folder):
    return from_onnx(
        folder,
        """g (bool c, float[37] x) => (float[37] e, float[37] y) {
            e = Exp(x)
            y = If(c) <then_branch = t () => (float[n] a) { a = Add(e, w) },
                       else_branch = f () => (float[n] b) { b = Neg(e) }>
        }""",
        {"c": np.array(True), "x": normal(37)},
        "y",
        lambda v: v["y"] * (np.arange(37) < 32),
        w=normal(37),
    )


FAULTS = [
    tanh_by_exp,
    missing_bias_in_bf16,
    attention_scale_in_a_sparse_dynamic_graph,
    lost_write_through_a_view,
    wrong_branch,
    loop_that_stops_early,
    square_that_overflows,
    padding_at_the_end,
    product_in_f16,
    softmax_along_another_axis,
    epsilon_in_a_sparse_graph,
    one_element_of_a_function,
    unwritten_tail_of_a_branch,
]


def window_in(text):
    """The part of the output that `extract` says it kept."""
    if "minimized to [" not in text:
        return ...
    parts = text.split("minimized to [")[1].split("]")[0].split(", ")
    return tuple(slice(*(int(end) if end else None for end in part.split(":"))) for part in parts)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_case_runs_in_its_framework_and_keeps_its_finding(fault, tmp_path, run_script, capsys):
    (tmp_path / "source").mkdir()
    source = fault(tmp_path / "source")
    whole = check(source.model, source.capture, status=1)["values"][source.name]
    assert whole["verdict"] in FINDINGS
    said = {
        "whole": extract(source, tmp_path / "whole"),
        "cut": extract(source, tmp_path / "cut", "--minimize"),
    }
    shutil.rmtree(tmp_path / "source")

    for name, text in said.items():
        folder = (tmp_path / name).rename(tmp_path / f"moved {name}")
        assert not any(str(tmp_path).encode() in f.read_bytes() for f in folder.glob("*.*"))
        assert irlens("check", folder, status=1).stdout.startswith(whole["verdict"])
        again = judged(folder, source.name)
        assert finding(again) == finding(whole)
        assert name == "cut" or again["score"] == whole["score"]
        assert whole["verdict"] in (folder / "README.md").read_text()

        ran = run_script(folder)
        healthy = as_double(source.healthy)[window_in(text)]
        narrow = torch.as_tensor(source.healthy).element_size() == 2
        for result in ran["result"], ran["expected"]:
            np.testing.assert_allclose(as_double(result), healthy, *[0.01 if narrow else 1e-5] * 2)
        assert capsys.readouterr().out.count("largest error") == 2
        if (folder / "model.onnx").exists():
            onnx.checker.check_model(folder / "model.onnx", full_check=True)


def shapes_in(folder):
    return {name: x.shape for name, x in load_file(folder / "capture.safetensors").items()}


def test_minimizing_keeps_what_the_element_is_computed_from(tmp_path):
    text = "g (float[9, 16] x) => (float[9, 16] y) { y = Gemm<transB = 1>(x, w, b) }"
    weights = {"w": normal(16, 16), "b": normal(16)}
    source = from_onnx(
        tmp_path, text, {"x": normal(9, 16)}, "y", lambda v: nudged(v["y"], (7, 3)), **weights
    )
    rows, columns = window_in(extract(source, tmp_path / "case", "--minimize"))
    kept_rows, kept_columns = range(9)[rows], range(16)[columns]
    assert 7 in kept_rows and 3 in kept_columns and len(kept_rows) * len(kept_columns) <= 16
    tensors = load_file(tmp_path / "case/capture.safetensors")
    np.testing.assert_array_equal(tensors["x"], normal(9, 16)[rows])
    for weight in onnx.load(tmp_path / "case/model.onnx").graph.initializer:
        kept = onnx.numpy_helper.to_array(weight)
        np.testing.assert_array_equal(kept, weights[weight.name][columns])


def test_it_says_when_nothing_can_be_cut(tmp_path):
    text = "g (float[12] x) => (float[12] y) { y = Softmax(x) }"
    source = from_onnx(tmp_path, text, {"x": normal(12)}, "y", lambda v: nudged(v["y"], 3))
    assert "not minimized" in extract(source, tmp_path / "case", "--minimize")
    assert shapes_in(tmp_path / "case") == {"x": (12,), "y": (12,)}


def test_an_input_that_was_a_rounded_result_keeps_its_budget(tmp_path):
    """The kernel is fused, so it subtracts from more bits than the capture has of `exp`."""
    x = (randn(16, 16) / 100).half()
    fused = (x.float().exp() - 1).half()
    source = from_torch(tmp_path, lambda _, t: t.exp() - 1, (x,), "sub", lambda _: fused)
    whole = check(source.model, source.capture)["values"]["sub"]
    assert whole["verdict"] not in FINDINGS
    extract(source, tmp_path / "case")
    assert judged(tmp_path / "case", "sub") == whole


def test_the_precision_goes_with_the_case(tmp_path):
    source = product_in_f16(tmp_path)
    assert "still imprecise" in extract(source, tmp_path / "case")
    assert "still ok" in extract(source, tmp_path / "case", "--precision", "tf32")
    assert "--precision tf32, as the capture says" in irlens("check", tmp_path / "case").stdout

    save_file(load_file(source.capture), source.capture, {"tf32_matmul": "true"})
    assert "still ok" in extract(source, tmp_path / "case")
    assert "TF32 is allowed" in irlens("check", tmp_path / "case").stdout


def test_the_commands_that_are_printed_work_whatever_the_names(tmp_path, run_script):
    name = '-it\'s "$(x)" \\ é'
    quoted = name.replace("\\", "\\\\").replace('"', '\\"')
    body = f'input %x: f32[4]  as lambda\n%y: f32[4] = aten.neg(%x)  as "{quoted}"\noutput %y'
    write_graph(tmp_path, body, "fx")
    write_tensors(tmp_path, {"lambda": normal(4), name: normal(4)}, "my run.safetensors")
    flags = "--atol", "0.001", "--drift"
    report = irlens("check", "model.irl", "my run.safetensors", *flags, status=1, cwd=tmp_path)
    command = shlex.split(report.stdout.split("next:  irlens")[1].splitlines()[0])
    assert "irlens check repro --atol 0.001\n" in irlens(*command, cwd=tmp_path).stdout
    np.testing.assert_array_equal(run_script(tmp_path / "repro")["result"], -normal(4))
    assert "next:" not in irlens("check", tmp_path / "repro", status=1).stdout


def test_a_value_is_found_by_label_or_key_in_the_step_with_the_finding(tmp_path):
    model = write_graph(
        tmp_path, "input %x: f32[4]\n%a.b: f32[4] = onnx.Neg(%x)  as y\noutput %a.b"
    )
    for step, sign in enumerate([-1, 1]):
        (tmp_path / f"run/{step}").mkdir(parents=True)
        write_tensors(tmp_path / f"run/{step}", {"x": normal(4), "theirs": sign * normal(4)})
    (tmp_path / "map.json").write_text('{"theirs": "y"}')
    flags = "--map", tmp_path / "map.json"
    for word in "y", "a.b", "%a.b", "theirs":
        source = Source(model, tmp_path / "run", word, None)
        assert "still wrong" in extract(source, tmp_path / "case", *flags)
    assert "still ok" in extract(source, tmp_path / "case", *flags, "--step", 0)


def test_a_captured_buffer_replaces_the_models(tmp_path, run_script):
    body = "input %x: f32[2]\nweight %w: f32[2] = [1.0, 2.0]\n"
    model = write_graph(tmp_path, body + "%y: f32[2] = aten.add.Tensor(%x, %w)\noutput %y", "fx")
    state = np.float32([5, 7])
    tensors = write_tensors(tmp_path, {"x": normal(2), ":state.w": state, "y": normal(2) + state})
    assert "still ok" in extract(Source(model, tensors, "y", None), tmp_path / "case")
    np.testing.assert_array_equal(run_script(tmp_path / "case")["result"], normal(2) + state)


def test_a_verdict_that_needs_the_rest_of_the_model_is_said_to_be_lost(tmp_path):
    values = check(EXAMPLE, EXAMPLE_CAPTURE)["values"]
    name = next(name for name, value in values.items() if value["verdict"] == "inherited")
    text = extract(Source(EXAMPLE, EXAMPLE_CAPTURE, name, None), tmp_path, status=3)
    assert "not reproduced" in text and "the fault is in 'tanh_1'" in text


def test_without_a_capture_the_case_is_one_node_on_the_references_values(tmp_path, run_script):
    text = irlens("extract", EXAMPLE, "linear_1", "-o", tmp_path).stdout
    assert "1 node" in text and "no capture was given" in text
    ran = run_script(tmp_path)
    np.testing.assert_allclose(ran["result"], ran["expected"], atol=1e-4)


def test_only_an_earlier_case_is_replaced(tmp_path):
    source, case = unwritten_tail_of_a_branch(tmp_path), tmp_path / "case"
    extract(source, case)
    (case / "notes.txt").write_text("mine")
    assert "being read" in refusal("extract", case / "model.onnx", "y", "-o", case)
    irlens("extract", EXAMPLE, "tanh", "-o", case)
    assert (case / "notes.txt").exists() and not (case / "test_data_set_0").exists()
    (case / "model.onnx").write_text("mine")
    assert "did not write" in refusal("extract", source.model, "y", "-o", case)
    assert "something else" in refusal("extract", EXAMPLE, "tanh", "-o", tmp_path)


def test_what_cannot_be_extracted_is_refused(tmp_path):
    body = "input %x: f32[4]\n%a: f32[4] = onnx.Neg(%x)\n%y: f32[4] = own.Secret(%a)\noutput %y"
    model = write_graph(tmp_path, body)
    flags = "--capture", write_tensors(tmp_path, {"x": normal(4), "y": normal(4)})
    for word, cause in [
        ("z", "no value"),
        ("x", "an input or a weight"),
        ("a", "does not hold 'a'"),
        ("y", "own.Secret"),
    ]:
        assert cause in refusal("extract", model, word, *flags, "-o", tmp_path / "case")
    assert "needs -o" in refusal("extract", model, "y")
    assert not (tmp_path / "case").exists()


def test_the_page_shows_what_is_printed(tmp_path):
    source = Source(EXAMPLE, EXAMPLE_CAPTURE, "tanh_1", None)
    text = extract(source, tmp_path / "repro", "--minimize").replace(f"{tmp_path}/", "")
    assert text in (ROOT / "docs/guides/port.md").read_text()
