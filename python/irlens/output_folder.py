"""Replaces what an earlier run wrote into a folder, whole or not at all.

ir/base/output_folder.c does the same in C, and describes the files through which the two agree: a
lock, a ledger of what was written, and a place where new files wait until all are there.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import functools
import os
import re
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

LOCK_PATIENCE = 2.0  # seconds: enough for a writer that is only putting its files in place
LEAST_TIMED_BYTES = 1 << 20  # a smaller file is quick to read again
PARTIAL = ".irlens-partial"
LEDGER_LINE = re.compile(r"^([0-9a-f]{8}) (\d+) (\d+) ((?:[^./\n][^/\n]*/)?[^./\n][^/\n]*)$", re.M)


@functools.lru_cache(maxsize=4)
def joined(folder: Path, name: str) -> Path:
    """Each save asks for the same two many times, and pathlib is slower than the system's calls."""
    return folder / name


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole."""
    folder, name = os.path.split(path)
    partial = os.path.join(folder, f".{name}.{os.getpid()}{PARTIAL}")
    try:
        with open(partial, "wb") as file:
            yield file
        os.replace(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise


def write_whole(path: Path, content: Iterable[bytes | memoryview]) -> None:
    with replacing(path) as file:
        file.writelines(content)


class Fingerprint(NamedTuple):
    crc: int
    size: int
    time: int  # when it was last modified, in nanoseconds, or 0 for a small file

    @staticmethod
    def of(path: Path) -> Fingerprint:
        crc, status = 0, path.stat()
        with path.open("rb", buffering=0) as file:
            while piece := file.read(1 << 18):
                crc = zlib.crc32(piece, crc)
        is_large = status.st_size >= LEAST_TIMED_BYTES
        return Fingerprint(crc, status.st_size, status.st_mtime_ns if is_large else 0)

    def fits(self, path: Path) -> bool:
        status = path.stat()
        return status.st_size == self.size and (
            0 < self.time == status.st_mtime_ns or Fingerprint.of(path).crc == self.crc
        )


def in_the_way(
    path: Path, why: str = "irlens did not write it, or has no record of that"
) -> OSError:
    return FileExistsError(
        errno.EEXIST, f"{path} is in the way: {why}; move it, or use another folder"
    )


def take_lock(path: Path) -> int:
    deadline = time.monotonic() + LOCK_PATIENCE
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), path.stat()):  # its last holder removes it
                return descriptor
        except (BlockingIOError, FileNotFoundError):
            pass
        except OSError:
            return descriptor  # this file system has no locks
        os.close(descriptor)
        if time.monotonic() > deadline:
            raise BlockingIOError(errno.EAGAIN, "another run is writing to it")
        time.sleep(0.01)


class OutputFolder:
    """Call `open`, `begin`, `place` for each file, `commit`, and whatever happens, `close`."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path, self.ledger = path, path / f".irlens-{kind}"
        self.staging, self.before, self.lock_file, self.open_mark = (
            path / f".irlens-{kind}.{suffix}" for suffix in ("new", "old", "lock", "open")
        )
        self.room = path  # where new files go
        self.lock: int | None = None
        self.has_ledger = False
        self.earlier: dict[str, Fingerprint | None] = {}
        self.kept: dict[str, Fingerprint] = {}
        self.written: dict[str, Fingerprint | None] = {}

    @property
    def is_staging(self) -> bool:
        return self.room is not self.path

    def open(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self.lock = take_lock(self.lock_file)
        self.has_ledger = self.ledger.is_file()
        listed = self.ledger.read_text("utf-8", "replace") if self.has_ledger else ""
        for crc, size, modified, name in LEDGER_LINE.findall(listed):
            self.adopt(name, Fingerprint(int(crc, 16), int(size), int(modified)))

    def adopt(self, name: str, fingerprint: Fingerprint | None = None) -> None:
        """Takes a file as the earlier run's. Without a ledger, only the caller can tell."""
        path = self.path / name
        if path.is_file() and path.resolve() == path:
            self.earlier[name] = fingerprint

    def take_over(self, inner: OutputFolder) -> None:
        """Takes the run in a folder inside this one as part of the earlier run."""
        for name, fingerprint in (inner.earlier | {inner.ledger.name: None}).items():
            self.adopt(f"{inner.path.name}/{name}", fingerprint)
        inner.discard()
        inner.end()

    def keep(self, name: str) -> None:
        """The new run needs this file, so it stays."""
        if fingerprint := self.earlier.pop(name, None):
            self.kept[name] = fingerprint

    def require_unedited(self) -> None:
        for name, fingerprint in self.earlier.items():
            path = self.path / name
            if fingerprint and path.exists() and not fingerprint.fits(path):
                raise in_the_way(path, "it has been edited since irlens wrote it")

    def begin(self) -> None:
        """With no earlier run to protect, files go straight to their places."""
        self.require_unedited()
        self.discard()  # what a run that was killed left
        if self.earlier:
            self.staging.mkdir()
            self.room = self.staging
        else:
            self.ledger.unlink(missing_ok=True)

    def is_free(self, name: str) -> bool:
        is_ours = name in self.earlier or (not self.is_staging and name in self.written)
        return is_ours or not os.path.lexists(joined(self.path, name))

    def place(self, name: str) -> Path:
        """Where to write a file, which may lie one folder down."""
        if not self.is_free(name):
            raise in_the_way(self.path / name)
        self.written[name] = None
        if "/" in name:
            self.path_of(name).parent.mkdir(exist_ok=True)
        return self.path_of(name)

    def path_of(self, name: str) -> Path:
        return joined(self.room, name)

    def finish(self, name: str) -> None:
        """Optional. Reads a file that will not change again while the system still caches it."""
        self.written[name] = Fingerprint.of(self.path_of(name))

    def write_ledger(self) -> None:
        for name in [name for name, fingerprint in self.written.items() if not fingerprint]:
            if (self.room / name).is_file():
                self.finish(name)
            else:
                del self.written[name]
        files = (self.kept | self.written).items()
        lines = [f"{f.crc:08x} {f.size} {f.time} {name}\n" for name, f in files if f]
        write_whole(self.room / self.ledger.name, ["".join(lines).encode()])

    def swap(self) -> None:
        """At every moment, the ledger that is in the folder lists all of ours that are."""
        self.require_unedited()
        for name in self.written:
            if not self.is_free(name):
                raise in_the_way(self.path / name)
        old = [name for name in (*self.earlier, self.ledger.name) if (self.path / name).exists()]
        aside = self.staging / self.before.name
        moves = [(self.path / name, aside / name) for name in old]
        moves += [(self.staging / n, self.path / n) for n in (self.ledger.name, *self.written)]
        with contextlib.ExitStack() as undo:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)
                undo.callback(target.rename, source)
            undo.pop_all()
        folders = {self.path / folder for name in old for folder in Path(name).parents[:-1]}
        for inner in sorted(folders, reverse=True):
            with contextlib.suppress(OSError):
                inner.rmdir()
        with contextlib.suppress(OSError):  # if one is kept already, the run since then failed too
            aside.rename(self.before)
        self.discard()
        self.earlier, self.room = {}, self.path

    def commit(self, has_ended: bool = True) -> None:
        """Until the run has ended well, the earlier one is kept in a hidden folder."""
        self.write_ledger()
        if self.is_staging:
            self.swap()
        if has_ended:
            self.end()

    def end(self) -> None:
        self.open_mark.unlink(missing_ok=True)
        shutil.rmtree(self.before, ignore_errors=True)

    def mark_open(self) -> IO[bytes]:
        """Unless `end` comes first, the run counts as stopped once the returned file is closed."""
        self.open_mark.unlink(missing_ok=True)
        mark = self.open_mark.open("xb")
        with contextlib.suppress(OSError):  # it then counts as unfinished until we end
            fcntl.flock(mark, fcntl.LOCK_EX)
        return mark

    def discard(self) -> None:
        """Drops the files that wait, which leaves the earlier run as it was."""
        shutil.rmtree(self.staging, ignore_errors=True)

    def reopen(self) -> None:
        """To add to what was committed. The ledger goes, as a kill would leave it out of date."""
        self.ledger.unlink(missing_ok=True)

    def relock(self) -> None:
        self.lock = take_lock(self.lock_file)

    def close(self) -> None:
        lock, self.lock = self.lock, None
        if lock is not None:
            with contextlib.suppress(OSError):
                self.lock_file.unlink()
            os.close(lock)
