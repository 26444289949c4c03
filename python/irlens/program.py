"""Finds and runs the C program, which does all the judging."""

import functools
import importlib.metadata
import os
import shutil
import subprocess

FINISHED = (0, 1, 3)  # the exit codes that come with a report


class ProgramError(RuntimeError):
    """The program is missing, or could not do what it was asked."""


@functools.cache
def installed_with_package() -> str | None:
    for distribution in importlib.metadata.distributions(name="irlens"):
        for file in distribution.files or []:
            if file.parts[-2:] == ("bin", "irlens"):
                return shutil.which(os.path.normpath(file.locate()))
    return None


def find() -> str | None:
    """The program that IRLENS names, or else the one that came with us, or the one on PATH."""
    return shutil.which(os.environ.get("IRLENS") or installed_with_package() or "irlens")


def run(*arguments: str | os.PathLike[str]) -> subprocess.CompletedProcess[str]:
    program = find()
    if program is None:
        named = os.environ.get("IRLENS")
        problem = f"IRLENS is {named}, which is no program" if named else "irlens is not on PATH"
        raise ProgramError(f"{problem}; build it with ./build.sh, and set IRLENS to build/irlens")
    done = subprocess.run(
        [program, *arguments], capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode not in FINISHED:
        message = done.stderr.rpartition("irlens: error: ")[2].strip()
        raise ProgramError(message or f"{program} ended with status {done.returncode}")
    return done
