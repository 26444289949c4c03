"""Verdicts on what PyTorch really computes, where the answer is known from how it was made."""

import pytest
import torch
from harness import FINDINGS, check, verdicts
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
