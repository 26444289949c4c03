"""flex_attention, which only a dump can hold, against what PyTorch computes."""

import re

import pytest
import torch
from harness import irlens
from safetensors.torch import save_file
from torch.nn.attention import flex_attention as flex
from torch.nn.functional import scaled_dot_product_attention as attention
from torch_cases import Module, result_of_script

import irlens as package

pytestmark = pytest.mark.filterwarnings("ignore")


def operands(dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    shapes = (2, 4, 10, 16), (2, 2, 12, 16), (2, 2, 12, 8), (4, 12)
    return tuple(torch.randn(shape, generator=generator).to(dtype) for shape in shapes)


def earlier(b, h, i, j):
    return (j < i) & (i - j < 7 + h)  # so the first query sees nothing


BLOCKS = flex.create_block_mask(earlier, None, 4, 10, 12, "cpu", BLOCK_SIZE=2)


def with_everything(q, k, v, bias):
    def score_mod(score, b, h, i, j):
        return 3 * torch.tanh(score / 3) + bias[h][j] * bias[b, i]

    wanted = flex.AuxRequest(lse=True, max_scores=True)
    y, extra = flex.flex_attention(q, k, v, score_mod, BLOCKS, 0.4, True, return_aux=wanted)
    return y, *extra


def with_its_own_blocks(q, k, v, bias):
    blocks = flex.create_block_mask(earlier, 2, 4, 10, 12, "cpu", BLOCK_SIZE=4)
    return (flex.flex_attention(q, k[:1], v[:1], block_mask=blocks, enable_gqa=True),)


def dump(folder, function, inputs, shapes=None):
    with torch.no_grad():
        program = torch.export.export(
            Module(lambda _, *given: function(*given)), inputs, None, dynamic_shapes=shapes
        )
    return package.dump_graph(program, "pass", folder=folder).with_suffix(".irl")


@pytest.mark.parametrize(
    "function, dtype", [(with_everything, torch.bfloat16), (with_its_own_blocks, torch.float32)]
)
def test_pytorchs_results_pass_and_others_do_not(function, dtype, tmp_path, monkeypatch):
    # Only the compiled kernel lacks the largest scores on a CPU, but both forms refuse them there.
    options = {"OUTPUT_LOGSUMEXP": True, "OUTPUT_MAX": True}
    monkeypatch.setattr(flex, "_apply_kernel_options", lambda *_: options)
    text = dump(tmp_path / "dumps", function, inputs := operands(dtype))
    values = {f"inputs_{at}": each for at, each in enumerate(inputs)}
    outputs = re.findall(r"^  output %(\w+)", text.read_text(), re.MULTILINE)
    values |= {k: each.contiguous() for k, each in zip(outputs, function(*inputs), strict=True)}
    save_file(values, capture := tmp_path / "capture.safetensors")
    irlens("check", text, capture)
    for key in outputs:
        save_file(values | {key: values[key] * 1.2}, capture)
        irlens("check", text, capture, status=1)
    irlens("extract", text, outputs[0], "--capture", capture, "-o", case := tmp_path / "case")
    torch.testing.assert_close(result_of_script(case), values[outputs[0]])


def test_it_is_the_attention_that_its_blocks_spell(tmp_path):
    """As in the compiled kernel, and not in the eager form, which ignores the blocks."""
    counts, columns = torch.tensor([[[1, 2]]]).int(), torch.tensor([[[[1, 0], [1, 0]]]]).int()
    blocks = flex.BlockMask.from_kv_blocks(counts, columns, BLOCK_SIZE=6, seq_lengths=(10, 12))
    seen = blocks.to_dense().repeat_interleave(6, 2).repeat_interleave(6, 3)[:, :, :10].bool()
    dump(tmp_path, lambda q, k, v, _: attention(q, k, v, seen, enable_gqa=True), operands())
    for status, mask in (0, blocks), (1, None):
        options = {"block_mask": mask, "enable_gqa": True}
        dump(tmp_path, lambda q, k, v, _, o=options: flex.flex_attention(q, k, v, **o), operands())
        assert "unchecked" not in irlens("diff", tmp_path, "--numeric", status=status).stdout


def test_it_takes_any_length_without_a_mask(tmp_path):
    for function in attention, flex.flex_attention:
        shapes = [({2: torch.export.Dim.DYNAMIC},)]
        dump(tmp_path, lambda q, f=function: f(q, q, q), operands()[:1], shapes)
    irlens("diff", tmp_path, "--numeric")
