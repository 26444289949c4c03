"""Further runs of an eager model that leave no trace on the first."""

from __future__ import annotations

import copy
import functools
import threading
import types
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from irlens.disturbance import Differences, Symptom, fewest, gap_between
from irlens.errors import CaptureError
from irlens.folder import SHARD_BYTES, Step
from irlens.hooks import untraced
from irlens.state import fingerprint, size_of
from irlens.tensors import on_host, parts_of, results_in, tensors_in, to_torch
from irlens.torch_settings import random_state, random_state_set_to

SHARED_KINDS = (type(threading.Lock()), type(threading.RLock()), types.ModuleType)
MOST_TRIALS = 40  # each is a whole call. Bisecting 1,000 modules twice takes about this many.


def shared_tensors(model: Any) -> dict[str, Any]:
    """The parameters, and those buffers that do not fit in a shard's worth of copies."""
    shared, room = dict(model.named_parameters()), SHARD_BYTES
    for path, buffer in model.named_buffers():
        if size_of(buffer) <= room:
            room -= size_of(buffer)
        else:
            shared[path] = buffer
    return shared


def stand_ins(value: Any, seen: set[int]) -> Iterator[tuple[int, Any]]:
    """For the things that models often hold and deepcopy refuses, by id. None has a state that a
    second call would disturb."""
    if id(value) in seen or isinstance(value, type | types.FunctionType):
        return
    seen.add(id(value))
    if torch.is_tensor(value):
        if not value.is_leaf:  # as weight_norm leaves, or a kept attention map
            yield id(value), value.detach().clone().requires_grad_()
    elif isinstance(value, SHARED_KINDS):
        yield id(value), value
    else:
        for part in (parts_of(value) or getattr(value, "__dict__", {})).values():
            yield from stand_ins(part, seen)


def copy_of(call: Any, shared: dict[int, Any]) -> Any:
    try:
        return copy.deepcopy(call, dict(shared))
    except (TypeError, RuntimeError):
        return copy.deepcopy(call, dict(stand_ins(call, set(shared))) | shared)


class Twin:
    """A model and a call of it, as they are now. Large tensors and recorded inputs are shared."""

    def __init__(
        self,
        call: tuple[Any, Any, Any],  # the model, args and kwargs
        inputs: Mapping[str, Any],
        device: Any,
    ) -> None:
        model = call[0]
        if any(module._compiled_call_impl for module in model.modules()):
            raise CaptureError("a copy of the model would lose what Module.compile did")
        self.shared = [(path, t, fingerprint(t)) for path, t in shared_tensors(model).items()]
        memo = {id(tensor): tensor for _, tensor, _ in self.shared}
        self.inputs = {
            name: memo.setdefault(id(tensor), tensor.data)  # with a version count of its own
            for name, tensor in inputs.items()
            if torch.is_tensor(tensor)
        }
        self.call = copy_of(call, memo)
        self.call[0]._forward_pre_hooks.clear()  # the arguments have been through them
        self.seeds = random_state(device)

    def restore_inputs(self, step: Step) -> None:
        """Those that the last run wrote to get memory of their own, and their recorded values."""
        for name, tensor in self.inputs.items():
            if gap_between(step.read(name), on_host(tensor)):
                recorded = to_torch(step.read(name))
                tensor.data = torch.empty_like(tensor).copy_(recorded)

    def run(self, step: Step, hooks: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs of a fresh copy, with a hook on the module of each of those paths."""
        self.restore_inputs(step)
        kept = [*self.inputs.values(), *(tensor for _, tensor, _ in self.shared)]
        model, args, kwargs = copy_of(self.call, {id(tensor): tensor for tensor in kept})
        for path, hook in hooks.items():
            model.get_submodule(path).register_forward_hook(untraced(hook))
        # no_grad would choose other kernels, so what autograd saves is dropped instead.
        dropping_saved = torch.autograd.graph.saved_tensors_hooks(id, torch.as_tensor)
        with random_state_set_to(self.seeds), dropping_saved:
            return dict(results_in(":output", model(*args, **kwargs)))

    def keep_differences(self, step: Step, hooked: Collection[str]) -> None:
        for path, tensor, before in self.shared:
            if fingerprint(tensor) != before:  # a second run would change it again
                kind = "parameter" if isinstance(tensor, torch.nn.Parameter) else "large buffer"
                raise CaptureError(f"the call changed the {kind} '{path}'")
        differences = Differences(step, self.run(step, {}))
        symptom = differences.symptom()
        narrowing = Narrowing(self, symptom, hooked) if symptom else None
        if narrowing and narrowing.shows([]):
            raise CaptureError("the model gives other outputs each time, with the same hooks too")
        differences.keep()
        if narrowing:
            narrowing.keep_smallest_stretch()


class Narrowing:
    """Finds the fewest modules that must go without hooks for a symptom to show."""

    def __init__(self, twin: Twin, symptom: Symptom, hooked: Collection[str]) -> None:
        self.twin, self.symptom, self.hooked = twin, symptom, hooked
        self.trials = 0
        self.shown: tuple[str, Any, set[str]] | None = None  # by the latest trial that did

    def shows(self, unhooked: Collection[str]) -> bool:
        self.trials += 1
        if self.trials > MOST_TRIALS:
            return False
        calls: Counter[str] = Counter()
        first: list[tuple[str, Any]] = []

        def look_at(outputs: Mapping[str, Any]) -> None:
            for key, tensor in outputs.items():
                if not first and self.symptom.shows_in(key, tensor):
                    first.append((key, torch.as_tensor(tensor).detach().clone()))

        def leave(path: str, module: Any, args: Any, output: Any) -> None:
            call = f"{path}@{calls[path]}" if calls[path] else path
            calls[path] += 1
            look_at(dict(tensors_in(f"{call}:output", output)) if path else {})

        hooks = {path: functools.partial(leave, path) for path in {*self.hooked} - {*unhooked}}
        look_at(self.twin.run(self.symptom.step, hooks))
        self.shown = (*first[0], set(unhooked)) if first else self.shown
        return bool(first)

    def keep_smallest_stretch(self) -> None:
        fewest(list(self.hooked), self.shows)
        if self.shown:
            key, tensor, unhooked = self.shown
            keys = [k for k in self.symptom.step.shard_of if module_of(k) in unhooked - {""}]
            self.symptom.keep_stretch(key, tensor, keys)


def module_of(key: str) -> str:
    return key.partition(":output")[0].partition("@")[0]
