"""What the tests of ONNX operators assert of a case."""

import ml_dtypes
import numpy as np
import onnx
from harness import check, irlens, verdicts
from onnx import numpy_helper
from onnx_cases import as_stored, load_tensors, save_tensors


def is_float(x):
    return "float" in x.dtype.name


def allowance(x):
    """For the reference's own rounding. It computes the narrow floats in f32, and rounds once."""
    return {1: 0, 2: 2}.get(x.itemsize, 16) * float(ml_dtypes.finfo(x.dtype).eps)


def assert_same(actual, expected, allowed):
    actual, stored = as_stored(actual), as_stored(expected)
    assert (actual.dtype, actual.shape) == (stored.dtype, stored.shape)
    if not is_float(expected):
        np.testing.assert_array_equal(actual, stored)
        return
    actual, expected = actual.astype("f8"), expected.astype("f8")
    # What cancels keeps the error of its terms, which here are seldom over 4.
    terms = min(np.abs(expected).max(initial=0, where=np.isfinite(expected)), 4)
    np.testing.assert_allclose(actual, expected, rtol=allowed, atol=allowed * terms)


def run_arguments(model, inputs, folder):
    inputs = save_tensors(folder / "inputs.safetensors", inputs)
    return "run", model, "--inputs", inputs, "-o", folder / "outputs.safetensors"


def assert_runs(case, folder):
    if case.data:
        irlens("run", case.model, "--inputs", case.data, "-o", folder / "outputs")
        protos = map(onnx.load_tensor, (folder / "outputs").glob("output_*.pb"))
        results = {proto.name: numpy_helper.to_array(proto) for proto in protos}
    else:
        irlens(*run_arguments(case.model, case.inputs, folder))
        results = load_tensors(folder / "outputs.safetensors")
    assert results.keys() == case.outputs.keys()
    allowed = max((allowance(x) for x in case.outputs.values() if is_float(x)), default=0)
    for name, expected in case.outputs.items():
        assert_same(results[name], expected, allowed)


def judge(case, folder):
    """The verdicts that are not `ok`."""
    capture = case.data or save_tensors(folder / "all.safetensors", case.inputs | case.outputs)
    report = check(case.model, capture)
    assert report["values"].keys() == case.outputs.keys()
    return verdicts(report)


def assert_conforms(case, folder, verdict=None):
    """Gives the model's text, with its inferred types."""
    assert_runs(case, folder)
    assert judge(case, folder) == (dict.fromkeys(case.outputs, verdict) if verdict else {})
    inferred = irlens("opt", case.model, "--passes", "infer-shapes")
    assert inferred.stderr == ""
    return inferred.stdout
