"""Runs the program as a user does.

IRLENS names the build to test. IRLENS_TEST_DEVICE is cpu, cuda, or stand-in for CUDA without a GPU.
IRLENS_TEST_RECORD names a folder that gets the operator tests' files, for the GPU kit.
"""

import hashlib
import importlib
import json
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IRLENS = Path(os.environ.get("IRLENS", ROOT / "build/irlens")).resolve()
STAND_IN = IRLENS.parent / "tests/fake-cuda"
DEVICE = os.environ.get("IRLENS_TEST_DEVICE", "cpu")
# IRLENS_TEST_EFFORT=50 makes the seeded tests try 50 times as many cases.
EFFORT = int(os.environ.get("IRLENS_TEST_EFFORT", "1"))
FINDINGS = ("wrong", "imprecise", "overflow")


def families(folder):
    """The modules of a folder of cases. IRLENS_TEST_FAMILIES may name some, with commas between."""
    names = sorted(path.stem for path in Path(__file__).with_name(folder).glob("*.py"))
    wanted = os.environ.get("IRLENS_TEST_FAMILIES", ",".join(names)).split(",")
    return [importlib.import_module(f"{folder}.{name}") for name in names if name in wanted]


def merged(modules, table):
    return {key: value for module in modules for key, value in getattr(module, table, {}).items()}


def with_stand_in(**settings):
    """An environment with the stand-in driver. tests/fake-cuda/fake.h has the settings."""
    scene = {f"FAKE_CUDA_{name.upper()}": str(value) for name, value in settings.items()}
    return {**os.environ, "LD_LIBRARY_PATH": str(STAND_IN), **scene}


def record(cases, arguments):
    """A capture holds the inputs, so it serves for a run too."""
    where, test = os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)").split("::", 1)
    if not where.endswith("_ops.py"):
        return
    model, capture = arguments[1:3]
    sources = {f"capture/{path.name}": path for path in Path(capture).glob("*")}
    sources = {"model": model, **(sources or {"capture": capture})}
    files = {name: Path(path).read_bytes() for name, path in sources.items()}
    # Like files then lie together, and compress well.
    digest = hashlib.sha256(files["model"]).hexdigest()[:8]
    folder = Path(cases, f"{digest}-{''.join(c if c.isalnum() else '_' for c in test)[:80]}")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def irlens(*arguments, status=0, **options):
    """`status` is the exit code that it must give, or None for any but a crash."""
    command = [IRLENS, *map(str, arguments)]
    computes = command[1:2] in (["run"], ["check"])
    if computes and "--device" not in command:
        command.insert(2, f"--device={DEVICE.replace('stand-in', 'cuda')}")
    if DEVICE == "stand-in":
        options.setdefault("env", with_stand_in())
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    cases = os.environ.get("IRLENS_TEST_RECORD")
    if cases and command[1:2] == ["check"] and done.returncode != 2:
        record(cases, arguments)
    allowed = (0, 1, 2, 3) if status is None else (status,)
    assert done.returncode in allowed, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Sanitizer" not in done.stderr and "runtime error:" not in done.stderr, done.stderr
    return done


def listing(folder):
    """The names in a folder, less the hidden ledger of what irlens wrote there."""
    names = sorted(path.name for path in Path(folder).iterdir())
    return [name for name in names if not re.fullmatch(r"\.irlens-[a-z]+", name)]


def refusal(*arguments, **options):
    """The one line with which the program refuses to run."""
    done = irlens(*arguments, status=2, **options)
    assert done.stdout == "" and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def check(model, capture, *flags, status=None):
    """The JSON report, with its values by name."""
    report = json.loads(
        irlens("check", model, capture, "--format", "json", *flags, status=status).stdout
    )
    report["values"] = {value["name"]: value for value in report["values"]}
    return report


def verdicts(report):
    """The verdicts that are not `ok`, by name."""
    return {name: v["verdict"] for name, v in report["values"].items() if v["verdict"] != "ok"}
