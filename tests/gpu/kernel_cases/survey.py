"""The graphs of recorded/kernels-survey.safetensors, which a survey of an H100's kernels gave.

They can be judged again, and not computed again: a name or a comment says which kernel it was. The
survey drew its inputs in a way of its own, from each case's name, so neither may change.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import linear
from torch.nn.functional import scaled_dot_product_attention as attend

from kernel_cases.attention import causal, heads
from kernel_cases.case import (
    BF16,
    F16,
    F32,
    FAULTY,
    FAULTY_OPERAND,
    FP8,
    HALVES,
    HEALTHY,
    HEALTHY_OR_WEAK,
    TF32,
    WEAK,
    Case,
    Encoding,
    Expected,
    Function,
    Normal,
)
from kernel_cases.layers import layer_norm
from kernel_cases.products import scaled_mm, widened_product

SAMPLE = 12_000  # about so many elements were kept of a result that has over twice as many
OUTLIERS, OUTLIER_GAIN = 3, 300
FP8_SCALE = 1 / 64  # of each factor

Row = tuple[str, Encoding, Function, Sequence[Normal], Expected]


class SurveyCase(Case):
    def inputs(self, seed: int) -> list[Tensor]:
        key = zlib.crc32(self.name.rpartition("/")[2].encode())
        generator = np.random.RandomState((key + seed) % 2**32)  # NumPy has frozen its stream

        def draw(operand: Normal) -> Tensor:
            numbers = generator.standard_normal(operand.shape)
            if operand.has_outliers:
                numbers[..., generator.randint(operand.shape[-1], size=OUTLIERS)] *= OUTLIER_GAIN
            numbers = (abs(numbers) if operand.is_positive else numbers) * operand.scale
            return torch.from_numpy(numbers + operand.mean).float().to(self.encoding.dtype)

        return [draw(operand) for operand in self.operands if isinstance(operand, Normal)]


def sampled(graph: Function, *inputs: Tensor) -> Tensor:
    result = graph(*inputs)
    if result.numel() <= 2 * SAMPLE:
        return result
    return result.flatten()[:: (result.numel() // SAMPLE) | 1]  # odd, to reach every column


def factors(rows: int, columns: int, inner: int, data: str = "normal") -> list[Normal]:
    is_positive = data == "positive"
    x = Normal((rows, inner), is_positive=is_positive, has_outliers=data == "outliers")
    return [x, Normal((columns, inner), 0.02, is_positive=is_positive)]


def fp8_spelled_out(x: Tensor, weight: Tensor) -> Tensor:
    return (widened_product(x, weight) * FP8_SCALE**2).bfloat16()


def fp8_operator(x: Tensor, weight: Tensor, is_fast: bool) -> Tensor:
    scale = torch.full((), FP8_SCALE)
    return scaled_mm(x, weight, scale, scale, is_fast=is_fast)


def products() -> Iterator[Row]:
    # cuBLAS splits the odd size into 11 parts, and rounds each.
    for encoding, data in product(HALVES, ("normal", "positive", "outliers")):
        operands = [*factors(77, 131, 1001, data), Normal((131,))]
        yield f"linear-odd-{data}-{encoding.name}", encoding, linear, operands, HEALTHY
    for encoding in HALVES:
        yield f"mm-odd-{encoding.name}", encoding, linear, factors(77, 131, 1001), HEALTHY
    yield "mm-long-bf16", BF16, linear, factors(64, 64, 32768), HEALTHY
    for encoding in (F32, TF32):
        operands = [*factors(8, 256, 16384, "positive"), Normal((256,))]
        yield f"linear-few-positive-{encoding.name}", encoding, linear, operands, HEALTHY
    operands = factors(128, 96, 16384, "positive")
    yield "mm-to-f32-16384-positive-bf16", BF16, widened_product, operands, HEALTHY

    for kernel, inner, data in product(("fp8", "fp8_fast"), (512, 8192), ("normal", "positive")):
        codes = [Normal((n, inner), 20, is_positive=data == "positive") for n in (128, 96)]
        name = f"{kernel}-{inner}-{data}"
        if data == "positive" and name != "fp8_fast-8192-positive":
            yield name, FP8, partial(fp8_operator, is_fast=kernel != "fp8"), codes, HEALTHY
        else:
            yield name, FP8, fp8_spelled_out, codes, HEALTHY_OR_WEAK

    even = factors(128, 96, 4096)
    yield "f16-accumulator", F16, linear, even, WEAK
    yield "triton-dot-bf16", BF16, linear, even, HEALTHY
    yield "triton-dot-undeclared-tf32", F32, linear, even, WEAK
    yield "jax-dot-undeclared-tf32", F32, linear, even, WEAK
    yield "triton-dot-drops-tail", BF16, linear, factors(128, 96, 4100), FAULTY_OPERAND


def convolutions() -> Iterator[Row]:
    conv1d, conv2d = functional.conv1d, functional.conv2d
    for label, encoding, graph, image, filters in (
        ("3x3-tuned", F32, partial(conv2d, padding=1), (8, 128, 28, 28), (128, 128, 3, 3)),
        ("stem", TF32, partial(conv2d, stride=2, padding=3), (2, 3, 112, 112), (64, 3, 7, 7)),
        ("deep", BF16, partial(conv2d, padding=1), (1, 1024, 7, 7), (256, 1024, 3, 3)),
        ("1d", F16, conv1d, (2, 80, 1500), (192, 80, 3)),
    ):
        name = f"conv-{label}-{encoding.name}"
        operands = [Normal(image), Normal(filters, 0.05), Normal(filters[:1])]
        yield name, encoding, partial(after_relu, graph), operands, HEALTHY


def after_relu(convolve: Function, image: Tensor, *weights: Tensor) -> Tensor:
    return convolve(image.relu(), *weights)


def first_tokens(*inputs: Tensor) -> Tensor:
    """The start of the sample of a causal attention, as a cause takes long to seek in it all."""
    return causal(*(x[:, :1, :192] for x in inputs)).flatten()[::11]


def attentions() -> Iterator[Row]:
    sharp = heads(4, 512, 512, 64, scale=3)
    for backend, encoding in (("flash", BF16), ("cudnn", F16), ("efficient", F16), ("math", BF16)):
        yield f"attention-{backend}-sharp-{encoding.name}", encoding, causal, sharp, HEALTHY
    offset = heads(4, 256, 4096, 64, scale=0.5, mean=3)
    yield "attention-flash-offset-f16", F16, attend, offset, HEALTHY
    alike = [Normal((1, 4, 512, 64), 1.5)] * 3
    yield "attention-triton-bf16", BF16, causal, alike, HEALTHY
    for encoding, fault in product(HALVES, ("no-rescale", "skips-diagonal")):
        yield f"attention-triton-{fault}-{encoding.name}", encoding, first_tokens, alike, FAULTY


def group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.group_norm(x, 8, weight, bias)


def layers() -> Iterator[Row]:
    images = [Normal((2, 64, 32, 32), mean=5), Normal((64,)), Normal((64,))]
    rows, columns = ([Normal(shape, is_positive=True)] for shape in ((8, 8192), (2048, 32)))
    along, down = partial(torch.cumsum, dim=1), partial(torch.cumsum, dim=0)
    for encoding in HALVES:
        yield f"group-norm-{encoding.name}", encoding, group_norm, images, HEALTHY
        yield f"cumsum-{encoding.name}", encoding, along, rows, HEALTHY_OR_WEAK
        yield f"cumsum-outer-{encoding.name}", encoding, down, columns, WEAK
    yield "cumsum-inductor-bf16", BF16, along, rows, HEALTHY
    tokens = [Normal((64, 4096), mean=2, has_outliers=True), Normal((4096,)), Normal((4096,))]
    yield "layer-norm-f16", F16, layer_norm, tokens, HEALTHY
    yield "layer-norm-inductor-bf16", BF16, layer_norm, tokens, HEALTHY
    logits = [Normal((4, 128256), 4)]
    yield "softmax-inductor-bf16", BF16, partial(torch.softmax, dim=1), logits, HEALTHY
    spread = [Normal((64, 4096), 3)]
    yield "tanh-fast-math-bf16", BF16, torch.tanh, spread, HEALTHY
    yield "sin-fast-math-f32", F32, torch.sin, spread, HEALTHY_OR_WEAK
    overflows = Expected(("wrong",), "overflow")
    yield "tanh-by-exp-f32", F32, torch.tanh, [Normal((64, 4096), 20)], overflows


def survey_cases() -> dict[str, Case]:
    """By FAMILY/survey/NAME."""
    families = {
        "product": products,
        "convolution": convolutions,
        "attention": attentions,
        "layer": layers,
    }
    cases = (
        SurveyCase(
            f"{family}/survey/{name}", encoding, partial(sampled, graph), operands, None, expected
        )
        for family, rows in families.items()
        for name, encoding, graph, operands, expected in rows()
    )
    return {case.name: case for case in cases}
