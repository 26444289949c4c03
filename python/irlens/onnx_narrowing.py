"""Finds the fewest nodes of an ONNX model that go wrong when they run together, undisturbed.

Each trial is a session of the nodes that lead to one value, fed with recorded values.
"""

from __future__ import annotations

import functools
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


def carriers_of_input(graph: OnnxGraph) -> set[str]:
    """The values that depend on an input's elements. The rest, such as shapes, are right whatever
    went wrong before them."""
    carriers = {info.name for info in graph.model.graph.input} - graph.weights.keys()
    for node in graph.nodes:
        if node.op_type not in ("Shape", "Size") and not carriers.isdisjoint(names_read(node)):
            carriers.update(results_of(node))
    return carriers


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
        """A bisection, in which a value that is right is taken to clear all that leads to it."""
        carriers = carriers_of_input(self.graph)
        suspects = [name for name in self.recorded_before(target) if name in carriers]
        while suspects and self.allowance > 0:
            middle = suspects.pop(len(suspects) // 2)
            shows = self.shows(middle, self.place)
            before = set(self.trace(middle, carriers & self.place.keys())[0])
            target = middle if shows else target
            suspects = [name for name in suspects if (name in before) == shows]
        return target

    def keep_smallest_stretch(self) -> None:
        if self.symptom.key not in self.place:
            return
        target: str | None = self.first_to_show(self.symptom.key)
        hidden = self.recorded_before(self.symptom.key)
        while target:
            computed, _ = self.trace(target, set(hidden))
            hidden = [name for name in computed if name in self.step and name != target]
            hidden = fewest(hidden, functools.partial(self.shows, target))
            # A value can be right though one before it is not, as an index may be, so the
            # bisection may have gone too far.
            target = next((name for name in hidden if self.shows(name, hidden)), None)
        if self.shown:
            self.symptom.keep_stretch(*self.shown)
