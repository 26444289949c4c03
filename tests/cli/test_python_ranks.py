"""`irlens.capture` and `irlens.save` on several ranks: real ones over gloo, and one process that
plays each in turn."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import two_ranks
from harness import irlens, listing, refusal
from safetensors import safe_open
from safetensors.torch import load_file
from two_ranks import TOKENS, Model

import irlens as package
from irlens import endings, saving

RANKS = (0, 1)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The folder of two_ranks.py's captures, with the whole model's graph."""
    folder = tmp_path_factory.mktemp("job")
    settings = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, two_ranks.__file__]
    subprocess.run(command, cwd=folder, env=settings, check=True, timeout=300)
    torch.export.save(torch.export.export(Model(), (TOKENS,)), folder / "model.pt2")
    return folder


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def seen_by_ranks(job):
    return [json.loads((job / f"rank{rank}.json").read_text()) for rank in RANKS]


def test_ranks_call_the_collectives_that_they_would_have_and_fail_only_afterwards(job):
    first, second = seen_by_ranks(job)
    assert first["tensor"]["plain"] == two_ranks.LAYERS
    for run in *first.values(), *second.values():
        assert run["captured"] == run["plain"]
    assert not any(run["error"] for run in first.values())
    assert [name for name, run in second.items() if run["error"]] == ["blocked", "full"]
    assert "000.safetensors is in the way" in second["blocked"]["error"]
    assert "No space left" in second["full"]["error"]
    assert (job / "blocked/rank1/000.safetensors").read_text() == "mine"
    assert [name for name, run in first.items() if run["warnings"]] == ["tensor"]
    assert "no undisturbed run" in first["tensor"]["warnings"][0]


def test_each_rank_holds_its_own_part(job):
    def parts(name, key, shard="000"):
        return [load_file(job / name / f"rank{r}/{shard}.safetensors")[key] for r in RANKS]

    model, close = Model(), torch.testing.assert_close
    layer, x = model.layers[0], model.embed(TOKENS)
    up = layer.up(layer.norm(x))
    down, logits = layer.down(layer.act(up)), model(TOKENS)
    for name in "tensor", "sequence":
        close(torch.cat(parts(name, "layers.0.up:output"), -1), up)
    close(parts("tensor", "layers.0.down:output"), [down, down])
    close(sum(parts("sequence", "layers.0.down:output")), down)
    close(torch.cat(parts("sequence", "layers.0.norm:output"), 1), layer.norm(x))
    close(parts("sequence", ":output"), [logits, logits])
    close(parts("stages", "layers.1:output"), [model.layers[:2](x), model.layers(x)])
    close(parts("saved", "y"), [logits, logits])
    assert parts("saved", "after", "001") == [0, 1]  # when the process group was gone
    stated = safe_open(job / "tensor/rank1/000.safetensors", "pt").metadata()
    assert (stated["rank"], stated["world_size"]) == ("1", "2")
    irlens("check", job / "model.pt2", job / "replicas/rank1")


def test_a_rank_that_missed_the_latest_run_cannot_pass(job):
    assert "rank1: it is of another run than" in refusal("check", job / "model.pt2", job / "stale")
    done = irlens("check", job / "model.pt2", job / "full", status=None)
    assert done.returncode and "rank 1 is missing" in done.stdout


def play(world_size, calls=1, fails=False):
    """Each rank in turn, the last first."""
    model = Model()
    for rank in reversed(range(world_size)):
        with package.capture(model, "run", rank=rank, world_size=world_size, rerun=False):
            for _ in range(calls):
                model(TOKENS)
            if fails:
                raise KeyError


def shards():
    return sorted(str(path.relative_to("run")) for path in Path("run").rglob("*.safetensors"))


def shards_of(world_size):
    return [f"rank{rank}/000.safetensors" for rank in range(world_size)]


def test_a_run_replaces_one_of_any_other_size():
    play(3, calls=2)
    Path("run/rank1/notes.txt").write_text("mine")
    play(2)
    assert shards() == shards_of(2)
    assert not Path("run/rank2").exists()
    play(1)
    assert shards() == ["000.safetensors"]
    assert os.listdir("run/rank1") == ["notes.txt"]
    play(2)
    assert shards() == shards_of(2)


def test_a_run_that_fails_or_meets_an_edited_file_leaves_the_earlier_ranks():
    play(2)
    before = [listing(Path(f"run/rank{rank}")) for rank in RANKS]
    with pytest.raises(KeyError):
        play(1, fails=True)
    assert [listing(Path(f"run/rank{rank}")) for rank in RANKS] == before
    with Path("run/rank1/000.safetensors").open("ab") as file:
        file.write(b"mine")
    with pytest.raises(package.CaptureError, match=r"rank1/000.safetensors .* has been edited"):
        play(1)
    assert set(shards_of(2)) <= set(shards())


def test_a_folder_may_be_named_for_its_rank():
    package.save("x", TOKENS, "run/rank1", rank=1, world_size=2)
    package.save("x", TOKENS, "run/rank5")  # which is no rank of a run, and so is never replaced
    package.save("x", TOKENS, "run", rank=0, world_size=2)
    assert shards() == [*shards_of(2), "rank5/000.safetensors"]
    with pytest.raises(package.CaptureError, match="there is no rank 2"):
        package.save("x", TOKENS, "run", rank=2, world_size=2)


def test_saves_go_to_the_launchers_rank_and_keep_the_earlier_run_until_they_end(monkeypatch):
    play(3)
    saving.SAVES_BY_FOLDER.clear()  # as in a new process
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in RANKS:
        monkeypatch.setenv("RANK", str(rank))
        package.save("x", TOKENS, "run")
    assert [name for name in shards() if ".old" not in name] == shards_of(2)
    assert ".irlens-capture.old/rank2/000.safetensors" in shards()
    with pytest.warns(package.CaptureWarning, match="'z' cannot be saved"):
        package.save("z", torch.empty(1, device="meta"), "other")
    for rank in RANKS:
        endings.end_now(("capture", Path(f"run/rank{rank}").resolve()))
    assert shards() == shards_of(2)
