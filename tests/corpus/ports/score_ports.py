#!/usr/bin/env python3
"""Score `irlens check`, with no map, on what make_ports.py wrote: score_ports.py IRLENS DIR [GLOB].

A healthy port must give exit 0. A faulty one must give exit 1, with findings only at keys where
one is right. If the capture tells which rank is at fault, the first finding must name it.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

FINDINGS = ("wrong", "imprecise", "overflow")
TIME_LIMIT = 120  # seconds; a check that hangs is a miss, and the rest are still scored
Json = dict[str, Any]


def check(irlens: str | Path, root: Path, case: Json) -> tuple[int | None, list[str]]:
    """The exit code, which is None after the time limit, and the findings' keys."""
    files = root / case["model"], root / case["capture"], "--inputs", root / case["inputs"]
    try:
        run = subprocess.run(
            [irlens, "check", *files, "--format", "json"], capture_output=True, timeout=TIME_LIMIT
        )
    except subprocess.TimeoutExpired:
        return None, []
    values = json.loads(run.stdout)["values"] if run.returncode in (0, 1, 3) and run.stdout else []
    return run.returncode, [v.get("key", v["name"]) for v in values if v["verdict"] in FINDINGS]


def is_right(case: Json, status: int | None, blamed: list[str]) -> bool:
    if case["fault"] == "healthy":
        return status == 0
    right = {*case["keys"], *(re.sub(r"^rank\d+/", "", key) for key in case["keys"])}
    if status != 1 or not blamed or not right.issuperset(blamed):
        return False
    return case["rank"] is None or blamed[0].startswith(f"rank{case['rank']}/")


def describe(case: Json, status: int | None, blamed: list[str]) -> str:
    def some(keys: list[str]) -> str:
        return " ".join(keys[:4]) + (f" and {len(keys) - 4} more" if len(keys) > 4 else "")

    line = f"miss {case['capture']}: exit {status}, blamed {some(blamed) or 'nothing'}"
    if case["fault"] != "healthy":
        line += f"; right are {some(case['keys'])}"
    return line if case.get("rank") is None else f"{line}; on rank {case['rank']}"


def main(irlens: str, folder: str, glob: str = "*") -> None:
    root = Path(folder)
    cases = [
        c for c in json.loads((root / "cases.json").read_text()) if fnmatchcase(c["capture"], glob)
    ]
    if not cases:
        sys.exit(f"no case matches {glob}")
    marks: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        result = check(irlens, root, case)
        right = is_right(case, *result)
        if not right:
            print(describe(case, *result), flush=True)
        for heading in ("family", "style", "fault"):
            marks[heading][case[heading]].append(right)
        marks["total"]["healthy" if case["fault"] == "healthy" else "faulty"].append(right)
    for heading, groups in marks.items():
        print(f"{heading}:", ", ".join(f"{name} {sum(m)}/{len(m)}" for name, m in groups.items()))


if __name__ == "__main__":
    if not 3 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
