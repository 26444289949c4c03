"""Verdicts on what PyTorch really computes, where the answer is known from how it was made."""

import pytest
import torch
from harness import FINDINGS, check, irlens, verdicts
from torch_cases import Module, capture, save

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32


@pytest.fixture
def judge(tmp_path):
    """`keep` names the results that are captured, where not all are."""
    torch.manual_seed(0)

    def run(function, *inputs, keep=None, spoil=None, status=None):
        program = torch.export.export(Module(lambda _, *given: function(*given)), inputs)
        torch.export.save(program, tmp_path / "model.pt2")
        values = capture(program, inputs)
        values |= {name: change(values[name]) for name, change in (spoil or {}).items()}
        kept = {k: v for k, v in values.items() if not keep or k in keep or "inputs" in k}
        run.values, tensors = values, save(kept, tmp_path / "capture.safetensors")
        return verdicts(check(tmp_path / "model.pt2", tensors, status=status))

    return run


def causal_softmax(scores, padding, future):
    return (scores + padding).masked_fill(future, -torch.inf).softmax(-1)


def padded(columns):
    padding = torch.zeros(16, dtype=F16)
    padding[columns] = torch.finfo(F16).min
    return (torch.randn(16, 16) - 30).half(), padding, torch.ones(16, 16).triu(1).bool()


def test_an_overflow_that_empties_a_row_with_a_later_mask_is_a_finding(judge):
    found = judge(causal_softmax, *padded([0, 1]), status=1)
    assert judge.values["softmax"].isnan().any()
    assert found == {"add": "overflow", "softmax": "inherited"}
    assert judge(causal_softmax, *padded([0, 1]), keep=["add"], status=1) == {"add": "overflow"}
    judge(causal_softmax, *padded([14, 15]), status=0)


def test_a_row_that_the_graph_empties_is_not_put_down_to_an_overflow(judge):
    scores, padding, future = padded([14, 15])
    future[3] = True
    judge(causal_softmax, scores, padding, future, status=0)
    assert judge.values["softmax"][3].isnan().all()


@pytest.mark.parametrize("along", [0, 1])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_emptied_row_lies_along_the_softmaxs_axis(judge, along, axis):
    scores, padding, _ = padded([0])
    mask = padding.unsqueeze(along)
    found = judge(lambda s, m: (s + m).softmax(axis), scores, mask, status=int(along == axis))
    assert (found.get("add") == "overflow") == judge.values["softmax"].isnan().any()


@pytest.mark.parametrize("other_checkpoint", [False, True])
def test_one_fault_in_a_residual_stream_is_not_another_checkpoint(tmp_path, other_checkpoint):
    def network(seed, activation):
        def forward(self, x):
            for norm, linear in zip(self.norms, self.linears, strict=True):
                x = x + activation(linear(norm(x)))
            return self.head(x)

        torch.manual_seed(seed)
        module = Module(forward)
        module.norms = torch.nn.ModuleList(torch.nn.LayerNorm(32) for _ in range(8))
        module.linears = torch.nn.ModuleList(torch.nn.Linear(32, 32) for _ in range(8))
        module.head = torch.nn.Linear(32, 8)
        for parameter in module.parameters():
            torch.nn.init.normal_(parameter)
        return torch.export.export(module, (x,))

    x = torch.randn(8, 32)
    torch.export.save(network(0, torch.tanh), tmp_path / "model.pt2")
    ran = network(1, torch.tanh) if other_checkpoint else network(0, torch.sin)
    kept = ("inputs", "layer_norm", "linear" if other_checkpoint else "linear_8")
    values = {name: v for name, v in capture(ran, (x,)).items() if name.startswith(kept)}
    files = tmp_path / "model.pt2", save(values, tmp_path / "capture.safetensors")
    if other_checkpoint:
        assert "made with other weights" in irlens("check", *files, status=3).stderr
    else:
        found = verdicts(check(*files, status=1))
        assert [name for name in found if found[name] in FINDINGS] == ["layer_norm_1"]


def test_a_plain_number_may_be_beyond_the_range_of_the_tensor(judge):
    def attend(scores, seen):
        return (scores + (1 - seen) * -1e9).softmax(-1)

    given = torch.randn(16, 16).half(), (torch.arange(16) < 10).half()
    judge(attend, *given, status=0)
    assert judge(lambda x: x * 1e5, given[0], status=1) == {"mul": "overflow"}
    assert 0 < judge.values["mul"].isinf().sum() < 256


def test_an_infinity_of_the_wrong_sign_is_no_mask(judge):
    given = torch.randn(16, 16).half(), (torch.arange(16) > 10).half()
    found = judge(
        lambda s, m: (s + m * 1e9).softmax(-1), *given, keep=["mul"], spoil={"mul": torch.neg}
    )
    assert found == {"mul": "wrong"}


@pytest.mark.parametrize("dtype, lowest", [(F32, -1e9), (F16, -65504), (BF16, -1e4)])
def test_a_mask_that_absorbs_a_rows_scores_is_no_fault(judge, dtype, lowest):
    mask = torch.zeros(32, 32, dtype=dtype)
    mask[0] = lowest
    case = lambda s, m: (s + m).softmax(-1), (torch.randn(4, 32, 32) * 3).to(dtype), mask
    assert judge(*case, keep=["softmax"]) == {"softmax": "unchecked"}
    assert judge(*case, keep=["softmax"], spoil={"softmax": torch.fliplr}) == {"softmax": "wrong"}


def test_large_logits_in_bf16_are_no_fault(judge):
    q, k = (torch.randn(2, 4, 64, 64) * 16).to(BF16)
    found = judge(lambda q, k: (q @ k * 0.125).softmax(-1), q, k, keep=["softmax"])
    assert found in ({}, {"softmax": "unchecked"})


@pytest.mark.parametrize("dtype, first, last", [(BF16, 0, 256), (F32, 500_000, 516_384)])
def test_noise_passes_through_a_cosine_where_it_is_flat(judge, dtype, first, last):
    rates = 500_000 ** -torch.linspace(0, 1, 64)
    case = lambda t, r: (t[:, None] * r).cos(), torch.arange(first, last).to(dtype), rates.to(dtype)
    assert judge(*case, keep=["cos"]) in ({}, {"cos": "unchecked"})
    assert judge(*case, keep=["cos"], spoil={"cos": lambda y: y * 0.9}) == {"cos": "wrong"}


def test_one_huge_element_does_not_vouch_for_the_others(judge):
    mask = torch.zeros(16, 16, dtype=BF16)
    mask[0, 1] = -1e30
    x, spoil = (torch.randn(16, 16) + 300).to(BF16), {"add": lambda _: mask}
    found = judge(lambda x, m: x * 3 - 900 + m, x, mask, keep=["add"], spoil=spoil)
    assert found == {"add": "unchecked"}


def test_tails_that_are_lost_in_the_budget_are_no_gap(judge):
    judge(lambda x: torch.nn.functional.gelu(x * 3 - 8), torch.randn(64, 64), status=0)
    judge(lambda x: (x * 8).softmax(-1), torch.randn(8, 512).half(), status=0)


def test_values_whose_squares_underflow_are_not_taken_for_zero(judge):
    x, spoil = torch.randn(64).double() * 1e-170, {"mul": lambda y: y * -5}
    assert judge(lambda x: x * 2, x, spoil=spoil) == {"mul": "unchecked"}


def test_a_folded_value_is_not_held_to_be_equal(tmp_path):
    x, w = torch.randn(4, 32), torch.nn.Parameter(torch.randn(32, 32))
    program = torch.export.export(Module(lambda m, x: x @ (m.w @ m.w).tanh(), w=w), (x,))
    torch.export.save(program, tmp_path / "model.pt2")
    irlens("opt", tmp_path / "model.pt2", "-o", tmp_path / "folded.irl")
    values = save(capture(program, (x,)), tmp_path / "capture.safetensors")
    report = check(tmp_path / "folded.irl", values, status=3)
    assert verdicts(report) == {} and report["summary"]["ok"] == 1
    assert "matmul" in report["unmatched"]  # it was folded away


@pytest.mark.parametrize(
    "name, function, dtype",
    [
        ("cumsum", lambda x: (x - x.mean(-1, keepdim=True)).cumsum(-1), F16),
        ("mean", lambda x: (x * x[:, :1].log()).float().mean(-1), F16),
        ("mean", lambda x: (x + 0.3).float().mean(-1), BF16),
    ],
)
def test_one_rounding_in_every_term_of_a_sum_is_no_fault(judge, name, function, dtype):
    x = (torch.rand(8, 8192) + 4).to(dtype)
    assert judge(function, x, keep=[name]) in ({}, {name: "unchecked"})
    assert judge(function, x, keep=[name], spoil={name: lambda y: y + 1}) == {name: "wrong"}


@pytest.mark.parametrize("unique", [torch.unique, torch.unique_consecutive])
@pytest.mark.parametrize("dim", [None, 0])
def test_places_and_counts_are_integers_whatever_the_export_declares(unique, dim, judge):
    def repeats(x):
        _, places, counts = unique(x, return_inverse=True, return_counts=True, dim=dim)
        return places + counts.sum()

    found = judge(repeats, torch.tensor([1.0, 2, 2, 5]))
    assert judge.values["add"].dtype == torch.int64
    assert "add" not in found and not set(found.values()) & set(FINDINGS)


def test_a_floor_division_overflows_beside_its_ties(judge):
    a, b = (torch.randn(256) * 100).to(BF16), torch.randn(256).to(BF16)
    a[0], b[0] = 8, torch.finfo(BF16).tiny
    assert judge(torch.floor_divide, a, b) == {"floor_divide": "overflow"}


@pytest.mark.parametrize(
    "function, dtype",
    [(lambda x: (1 - x.sigmoid()).log(), BF16), (lambda x: x.softmax(0).log(), F16)],
)
def test_a_rounding_onto_a_pole_is_imprecise_and_another_infinity_wrong(judge, function, dtype):
    x = torch.linspace(-12, 12, 64).to(dtype)
    assert judge(function, x, keep=["log"]) == {"log": "imprecise"}
    spoil = {"log": lambda y: y.index_fill(0, torch.tensor(40), -torch.inf)}
    assert judge(function, x, keep=["log"], spoil=spoil) == {"log": "wrong"}


def test_rounding_to_decimals_may_store_the_scaled_value(judge):
    x = (2 * torch.randn(4096)).to(BF16)
    for step, found in (torch.round, {}), (torch.floor, {"round_1": "wrong"}):
        spoil = {"round_1": lambda _, step=step: step(x * 10) / 10}
        assert judge(lambda x: x.round(decimals=1), x, spoil=spoil) == found
