"""Runs and traces single nodes on fake tensors.

The tensors and their symbolic sizes are our own, so no guard, statistic or hook of the user's is
touched. A symbolic fake costs a millisecond or more to compute, and a model's layers repeat their
calls. So all results of one type share one fake, and an operator runs once for each set of
arguments. Whatever may reshape an operand in place is first given a fake of its own.
"""

from __future__ import annotations

import contextlib
import copy
import gc
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import SLoc
from torch._subclasses.fake_tensor import FakeTensorMode, is_fake
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing, make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv, ValueRangesSLoc
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import _disable_current_modes

from irlens.serialise_schema import SYMBOLIC, Value


@contextlib.contextmanager
def isolation() -> Iterator[None]:
    """Steps out of whatever the caller is tracing or compiling."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(disable_proxy_modes_tracing())
        stack.enter_context(_disable_current_modes())
        stack.enter_context(torch._guards.tracing(None))
        stack.enter_context(torch._C._DisableAutocast())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        if gc.isenabled():  # one full collection of a compiler's heap takes as long as a dump
            gc.disable()
            stack.callback(gc.enable)
        yield


def has_elements(tensor: Any) -> bool:
    return not tensor.is_meta and not is_fake(tensor)


def recorded(node: Any) -> Any:
    """What a tracer noted of the node's result, or None."""
    return node.meta.get("val", node.meta.get("example_value"))


def with_data(device: Any) -> Any:
    """So that weights on the meta device go with ordinary inputs."""
    is_meta = isinstance(device, torch.device) and device.type == "meta"
    return torch.device("cpu") if is_meta else device


def values_in(structure: Any) -> list[Value]:
    found: list[Value] = []
    map_aggregate(structure, lambda item: found.append(item) if isinstance(item, Value) else None)
    return found


def plain(number: Any) -> Any:
    """A symbolic number cannot be hashed, and to compare it adds a guard."""
    return number.node.expr if isinstance(number, SYMBOLIC) else number


def type_of(tensor: Any) -> tuple[Any, ...]:
    layout = (*tensor.shape, *tensor.stride(), tensor.storage_offset())
    return (tensor.dtype, tensor.device, *map(plain, layout))


def returns_written(operator: Any) -> bool:
    return any(each.alias_info and each.alias_info.is_write for each in operator._schema.returns)


def stand_in(module: Any, tensors: dict[str, Any], prefix: str = "") -> Any:
    """A copy of a module that has these tensors, by path, and no hooks."""
    twin = object.__new__(type(module))
    for key, held in vars(module).items():
        is_container = isinstance(held, list | dict | set)
        vars(twin)[key] = copy.copy(held) if is_container else held
        if is_container and key.startswith("_") and "hooks" in key:
            vars(twin)[key].clear()
    for table in (twin._parameters, twin._buffers):
        table.update({key: tensors[prefix + key] for key in table if table[key] is not None})
    for key, child in module._modules.items():
        twin._modules[key] = None if child is None else stand_in(child, tensors, f"{prefix}{key}.")
    return twin


class ModuleCall:
    """A module as a function of its tensors and its arguments."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def __call__(self, tensors: dict[str, Any], /, *args: Any, **kwargs: Any) -> Any:
        return stand_in(self.module, tensors).forward(*args, **kwargs)


class Fakes:
    def __init__(self) -> None:
        self.sizes = ShapeEnv()
        self.mode = FakeTensorMode(
            shape_env=self.sizes, allow_fallback_kernels=False, allow_non_fake_inputs=True
        )
        self.mode.cache_enabled = False  # with symbolic sizes it costs more than it saves
        self.by_type: dict[tuple[Any, ...], Any] = {}
        self.shared: set[int] = set()  # the identities of those
        self.results: dict[Any, Any] = {}  # by call
        self.default_dtype = torch.get_default_dtype()

    def premises(self) -> tuple[Any, ...]:
        """All that a result's type hangs on, besides its call."""
        sizes = self.sizes
        return sizes.var_to_range, sizes.var_to_val, sizes.replacements, self.default_dtype

    def like(self, example: Any) -> Any:
        """Our own counterpart of each tensor and symbolic number in `example`."""
        return map_aggregate(example, self.leaf_like)

    def leaf_like(self, example: Any) -> Any:
        if isinstance(example, SYMBOLIC):
            return self.number_like(example)
        if not isinstance(example, torch.Tensor):
            return example
        shape, strides = self.like((tuple(example.shape), example.stride()))
        with self.mode:
            return torch.empty_strided(
                shape, strides, dtype=example.dtype, device=with_data(example.device)
            )

    def number_like(self, number: Any) -> Any:
        source, expression = number.node.shape_env, number.node.expr
        if source is self.sizes:
            return number
        for symbol in expression.free_symbols - self.sizes.var_to_range.keys():
            if symbol in source.var_to_val:
                self.sizes.add_var_to_val(symbol, source.var_to_val[symbol])
            self.sizes.var_to_range[symbol] = source.var_to_range[symbol]
            self.sizes.var_to_range_sloc[symbol] = ValueRangesSLoc(*[SLoc(None, None)] * 2)
            self.sizes.var_to_sources[symbol] = list(source.var_to_sources.get(symbol, []))
        if isinstance(number, torch.SymBool):
            return self.sizes.create_symboolnode(expression)
        if isinstance(number, torch.SymFloat):
            return self.sizes.create_symfloatnode(expression, hint=number.node.hint)
        return self.sizes.create_symintnode(expression, hint=number.node.hint)

    def share(self, fake: Any) -> Any:
        if isinstance(fake, torch.Tensor):
            fake = self.by_type.setdefault(type_of(fake), fake)
            self.shared.add(id(fake))
        return fake

    def shared_like(self, example: Any) -> Any:
        if not isinstance(example, torch.Tensor):
            return self.like(example)
        key = type_of(example)
        if key not in self.by_type:
            self.by_type[key] = self.share(self.like(example))
        return self.by_type[key]

    def unshare(self, operands: list[Value]) -> None:
        for operand in operands:
            if id(operand.fake) in self.shared:
                with self.mode:
                    operand.fake = operand.fake.detach()

    def key_of(self, argument: Any) -> Any:
        """Equal for arguments that no operator's types can tell apart."""
        if isinstance(argument, list | tuple):
            return tuple(map(self.key_of, argument))
        argument = argument.fake if isinstance(argument, Value) else argument
        if isinstance(argument, torch.Tensor):
            return id(argument) if id(argument) in self.shared else type_of(argument)
        return type(argument), plain(argument)  # as 1, 1.0 and True are equal

    def result_of(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """As `run`, but from memory where that is sound."""
        if not isinstance(function, torch._ops.OpOverload) or returns_written(function):
            self.unshare(values_in((args, kwargs)))
            return self.run(function, args, kwargs)
        call = function, self.key_of(args), self.key_of(tuple(kwargs.items()))
        if call in self.results:
            return self.results[call]
        symbols = len(self.sizes.var_to_range)
        result = map_aggregate(self.run(function, args, kwargs), self.share)
        if len(self.sizes.var_to_range) == symbols:  # or else a size follows from the elements
            self.results[call] = result
        return result

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        args, kwargs = map_aggregate(
            (args, kwargs), lambda item: item.fake if isinstance(item, Value) else with_data(item)
        )
        with self.mode, enable_python_dispatcher(), self.sizes.ignore_fresh_unbacked_symbols():
            return function(*args, **kwargs)

    def trace(
        self, function: Callable[..., Any], args: Any, kwargs: Any, pre_dispatch: bool = True
    ) -> tuple[Any, list[Value]]:
        """The call as a module of ATen nodes, and what each of its inputs stands for."""
        operands = list(dict.fromkeys(values_in((args, kwargs))))
        if any(operand.fake is None for operand in operands):
            raise TypeError("the type of an operand is not known")
        self.unshare(operands)

        def call(*fakes: Any) -> Any:
            given = dict(zip(operands, fakes, strict=True))
            bound = map_aggregate(
                (args, kwargs), lambda a: given[a] if isinstance(a, Value) else with_data(a)
            )
            return function(*bound[0], **bound[1])

        with self.mode, self.sizes.ignore_fresh_unbacked_symbols():
            return make_fx(call, pre_dispatch=pre_dispatch)(*(o.fake for o in operands)), operands


_latest: list[Fakes] = []  # one at most


def fakes_for(inputs: list[Any]) -> Fakes:
    """A pass leaves most calls as they were, so the last dump's serve if they assume no more."""
    fresh = Fakes()
    fresh.like([tuple(each.shape) if isinstance(each, torch.Tensor) else each for each in inputs])
    if not _latest or _latest[0].premises() != fresh.premises():
        _latest[:] = [fresh]
    return _latest[0]
