"""Ends the runs that have no block to end them, when their process does.

`irlens.save` and `irlens.dump_graph` cannot tell which call is the last. Each leaves a function
here, which is told in the end whether the process failed.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from pathlib import Path

MOST_OPEN = 64  # runs, as each holds a file open

Run = tuple[str, Path]  # the kind of output, and its folder

_endings: dict[Run, Callable[[bool], None]] = {}  # the latest last
_ending_processes: set[int] = set()  # in which `end_all` is set to run


def end_now(run: Run, has_failed: bool = False) -> None:
    if end := _endings.pop(run, None):
        end(has_failed)


def end_all() -> None:
    """Python keeps the exception that ended a script, and a worker's is still being raised."""
    raised = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    raising = sys.exc_info()[0] not in (None, SystemExit)
    for run in list(_endings):
        end_now(run, raised or raising)


def cancel_ending(run: Run) -> None:
    _endings.pop(run, None)


def end_at_exit(run: Run, end: Callable[[bool], None]) -> None:
    cancel_ending(run)
    _endings[run] = end
    if len(_endings) > MOST_OPEN:
        end_now(next(iter(_endings)))
    if os.getpid() in _ending_processes:
        return
    _ending_processes.add(os.getpid())
    atexit.register(end_all)
    workers = sys.modules.get("multiprocessing.util")  # whose processes skip atexit
    if workers:
        workers.Finalize(None, end_all, exitpriority=0)
