"""Which rank a dump or a capture is of, and what a reader needs to put the ranks together.

Each rank writes a folder of its own, `rankN`, inside the one that is given, except that rank 0's
dumps go into that one itself. So ranks share no file, and never wait for each other.
judge/history/peers.c reads the dumps back, and ir/tensorio/ranks.c the captures.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from irlens.errors import CaptureError

RUN = "irlens.run"
# Slurm's SLURM_NTASKS is set in a batch script too, where only one process runs.
LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def process_group() -> Any:
    """torch.distributed, if it is in use."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


class Placement(NamedTuple):
    rank: int
    world_size: int

    @property
    def dumps(self) -> bool:
        """A launcher that does not say how many ranks there are leaves it to rank 0."""
        return self.rank < self.world_size

    def folder_in(self, path: Path) -> Path:
        return path / f"rank{self.rank}" if self.rank else path

    def is_among_others(self) -> bool:
        """Whether other processes may be waiting for this one in a collective."""
        distributed = process_group()
        return self.world_size > 1 or bool(distributed and distributed.get_world_size() > 1)

    def capture_in(self, path: Path) -> Path:
        """The caller may have named the rank's own folder already."""
        name = f"rank{self.rank}"
        return path if self.world_size == 1 or path.name == name else (path / name).resolve()

    def capture_metadata(self, folder: Path) -> dict[str, str]:
        """For a capture that begins now."""
        if self.world_size == 1:
            return {}
        metadata = {key: str(number) for key, number in self._asdict().items()}
        if run := next_run(f"{self.rank}:{folder}"):
            metadata[RUN] = run
        return metadata

    def facts(self) -> dict[str, Any]:
        """For a dump's entry in the index. A collective has only the name of its group."""
        if self.world_size == 1:
            return {}
        facts: dict[str, Any] = self._asdict()
        if (distributed := process_group()) and self == launched():
            world = distributed.distributed_c10d._world
            facts["groups"] = {
                name: sorted(members, key=members.get)
                for group, name in world.pg_names.items()
                if (members := world.pg_group_ranks.get(group))
            }
        return facts


ALONE = Placement(0, 1)


def next_run(writer: str) -> str | None:
    """A name that the nth captures of a job's ranks have in common, and no others do. The group's
    store gives it at once, whether or not any other rank captures. There is none without a group,
    or once the process that held the store has ended."""
    if distributed := process_group():
        with contextlib.suppress(RuntimeError):
            store = distributed.distributed_c10d._get_default_store()
            job = store.compare_set(RUN, "", os.urandom(8).hex()).decode()
            return f"{job} {store.add(f'{RUN} {writer}', 1)}"
    return None


def launched() -> Placement:
    if distributed := process_group():
        return Placement(distributed.get_rank(), distributed.get_world_size())
    for rank, size in LAUNCHERS:
        numbers = os.environ.get(rank, ""), os.environ.get(size) or "1"
        if all(map(str.isdecimal, numbers)):
            return Placement(*map(int, numbers))
    return ALONE


def placement_of(rank: int | None, world_size: int | None) -> Placement:
    if rank is None and world_size is None:
        return launched()
    if rank is None:
        rank = 0 if world_size == 1 else launched().rank
    given = Placement(int(rank), launched().world_size if world_size is None else int(world_size))
    if not 0 <= given.rank < given.world_size:
        raise ValueError(f"there is no rank {given.rank} in a world_size of {given.world_size}")
    return given


def capture_placement(rank: int | None, world_size: int | None) -> Placement:
    """A process that has a rank, but no world that holds it, captures as if it were alone."""
    try:
        placement = placement_of(rank, world_size)
    except ValueError as error:
        raise CaptureError(str(error)) from error
    return placement if placement.rank < placement.world_size else ALONE


def takes_parts(whole: Mapping[str, Any], own: Mapping[str, Any], ranks: int) -> bool:
    """Whether each input's shape is the whole's, or a rank's share of that along one axis."""

    def is_share(a: Any, b: Any) -> bool:
        if a is None or b is None or len(a) != len(b):
            return a is None or b is None
        cuts = [(m, n) for m, n in zip(a, b, strict=True) if None not in (m, n) and m != n]
        return len(cuts) <= 1 and all(abs(m - n * ranks) < ranks for m, n in cuts)

    return whole.keys() == own.keys() and all(is_share(whole[name], own[name]) for name in own)


def process_start() -> float:
    """One rank may have finished before another imports us, but hardly before that one starts."""
    with contextlib.suppress(OSError, AttributeError):
        ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
        return time.time() - age
    return time.time()


STARTED = process_start()


def run_times(replaced: float | None) -> dict[str, float | None]:
    """By these, a rank's folder that an earlier run left is told from one of this run."""
    return {"started": STARTED, "written": time.time(), "replaced": replaced}
