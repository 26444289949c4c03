"""The installed man page and completions, and a build that lacks packages."""

import os
import pty
import re
import select
import subprocess
import sys

import pytest
from harness import IRLENS, ROOT, irlens

pytestmark = pytest.mark.long

# What is typed after `irlens`, and what Tab makes of its last word.
COMPLETIONS = {
    "ext": "extract",
    "--vers": "--version",
    "list dev": "devices",
    "check mod": "model.onnx",
    "check --prec": "--precision",
    "check --precision tf": "tf32",
    "check --format=ju": "--format=junit",
    "check --drift mod": "model.onnx",
    "check model.onnx --inputs inp": "inputs.npz",
    "check --threads mod": "mod",
    "check --device cu": "cuda",
    "dump --format j": "json",
    "dump --prec": "--prec",
    "opt --passes dc": "dce",
    "compare --rtol 1 --fail": "--fail-fast",
    "capture --pipel": "--pipeline",
    "capture mod": "model.onnx",
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    install = ["cmake", "--install", IRLENS.parent, "--component", "program", "--prefix", prefix]
    subprocess.run(install, check=True)
    capture = prefix / "bin/irlens-capture"
    capture.write_text(f'#!/bin/sh\nPYTHONPATH={ROOT}/python exec {sys.executable} -m irlens "$@"')
    capture.chmod(0o755)
    for name in "model.onnx", "inputs.npz":
        (prefix / name).touch()
    return prefix


def as_a_user(prefix):
    path = f"{prefix}/bin:{os.environ['PATH']}"
    return {"cwd": prefix, "env": {"PATH": path, "HOME": str(prefix), "TERM": "vt100"}}


def press_tab(prefix, shell, setup):
    """Types each line in a terminal, presses Tab, and has the shell write the line down."""
    lines = [f"irlens {typed}\t\x01echo >>typed " for typed in COMPLETIONS]
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen(shell, **streams, **as_a_user(prefix), start_new_session=True) as process:
        try:
            for line in [f"{setup}; PS1=ready-'>'; : >typed", *lines]:
                os.write(keyboard, f"{line}\n".encode())
                screen = b""
                while not re.search(rb"\n.*ready->", screen):
                    assert select.select([keyboard], [], [], 60)[0], screen
                    screen += os.read(keyboard, 4096)
        finally:
            process.kill()
            os.close(terminal)
            os.close(keyboard)
    return [line.split()[-1].rstrip("=") for line in (prefix / "typed").read_text().splitlines()]


@pytest.mark.parametrize(
    "shell, setup",
    [
        ("bash --norc", "source share/bash-completion/completions/irlens"),
        ("zsh -f", "bindkey -e; fpath+=($PWD/share/zsh/*); autoload compinit; compinit -uD"),
    ],
    ids=["bash", "zsh"],
)
def test_tab_completes(prefix, shell, setup):
    completed = press_tab(prefix, shell.split(), setup)
    assert dict(zip(COMPLETIONS, completed, strict=True)) == COMPLETIONS


def test_fish_completes(prefix):
    script = """
        set -p fish_complete_path share/fish/vendor_completions.d
        for typed in $argv; echo (complete -C "irlens $typed" | cut -f 1); end"""
    fish = ["fish", "--no-config", "-c", script, "--", *COMPLETIONS]
    offers = subprocess.check_output(fish, text=True, **as_a_user(prefix)).splitlines()
    for (typed, wanted), offered in zip(COMPLETIONS.items(), offers, strict=True):
        last = typed.split()[-1]
        # fish also offers looser matches.
        assert ([word for word in offered.split() if word.startswith(last)] or [last]) == [wanted]


def test_the_man_page_has_all_that_the_help_has(prefix):
    groff = ["groff", "-man", "-Tascii", "-P-cbou", "-ww", prefix / "share/man/man1/irlens.1"]
    done = subprocess.run(groff, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    shared = done.stdout.split("\nSHARED FLAGS")[1].split("\nENVIRONMENT")[0]
    sections = {part.split()[0]: part for part in re.split(r"\n   irlens ", done.stdout)}
    commands = set(re.findall(r"^  (\w+) ", irlens("--help").stdout, re.MULTILINE))
    assert len(commands) > 10 and commands <= sections.keys()
    for command in commands - {"capture"}:
        page = " ".join((sections[command] + shared).split())
        for line in irlens(command, "--help").stdout.splitlines()[1:]:
            assert " ".join(line.split()) in page


def test_a_build_names_every_package_that_is_missing(tmp_path):
    for name in "libprotobuf-c", "zlib", "libxxhash":
        (tmp_path / f"{name}.pc").write_text(f"Name: {name}\nDescription: -\nVersion: 1\n")
    only_those = {"PATH": os.environ["PATH"], "PKG_CONFIG_LIBDIR": str(tmp_path)}
    configure = ["cmake", "-S", ROOT, "-B", tmp_path / "build"]
    done = subprocess.run(configure, env=only_those, capture_output=True, text=True)
    assert done.returncode != 0
    assert "missing: libcjson libpng\n" in done.stderr
    assert "apt-get install libcjson-dev libpng-dev\n" in done.stderr
