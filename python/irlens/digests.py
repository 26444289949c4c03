"""What a capture records of its model, so that `check` can tell if that has been replaced."""

from __future__ import annotations

import itertools
import json
import math
import os
from pathlib import Path
from typing import Any

from irlens import program
from irlens.errors import warn

MOST_SUMS = 8  # about one layer's worth, so that they are of several kinds
LARGEST_SUMMED = 1 << 25  # elements; more would take a noticeable time


def digests_of(model: Path) -> str | None:
    """None if irlens cannot read the model. It then checks nothing against it either."""
    try:
        return program.run("dump", "--digests", "--device=cpu", "--", model).stdout.strip()
    except program.ProgramError as error:
        if not program.find():
            warn(f"the capture has no digests of {model}: {error}")
        return None


def sums_of(module: Any) -> str:
    """Of its first few matrices. Unlike a digest, a sum outlasts a cast or another layout."""
    import torch

    matrices = (
        (path, weight.detach())
        for path, weight in module.named_parameters()
        if type(weight) is torch.nn.Parameter  # and so is neither lazy nor sharded
        and weight.dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16)
        and weight.layout == torch.strided
        and not weight.is_meta
        and weight.ndim > 1
        and weight.numel() <= LARGEST_SUMMED
    )
    sums = {}
    for path, weight in itertools.islice(matrices, MOST_SUMS):
        if math.isfinite(total := float(weight.sum(dtype=torch.float32))):
            sums[path] = {"elements": weight.numel(), "sum": total}
    return json.dumps(sums)


def path_from(folder: Path, file: Path) -> str:
    """Relative, unless the two share only the root, and so will not be moved together."""
    # Not through the file's own link, since its external data lies beside the link.
    where = file.parent.resolve() / file.name
    return os.path.relpath(where, folder) if where.parts[:2] == folder.parts[:2] else str(where)
