"""Eager captures of each module, held against the exports of the same model."""

import models
import onnx
import pytest
import torch
from harness import check, verdicts

import irlens as package

PATCHED = {
    "llama": "model.model.layers.1.post_attention_layernorm",
    "gpt2": "model.transformer.h.0.mlp.act",
    "bert": "model.encoder.layer.1.attention.self.key",
    "resnet": "model.encoder.stages.0.layers.1.layer.1.normalization",
}


def exports(name, model, x, folder):
    program = torch.export.export(model, (x,))
    torch.export.save(program, folder / "model.pt2")
    torch.onnx.export(program, f=folder / "model.onnx", verbose=False)
    if name == "resnet":
        torch.onnx.export(model, (x,), folder / "older.onnx", dynamo=False)
        for graph in folder.glob("*.onnx"):
            assert "BatchNormalization" not in {n.op_type for n in onnx.load(graph).graph.node}
    return [folder / "model.pt2", *folder.glob("*.onnx")]


def captured(model, x, folder):
    with torch.no_grad(), package.capture(model, folder):
        model(x)
    return folder


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", models.ZOO)
def test_each_module_is_placed_and_a_patched_one_is_named(name, tmp_path):
    model, x = models.build(models.ZOO, name, torch.float32, seed=1)
    for module in model.modules():
        # The exporter's optimiser gives a convolution without a bias its sibling's.
        if isinstance(module, torch.nn.Conv2d):
            module.bias = torch.nn.Parameter(torch.randn(module.out_channels) / 9, False)
    graphs = exports(name, model, x, tmp_path)
    healthy = captured(model, x, tmp_path / "healthy")
    model.get_submodule(PATCHED[name]).register_forward_hook(lambda _, __, output: 1.02 * output)
    faulty = captured(model, x, tmp_path / "faulty")
    leaves = {
        path
        for path, module in model.named_modules()
        if not list(module.children()) and not isinstance(module, torch.nn.Dropout)
    }

    for graph in graphs:
        report = check(graph, healthy, status=0)
        assert not report["unmatched"] and not report["uncovered"]
        ways = {key["way"] for key in report["keys"] if key["key"].split(":")[0] in leaves}
        assert name == "resnet" or ways <= {"module", "folded", "dead"}

        report = check(graph, faulty, status=1)
        (finding,) = (report["values"][n] for n, v in verdicts(report).items() if v != "inherited")
        assert f"{PATCHED[name]}:output" in [finding["key"], *finding.get("fused", [])]
