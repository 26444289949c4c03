"""compare: its figures against NumPy's, its pairing, its flags and its reports."""

import json
import re

import numpy as np
import pytest
from harness import irlens, refusal
from safetensors.numpy import save_file

ONE = np.ones(3, "f4")


@pytest.fixture
def files(tmp_path):
    def save(a, b):
        for name, tensors in (("a", a), ("b", b)):
            save_file(tensors if isinstance(tensors, dict) else {"x": tensors}, tmp_path / name)
        return tmp_path / "a", tmp_path / "b"

    return save


def report(*arguments, status):
    return json.loads(irlens("compare", "--format=json", *arguments, status=status).stdout)


def passed(*arguments, status):
    return {pair["name"]: pair["passed"] for pair in report(*arguments, status=status)["pairs"]}


def test_figures_are_numpys_with_any_number_of_threads(files):
    rng = np.random.default_rng(0)
    b = rng.normal(size=(1100, 1001)).astype("f4")
    a = b + (rng.normal(size=b.shape) * np.logspace(-8, -2, 1100)[:, None]).astype("f4")
    paths = files(a, b)
    (pair,) = report(*paths, "--threads=1", status=1)["pairs"]
    assert [pair] == report(*paths, "--threads=3", status=1)["pairs"]
    ulp, a, b = np.spacing(abs(b)), a.astype("f8"), b.astype("f8")
    error, norm = abs(a - b), np.linalg.norm
    expected = {
        "max_abs": error.max(),
        "mean_abs": error.mean(),
        "max_rel": (error / abs(b)).max(),
        "cosine": (a * b).sum() / norm(a) / norm(b),
        "mismatched": (~np.isclose(a, b, 1.3e-6, 1e-5)).sum(),
        "l2": norm(error),
        "snr": 20 * np.log10(norm(b) / norm(error)),
        "psnr": 10 * np.log10(abs(b).max() ** 2 / (error**2).mean()),
        "max_ulps": (error / ulp).max(),
    }
    assert {key: pair[key] for key in expected} == pytest.approx(expected, rel=1e-11)
    for key, errors in (("max_abs_at", error), ("max_rel_at", error / abs(b))):
        at = np.unravel_index(errors.argmax(), b.shape)
        assert pair[key] == {"index": list(at), "a": a[at], "b": b[at]}
    zeros, *bins = pair["histogram"]
    assert zeros["count"] == (error == 0).sum() == b.size - sum(row["count"] for row in bins)
    for row in bins:
        assert row["count"] == ((error > 0) & (error >= row["from"]) & (error < row["to"])).sum()


def test_edges_of_the_number_line(files):
    nan, inf = np.nan, np.inf
    cases = {
        "i64": ([2**62 + 1], [2**62]),
        "u64": ([2**64 - 1], [2**64 - 2]),
        "matching": ([nan, inf, 1], [nan, inf, 1]),
        "nan": ([1, nan], [1.0, 1]),
        "signs": ([inf], [-inf]),
        "huge": ([1e200, 0], [1e200, 1e200]),
        "tiny": ([1e-200, 0], [1e-200, 1e-200]),
        "zeros": ([0.0], [0.0]),
        "one zero": ([1.0], [0.0]),
        "empty": ([], []),
    }
    paths = files(
        *({name: np.array(case[side]) for name, case in cases.items()} for side in (0, 1))
    )
    pairs = {pair["name"]: pair for pair in report(*paths, status=1)["pairs"]}
    assert {name for name in pairs if pairs[name]["passed"]} == {
        "matching",
        "tiny",
        "zeros",
        "empty",
    }
    assert [pairs[name]["max_abs"] for name in ("i64", "u64", "nan", "signs")] == [
        1,
        1,
        "nan",
        "inf",
    ]
    assert pairs["u64"]["max_abs_at"]["a"] == 2**64 - 1
    cosines = [pairs[name]["cosine"] for name in ("huge", "tiny", "zeros", "one zero")]
    assert cosines == pytest.approx([0.5**0.5, 0.5**0.5, 1, 0])
    assert not passed(*paths, "--validate", status=1)["matching"]
    assert not passed(*paths, "--check-error-stat=median", "--atol=inf", status=1)["nan"]


@pytest.mark.parametrize(
    ("like", "statistic"),
    [
        ("irlens", "elemwise"),
        ("irlens", "quantile"),
        ("polygraphy", "elemwise"),
        ("max", "elemwise"),
    ],
)
def test_the_printed_tolerance_passes_and_a_little_less_does_not(files, like, statistic):
    rng = np.random.default_rng(1)
    b = {f"t{i}": rng.integers(1, 9, 4).astype("f4") * 25 for i in range(60)}
    a = {
        name: x + rng.integers(1, 60, 4).astype("f4") / rng.choice([1, 7]).astype("f4")
        for name, x in b.items()
    }
    common = (*files(a, b), "--like", like, "--check-error-stat", statistic)
    text = irlens("compare", *common, "--all", status=1).stdout
    found = re.findall(
        r"failed  (\w+).*?passes with --atol (\S+), or with --rtol (\S+)", text, re.S
    )
    assert len(found) == len(a)
    for place, flag in ((1, "--atol"), (2, "--rtol")):
        irlens("compare", *common, flag, *(f"{row[0]}:{row[place]}" for row in found))
        less = (f"{row[0]}:{float(row[place]) * 0.98}" for row in found)
        assert not any(passed(*common, flag, *less, status=1).values())
    irlens("compare", *common, "--atol", re.search(r"every pair passes with --atol (\S+)", text)[1])


def test_names_pair_whole_and_leftovers_are_no_success(files):
    paths = files({"add_1": ONE, "y": ONE}, {"add_12": ONE, "y": ONE})
    assert report(*paths, status=3)["unpaired"] == ["add_1", "add_12"]
    irlens("compare", *paths, "--allow-partial")
    irlens("compare", *files({"p": ONE, "q": ONE}, {"r": ONE}), "--allow-partial", status=3)
    irlens("compare", *files({"p": ONE}, {"r": ONE}))


def test_a_map_renames_by_list_and_by_pattern(files, tmp_path):
    paths = files(
        {"h.0.mlp": ONE, "h.1.mlp": 2 * ONE, "out": 3 * ONE},
        {"l0/mlp": ONE, "l1/mlp": 2 * ONE, "y:0": 3 * ONE},
    )
    names = tmp_path / "map"
    for text in (
        "\ufeff# note\r\nh.*.* -> l*/*\r\n\r\n out \t y:0",
        '{"h.*.mlp": "l*/mlp", "out": "y:0"}',
    ):
        names.write_bytes(text.encode())
        assert len(passed(*paths, "--map", names, status=0)) == 3
    for text, cause in (
        ("\na b c", "line 2"),
        ("a -> *", "more *"),
        ("#", "no rule"),
        ("a b\na c", "already"),
    ):
        names.write_text(text)
        assert cause in refusal("compare", *paths, "--map", names)


def test_lists_of_values(files):
    a, b = files(
        {"x:0": ONE + 1, "y": ONE + 3, "z": ONE + 3}, dict.fromkeys(["x:0", "y", "z"], ONE)
    )
    expected = {"x:0": True, "y": True, "z": False}
    assert passed("--atol", "2", "y:4", a, b, status=1) == expected
    assert passed(a, b, "--atol", "x:0:1", "y:3", status=1) == expected
    assert passed(a, b, "--fail-fast", status=1) == {"x:0": False}
    assert "'w'" in refusal("compare", a, b, "--atol", "w:1")
    for flag, value in (
        ("--rtol", "-1"),
        ("--atol", "nan"),
        ("--error-quantile", "2"),
        ("--postprocess", "top-x"),
        ("--check-error-stat", "y:most"),
    ):
        assert flag in refusal("compare", "absent", "absent", flag, value)


def test_like_max(files):
    ours, torch = files(np.full((2, 3), 2, "f4"), np.ones((1, 2, 3), "f4"))
    flags = ("--like", "max", "--torch-tensor", torch, "--max-tensor", ours)
    assert passed(*flags, status=0) == {"x": None}
    irlens("compare", *flags, "--rtol", "0.5")
    irlens("compare", *flags, "--rtol", "0.49", status=1)
    assert "the shapes differ" in irlens("compare", ours, torch, "--rtol=1", status=1).stdout
    irlens("compare", ours, torch, "--rtol=0.5", "--allow-reshape", status=1)
    irlens("compare", ours, torch, "--rtol=1", "--allow-reshape")


def test_reports_fit_a_screen_and_keep_names_as_text(files):
    names = [f"\x1b\n```{i}" for i in range(200)]
    paths = files(dict.fromkeys(names, 2 * ONE), dict.fromkeys(names, ONE))
    text = irlens("compare", *paths, status=1).stdout
    assert (
        text.startswith("200 pairs: 200 failed\n") and text.count("\n") < 30 and "\x1b" not in text
    )
    assert irlens("compare", *paths, "--format=markdown", status=1).stdout.count("\n```") == 2


def test_json_keeps_the_last_digit(files):
    for number in (0.1 + 0.2, np.nextafter(1, 2), np.finfo("f8").max, 5e-324):
        (pair,) = report(*files(np.array([number]), np.zeros(1)), "--atol=0", status=1)["pairs"]
        assert pair["max_abs"] == number


def test_indices_do_not_hide_a_nan(files):
    paths = files(np.full(3, np.nan, "f4"), np.array([3, 2, 1], "f4"))
    assert "holds NaN" in irlens("compare", *paths, "--postprocess=top-2", status=1).stdout
    assert passed(*paths, "--postprocess=top-2", status=1) == {"x": False}


def test_an_index_tolerance_that_leaves_nothing_is_no_pass(files):
    flags = (*files(np.array([[1], [2]]), np.array([[7], [8]])), "--compare=indices")
    assert passed(*flags, status=1) == {"x": False}
    assert passed(*flags, "--index-tolerance=1", status=3) == {"x": None}


def save_steps(folder, *steps):
    for step, tensors in enumerate(steps):
        (folder / str(step)).mkdir(parents=True)
        np.savez(folder / str(step) / "all.npz", **tensors)
    return folder


def test_steps_pair_one_by_one(tmp_path):
    same, other = {"x": ONE, "y": ONE}, {"x": ONE, "y": 2 * ONE}
    a, b = save_steps(tmp_path / "a", same, other, same), save_steps(tmp_path / "b", same, same)
    found = report(a, b, status=1)
    rows = [(pair["step"], pair["name"], pair["passed"]) for pair in found["pairs"]]
    assert rows == [(0, "x", True), (0, "y", True), (1, "x", True), (1, "y", False)]
    assert found["unpaired"] == ["x", "y"]
    assert passed(a, b, "--step=0", status=0) == {"x": True, "y": True}
    assert {pair["step"] for pair in report(a, b, "--step=1", status=1)["pairs"]} == {1}
    (b / "1").rename(b / "2")
    assert "only in A: x (step 1), y (step 1)" in irlens("compare", a, b, status=3).stdout
    assert [pair["step"] for pair in report(a, b, status=3)["pairs"]] == [0, 0, 2, 2]


def test_pairs_follow_the_side_that_knows_the_order(tmp_path):
    tensors = dict.fromkeys("xyz", ONE)
    for name, order in (("plain", None), ("zxy", "zxy"), ("yzx", "yzx")):
        save_file(tensors, tmp_path / name, order and {"order": json.dumps(list(order))})
    for a, b, order in (("plain", "zxy", "zxy"), ("zxy", "plain", "zxy"), ("yzx", "zxy", "yzx")):
        assert list(passed(tmp_path / a, tmp_path / b, status=0)) == list(order)


def test_tensors_that_a_folder_hides_leave_it_incomplete(tmp_path):
    steps = save_steps(tmp_path / "a", {"x": ONE})
    (steps / "notes").mkdir()
    assert not irlens("compare", steps, steps).stderr
    for hidden, named in (("notes/y.npy", "notes"), ("0/inner/y.npy", "inner"), ("y.npy", "y.npy")):
        (steps / hidden).parent.mkdir(exist_ok=True)
        np.save(steps / hidden, ONE)
        done = irlens("compare", steps, steps, status=3)
        assert f"{named}: its tensors were not read" in done.stderr
        (steps / hidden).unlink()
