"""What an engine is asked to run, and the graph that it is held against."""

from __future__ import annotations

import argparse
import contextlib
import copy
import io
import json
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any

import torch

from irlens.digests import digests_of
from irlens.folder import CaptureFolder, Step
from irlens.output_folder import replacing
from irlens.pipeline.exportable import exportable, without_idle_draws
from irlens.pipeline.inputs import Batch, Tensors
from irlens.pipeline.tasks import Outputs, Task
from irlens.selection import Selection

GRAPH = "model.pt2"

Recorder = Callable[[Tensors], Outputs]  # runs one step


@dataclass
class Job:
    model: Any
    batch: Batch
    task: Task
    arguments: argparse.Namespace
    has_graph: bool = True  # so `irlens check` can judge the capture

    @property
    def steps(self) -> int:
        return self.arguments.num_steps or 1

    @property
    def selection(self) -> Selection:
        return Selection(self.arguments.only, self.arguments.every_module)

    def run_steps(self, record: Recorder) -> list[Any]:
        """Of a language model, the logits for each step's next token."""
        inputs, logits = self.task.first_inputs, []
        for _ in range(self.steps):
            outputs = record(inputs)
            if self.model.can_generate():
                logits.append(outputs[0][:, -1].to("cpu", torch.float32, copy=True))
            inputs = self.task.next_inputs(inputs, outputs)
        return logits


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Exporters report their progress, and their failures over many pages."""
    logging.disable(logging.ERROR)
    try:
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def export(model: Any, task: Task) -> Any:
    inputs, sizes = task.example()
    # A wrapper would put its own name before every module's path.
    flat = copy.copy(model)
    flat.forward = lambda **inputs: task.call(model.forward, inputs)
    # Export finds the sizes of an input by the name of its parameter.
    flat.forward.__signature__ = Signature(
        [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in inputs]
    )
    with quietly(), exportable():
        return without_idle_draws(torch.export.export(flat, (), inputs, dynamic_shapes=sizes))


def save_program(program: Any, folder: CaptureFolder, names_the_keys: bool) -> None:
    graph = folder.place_graph(GRAPH)
    with folder.writing(), replacing(graph) as file:
        torch.export.save(program, file)
    folder.name_graph(graph, "fx" if names_the_keys else None, digests_of(graph))


def state_carry(step: Step, carry: dict[str, Any] | None) -> None:
    if carry:
        step.metadata = {**step.metadata, "carry": json.dumps({"step": step.number, **carry})}
