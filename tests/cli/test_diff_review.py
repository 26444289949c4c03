"""A reviewer can tell a harmful edit of a transformer from its harmless twin by the diff alone."""

import json
import re

import pytest
import torch
from edited_transformer import INPUTS, SOURCE, build, edited
from harness import irlens

LAYERS = 3

# What is replaced; the edit, with a hole; what fills the hole harmlessly, and what harmfully; and
# a pattern for the difference in meaning, which only the harmful one's report may have.
PAIRS = {
    "rotary halves": (
        "low, high = x[..., : HEAD // 2], x[..., HEAD // 2 :]",
        "{} = x.chunk(2, dim=-1)",
        ("low, high", "high, low"),
        r"chunk\.0 stands for the old %\S+slice_1, read by %\S+neg\n",
    ),
    "fused projections": (
        "q, k, v = self.q(x), self.k(x), self.v(x)",
        "{} = F.linear(x, torch.cat([self.q.weight, self.k.weight, self.v.weight])).chunk(3, -1)",
        ("q, k, v", "q, v, k"),
        r"chunk\.1 stands for the old %\S+\.v\.linear",
    ),
    "residual": (
        "return x + self.mlp(normed)",
        "return torch.stack([{}, self.mlp(normed)]).sum(0)",
        ("x", "normed"),
        r"aten\.stack\(\[%\S+mlp_norm",
    ),
    "scale": (
        "q @ k.transpose(2, 3) * HEAD**-0.5",
        "q @ k.transpose(2, 3) / {}**0.5",
        ("HEAD", "WIDTH"),
        r"\+ .*div.*5\.65",
    ),
    "mask": (
        "positions[None, :] > positions[:, None]",
        "positions[None, :] - positions[:, None] >= {}",
        ("1", "2"),
        r"\+ .*aten\.ge.*other=2",
    ),
    "scale of one layer": (
        "scores = q @ k.transpose(2, 3) * HEAD**-0.5\n        mixed = scores.masked_fill(future, "
        'float("-inf")).softmax(-1) @ v',
        "mixed = F.scaled_dot_product_attention(q, k, v, ~future, scale={})",
        ("HEAD**-0.5", "0.25 if self.index == 1 else HEAD**-0.5"),
        r"\+ %layers\.1\.attn.*scale=0\.25\)(.*\n)+.*odd one out",
    ),
    "halves of one layer": (
        "k = k * cos + self.rotate_half(k) * sin",
        "a, b = k.chunk(2, -1){}; k = k * cos + torch.cat([-b, a], dim=-1) * sin",
        ("", "[:: -1 if self.index == 2 else 1]"),
        r"layers\.2\.attn\.chunk\.0 stands for the old %\S+, read by %\S+neg\n(.*\n)*.*odd one out",
    ),
    "gate": (
        "F.silu(gate) * up",
        "gate * {}.sigmoid() * up",
        ("gate", "up"),
        r"aten\.sigmoid\(%\S+\.up\.linear",
    ),
    "epsilon": (
        "x * torch.rsqrt(variance + 1e-2)",
        "x / {}",
        ("(variance + 1e-2).sqrt()", "(variance.sqrt() + 1e-2)"),
        r"aten\.sqrt\(%\S+\.mean\)",
    ),
    "merged heads": (
        "mixed.transpose(1, 2).reshape(1, -1, WIDTH)",
        "mixed.permute(0, 2, {}).reshape(1, -1, WIDTH)",
        ("1, 3", "3, 1"),
        r"dims=\[0, 2, 3, 1\]",
    ),
}


def export(folder, source):
    model = build(folder, source, LAYERS)
    torch.export.save(torch.export.export(model, INPUTS), folder / "model.pt2")
    return folder / "model.pt2", model(*INPUTS)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return export(tmp_path_factory.mktemp("review") / "original", SOURCE)


@pytest.mark.parametrize("pair", PAIRS)
def test_a_harmful_edit_reads_otherwise_than_its_twin(original, tmp_path, pair):
    old, edit, fillings, meaning = PAIRS[pair]
    for is_harmful, filling in enumerate(fillings):
        source, lines = edited(old, edit.format(filling))
        path, output = export(tmp_path / str(is_harmful), source)
        assert torch.allclose(output, original[1], atol=1e-5) != is_harmful
        text = irlens("diff", original[0], path, "--max-tokens", 1500, status=1).stdout
        assert bool(re.search(meaning, text)) == is_harmful
        assert any(re.search(rf"at model\.py:{line}\b", text) for line in lines)
        report = irlens("diff", original[0], path, "--format", "json", status=1).stdout
        assert all(change["line"] for change in json.loads(report)["changes"])
