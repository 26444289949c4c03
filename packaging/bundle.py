"""Puts a wheel's libraries and their licences into it: bundle.py WHEEL OUTPUT_FOLDER."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def run(tool: str, *arguments: str | Path) -> None:
    done = subprocess.run([sys.executable, "-m", tool, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{tool} failed:\n{done.stdout}{done.stderr}")


def copy_licences(package: str, folder: Path) -> None:
    """Debian keeps a notice for each package, which may refer to texts that many share."""
    notice = Path("/usr/share/doc", package, "copyright")
    if not notice.is_file():
        sys.exit(f"The wheel would carry {package} without its licence: there is no {notice}")
    folder.mkdir()
    shutil.copy(notice, folder)
    for shared in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text("utf-8")):
        if Path(shared).is_file():
            shutil.copy(shared, folder)


def add_licences(tree: Path) -> None:
    [info] = tree.glob("*.dist-info")
    libraries = list(tree.glob("*.data/data/lib/irlens/*.so*"))
    bill = info / "sboms/auditwheel.cdx.json"
    # The first component is the wheel, and then there is one for each library of known origin.
    origins = json.loads(bill.read_text())["components"][1:] if bill.exists() else []
    if len(origins) != len(libraries):
        names = " ".join(sorted(library.name for library in libraries))
        sys.exit(f"Not all of these come from a system package, so a licence is unknown: {names}")
    for package in {origin["name"].partition(":")[0] for origin in origins}:
        copy_licences(package, info / "licenses" / package)


def bundle(wheel: Path, output: Path) -> None:
    version = wheel.name.split("-")[1]
    # This follows the package's name, and makes the environment's lib/irlens.
    beside_program = f"--lib-sdir=-{version}.data/data/lib/irlens"
    with tempfile.TemporaryDirectory() as scratch:
        run("auditwheel", "repair", wheel, beside_program, "-z0", "--wheel-dir", scratch)
        [repaired] = Path(scratch).glob("*.whl")
        run("wheel", "unpack", repaired, "--dest", scratch)
        repaired.unlink()
        tree = Path(scratch, f"irlens-{version}")
        add_licences(tree)
        run("wheel", "pack", tree, "--dest-dir", scratch)
        [whole] = Path(scratch).glob("*.whl")
        print(shutil.move(whole, output / whole.name))


if __name__ == "__main__":
    bundle(*map(Path, sys.argv[1:]))
