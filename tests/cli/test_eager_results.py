"""Whatever an eager model returns is held against what its export does."""

import pytest
import torch
from harness import irlens
from torch import nn
from torch.utils import _pytree as pytree

import irlens as package

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "error::irlens.CaptureWarning")
X = torch.linspace(-2, 2, 24).reshape(6, 4)


class Box:
    def __init__(self, y):
        self.y = y


pytree.register_pytree_node(Box, lambda box: ([box.y], None), lambda parts, _: Box(*parts))


class Counting(nn.Module):
    """It writes to a buffer, and returns what `finish` makes of its last module's result."""

    def __init__(self, finish):
        super().__init__()
        self.act, self.finish = nn.Tanh(), finish
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        self.calls.add_(1)
        return self.finish(self.act(x))


def exported(finish, folder):
    sizes = [{0: torch.export.Dim.DYNAMIC}]
    program = torch.export.export(Counting(finish), (X,), dynamic_shapes=sizes)
    torch.export.save(program, folder / "m.pt2")
    return folder / "m.pt2"


def captured(finish, folder):
    model = Counting(finish)
    with package.capture(model, folder / "run"):
        model(X)
    return folder / "run"


@pytest.mark.parametrize(
    "finish, status",
    [
        (lambda y: y, 0),
        (lambda y: (y, 3, None, True), 0),
        (Box, 0),
        (lambda y: Box(y * 1.01), 1),
        (lambda y: y[None], 1),
    ],
)
def test_a_tensor_is_judged_however_it_is_returned(plain_export, finish, status, tmp_path):
    irlens("check", plain_export, captured(finish, tmp_path), status=status)


@pytest.fixture(scope="module")
def plain_export(tmp_path_factory):
    return exported(lambda y: y, tmp_path_factory.mktemp("export"))


def test_a_write_is_no_result_in_ir_text_either(plain_export, tmp_path):
    irlens("dump", plain_export, "-o", tmp_path / "m.irl")
    irlens("check", tmp_path / "m.irl", captured(lambda y: y, tmp_path), status=0)


def test_a_plain_number_is_judged(tmp_path):
    def with_numbers(times):
        return lambda y: {"rows": times * y.shape[0], "y": y, "peak": y.max().item()}

    model = exported(with_numbers(2), tmp_path)
    irlens("check", model, captured(with_numbers(2), tmp_path), status=0)
    irlens("check", model, captured(with_numbers(3), tmp_path), status=1)
