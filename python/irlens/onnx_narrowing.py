"""Finds the fewest nodes of an ONNX model that go wrong when they run together, undisturbed.

Each trial is a session of the nodes that lead to one value, fed with recorded values.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from onnx import helper

from irlens.disturbance import Symptom, fewest
from irlens.errors import CaptureError
from irlens.onnx_graph import OnnxGraph, names_read, results_of
from irlens.onnx_sessions import ONNX_OF_DTYPE, Sessions, to_ort, view_of
from irlens.tensors import HostTensor

# Two bisections of a graph run about this many times its nodes. Past that, the span stays longer.
MOST_PASSES = 24
NODES_LIKE_A_SESSION = 8  # what opening one costs, however small it is
FEWEST_TRIALS = 100


class Narrowing:
    def __init__(self, graph: OnnxGraph, sessions: Sessions, symptom: Symptom) -> None:
        self.graph, self.sessions, self.symptom, self.step = graph, sessions, symptom, symptom.step
        self.place = {name: i for i, node in enumerate(graph.nodes) for name in results_of(node)}
        self.allowance = MOST_PASSES * len(graph.nodes) + FEWEST_TRIALS * NODES_LIKE_A_SESSION
        self.shown: tuple[str, HostTensor, list[str]] | None = None  # by the latest trial that did

    def trace(self, target: str, hidden: Collection[str]) -> tuple[list[str], list[str]]:
        """The values that are computed on the way to `target`, in order, and those that are fed."""
        computed, fed, waiting = {target}, set(), [target]
        while waiting:
            for name in names_read(self.graph.nodes[self.place[waiting.pop()]]):
                if name in self.step and name not in hidden:
                    fed.add(name)
                elif name in self.place and name not in computed:
                    computed.add(name)
                    waiting.append(name)
        return sorted(computed, key=lambda name: (self.place[name], name)), sorted(fed)

    def recorded_before(self, target: str) -> list[str]:
        computed, _ = self.trace(target, self.place)
        return [name for name in computed if name in self.step and name != target]

    def type_of(self, name: str, tensor: HostTensor) -> Any:
        """As the model declares it, since a runtime fuses by what it knows of the shapes."""
        declared = self.graph.declared.get(name)
        if declared and declared.type.tensor_type.HasField("shape"):
            return declared.type
        return helper.make_tensor_type_proto(ONNX_OF_DTYPE[tensor.dtype], tensor.bits.shape)

    def shows(self, target: str, hidden: Collection[str]) -> bool:
        if self.allowance <= 0:
            return False
        computed, fed = self.trace(target, set(hidden))
        self.allowance -= len(computed) + NODES_LIKE_A_SESSION
        nodes = [self.graph.nodes[i] for i in sorted({self.place[name] for name in computed})]
        # A node that is run for one of its results gives the others too.
        made = {name for node in nodes for name in results_of(node)}
        feed = {name: self.step.read(name) for name in fed if name not in made}
        part = self.graph.part(nodes, {n: self.type_of(n, t) for n, t in feed.items()}, [target])
        try:
            session = self.sessions.open(part.SerializeToString(), self.graph.folder)
            result = self.sessions.run(session, {n: to_ort(t) for n, t in feed.items()})[target]
        except CaptureError:
            return False
        tensor = view_of(result)
        if not tensor or not self.symptom.shows_in(target, tensor):
            return False
        unrecorded = sorted(name for name in made if name in self.step and name != target)
        self.shown = target, HostTensor(tensor.dtype, tensor.bits.copy()), unrecorded
        return True

    def first_to_show(self, target: str) -> str:
        """A bisection, in which a value that is right clears all that it is computed from."""
        suspects = self.recorded_before(target)
        while suspects and self.allowance > 0:
            middle = suspects.pop(len(suspects) // 2)
            before = set(self.recorded_before(middle))
            shows = self.shows(middle, before)
            target = middle if shows else target
            suspects = [name for name in suspects if (name in before) == shows]
        return target

    def keep_smallest_stretch(self) -> None:
        if self.symptom.key not in self.place:
            return
        target = self.first_to_show(self.symptom.key)
        fewest(self.recorded_before(target), lambda hidden: self.shows(target, hidden))
        if self.shown:
            self.symptom.keep_stretch(*self.shown)
