"""Dumps of several ranks, and `diff DIR --numeric` of them against the whole graph."""

import functools
import json
import os
import re
import subprocess
import sys

import pytest
import torch
from harness import ROOT, irlens
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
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
        if wrong != "attention is not reduced":
            layer.after_out = reduce
        if wrong == "mean":
            layer.after_down = lambda x: all_reduce(x, "avg")
        elif wrong != "no all-reduce" and not (wrong == "one rank skips it" and rank == 1):
            layer.after_down = reduce
    return model


@functools.cache
def exported(*sharding):
    return torch.export.export(sharded(*sharding) if sharding else Stack(), (X,))


def dump(graph, name, x=X, **where):
    if isinstance(graph, nn.Module):
        graph = torch.export.export(graph, (x,))
    elif not isinstance(graph, torch.export.ExportedProgram):
        function = graph
        graph = make_fx(lambda x: function(x), tracing_mode="fake")(x)
    return package.dump_graph(graph, name, example_inputs=(x,), **where)


def dump_ranks(make, name, ranks):
    for rank in range(ranks):
        dump(make(rank), name, rank=rank, world_size=ranks)


def steps(folder, *flags, status):
    report = irlens("diff", folder, *flags, "--format", "json", status=status).stdout
    return {step["pass"]: step for step in json.loads(report)["steps"]}


def test_a_sound_sharding_and_a_pass_after_it_are_equivalent(folder):
    ranks = 3
    dump(exported(), "export")
    dump_ranks(lambda rank: exported(rank, ranks), "shard", ranks)
    by_mean = lambda x: all_reduce(x, "avg") * ranks  # noqa: E731
    dump_ranks(lambda rank: sharded(rank, ranks, reduce=by_mean), "scale", ranks)
    found = steps(folder, "--numeric", status=0)
    assert list(found) == ["export", "shard", "scale"]
    assert found["shard"]["numeric"]["equivalent"] and found["scale"]["numeric"]["equivalent"]
    assert "rank 1 differs from rank 0 at %layers.0.out.linear" in found["shard"]["text"]
    assert "differs" not in found["scale"]["text"]


FAULTS = {
    "attention is not reduced": ("rank0.layers.1.out.linear", "an all-reduce is missing"),
    "no all-reduce": ("rank0.layers.1.down.linear", "an all-reduce is missing"),
    "bias on every rank": ("layers.1.all_reduce_1", "Each of 3 ranks adds %layers.1.down.bias"),
    "wrong axis": ("layers.1.all_reduce", "%layers.1.v.weight, rank 0 should have 0:12 along"),
    "rank 0's part": ("layers.1.all_reduce", "rank 1 should have 8:16 along axis 0, and has 0:8"),
    "mean": ("rank0.layers.1.add_1", "should equal"),
    "one rank skips it": ("rank0.layers.1.all_reduce_1", "rank 1 has no all_reduce to meet"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_in_its_pass_and_layer_alone(folder, fault):
    ranks = 3 if fault in ("bias on every rank", "rank 0's part", "mean") else 2
    dump(exported(), "export")
    dump_ranks(lambda rank: sharded(rank, ranks, fault), "shard", ranks)
    report = irlens("diff", folder, "--numeric", status=1).stdout
    place, explanation = FAULTS[fault]
    assert report.startswith(f"001_shard.json: not equivalent at %{place} (")
    assert explanation in report
    others = next((line for line in report.splitlines() if "also not equivalent" in line), "")
    assert "layers.0" not in others and "layers.2" not in others and "more" not in others


@pytest.mark.parametrize(("fault", "status"), [(None, 0), ("no all-reduce", 1), ("mean", 3)])
def test_meta_shards_of_no_known_origin_are_assumed_to_be_in_order(folder, fault, status):
    def on_meta(model):
        return torch.export.export(model.to("meta"), (X.to("meta"),))

    dump(on_meta(Stack()), "export")
    dump_ranks(lambda rank: on_meta(sharded(rank, 2, fault)), "shard", 2)
    assert "assumed to have parts" in irlens("diff", folder, "--numeric", status=status).stdout


def test_a_pass_that_breaks_one_rank_is_blamed_with_that_rank(folder):
    def broken(rank):
        model = sharded(rank, 2)
        if rank == 1:
            model.layers[1].after_down = lambda x: all_reduce(x.relu())
        return model

    dump(exported(), "export")
    dump_ranks(lambda rank: exported(rank, 2), "shard", 2)
    dump_ranks(broken, "fuse", 2)
    found = steps(folder, "--numeric", status=1)
    assert found["shard"]["numeric"]["equivalent"] and found["fuse"]["state"] == "changed"
    assert found["fuse"]["text"].startswith("no change on rank 0; on rank 1: 1 aten.relu")
    assert (
        "not equivalent at %layers.1.all_reduce_1 on rank 1 (" in found["fuse"]["numeric"]["text"]
    )
    assert found["fuse"]["ranks"] == 2 and "ranks" not in found["export"]


def verdict_on(folder, whole, part, ranks=2, status=0):
    """`part` takes the rank and the input."""
    dump(whole, "export")
    dump_ranks(lambda rank: lambda x: part(rank, x), "shard", ranks)
    return irlens("diff", folder, "--numeric", status=status).stdout


@torch.library.custom_op("ranks::all_reduce", mutates_args=())
def wrapped_all_reduce(x: torch.Tensor) -> torch.Tensor:
    return all_reduce(x)


@torch.library.custom_op("ranks::row_linear", mutates_args=())
def row_linear(x: torch.Tensor, weight: torch.Tensor, reduces: bool) -> torch.Tensor:
    return wrapped_all_reduce(x @ weight) if reduces else x @ weight


wrapped_all_reduce.register_fake(torch.empty_like)
row_linear.register_fake(lambda x, weight, reduces: x @ weight)


@pytest.mark.parametrize("status", [0, 1])
def test_a_collective_may_be_inside_a_custom_operator(folder, status):
    def part(rank, x):
        own = x.tensor_split(5, -1)[rank]  # of 3 columns, or of 2
        return row_linear(own, x[0].T.tensor_split(5)[rank], not status).tanh()

    report = verdict_on(folder, lambda x: (x @ x[0].T).tanh(), part, 5, status)
    assert ("an all-reduce is missing" in report) == bool(status)


def test_every_rank_must_return_the_whole(folder):
    report = verdict_on(folder, torch.sin, lambda rank, x: x.sin() + rank * 0.01, 3, status=1)
    assert "not equivalent at %rank1." in report


def test_a_missing_all_gather_is_named(folder):
    report = verdict_on(folder, torch.sin, lambda rank, x: x.chunk(2, -1)[rank].sin(), status=1)
    assert "parts along axis 2, so an all-gather is missing" in report


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        (lambda x: c10d.broadcast(x, 0, "0"), "all_reduce of rank 0 meets rank 1's broadcast"),
        (lambda x: all_reduce(x, "max"), "another reduce_op than rank 0"),
        (lambda x: all_reduce(x[:1]).expand_as(x), "f32[1,5,12], and rank 0 gives it f32[2,5,12]"),
    ],
)
def test_collectives_that_do_not_line_up_are_a_finding_once(folder, second, reason):
    def part(rank, x):
        return second(x) if rank else all_reduce(x)

    assert reason in verdict_on(folder, lambda x: 2 * x, part, status=1)
    dump_ranks(lambda rank: lambda x: part(rank, x).clone(), "later", 2)
    assert steps(folder, "--numeric", status=1)["later"]["numeric"]["first"] is None


def test_groups_are_the_ranks_that_name_them(folder):
    def part(rank, x):
        row = all_reduce(x * (rank + 1), group=f"row {rank // 2}")  # 3x and 7x
        return all_reduce(row * row, group=f"column {rank % 2}")

    assert "the ranks that name it" in verdict_on(folder, lambda x: 58 * x * x, part, 4)


def test_a_group_that_cannot_be_told_is_unchecked(folder):
    def part(rank, x):
        return c10d.all_gather_into_tensor(x.chunk(2)[rank % 2], 2, "pairs")

    report = verdict_on(folder, torch.clone, part, 4, status=3)
    assert "do not say which ranks are in the group 'pairs'" in report


@pytest.mark.parametrize("status", [0, 1])
def test_ranks_may_take_and_return_parts(folder, status):
    dump(lambda x: x - x.mean(0), "export")
    for rank in range(2):
        mean = all_reduce if status else lambda x: all_reduce(x, "avg")
        dump(
            lambda x, mean=mean: x - mean(x),
            "shard",
            X.chunk(2)[rank].clone(),
            rank=rank,
            world_size=2,
        )
    assert (
        "parts of the inputs"
        in steps(folder, "--numeric", status=status)["shard"]["numeric"]["text"]
    )


def test_one_ranks_graph_alone_has_shapes_and_is_unchecked(folder):
    def gathered(how, scale):
        return lambda x: c10d.all_gather_into_tensor(x + all_reduce(x, how) * scale, 2, "0")

    before, after = dump(gathered("sum", 1), "sum"), dump(gathered("avg", 2), "mean")
    report = irlens("diff", before, after, "--numeric", status=3).stdout
    assert "needs the other ranks' graphs" in report
    text = folder / "bare.irl"
    text.write_text(re.sub(r": f32\[[\d,]*\] =", " =", irlens("dump", before).stdout))
    assert "f32[4,5,12]" in irlens("opt", text, "--passes", "infer-shapes").stdout


@pytest.mark.parametrize(
    ("dumped", "gap"),
    [
        ({0: "ab"}, "rank 1 has no dumps that can be read"),
        ({1: "ab"}, "rank 0 has no dumps"),
        ({0: "abc", 1: "ab"}, "rank 1 has no dump of this pass"),
        ({0: "ab", 1: "abc"}, "rank 1 has a dump after 'c', which rank 0 lacks"),
    ],
)
def test_a_missing_or_lagging_rank_leaves_the_report_incomplete(folder, dumped, gap):
    program = make_fx(lambda x: x.sin())(X)
    for rank, passes in dumped.items():
        for name in passes:
            package.dump_graph(program, name, rank=rank, world_size=2)
    for flags in [], ["--numeric"]:
        report = irlens("diff", folder, *flags, status=3).stdout
        assert gap in report and "weights could not be compared" not in report


def test_a_pass_that_was_idle_on_rank_0_alone_is_judged_under_its_own_name(folder):
    dump(lambda x: 2 * x, "export")
    dump_ranks(lambda rank: all_reduce, "shard", 2)
    dump_ranks(lambda rank: (lambda x: all_reduce(-x)) if rank else all_reduce, "negate", 2)
    index = json.loads((folder / "index.json").read_text())
    index["dumps"][-1] |= {"file": None, "unchanged": True}  # as a pass manager's hook writes it
    (folder / "index.json").write_text(json.dumps(index))
    report = irlens("diff", folder, "--numeric", status=1).stdout
    assert report.startswith("rank1/001_negate.json: not equivalent")


def test_a_process_that_shards_must_not_leave_out_rank_0(folder):
    dump(torch.sin, "export")
    dump(torch.sin, "fuse")
    dump(torch.sin, "shard", rank=1, world_size=2)
    assert "which rank 0 lacks" in irlens("diff", folder, status=3).stdout


def test_a_rank_that_cannot_be_read_leaves_the_report_incomplete(folder):
    verdict_on(folder, lambda x: 2 * x, lambda rank, x: all_reduce(x))
    (folder / "rank1/000_shard.json").write_text("{")
    assert (
        "rank1/000_shard.json cannot be read"
        in irlens("diff", folder, "--numeric", status=3).stdout
    )


def test_a_rank_outside_the_world_is_a_warning(folder):
    with pytest.warns(package.CaptureWarning, match="no rank 2 in a world_size of 2"):
        assert dump(torch.sin, "shard", rank=2, world_size=2) is None


ONNX_RANK = """
import os, sys, onnx.parser, irlens
def dump(name, body):
    head = '<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>'
    graph = f"g (float[3, 4] x) => (float[3, 4] y) {{ {body} }}"
    irlens.dump_graph(onnx.parser.parse_model(head + graph), name)
dump("input", "s = Sin(x) y = Add(s, s)")
dump("shard", f'''p0, p1 = Split<axis=1, num_outputs=2>(x) s = Sin(p{os.environ["RANK"]})
    g = com.microsoft.AllGather<group_size=2>(s) y = com.microsoft.AllReduce(g)''')
"""


def test_launched_ranks_in_onnx_and_one_left_by_an_earlier_run(folder):
    def launch(*ranks):
        settings = os.environ | {"WORLD_SIZE": "2", "PYTHONPATH": str(ROOT / "python")}
        command = [sys.executable, "-c", ONNX_RANK]
        started = [subprocess.Popen(command, env=settings | {"RANK": str(r)}) for r in ranks]
        assert not any(process.wait() for process in started)

    launch(0, 1)
    assert steps(folder, "--numeric", status=0)["shard"]["numeric"]["equivalent"]
    launch(0)
    assert (
        "rank 1's dumps are of an earlier run"
        in irlens("diff", folder, "--numeric", status=3).stdout
    )


GLOO = """
import multiprocessing, sys, torch, torch.distributed as dist, irlens
from torch.fx.experimental.proxy_tensor import make_fx
c10d = torch.ops._c10d_functional
wait, X = c10d.wait_tensor, torch.linspace(-1, 1, 24).reshape(6, 4)
SENT = [[1, 2, 3], [3, 2, 1], [2, 2, 2]]

def part(x, rank, pair):
    own = (x + rank).sin()
    gather = lambda y: wait(c10d.all_gather_into_tensor(y, 3, "0"))
    written = own * 2
    wait(c10d.all_reduce_(written, "sum", "0"))
    copied = own * 3
    wait(c10d.broadcast_(copied, 2, "0"))
    filled = torch.zeros(18, 4)
    wait(c10d.all_gather_into_tensor_out(own, 3, "0", out=filled))
    return (
        *(wait(c10d.all_reduce(own, how, "0")) for how in ("sum", "product", "min", "max")),
        written + 1, copied + 1, filled + 1, gather(own), wait(c10d.broadcast(own, 1, "0")),
        gather(wait(c10d.reduce_scatter_tensor(own, "sum", 3, "0"))),
        gather(wait(c10d.all_to_all_single(own, [s[rank] for s in SENT], SENT[rank], "0"))),
        gather(wait(c10d.broadcast(own, 1, pair)) if rank else own),
    )

def whole(x):
    a, b, c = own = [(x + rank).sin() for rank in range(3)]
    pieces = [own[rank].split(SENT[rank]) for rank in range(3)]
    return (
        a + b + c, a * b * c, a.minimum(b).minimum(c), a.maximum(b).maximum(c),
        2 * (a + b + c) + 1, 3 * c + 1, torch.cat(own) + 1, torch.cat(own),
        b.clone(), c + b + a,
        torch.cat([pieces[source][rank] for rank in range(3) for source in range(3)]),
        torch.cat([a, c, c]),
    )

def run(rank):
    dist.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=3)
    pair = dist.new_group([1, 2])
    name = pair.group_name if rank else ""
    torch.testing.assert_close(part(X, rank, name), whole(X))
    irlens.dump_graph(make_fx(whole)(X), "trace", example_inputs=(X,))
    irlens.dump_graph(make_fx(lambda x: part(x, rank, name))(X), "shard")
    dist.barrier()

torch.set_num_threads(1)
make_fx(whole)(X)  # imports once what each rank needs
ranks = [multiprocessing.get_context("fork").Process(target=run, args=(r,)) for r in range(3)]
for process in ranks: process.start()
for process in ranks: process.join()
sys.exit(any(process.exitcode for process in ranks))
"""


def test_each_collective_computes_what_gloo_does(folder, tmp_path):
    settings = os.environ | {"PYTHONPATH": str(ROOT / "python"), "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-c", GLOO, tmp_path / "store"]
    subprocess.run(command, env=settings, check=True, timeout=300)
    found = steps(folder, "--numeric", status=0)
    assert "the 3 ranks are alike" in found["trace"]["text"]
    assert found["shard"]["numeric"]["equivalent"]
