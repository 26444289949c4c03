"""The folders that other tools' debuggers write. transformers' is the real one, and the others are
written here as those tools name them."""

import collections
import fractions
import json
import os

import numpy as np
import pytest
import torch
import transformers
from harness import check, irlens, refusal, verdicts
from transformers.model_debugging_utils import model_addition_debugger_context


def held(path, *flags, status=0):
    report = json.loads(irlens("show", path, "--format=json", *flags, status=status).stdout)
    return [(t.get("step"), t["name"], t.get("max")) for t in report["tensors"]]


def names(path):
    return [name for _, name, _ in held(path)]


def full(value):
    return torch.full((2,), float(value))


def dump(folder, index, name, value, step=0, rank=0, meta=None, **tags):
    tags = {"step": step, "rank": rank, "dump_index": index, "name": name, **tags}
    path = folder / ("___".join(f"{key}={value}" for key, value in tags.items()) + ".pt")
    folder.mkdir(exist_ok=True)
    torch.save({"value": value, "meta": tags | (meta or {})}, path)
    return path


def test_sglangs_dumper_gives_steps_ranks_and_order(tmp_path):
    for rank in 0, 1:
        for index, (step, name) in enumerate([(0, "b"), (0, "a"), (12, "b")], 9):
            dump(tmp_path, index, name, full(index + rank), step, rank, {"world_size": 2})
    last = [(12, "rank0/b", 11), (12, "rank1/b", 12)]
    first = [(0, "rank0/b", 9), (0, "rank0/a", 10), (0, "rank1/b", 10), (0, "rank1/a", 11)]
    assert held(tmp_path) == first + last
    assert held(tmp_path, "--step=12") == [(None, *entry[1:]) for entry in last]
    for path in tmp_path.glob("*rank=1*"):
        path.unlink()
    assert "its rank 1 is missing" in irlens("show", tmp_path, status=3).stdout


def test_sglangs_dumper_gives_keys_as_ours_are(tmp_path):
    keys = [
        ("input_ids", {}, "input_ids"),
        ("non_intrusive__inputs.0", {}, ":input.0"),
        ("non_intrusive__h.3.mlp.inputs.x", {"layer_id": 3}, "h.3.mlp:input.x"),
        ("non_intrusive__h.3.output.dense.output", {"layer_id": 3}, "h.3.output.dense:output"),
        ("non_intrusive___orig_mod.rope.output.1", {"tp_rank": 0}, "_orig_mod.rope:output.1"),
        ("non_intrusive___orig_mod.rope.output.1", {}, "_orig_mod.rope@1:output.1"),
        ("non_intrusive__output.next_token_logits", {}, ":output.next_token_logits"),
        ("attn__q", {"recompute_status": "disabled", "layer_id": 3}, "layers.3.attn__q"),
        ("grad__non_intrusive__h.3.mlp.output", {}, "h.3.mlp:grad_output"),
        ("grad__param__h.weight", {}, "param__h.weight:grad"),
    ]
    for index, (name, tags, _) in enumerate(keys):
        dump(tmp_path, index, name, full(index), **tags)
    assert held(tmp_path) == [(None, key, index) for index, (*_, key) in enumerate(keys)]


class Sprung:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_what_is_no_tensor_is_neither_run_nor_in_the_way(tmp_path):
    folder = tmp_path / "dump"
    meta = {
        "call": Sprung(tmp_path / "sprung"),
        "queue": collections.deque([1]),
        "id": 2**100,
        "groups": {(0, 1): np.arange(2)},
    }
    values = {"x": full(1), "none": None, "count": 7, "rids": ["a", "b"], "pair": [full(2), None]}
    paths = [dump(folder, i, *entry, meta=meta) for i, entry in enumerate(values.items())]
    assert held(folder) == [(None, "x", 1), (None, "count", 7), (None, "pair.0", 2)]
    assert not (tmp_path / "sprung").exists()
    irlens("compare", paths[0], dump(tmp_path / "other", 5, "x", full(1), step=3))

    dump(folder, 8, "third", fractions.Fraction(1, 3))
    assert "it is a fractions.Fraction" in irlens("compare", folder, folder, status=3).stdout


def test_a_dump_that_is_mixed_or_damaged(tmp_path):
    path = dump(tmp_path, 1, "x", full(1))
    torch.save(full(2), tmp_path / "forward_pass_id=0___rank=0___name=bare___dump_index=2.pt")
    assert names(tmp_path) == ["x", "bare"]
    stray = dump(tmp_path, 3, "y", full(1), rank=10**6)
    assert stray.name in irlens("show", tmp_path, status=3).stdout
    path.write_bytes(path.read_bytes()[:-30])
    assert path.name in refusal("show", tmp_path)
    dump(tmp_path, 1, "z", full(1))
    assert "they are of two runs" in refusal("show", tmp_path)


def test_sglangs_hook_has_each_steps_logits_in_the_next_file(tmp_path):
    for rank in 0, 1:
        folder = tmp_path / f"TP0_PP{rank}_Rank{rank}_pid{71 - rank}"
        folder.mkdir()
        late = {}
        for step in 0, 1:
            tensors = late | {
                "model.layers.0.norm": [full(step), full(5)],
                "model.layers.0.rope": [full(6), full(7)],  # one module, hooked under both names
                "model.layers.1.rope": [full(6), full(7)],
                "model.layers.1.norm": full(step),
                "model.forward_batch_info.input_ids": torch.tensor([step]),
            }
            torch.save(tensors, folder / f"Pass{step:05}.pt")
            late = {"model.pp_proxy_tensors.residual": full(8), "logits_processor": full(9)}

    def of_step(step, *late):
        layers = [("0.norm:output.0", step), ("0.norm:output.1", 5), ("1.norm:output", step)]
        entries = [(f"model.layers.{key}", value) for key, value in layers]
        entries += [(":input.input_ids", step), *late]
        return [(step, f"rank{rank}/{key}", value) for rank in (0, 1) for key, value in entries]

    first = of_step(0, ("model:output.residual", 8), ("logits_processor:output", 9))
    assert held(tmp_path) == first + of_step(1)
    assert held(tmp_path, "--step=0") == [(None, *entry[1:]) for entry in first]


def test_tensorrt_llms_calls_are_put_in_order_and_cut_into_steps(tmp_path):
    files = [
        ("{0}.Model-2.Layer-1.Linear-input.input", "1.Model-2.Layer-1.Linear:input.input"),
        ("{0}.Model-2.Layer-1.Linear-output.input", None),
        ("{0}.Model-2.Layer-1.Linear-output.all_reduce_params", "1.Model-2.Layer-1.Linear:output"),
        ("{0}.Model-2.Layer-output.position_ids", "1.Model-2.Layer:output"),
        ("{0}.Model-10.Norm-input.x", "1.Model-10.Norm:input.x"),
        ("{0}.Model-10.Norm-output.x", None),
        ("{0}.Model-10.Norm-output.1", "1.Model-10.Norm:output.1"),
        ("{0}.Model-10.Norm-output.2", "1.Model-10.Norm:output.2"),
        ("{0}.Model-output.attn_metadata", "1.Model:output"),
        ("{1}.Logits-input.hidden_states", "2.Logits:input.hidden_states"),
        ("{1}.Logits-1.Head-output.0", "2.Logits-1.Head:output"),
    ]
    (tmp_path / "rank0").mkdir()
    expected = []
    for step in range(6):
        for place, (name, key) in enumerate(files, 100 * step):
            torch.save(
                full(place), tmp_path / f"rank0/{name.format(2 * step + 1, 2 * step + 2)}.pt"
            )
            expected += [(step, key, place)] if key else []
    assert held(tmp_path) == expected


def test_tensorrt_llms_calls_of_one_class_alone_are_one_step(tmp_path):
    for call in 1, 2:
        torch.save(full(call), tmp_path / f"{call}.Linear-output.1.pt")
    assert held(tmp_path) == [(None, "1.Linear:output", 1), (None, "2.Linear:output", 2)]


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model, self.lm_head = model.model, model.lm_head

    def forward(self, input_ids):
        return self.lm_head(self.model(input_ids, use_cache=False).last_hidden_state)


TOKENS = torch.tensor([[3, 1, 4, 15, 9]])


@pytest.fixture
def llama():
    sizes = {"vocab_size": 24, "hidden_size": 16, "intermediate_size": 20, "num_attention_heads": 2}
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=4, initializer_range=0.3)
    return transformers.LlamaForCausalLM(config).eval()


def debug(model, folder, **options):
    with model_addition_debugger_context(model, str(folder), use_repr=False, **options):
        model(input_ids=TOKENS, use_cache=False)
    torch.set_printoptions(profile="default")  # the debugger changes them for good
    return folder


def test_transformers_debugger_is_in_order_though_its_tree_lacks_layers(llama, tmp_path):
    ran = []
    for path, module in llama.named_modules():
        if not list(module.children()):
            module.register_forward_hook(lambda *_, path=path: ran.append(path))
    keys = names(debug(llama, tmp_path / "pruned"))
    outputs = [key.split(":")[0] for key in keys if ":output" in key]
    assert list(dict.fromkeys(outputs)) == [*ran, ""]
    assert (keys[0], keys[-1]) == (":input.input_ids", ":output.logits")
    assert "model.layers.1.self_attn:input.position_embeddings.1" in keys
    assert keys == names(debug(llama, tmp_path / "whole", do_prune_layers=False))

    tree = tmp_path / "whole/LlamaForCausalLM_debug_tree_SUMMARY.json"
    tree.write_text(tree.read_text()[:100])
    assert tree.name in refusal("show", tree.parent)
    tree.unlink()
    assert sorted(names(tree.parent)) == sorted(keys)


def test_check_finds_a_fault_in_what_transformers_debugger_wrote(llama, tmp_path):
    model = tmp_path / "model.pt2"
    torch.export.save(torch.export.export(Logits(llama), (TOKENS,)), model)
    check(model, debug(llama, tmp_path / "healthy"), status=0)
    llama.model.layers[2].mlp.act_fn = torch.nn.GELU()
    report = check(model, debug(llama, tmp_path / "faulty"), status=1)
    assert [report["values"][name]["key"] for name in verdicts(report)] == [
        "model.layers.2.mlp.act_fn:output"
    ]
