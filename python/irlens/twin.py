"""A second run of an eager model that leaves no trace on the first."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch

from irlens.disturbance import difference
from irlens.errors import CaptureError
from irlens.folder import SHARD_BYTES, Step
from irlens.state import fingerprint
from irlens.tensors import on_host, to_torch
from irlens.torch_settings import random_state, random_state_set_to


class Twin:
    """A model and a call of it, as they are now. Parameters and recorded inputs are shared."""

    def __init__(
        self,
        call: tuple[Any, Any, Any],  # the model, args and kwargs
        inputs: Mapping[str, Any],
        device: Any,
    ) -> None:
        model = call[0]
        if sum(buffer.nbytes for buffer in model.buffers()) > SHARD_BYTES:
            raise CaptureError("the model's buffers are too large to copy")
        if any(module._compiled_call_impl for module in model.modules()):
            raise CaptureError("a copy of the model would lose what Module.compile did")
        memo = {id(tensor): tensor for tensor in model.parameters()}
        self.inputs = {
            name: memo.setdefault(id(tensor), tensor.data)  # with a version count of its own
            for name, tensor in inputs.items()
            if torch.is_tensor(tensor)
        }
        self.model, self.args, self.kwargs = copy.deepcopy(call, memo)
        self.model._forward_pre_hooks.clear()  # the arguments have been through them
        self.seeds = random_state(device)
        self.shared = [(path, p, fingerprint(p)) for path, p in model.named_parameters()]

    def restore_inputs(self, step: Step) -> None:
        """Those that the first run wrote to get memory of their own, and their recorded values."""
        for name, tensor in self.inputs.items():
            if difference(step.read(name), on_host(tensor)):
                recorded = to_torch(step.read(name))
                tensor.data = torch.empty_like(tensor).copy_(recorded)

    def run(self, step: Step) -> Any:
        for path, parameter, before in self.shared:
            if fingerprint(parameter) != before:  # a second run would change it again
                raise CaptureError(f"the call changed the parameter '{path}'")
        self.restore_inputs(step)
        # no_grad would choose other kernels, so what autograd saves is dropped instead.
        dropping_saved = torch.autograd.graph.saved_tensors_hooks(id, torch.as_tensor)
        with random_state_set_to(self.seeds), dropping_saved:
            return self.model(*self.args, **self.kwargs)
