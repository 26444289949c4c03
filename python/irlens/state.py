"""What a model's calls change in the model itself."""

from __future__ import annotations

import zlib
from typing import Any

from irlens.folder import SHARD_BYTES, Step
from irlens.shards import pieces
from irlens.tensors import UnstorableError, local_part, on_host

STATE = ":state."  # then a buffer's path: the key of its value as the step began


def margins_of(tensor: Any) -> Any:
    """The sums of its bits along rows and along columns, which wrap, and its first row, as changes
    of sign cancel in pairs. No likely change leaves all as they were, and a device computes them
    far sooner than it sends the elements."""
    import torch

    words = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()]
    bits = tensor.detach().view(words).flatten(1)
    return torch.cat([bits[:1].flatten(), bits.sum(0, dtype=words), bits.sum(1, dtype=words)])


def is_matrix_on_gpu(tensor: Any) -> bool:
    import torch

    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_nested
    is_dense = is_plain and tensor.layout == torch.strided
    return is_dense and tensor.is_cuda and tensor.is_floating_point() and tensor.ndim > 1


def fingerprint(tensor: Any) -> object:
    """Of the elements, as PyTorch counts no write through `.data`, or by a batch norm."""
    from torch.nn.parameter import is_lazy

    if is_lazy(tensor):
        return None
    try:
        host = on_host(margins_of(tensor) if is_matrix_on_gpu(tensor) else tensor)
    except UnstorableError:
        return None if tensor.is_inference() else tensor._version
    checksum = 0
    for piece in pieces(host.bits):
        checksum = zlib.crc32(piece.tobytes(), checksum)
    return tensor.dtype, tensor.shape, checksum


class BufferWatch:
    """Records the buffers that change, as each call finds them. The others are in the export."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.at_first = {path: fingerprint(buffer) for path, buffer in model.named_buffers()}
        self.changed: set[str] = set()
        # Only the first call's end shows which are state, so a shard's worth is kept till then.
        self.kept: dict[str, Any] = {}
        room = SHARD_BYTES
        for path, buffer in model.named_buffers():
            if isinstance(self.at_first[path], tuple) and size_of(buffer) <= room:
                self.kept[path] = local_part(buffer).detach().clone()
                room -= size_of(buffer)

    def has_changed(self, path: str, buffer: Any) -> bool:
        if path not in self.changed and fingerprint(buffer) != self.at_first.get(path):
            self.changed.add(path)
        return path in self.changed

    def after_first_call(self, step: Step) -> None:
        kept, self.kept = self.kept, {}
        for path, buffer in self.model.named_buffers():
            if path in kept and self.has_changed(path, buffer):
                step.add(STATE + path, kept[path])

    def before_later_call(self, step: Step) -> None:
        for path, buffer in self.model.named_buffers():
            if self.has_changed(path, buffer):
                step.add(STATE + path, buffer)


def size_of(tensor: Any) -> int:
    """A sparse tensor has no `nbytes`."""
    return int(tensor.numel() * tensor.element_size())
