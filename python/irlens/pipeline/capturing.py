"""Exports a task and records its steps, or records its modules if it does not export."""

from __future__ import annotations

import argparse
import contextlib
import copy
import functools
import io
import json
import logging
import shlex
from collections.abc import Callable, Iterator
from inspect import Parameter, Signature
from typing import Any

import torch

from irlens.digests import digests_of
from irlens.disturbance import Differences, undisturbed_run
from irlens.eager import capture
from irlens.errors import first_line, warn
from irlens.exported import record_program
from irlens.folder import CaptureFolder
from irlens.output_folder import replacing
from irlens.pipeline.golden import golden_json
from irlens.pipeline.inputs import Batch, Tensors, make_batch, refuse_idle_flags
from irlens.pipeline.loading import explained, exportable_experts, load_config, load_model
from irlens.pipeline.printing import printing_layers
from irlens.pipeline.tasks import Outputs, Task, make_task
from irlens.selection import Selection
from irlens.torch_settings import (
    autocast_to,
    random_state,
    random_state_set_to,
    torch_device,
    torch_metadata,
)

GRAPH = "model.pt2"

Recorder = Callable[[Tensors], Outputs]  # runs one step


def warn_of_length(config: Any, batch: Batch, steps: int) -> None:
    limit = getattr(config, "max_position_embeddings", None)
    length = batch.inputs["input_ids"].shape[1] + steps - 1 if "input_ids" in batch.inputs else 0
    if limit and length > limit:
        warn(f"the model is made for {limit} tokens, and gets {length}; try a shorter --prompt")


def export(model: Any, task: Task) -> Any:
    inputs, sizes = task.example()
    # A wrapper would put its own name before every module's path.
    flat = copy.copy(model)
    flat.forward = lambda **inputs: task.call(model.forward, inputs)
    # Export finds the sizes of an input by the name of its parameter.
    flat.forward.__signature__ = Signature(
        [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in inputs]
    )
    logging.disable(logging.ERROR)
    try:
        with contextlib.redirect_stderr(io.StringIO()), exportable_experts():
            return torch.export.export(flat, (), inputs, dynamic_shapes=sizes)
    finally:
        logging.disable(logging.NOTSET)


def graph_recorder(
    model: Any, program: Any, task: Task, folder: CaptureFolder, arguments: argparse.Namespace
) -> Recorder:
    graph = folder.place_graph(GRAPH)
    with folder.writing(), replacing(graph) as file:
        torch.export.save(program, file)
    folder.name_graph(graph, "fx", digests_of(graph))
    selection = Selection(arguments.only, arguments.every_module)
    carry = task.carry(program.graph_signature.user_outputs)

    def record(inputs: Tensors) -> Outputs:
        with folder.step() as step:
            if carry:
                described = json.dumps({"step": len(folder.steps) - 1, **carry})
                step.metadata = {**step.metadata, "carry": described}
            seeds = random_state(model.device)
            recorded = record_program(program, list(inputs.values()), step, selection)
            step.flush()
            with undisturbed_run(step), random_state_set_to(seeds):
                plain = task.call(model, inputs)
                Differences(step, dict(zip(recorded.keys, plain, strict=True))).keep()
            return recorded.values

    return record


@contextlib.contextmanager
def recording(model: Any, task: Task, arguments: argparse.Namespace) -> Iterator[Recorder]:
    try:
        program = export(model, task)
    except Exception as error:
        warn(
            f"{arguments.pipeline} does not export ({first_line(error)}), so this is a capture of "
            "its modules, with no graph; hold it against another with irlens compare"
        )
        with capture(model, arguments.output, only=arguments.only):
            yield functools.partial(task.call, model)
        if (old := arguments.output / GRAPH).exists():
            warn(f"{old} is not of this run, but irlens check would read it; remove it")
    else:
        with CaptureFolder(arguments.output, torch_metadata(model.device)) as folder:
            yield graph_recorder(model, program, task, folder, arguments)
        print(f"next: irlens check {shlex.quote(str(arguments.output))}")


def run_steps(model: Any, task: Task, record: Recorder, arguments: argparse.Namespace) -> list[Any]:
    """Of a language model, the logits for each step's next token."""
    inputs, logits = task.first_inputs, []
    for _ in range(arguments.num_steps or 1):
        outputs = record(inputs)
        if model.can_generate():
            logits.append(outputs[0][:, -1].to("cpu", torch.float32, copy=True))
        inputs = task.next_inputs(inputs, outputs)
    return logits


def print_layers(model: Any, task: Task, arguments: argparse.Namespace) -> None:
    """A graph calls no modules, so this is a run of its own."""
    steps = iter(range(arguments.num_steps or 1))

    def show(inputs: Tensors) -> Outputs:
        print(f"step {next(steps)}")
        return task.call(model, inputs)

    with printing_layers(model):
        run_steps(model, task, show, arguments)


def print_tokens(batch: Batch, logits: list[Any]) -> None:
    for row, prompt in enumerate(batch.prompts):
        tokens = [int(step[row].argmax()) for step in logits]
        print(f"{prompt!r} -> {batch.tokenizer.decode(tokens) if batch.tokenizer else tokens!r}")


def capture_pipeline(arguments: argparse.Namespace) -> None:
    name, device = arguments.pipeline, torch_device(arguments.device)
    config = load_config(name, arguments.hf_config_overrides or {}, arguments.num_hidden_layers)
    model = load_model(name, config, arguments.encoding, device)
    refuse_idle_flags(model, arguments)
    batch = make_batch(model, arguments)
    warn_of_length(config.get_text_config(), batch, arguments.num_steps or 1)
    failure = explained(f"{name} does not run", "try other inputs or settings")
    with torch.no_grad(), autocast_to(arguments.autocast, device), failure:
        task = make_task(model, batch, arguments.num_steps or 1)
        if arguments.print:
            print_layers(model, task, arguments)
        with recording(model, task, arguments) as record:
            logits = run_steps(model, task, record, arguments)
            if logits:
                print_tokens(batch, logits)
    if arguments.logits:
        failure = explained(f"{arguments.logits} cannot be written", "choose another place")
        with failure, replacing(arguments.logits) as file:
            file.write(golden_json(batch.prompts, logits).encode())
