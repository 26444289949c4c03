"""Which operands a custom operator writes: known in our own dumps, and in doubt in a .pt2."""

import json

import pytest
import torch
from harness import check, irlens, verdicts
from torch_cases import Module, capture, copies, round_trip, save

import irlens as package


@torch.library.custom_op("irlens_writes::attend", mutates_args=["cache"])
def attend(k: torch.Tensor, cache: torch.Tensor) -> torch.Tensor:
    cache[0] = k
    return cache.sum(0)


@torch.library.custom_op("irlens_writes::append", mutates_args=["cache"])
def append(k: torch.Tensor, cache: torch.Tensor) -> None:
    cache[0] = k


@torch.library.custom_op("irlens_writes::peek_", mutates_args=())
def peek_(cache: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
    return cache.sum(0) + k


attend.register_fake(lambda k, cache: torch.empty_like(k))
peek_.register_fake(lambda cache, k: torch.empty_like(k))

INPUTS = torch.arange(4.0) + 1, torch.ones(3, 4)


def exported(function, path):
    program = torch.export.export(Module(lambda _, k, cache: function(k, cache)), copies(INPUTS))
    torch.export.save(program, path)
    return program


def pytorch_agrees(a, b):
    """On what they return, and on what they leave in their operands."""
    seen = [(*function(*(given := copies(INPUTS))), *given) for function in (a, b)]
    return all(map(torch.equal, *seen))


# Two orders of the same calls, and the operator between them.
PAIRS = {
    "a read of what is written": (
        lambda k, cache: (attend(k, cache), cache * 2),
        lambda k, cache: (cache * 2, attend(k, cache))[::-1],
        "attend",
    ),
    "a read of what is not": (
        lambda k, cache: (append(k, cache), k * 2)[1:],
        lambda k, cache: (k * 2, append(k, cache))[:1],
        "append",
    ),
    "through a view": (
        lambda k, cache: (append(k, cache[1:]), cache[1] * 2)[1:],
        lambda k, cache: (cache[1] * 2, append(k, cache[1:]))[:1],
        "append",
    ),
    "only the caller sees it": (
        lambda k, cache: (attend(k, cache),),
        lambda k, cache: (attend(k, cache.clone()),),
        "attend",
    ),
    "a name that misleads": (
        lambda k, cache: (peek_(cache, k), cache * 2),
        lambda k, cache: (cache * 2, peek_(cache, k))[::-1],
        "peek_",
    ),
}


@pytest.mark.parametrize("case", PAIRS)
def test_a_reordering_is_judged_only_where_the_schema_is_known(case, tmp_path, monkeypatch):
    *functions, op = PAIRS[case]
    paths = tmp_path / "a.pt2", tmp_path / "b.pt2"
    monkeypatch.setenv("IRLENS_DUMP_DIR", str(tmp_path / "dumps"))
    for function, path in zip(functions, paths, strict=True):
        package.dump_graph(exported(function, path), path.stem)
    assert f"irlens_writes.{op}" in irlens("diff", *paths, "--numeric", status=3).stdout
    irlens("diff", *paths, status=1)
    (tmp_path / "a.irl").write_text(round_trip(paths[0], tmp_path))
    irlens("diff", tmp_path / "a.irl", paths[1], "--numeric", status=3)
    irlens("diff", tmp_path / "a.irl", paths[0], "--numeric")

    dumps = sorted((tmp_path / "dumps").glob("[0-9]*.json"))
    status = irlens("diff", *dumps, "--numeric", status=None).returncode
    is_one_sided = "caller" in case  # an output that only one has may be left unchecked
    assert status in ((0,) if pytorch_agrees(*functions) else (1, 3) if is_one_sided else (1,))


def test_a_difference_that_no_write_explains_is_found(tmp_path):
    exported(lambda k, cache: (attend(k, cache), k * 2), tmp_path / "a.pt2")
    exported(lambda k, cache: (k * 3, attend(k, cache))[::-1], tmp_path / "b.pt2")
    irlens("diff", tmp_path / "a.pt2", tmp_path / "b.pt2", "--numeric", status=1)


def test_a_functional_program_leaves_no_doubt(tmp_path):
    paths = tmp_path / "a.pt2", tmp_path / "b.pt2"
    for function, path in zip(PAIRS["a name that misleads"], paths, strict=False):
        torch.export.save(exported(function, path).run_decompositions(), path)
    irlens("diff", *paths)


@pytest.mark.parametrize("passes", ["cse", "dce", "simplify"])
def test_a_pass_keeps_both_reads_and_the_write_between(passes, tmp_path):
    exported(lambda k, cache: (cache * 2, attend(k, cache), cache * 2)[::2], tmp_path / "a.pt2")
    text = irlens("opt", tmp_path / "a.pt2", "--passes", passes).stdout
    assert text.count("aten.mul") == 2 and "irlens_writes.attend" in text


def test_a_healthy_capture_has_no_finding_whatever_was_written(tmp_path):
    def forward(k, cache):
        k, cache = k.exp(), cache.sin()
        return (attend(k, cache) + k).tanh(), (cache * 2).cos()

    values = capture(exported(forward, model := tmp_path / "m.pt2"), INPUTS)
    found = verdicts(check(model, save(values, tmp_path / "healthy.safetensors"), status=3))
    assert set(found.values()) == {"unchecked"} and "mul" in found and "cos" not in found
    values["cos"] += 0.01
    assert (
        verdicts(check(model, save(values, tmp_path / "c.safetensors"), status=1))["cos"] == "wrong"
    )


def test_a_reader_that_fits_the_unwritten_operand_is_checked(tmp_path):
    program = exported(lambda k, cache: peek_(cache, k) + k, model := tmp_path / "m.pt2")
    report = check(model, save(capture(program, INPUTS), tmp_path / "c.safetensors"), status=3)
    assert verdicts(report) == {"peek_": "unchecked"} and "add" in report["values"]


def test_an_engine_that_ignores_the_write_does_not_pass(tmp_path):
    exported(lambda k, cache: (append(k, cache), cache * 2)[1], model := tmp_path / "m.pt2")
    stale = {"inputs_0": INPUTS[0], "inputs_1": INPUTS[1], "mul": INPUTS[1] * 2}
    report = check(model, save(stale, tmp_path / "c.safetensors"), status=3)
    assert "irlens_writes.append" in json.dumps(report)
