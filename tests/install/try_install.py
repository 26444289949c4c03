"""Installs a wheel or a git URL in a new environment, and uses it: try_install.py SOURCE."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/tanh-overflow"
# A manylinux wheel may count on these.
ON_EVERY_SYSTEM = {"libc", "libm", "libdl", "libpthread", "librt", "libz"}

WRITE_MODEL = """
import onnx
onnx.save(onnx.parser.parse_model('''
    <ir_version: 8, opset_import: ["": 17]>
    layer (float[32, 64] x, float[64, 48] w) => (float[32, 48] y) {
        product = MatMul(x, w)
        y = Softmax(product)
    }'''), "model.onnx")
"""


def run(folder: Path, *command: str | Path, status: int = 0) -> str:
    """The environment is not activated, and nothing is on PATH."""
    done = subprocess.run(command, cwd=folder, env={"PATH": ""}, capture_output=True, text=True)
    assert done.returncode == status, f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def install(source: str, home: Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", home], check=True)
    pip: list[str | Path] = [home / "bin/pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, source], check=True)
    subprocess.run([*pip, "irlens[onnxruntime]"], check=True)  # adds only the extra


def capture_and_check(home: Path) -> None:
    irlens, python = home / "bin/irlens", home / "bin/python"
    run(home, python, "-c", WRITE_MODEL)
    # The program must find the package, and then the package must find the program.
    run(home, irlens, "capture", "model.onnx", "-o", "first")
    run(home, home / "bin/irlens-capture", "model.onnx", "-o", "second")
    for capture in "first", "second":
        report = json.loads(run(home, irlens, "check", capture, "--format=json"))
        verdicts = {value["name"]: value["verdict"] for value in report["values"]}
        assert verdicts == {"product": "ok", "y": "ok"}, verdicts

    faulty = EXAMPLE / "model.pt2", EXAMPLE / "capture.safetensors"
    assert run(home, irlens, "check", *faulty, status=1).startswith("wrong  %h.1.act.tanh")
    ask_version = "import importlib.metadata as m; print('irlens', m.version('irlens'))"
    assert run(home, irlens, "--version") == run(home, python, "-c", ask_version)
    assert (home / "share/man/man1/irlens.1").is_file()


def check_libraries(home: Path) -> None:
    listing = subprocess.check_output(["ldd", home / "bin/irlens"], text=True)
    loaded = dict(re.findall(r"(\w+)\S* => (.+) \(0x", listing))
    carried = {name for name, path in loaded.items() if Path(path).resolve().is_relative_to(home)}
    assert carried and loaded.keys() - carried <= ON_EVERY_SYSTEM, listing
    notices = list(home.glob("lib/*/site-packages/irlens-*/licenses/*/copyright"))
    assert len(notices) == len(carried), (notices, carried)


def main(source: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "a new environment").resolve()
        install(source, home)
        capture_and_check(home)
        if source.endswith(".whl"):
            check_libraries(home)
    print(f"{source} installs, captures and checks")


if __name__ == "__main__":
    main(*sys.argv[1:])
