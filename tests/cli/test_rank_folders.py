"""A capture of several ranks is one set of tensors for each step."""

import json

import numpy as np
import pytest
from graphs import write_graph
from harness import irlens, refusal
from safetensors.numpy import save_file


def save(path, value=0, keys="ba", **metadata):
    path.parent.mkdir(parents=True, exist_ok=True)
    tensors = {key: np.full(2, value, np.float32) for key in keys}
    save_file(tensors, path, {"order": json.dumps(list(keys))} | metadata)


def shown(path, *flags, status=0):
    return json.loads(irlens("show", path, "--format=json", *flags, status=status).stdout)


def held(path, *flags, status=0):
    tensors = shown(path, *flags, status=status)["tensors"]
    return [(t.get("step"), t["name"], t["max"]) for t in tensors]


def left_out(path, *flags):
    return irlens("show", path, *flags, status=3).stdout


@pytest.mark.parametrize(
    "name",
    [
        "rank{}/000.safetensors",
        "rank_{}/x.safetensors",
        "Rank-{:02}/0.safetensors",
        "tp{}/0/000.safetensors",
        "tp_rank_{}.safetensors",
        "rank{}.safetensors",
    ],
)
def test_ranks_follow_one_another_each_in_its_own_order(name, tmp_path):
    orders = ["ba", "ab"] * 6
    for rank, keys in enumerate(orders):
        save(tmp_path / name.format(rank), rank, keys)
    assert held(tmp_path) == [
        (None, f"rank{rank}/{key}", rank) for rank, keys in enumerate(orders) for key in keys
    ]


@pytest.mark.parametrize(
    "name",
    [
        "rank{rank}/{step}.safetensors",
        "rank{rank}/{step}/000.safetensors",
        "{step}/rank{rank}.safetensors",
        "{step}/rank{rank}/000.safetensors",
    ],
)
def test_steps_are_joined_by_their_numbers(name, tmp_path):
    expected = []
    for step in 2, 3, 10:
        for rank in 0, 1:
            save(tmp_path / name.format(rank=rank, step=step), 2 * step + rank, "a")
            expected.append((step, f"rank{rank}/a", 2 * step + rank))
    assert held(tmp_path) == expected
    assert held(tmp_path, "--step=3") == [(None, "rank0/a", 6), (None, "rank1/a", 7)]


def test_numbered_files_with_other_keys_are_shards(tmp_path):
    save(tmp_path / "0.safetensors", 0, "a")
    save(tmp_path / "1.safetensors", 1, "b")
    assert held(tmp_path) == [(None, "a", 0), (None, "b", 1)]


def test_a_lone_rank_has_no_prefix_unless_there_were_others(tmp_path):
    save(tmp_path / "rank0/000.safetensors", keys="a")
    assert held(tmp_path) == [(None, "a", 0)]
    save(tmp_path / "rank0/000.safetensors", keys="a", rank="0", world_size="3")
    assert held(tmp_path, status=3) == [(None, "rank0/a", 0)]
    assert "its ranks 1 to 2 are missing" in left_out(tmp_path)
    assert held(tmp_path / "rank0") == [(None, "a", 0)]


def test_what_is_missing_is_named(tmp_path):
    for rank in 0, 1, 3:
        save(tmp_path / f"rank{rank}/0.safetensors")
    assert "its rank 2 is missing" in left_out(tmp_path)
    save(tmp_path / "rank2/0.safetensors")
    shown(tmp_path)

    (tmp_path / "rank4").mkdir()
    assert "this rank has no file of tensors" in left_out(tmp_path)
    (tmp_path / "rank4").rmdir()

    for rank in 0, 2, 3:
        save(tmp_path / f"rank{rank}/1.safetensors")
    text = left_out(tmp_path)
    assert "this rank lacks a step" in text and f"{tmp_path}/rank1" in text
    shown(tmp_path, "--step=0")

    np.save(tmp_path / "beside.npy", [1])
    assert "beside.npy" in left_out(tmp_path, "--step=0")


@pytest.mark.parametrize(
    "mark, cause",
    [("open", "killed before its end"), ("fail", "an error stopped it"), ("more", "it is gone")],
)
def test_an_unfinished_rank_is_named(mark, cause, tmp_path):
    for rank, ending in enumerate(["done", mark]):
        save(tmp_path / f"rank{rank}/000.safetensors", **{"irlens.shard": f"{ending} a{rank} 0 0"})
    text = left_out(tmp_path)
    assert cause in text and f"{tmp_path}/rank1" in text


@pytest.mark.parametrize(
    "second, metadata, cause",
    [
        ("rank_0/0.safetensors", {}, "are both rank 0"),
        ("rank1/0.safetensors", {"rank": "0"}, "says that it is rank 0"),
        ("rank1/0.safetensors", {"world_size": "4"}, "it is of a run on 4 ranks"),
        ("rank2/0.safetensors", {}, "which had 2 ranks"),
    ],
)
def test_ranks_of_two_runs_are_refused(second, metadata, cause, tmp_path):
    save(tmp_path / "rank0/0.safetensors", world_size="2")
    save(tmp_path / second, **metadata)
    assert cause in refusal("show", tmp_path)


def test_a_damaged_rank_is_refused_and_a_circle_of_links_ends(tmp_path):
    save(tmp_path / "rank0/0.safetensors")
    (tmp_path / "rank0/rank0").symlink_to(tmp_path)
    assert "rank0/rank0" in left_out(tmp_path)
    (tmp_path / "rank1.safetensors").write_bytes(b"\x40" + bytes(7) + b"{")
    assert "rank1.safetensors: the file is cut short" in refusal("show", tmp_path)


def test_ranks_may_differ_in_their_device_but_not_in_a_setting(tmp_path):
    save(tmp_path / "rank0.safetensors", device="cuda:0", tf32_matmul="false")
    save(tmp_path / "rank1.safetensors", device="cuda:1", tf32_matmul="false")
    shown(tmp_path)
    save(tmp_path / "rank1.safetensors", device="cuda:1", tf32_matmul="true")
    assert '"tf32_matmul" is not that of the ranks before it' in left_out(tmp_path)


def test_the_undisturbed_run_keeps_its_prefix_first(tmp_path):
    for rank in 0, 1:
        save(tmp_path / f"rank{rank}.safetensors", keys=[":state.n", "y", ":undisturbed.y"])
    names = [name for _, name, _ in held(tmp_path)]
    assert names[3:] == ["rank1/:state.n", "rank1/y", ":undisturbed.rank1/y"]


def test_check_finds_the_model_that_the_ranks_name(tmp_path):
    body = "input %x: f32[4] weight %w: f32[1] = [{}] %y = onnx.Mul(%x, %w) output %y"
    model = write_graph(tmp_path, body.format(3))
    digests = irlens("dump", model, "--digests").stdout.strip()
    for rank in 0, 1:
        metadata = {"graph": f"../../{model.name}", "irlens.digests": digests}
        save(tmp_path / f"run/rank{rank}/000.safetensors", 3 * (rank + 1), "y", **metadata)
    np.save(tmp_path / "x.npy", np.float32([1, 1, 2, 2]))
    (tmp_path / "map").write_text("concat(rank0/y, rank1/y, 0) -> y")
    command = "check", tmp_path / "run", "--inputs", tmp_path / "x.npy", "--map", tmp_path / "map"
    irlens(*command)
    write_graph(tmp_path, body.format(4))
    assert "it has been replaced since" in refusal(*command)


def test_a_leading_number_gives_the_order_of_execution(tmp_path):
    names = [
        "0009_norm-0",
        "0010_Qcur-0 (reshaped)",
        "0011_cache_k_l0 (view) (permuted)",
        "10000_a",
    ]
    (tmp_path / "b").mkdir()
    for name in names:
        np.save(tmp_path / "b" / name, np.float32([2]))
    np.savez(tmp_path / "a.npz", **{name: np.float32([1]) for name in reversed(names)})
    report = irlens("compare", tmp_path / "a.npz", tmp_path / "b", "--format=json", status=1)
    assert [pair["name"] for pair in json.loads(report.stdout)["pairs"]] == names
