"""Credits each change of a graph to the pass that made it, however passes are nested.

The graph is looked at whenever a pass starts or ends, and is dumped if its fingerprint has changed.
A change that is seen at a pass's end is that pass's. One that is seen at its start belongs to the
pass around it, or to the code between passes. So no change is ever laid on a later pass.

Nothing here raises into the pipeline, and a pass's own result or exception goes through untouched.
"""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from irlens import dumps
from irlens.errors import complain
from irlens.fingerprints import fingerprint_of

FIRST, OUTSIDE = "input", "outside-passes"
# Following a graph keeps it alive. A pipeline seldom works on more than this many by turns.
MOST_TRACKS = 4


@dataclasses.dataclass
class Pass:
    """One call of a pass."""

    name: str
    graph: Any  # that it is given
    graph_after: Callable[[Any], Any]  # from what it returns
    is_manager: bool = False  # it only runs others, so it is no stage of theirs
    is_atomic: bool = False  # its graph is not whole until it ends
    track: Track | None = None
    is_idle: bool = True  # nothing has changed since it started


@dataclasses.dataclass
class Track:
    """One graph on its way through the passes."""

    followed: dumps.Followed
    graph: Any  # the object that now holds it
    fingerprint: Any  # at its last dump


class Calls(threading.local):
    def __init__(self) -> None:
        self.open: list[Pass] = []  # the outermost first
        self.is_dumping = False  # which may run passes too


def holds(outer: Any, inner: Any) -> bool:
    """Whether an FX module is a part of another, as the branch of a `cond` is."""
    outer = getattr(outer, "graph_module", outer)
    return hasattr(outer, "modules") and any(part is inner for part in outer.modules())


class PassTracker:
    def __init__(self, example_inputs: Any, graph_id: str | None, options: dict[str, Any]) -> None:
        self.example_inputs, self.graph_id, self.options = example_inputs, graph_id, options
        self.tracks: deque[Track] = deque(maxlen=MOST_TRACKS)
        self.calls = Calls()
        self.is_closed = False

    @contextlib.contextmanager
    def harmless(self, name: str) -> Iterator[None]:
        self.calls.is_dumping = True
        try:
            yield
        except Exception as error:
            complain(f"the pass '{name}' could not be followed: {error}")
        finally:
            self.calls.is_dumping = False

    def run(self, name: str, describe: Callable[[], Pass], call: Callable[[], Any]) -> Any:
        """Calls a pass. `name` serves if it cannot be described."""
        outer = self.calls.open[-1] if self.calls.open else None
        current = None
        if not (self.is_closed or self.calls.is_dumping or (outer and outer.is_atomic)):
            with self.harmless(name):
                current = self.enter(describe(), outer)
        if not current:
            return call()
        try:
            result = call()
        except Exception:
            self.leave(current, lambda: None)
            raise
        else:
            self.leave(current, lambda: current.graph_after(result))
        finally:
            self.calls.open.pop()
        return result

    def enter(self, current: Pass, outer: Pass | None) -> Pass | None:
        # One call may go through two hooks: its manager's and its own, or its base class's.
        is_again = outer and outer.name == current.name and outer.graph is current.graph
        if is_again or not dumps.source_class(current.graph):
            return None
        if outer and outer.track and holds(outer.track.graph, current.graph):
            whole = outer.track.graph
            current.graph, current.graph_after = whole, lambda _: whole
        current.track = track = self.track_of(current.graph, outer)
        track.graph = current.graph
        owners = [each for each in self.calls.open if each.track is track]
        self.look(track, owners)
        self.calls.open.append(current)
        return current

    def leave(self, current: Pass, graph_after: Callable[[], Any]) -> None:
        track = current.track
        assert track and current is self.calls.open[-1]
        with self.harmless(current.name):
            graph = graph_after()
            track.graph = graph if dumps.source_class(graph) else current.graph
            owners = [each for each in self.calls.open if each.track is track]
            self.look(track, owners)
            if current.is_idle and not current.is_manager:
                self.dump(track, owners, is_unchanged=True)

    def track_of(self, graph: Any, outer: Pass | None) -> Track:
        """An unknown object goes on with a graph of which it is a copy, or else starts its own."""
        for track in self.tracks:
            if track.graph is graph:
                return track
        if outer and outer.track:
            shapes = [dumps.source_of(g, None).shapes() for g in (outer.track.graph, graph)]
            if shapes[0].keys() == shapes[1].keys() and dumps.takes_the_same(*shapes):
                return outer.track
        elif self.tracks and (
            self.graph_id or self.tracks[-1].fingerprint == fingerprint_or_none(graph)
        ):
            return self.tracks[-1]
        examples = None if self.tracks else self.example_inputs
        followed = dumps.Followed(None if self.tracks else self.graph_id, is_new=bool(self.tracks))
        self.tracks.append(track := Track(followed, graph, fingerprint_or_none(graph)))
        dumps.dump_graph(graph, FIRST, None, examples, graph_id=followed, **self.options)
        return track

    def look(self, track: Track, owners: list[Pass]) -> None:
        """Dumps the graph if it may have changed."""
        before, track.fingerprint = track.fingerprint, fingerprint_or_none(track.graph)
        if before is None or before != track.fingerprint:
            self.dump(track, owners)
            for owner in owners:
                owner.is_idle = False

    def dump(self, track: Track, owners: list[Pass], is_unchanged: bool = False) -> None:
        name = owners[-1].name if owners else OUTSIDE
        stage = ".".join(each.name for each in owners[:-1] if not each.is_manager) or None
        track.followed.is_unchanged = is_unchanged
        dumps.dump_graph(track.graph, name, stage, graph_id=track.followed, **self.options)

    def close(self) -> None:
        """What was changed after the last pass is dumped too."""
        self.is_closed = True
        while self.tracks:
            track = self.tracks.popleft()
            with self.harmless(OUTSIDE):
                if not was_saved(track.graph):
                    self.look(track, [])


def was_saved(graph: Any) -> bool:
    """Saving a ModelProto with external data takes its weights out of it."""
    weights = getattr(getattr(graph, "graph", None), "initializer", ())
    return any(tensor.external_data and not tensor.raw_data for tensor in weights)


def fingerprint_or_none(graph: Any) -> Any:
    """A graph that has no fingerprint is dumped every time."""
    try:
        return fingerprint_of(graph)
    except Exception:
        return None
