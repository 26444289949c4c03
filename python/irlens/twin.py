"""A second run of an eager model that leaves no trace on the first."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Sequence
from typing import Any

import torch

from irlens.errors import CaptureError
from irlens.folder import SHARD_BYTES
from irlens.tensors import tensors_in
from irlens.torch_settings import random_state, random_state_set_to


def without_hooks(module: Any, ours: set[int]) -> dict[int, Any]:
    """Entries of deepcopy's memo, which give the module's copy only the user's hooks."""
    tables = (module._forward_hooks, module._forward_pre_hooks)
    return {id(t): type(t)((k, hook) for k, hook in t.items() if k not in ours) for t in tables}


class Twin:
    """The model and a call of it as they are now. Only the parameters are shared."""

    def __init__(
        self, model: Any, args: Sequence[Any], kwargs: dict[str, Any], device: Any, hooks: set[int]
    ) -> None:
        if sum(buffer.nbytes for buffer in model.buffers()) > SHARD_BYTES:
            raise CaptureError("the model's buffers are too large to copy")
        if any(module._compiled_call_impl for module in model.modules()):
            raise CaptureError("a copy of the model would lose what Module.compile did")
        memo = {id(tensor): tensor for tensor in model.parameters()}
        for _, tensor in tensors_in("", (args, kwargs)):
            if torch.is_tensor(tensor) and not tensor.is_leaf:  # which deepcopy refuses
                memo[id(tensor)] = tensor.detach().clone()
        for module in model.modules():
            memo |= without_hooks(module, hooks)
        self.model, self.args, self.kwargs = copy.deepcopy((model, args, kwargs), memo)
        self.seeds = random_state(device)

    def run(self) -> Any:
        with contextlib.ExitStack() as stack:
            stack.enter_context(random_state_set_to(self.seeds))
            # no_grad would choose other kernels, so what autograd saves is dropped instead.
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(id, torch.as_tensor))
            # The arguments have been through the root's pre-hooks already.
            self.model._forward_pre_hooks.clear()
            return self.model(*self.args, **self.kwargs)
