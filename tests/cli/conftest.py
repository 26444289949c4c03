import pytest
import torch
from onnx_operands import reseed


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    reseed()
    torch.manual_seed(0)
