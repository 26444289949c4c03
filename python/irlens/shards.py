"""Safetensors files, each written whole or not at all."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from irlens.output_folder import replacing
from irlens.tensors import DTYPES, HostTensor, holder_of

METADATA = "__metadata__"
MAX_HEADER = 100 << 20
PIECE_ELEMENTS = 1 << 18
DTYPE_OF_CODE = {code: dtype for dtype, (code, _) in DTYPES.items()}


def pieces(*arrays: Any) -> Any:
    """The elements in row-major order, a few at a time, so that no view is copied whole."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    return np.nditer(arrays, flags, order="C", buffersize=PIECE_ELEMENTS)


def header_of(tensors: Mapping[str, HostTensor], metadata: Mapping[str, str]) -> bytes:
    header: dict[str, Any] = {METADATA: metadata}
    offset = 0
    for name, tensor in tensors.items():
        span = [offset, offset := offset + tensor.bits.nbytes]
        code = DTYPES[tensor.dtype][0]
        header[name] = {"dtype": code, "shape": tensor.bits.shape, "data_offsets": span}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def write_shard(path: Path, tensors: Mapping[str, HostTensor], metadata: Mapping[str, str]) -> None:
    # The format allows no padding, so the widest go first, which keeps every tensor aligned.
    layout = dict(sorted(tensors.items(), key=lambda item: -item[1].bits.itemsize))
    with replacing(path) as file:
        file.write(header_of(layout, {**metadata, "order": json.dumps(list(tensors))}))
        for tensor in layout.values():
            for piece in pieces(tensor.bits):
                file.write(np.ascontiguousarray(piece).data)


def read_header(path: Path) -> tuple[dict[str, Any], int]:
    """Also where the elements start. The header is empty if the file is not safetensors."""
    try:
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(size)) if size <= MAX_HEADER else {}
    except (OSError, ValueError):
        return {}, 0
    return (header if isinstance(header, dict) else {}), 8 + size


def read_shard(path: Path) -> dict[str, HostTensor]:
    """Maps a file that this package wrote."""
    header, start = read_header(path)
    body = np.asarray(np.memmap(path, np.uint8, "r"))[start:]
    tensors = {}
    for name, entry in header.items():
        if name != METADATA:
            dtype, elements = DTYPE_OF_CODE[entry["dtype"]], body[slice(*entry["data_offsets"])]
            tensors[name] = HostTensor(
                dtype, elements.view(holder_of(dtype)).reshape(entry["shape"])
            )
    return tensors
