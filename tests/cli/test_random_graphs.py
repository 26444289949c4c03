"""Operators in random company, held against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from graphs import write_tensors
from harness import EFFORT, FINDINGS, check, irlens, verdicts
from random_graphs import RandomGraph
from safetensors.numpy import load_file


def assert_runs_alike(model, graph, names, folder):
    inputs = write_tensors(folder, graph.inputs, "inputs.safetensors")
    irlens("run", model, "--inputs", inputs, "--all", "-o", folder / "ours.safetensors")
    ours = load_file(folder / "ours.safetensors")
    largest = max(abs(x * 1.0).max() for x in graph.values.values())
    for name in names:
        np.testing.assert_allclose(
            ours[name], graph.results[name], 1e-4, 1e-5 * largest, err_msg=name, strict=True
        )


@pytest.mark.parametrize("seed", range(40 * EFFORT))
def test_a_random_graph(seed, tmp_path):
    graph, model = RandomGraph(seed, 12), tmp_path / "model.onnx"
    onnx.save(graph.model, model)
    outputs = {value.name: graph.results[value.name] for value in graph.model.graph.output}
    assert_runs_alike(model, graph, graph.results, tmp_path)

    irlens("opt", model, "-o", tmp_path / "tidy.onnx")
    assert_runs_alike(tmp_path / "tidy.onnx", graph, outputs, tmp_path)

    dense = check(model, write_tensors(tmp_path, graph.values))
    assert dense["values"].keys() == graph.results.keys()
    assert [*verdicts(dense).values()] in ([], ["unchecked"])  # as GELU's far tail is
    sparse = check(model, write_tensors(tmp_path, graph.inputs | outputs))
    assert sparse["values"].keys() == outputs.keys()
    assert not set(verdicts(sparse).values()) & set(FINDINGS)
