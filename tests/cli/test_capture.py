"""`irlens capture` hands over to the Python package's command."""

from harness import IRLENS, irlens, refusal


def test_the_arguments_and_the_exit_code_pass_untouched(tmp_path):
    program = tmp_path / "irlens-capture"
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$IRLENS" "$@"\nexit 3\n')
    program.chmod(0o755)
    arguments = ["--help", "a b", "", "--device=tpu", "*"]
    done = irlens("capture", *arguments, status=3, env={"PATH": str(tmp_path)})
    assert done.stdout.splitlines() == [str(IRLENS), *arguments]


def test_without_the_package_it_says_how_to_install_it(tmp_path):
    assert "pip install './python[torch]'" in refusal("capture", env={"PATH": str(tmp_path)})
