import os
import signal

import pytest
import torch
from harness import IRLENS, ROOT
from onnx_operands import reseed

# The package runs the program, and some tests run the package in a process of its own.
os.environ.update(IRLENS=str(IRLENS), PYTHONPATH=str(ROOT / "python"))

# A shell's background job ignores Ctrl-C, and so would each program that a test sends one to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    reseed()
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """A folder with the files of samples.py. Copy it to change them."""
    from samples import write_samples  # slow, and most tests do without

    return write_samples(tmp_path_factory.mktemp("samples"))
