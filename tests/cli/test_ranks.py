"""Dumps of several ranks, and `diff DIR --numeric` of them against the whole graph."""

import json

import pytest
import torch
from harness import irlens
from torch import nn
from torch.nn import functional

import irlens as package

c10d = torch.ops._c10d_functional
WIDTH, HIDDEN, HEADS, HEAD = 12, 20, 6, 4
X = torch.randn(2, 5, WIDTH, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IRLENS_DUMP_DIR", str(tmp_path / "dumps"))
    torch.manual_seed(0)
    return tmp_path / "dumps"


def all_reduce(x, how="sum", group="0"):
    return c10d.wait_tensor.default(c10d.all_reduce.default(x, how, group))


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(WIDTH, HEADS * HEAD) for _ in range(3))
        self.out = nn.Linear(HEADS * HEAD, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)
        self.after_out = self.after_down = lambda x: x

    def forward(self, x):
        y = functional.layer_norm(x, (WIDTH,))
        q, k, v = (p(y).unflatten(-1, (-1, HEAD)).transpose(1, 2) for p in (self.q, self.k, self.v))
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.after_out(self.out(y.transpose(1, 2).flatten(2)))
        return x + self.after_down(self.down(functional.gelu(self.up(x))))


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        self.layers = nn.ModuleList(Layer() for _ in range(3))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


def sharded(rank, ranks, fault=None, reduce=all_reduce):
    """Megatron's layout. The MLP does not divide evenly among three. A fault is in layer 1."""
    model = Stack()
    for place, layer in enumerate(model.layers):
        wrong = fault if place == 1 else None

        def part(tensor, axis, of=rank):
            return nn.Parameter(tensor.tensor_split(ranks, axis)[of].clone())

        for product in layer.q, layer.k, layer.v, layer.up:
            of = 0 if wrong == "rank 0's part" and product is layer.k else rank
            if wrong == "wrong axis" and product is layer.v:  # of a head, and not of the heads
                by_head = product.weight.unflatten(0, (HEADS, HEAD))
                product.weight = nn.Parameter(part(by_head, 1).flatten(0, 1))
            else:
                product.weight = part(product.weight, 0, of)
            product.bias = part(product.bias, 0, of)
        for product in layer.out, layer.down:
            product.weight = part(product.weight, 1)
            if rank and not (wrong == "bias on every rank" and product is layer.down):
                product.bias = None
        layer.after_out = reduce
        if wrong == "mean":
            layer.after_down = lambda x: all_reduce(x, "avg")
        elif wrong != "no all-reduce" and not (wrong == "one rank skips it" and rank == 1):
            layer.after_down = reduce
    return model


def dump(model, name, *inputs, **where):
    program = torch.export.export(model, inputs or (X,))
    return package.dump_graph(program, name, example_inputs=inputs or (X,), **where)


def dump_ranks(make, name, ranks):
    for rank in range(ranks):
        dump(make(rank), name, rank=rank, world_size=ranks)


def steps(folder, *flags, status):
    report = irlens("diff", folder, *flags, "--format", "json", status=status).stdout
    return {step["pass"]: step for step in json.loads(report)["steps"]}


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_sound_sharding_and_a_pass_after_it_are_equivalent(folder, ranks):
    dump(Stack(), "export")
    dump_ranks(lambda rank: sharded(rank, ranks), "shard", ranks)
    by_mean = lambda x: all_reduce(x, "avg") * ranks  # noqa: E731
    dump_ranks(lambda rank: sharded(rank, ranks, reduce=by_mean), "scale", ranks)
    found = steps(folder, "--numeric", status=0)
    assert list(found) == ["export", "shard", "scale"]
    assert found["shard"]["numeric"]["equivalent"] and found["scale"]["numeric"]["equivalent"]
    assert "rank 1 differs from rank 0 at %layers.0.out.linear" in found["shard"]["text"]
    assert "differs" not in found["scale"]["text"]
