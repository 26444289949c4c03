"""The settings of PyTorch that decide what its numbers are."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from irlens.errors import CaptureError, first_line, require


def torch_device(name: str) -> Any:
    """The device that --device names, once it is known to work."""
    torch = require("torch", "torch")
    try:
        return torch.empty(1, device="cuda" if name == "gpu" else name).device
    except Exception as error:  # each kind of device fails in a way of its own
        raise CaptureError(f"PyTorch cannot use the device {name}: {first_line(error)}") from error


def torch_metadata(device: Any) -> dict[str, str]:
    import torch

    device, backends = torch.device(device), torch.backends
    on_nvidia = device.type == "cuda" and torch.version.cuda is not None
    has_tf32 = on_nvidia and torch.cuda.get_device_capability(device) >= (8, 0)
    matmul = has_tf32 and backends.cuda.matmul.fp32_precision == "tf32"
    by_cudnn = has_tf32 and backends.cudnn.enabled and backends.cudnn.conv.fp32_precision == "tf32"
    return {
        "framework": "torch",
        "framework_version": str(torch.__version__),
        "device": str(device),
        "tf32_matmul": str(matmul).lower(),
        # Without cuDNN, a convolution is a matrix product.
        "tf32_convolution": str(by_cudnn or matmul).lower(),
    }


def is_autocast(device: Any) -> bool:
    import torch

    kind = torch.device(device).type
    return bool(torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind))


def random_state(device: Any) -> dict[Any, Any]:
    """That of the CPU's generator and the device's."""
    import torch

    device = torch.device(device)
    state = {torch.device("cpu"): torch.get_rng_state()}
    if device.type not in ("cpu", "meta"):
        state[device] = torch.get_device_module(device).get_rng_state(device)
    return state


def set_random_state(state: dict[Any, Any]) -> None:
    import torch

    for device, seeds in state.items():
        if device.type == "cpu":
            torch.set_rng_state(seeds)
        else:
            torch.get_device_module(device).set_rng_state(seeds, device)


@contextlib.contextmanager
def random_state_set_to(state: dict[Any, Any]) -> Iterator[None]:
    """So that a second run draws the same numbers, and no later one can tell."""
    before = {device: random_state(device)[device] for device in state}
    set_random_state(state)
    try:
        yield
    finally:
        set_random_state(before)
