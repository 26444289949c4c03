"""`irlens capture` hands over to the Python package's command."""

import shutil
import subprocess

import numpy as np
from graphs import write_graph
from harness import IRLENS, irlens, refusal
from safetensors.numpy import load_file


def test_the_arguments_and_the_exit_code_pass_untouched(tmp_path):
    program = tmp_path / "irlens-capture"
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$IRLENS" "$@"\nexit 3\n')
    program.chmod(0o755)
    arguments = ["--help", "a b", "", "--device=tpu", "*"]
    done = irlens("capture", *arguments, status=3, env={"PATH": str(tmp_path)})
    assert done.stdout.splitlines() == [str(IRLENS), *arguments]


def test_the_command_beside_the_program_goes_before_the_one_on_path(tmp_path):
    for place in "beside", "on-path":
        (tmp_path / place).mkdir()
        (tmp_path / place / "irlens-capture").write_text(f"#!/bin/sh\necho {place}\n")
        (tmp_path / place / "irlens-capture").chmod(0o755)
    (tmp_path / "link").symlink_to(shutil.copy(IRLENS, tmp_path / "beside"))
    path = {"PATH": str(tmp_path / "on-path")}
    assert subprocess.check_output([tmp_path / "link", "capture"], env=path) == b"beside\n"


def test_without_the_package_it_says_how_to_install_it(tmp_path):
    assert "pip install '.[torch]'" in refusal("capture", env={"PATH": str(tmp_path)})


def test_run_can_write_just_the_inputs_of_a_graph_that_it_cannot_compute(tmp_path):
    model = write_graph(tmp_path, "input %x: f16[3]  %y: f16[3] = my.Unknown(%x)  output %y")
    np.save(tmp_path / "x.npy", np.arange(3))
    out = tmp_path / "out.safetensors"
    irlens("run", model, "--inputs", tmp_path / "x.npy", "--inputs-only", "-o", out)
    [(name, x)] = load_file(out).items()
    assert (name, x.dtype, x.tolist()) == ("x", np.float16, [0, 1, 2])
