#!/usr/bin/env python3
"""Time irlens beside its peers, as whole processes in one run, and hold it against the targets.

Exits with 1 if a target is missed, and with 2 if a program did not do its job.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

Command = list[str | Path]

PEERS: Command = [sys.executable, Path(__file__).with_name("peers.py")]
POLYGRAPHY: Command = [Path(sys.executable).with_name("polygraphy")]
GPT2_NODES, GPT2_VALUES = 527, 551
DEEP_NODES = {"10k": 10_000, "100k": 100_000}


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # peak resident, mapped files included


class Program(NamedTuple):
    """It did its job if it exits with `exit_code`, and `proof` is in just `lines` of its output."""

    name: str
    command: Command
    proof: str
    lines: int = 1
    exit_code: int = 0

    def run(self) -> Cost:
        with tempfile.TemporaryFile("w+") as output:
            start = time.perf_counter()
            process = subprocess.Popen(self.command, stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            output.seek(0)
            # Line by line, since a child's peak memory starts from that of this process.
            lines = sum(1 for line in output if re.search(self.proof, line))
        code = os.waitstatus_to_exitcode(status)
        if (code, lines) != (self.exit_code, self.lines):
            print(*self.command, file=sys.stderr)
            print(f"exited with {code}, and {lines} lines match '{self.proof}'", file=sys.stderr)
            print(f"expected {self.exit_code}, and {self.lines} lines", file=sys.stderr)
            sys.exit(2)
        return Cost(seconds, usage.ru_maxrss / 1024)


@dataclass
class Bench:
    program: Path
    workloads: Path
    runs: int
    misses: int = 0

    def irlens(
        self, *arguments: str | Path, proof: str, lines: int = 1, exit_code: int = 0
    ) -> Program:
        name = " ".join(["irlens", *(Path(argument).name for argument in arguments[:2])])
        return Program(name, [self.program, *arguments], proof, lines, exit_code)

    def time(self, *programs: Program, runs: int | None = None) -> list[Cost]:
        """The least time and the most memory of each. They take turns, so they meet one load."""
        rounds = [[program.run() for program in programs] for _ in range(runs or self.runs)]
        costs = [
            Cost(min(run.seconds for run in own), max(run.megabytes for run in own))
            for own in zip(*rounds, strict=True)
        ]
        for program, cost in zip(programs, costs, strict=True):
            print(f"  {program.name:36} {cost.seconds:8.3f} s {cost.megabytes:6.0f} MB")
        return costs

    def judge(self, figure: str, target: str, is_met: bool) -> None:
        self.misses += not is_met
        print(f"  {'met' if is_met else 'MISSED':6} {figure} (target: {target})")

    def want_speed(self, ours: Cost, theirs: Cost, peer: str, least: int) -> None:
        ratio = theirs.seconds / ours.seconds
        self.judge(f"{ratio:.1f} times as fast as {peer}", f"at least {least}", ratio >= least)

    def want_time(self, ours: Cost, other: Cost, what: str, most: int) -> None:
        ratio = ours.seconds / other.seconds
        self.judge(f"{ratio:.1f} times as long as {what}", f"at most {most}", ratio <= most)

    def want_memory(self, ours: Cost, limit: int) -> None:
        self.judge(f"{ours.megabytes:.0f} MB", f"under {limit}", ours.megabytes < limit)

    @property
    def gpt2(self) -> tuple[Path, Path]:
        return self.workloads / "gpt2.onnx", self.workloads / "gpt2.safetensors"

    def check_gpt2(self) -> Program:
        return self.irlens("check", *self.gpt2, proof=f"^{GPT2_VALUES} values: {GPT2_VALUES} ok")

    def on_deep(self, command: str, size: str) -> Program:
        model, edited = (self.workloads / f"deep-{size}{end}.onnx" for end in ("", "-edited"))
        if command == "diff":
            return self.irlens("diff", model, edited, proof="^1 change: 1 changed", exit_code=1)
        if command == "lint":
            return self.irlens("lint", model, proof="^0 errors, 0 warnings")
        return self.irlens(command, model, proof=r"f32\[4,8\] = onnx\.", lines=DEEP_NODES[size])


def check(bench: Bench) -> None:
    """check GPT-2, against ONNX Runtime and NumPy"""
    script = [*PEERS, "check", *bench.gpt2]
    ours, theirs = bench.time(
        bench.check_gpt2(), Program("ONNX Runtime and NumPy", script, f"^{GPT2_VALUES} close")
    )
    bench.want_speed(ours, theirs, "the script", 5)
    bench.want_memory(ours, 800)


def check_polygraphy(bench: Bench) -> None:
    """check GPT-2, against one run of Polygraphy"""
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "inputs.json"), Path(folder, "outputs.json")
        subprocess.run([*PEERS, "save-for-polygraphy", *bench.gpt2, inputs, outputs], check=True)
        run = [*POLYGRAPHY, "run", bench.gpt2[0], "--onnxrt", "--onnx-outputs", "mark", "all"]
        run += ["--load-inputs", inputs, "--load-outputs", outputs]
        run += ["--infinities-compare-equal"]  # the attention mask holds some
        [ours] = bench.time(bench.check_gpt2())
        [theirs] = bench.time(
            Program("polygraphy run", run, "PASSED . Output: ", GPT2_VALUES), runs=1
        )
    bench.want_speed(ours, theirs, "Polygraphy", 25)


def dump_gpt2(bench: Bench) -> None:
    """dump GPT-2"""
    model, _ = bench.gpt2
    inspect = [*POLYGRAPHY, "inspect", "model", model, "--show", "layers", "attrs"]
    ours, theirs = bench.time(
        bench.irlens("dump", model, proof=r" = onnx\.", lines=GPT2_NODES),
        Program("polygraphy inspect model", inspect, r"^ +Node \d+ ", GPT2_NODES),
    )
    bench.want_speed(ours, theirs, "Polygraphy", 30)
    bench.want_memory(ours, 50)


def dump_deep(bench: Bench) -> None:
    """dump 100,000 nodes"""
    script = [*PEERS, "dump", bench.workloads / "deep-100k.onnx"]
    ours, theirs = bench.time(
        bench.on_deep("dump", "100k"),
        Program("onnx's shape inference and printer", script, r"^  %t\d+ = ", DEEP_NODES["100k"]),
    )
    bench.want_speed(ours, theirs, "onnx", 5)


def diff(bench: Bench) -> None:
    """diff 100,000 nodes"""
    ours, dump = bench.time(bench.on_deep("diff", "100k"), bench.on_deep("dump", "100k"))
    bench.want_time(ours, dump, "dump", 4)


def compare(bench: Bench) -> None:
    """compare 48 million f32"""
    pair = [bench.workloads / f"{side}-f32.safetensors" for side in "ab"]
    proof = r"[\d,]{10} of 47,923,200 elements"
    ours, theirs = bench.time(
        bench.irlens("compare", *pair, proof=proof, exit_code=1),
        Program("NumPy", [*PEERS, "compare", *pair], proof),
    )
    bench.want_speed(ours, theirs, "NumPy", 15)
    bench.want_memory(ours, 200)


def scaling(bench: Bench) -> None:
    """100,000 nodes against 10,000"""
    for command in ("dump", "diff", "lint", "opt"):
        large, small = bench.time(bench.on_deep(command, "100k"), bench.on_deep(command, "10k"))
        bench.want_time(large, small, "a tenth of the nodes", 13)


JOBS = {
    job.__name__.replace("_", "-"): job
    for job in (check, check_polygraphy, dump_gpt2, dump_deep, diff, compare, scaling)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("irlens", type=Path)
    parser.add_argument("workloads", type=Path, help="what tests/corpus/make_workloads.py wrote")
    parser.add_argument("jobs", nargs="*", metavar="job", help=f"of {', '.join(JOBS)}; all if none")
    parser.add_argument("--runs", type=int, default=5, help="of each program (default: 5)")
    asked = parser.parse_args()
    for name in set(asked.jobs) - set(JOBS):
        parser.error(f"there is no job '{name}'; choose from {', '.join(JOBS)}")

    bench = Bench(asked.irlens.absolute(), asked.workloads, asked.runs)
    for name in asked.jobs or JOBS:
        print(f"{name}: {JOBS[name].__doc__}", flush=True)
        JOBS[name](bench)
    return 1 if bench.misses else 0


if __name__ == "__main__":
    sys.exit(main())
