"""Adds the functions that the user gave for ONNX operators to a model that is being dumped."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import onnx

from irlens.references import References

MARK = "irlens.reference"  # in a function's metadata


def domain_and_name(operator: Any) -> tuple[str, str]:
    """Of ("my.domain", "Op"), "my.domain::Op" or "my.domain.Op"."""
    if isinstance(operator, str):
        operator = operator.replace("::", ".").rpartition(".")[::2]
    domain, name = operator[:2]
    return "" if domain in ("onnx", "ai.onnx") else domain, name


def protos_of(function: Any) -> list[Any]:
    """Its own, and then those of the functions that it calls. None for a function of PyTorch's."""
    onnx_ir = sys.modules.get("onnx_ir")
    if onnx_ir and isinstance(function, onnx_ir.Function):
        return [onnx_ir.serde.serialize_function(function)]
    if hasattr(function, "to_function_proto"):
        called = getattr(function.function_ir, "called_functions", {})
        return [function.to_function_proto(), *called.values()]
    return [function] if isinstance(function, onnx.FunctionProto) else []


def operators_in(nodes: Any) -> Iterator[tuple[str, str]]:
    for node in nodes:
        yield node.domain, node.op_type
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from operators_in(graph.node)


def add_references(model: Any, references: References) -> None:
    """Those that it calls, and has no function of its own for."""
    available: dict[tuple[str, str], Any] = {}
    for operator, function in references.given.items():
        if protos := protos_of(function):
            available = {(each.domain, each.name): each for each in protos[1:]} | available
            available[domain_and_name(operator)] = protos[0]
        elif not callable(function) or "torch" not in sys.modules:
            cause = f"a {type(function).__name__} is no FunctionProto or onnxscript function"
            references.warn_once(str(operator), f"the reference for {operator} is unused: {cause}")
    for own in model.functions:
        available.pop((own.domain, own.name), None)
    callers = [model.graph, *model.functions] if available else []
    for caller in callers:
        for operator in dict.fromkeys(operators_in(caller.node)):
            if operator in available:
                added = model.functions.add()
                added.CopyFrom(available.pop(operator))
                added.domain, added.name, added.overload = *operator, ""
                added.metadata_props.add(key=MARK, value="1")
                callers.append(added)
