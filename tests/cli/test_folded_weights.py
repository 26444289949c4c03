"""A capture of a model gets the same verdicts after `opt` has folded its constants."""

import sys

import numpy as np
import onnx
import pytest
from graphs import F16, F32, normal, write_graph, write_tensors
from harness import irlens, refusal
from healthy_runs import OnnxRun

WAVE = "a = Mul(p, q)  s = Sin(a)  y = Add(x, s)"


def wave(folder, count=256):
    """The later elements have the larger angles, and so the larger noise."""
    p, q = np.geomspace(1, 3000, count, dtype=F32), 1 + np.abs(normal(count))
    run = OnnxRun(folder, WAVE, {"p": p, "q": q}, x=normal(4, count))
    # An engine that fuses the two nodes does not round the angle.
    run.values["s"] = np.sin(p.astype("f8") * q).astype(F32)
    run.values["y"] = run.values["x"] + run.values["s"]
    del run.values["a"]
    return run


def optimise(run, name, *flags):
    source, run.model = run.model, run.model.with_name(name)
    irlens("opt", source, *flags, "-o", run.model)


def off_in_column(column, amount):
    return lambda y: y + F32(amount) * (np.arange(y.shape[-1]) == column)


@pytest.mark.parametrize("names", ["a.irl", "a.onnx", "a.irl b.irl", "a.onnx b.irl c.onnx"])
@pytest.mark.parametrize("count", [8, 256])
def test_a_folded_weight_keeps_the_budget_of_each_element(tmp_path, names, count):
    run = wave(tmp_path, count)
    for name in names.split():
        optimise(run, name)
    assert "Sin" not in irlens("dump", run.model).stdout
    run.report(status=0)
    run.report(dense=True, status=0)
    run.report(spoil=off_in_column(0, 2e-5), status=1)
    run.report(spoil=off_in_column(count - 1, 2e-2), status=1)


def test_a_captured_weight_beyond_its_noise_is_wrong(tmp_path):
    run = wave(tmp_path)
    optimise(run, "folded.irl")
    run.values["s"][0] += F32(1e-4)
    assert run.verdicts(dense=True)["s"] == "wrong"


def test_what_another_tool_folds_keeps_its_budget_too(tmp_path):
    run, tool = wave(tmp_path), tmp_path / "tool.py"
    model = onnx.load(run.model)
    p, q = map(onnx.numpy_helper.to_array, model.graph.initializer)
    del model.graph.node[:2], model.graph.initializer[:]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.sin(p * q), "s"))
    onnx.save(model, tmp_path / "answer.onnx")
    tool.write_text(
        f"import shutil, sys\nshutil.copy({str(tmp_path / 'answer.onnx')!r}, sys.argv[2])"
    )
    optimise(run, "folded.irl", "--passes", f"exec{{cmd={sys.executable} {tool} {{in}} {{out}}}}")
    run.report(status=0)
    run.report(spoil=off_in_column(0, 2e-5), status=1)


def test_a_folded_weight_may_not_have_been_rounded_at_all(tmp_path):
    p, q = normal(2, 256, dtype=F16)
    x, product = -(p * q), p.astype(F32) * q
    body = "s = Mul(p, q)  y = Add(x, s)"
    run = OnnxRun(tmp_path, body, {"p": p, "q": q}, x=np.stack([x, x + 1]))
    run.values["y"] = (run.values["x"] + product).astype(F16)
    optimise(run, "folded.irl")
    run.report(status=0)
    run.report(spoil=lambda y: y + F16(0.05), status=1)


def test_a_note_that_no_longer_fits_its_weight_is_dropped(tmp_path):
    run = wave(tmp_path)
    optimise(run, "folded.onnx")
    model = onnx.load(run.model)
    onnx.checker.check_model(model)
    note = model.graph.initializer[0].doc_string
    for damaged in note[:-2], note[:-1] + "z":
        model.graph.initializer[0].doc_string = damaged
        onnx.save(model, run.model)
        assert "  folded\n" in irlens("dump", run.model).stdout


def test_noise_of_another_shape_is_refused(tmp_path):
    body = "weight %w: f32[2] = [1.0, 2.0] folded noise bf16[1] [0.5]  output %w"
    files = write_graph(tmp_path, body), write_tensors(tmp_path, {"w": F32([1, 2])})
    assert "noise must be floats of its own shape" in refusal("check", *files)


@pytest.mark.parametrize("dtype, error", [(F32, 1e-4), (F16, 0.1)])
def test_a_norm_that_another_tool_folded_is_clean_if_the_capture_shows_it(tmp_path, dtype, error):
    x, w, offset = np.maximum(normal(2, 16, 40, 40), 0), normal(16, 1, 1, 1), normal(16)
    mean = offset * np.tile([1.001, -1], 8)  # every other bias is small by cancellation
    x, w, offset, mean = (v.astype(dtype) for v in (x, w, offset, mean))
    product = x * w.reshape(16, 1, 1)
    y = (product - mean[:, None, None]) + offset[:, None, None]
    folded = OnnxRun(tmp_path, "y = Conv<group=16>(x, w, b)", {"w": w, "b": offset - mean}, x=x)

    def status_of(**tensors):
        capture = write_tensors(tmp_path, {"x": x, **tensors})
        return irlens("check", folded.model, capture, "--allow-partial", status=None).returncode

    assert status_of(y=y) == 1
    assert status_of(product=product, y=y) == 0
    assert status_of(product=product, y=y * dtype(1 + error)) == 1
