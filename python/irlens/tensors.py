"""Any framework's tensor as a NumPy array on the host, bit for bit."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from irlens.dlpack import Capsule
from irlens.errors import CaptureError

# By the name that NumPy, ml_dtypes and PyTorch share: safetensors' name, and a NumPy dtype that
# holds the bits.
DTYPES = {
    "bool": ("BOOL", "?"),
    "uint8": ("U8", "u1"),
    "int8": ("I8", "i1"),
    "uint16": ("U16", "<u2"),
    "int16": ("I16", "<i2"),
    "uint32": ("U32", "<u4"),
    "int32": ("I32", "<i4"),
    "uint64": ("U64", "<u8"),
    "int64": ("I64", "<i8"),
    "float16": ("F16", "<f2"),
    "float32": ("F32", "<f4"),
    "float64": ("F64", "<f8"),
    "complex64": ("C64", "<c8"),
    "bfloat16": ("BF16", "<i2"),
    "float8_e4m3fn": ("F8_E4M3", "u1"),
    "float8_e5m2": ("F8_E5M2", "u1"),
    "float8_e4m3fnuz": ("F8_E4M3FNUZ", "u1"),
    "float8_e5m2fnuz": ("F8_E5M2FNUZ", "u1"),
    "float8_e8m0fnu": ("F8_E8M0", "u1"),
}

# By ONNX's number for each.
DTYPE_OF_ONNX = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool",
    10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 14: "complex64", 16: "bfloat16",
    17: "float8_e4m3fn", 18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz",
    24: "float8_e8m0fnu",
}  # fmt: skip


class UnstorableError(CaptureError):
    """A value that safetensors cannot hold."""


@dataclasses.dataclass(frozen=True)
class HostTensor:
    dtype: str  # a key of DTYPES
    bits: Any  # a NumPy array, which may be strided and share the framework's memory


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def holder_of(dtype: str) -> Any:
    if dtype not in DTYPES:
        raise UnstorableError(f"safetensors has no dtype {dtype}")
    return np.dtype(DTYPES[dtype][1])


def local_part(tensor: Any) -> Any:
    """What this rank holds of a DTensor, once it has arrived. No collective is begun for it."""
    import torch

    sharded = sys.modules.get("torch.distributed.tensor")
    if sharded and isinstance(tensor, sharded.DTensor):
        with torch.no_grad():
            tensor = tensor.to_local()
    collectives = sys.modules.get("torch.distributed._functional_collectives")
    if collectives and isinstance(tensor, collectives.AsyncCollectiveTensor):
        return tensor.wait()
    return tensor


def from_torch(tensor: Any) -> HostTensor:
    import torch

    tensor = local_part(tensor)
    if tensor.is_nested or tensor.is_meta:
        raise UnstorableError(f"it is a {'nested' if tensor.is_nested else 'meta'} tensor")
    dtype = str(tensor.dtype).removeprefix("torch.")
    holder = getattr(torch, holder_of(dtype).name)
    if tensor.is_cuda:  # a copy waits for the current stream alone, and another may be writing it
        torch.cuda.synchronize(tensor.device)
    try:
        dense = tensor.detach().to_dense().cpu().resolve_conj().resolve_neg()
        return HostTensor(dtype, dense.view(holder).numpy())
    except (RuntimeError, TypeError) as error:
        raise UnstorableError(f"a {type(tensor).__name__} here has no plain elements") from error


def from_numpy(array: Any) -> HostTensor:
    if array.dtype.byteorder == ">":
        array = array.astype(array.dtype.newbyteorder("<"))
    return HostTensor(array.dtype.name, array.view(holder_of(array.dtype.name)))


def on_host(value: Any) -> HostTensor:
    if isinstance(value, HostTensor):
        return value
    if is_torch_tensor(value):
        return from_torch(value)
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        capsule = Capsule(value)
        return HostTensor(capsule.dtype, capsule.elements(holder_of(capsule.dtype)))
    return from_numpy(np.asarray(value))


def to_torch(tensor: HostTensor) -> Any:
    import torch

    return torch.from_numpy(tensor.bits.copy()).view(getattr(torch, tensor.dtype))


def parts_of(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    # A cache of keys and values is a plain object, and so are its layers. Its counts are left out.
    if any("Cache" in kind.__name__ for kind in type(value).__mro__):
        fields = getattr(value, "__dict__", {}).items()
        return {k: v for k, v in fields if not k.startswith("_") and not is_number(v)}
    # Any other class that an export may return has told PyTorch of its parts.
    registered = getattr(sys.modules.get("torch.utils._pytree"), "SUPPORTED_NODES", {})
    if type(value) in registered:
        return dict(enumerate(registered[type(value)].flatten_fn(value)[0]))
    return {}


def is_number(value: object) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 64)


def results_in(name: str, value: Any, outer: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The tensors and numbers in nested containers, with their keys joined to `name` by dots."""
    if is_torch_tensor(value) or isinstance(value, np.ndarray) or is_number(value):
        yield name, value
    elif id(value) not in outer:
        for key, part in parts_of(value).items():
            yield from results_in(f"{name}.{key}", part, (*outer, id(value)))


def tensors_in(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    return ((key, part) for key, part in results_in(name, value) if not is_number(part))
