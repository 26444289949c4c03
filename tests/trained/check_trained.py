#!/usr/bin/env python3
"""Check healthy runs of trained models, and print the verdicts as a Markdown table.

FOLDER keeps the exports and captures (40 GB for all), so a second run only checks again. It also
gets each full report. A second table holds the tail of the scores against the model of noise. The
exit code is 1 if any verdict is not accounted for, if a healthy value scores over three quarters
of its threshold, or if the tail is heavier than the model allows.
"""

from __future__ import annotations

import argparse
import json
import math
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from captures import Case, cases
from zoo import MODELS, UNSEEN, ZOO

Value = dict[str, Any]
Report = dict[str, Any]

MARGIN = 0.75  # of its threshold, that a healthy value may score
MARKS = (3, 4, 5, 6)  # at which a report counts the tail

# GPT-2's GELU cubes activations of up to 63, and f16 cannot hold the cube of anything above 40.3.
TRUE_OVERFLOWS = {
    (name, form, f"model.transformer.h.{layer}.mlp.act.pow")
    for form in ("pt2-f16", "onnx-f16")
    for name, layer in (("gpt-2", 2), ("gpt-2", 11), ("distilgpt2", 1))
}
# Its logits reach 15,912, so a last bit of a 16-bit query or key can decide a whole row.
TOO_STEEP_FOR_16_BITS = "model.wav2vec2.encoder.layers.11.attention."


def check(irlens: Path, case: Case) -> Report:
    command = [str(irlens), "check", str(case.model), str(case.capture), "--format=json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode not in (0, 1, 3):
        sys.exit(f"irlens could not check {case.folder}")
    (case.folder / "report.json").write_bytes(done.stdout)
    report = json.loads(done.stdout)
    if report["unmatched"] or report["uncovered"]:
        sys.exit(f"the capture in {case.folder} does not match its model")
    return report


def accounted_for(name: str, case: Case, value: Value) -> bool:
    if value["verdict"] == "overflow":
        return (name, case.form, value["label"]) in TRUE_OVERFLOWS
    if value["verdict"] == "unchecked":
        is_steep = case.form.endswith("16") and value["label"].startswith(TOO_STEEP_FOR_16_BITS)
        return is_steep or "random" in value["reason"]
    if value["verdict"] == "ok":
        return not value["score"] or value["score"] <= MARGIN * value["threshold"]
    return value["verdict"] == "inherited"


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


def print_tails(tails: dict[str, Counter[str]]) -> bool:
    """Each count, and what normal noise would give. True if all are within the model's bound."""
    print_row("form", "elements", *(f"beyond {mark}" for mark in MARKS))
    print_row("---", *["---:"] * (1 + len(MARKS)))
    fits = True
    for form, tail in tails.items():
        cells = []
        for mark in MARKS:
            count, normal = tail[str(mark)], tail["elements"] * math.erfc(mark / math.sqrt(2))
            cells.append(f"{count:,} ({normal:,.{int(normal < 10)}f})")
            fits &= count <= math.ceil(2 * tail["elements"] * math.exp(-(mark**2) / 2))
        print_row(form, f"{tail['elements']:,}", *cells)
    return fits


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("irlens", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", metavar="model", help=", ".join(ZOO))
    parser.add_argument("--unseen", action="store_true", help=f"take {', '.join(UNSEEN)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(ZOO):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")

    print_row("model", "form", "values", "not ok", "highest healthy score", "at")
    print_row("---", "---", "---:", "---", "---:", "---")
    surprises = 0
    tails: dict[str, Counter[str]] = defaultdict(Counter)
    for name in arguments.models or (UNSEEN if arguments.unseen else MODELS):
        for case in cases(name, arguments.folder):
            report = check(arguments.irlens.resolve(), case)
            values, tail = report["values"], report["tail"]
            tails[case.form].update(tail["beyond"], elements=tail["elements"])
            print_row(name, case.form, *summary(values))
            surprises += sum(not accounted_for(name, case, value) for value in values)
    print()
    return int(not print_tails(tails) or surprises > 0)


if __name__ == "__main__":
    sys.exit(main())
