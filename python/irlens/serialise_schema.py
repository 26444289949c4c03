"""The JSON of PyTorch's export schema, for any operator and any argument."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from typing import Any

import sympy
import torch

Json = dict[str, Any]

SCHEMA_VERSION = {"major": 8, "minor": 0}
POSITIONAL, KEYWORD = 1, 2
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def numbered(names: str, start: int = 1) -> dict[Any, int]:
    return {getattr(torch, name, name): code for code, name in enumerate(names.split(), start)}


DTYPES = numbered(
    "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool "
    "bfloat16"
) | numbered(
    "uint16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu uint32 uint64",
    28,
)
LAYOUTS = numbered("sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc _mkldnn strided")
FORMATS = numbered("contiguous_format channels_last channels_last_3d preserve_format")


@dataclasses.dataclass(eq=False)
class Value:
    """A tensor or a symbolic number. Its name may change until the graph is written."""

    name: str
    fake: Any  # None if its type is not known
    is_named: bool = True  # by the source graph
    meta: Json | None = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        # Taken now, since a later node may reshape the tensor in place.
        self.meta = tensor_meta(self.fake) if isinstance(self.fake, torch.Tensor) else None


@dataclasses.dataclass
class Node:
    target: str
    arguments: list[tuple[str, Any, int]]  # each with its name, which may be empty, and its kind
    results: list[Value | None]
    metadata: dict[str, str]
    schema: Any = None  # of an operator


@dataclasses.dataclass
class Graph:
    name: str
    inputs: list[Value] = dataclasses.field(default_factory=list)
    nodes: list[Node] = dataclasses.field(default_factory=list)
    outputs: list[Any] = dataclasses.field(default_factory=list)


def size_json(size: Any) -> Json:
    return expression_json(size.node.expr) if isinstance(size, torch.SymInt) else {"as_int": size}


@functools.lru_cache(maxsize=1024)  # a graph has a few dozen, thousands of times
def expression_json(expression: Any) -> Json:
    if expression.is_number:
        return {"as_int": int(expression)}
    return {"as_expr": {"expr_str": sympy.srepr(expression)}}


def ranges_json(constraints: Any) -> Json:
    def bound(number: Any) -> int | None:
        return int(number) if isinstance(number, sympy.Integer | int) else None

    return {
        str(size): {"min_val": bound(limits.lower), "max_val": bound(limits.upper)}
        for size, limits in constraints.items()
    }


def device_json(device: Any) -> Json:
    return {"type": device.type, "index": device.index}


def tensor_meta(tensor: Any) -> Json:
    return {
        "dtype": DTYPES.get(tensor.dtype, 0),
        "sizes": [size_json(size) for size in tensor.shape],
        "strides": [size_json(stride) for stride in tensor.stride()],
        "storage_offset": size_json(tensor.storage_offset()),
        "device": device_json(tensor.device),
        "layout": LAYOUTS[torch.strided],
        "requires_grad": False,
    }


def steady_repr(thing: object) -> str:
    """Without the memory addresses, which differ from run to run."""
    return re.sub(r" at 0x[0-9a-f]+", "", repr(thing))


def reference_json(value: Value) -> Json:
    for kind, types in (
        ("as_sym_bool", (torch.SymBool, bool)),
        ("as_sym_int", (torch.SymInt, int)),
        ("as_sym_float", (torch.SymFloat, float)),
    ):
        if isinstance(value.fake, types):
            return {kind: {"as_name": value.name}}
    return {"as_tensor": {"name": value.name}}


def list_json(items: list[Any]) -> Json:
    """The schema has a variant for each kind of list. One that it lacks holds whole arguments."""
    arguments = [argument_json(item) for item in items]
    kinds = {kind for argument in arguments for kind in argument} or {"as_int"}
    if len(kinds) == 1 and kinds <= {"as_int", "as_float", "as_bool", "as_string", "as_tensor"}:
        kind = kinds.pop()
        return {f"{kind}s": [argument[kind] for argument in arguments]}
    if kinds <= {"as_int", "as_sym_int"}:
        return {"as_sym_ints": [argument.get("as_sym_int", argument) for argument in arguments]}
    return {"as_optional_tensors": arguments}


def argument_json(argument: Any) -> Json:
    match argument:
        case None:
            return {"as_none": True}
        case Value():
            return reference_json(argument)
        case Graph():
            return {"as_graph": {"name": argument.name, "graph": graph_json(argument)}}
        case bool():
            return {"as_bool": argument}
        case int():
            return {"as_int": argument}
        case float() if math.isfinite(argument):
            return {"as_float": argument}
        case float():
            return {"as_float": str(argument).replace("inf", "Infinity").replace("nan", "NaN")}
        case str():
            return {"as_string": argument}
        case torch.dtype() if argument in DTYPES:
            return {"as_scalar_type": DTYPES[argument]}
        case torch.layout() if argument in LAYOUTS:
            return {"as_layout": LAYOUTS[argument]}
        case torch.memory_format():
            return {"as_memory_format": FORMATS[argument]}
        case torch._ops.OpOverload():
            return {"as_operator": f"torch.ops.{argument}"}
        case torch.device():
            return {"as_device": device_json(argument)}
        case list() | tuple():
            return list_json(list(argument))
        case dict():
            return list_json(list(argument.items()))
        case slice():
            return list_json(["slice", argument.start, argument.stop, argument.step])
    return {"as_string": steady_repr(argument)}


def aliasing_json(node: Node) -> Json:
    """What the export schema has no place for: which arguments a custom operator writes, and which
    one its first result shares storage with."""
    if node.schema is None or node.schema.name.startswith("aten::"):
        return {}
    declared = {each.name: each.alias_info for each in node.schema.arguments}
    aliases = [declared.get(name) for name, _, _ in node.arguments]
    found: Json = {"writes": [i for i, alias in enumerate(aliases) if alias and alias.is_write]}
    result = node.schema.returns[0].alias_info if node.schema.returns else None
    for place, alias in enumerate(aliases):
        if alias and result and alias.before_set & result.before_set:
            found["returns"] = place
    return found


def node_json(node: Node) -> Json:
    inputs = [
        {"name": name, "arg": argument_json(argument), "kind": kind}
        for name, argument, kind in node.arguments
    ]
    outputs = [argument_json(result) for result in node.results]
    call = {"target": node.target, "inputs": inputs, "outputs": outputs, "metadata": node.metadata}
    return call | aliasing_json(node)


def graph_json(graph: Graph) -> Json:
    values = graph.inputs + [result for node in graph.nodes for result in node.results if result]
    return {
        "inputs": [reference_json(value) for value in graph.inputs],
        "outputs": [argument_json(output) for output in graph.outputs],
        "nodes": [node_json(node) for node in graph.nodes],
        "tensor_values": {value.name: value.meta for value in values if value.meta},
    }


def module_json(graph: Graph, weights: dict[str, Value], output_kinds: list[str]) -> Json:
    """With a signature that tells the weights, which are given by path, from the inputs."""
    inputs: list[Json] = [
        {"parameter": {"arg": {"name": value.name}, "parameter_name": path}}
        for path, value in weights.items()
    ]
    inputs += [{"user_input": {"arg": reference_json(value)}} for value in graph.inputs]
    return {
        "graph": graph_json(dataclasses.replace(graph, inputs=[*weights.values(), *graph.inputs])),
        "signature": {"input_specs": inputs, "output_specs": [{kind: {}} for kind in output_kinds]},
    }
