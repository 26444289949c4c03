#!/usr/bin/env python3
"""Test irlens on a real GPU, and print one table. It needs a driver, cuBLAS and PyTorch.

Run it from the folder that `./build.sh gpu-kit` makes. The exit status is 1 if a row failed.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from captures import Engine, Subject

KIT = Path(__file__).resolve().parent
SAMPLE = 10  # under the sanitizer or in a rehearsal, one operator test in this many is run
WIDTH, LAYERS, TOKENS = 4096, 2, 1024  # of the timed model: layers the size of a 7B model's


class Row(NamedTuple):
    outcome: str  # passed, FAILED, skipped or measured
    detail: str


def judged(passed: bool, detail: str) -> Row:
    return Row("passed" if passed else "FAILED", detail)


def library_path() -> str:
    """PyTorch from pip keeps its cuBLAS in a package, where the loader does not look."""
    nvidia = importlib.util.find_spec("nvidia")
    roots = (nvidia.submodule_search_locations or []) if nvidia else []
    blas = [file.parent for root in roots for file in Path(root).glob("*/lib/libcublas.so.*")]
    folders = [KIT / "lib", os.environ.get("LD_LIBRARY_PATH"), *blas]
    return ":".join(str(folder) for folder in folders if folder)


def execute(*command: str | Path) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"LD_LIBRARY_PATH": library_path()}
    return subprocess.run(command, capture_output=True, text=True, env=environment, cwd=KIT)


def last_words(done: subprocess.CompletedProcess[str]) -> Row:
    """The last line is the summary. After a failure the rest goes to standard error."""
    output = (done.stdout + done.stderr).strip()
    if done.returncode:
        print(output, file=sys.stderr)
    return judged(done.returncode == 0, output.rpartition("\n")[2])


def compare_devices(*wrapper: str, share: int = 1) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(KIT / "cases.tar.xz", folder)
        cases = sorted(Path(folder, "cases").iterdir())
        return execute(*wrapper, "bin/compare_devices", *cases[::share])


def sanitize() -> Row:
    if not shutil.which("compute-sanitizer"):
        return Row("skipped", "it is not installed")
    done = compare_devices("compute-sanitizer", "--error-exitcode", "9", share=SAMPLE)
    if "Device not supported" in done.stdout:
        return Row("skipped", "it does not support this device")
    return last_words(done)


def check_capture(
    build: Callable[[], Subject], engine: Engine, device: str, spoil: bool = False
) -> Row:
    from captures import capture

    with tempfile.TemporaryDirectory() as folder:
        files = capture(build(), engine, device, Path(folder), spoil)
        flags = ["--precision", "tf32"] if engine.tf32 else []
        done = execute("bin/irlens", "check", *files, "--device=cuda", "--format=json", *flags)
    if done.returncode not in (0, 1, 3):
        return last_words(done)
    values = json.loads(done.stdout)["values"]
    others = {v["name"]: v["verdict"] for v in values if v["verdict"] != "ok"}
    scores = [v["score"] for v in values if v["verdict"] == "ok"]
    passed = list(others) == ["gelu"] and done.returncode == 1 if spoil else done.returncode == 0
    named = "".join(f"; {name} {verdict}" for name, verdict in list(others.items())[:3])
    return judged(
        passed,
        f"{len(scores)} of {len(values)} ok, highest score {max(scores, default=0):.1f}{named}",
    )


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
        size = sum(file.stat().st_size for file in files)

        def check(where: str) -> None:
            done = execute("bin/irlens", "check", *files, "--device", where)
            if done.returncode not in (0, 1, 3):
                raise RuntimeError(done.stderr)

        gpu, cpu = seconds(partial(check, "cuda")), seconds(partial(check, "cpu"), runs=1)
    opening = seconds(lambda: execute("bin/irlens", "list", "devices"))
    ceiling = max(size / bandwidth, 4 * weights * subject.x.numel() / rate)
    return Row(
        "measured",
        f"{size / 1e9:.2f} GB: cuda {gpu:.2f} s ({opening:.2f} s to open), cpu {cpu:.2f} s, "
        f"ceiling {ceiling:.2f} s at {bandwidth / 1e9:.0f} GB/s and {rate / 1e12:.2f} TFLOP/s",
    )


def tests(device: str) -> Iterator[tuple[str, Callable[[], Row]]]:
    import torch
    from captures import Engine, convnet, transformer
    from torch.nn.attention import SDPBackend

    yield "kernel tests", lambda: last_words(execute("bin/unit_tests"))
    share = SAMPLE if device == "cpu" else 1
    yield "operator tests", lambda: last_words(compare_devices(share=share))
    yield "compute-sanitizer", sanitize
    torch.manual_seed(0)
    engines = {
        "f32": Engine(torch.float32),
        "TF32": Engine(torch.float32, tf32=True),
        "f16": Engine(torch.float16),
        "bf16": Engine(torch.bfloat16),
    }
    for name, engine in engines.items():
        yield f"transformer {name}", partial(check_capture, transformer, engine, device)
        yield f"convnet {name}", partial(check_capture, convnet, engine, device)
    for name in ("f16", "bf16"):
        flash = engines[name]._replace(attention=SDPBackend.FLASH_ATTENTION)
        yield f"flash attention {name}", partial(check_capture, transformer, flash, device)
    yield "a planted fault", partial(check_capture, transformer, engines["f32"], device, spoil=True)
    yield "time of check", partial(time_check, device, shrink=16 if device == "cpu" else 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rehearse", action="store_true", help="have PyTorch use the CPU, to try this script"
    )
    device = "cpu" if parser.parse_args().rehearse else "cuda"

    listing = execute("bin/irlens", "list", "devices")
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

    failed = False
    for name, test in tests(device):
        try:
            row = test()
        except Exception as error:  # one broken row must not cost the others
            row = Row("FAILED", repr(error)[:200])
        print(f"{name:21} {row.outcome:9} {row.detail}", flush=True)
        failed |= row.outcome == "FAILED"
    return failed


if __name__ == "__main__":
    sys.exit(main())
