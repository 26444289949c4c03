"""The settings of PyTorch that decide what its numbers are."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from irlens.errors import CaptureError, first_line, require

AUTOCAST_DTYPES = {"bf16": "bfloat16", "f16": "float16"}


def is_tf32_forbidden() -> bool:
    """NVIDIA's libraries heed this variable, whatever a framework asks of them."""
    return os.environ.get("NVIDIA_TF32_OVERRIDE") == "0"


def torch_device(name: str) -> Any:
    """The device that --device names, once it is known to work."""
    torch = require("torch", "torch")
    if "," in name:
        raise CaptureError(f"--device {name}: PyTorch runs a model on one device here; name one")
    try:
        return torch.empty(1, device=re.sub("^gpu", "cuda", name)).device
    except Exception as error:  # each kind of device fails in a way of its own
        raise CaptureError(f"PyTorch cannot use the device {name}: {first_line(error)}") from error


def nvidia_settings(device: Any) -> dict[str, bool]:
    """A switch counts only where it can have an effect."""
    import torch

    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    has_tf32 = torch.cuda.get_device_capability(device) >= (8, 0) and not is_tf32_forbidden()

    def allows_tf32(switch: Any) -> bool:
        # Without cuDNN, convolutions and recurrent layers are made of matrix products.
        return has_tf32 and (switch if cudnn.enabled else matmul).fp32_precision == "tf32"

    # Ranks round their shares of a sum, whatever cuBLAS does within each.
    has_ranks = torch.distributed.is_available() and torch.distributed.is_initialized()
    return {
        "tf32_matmul": allows_tf32(matmul),
        "tf32_convolution": allows_tf32(cudnn.conv),
        "tf32_recurrent": allows_tf32(cudnn.rnn),
        "f16_reduction": matmul.allow_fp16_reduced_precision_reduction or has_ranks,
        "bf16_reduction": matmul.allow_bf16_reduced_precision_reduction or has_ranks,
        "f16_accumulation": matmul.allow_fp16_accumulation,
    }


def has_amx_for_tf32() -> bool:
    import torch

    if hasattr(torch.cpu, "get_capabilities"):  # since PyTorch 2.11, in place of the other
        return bool(torch.cpu.get_capabilities().get("amx_fp16"))
    return bool(torch.cpu._is_amx_fp16_supported())


def onednn_settings() -> dict[str, bool]:
    """Only for a precision that is asked for, and that PyTorch heeds on this processor."""
    import torch

    onednn = torch.backends.mkldnn
    if not (onednn.is_available() and onednn.enabled):
        return {}
    is_heeded = {
        "bf16": torch.ops.mkldnn._is_mkldnn_bf16_supported,
        "tf32": has_amx_for_tf32,
    }
    switches = {"matmul": onednn.matmul, "convolution": onednn.conv, "recurrent": onednn.rnn}
    # What oneDNN does not take, such as a small convolution or a GRU, is made of matrix products.
    asked = {
        kind: {each.fp32_precision, onednn.matmul.fp32_precision} for kind, each in switches.items()
    }
    return {
        f"{precision}_{kind}": precision in asked[kind]
        for precision in set().union(*asked.values())
        if precision in is_heeded and is_heeded[precision]()
        for kind in switches
    }


def torch_metadata(device: Any) -> dict[str, str]:
    """How PyTorch would compute there now, under the keys of ir/tensorio/capture_keys.h."""
    import torch

    device = torch.device(device)
    settings = {"tf32_matmul": False, "tf32_convolution": False}
    if device.type == "cuda" and torch.version.cuda is not None:
        settings |= nvidia_settings(device)
    elif device.type == "cpu":
        settings |= onednn_settings()
    if torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed():
        settings["attention_reduction"] = True
    metadata = {
        "framework": "torch",
        "framework_version": str(torch.__version__),
        "device": str(device),
        **{key: str(is_on).lower() for key, is_on in settings.items()},
    }
    if torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type):
        dtype = short_name(torch.get_autocast_dtype(device.type))
        metadata |= {"autocast": "true", "autocast_dtype": dtype}
    return metadata


def short_name(dtype: Any) -> str:
    """Of a float of 16 bits or more, as irlens spells it."""
    return str(dtype).removeprefix("torch.").replace("float", "f")


def autocast_to(dtype: str | None, device: Any) -> Any:
    """A block under autocast to a key of AUTOCAST_DTYPES. With None, one that changes nothing."""
    import torch

    if not dtype:
        return contextlib.nullcontext()
    try:
        return torch.autocast(torch.device(device).type, getattr(torch, AUTOCAST_DTYPES[dtype]))
    except RuntimeError as error:
        raise CaptureError(f"{device} has no autocast to {dtype}: {first_line(error)}") from error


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
