"""libirlens says what the program says, and writes captures that others can read."""

import json
import locale
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from graphs import EXAMPLE, EXAMPLE_CAPTURE, F16, F32, normal, write_graph, write_tensors
from harness import IRLENS, ROOT, STAND_IN, check, irlens, listing, verdicts, with_stand_in
from library import Library, Refused, Report
from rewrites import REWRITES, build

import irlens as package
from irlens.folder import CaptureFolder

pytestmark = pytest.mark.long  # tests/unit/test_api.c runs under the sanitizers

X = normal(8, 64)
SQUARE = "input %x: f32[8,64] %y = onnx.Mul(%x, %x) output %y"


@pytest.fixture
def library():
    library = Library()
    yield library
    library.close()


def report_of_program(*arguments):
    text = irlens(*arguments, "--device=cpu", status=None)
    as_json = irlens(*arguments, "--device=cpu", "--format=json", status=text.returncode)
    return Report(text.returncode, text.stdout, as_json.stdout)


def give(library, options):
    """Sets them, and returns the flags that say the same."""
    flags = []
    for name, value in options.items():
        library.call("set", name, value)
        flags += ["-o" if name == "o" else f"--{name}"] + [value] * (value != "true")
    return flags


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("[!.]*") if path.is_file())


def test_the_version_is_the_programs(library):
    assert irlens("--version").stdout == f"irlens {library.string('version')}\n"


def test_the_example_is_checked_as_the_program_checks_it(library):
    report = library.judge("check", library.load(EXAMPLE), EXAMPLE_CAPTURE)
    assert report == report_of_program("check", EXAMPLE, EXAMPLE_CAPTURE)
    assert report.status == 1 and "wrong  %h.1.act.tanh" in report.text


@pytest.mark.parametrize(
    ("steps", "options", "status"),
    [
        ([{"y": X * X}], {}, 0),
        ([{"y": X * X}, {"y": X + X}, {"y": X * X}], {}, 1),
        ([{"y": (X * X).astype(F16).astype(F32)}], {}, 1),
        ([{"y": (X * X).astype(F16).astype(F32)}], {"precision": "f16"}, 0),
        ([{"y": X * X, "stray": X[0]}], {}, 3),
        ([{"y": X * X, "stray": X[0]}], {"allow-partial": "true"}, 0),
        ([{"stray": X[0]}], {"allow-partial": "true"}, 3),
        ([{"y": X * X + 0.25}], {"atol": "0.5", "drift": "true"}, 0),
        ([{"y": X * X + 0.25}], {"atol": "y:0.1", "rtol": "0"}, 1),
        ([{"y": X * X}, {"y": X + X}], {"step": "0", "quiet": "true"}, 0),
        ([{"y": X * X}], {"map": "my names"}, 3),
        ([{"mine": X + X}], {"precision": "tf32", "map": "my names"}, 1),
    ],
)
def test_options_steps_and_gaps_are_as_in_the_program(
    steps, options, status, library, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my names").write_text("mine -> y\n")
    model = write_graph(tmp_path, SQUARE)
    run = library.record(tmp_path / "run", *({"x": X} | step for step in steps))
    flags = give(library, options)
    report = library.judge("check", library.load(model), run)
    assert report == report_of_program("check", model, run, *flags) and report.status == status
    complaint = irlens("check", model, run, *flags, status=status).stderr
    assert library.string("error", library.context) == complaint[len("irlens: error: ") : -1]


@pytest.mark.parametrize("form", ["markdown", "junit", "html"])
def test_the_text_is_in_the_format_chosen_and_the_json_stays(form, library, tmp_path):
    model = write_graph(tmp_path, SQUARE)
    run = write_tensors(tmp_path, {"x": X, "y": X + X})
    library.call("set", "format", form)
    report = library.judge("check", library.load(model), run)
    assert report.text == irlens("check", model, run, "--format", form, status=1).stdout
    drift = ["--drift"] * (form == "html")  # a page always shows it
    assert report.json == report_of_program("check", model, run, *drift).json


@pytest.mark.parametrize(
    ("command", "operands", "options", "status"),
    [
        ("check", ["model.irl", "bad.safetensors"], {"max-tokens": "300"}, 1),
        ("compare", ["bad.safetensors", "good.safetensors"], {"atol": "1e-3"}, 1),
        ("compare", ["bad.safetensors", "good.safetensors"], {"logits": "true"}, 1),
        ("diff", ["model.irl", "model.irl"], {"numeric": "true", "seed": "3"}, 0),
        ("dump", ["model.irl"], {"format": "dot"}, 0),
        ("extract", ["model.irl", "y"], {"capture": "bad.safetensors", "o": "case"}, 0),
        ("lint", ["model.irl"], {"format": "json"}, 0),
        ("list", ["passes"], {}, 0),
        ("opt", ["model.irl"], {"passes": "dce", "verify": "true"}, 0),
        ("quant", ["good.safetensors"], {"to": "int8,bf16"}, 0),
        ("run", ["model.irl"], {"inputs": "good.safetensors", "o": "out.npz"}, 0),
        ("show", ["good.safetensors"], {"values": "y", "color": "always"}, 0),
    ],
)
def test_each_command_says_what_the_program_says(
    command, operands, options, status, library, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_graph(tmp_path, SQUARE)
    write_tensors(tmp_path, {"x": X, "y": X * X}, "good.safetensors")
    write_tensors(tmp_path, {"x": X, "y": X + X}, "bad.safetensors")
    flags = give(library, options)
    report = library.judge("command", command, *(operands + [None])[:2])
    assert "o" not in options or os.path.exists(options["o"])
    said = irlens(command, *operands, *flags, "--device=cpu", status=status).stdout
    assert said and report == Report(status, said, "")


ON_A_GPU = """
import json, sys
from library import Library
library = Library()
model = library.load(sys.argv[1])
reports = [library.judge("check", model, sys.argv[2])]
library.call("set", "device", "cuda")
reports += [library.judge("check", model, sys.argv[2]) for _ in range(2)]
print(json.dumps([report.text for report in reports]))
"""


@pytest.mark.skipif(not STAND_IN.exists(), reason="this build has no CUDA")
def test_a_gpu_is_used_once_it_is_asked_for(library, tmp_path):
    """In a process of its own, as the stand-in driver is found by the environment at the start."""
    operands = write_graph(tmp_path, SQUARE), write_tensors(tmp_path, {"x": X, "y": X + X})
    scene = with_stand_in() | {"PYTHONPATH": str(ROOT / "tests/cli")}
    printed = subprocess.check_output([sys.executable, "-c", ON_A_GPU, *operands], env=scene)
    cpu, gpu = (
        irlens("check", *operands, "--device", device, status=1, env=scene).stdout
        for device in ("cpu", "cuda")
    )
    assert json.loads(printed) == [cpu, gpu, gpu] and "computed on cuda:0" in gpu


def test_every_flag_is_an_option(library):
    commands = set(re.findall(r"^  (\w+) ", irlens("--help").stdout, re.M)) - {"capture"}
    helps = "".join(irlens(command, "--help").stdout for command in commands)
    names = set(re.findall(r"^  --?(\S+)", helps, re.M)) - {"help"}
    assert {"o", "device", "rtol", "drift", "to"} < names
    assert {library.call("set", name, None) for name in names} == {0}


def test_add_keeps_earlier_values_and_set_drops_them(library, tmp_path):
    model = library.load(write_graph(tmp_path, SQUARE + " %z = onnx.Neg(%x) output %z"))
    run = write_tensors(tmp_path, {"x": X, "y": X * X + 0.25, "z": 0.25 - X})
    library.call("set", "atol", "y:0.5")
    assert library.judge("check", model, run).status == 1
    library.call("add", "atol", "z:0.5")
    with pytest.raises(Refused, match="atol: 'much' is not a number"):
        library.call("set", "atol", "much")
    assert library.judge("check", model, run).status == 0
    library.call("set", "atol", "z:0.5")
    assert library.judge("check", model, run).status == 1


def test_sizes_and_outputs_leave_a_loaded_model_alone(library, tmp_path):
    path = write_graph(tmp_path, SQUARE.replace("[8,", "[n,"))
    run = write_tensors(tmp_path, {"x": X, "y": X * X})
    model = library.load(path)
    before = library.print(model)
    flags = give(library, {"dim": "n=8"})
    assert library.judge("check", model, run) == report_of_program("check", path, run, *flags)
    assert library.judge("diff", model, model) == report_of_program("diff", path, path, *flags)
    assert library.print(model) == before
    library.call("set", "o", path)
    with pytest.raises(Refused, match="one of the files being read"):
        library.judge("check", model, run)


@pytest.mark.parametrize(
    ("options", "arguments", "cause"),
    [
        ({}, ["capture", "m", None], "there is no command 'capture'"),
        ({}, [None, "m", None], "'command' is NULL"),
        ({}, ["compare", "a", None], "an operand is missing"),
        ({}, ["lint", "a", "b"], "one operand too many"),
        ({"format": "html"}, ["lint", "a", None], "format: 'html' is not one of: text json"),
        ({"device": "cuda:99"}, ["check", EXAMPLE, EXAMPLE_CAPTURE], "--device cpu needs no GPU"),
    ],
)
def test_a_command_that_cannot_run_says_why(options, arguments, cause, library):
    give(library, options)
    with pytest.raises(Refused, match=cause):
        library.judge("command", *arguments)


def test_a_capture_that_lacks_an_output_is_incomplete(library, tmp_path):
    model = write_graph(tmp_path, SQUARE + " %z = onnx.Neg(%y)  output %z")
    run = library.record(tmp_path / "run", {"x": X, "y": X * X})
    report = library.judge("check", library.load(model), run)
    assert report == report_of_program("check", model, run) and report.status == 3
    assert [omission.name for omission in package.check(model, run).omissions] == ["z"]


@pytest.mark.parametrize(("rewrite", "numeric_status"), [("sound", 0), ("bad", 1)])
def test_a_diff_is_the_programs(rewrite, numeric_status, library, tmp_path):
    case = REWRITES["gemm loses alpha"]
    paths = [
        build(tmp_path / f"{name}.onnx", case.signature, getattr(case, name), case.weights)
        for name in ("before", rewrite)
    ]
    models = [library.load(path) for path in paths]
    library.call("set", "numeric", "true")
    report = library.judge("diff", *models)
    assert report == report_of_program("diff", *paths, "--numeric")
    assert report.status == numeric_status
    library.call("set", "numeric", None)
    assert library.judge("diff", *models) == report_of_program("diff", *paths)


@pytest.mark.parametrize("name", ["model.onnx", "model.pt2", "autodeploy.txt", "dumps/002_dce.irl"])
def test_a_model_is_printed_as_dump_prints_it(name, library, samples):
    assert library.print(library.load(samples / name)) == irlens("dump", samples / name).stdout


def test_passes_leave_what_opt_leaves(library, samples, tmp_path):
    source, ours, theirs = samples / "model.onnx", tmp_path / "ours", tmp_path / "theirs"
    model = library.load(source)
    library.call("set", "dump-dir", ours)
    library.call("model_run_passes", model, None)
    assert library.print(model) == irlens("opt", source).stdout
    library.call("model_save", model, ours / "out.onnx")
    irlens("opt", source, "--dump-dir", theirs, "-o", theirs / "out.onnx")
    assert names_in(ours) == names_in(theirs)
    for name in names_in(ours):
        expected = (theirs / name).read_bytes().replace(bytes(theirs), bytes(ours))
        assert (ours / name).read_bytes() == expected, name


def test_checking_leaves_the_model_as_it_was(library, tmp_path):
    path = write_graph(tmp_path, SQUARE)
    model = library.load(path)
    library.judge("check", model, write_tensors(tmp_path, {"x": X, "y": X * X}))
    assert library.print(model) == irlens("dump", path).stdout


def test_a_host_that_flushes_subnormals_gets_the_same_verdict(library, tmp_path):
    model = write_graph(tmp_path, "input %x: f32[4] %y = onnx.Sqrt(%x) output %y")
    x = np.full(4, 1e-40, F32)
    capture = write_tensors(tmp_path, {"x": x, "y": np.sqrt(x)})
    assert torch.set_flush_denormal(True)
    try:
        report = library.judge("check", library.load(model), capture)
    finally:
        torch.set_flush_denormal(False)
    assert report == report_of_program("check", model, capture) and report.status == 0


@pytest.fixture
def decimal_comma(tmp_path, monkeypatch):
    """A locale made from nothing, as a bare machine has no others."""
    ascii_ = "".join(f"<U{code:04X}> /x{code:02x}\n" for code in range(128))
    (tmp_path / "ascii").write_text(f"<escape_char> /\nCHARMAP\n{ascii_}END CHARMAP\n")
    (tmp_path / "source").write_text(
        'LC_NUMERIC\ndecimal_point "<U002C>"\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    make = ["localedef", "--force", "-f", "./ascii", "-i", "./source", "./comma"]
    subprocess.run(make, cwd=tmp_path, capture_output=True)  # it warns of all that is left out
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "comma")
    yield
    locale.setlocale(locale.LC_NUMERIC, before)


def test_a_host_with_a_decimal_comma_gets_the_same_report(library, decimal_comma):
    model = library.load(EXAMPLE)
    assert library.print(model) == irlens("dump", EXAMPLE).stdout
    report = library.judge("check", model, EXAMPLE_CAPTURE)
    assert report == report_of_program("check", EXAMPLE, EXAMPLE_CAPTURE)
    assert locale.str(0.5) == "0,5"


DTYPES = {
    "bool": torch.bool,
    "c64": torch.complex64,
    "bf16": torch.bfloat16,
    "f8e8m0": torch.float8_e8m0fnu,
    **{f"f{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    **{f"i{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f8{f}": getattr(torch, f"float8_{f}") for f in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")},
}


def test_safetensors_reads_back_every_dtype(library, tmp_path):
    elements = {name: bytes([1, 0, 1]) * dtype.itemsize for name, dtype in DTYPES.items()}
    capture = library.open(tmp_path)
    for name in DTYPES:
        library.add(capture, name, name, (3, 1), elements[name])
    library.add(capture, "scalar", "i8", (), b"\x07")
    library.add(capture, "empty", "f32", (2, 0), b"")
    for name, count in {"i4": 3, "u4": 3, "f4e2m1": 3, "i2": 5, "u2": 5}.items():
        library.add(capture, name, name, (count,), b"\xf1\x03")
    library.call("capture_close", capture)

    read = safetensors.torch.load_file(tmp_path / "000.safetensors")
    for name, dtype in DTYPES.items():
        tensor = read.pop(name)
        assert (tensor.dtype, tensor.shape) == (dtype, (3, 1))
        assert tensor.view(torch.uint8).numpy().tobytes() == elements[name]
    assert {name: tensor.tolist() for name, tensor in read.items()} == {
        "scalar": 7,
        "empty": [[], []],
        "i4": [1, -1, 3],
        "u4": [1, 15, 3],
        "f4e2m1": [0.5, -6, 1.5],
        "i2": [1, 0, -1, -1, -1],
        "u2": [1, 0, 3, 3, 3],
    }


def test_a_value_under_a_byte_is_judged(library, tmp_path):
    body = "input %x: f32[2] %y = onnx.Cast(%x, to=22) output %y"
    model = write_graph(tmp_path, body, version=21)
    for packed, found in (b"\xd7", {}), (b"\x7d", {"y": "wrong"}):
        capture = library.open(tmp_path / "run")
        library.add(capture, "x", "f32", (2,), F32([7, -3]).tobytes())
        library.add(capture, "y", "i4", (2,), packed)
        library.call("capture_close", capture)
        assert verdicts(check(model, tmp_path / "run", status=len(found))) == found


def test_shards_reach_the_disk_as_the_capture_grows(library, tmp_path):
    capture = library.open(tmp_path)
    for number, name in enumerate("zyx"):
        library.add(capture, name, "u8", (17 << 20,), bytes([number]) * (17 << 20))
    assert names_in(tmp_path) == ["000.safetensors"]
    library.call("capture_end_step", capture)
    library.add(capture, "z", "u8", (), b"\x09")
    library.call("capture_close", capture)
    assert names_in(tmp_path) == ["0/000.safetensors", "0/001.safetensors", "1/000.safetensors"]
    with safetensors.safe_open(tmp_path / "0/000.safetensors", "np") as shard:
        assert json.loads(shard.metadata()["order"]) == ["z", "y"]
        assert (shard.get_tensor("z") == 0).all() and (shard.get_tensor("y") == 1).all()


def test_a_capture_may_name_its_graph(library, tmp_path):
    write_graph(tmp_path, SQUARE)
    run = library.record(tmp_path / "run", {"x": X, "y": X * X}, graph="../model.irl")
    assert "1 ok" in irlens("check", run).stdout


def test_a_capture_replaces_the_last_and_no_other_file(library, tmp_path):
    with CaptureFolder(tmp_path, {}) as folder:
        for _ in range(3):
            folder.step().add("x", X)
    write_tensors(tmp_path, {"w": X}, "weights.safetensors")
    capture = library.open(tmp_path)
    assert "weights.safetensors is not part of" in library.string("warnings", library.context)
    library.call("capture_close", capture)
    assert listing(tmp_path) == ["weights.safetensors"]

    (tmp_path / "weights.safetensors").unlink()
    library.record(tmp_path, {"x": X}, {"x": X})
    CaptureFolder(tmp_path, {}).close()
    assert listing(tmp_path) == []


@pytest.mark.parametrize("name", ["005.safetensors", "0/notes.txt", "1/001.safetensors", "2.json"])
def test_a_file_in_the_way_is_refused_and_nothing_is_removed(name, library, tmp_path):
    library.record(tmp_path, {"x": X}, {"x": X})
    write_tensors(tmp_path, {"w": X}, name)
    before = names_in(tmp_path)
    with pytest.raises(Refused, match=f"{name} is in the way"):
        library.open(tmp_path)
    assert names_in(tmp_path) == before


def with_mishap(mishap, example, *arguments):
    """tests/mishaps/mishaps.c has the mishaps. Its status is 99 if the moment never came."""
    shim = {"LD_PRELOAD": str(IRLENS.parent / "tests/mishaps/libmishaps.so"), "MISHAP": mishap}
    command = [IRLENS.parent / "examples/c" / example, *arguments]
    return subprocess.run(
        command, env=os.environ | shim, capture_output=True, text=True, timeout=60
    )


def test_any_allocation_of_a_capture_may_fail(tmp_path):
    model, moment, refusals = ROOT / "examples/c/model.irl", 1, 0
    while (done := with_mishap(f"memory {moment}", "record", tmp_path)).returncode != 99:
        if done.returncode == 0:
            assert verdicts(check(model, tmp_path)) == {"y": "wrong"}
        else:
            assert done.returncode == 2 and done.stderr.count("\n") == 1, (moment, done)
        refusals += "not enough memory" in done.stderr
        for path in tmp_path.iterdir():
            path.unlink()
        moment += 1
    assert refusals > 20


@pytest.mark.parametrize(
    ("mishap", "cause"), [("thread 1", "a thread cannot be started"), ("disk 1", "No space left")]
)
def test_a_capture_that_cannot_be_made_says_so(mishap, cause, tmp_path):
    done = with_mishap(mishap, "record", tmp_path)
    assert done.returncode == 2 and cause in done.stderr and os.listdir(tmp_path) == []


def test_lack_of_memory_in_a_check_is_an_error_and_the_host_goes_on():
    refusals = 0
    for moment in range(1, 10**6, 997):
        done = with_mishap(f"memory {moment}", "check", EXAMPLE, EXAMPLE_CAPTURE)
        if done.returncode == 99:
            break
        # A value that had no room is unchecked. The example has a fault, so it never passes.
        assert done.returncode in (1, 2, 3), (moment, done)
        assert (done.returncode == 2) == (done.stdout == ""), (moment, done)
        refusals += "not enough memory" in done.stderr
    assert refusals > 10
