#!/usr/bin/env python3
"""Test irlens on a real GPU, and print one table. It needs a driver, cuBLAS, PyTorch and NumPy.

Run it from the folder that `./build.sh gpu-kit` makes. The exit status is 1 if a row failed.
"""

from __future__ import annotations

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from programs import KIT, check, execute, highest_ok_score, irlens_program
from workers import CORES, fresh_seed, workers

if TYPE_CHECKING:
    from captures import Engine, Subject
    from kernel_cases.case import Runner

SAMPLE = 10  # under the sanitizer or in a rehearsal, one case in this many is run
SHARDS = max(1, CORES // 4)  # of the operator tests; each opens the GPU, and has threads of its own
MOST_ROWS = 32  # that wait at a time
WIDTH, LAYERS, TOKENS = 4096, 2, 1024  # of the timed model: layers the size of a 7B model's


class Row(NamedTuple):
    outcome: str  # passed, FAILED, skipped or measured
    detail: str


def judged(passed: bool, detail: str) -> Row:
    return Row("passed" if passed else "FAILED", detail)


def last_words(*runs: subprocess.CompletedProcess[str]) -> Row:
    """The last line of each is its summary. After a failure the rest goes to standard error."""
    outputs = [(done.stdout + done.stderr).strip() for done in runs]
    for done, output in zip(runs, outputs, strict=True):
        if done.returncode:
            print(output, file=sys.stderr)
    summaries = (output.rpartition("\n")[2] for output in outputs)
    return judged(not any(done.returncode for done in runs), "; ".join(summaries))


def unpack_operator_cases(folder: Path) -> list[Path]:
    shutil.unpack_archive(KIT / "cases.tar.xz", folder)
    return sorted((folder / "cases").iterdir())


def compare_devices(cases: Future[list[Path]], share: int) -> Row:
    def compare(shard: int) -> subprocess.CompletedProcess[str]:
        return execute(KIT / "bin/compare_devices", *cases.result()[::share][shard::SHARDS])

    with ThreadPoolExecutor(SHARDS) as threads:
        return last_words(*threads.map(compare, range(SHARDS)))


def sanitize(cases: Future[list[Path]]) -> Row:
    if not shutil.which("compute-sanitizer"):
        return Row("skipped", "it is not installed")
    sanitizer = "compute-sanitizer", "--error-exitcode", "9"
    done = execute(*sanitizer, KIT / "bin/compare_devices", *cases.result()[::SAMPLE])
    if "Device not supported" in done.stdout:
        return Row("skipped", "it does not support this device")
    return last_words(done)


def check_capture(
    build: Callable[[], Subject], engine: Engine, device: str, spoil: bool = False
) -> Row:
    import torch
    from captures import capture

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        files = capture(build(), engine, device, Path(folder), spoil)
        status, report = check(*files, "--device=cuda")
    count, highest = len(report["values"]), highest_ok_score(report)
    others = {v["name"]: v["verdict"] for v in report["values"] if v["verdict"] != "ok"}
    passed = list(others) == ["gelu"] and status == 1 if spoil else status == 0
    named = "".join(f"; {name} {verdict}" for name, verdict in list(others.items())[:3])
    return judged(
        passed, f"{count - len(others)} of {count} ok, highest score {highest:.1f}{named}"
    )


def try_kernel_cases(pool: Executor, runner: Runner, seed: int, device: str) -> Row:
    from kernel_cases import computable_cases
    from kernel_cases.case import Runner

    if device == "cpu" and runner != Runner.ANY_DEVICE:
        return Row("skipped", "they need a GPU")
    for package in ("safetensors", "triton") if runner.compiles else ("safetensors",):
        if not importlib.util.find_spec(package):
            return Row("skipped", f"{package} is not installed")

    from kernels import Trial, start, summary

    cases = [case for case in computable_cases(seed).values() if case.runner == runner]
    futures = start(pool, cases[:: SAMPLE if device == "cpu" else 1], Trial(seed, device))
    outcomes = [future.result() for future in futures]
    misses = [outcome for outcome in outcomes if not outcome.is_right]
    for miss in misses:
        print(miss, file=sys.stderr)
    return judged(not misses, summary(outcomes, seed))


def seconds(work: Callable[[], object], runs: int = 3) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(runs))


def peak_rates(device: str, size: int) -> tuple[float, float]:
    """Bytes a second from pinned memory, and operations a second of a matmul in double."""
    import torch

    source = torch.ones(size * size * 16, dtype=torch.uint8, pin_memory=device != "cpu")
    matrix = torch.randn(size, size, dtype=torch.float64, device=device)
    copy = seconds(lambda: source.to(device, copy=True)[0].item())
    return source.nbytes / copy, 2 * size**3 / seconds(lambda: (matrix @ matrix)[0, 0].item())


def time_check(device: str, shrink: int) -> Row:
    """The ceiling is the slower of the copies and the products. A budget doubles the products."""
    import torch
    from captures import Engine, capture, transformer

    subject = transformer(WIDTH // shrink, LAYERS, TOKENS // shrink)
    weights = sum(
        m.weight.numel() for m in subject.model.modules() if isinstance(m, torch.nn.Linear)
    )
    bandwidth, rate = peak_rates(device, WIDTH // shrink)
    with tempfile.TemporaryDirectory() as folder:
        files = capture(subject, Engine(torch.bfloat16), device, Path(folder))
        size = sum(file.stat().st_size for file in Path(folder).rglob("*"))
        gpu = seconds(partial(check, *files, "--device=cuda"))
        cpu = seconds(partial(check, *files, "--device=cpu"), runs=1)
    opening = seconds(lambda: execute(irlens_program(), "list", "devices"))
    ceiling = max(size / bandwidth, 4 * weights * subject.x.numel() / rate)
    return Row(
        "measured",
        f"{size / 1e9:.2f} GB: cuda {gpu:.2f} s ({opening:.2f} s to open), cpu {cpu:.2f} s, "
        f"ceiling {ceiling:.2f} s at {bandwidth / 1e9:.0f} GB/s and {rate / 1e12:.2f} TFLOP/s",
    )


Test = Callable[[], Row]


def tests(
    pool: Executor, operator_cases: Future[list[Path]], seed: int, device: str
) -> Iterator[tuple[str, Test]]:
    """Those that can run side by side. Each only waits, for a program or for the pool."""
    import torch
    from captures import Engine, convnet, transformer
    from kernel_cases.case import Runner

    def captured(build: Callable[[], Subject], engine: Engine, spoil: bool = False) -> Test:
        return lambda: pool.submit(check_capture, build, engine, device, spoil).result()

    yield "kernel tests", lambda: last_words(execute(KIT / "bin/unit_tests"))
    share = SAMPLE if device == "cpu" else 1
    yield "operator tests", partial(compare_devices, operator_cases, share)
    yield "compute-sanitizer", partial(sanitize, operator_cases)
    for runner in Runner:
        yield f"cases: {runner.value}", partial(try_kernel_cases, pool, runner, seed, device)
    engines = {
        "f32": Engine(torch.float32),
        "TF32": Engine(torch.float32, tf32=True),
        "f16": Engine(torch.float16),
        "bf16": Engine(torch.bfloat16),
    }
    for name, engine in engines.items():
        yield f"transformer {name}", captured(transformer, engine)
        yield f"convnet {name}", captured(convnet, engine)
    for name in ("f16", "bf16"):
        flash = engines[name]._replace(attention="FLASH_ATTENTION")
        yield f"flash attention {name}", captured(transformer, flash)
    yield "a planted fault", captured(transformer, engines["f32"], spoil=True)


def attempt(test: Test) -> Row:
    try:
        return test()
    except Exception as error:  # one broken row must not cost the others
        return Row("FAILED", repr(error)[:200])


def rows(globs: list[str], seed: int, device: str) -> Iterator[tuple[str, Row]]:
    def is_wanted(name: str) -> bool:
        return any(fnmatch(name, glob) for glob in globs)

    with (
        workers() as pool,
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(max_workers=MOST_ROWS) as threads,
    ):
        operator_cases = threads.submit(unpack_operator_cases, Path(folder))
        started = {
            name: threads.submit(attempt, test)
            for name, test in tests(pool, operator_cases, seed, device)
            if is_wanted(name)
        }
        yield from ((name, future.result()) for name, future in started.items())
    if is_wanted("time of check"):  # now that it has the machine to itself
        shrink = 16 if device == "cpu" else 1
        yield "time of check", attempt(partial(time_check, device, shrink))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("globs", nargs="*", default=["*"], help="the rows, such as 'cases*'")
    parser.add_argument("--seed", type=int, help="of the kernel cases (default: a fresh one)")
    parser.add_argument(
        "--rehearse", action="store_true", help="have PyTorch use the CPU, to try this script"
    )
    options = parser.parse_args()
    device, default_seed = ("cpu", 0) if options.rehearse else ("cuda", fresh_seed())
    seed = default_seed if options.seed is None else options.seed

    listing = execute(irlens_program(), "list", "devices")
    found = listing.stdout.splitlines()[1:]
    print(listing.stderr, end="", file=sys.stderr)
    if (
        listing.returncode == 0
        and found[0].startswith("cuda ")
        and not Path("/dev/nvidiactl").exists()
    ):
        print("skipped:", found[0].split(maxsplit=2)[2])
        return 0
    print(*found, f"captures by PyTorch on {device}", sep="\n")
    if not any(line.split()[1] == "ready" for line in found):
        print("FAILED: no GPU can be used")
        return 1

    outcomes = set()
    for name, row in rows(options.globs, seed, device):
        print(f"{name:22} {row.outcome:9} {row.detail}", flush=True)
        outcomes.add(row.outcome)
    if not outcomes:
        parser.error("no row has such a name")
    return "FAILED" in outcomes


if __name__ == "__main__":
    sys.exit(main())
