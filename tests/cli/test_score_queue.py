"""A device's scores are read in batches, and give the verdicts that one at a time gives."""

import json
import subprocess

import numpy as np
import pytest
from graphs import F32, normal, write_graph, write_tensors
from harness import STAND_IN, irlens, with_stand_in

pytestmark = pytest.mark.skipif(not STAND_IN.exists(), reason="this build has no CUDA")

LAYERS = 30


def layers(change=lambda name, x: x):
    """Each looks rows up, multiplies, and reshapes to a shape that it computes."""
    x, w, rows = normal(8, 16), normal(16, 16) / 4, np.arange(8)[::-1]
    body = "input %y0: f32[8,16]  input %w: f32[16,16]  input %rows: i64[8]"
    tensors = {"y0": x, "w": w, "rows": rows}

    def keep(name, value):
        tensors[name] = change(name, value)
        return tensors[name] if tensors[name].shape == value.shape else value

    for i in range(LAYERS):
        body += f""" %i{i} = onnx.Abs(%rows)  %g{i} = onnx.Gather(%y{i}, %i{i})
            %p{i} = onnx.MatMul(%g{i}, %w)  %t{i} = onnx.Tanh(%p{i})  %s{i} = onnx.Shape(%t{i})
            %y{i + 1} = onnx.Reshape(%t{i}, %s{i})"""
        x = keep(f"g{i}", x[keep(f"i{i}", rows) % 8])
        x = keep(f"t{i}", np.tanh(keep(f"p{i}", (x.astype("f8") @ w).astype(F32))))
        keep(f"s{i}", np.array(x.shape))
        x = keep(f"y{i + 1}", x)
    return body + f" output %y{LAYERS}", tensors


def judged(folder, body, tensors, device, **scene):
    files = write_graph(folder, body), write_tensors(folder, tensors)
    flags = "--format", "json", "--device", device
    done = irlens("check", *files, *flags, status=None, env=with_stand_in(**scene))
    return [
        (v["name"], v["verdict"], v.get("inherited_from"), v.get("reason"))
        for v in json.loads(done.stdout)["values"]
    ]


def test_a_healthy_dense_capture_waits_at_most_once_for_ten_values(tmp_path):
    irlens("list", "devices", env=with_stand_in(log=tmp_path / "opening"))
    values = judged(tmp_path, *layers(), "cuda", log=tmp_path / "log")
    assert [verdict for _, verdict, *_ in values] == ["ok"] * 6 * LAYERS
    opening, waits = ((tmp_path / n).read_text().count("Synchronize") for n in ("opening", "log"))
    assert 0 < waits - opening <= len(values) / 10


FAULTS = {
    "numbers": ("p3", lambda x: x * 2),
    "a NaN": ("p3", lambda x: np.where(np.arange(16) == 5, np.nan, x).astype(F32)),
    "a shape": ("p3", lambda x: x[:4]),
    "an index out of range": ("i3", lambda x: x + 8),
}


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_what_a_finding_affects_is_scored_again(tmp_path, fault, sparse):
    faulty, change = FAULTS[fault]
    body, tensors = layers(lambda name, x: change(x) if name == faulty else x)
    tensors = {name: x for name, x in tensors.items() if not (sparse and name[0] in "ts")}
    values = judged(tmp_path, body, tensors, "cuda")
    assert [name for name, verdict, *_ in values if verdict == "wrong"] == [faulty]
    assert values == judged(tmp_path, body, tensors, "cpu")


def test_a_healthy_capture_by_module_does_no_product_on_the_cpu(tmp_path):
    """Every second layer's errors lean one way, which gets a closer look."""
    x, w = normal(32, 64, dtype="f2"), normal(64, 64, dtype="f2") / 8
    body, tensors = "input %y0: f16[32,64]  input %w: f16[64,64]", {"y0": x, "w": w}
    for i in range(4):
        body += f"\nin layers.{i} (Layer)\n%y{i + 1} = onnx.MatMul(%y{i}, %w)"
        x = (x.astype("f8") @ w * (1 + 2**-12 * (i % 2))).astype("f2")
        tensors[f"layers.{i}"] = x
    files = write_graph(tmp_path, body + " output %y4"), write_tensors(tmp_path, tensors)
    command = STAND_IN / "host_products", *files
    done = subprocess.run(command, env=with_stand_in(), capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["4", "0"]
