"""The bodies of a graph's custom operators, as the `references` of its dump.

A body holds for the literals and the operand types that it was traced with, and the program finds
it again by those. So calls that are alike share one trace, in this dump and in later ones.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx.node import map_aggregate

from irlens import serialise_schema as schema
from irlens.errors import first_line
from irlens.references import References
from irlens.serialise_fakes import plain, type_of, values_in
from irlens.serialise_nodes import Writer, target_name
from irlens.serialise_schema import KEYWORD, Graph, Json, Node, Value
from irlens.trace_body import (
    Body,
    Function,
    UntraceableError,
    python_body,
    trace_body,
    written_operands,
)

# An argument of ours, for calls that differ only in their strides and yet have other bodies.
VARIANT = "irlens_variant"


def short_name(operator: Any) -> str:
    """`demo.norm` for a packet, and `demo.norm.default` for an overload, however it is spelt."""
    if isinstance(operator, torch._library.custom_ops.CustomOpDef):
        operator = operator._opoverload
    is_spelt = isinstance(operator, str | torch._ops.OpOverloadPacket)
    name = str(operator) if is_spelt else target_name(operator)
    return name.removeprefix("torch.ops.").replace("::", ".")


def calls_in(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        yield node
        if node.schema is None:
            regions: list[Any] = []
            map_aggregate([argument for _, argument, _ in node.arguments], regions.append)
            for region in regions:
                yield from calls_in(region) if isinstance(region, Graph) else ()


def key_of(argument: Any, has_strides: bool) -> Any:
    if isinstance(argument, list | tuple):
        return tuple(key_of(item, has_strides) for item in argument)
    if not isinstance(argument, Value):
        return repr(argument)  # as 1, 1.0 and True are equal
    fake = argument.fake
    if not isinstance(fake, torch.Tensor):
        return type(fake), has_strides and plain(fake)
    return type_of(fake) if has_strides else (fake.dtype, *map(plain, fake.shape))


def steps_of(body: Body) -> str:
    return json.dumps([schema.node_json(node) for node in body.writer.graph.nodes])


class Collector:
    """Finds the bodies for one dump."""

    def __init__(self, references: References, sizes: Any) -> None:
        self.references = references
        self.given = {short_name(key): function for key, function in references.given.items()}
        # A trace follows the example's sizes, and takes their ranges for granted.
        self.sizes = frozenset((s, n, sizes.var_to_range[s]) for s, n in sizes.var_to_val.items())
        self.variants: dict[Any, list[Body]] = {}  # by all that the program can see of a call
        self.refused: set[str] = set()

    def function_for(self, call: Node) -> Function | None:
        name = call.target.removeprefix("torch.ops.") if self.given else ""
        return self.given.get(name) or self.given.get(name.rpartition(".")[0]) or python_body(call)

    def body_for(self, function: Function, call: Node) -> Body | Exception:
        operands = values_in(call.arguments)
        if any(operands.count(written) > 1 for written in written_operands(call)):
            return UntraceableError("it writes a tensor that it is given twice")
        if call.schema is None and not call.results:
            return UntraceableError("it has no schema to say what it writes")
        key = function, call.target, key_of(call.arguments, has_strides=True), self.sizes
        if key not in self.references.traces:
            try:
                self.references.traces[key] = trace_body(function, call)
            except Exception as error:
                self.references.traces[key] = UntraceableError(first_line(error))
        body: Body | Exception = self.references.traces[key]
        return body

    def add_calls(self, graph: Graph, callers: tuple[str, ...] = ()) -> None:
        for call in calls_in(graph):
            if not (function := self.function_for(call)):
                continue
            call.arguments = [each for each in call.arguments if each[0] != VARIANT]
            is_circular = call.target in callers
            body = (
                UntraceableError("it calls itself")
                if is_circular
                else self.body_for(function, call)
            )
            if isinstance(body, Body):
                self.add(call, body, callers)
            else:
                self.refuse(call, str(body))

    def refuse(self, call: Node, cause: str) -> None:
        self.refused.add(call.target)
        name = short_name(call.target).removesuffix(".default")
        self.references.warn_once(
            name,
            f"{name} stays unchecked, as its body cannot be traced: {cause.rstrip('.')}. Say what "
            "it computes in plain PyTorch, with references={operator: function}",
        )

    def add(self, call: Node, body: Body, callers: tuple[str, ...]) -> None:
        known = self.variants.setdefault((call.target, key_of(call.arguments, False)), [])
        alike = (at for at, b in enumerate(known) if b is body or steps_of(b) == steps_of(body))
        place = next(alike, len(known))
        variant = [(VARIANT, place, KEYWORD)] if place else []
        call.arguments = call.arguments + variant
        if place == len(known):
            known.append(body)
            body.call.arguments = [a for a in body.call.arguments if a[0] != VARIANT] + variant
            self.add_calls(body.writer.graph, (*callers, call.target))

    def bodies(self) -> list[Body]:
        """An operator has a body for all of its calls or for none, lest one take another's."""
        found = [body for known in self.variants.values() for body in known]
        return [body for body in found if body.call.target not in self.refused]


def references_json(writer: Writer, references: References) -> tuple[list[Json], dict[str, Any]]:
    """The bodies that the writer's graph calls, and their constants by path."""
    collector = Collector(references, writer.fakes.sizes)
    collector.add_calls(writer.graph)
    entries: list[Json] = []
    constants: dict[str, Any] = {}
    for place, body in enumerate(collector.bodies()):
        weights = {f"{path}.{place}": held for path, held in body.writer.weights.items()}
        constants |= {path: tensor for path, (_, tensor) in weights.items()}
        call, values = schema.node_json(body.call), {p: value for p, (value, _) in weights.items()}
        module = schema.module_json(body.writer.graph, values, [])
        entries.append({"target": call["target"], "inputs": call["inputs"], **module})
    return entries, constants
