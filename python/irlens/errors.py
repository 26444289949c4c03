"""What the package tells its user when something is amiss."""

import importlib
import sys
import warnings
from typing import Any

PACKAGES_OF_EXTRA = {
    "onnxruntime": "onnx onnxruntime",
    "openvino": "onnx openvino",
    "torch": "torch",
    "onnx-export": "onnxscript",
    "llama-cpp": "gguf",
    "pipeline": "torch transformers pillow",
    "diffusers": "diffusers",
}


class CaptureError(Exception):
    """A capture cannot be made. The text says why, and what to do."""


class CaptureWarning(UserWarning):
    """A capture was made, but is not all that one would take it for."""


def warn(text: str) -> None:
    warnings.warn(text, CaptureWarning, stacklevel=2)


def complain(text: str) -> None:
    """A warning that never raises."""
    try:
        warnings.warn(text, CaptureWarning, stacklevel=3)
    except CaptureWarning:  # warnings have been made errors
        print(f"irlens: warning: {text}", file=sys.stderr)


def first_line(error: BaseException) -> str:
    """Frameworks explain themselves over many pages."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def require(module: str, extra: str) -> Any:
    """Imports a framework, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise CaptureError(
            f"this needs {module}, which cannot be imported ({first_line(error)}); "
            f"run: pip install {PACKAGES_OF_EXTRA[extra]}"
        ) from error
