"""Causes that are derived from the span. Each engine is the same spelled-out PyTorch model, with
one setting or one line changed, and only its modules' outputs are captured."""

import copy
import json

import pytest
import torch
from harness import FINDINGS, irlens
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

import irlens as capturing

TOKENS, HEADS, KV_HEADS, HEAD, HIDDEN, LAYERS = 24, 4, 2, 16, 160, 3
WIDTH = HEADS * HEAD
SETTINGS = {
    "epsilon": 1e-5,
    "base": 500_000.0,
    "first_position": 0,
    "slowdown": 1.0,
    "scale": 0.3,
    "cap": 5.0,
    "window": 9,
    "branch": 0.7,
    "slope": 0.2,
    "mistake": "",
}


class Net(nn.Module):
    def __init__(self, **changes):
        super().__init__()
        self.settings = SETTINGS | changes
        self.layers = nn.ModuleList(Layer(self.settings) for _ in range(LAYERS))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


class Norm(nn.Module):
    def __init__(self, settings, width=WIDTH):
        super().__init__()
        self.settings, self.gain = settings, nn.Parameter(torch.randn(width) / 4)

    def forward(self, x):
        mistake, wide = self.settings["mistake"], x.float()
        wide = wide - wide.mean(-1, keepdim=True) if mistake == "centred" else wide
        squares = wide.pow(2).mean(-1, keepdim=True)
        gain = self.gain.float() + (mistake != "plain gain")
        return (wide * torch.rsqrt(squares + self.settings["epsilon"]) * gain).to(x.dtype)


class Attend(nn.Module):
    def __init__(self, settings):
        super().__init__()
        self.settings = settings
        self.q = nn.Linear(WIDTH, WIDTH, bias=False)
        self.k, self.v = (nn.Linear(WIDTH, KV_HEADS * HEAD, bias=False) for _ in "kv")

    def rotate(self, x):
        s = self.settings
        frequencies = s["base"] ** -(torch.arange(0, HEAD, 2) / HEAD) / s["slowdown"]
        positions = torch.arange(TOKENS) + s["first_position"]
        positions = positions + (s["mistake"] == "late") * (positions >= 20)
        angles = (positions[:, None] * frequencies).repeat(1, 2)
        a, b = x.chunk(2, -1)
        return x * angles.cos().to(x.dtype) + torch.cat([-b, a], -1) * angles.sin().to(x.dtype)

    def forward(self, x):
        s = self.settings
        q, k, v = (f(x).view(1, TOKENS, -1, HEAD).transpose(1, 2) for f in (self.q, self.k, self.v))
        q, k = self.rotate(q), k if s["mistake"] == "keys unturned" else self.rotate(k)
        if s["mistake"] == "tiled":
            k, v = k.repeat(1, 2, 1, 1), v.repeat(1, 2, 1, 1)
        else:
            k, v = k.repeat_interleave(2, 1), v.repeat_interleave(2, 1)
        scores = q @ k.transpose(-1, -2) * s["scale"]
        scores = torch.tanh(scores / s["cap"]) * s["cap"] if s["cap"] else scores
        back = torch.arange(TOKENS)[:, None] - torch.arange(TOKENS)
        chances = scores.masked_fill((back < 0) | (back >= s["window"]), -torch.inf).softmax(-1)
        return (chances @ v).transpose(1, 2).flatten(2)


class Layer(nn.Module):
    def __init__(self, settings):
        super().__init__()
        self.settings, self.norm, self.attend = settings, Norm(settings), Attend(settings)
        self.gate, self.up = nn.Linear(WIDTH, HIDDEN, False), nn.Linear(WIDTH, HIDDEN, False)
        self.down = nn.Linear(HIDDEN, WIDTH, False)

    def forward(self, x):
        s, h = self.settings, self.norm(x)
        x = (h if s["mistake"] == "normed residual" else x) + self.attend(h) * s["branch"]
        gate, up = self.gate(h), self.up(h)
        gate, up = (up, gate) if s["mistake"] == "gate for up" else (gate, up)
        product = functional.silu(gate) * up
        if s["mistake"] == "one share":
            product = product * (torch.arange(HIDDEN) // 40 == 2)
        y = functional.leaky_relu(self.down(product), s["slope"])
        y = functional.leaky_relu(y, s["slope"]) if s["mistake"] == "twice" else y
        return x + y


def network(dtype=torch.float32, **changes):
    torch.manual_seed(0)
    net = Net(**changes)
    for layer in net.layers:
        layer.attend.q.weight.data *= 4
        layer.attend.k.weight.data *= 4
    return net.to(dtype).eval()


def rows(dtype, size=1.0):
    x = torch.randn(1, TOKENS, WIDTH, generator=torch.Generator().manual_seed(1))
    return (x * size * torch.linspace(0.5, 1.5, TOKENS)[:, None]).to(dtype)


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("derived")
    for dtype in torch.float32, torch.bfloat16:
        program = torch.export.export(network(dtype), (rows(dtype),))
        torch.export.save(program, folder / f"{dtype}.pt2")
    return folder


@pytest.fixture
def judge(graphs, tmp_path):
    def run(net, x, status=1, form="json"):
        with torch.no_grad(), capturing.capture(net, tmp_path / "run", rerun=False):
            net(x)
        model = graphs / f"{x.dtype}.pt2"
        said = irlens("check", model, tmp_path / "run", "--format", form, status=status).stdout
        return json.loads(said) if form == "json" else said

    return run


def findings(report):
    return [value for value in report["values"] if value["verdict"] in FINDINGS]


CASES = [
    ({"epsilon": 0.03}, "attribute", "epsilon is 0.03, where the graph has 1e-05", "RMS norm"),
    ({"mistake": "centred"}, "attribute", "takes off the mean", "RMS norm"),
    ({"mistake": "plain gain"}, "operand", "gain is 1 too small", "RMS norm"),
    ({"base": 10_000.0}, "attribute", "base is 10,000, where the graph has 500,000", "rotary"),
    ({"slowdown": 4.0}, "attribute", "angle is 0.25 times", "rotary"),
    ({"mistake": "keys unturned"}, "operand", "Nothing is turned", "rotary"),
    ({"scale": 0.21}, "attribute", "scaled by 0.21, where the graph has 0.3", "attention"),
    ({"cap": 0}, "attribute", "not capped", "attention"),
    ({"window": 8}, "attribute", "window is 8, where the graph has 9", "attention"),
    ({"window": 15}, "attribute", "window is 15, where the graph has 9", "attention"),
    ({"window": 99}, "attribute", "no window", "attention"),
    ({"mistake": "tiled"}, "operand", "heads are tiled", "attention"),
    (
        {"branch": 0.45},
        "attribute",
        "factor in aten.mul.Tensor is 0.45, where the graph has 0.7",
        "",
    ),
    ({"slope": 0.01}, "attribute", "negative_slope in aten.leaky_relu is 0.01", ""),
    ({"mistake": "gate for up"}, "operand", "used in each other's places", ""),
    ({"mistake": "normed residual"}, "operand", "norm.to_2' in place of", ""),
    ({"mistake": "one share"}, "operand", "share of rank 2 of 4", ""),
    ({"mistake": "twice"}, "attribute", "aten.leaky_relu is 0.04", ""),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("change", "kind", "words", "idiom"), CASES, ids=lambda x: str(x)[:24])
def test_the_cause_is_stated_with_its_number(judge, dtype, change, kind, words, idiom):
    cause = findings(judge(network(dtype, **change), rows(dtype)))[0]["cause"]
    assert cause["class"] == kind and words in cause["text"], cause
    assert cause.get("idiom", "").startswith(idiom)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("size", [0.01, 0.05, 1, 30])
def test_the_model_itself_has_no_finding(judge, dtype, size):
    assert not findings(judge(network(dtype), rows(dtype, size), status=None))


def test_another_layers_weight_is_named(judge):
    net = network()
    net.layers[1].down = copy.deepcopy(net.layers[2].down)
    (found,) = findings(judge(net, rows(torch.float32)))
    assert "the weight of the layer 1 after its own" in found["cause"]["text"]


def test_two_causes_that_fit_are_both_given_with_what_tells_them_apart(tmp_path):
    class Chain(nn.Module):
        def forward(self, x):
            return ((x * 3).neg() / 7).tanh()

    x = rows(torch.float32)
    torch.export.save(torch.export.export(Chain(), (x,)), tmp_path / "model.pt2")
    save_file({"x": x, "tanh": (x * -6 / 7).tanh()}, tmp_path / "run.safetensors")
    files = tmp_path / "model.pt2", tmp_path / "run.safetensors"
    text = irlens("check", *files, status=1).stdout
    assert "divisor in aten.div.Tensor is 3.5" in text and "factor in aten.mul.Tensor is 6" in text
    assert "to tell them apart, capture 'mul'" in text


def test_a_cause_of_only_some_rows_says_so(tmp_path):
    class Turn(nn.Module):
        def __init__(self, **changes):
            super().__init__()
            self.attend = Attend(SETTINGS | changes)

        def forward(self, x):
            return self.attend.rotate(x)

    x = rows(torch.float32).view(1, TOKENS, HEADS, HEAD).transpose(1, 2).contiguous()
    torch.export.save(torch.export.export(Turn(), (x,)), tmp_path / "model.pt2")
    for change, words in (
        ({"first_position": 300}, "300 too high. Check"),
        ({"mistake": "late"}, "1 too high. That is so only in the rows that are off"),
    ):
        save_file({"x": x, "output": Turn(**change)(x)}, tmp_path / "run.safetensors")
        files = tmp_path / "model.pt2", tmp_path / "run.safetensors"
        assert words in irlens("check", *files, status=1).stdout


def test_a_span_with_no_cause_is_named_by_its_idioms(judge):
    net = network()
    net.layers[0].attend.register_forward_hook(lambda _, __, y: y + y.roll(1, -1).sin())
    text = judge(net, rows(torch.float32), form="text")
    assert "its span runs through the attention, rotary embedding" in text and "cause:" not in text


def test_an_epsilon_is_found_below_one_rounding(judge):
    x = rows(torch.bfloat16, 0.05)
    first = findings(judge(network(x.dtype, epsilon=1e-6), x))[0]
    assert first["score"] < first["threshold"]
    assert "epsilon is 1e-06, where the graph has 1e-05" in first["cause"]["text"]


def test_a_search_that_finds_nothing_takes_at_most_twice_the_check(tmp_path):
    """Each layer has a finding, whose span has many nodes and constants to try."""

    class Block(nn.Linear):
        def forward(self, x):
            for factor in range(2, 12):
                x = (x * (1 + 1 / factor) + 0.1 * factor).sin()
            return super().forward(x)

    torch.manual_seed(0)
    net, x = nn.Sequential(*(Block(1024, 1024) for _ in range(12))), torch.randn(1024, 1024)
    torch.export.save(torch.export.export(net, (x,)), tmp_path / "model.pt2")
    for block in net:
        block.register_forward_hook(lambda _, __, y: y + y.roll(1, -1).square())
    with torch.no_grad(), capturing.capture(net, tmp_path / "run", rerun=False):
        net(x)
    done = irlens("check", tmp_path / "model.pt2", tmp_path / "run", "--format=json", status=1)
    report = json.loads(done.stdout)
    work = report["work"]
    assert len(findings(report)) == len(net)
    assert work["check"] > 5e8  # or else the least effort would decide
    assert 0.5 * work["check"] < work["search"] <= 2 * work["check"]
