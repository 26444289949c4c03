"""Norms, reductions, scans and functions: by PyTorch, by Inductor, and by fast intrinsics."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from kernel_cases.case import (
    BF16,
    F32,
    FAULTY,
    HALVES,
    HEALTHY,
    HEALTHY_OR_WEAK,
    WEAK,
    Case,
    Expected,
    Function,
    Indices,
    Normal,
    Runner,
    in_inductor,
)

WIDTH = 1536


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, 1e-5)


def residual_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Tensor:
    total = (x + residual).float()
    return (total / (total.square().mean(-1, keepdim=True) + 1e-5).sqrt()).to(x.dtype) * weight


def group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.group_norm(x, 4, weight, bias)


def instance_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.instance_norm(x, weight=weight, bias=bias)


def rotate_pairs(x: Tensor, positions: Tensor) -> Tensor:
    pairs = x.shape[-1] // 2
    angles = torch.outer(positions.float(), 5e5 ** -(torch.arange(pairs, device=x.device) / pairs))
    cos, sin, even, odd = angles.cos().to(x.dtype), angles.sin().to(x.dtype), x[:, ::2], x[:, 1::2]
    return torch.stack((even * cos - odd * sin, odd * cos + even * sin), -1)


def feed_forward(x: Tensor, up: Tensor, bias: Tensor, down: Tensor) -> Tensor:
    return x + functional.linear(functional.gelu(functional.linear(x, up, bias)), down)


def images(mean: float) -> list[Normal]:
    return [Normal((1, 16, 13, 13), mean=mean), Normal((16,)), Normal((16,))]


ROWS, CHANNELS = Normal((2, WIDTH), mean=0.5, has_outliers=True), Normal((WIDTH,))
SPREAD = Normal((2048,), 2.5)

# The graph and its operands.
FORMS: dict[str, tuple[Function, list[Normal | Indices]]] = {
    "layer-norm": (layer_norm, [ROWS, CHANNELS, CHANNELS]),
    "rms-norm": (rms_norm, [ROWS, CHANNELS]),
    "residual-norm": (residual_norm, [ROWS, Normal(ROWS.shape), CHANNELS]),
    "group-norm": (group_norm, [*images(0.3)]),
    "group-norm-off-centre": (group_norm, [*images(9)]),
    "instance-norm": (instance_norm, [*images(4)]),
    "batch-norm": (
        functional.batch_norm,
        [*images(1)[:2], Normal((16,), mean=0.05, is_positive=True), *images(1)[1:]],
    ),
    "softmax": (partial(torch.softmax, dim=1), [Normal((2, 1500), 3)]),
    "softmax-outer": (partial(torch.softmax, dim=0), [Normal((300, 9), 2)]),
    "log-softmax": (partial(torch.log_softmax, dim=0), [Normal((50257,), 5)]),
    "logsumexp": (partial(torch.logsumexp, dim=1), [Normal((40, 9000), 3)]),
    "cross-entropy": (
        partial(functional.cross_entropy, reduction="none"),
        [Normal((48, 11000), 4), Indices(48, 11000)],
    ),
    "sum": (partial(torch.sum, dim=1), [Normal((12, 40001), 0.5, is_positive=True)]),
    "mean-outer": (partial(torch.mean, dim=0), [Normal((5000, 70), mean=1)]),
    "deviation": (partial(torch.std, dim=1), [Normal((100, 3000), mean=20)]),
    "vector-norm": (partial(torch.linalg.vector_norm, dim=1), [Normal((60, 5000))]),
    "index-add": (
        lambda x, places, updates: x.index_add(0, places, updates),
        [Normal((20, 96)), Indices(120, 20), Normal((120, 96))],
    ),
    "gelu": (functional.gelu, [SPREAD]),
    "swiglu": (lambda gate, up: functional.silu(gate) * up, [SPREAD, SPREAD]),
    "soft-cap": (lambda x: (x / 50).tanh() * 50, [Normal((2048,), 30)]),
    "log-sigmoid": (functional.logsigmoid, [Normal((2048,), 12)]),
    "power": (lambda x: x**0.37 / 1.9, [Normal((2048,), 5, is_positive=True)]),
    "rotary": (rotate_pairs, [Normal((24, 96)), Indices(24, 8000)]),
    "resize": (
        partial(functional.interpolate, size=(29, 37), mode="bilinear"),
        [Normal((1, 2, 17, 23))],
    ),
    "average-pool": (
        partial(functional.adaptive_avg_pool2d, output_size=2),
        [Normal((1, 64, 45, 45), is_positive=True)],
    ),
    "feed-forward": (
        feed_forward,
        [Normal((5, 330)), Normal((1321, 330), 0.05), Normal((1321,)), Normal((330, 1321), 0.05)],
    ),
}
COMPILED = (
    "layer-norm",
    "residual-norm",
    "group-norm-off-centre",
    "softmax",
    "cross-entropy",
    "deviation",
    "swiglu",
    "soft-cap",
    "rotary",
    "feed-forward",
)


def by_pytorch() -> Iterator[Case]:
    for encoding, (form, (graph, operands)) in product((F32, *HALVES), FORMS.items()):
        yield Case(form, encoding, graph, operands)
    for encoding, form in product((F32, BF16), COMPILED):
        graph, operands = FORMS[form]
        kernel = in_inductor(graph)
        yield Case(f"inductor-{form}", encoding, graph, operands, kernel, runner=Runner.INDUCTOR)


def last_of_scan(x: Tensor) -> Tensor:
    return x.cumsum(0)[-1]


def scans() -> Iterator[Case]:
    """On CUDA, PyTorch keeps a running sum in the dtype. Along an outer axis it adds one element
    at a time. Along the last it adds in a tree, which loses far less. Inductor sums in f32."""
    down, along = partial(torch.cumsum, dim=0), partial(torch.cumsum, dim=1)
    for data in ("signed", "positive"):
        columns = [Normal((700, 4), is_positive=data == "positive")]
        rows = [Normal((2, 1500), is_positive=data == "positive")]
        yield Case(f"cumsum-outer-{data}", F32, down, columns)
        yield Case(f"cumsum-{data}", F32, along, rows)
        kernel, runner = in_inductor(along), Runner.INDUCTOR
        yield Case(f"inductor-cumsum-{data}", BF16, along, rows, kernel, runner=runner)
        for encoding in HALVES:
            on_cuda = partial(Case, encoding=encoding, runner=Runner.CUDA)
            yield on_cuda(f"cumsum-outer-{data}", graph=down, operands=columns, expected=WEAK)
            yield on_cuda(f"cumsum-{data}", graph=along, operands=rows, expected=HEALTHY_OR_WEAK)
            yield on_cuda(
                f"running-sum-{data}",
                graph=partial(torch.sum, dim=0),
                operands=[Normal((900, 256), is_positive=data == "positive")],
                kernel=last_of_scan,
                expected=WEAK,
            )
    for encoding in HALVES:
        terms = [Normal((700, 4))]
        yield Case("exclusive-cumsum", encoding, down, terms, exclusive_cumsum, FAULTY)


def exclusive_cumsum(x: Tensor) -> Tensor:
    return (x.float().cumsum(0) - x).to(x.dtype)


def in_cuda_c(statements: str) -> Function:
    """An elementwise kernel in f32, which PyTorch compiles with NVRTC."""

    def kernel(x: Tensor) -> Tensor:
        from torch.cuda.jiterator import _create_jit_fn

        source = f"template <typename T> T mapped(T x) {{ {statements} }}"
        return _create_jit_fn(source)(x.float()).to(x.dtype)

    return kernel


def by_intrinsics() -> Iterator[Case]:
    """They lose a few of f32's bits, or half of them for tanh, which bf16 does not have anyway.
    But the error of a sine or a logarithm is absolute, so near a root it shows in any dtype."""
    positive = Normal((2048,), 2, is_positive=True)
    intrinsics = {
        "exp": (torch.exp, SPREAD, "return __expf(x);", HEALTHY),
        "sigmoid": (torch.sigmoid, SPREAD, "return __frcp_rn(1 + __expf(-x));", HEALTHY),
        "tanh": (
            torch.tanh,
            SPREAD,
            'asm("tanh.approx.f32 %0, %0;" : "+f"(x)); return x;',
            HEALTHY,
        ),
        "power": (lambda x: x**2.3, positive, "return __powf(x, 2.3f);", HEALTHY),
        "cos": (torch.cos, SPREAD, "return __cosf(x);", HEALTHY_OR_WEAK),
        "log": (torch.log, positive, "return __logf(x);", HEALTHY_OR_WEAK),
    }
    for label, (graph, operand, statements, in_bf16) in intrinsics.items():
        kernel = in_cuda_c(statements)
        for encoding, expected in ((F32, HEALTHY_OR_WEAK), (BF16, in_bf16)):
            yield Case(f"fast-{label}", encoding, graph, [operand], kernel, expected, Runner.CUDA)
    naive = in_cuda_c("return expf(x) / (expf(x) + 1);")
    large, overflows = [Normal((2048,), 40)], Expected(("wrong",), "overflow")
    yield Case("sigmoid-by-exp", F32, torch.sigmoid, large, naive, overflows, Runner.CUDA)


def cases() -> Iterator[Case]:
    for family in (by_pytorch, scans, by_intrinsics):
        yield from family()
