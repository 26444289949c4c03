#!/usr/bin/env python3
"""Check healthy runs of trained models, and print the verdicts as a Markdown table.

FOLDER keeps the exports and captures (30 GB for all), so a second run only checks again. It also
gets each full report. The exit code is 1 if any verdict is not accounted for.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from captures import Case, cases
from zoo import MODELS

Value = dict[str, Any]

# GPT-2's GELU cubes activations of up to 63, and f16 cannot hold the cube of anything above 40.3.
TRUE_OVERFLOWS = {
    ("gpt-2", form, f"model.transformer.h.{layer}.mlp.act.pow")
    for form in ("pt2-f16", "onnx-f16")
    for layer in (2, 11)
}


def check(irlens: Path, case: Case) -> list[Value]:
    command = [str(irlens), "check", str(case.model), str(case.capture), "--format=json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode not in (0, 1, 3):
        sys.exit(f"irlens could not check {case.folder}")
    (case.folder / "report.json").write_bytes(done.stdout)
    report = json.loads(done.stdout)
    if report["unmatched"] or report["uncovered"]:
        sys.exit(f"the capture in {case.folder} does not match its model")
    return report["values"]


def accounted_for(name: str, case: Case, value: Value) -> bool:
    if value["verdict"] == "overflow":
        return (name, case.form, value["label"]) in TRUE_OVERFLOWS
    if value["verdict"] == "unchecked":
        return "random" in value["reason"]
    return value["verdict"] in ("ok", "inherited")


def summary(values: list[Value]) -> list[str]:
    counts = Counter(value["verdict"] for value in values if value["verdict"] != "ok")
    healthy = [value for value in values if value["verdict"] == "ok"]
    highest = max(healthy, key=lambda value: value["score"] or 0)
    return [
        f"{len(values):,}",
        ", ".join(f"{count} {verdict}" for verdict, count in counts.items()),
        f"{highest['score']:.1f}",
        f"`{highest['op']}`",
    ]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("irlens", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", metavar="model", help=", ".join(MODELS))
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(MODELS):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")

    print_row("model", "form", "values", "not ok", "highest healthy score", "at")
    print_row("---", "---", "---:", "---", "---:", "---")
    surprises = 0
    for name in arguments.models or MODELS:
        for case in cases(name, arguments.folder):
            values = check(arguments.irlens.resolve(), case)
            print_row(name, case.form, *summary(values))
            surprises += sum(not accounted_for(name, case, value) for value in values)
    return int(surprises > 0)


if __name__ == "__main__":
    sys.exit(main())
