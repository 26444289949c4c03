"""--device, for the engines that know only the CPU and numbered GPUs."""

from __future__ import annotations

import re

from irlens.errors import CaptureError


def gpus_in(device: str) -> list[int]:
    """Empty for the CPU."""
    if device == "cpu":
        return []
    named = re.fullmatch(r"(?:gpu|cuda)(?::(\d{1,4}(?:,\d{1,4})*))?", device)
    if not named:
        raise CaptureError(f"--device {device}: give cpu, gpu, gpu:1 or gpu:0,1")
    return list(dict.fromkeys(map(int, (named[1] or "0").split(","))))


def one_gpu_in(device: str, engine: str) -> int | None:
    gpus = gpus_in(device)
    if len(gpus) > 1:
        raise CaptureError(f"--device {device}: {engine} runs a model on one device; name one")
    return gpus[0] if gpus else None
