"""A capture's folder: steps, each a series of shards.

folder = CaptureFolder("dir", metadata, graph="dir/model.pt2", dialect="fx")
with folder.step() as step:
    step.add("x", x)
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from irlens.errors import CaptureError, warn
from irlens.shards import METADATA, partial_path, read_header, read_shard, write_shard
from irlens.tensors import HostTensor, UnstorableError, on_host

ORIGIN = "irlens-capture"
SHARD_BYTES = 32 << 20  # the tensor that passes this is a shard's last
SHARD_NAME = re.compile(r"\d{3,}\.safetensors")
STEP_NAME = re.compile(r"(test_data_set_)?\d+")
# What the irlens program reads, of the files in a folder.
TENSOR_FILE = re.compile(r"[^.].*\.(safetensors|np[yz]|pth?|pb|tensorproto|bin|raw|max)")

PathLike = str | os.PathLike[str]


def is_our_shard(path: Path) -> bool:
    if not SHARD_NAME.fullmatch(path.name) or path.is_symlink():
        return False
    metadata = read_header(path)[0].get(METADATA)
    return isinstance(metadata, dict) and metadata.get("origin") == ORIGIN


def is_ours(path: Path) -> bool:
    return is_our_shard(path) or path.match(partial_path(Path("*.safetensors")).name)


def clear(folder: Path) -> None:
    """Removes an earlier capture, unless something of another's would spoil the new one."""
    entries = sorted(folder.iterdir())
    steps = [path for path in entries if STEP_NAME.fullmatch(path.name) and path.is_dir()]
    in_steps = [path for step in steps for path in step.iterdir()]
    ours = {path for path in entries + in_steps if is_ours(path)}
    in_the_way = [path for path in entries if SHARD_NAME.fullmatch(path.name)] + in_steps
    for path in in_the_way + [step for step in steps if step.is_symlink()]:
        if path not in ours:
            raise CaptureError(
                f"{path} is in the way, and no capture wrote it; move it, or use another folder"
            )
    for path in ours:
        path.unlink()
    for step in steps:
        step.rmdir()
    for path in entries:
        if path not in ours and TENSOR_FILE.fullmatch(path.name):
            warn(f"{path} is not part of this capture, but irlens may read it with the folder")


class Step:
    """The tensors of one run. It holds a shard in memory at most, and writes it on exit."""

    def __init__(self, path: Path, metadata: Mapping[str, str]) -> None:
        self.path = path
        self.metadata = metadata
        self.shard_of: dict[str, int] = {}
        self.shards = 0
        self.pending: dict[str, HostTensor] = {}
        self.pending_bytes = 0
        self.left_out: dict[str, str] = {}

    def __enter__(self) -> Step:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __contains__(self, name: str) -> bool:
        return name in self.shard_of

    def add(self, name: str, value: Any) -> None:
        """Takes the value as it is now, so the caller may go on to change it."""
        if name in self or name == METADATA:
            raise CaptureError(f"{self.path}: the name '{name}' is taken")
        try:
            tensor = on_host(value)
        except UnstorableError as error:
            self.left_out[name] = str(error)
            return
        self.shard_of[name] = self.shards
        self.pending[name] = tensor
        self.pending_bytes += tensor.bits.nbytes
        if self.pending_bytes > SHARD_BYTES:
            self.flush()
        else:
            self.pending[name] = HostTensor(tensor.dtype, tensor.bits.copy())

    def read(self, name: str) -> HostTensor:
        return self.pending.get(name) or read_shard(self.shard_path(self.shard_of[name]))[name]

    def shard_path(self, number: int) -> Path:
        return self.path / f"{number:03}.safetensors"

    def flush(self) -> None:
        if not self.pending:
            return
        path = self.shard_path(self.shards)
        try:
            path.parent.mkdir(exist_ok=True)
            write_shard(path, self.pending, self.metadata)
        except OSError as error:
            raise CaptureError(f"{path}: {error.strerror}") from error
        self.shards += 1
        self.pending, self.pending_bytes = {}, 0

    def close(self) -> None:
        self.flush()
        left_out, self.left_out = self.left_out, {}
        if left_out:
            name, reason = next(iter(left_out.items()))
            others = f", and so were {len(left_out) - 1} more" if len(left_out) > 1 else ""
            warn(f"'{name}' was left out of the capture, as {reason}{others}")

    def move_to(self, path: Path) -> None:
        shards = [self.shard_path(number) for number in range(self.shards)]
        self.path = path
        for shard in shards:
            path.mkdir(exist_ok=True)
            shard.rename(path / shard.name)


class CaptureFolder:
    """Replaces the capture that the folder had. It never touches a graph, or another's file."""

    def __init__(
        self,
        path: PathLike,
        metadata: Mapping[str, str],
        graph: PathLike | None = None,
        dialect: str | None = None,
    ) -> None:
        self.path = Path(path).resolve()
        self.steps: list[Step] = []
        self.metadata = {"origin": ORIGIN, **metadata}
        if graph is not None:
            # Not the file's own link, since its external data lies beside the link.
            where = Path(graph).parent.resolve() / Path(graph).name
            inside = where.is_relative_to(self.path)
            self.metadata["graph"] = str(where.relative_to(self.path) if inside else where)
        if dialect is not None:
            self.metadata["dialect"] = dialect
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            clear(self.path)
        except OSError as error:
            raise CaptureError(f"{path} cannot hold a capture: {error.strerror}") from error

    def step(self) -> Step:
        """Ends the last step and begins another. A second one moves the first into `0/`."""
        if self.steps:
            self.steps[-1].close()
        if len(self.steps) == 1:
            self.steps[0].move_to(self.path / "0")
        path = self.path / str(len(self.steps)) if self.steps else self.path
        self.steps.append(Step(path, self.metadata))
        return self.steps[-1]
