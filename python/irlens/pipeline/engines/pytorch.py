"""PyTorch runs the exported graph, or the model's own modules if it does not export."""

from __future__ import annotations

import functools
from typing import Any

from irlens import eager
from irlens.disturbance import Differences, undisturbed_run
from irlens.errors import first_line, warn
from irlens.exported import record_program
from irlens.folder import CaptureFolder
from irlens.pipeline.inputs import Tensors
from irlens.pipeline.job import GRAPH, Job, export, save_program, state_carry
from irlens.pipeline.printing import printing_layers
from irlens.pipeline.tasks import Outputs
from irlens.torch_settings import random_state, random_state_set_to, torch_metadata


def print_layers(job: Job) -> None:
    """A graph calls no modules, so this is a run of its own."""
    steps = iter(range(job.steps))

    def show(inputs: Tensors) -> Outputs:
        print(f"step {next(steps)}")
        return job.task.call(job.model, inputs)

    with printing_layers(job.model):
        job.run_steps(show)


def capture_graph(job: Job, program: Any, folder: CaptureFolder) -> list[Any]:
    save_program(program, folder, names_the_keys=True)
    carry = job.task.carry(program.graph_signature.user_outputs)

    def record(inputs: Tensors) -> Outputs:
        with folder.step() as step:
            state_carry(step, carry)
            seeds = random_state(job.model.device)
            recorded = record_program(program, list(inputs.values()), step, job.selection)
            step.flush()
            with undisturbed_run(step), random_state_set_to(seeds):
                plain = job.task.call(job.model, inputs)
                Differences(step, dict(zip(recorded.keys, plain, strict=True))).keep()
            return recorded.values

    return job.run_steps(record)


def capture_modules(job: Job) -> list[Any]:
    with eager.capture(job.model, job.arguments.output, only=job.arguments.only):
        logits = job.run_steps(functools.partial(job.task.call, job.model))
    if (old := job.arguments.output / GRAPH).exists():
        warn(f"{old} is not of this run, but irlens check would read it; remove it")
    return logits


def capture(job: Job) -> list[Any]:
    if job.arguments.print:
        print_layers(job)
    try:
        program = export(job.model, job.task)
    except Exception as error:
        warn(
            f"{job.arguments.pipeline} does not export ({first_line(error)}), so this is a capture "
            "of its modules, with no graph; hold it against another with irlens compare"
        )
        job.has_graph = False
        return capture_modules(job)
    with CaptureFolder(job.arguments.output, torch_metadata(job.model.device)) as folder:
        return capture_graph(job, program, folder)
