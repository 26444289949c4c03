"""Keeps what a run gives when nothing else of it is recorded.

Recording a value stops a runtime from fusing across it, and so hides a fault in the fused kernel.
A capture therefore also holds each output that an undisturbed run gives otherwise. If one is far
off, it holds a stretch as well: a value that is still far off when just a few before it go
unrecorded. This only chooses what to record. The program judges both.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from irlens.errors import first_line, warn
from irlens.folder import Step
from irlens.shards import pieces
from irlens.tensors import HostTensor, UnstorableError, on_host

# Before a key of the recorded run, as ir/tensorio/capture_keys.h has them.
UNDISTURBED, NARROWED = ":undisturbed.", ":narrowed."
PRECISION_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
# Later nodes may enlarge an error, so the value at fault can be nearer than the output is.
SHARE_OF_OUTPUTS_GAP = 1 / 16


def magnitudes(bits: Any, dtype: str) -> Any:
    if dtype == "bfloat16":
        bits = (bits.astype(np.int32) << 16).view(np.float32)
    return bits.astype(np.complex64 if dtype == "complex64" else np.float64)


def gap_between(recorded: HostTensor, other: HostTensor) -> float:
    """The largest difference, as a share of the largest element. 0 only if they are the same, and
    at most 1."""
    if (recorded.dtype, recorded.bits.shape) != (other.dtype, other.bits.shape):
        return 1.0
    is_same, gap, largest = True, 0.0, 0.0
    for ours, theirs in pieces(recorded.bits, other.bits):
        with np.errstate(invalid="ignore", over="ignore"):
            a, b = magnitudes(ours, other.dtype), magnitudes(theirs, other.dtype)
            differs = (ours != theirs) & ~(np.isnan(a) & np.isnan(b))
            is_same = is_same and not differs.any()
            gap = np.max(abs(a - b), where=differs, initial=gap)
            largest = np.max(abs(a), where=np.isfinite(a), initial=largest)
    return 0.0 if is_same else float(gap / largest) if 0 < gap < largest else 1.0


def gap_of_rounding(step: Step) -> float:
    """Healthy runs of deep models agree to well over two thirds of their narrowest float's bits."""
    bits = min((PRECISION_BITS.get(dtype, 53) for dtype in step.dtypes), default=53)
    return float(2 ** (-2 / 3 * bits))


@dataclass
class Symptom:
    """An output that is off by more than rounding."""

    step: Step
    key: str
    least_gap: float

    def shows_in(self, key: str, value: Any) -> bool:
        with contextlib.suppress(UnstorableError):
            if key in self.step:
                return gap_between(self.step.read(key), on_host(value)) >= self.least_gap
        return False

    def keep_stretch(self, key: str, value: Any, unrecorded: Sequence[str]) -> None:
        self.step.metadata = {**self.step.metadata, NARROWED + key: json.dumps(list(unrecorded))}
        self.step.add(NARROWED + key, value)


class Differences:
    """The outputs of an undisturbed run that are not the recorded ones, bit for bit."""

    def __init__(self, step: Step, outputs: Mapping[str, Any]) -> None:
        self.step, self.outputs = step, outputs
        self.gaps: dict[str, float] = {}
        for key, value in outputs.items():
            with contextlib.suppress(UnstorableError):
                if key in step and (gap := gap_between(step.read(key), on_host(value))):
                    self.gaps[key] = gap

    def keep(self) -> None:
        for key in self.gaps:
            self.step.add(UNDISTURBED + key, self.outputs[key])

    def symptom(self) -> Symptom | None:
        key, floor = (
            max(self.gaps, key=self.gaps.__getitem__, default=""),
            gap_of_rounding(self.step),
        )
        if not key or self.gaps[key] < floor:
            return None
        return Symptom(self.step, key, max(floor, self.gaps[key] * SHARE_OF_OUTPUTS_GAP))


def fewest(needed: Sequence[str], suffices: Callable[[list[str]], bool]) -> list[str]:
    """Drops ever smaller runs of `needed` while the rest suffices, as delta debugging does."""
    kept, size = list(needed), len(needed)
    while size:
        start = 0
        while start < len(kept):
            rest = kept[:start] + kept[start + size :]
            kept, start = (rest, start) if suffices(rest) else (kept, start + size)
        size = min(size // 2, len(kept))
    return kept


@contextlib.contextmanager
def undisturbed_run(needed_by: Step | None = None) -> Iterator[None]:
    """If it fails, what was recorded stands. A sound eager model may be impossible to copy, but a
    graph that fails as its users run it has not passed, and nor has the step it is `needed_by`."""
    try:
        yield
    except Exception as error:
        if needed_by:
            needed_by.has_failed = True
        warn(f"the capture has no undisturbed run: {first_line(error)}")
