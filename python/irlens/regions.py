"""The blocks of code that an exported program wraps, and where it has autocast."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from irlens.torch_settings import AUTOCAST_DTYPES, short_name

# The beginnings of the names of operators that take operands of their result's dtype alone.
PRODUCTS = (
    "linear", "matmul", "mm.default", "bmm.default", "addmm.default", "baddbmm.default", "einsum",
    "conv", "lstm", "gru", "rnn_", "prelu",
)  # fmt: skip
IS_ENABLED = 2  # the place of that argument of wrap_with_autocast


def name_of(node: Any) -> str:
    return getattr(node.target, "__name__", "")


def scopes_of(node: Any) -> tuple[str, ...]:
    return tuple(path for path, _ in (node.meta.get("nn_module_stack") or {}).values() if path)


def wrapped_regions(module: Any) -> Iterator[tuple[Any, Any]]:
    """Each node that wraps a block of code, with that block."""
    for node in module.graph.nodes:
        if name_of(node).startswith("wrap"):
            for source in node.all_input_nodes:
                if source.op == "get_attr":
                    yield node, getattr(module, source.target)


def turns_on(wrapper: Any) -> bool:
    return name_of(wrapper) == "wrap_with_autocast" and wrapper.args[IS_ENABLED]


def calls_other_modules(wrapper: Any, region: Any) -> bool:
    return any(len(scopes_of(node)) > len(scopes_of(wrapper)) for node in region.graph.nodes)


def open_regions(module: Any, is_in_autocast: bool = False) -> Iterator[Any]:
    """Those that irlens inlines, in ir/fx/regions.c, so that their values can be captured: each
    that turns autocast on, lies in one that does, calls other modules, or holds such a region."""
    for wrapper, region in wrapped_regions(module):
        is_on = is_in_autocast or turns_on(wrapper)
        inner = list(open_regions(region, is_on))
        if is_on or inner or calls_other_modules(wrapper, region):
            yield region
            yield from inner


def dtype_of(node: Any) -> str:
    """Of its first result."""
    value = node.meta.get("val")
    first = value[0] if isinstance(value, tuple | list) and value else value
    return short_name(getattr(first, "dtype", ""))


def nodes_outside_autocast(module: Any) -> Iterator[Any]:
    yield from module.graph.nodes
    for wrapper, region in wrapped_regions(module):
        if not turns_on(wrapper):
            yield from nodes_outside_autocast(region)


def autocast_of_export(program: Any) -> str | None:
    """The dtype of the autocast that was on around the export. The graph does not say so, but has
    products that narrow their operands, and runs only under the same."""
    for node in nodes_outside_autocast(program.graph_module):
        is_narrow = name_of(node).startswith(PRODUCTS) and dtype_of(node) in AUTOCAST_DTYPES
        if is_narrow and "f32" in map(dtype_of, node.all_input_nodes):
            return dtype_of(node)
    return None


def drop_dtype_assertions(program: Any) -> None:
    """Before each cast, an export asserts the dtype that it saw, which autocast may change."""
    from torch.fx import GraphModule

    for module in program.graph_module.modules():
        if isinstance(module, GraphModule):
            for node in list(module.graph.nodes):
                if name_of(node).startswith("_assert_tensor_metadata"):
                    module.graph.erase_node(node)
            module.recompile()
