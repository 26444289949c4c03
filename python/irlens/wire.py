"""Just enough of protobuf's wire format to find a tensor's elements without copying them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

VARINT, SIZED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}

# Field numbers, from onnx.proto.
MODEL_GRAPH = 7
GRAPH_INITIALIZER = 5
TENSOR_DIMS, TENSOR_DATA_TYPE, TENSOR_NAME, TENSOR_RAW_DATA = 1, 2, 8, 9


class Field(NamedTuple):
    number: int
    whole: slice  # with its tag
    content: slice


def read_varint(data: memoryview, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = 0
    for i, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * i
        if byte < 0x80:
            return value, at + i + 1
    raise ValueError("a number does not end")


def fields(data: memoryview, message: slice = slice(None)) -> Iterator[Field]:
    """Raises ValueError if that part of `data` is no message."""
    at, end, _ = message.indices(len(data))
    while at < end:
        tag, start = read_varint(data, at)
        if tag & 7 == VARINT:
            stop = read_varint(data, start)[1]
        elif tag & 7 == SIZED:
            size, start = read_varint(data, start)
            stop = start + size
        elif tag & 7 in FIXED_SIZES:
            stop = start + FIXED_SIZES[tag & 7]
        else:
            raise ValueError("a field is of no known type")
        if stop > end:
            raise ValueError("a field is cut short")
        yield Field(tag >> 3, slice(at, stop), slice(start, stop))
        at = stop
