"""Remakes docs/report.png, the README's picture of the example's report."""

import tempfile
from pathlib import Path

from browser import Browser
from graphs import EXAMPLE, EXAMPLE_CAPTURE
from harness import ROOT, irlens

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    page = folder / "report.html"
    operands = EXAMPLE.relative_to(ROOT), EXAMPLE_CAPTURE.relative_to(ROOT)
    irlens("check", *operands, "--format=html", "-o", page, status=1, cwd=ROOT)
    with Browser(folder / "profile") as browser:
        browser.open(page, width=1100, height=980)
        browser.screenshot(ROOT / "docs/report.png")
