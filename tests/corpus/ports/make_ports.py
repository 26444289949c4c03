#!/usr/bin/env python3
"""Write ports' captures, their originals and the right answers: make_ports.py DIR [SEED [GLOB]].

A case is named MODEL.STYLE.FAULT. The seed draws the weights, the tokens and each fault's place,
but not the list of cases. A test can build one with `write_case(CASES[name], folder, seed)`.

The right answers come from a second run, of the healthy engine, which goes on from the faulty
run's values wherever they were captured. A finding is right at each key where the two differ.
"""

from __future__ import annotations

import json
import logging
import random
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import torch
from port_engine import Hook, Kernel, Rank, Site, faithfully, run
from port_faults import FAULTS, Fault
from port_models import MODELS, Model, checkpoint, export, original
from port_styles import STYLES, Style
from safetensors.torch import save_file
from torch import Tensor

# Relative L2 errors that rounding stays below, even through a whole model.
ROUNDING = {"f32": 1e-4, "f16": 6e-3, "bf16": 5e-2}
# These are no values of most graphs, so the sum that reads one may be blamed in its place.
ADDENDS = {"out_share", "down_share", "up_product"}
CASES_PER_FAULT = 4
Json = dict[str, Any]


@dataclass(frozen=True)
class Case:
    model: Model
    style: str
    fault: str = "healthy"
    one_layer: bool = False
    one_rank: bool = False

    @property
    def name(self) -> str:
        return f"{self.model.name}.{self.style}.{self.fault}"

    def run(self, seed: int, hook: Hook = faithfully) -> list[Rank]:
        weights, tokens = checkpoint(self.model, seed), original(self.model, seed)[1]
        return run(self.model, weights, tokens, STYLES[self.style].plan, hook)


def list_cases() -> Iterator[Case]:
    """A third of the pairs of model and style are ports, and a few of those get each fault."""
    pairs = product(enumerate(MODELS), enumerate(STYLES))
    ports = [
        (model, style)
        for (i, model), (j, style) in pairs
        # A parallel layer has no residual in its middle to hand on.
        if (i - j) % 3 == 0 and ("end" in STYLES[style].stages() or not model.recipe.parallel)
    ]
    yield from (Case(*port) for port in ports)
    for name, fault in FAULTS.items():
        fit = [(model, style) for model, style in ports if fault.needs(model, STYLES[style])]
        random.Random(name).shuffle(fit)
        for turn, (model, style) in enumerate(fit[:CASES_PER_FAULT]):
            one_rank = {"one": True, "all": False, "any": turn % 3 != 1}[fault.ranks]
            yield Case(
                model, style, name, turn % 2 == 0, one_rank and STYLES[style].plan.shards > 1
            )


CASES = {case.name: case for case in list_cases()}


def distance(actual: Tensor, expected: Tensor) -> float:
    """The relative L2 error: 0 only if the two agree, and infinite if one alone is finite."""
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    if same.all():
        return 0
    error = (actual.double() - expected).where(~same, 0).norm() / expected.double().norm()
    return float(error.nan_to_num(torch.inf, torch.inf))


def healthy_run(case: Case, seed: int) -> list[Rank]:
    ranks, plan = case.run(seed), STYLES[case.style].plan
    copies = [rank.trace[None, "logits"] for rank in ranks[-plan.shards :]]
    module, tokens = original(case.model, seed)
    expected = module(tokens).logits
    for logits in [torch.cat(copies, -1)] if plan.split_vocabulary else copies:
        error = distance(logits[..., : case.model.vocabulary], expected[:, -logits.shape[1] :])
        assert error < ROUNDING[case.model.dtype], f"{case.name} is {error:.1e} from its original"
    return ranks


def errors_of(case: Case, seed: int, faulty: list[Rank]) -> dict[Site, dict[int, float]]:
    """Where the faulty run is not what its own captured values lead to, and how far, by rank."""
    trusted = STYLES[case.style].stages() - ADDENDS - set(FAULTS[case.fault].plausible.split())
    errors: dict[Site, dict[int, float]] = {}

    def compare(rank: Rank, stage: str, kernel: Kernel, arguments: Json) -> Tensor:
        actual, expected = faulty[rank.number].trace[rank.layer, stage], kernel(**arguments)
        if error := distance(actual, expected):
            errors.setdefault((rank.layer, stage), {})[rank.number] = error
        return actual if stage in trusted else expected

    case.run(seed, compare)
    return errors


def right_keys(
    style: Style, fault: Fault, ranks: list[Rank], errors: dict[Site, dict[int, float]]
) -> Iterator[str]:
    """A key is as right on a rank's peers, and so is a later key that holds the same tensor."""
    layers = {layer for layer, stage in errors if stage in fault.stages.split()}
    also = set(product(layers, fault.also.split()))
    wrong_tensors: set[int] = set()
    for rank in ranks:
        wrong = set()
        for site, x in rank.trace.items():
            differs = any(ranks[number].group == rank.group for number in errors.get(site, ()))
            if differs and site[1] in style.stages():
                wrong_tensors.add(id(x))
            if differs or site in also or id(x) in wrong_tensors:
                wrong.add(site)
        for name, key, sites in style.entries(rank):
            if wrong.intersection(sites) and not (key.own and key.stages in style.stages()):
                yield f"rank{rank.number}/{name}" if len(ranks) > 1 else name


def faulty_run(case: Case, seed: int) -> tuple[list[Rank], Json]:
    """Plants the fault at a random place, among those where the capture shows it."""
    style, fault = STYLES[case.style], FAULTS[case.fault]
    layers = range(case.model.layers) if case.one_layer else [None]
    places = list(product(layers, range(style.plan.shards) if case.one_rank else [None]))
    random.Random(f"{case.name} {seed}").shuffle(places)
    for layer, shard in places:
        ranks = case.run(seed, fault.hook(layer, shard))
        errors = errors_of(case, seed, ranks)
        first = next((site for site in errors if site[1] in style.stages()), None)
        if not first or max(errors[first].values()) < ROUNDING[case.model.dtype]:
            continue
        origin = next(iter(errors))
        assert origin[1] in fault.stages.split() and origin[0] in (layer or 0, None), case.name
        # After an all-reduce, nothing tells which rank it was.
        alone = len(errors[first]) == 1 and (case.one_rank or style.plan.shards == 1)
        one_group = case.one_layer or style.plan.pipeline == 1
        rank = min(errors[first]) if alone and one_group and len(ranks) > 1 else None
        keys = list(right_keys(style, fault, ranks, errors))
        return ranks, {"first_layer": origin[0], "rank": rank, "keys": keys}
    raise AssertionError(f"{case.name} changes its first key by no more than rounding")


@cache
def write_original(model: Model, root: Path, seed: int) -> Json:
    files = {"model": f"{model.name}.{model.format}", "inputs": f"{model.name}.inputs.safetensors"}
    export(model, seed, root / files["model"])
    save_file({"input_ids": original(model, seed)[1]}, root / files["inputs"])
    return files


def write_case(case: Case, root: Path, seed: int = 1) -> Json:
    """Writes the case's files, and returns its entry of cases.json, whose paths start at `root`."""
    ranks, answer = (
        (healthy_run(case, seed), {}) if case.fault == "healthy" else faulty_run(case, seed)
    )
    torch.manual_seed(seed)
    for rank in ranks:
        folder = root / case.name
        STYLES[case.style].write(rank, folder / f"rank{rank.number}" if len(ranks) > 1 else folder)
    labels = {"family": case.model.family, "style": case.style, "fault": case.fault}
    return {"capture": case.name} | write_original(case.model, root, seed) | labels | answer


def main(folder: str, seed: str = "1", glob: str = "*") -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    chosen = [case for name, case in CASES.items() if fnmatchcase(name, glob)]
    if not chosen:
        sys.exit(f"no case matches {glob}")
    entries = [write_case(case, Path(folder), int(seed)) for case in chosen]
    (Path(folder) / "cases.json").write_text(json.dumps(entries, indent=1))
    print(
        f"{len(entries)} cases, {sum(case.fault == 'healthy' for case in chosen)} of them healthy"
    )


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
