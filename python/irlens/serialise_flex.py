"""What a graph with flex_attention has that needs restating: vmap, and lookups in its regions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.node import map_aggregate, map_arg

from irlens.serialise_fakes import values_in
from irlens.serialise_schema import POSITIONAL, Graph, Node, Value

FLEX_ATTENTION = "torch.ops.higher_order.flex_attention"
INDEX = "torch.ops.aten.index.Tensor"
NESTING = {"_vmap_increment_nesting": 1, "_vmap_decrement_nesting": -1}


class Vmapped:
    """The nodes from one that enters vmap to the one that leaves it, as a function.

    They are written for one element of the batch, so they mean nothing one by one.
    """

    def __init__(self, first: Any) -> None:
        self.nodes: list[Any] = []
        node, depth = first, 0
        while node.op != "output" and (depth or not self.nodes):
            depth += NESTING.get(getattr(node.target, "__name__", ""), 0)
            self.nodes += [] if node.op == "get_attr" else [node]
            node = node.next
        inner = set(self.nodes)
        reads = (operand for each in self.nodes for operand in each.all_input_nodes)
        self.operands = [operand for operand in dict.fromkeys(reads) if operand not in inner]
        self.results = [each for each in self.nodes if not inner.issuperset(each.users)]

    def __call__(self, *operands: Any) -> list[Any]:
        values = dict(zip(self.operands, operands, strict=True))
        interpreter = torch.fx.Interpreter(torch.nn.Module(), graph=torch.fx.Graph())
        depth = torch._C._functorch.get_dynamic_layer_stack_depth()
        try:
            for node in self.nodes:
                args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
                run: Callable[..., Any] = getattr(interpreter, node.op)
                values[node] = run(node.target, args, kwargs)
        finally:
            torch._C._functorch.pop_dynamic_layer_stack_and_undo_to_depth(depth)
        return [values[node] for node in self.results]


def enters_vmap(node: Any) -> bool:
    return NESTING.get(getattr(node.target, "__name__", "")) == 1


def lookup_in(node: Node) -> list[Value] | None:
    """The table and then the indices, if each is a scalar. Each tracer spells this its own way."""
    arguments = [argument for _, argument, _ in node.arguments]
    if node.target.endswith(".flat_apply") and str(arguments[2]).endswith(".ModIndex"):
        arguments = arguments[3:]
    elif node.target not in (INDEX, "_operator.getitem"):
        return None
    items: list[Any] = []
    map_aggregate(arguments, items.append)
    are_tensors = all(isinstance(item, Value) and item.meta for item in items)
    return items if are_tensors and all(item.fake.ndim == 0 for item in items[1:]) else None


def join_lookups(region: Graph) -> None:
    """Makes `bias[h][i]` into `bias[h, i]`, as irlens runs a region on all indices at once."""
    lookups: dict[Value | None, list[Value]] = {}
    for node in region.nodes:
        if found := lookup_in(node):
            table, *indices = lookups[node.results[0]] = (
                lookups.get(found[0], found[:1]) + found[1:]
            )
            node.target = INDEX
            node.arguments = [("self", table, POSITIONAL), ("indices", indices, POSITIONAL)]
    read = {*values_in([node.arguments for node in region.nodes]), *region.outputs}
    unread = lookups.keys() - read
    region.nodes = [node for node in region.nodes if unread.isdisjoint(node.results)]


def restate_regions(arguments: Any) -> None:
    map_aggregate(arguments, lambda item: join_lookups(item) if isinstance(item, Graph) else None)
