"""Runs the programs of the GPU kit, with the libraries that came with it."""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

KIT = Path(__file__).resolve().parent
FINISHED = (0, 1, 3)  # the exit codes that come with a report


@functools.cache
def library_path() -> str:
    """PyTorch from pip keeps its cuBLAS in a package, where the loader does not look."""
    nvidia = importlib.util.find_spec("nvidia")
    roots = (nvidia.submodule_search_locations or []) if nvidia else []
    blas = [file.parent for root in roots for file in Path(root).glob("*/lib/libcublas.so.*")]
    folders = [KIT / "lib", os.environ.get("LD_LIBRARY_PATH"), *blas]
    return ":".join(str(folder) for folder in folders if folder)


def execute(*command: str | Path, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"LD_LIBRARY_PATH": library_path()}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=timeout)


def irlens_program() -> str:
    """The kit's own. Outside a kit, it is the one that IRLENS names, or else the one on PATH."""
    return shutil.which(KIT / "bin/irlens") or os.environ.get("IRLENS") or "irlens"


def check(*arguments: str | Path, timeout: float | None = None) -> tuple[int, dict[str, Any]]:
    """The exit code and the JSON report."""
    done = execute(irlens_program(), "check", *arguments, "--format=json", timeout=timeout)
    if done.returncode not in FINISHED:
        raise RuntimeError(f"irlens ended with {done.returncode}: {done.stderr.strip()}")
    return done.returncode, json.loads(done.stdout)


def highest_ok_score(report: dict[str, Any]) -> float:
    scores = (value["score"] or 0 for value in report["values"] if value["verdict"] == "ok")
    return max(map(float, scores), default=0)
