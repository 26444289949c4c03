#!/usr/bin/env python3
"""Time irlens beside its peers, as whole processes in one run: bench.py IRLENS WORKLOADS.

WORKLOADS is the folder that tests/corpus/make_workloads.py wrote.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

RUNS = 3
PEERS = [sys.executable, str(Path(__file__).with_name("peers.py"))]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # peak resident, mapped files included


def cost_of_one_run(command: list[str], exit_code: int = 0) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != exit_code:
        sys.exit(f"failed: {' '.join(command)}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def time_diff(irlens: str, workloads: Path) -> None:
    """Has no peer, so it is held against a tenth of the size, and against dump."""

    def seconds(*arguments: str, exit_code: int) -> float:
        return min(cost_of_one_run([irlens, *arguments], exit_code) for _ in range(RUNS)).seconds

    small, large = (
        [str(workloads / f"deep-{size}{ending}.onnx") for ending in ("", "-edited")]
        for size in ("10k", "100k")
    )
    report = subprocess.run([irlens, "diff", *large, "--format=json"], stdout=subprocess.PIPE)
    changes = len(json.loads(report.stdout)["changes"])
    whole, tenth = (seconds("diff", *pair, exit_code=1) for pair in (large, small))
    dump = seconds("dump", large[0], exit_code=0)
    print(f"diff 100,000 nodes: {whole:.2f} s, {changes} change (target 1)")
    print(f"  {whole / tenth:.1f}x the 10,000-node pair (target 13x)")
    print(f"  {whole / dump:.1f}x dump (target 4x)")


def main(irlens: str, workloads: Path) -> None:
    model, capture = str(workloads / "gpt2.onnx"), str(workloads / "gpt2.safetensors")
    jobs = {
        "check GPT-2": ["check", model, capture],
        "dump GPT-2": ["dump", model],
        "dump 100,000 nodes": ["dump", str(workloads / "deep-100k.onnx")],
        "compare 48 million": ["compare", *(str(workloads / f"{x}-f32.safetensors") for x in "ab")],
    }
    print(f"{'job':20} {'irlens':>17} {'peer':>17} {'speed':>7} {'memory':>7}")
    for name, arguments in jobs.items():
        ours, theirs = (
            min(cost_of_one_run([*program, *arguments], code) for _ in range(RUNS))
            for program, code in (([irlens], int(arguments[0] == "compare")), (PEERS, 0))
        )
        costs = (f"{cost.seconds:6.2f} s {cost.megabytes:5.0f} MB" for cost in (ours, theirs))
        speed, memory = theirs.seconds / ours.seconds, ours.megabytes / theirs.megabytes
        print(f"{name:20}", *costs, f"{speed:6.1f}x {memory:6.2f}x")
    time_diff(irlens, workloads)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
