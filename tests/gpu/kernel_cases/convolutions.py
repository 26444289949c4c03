"""Convolutions by cuDNN, which picks among implicit products, Winograd's method and FFTs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import conv1d, conv2d, conv3d, conv_transpose2d

from kernel_cases.case import (
    F32,
    FAULTY,
    HALVES,
    TF32,
    WEAK,
    Case,
    Normal,
    Runner,
    Setting,
    secretly,
    tf32_settings,
)

padded = partial(conv2d, padding=1)

# The graph, and the shapes of the image and the filters.
FORMS = {
    "3x3": (padded, (1, 96, 10, 10), (32, 96, 3, 3)),
    "3x3-deep": (padded, (1, 640, 5, 5), (64, 640, 3, 3)),
    "3x3-batch": (padded, (12, 64, 24, 24), (96, 64, 3, 3)),
    "5x5-batch": (partial(conv2d, padding=2), (10, 48, 30, 30), (48, 48, 5, 5)),
    "1x1-odd": (conv2d, (1, 1203, 7, 5), (51, 1203, 1, 1)),
    "patches": (partial(conv2d, stride=14), (1, 3, 70, 70), (80, 3, 14, 14)),
    "dilated": (partial(conv2d, padding=2, dilation=2), (1, 40, 11, 11), (24, 40, 3, 3)),
    "grouped": (partial(conv2d, stride=2, groups=4), (1, 128, 13, 13), (64, 32, 3, 3)),
    "depthwise": (partial(conv2d, padding=2, groups=24), (1, 24, 11, 11), (24, 1, 5, 5)),
    "1d": (partial(conv1d, stride=2), (1, 128, 131), (40, 128, 5)),
    "3d": (conv3d, (1, 24, 6, 8, 8), (16, 24, 3, 3, 3)),
    "transposed": (partial(conv_transpose2d, stride=2), (1, 24, 5, 5), (24, 24, 3, 3)),
}


def operands(form: str) -> list[Normal]:
    _, image, filters = FORMS[form]
    return [Normal(image, is_positive=True), Normal(filters, 0.04), Normal(filters[:1])]


def channels_last(image: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
    image, filters = (x.contiguous(memory_format=torch.channels_last) for x in (image, filters))
    return padded(image, filters, bias)


def dropping_a_channel(image: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
    return padded(image[:, :-1], filters[:, :-1], bias)


def cases() -> Iterator[Case]:
    by_trial = Setting(torch.backends.cudnn, "benchmark", True)
    for encoding, (form, (graph, _, _)) in product((F32, TF32, *HALVES), FORMS.items()):
        settings = [by_trial] if form.endswith("batch") else []
        yield Case(form, encoding, graph, operands(form), settings=settings)
    for encoding in HALVES:
        yield Case("channels-last", encoding, padded, operands("3x3-deep"), channels_last)
        yield Case("drops-a-channel", encoding, padded, operands("3x3"), dropping_a_channel, FAULTY)
    in_tf32 = secretly(padded, *tf32_settings(True))
    yield Case("undeclared-tf32", F32, padded, operands("3x3-deep"), in_tf32, WEAK, Runner.CUDA)
