"""Records one array at a time, from any code."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import Any, Protocol

from irlens.errors import CaptureError
from irlens.folder import CaptureFolder, PathLike, Step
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


def save(name: str, array: Any, folder: PathLike | None = None) -> None:
    """Adds a NumPy or DLPack array to `folder`, or else to the `capture` block that is open, or
    else to IRLENS_CAPTURE_DIR. With none of them, it does nothing."""
    for block in reversed(OPEN_BLOCKS):
        if folder is None or Path(folder).resolve() == block.folder.path:
            block.save(name, array)
            return
    folder = folder or os.environ.get("IRLENS_CAPTURE_DIR")
    if not folder:
        return
    path = Path(folder).resolve()
    if path not in SAVES_BY_FOLDER or not SAVES_BY_FOLDER[path].step.shard_path(0).exists():
        SAVES_BY_FOLDER[path] = Saves(CaptureFolder(path, {}).step())
    saves = SAVES_BY_FOLDER[path]
    saves.add(name, array)
    saves.step.flush()  # nothing tells us which save is the last
