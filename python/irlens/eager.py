"""Records what each module of an eager PyTorch model returns."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from irlens.errors import CaptureError, require, warn
from irlens.folder import CaptureFolder, PathLike, Step
from irlens.selection import Selection, Value
from irlens.tensors import tensors_in
from irlens.torch_settings import torch_metadata


def named_arguments(model: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """By the names of forward's parameters, or by their places if it has none for them."""
    try:
        parameters = inspect.signature(model.forward).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    except ValueError:
        names = []
    return {names[i] if i < len(names) else str(i): arg for i, arg in enumerate(args)} | kwargs


def module_value(path: str) -> Value:
    return Value(path, tuple(itertools.accumulate(path.split("."), "{}.{}".format)))


class ModuleRecorder:
    def __init__(self, model: Any, folder: CaptureFolder) -> None:
        self.model = model
        self.folder = folder
        self.step: Step | None = None
        self.calls: Counter[str] = Counter()

    def enter_root(self, model: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        inputs = dict(tensors_in(":input", named_arguments(model, args, kwargs)))
        tensors = itertools.chain(model.parameters(), inputs.values())
        self.folder.metadata |= torch_metadata(next((t.device for t in tensors), "cpu"))
        self.step = self.folder.step()
        self.calls.clear()
        for name, tensor in inputs.items():
            self.step.add(name, tensor)

    def leave(self, path: str, module: Any, args: Any, output: Any) -> None:
        if self.step is None:
            return
        call = f"{path}@{self.calls[path]}" if self.calls[path] else path
        self.calls[path] += 1
        for name, tensor in tensors_in(f"{call}:output", output):
            self.step.add(name, tensor)

    def close(self) -> None:
        if self.step is not None:
            self.step.close()


@contextlib.contextmanager
def capture(model: Any, folder: PathLike, *, only: Sequence[str] = ()) -> Iterator[CaptureFolder]:
    """Records every module's outputs, with a step for each call of `model` inside the block."""
    torch = require("torch", "torch")
    if not isinstance(model, torch.nn.Module):
        raise CaptureError(f"capture takes a torch.nn.Module, and not a {type(model).__name__}")
    modules = dict(model.named_modules())
    wanted = Selection(only).names(map(module_value, modules)) | {""}
    recorder = ModuleRecorder(model, CaptureFolder(folder, {}))
    with contextlib.ExitStack() as hooks:
        hooks.callback(recorder.close)
        hooks.enter_context(model.register_forward_pre_hook(recorder.enter_root, with_kwargs=True))
        for path in wanted:
            hook = functools.partial(recorder.leave, path)
            hooks.enter_context(modules[path].register_forward_hook(hook))
        yield recorder.folder
    if not recorder.folder.steps:
        warn("nothing was captured: call the model inside the block, and not its forward")
