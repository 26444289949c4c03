"""Adds a graph to a folder of dumps, from the middle of any compiler's pipeline."""

from __future__ import annotations

import dataclasses
import os
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from irlens import program
from irlens.dump_folder import DumpFolder, Shapes
from irlens.errors import complain
from irlens.output_folder import write_whole
from irlens.ranks import Placement, placement_of, takes_parts
from irlens.tensors import HostTensor


class Source(Protocol):
    """A graph of one framework, with its example inputs."""

    suffix: str

    @property
    def compilation(self) -> str | None: ...
    def shapes(self) -> Shapes: ...
    def stored_inputs(self) -> dict[str, HostTensor]: ...
    def input_types(self) -> dict[str, Any]: ...
    def serialise(self, earlier_types: Mapping[str, Any], folder: DumpFolder) -> bytes: ...


@dataclasses.dataclass
class Series:
    """What the dumps of one graph hand on to the next."""

    shapes: Shapes = dataclasses.field(default_factory=dict)
    input_types: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    inputs_file: str | None = None
    is_guessed: bool = False  # nothing named the graph


def shapes_agree(a: Any, b: Any) -> bool:
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(None in (m, n) or m == n for m, n in zip(a, b, strict=True))


def takes_the_same(a: Shapes, b: Shapes) -> bool:
    """Inputs pair as the program pairs them: by name, or else by place."""
    if a.keys() <= b.keys() or b.keys() <= a.keys():
        return all(shapes_agree(a[name], b[name]) for name in a.keys() & b.keys())
    return len(a) == len(b) and all(map(shapes_agree, a.values(), b.values()))


def source_class(graph: Any) -> Callable[[Any, Any], Source] | None:
    onnx, onnx_ir, torch = map(sys.modules.get, ("onnx", "onnx_ir", "torch"))
    if onnx and isinstance(graph, onnx.ModelProto):
        from irlens.serialise_onnx import OnnxSource

        return OnnxSource
    if onnx_ir and isinstance(graph, onnx_ir.Model):
        from irlens.serialise_onnx_ir import OnnxIrSource

        return OnnxIrSource
    if torch and isinstance(getattr(graph, "graph", graph), torch.fx.Graph):
        from irlens.serialise_fx import FxSource

        return FxSource
    return None


def source_of(graph: Any, example_inputs: Any) -> Source:
    if source := source_class(graph):
        return source(graph, example_inputs)
    raise TypeError(
        f"expected an FX graph, an ExportedProgram or an ONNX model, not {type(graph).__name__}"
    )


@dataclasses.dataclass
class Followed:
    """Serves as the `graph_id` of a graph that hooks follow. Its first dump settles the id."""

    graph_id: str | None = None
    is_new: bool = False  # it goes on from no earlier dump, whatever inputs it takes
    is_unchanged: bool = False  # since its last dump, so the pass gets only a line in the index


class Run:
    """All that this process has dumped into one folder."""

    def __init__(self, path: Path) -> None:
        self.folder = DumpFolder(path)
        self.series: dict[str, Series] = {}  # by graph id, the last one dumped last

    def guess_id(self, shapes: Shapes, is_new: bool, ranks: int) -> str:
        for graph_id, series in reversed(self.series.items()):
            fits = takes_the_same(series.shapes, shapes) or takes_parts(
                series.shapes, shapes, ranks
            )
            if not is_new and series.is_guessed and fits:
                return graph_id
        graph_id = f"main {len(self.series) + 1}" if self.series else "main"
        self.series[graph_id] = Series(is_guessed=True)
        return graph_id

    def add(
        self, graph: Any, example_inputs: Any, entry: dict[str, Any], followed: Followed
    ) -> None:
        """A dump that fails is listed too, or its changes would be laid on the next pass."""
        folder = self.folder
        with folder.adding():
            stem = folder.next_stem("_".join(filter(None, (entry["stage"], entry["pass"]))))
            folder.dumps.append(entry)
            try:
                if followed.is_unchanged:
                    entry["unchanged"] = True
                    return
                source = source_of(graph, example_inputs)
                entry["graph"] = (
                    entry["graph"]
                    or source.compilation
                    or self.guess_id(source.shapes(), followed.is_new, entry.get("world_size", 1))
                )
                self.write(source, stem, entry)
            finally:
                entry["graph"] = entry["graph"] or next(reversed(self.series), "main")
                followed.graph_id = entry["graph"]
                folder.write_index()
                # A dump that could not be written costs no earlier run.
                if entry["file"] or not folder.output.is_staging:
                    folder.show()
            self.write_text(stem, entry["file"])

    def write_text(self, stem: str, file: str) -> None:
        if program.find():
            self.folder.output.reopen()
            try:
                text = self.folder.claim(f"{stem}.irl")[0]
                program.run("dump", self.folder.path / file, "-o", text)
            finally:
                self.folder.show()

    def write(self, source: Source, stem: str, entry: dict[str, Any]) -> None:
        series = self.series[entry["graph"]] = self.series.pop(entry["graph"], Series())
        shapes = source.shapes()
        if tensors := source.stored_inputs():
            series.inputs_file = self.folder.store_inputs(stem, tensors)
        elif not shapes.keys() <= series.shapes.keys():
            series.inputs_file = None
        if shapes.keys() - series.input_types.keys() and len(shapes) == len(series.input_types):
            series.input_types = dict(zip(shapes, series.input_types.values(), strict=True))
        series.input_types = source.input_types() or series.input_types
        series.shapes = {name: shape or series.shapes.get(name) for name, shape in shapes.items()}

        name, content = stem + source.suffix, source.serialise(series.input_types, self.folder)
        write_whole(self.folder.claim(name)[0], [content])
        entry.update(file=name, inputs=series.inputs_file)


# A pipeline calls dump_graph with nothing to hold these in.
_runs: dict[Path, Run] = {}
_lock = threading.RLock()


def run_in(root: Path, placement: Placement) -> Run:
    path = placement.folder_in(root)
    if path not in _runs or not _runs[path].folder.is_shown():
        _runs[path] = Run(path)
        # Where one process shards, a rank goes on from what is known of the whole graph's inputs.
        if placement.rank and root in _runs:
            _runs[path].folder.beside = _runs[root].folder.identity
            for graph_id, series in _runs[root].series.items():
                _runs[path].series[graph_id] = dataclasses.replace(series, inputs_file=None)
    return _runs[path]


def dump_graph(
    graph: Any,
    pass_name: str,
    stage: str | None = None,
    example_inputs: Any = None,
    *,
    graph_id: str | Followed | None = None,
    folder: str | os.PathLike[str] | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    references: Mapping[Any, Any] | None = None,
) -> Path | None:
    """Adds the graph, as it is after a pass, to `folder` or else IRLENS_DUMP_DIR.

    `references` has a function for each custom operator that is a real kernel. They hold for the
    folder's later dumps too.

    Returns the file, or None if none was written. It never raises: a failure is a warning.
    """
    folder = folder or os.environ.get("IRLENS_DUMP_DIR")
    entry: dict[str, Any] = {"file": None}
    try:
        if not folder or not (placement := placement_of(rank, world_size)).dumps:
            return None
        followed = graph_id if isinstance(graph_id, Followed) else Followed(graph_id)
        names = {"pass": pass_name, "stage": stage, "graph": followed.graph_id}
        entry |= {key: None if name is None else str(name) for key, name in names.items()}
        entry |= placement.facts()
        with _lock:
            run = run_in(Path(folder).resolve(), placement)
            run.folder.references.given.update(references or {})
            run.add(graph, example_inputs, entry, followed)
    except Exception as error:
        has_graph = isinstance(error, program.ProgramError)
        missing = "has no IR text" if has_graph else "was not written"
        cause = getattr(error, "strerror", None) or error
        complain(f"the dump after '{pass_name}' {missing}: {cause}")
        if not has_graph:
            return None
    return run.folder.path / entry["file"] if entry["file"] else None
