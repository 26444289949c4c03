"""Hugging Face's mixtures of experts sort their tokens by expert, and undo the sort afterwards."""

import subprocess
import sys

import pytest
import torch
import transformers as hf
from harness import check, verdicts

import irlens
from irlens.cli import main

SIZES = {
    "vocab_size": 32,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_experts_per_tok": 2,
    "initializer_range": 0.2,
    "eos_token_id": None,
    "pad_token_id": 0,
}


def untrained(config):
    torch.manual_seed(0)
    return hf.AutoModelForCausalLM.from_config(config).eval()


@pytest.fixture(scope="module")
def mixtral(tmp_path_factory):
    model = untrained(hf.MixtralConfig(**SIZES, num_local_experts=4, use_cache=False))
    ids, path = torch.randint(32, (2, 24)), tmp_path_factory.mktemp("mixtral") / "model.pt2"
    torch.export.save(torch.export.export(model, (ids,)), path)
    return model, ids, path


@pytest.mark.parametrize("swapped", [None, "gate_up_proj", "down_proj"])
def test_experts_are_judged_in_any_order_of_their_tokens(mixtral, swapped, tmp_path, monkeypatch):
    def shuffling_sort(keys):
        order = (keys + torch.rand(keys.shape) / 2).argsort()
        return keys[order], order

    model, ids, path = mixtral
    monkeypatch.setattr(torch, "sort", shuffling_sort)
    if swapped:
        weight = getattr(model.model.layers[0].mlp.experts, swapped)
        monkeypatch.setattr(weight, "data", weight.data[[1, 0, 2, 3]])
    with torch.no_grad(), irlens.capture(model, tmp_path / "capture", rerun=False):
        model(ids)
    report = check(path, tmp_path / "capture", status=1 if swapped else 0)
    wrong = [v["label"] for v in report["values"].values() if v["verdict"] == "wrong"]
    assert len(wrong) == bool(swapped) and all(".experts." in label for label in wrong)


def test_a_new_process_captures_each_value_of_experts(mixtral, tmp_path):
    command = [sys.executable, "-m", "irlens", mixtral[2], "-o", tmp_path / "capture"]
    subprocess.run(command, check=True, capture_output=True)
    assert verdicts(check(mixtral[2], tmp_path / "capture", status=0)) == {}


def test_experts_in_bf16_go_through_the_pipeline(tmp_path):
    config = hf.Qwen3MoeConfig(**SIZES, num_experts=4, moe_intermediate_size=16, head_dim=16)
    untrained(config).save_pretrained(tmp_path / "model")
    folder = tmp_path / "capture"
    flags = ["--framework=torch", "--pipeline", tmp_path / "model", "--encoding=bf16", "-o", folder]
    assert main(list(map(str, flags))) == 0
    report = check(folder / "model.pt2", folder, status=0)
    assert any(v["op"] == "aten.sort.default" for v in report["values"].values())
