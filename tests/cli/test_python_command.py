"""`irlens-capture` on a model's file, in ONNX Runtime and in PyTorch."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from capture_folders import metadata, read, same_bits
from harness import ROOT, check, irlens, listing
from onnx import numpy_helper
from torch import nn

from irlens.cli import main, make_parser


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs irlens-capture in tmp_path, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capfd.readouterr()
        code, printed = main(list(map(str, arguments))), capfd.readouterr()
        assert code == status, printed.err
        assert status == 0 or printed.err.count("\n") == 1, printed.err
        return printed

    return run


@pytest.fixture
def tiny_shards(monkeypatch):
    for module in ("folder", "onnx_capture"):
        monkeypatch.setattr(f"irlens.{module}.SHARD_BYTES", 1)


def write_onnx(signature, body, weights=(), node_names=(), **options):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> g {signature} {{{body}}}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in dict(weights).items())
    for node, name in zip(model.graph.node, node_names, strict=False):
        node.name = name
    onnx.save(model, "m.onnx", **options)


def write_mlp(**options):
    random = np.random.default_rng(0)
    write_onnx(
        "(int64[n] ids) => (float[n,80] y)",
        "e = Gather(table, ids) p = MatMul(e, w) t = Tanh(p) s = Sigmoid(t) y = Add(s, e)",
        {"table": random.random((7, 80), "f4"), "w": random.standard_normal((80, 80), "f4") / 9},
        ["/embed/Gather", "/mlp/fc/MatMul", "/mlp/act/Tanh", "/mlp/act/Sigmoid", "/Add"],
        **options,
    )


@pytest.mark.parametrize("external", [False, True])
def test_onnx_runtime_gives_every_value_in_shards(command, tiny_shards, external):
    write_mlp(save_as_external_data=external)
    printed = command("--framework", "onnxruntime", "m.onnx", "--dim", "n=5", "-o", "my dir")
    assert printed == ("captured 6 tensors\nnext: irlens check 'my dir'\n", "")
    found = read("my dir")
    assert list(found) == ["ids", *"eptsy"] and len(listing("my dir")) == 6
    plain = onnxruntime.InferenceSession("m.onnx").run(None, {"ids": found["ids"].numpy()})[0]
    assert plain.shape == (5, 80) and np.array_equal(found["y"], plain)
    assert check("m.onnx", "my dir", status=0)["summary"]["ok"] == 5
    assert metadata("my dir") == {
        "outputs": '["y"]',
        "origin": "irlens-capture",
        "framework": "onnxruntime",
        "framework_version": onnxruntime.__version__,
        "device": "cpu",
        "tf32_matmul": "false",
        "tf32_convolution": "false",
        "graph": "../m.onnx",
        "dialect": "onnx",
    }


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--only p", "py"),
        ("--only mlp.a*", "tsy"),
        ("--every-module", "epsy"),
        ("--every-module --only t", "eptsy"),
    ],
)
def test_a_sparse_capture_keeps_the_inputs_and_outputs(command, tiny_shards, flags, names):
    write_mlp()
    command("m.onnx", *flags.split(), "-o", "out")
    assert list(read("out")) == ["ids", *names]
    check("m.onnx", "out", status=0)


def test_a_model_may_be_links_as_in_a_hugging_face_cache(command):
    write_mlp(save_as_external_data=True, location="m.data")
    Path("blobs").mkdir()
    for number, name in enumerate(["m.onnx", "m.data"]):
        Path(name).symlink_to(Path(name).rename(f"blobs/{number}"))
    assert command("m.onnx", "--dim", "n=5", "-o", "out").err == ""
    assert list(read("out")) == ["ids", *"eptsy"]


def test_inputs_are_converted_and_each_of_their_steps_is_run(command):
    write_mlp()
    for step in range(11):
        Path(f"in/{step}").mkdir(parents=True)
        np.save(f"in/{step}/ids.npy", np.full(step + 1, 3, "i4"))
    assert "in 11 steps" in command("m.onnx", "--inputs", "in", "-o", "out").out
    assert same_bits(read("out/10")["ids"], torch.full([11], 3))
    check("m.onnx", "out", status=0)


def test_narrow_dtypes_sequences_and_branches_pass_between_sessions(command, tiny_shards):
    write_onnx(
        "(bfloat16[4,6] x) => (bfloat16[6,4] y)",
        """one = Constant<value = float {1}>() f = Cast<to = 1>(x) q = Cast<to = 17>(f)
        list = SplitToSequence(f) d = Cast<to = 1>(q) joined = ConcatFromSequence<axis = 0>(list)
        top = ReduceMax<keepdims = 0>(d) c = Greater(top, one) t = Transpose(z)
        z = If(c) <then_branch = a () => (float[4,6] u) { u = Add(d, joined) },
                   else_branch = b () => (float[4,6] v) { v = Mul(d, one) }>
        y = Cast<to = 16>(t)""",
    )
    assert command("m.onnx", "--optimization", "none", "-o", "out").err == ""
    found = read("out")
    assert same_bits(found["q"], found["x"].to(torch.float8_e4m3fn))
    assert same_bits(found["y"], (found["d"] + found["x"]).t().bfloat16())


def test_it_keeps_both_outputs_when_capturing_switches_off_a_fusion(command):
    random = np.random.default_rng(0)
    weights = {"w": random.standard_normal((8, 8, 3, 3), "f4"), "k": random.random((8, 1, 1), "f4")}
    write_onnx("(float[1,8,9,9] x) => (float[1,8,7,7] y)", "c = Conv(x, w) y = Mul(c, k)", weights)
    for flags in [], ["--only", "y"], ["--optimization", "none"]:
        assert command("m.onnx", *flags, "-o", "out").err == ""
        assert (":undisturbed.y" in read("out")) == (not flags)
        check("m.onnx", "out", status=0)


def test_a_failure_in_onnx_runtime_leaves_what_came_before(command, tiny_shards):
    write_onnx(
        "(int64[1] i) => (float[1] y)", "n = Neg(i) y = Gather(w, n)", {"w": np.ones(2, "f4")}
    )
    np.save("i.npy", [9])
    assert "out of data bounds" in command("m.onnx", "--inputs", "i.npy", "-o", "out", status=2).err
    assert list(read("out")) == ["i", "n"]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(8, 8)
        self.act = nn.Sequential(nn.ReLU(inplace=True), nn.Softsign())
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x, power, *, shift):
        self.calls.add_(1)
        return {"y": self.act(self.fc(x.mul_(2))) ** power + shift * self.calls}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "m.pt2"
    x, shift = torch.linspace(-2, 2, 24).reshape(8, 3).t().bfloat16(), torch.ones(8).bfloat16()
    program = torch.export.export(Net().bfloat16(), (x.clone(), 2), {"shift": shift})
    torch.export.save(program, path)
    return path


def test_an_archive_runs_on_its_sample_inputs(command, archive):
    assert command("--framework", "torch", archive, "-o", "out").err == ""
    found = read("out")
    assert same_bits(found["x"], torch.export.load(archive).example_inputs[0][0])
    assert (found["linear"] < 0).any() and same_bits(found["relu_"], found["linear"].relu())
    assert check(archive, "out", status=0)["summary"]["ok"] == len(found) - 2
    assert metadata("out")["dialect"] == "fx"
    command(archive, "--every-module", "-o", "out")
    assert (
        {"linear", "relu_", "div"}
        <= set(read("out"))
        == set(found) - {"abs_1", "add", "add_", "mul_", "pow_1", "mul"}
    )


def test_each_step_of_an_archive_starts_from_its_stored_buffers(command, archive):
    Path("in").mkdir()
    for step in "01":
        irlens("run", archive, "--inputs-only", "--seed", step, "-o", f"in/{step}")
    assert command(archive, "--inputs", "in", "-o", "out").err == ""
    assert not same_bits(read("out/0")["x"], read("out/1")["x"])
    report = json.loads(irlens("check", archive, "out", "--format", "json").stdout)
    assert {value["step"] for value in report["values"]} == {0, 1}


@pytest.mark.parametrize("key", ["calls", "b_calls", ":state.calls"])
def test_the_inputs_may_give_a_buffer(command, archive, key):
    inputs = {"x": np.ones((3, 8), "f4"), "shift": np.ones(8, "f4")}
    for step, buffers in enumerate([{key: [41.0]}, {}]):
        Path(f"in/{step}").mkdir(parents=True)
        np.savez(f"in/{step}/inputs.npz", **inputs, **buffers)
    assert command(archive, "--inputs", "in", "-o", "out").err == ""
    first, second = read("out/0"), read("out/1")
    assert (first[":state.calls"], first["add_"], second["add_"]) == (41, 42, 1)
    irlens("check", "out")
    np.savez("long.npz", **inputs, **{key: [1.0, 2.0]})
    assert "[2]" in command(archive, "--inputs", "long.npz", "-o", "out", status=2).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "either a MODEL or --pipeline"),
        ("gpt2", "gpt2: No such file or directory; give an .onnx or a .pt2"),
        ("junk", "junk: "),
        ("junk.pt2", "junk.pt2: PyTorch"),
        ("m.onnx --framework torch", "try --framework onnxruntime"),
        ("m.onnx --framework jax", "invalid choice"),
        ("m.onnx --provider tpu", "no provider 'tpu'"),
        ("m.onnx --device cuda", "no provider 'cuda'"),
        ("m.onnx --inputs other.npz", "no tensor named 'ids'"),
        ("m.onnx --prompt hi", "--prompt does not go with a MODEL"),
        ("--pipeline gpt2 --inputs other.npz", "--inputs does not go with --pipeline"),
        ("junk.pt2 --device cuda:99", "cannot use the device cuda:99"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(command, arguments, cause):
    write_mlp()
    Path("junk").write_text("not a model")
    Path("junk.pt2").write_bytes(b"PK\3\4")
    np.savez("other.npz", a=1, b=2)
    assert cause in command(*arguments.split(), "-o", "out", status=2).err
    assert not Path("out").exists()


def test_a_capture_is_not_given_the_name_of_a_file(command):
    write_mlp()
    assert "a capture is a folder" in command("m.onnx", "-o", "out.npz", status=2).err


def test_the_page_on_switching_names_only_flags_that_exist():
    table = (
        (ROOT / "docs/reference/switching.md").read_text().partition("## Running a framework")[2]
    )
    ours = " ".join(row.split("|")[3] for row in table.splitlines() if row.startswith("| "))
    named = set(re.findall(r"--[a-z-]+", ours))
    assert len(named) > 10 and named <= set(re.findall(r"--[a-z-]+", make_parser().format_help()))


def test_a_missing_framework_says_how_to_install_it(command, monkeypatch):
    write_mlp()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "pip install onnx onnxruntime" in command("m.onnx", "-o", "out", status=2).err
