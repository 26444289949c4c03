"""The nodes of any FX graph in the export schema, those that torch.export would refuse too.

ATen and custom operators are written as they are. Any other node is traced alone, and its last
ATen node takes its name. One that cannot be traced is written as an operator of its own.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.fx.node import map_aggregate, map_arg

from irlens.dump_folder import digest_of
from irlens.serialise_fakes import Fakes, ModuleCall, has_elements, recorded, values_in
from irlens.serialise_flex import FLEX_ATTENTION, Vmapped, enters_vmap, restate_regions
from irlens.serialise_prims import aten_form
from irlens.serialise_schema import KEYWORD, POSITIONAL, SYMBOLIC, Graph, Node, Value
from irlens.tensors import on_host

# These switch a global mode and compute nothing, so they are neither run nor written.
MODE_MODULES = ("torch.amp", "torch.autograd", "torch._functorch", "torch._C._autograd")
MODE_FUNCTIONS = ("_set_grad_enabled", "_log_api_usage_once")
PYTHON_MODULES = ("_operator", "math", "torch")
MOST_SOURCES = 3  # of a node; older ones are of graphs before the last dump
UNKNOWN = object()  # a result that is there, and has no known type


def switches_mode(node: Any) -> bool:
    name, module = getattr(node.target, "__name__", ""), getattr(node.target, "__module__", "")
    gives_tensor = isinstance(recorded(node), torch.Tensor)
    return name in MODE_FUNCTIONS or (str(module).startswith(MODE_MODULES) and not gives_tensor)


def target_name(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return f"torch.ops.{target}"
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"torch.ops.higher_order.{target.name()}"
    named = target if hasattr(target, "__name__") else type(target)
    return f"{getattr(named, '__module__', None) or 'python'}.{named.__name__}"


def arguments_of(target: Any, args: Any, kwargs: Any) -> list[tuple[str, Any, int]]:
    is_operator = isinstance(target, torch._ops.OpOverload)
    names = [each.name for each in target._schema.arguments] if is_operator else [""] * len(args)
    by_place = [(name, arg, POSITIONAL) for name, arg in zip(names, args, strict=False)]
    return by_place + [(name, arg, KEYWORD) for name, arg in kwargs.items()]


def source_names(sources: Any) -> Iterator[str]:
    """Of the nodes that a transform made one from, each before its own sources."""
    for source in sources or ():
        if name := getattr(source, "name", None):
            yield name
        yield from source_names(getattr(source, "from_node", None))


def metadata_of(node: Any) -> dict[str, str]:
    metadata = {"stack_trace": node.stack_trace} if node.stack_trace else {}
    if stack := node.meta.get("nn_module_stack"):
        path, kind = list(stack.values())[-1]
        path = path.removeprefix("L['self']").lstrip(".")
        metadata["nn_module_stack"] = f",{path},{getattr(kind, '__name__', kind)}"
    if sources := list(itertools.islice(source_names(node.meta.get("from_node")), MOST_SOURCES)):
        metadata["from_node"] = ",".join(sources)
    return metadata


def is_arithmetic(target: Any, args: Any) -> bool:
    on_numbers = all(
        isinstance(arg.fake if isinstance(arg, Value) else arg, (*SYMBOLIC, int, float))
        for arg in args
    )
    is_python = getattr(target, "__module__", None) in PYTHON_MODULES
    is_torch = target_name(target).startswith("torch.") and "sym_" not in target_name(target)
    return on_numbers and is_python and not is_torch and bool(values_in(args))


def call_method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(self, name)(*args, **kwargs)


def attribute(module: Any, path: str) -> Any:
    return None if module is None else operator.attrgetter(path)(module)


def returns_nothing(target: Any) -> bool:
    return isinstance(target, torch._ops.OpOverload) and not target._schema.returns


def picked_results(node: Any) -> int:
    """How many results an operator of unknown type has, going by its readers; 0 for a lone one."""
    picks = [user.args[1] for user in node.users if user.target is operator.getitem]
    is_operator = isinstance(node.target, torch._ops.OpOverload | torch._ops.HigherOrderOperator)
    only_picked = len(picks) == len(node.users) and all(type(pick) is int for pick in picks)
    return max(picks) + 1 if is_operator and only_picked else 0


class Writer:
    """Writes one graph: the main one, or a region."""

    def __init__(self, name: str, fakes: Fakes, is_region: bool = False) -> None:
        self.graph = Graph(name)
        self.fakes = fakes
        self.is_region = is_region
        self.weights: dict[str, tuple[Value, Any]] = {}  # by path, each with its tensor
        self.by_identity: dict[int, Value] = {}
        self.metadata: dict[str, str] = {}

    def emit(self, name: str, target: str, arguments: Any, fake: Any, schema: Any = None) -> Any:
        """Returns `fake`, with a value in place of each tensor or number."""
        results: list[Value | None] = []

        def define(item: Any) -> Value | None:
            is_part = isinstance(fake, list | tuple)
            label = f"{name}.{len(results)}" if is_part else name
            results.append(None if is_part and item is None else Value(label, item, False))
            return results[-1]

        defined = map_aggregate(fake, define)
        self.graph.nodes.append(Node(target, arguments, results, self.metadata, schema))
        return defined

    def add_weight(self, name: str, path: str, tensor: Any) -> Value:
        if id(tensor) in self.by_identity:
            return self.by_identity[id(tensor)]
        fake = self.fakes.shared_like(tensor)
        if self.is_region:  # which can have no weights, so only a change of content shows
            content = digest_of(on_host(tensor)) if has_elements(tensor) else path
            value: Value = self.emit(name, "fx.get_attr", [("content", content, KEYWORD)], fake)
        else:
            value = Value(name, fake)
            self.weights[path] = (value, tensor)
        self.by_identity[id(tensor)] = value
        return value

    def add_inputs(self, nodes: list[Any], examples: Mapping[str, Any]) -> dict[Any, Any]:
        """A size of another input is read from that one, so that the two cannot disagree."""
        values = {}
        for node in nodes:
            example = examples.get(node.name) if recorded(node) is None else recorded(node)
            fake = self.fakes.shared_like(example)
            is_value = example is None or isinstance(fake, (torch.Tensor, *SYMBOLIC))
            values[node] = Value(node.name, fake) if is_value or self.is_region else fake
        inputs = [value for value in values.values() if isinstance(value, Value)]
        axes = {
            str(size): [("self", value, POSITIONAL), ("dim", axis, POSITIONAL)]
            for value in reversed(inputs)
            if value.meta and not self.is_region
            for axis, size in enumerate(value.fake.shape)
        }
        for value in inputs:
            if isinstance(value.fake, torch.SymInt) and str(value.fake) in axes:
                size = Node("torch.ops.aten.sym_size.int", axes[str(value.fake)], [value], {})
                self.graph.nodes.append(size)
            else:
                self.graph.inputs.append(value)
        return values

    def add_nodes(self, graph: Any, module: Any, values: dict[Any, Any], prefix: str = "") -> Any:
        """Returns the outputs. With a prefix, the graph is the trace of one node."""
        for node in graph.nodes:
            if node.op == "output":
                return map_arg(node.args[0], values.__getitem__)
            if node.op == "placeholder" or switches_mode(node) or node in values:
                if enters_vmap(node) and node not in values:
                    self.add_vmapped(node, module, values, prefix)
                values.setdefault(node, None)
                continue
            self.metadata = self.metadata if prefix else metadata_of(node)
            result = self.add_node(node, module, values, prefix)
            values[node] = result if prefix else self.named(result, node.name)
        return ()

    def add_vmapped(self, first: Any, module: Any, values: dict[Any, Any], prefix: str) -> None:
        """Traced below vmap, they are ATen nodes on whole batches. Failing that, they stay."""
        span = Vmapped(first)
        self.metadata = self.metadata if prefix else metadata_of(first)
        values |= {
            n: self.add_node(n, module, values, prefix) for n in span.operands if n not in values
        }
        given = [values[node] for node in span.operands]
        try:
            traced, operands = self.fakes.trace(span, given, {}, pre_dispatch=False)
        except Exception:
            return
        for operand in operands:
            operand.is_named = True
        inputs = dict(zip(traced.graph.find_nodes(op="placeholder"), operands, strict=True))
        results = self.add_nodes(traced.graph, traced, inputs, f"{prefix}{first.name}.")
        values |= dict.fromkeys(span.nodes)
        for node, result in zip(span.results, results, strict=True):
            values[node] = self.named(result, prefix + node.name)
            for value in values_in(values[node]):
                value.is_named = True

    def named(self, result: Any, name: str) -> Any:
        if not isinstance(result, Value) or result.name == name:
            return result
        if result.is_named and result.meta:
            operand = [("self", result, POSITIONAL)]
            result = self.emit(name, "torch.ops.aten.alias.default", operand, result.fake)
        if not result.is_named:
            result.name = name
        return result

    def add_node(self, node: Any, module: Any, values: dict[Any, Any], prefix: str) -> Any:
        name, target = prefix + node.name, node.target
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        if node.op == "get_attr":
            return self.add_attribute(node, attribute(module, target), name, prefix + target)
        if target is operator.getitem and isinstance(args[0], list | tuple | dict):
            return args[0][args[1]]
        for operand in values_in((args, kwargs)) if not prefix else ():
            operand.is_named = True
        is_operator = isinstance(target, torch._ops.OpOverload | torch._ops.HigherOrderOperator)
        if prefix or (is_operator and not aten_form(target)) or is_arithmetic(target, args):
            fake = recorded(node) if prefix else self.result_of(node, args, kwargs)
            return self.add_call(node, name, target_name(target), args, kwargs, fake)
        return self.add_python_call(node, module, args, kwargs)

    def add_attribute(self, node: Any, held: Any, name: str, path: str) -> Any:
        held = recorded(node) if held is None else held
        if isinstance(held, torch.fx.GraphModule):
            region = Writer(name, self.fakes, is_region=True)
            inputs = region.add_inputs(held.graph.find_nodes(op="placeholder"), {})
            region.graph.outputs = values_in(region.add_nodes(held.graph, held, inputs))
            return region.graph
        return self.add_weight(name, path, held) if isinstance(held, torch.Tensor) else held

    def result_of(self, node: Any, args: Any, kwargs: Any) -> Any:
        """Worked out afresh where that is possible, since a pass leaves stale and missing types."""
        noted = recorded(node)
        if isinstance(noted, SYMBOLIC) or isinstance(node.target, torch._ops.HigherOrderOperator):
            return self.fakes.like(noted)
        try:
            return self.fakes.result_of(node.target, args, kwargs)
        except Exception:
            return self.fakes.like(noted)

    def add_call(self, node: Any, name: str, op: str, args: Any, kwargs: Any, fake: Any) -> Any:
        arguments = arguments_of(node.target, args, kwargs)
        if op == FLEX_ATTENTION:
            restate_regions(args)
        if fake is None and (returns_nothing(node.target) or not node.users):
            fake = ()
        elif fake is None and (picks := picked_results(node)):
            fake = [UNKNOWN] * picks
        is_operator = isinstance(node.target, torch._ops.OpOverload)
        return self.emit(name, op, arguments, fake, node.target._schema if is_operator else None)

    def add_python_call(self, node: Any, module: Any, args: Any, kwargs: Any) -> Any:
        function, op = aten_form(node.target) or node.target, target_name(node.target)
        if node.op == "call_method":
            function, op = call_method(node.target), f"torch.Tensor.{node.target}"
        elif node.op == "call_module":
            leaf = attribute(module, node.target)
            function, op = ModuleCall(leaf), target_name(type(leaf))
            args = (self.add_module_weights(leaf, node.target), *args)
            self.metadata["nn_module_stack"] = f",{node.target},{type(leaf).__name__}"
        try:
            traced, operands = self.fakes.trace(function, args, kwargs)
        except Exception:
            if isinstance(function, ModuleCall):
                kwargs = {**kwargs, "module": function.module}
            return self.add_call(node, node.name, op, args, kwargs, self.fakes.like(recorded(node)))
        inputs = dict(zip(traced.graph.find_nodes(op="placeholder"), operands, strict=True))
        result = self.add_nodes(traced.graph, traced, inputs, f"{node.name}.")
        # Only the tracer knows the number that an item of a tensor stood for.
        if isinstance(result, Value) and isinstance(recorded(node), SYMBOLIC):
            result.fake = self.fakes.like(recorded(node))
        return result

    def add_module_weights(self, module: Any, path: str) -> dict[str, Value]:
        tensors = [
            *module.named_parameters(remove_duplicate=False),
            *module.named_buffers(remove_duplicate=False),
        ]
        return {key: self.add_weight(f"{path}.{key}", f"{path}.{key}", t) for key, t in tensors}
