"""irlens.dump_graph in the middle of real pipelines, and `diff DIR` on what it wrote."""

import contextlib
import json
import operator
import re

import pytest
import torch
from harness import ROOT, irlens
from torch import nn
from torch._dynamo.backends.common import aot_autograd

import irlens as package

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IRLENS_DUMP_DIR", str(tmp_path / "dumps"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    torch.manual_seed(0)
    torch._dynamo.reset()
    return tmp_path / "dumps"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)
        self.act, self.pool, self.head = nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Linear(4, 6)
        self.norm.running_var.uniform_(0.5, 2)
        self.norm.running_mean.normal_()

    def forward(self, x):
        y = self.pool(self.act(self.norm(self.conv(x))))
        y = self.head(y.view(y.size(0), 4, -1).mean(-1))
        a, b = y.chunk(2, dim=1)
        return (torch.tanh(a) * 2 + b[:, :1].exp()).softmax(-1)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(20, 8), nn.Embedding(16, 8)
        self.norm, self.qkv = nn.LayerNorm(8), nn.Linear(8, 24)

    def forward(self, ids):
        x = self.tokens(ids) + self.places(torch.arange(ids.size(1)))
        q, k, v = self.qkv(self.norm(x)).chunk(3, dim=-1)
        y = (q @ k.transpose(1, 2)).float().softmax(-1).to(v.dtype) @ v
        return torch.tanh(nn.functional.gelu(y)) * 2 + x


def find(graph, *targets):
    return next(node for node in graph.nodes if node.target in targets)


def double_by_adding(graph):
    node = next(n for n in graph.nodes if n.args[1:] == (2,) and "mul" in str(n.target))
    with graph.inserting_before(node):
        add = operator.add if node.target is operator.mul else aten.add.Tensor
        node.replace_all_uses_with(graph.call_function(add, (node.args[0], node.args[0])))
    graph.erase_node(node)


def swap_addends(graph):
    node = [n for n in graph.nodes if n.target in (operator.add, aten.add.Tensor)][-1]
    node.args = node.args[::-1]


def break_tanh(graph):
    node = find(graph, torch.tanh, aten.tanh.default)
    node.target = torch.sigmoid if node.target is torch.tanh else aten.sigmoid.default


def run_passes(dumped, example_inputs=None):
    graph = getattr(dumped, "graph", dumped)
    package.dump_graph(dumped, "input", example_inputs=example_inputs)
    for change in (double_by_adding, break_tanh, swap_addends):
        change(graph)
        package.dump_graph(dumped, change.__name__, stage="late")


class Done(BaseException):
    """Ends a compilation before any code is generated."""


def stop_after_passes(*arguments):
    run_passes(*arguments)
    raise Done


def compile_with(pipeline, model, x, dynamic):
    if pipeline == "symbolic_trace":
        return run_passes(torch.fx.symbolic_trace(model), (x,))
    if pipeline == "export":
        sizes = ({0: torch.export.Dim.DYNAMIC},) if dynamic else None
        return run_passes(torch.export.export(model, (x,), dynamic_shapes=sizes))
    settings = {
        "dynamo": {"backend": stop_after_passes},
        "aot": {"backend": aot_autograd(fw_compiler=stop_after_passes)},
        "inductor": {
            "options": {"post_grad_custom_post_pass": stop_after_passes, "fx_graph_cache": False}
        },
    }
    with torch.no_grad(), contextlib.suppress(Done):
        return torch.compile(model, dynamic=dynamic, **settings[pipeline])(x)


def steps_of(folder, *flags, status):
    return json.loads(irlens("diff", folder, "--format=json", *flags, status=status).stdout)[
        "steps"
    ]


PIPELINES = [(p, d) for p in ("export", "dynamo", "aot", "inductor") for d in (False, True)]
MODELS = {
    "convolution": lambda: (Net().eval(), torch.randn(2, 3, 10, 8)),
    "training": lambda: (Net().train(), torch.randn(2, 3, 10, 8)),
    "transformer": lambda: (Transformer(), torch.randint(20, (2, 5))),
    "bf16": lambda: (Transformer().bfloat16(), torch.randint(20, (2, 5))),
}


@pytest.mark.filterwarnings("error::irlens.CaptureWarning")
@pytest.mark.parametrize(("pipeline", "dynamic"), [("symbolic_trace", False), *PIPELINES])
@pytest.mark.parametrize("model", MODELS)
def test_a_bad_pass_is_found_among_sound_ones(model, pipeline, dynamic, folder):
    compile_with(pipeline, *MODELS[model](), dynamic)
    steps = steps_of(folder, "--numeric", status=1)
    assert [(step["pass"], step["state"], step["numeric"]) for step in steps[1:]] == [
        ("double_by_adding", "changed", {"equivalent": True, "first": None}),
        ("break_tanh", "changed", {"equivalent": False, "first": {"a": "tanh", "b": "tanh"}}),
        ("swap_addends", "unchanged", {"equivalent": True, "first": None}),
    ]
    assert "unchecked" not in irlens("diff", folder, "--numeric", status=1).stdout
    # An operator that irlens does not know would have been passed over, but cannot be run.
    inputs = folder / "000_input.inputs.safetensors"
    irlens("run", folder / "000_input.irl", "--inputs", inputs, "-o", folder / "y.npz")


def test_graphs_are_kept_apart(folder):
    def backend(module, inputs):
        for name in ("before", "after"):
            package.dump_graph(module, name, example_inputs=inputs)
        return module

    def broken(x):
        x = x.sin()
        torch._dynamo.graph_break()
        return x.cos()

    torch.compile(broken, backend=backend)(torch.randn(3))
    assert [s["state"] for s in steps_of(folder, "--numeric", status=0)] == [
        "first",
        "unchanged",
    ] * 2


def test_the_model_is_left_alone_and_weights_are_stored_once(folder):
    model, calls = Net().train(), []
    traced = torch.fx.symbolic_trace(model)
    model.conv.register_forward_hook(lambda *_: calls.append(1))
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    for name in ("a", "b"):
        assert package.dump_graph(traced, name, example_inputs=torch.randn(2, 3, 8, 8))
    torch.testing.assert_close(dict(model.state_dict()), state, rtol=0, atol=0)
    assert not calls and len(list(folder.glob("weights/*"))) == len(state)


def test_a_second_run_replaces_only_the_first(folder, monkeypatch):
    traced = torch.fx.symbolic_trace(nn.Sequential(nn.ReLU()))
    package.dump_graph(traced, "old")
    (folder / "000_mine.json").write_text("{}")
    monkeypatch.setattr("irlens.dumps._runs", {})
    package.dump_graph(traced, "new")
    assert {path.stem for path in folder.glob("[!.]*")} == {"index", "000_mine", "000_new"}


def test_a_failure_is_a_warning_and_other_ranks_write_nothing(folder, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    assert package.dump_graph(torch.fx.Graph(), "a") is None and not folder.exists()
    monkeypatch.setenv("RANK", "0")
    with pytest.warns(UserWarning, match="expected an FX graph"):
        assert package.dump_graph("text", "a") is None


def test_meta_weights_are_made_up_and_the_report_says_so(folder):
    traced = torch.fx.symbolic_trace(Net().eval().to("meta"))
    for name in ("a", "b"):
        package.dump_graph(traced, name, example_inputs=torch.randn(2, 3, 8, 8))
    assert "aten.conv2d" in (folder / "001_b.irl").read_text()
    report = package.diff(folder, numeric=True)
    assert report.ok and "the weights were made up" in report.text()


def test_an_onnx_model_shares_its_weights(folder):
    from onnx import numpy_helper, parser

    model = parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> g (float[2,32] x) => (float[2,32] y)'
        "{ h = MatMul(x, w)  y = Tanh(h) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(torch.randn(32, 32).numpy(), "w"))
    package.dump_graph(model, "input", example_inputs={"x": torch.randn(2, 32)})
    model.graph.node[1].op_type = "Sigmoid"
    package.dump_graph(model, "bad")
    assert package.diff(folder, numeric=True).steps[1].numeric.first.b == "y"
    assert model.graph.initializer[0].raw_data and len(list(folder.glob("weights/*"))) == 1


def test_the_manual_and_the_reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/reference/python.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", manual, re.S)), {})
    inputs = "dumps/000_input.inputs.safetensors"
    irlens("run", "dumps/000_input.json", "--inputs", inputs, "--all", "-o", "a.safetensors")
    report = package.check("dumps/001_swap-activation.json", "a.safetensors")
    assert [value.name for value in report.values if value.verdict != "ok"] == ["_1"]
    with pytest.raises(AssertionError, match="aten.silu"):
        package.testing.assert_ok(report)
    assert package.compare(inputs, inputs, atol=0).pairs[0].max_abs == 0
    with pytest.raises(RuntimeError, match="absent.onnx"):
        package.check("absent.onnx", inputs)
