"""Records the tensors and graphs of ML models. All judging is left to the irlens program."""

import importlib
from typing import Any

from irlens.eager import capture
from irlens.errors import CaptureError, CaptureWarning
from irlens.saving import save

# Each module is imported at the first use of its name.
_LAZY = {
    "dump_graph": "dumps",
    "dump_passes": "pass_hooks",
    "check": "reports",
    "compare": "reports",
    "diff": "reports",
}

__all__ = [
    "CaptureError",
    "CaptureWarning",
    "capture",
    "check",
    "compare",
    "diff",
    "dump_graph",
    "dump_passes",
    "save",
]


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("irlens.testing")
    if name not in _LAZY:
        raise AttributeError(f"module 'irlens' has no attribute '{name}'")
    return getattr(importlib.import_module(f"irlens.{_LAZY[name]}"), name)
