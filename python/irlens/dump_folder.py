"""A folder of dumps and its index, in the form that `irlens opt --dump-dir` writes.

A run has no end that we could wait for, so its first dump takes the folder. The earlier run is kept
out of sight until the process ends well.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from irlens.endings import end_at_exit, end_now
from irlens.output_folder import OutputFolder, write_whole
from irlens.ranks import run_times
from irlens.references import References
from irlens.shards import pieces, write_shard
from irlens.tensors import HostTensor

KIND, INDEX, SCHEMA = "dumps", "index.json", "irlens.dumps/1"
WEIGHTS = "weights"
OUR_NAME = re.compile(rf"\d{{3}}[^/]*\.(irl|json|onnx|safetensors)|{WEIGHTS}/[0-9a-f]{{32}}")

Shapes = dict[str, tuple[int | None, ...] | None]  # of a graph's inputs; None where not known


def by_input_name(given: Any, names: list[str]) -> dict[str, Any]:
    """Example inputs, which come by name, by place or alone."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return {name: given[name] for name in names if name in given}
    return dict(zip(names, given if isinstance(given, list | tuple) else [given], strict=False))


def bytes_of(tensor: HostTensor) -> Iterable[Any]:
    return (np.ascontiguousarray(piece).data for piece in pieces(tensor.bits))


def digest_of(tensor: HostTensor) -> str:
    digest = hashlib.sha256()
    for piece in bytes_of(tensor):
        digest.update(piece)
    return digest.hexdigest()[:32]


class DumpFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.output = path, OutputFolder(path, KIND)
        self.identity = os.urandom(8).hex()
        self.dumps: list[dict[str, Any]] = []
        self.input_files: dict[str, str] = {}  # by a digest of their content
        self.references = References()
        self.next_number = 0
        self.has_begun = False
        self.process = os.getpid()
        self.held: IO[bytes] | None = None  # tells a reader that we live
        self.beside: str | None = None  # the identity of rank 0's run, if that is in this process
        self.replaced: float | None = None  # when the earlier run last wrote

    @contextlib.contextmanager
    def adding(self) -> Iterator[None]:
        """Has the folder to itself for one dump."""
        try:
            if self.has_begun:
                self.take_back()
                self.output.reopen()
            else:
                self.begin()
            yield
        finally:
            if self.output.is_staging:
                self.output.discard()
            self.output.close()

    def begin(self) -> None:
        end_now((KIND, self.path))
        self.output.open()
        with contextlib.suppress(OSError):
            self.replaced = (self.path / INDEX).stat().st_mtime
        listed = [] if self.output.has_ledger else [*self.listed_files(), INDEX]
        for name in listed:
            if name == INDEX or OUR_NAME.fullmatch(name):
                self.output.adopt(name)
        self.output.begin()
        self.has_begun = True

    def take_back(self) -> None:
        self.output.relock()
        if self.identity.encode() not in (self.path / INDEX).read_bytes():
            raise FileExistsError(f"another run has taken {self.path}; give each its own folder")

    def show(self) -> None:
        self.output.commit(has_ended=False)
        if not self.held:
            self.held = self.output.mark_open()
            end_at_exit((KIND, self.path), self.end)

    def end(self, has_failed: bool) -> None:
        if self.process == os.getpid() and not has_failed:
            with contextlib.suppress(OSError), contextlib.closing(self.output):
                self.take_back()
                self.output.end()
        if self.held:
            self.held.close()
        self.held = None

    def is_shown(self) -> bool:
        """Whether it was put in the folder, and that has not been emptied since."""
        return self.has_begun and not self.output.is_staging and (self.path / INDEX).exists()

    def listed_files(self) -> list[str]:
        path = self.path / INDEX
        try:
            index = json.loads(path.read_bytes())
            if index["schema"] == SCHEMA:
                return [str(name) for name in index["files"]]
        except FileNotFoundError:
            return []
        except (ValueError, KeyError, TypeError):
            pass
        raise FileExistsError(f"{path} is not an index of irlens dumps, and is left alone")

    def write_index(self) -> None:
        files = [name for name in self.output.written if name != INDEX]
        index: dict[str, Any] = {
            "schema": SCHEMA,
            "run": self.identity,
            "files": files,
            "dumps": self.dumps,
        }
        if any("world_size" in entry for entry in self.dumps):
            index |= {"times": run_times(self.replaced), "beside": self.beside}
        write_whole(self.output.place(INDEX), [json.dumps(index, indent=1).encode()])

    def claim(self, *names: str) -> list[Path]:
        """Lists the files before they are written, so that one is never there unlisted."""
        paths = [self.output.place(name) for name in names]
        self.write_index()
        return paths

    def next_stem(self, title: str) -> str:
        """Skips a number whose files would replace another's."""
        title = re.sub(r"[^\w+-]+", "-", title, flags=re.ASCII)[:100]
        while True:
            stem, self.next_number = f"{self.next_number:03}_{title}", self.next_number + 1
            if all(self.output.is_free(path.name) for path in self.path.glob(f"{stem}.*")):
                return stem

    def has_weight(self, name: str) -> bool:
        return (self.output.room / WEIGHTS / name).exists()

    def store_weight(self, tensor: HostTensor) -> str:
        """Returns its name in the folder of weights, which is a digest of its bytes."""
        name = digest_of(tensor)
        if not self.has_weight(name):
            write_whole(self.output.place(f"{WEIGHTS}/{name}"), bytes_of(tensor))
        return name

    def store_inputs(self, stem: str, tensors: Mapping[str, HostTensor]) -> str:
        key = repr([(name, t.dtype, t.bits.shape, digest_of(t)) for name, t in tensors.items()])
        if key not in self.input_files:
            name = f"{stem}.inputs.safetensors"
            write_shard(self.claim(name)[0], tensors, {})
            self.input_files[key] = name
        return self.input_files[key]
