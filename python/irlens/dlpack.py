"""Reads a DLPack capsule by hand, since NumPy refuses bf16 and FP8."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

CPU = (1, 0)
ON_HOST = (1, 3, 11)  # plain memory, and that which CUDA and ROCm pin
WIDE_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
BYTE_KINDS = {
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("kind", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class Capsule:
    """Shows NumPy the elements as opaque ones, and keeps them alive."""

    def __init__(self, value: Any) -> None:
        on_host = value.__dlpack_device__()[0] in ON_HOST
        self.capsule = value.__dlpack__() if on_host else value.__dlpack__(dl_device=CPU, copy=True)
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        get_pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
        tensor = DLTensor.from_address(get_pointer(self.capsule, b"dltensor"))
        kind = WIDE_KINDS.get(tensor.kind, f"of kind {tensor.kind} and width ")
        self.dtype = BYTE_KINDS.get(tensor.kind, f"{kind}{tensor.bits}")
        if tensor.lanes != 1:
            self.dtype += f"x{tensor.lanes}"
        size, axes = max(tensor.bits // 8, 1), range(tensor.rank)
        self.__array_interface__ = {
            "version": 3,
            "typestr": f"|V{size}",
            "data": ((tensor.data or ctypes.addressof(tensor)) + tensor.byte_offset, True),
            "shape": tuple(tensor.shape[i] for i in axes),
            "strides": tuple(tensor.strides[i] * size for i in axes) if tensor.strides else None,
        }

    def elements(self, holder: Any) -> Any:
        return np.asarray(self).view(holder)
