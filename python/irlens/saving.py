"""Records one array at a time, from any code."""

from __future__ import annotations

import os
import threading
from collections import Counter
from pathlib import Path
from typing import Any, Protocol

from irlens import cuda_graphs
from irlens.endings import cancel_ending, end_at_exit, end_now
from irlens.errors import CaptureError, complain
from irlens.folder import KIND, CaptureFolder, PathLike, Step
from irlens.ranks import ALONE, Placement, capture_placement, process_group
from irlens.tensors import UnstorableError, on_host


class Block(Protocol):
    """A `with irlens.capture(...)` that has not ended."""

    folder: CaptureFolder

    def save(self, name: str, array: Any) -> None: ...


OPEN_BLOCKS: list[Block] = []  # the innermost is last


class Saves:
    """The saves of one step. A name that comes again is `NAME@1`, as a module's second call is."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.counts: Counter[str] = Counter()

    def numbered(self, name: str) -> str:
        earlier = self.counts[name]
        self.counts[name] += 1
        return f"{name}@{earlier}" if earlier else name

    def add(self, name: str, array: Any) -> None:
        try:
            tensor = on_host(array)
        except UnstorableError as error:
            raise CaptureError(f"'{name}' cannot be saved, as {error}") from error
        self.step.add(self.numbered(name), tensor)


# The folders that this process has written to. Its first save to any other replaces what is there.
SAVES_BY_FOLDER: dict[Path, Saves] = {}
# As what it wrote to each that it was given. A rank stays one when its process group is gone.
PLACEMENTS: dict[Path, Placement] = {}
_lock = threading.RLock()


def forget_saves(path: Path) -> None:
    """The next save there begins another capture."""
    end_now((KIND, path))
    SAVES_BY_FOLDER.pop(path, None)


def begin_capture(given: Path, metadata: dict[str, str], placement: Placement) -> CaptureFolder:
    forget_saves(placement.capture_in(given))
    PLACEMENTS[given] = placement
    return CaptureFolder(given, metadata, placement=placement)


def resume_saves(given: Path, placement: Placement) -> Saves:
    path = placement.capture_in(given)
    saves = SAVES_BY_FOLDER.get(path)
    folder = saves.step.folder if saves else None
    if saves and folder and folder.process == os.getpid() and folder.is_shown():
        folder.resume()
        return saves
    return SAVES_BY_FOLDER.setdefault(path, Saves(begin_capture(given, {}, placement).step()))


def save_alone(name: str, array: Any, given: Path, placement: Placement) -> None:
    """Nothing tells us which save is the last, so each is shown at once."""
    if cuda_graphs.is_recording():
        raise CaptureError(
            f"'{name}' cannot be saved while a CUDA graph is being recorded, as nothing runs; "
            "save it after a replay"
        )
    saves = resume_saves(given, placement)
    folder = saves.step.folder
    try:
        saves.add(name, array)
        saves.step.flush()
    except BaseException:
        cancel_ending((KIND, folder.path))
        folder.close(has_failed=True)
        raise
    folder.pause()
    end_at_exit((KIND, folder.path), folder.end_paused)


def save(
    name: str,
    array: Any,
    folder: PathLike | None = None,
    *,
    rank: int | None = None,
    world_size: int | None = None,
) -> None:
    """Adds a NumPy or DLPack array to `folder`, or else to the `capture` block that is open, or
    else to IRLENS_CAPTURE_DIR. With none of them, it does nothing.

    One of several ranks writes to `folder/rankN`, and only warns if it cannot, since an error
    would leave the others waiting for it.
    """
    is_placed = rank is not None or world_size is not None
    for block in reversed(OPEN_BLOCKS):
        is_named = folder is None or Path(folder).resolve() in (
            block.folder.given,
            block.folder.path,
        )
        if is_named and (
            not is_placed or capture_placement(rank, world_size) == block.folder.placement
        ):
            block.save(name, array)
            return
    folder = folder or os.environ.get("IRLENS_CAPTURE_DIR")
    if not folder:
        return
    given, placement = Path(folder).resolve(), capture_placement(rank, world_size)
    if placement == ALONE and not is_placed and not process_group():
        placement = PLACEMENTS.get(given, ALONE)
    try:
        with _lock:
            save_alone(name, array, given, placement)
    except CaptureError as error:
        if not placement.is_among_others():
            raise
        complain(str(error))
