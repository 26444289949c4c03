"""The passes on FX graphs, against PyTorch's results."""

import math
import re
from collections import Counter

import numpy as np
import pytest
import torch
from graphs import write_graph, write_tensors
from harness import irlens
from safetensors.numpy import load_file
from torch import nn

FUSED = ("layer_norm", "rms_norm", "gelu", "scaled_dot_product_attention", "linear")


class WrittenOut(nn.Module):
    """Everything that a pass fuses, in simple operators."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.ConvTranspose1d(4, 6, 1, groups=2), nn.BatchNorm1d(6, eps=0.1)
        self.gain, self.bias = nn.Parameter(torch.randn(8)), nn.Parameter(torch.randn(8))
        self.weight = nn.Parameter(torch.randn(8, 8))
        for vector in (self.norm.running_var, self.norm.running_mean, self.norm.weight.data):
            vector.uniform_(0.5, 2)

    def forward(self, x):
        x = self.norm(self.conv(x))
        spread = x.var(-1, keepdim=True, unbiased=False)
        x = (x - x.mean(-1, keepdim=True)) / torch.sqrt(spread + 0.01) * self.gain + self.bias
        x = x @ self.weight.t() + self.bias
        with torch.no_grad():
            x = x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))
        x = self.gain * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 0.02))
        heads = x.view(2, 6, 2, 4).transpose(1, 2)
        scores = heads @ heads.transpose(-2, -1) * 0.3
        scores = scores.masked_fill(torch.ones(6, 6).tril() == 0, -math.inf)
        return scores.softmax(-1) @ heads


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    torch.manual_seed(0)
    folder, module, x = tmp_path_factory.mktemp("fx"), WrittenOut().eval(), torch.randn(2, 4, 8)
    torch.export.save(torch.export.export(module, (x,)), folder / "model.pt2")
    irlens("opt", folder / "model.pt2", "-o", folder / "fused.irl")
    return folder, write_tensors(folder, {"x": x.numpy()}), module(x).detach().numpy()


@pytest.mark.parametrize(
    "passes, fused, tolerance",
    [
        ("dce", 1, 1e-5),
        ("decompose", 0, 1e-5),
        ("decompose,fuse-norm,fuse-gelu,fuse-attention,fuse-linear", 1, 1e-5),
        ("convert-precision", 1, 2e-2),
    ],
)
def test_the_fused_graph_computes_what_pytorch_does(exported, passes, fused, tolerance, tmp_path):
    folder, inputs, expected = exported
    irlens("opt", folder / "fused.irl", "--passes", passes, "-o", tmp_path / "out.irl")
    text = (tmp_path / "out.irl").read_text()
    operators = Counter(re.findall(r"= aten\.(\w+)", text))
    assert [operators[name] for name in FUSED] == [fused] * len(FUSED)
    assert "batch_norm(" not in text and "higher_order" not in text
    irlens("run", tmp_path / "out.irl", "--inputs", inputs, "-o", tmp_path / "y.safetensors")
    (actual,) = load_file(tmp_path / "y.safetensors").values()
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)


PRODUCT = "input %x: f32[2,2]  input %b: f32[2]  %p = aten.mm(%x, %x)"
NEAR_MISSES = {
    "a scaled bias": f"{PRODUCT}  %y = aten.add.Tensor(%p, %b, alpha=2)",
    "live dropout": f"{PRODUCT}  %d = aten.dropout(%p, p=0.5, train=true)  %y = aten.neg(%d)",
    "a product that promotes": """input %x: i64[2]  %p = aten.mul.Tensor(%x, other=1.0)
        %y = aten.neg(%p)""",
    "an unbiased variance": """input %x: f32[2,4]  %m = aten.mean.dim(%x, dim=[-1], keepdim=true)
        %d = aten.sub.Tensor(%x, %m)  %v = aten.var.dim(%x, dim=[-1], keepdim=true)
        %a = aten.add.Tensor(%v, other=0.1)  %r = aten.sqrt(%a)  %y = aten.div.Tensor(%d, %r)""",
    "an absent weight": """input %x: f32[1,2,3]  weight %w: f32[2,2,1] = absent
        weight %s: f32[2] = [1.0, 2.0]  %c = aten.conv1d(%x, %w)
        %y = aten.batch_norm(%c, %s, %s, %s, %s, training=false, momentum=0.1, eps=0.1)""",
    "a weight that would overflow": """input %x: f16[1,1,3]  weight %w: f16[1,1,1] = [300.0]
        weight %s: f16[1] = [300.0]  weight %v: f16[1] = [1.0]  %c = aten.conv1d(%x, %w)
        %y = aten.batch_norm(%c, %s, %s, %v, %v, training=false, momentum=0.1, eps=0.1)""",
}


@pytest.mark.parametrize("case", NEAR_MISSES)
def test_a_near_miss_is_left_alone(case, tmp_path):
    model = write_graph(tmp_path, NEAR_MISSES[case] + "  output %y", "fx")
    assert irlens("opt", model).stdout == irlens("opt", model, "--passes", "infer-shapes").stdout
