"""Memory runs out, the disk fills, a pipe closes, a signal comes: the end is clean."""

import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
from typing import NamedTuple

import pytest
from graphs import EXAMPLE, EXAMPLE_CAPTURE
from harness import EFFORT, IRLENS

SHIM = IRLENS.parent / "tests/mishaps/libmishaps.so"  # its source says what it can do
NEVER_CAME = 99

pytestmark = pytest.mark.long  # the sanitizers bring their own allocator, and need their own room

WRITERS = [
    "dump model.onnx -o new.irl",
    "opt model.onnx -o new.onnx",
    "opt folds.irl -o new.irl",
    "run model.onnx --inputs x.npy --all -o new.safetensors",
    "run model.onnx --inputs x.npy -o new.npz",
    "run model.onnx --inputs polygraphy.json -o new.json",
    "run model.onnx --inputs polygraphy.json --all -o new/steps",
    "check model.onnx wrong.safetensors --format html -o new.html",
    "compare wrong.safetensors capture.safetensors --save-heatmaps new/heat -o new.txt",
    "diff model.onnx dumps/002_dce.irl --numeric --inputs x.npy --format json -o new.json",
    "extract model.onnx q --capture wrong.safetensors --minimize -o new/case",
    "extract model.pt2 linear --inputs x.npy -o new",
    "lint model.pt2 --format json -o new.json",
    "quant deflated.npz --to f16 --save-dequantised new.safetensors -o new.txt",
    "show tensors.pt -o new.txt",
]
READERS = [
    "check model.pt2 fx.safetensors --drift --format junit",
    "check model.onnx wrong.safetensors --format json",
    "compare golden.json reference.json --logits",
    "compare renamed.npz ordered --map names.json",
    "diff dumps --numeric --inputs x.npy",
    "dump autodeploy.txt --fold",
    "opt model.onnx --verify --inputs x.npy",
]
# Folding gives this a weight that goes to a file beside the text.
FOLDS = """irlens 1 onnx opset onnx 20 graph g {
    %r = onnx.Range(i64[] 0, i64[] 99, i64[] 1) output %r }"""


class Outcome(NamedTuple):
    status: int
    output: bytes
    errors: str
    files: dict


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.fixture
def attempt(samples, tmp_path):
    """Runs a command among the samples, and takes away what it added."""
    folder = shutil.copytree(samples, tmp_path / "work")
    (folder / "folds.irl").write_text(FOLDS)

    def run(command, mishap=None, limit=None, stdout=subprocess.PIPE, keep=False):
        before = set(folder.iterdir())
        done = subprocess.run(
            [IRLENS, *command.split(), "--threads=2", "--device=cpu"],
            cwd=folder,
            env=os.environ | ({"LD_PRELOAD": str(SHIM), "MISHAP": mishap} if mishap else {}),
            preexec_fn=limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1]))),
            stdout=stdout,
            stderr=subprocess.PIPE,
            timeout=60,
        )
        files = {}
        for path in set(folder.iterdir()) - before:
            files[path.name] = contents(path) if path.is_dir() else path.read_bytes()
            if not keep:
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
        return Outcome(done.returncode, done.stdout, done.stderr.decode(), files)

    run.folder = folder
    return run


def at_every_moment(attempt, command, kind):
    outcomes = (attempt(command, f"{kind} {moment}") for moment in itertools.count(1))
    found = list(itertools.takewhile(lambda outcome: outcome.status != NEVER_CAME, outcomes))
    assert found
    return found


def assert_refused(outcome, cause):
    assert (outcome.status, outcome.files) == (2, {}), outcome.errors
    last = outcome.errors.splitlines()[-1]
    assert last.startswith("irlens: error: ") and cause in last


def allocations_of(attempt, command):
    """To within a factor of two."""
    counts = (2**power for power in itertools.count(4))
    return next(n for n in counts if attempt(command, f"memory {n}").status == NEVER_CAME)


@pytest.mark.parametrize("command", WRITERS + READERS)
def test_a_failed_allocation_is_an_error_or_changes_nothing(attempt, command):
    usual, most, refusals = attempt(command), allocations_of(attempt, command), 0
    assert usual.status in (0, 1), usual.errors
    for moment in random.Random(0).sample(range(1, most), min(most - 1, 16 * EFFORT)):
        outcome = attempt(command, f"memory {moment}")
        if outcome != usual and outcome.status != NEVER_CAME:
            assert_refused(outcome, "memory")
            refusals += 1
    assert refusals


def test_a_thread_that_cannot_start_is_done_without(attempt):
    command = f"check {EXAMPLE} {EXAMPLE_CAPTURE}"
    assert attempt(command, "thread 1") == attempt(command)


def test_in_ever_more_address_space(attempt):
    """From where the system can load the program, to where that has enough."""
    command = f"check {EXAMPLE} {EXAMPLE_CAPTURE} --format html -o new.html"
    usual, refusals = attempt(command), 0
    for size in range(2 << 20, 200 << 20, (256 << 10) // EFFORT):
        limit = resource.RLIMIT_AS, size
        if attempt("--version", limit=(limit[0], size - (64 << 10))).status != 0:
            continue
        outcome = attempt(command, limit=limit)
        if outcome == usual:
            break
        assert_refused(outcome, "memory")
        refusals += 1
    assert refusals and outcome == usual


@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk_leaves_nothing(attempt, command):
    assert_refused(attempt(command, limit=(resource.RLIMIT_FSIZE, 40)), "File too large")
    for outcome in at_every_moment(attempt, command, "disk"):
        assert_refused(outcome, "No space left")


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_write_leaves_nothing(attempt, command, number):
    usual = attempt(command)
    finishes = command.startswith("check") and number == signal.SIGINT
    for outcome in at_every_moment(attempt, command, int(number)):
        assert outcome.status == -number
        assert outcome.files == {} or (finishes and outcome.files == usual.files)


@pytest.mark.parametrize("command", WRITERS[:5])
def test_a_full_disk_spares_what_was_there(attempt, command):
    attempt(command, keep=True)
    (attempt.folder / "folds.irl").write_text(FOLDS.replace("99", "98"))
    before = contents(attempt.folder)
    for moment in itertools.count(1):
        if attempt(command, f"disk {moment}").status == NEVER_CAME:
            break
        assert contents(attempt.folder) == before


@pytest.mark.parametrize("kind, status", [("disk", 0), (int(signal.SIGTERM), -signal.SIGTERM)])
def test_the_dumps_that_were_finished_stay(attempt, kind, status):
    command = "opt model.onnx --passes inline,dce --dump-dir new"
    usual, outcomes = attempt(command).files["new"], at_every_moment(attempt, command, kind)
    for outcome in outcomes:
        dumps = {name: x for name, x in outcome.files["new"].items() if name != "index.json"}
        assert outcome.status == status and dumps.items() <= usual.items()
    assert len(dumps) == 3


@pytest.mark.parametrize("command", [*READERS, "list ops", "dump --help", WRITERS[10]])
def test_standard_output_that_is_closed_or_full(attempt, command):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed, open("/dev/full", "wb") as full:
        assert_refused(attempt(command, stdout=closed), "standard output: Broken pipe")
        assert_refused(attempt(command, stdout=full), "standard output: No space left")


@pytest.mark.parametrize("moment, name", [(1, "model.onnx"), (2, "capture.safetensors")])
def test_an_input_that_is_cut_short_while_it_is_read(attempt, moment, name):
    outcome = attempt("check model.onnx capture.safetensors -o new.txt", f"cut {moment}")
    assert_refused(outcome, f"{name}: it was cut short")


def test_a_command_of_the_users_is_stopped_without_a_trace(attempt, monkeypatch, tmp_path):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    command = "exec{cmd=cp {in} {out}; kill $PPID}"
    done = subprocess.run([IRLENS, "opt", "model.onnx", "--passes", command], cwd=attempt.folder)
    assert done.returncode == -signal.SIGTERM and contents(tmp_path / "temporary") == {}
