"""Peak memory of a capture beside that of the plain run, each in a process of its own.

    python tests/bench/capture_memory.py FOLDER

The model's values are 64 MB each and 4 GB in all, which FOLDER must have room for.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODEL = """
import torch
from torch import nn

class Block(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)

torch.set_grad_enabled(False)
blocks = [Block(nn.LayerNorm(256), nn.Linear(256, 256), nn.Tanh()) for _ in range(16)]
model, x = nn.Sequential(*blocks).eval(), torch.randn(65536, 256)
"""
EXPORT = """
import numpy
torch.export.save(torch.export.export(model, (x,)), "m.pt2")
torch.onnx.export(model, (x,), "m.onnx", input_names=["x"], verbose=False)
numpy.save("x.npy", x)
"""
EAGER = """
import irlens
with irlens.capture(model, "capture", rerun={}):
    model(x)
"""
PLAIN_PT2 = """
import torch
torch.set_grad_enabled(False)
program = torch.export.load("m.pt2")
program.module()(*program.example_inputs[0])
"""
PLAIN_ONNX = """
import numpy, onnxruntime
onnxruntime.InferenceSession("m.onnx").run(None, {"x": numpy.load("x.npy")})
"""
COMMAND = ["-m", "irlens", "-o", "capture"]
RUNS = {
    "eager, plain": ["-c", MODEL + "model(x)"],
    "eager, captured": ["-c", MODEL + EAGER.format(True)],
    "eager, rerun=False": ["-c", MODEL + EAGER.format(False)],
    ".pt2, plain": ["-c", PLAIN_PT2],
    ".pt2, captured": [*COMMAND, "m.pt2"],
    "ONNX Runtime, plain": ["-c", PLAIN_ONNX],
    "ONNX Runtime, captured": [*COMMAND, "m.onnx", "--inputs", "x.npy"],
}


def peak_megabytes(arguments: list[str], folder: Path) -> int:
    environment = {"IRLENS": str(ROOT / "build/irlens"), "PYTHONPATH": str(ROOT / "python")}
    command = [sys.executable, *arguments]
    child = subprocess.Popen(
        command, cwd=folder, env=environment | dict(os.environ), stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return usage.ru_maxrss >> 10


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    peak_megabytes(["-c", MODEL + EXPORT], folder)
    for title, arguments in RUNS.items():
        start = time.monotonic()
        peak = peak_megabytes(arguments, folder)
        print(f"{title:24}{peak:6} MB {time.monotonic() - start:6.1f} s", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
