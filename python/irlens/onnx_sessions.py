"""ONNX Runtime's sessions, and the values that go in and out of them."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

from irlens.errors import CaptureError, first_line
from irlens.tensors import DTYPE_OF_ONNX, HostTensor, holder_of
from irlens.torch_settings import is_tf32_forbidden

ONNX_OF_DTYPE = {dtype: code for code, dtype in DTYPE_OF_ONNX.items()}
LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
SUFFIX = "ExecutionProvider"
EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"
CPU = f"CPU{SUFFIX}"
COMPUTE_CAPABILITY_MAJOR = 75  # CUDA's number for that attribute of a device
FATAL = 4  # the log level at which a failure is not printed as well as raised


def to_ort(tensor: HostTensor) -> Any:
    code = ONNX_OF_DTYPE[tensor.dtype]
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(tensor.bits, code)


def view_of(value: Any) -> HostTensor | None:
    """Valid while `value` lives. None for strings, sequences and the dtypes under a byte."""
    is_tensor = value.has_value() and value.is_tensor()
    dtype = DTYPE_OF_ONNX.get(value.element_type()) if is_tensor else None
    if dtype is None:
        return None
    size = value.tensor_size_in_bytes()
    memory = (ctypes.c_char * size).from_address(value.data_ptr()) if size else b""
    return HostTensor(dtype, np.frombuffer(memory, holder_of(dtype)).reshape(value.shape()))


def parse_type(text: str, shape: Sequence[int] | None = None) -> Any:
    """From ONNX Runtime's spelling, such as seq(tensor(float))."""
    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "tensor":
        return helper.make_tensor_type_proto(onnx.TensorProto.DataType.Value(inner.upper()), shape)
    if kind == "map":
        key, _, item = inner.partition(",")
        key_type = onnx.TensorProto.DataType.Value(key.upper())
        return helper.make_map_type_proto(key_type, parse_type(item))
    wrap = helper.make_sequence_type_proto if kind == "seq" else helper.make_optional_type_proto
    return wrap(parse_type(inner))


def find_provider(name: str) -> str:
    available = ort.get_available_providers()
    for provider in available:
        if name.lower() in (provider.lower(), provider.removesuffix(SUFFIX).lower()):
            return provider
    choices = ", ".join(provider.removesuffix(SUFFIX).lower() for provider in available)
    raise CaptureError(f"this ONNX Runtime has no provider '{name}'; it has {choices}")


def first_gpu_has_tf32() -> bool:
    if is_tf32_forbidden():
        return False
    major = ctypes.c_int()
    with contextlib.suppress(OSError):
        cuda = ctypes.CDLL("libcuda.so.1")
        cuda.cuInit(0)
        cuda.cuDeviceGetAttribute(ctypes.byref(major), COMPUTE_CAPABILITY_MAJOR, 0)
    return major.value >= 8


class Sessions:
    """Runs a model, or parts of it, always with the same settings."""

    def __init__(self, path: Path, provider: str, optimization: str, gpu: int | None) -> None:
        self.path, self.gpu = path, gpu
        self.provider = find_provider(provider)
        self.level = getattr(ort.GraphOptimizationLevel, LEVELS[optimization])

    def metadata(self) -> dict[str, str]:
        device = self.provider.removesuffix(SUFFIX).lower()
        # Both providers use TF32 by default.
        tf32 = str(device in ("cuda", "tensorrt") and first_gpu_has_tf32()).lower()
        return {
            "framework": "onnxruntime",
            "framework_version": ort.__version__,
            "device": device,
            "tf32_matmul": tf32,
            "tf32_convolution": tf32,
        }

    @contextlib.contextmanager
    def failures_explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # its errors have no other base
            raise CaptureError(f"{self.path}: ONNX Runtime failed: {first_line(error)}") from error

    def open(self, model: str | bytes, folder: Path | None = None) -> Any:
        """A model in bytes needs the folder of its external data."""
        options = ort.SessionOptions()
        options.graph_optimization_level = self.level
        options.log_severity_level = FATAL
        options.enable_cpu_mem_arena = False  # any one result would keep all of an arena alive
        if folder:
            options.add_session_config_entry(EXTERNAL_FOLDER, str(folder))
        providers: list[Any] = list(dict.fromkeys([self.provider, CPU]))
        if self.gpu is not None:
            providers[0] = self.provider, {"device_id": self.gpu}
        with self.failures_explained():
            session = ort.InferenceSession(model, options, providers, enable_fallback=0)
        if self.provider not in session.get_providers():
            raise CaptureError(f"ONNX Runtime could not start {self.provider} on this machine")
        return session

    def run(self, session: Any, feed: Mapping[str, Any]) -> dict[str, Any]:
        names = [output.name for output in session.get_outputs()]
        options = ort.RunOptions()
        options.log_severity_level = FATAL
        with self.failures_explained():
            return dict(zip(names, session.run_with_ort_values(names, feed, options), strict=True))
