"""Small graphs, each with a GPU kernel that computes it, and the verdict that this deserves."""

from __future__ import annotations

from dataclasses import replace

from kernel_cases import attention, convolutions, layers, products
from kernel_cases.case import Case
from kernel_cases.survey import survey_cases


def computable_cases(seed: int) -> dict[str, Case]:
    """By FAMILY/NAME. The seed picks some of the shapes, and the names do not depend on it."""
    families = {
        "product": products.cases(seed),
        "convolution": convolutions.cases(),
        "attention": attention.cases(),
        "layer": layers.cases(),
    }
    named = (
        replace(case, name=f"{family}/{case.name}-{case.encoding.name}")
        for family, cases in families.items()
        for case in cases
    )
    return {case.name: case for case in named}


def all_cases(seed: int) -> dict[str, Case]:
    """With those that only a recording has."""
    return computable_cases(seed) | survey_cases()
