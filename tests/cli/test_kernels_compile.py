"""The primitives stay within what nvcc can compile for a device. Nothing is run on one."""

import re
import shutil
import subprocess

import pytest
from harness import ROOT


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_nvcc_compiles_every_primitive(tmp_path):
    source, ptx = ROOT / "runtime/kernels/kernels.cu", tmp_path / "kernels.ptx"
    flags = ["-arch=sm_75", "--Werror=all-warnings", "--ptx"]
    subprocess.run(["nvcc", *flags, f"-I{ROOT}", source, "-o", ptx], check=True)
    bodies = re.findall(
        r"void kernel_(\w+)\(", "".join(h.read_text() for h in source.parent.glob("*.h"))
    )
    assert sorted(re.findall(r"\.entry irlens_(\w+)", ptx.read_text())) == sorted(bodies) != []
