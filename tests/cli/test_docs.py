"""What the docs show is what happens."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from doc_pages import (
    FENCED,
    PAGES,
    anchors,
    code_blocks,
    commands,
    links,
    prose,
    section,
    table_rows,
    text_of,
)
from doc_stand_ins import write_stand_ins
from harness import IRLENS, ROOT, irlens
from operators_page import operators_page
from rewrites import REWRITES, build

from irlens import cli as capture

# How the lines that are not run here start, and why. Any other line is run.
NOT_RUN = {
    "pip install ": "tests/install/try_install.py installs, in an environment of its own",
    "./build.sh": ".ci/run builds",
    "export ": "it only says where a build is",
    "cmake --install ": "test_library_install.py installs",
    "cc examples/c/": "test_library_install.py compiles the examples",
    "./check ": "and runs them",
    "IRLENS_TEST_DEVICE=": "it runs the tests",
    "LD_LIBRARY_PATH=build/tests/fake-cuda ": "test_cuda.py does, where the build has CUDA",
    "python3 gpu-kit/": ".ci/run rehearses the kit",
    ".env/bin/python tests/": "a measurement takes minutes",
    "tests/fuzz/run": "so does fuzzing",
    "polygraphy run ": "test_python_recipes.py runs it, but for TensorRT, which needs a GPU",
    "git ": "test_review.py runs it in a repository",
}


@cache
def flags_of(command):
    if command == "capture":
        return set(re.findall(r"^  (-[\w-]+)", capture.make_parser().format_help(), re.M)) - {"-h"}
    return set(re.findall(r"^  (-[\w-]+)", irlens(command, "--help").stdout, re.M)) - {"--help"}


@cache
def command_names():
    return re.findall(r"^  (\w+) ", irlens("--help").stdout, re.M)


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    root = tmp_path_factory.mktemp("stand-ins")
    for name in ("work", "bin"):
        (root / name).mkdir()
    write_stand_ins(root / "work")
    (root / "bin/irlens").symlink_to(IRLENS)
    return root


@pytest.fixture
def reader(stand_ins, tmp_path, monkeypatch):
    """A folder of stand-ins to work in, with irlens installed."""
    shutil.copytree(stand_ins, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{Path(sys.executable).parent}", prepend=":")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # the pages show a run on the CPU


def run(line, shown):
    done = subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True, text=True)
    if shown is None:
        status = 1 if "# exit 1" in line else 0
        assert done.returncode == status, f"{line}\n{done.stdout}{done.stderr}"
        assert "Sanitizer" not in done.stderr and "runtime error:" not in done.stderr, line
    else:
        assert (done.stdout, done.stderr) == (shown, ""), line


def run_capture(arguments):
    """In this process, which has imported PyTorch already."""
    parsed = capture.make_parser().parse_args(arguments)
    if parsed.pipeline:  # that needs the network, so its flags are only parsed
        arguments = ["model.pt2", "-o", str(parsed.output)]
    assert capture.main(arguments) == 0, arguments


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))])
def test_the_commands_run_and_print_what_is_shown(page, reader):
    for line, shown in commands(page):
        words = shlex.split(line, comments=True)
        if line.startswith(tuple(NOT_RUN)):
            assert shown is None, f"nothing compares the output of {line}"
            sources = [word for word in words if re.match(r"(examples|tests)/", word)]
            assert all((ROOT / source).exists() for source in sources), line
        elif words[0] == "cd":
            os.chdir(words[1])
        elif words[:2] == ["irlens", "capture"]:
            assert shown is None, f"nothing compares the output of {line}"
            run_capture(words[2:])
        else:
            run(line, shown)


@pytest.mark.parametrize("page", PAGES)
def test_no_command_stands_where_it_would_not_be_run(page):
    others = [code for kind, code in FENCED.findall(text_of(page)) if kind not in ("sh", "yaml")]
    unrun = [*others, *re.findall(r"^    .*\n", prose(page), re.M)]
    outputs = [shown for _, shown in commands(page)]
    start = re.compile(rf"^\W*(\S*/)?irlens ({'|'.join(command_names())}) ", re.M)
    assert [code for code in unrun if start.search(code) and code not in outputs] == []


@pytest.mark.parametrize("page", PAGES)
def test_commands_within_sentences_and_workflows_exist(page):
    mentions = re.findall(r"`irlens ([a-z]+)([^`]*)`", prose(page))
    mentions += re.findall(r"^ *irlens ([a-z]+)(.*)", "".join(code_blocks(page, "yaml")), re.M)
    for command, rest in mentions:
        assert command in command_names()
        assert flags_in(rest) <= flags_of(command) | {"--help"}, f"irlens {command}{rest}"


@pytest.mark.parametrize("page", PAGES)
def test_the_tables_of_flags_name_real_ones(page):
    tables = "".join(re.findall(r"^\| flag \|.*\n(?:\|.*\n)+", prose(page), re.M))
    named = flags_in("".join(row[0] for row in table_rows(tables)))
    assert named <= set().union(*map(flags_of, command_names()))


def shared_flags(command):
    for flags, *others in table_rows(section("docs/commands.md", "Shared flags")):
        takers = others[0] if len(others) == 2 else "all but"
        if command != "capture" and (f"`{command}`" in takers) != ("all but" in takers):
            yield from flags_in(flags)


def test_the_reference_gives_each_command_just_the_flags_that_it_has():
    assert len(command_names()) > 10
    for command in command_names():
        rows = table_rows(section("docs/commands.md", command))
        own = flags_in("".join(row[0] for row in rows))
        assert own | set(shared_flags(command)) == flags_of(command), command


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {path for path, _ in links("README.md")} == {"README.md"}


def test_the_architecture_names_the_folders_that_there_are():
    page = text_of("docs/architecture.md")
    named = re.findall(r"`((?:ir|runtime|passes|report|api|cli|python|tests)/[\w/.]*)`", page)
    assert [path for path in named if not (ROOT / path).exists()] == []
    folders = {path.parent for path in ROOT.glob("*/*/*.c") if path.parts[-3] in ("ir", "runtime")}
    assert len(folders) > 10 and folders <= {ROOT / path for path in named}


def test_each_folder_includes_only_those_above_it():
    rows = table_rows(text_of("docs/architecture.md").split("\n## ")[0])
    levels = {Path(p): i for i, row in enumerate(rows) for p in re.findall(r"`(.+?)`", row[0])}

    def level(path):
        return next((levels[part] for part in (path, *path.parents) if part in levels), len(rows))

    tops = {path.parts[0] for path in levels}
    includes = [
        (source.relative_to(ROOT), Path(header))
        for top in tops
        for source in (ROOT / top).rglob("*.[ch]")
        for header in re.findall(r'#include "(\w+/.*)"', source.read_text())
    ]
    assert len(includes) > 500
    assert [(source, header) for source, header in includes if level(header) > level(source)] == []


def test_the_walkthrough_quotes_its_engine():
    (line,) = code_blocks("docs/walkthrough.md", "python")
    assert line in text_of("examples/walkthrough/engine.py")


def test_the_ir_sample_is_as_irlens_prints_it(tmp_path):
    sample = code_blocks("docs/ir-text.md", "text")[0]
    (tmp_path / "sample.irl").write_text(sample)
    assert irlens("dump", tmp_path / "sample.irl").stdout == sample


def test_the_list_of_operators_is_the_programs():
    assert (ROOT / "docs/operators.md").read_text() == operators_page(str(IRLENS))


def test_the_sample_of_a_bad_rewrite_is_as_irlens_prints_it(tmp_path):
    case = REWRITES["gemm loses alpha"]
    a, b = (
        build(tmp_path / name, case.signature, body, case.weights)
        for name, body in [("a.onnx", case.before), ("b.onnx", case.bad)]
    )
    report = irlens("diff", a, b, "--numeric", status=1).stdout
    assert report.startswith(code_blocks("docs/equivalence.md", "text")[0])
