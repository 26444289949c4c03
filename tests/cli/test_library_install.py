"""Programs from outside are built against the installed library, after it has been moved."""

import os
import re
import shutil
import subprocess

import pytest
from graphs import EXAMPLE, EXAMPLE_CAPTURE
from harness import IRLENS, ROOT, irlens

pytestmark = pytest.mark.long

STRICT = "-Wall -Wextra -Wpedantic -Werror"


def shell(script, status=0, **options):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    first = tmp_path_factory.mktemp("prefix") / "first"
    subprocess.run(["cmake", "--install", IRLENS.parent, "--prefix", first], check=True)
    return first.rename(first.with_name("moved"))


@pytest.fixture
def sources(tmp_path):
    return shutil.copytree(ROOT / "examples/c", tmp_path / "sources")


def library_in(prefix):
    return next(prefix.rglob("libirlens.so"))


def assert_examples_work(prefix, sources, **options):
    expected = irlens("check", EXAMPLE, EXAMPLE_CAPTURE, "--device=cpu", status=1).stdout
    assert shell(f"./check '{EXAMPLE}' '{EXAMPLE_CAPTURE}'", 1, cwd=sources, **options) == expected
    judge = f"./record run; '{prefix}/bin/irlens' check model.irl run"
    report = shell(judge, 1, cwd=sources, **options)
    assert report.startswith("wrong  %y = onnx.Tanh") and "cause: overflow" in report
    assert report.endswith("2 values: 1 ok, 1 wrong\n")


def test_a_c_program_builds_with_pkg_config(prefix, sources):
    folder = library_in(prefix).parent
    paths = {"PKG_CONFIG_PATH": f"{folder}/pkgconfig", "LD_LIBRARY_PATH": str(folder)}
    for name in "check", "record":
        build = f"cc -std=c99 {STRICT} {name}.c $(pkg-config --cflags --libs irlens) -lm -o {name}"
        shell(build, cwd=sources, env=os.environ | paths)
    assert_examples_work(prefix, sources, env=os.environ | paths)


def test_a_cpp_program_builds_with_find_package(prefix, sources):
    for source in list(sources.glob("*.c")):
        source.rename(source.with_suffix(".cpp"))
    project = sources / "CMakeLists.txt"
    text = project.read_text()
    project.write_text(text.replace("LANGUAGES C", "LANGUAGES CXX").replace(".c)", ".cpp)"))
    configure = f"cmake . -DCMAKE_PREFIX_PATH='{prefix}' -DCMAKE_CXX_FLAGS='-std=c++11 {STRICT}'"
    shell(f"{configure}; cmake --build .", cwd=sources)
    assert_examples_work(prefix, sources)


def test_the_library_exports_the_header_and_nothing_else(prefix):
    declared = re.findall(r"(irlens_\w+)\(", (prefix / "include/irlens.h").read_text())
    symbols = shell(f"nm -D --defined-only '{library_in(prefix)}'")
    exported = {line.split()[-1].split("@")[0] for line in symbols.splitlines()}
    assert exported == {*declared, "IRLENS_1", "IRLENS_1.1"}
    manual = (ROOT / "docs/reference/library.md").read_text()
    assert [name for name in declared if f"`{name}" not in manual] == []


def test_the_library_cannot_print_exit_or_read_the_environment(prefix):
    symbols = shell(f"nm -D --undefined-only '{library_in(prefix)}'")
    needed = {line.split()[-1].split("@")[0] for line in symbols.splitlines()}
    barred = "stdout stderr printf puts perror exit getenv setenv isatty signal sigaction"
    assert "malloc" in needed and not needed & set(barred.split())


def test_the_library_has_its_soname_and_the_program_does_without_it(prefix):
    library = shell(f"readelf -d '{library_in(prefix)}'")
    program = shell(f"readelf -d '{prefix}/bin/irlens'")
    assert "[libirlens.so.1]" in library and "libirlens" not in program
