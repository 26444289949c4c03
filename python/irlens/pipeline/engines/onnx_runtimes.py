"""ONNX Runtime and OpenVINO run the model's export to ONNX, which is also the graph."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import torch

from irlens.errors import require
from irlens.folder import CaptureFolder
from irlens.onnx_engines import onnx_engine, open_model
from irlens.pipeline.inputs import Tensors
from irlens.pipeline.job import Job, export, quietly, state_carry
from irlens.pipeline.loading import explained
from irlens.pipeline.printing import print_step
from irlens.pipeline.tasks import Outputs, make_task
from irlens.tensors import on_host, to_torch

GRAPH = "model.onnx"


def save_onnx(exported: Any, folder: CaptureFolder) -> Path:
    graph, weights = folder.place_graph(GRAPH), folder.place_graph(f"{GRAPH}.data")
    # The exporter writes by name and not atomically, and leaves out the weights' file if it can.
    with folder.writing(), tempfile.TemporaryDirectory(dir=graph.parent, prefix=".") as scratch:
        Path(scratch, weights.name).touch()
        exported.save(Path(scratch, GRAPH), external_data=True)
        for file in weights, graph:
            Path(scratch, file.name).replace(file)
    return graph


def capture(job: Job) -> list[Any]:
    arguments = job.arguments
    engine = onnx_engine(arguments.framework, arguments)
    require("onnxscript", "onnx-export")
    if not arguments.encoding:  # neither has many kernels for the 16 bits that checkpoints are in
        job.task = make_task(job.model.float(), job.batch, job.steps)
    with explained(f"{arguments.pipeline} does not export to ONNX", "try --framework torch"):
        program = export(job.model, job.task)
        with quietly():
            exported = torch.onnx.export(program, verbose=False)
    names = [value.name for value in exported.model.graph.outputs]
    with CaptureFolder(arguments.output, engine.metadata) as folder:
        record_step = open_model(engine, save_onnx(exported, folder), job.selection, folder)

        def record(inputs: Tensors) -> Outputs:
            with folder.step() as step:
                state_carry(step, job.task.carry(names))
                record_step({key: on_host(x.contiguous()) for key, x in inputs.items()}, step)
                if arguments.print:
                    print_step(step)
                return [to_torch(step.read(name)) for name in names]

        return job.run_steps(record)
