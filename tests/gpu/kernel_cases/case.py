"""What a case is, and how its inputs follow from a seed, so that only results need be stored."""

from __future__ import annotations

import functools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

Function = Callable[..., Tensor]

QUANTILES = 2**16
OUTLIER_GAIN = 120  # a trained language model has a few channels this much larger than the rest
OUTLIERS = 4


class Encoding(NamedTuple):
    name: str
    dtype: torch.dtype


F32 = Encoding("f32", torch.float32)
TF32 = Encoding("tf32", torch.float32)  # with PyTorch's switches on, so a capture declares it
F16 = Encoding("f16", torch.float16)
BF16 = Encoding("bf16", torch.bfloat16)
FP8 = Encoding("fp8", torch.float8_e4m3fn)
HALVES = (F16, BF16)


class Runner(Enum):
    """What a kernel runs on."""

    INDUCTOR = "Inductor"
    TRITON = "Triton"
    CUDA = "PyTorch on CUDA"
    ANY_DEVICE = "PyTorch"

    @property
    def compiles(self) -> bool:
        return self in (Runner.INDUCTOR, Runner.TRITON)


class Expected(NamedTuple):
    """This follows from what the kernel really does, and never from what irlens has said of it."""

    verdicts: tuple[str, ...]
    cause: str | None = None  # the class that a finding must have

    def __str__(self) -> str:
        return " or ".join(self.verdicts) + (f" ({self.cause})" if self.cause else "")

    def admits(self, verdict: str, cause: str | None) -> bool:
        if verdict not in self.verdicts:
            return False
        if verdict == "ok":
            return True
        # Whatever is said of a faulty kernel, it must not be that it keeps too few bits.
        return cause == self.cause if self.cause else cause != "precision"


HEALTHY = Expected(("ok",))
WEAK = Expected(("imprecise",), "precision")
HEALTHY_OR_WEAK = Expected(("ok", "imprecise"), "precision")  # by how much it happens to lose
FAULTY = Expected(("wrong",))
FAULTY_OPERAND = Expected(("wrong",), "operand")


@functools.cache
def normal_quantiles() -> Any:
    shares = (torch.arange(QUANTILES, dtype=torch.float64) + 0.5) / QUANTILES
    return torch.special.ndtri(shares).float().numpy()


def draw_places(bits: Any, count: int) -> Any:
    """Below QUANTILES. NumPy promises the same raw bits in every version, and nothing more."""
    return bits.random_raw(count // 4 + 1).astype("<u8", copy=False).view("<u2")[:count]


@dataclass(frozen=True)
class Normal:
    """An operand of normally distributed numbers."""

    shape: Sequence[int]
    scale: float = 1
    mean: float = 0
    is_positive: bool = False
    has_outliers: bool = False
    dtype: torch.dtype | None = None  # if not the case's

    def draw(self, bits: Any, dtype: torch.dtype) -> Tensor:
        table = np.abs(normal_quantiles()) if self.is_positive else normal_quantiles()
        table = table * np.float32(self.scale) + np.float32(self.mean)
        numbers = table.take(draw_places(bits, math.prod(self.shape))).reshape(self.shape)
        if self.has_outliers:
            numbers[..., bits.random_raw(OUTLIERS) % self.shape[-1]] *= OUTLIER_GAIN
        return torch.from_numpy(numbers).to(self.dtype or dtype)


@dataclass(frozen=True)
class Indices:
    count: int
    below: int

    def draw(self, bits: Any, dtype: torch.dtype) -> Tensor:
        return torch.from_numpy((bits.random_raw(self.count) % self.below).astype(np.int64))


class Setting(NamedTuple):
    """One of PyTorch's switches."""

    owner: Any
    name: str
    value: bool


@contextmanager
def switched(*settings: Setting) -> Iterator[None]:
    before = [setting._replace(value=getattr(setting.owner, setting.name)) for setting in settings]
    try:
        for setting in settings:
            setattr(*setting)
        yield
    finally:
        for setting in before:
            setattr(*setting)


def tf32_settings(is_allowed: bool) -> list[Setting]:
    owners = torch.backends.cuda.matmul, torch.backends.cudnn
    return [Setting(owner, "allow_tf32", is_allowed) for owner in owners]


def secretly(function: Function, *settings: Setting) -> Function:
    """A kernel with settings of its own, of which the capture knows nothing."""

    def kernel(*inputs: Tensor) -> Tensor:
        with switched(*settings):
            return function(*inputs)

    return kernel


@dataclass(frozen=True)
class Case:
    name: str
    encoding: Encoding
    graph: Function
    operands: Sequence[Normal | Indices]
    kernel: Function | None = None  # what computes the result, if not the graph itself
    expected: Expected = HEALTHY
    runner: Runner = Runner.ANY_DEVICE
    settings: Sequence[Setting] = ()  # those that a capture can see

    def inputs(self, seed: int) -> list[Tensor]:
        bits = np.random.PCG64([seed, zlib.crc32(self.name.encode())])
        return [operand.draw(bits, self.encoding.dtype) for operand in self.operands]

    @contextmanager
    def running(self) -> Iterator[None]:
        with torch.no_grad(), switched(*tf32_settings(self.encoding == TF32), *self.settings):
            yield


def in_triton(name: str, **options: Any) -> Function:
    """A function of triton_kernels.py, which only a machine that has Triton can import."""

    def kernel(*inputs: Tensor) -> Tensor:
        from kernel_cases import triton_kernels

        return getattr(triton_kernels, name)(*inputs, **options)

    return kernel


def in_inductor(graph: Function) -> Function:
    def kernel(*inputs: Tensor) -> Tensor:
        torch.compiler.reset()  # or it gives up on a function that it has compiled too often
        options = {"compile_threads": 1}  # each core has a process of ours already
        compiled = torch.compile(
            lambda *x: graph(*x), fullgraph=True, dynamic=False, options=options
        )
        return compiled(*inputs)

    return kernel
