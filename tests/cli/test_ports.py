"""Hand-written ports of Hugging Face models, checked with no map.

tests/corpus/ports writes them, and works out in PyTorch at which keys a finding is right. These
are one healthy port for each style, and faults that each need another part of the search.
"""

import json
import sys

import pytest
import torch
from graphs import write_graph
from harness import FINDINGS, IRLENS, ROOT, irlens, refusal
from safetensors import safe_open
from safetensors.torch import load_file, save_file

sys.path.append(str(ROOT / "tests/corpus/ports"))
import score_ports
from make_ports import CASES, write_case

MODELS = "qwen2-f32-onnx", "qwen3-bf16-pt2", "granite-f32-pt2", "gpt2-f32-pt2", "phi3-bf16-pt2"
MODELS += "mistral-bf16-pt2", "gpt_neox-bf16-pt2"
CHOSEN = [name for name, case in CASES.items() if case.model.name in MODELS]
TWO_RANKS = "qwen3-bf16-pt2.tp2-shares.healthy"
# Every rank keeps its own term. Its key is then blamed, where the corpus wants the next one.
READ_OTHERWISE = "gpt_neox-bf16-pt2.tp4-unreduced.no-all-reduce"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("ports")


@pytest.fixture
def port(root):
    """The arguments of a check."""

    def write(name):
        case = write_case(CASES[name], root)
        return "check", root / case["model"], root / name, "--inputs", root / case["inputs"]

    return write


def report_of(*arguments, status):
    return json.loads(irlens(*arguments, "--format=json", status=status).stdout)


def findings_of(arguments):
    return [v for v in report_of(*arguments, status=1)["values"] if v["verdict"] in FINDINGS]


def rewrite(folder, change):
    path = folder / "000.safetensors"
    with safe_open(path, "pt") as file:
        order = json.loads(file.metadata()["order"])
        tensors = change({key: file.get_tensor(key).clone() for key in order})
    save_file(tensors, path, {"order": json.dumps(list(tensors))})


def test_the_chosen_cases_have_every_style():
    assert {CASES[name].style for name in CHOSEN} == {case.style for case in CASES.values()}


@pytest.mark.parametrize("name", [name for name in CHOSEN if name != READ_OTHERWISE])
def test_a_port_passes_or_is_blamed_where_it_is_wrong(root, name):
    case = write_case(CASES[name], root)
    result = score_ports.check(IRLENS, root, case)
    assert score_ports.is_right(case, *result), score_ports.describe(case, *result)


def test_terms_that_are_never_added_are_a_finding(port):
    assert findings_of(port(READ_OTHERWISE))[0]["key"].endswith("out_share")


@pytest.mark.parametrize("name", [TWO_RANKS, "gpt2-f32-pt2.sp2.gain-of-another-layer"])
def test_a_saved_map_gives_the_same_verdicts(port, tmp_path, name):
    arguments, status = port(name), int(name != TWO_RANKS)
    found = report_of(*arguments, "--save-map", tmp_path / "map", status=status)
    assert (
        report_of(*arguments, "--map", tmp_path / "map", status=status)["values"] == found["values"]
    )
    rules = [line for line in (tmp_path / "map").read_text().splitlines() if " -> " in line]
    assert len(rules) < len(found["values"]) / 2


def test_the_report_says_how_the_port_is_laid_out(port):
    report = report_of(*port("mistral-bf16-pt2.tp4-addends.healthy"), status=0)
    assert "model.layers.*.self_attn.qkv_proj" in report["layout"]["fused"]
    assert "logits_processor" in set(report["layout"]["part"]) & set(report["layout"]["sharded"])
    assert "model.layers.*.self_attn.o_proj" in report["layout"]["replicated"]
    assert "block_table" in report["own"]


def test_a_key_that_is_only_near_a_value_is_not_bound_to_it(port):
    arguments = port("mistral-bf16-pt2.arena.healthy")
    assert {"v_fp8.*", "sampler.probs"} <= set(report_of(*arguments, status=0)["own"])


def test_no_key_is_the_engines_own_unless_the_outputs_were_reached(port):
    arguments = port("mistral-bf16-pt2.arena.healthy")
    rewrite(arguments[2], lambda tensors: {k: x for k, x in tensors.items() if k != "logits"})
    report = report_of(*arguments, status=3)
    assert not report["own"] and "sampler.probs" in report["unmatched"]


def test_the_capture_of_another_model_gets_no_finding(port):
    arguments = port("mistral-bf16-pt2.arena.healthy")
    random = torch.Generator().manual_seed(0)
    rewrite(
        arguments[2],
        lambda tensors: {
            key: torch.randn(x.shape, generator=random).to(x) for key, x in tensors.items()
        },
    )
    assert "another model" in irlens(*arguments, status=3).stderr


def test_the_engines_own_copy_of_the_inputs_may_have_another_shape_and_dtype(port):
    arguments = port("mistral-bf16-pt2.arena.healthy")
    ids = load_file(arguments[4])["input_ids"].flatten().int()
    rewrite(arguments[2], lambda tensors: {"input_ids": ids} | tensors)
    irlens(*arguments, status=0)
    rewrite(arguments[2], lambda tensors: tensors | {"input_ids": ids + 1})
    assert "is not the one in" in refusal(*arguments)


@pytest.mark.parametrize(("error", "status"), [(0, 0), (1e-3, 1)])
def test_a_port_may_add_three_tensors_in_another_order(tmp_path, error, status):
    model = write_graph(
        tmp_path,
        """input %a: f32[64,64]  input %b: f32[64,64]  input %c: f32[64,64]
           %s = onnx.Add(%a, %b)  %y = onnx.Add(%s, %c)  output %y""",
    )
    a, small, c = torch.randn(3, 64, 64, generator=torch.Generator().manual_seed(0))
    b = small - a * 100  # so the graph's order cancels first
    tensors = {"a": a * 100, "b": b, "c": c, "logits": (a * 100 + c + b) * (1 + error)}
    tensors["table"] = torch.arange(7.0)
    save_file(tensors, tmp_path / "run.safetensors", {"order": json.dumps(list(tensors))})
    last = report_of("check", model, tmp_path / "run.safetensors", status=status)["values"][-1]
    assert status or last["terms"] == ["regrouped_sum"]


@pytest.mark.parametrize(("base", "status"), [(1e5, 0), (1.001e5, 1)])
def test_a_port_may_make_each_frequency_from_the_one_before(tmp_path, base, status):
    class Waves(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("frequencies", 1e5 ** -(torch.arange(32) / 32))

        def forward(self, x):
            return x.tanh() * (torch.arange(512.0)[:, None] * self.frequencies).cos()

    x = torch.randn(512, 32, generator=torch.Generator().manual_seed(0))
    torch.export.save(torch.export.export(Waves(), (x,)), tmp_path / "model.pt2")
    angles = [torch.arange(512.0)]
    for _ in range(31):
        angles.append(angles[-1] * torch.tensor(base ** (-1 / 32)))
    tensors = {"x": x, "first": x.tanh(), "logits": x.tanh() * torch.stack(angles, 1).cos()}
    save_file(tensors, tmp_path / "run.safetensors", {"order": json.dumps(list(tensors))})
    report = report_of("check", tmp_path / "model.pt2", tmp_path / "run.safetensors", status=status)
    assert status or report["values"][-1]["terms"] == ["own_frequencies"]


def test_a_rank_of_which_nothing_is_found_leaves_the_check_incomplete(port):
    arguments = port(TWO_RANKS)
    (arguments[2] / "rank2").mkdir()
    save_file({"other": torch.randn(5, 7)}, arguments[2] / "rank2/000.safetensors")
    assert report_of(*arguments, status=3)["unmatched"] == ["rank2/other"]
    (arguments[2] / "rank2/000.safetensors").unlink()
    (arguments[2] / "rank2").rmdir()
