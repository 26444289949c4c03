"""`irlens.capture` and `irlens.save`."""

import copy
import dataclasses
import io
import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
from capture_folders import metadata, read, same_bits
from harness import ROOT, listing
from harness import irlens as program
from torch import nn

import irlens

pytestmark = pytest.mark.filterwarnings("error::irlens.CaptureWarning")
X = torch.linspace(-2, 2, 24).reshape(8, 3).t()


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@dataclasses.dataclass
class Result:
    logits: torch.Tensor
    loss: None = None


class LayerCache:
    def __init__(self, keys):
        self.layers, self.itself = [{"keys": keys}], self


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.act = nn.Linear(8, 8), nn.ReLU(inplace=True)
        self.split = Calls(lambda x: (x.t(), None, {"sum": x.sum()}))

    def forward(self, x, scale=None):
        y = self.act(self.fc(self.act(self.fc(x))))
        return Result(self.split(y)[0]), LayerCache(y[:, ::2])


def has_hooks(model):
    return any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_output_is_as_it_was_when_its_module_returned(tmp_path, dtype):
    model, x = Net().to(dtype), X.to(dtype)
    with irlens.capture(model, tmp_path):
        model(x, scale=x[0])
    first = model.fc(x)
    second = model.fc(first.relu())
    y = second.relu()
    expected = {":input.x": x, ":input.scale": x[0], "fc:output": first}
    expected |= {"act:output": first.relu(), "fc@1:output": second, "act@1:output": y}
    expected |= {"split:output.0": y.t(), "split:output.2.sum": y.sum()}
    expected |= {":output.0.logits": y.t(), ":output.1.layers.0.keys": y[:, ::2]}
    found = read(tmp_path)
    assert list(found) == list(expected) and (first < 0).any()
    assert all(same_bits(found[name], expected[name]) for name in expected)
    assert not has_hooks(model)
    assert metadata(tmp_path) == {
        "origin": "irlens-capture",
        "framework": "torch",
        "framework_version": torch.__version__,
        "device": "cpu",
        "tf32_matmul": "false",
        "tf32_convolution": "false",
    }


def test_each_call_is_a_step_and_compare_names_the_first_module_that_differs(tmp_path):
    model = Net()
    for name in "ab":
        with irlens.capture(model, tmp_path / name):
            model(X), model.fc(X), model(-X)
        model.act = nn.GELU()
    assert listing(tmp_path / "a") == ["0", "1"]
    assert list(read(tmp_path / "a/0")) == list(read(tmp_path / "a/1"))
    assert same_bits(read(tmp_path / "a/1")[":input.x"], -X)
    report = program("compare", tmp_path / "a", tmp_path / "b", "--format=json", status=1).stdout
    assert [pair["passed"] for pair in json.loads(report)["pairs"][:3]] == [True, True, False]
    assert json.loads(report)["pairs"][2]["name"].endswith("act:output")


def test_only_keeps_those_modules_with_the_inputs_and_outputs(tmp_path):
    model = nn.Sequential(nn.Tanh(), nn.Sequential(nn.Tanh(), nn.Tanh()))
    with pytest.warns(match="'nope' matches"), irlens.capture(model, tmp_path, only=["1", "nope"]):
        model(X)
    assert list(read(tmp_path)) == [
        ":input.input",
        "1.0:output",
        "1.1:output",
        "1:output",
        ":output",
    ]


def test_a_model_that_raises_leaves_what_it_computed_and_no_hook(tmp_path):
    model = nn.Sequential(nn.Tanh(), nn.Linear(5, 5))
    with pytest.raises(RuntimeError, match="shapes"), irlens.capture(model, tmp_path):
        model(X)
    assert list(read(tmp_path)) == [":input.input", "0:output"] and not has_hooks(model)


def test_a_full_shard_is_on_disk_before_the_model_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr("irlens.folder.SHARD_BYTES", X.nbytes)
    seen = []
    model = nn.Sequential(nn.Tanh(), nn.Tanh(), Calls(lambda x: seen.extend(read(tmp_path))))
    with irlens.capture(model, tmp_path, rerun=False):
        model(X)
    assert seen == [":input.input", "0:output"]


def test_a_new_capture_replaces_the_old_one_and_nothing_else(tmp_path):
    model = nn.Tanh()
    (tmp_path / "notes.txt").write_text("mine")
    for calls, left in [(3, ["0", "1", "2"]), (1, ["000.safetensors"]), (2, ["0", "1"])]:
        with irlens.capture(model, tmp_path):
            for _ in range(calls):
                model(X)
        assert listing(tmp_path) == [*left, "notes.txt"]


@pytest.mark.parametrize("name", ["001.safetensors", "7/notes.txt"])
def test_a_file_of_anothers_that_is_in_the_way_stops_it_before_any_is_removed(tmp_path, name):
    irlens.save("x", X, tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(irlens.CaptureError, match=name), irlens.capture(nn.Tanh(), tmp_path):
        pass
    assert (tmp_path / name).read_text() == "mine" and (tmp_path / "000.safetensors").exists()


def test_it_keeps_both_outputs_when_hooks_change_them(tmp_path):
    class FusesUnlessHooked(nn.Sequential):
        def forward(self, x):
            return self[0](x) if self[0]._forward_hooks else x.tanh() + 0.5

    model = FusesUnlessHooked(nn.Tanh())
    with irlens.capture(model, tmp_path):
        model(X)
    found = read(tmp_path)
    assert same_bits(found[":output"], X.tanh())
    assert same_bits(found[":undisturbed.:output"], X.tanh() + 0.5)


def test_the_second_run_leaves_no_trace_on_a_model_with_state(tmp_path):
    def train(model, x):
        torch.manual_seed(0)
        model(x).sum().backward()
        return [x, model[1].running_mean, model[1].weight.grad, torch.rand(1)]

    def build():
        model = nn.Sequential(Calls(lambda x: x.mul_(2)), nn.BatchNorm1d(8), nn.Dropout())
        model.register_forward_pre_hook(lambda _, args: args[0].add_(1))
        model.register_forward_hook(lambda _, args, output: output * 3)
        return model

    model = build()
    with irlens.capture(model, tmp_path):
        captured = train(model, X.clone())
    assert all(map(same_bits, captured, train(build(), X.clone())))
    assert same_bits(read(tmp_path)[":input.input"], X + 1)


def test_a_parameter_that_forward_changes_is_changed_once(tmp_path):
    model = Calls(lambda x: x * model.scale.data.add_(1))
    model.scale = nn.Parameter(torch.zeros(8))
    with pytest.warns(match="changed the parameter 'scale'"), irlens.capture(model, tmp_path):
        model(X)
    assert same_bits(model.scale.data, torch.ones(8)) and same_bits(read(tmp_path)[":output"], X)


def negate(module, args, output):
    return -output


def test_a_copy_or_a_pickle_made_in_the_block_has_only_the_users_hooks(tmp_path):
    model, file = nn.Sequential(nn.Tanh()), io.BytesIO()
    handle = model[0].register_forward_hook(negate)
    with irlens.capture(model, tmp_path / "outer"):
        with irlens.capture(model, tmp_path / "inner"):
            model(X)
            torch.save(model, file)
        file.seek(0)
        for other in copy.deepcopy(model), torch.load(file, weights_only=False):
            assert same_bits(other(X), -X.tanh())
            assert list(other[0]._forward_hooks.values()) == [negate]
            assert not other._forward_hooks and not other._forward_pre_hooks
        handle.remove()
    assert list(read(tmp_path / "outer")) == [":input.input", "0:output", ":output"]
    assert not has_hooks(model) and not vars(model._forward_hooks)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(8, 8)
        self.register_buffer("table", torch.arange(8.0))
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))
        self.fc.register_buffer("total", torch.zeros(3, 8))

    def forward(self, x):
        self.calls.add_(1)
        self.fc.total = self.fc.total + self.fc(x)
        return self.fc.total / self.calls + self.table


def test_buffers_that_change_are_recorded_as_each_call_found_them(tmp_path):
    model, found = Stateful(), []
    torch.export.save(torch.export.export(model, (X,)), tmp_path / "m.pt2")
    with torch.no_grad():
        model(X)  # so that the first step too starts from another state than the export's
        with irlens.capture(model, tmp_path / "run"):
            for _ in range(3):
                found.append(copy.deepcopy(dict(model.named_buffers())))
                model(X)
    for step, buffers in enumerate(found):
        state = {k: v for k, v in read(tmp_path / f"run/{step}").items() if ":state." in k}
        assert list(state) == [":state.calls", ":state.fc.total"]
        assert all(same_bits(v, buffers[k.removeprefix(":state.")]) for k, v in state.items())
    program("check", tmp_path / "m.pt2", tmp_path / "run")
    with torch.no_grad(), irlens.capture(model, tmp_path / "run"):
        model.table.add_(1)  # no call changes this one, so it is a fault
        model(X), model(X)
    program("check", tmp_path / "m.pt2", tmp_path / "run", status=1)


def test_state_that_is_too_large_to_keep_is_recorded_from_the_second_step(tmp_path, monkeypatch):
    monkeypatch.setattr("irlens.state.SHARD_BYTES", 0)
    model = nn.BatchNorm1d(8)  # whose writes PyTorch does not count
    with irlens.capture(model, tmp_path):
        model(X)
        mean = model.running_mean.clone()
        model(X)
    assert list(read(tmp_path / "0")) == [":input.input", ":output"]
    assert same_bits(read(tmp_path / "1")[":state.running_mean"], mean)


def test_it_says_what_it_did_not_capture(tmp_path):
    model = Calls(lambda x: x.to(torch.complex128))
    with pytest.warns(match="':output' was left out"), irlens.capture(model, tmp_path):
        model(X)
    with pytest.warns(match="no module was captured"), irlens.capture(model, tmp_path):
        model.forward(X)


class Foreign:
    """Has DLPack, and nothing else."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float8_e4m3fn", "int64", "bool"])
def test_save_keeps_the_bits_of_any_kind_of_array(tmp_path, name):
    tensor = X.to(getattr(torch, name))[1:]
    array = X.numpy().astype(getattr(ml_dtypes, name, name))[1:]
    tensors = {"torch": tensor, "scalar": tensor[0, 0], "empty": tensor[:0]}
    for key, value in tensors.items():
        irlens.save(key, value, tmp_path)
        irlens.save(key, Foreign(value), tmp_path)
    irlens.save("numpy", array, tmp_path)
    found = read(tmp_path)
    assert same_bits(found.pop("numpy"), tensor) and len(found) == 6
    assert all(same_bits(value, tensors[key.removesuffix("@1")]) for key, value in found.items())


def test_save_goes_to_the_open_block_then_to_the_environments_folder(tmp_path, monkeypatch):
    model = Calls(lambda x: irlens.save("inner", x + 1) or x)
    monkeypatch.chdir(tmp_path)
    model(X)
    assert not list(tmp_path.iterdir())
    monkeypatch.setenv("IRLENS_CAPTURE_DIR", "loose")
    with irlens.capture(model, "block"):
        irlens.save("before", np.arange(3, dtype=">i4"))
        model(X)
    model(X)
    assert list(read("block")) == ["before", ":input.x", "inner", ":output"]
    assert read("block")["before"].tolist() == [0, 1, 2] and list(read("loose")) == ["inner"]
    with pytest.raises(irlens.CaptureError, match="'words'.*no dtype"):
        irlens.save("words", np.array(["a"]))


def test_save_needs_no_framework_and_outlives_a_killed_process(tmp_path):
    script = """if True:
        import os, sys, irlens, irlens.cli
        assert not {"torch", "onnx", "onnxruntime", "transformers"} & set(sys.modules)
        irlens.save("x", [1.5], sys.argv[1])
        os._exit(7)"""
    irlens.save("stale", X, tmp_path)
    done = subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT / "python")
    assert done.returncode == 7 and {k: v.tolist() for k, v in read(tmp_path).items()} == {
        "x": [1.5]
    }
