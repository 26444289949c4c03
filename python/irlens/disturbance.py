"""Says when recording a run has changed its outputs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from irlens.errors import first_line, warn
from irlens.folder import Step
from irlens.shards import pieces
from irlens.tensors import HostTensor, UnstorableError, on_host


def magnitudes(bits: Any, dtype: str) -> Any:
    if dtype == "bfloat16":
        bits = (bits.astype(np.int32) << 16).view(np.float32)
    return bits.astype(np.complex64 if dtype == "complex64" else np.float64)


def difference(captured: HostTensor, plain: HostTensor) -> str | None:
    if (captured.dtype, captured.bits.shape) != (plain.dtype, plain.bits.shape):
        return "in its dtype or shape"
    count, gap, largest = 0, 0.0, 0.0
    for ours, theirs in pieces(captured.bits, plain.bits):
        with np.errstate(invalid="ignore"):
            a, b = magnitudes(ours, plain.dtype), magnitudes(theirs, plain.dtype)
            differs = (ours != theirs) & ~(np.isnan(a) & np.isnan(b))
            count += int(differs.sum())
            gap = np.max(abs(a - b), where=differs, initial=gap)
            largest = np.max(abs(b), where=np.isfinite(b), initial=largest)
    if not count:
        return None
    text = f"in {count:,} of {plain.bits.size:,} elements"
    if plain.dtype.startswith("float8"):
        return text
    return f"{text}, by up to {gap:.3g} where the largest is {largest:.3g}"


def warn_if_disturbed(step: Step, plain_outputs: Mapping[str, Any]) -> None:
    found = {}
    for name, plain in plain_outputs.items():
        with contextlib.suppress(UnstorableError):
            if name in step and (how := difference(step.read(name), on_host(plain))):
                found[name] = how
    if found:
        name, how = next(iter(found.items()))
        others = f", and so do {len(found) - 1} more" if len(found) > 1 else ""
        warn(
            f"the output '{name}' differs from an undisturbed run's {how}{others}. Capturing a "
            "value can switch off a fusion, and hide its fault: if this is more than rounding, "
            "capture fewer values"
        )


@contextlib.contextmanager
def undisturbed_run() -> Iterator[None]:
    """The capture stands even if the run that it is held against fails."""
    try:
        yield
    except Exception as error:
        warn(f"the outputs were not held against an undisturbed run's: {first_line(error)}")
