"""Causes that lie in the run and not in a kernel: other weights, dropout and stale tensors."""

import copy
import itertools
import json
import os

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from capture_folders import read
from harness import check, irlens
from safetensors.numpy import save_file
from safetensors.torch import save_file as save_torch
from torch import nn

import irlens as package

WIDTH = 32


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


class Block(nn.Module):
    """Its dropouts are functions, and so lie inside spans."""

    def __init__(self, attention_dropout=0.0, dropout=0.0):
        super().__init__()
        self.attention_dropout, self.dropout = attention_dropout, dropout
        self.norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.act = nn.Linear(WIDTH, 2 * WIDTH), nn.GELU()
        self.down = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        weights = F.dropout((q @ k.mT / 4).softmax(-1), self.attention_dropout, self.training)
        x = x + self.out(weights @ v)
        branch = self.down(self.act(self.up(self.second_norm(x))))
        return x + F.dropout(branch, self.dropout, self.training)


def transformer(tokens=48, **dropouts):
    return nn.Sequential(Block(**dropouts), Block(**dropouts)), torch.randn(2, tokens, WIDTH)


def convolutions(dropout=None):
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), dropout or nn.Identity()]
    layers += [nn.Conv2d(8, 8, 3), nn.Flatten(), nn.Linear(512, 32)]
    layers[1].running_mean.normal_(std=0.3)
    layers[1].running_var.uniform_(0.2, 2)
    return nn.Sequential(*layers), torch.randn(4, 3, 12, 12)


def export(model, x, kind="pt2"):
    model.eval()
    if kind == "pt2":
        torch.export.save(torch.export.export(model, (x,)), "m.pt2")
    else:
        torch.onnx.export(model, (x,), "m.onnx", verbose=False)
    return f"m.{kind}"


def capture(model, x, ours=True, **options):
    """Another tool's has the same tensors, and says nothing but their order."""
    with torch.no_grad(), package.capture(model, "run", rerun=False, **options):
        model(x)
    if ours:
        return "run"
    tensors = read("run")
    save_torch(tensors, "t.safetensors", {"order": json.dumps(list(tensors))})
    return "t.safetensors"


def findings(model, tensors, *flags):
    values = check(model, tensors, *flags, status=1)["values"].values()
    return [v for v in values if v["verdict"] in ("wrong", "imprecise", "overflow")]


def said(finding):
    told = finding["cause"] or finding.get("pattern") or {"class": None, "text": ""}
    return finding["verdict"], told["class"], told["text"]


def assert_run(found, words, patterns=False):
    """Each is put down to the run, and one at least for a cause with these words."""
    assert {said(f)[:2] for f in found} == {("wrong", "run")}, [
        (f["label"], said(f)) for f in found
    ]
    causes = [f["cause"]["text"] for f in found if f["cause"]]
    assert causes and all(words in text for text in causes), causes
    assert patterns or len(causes) == len(found)


def train(model, x, optimiser, rate):
    step = optimiser(model.parameters(), rate)
    (model(x) - 1).square().mean().backward()
    step.step()


def merge_adapter(linear, rank=2, size=0.02):
    rows, columns = linear.weight.shape
    linear.weight.data += size * torch.randn(rows, rank) @ torch.randn(rank, columns) / 4


@pytest.mark.parametrize("kind", ["pt2", "onnx"])
@pytest.mark.parametrize("ours", [True, False])
@pytest.mark.parametrize("step", [(torch.optim.Adam, 1e-4), (torch.optim.SGD, 1e-3)])
def test_a_step_of_training_is_not_blamed_on_arithmetic(kind, ours, step):
    model, x = transformer()
    graph = export(model, x, kind)
    train(model, x, *step)
    found = findings(graph, capture(model, x, ours))
    assert_run(found, "checksums" if ours else "other weights give", patterns=not ours)


@pytest.mark.parametrize("kind", ["pt2", "onnx"])
@pytest.mark.parametrize("ours", [True, False])
def test_trained_convolutions(kind, ours):
    model, x = convolutions()
    graph = export(model, x, kind)
    train(model, x, torch.optim.Adam, 1e-4)
    assert_run(findings(graph, capture(model, x, ours)), "weights", patterns=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("ours", [True, False])
def test_an_adapter_that_is_merged_into_one_layer(dtype, ours):
    model, x = transformer()
    model, x = model.to(dtype), x.to(dtype)
    graph = export(model, x)
    merge_adapter(model[1].up, size=0.05)
    found = findings(graph, capture(model, x, ours))
    assert [f["label"] for f in found] == ["1.up.linear"]
    assert_run(found, "have changed")


def test_with_few_rows_an_adapter_shows_as_a_low_rank():
    model, x = transformer(tokens=8)
    graph = export(model, x)
    merge_adapter(model[1].up, size=0.001)
    (finding,) = findings(graph, capture(model, x, ours=False))
    assert said(finding)[:2] == ("wrong", "run") and "low rank" in said(finding)[2]
    assert finding["cause"] is None


def test_with_few_rows_a_small_change_gets_no_cause():
    model, x = nn.Sequential(nn.Linear(256, 128)), torch.randn(4, 256)
    graph = export(model, x)
    model[0].weight.data *= 1 + 3e-4 * torch.randn(128, 256)
    (finding,) = findings(graph, capture(model, x, ours=False))
    assert finding["cause"] is None


def test_one_edited_element_is_found_from_the_outputs_alone():
    model, x = transformer()
    graph = export(model, x)
    model[0].norm.weight.data[3] = 1.5
    assert_run(findings(graph, capture(model, x, only="1")), "checksums")


def test_weights_that_change_between_steps():
    model, x = transformer()
    graph = export(model, x)
    with torch.no_grad(), package.capture(model, "run", rerun=False):
        model(x)
        model[0].up.weight.mul_(1 + 1e-3 * torch.randn(2 * WIDTH, WIDTH))
        model(x)
    check(graph, "run", "--step", "0", status=0)
    assert_run(findings(graph, "run", "--step", "1"), "checksums")


def narrowed(x, bits, cuts):
    dropped = 24 - bits
    codes = x.view(torch.int32) + (0 if cuts else 1 << dropped - 1)
    return (codes >> dropped << dropped).view(torch.float32)


@pytest.mark.parametrize("ours", [True, False])
@pytest.mark.parametrize("bits, cuts", [(11, False), (11, True), (8, False)])
@pytest.mark.parametrize("operands", ["both", "weight", "input"])
def test_narrow_operands_are_still_imprecise(ours, bits, cuts, operands):
    model, x = transformer()
    graph = export(model, x)
    layer = model[0].up

    def forward(h):
        h = h if operands == "weight" else narrowed(h, bits, cuts)
        w = layer.weight if operands == "input" else narrowed(layer.weight.detach(), bits, cuts)
        return F.linear(h, w, layer.bias)

    layer.forward = forward
    (finding,) = findings(graph, capture(model, x, ours))
    assert said(finding)[1] != "run"
    assert finding["verdict"] == "imprecise" or operands != "both"


@pytest.mark.parametrize("kind", ["pt2", "onnx"])
def test_a_faulty_kernel_is_not_excused_by_a_cast_a_fold_or_training_mode(kind):
    """A model without dropout is often left in training mode."""
    for model, x in (transformer(), convolutions()):
        graph = export(model, x, kind)
        for module in model.modules():
            module.training = not isinstance(module, nn.BatchNorm2d)
            if isinstance(module, nn.Linear | nn.Conv2d):
                module.register_forward_hook(lambda _, __, y: y + 0.01 * y.flip(0).sin())
        assert all(said(f)[1] != "run" for f in findings(graph, capture(model, x)))
    model, x = transformer()
    graph = export(model, x, kind)
    half = copy.deepcopy(model).bfloat16()
    assert all(said(f)[1] != "run" for f in findings(graph, capture(half, x.bfloat16())))


@pytest.mark.parametrize("kind", ["pt2", "onnx"])
@pytest.mark.parametrize("ours", [True, False])
@pytest.mark.parametrize("dropout", [nn.Dropout(0.15), nn.Dropout2d(0.3)], ids=str)
def test_a_dropout_module_gives_its_rate(kind, ours, dropout):
    model, x = convolutions(dropout)
    graph = export(model, x, kind)
    dropout.train()
    assert_run(findings(graph, capture(model, x, ours)), f"p = {dropout.p} ")


@pytest.mark.parametrize("kind, dtype", [("pt2", torch.bfloat16), ("onnx", torch.float32)])
def test_dropout_of_a_branch_shows_through_the_residual(kind, dtype):
    model, x = transformer(dropout=0.1)
    model, x = model.to(dtype), x.to(dtype)
    graph = export(model, x, kind)
    assert_run(findings(graph, capture(model.train(), x, ours=False)), "p = 0.1 ")


@pytest.mark.parametrize("kind", ["pt2", "onnx"])
def test_dropout_inside_attention_is_known_from_the_draws(kind):
    model, x = transformer(attention_dropout=0.1)
    graph = export(model, x, kind)
    assert_run(findings(graph, capture(model.train(), x)), "training mode")


@pytest.mark.parametrize("kind", ["pt2", "onnx"])
def test_a_batch_norm_in_training_mode_even_if_it_was_folded(kind):
    model, x = convolutions()
    graph = export(model, x, kind)
    assert_run(findings(graph, capture(model.train(), x)), " mode")


def test_dropout_before_every_weight_is_not_taken_for_another_checkpoint():
    layers = [
        (nn.Dropout(0.3), nn.Linear(WIDTH, WIDTH), nn.Dropout(0.3), nn.LayerNorm(WIDTH))
        for _ in range(3)
    ]
    model, x = nn.Sequential(*itertools.chain(*layers)), torch.randn(8, WIDTH)
    graph = export(model, x, "onnx")
    assert_run(findings(graph, capture(model.train(), x)), "p = 0.3 ")


def test_a_draw_does_not_excuse_a_fault_elsewhere():
    model, x = transformer(attention_dropout=0.1)
    graph = export(model, x)
    model[1].up.register_forward_hook(lambda _, __, y: y + 0.1 * y.flip(0).sin())
    found = {f["label"]: said(f)[1] for f in findings(graph, capture(model.train(), x))}
    assert found["1.out.linear"] == "run" and found["1.up.linear"] != "run"


def test_zeros_without_the_factor_are_no_dropout():
    model, x = convolutions()
    graph = export(model, x)
    model[4].register_forward_hook(lambda _, __, y: y * (y.flip(0) < 0.5))
    assert all(said(f)[1] != "run" for f in findings(graph, capture(model, x, ours=False)))


RNG = np.random.default_rng(0)
W, U = RNG.standard_normal((2, 16, 16), "f4") / 4


def healthy(x):
    a = x @ W
    t = np.tanh(a)
    b = t @ U
    return {"x": x, "a": a, "t": t, "b": b, "y": b * x}


def causes_of_steps(steps):
    """For each step, the text for each finding."""
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 17]> g (float[4,16] x) => (float[4,16] y)'
        "{ a = MatMul(x, w)  t = Tanh(a)  b = MatMul(t, u)  y = Mul(b, x) }"
    )
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (W, U), "wu"))
    onnx.save(model, "m.onnx")
    for number, step in enumerate(steps):
        os.makedirs(f"run/{number}")
        save_file(step, f"run/{number}/000.safetensors")
    report = json.loads(irlens("check", "m.onnx", "run", "--format", "json", status=1).stdout)
    causes = [{} for _ in steps]
    for value in report["values"]:
        if value["verdict"] == "wrong":
            causes[value["step"]][value["name"]] = said(value)[2]
    return causes


def runs(count):
    return [healthy(x) for x in np.random.default_rng(1).standard_normal((count, 4, 16), "f4")]


def test_a_value_that_stays_as_an_earlier_step_left_it():
    """For more steps than are searched."""
    steps = runs(80)
    for step in steps[3:]:
        step["y"] = steps[2]["y"]
    causes = causes_of_steps(steps)
    assert not any(causes[:3])
    assert all(c.keys() == {"y"} and "step 2's value, to the bit" in c["y"] for c in causes[3:])


def test_a_value_that_is_computed_again_from_another_steps_inputs():
    steps = runs(4)
    steps[3]["y"] = np.nextafter(steps[1]["y"], np.float32(9))
    assert "step 1's value, within the budget" in causes_of_steps(steps)[3]["y"]


@pytest.mark.parametrize("stays", [False, True])
def test_one_stale_operand(stays):
    steps = runs(4)
    for before, step in itertools.pairwise(steps):
        step["y"] = step["b"] * (steps[0] if stays else before)["x"]
    whence = "step 0" if stays else "the step before"
    assert f"%x from {whence}" in causes_of_steps(steps)[3]["y"]


def test_one_fault_on_the_same_inputs_twice_is_not_stale():
    (step,) = runs(1)
    step["y"] = step["y"] + np.sin(step["a"])
    assert all("stale" not in c["y"] for c in causes_of_steps([step, step, step]))


@pytest.mark.parametrize("ours", [True, False])
def test_a_copy_of_the_layer_before(ours):
    model, x = transformer()
    graph = export(model, x)
    kept = []
    model[0].up.register_forward_hook(lambda _, __, y: kept.append(y))
    model[1].up.register_forward_hook(lambda *_: kept[0])
    (finding,) = findings(graph, capture(model, x, ours))
    assert said(finding)[1] == "operand" and "'0.up:output'" in said(finding)[2]
