"""Captures of a serving engine, whose steps hold the rows of several requests."""

import json

import pytest
import torch
from doc_pages import code_blocks
from graphs import write_graph
from harness import FINDINGS, irlens, refusal
from safetensors.torch import save_file
from serving_engine import VOCABULARY, Decoder, Engine

# One joins while another decodes, one is prefilled in two chunks, one ends, and two change places.
BUSY = [0], [0, 1], [0, 1, (2, 6)], [0, 1, 2], [2, 1]
MAP = """\
block.*.qkv[..., :32] -> layers.*.q
block.*.qkv[..., 32:64] -> layers.*.k
block.*.qkv[..., 64:] -> layers.*.v
block.*.turned_q -> layers.*.rotate_q
block.*.turned_k -> layers.*.rotate_k
block.*.mixed -> layers.*.attend
block.*.result -> layers.*
embedded -> embed
"""


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return Decoder()


@pytest.fixture(scope="module")
def graph(model, tmp_path_factory):
    path, length = tmp_path_factory.mktemp("graph") / "model.pt2", {1: torch.export.Dim.DYNAMIC}
    program = torch.export.export(model, (torch.ones(1, 5, dtype=int),), dynamic_shapes=[length])
    torch.export.save(program, path)
    (path.parent / "map").write_text(MAP)
    return path


def engine(model, *lengths, **options):
    return Engine(model, [torch.randint(1, VOCABULARY, (n,)).tolist() for n in lengths], **options)


def at_random(logits):
    return torch.randint(1, VOCABULARY, logits.shape[:1])


def check(graph, capture, *flags, status):
    flags = *flags, "--map", graph.parent / "map", *["--allow-partial"] * (status == 0)
    return json.loads(
        irlens("check", graph, capture, "--format=json", *flags, status=status).stdout
    )


def rows(report):
    """For each request, the step, the first row and the count of each of its runs of rows."""
    requests = report["packing"]["requests"]
    return [[(r["step"], r["row"], r["count"]) for r in each["rows"]] for each in requests]


def findings(report):
    found = [value for value in report["values"] if value["verdict"] in FINDINGS]
    return [(value["request"], value["key"], value["first_wrong"]) for value in found]


def place(token, step, row, position=None):
    return {"token": token, "step": step, "row": row, "position": position or token}


@pytest.mark.parametrize("pad_to", [0, 12])
def test_each_request_is_gathered_from_its_steps(model, graph, tmp_path, pad_to):
    capture = engine(model, 7, 3, 11, pad_to=pad_to).run(*BUSY).save(tmp_path)
    report = check(graph, capture, status=0)
    assert rows(report) == [
        [(0, 0, 7), (1, 0, 1), (2, 0, 1), (3, 0, 1)],
        [(1, 1, 3), (2, 1, 1), (3, 1, 1), (4, 1, 1)],
        [(2, 2, 6), (3, 2, 5), (4, 0, 1)],
    ]
    assert report["packing"]["own"] == ["block_table"]
    assert report["packing"]["padding"] == max(0, 5 * pad_to - 28)
    assert {value["verdict"] for value in report["values"]} == {"ok"}


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        # The first token that is decoded still sees itself.
        ("stale cache", [(0, "1.mixed", place(8, 2, 0)), (1, "1.mixed", place(4, 3, 1))]),
        ("another's keys", [(1, "1.mixed", place(3, 2, 1))]),
        (
            "position",
            [
                (0, "0.turned_q", place(7, 1, 0, 27)),
                (1, "0.turned_q", place(3, 2, 1, 23)),
                (2, "0.turned_q", place(11, 4, 0, 31)),
            ],
        ),
    ],
)
def test_a_fault_of_decoding_is_placed(model, graph, tmp_path, fault, expected):
    capture = engine(model, 7, 3, 11, fault=fault).run(*BUSY).save(tmp_path)
    found = findings(check(graph, capture, status=1))
    assert found == [(request, f"block.{key}", first) for request, key, first in expected]


def test_the_words_and_the_case_of_a_finding(model, graph, tmp_path):
    capture = engine(model, 7, 3, 11, fault="another's keys").run(*BUSY).save(tmp_path / "run")
    flags = "--map", graph.parent / "map"
    text = irlens("check", graph, capture, *flags, status=1).stdout
    assert text.startswith("request 1\n") and "; findings in request 1" in text
    (shown,) = code_blocks("docs/guides/port.md", "requests")
    assert all(line in text for line in shown.splitlines())
    assert ".request1" in irlens("check", graph, capture, *flags, "--format=junit", status=1).stdout
    irlens("extract", graph, "block.1.mixed", "--capture", capture, *flags, "-o", tmp_path / "case")
    irlens("check", tmp_path / "case", status=1)


def test_names_are_only_hints(model, graph, tmp_path):
    served = engine(model, 7, 3, 11).run(*BUSY)
    for step, start in zip(served.steps, (0, 7, 11, 19, 26), strict=True):
        step["a"] = start + torch.arange(len(step["tokens"]))  # slots in a cache
        step["b"], step["c"] = step.pop("positions"), step.pop("tokens")
    packing = check(graph, served.save(tmp_path / "named"), status=0)["packing"]
    assert (packing["ids"], packing["positions"]) == ("c", "b")
    for step in served.steps:
        step["d"] = step["c"].flip(0)
    assert "either 'c' or 'd'" in refusal("check", graph, served.save(tmp_path / "open"))


def test_neighbouring_positions_of_two_requests(model, graph, tmp_path):
    # The positions are 4 5 in step 1, and 0 1 2 3 4 5 in step 2.
    served = engine(model, 4, 5, 5, choose=at_random).run([0, 1], [0, 1], [2, 0])
    expected = [[(0, 0, 4), (1, 0, 1), (2, 5, 1)], [(0, 4, 5), (1, 1, 1)], [(2, 0, 5)]]
    assert rows(check(graph, served.save(tmp_path), status=0)) == expected


def test_a_prefill_that_passes_the_length_of_one_that_ended(model, graph, tmp_path):
    served = engine(model, 4, 9).run([0], [0])
    served.requests[1].tokens[:6] = served.requests[0].tokens  # the next turn of a chat
    report = check(graph, served.run([1], [1]).save(tmp_path), status=0)
    assert rows(report) == [[(0, 0, 4), (1, 0, 1)], [(2, 0, 9), (3, 0, 1)]]


def test_two_of_one_length_are_told_apart_by_their_tokens(model, graph, tmp_path):
    swapping = [0, 1], [1, 0], [1, 0]
    expected = [[(0, 0, 5), (1, 1, 1), (2, 1, 1)], [(0, 5, 5), (1, 0, 1), (2, 0, 1)]]
    greedy = engine(model, 5, 5).run(*swapping)
    assert rows(check(graph, greedy.save(tmp_path / "greedy"), status=0)) == expected
    sampled = engine(model, 5, 5, choose=at_random).run(*swapping)
    assert rows(check(graph, sampled.save(tmp_path / "told", without=()), status=0)) == expected

    # With nothing to go by they are taken in order, and what then fails is no finding.
    report = check(graph, sampled.save(tmp_path / "untold"), status=3)
    reasons = {value["reason"] for value in report["values"] if value["verdict"] != "ok"}
    assert len(reasons) == 1 and "sampled_token_ids" in reasons.pop()
    in_order = engine(model, 5, 5, choose=at_random).run([0, 1], [0, 1], [0, 1])
    check(graph, in_order.save(tmp_path / "in_order"), status=0)


def test_stale_rows_of_padding_give_no_finding(model, graph, tmp_path):
    served = engine(model, 3, 4, pad_to=7).run([0, 1], [0, 1])
    for key in "tokens", "positions":
        served.steps[1][key][2:] = served.steps[0][key][2:]
    assert not findings(check(graph, served.save(tmp_path / "untold"), status=3))
    report = check(graph, served.save(tmp_path / "told", without=()), status=0)
    assert report["packing"]["padding"] == 5


def test_a_request_that_started_before_the_capture(model, graph, tmp_path):
    capture = engine(model, 7, 3, 11).run(*BUSY).save(tmp_path, first=1)
    report = check(graph, capture, status=3)
    assert [each["request"] for each in report["packing"]["requests"]] == [1, 2]
    (omission,) = (each for each in report["omissions"] if each["name"] == "request 0")
    assert "it starts at position 7, in row 0 of step 1" in omission["reason"]
    assert "none of its requests starts" in refusal("check", graph, capture, "--step", "4")


def test_inputs_choose_a_request(model, graph, tmp_path):
    served = engine(model, 7, 3, 11).run(*BUSY)
    capture, inputs = served.save(tmp_path / "run"), tmp_path / "inputs.safetensors"
    save_file({"input_ids": torch.tensor(served.prompts[1:2])}, inputs)
    report = check(graph, capture, "--inputs", inputs, status=0)
    assert {value["request"] for value in report["values"]} == {1}
    save_file({"input_ids": torch.tensor(served.prompts[1:2]).flip(1)}, inputs)
    assert "no request in" in refusal("check", graph, capture, "--inputs", inputs)


def test_ranks_that_serve_different_requests_are_refused(model, graph, tmp_path):
    for rank, length in enumerate((4, 6)):
        engine(model, length, 3).run([0, 1], [0, 1]).save(tmp_path / f"rank{rank}")
    assert "its ranks serve different requests" in refusal("check", graph, tmp_path)


@pytest.mark.parametrize("key", ["positions", "t0"])
def test_positions_that_the_graph_computes_are_no_requests(tmp_path, key):
    text = "input %ids: i64[6] weight %n: i64[] = 3 %positions = onnx.Mod(%ids, %n)"
    path = write_graph(tmp_path, f"{text} output %positions")
    save_file({"ids": torch.arange(6), key: torch.arange(6) % 3}, tmp_path / "run.safetensors")
    assert "packed" not in irlens("check", path, tmp_path / "run.safetensors").stdout
