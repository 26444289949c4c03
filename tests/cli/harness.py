"""Runs the program as a user does. IRLENS names the build to test."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IRLENS = Path(os.environ.get("IRLENS", ROOT / "build/irlens")).resolve()
FINDINGS = ("wrong", "imprecise", "overflow")


def irlens(*arguments, status=0, **options):
    """`status` is the exit code that it must give, or None for any but a crash."""
    command = [IRLENS, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    allowed = (0, 1, 2, 3) if status is None else (status,)
    assert done.returncode in allowed, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Sanitizer" not in done.stderr and "runtime error:" not in done.stderr, done.stderr
    return done


def refusal(*arguments):
    """The one line with which the program refuses to run."""
    done = irlens(*arguments, status=2)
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
