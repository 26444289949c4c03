"""What the docs show is what happens."""

import re

from graphs import EXAMPLE, EXAMPLE_CAPTURE
from harness import IRLENS, ROOT, irlens
from operators_page import operators_page
from rewrites import REWRITES, build


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme_shows_the_examples_report():
    files = [path.relative_to(ROOT) for path in (EXAMPLE, EXAMPLE_CAPTURE)]
    report = irlens("check", *files, "--device", "cpu", status=1, cwd=ROOT).stdout
    assert report in code_blocks("README.md", "text")


def test_the_ir_sample_is_as_irlens_prints_it(tmp_path):
    sample = code_blocks("docs/ir-text.md", "text")[0]
    (tmp_path / "sample.irl").write_text(sample)
    assert irlens("dump", tmp_path / "sample.irl").stdout == sample


def test_every_flag_is_documented():
    page = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    commands = re.findall(r"^  (\w+) ", irlens("--help").stdout, re.MULTILINE)
    helps = "".join(
        irlens(command, "--help").stdout for command in commands if command != "capture"
    )
    flags = set(re.findall(r"^  (-[\w-]+)", helps, re.MULTILINE)) - {"--help"}
    assert len(flags) > 10 and {flag for flag in flags if f"`{flag}" not in page} == set()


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
