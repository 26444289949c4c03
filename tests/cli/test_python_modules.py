"""Eager captures of each module, held against the exports of the same model."""

import json

import models
import onnx
import pytest
import torch
from harness import FINDINGS, check, irlens, verdicts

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


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.skips = torch.nn.Linear(16, 16), False

    def forward(self, x):
        return self.fc(x) if self.skips else self.fc(x) + x


class Small(torch.nn.Module):
    """`fault` changes what it does, and is set after the export."""

    def __init__(self):
        super().__init__()
        self.looped = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Tanh())
        self.block, self.left, self.right = Block(), torch.nn.Linear(16, 4), torch.nn.Linear(16, 4)
        self.fault = None

    def forward(self, x):
        for _ in range(3):
            x = self.looped(x)
        x = self.block(x)
        a, b = self.left(x), self.right(x)
        b = b if self.fault == "no softmax" else b.softmax(-1)
        return {
            "swapped": (b, a),
            "repeated": (a, a),
            "cut": (a[:, :2], b),
            "merged": (a.flatten(0, 1), b),
        }.get(self.fault, (a, b))


def blamed(graph, folder):
    report = json.loads(irlens("check", graph, folder, "--format=json", status=1).stdout)
    return [value["key"] for value in report["values"] if value["verdict"] in FINDINGS]


@pytest.mark.filterwarnings("ignore")
def test_what_a_parent_or_the_root_does_itself_is_judged(tmp_path):
    torch.manual_seed(0)
    model, x = Small().eval(), torch.randn(2, 5, 16)
    for graph in exports("small", model, x, tmp_path):
        check(graph, captured(model, x, tmp_path / "run"), status=0)
        for model.fault, keys in {
            "no softmax": [":output.1"],
            "swapped": [":output.0", ":output.1"],
            "repeated": [":output.1"],
            "cut": [":output.0"],
            "merged": [":output.0"],
        }.items():
            assert sorted(blamed(graph, captured(model, x, tmp_path / "run"))) == keys, model.fault
        model.fault, model.block.skips = None, True
        assert blamed(graph, captured(model, x, tmp_path / "run")) == ["block:output"]
        model.block.skips = False

        scales = iter([1, 1.02, 1])
        hook = model.looped.register_forward_hook(lambda _, __, y, by=scales: next(by) * y)
        with hook, torch.no_grad(), package.capture(model, tmp_path / "run", rerun=False):
            model(x)
        assert blamed(graph, tmp_path / "run") == ["looped@1:output"]


@pytest.mark.filterwarnings("ignore")
def test_layers_that_are_all_fused_with_their_batch_norms_are_placed(tmp_path):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.ReLU()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(8, 4), torch.nn.BatchNorm1d(4)).eval()
    for norm in model[1::3]:
        norm.running_mean.normal_()
    x = torch.randn(12, 8)
    for graph in exports("small", model, x, tmp_path):
        check(graph, captured(model, x, tmp_path / "run"), status=0)
