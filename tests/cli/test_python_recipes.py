"""The recipes of docs/guides/port.md, run as they stand there."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch
from capture_folders import read
from doc_pages import code_blocks
from harness import IRLENS
from torch import nn

PAGE = "docs/guides/port.md"


def shell(script):
    path = os.pathsep.join([str(IRLENS.parent), str(Path(sys.executable).parent), os.defpath])
    environment = {**os.environ, "PATH": path}
    return subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = (nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Tanh()) for _ in range(2))
    return nn.Sequential(*blocks).eval()


def test_what_polygraphy_saves_checks_clean(model):
    torch.onnx.export(model, (torch.randn(4, 8),), "model.onnx", dynamo=False)
    done = shell(next(script for script in code_blocks(PAGE, "sh") if "--onnxrt" in script))
    assert done.returncode == 0, done.stdout + done.stderr
    assert f": {len(onnx.load('model.onnx').graph.node)} ok" in done.stdout


@pytest.mark.filterwarnings("error::irlens.CaptureWarning")
@pytest.mark.parametrize("error", [0, 0.1])
def test_a_compiled_block_is_held_against_the_eager_one(model, monkeypatch, error):
    graphs = []

    def backend(graph, example_inputs):
        graphs.append(graph)
        return lambda *inputs: [output + error for output in graph(*inputs)]

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))
    recipe = code_blocks(PAGE, "python")[-1]
    exec(recipe, {"model": model, "blocks": model, "x": torch.randn(4, 8)})
    torch.compiler.reset()
    assert len(graphs) == 1  # hooks split no block
    assert list(read("compiled")) == [":input.input", "0:output", "1:output", ":output"]
    (compare,) = (script for script in code_blocks(PAGE, "sh") if "compare compiled" in script)
    assert shell(compare).returncode == bool(error)
