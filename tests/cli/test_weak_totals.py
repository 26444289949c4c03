"""A total that is kept in 16 bits is `imprecise`, however far it stalls. A fault stays `wrong`."""

import pytest
import torch
import torch.nn.functional as F
from harness import check
from torch_cases import Module, save

F16, BF16 = torch.float16, torch.bfloat16


@pytest.fixture
def judge(tmp_path):
    """Exports `function`, and returns what judges a result of it: by default PyTorch's."""
    torch.manual_seed(0)

    def export(function, *inputs):
        program = torch.export.export(Module(lambda _, *given: function(*given)), inputs)
        torch.export.save(program, tmp_path / "model.pt2")
        given = dict(zip(program.graph_signature.user_inputs, inputs, strict=True))
        (name,) = program.graph_signature.user_outputs

        def judged(result=None):
            result = function(*inputs) if result is None else result.to(inputs[0].dtype)
            capture = save(given | {name: result}, tmp_path / "capture.safetensors")
            return check(tmp_path / "model.pt2", capture)["values"][name]

        return judged

    return export


def positive(*shape, dtype=BF16):
    return (torch.rand(shape) + 0.1).to(dtype)


def is_weak(value):
    return value["verdict"] == "imprecise" and "accumulated in" in value["cause"]["text"]


def running_totals(terms, dtype, combine=torch.add):
    totals = [terms[0].to(dtype)]
    for term in terms[1:]:
        totals.append(combine(totals[-1].double(), term).to(dtype))
    return torch.stack(totals)


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_a_running_sum_that_stalls(judge, dtype):
    x = positive(3000, 4, dtype=dtype)
    judged = judge(lambda x: x.cumsum(0), x)
    assert judged()["verdict"] == "ok"
    assert is_weak(judged(running_totals(x, dtype)))
    without_carries = x.double().view(3, 1000, 4).cumsum(1).view(3000, 4)
    assert judged(without_carries)["verdict"] == "wrong"
    assert judged(x.double().cumsum(0) * 0.9)["verdict"] == "wrong"


def test_a_parallel_scan_in_the_dtype(judge):
    x = torch.randn(8, 1024).to(BF16)
    y = x.clone()
    for step in (2**level for level in range(10)):
        y[:, step:] = y[:, step:] + y[:, :-step]
    assert is_weak(judge(lambda x: x.cumsum(1), x)(y))


def test_a_sum_that_stalls_and_one_that_drops_its_tail(judge):
    x = positive(1000, 64)
    judged, stalled = judge(lambda x: x.sum(0), x), running_totals(x, BF16)[-1]
    assert is_weak(judged(stalled))
    assert is_weak(judged(running_totals(x[torch.randperm(1000)], BF16)[-1]))
    for kept in (300, 800, 950):
        assert judged(x[:kept].double().sum(0))["verdict"] == "wrong"


@pytest.mark.parametrize("block", [1, 16, 64])
def test_a_product_whose_accumulator_is_narrow(judge, block):
    a, b = positive(8, 512 * block), positive(512 * block, 8)
    pairs = zip(a.double().split(block, 1), b.double().split(block), strict=True)
    parts = [left @ right for left, right in pairs]
    judged = judge(torch.matmul, a, b)
    assert is_weak(judged(running_totals(parts, BF16)[-1]))
    assert judged(sum(parts[:-100]))["verdict"] == "wrong"


def test_a_running_product_of_factors_near_one(judge):
    x = (1 - torch.rand(2000, 4) / 2000).to(F16)
    found = judge(lambda x: x.cumprod(0), x)(running_totals(x, F16, torch.mul))
    assert is_weak(found)


@pytest.mark.parametrize("side", [4, 16])
def test_pytorch_pools_volumes_in_the_dtype(judge, side):
    x = torch.randn(1, 32, 4, 4, 4).to(BF16) if side == 4 else positive(1, 2, side, side, side)
    assert is_weak(judge(lambda x: F.adaptive_avg_pool3d(x, 2), x)())


def test_many_updates_to_one_place(judge):
    x, places, updates = torch.zeros(2, 16, dtype=BF16), torch.arange(4000) % 2, positive(4000, 16)
    judged = judge(lambda x, i, u: x.index_add(0, i, u), x, places, updates)
    exact = updates.double().view(2000, 2, 16).sum(0)
    assert judged(exact)["verdict"] == "ok"
    raced = updates.view(2000, 2, 16)[torch.randperm(2000)]
    assert is_weak(judged(running_totals(raced, BF16)[-1]))
    assert judged(2 * exact)["verdict"] == "wrong"


def test_a_few_updates_may_each_be_rounded(judge):
    updates = torch.randn(8 * 64, 32).to(BF16)
    x, places = torch.zeros(64, 32, dtype=BF16), torch.arange(8 * 64) % 64
    judged = judge(lambda x, i, u: x.index_add(0, i, u), x, places, updates)
    landed = running_totals(updates.view(8, 64, 32), BF16)
    assert judged(landed[-1])["verdict"] == "ok"
    assert judged(landed[-2])["verdict"] == "wrong"


def test_a_count_that_stops_growing(judge):
    x = (torch.arange(4000) % 4 + 0.5).to(BF16)
    judged = judge(lambda x: torch.histc(x, 4, 0, 4), x)
    assert judged(torch.full([4], 1000))["verdict"] == "ok"
    assert is_weak(judged(torch.full([4], 256)))
    assert judged(torch.full([4], 2000))["verdict"] == "wrong"


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_narrow_accumulators_over_parts_of_the_inner_axis(judge, dtype):
    a, b = torch.randn(32, 4096).to(dtype), torch.randn(4096, 32).to(dtype)
    pairs = zip(a.double().split(16, 1), b.double().split(16), strict=True)
    parts = [left @ right for left, right in pairs]
    eighths = [running_totals(parts[first::8], dtype)[-1] for first in range(8)]
    assert is_weak(judge(torch.matmul, a, b)(torch.stack(eighths).sum(0)))


@pytest.mark.parametrize("shift", [0, 2])
def test_a_mean_whose_count_stalls_too(judge, shift):
    updates = (torch.randn(2000, 32) + shift).to(BF16)
    x, places = torch.zeros(1, 32, dtype=BF16), torch.zeros(2000, 32, dtype=torch.long)
    judged = judge(lambda x, i, u: x.scatter_reduce(0, i, u, "mean"), x, places, updates)
    count = running_totals(torch.ones(2001), BF16)[-1]
    assert is_weak(judged(running_totals(updates.flip(0), BF16)[-1:] / count))


def test_a_loss_whose_samples_are_added_in_the_dtype(judge):
    log_p, labels = torch.randn(800, 3, 10).log_softmax(1).to(BF16), torch.randint(3, (800, 10))
    judged = judge(F.nll_loss, log_p, labels)
    samples = F.nll_loss(log_p.double(), labels, reduction="none").sum(1).to(BF16)
    total, count = (running_totals(t, BF16)[-1] for t in (samples.flip(0), torch.full([800], 10)))
    assert is_weak(judged(total / count))
    assert judged(samples.double().sum() / 16000)["verdict"] == "wrong"
