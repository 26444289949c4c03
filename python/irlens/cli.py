"""The command `irlens-capture`, which `irlens capture` runs."""

from __future__ import annotations

import argparse
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from irlens import model_files, pipeline
from irlens.errors import CaptureError, CaptureWarning
from irlens.folder import TENSOR_FILE
from irlens.pipeline.engines import MODULE_OF_FRAMEWORK
from irlens.torch_settings import AUTOCAST_DTYPES


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CaptureError(f"{message}; see irlens capture --help")


def make_parser() -> Parser:
    parser = Parser(
        prog="irlens capture",
        description="Run a model in a real framework, and record its values for irlens check.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", nargs="?", type=Path, metavar="MODEL", help="an .onnx or a .pt2 file")
    add("--framework", choices=MODULE_OF_FRAMEWORK, help="by default, the model's own")
    add("-o", dest="output", type=Path, required=True, metavar="DIR", help="the capture's folder")
    add("--only", action="append", default=[], metavar="GLOB", help="these values or modules")
    add("--every-module", action="store_true", help="only the values that leave a module")
    add("--device", default="cpu", help="cpu, gpu, gpu:1, gpu:0,1, or PyTorch's name for one")
    add("--autocast", choices=AUTOCAST_DTYPES, help="run under torch.autocast to this dtype")
    model_files.add_arguments(parser)
    pipeline.add_arguments(parser)
    return parser


def complain(kind: str, text: object) -> None:
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
    print(f"irlens: {kind}: {printable}", file=sys.stderr)


def show_our_warnings() -> None:
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if category is CaptureWarning:
            complain("warning", message)
        else:
            show_other(message, category, *place, **more)

    warnings.simplefilter("default", CaptureWarning)
    warnings.showwarning = show


def refuse_flags_of(
    add_arguments: Callable[[Parser], None], arguments: argparse.Namespace, source: str
) -> None:
    parser = Parser()
    add_arguments(parser)
    for name, default in vars(parser.parse_args([])).items():
        if getattr(arguments, name) != default:
            raise CaptureError(f"--{name.replace('_', '-')} does not go with {source}")


def run(arguments: argparse.Namespace) -> None:
    name = arguments.output.name
    names_a_file = TENSOR_FILE.fullmatch(name) or name.lower().endswith(".json")
    if names_a_file and not arguments.output.is_dir():
        raise CaptureError(f"{arguments.output}: a capture is a folder, so name one")
    if bool(arguments.model) == bool(arguments.pipeline):
        raise CaptureError("give either a MODEL or --pipeline; see irlens capture --help")
    if arguments.model:
        refuse_flags_of(pipeline.add_arguments, arguments, "a MODEL")
        model_files.run(arguments)
    else:
        refuse_flags_of(model_files.add_arguments, arguments, "--pipeline")
        pipeline.run(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    with warnings.catch_warnings():
        show_our_warnings()
        try:
            run(make_parser().parse_args(argv))
        except CaptureError as error:
            complain("error", error)
            return 2
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
    return 0
