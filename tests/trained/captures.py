"""Each model in each form, exported and captured once and then kept."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from recorders import Tensors, record_onnx, record_torch
from zoo import ZOO, Example, Published

import irlens

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
Exported = tuple[torch.export.ExportedProgram, Tensors]


@dataclass
class Case:
    """One form of one model, such as `pt2-f16` or `modules-bf16`."""

    form: str
    folder: Path

    @property
    def model(self) -> Path:
        kind, _, dtype = self.form.partition("-")
        # A capture by module needs no export of its own.
        if export := {"modules": f"pt2-{dtype}", "autocast": "pt2-f32"}.get(kind):
            return self.folder.with_name(export) / "model.pt2"
        return self.folder / f"model.{kind}"

    @property
    def capture(self) -> Path:
        return self.folder / "capture"


class Outputs(torch.nn.Module):
    """A model with a plain tuple for its result, so that any program can load the export."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(value for value in self.model(**inputs).values() if torch.is_tensor(value))


def export(build: Callable[[torch.dtype], Example], dtype: torch.dtype) -> Exported:
    model, inputs = build(dtype)
    with torch.no_grad():
        return torch.export.export(Outputs(model).eval(), (), inputs), inputs


def make_pt2(exported: Callable[[], Exported], case: Case) -> None:
    program, inputs = exported()
    torch.export.save(program, case.model)
    record_torch(program, inputs, case.capture)


def make_onnx(exported: Callable[[], Exported], case: Case) -> None:
    program, inputs = exported()
    # onnxscript 0.5.6 folds BatchNorm wrongly when two convolutions share an input.
    optimize = not any("batch_norm" in str(node.target) for node in program.graph.nodes)
    torch.onnx.export(
        program, f=case.model, input_names=list(inputs), optimize=optimize, verbose=False
    )
    record_onnx(case.model, inputs, case.capture)


def make_modules(example: Callable[[], Example], case: Case, autocast: bool = False) -> None:
    model, inputs = example()
    model = Outputs(model).eval()
    narrowing = torch.autocast("cpu", torch.bfloat16, enabled=autocast)
    with torch.no_grad(), narrowing, irlens.capture(model, case.capture):
        model(**inputs)


def make_published(source: Published, case: Case) -> None:
    shutil.copyfile(hf_hub_download(source.repository, source.file), case.model)
    record_onnx(case.model, source.inputs(), case.capture)


def forms(name: str) -> Iterator[tuple[str, Callable[[Case], None]]]:
    source = ZOO[name]
    if isinstance(source, Published):
        yield "onnx", partial(make_published, source)
        return
    for short, dtype in DTYPES.items():
        exported = cache(partial(export, source, dtype))
        yield f"pt2-{short}", partial(make_pt2, exported)
        yield f"modules-{short}", partial(make_modules, partial(source, dtype))
        if dtype != torch.bfloat16:  # ONNX Runtime has almost no bf16 kernels for the CPU.
            yield f"onnx-{short}", partial(make_onnx, exported)
    yield "autocast-bf16", partial(make_modules, partial(source, torch.float32), autocast=True)


def cases(name: str, root: Path) -> Iterator[Case]:
    for form, make in forms(name):
        case = Case(form, root / name / form)
        if not case.folder.exists():
            # Under another name until it is whole, so that an interrupted run leaves no half.
            draft = Case(form, case.folder.with_suffix(".draft"))
            shutil.rmtree(draft.folder, ignore_errors=True)
            draft.folder.mkdir(parents=True)
            with redirect_stdout(sys.stderr):
                make(draft)
            draft.folder.rename(case.folder)
        yield case
