"""Bindings in a --map: an engine that keeps its tensors otherwise than the graph has them.

The engine is written in PyTorch, in bf16. It fuses q, k and v, rotates interleaved pairs, keeps its
heads first, splits its MLP over two ranks, and gives only the last token's logits.
"""

import json

import numpy as np
import pytest
import torch
from graphs import write_graph
from harness import check, irlens, refusal
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

TOKENS, HEADS, HEAD, HIDDEN, LAYERS, RANKS = 24, 4, 16, 128, 2, 2
WIDTH = HEADS * HEAD
MAP = """\
# The engine's q has each rotary pair side by side, and the graph's has them half a head apart.
reshape(permute(reshape(h.*.qkv[:, :64], -1, 4, 8, 2), 0, 1, 3, 2), -1, 64) -> layers.*.q
h.*.qkv[:, 64:128] -> layers.*.k
h.*.qkv[..., -64:] -> layers.*.v
reshape(permute(reshape(h.*.rotated, 4, -1, 8, 2), 1, 0, 3, 2), -1, 4, 16) -> layers.*.rotary
concat(rank#.h.*.act, -1) -> layers.*.act
sum(rank#.h.*.down) -> layers.*.down
"""
LAST_TOKEN = "last -> head.linear[:, -1]\n"


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        angles = torch.arange(TOKENS)[:, None, None] * 100 ** -torch.linspace(0, 1, HEAD // 2)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, q):
        a, b = q.unflatten(-1, (HEADS, HEAD)).chunk(2, -1)
        return torch.cat([a * self.cos - b * self.sin, b * self.cos + a * self.sin], -1)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))
        self.rotary, self.act = Rotary(), nn.SiLU()
        self.up, self.down = nn.Linear(WIDTH, HIDDEN, False), nn.Linear(HIDDEN, WIDTH, False)

    def forward(self, x):
        mixed = self.rotary(self.q(x)).flatten(-2) + self.k(x) + self.v(x)
        return self.down(self.act(self.up(mixed)))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)))
        self.head = nn.Linear(WIDTH, 50, bias=False)

    def forward(self, x):
        return self.head(self.layers(x))


def run_layer(layer, x, keep):
    pairs = layer.q.weight.view(HEADS, 2, -1, WIDTH).transpose(1, 2).reshape(WIDTH, WIDTH)
    fused = torch.cat([pairs, layer.k.weight, layer.v.weight])
    q, k, v = keep("h.{}.qkv", x @ fused.T).chunk(3, -1)
    a, b = q.view(TOKENS, HEADS, -1, 2).transpose(0, 1).unbind(-1)
    cos, sin = layer.rotary.cos[:, 0], layer.rotary.sin[:, 0]
    rotated = torch.stack([a * cos - b * sin, b * cos + a * sin], -1).flatten(-2)
    rotated = keep("h.{}.rotated", rotated).view(HEADS, TOKENS, -1, 2)
    mixed = rotated.permute(1, 0, 3, 2).reshape(TOKENS, WIDTH) + k + v
    shards = zip(layer.up.weight.chunk(RANKS), layer.down.weight.chunk(RANKS, 1), strict=True)
    return sum(
        keep(
            f"rank{r}.h.{{}}.down",
            keep(f"rank{r}.h.{{}}.act", functional.silu(mixed @ up.T)) @ down.T,
        )
        for r, (up, down) in enumerate(shards)
    )


@torch.no_grad()
def run_engine(net, x, faulty=None):
    """Its tensors. The last quarter of the faulty one's features come out half as large again."""
    tensors, x = {"x": x}, x[0]

    def keep(name, tensor):
        name = name.format(number)
        if name == faulty:
            tensor[..., 3 * tensor.shape[-1] // 4 :] *= 1.5
        tensors[name] = tensor
        return tensor

    for number, layer in enumerate(net.layers):  # noqa: B007
        x = run_layer(layer, x, keep)
    keep("last", net.head(x[-1:]))
    return tensors | {"head": net.head(x)}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    torch.manual_seed(0)
    net, x = Net().bfloat16(), torch.randn(1, TOKENS, WIDTH).bfloat16()
    path = tmp_path_factory.mktemp("bindings") / "net.pt2"
    torch.export.save(torch.export.export(net, (x,)), path)
    return net, x, path


@pytest.fixture
def case(exported, tmp_path):
    """The arguments of a check. `change` may alter the engine's tensors."""
    net, x, model = exported

    def write(text=MAP + LAST_TOKEN, faulty=None, change=lambda tensors: None):
        tensors = run_engine(net, x, faulty)
        change(tensors)
        capture, rules = tmp_path / "capture.safetensors", tmp_path / "engine.map"
        tensors = {key: tensor.contiguous().clone() for key, tensor in tensors.items()}
        save_file(tensors, capture, {"order": json.dumps(list(tensors))})
        rules.write_text(text)
        return model, capture, "--map", rules

    return write


def not_ok(report):
    return {v["key"]: v["verdict"] for v in report["values"].values() if v["verdict"] != "ok"}


def test_a_healthy_engine_passes_in_its_own_layouts(case):
    report = check(*case(), status=0)
    assert len(report["values"]) == 6 * LAYERS + 2
    assert report["matched"]["bound"] == (2 + 2 * RANKS) * LAYERS


@pytest.mark.parametrize(
    ("faulty", "binding"),
    [
        ("h.1.qkv", "h.1.qkv[..., -64:]"),
        (
            "h.0.rotated",
            "reshape(permute(reshape(h.0.rotated, 4, -1, 8, 2), 1, 0, 3, 2), -1, 4, 16)",
        ),
        ("rank1.h.0.act", "concat(rank0.h.0.act, rank1.h.0.act, -1)"),
        ("rank0.h.1.down", "sum(rank0.h.1.down, rank1.h.1.down)"),
        ("last", None),
    ],
)
def test_a_fault_is_the_one_finding_under_the_captures_key(case, faulty, binding):
    report = check(*case(faulty=faulty), status=1)
    assert not_ok(report) == {faulty: "wrong"}
    assert [v.get("binding") for v in report["values"].values() if "span" in v] == [binding]


def test_a_layout_that_the_engine_does_not_have_is_a_finding(case):
    text = MAP.replace("0, 1, 3, 2)", "0, 1, 2, 3)") + LAST_TOKEN
    assert "h.0.qkv" in not_ok(check(*case(text), status=1))


def test_a_sum_allows_for_the_roundings_of_terms_that_cancel(case):
    def offset(tensors):
        for rank, sign in enumerate((1, -1)):
            tensors[f"rank{rank}.h.1.down"] += sign * 0.25

    def added(tensors):
        offset(tensors)
        tensors["total"] = tensors.pop("rank0.h.1.down") + tensors.pop("rank1.h.1.down")

    assert not not_ok(check(*case(change=offset), status=0))
    report = check(*case(MAP + LAST_TOKEN + "total -> layers.1.down", change=added), status=1)
    assert "total" in not_ok(report)


def test_no_part_but_the_last_tokens_covers_an_output(case):
    check(*case(change=lambda tensors: tensors.pop("head")), status=0)

    def keep_first(tensors):
        tensors["last"] = tensors.pop("head")[:1]

    report = check(*case(MAP + "last -> head.linear[:, 0]", change=keep_first), status=3)
    assert report["values"]["head.linear[:, 0]"]["verdict"] == "ok"
    assert "only a part" in report["omissions"][0]["reason"]
    assert report["uncovered_modules"] == ["head"]


def test_a_tensor_that_is_bound_only_in_part_stays_unmatched(case):
    text = MAP.replace("h.*.qkv[:, 64:128] -> layers.*.k\n", "") + LAST_TOKEN
    assert check(*case(text), status=3)["unmatched"] == ["h.0.qkv", "h.1.qkv"]


def test_an_undisturbed_run_is_bound_as_the_recorded_one_is(case):
    def fuse_wrongly(tensors):
        tensors["logits"] = tensors.pop("head").T
        tensors[":undisturbed.logits"] = -tensors["logits"]

    text = MAP + LAST_TOKEN + "permute(logits, 1, 0) -> head"
    found = not_ok(check(*case(text, change=fuse_wrongly)))
    assert list(found) == [":undisturbed.logits"]


def test_a_name_that_looks_like_a_binding_is_still_a_name(case):
    def rename(tensors):
        tensors["x[0:2]"], tensors["sum(a)"] = tensors.pop("head"), tensors.pop("last")

    text = MAP + "x[0:2] -> head\nsum(a) -> head.linear[:, -1]"
    assert not not_ok(check(*case(text, change=rename), status=0))


def test_a_finding_in_a_part_can_be_extracted(case, tmp_path):
    model, capture, *flags = case(faulty="last")
    irlens("extract", model, "last", "--capture", capture, *flags, "-o", tmp_path / "case")
    irlens("check", tmp_path / "case", status=1)


@pytest.mark.parametrize(
    ("part", "index"),
    [("-1", -1), ("1:, ::2", np.s_[1:, ::2]), ("..., 3", np.s_[..., 3]), (":2, -1", np.s_[:2, -1])],
)
def test_a_part_of_an_onnx_value_is_what_numpy_takes(tmp_path, part, index):
    model = write_graph(tmp_path, "input %x: f32[4,6]\n%y = onnx.Tanh(%x)\noutput %y")
    (tmp_path / "map").write_text(f"some -> y[{part}]")
    x, capture = torch.linspace(-2, 2, 24).view(4, 6), tmp_path / "capture.safetensors"
    flags = "--map", tmp_path / "map"
    for function, status in (torch.tanh, 3), (torch.sin, 1):
        save_file({"x": x, "some": function(x)[index].contiguous()}, capture)
        assert len(check(model, capture, *flags, status=status)["values"]) == 1
    irlens("extract", model, "some", "--capture", capture, *flags, "-o", tmp_path / "case")
    irlens("check", tmp_path / "case", status=1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("h.*.qkv[:, 0:64 -> y", "',' or ']' is expected at the end"),
        ("h.*.qkv[:, 0:193] -> y", "0:193 is no range of axis 1 of bf16[24,192]"),
        ("h.*.qkv[0, 0, 0] -> y", "has no 3 axes"),
        ("h.*.qkv[::-1] -> y", "step must be 1 or more"),
        ("h.*.qkv[:99999999999999999999] -> y", "too large"),
        ("h.*.qkv[0] 3 -> y", "'->' is expected at '3'"),
        ("stack(last, last, 0) -> y", "'stack' is not one of"),
        ("concat(last, last) -> y", "and then one axis"),
        ("concat(last, last, 2) -> y", "has no axis 2"),
        ("concat(last, h.0.qkv, 0) -> y", "bf16[1,50] and bf16[24,192] do not go together"),
        ("sum(last, gone) -> y", "has no tensor 'gone'"),
        ("reshape(last, 7, -1) -> y", "do not fit bf16[1,50]"),
        ("permute(last, 0, 0) -> y", "each axis of bf16[1,50] once"),
        ("sum(" * 20 + "last" + ")" * 20 + " -> y", "nests more than 16 deep"),
        ("sum(" + "last, " * 1000 + "last) -> y", "longer than 4096"),
        ("last -> head.linear[:, 24]", "past the end of axis 1"),
        ("last -> head.linear[:, x]", "an index, or a range"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_line_is_named_with_its_cause(case, line, cause):
    message = refusal("check", *case(f"# a comment\n{line}\n"))
    assert "engine.map: line 2: " in message and cause in message


def test_extract_names_a_bad_line_too(case, tmp_path):
    model, capture, *flags = case("sum(last, -> y")
    command = "extract", model, "last", "--capture", capture, *flags, "-o", tmp_path / "case"
    assert "engine.map: line 1: a key is expected" in refusal(*command)
