"""Every folder that irlens writes is replaced whole or not at all, and costs the user no file."""

import contextlib
import fcntl
import itertools
import os
import resource
import shutil
import signal
import subprocess
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import IRLENS, irlens, listing, refusal
from library import Library, Refused

import irlens as package
from irlens import dumps, endings
from irlens.folder import CaptureFolder

SIZES = SMALL, LARGE = 40, 30_000
SHIM = IRLENS.parent / "tests/mishaps/libmishaps.so"
NEVER_CAME = 99


@pytest.fixture(autouse=True)
def two_models(tmp_path, monkeypatch):
    """Each has a weight that a pass can fold, and a capture with a finding."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("irlens.output_folder.LOCK_PATIENCE", 0)
    for n in SIZES:
        x = np.random.default_rng(n).standard_normal(n, "f4")
        model = onnx.parser.parse_model(
            f'<ir_version: 9, opset_import: ["": 18]> g (float[{n}] x) => (float[{n}] y)'
            "{ k = Neg(w)  y = Add(x, k) }"
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(x[::-1], "w"))
        onnx.save(model, f"{n}.onnx")
        np.savez(f"{n}.npz", x=x, y=x)
        np.savez(f"{n}-other.npz", x=-x[::-1], y=x)
        for step in range(2 if n == SMALL else 3):
            Path(f"{n}-steps/{step}").mkdir(parents=True)
            np.save(f"{n}-steps/{step}/x.npy", x)


# Each of these writes the folder `out` for a size, and returns what it complained of.


def program(command):
    def write(n, **options):
        return irlens(*command.replace("N", str(n)).split(), status=None, **options).stderr

    write.command = command
    return write


def python_capture(n):
    try:
        with CaptureFolder("out", {}) as folder:
            for step in sorted(Path(f"{n}-steps").iterdir()):
                folder.step().add("x", np.load(step / "x.npy"))
    except package.CaptureError as error:
        return str(error)
    return ""


def library_capture(n):
    with contextlib.closing(Library()) as library:
        capture = None
        try:
            capture = library.open("out")
            for step in sorted(Path(f"{n}-steps").iterdir()):
                library.add(capture, "x", "f32", (n,), np.load(step / "x.npy").tobytes())
                with contextlib.suppress(Refused):
                    library.call("capture_end_step", capture)
            library.call("capture_close", capture)
        except Refused as error:
            return str(error)
    return ""


def python_dumps(n):
    dumps._runs.clear()  # as in a new process
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        package.dump_graph(onnx.load(f"{n}.onnx"), f"size{n}", folder="out")
    endings.end_all()
    return " ".join(str(w.message) for w in caught if w.category is package.CaptureWarning)


PROGRAMS = {
    "case": program("extract N.onnx y --capture N.npz -o out"),
    "results": program("run N.onnx --inputs N-steps --all -o out"),
    "heatmaps": program("compare N.npz N-other.npz --save-heatmaps out"),
    "dumps": program("opt N.onnx --passes fold-constants,dce --dump-dir out"),
}
WRITERS = [*PROGRAMS.items(), ("capture", python_capture), ("capture", library_capture)]
WRITERS += [("dumps", python_dumps)]
EVERY_WRITER = pytest.mark.parametrize(
    "kind, write", WRITERS, ids=[*PROGRAMS, "python", "library", "dump_graph"]
)


def contents(folder="out"):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def visible():
    return {name: content for name, content in contents().items() if not name.startswith(".")}


@EVERY_WRITER
def test_an_earlier_run_goes_and_an_added_file_stays(kind, write):
    assert write(SMALL) == ""
    alone = set(contents())
    shutil.rmtree("out")
    assert write(LARGE) == ""
    Path("out/notes.txt").write_text("mine")
    os.rename("out", "original")
    shutil.copytree("original", "out", copy_function=shutil.copyfile)  # with other times
    assert write(SMALL) == ""
    assert set(contents()) == alone | {"notes.txt"} and all(map(os.listdir, Path("out").glob("*/")))


@EVERY_WRITER
def test_no_edited_file_is_replaced(kind, write):
    write(SMALL)
    for name, content in visible().items():
        Path("out", name).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        before = contents()
        assert f"{name} is in the way: it has been edited" in write(LARGE)
        assert contents() == before
        Path("out", name).write_bytes(content)


@pytest.mark.parametrize("write", [python_capture, library_capture])
def test_python_and_c_read_each_others_ledgers(write):
    np.save(f"{LARGE}-steps/0/x.npy", np.zeros(1 << 19, "f4"))  # which has its time noted
    python_capture(LARGE)
    with open("out/0/000.safetensors", "r+b") as shard:
        shard.seek(1 << 20)
        shard.write(b"mine")
    os.utime("out/0/000.safetensors", (1, 1))
    assert "has been edited" in write(SMALL)
    os.remove("out/0/000.safetensors")
    assert library_capture(SMALL) == write(SMALL) == ""


@pytest.mark.parametrize("write", [python_capture, library_capture])
def test_a_ledger_reaches_nothing_outside_its_folder(write):
    write(SMALL)
    crc, size, *_ = Path("out/.irlens-capture").read_text().split()
    mine = shutil.copy("out/0/000.safetensors", "mine")
    os.symlink("..", "out/link")
    with open("out/.irlens-capture", "a") as ledger:
        for name in "../mine", "link/mine", "0/../../mine", os.path.abspath(mine):
            ledger.write(f"{crc} {size} 0 {name}\n")
    assert write(SMALL) == "" and os.path.exists(mine)


@pytest.mark.parametrize("write", [python_capture, library_capture])
def test_what_a_killed_capture_left_is_cleared(write):
    for left in "7/.000.safetensors.12.irlens-partial", "8/.irlens-12-0.tmp":
        Path("out", left).parent.mkdir(parents=True)
        Path("out", left).touch()
    assert write(SMALL) == "" and listing("out") == ["0", "1"]


@contextlib.contextmanager
def small_disk():
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@EVERY_WRITER
def test_a_full_disk_leaves_the_earlier_run(kind, write):
    write(SMALL)
    before = contents()
    with small_disk():
        complaint = write(LARGE)
    assert "File too large" in complaint and contents() == before


@pytest.mark.parametrize("kind, write", WRITERS[-3:])
def test_a_second_writer_is_turned_away(kind, write):
    write(SMALL)
    before = contents()
    with open(f"out/.irlens-{kind}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another run is writing" in write(LARGE)
        os.remove(lock.name)
    assert contents() == before


def test_dumps_never_go_into_another_runs_folder():
    model = onnx.load(f"{SMALL}.onnx")
    package.dump_graph(model, "mine", folder="out")
    PROGRAMS["dumps"](LARGE)
    before = contents()
    with pytest.warns(match="another run has taken"):
        assert package.dump_graph(model, "more", folder="out") is None
    assert contents() == before


def test_writers_that_race_leave_the_files_of_one():
    commands = [[IRLENS, "opt", f"{n}.onnx", "-o", "m.irl", "--quiet"] for n in SIZES]
    commands += [[IRLENS, "run", f"{n}.onnx", "--all", "-o", "out", "--quiet"] for n in SIZES]
    for _ in range(3):
        assert {job.wait() for job in list(map(subprocess.Popen, commands * 2))} <= {0, 2}
        irlens("run", "m.irl", "-o", "y.npz")
        assert len({onnx.load_tensor(path).dims[0] for path in Path("out").glob("*.pb")}) == 1


def with_mishap(command, n, mishap):
    environment = os.environ | {"LD_PRELOAD": str(SHIM), "MISHAP": mishap}
    arguments = command.replace("N", str(n)).split()
    return subprocess.run([IRLENS, *arguments], env=environment, capture_output=True).returncode


@pytest.mark.long  # the sanitizers cannot be preloaded over
@pytest.mark.parametrize("mishap", ["disk", "rename", int(signal.SIGTERM), int(signal.SIGKILL)])
@pytest.mark.parametrize(
    "command", [*(write.command for write in PROGRAMS.values()), "opt N.onnx -o out/m.irl"]
)
def test_at_whatever_moment_a_run_stops_the_folder_is_old_or_new(command, mishap):
    os.mkdir("out")
    program(command)(LARGE)
    new = visible()
    program(command)(SMALL)
    old = visible()
    for moment in itertools.count(1):
        status = with_mishap(command, LARGE, f"{mishap} {moment}")
        if status == NEVER_CAME:
            break
        assert visible() == old, moment
    assert moment > 1 and visible() == new != old


def test_a_pipeline_that_was_killed_is_incomplete():
    passes = "--passes", "cse,exec{cmd=kill -9 $PPID # {in}}"
    for reason in "was stopped before its end", "a later run":
        subprocess.run([IRLENS, "opt", f"{SMALL}.onnx", *passes, "--dump-dir", "out"])
        assert reason in irlens("diff", "out", status=3).stdout
        irlens("opt", f"{SMALL}.onnx", "--passes", "cse", "--dump-dir", "out")
        irlens("diff", "out")


def test_the_edited_weights_of_a_text_are_not_replaced():
    irlens("opt", f"{SMALL}.onnx", "-o", "m.irl")
    weights = Path("m.irl.safetensors")
    weights.write_bytes(edited := weights.read_bytes()[:-4] + b"mine")
    assert "holds something else" in refusal("opt", f"{LARGE}.onnx", "-o", "m.irl")
    assert weights.read_bytes() == edited


def test_a_file_that_the_new_run_reads_stays():
    irlens("run", f"{SMALL}.onnx", "--inputs-only", "-o", "out")
    edited = onnx.numpy_helper.from_array(np.ones(SMALL, "f4"), "x").SerializeToString()
    Path("out/input_0.pb").write_bytes(edited)
    for _ in range(2):
        irlens("run", f"{SMALL}.onnx", "--inputs", "out", "-o", "out")
    assert Path("out/input_0.pb").read_bytes() == edited


def test_a_folder_has_more_files_than_a_process_has_mappings_or_descriptors():
    count = int(Path("/proc/sys/vm/max_map_count").read_text()) + 100
    if count > 70_000:
        pytest.skip("this system allows too many mappings to run out of")
    os.mkdir("many")
    for i in range(count):
        if i % 1000 == 0:  # links are quick to make, and a file may have only so many
            Path("one").unlink(missing_ok=True)
            Path("one").write_bytes(np.float32(1).tobytes())
        os.link("one", f"many/t{i}.bin")
    few = resource.RLIMIT_NOFILE, (64, 64)
    done = irlens(
        "show", "many", "--dtype=f32", "--quiet", preexec_fn=lambda: resource.setrlimit(*few)
    )
    assert f"{count:,} tensors" in done.stdout
