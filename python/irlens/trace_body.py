"""Traces what an operator means: its Python body, or a reference that the user gave for it.

The function runs once, on fake tensors with sizes of their own, so it can change nothing of the
graph that calls it. A trace sees only what goes through PyTorch's dispatcher. One that shows signs
of having missed something is refused, since no body is better than a false one.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch._higher_order_ops.auto_functionalize import (
    auto_functionalized_dense,
    auto_functionalized_v2_dense,
    get_mutable_args,
)
from torch.fx.node import map_aggregate
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree

from irlens.serialise_fakes import Fakes, has_elements, recorded, values_in
from irlens.serialise_nodes import Writer
from irlens.serialise_schema import POSITIONAL, Node, Value, aliasing_json

Function = Callable[..., Any]

# PyTorch's own. What Python it has for these is a decomposition or a placeholder.
BUILT_IN = ("aten", "prims", "onnx", "onnx_symbolic")
ANY_DEVICE = ("CompositeExplicitAutograd", "CompositeImplicitAutograd", "")
SIZE = "torch.ops.aten.sym_size.int"
OPERATOR_OF_FORMULA = {
    "Add": "_operator.add",
    "Mul": "_operator.mul",
    "Pow": "_operator.pow",
    "FloorDiv": "_operator.floordiv",
    "Mod": "_operator.mod",
    "PythonMod": "_operator.mod",
    "And": "_operator.and_",
    "Or": "_operator.or_",
    "Equality": "_operator.eq",
    "Unequality": "_operator.ne",
    "StrictLessThan": "_operator.lt",
    "LessThan": "_operator.le",
    "StrictGreaterThan": "_operator.gt",
    "GreaterThan": "_operator.ge",
    "Max": "torch.sym_max",
    "Min": "torch.sym_min",
}


class UntraceableError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A Python function that was registered with Library.impl, which only the dispatcher holds."""

    operator: Any
    key: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
        return torch.library.get_kernel(self.operator, self.key).call_boxed(keys, *args, **kwargs)


def auto_functionalized(operator: Any, /, **kwargs: Any) -> Any:
    written = {name: kwargs.get(name) for name in get_mutable_args(operator)[0]}
    copies = pytree.tree_map_only(torch.Tensor, torch.clone, written)
    return auto_functionalized_dense(operator, (), **kwargs | copies)


def auto_functionalized_v2(operator: Any, /, _all_bases: Any = (), **kwargs: Any) -> Any:
    copies = [None if base is None else base.clone() for base in _all_bases]
    return auto_functionalized_v2_dense(operator, (), _all_bases=copies, **kwargs)


# Each calls an operator on copies of what that writes. PyTorch's own copies address storage.
WRAPPERS: dict[str, Function] = {
    f"torch.ops.higher_order.{function.__name__}": function
    for function in (auto_functionalized, auto_functionalized_v2)
}


def python_body(call: Node) -> Function | None:
    """That for the device of the operands, or else for any."""
    if call.schema is None or call.schema.name.partition("::")[0] in BUILT_IN:
        return WRAPPERS.get(call.target)
    space, name, overload = call.target.split(".")[2:]
    operator = getattr(getattr(getattr(torch.ops, space), name), overload)
    devices = [each.fake.device.type for each in values_in(call.arguments) if each.meta][:1]
    if definition := torch._library.custom_ops._maybe_get_opdef(operator):
        bodies: dict[Any, Function] = definition._backend_fns
        return next((bodies[key] for key in (*devices, None, *bodies) if key in bodies), None)
    for key in (*map(str.upper, devices), *ANY_DEVICE, "CPU", "CUDA"):
        if f"{operator.name().replace('::', '/')}/{key}" in torch.library._impls:
            return Kernel(operator, key if key.isupper() else "CPU")
    return None


def functional_collective(function: Any, args: Any, kwargs: Any) -> tuple[Any, Any, Any]:
    """A call of torch.distributed in the form that names its group, and does not hold it."""
    from torch.distributed import _functional_collectives as collectives

    if function not in collectives.traceable_collective_remaps:
        return function, args, kwargs
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    if "op" in given:
        given["op"] = collectives.REDUCE_OP_TO_STR[given["op"]]
    return collectives.traceable_collective_remaps[function], (), given


def without_out(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """irlens knows few `.out` overloads, and each is the plain one and then a copy."""
    if not inspect.isbuiltin(function) or not isinstance(kwargs.get("out"), torch.Tensor):
        return function(*args, **kwargs)
    return kwargs.pop("out").copy_(function(*args, **kwargs))


class Watcher(torch.overrides.TorchFunctionMode):
    """Tells the guards that PyTorch's functions add from those that the body's own code does.

    The first only settle a type, and the traced operator holds beyond them.
    """

    def __init__(self, guards: list[Any]) -> None:
        super().__init__()
        self.guards = guards
        self.harmless: set[int] = set()  # by place

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = len(self.guards)
        if str(getattr(func, "__module__", "")).startswith("torch.distributed"):
            func, args, kwargs = functional_collective(func, args, kwargs or {})
        result = without_out(func, args, dict(kwargs or {}))
        if not isinstance(result, list | tuple):  # whose length may follow from a size
            self.harmless.update(range(before, len(self.guards)))
        return result

    def branches(self) -> list[Any]:
        return [guard.expr for at, guard in enumerate(self.guards) if at not in self.harmless]


def as_called(call: Node) -> tuple[list[Any], dict[str, Any]]:
    """As the dispatcher would pass them, with the defaults filled in."""
    if call.schema is None:
        by_place = [argument for _, argument, kind in call.arguments if kind == POSITIONAL]
        return by_place, {name: each for name, each, kind in call.arguments if kind != POSITIONAL}
    given = {name: argument for name, argument, _ in call.arguments}
    filled = [(each, given.get(each.name, each.default_value)) for each in call.schema.arguments]
    by_place = [argument for each, argument in filled if not each.kwarg_only]
    return by_place, {each.name: argument for each, argument in filled if each.kwarg_only}


def storages(structure: Any) -> set[StorageWeakRef]:
    tensors = [each for each in pytree.tree_leaves(structure) if isinstance(each, torch.Tensor)]
    return {StorageWeakRef(torch.func.debug_unwrap(each).untyped_storage()) for each in tensors}


def storages_of(nodes: Any) -> set[StorageWeakRef]:
    return storages([recorded(n) for n in pytree.tree_leaves(nodes) if hasattr(n, "meta")])


def written_storages(graph: Any) -> set[StorageWeakRef]:
    written = set()
    for node in graph.nodes:
        for at, each in enumerate(getattr(getattr(node.target, "_schema", None), "arguments", ())):
            if each.alias_info and each.alias_info.is_write:
                written |= storages_of(node.kwargs.get(each.name, node.args[at : at + 1]))
    return written


def check_writes(graph: Any, operands: list[Value], declared: list[Value]) -> None:
    written, returned = written_storages(graph), storages_of(graph.output_node().args)
    inputs = dict(zip(operands, graph.find_nodes(op="placeholder"), strict=True))
    changed = [operand for operand, node in inputs.items() if storages_of(node) & written]
    for operand in changed:
        if operand not in declared:
            raise UntraceableError(f"it writes '{operand.name}', and its schema does not say so")
    if declared and not changed:
        raise UntraceableError(f"no write to '{declared[0].name}' was seen")
    for node in graph.nodes:
        name, own = str(getattr(node.target, "__name__", "")), storages_of(node)
        if node.op == "get_attr" and own & written:
            raise UntraceableError("it writes a tensor that is not its operand")
        if "triton" in name:
            raise UntraceableError("it launches a Triton kernel")
        if name.startswith("_has_compatible_shallow_copy_type"):  # all that is seen of it
            raise UntraceableError("it assigns to a tensor's .data")
        if name == "_enter_autocast" and node.args[2:3] != (False,):
            raise UntraceableError("it turns autocast on")
        is_blank = ("empty" in name and node.users) or ("zeros" in name and own & returned)
        if is_blank and own - written and not any(str(n) == "0" for n in recorded(node).shape):
            raise UntraceableError(f"nothing was seen to fill its {name.partition('.')[0]}()")


def written_operands(call: Node) -> list[Value]:
    """Each is one more result of the call, unless it is returned."""
    aliasing = aliasing_json(call)
    places = [place for place in aliasing.get("writes", ()) if place != aliasing.get("returns")]
    return [each for place in places for each in values_in([call.arguments[place][1]])]


def outputs_for(call: Node, returned: Any, filler: list[Value]) -> list[Value]:
    """The body's results, place for place with the call's."""
    results = [] if returned is None else pytree.tree_leaves(returned)
    if len(results) != len(call.results):
        raise UntraceableError(f"it gives {len(results)} results, and not {len(call.results)}")
    for own, wanted in zip(results, call.results, strict=True):
        if wanted is not None and not isinstance(own, Value):
            raise UntraceableError(f"it gives {own!r} for a result that is computed")
        if wanted and wanted.meta and own.meta and not types_agree(own.fake, wanted.fake):
            raise UntraceableError(f"it gives {type_text(own)}, and not {type_text(wanted)}")
    return [own if isinstance(own, Value) else filler[0] for own in results]


def types_agree(a: Any, b: Any) -> bool:
    """One symbolic size has many spellings, so only fixed ones are compared."""
    if a.dtype != b.dtype or a.ndim != b.ndim:
        return False
    sizes = zip(a.shape, b.shape, strict=True)
    return all(m == n for m, n in sizes if isinstance(m, int) and isinstance(n, int))


def type_text(value: Value) -> str:
    return f"{str(value.fake.dtype).removeprefix('torch.')}{list(value.fake.shape)}"


@dataclasses.dataclass
class Body:
    call: Node  # as it was traced: on the body's own inputs
    writer: Writer  # its outputs are the call's results, and then the operands that it writes


def on_own_inputs(call: Node, writer: Writer) -> Node:
    """The call, with an input of the body in place of each operand."""

    def own(name: str, argument: Any) -> Any:
        def replace(item: Any) -> Any:
            if not isinstance(item, Value):
                return item
            inputs, label = writer.graph.inputs, name or "operand"
            is_taken = any(each.name == label for each in inputs)
            label += f".{len(inputs)}" if is_taken else ""
            inputs.append(Value(label, writer.fakes.like(item.fake)))
            return inputs[-1]

        return map_aggregate(argument, replace)

    arguments = [(name, own(name, argument), kind) for name, argument, kind in call.arguments]
    return dataclasses.replace(call, arguments=arguments)


class Conditions:
    """Writes what a trace took for granted of the sizes of its inputs as nodes of the body.

    Each input then passes through an `irlens.only_if`, so other sizes are unchecked and not wrong.
    """

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.sizes: dict[Any, tuple[Any, Value, int | None]] = {}  # by formula, and where it is
        for value in writer.graph.inputs:
            for axis, size in enumerate(value.fake.shape) if value.meta else [(None, value.fake)]:
                if isinstance(size, torch.SymInt):
                    self.sizes.setdefault(size.node.expr, (size, value, axis))

    def emit(self, target: str, operands: list[Any], fake: Any) -> Any:
        name = f"guard.{len(self.writer.graph.nodes)}"
        return self.writer.emit(name, target, [("", each, POSITIONAL) for each in operands], fake)

    def value_of(self, formula: Any) -> Any:
        if formula in self.sizes:
            _, value, axis = self.sizes[formula]
            return value if axis is None else self.emit(SIZE, [value, axis], 0)
        if formula.is_Integer:
            return int(formula)
        if not (target := OPERATOR_OF_FORMULA.get(type(formula).__name__)):
            raise UntraceableError(f"it branches on {formula}")
        fake = 0 if formula.is_integer else False
        operands = map(self.value_of, formula.args)
        return functools.reduce(lambda a, b: self.emit(target, [a, b], fake), operands)

    def guarded(self, branches: list[Any]) -> dict[Value, Value]:
        """What the body reads in place of each input."""
        now = {formula: size.node.expr for formula, (size, _, _) in self.sizes.items()}
        fixed = [sympy.Eq(before, after) for before, after in now.items() if after.is_number]
        inputs = {value: value for value in self.writer.graph.inputs}
        if (formula := sympy.And(*branches, *fixed)) is sympy.true:
            return inputs
        condition = self.value_of(formula)
        return {each: self.emit("irlens.only_if", [each, condition], each.fake) for each in inputs}


def trace_body(function: Function, call: Node) -> Body:
    """Raises whatever the function does, or UntraceableError."""
    writer = Writer(call.target, Fakes())
    call, inputs = on_own_inputs(call, writer), writer.graph.inputs
    watcher, conditions = Watcher(writer.fakes.sizes.guards), Conditions(writer)
    # A kernel that is handed the address of a fake tensor must fail, and not read or write there.
    writer.fakes.mode._allow_unsafe_data_ptr_access = False
    for each in inputs:
        if each.meta:
            torch._C._set_throw_on_mutable_data_ptr(each.fake)

    def watched(*args: Any, **kwargs: Any) -> Any:
        # A compiled function then runs as plain Python.
        with watcher, torch._dynamo.config.patch(error_on_nested_fx_trace=False):
            return function(*args, **kwargs)

    traced, operands = writer.fakes.trace(watched, *as_called(call))
    writes = aliasing_json(call).get("writes", ())
    check_writes(traced.graph, operands, values_in([call.arguments[at][1] for at in writes]))
    guarded = conditions.guarded(watcher.branches())
    read = map(guarded.__getitem__, operands)
    values = dict(zip(traced.graph.find_nodes(op="placeholder"), read, strict=True))
    name = call.target.removesuffix(".default").rpartition(".")[2]
    returned = writer.add_nodes(traced.graph, traced, values, f"{name}.")
    if not all(has_elements(tensor) for _, tensor in writer.weights.values()):
        raise UntraceableError("it reads a tensor that has no elements, and is not its operand")
    written = [guarded[operand] for operand in written_operands(call)]
    writer.graph.outputs = outputs_for(call, returned, inputs) + written
    return Body(call, writer)
