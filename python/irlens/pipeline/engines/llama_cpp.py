"""llama.cpp runs a GGUF, in a small program that is built here against its library.

The prompts are packed into one batch, as a server has them, and the steps after it are greedy.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from irlens.devices import gpus_in
from irlens.disturbance import Differences
from irlens.errors import CaptureError
from irlens.folder import CaptureFolder, Step
from irlens.pipeline.gguf_files import matrix_encoding, round_matrices, write_gguf
from irlens.pipeline.inputs import Batch
from irlens.pipeline.job import Job, export, save_program
from irlens.pipeline.printing import print_step
from irlens.pipeline.tasks import make_task
from irlens.selection import Value

NUMPY_OF_GGML = {"f32": "<f4", "f16": "<f2", "i32": "<i4", "i64": "<i8"}
LOGITS, UNOBSERVED_LOGITS = "result_output", "logits"

Token = tuple[int, int, int]  # its id, its position, and its sequence


def installation() -> Path:
    program = shutil.which("llama-quantize")
    given = os.environ.get("IRLENS_LLAMA_CPP")
    for prefix in (
        [given] if given else [program and Path(program).resolve().parents[1], sys.prefix]
    ):
        if prefix and Path(prefix, "include/llama.h").exists():
            return Path(prefix).absolute()
    raise CaptureError(
        "this needs llama.cpp's library and headers; run: conda install -c conda-forge llama.cpp, "
        "or set IRLENS_LLAMA_CPP to where `cmake --install` put them"
    )


def build(prefix: Path, program: Path) -> None:
    command = [
        os.environ.get("CC", "cc"),
        str(Path(__file__).with_suffix(".c")),
        "-o",
        str(program),
    ]
    command += [f"-I{prefix}/include", "-lllama", "-lggml", "-lggml-base"]
    for folder in prefix.glob("lib*"):
        command += [f"-L{folder}", "-Xlinker", f"-rpath={folder}"]
    if not shutil.which(command[0]):
        raise CaptureError("llama.cpp is run by a small C program; install a compiler, or set CC")
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line] or [done.stderr]
        raise CaptureError(f"{prefix}: nothing can be built against this llama.cpp: {errors[0]}")


class Runner:
    """The program, for as long as the block lasts."""

    def __init__(self, command: Sequence[object], log: Path) -> None:
        self.log = log
        with log.open("wb") as errors:
            pipe = subprocess.PIPE
            self.process: Any = subprocess.Popen(
                [str(word) for word in command], stdin=pipe, stdout=pipe, stderr=errors
            )
        self.version = self.read_line().strip()
        if not self.version:
            raise self.failure()

    def read_line(self) -> str:
        return self.process.stdout.readline().decode(errors="replace")

    def close(self) -> None:
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()

    def failure(self) -> CaptureError:
        self.process.communicate()
        status, said = self.process.returncode, self.log.read_text(errors="replace").splitlines()
        return CaptureError(f"llama.cpp failed: {said[0] if said else f'exit status {status}'}")

    def decode(self, tokens: Sequence[Token]) -> Iterator[tuple[str, Any]]:
        """Each tensor has four axes."""
        lines = [str(len(tokens)), *(" ".join(map(str, token)) for token in tokens), ""]
        with contextlib.suppress(BrokenPipeError):  # it has said why
            self.process.stdin.write("\n".join(lines).encode())
            self.process.stdin.flush()
        name = ""
        while name != UNOBSERVED_LOGITS:
            line = self.read_line()
            if not line.endswith("\n"):
                raise self.failure()
            name, kind, sizes, strides, count = line.split("\t")
            if len(data := self.process.stdout.read(int(count))) < int(count):
                raise self.failure()
            if kind in NUMPY_OF_GGML:
                shape, steps = ([int(n) for n in text.split()] for text in (sizes, strides))
                yield name, np.ndarray(shape, NUMPY_OF_GGML[kind], data, strides=steps)


class Recorder:
    def __init__(self, job: Job, runner: Runner) -> None:
        self.job, self.runner = job, runner
        self.ranks: dict[str, int] = {}  # as in the prefill, since one token's axis shows no more

    def add(self, step: Step, key: str, tensor: Any) -> None:
        ones = next((axis for axis in range(2) if tensor.shape[axis] > 1), 2)
        rank = self.ranks.setdefault(key, tensor.ndim - ones)
        if key == LOGITS or self.job.selection.wants(Value(key, ())):
            step.add(key, tensor.reshape(-1, *tensor.shape[1 - rank :]))

    def record(self, tokens: Sequence[Token], step: Step) -> Any:
        """Returns the logits of each token."""
        step.add("tokens", np.array([token for token, _, _ in tokens]))
        step.add("positions", np.array([position for _, position, _ in tokens]))
        times: Counter[str] = Counter()
        for name, tensor in self.runner.decode(tokens):
            if name != UNOBSERVED_LOGITS:
                self.add(step, f"{name}@{times[name]}" if times[name] else name, tensor)
                times[name] += 1
        Differences(step, {LOGITS: tensor[0, 0]}).keep()
        return torch.tensor(tensor[0, 0])


def record_steps(job: Job, prompts: list[list[int]], runner: Runner, folder: CaptureFolder) -> Any:
    recorder, logits = Recorder(job, runner), []
    tokens = [(id_, at, row) for row, ids in enumerate(prompts) for at, id_ in enumerate(ids)]
    for _ in range(job.steps):
        lasts = list({row: place for place, (_, _, row) in enumerate(tokens)}.values())
        with folder.step() as step:
            logits.append(recorder.record(tokens, step)[lasts])
            chosen = logits[-1].argmax(dim=-1)
            step.add("query_start_loc", np.array([0, *(last + 1 for last in lasts)]))
            step.add("sampled_token_ids", chosen)
            if job.arguments.print:
                print_step(step)
        tokens = [(int(chosen[row]), tokens[i][1] + 1, row) for row, i in enumerate(lasts)]
    job.selection.warn_of_misses([Value(key, ()) for key in recorder.ranks])
    return logits


def capture(job: Job) -> list[Any]:
    arguments, inputs = job.arguments, job.batch.inputs
    prefix, gpus = installation(), gpus_in(arguments.device)
    is_causal = job.model.can_generate() and not job.model.config.is_encoder_decoder
    if not is_causal or not inputs.keys() <= {"input_ids", "attention_mask"}:
        raise CaptureError(f"{arguments.pipeline} is not run on text alone, as llama.cpp is here")
    if arguments.every_module:
        raise CaptureError("llama.cpp has no modules; choose among its tensors with --only")
    if arguments.gguf and (arguments.num_hidden_layers or arguments.encoding):
        raise CaptureError(
            "a GGUF has its own layers and encoding; leave out those flags, or --gguf"
        )
    rows = zip(inputs["input_ids"], inputs["attention_mask"], strict=True)
    prompts = [ids[mask.bool()].tolist() for ids, mask in rows]
    encoding = matrix_encoding(arguments.gguf, job.model)
    # ggml computes in f32, but rounds what a matrix multiplies to the type of that matrix.
    model = round_matrices(job.model, encoding)
    metadata = {"framework": "llama.cpp", "device": arguments.device, "only_with_weights": "true"}
    cache = "f32" if arguments.encoding == "float32" else "f16"
    metadata |= {"f16_cache": "true"} if cache == "f16" else {}
    metadata |= {f"{encoding}_matmul": "true"} if encoding != "f32" else {}
    metadata |= {"tf32_matmul": "true"} if gpus else {}
    with tempfile.TemporaryDirectory(prefix="irlens-") as scratch:
        program, gguf = Path(scratch, "llama_cpp"), arguments.gguf or Path(scratch, "model.gguf")
        build(prefix, program)
        if not arguments.gguf:
            write_gguf(model, encoding, gguf)
        command = [program, gguf, len(prompts), max(map(len, prompts)) + job.steps, cache, *gpus]
        with (
            contextlib.closing(Runner(command, Path(scratch, "log"))) as runner,
            CaptureFolder(
                arguments.output, metadata | {"framework_version": runner.version}
            ) as folder,
        ):
            # Each request is judged alone, and a graph that decodes takes any number of tokens.
            one_row = Batch({name: tensor[:1] for name, tensor in inputs.items()})
            graph = export(model, make_task(model, one_row, steps=2))
            save_program(graph, folder, names_the_keys=False)
            return record_steps(job, prompts, runner, folder)
