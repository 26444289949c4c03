#!/usr/bin/env python3
"""List the misses of `irlens check` on a corpus, and its totals: score.py IRLENS DIR [FLAG...]."""

from __future__ import annotations

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FINDINGS = ("wrong", "imprecise", "overflow")
Json = dict[str, Any]


def captured_names(path: Path) -> set[str]:
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    return header.keys() - {"__metadata__"}


def grade(
    case: Json, status: int, values: list[Json], captured: set[str]
) -> Iterator[tuple[str, bool]]:
    """Yield each measure that applies to the case, and whether the report meets it."""
    found = [v for v in values if v["verdict"] in FINDINGS]
    fault = case["fault"]
    if not fault:  # every captured value but the one graph input must have been judged
        yield (
            "healthy",
            status == 0
            and len(captured - {v["name"] for v in values if v["verdict"] == "ok"}) <= 1,
        )
    elif case["density"] == "layers":  # each span holds the fault, and stops at the captured values
        yield (
            "sparse",
            status == 1
            and bool(found)
            and all(
                fault["value"] in v["span"] and captured & set(v["span"]) == {v["name"]}
                for v in found
            ),
        )
    else:
        yield "blamed", status == 1 and [v["name"] for v in found] == [fault["value"]]
        cause = next((v.get("cause") for v in found if v["name"] == fault["value"]), None)
        yield "explained", cause is not None and cause["class"] == fault["cause"]
        yield "not-misled", not cause or cause["class"] == fault["cause"]


def score(irlens: str, root: Path, flags: list[str]) -> dict[str, tuple[int, int]]:
    met: Counter[str] = Counter()
    tried: Counter[str] = Counter()
    for case in json.loads((root / "cases.json").read_text()):
        capture = root / case["capture"]
        run = subprocess.run(
            [irlens, "check", root / case["model"], capture, "--format", "json", *flags],
            capture_output=True,
            text=True,
            check=False,
        )
        values = json.loads(run.stdout)["values"] if run.returncode in (0, 1, 3) else []
        for measure, ok in grade(case, run.returncode, values, captured_names(capture)):
            tried[measure] += 1
            met[measure] += ok
            if not ok:
                seen = [
                    f"{v['name']}:{v['verdict']}"
                    for v in values
                    if v["verdict"] not in ("ok", "inherited")
                ]
                print(
                    f"miss {measure}: {case['name']} wants {case['fault']}; exit {run.returncode}",
                    *seen[:4],
                    run.stderr.strip()[:120],
                )
    return {measure: (met[measure], tried[measure]) for measure in tried}


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    totals = score(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
    print(", ".join(f"{measure} {met}/{tried}" for measure, (met, tried) in totals.items()))
