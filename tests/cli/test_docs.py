"""What the docs show is what happens."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from doc_pages import (
    FENCED,
    PAGES,
    SKILL,
    WORKFLOW,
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
from reference_pages import GENERATED
from rewrites import REWRITES, build
from test_bindings import LAST_TOKEN, MAP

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
# The pages also name these flags of CMake, git, Polygraphy and the tests' scripts.
OTHER_FLAGS = {
    *("--component", "--ext-diff", "--trt", "--trt-outputs", "--save-inputs", "--save-outputs"),
    *("--unseen", "--rehearse", "--layers", "--vocabulary", "--jobs", "--limit", "--help"),
    *("--load-outputs", "--onnxrt", "--onnx-outputs"),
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
    others = [code for kind, code in FENCED.findall(text_of(page)) if kind != "sh"]
    unrun = [*others, *re.findall(r"^    .*\n", prose(page), re.M)]
    outputs = [shown for _, shown in commands(page)]
    start = re.compile(rf"^\W*(\S*/)?irlens ({'|'.join(command_names())}) ", re.M)
    assert [code for code in unrun if start.search(code) and code not in outputs] == []


@pytest.mark.parametrize("page", [*PAGES, WORKFLOW])
def test_commands_within_sentences_and_workflows_exist(page):
    mentions = re.findall(r"`irlens ([a-z]+)([^`]*)`", prose(page))
    if page == WORKFLOW:
        mentions = re.findall(r"^ *irlens ([a-z]+)(.*)", text_of(page), re.M)
        assert mentions
    for command, rest in mentions:
        assert command in command_names()
        assert flags_in(rest) <= flags_of(command) | {"--help"}, f"irlens {command}{rest}"


@pytest.mark.parametrize("page", sorted(set(PAGES) - {"docs/reference/switching.md"}))
def test_flags_within_sentences_and_tables_exist(page):
    """test_switching.py reads the page that has other tools' flags beside ours."""
    named = flags_in(" ".join(re.findall(r"`(--[^`]*)`", prose(page))))
    assert named - OTHER_FLAGS <= set().union(*map(flags_of, command_names()))


def test_the_reference_gives_each_command_just_the_flags_that_it_has():
    def listed(heading):
        rows = table_rows(section("docs/reference/commands.md", heading))
        return flags_in("".join(row[0] for row in rows))

    assert len(command_names()) > 10
    for command in command_names():
        shared = set() if command == "capture" else listed("Shared flags") - {"--help"}
        assert listed(command) | shared == flags_of(command), command


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_code_names_only_pages_that_there_are():
    tops = ("ir", "runtime", "passes", "judge", "report", "api", "cli", "python", "examples")
    sources = (path for top in tops for path in (ROOT / top).rglob("*") if path.is_file())
    texts = (path.read_bytes() for path in sources if path.suffix != ".pyc")
    named = {page.decode() for text in texts for page in re.findall(rb"docs/[\w/-]+\.md", text)}
    assert named and named <= set(PAGES)


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {path for path, _ in links("README.md")} == {"README.md"}


def test_the_skill_file_is_one_page_that_can_be_copied_elsewhere():
    front = re.match(r"---\nname: (.*)\ndescription: ([^:\n]{1,1024})\n---\n", text_of(SKILL))
    assert front and front[1] == Path(SKILL).parent.name
    assert links(SKILL) == [] and len(text_of(SKILL).split()) < 800


def test_the_architecture_names_the_folders_that_there_are():
    page = text_of("docs/internals/architecture.md") + text_of("docs/internals/extending.md")
    named = re.findall(r"`((?:ir|runtime|passes|judge|report|api|cli|python|tests)/[\w/.]*)`", page)
    assert [path for path in named if not (ROOT / path).exists()] == []
    floors = ("ir", "runtime", "judge")
    folders = {path.parent for path in ROOT.glob("*/*/*.c") if path.parts[-3] in floors}
    assert len(folders) > 10 and folders <= {ROOT / path for path in named}


def test_each_folder_includes_only_those_above_it():
    rows = table_rows(text_of("docs/internals/architecture.md").split("\n## ")[0])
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


def test_no_two_headers_define_a_type_of_one_name():
    names = [
        name
        for top in ("ir", "runtime", "passes", "judge", "report", "api", "cli")
        for header in (ROOT / top).rglob("*.h")
        for name in re.findall(r"^typedef (?:struct|enum|union) (\w+) \{", header.read_text(), re.M)
    ]
    assert len(names) > 200
    assert sorted({name for name in names if names.count(name) > 1}) == []


def test_the_internals_quote_the_code():
    code = "".join(
        path.read_text()
        for top in ("ir", "runtime", "judge", "report", "api")
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".c", ".h", ".txt")
    )
    for page in ("docs/internals/architecture.md", "docs/internals/extending.md"):
        quoted = code_blocks(page, "c") + code_blocks(page, "schema")
        names = re.findall(r"`([a-z]+_[a-z_]+|[A-Z][a-z]+)`", prose(page))
        assert quoted and [text for text in quoted + names if text not in code] == []


def test_the_bindings_of_the_guide_are_those_that_are_tested():
    (shown,) = code_blocks("docs/guides/port.md", "map")
    assert set(shown.splitlines()) <= set((MAP + LAST_TOKEN).splitlines())


def test_the_tutorial_quotes_its_engine():
    (line,) = code_blocks("docs/tutorial.md", "python")
    assert line in text_of("examples/walkthrough/engine.py")


def test_the_ir_sample_is_as_irlens_prints_it(tmp_path):
    sample = code_blocks("docs/reference/ir-text.md", "text")[0]
    (tmp_path / "sample.irl").write_text(sample)
    assert irlens("dump", tmp_path / "sample.irl").stdout == sample


@pytest.mark.parametrize("page", GENERATED)
def test_the_generated_pages_are_current(page):
    assert text_of(page) == GENERATED[page](str(IRLENS)), "run tests/cli/reference_pages.py"


def test_the_budget_worked_by_hand_is_the_programs(tmp_path):
    rows = table_rows(section("docs/concepts.md", "A budget worked by hand"))[1:]
    stated = {name.strip(): number.strip() for name, _, number in rows}
    (tmp_path / "model.irl").write_text(code_blocks("docs/concepts.md", "text")[0])
    a, b, c = (np.float16([stated[name]]) for name in "abc")

    def assert_stated(name, *numbers):
        digits = len(stated[name].partition(".")[2])
        assert {f"{number:.{digits}f}" for number in numbers} == {stated[name]}, name

    p = a.item() * b.item()
    y = p + c.item()
    sigma = 2**-11 * math.sqrt((p**2 + y**2) / 3)
    for name, number in {"p": p, "y": y, "σ": sigma, "healthy y": (a * b + c).item()}.items():
        assert_stated(name, number)
    for engine, status in [("healthy", 0), ("faulty", 1)]:
        captured = np.float16([stated[f"{engine} y"]])
        np.savez(tmp_path / "run.npz", a=a, b=b, c=c, y=captured)
        check = ["check", "model.irl", "run.npz", "--format", "json"]
        (value,) = json.loads(irlens(*check, cwd=tmp_path, status=status).stdout)["values"]
        assert_stated(f"{engine} score", abs(captured.item() - y) / sigma, value["score"])
        assert_stated("resolution", 8 * sigma / y, value["resolution"])


def test_the_sample_of_a_bad_rewrite_is_as_irlens_prints_it(tmp_path):
    case = REWRITES["gemm loses alpha"]
    a, b = (
        build(tmp_path / name, case.signature, body, case.weights)
        for name, body in [("a.onnx", case.before), ("b.onnx", case.bad)]
    )
    report = irlens("diff", a, b, "--numeric", status=1).stdout
    assert report.startswith(code_blocks("docs/guides/compiler-pass.md", "text")[1])
