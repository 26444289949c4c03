"""Records what each module of an eager PyTorch model returns.

Among several ranks, the model's collectives must stay just as they would be without us, and we
cannot know that the other ranks capture too. So we begin none, never run the model a second time,
and keep our own errors until the block has ended.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from irlens import cuda_graphs
from irlens.circumstances import WEIGHTS, TrainingWatch, WeightWatch
from irlens.digests import sums_of
from irlens.disturbance import undisturbed_run
from irlens.errors import CaptureError, complain, require, warn
from irlens.folder import SUMS, CaptureFolder, PathLike
from irlens.hooks import private_hook, untraced
from irlens.ranks import Placement, capture_placement
from irlens.saving import OPEN_BLOCKS, SAVES_BY_FOLDER, Saves, begin_capture
from irlens.selection import Selection, Value
from irlens.state import BufferWatch
from irlens.tensors import is_number, results_in, tensors_in
from irlens.torch_settings import torch_metadata

if TYPE_CHECKING:
    from irlens.twin import Twin

COMPILED = "_orig_mod"  # the child in which torch.compile keeps the module that it was given


def named_arguments(model: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """By the names of forward's parameters, or by their places if it has none for them."""
    try:
        parameters = inspect.signature(getattr(model, COMPILED, model).forward).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    except ValueError:
        names = []
    return {names[i] if i < len(names) else str(i): arg for i, arg in enumerate(args)} | kwargs


def modules_of(model: Any) -> dict[str, Any]:
    """By path, less those inside a compiled one, where a hook would split the compiled graph."""
    from torch.jit import ScriptModule  # which takes no hooks

    if isinstance(model, ScriptModule):
        raise CaptureError("TorchScript takes no hooks; capture the module that it was made from")
    modules = {path: m for path, m in model.named_modules() if not isinstance(m, ScriptModule)}
    compiled = [
        path for path, m in modules.items() if m._compiled_call_impl or COMPILED in m._modules
    ]
    inside = tuple(f"{path}." if path else "" for path in compiled)
    return {path: m for path, m in modules.items() if not path or not path.startswith(inside)}


def module_value(path: str) -> Value:
    return Value(path, tuple(itertools.accumulate(path.split("."), "{}.{}".format)))


class Guard:
    """If it `defers`, the first error of the functions that it runs waits for `raise_error`, and
    no more of them run."""

    def __init__(self, defers: bool) -> None:
        self.defers = defers
        self.error: Exception | None = None

    def run(self, function: Callable[..., None], *args: Any) -> None:
        try:
            if not self.error:
                function(*args)
        except Exception as error:
            if not self.defers:
                raise
            self.error = error

    def raise_error(self) -> None:
        if self.error:
            raise self.error


class ModuleRecorder:
    def __init__(
        self, model: Any, path: PathLike, placement: Placement, rerun: bool, guard: Guard
    ) -> None:
        self.model, self.rerun, self.guard, self.device = model, rerun, guard, device_of(model)
        self.settings = torch_metadata(self.device)  # as the latest call began
        self.folder = begin_capture(Path(path).resolve(), self.settings, placement)
        self.saves: Saves | None = None
        self.calls = 0  # of the root, from outside it
        self.depth = 0  # calls of the root that have not returned
        self.paused = False
        self.has_returned = False  # from the root's latest call
        self.hooked: list[str] = []
        self.twin: Twin | None = None
        self.buffers: BufferWatch | None = None
        self.weights = None if placement.is_among_others() else WeightWatch()
        self.training: TrainingWatch | None = None
        self.is_unseen = False  # the latest call is being recorded in a CUDA graph
        self.has_replayed = False  # since it began
        self.has_told_of_replay = False
        self.compilers_graph: Any = None  # as it began

    def hook(self, hooks: contextlib.ExitStack, modules: dict[str, Any]) -> None:
        def add(register: Callable[..., Any], hook: Callable[..., None], **options: bool) -> None:
            guarded = untraced(functools.partial(self.guard.run, hook))
            hooks.enter_context(private_hook(register(guarded, **options)))

        self.hooked = list(modules)
        add(self.model.register_forward_pre_hook, self.enter_root, with_kwargs=True)
        for path, module in modules.items():
            add(module.register_forward_hook, functools.partial(self.leave, path))
        add(self.model.register_forward_hook, self.leave_root, always_call=True)
        hooks.enter_context(cuda_graphs.replays_reported_to(self.note_replay))

    def note_replay(self) -> None:
        self.has_replayed = True
        if not self.has_told_of_replay:
            self.has_told_of_replay = True
            warn(cuda_graphs.WHILE_REPLAYING)

    def cannot_see(self) -> bool:
        """Whether a CUDA graph is being recorded. After an eager call, there is still a capture."""
        if not cuda_graphs.is_recording():
            return False
        if not self.calls:
            raise CaptureError(cuda_graphs.WHILE_RECORDING)
        warn(cuda_graphs.WHILE_RECORDING)
        return True

    def current(self) -> Saves:
        """What is saved before the first call belongs to its step."""
        self.saves = self.saves or Saves(self.folder.step())
        return self.saves

    def save(self, name: str, array: Any) -> None:
        self.guard.run(self.add, name, array)

    def add(self, name: str, array: Any) -> None:
        if not self.paused and not self.cannot_see():
            self.current().add(name, array)

    def state_settings(self) -> None:
        """They may change from one call to the next."""
        for key in self.settings:
            self.folder.metadata.pop(key, None)
        self.settings = torch_metadata(self.device)
        self.folder.metadata |= self.settings

    def enter_root(self, model: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        from irlens.twin import Twin

        self.depth += 1
        if self.depth > 1:
            return
        self.is_unseen = True  # and so it stays, if this raises
        if self.cannot_see():
            return
        self.is_unseen = False
        if self.calls:
            self.saves = None
        self.calls += 1
        self.has_returned = self.has_replayed = False
        inputs = dict(tensors_in(":input", named_arguments(model, args, kwargs)))
        self.device = device_of(model, *inputs.values())
        self.compilers_graph = cuda_graphs.compilers_last_graph(self.device)
        step = self.current().step
        self.state_settings()
        if self.calls == 1:
            self.folder.metadata[SUMS] = sums_of(getattr(model, COMPILED, model))
        if self.weights:  # a rank's may be shards
            step.stated_once[WEIGHTS] = self.weights.checksums(getattr(model, COMPILED, model))
        for name, tensor in inputs.items():
            step.add(name, tensor)
        if self.buffers:
            self.buffers.before_later_call(step)
        else:
            self.buffers = BufferWatch(getattr(model, COMPILED, model))
        if self.rerun:
            with undisturbed_run():
                recorded = {name: tensor for name, tensor in inputs.items() if name in step}
                self.twin = Twin((model, args, kwargs), recorded, self.device)
        self.training = TrainingWatch(model, self.device)

    def leave(self, path: str, module: Any, args: Any, output: Any) -> None:
        if not self.depth or self.paused or (not path and self.depth > 1):
            return
        if self.is_unseen or self.cannot_see():
            return
        saves = self.current()
        self.has_returned = not path
        found = dict((tensors_in if path else results_in)(f"{saves.numbered(path)}:output", output))
        if numbers := [name for name, value in found.items() if is_number(value)]:
            saves.step.metadata = {**saves.step.metadata, "numbers": json.dumps(numbers)}
        if found and self.training and (said := self.training.note(next(iter(found)), module)):
            saves.step.metadata = {**saves.step.metadata, **said}
        for name, value in found.items():
            saves.step.add(name, value)

    def leave_root(self, model: Any, args: Any, output: Any) -> None:
        """Also runs if the call failed."""
        self.depth = max(self.depth - 1, 0)
        if self.depth or self.is_unseen:
            return
        twin, self.twin, step = self.twin, None, self.current().step
        step.has_failed |= not self.has_returned
        if self.buffers and self.calls == 1:
            self.buffers.after_first_call(step)
        step.flush()
        if twin and output is not None:
            self.paused = True
            with undisturbed_run():
                self.refuse_rerun_of_graph()
                twin.keep_differences(step, self.hooked)
            self.paused = False
            step.flush()

    def refuse_rerun_of_graph(self) -> None:
        """A copy of the model shares its CUDA graphs, which write to the original's memory."""
        last = cuda_graphs.compilers_last_graph(self.device)
        if self.has_replayed or (last and last is not self.compilers_graph):
            raise CaptureError("the call used a CUDA graph, whose results another would overwrite")

    def close(self) -> None:
        if self.saves:
            self.saves.step.close()
            SAVES_BY_FOLDER[self.folder.path] = self.saves


def device_of(model: Any, *inputs: Any) -> Any:
    tensors = itertools.chain(model.parameters(), inputs)
    return next((tensor.device for tensor in tensors if hasattr(tensor, "is_cuda")), "cpu")


@contextlib.contextmanager
def capture(
    model: Any,
    folder: PathLike,
    *,
    only: str | Sequence[str] = (),
    rerun: bool | None = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> Iterator[CaptureFolder | None]:
    """Records every module's outputs, with a step for each call of `model` inside the block.

    `only` has globs of the module paths to record. Unless `rerun` is False, a copy of the model
    repeats each call without the hooks, and any output that then differs is kept too.

    One of several ranks writes to `folder/rankN`, and repeats no call. If it cannot, it raises only
    when the block ends.
    """
    torch = require("torch", "torch")
    if not isinstance(model, torch.nn.Module):
        raise CaptureError(f"capture takes a torch.nn.Module, and not a {type(model).__name__}")
    if isinstance(model, torch.nn.parallel.DistributedDataParallel):
        model = model.module  # whose paths and arguments are the export's
    placement = capture_placement(rank, world_size)
    guard = Guard(defers=placement.is_among_others())
    if rerun and guard.defers:
        complain("the capture has no undisturbed run: it would repeat the ranks' collectives")
    rerun = (rerun is None or rerun) and not guard.defers
    recorder: ModuleRecorder | None = None

    def begin() -> None:
        nonlocal recorder
        modules = modules_of(model)
        selection = Selection([only] if isinstance(only, str) else only)
        wanted = selection.names(map(module_value, modules)) | {""}
        recorder = ModuleRecorder(model, folder, placement, bool(rerun), guard)
        stack.enter_context(recorder.folder)
        OPEN_BLOCKS.append(recorder)
        stack.callback(OPEN_BLOCKS.remove, recorder)
        stack.callback(recorder.close)
        recorder.hook(stack, {path: modules[path] for path in modules if path in wanted})

    with contextlib.ExitStack() as stack:
        guard.run(begin)
        yield recorder.folder if recorder else None
        guard.raise_error()
    if recorder and not recorder.calls:
        warn(
            "no module was captured: call the model inside the block, and not its forward, a "
            "CUDA graph of it, or what torch.compile has made of it before"
        )
