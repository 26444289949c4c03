"""`compare` of a GGUF with the checkpoint that it was converted from."""

import json

import gguf
import numpy as np
import pytest
import torch
from harness import irlens
from safetensors.torch import save_file
from test_gguf import KINDS, random_blocks, write_gguf

LAYERS, WIDTH, HEAD = 4, 128, 32
# The name in a checkpoint, that in a GGUF, and the shape.
LAYER = [
    ("input_layernorm", "attn_norm", [WIDTH]),
    ("self_attn.q_proj", "attn_q", [WIDTH, WIDTH]),
    ("self_attn.k_proj", "attn_k", [2 * HEAD, WIDTH]),
    ("self_attn.v_proj", "attn_v", [2 * HEAD, WIDTH]),
    ("self_attn.o_proj", "attn_output", [WIDTH, WIDTH]),
    ("mlp.gate_proj", "ffn_gate", [192, WIDTH]),
    ("mlp.up_proj", "ffn_up", [192, WIDTH]),
    ("mlp.down_proj", "ffn_down", [WIDTH, 192]),
]
WEIGHTS = [("embed_tokens", "token_embd", [300, WIDTH]), ("norm", "output_norm", [WIDTH])]
WEIGHTS += [(f"layers.{i}.{a}", f"blk.{i}.{b}", s) for i in range(LAYERS) for a, b, s in LAYER]


def regrouped(w, *head):
    return w.reshape(-1, *head, w.shape[1]).swapaxes(1, 2).reshape(w.shape)


@pytest.fixture
def weights(tmp_path):
    """A right conversion of the checkpoint, which is written to tmp_path."""
    torch.manual_seed(0)
    original, converted = {}, {}
    for theirs, ours, shape in WEIGHTS:
        original[f"model.{theirs}.weight"] = w = (
            torch.randn(shape) / 10 + (len(shape) == 1)
        ).bfloat16()
        w = w.float().numpy()
        converted[ours] = regrouped(w, 2, HEAD // 2) if ours[-2:] in ("_q", "_k") else w
    save_file(original, tmp_path / "model.safetensors")
    return converted


def stored(w, kind):
    if isinstance(w, tuple) or w.ndim == 1:
        return w
    return gguf.quantize(np.ascontiguousarray(w), KINDS[kind]).view("u1"), kind


def compare(folder, weights, kind, *flags, status):
    """The names of the pairs that fail."""
    path = write_gguf(folder / "a.gguf", {name: stored(w, kind) for name, w in weights.items()})
    command = "compare", path, folder / "model.safetensors", "--format=json", *flags
    pairs = json.loads(irlens(*command, status=status).stdout)["pairs"]
    return {pair["name"] for pair in pairs if pair["passed"] is False}


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", "Q8_0", "Q5_1", "Q4_0", "Q4_1", "MXFP4"])
def test_a_right_conversion_passes(kind, weights, tmp_path):
    weights["output"] = stored(weights["token_embd"], "Q8_0")  # tied, and stored twice
    compare(tmp_path, weights, kind, status=0)
    irlens("compare", tmp_path / "model.safetensors", tmp_path / "a.gguf", "--allow-partial")


def with_a_wrong_element(w):
    w = w.copy()
    w[5, 7] += 0.6
    return w


# What becomes of the tensors of one layer, given a function that finds them by name.
FAULTS = {
    "scaled": lambda w: {"ffn_up": w("ffn_up") * 1.25},
    "norm shifted": lambda w: {"attn_norm": w("attn_norm") + 1},
    "zeroed": lambda w: {"attn_v": w("attn_v") * 0},
    "one element": lambda w: {"attn_v": with_a_wrong_element(w("attn_v"))},
    "swapped": lambda w: {"ffn_up": w("ffn_gate"), "ffn_gate": w("ffn_up")},
    "another layer's": lambda w: {"ffn_down": w("ffn_down", 2)},
    "square transposed": lambda w: {"attn_output": w("attn_output").T},
    "transposed": lambda w: {"ffn_down": w("ffn_down").T},
    "reshaped": lambda w: {"ffn_down": w("ffn_down").reshape(-1, WIDTH)},
    "cut short": lambda w: {"ffn_up": w("ffn_up")[:-1]},
    "not permuted": lambda w: {"attn_q": regrouped(w("attn_q"), HEAD // 2, 2)},
    "permuted": lambda w: {"attn_v": regrouped(w("attn_v"), 2, HEAD // 2)},
}


@pytest.mark.parametrize("kind", ["F32", "Q4_0"])
@pytest.mark.parametrize("layer", [0, 1, LAYERS - 1])
@pytest.mark.parametrize("fault", FAULTS)
def test_only_the_wrong_tensors_fail(fault, layer, kind, weights, tmp_path):
    wrong = FAULTS[fault](lambda name, at=layer: weights[f"blk.{at}.{name}"])
    wrong = {f"blk.{layer}.{name}": w for name, w in wrong.items()}
    assert compare(tmp_path, weights | wrong, kind, status=1) == set(wrong)


def test_two_layers_that_changed_places(weights, tmp_path):
    a, b = "blk.1.attn_k", "blk.2.attn_k"
    assert compare(tmp_path, weights | {a: weights[b], b: weights[a]}, "F16", status=1) == {a, b}


def test_fused_weights(weights, tmp_path):
    for i in range(LAYERS):
        parts = [weights.pop(f"blk.{i}.ffn_{name}") for name in ("gate", "up")]
        weights[f"blk.{i}.ffn_both"] = np.concatenate(parts)
    compare(tmp_path, weights, "Q8_0", status=0)
    weights["blk.1.ffn_both"] = np.roll(weights["blk.1.ffn_both"], 192, 0)
    assert compare(tmp_path, weights, "Q8_0", status=1) == {"blk.1.ffn_both"}


def test_a_fault_of_every_layer_or_outside_them_is_not_passed(weights, tmp_path):
    scaled = {name: w * 2 for name, w in weights.items() if name.endswith("ffn_up")}
    compare(tmp_path, weights | scaled, "F32", status=3)
    compare(tmp_path, weights | {"token_embd": weights["token_embd"] * 2}, "F32", status=3)


def test_a_type_that_is_not_decoded_is_not_passed(weights, tmp_path):
    weights["blk.1.ffn_up"] = random_blocks("IQ2_XS", 96, 1)
    assert not compare(tmp_path, weights, "F32", status=3)


@pytest.mark.parametrize("scale", [1000, np.inf, np.nan])
def test_a_damaged_scale_does_not_excuse_itself(scale, weights, tmp_path):
    weights["blk.1.ffn_up"] = blocks, _ = stored(weights["blk.1.ffn_up"], "Q4_0")
    blocks[3, :2] = np.array([scale], "f2").view("u1")
    assert compare(tmp_path, weights, "Q4_0", status=1) == {"blk.1.ffn_up"}


def test_a_tolerance_replaces_the_steps(weights, tmp_path):
    assert len(compare(tmp_path, weights, "Q8_0", "--atol=1e-5", status=1)) == 7 * LAYERS + 1
