"""Records a .pt2 archive in PyTorch."""

from __future__ import annotations

import contextlib
import importlib
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export.passes import move_to_device_pass
from torch.utils import _pytree as pytree

from irlens.digests import digests_of
from irlens.disturbance import Differences, undisturbed_run
from irlens.errors import CaptureError, first_line
from irlens.exported import buffer_paths, feed_of, input_names, record_program, returned
from irlens.folder import CaptureFolder, Step
from irlens.inputs import Inputs
from irlens.regions import autocast_of_export, drop_dtype_assertions
from irlens.selection import Selection
from irlens.state import STATE
from irlens.tensors import to_torch
from irlens.torch_settings import autocast_to, random_state, random_state_set_to, torch_metadata


def load_program(path: Path) -> Any:
    """torch.export.load would log the cause of a failure, and raise something else."""
    from torch.export.pt2_archive._package import load_pt2

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given buffer is not writable")
            return load_pt2(file).exported_programs["model"]
    except Exception as error:
        raise CaptureError(
            f"{path}: PyTorch {torch.__version__} cannot load it: {first_line(error)}"
        ) from error


def load_with_transformers(path: Path) -> Any:
    """A Hugging Face model's output classes and operators are unknown until they are imported."""
    try:
        return load_program(path)
    except CaptureError as error:
        if "transformers." not in str(error):
            raise
    for module in ("transformers.modeling_outputs", "transformers.integrations.moe"):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    return load_program(path)


def sample_inputs(program: Any) -> list[Any] | None:
    if program.example_inputs is None:
        return None
    args, kwargs = program.example_inputs
    order = program.call_spec.in_spec.child(1).context
    return pytree.tree_leaves((args, {name: kwargs[name] for name in order}))


def flat_inputs(program: Any, given: Inputs) -> list[Any]:
    """An input that is no tensor is a size, or a constant that the export fixed."""
    declared = {node.name: node.meta.get("val") for node in program.graph.nodes}

    def argument(name: str) -> Any:
        if isinstance(declared[name], torch.Tensor):
            return to_torch(given[name])
        is_open = isinstance(declared[name], torch.SymInt | torch.SymFloat)
        return given[name].bits.item() if is_open else declared[name]

    return [argument(name) for name in input_names(program)]


def given_buffers(program: Any, given: Inputs) -> dict[str, Any]:
    """By path."""
    paths = buffer_paths(program)
    return {path: to_torch(given[name]) for name, path in paths.items() if name in given}


def copies_on(device: Any, values: Sequence[Any]) -> list[Any]:
    return [v.detach().to(device, copy=True) if torch.is_tensor(v) else v for v in values]


@contextlib.contextmanager
def buffers_set_to(program: Any, given: Mapping[str, Any]) -> Iterator[None]:
    """A graph may write to its buffers, and each run starts from those given, or else stored."""
    stored = {**program.state_dict, **program.constants}
    before = {path: stored[path].clone() for path in program.graph_signature.buffers}
    with torch.no_grad():
        for path, buffer in given.items():
            if 0 in stored[path].stride():  # an expanded one cannot be written
                stored[path].data = stored[path].contiguous()
            stored[path].copy_(buffer)
        yield
        for path, buffer in before.items():
            if 0 not in stored[path].stride():
                stored[path].copy_(buffer)


def record_step(
    program: Any,
    inputs: Sequence[Any],
    buffers: Mapping[str, Any],
    device: Any,
    step: Step,
    selection: Selection,
) -> None:
    seeds = random_state(device)
    with step:
        with buffers_set_to(program, buffers):
            for path, buffer in buffers.items():
                step.add(STATE + path, buffer)
            keys = record_program(program, copies_on(device, inputs), step, selection).keys
        step.flush()
        with undisturbed_run(step), buffers_set_to(program, buffers), random_state_set_to(seeds):
            outputs = program.graph_module(*feed_of(program, copies_on(device, inputs)))
            Differences(step, dict(zip(keys, returned(program, outputs), strict=True))).keep()


def capture_pt2(
    model: Path,
    steps: Iterable[Inputs] | None,
    path: Path,
    selection: Selection,
    device: Any,
    autocast: str | None = None,
) -> CaptureFolder:
    """Without `steps`, it runs on the archive's sample inputs."""
    digests, program = digests_of(model), load_with_transformers(model)
    sample = sample_inputs(program)
    if steps is None and sample is None:
        raise CaptureError(f"{model}: it has no sample inputs; give --inputs, or --seed")
    try:
        program = move_to_device_pass(program, device)
    except (RuntimeError, NotImplementedError) as error:
        raise CaptureError(f"{model}: it cannot go to {device}: {first_line(error)}") from error
    autocast = autocast or autocast_of_export(program)
    if autocast:
        drop_dtype_assertions(program)
    with (
        autocast_to(autocast, device),
        CaptureFolder(path, torch_metadata(device), model) as folder,
    ):
        folder.name_graph(model, "fx", digests)
        if steps is None:
            record_step(program, sample or [], {}, device, folder.step(), selection)
        for given in steps or ():
            inputs, buffers = flat_inputs(program, given), given_buffers(program, given)
            record_step(program, inputs, buffers, device, folder.step(), selection)
    return folder
