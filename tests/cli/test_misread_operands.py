"""Kernels that mistake axes, strides or a bias. PyTorch computes both the graph and the fault."""

import onnx
import pytest
import torch
from harness import irlens
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

RANDOM = torch.Generator().manual_seed(0)
FILTERS, MIXER, GAIN = (
    torch.randn(shape, generator=RANDOM) for shape in ((6, 8, 3, 3, 3), (4, 8, 1, 1), (192,))
)


class Graph(nn.Module):
    def __init__(self, function, weight):
        super().__init__()
        self.function, self.weight = function, nn.Parameter(weight)

    def forward(self, x):
        return self.function(x, self.weight)


def report(folder, shape, weight, right, wrong):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(1))
    files = folder / "model.pt2", folder / "run.safetensors"
    torch.export.save(torch.export.export(Graph(right, weight), (x,)), files[0])
    for function, status in (right, 0), (wrong, 1):
        save_file({"x": x, "output": function(x, weight).contiguous()}, files[1])
        text = irlens("check", *files, status=status).stdout
    return text


def with_row(x, row):
    y = x.clone()
    y[:, torch.tensor([2])] = row
    return y


CASES = {
    "over the axes [0, 1, 2, 3]": (
        (1, 8, 6, 6),
        MIXER,
        lambda x, w: functional.conv2d(x - x.mean((2, 3), keepdim=True), w),
        lambda x, w: functional.conv2d(x - x.mean(), w),
    ),
    "read as if it were contiguous": (
        (2, 8, 7, 9),
        FILTERS,
        lambda x, w: functional.conv2d(x, w[:, :, 1]),
        lambda x, w: functional.conv2d(x, w.flatten()[9:441].view(6, 8, 3, 3)),
    ),
    "axes 1 and 3 are in each other's places": (
        (2, 5, 5, 192),
        GAIN,
        lambda x, w: ((x.transpose(1, 2) * w / 20) @ x.permute(0, 2, 3, 1)).tanh(),
        lambda x, w: ((x.transpose(1, 2) * w / 20) @ x.transpose(2, 3)).tanh(),
    ),
    "apart for 5 runs of 36 positions": (
        (1, 8, 5, 6, 6),
        GAIN[:8],
        lambda x, w: functional.group_norm(x, 2, w),
        lambda x, w: torch.stack([functional.group_norm(t, 2, w) for t in x.unbind(2)], 2),
    ),
    "index_put_ is left out": ((2, 7, 192), GAIN, with_row, lambda x, _: x.clone()),
    "pattern: operand. Every row has the same error, in 3 of its 4 columns": (
        (9, 8),
        MIXER.flatten(1),
        functional.linear,
        lambda x, w: functional.linear(x, w, torch.tensor([3e12, 0, -7, 5e3])),
    ),
    "pattern: run. Other weights would give the capture. So would a factor": (
        (64, 8),
        MIXER.flatten(1),
        lambda x, w: functional.linear(x.tanh(), w),
        lambda x, w: functional.linear(x.tanh() * torch.linspace(0.9, 1.1, 8), w),
    ),
}


@pytest.mark.parametrize("words", CASES)
def test_the_mistake_is_named(tmp_path, words):
    assert words in report(tmp_path, *CASES[words])


@pytest.mark.parametrize("width", [180, 212, 244])
def test_a_slight_fault_of_all_rows_is_not_sought_in_only_those_that_fail(tmp_path, width):
    row, rows = f"float16[{width}]", f"float16[41,{width}]"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 20]> norm ({rows} x, {row} w, {row} b) => ({rows} y)'
        "{ y = LayerNormalization(x, w, b) }"
    )
    onnx.save(model, tmp_path / "model.onnx")
    x = torch.randn(41, width, generator=torch.Generator().manual_seed(1)).half().float()
    w, b = torch.linspace(0.8, 1.2, width).half(), torch.linspace(-0.2, 0.2, width).half()
    y = (x - x.mean(-1, keepdim=True)) * (x.var(-1, keepdim=True) + 1e-5).rsqrt() * w + b
    save_file({"x": x.half(), "w": w, "b": b, "y": y.half()}, tmp_path / "run.safetensors")
    text = irlens("check", tmp_path / "model.onnx", tmp_path / "run.safetensors", status=1).stdout
    assert "divided by n - 1" in text and "only in the rows" not in text


def test_one_spoilt_element_of_an_exact_node_is_no_narrower_dtype(tmp_path):
    def spoilt(x, _):
        y = -x
        y[x.argmax()] *= 1.001
        return y

    assert report(tmp_path, (200,), GAIN, lambda x, _: -x, spoilt).startswith("wrong")
