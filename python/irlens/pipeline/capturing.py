"""Loads a model, makes its inputs, and has an engine run it."""

from __future__ import annotations

import argparse
import importlib
import shlex
from typing import Any

import torch

from irlens.errors import CaptureError, warn
from irlens.output_folder import replacing
from irlens.pipeline import engines
from irlens.pipeline.golden import golden_json
from irlens.pipeline.inputs import Batch, make_batch, refuse_idle_flags
from irlens.pipeline.job import Job
from irlens.pipeline.loading import explained, load_config, load_model
from irlens.pipeline.tasks import make_task
from irlens.torch_settings import autocast_to, torch_device


def warn_of_length(config: Any, batch: Batch, steps: int) -> None:
    limit = getattr(config, "max_position_embeddings", None)
    length = batch.inputs["input_ids"].shape[1] + steps - 1 if "input_ids" in batch.inputs else 0
    if limit and length > limit:
        warn(f"the model is made for {limit} tokens, and gets {length}; try a shorter --prompt")


def print_tokens(batch: Batch, logits: list[Any]) -> None:
    for row, prompt in enumerate(batch.prompts):
        tokens = [int(step[row].argmax()) for step in logits]
        print(f"{prompt!r} -> {batch.tokenizer.decode(tokens) if batch.tokenizer else tokens!r}")


def capture_pipeline(arguments: argparse.Namespace) -> None:
    name, framework = arguments.pipeline, arguments.framework or "torch"
    if arguments.autocast and framework != "torch":
        raise CaptureError(f"--autocast is for PyTorch; {framework} takes --encoding")
    if arguments.gguf and framework != "llama.cpp":
        raise CaptureError("--gguf is for --framework llama.cpp")
    engine = importlib.import_module(f"{engines.__name__}.{engines.MODULE_OF_FRAMEWORK[framework]}")
    # Another engine has its own device, and PyTorch then only gives the graph.
    device = torch_device(arguments.device if framework == "torch" else "cpu")
    config = load_config(name, arguments.hf_config_overrides or {}, arguments.num_hidden_layers)
    model = load_model(name, config, arguments.encoding, device)
    refuse_idle_flags(model, arguments)
    batch = make_batch(model, arguments)
    warn_of_length(config.get_text_config(), batch, arguments.num_steps or 1)
    failure = explained(f"{name} does not run", "try other inputs or settings")
    with torch.no_grad(), autocast_to(arguments.autocast, device), failure:
        job = Job(model, batch, make_task(model, batch, arguments.num_steps or 1), arguments)
        logits = engine.capture(job)
    if logits:
        print_tokens(batch, logits)
    if job.has_graph:
        print(f"next: irlens check {shlex.quote(str(arguments.output))}")
    if arguments.logits:
        failure = explained(f"{arguments.logits} cannot be written", "choose another place")
        with failure, replacing(arguments.logits) as file:
            file.write(golden_json(batch.prompts, logits).encode())
