#!/usr/bin/env python3
"""Time the capture and the check of Llama 3 8B, with random weights in bf16, on a GPU.

It needs transformers, 20 GB of the GPU and 25 GB for its files. The exit status is 1 if a healthy
capture was not clean, a fault was not found, or a check was stopped.
"""

from __future__ import annotations

import argparse
import copy
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from programs import check, highest_ok_score
from torch import Tensor, nn

import irlens
from irlens.dump_folder import WEIGHTS
from irlens.exported import record_program
from irlens.folder import CaptureFolder
from irlens.torch_settings import torch_metadata

JOBS = ("dense", "dense-fault", "modules", "modules-fault")
WRITERS = 8  # threads that bring weights from the GPU to their files
REHEARSAL_SHRINKS_BY = 16


class Logits(nn.Module):
    def __init__(self, layers: int, vocabulary: int, shrink: int) -> None:
        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=vocabulary // shrink,
            hidden_size=4096 // shrink,
            intermediate_size=14336 // shrink,
            num_hidden_layers=layers,
            num_attention_heads=32,
            num_key_value_heads=8,
            max_position_embeddings=8192,
            rms_norm_eps=1e-5,
            rope_parameters={"rope_type": "default", "rope_theta": 500_000.0},
        )
        self.llama = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.llama(tokens, use_cache=False).logits


def gigabytes(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.rglob('*')) / 1e9:.1f} GB"


def print_row(job: str, start: float, detail: str = "") -> None:
    print(f"{job:24} {time.perf_counter() - start:7.2f} s  {detail}", flush=True)


@contextmanager
def timed(job: str, writes: Path | None = None) -> Iterator[None]:
    start = time.perf_counter()
    yield
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    print_row(job, start, gigabytes(writes) if writes else "")


def save_program(program: Any, folder: Path) -> Path:
    """As a dump. `torch.export.save` and `dump_graph` take the weights one after another, which is
    slower than all that is timed here. So the dump is made without them, and threads add them."""
    weights = program.state_dict | program.constants
    hollow = copy.copy(program)
    hollow._state_dict = {path: weight.to("meta") for path, weight in weights.items()}
    hollow._constants = {}
    file = irlens.dump_graph(hollow, "export", folder=folder)
    if file is None:
        raise RuntimeError("the graph could not be dumped")
    dump = json.loads(file.read_bytes())

    def write(path: str) -> None:
        dump[WEIGHTS][path]["path_name"] = path
        raw = weights[path].detach().reshape(-1).view(torch.uint8).cpu()
        (folder / WEIGHTS / path).write_bytes(raw.numpy().data)

    with ThreadPoolExecutor(WRITERS) as writers:
        list(writers.map(write, dump[WEIGHTS]))
    model = folder / "model.json"
    model.write_text(json.dumps(dump))
    return model


@contextmanager
def wrong_activation(model: Logits, program: Any) -> Iterator[None]:
    """The middle layer has a GELU for its SiLU, in the module and in the graph as it is run."""
    layers = model.llama.model.layers
    middle, aten = len(layers) // 2, torch.ops.aten
    node = program.graph.find_nodes(op="call_function", target=aten.silu.default)[middle]
    activation = layers[middle].mlp.act_fn
    layers[middle].mlp.act_fn, node.target = nn.GELU(), aten.gelu.default
    yield
    layers[middle].mlp.act_fn, node.target = activation, aten.silu.default


def capture(
    job: str, model: Logits, program: Any, tokens: Tensor, folder: Path, rerun: bool
) -> None:
    if job.startswith("dense"):
        with CaptureFolder(folder, torch_metadata(tokens.device)) as run, run.step() as step:
            record_program(program, [tokens], step)
    else:
        with irlens.capture(model, folder, rerun=rerun):
            model(tokens)


def time_check(job: str, files: tuple[Path, Path], options: argparse.Namespace) -> bool:
    """Whether it gave the right answer in time."""
    start = time.perf_counter()
    try:
        status, report = check(*files, f"--device={options.check_on}", timeout=options.limit)
    except subprocess.TimeoutExpired:
        print_row(f"check {job}", start, "stopped")
        return False
    counts = Counter(value["verdict"] for value in report["values"])
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    highest = highest_ok_score(report)
    print_row(f"check {job}", start, f"exit {status}: {verdicts}; highest ok score {highest:.2f}")
    if options.reports:
        options.reports.mkdir(parents=True, exist_ok=True)
        (options.reports / f"{job}.json").write_text(json.dumps(report))
    return status == (1 if job.endswith("fault") else 0)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--jobs", nargs="+", choices=JOBS, default=JOBS, help="what to capture and check")
    add("--layers", type=int, default=32)
    add("--tokens", type=int, default=512)
    add("--vocabulary", type=int, default=128_256)
    add("--limit", type=float, default=70, metavar="SECONDS", help="stop a check after this long")
    add("--check-on", default="cuda", metavar="DEVICE", help="where irlens computes")
    add("--no-rerun", action="store_true", help="capture by module with no undisturbed run")
    add("--reports", type=Path, metavar="FOLDER", help="keep each check's JSON report there")
    add("--scratch", metavar="FOLDER", help="where the files go, such as /dev/shm")
    add("--rehearse", action="store_true", help="have PyTorch use the CPU, and a narrow model")
    return parser.parse_args()


@torch.no_grad()
def main() -> int:
    options = parse_arguments()
    device, shrink = ("cpu", REHEARSAL_SHRINKS_BY) if options.rehearse else ("cuda", 1)
    torch.manual_seed(0)
    with timed("building"), torch.device(device):
        model = Logits(options.layers, options.vocabulary, shrink).eval()
        tokens = torch.randint(options.vocabulary // shrink, (1, options.tokens // shrink))
    for job in ("the first forward pass", "the forward pass"):
        with timed(job):
            model(tokens)
    with timed("exporting"):
        program = torch.export.export(model, (tokens,))
    are_right = []
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        with timed("saving", Path(scratch)):
            graph = save_program(program, Path(scratch))
        for job in options.jobs:
            with tempfile.TemporaryDirectory(dir=options.scratch) as name:
                folder = Path(name)
                if job.endswith("fault"):
                    with timed(f"capture {job}", folder), wrong_activation(model, program):
                        capture(job, model, program, tokens, folder, rerun=False)
                else:
                    with timed(f"capture {job}", folder):
                        capture(job, model, program, tokens, folder, not options.no_rerun)
                are_right.append(time_check(job, (graph, folder), options))
    return not all(are_right)


if __name__ == "__main__":
    sys.exit(main())
