"""Reads capture folders with the safetensors package."""

import json
from pathlib import Path

import torch
from safetensors import safe_open


def read(folder):
    """The tensors of one step, in their order."""
    tensors = {}
    for shard in sorted(Path(folder).glob("[0-9]*.safetensors")):
        with safe_open(shard, "pt") as file:
            order = json.loads(file.metadata()["order"])
            assert sorted(order) == sorted(file.keys())
            tensors |= {name: file.get_tensor(name) for name in order}
    return tensors


def metadata(folder):
    """What describes the run."""
    with safe_open(Path(folder, "000.safetensors"), "pt") as file:
        return {k: v for k, v in file.metadata().items() if not k.startswith(("order", "irlens."))}


def same_bits(a, b):
    def bits(tensor):
        return (
            tensor.detach().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8)
        )

    return (a.dtype, a.shape) == (b.dtype, b.shape) and torch.equal(bits(a), bits(b))
