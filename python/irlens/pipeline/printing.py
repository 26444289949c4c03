"""--print: a line for each tensor that is captured, or that enters or leaves a layer."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from irlens.eager import named_arguments
from irlens.folder import Step
from irlens.tensors import tensors_in, to_torch


def in_brief(tensor: Any) -> str:
    kind = f"{str(tensor.dtype).removeprefix('torch.')}[{','.join(map(str, tensor.shape))}]"
    if not tensor.numel() or tensor.is_complex():
        return kind
    numbers = tensor.cpu().double()
    return f"{kind}  min {numbers.min():.5g}  mean {numbers.mean():.5g}  max {numbers.max():.5g}"


def print_step(step: Step) -> None:
    print(f"step {step.number}")
    for name in step.shard_of:
        print(f"  {name}  {in_brief(to_torch(step.read(name)))}")


class Printer:
    def __init__(self) -> None:
        self.open_calls: list[list[str]] = []

    def enter(self, module: Any, args: Any, kwargs: dict[str, Any]) -> None:
        """Before the layer can change its inputs in place. A cache would be listed whole."""
        given = named_arguments(module, args, kwargs).items()
        inputs = {name: value for name, value in given if isinstance(value, torch.Tensor | tuple)}
        self.open_calls.append(self.lines("input", inputs))

    def leave(self, path: str, module: Any, args: Any, output: Any) -> None:
        lines = self.open_calls.pop() + self.lines("output", output)
        print(f"{path or 'the model'} ({type(module).__name__})", *lines, sep="\n")

    @staticmethod
    def lines(role: str, value: Any) -> list[str]:
        return [f"  {name}  {in_brief(tensor)}" for name, tensor in tensors_in(role, value)]


@contextlib.contextmanager
def printing_layers(model: Any) -> Iterator[None]:
    printer = Printer()
    with contextlib.ExitStack() as hooks:
        for path, module in model.named_modules():
            leave = functools.partial(printer.leave, path)
            hooks.enter_context(module.register_forward_pre_hook(printer.enter, with_kwargs=True))
            hooks.enter_context(module.register_forward_hook(leave))
        yield
