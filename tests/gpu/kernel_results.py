"""Computes a kernel case, stores its result, and asks irlens for the verdict on it.

A recording is a safetensors file with a tensor for each case. Its metadata has the seed, the GPU,
and for each case what a capture would have said of how it was computed.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from kernel_cases.case import FAULTY, HALVES, HEALTHY, Case, Expected, Function
from programs import check
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from irlens.torch_settings import torch_metadata

PLANTED_SCALE = 1.01


class Result(NamedTuple):
    tensor: Tensor
    metadata: dict[str, str]


def compute(case: Case, seed: int, device: str) -> Result:
    inputs = [tensor.to(device) for tensor in case.inputs(seed)]
    with case.running():
        tensor = (case.kernel or case.graph)(*inputs)
        return Result(tensor.cpu().contiguous(), torch_metadata(tensor.device))


class Recording(NamedTuple):
    seed: int
    gpu: str
    results: Mapping[str, Result]

    def save(self, path: Path) -> None:
        """Most cases have the same metadata, so each is stored once, with its cases."""
        groups: dict[str, list[str]] = {}
        for name, result in self.results.items():
            groups.setdefault(json.dumps(result.metadata), []).append(name)
        captures = json.dumps([(json.loads(text), names) for text, names in groups.items()])
        tensors = {name: result.tensor for name, result in self.results.items()}
        save_file(tensors, path, {"seed": str(self.seed), "gpu": self.gpu, "captures": captures})

    @staticmethod
    def load(path: Path) -> Recording:
        with safe_open(path, "pt") as file:
            header = file.metadata()
            results = {
                name: Result(file.get_tensor(name), metadata)
                for metadata, names in json.loads(header["captures"])
                for name in names
            }
        return Recording(int(header["seed"]), header["gpu"], dict(sorted(results.items())))


class Graph(torch.nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


class Judgement(NamedTuple):
    verdict: str
    cause: str | None  # its class
    score: float
    words: str

    def __str__(self) -> str:
        return f"{self.verdict} at {self.score:.1f}. {self.words}".strip()


def judge(model: Path, capture: Path, output: str) -> Judgement:
    """On one core, as a case is done in less time than a GPU takes to open."""
    _, report = check(model, capture, "--device=cpu", "--threads=1")
    value = next(value for value in report["values"] if value["name"] == output)
    cause = value.get("cause") or value.get("pattern") or {}
    words = cause.get("text") or value.get("reason") or ""
    return Judgement(value["verdict"], cause.get("class"), float(value["score"] or 0), words)


def must_show_a_scale(case: Case) -> bool:
    """The terms for split sums are the loosest, so they are what might hide a small fault."""
    return case.name.startswith("product/") and case.encoding in HALVES and case.expected == HEALTHY


def examine(case: Case, seed: int, result: Result, folder: Path) -> tuple[Judgement, list[str]]:
    """What irlens says of the result, and what is amiss with that. The files stay in the folder."""
    model, inputs = folder / "model.pt2", case.inputs(seed)
    program = torch.export.export(Graph(case.graph), tuple(inputs))
    program.example_inputs = None
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(program, model)
    named_inputs = dict(zip(program.graph_signature.user_inputs, inputs, strict=True))
    (output,) = program.graph_signature.user_outputs
    misses = []

    def judge_as(stem: str, tensor: Tensor, expected: Expected) -> Judgement:
        capture = folder / f"{stem}.safetensors"
        save_file(named_inputs | {output: tensor}, capture, result.metadata)
        judgement = judge(model, capture, output)
        if not expected.admits(judgement.verdict, judgement.cause):
            misses.append(f"{capture.name} should be {expected}, and is {judgement}")
        return judgement

    judgement = judge_as("capture", result.tensor, case.expected)
    if must_show_a_scale(case):
        judge_as("scaled", (result.tensor.double() * PLANTED_SCALE).to(result.tensor.dtype), FAULTY)
    return judgement, misses
