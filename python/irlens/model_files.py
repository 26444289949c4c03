"""The command's work when it is given a model's file."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from irlens.errors import CaptureError
from irlens.folder import CaptureFolder
from irlens.inputs import input_steps
from irlens.onnx_engines import onnx_engine, open_model
from irlens.selection import Selection
from irlens.torch_settings import torch_device

# Those that `irlens run` has too, and that are handed on to it.
INPUT_FLAGS = {
    "--inputs": ("TENSORS", "the inputs (default: a .pt2's samples, or seeded random values)"),
    "--seed": ("N", "the seed of random inputs"),
    "--shape": ("NAME=1x3x224x224", "the shape of an input, or of raw elements"),
    "--dim": ("NAME=N", "the value of a symbolic size"),
    "--dtype": ("[NAME=]DTYPE", "the dtype of raw elements, or of NumPy's void ones"),
    "--step": ("N", "only this step of the inputs"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("with a MODEL").add_argument
    for flag, (metavar, text) in INPUT_FLAGS.items():
        add(flag, action="append", default=[], metavar=metavar, help=text)
    add("--provider", metavar="NAME", help="ONNX Runtime's: cpu (default), cuda, tensorrt, ...")
    levels = ["none", "basic", "extended", "all"]
    add("--optimization", choices=levels, help="of ONNX Runtime's graph (default: all)")


def input_flags(arguments: argparse.Namespace) -> list[str]:
    return [f"{flag}={value}" for flag in INPUT_FLAGS for value in getattr(arguments, flag[2:])]


def framework_of(model: Path) -> str:
    try:
        with model.open("rb") as file:
            return "torch" if file.read(4) == b"PK\3\4" else "onnxruntime"
    except OSError as error:
        raise CaptureError(
            f"{model}: {error.strerror}; give an .onnx or a .pt2 file, or for a Hugging Face "
            "model, --pipeline NAME"
        ) from error


def in_onnx_engine(arguments: argparse.Namespace, selection: Selection) -> CaptureFolder:
    engine = onnx_engine(arguments.framework or "onnxruntime", arguments)
    steps = input_steps(arguments.model, input_flags(arguments))
    with CaptureFolder(arguments.output, engine.metadata, arguments.model) as folder:
        record = open_model(engine, arguments.model, selection, folder)
        for inputs in steps:
            with folder.step() as step:
                record(inputs, step)
    return folder


def in_torch(arguments: argparse.Namespace, selection: Selection) -> CaptureFolder:
    if arguments.provider or arguments.optimization:
        raise CaptureError("--provider and --optimization are for ONNX Runtime")
    device = torch_device(arguments.device)
    from irlens.pt2_capture import capture_pt2

    flags = input_flags(arguments)
    steps = input_steps(arguments.model, flags) if flags else None
    return capture_pt2(
        arguments.model, steps, arguments.output, selection, device, arguments.autocast
    )


def run(arguments: argparse.Namespace) -> None:
    framework = framework_of(arguments.model)
    if arguments.framework == "llama.cpp":
        raise CaptureError("llama.cpp needs --pipeline, for the graph; give a GGUF with --gguf")
    if arguments.framework and (arguments.framework == "torch") != (framework == "torch"):
        kind = "a .pt2 archive" if arguments.framework == "torch" else "an ONNX model"
        raise CaptureError(
            f"{arguments.model}: it is not {kind}, which {arguments.framework} needs; "
            f"try --framework {framework}"
        )
    record = in_torch if framework == "torch" else in_onnx_engine
    steps = record(arguments, Selection(arguments.only, arguments.every_module)).steps
    count = sum(len(step.shard_of) for step in steps)
    print(f"captured {count:,} tensors" + (f" in {len(steps)} steps" if len(steps) > 1 else ""))
    print(f"next: irlens check {shlex.quote(str(arguments.output))}")
