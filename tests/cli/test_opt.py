"""The passes, and the folder of dumps."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from graphs import EXAMPLE, EXAMPLE_CAPTURE, normal, write_graph, write_tensors
from harness import ROOT, irlens, listing, refusal
from safetensors.numpy import load_file

CASES = sorted(Path(__file__).with_name("passes").glob("*.irl"))
EXACT = "--passes", "fold-constants,dce"  # they compute weights, and change no bit of a result


def outputs_of(model, tmp_path):
    irlens("run", model, "--inputs", EXAMPLE_CAPTURE, "-o", tmp_path / "out.safetensors")
    return load_file(tmp_path / "out.safetensors")


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_a_pass_gives_what_is_written_after_its_input(case, tmp_path):
    given, expected = case.read_text().split("// gives\n")
    (tmp_path / "in.irl").write_text(given)
    passes = given.splitlines()[0].removeprefix("// ")
    assert irlens("opt", tmp_path / "in.irl", "--passes", passes).stdout == expected


def test_every_pass_has_a_case():
    listed = re.findall(r"^[a-z-]+(?=\{|$)", irlens("list", "passes").stdout, re.MULTILINE)
    # What exec gives is up to its command.
    assert sorted(listed) == sorted(["exec", *(case.stem for case in CASES)])


def test_the_manual_has_the_default_pipeline():
    default = irlens("list", "passes").stdout.split("\ndefault: ")[1]
    assert f"    {default}" in (ROOT / "docs/reference/commands.md").read_text()


def test_each_dump_parses_back_and_computes_the_same(tmp_path):
    folder = tmp_path / "new/dumps"
    irlens("opt", EXAMPLE, "--passes", "fold-constants, cse,dce", "--dump-dir", folder)
    index = json.loads((folder / "index.json").read_text())
    files = [dump["file"] for dump in index["dumps"]]
    assert files == ["000_input.irl", "001_fold-constants.irl", "002_cse.irl", "003_dce.irl"]
    assert listing(folder) == [*index["files"], "index.json"]
    assert "h.0.attn.le" in index["dumps"][1]["changed"]
    expected = outputs_of(EXAMPLE, tmp_path)
    for file in files:
        assert irlens("dump", folder / file).stdout == (folder / file).read_text()
        np.testing.assert_equal(outputs_of(folder / file, tmp_path), expected)


def test_without_a_ledger_a_later_run_replaces_only_what_the_index_lists(tmp_path):
    folder = tmp_path / "dumps"
    irlens("opt", EXAMPLE, *EXACT, "--dump-dir", folder, "-o", tmp_path / "final.irl")
    mine = [folder / "007_mine.irl", folder / "001_dce.irl", tmp_path / "000_outside.irl"]
    for path in mine:
        path.write_text("mine")
    index = json.loads((folder / "index.json").read_text())
    index["files"] += ["../000_outside.irl", "000/../../000_outside.irl", str(mine[2])]
    (folder / "index.json").write_text(json.dumps(index))
    (folder / ".irlens-dumps").unlink()

    environment = {**os.environ, "IRLENS_DUMP_DIR": str(folder)}
    done = irlens("opt", EXAMPLE, "--passes", "dce,cse", env=environment)
    assert "001_dce.irl is in the way" in done.stderr and done.stdout.startswith("irlens 1 fx")
    assert listing(folder) == [
        "000_input.irl",
        "001_dce.irl",
        "002_cse.irl",
        "007_mine.irl",
        "index.json",
    ]
    assert all(path.read_text() == "mine" for path in mine)
    # The saved result does not lean on the dumps that have just been removed.
    np.testing.assert_equal(
        outputs_of(tmp_path / "final.irl", tmp_path), outputs_of(EXAMPLE, tmp_path)
    )


def test_a_folder_that_cannot_be_used_is_a_warning(tmp_path):
    (tmp_path / "index.json").write_text("{}")
    for folder in (tmp_path, tmp_path / "index.json/below"):
        done = irlens("opt", EXAMPLE, "--dump-dir", folder)
        assert "warning: no dumps are written" in done.stderr and "dce" in done.stdout
    assert listing(tmp_path) == ["index.json"] and (tmp_path / "index.json").read_text() == "{}"


def test_the_dump_being_read_is_not_removed(tmp_path):
    irlens("opt", EXAMPLE, "--dump-dir", tmp_path)
    before = listing(tmp_path)
    done = irlens("opt", tmp_path / "005_cse.irl", "--passes", "dce", "--dump-dir", tmp_path)
    assert "which the model is read from" in done.stderr and listing(tmp_path) == before


def test_a_text_on_a_pipe_holds_its_computed_weights(tmp_path):
    for flags in ([], ["-o", "/dev/stdout", "--quiet"]):
        (tmp_path / "piped.irl").write_text(irlens("opt", EXAMPLE, *EXACT, *flags).stdout)
        assert "@2" not in (tmp_path / "piped.irl").read_text()
        np.testing.assert_equal(
            outputs_of(tmp_path / "piped.irl", tmp_path), outputs_of(EXAMPLE, tmp_path)
        )


def test_a_text_moved_with_its_weights_still_runs(tmp_path):
    (tmp_path / "a").mkdir()
    irlens("opt", shutil.copy(EXAMPLE, tmp_path / "a"), *EXACT, "-o", tmp_path / "a/small.irl")
    (tmp_path / "a").rename(tmp_path / "b")
    np.testing.assert_equal(
        outputs_of(tmp_path / "b/small.irl", tmp_path), outputs_of(EXAMPLE, tmp_path)
    )

    (tmp_path / "b/model.pt2").unlink()
    irlens("dump", tmp_path / "b/small.irl")
    assert "model.pt2: cannot open" in refusal("check", tmp_path / "b/small.irl", EXAMPLE_CAPTURE)


def negating(folder, weight):
    """A model whose output is minus this weight, which a pass can compute."""
    elements = ", ".join(map(str, weight))
    return write_graph(folder, f"weight %w: f32[32] = [{elements}]  %y = onnx.Neg(%w)  output %y")


def test_computed_weights_replace_no_file_of_another_kind(tmp_path):
    theirs = write_tensors(tmp_path, {"y": normal(32)}, "out.irl.safetensors")
    model = negating(tmp_path, normal(32))
    assert "holds something else" in refusal("opt", model, "-o", tmp_path / "out.irl")
    np.testing.assert_equal(load_file(theirs), {"y": normal(32)})

    irlens("opt", model, "-o", tmp_path / "a.irl")
    kept = shutil.copy(tmp_path / "a.irl", tmp_path / "kept.irl")
    assert "is being read" in refusal("opt", kept, "-o", tmp_path / "a.irl")


def test_a_text_never_gets_another_runs_weights(tmp_path):
    flags = "--dump-dir", tmp_path / "dumps", "-o", tmp_path / "a.irl"
    irlens("opt", negating(tmp_path, normal(32)), *flags)
    shutil.copy(tmp_path / "a.irl", tmp_path / "copied.irl")
    irlens("dump", tmp_path / "dumps/006_dce.irl", "-o", tmp_path / "saved.irl")
    irlens("opt", negating(tmp_path, normal(32) + 1), *flags)
    np.testing.assert_equal(outputs_of(tmp_path / "saved.irl", tmp_path), {"y": -normal(32)})
    assert "has changed since" in refusal("dump", tmp_path / "copied.irl")


@pytest.mark.parametrize(
    "passes, cause",
    [
        ("dce,nope", "no pass 'nope'"),
        ("dce,", "no pass ''"),
        ("dce{limit=1}", "no option 'limit'"),
        ("fold-constants{limit=x}", "must be a count"),
        ("fold-constants{limit=1", "no closing brace"),
        ("exec{cmd=echo {in}", "no closing brace"),
        ("exec{cmd=echo '}", "an open quote"),
    ],
)
def test_a_bad_pipeline_is_refused_before_any_work(passes, cause, tmp_path):
    assert cause in refusal("opt", EXAMPLE, "--passes", passes, "--dump-dir", tmp_path / "d")
    assert listing(tmp_path) == []


def test_printing_millions_of_folded_weights_is_warned_of(tmp_path):
    model = tmp_path / "model.irl"
    model.write_text("irlens 1 fx\ngraph g { %a = aten.arange.default(2000000) output %a }\n")
    command = "opt", model, "--passes", "fold-constants{limit=3000000}"
    assert "2 million computed weights" in irlens(*command).stderr
    assert irlens(*command, "-o", tmp_path / "folded.irl").stderr == ""
