"""A value is `inherited` only if the earlier finding accounts for it."""

import numpy as np
import pytest
from graphs import F32, normal, write_graph, write_tensors
from harness import FINDINGS, check, verdicts

X = normal(40, 64)


def judged(folder, body, tensors):
    return verdicts(check(write_graph(folder, body), write_tensors(folder, tensors), status=1))


def layers(spoil):
    """A residual stream that is not captured, and what each of five layers adds to it."""
    body, stream, tensors = "input %r0: f32[40,64]", X, {"r0": X}
    for i in range(5):
        body += f" %n{i} = onnx.Sin(%r{i}) %d{i} = onnx.Tanh(%n{i})"
        body += f" %r{i + 1} = onnx.Add(%r{i}, %d{i})"
        tensors[f"d{i}"] = spoil(f"d{i}", np.tanh(np.sin(stream)))
        stream = spoil(f"r{i + 1}", stream + tensors[f"d{i}"])
    return body + " output %r5", tensors | {"r5": stream}


def noise_in(*names):
    return lambda name, x: x + normal(64) / 50 if name in names else x


def test_a_second_fault_shows_beside_an_uncaptured_residual_stream(tmp_path):
    assert judged(tmp_path, *layers(noise_in("d1", "d3"))) == {"d1": "wrong", "d3": "wrong"}


def test_a_fault_in_the_stream_itself_is_one_finding(tmp_path):
    found = judged(tmp_path, *layers(noise_in("r2")))
    assert found == {"d2": "wrong"} | dict.fromkeys(["d3", "d4", "r5"], "inherited")


@pytest.mark.parametrize(
    "r, a, b, second",
    [(2, 0, 3, None), (2, 1, 3, "wrong"), (6, 0, 1, "inherited"), (2.01, 0, 1, "inherited")],
)
def test_two_readers_of_one_value_are_two_findings_if_each_has_its_own_cause(
    tmp_path, r, a, b, second
):
    body = """input %x: f32[40,64]  %r = onnx.Add(%x, %x)  %a = onnx.Neg(%r)  %b = onnx.Cos(%r)
        output %a  output %b"""
    tensors = {"x": X, "a": a - F32(r) * X, "b": b * np.cos(F32(r) * X)}
    assert judged(tmp_path, body, tensors) == (
        {"a": "wrong", "b": second} if second else {"b": "wrong"}
    )


WEIGHTS = {"wa": normal(64, 48) / 8, "wb": normal(64, 56) / 8}
READERS = {"Tanh": np.tanh, "Sin": np.sin, "Neg": np.negative, "Transpose": np.transpose}


def with_noise(seed, size=0.02):
    return lambda x: x + size * np.random.default_rng(seed).normal(size=x.shape)


def with_spike(row):
    return lambda x: x + 3 * np.outer(np.arange(len(x)) == row, np.arange(x.shape[1]) == 7)


def two_readers(folder, first, second, shared="onnx.Add(%x, %x)", **faults):
    """The verdicts of two readers of %r, which is not captured. A fault is named by its value."""
    is_cast = "Cast" in shared
    x = X.astype("f2") if is_cast else X
    r = faults.get("r", np.copy)(x.astype("f8") * (1 if is_cast else 2))
    body = f"""input %x: f{8 * x.itemsize}[40,64]  input %wa: f32[64,48]  input %wb: f32[64,56]
        %r = {shared}"""
    tensors = {"x": x, **WEIGHTS}
    for name, op in {"a": first, "b": second}.items():
        body += f" %{name} = onnx.{op}(%r{'' if op in READERS else f', %w{name}'})"
        result = READERS[op](r) if op in READERS else r @ WEIGHTS[f"w{name}"]
        tensors[name] = faults.get(name, np.copy)(result).astype(F32)
    found = judged(folder, body + " output %a output %b", tensors)
    return ["finding" if verdict in FINDINGS else verdict for verdict in found.values()]


@pytest.mark.parametrize("fault", [with_noise(1), with_noise(1, 1), with_spike(3)])
@pytest.mark.parametrize(
    "readers", ["Sin Tanh", "Sin MatMul", "MatMul Neg", "MatMul MatMul", "Transpose Transpose"]
)
def test_one_fault_in_a_shared_value_is_one_finding(tmp_path, readers, fault):
    assert two_readers(tmp_path, *readers.split(), r=fault) == ["finding", "inherited"]


@pytest.mark.parametrize(
    "readers, a, b",
    [
        ("Sin Tanh", with_noise(1), with_noise(2)),
        ("Neg MatMul", with_noise(1), with_noise(2)),
        ("MatMul Neg", with_noise(1), with_noise(2)),
        ("Sin Tanh", with_spike(3), with_spike(4)),
        ("MatMul MatMul", with_spike(3), with_spike(4)),
        ("MatMul MatMul", with_noise(1), with_noise(2, 1)),
    ],
)
def test_two_faults_with_no_known_cause_are_two_findings(tmp_path, readers, a, b):
    assert two_readers(tmp_path, *readers.split(), a=a, b=b) == ["finding"] * 2


def test_sharing_a_cast_is_no_evidence(tmp_path):
    cast, faults = "onnx.Cast(%x, to=1)", {"a": with_noise(1), "b": with_noise(2)}
    assert two_readers(tmp_path, "MatMul", "MatMul", cast, **faults) == ["finding"] * 2
    assert two_readers(tmp_path, "MatMul", "Neg", cast, r=with_noise(1)) == ["finding", "inherited"]


def with_rows_rolled(shift):
    return lambda x: np.roll(x, shift, 0)


def without_last_columns(x):
    return x * (np.arange(x.shape[1]) < x.shape[1] - 5)


@pytest.mark.parametrize(
    "readers, a, b",
    [
        ("MatMul MatMul", with_noise(1, 1), with_noise(2)),  # sizes differ, the larger first
        ("MatMul MatMul", with_spike(3), with_spike(3)),  # a product would spread it over the row
        ("MatMul MatMul", without_last_columns, without_last_columns),
        ("Transpose MatMul", with_noise(1), with_noise(2)),  # solved for, in another order
    ],
)
def test_two_faults_are_two_findings_if_one_could_not_look_so(tmp_path, readers, a, b):
    assert two_readers(tmp_path, *readers.split(), a=a, b=b) == ["finding"] * 2


def test_drawn_faults_are_nearly_always_counted_rightly(tmp_path):
    rng = np.random.default_rng(7)
    right = {1: 0, 2: 0}
    for _ in range(30):
        readers = rng.choice([*READERS, "MatMul"], 2)
        shared = rng.choice(["onnx.Add(%x, %x)", "onnx.Cast(%x, to=1)"])
        a, b = (
            rng.choice([with_noise(n), with_noise(n, 1), with_spike(n), with_rows_rolled(n)])
            for n in rng.choice(range(1, 40), 2, replace=False)
        )
        right[1] += two_readers(tmp_path, *readers, shared, r=a) == ["finding", "inherited"]
        right[2] += two_readers(tmp_path, *readers, shared, a=a, b=b) == ["finding"] * 2
    assert min(right.values()) >= 27, right
