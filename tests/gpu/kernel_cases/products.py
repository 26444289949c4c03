"""Matrix products: by cuBLAS, by tensor-parallel ranks, in FP8 and in Triton, and some bad ones.

Each result has 1,024 elements or more, as an error of 1% in bf16 does not stand out among fewer.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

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
    Normal,
    Runner,
    Setting,
    in_inductor,
    in_triton,
    secretly,
    tf32_settings,
)

MATMUL = torch.backends.cuda.matmul
WEIGHT_SCALE = 0.03
DRAWN_SIZES = 12


class Size(NamedTuple):
    rows: int
    columns: int
    inner: int

    def __str__(self) -> str:
        return "x".join(map(str, self))


# cuBLAS splits the inner axis where the result has too few tiles to fill the GPU, and an odd size
# sends it to older kernels, which round each part. Just which sizes cannot be told beforehand.
ODD_SIZES = [
    Size(1, 1283, 1537),
    Size(2, 771, 2050),
    Size(3, 457, 769),
    Size(7, 190, 3001),
    Size(13, 211, 1777),
    Size(19, 83, 515),
    Size(33, 47, 9001),
    Size(45, 45, 259),
    Size(50, 70, 1250),
    Size(97, 21, 4099),
    Size(301, 5, 2222),
    Size(40, 36, 20004),
]
EVEN_SIZES = [Size(4, 384, 3072), Size(16, 96, 11008), Size(48, 40, 24576), Size(64, 32, 640)]
MODEL_SIZES = [Size(1, 5120, 5120), Size(24, 3584, 3584), Size(333, 1000, 2047)]


def drawn_size(seed: int, number: int) -> Size:
    uniform = random.Random(f"{seed} {number}").random
    rows = int(2 ** (7 * uniform()))
    return Size(rows, int((1024 + 1500 * uniform()) / rows) + 1, int(300 * 2 ** (4 * uniform())))


def factors(size: Size, data: str = "signed") -> list[Normal]:
    """As `linear` takes them. `data` may also be "positive" or "outliers"."""
    is_positive = data == "positive"
    x = Normal((size.rows, size.inner), is_positive=is_positive, has_outliers=data == "outliers")
    return [x, Normal((size.columns, size.inner), WEIGHT_SCALE, is_positive=is_positive)]


def with_bias(size: Size, data: str = "signed") -> list[Normal]:
    return [*factors(size, data), Normal((size.columns,))]


def widened_product(x: Tensor, weight: Tensor) -> Tensor:
    return linear(x.float(), weight.float())


def product_into_f32(x: Tensor, weight: Tensor) -> Tensor:
    return torch.mm(x, weight.T, out_dtype=torch.float32)


def linear_with_residual(x: Tensor, weight: Tensor, residual: Tensor) -> Tensor:
    return residual + linear(x, weight)


def by_cublas(seed: int) -> Iterator[Case]:
    sizes = {str(size): size for size in ODD_SIZES + EVEN_SIZES + MODEL_SIZES}
    sizes |= {f"drawn-{number}": drawn_size(seed, number) for number in range(DRAWN_SIZES)}
    for encoding, (label, size) in product(HALVES, sizes.items()):
        yield Case(f"biased-{label}", encoding, linear, with_bias(size))
        yield Case(f"plain-{label}", encoding, linear, factors(size))
    for encoding, data, size in product(HALVES, ("positive", "outliers"), ODD_SIZES[2::2]):
        yield Case(f"{data}-{size}", encoding, linear, with_bias(size, data))
    for encoding, data, size in product(
        (F32, TF32), ("signed", "positive", "outliers"), (ODD_SIZES[3], *EVEN_SIZES[1:3])
    ):
        yield Case(f"{data}-{size}", encoding, linear, with_bias(size, data))
    for encoding, size in product(HALVES, ODD_SIZES[3:5]):
        dtype = "fp16" if encoding == F16 else "bf16"
        wide = Setting(MATMUL, f"allow_{dtype}_reduced_precision_reduction", False)
        yield Case(f"parts-in-f32-{size}", encoding, linear, with_bias(size), settings=[wide])
    for encoding, data, size in product(
        HALVES, ("signed", "positive"), (Size(40, 32, 768), Size(32, 40, 12288))
    ):
        name, operands = f"into-f32-{data}-{size}", factors(size, data)
        yield Case(name, encoding, widened_product, operands, product_into_f32, runner=Runner.CUDA)


def in_other_forms() -> Iterator[Case]:
    """Batches, other layouts, and what a compiler fuses with a product."""
    for encoding, (batch, rows, columns, inner) in product(
        (F32, *HALVES), ((3, 17, 29, 2501), (6, 1, 200, 1024), (2, 32, 32, 8192))
    ):
        operands = [Normal((batch, rows, inner)), Normal((batch, inner, columns), WEIGHT_SCALE)]
        yield Case(f"bmm-{batch}x{Size(rows, columns, inner)}", encoding, torch.bmm, operands)
    for encoding in HALVES:
        tall = [Normal((6007, 37)), Normal((6007, 43), WEIGHT_SCALE)]
        yield Case("weight-gradient", encoding, lambda a, b: a.T @ b, tall)
        scaled = [Normal((27, 53)), Normal((27, 1901)), Normal((1901, 53), WEIGHT_SCALE)]
        yield Case("addmm", encoding, partial(torch.addmm, beta=0.5, alpha=1.5), scaled)
        yield Case("mv", encoding, torch.mv, [Normal((1100, 1501), WEIGHT_SCALE), Normal((1501,))])
        tokens = [Normal((2, 11, 1403)), *with_bias(Size(22, 75, 1403))[1:]]
        yield Case("biased-tokens", encoding, linear, tokens)
        operands = [*factors(Size(23, 89, 2731)), Normal((23, 89))]
        yield Case("residual", encoding, linear_with_residual, operands)
        compiled, runner = in_inductor(linear_with_residual), Runner.INDUCTOR
        yield Case(
            "residual-inductor", encoding, linear_with_residual, operands, compiled, runner=runner
        )


def partial_sums(x: Tensor, weight: Tensor, ranks: int) -> list[Tensor]:
    shards = zip(x.tensor_split(ranks, 1), weight.tensor_split(ranks, 1), strict=True)
    return [linear(mine.contiguous(), weights.contiguous()) for mine, weights in shards]


def ring_reduced(x: Tensor, weight: Tensor, bias: Tensor, ranks: int) -> Tensor:
    """Each rank adds its part to what the last one sent, and sends that on in the dtype."""
    return functools.reduce(torch.add, partial_sums(x, weight, ranks)) + bias


def gathered(x: Tensor, weight: Tensor, ranks: int) -> Tensor:
    """Each rank reads all the parts, and adds them in f32."""
    return torch.stack(partial_sums(x, weight, ranks)).sum(0)


def losing_a_rank(x: Tensor, weight: Tensor, ranks: int, lost: int) -> Tensor:
    parts = partial_sums(x, weight, ranks)
    del parts[lost]
    return functools.reduce(torch.add, parts)


def biased_on_both_ranks(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    first, second = (part + bias for part in partial_sums(x, weight, 2))
    return first + second


def by_ranks() -> Iterator[Case]:
    size = Size(20, 64, 3360)
    for encoding in HALVES:
        for ranks in (2, 3, 4, 6, 8):
            ring = partial(ring_reduced, ranks=ranks)
            yield Case(f"ring-of-{ranks}", encoding, linear, with_bias(size), ring)
        for ranks, data in ((5, "positive"), (7, "outliers")):
            ring = partial(ring_reduced, ranks=ranks)
            yield Case(f"ring-of-{ranks}-{data}", encoding, linear, with_bias(size, data), ring)
        for ranks in (2, 8):
            kernel = partial(gathered, ranks=ranks)
            yield Case(f"gathered-from-{ranks}", encoding, linear, factors(size), kernel)
        for ranks, lost, expected in ((8, 2, FAULTY), (48, 17, FAULTY), (4, 3, FAULTY_OPERAND)):
            kernel = partial(losing_a_rank, ranks=ranks, lost=lost)
            name = f"loses-part-{lost + 1}-of-{ranks}"
            yield Case(name, encoding, linear, factors(size), kernel, expected)
        twice = biased_on_both_ranks
        yield Case("bias-on-both-ranks", encoding, linear, with_bias(size), twice, FAULTY_OPERAND)


def scaled_mm(x: Tensor, weight: Tensor, *scales: Tensor, is_fast: bool) -> Tensor:
    return torch._scaled_mm(x, weight.T, *scales, out_dtype=torch.bfloat16, use_fast_accum=is_fast)


def dequantised_product(x: Tensor, weight: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
    return (widened_product(x, weight) * x_scale * w_scale).bfloat16()


def in_fp8() -> Iterator[Case]:
    """Tensor cores sum FP8 products in few bits. Without fast accumulation, that sum is moved to
    f32 every few steps. A graph that spells the product out in f32 does not allow for either."""
    for data, inner, is_fast in product(("signed", "positive"), (384, 6144), (False, True)):
        rows, columns = 32, 48
        codes = [Normal((n, inner), 30, is_positive=data == "positive") for n in (rows, columns)]
        kernel = partial(scaled_mm, is_fast=is_fast)
        declared = HEALTHY_OR_WEAK if is_fast else HEALTHY
        for label, graph, shapes, expected in (
            ("by-tensor", kernel, [(), ()], declared),
            ("by-row", kernel, [(rows, 1), (1, columns)], declared),
            ("spelled-out", dequantised_product, [(), ()], HEALTHY_OR_WEAK),
        ):
            scales = [Normal(shape, 0.002, 0.02, dtype=torch.float32) for shape in shapes]
            name = f"{label}-{data}-{inner}{'-fast' * is_fast}"
            yield Case(name, FP8, graph, codes + scales, kernel, expected, Runner.CUDA)


def by_triton() -> Iterator[Case]:
    size, long = Size(40, 56, 3000), Size(32, 48, 7168)
    kernels: list[tuple[str, Sequence[Encoding], dict[str, Any], list[Normal], Expected]] = [
        ("blocks", HALVES, {}, factors(size), HEALTHY),
        ("blocks-ieee", [F32], {"precision": "ieee"}, factors(size), HEALTHY),
        ("blocks-tf32x3", [F32], {"precision": "tf32x3"}, factors(size), HEALTHY),
        ("undeclared-tf32", [F32], {}, factors(size), WEAK),
        ("atomics-in-f32", HALVES, {"parts": 8, "is_total_wide": True}, factors(size), HEALTHY),
        ("atomics-4", HALVES, {"parts": 4}, factors(size), HEALTHY),
        # A total that is rounded this often is on its way to being a narrow accumulator.
        ("atomics-16", HALVES, {"parts": 16}, factors(long), HEALTHY_OR_WEAK),
        ("atomics-8-positive", HALVES, {"parts": 8}, factors(long, "positive"), HEALTHY),
        ("running-sum", HALVES, {"is_sum_narrow": True}, factors(long), WEAK),
        ("running-sum-positive", [BF16], {"is_sum_narrow": True}, factors(long, "positive"), WEAK),
        ("whole-blocks-only", HALVES, {"drops_tail": True}, factors(size), FAULTY_OPERAND),
    ]
    for label, encodings, options, operands, expected in kernels:
        kernel = in_triton("multiply", **options)
        for encoding in encodings:
            yield Case(
                f"triton-{label}", encoding, linear, operands, kernel, expected, Runner.TRITON
            )


def dropping_a_tail(x: Tensor, weight: Tensor, *bias: Tensor, length: int) -> Tensor:
    return linear(x[:, :-length].contiguous(), weight[:, :-length].contiguous(), *bias)


def gone_wrong() -> Iterator[Case]:
    tails = [
        (1, factors(Size(24, 64, 2049))),
        (2, with_bias(Size(13, 111, 1779))),  # what is left is odd, so it may be split too
        (7, with_bias(Size(1, 1200, 1031))),
        (24, factors(Size(36, 36, 9240))),
        (63, factors(Size(30, 50, 1087), "positive")),
    ]
    for encoding, (length, operands) in product((F32, *HALVES), tails):
        kernel = partial(dropping_a_tail, length=length)
        yield Case(f"drops-tail-of-{length}", encoding, linear, operands, kernel, FAULTY_OPERAND)
    narrow = Setting(MATMUL, "allow_fp16_accumulation", True)
    for size in (Size(256, 512, 2048), Size(128, 64, 6144)):
        in_f16 = partial(
            Case, encoding=F16, graph=linear, operands=factors(size), runner=Runner.CUDA
        )
        yield in_f16(f"f16-accumulator-{size}", kernel=secretly(linear, narrow), expected=WEAK)
        yield in_f16(f"declared-f16-accumulator-{size}", settings=[narrow])
    in_tf32 = secretly(linear, *tf32_settings(True))
    for size in (Size(64, 32, 640), Size(32, 64, 5120)):
        name = f"undeclared-tf32-{size}"
        yield Case(name, F32, linear, with_bias(size), in_tf32, WEAK, Runner.CUDA)


def cases(seed: int) -> Iterator[Case]:
    yield from by_cublas(seed)
    for family in (in_other_forms, by_ranks, in_fp8, by_triton, gone_wrong):
        yield from family()
