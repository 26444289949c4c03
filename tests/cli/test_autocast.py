"""Runs under autocast: around the model, inside it, and around its export."""

import functools
import subprocess
import sys

import pytest
import torch
from capture_folders import metadata
from graphs import write_graph
from harness import check, irlens, verdicts
from safetensors.torch import load_file, save_file
from settings_cases import make
from torch import nn

import irlens as package
from irlens.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:The tensor attributes")
BF16, F16 = torch.bfloat16, torch.float16
SAYS_BF16 = {"autocast": "true", "autocast_dtype": "bf16"}


class Inside(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        with torch.no_grad(), torch.autocast("cpu", BF16):
            return self.model(x)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def export(name, form="plain"):
        model, x = make(name)
        path = tmp_path_factory.mktemp(name) / ("m.onnx" if form == "onnx" else "m.pt2")
        with torch.autocast("cpu", BF16, enabled=form == "under"):
            program = torch.export.export(Inside(model) if form == "inside" else model, (x,))
        if form == "onnx":
            torch.onnx.export(program, f=path, verbose=False)
        else:
            torch.export.save(program.run_decompositions() if form == "core" else program, path)
        return path

    return export


def by_module(name, folder, dtype=BF16, faults=(), inside=False):
    """`faults` changes the results of the modules that it names."""
    model, x = make(name)
    for path, fault in dict(faults).items():
        model.get_submodule(path).register_forward_hook(lambda *call, f=fault: f(*call))
    model = Inside(model) if inside else model
    with torch.no_grad(), torch.autocast("cpu", dtype, not inside), package.capture(model, folder):
        model(x)
    return folder


def by_key(report):
    return {value.get("key", name): value for name, value in report["values"].items()}


def findings(report):
    return {
        k: v["verdict"]
        for k, v in by_key(report).items()
        if v["verdict"] not in ("ok", "inherited")
    }


def rewrite(folder, change=lambda tensors: None, **keys):
    """Changes a capture of one shard. A key that is None goes."""
    shard = folder / "000.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(shard).items()}
    stated = {key: text for key, text in (metadata(folder) | keys).items() if text}
    change(tensors)
    save_file(tensors, shard, stated)
    return folder


@pytest.mark.parametrize("dtype", [BF16, F16])
@pytest.mark.parametrize("name", ["block", "convnet", "gru", "cells"])
def test_a_healthy_run_is_clean_with_no_flag(exported, tmp_path, name, dtype):
    report = check(exported(name), by_module(name, tmp_path, dtype), status=0)
    assert report["settings"] == f"autocast to {'bf16' if dtype == BF16 else 'f16'} is on"


@pytest.mark.parametrize("form", ["plain", "core", "onnx", "under"])
def test_what_stays_in_f32_keeps_that_budget_in_any_export(exported, tmp_path, form):
    values = by_key(check(exported("block", form), by_module("block", tmp_path), status=0))
    assert values["before:output"]["resolution"] < 1e-4 < values["qkv:output"]["resolution"]
    # Autocast is switched off for this one. ONNX loses that, and that its two nodes are one kernel.
    assert values["router:output"]["resolution"] < 1e-4 or form == "onnx"


def scaled(factor):
    return lambda module, args, y: y * factor


def rounded(module, args, y):
    return y.to(BF16).float()


@pytest.mark.parametrize(
    "path, fault",
    [
        ("before", scaled(1.0001)),
        ("before", rounded),
        ("after", scaled(1.0001)),
        ("after", rounded),
        ("after", lambda norm, args, y: norm.forward(args[0].to(BF16).float())),
        ("qkv", scaled(1.01)),
        ("qkv", lambda linear, args, y: y - linear.bias.to(BF16)),
        ("query_norm", scaled(1.01)),
        ("router", rounded),
        ("router", lambda module, args, y: y.to(BF16)),
    ],
)
def test_a_fault_is_found_in_its_module(exported, tmp_path, path, fault):
    report = check(exported("block"), by_module("block", tmp_path, faults={path: fault}), status=1)
    assert list(findings(report)) == [f"{path}:output"]


def test_a_cast_that_the_export_hides_is_a_further_term(exported, tmp_path):
    values = by_key(check(exported("block"), by_module("block", tmp_path), status=0))
    assert {key for key, v in values.items() if v.get("terms")} == {"query_norm:output"}
    assert values["query_norm:output"]["terms"] == ["unseen_casts"]


def test_a_model_in_f16_may_run_under_autocast_to_bf16(tmp_path):
    x = make("cells", F16)[1]
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 32)).half()
    torch.export.save(torch.export.export(model, (x,)), graph := tmp_path / "m.pt2")
    with torch.autocast("cpu", BF16), package.capture(model, run := tmp_path / "run"):
        model(x)
    check(graph, run, status=0)
    check(graph, rewrite(run, autocast="false"), status=1)


@pytest.mark.parametrize("factor, status", [(1, 0), (1.005, 1)])
def test_an_onnx_product_may_hold_a_step_that_ran_in_f32(tmp_path, factor, status):
    x, w, b = torch.randn(3, 64, 64, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu", BF16):
        tensors = {"x": x, "w": w, "b": b, "y": (x @ w + b) * factor}
    save_file({k: t.clone() for k, t in tensors.items()}, tmp_path / "c.safetensors", SAYS_BF16)
    body = "input %x: f32[64,64] input %w: f32[64,64] input %b: f32[64,64]"
    graph = write_graph(tmp_path, f"{body} %y = onnx.Gemm(%x, %w, %b) output %y")
    check(graph, tmp_path / "c.safetensors", status=status)


def test_only_what_the_capture_says_is_allowed(exported, tmp_path):
    run = by_module("block", tmp_path)
    check(exported("block"), run, "--precision", "f32", status=1)
    check(exported("block"), rewrite(run, autocast_dtype="f16"), status=1)
    check(exported("block"), rewrite(run, autocast_dtype=None), status=0)  # which its tensors show
    report = check(exported("block"), rewrite(run, autocast="false"), status=1)
    assert "qkv:output" in findings(report) and "settings" not in report


def test_each_step_says_how_it_was_called(tmp_path):
    model, x = make("block")
    with torch.autocast("cpu", F16), package.capture(model, tmp_path):
        model(x)
        with torch.autocast("cpu", enabled=False):
            model(x)
    assert metadata(tmp_path / "0")["autocast_dtype"] == "f16"
    assert not {"autocast", "autocast_dtype"} & set(metadata(tmp_path / "1"))


@pytest.mark.parametrize("name", ["block", "gru", "cells"])
@pytest.mark.parametrize("form", ["plain", "under", "inside"])
def test_every_value_of_an_archive_is_captured_and_clean(exported, tmp_path, name, form):
    flags = ["--autocast", "bf16"] if form == "plain" else []
    assert main([str(exported(name, form)), "-o", str(tmp_path), *flags]) == 0
    assert not check(exported(name, form), tmp_path, status=0)["unmatched"]
    assert name != "block" or ("autocast" in metadata(tmp_path)) == (form != "inside")


def test_a_fault_in_a_region_of_autocast_is_found_at_its_node(exported, tmp_path):
    model = exported("block", "inside")
    run = by_module("block", tmp_path / "hooks", faults={"mix": scaled(1.03)}, inside=True)
    assert list(findings(check(model, run, status=1))) == ["model.mix:output"]
    assert main([str(model), "-o", str(tmp_path / "dense")]) == 0
    rewrite(tmp_path / "dense", lambda tensors: tensors["rsqrt"].mul_(1.0001))
    assert next(iter(verdicts(check(model, tmp_path / "dense", status=1)))) == "rsqrt"


@pytest.mark.parametrize("path, status", [("mix", 1), ("after", 1), ("query_norm", 0)])
def test_an_extracted_case_is_judged_as_its_source_was(exported, tmp_path, path, status):
    faults = {"mix": scaled(1.03), "after": scaled(1.0001)}
    run, case = by_module("block", tmp_path / "run", faults=faults), tmp_path / "case"
    whole = by_key(check(exported("block"), run))[f"{path}:output"]
    irlens("extract", exported("block"), f"{path}:output", "--capture", run, "-o", case)
    alone = check(case / "model.irl", case / "capture.safetensors", status=status)
    assert alone["values"][whole["name"]]["score"] == pytest.approx(whole["score"])
    if path == "mix":
        script = subprocess.run([sys.executable, case / "repro.py"], capture_output=True, text=True)
        assert "this run" in script.stdout and "torch.autocast" in (case / "repro.py").read_text()


def test_onnx_runtime_has_no_autocast(exported, tmp_path, capsys):
    assert main([str(exported("block", "onnx")), "-o", str(tmp_path), "--autocast", "f16"]) == 2
    assert "--autocast is for PyTorch" in capsys.readouterr().err
