#!/usr/bin/env python3
"""Compute the kernel cases on a GPU, and list those that irlens does not give their verdict.

With --record it also stores the results, and --replay judges stored ones with no GPU. The exit
status is 1 if a case was missed or could not be computed.
"""

from __future__ import annotations

import argparse
import functools
import sys
import tempfile
from concurrent.futures import Executor, Future
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import torch
from kernel_cases import all_cases, computable_cases
from kernel_cases.case import Case, Runner
from kernel_results import Recording, Result, compute, examine
from safetensors.torch import load, save
from workers import CORES, fresh_seed, workers

cases_of = functools.cache(all_cases)  # a case holds functions, so only its name goes to a worker


class Trial(NamedTuple):
    """What holds for all the cases of a run."""

    seed: int
    device: str = "cuda"
    replay: Path | None = None
    keep: Path | None = None
    largest: int = 0  # bytes of a result that is handed back


class Outcome(NamedTuple):
    name: str
    is_right: bool
    detail: str
    healthy_score: float = 0
    stored: tuple[bytes, dict[str, str]] | None = None  # a tensor would hold a file open

    def __str__(self) -> str:
        return f"{'right' if self.is_right else 'MISSED':6} {self.name:50} {self.detail}"


@functools.cache
def recording_at(path: Path) -> Recording:
    return Recording.load(path)


def try_case(name: str, trial: Trial) -> Outcome:
    case = cases_of(trial.seed)[name]
    try:
        if trial.replay:
            result = recording_at(trial.replay).results[name]
        else:
            result = compute(case, trial.seed, trial.device)
        with tempfile.TemporaryDirectory() as scratch:
            folder = trial.keep / name if trial.keep else Path(scratch)
            judgement, misses = examine(case, trial.seed, result, folder)
    except Exception as error:  # one broken case must not cost the others
        return Outcome(name, False, repr(error)[:300])
    is_small = result.tensor.nbytes <= trial.largest
    stored = (save({name: result.tensor}), result.metadata) if is_small else None
    score = judgement.score if judgement.verdict == "ok" else 0
    return Outcome(name, not misses, " ".join(misses) or str(judgement), score, stored)


def start(pool: Executor, cases: list[Case], trial: Trial) -> list[Future[Outcome]]:
    """Those that need compiling go first, or the run would end by waiting for them."""
    ordered = sorted(cases, key=lambda case: not case.runner.compiles)
    return [pool.submit(try_case, case.name, trial) for case in ordered]


def summary(outcomes: list[Outcome], seed: int) -> str:
    right = sum(outcome.is_right for outcome in outcomes)
    highest = max((outcome.healthy_score for outcome in outcomes), default=0)
    return f"{right} of {len(outcomes)} right with seed {seed}, highest ok score {highest:.1f}"


def record(outcomes: list[Outcome], trial: Trial, path: Path) -> None:
    results = {
        outcome.name: Result(load(outcome.stored[0])[outcome.name], outcome.stored[1])
        for outcome in outcomes
        if outcome.stored
    }
    gpu = torch.cuda.get_device_name() if trial.device == "cuda" else "none"
    Recording(trial.seed, gpu, results).save(path)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("globs", nargs="*", default=["*"], help="the cases, such as 'product/ring-*'")
    add("--seed", type=int, default=fresh_seed(), help="of the inputs (default: a fresh one)")
    add("--record", type=Path, metavar="FILE", help="store the results in this file")
    add("--largest", type=int, default=20_000, metavar="BYTES", help="store no larger result")
    add("--replay", type=Path, metavar="FILE", help="judge this recording, and compute nothing")
    add("--keep", type=Path, metavar="FOLDER", help="leave each case's model and capture there")
    add("--all", action="store_true", help="also list the cases that are right")
    add("--jobs", type=int, default=CORES, help="how many processes (default: one for each core)")
    add("--rehearse", action="store_true", help="compute on the CPU those cases that can be")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    recording = recording_at(arguments.replay) if arguments.replay else None
    trial = Trial(
        seed=recording.seed if recording else arguments.seed,
        device="cpu" if arguments.rehearse else "cuda",
        replay=arguments.replay,
        keep=arguments.keep,
        largest=arguments.largest if arguments.record else 0,
    )
    cases = [
        case
        for name, case in (all_cases if recording else computable_cases)(trial.seed).items()
        if any(fnmatch(name, glob) for glob in arguments.globs)
        and (not recording or name in recording.results)
        and (not arguments.rehearse or case.runner == Runner.ANY_DEVICE)
    ]
    outcomes = []
    with workers(arguments.jobs) as pool:
        for future in start(pool, cases, trial):
            outcomes.append(outcome := future.result())
            if arguments.all or not outcome.is_right:
                print(outcome, flush=True)
    print(summary(outcomes, trial.seed))
    if arguments.record:
        record(outcomes, trial, arguments.record)
    return not outcomes or not all(outcome.is_right for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
