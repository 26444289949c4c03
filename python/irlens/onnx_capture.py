"""Records an ONNX model in ONNX Runtime.

A session keeps all of its outputs alive, so the graph runs a stretch at a time, with a session for
each shard of values. A stretch is fed the very values that were recorded before it.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from irlens.disturbance import Differences, undisturbed_run
from irlens.folder import SHARD_BYTES, Step
from irlens.inputs import Inputs
from irlens.onnx_engines import StepRecorder
from irlens.onnx_graph import OnnxGraph, names_read, results_of
from irlens.onnx_narrowing import Narrowing
from irlens.onnx_sessions import Sessions, parse_type, to_ort, view_of
from irlens.tensors import HostTensor

LEAST_GUESS_BYTES = SHARD_BYTES // 32


class Recorder:
    """One run of the graph."""

    def __init__(self, graph: OnnxGraph, sessions: Sessions, wanted: set[str], step: Step) -> None:
        self.graph, self.sessions, self.wanted, self.step = graph, sessions, wanted, step
        self.live: dict[str, Any] = {}  # the OrtValues that later nodes read
        self.types: dict[str, Any] = {}
        self.guess = LEAST_GUESS_BYTES  # for a value whose shape cannot be inferred

    def record(self, inputs: Inputs) -> None:
        for name, tensor in inputs.items():
            self.step.add(name, tensor)
            self.guess = max(self.guess, tensor.bits.nbytes)
            self.live[name], self.types[name] = to_ort(tensor), self.graph.declared[name].type
        sizes = self.graph.sizes({name: tensor.bits.shape for name, tensor in inputs.items()})
        start = 0
        while start < len(self.graph.nodes):
            end = self.end_of_stretch(start, sizes)
            self.run_stretch(start, end)
            start = end

    def end_of_stretch(self, start: int, sizes: dict[str, int]) -> int:
        """Just after a wanted value, where no fusion was possible anyway."""
        total, end = 0, start
        for place in range(start, len(self.graph.nodes)):
            names = self.wanted.intersection(results_of(self.graph.nodes[place]))
            total += sum(sizes.get(name, self.guess) for name in names)
            if total > SHARD_BYTES and end > start:
                return end
            end = place + 1 if names else end
        return len(self.graph.nodes)

    def run_stretch(self, start: int, end: int) -> None:
        nodes, last_reader = self.graph.nodes[start:end], self.graph.last_reader
        feed = {name: self.live[name] for n in nodes for name in names_read(n) if name in self.live}
        self.live = {n: value for n, value in self.live.items() if last_reader.get(n, 0) >= end}
        computed = [name for node in nodes for name in results_of(node)]
        read_later = {name for name in computed if last_reader.get(name, 0) >= end}
        outputs = [name for name in computed if name in self.wanted or name in read_later]
        if not outputs:
            return
        part = self.graph.part(nodes, {name: self.types[name] for name in feed}, outputs)
        session = self.sessions.open(part.SerializeToString(), self.graph.folder)
        spellings = {output.name: output.type for output in session.get_outputs()}
        results = self.sessions.run(session, feed)
        del session, feed
        for name, value in results.items():
            self.take(name, value)
            if name in read_later:
                self.hand_on(name, value, spellings[name])

    def take(self, name: str, value: Any) -> None:
        if name not in self.wanted:
            return
        if tensor := view_of(value):
            self.step.add(name, tensor)
            self.guess = max(self.guess, tensor.bits.nbytes)
        elif value.has_value() and value.is_tensor():
            self.step.left_out[name] = f"safetensors has no {value.data_type()}"

    def hand_on(self, name: str, value: Any, spelling: str) -> None:
        tensor = view_of(value)
        # A copy, since each result of a run keeps the others alive.
        self.live[name] = to_ort(HostTensor(tensor.dtype, tensor.bits.copy())) if tensor else value
        self.types[name] = parse_type(spelling, tensor.bits.shape if tensor else None)


def keep_differences(graph: OnnxGraph, sessions: Sessions, inputs: Inputs, step: Step) -> None:
    feed = {name: to_ort(tensor) for name, tensor in inputs.items()}
    outputs = sessions.run(sessions.open(str(sessions.path)), feed)
    views = {name: view for name, value in outputs.items() if (view := view_of(value))}
    differences = Differences(step, views)
    differences.keep()
    if symptom := differences.symptom():
        Narrowing(graph, sessions, symptom).keep_smallest_stretch()


def record_step(
    graph: OnnxGraph, sessions: Sessions, wanted: set[str], inputs: Inputs, step: Step
) -> None:
    Recorder(graph, sessions, wanted, step).record(inputs)
    step.flush()
    with undisturbed_run(step):
        keep_differences(graph, sessions, inputs, step)


class OnnxRuntime:
    def __init__(self, provider: str, optimization: str, gpu: int | None) -> None:
        self.settings = provider, optimization, gpu
        self.metadata = Sessions(Path(), *self.settings).metadata()

    def open(self, path: Path, graph: OnnxGraph, wanted: set[str]) -> StepRecorder:
        return functools.partial(record_step, graph, Sessions(path, *self.settings), wanted)
