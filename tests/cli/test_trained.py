"""Healthy runs of small trained models, downloaded from Hugging Face."""

import shutil
import subprocess
import sys

from harness import IRLENS, ROOT


def test_trained_models_raise_no_alarm(tmp_path):
    script, folder = ROOT / "tests/trained/check_trained.py", tmp_path / "trained"
    command = [sys.executable, script, IRLENS, folder, "minilm", "minilm-quantised"]
    done = subprocess.run(command, capture_output=True, text=True)
    shutil.rmtree(folder, ignore_errors=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [line.split("|")[1:-1] for line in done.stdout.splitlines()[2:]]
    assert len(rows) == 6
    for _, _, values, not_ok, _, _ in rows:
        assert int(values) > 100 and not not_ok.strip(), done.stdout
