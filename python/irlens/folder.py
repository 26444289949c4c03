"""A capture's folder: steps, each a series of shards.

with CaptureFolder("dir", metadata) as folder, folder.step() as step:
    step.add("x", x)

Each shard has a mark, which says where it belongs and what comes after it. That is filled in once
it is known, so the last shard of a capture that was killed stays "open". The marks are described
in ir/tensorio/shard_marks.h.

Each of several ranks replaces only its own capture. Rank 0 also removes what none of them replaces:
the capture of a run in one process, and the further ranks of a larger run.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Literal

from irlens.digests import digests_of, path_from
from irlens.errors import CaptureError, warn
from irlens.output_folder import PARTIAL, OutputFolder, in_the_way
from irlens.ranks import ALONE, Placement
from irlens.shards import METADATA, read_header, read_shard, write_shard
from irlens.tensors import HostTensor, UnstorableError, on_host

KIND, ORIGIN = "capture", "irlens-capture"
MARK, DIGESTS, SUMS = "irlens.shard", "irlens.digests", "irlens.sums"
MARK_OFFSET = 8 + len(f'{{"{METADATA}":{{"{MARK}":"')  # in the file, as it is the first key
SHARD_BYTES = 32 << 20  # the tensor that passes this is a shard's last
SHARD_NAME = re.compile(r"\d{3,}\.safetensors")
HALF_WRITTEN = f".*.safetensors*{PARTIAL}"  # by a capture that was killed
STEP_NAME = re.compile(r"(test_data_set_)?\d+")
RANK_NAME = re.compile(r"rank(\d+)")
# What the irlens program reads, of the files in a folder.
TENSOR_FILE = re.compile(r"[^.].*\.(safetensors|np[yz]|pth?|pb|tensorproto|bin|raw|max|gguf)", re.I)

PathLike = str | os.PathLike[str]
Ending = Literal["open", "more", "step", "done", "fail"]


def metadata_of(shard: Path) -> dict[str, Any]:
    metadata = read_header(shard)[0].get(METADATA)
    return metadata if isinstance(metadata, dict) else {}


def mark_of(shard: Path) -> str:
    """As far as the capture's identity. It is empty if the shard is gone."""
    try:
        with shard.open("rb", buffering=0) as file:
            return os.pread(file.fileno(), 32, MARK_OFFSET).decode("latin-1")
    except OSError:
        return ""


def find_earlier_capture(output: OutputFolder) -> None:
    """Fails if something of another's would spoil the new one."""
    entries = sorted(output.path.iterdir())
    steps = [path for path in entries if STEP_NAME.fullmatch(path.name) and path.is_dir()]
    in_steps = [path for step in steps for path in step.iterdir()]
    for path in [step for step in steps if step.is_symlink()] + entries + in_steps:
        name, is_shard = str(path.relative_to(output.path)), SHARD_NAME.fullmatch(path.name)
        if is_shard and not output.has_ledger and metadata_of(path).get("origin") == ORIGIN:
            output.adopt(name)
        if path.match(HALF_WRITTEN) or (path.parent != output.path and path.match(".irlens-*.tmp")):
            path.unlink()
        elif name in output.earlier:
            continue
        elif is_shard or path.parent != output.path or (path in steps and path.is_symlink()):
            raise in_the_way(path)
        elif TENSOR_FILE.fullmatch(path.name):
            warn(f"{path} is not part of this capture, but irlens may read it with the folder")
    for step in steps:  # an empty one would be read as a step that has lost its shards
        with contextlib.suppress(OSError):
            step.rmdir()


def find_earlier_ranks(output: OutputFolder, first: int) -> None:
    """From that rank on. A capture that merely has such a name is not part of the folder's."""
    for path in sorted(output.path.iterdir()):
        named = RANK_NAME.fullmatch(path.name)
        if not named or int(named[1]) < first or path.is_symlink():
            continue
        stated = map(metadata_of, path.glob("**/*.safetensors"))
        if any(each.get("origin") == ORIGIN and "world_size" in each for each in stated):
            with contextlib.closing(OutputFolder(path, KIND)) as inner:
                inner.open()
                find_earlier_capture(inner)
                output.take_over(inner)


def remove_all_but_ranks(path: Path, world_size: int, has_ended: bool) -> None:
    """Until the run has ended well, what is removed is kept in a hidden folder."""
    with contextlib.closing(OutputFolder(path, KIND)) as output:
        output.open()
        find_earlier_capture(output)
        find_earlier_ranks(output, world_size)
        output.begin()
        if output.earlier:
            output.commit(has_ended)
        elif has_ended:
            output.end()


class Step:
    """The tensors of one run. It holds a shard in memory at most, and writes it on exit."""

    def __init__(self, folder: CaptureFolder, number: int) -> None:
        self.folder, self.number = folder, number
        self.metadata: Mapping[str, str] = folder.metadata
        self.stated_once: dict[str, str] = {}  # metadata that only its next shard gets
        self.shard_of: dict[str, int] = {}
        self.dtypes: set[str] = set()
        self.shards = 0
        self.pending: dict[str, HostTensor] = {}
        self.pending_bytes = 0
        self.left_out: dict[str, str] = {}
        self.has_failed = False

    def __enter__(self) -> Step:
        return self

    def __exit__(self, kind: type | None, *exception: object) -> None:
        self.has_failed |= kind is not None
        self.close()

    def __contains__(self, name: str) -> bool:
        return name in self.shard_of

    def add(self, name: str, value: Any) -> None:
        """Takes the value as it is now, so the caller may go on to change it."""
        if name in self or name == METADATA:
            raise CaptureError(f"{self.folder.path}: the name '{name}' is taken")
        try:
            tensor = on_host(value)
        except UnstorableError as error:
            self.left_out[name] = str(error)
            return
        self.shard_of[name] = self.shards
        self.dtypes.add(tensor.dtype)
        self.pending[name] = tensor
        self.pending_bytes += tensor.bits.nbytes
        if self.pending_bytes > SHARD_BYTES:
            self.flush()
        else:
            self.pending[name] = HostTensor(tensor.dtype, tensor.bits.copy())

    def read(self, name: str) -> HostTensor:
        return self.pending.get(name) or read_shard(self.shard_path(self.shard_of[name]))[name]

    def shard_name(self, number: int) -> str:
        """A lone step lies in the folder itself."""
        inner = f"{self.number}/" if len(self.folder.steps) > 1 else ""
        return f"{inner}{number:03}.safetensors"

    def shard_path(self, number: int) -> Path:
        return self.folder.output.path_of(self.shard_name(number))

    def flush(self) -> None:
        if not self.pending:
            return
        self.folder.add_shard(self)
        self.shards += 1
        self.pending, self.pending_bytes, self.stated_once = {}, 0, {}

    def close(self) -> None:
        self.flush()
        left_out, self.left_out = self.left_out, {}
        if left_out:
            name, reason = next(iter(left_out.items()))
            others = f", and so were {len(left_out) - 1} more" if len(left_out) > 1 else ""
            warn(f"'{name}' was left out of the capture, as {reason}{others}")


class CaptureFolder:
    """Replaces the folder's earlier capture when the block ends well. If the block raises, an
    earlier capture stays, and what was recorded waits beside it."""

    def __init__(
        self,
        path: PathLike,
        metadata: Mapping[str, str],
        reads: Path | None = None,
        placement: Placement = ALONE,
    ) -> None:
        """The file that it `reads` stays, though an earlier capture wrote it."""
        self.given, self.placement = Path(path).resolve(), placement
        self.path = placement.capture_in(self.given)
        self.is_new = not os.path.lexists(self.path)
        self.output = OutputFolder(self.path, KIND)
        self.identity, self.process = os.urandom(8).hex(), os.getpid()
        self.metadata = {"origin": ORIGIN, **placement.capture_metadata(self.path), **metadata}
        self.steps: list[Step] = []
        self.last: tuple[Step, int] | None = None  # the shard that was written last
        self.graph: Path | None = None
        self.held: IO[bytes] | None = None  # that shard, while the capture is paused
        self.cannot_write = False
        self.has_paused = False
        with contextlib.ExitStack() as undo, self.writing():
            undo.callback(self.output.close)
            self.output.open()
            if reads:
                self.output.keep(path_from(self.path, reads))
            find_earlier_capture(self.output)
            find_earlier_ranks(self.output, 0)
            self.output.begin()
            undo.pop_all()

    def __enter__(self) -> CaptureFolder:
        return self

    def __exit__(self, kind: type | None, *exception: object) -> None:
        self.close(has_failed=kind is not None)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.cannot_write = True
            raise CaptureError(f"{self.path} cannot hold a capture: {error.strerror}") from error

    def name_graph(self, graph: Path, dialect: str | None, digests: str | None) -> None:
        """`digests` are from before the framework read the file. A `dialect` says that the keys are
        the graph's own names, as a port's are not."""
        is_placed = graph.parent == self.output.room and graph.name in self.output.written
        name = graph.name if is_placed else path_from(self.path, graph)
        self.metadata |= {"graph": name} | ({"dialect": dialect} if dialect else {})
        if digests:
            self.graph, self.metadata[DIGESTS] = graph.absolute(), digests

    def place_graph(self, name: str) -> Path:
        """Where to write a model that is to be part of the capture."""
        shards = [] if self.output.has_ledger else list(self.output.earlier)
        if shards and metadata_of(self.path / shards[0]).get("graph") == name:
            self.output.adopt(name)
        with self.writing():
            return self.output.place(name)

    def step(self) -> Step:
        """Ends the last step and begins another. A second one moves the first into `0/`."""
        if self.steps:
            self.steps[-1].close()
        count = self.steps[0].shards if len(self.steps) == 1 else 0
        lone = [self.steps[0].shard_path(number) for number in range(count)]
        self.steps.append(Step(self, len(self.steps)))
        with self.writing():
            for shard in lone:
                shard.rename(self.output.place(f"0/{shard.name}"))
                del self.output.written[shard.name]
        return self.steps[-1]

    def add_shard(self, step: Step) -> None:
        mark = f"open {self.identity} {step.number} {step.shards}"
        with self.writing():
            path = self.output.place(step.shard_name(step.shards))
            write_shard(path, step.pending, {MARK: mark, **step.metadata, **step.stated_once})
            self.end_last_shard("more" if step.shards else "step")
        self.last = step, step.shards

    def end_last_shard(self, ending: Ending) -> None:
        if not self.last:
            return
        step, number = self.last
        with step.shard_path(number).open("r+b", buffering=0) as file:
            file.seek(MARK_OFFSET)
            file.write(("fail" if step.has_failed and ending != "more" else ending).encode())
        self.output.finish(step.shard_name(number))

    def close(self, has_failed: bool = False) -> None:
        try:
            with self.writing():
                self.end(has_failed)
        finally:
            self.let_go()
            if self.cannot_write or (not self.last and (has_failed or self.is_new)):
                self.output.discard()
            self.output.close()
            if self.is_new and not self.last:
                with contextlib.suppress(OSError):
                    self.path.rmdir()

    def end(self, has_failed: bool) -> None:
        """One that has failed is marked so, and replaces no other. An empty one does, or the
        earlier one would be checked in its place."""
        if self.cannot_write and has_failed:
            return
        if self.steps:
            self.steps[-1].close()
        if self.is_new and not self.output.written:
            return
        is_stale = (
            not has_failed and self.graph and digests_of(self.graph) != self.metadata[DIGESTS]
        )
        is_whole = not (has_failed or is_stale or self.cannot_write)
        if self.last and not is_whole:
            self.last[0].has_failed = True
        self.end_last_shard("done")
        if is_whole or not self.output.is_staging:
            self.output.commit(has_ended=is_whole)
        if is_whole:
            self.clear_around(has_ended=True)
        if is_stale:
            raise CaptureError(f"{self.graph}: it changed while it was being captured")

    def clear_around(self, has_ended: bool) -> None:
        if self.placement.rank == 0 and self.path != self.given:
            remove_all_but_ranks(self.given, self.placement.world_size, has_ended)

    def pause(self) -> None:
        """Shows what there is so far. A lock on the last shard tells a reader that we live."""
        try:
            with self.writing():
                if self.output.is_staging:
                    self.output.commit(has_ended=False)
                    self.output.reopen()
                if not self.has_paused:
                    self.has_paused = True
                    self.clear_around(has_ended=False)
            self.let_go()
            if self.last and not self.last[0].has_failed:
                self.held = self.last[0].shard_path(self.last[1]).open("r+b", buffering=0)
                with contextlib.suppress(OSError):  # it then counts as unfinished until we end
                    fcntl.flock(self.held, fcntl.LOCK_EX)
        finally:
            self.output.close()

    def is_shown(self) -> bool:
        """Whether it was put in the folder, and that has not been emptied since."""
        firsts = f"{self.path}/000.safetensors", f"{self.path}/0/000.safetensors"
        return bool(self.last) and not self.output.is_staging and any(map(os.path.exists, firsts))

    def resume(self) -> None:
        """After `pause` or `close`. Fails if another capture has taken the folder since."""
        with contextlib.ExitStack() as undo, self.writing():
            undo.callback(self.output.close)
            self.output.relock()
            if not self.last or self.identity not in mark_of(self.last[0].shard_path(self.last[1])):
                raise CaptureError(
                    f"{self.path}: another capture has replaced this process's; give each its own "
                    "folder"
                )
            self.output.reopen()
            undo.pop_all()

    def end_paused(self, has_failed: bool) -> None:
        if self.process == os.getpid():
            with contextlib.suppress(CaptureError):  # it was removed or replaced
                self.resume()
                self.close(has_failed)
        self.let_go()

    def let_go(self) -> None:
        if self.held:
            self.held.close()
        self.held = None
