"""A model's inputs, read or made up by the irlens program, which knows every format."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from irlens import program, wire
from irlens.errors import CaptureError
from irlens.tensors import DTYPE_OF_ONNX, HostTensor, holder_of

Inputs = dict[str, HostTensor]


def read_tensor_proto(path: Path) -> tuple[str, HostTensor]:
    data = memoryview(bytearray(path.read_bytes()))
    fields = list(wire.fields(data))
    content = {field.number: data[field.content] for field in fields}
    name = bytes(content[wire.TENSOR_NAME]).decode()
    dtype = DTYPE_OF_ONNX.get(content[wire.TENSOR_DATA_TYPE][0])
    if dtype is None:
        raise CaptureError(f"the input '{name}' is of a dtype that a capture cannot hold")
    dims = [data[field.content] for field in fields if field.number == wire.TENSOR_DIMS]
    elements = np.frombuffer(content.get(wire.TENSOR_RAW_DATA, b""), holder_of(dtype))
    shape = [wire.read_varint(dim, 0)[0] for dim in dims]
    return name, HostTensor(dtype, elements.reshape(shape).copy())


def read_steps(folder: tempfile.TemporaryDirectory[str]) -> Iterator[Inputs]:
    with folder as name:
        count = len(list(Path(name).glob("test_data_set_*")))
        for step in [Path(name, f"test_data_set_{i}") for i in range(count)] or [Path(name)]:
            files = sorted(step.glob("*.pb"), key=lambda path: (len(path.name), path.name))
            yield dict(map(read_tensor_proto, files))


def input_steps(model: Path, flags: Sequence[str]) -> Iterable[Inputs]:
    """The inputs of each step, as `irlens run` takes them with those flags."""
    folder = tempfile.TemporaryDirectory(prefix="irlens-")
    try:
        done = program.run("run", model, *flags, "--inputs-only", "--device=cpu", "-o", folder.name)
    except program.ProgramError as error:
        folder.cleanup()
        raise CaptureError(str(error)) from error
    sys.stderr.write(done.stderr)
    return read_steps(folder)
