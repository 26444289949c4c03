"""A folder of dumps and its index, in the form that `irlens opt --dump-dir` writes.

A run removes only the files that the last run's index lists.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from irlens.shards import partial_path, pieces, write_shard
from irlens.tensors import HostTensor

INDEX, SCHEMA = "index.json", "irlens.dumps/1"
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


def write_whole(path: Path, content: Iterable[Any]) -> None:
    partial = partial_path(path)
    try:
        with partial.open("wb") as file:
            file.writelines(content)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


class DumpFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files: dict[str, None] = {}
        self.dumps: list[dict[str, Any]] = []
        self.input_files: dict[str, str] = {}  # by a digest of their content
        self.next_number = 0
        path.mkdir(parents=True, exist_ok=True)
        for name in self.listed_files():
            if OUR_NAME.fullmatch(name):
                (path / name).unlink(missing_ok=True)
        self.write_index()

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
        index = {"schema": SCHEMA, "files": list(self.files), "dumps": self.dumps}
        self.index = json.dumps(index, indent=1).encode()
        write_whole(self.path / INDEX, [self.index])

    def is_intact(self) -> bool:
        """False once the folder was removed, or another run took it over."""
        path = self.path / INDEX
        return path.is_file() and path.read_bytes() == self.index

    def claim(self, *names: str) -> None:
        self.files.update(dict.fromkeys(names))
        self.write_index()

    def next_stem(self, title: str) -> str:
        """Skips a number whose files would replace another's."""
        title = re.sub(r"[^\w+-]+", "-", title, flags=re.ASCII)[:100]
        while True:
            stem, self.next_number = f"{self.next_number:03}_{title}", self.next_number + 1
            if not any(self.path.glob(f"{stem}.*")):
                return stem

    def store_weight(self, tensor: HostTensor) -> str:
        """Returns its name in the folder of weights, which is a digest of its bytes."""
        name = digest_of(tensor)
        path = self.path / WEIGHTS / name
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            self.files[f"{WEIGHTS}/{name}"] = None
            write_whole(path, bytes_of(tensor))
        return name

    def store_inputs(self, stem: str, tensors: Mapping[str, HostTensor]) -> str:
        key = repr([(name, t.dtype, t.bits.shape, digest_of(t)) for name, t in tensors.items()])
        if key not in self.input_files:
            name = f"{stem}.inputs.safetensors"
            self.claim(name)
            write_shard(self.path / name, tensors, {})
            self.input_files[key] = name
        return self.input_files[key]
