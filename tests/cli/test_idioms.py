"""A transformer by its idioms. The constants that are expected are those that it was built with."""

import re

import numpy as np
import pytest
import torch
import transformers
from graphs import write_graph
from harness import irlens
from test_views import dump, follow, words_and_marks

TOKENS, SIZE = 6, 16


def idioms(text):
    """Each idiom's kind and its constants."""
    return [
        (kind, dict(re.findall(r'(\w+)="?((?<=")[^"]*|[^,]*)', arguments)))
        for kind, arguments in re.findall(r"= idiom\.(\w+)\((.*)\)", text)
    ]


def idioms_of(folder, body, dialect="fx", version=20):
    return idioms(dump(write_graph(folder, body, dialect, version), "--idioms"))


def listed(numbers):
    return str(np.ravel(numbers).tolist())


NORM = """input %x: f16[8,8]
weight %g: f16[8] = absent
%w: f32[8,8] = aten.to.dtype(%x, dtype=f32)
%s: f32[8,8] = aten.pow.Tensor_Scalar(%w, exponent=2)
%m: f32[8,1] = aten.mean.dim(%s, dim=[-1], keepdim=true)
%e: f32[8,1] = aten.add.Tensor(%m, other=3e-06)
%r: f32[8,1] = aten.rsqrt(%e)
%n: f32[8,8] = aten.mul.Tensor(%w, %r)
%h: f16[8,8] = aten.to.dtype(%n, dtype=f16)
%y: f16[8,8] = aten.mul.Tensor(%g, %h)
output %y"""


def test_a_norm_says_its_epsilon_and_what_it_computes_in(tmp_path):
    assert idioms_of(tmp_path, NORM) == [("rms_norm", {"epsilon": "3e-06", "computes_in": "f32"})]
    assert idioms_of(tmp_path, NORM.replace("f32", "f16")) == [("rms_norm", {"epsilon": "3e-06"})]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("dim=[-1]", "dim=[0]"),
        ("keepdim=true", "keepdim=false"),
        ("exponent=2", "exponent=3"),
        ("other=3e-06", "other=3e-06, alpha=2"),
        ("aten.rsqrt", "aten.sqrt"),
    ],
)
def test_what_is_nearly_a_norm_is_none(right, wrong, tmp_path):
    assert idioms_of(tmp_path, NORM.replace(right, wrong)) == []


def test_one_norm_does_not_stand_for_a_graph_with_no_layers(tmp_path):
    chain = "".join(
        f"%y{i}: f16[{8 * i},8] = aten.repeat(%y, repeats=[{i}, 1]) output %y{i}\n"
        for i in range(200)
    )
    text = dump(write_graph(tmp_path, f"{NORM}\n{chain}", "fx"), "--max-tokens", 500)
    assert "view truncated" in text


def powers(base):
    return base ** -(np.arange(SIZE // 2) / (SIZE // 2))


def tables(frequencies, layout=np.tile, dtype="f32"):
    angles = layout(np.outer(np.arange(TOKENS), frequencies), 2).reshape(TOKENS, SIZE)
    return "".join(
        f"weight %{f.__name__}: {dtype}[{TOKENS},{SIZE}] = {listed(f(angles))}\n"
        for f in (np.cos, np.sin)
    )


HALVES = """%a: f32[1,2,6,8] = aten.slice.Tensor(%x, dim=3, start=0, end=8)
%b: f32[1,2,6,8] = aten.slice.Tensor(%x, dim=3, start=8, end=16)
%n: f32[1,2,6,8] = aten.neg(%b)
%t: f32[1,2,6,16] = aten.cat([%n, %a], dim=-1)
"""
NEIGHBOURS = """%a: f32[1,2,6,8] = aten.slice.Tensor(%x, dim=3, start=0, end=16, step=2)
%b: f32[1,2,6,8] = aten.slice.Tensor(%x, dim=3, start=1, end=16, step=2)
%n: f32[1,2,6,8] = aten.neg(%b)
%u: f32[1,2,6,8,2] = aten.stack([%n, %a], dim=-1)
%t: f32[1,2,6,16] = aten.view(%u, size=[1, 2, 6, 16])
"""
COMPUTED = """weight %f: f32[8] = {}
%i: i64[6] = aten.arange(end=6)
%o: f32[6,8] = aten.outer(%i, %f)
%angles: f32[6,16] = aten.cat([%o, %o], dim=-1)
%cos: f32[6,16] = aten.cos(%angles)
%sin: f32[6,16] = aten.sin(%angles)
"""


def rotary(made, turned=HALVES):
    return f"""input %x: f32[1,2,6,16]
{made}{turned}%p: f32[1,2,6,16] = aten.mul.Tensor(%x, %cos)
%q: f32[1,2,6,16] = aten.mul.Tensor(%t, %sin)
%y: f32[1,2,6,16] = aten.add.Tensor(%p, %q)
output %y"""


ROTARIES = {
    "stored": (rotary(tables(powers(12345))), {"base": "12345.0"}),
    "computed": (rotary(COMPUTED.format(listed(powers(5e5)))), {"base": "500000.0"}),
    "in 16 bits": (rotary(tables(powers(1e4), dtype="bf16")), {"base_about": "10000.0"}),
    "interleaved": (
        rotary(tables(powers(1e4), np.repeat), NEIGHBOURS),
        {"base": "10000.0", "pairs": "interleaved"},
    ),
    "all slowed": (rotary(tables(powers(1e6) / 8)), {"base": "1000000.0", "slowed_by": "8.0"}),
    "some slowed": (
        rotary(tables(powers(5e5) / [1, 1, 1, 1, 3, 32, 32, 32])),
        {"base": "500000.0", "slowed_by": "1 for the first pair, 32 for the last"},
    ),
    "no powers": (rotary(tables(np.linspace(1, 0.1, 8))), {"base": "none fits"}),
    "absent": (rotary(COMPUTED.format("absent")), {"base": "unknown"}),
    "given": (rotary("input %cos: f32[6,16]\ninput %sin: f32[6,16]\n"), {"base": "unknown"}),
}


@pytest.mark.parametrize("name", ROTARIES)
def test_a_rotary_says_what_its_tables_hold(name, tmp_path):
    body, constants = ROTARIES[name]
    assert idioms_of(tmp_path, body) == [("rotary", {"pairs": "halves", "size": "16"} | constants)]


USUAL, ABSENT = ROTARIES["stored"][0], ROTARIES["absent"][0]
NEARLY_ROTARY = {
    "other half negated": USUAL.replace("neg(%b)", "neg(%a)").replace("[%n, %a]", "[%b, %n]"),
    "halves not swapped": USUAL.replace("[%n, %a]", "[%a, %n]"),
    "no sign": USUAL.replace("aten.neg", "aten.clone"),
    "subtracted": USUAL.replace("aten.add", "aten.sub"),
    "turns backwards": rotary(tables(-powers(1e4))),
    "tables of the other layout": rotary(tables(powers(1e4), np.repeat)),
    "absent tables swapped": ABSENT.replace("%x, %cos", "%x, %sin").replace("%t, %sin", "%t, %cos"),
}


@pytest.mark.parametrize("name", NEARLY_ROTARY)
def test_what_is_nearly_a_rotary_is_none(name, tmp_path):
    assert idioms_of(tmp_path, NEARLY_ROTARY[name]) == []


def test_a_rotary_may_turn_its_halves_apart_or_as_complex_numbers(tmp_path):
    start = "input %x: f32[1,2,6,16]\n" + COMPUTED.format(listed(powers(300))).split("%angles")[0]
    half = "f32[1,2,6,8]"
    apart = f"""%cos: f32[6,8] = aten.cos(%o) %sin: f32[6,8] = aten.sin(%o)
%a: {half}, %b: {half} = aten.chunk(%x, chunks=2, dim=-1)
%ac: {half} = aten.mul.Tensor(%a, %cos) %bs: {half} = aten.mul.Tensor(%b, %sin)
%bc: {half} = aten.mul.Tensor(%b, %cos) %as: {half} = aten.mul.Tensor(%a, %sin)
%first: {half} = aten.sub.Tensor(%ac, %bs) %second: {half} = aten.add.Tensor(%bc, %as)
%y: f32[1,2,6,16] = aten.cat([%first, %second], dim=-1) output %y"""
    as_complex = """%one: f32[6,8] = aten.ones_like(%o) %table: c64[6,8] = aten.polar(%one, %o)
%pairs: f32[1,2,6,8,2] = aten.view(%x, size=[1, 2, 6, 8, 2])
%z: c64[1,2,6,8] = aten.view_as_complex(%pairs) %t: c64[1,2,6,8] = aten.mul.Tensor(%z, %table)
%parts: f32[1,2,6,8,2] = aten.view_as_real(%t)
%y: f32[1,2,6,16] = aten.view(%parts, size=[1, 2, 6, 16]) output %y"""
    for body, pairs in [(apart, "halves"), (as_complex, "interleaved")]:
        constants = {"base": "300.0", "pairs": pairs, "size": "16"}
        assert idioms_of(tmp_path, start + body) == [("rotary", constants)]
    assert idioms_of(tmp_path, start + apart.replace("aten.add", "aten.sub")) == []


PACKED_MLP = """input %x: f32[3,4] weight %in: f32[12,4] = absent weight %out: f32[4,6] = absent
%p: f32[3,12] = aten.linear(%x, %in)
%gate: f32[3,6], %up: f32[3,6] = aten.chunk(%p, chunks=2, dim=-1)
%a: f32[3,6] = aten.gelu(%gate) %h: f32[3,6] = aten.mul.Tensor(%up, %a)
%y: f32[3,4] = aten.linear(%h, %out) output %y"""


def test_an_mlp_says_which_half_of_one_projection_is_its_gate(tmp_path):
    swapped = PACKED_MLP.replace("gelu(%gate)", "gelu(%up)").replace("(%up, %a)", "(%gate, %a)")
    for body, half in [(PACKED_MLP, "first half"), (swapped, "second half")]:
        constants = {"activation": "gelu", "width": "6", "gate": half}
        assert idioms_of(tmp_path, body) == [("gated_mlp", constants)]
    assert idioms_of(tmp_path, PACKED_MLP.replace("(%up, %a)", "(%gate, %a)")) == []


QUERY, KEY = np.ogrid[:TOKENS, :TOKENS]


def attention(mask):
    repeated = "".join(
        f"""%{x}1: f32[1,2,1,6,8] = aten.unsqueeze(%{x}, dim=2)
%{x}2: f32[1,2,2,6,8] = aten.expand(%{x}1, size=[1, 2, 2, 6, 8])
%{x}3: f32[1,4,6,8] = aten.reshape(%{x}2, shape=[1, 4, 6, 8])
"""
        for x in "kv"
    )
    return f"""input %q: f32[1,4,6,8]
input %k: f32[1,2,6,8]
input %v: f32[1,2,6,8]
weight %mask: f32[6,6] = {listed(mask)}
{repeated}%t: f32[1,4,8,6] = aten.transpose.int(%k3, dim0=2, dim1=3)
%p: f32[1,4,6,6] = aten.matmul(%q, %t)
%s: f32[1,4,6,6] = aten.div.Tensor(%p, other=5.0)
%l: f32[1,4,6,6] = aten.add.Tensor(%s, %mask)
%w: f32[1,4,6,6] = aten.softmax.int(%l, dim=-1)
%y: f32[1,4,6,8] = aten.matmul(%w, %v3)
output %y"""


def hiding(seen, bias=0.0):
    return np.where(seen, bias, -1e9)


CAUSAL = attention(hiding(KEY <= QUERY))
HEADS = {"heads": "4", "kv_heads": "2", "head_size": "8", "scale": "0.2"}


@pytest.mark.parametrize(
    ("mask", "constants"),
    [
        (hiding(KEY <= QUERY), {"mask": "causal"}),
        (hiding((KEY <= QUERY) & (KEY > QUERY - 3)), {"mask": "causal", "window": "3"}),
        (hiding(KEY <= QUERY, 0.5 * (KEY - QUERY)), {"mask": "causal, with a bias"}),
        (np.zeros((6, 6)), {"mask": "full"}),
        (hiding(KEY <= QUERY + 1), {"mask": "unknown"}),
        (hiding(KEY < QUERY), {"mask": "unknown"}),
        (hiding(KEY >= QUERY), {"mask": "unknown"}),
    ],
)
def test_an_attention_says_what_its_mask_shows(mask, constants, tmp_path):
    assert idioms_of(tmp_path, attention(mask)) == [("attention", HEADS | constants)]


def test_layers_that_do_not_repeat_show_their_first_idioms(tmp_path):
    body = "".join(
        f"""input %x{i}: f32[1,2,{i + 1},8]
%y{i}: f32[1,2,{i + 1},8] = aten.scaled_dot_product_attention(%x{i}, %x{i}, %x{i}) output %y{i}
"""
        for i in range(60)
    )
    text = dump(write_graph(tmp_path, body, "fx"), "--max-tokens", 700)
    shown = len(idioms(text))
    assert shown > 2 and f"... {60 - shown} nodes" in text and words_and_marks(text) <= 700


def test_a_mask_may_be_as_long_as_a_cache_and_the_new_tokens(tmp_path):
    body = """input %q: f32[1,2,n,8] input %k: f32[1,2,old+n,8] input %padding_mask: bool[1,all]
%n: i64[] = aten.sym_size.int(%q, dim=2) %keys: i64[] = aten.sym_size.int(%k, dim=2)
%old: i64[] = operator.sub(%keys, %n)
%ones: bool[n,old+n] = aten.ones(size=[%n, %keys], dtype=bool)
%order: bool[n,old+n] = aten.tril(%ones, diagonal=%old)
%mask: bool[n,old+n] = aten.logical_and(%order, %padding_mask)
%y: f32[1,2,n,8] = aten.scaled_dot_product_attention(%q, %k, %k, %mask) output %y"""
    assert idioms_of(tmp_path, body)[0][1]["mask"] == "causal, from inputs"


def test_what_is_nearly_grouped_attention_is_not_shown_as_it(tmp_path):
    assert idioms_of(tmp_path, CAUSAL.replace("dim=-1", "dim=-2")) == []
    tiled = CAUSAL.replace("[1,2,1,6,8]", "[1,1,2,6,8]").replace("dim=2)", "dim=1)")
    text = dump(write_graph(tmp_path, tiled, "fx"), "--idioms")
    assert idioms(text)[0][1]["kv_heads"] == "4" and text.count("aten.expand") == 2


def test_onnx_operators_that_are_idioms_give_their_constants(tmp_path):
    angles = np.outer(np.arange(TOKENS), powers(250))
    body = f"""input %x: f32[1,6,64]
input %kv: f32[1,6,32]
input %at: i64[1,6]
weight %g: f32[64] = absent
weight %cos: f32[6,8] = {listed(np.cos(angles))}
weight %sin: f32[6,8] = {listed(np.sin(angles))}
%n: f32[1,6,64] = onnx.RMSNormalization(%x, %g, epsilon=0.25)
%r: f32[1,6,64] = onnx.RotaryEmbedding(%n, %cos, %sin, %at, interleaved=1, num_heads=4)
%y: f32[1,6,64] = onnx.Attention(%r, %kv, %kv, q_num_heads=4, kv_num_heads=2, is_causal=1)
output %y"""
    cached = body.replace("%kv, %kv,", "%kv, %kv, none, %past, %past,")
    kinds = idioms_of(tmp_path, f"input %past: f32[1,2,3,16]\n{cached}", "onnx", 23)
    assert [kind for kind, _ in kinds] == ["rms_norm", "rotary"]  # the cache stays in sight
    assert idioms_of(tmp_path, body, "onnx", 23) == [
        ("rms_norm", {"epsilon": "0.25"}),
        ("rotary", {"base": "250.0", "pairs": "interleaved", "size": "16"}),
        ("attention", HEADS | {"head_size": "16", "scale": "0.25", "mask": "causal"}),
    ]


@pytest.fixture(scope="module")
def mistral(tmp_path_factory):
    """Five layers with dynamic shapes, of which the fourth has another epsilon."""
    config = transformers.MistralConfig(
        hidden_size=48,
        intermediate_size=80,
        num_hidden_layers=5,
        num_attention_heads=3,
        num_key_value_heads=1,
        head_dim=16,
        vocab_size=20,
        rms_norm_eps=2e-5,
        sliding_window=100,
        rope_parameters={"rope_type": "default", "rope_theta": 75000.0},
        use_cache=False,
    )
    model = transformers.AutoModel.from_config(config, attn_implementation="eager").eval()
    model.layers[3].input_layernorm.variance_epsilon = 1e-3
    tokens = (torch.ones(1, 7, dtype=torch.long),)
    program = torch.export.export(model, tokens, dynamic_shapes=[{1: torch.export.Dim.DYNAMIC}])
    path = tmp_path_factory.mktemp("mistral") / "model.pt2"
    torch.export.save(program, path)
    return path


def test_a_limit_shows_a_whole_layer_and_the_one_that_differs(mistral, tmp_path):
    text = dump(mistral, "--max-tokens", 2000)
    layer, odd = text.split("except i = 3:")
    norm = ("rms_norm", {"epsilon": "2e-05"})
    turn = ("rotary", {"base": "75000.0", "pairs": "halves", "size": "16"})
    sizes = {"heads": "3", "kv_heads": "1", "head_size": "16", "scale": "0.25"}
    assert idioms(layer) == [
        *(norm, turn, turn),
        ("attention", sizes | {"mask": "causal", "window": "100"}),
        *(norm, ("gated_mlp", {"activation": "silu", "width": "80"})),
    ]
    assert "repeat 5 times" in layer and layer.count("aten.linear") == 4
    assert all(" at modeling_mistral.py:" in line for line in re.findall(r".*= idiom.*", layer))
    assert "epsilon=0.001" in odd and words_and_marks(text) <= 2000
    assert follow(text, tmp_path) == [dump(mistral, "--fold")]
    opened = irlens(*re.search(r"nodes: irlens (.*)", text)[1].split()).stdout
    assert "aten.softmax" in opened and "idiom." not in opened


def test_a_small_limit_keeps_the_constants_and_names_the_odd_layer(mistral):
    text = dump(mistral, "--max-tokens", 900)
    assert "base=75000.0" in text and "except i = 3" in text and words_and_marks(text) <= 900


def test_a_part_knows_the_constants_that_are_made_outside_it(mistral):
    found = dict(idioms(dump(mistral, "--scope", "layers.2.self_attn", "--idioms")))
    assert set(found) == {"rotary", "attention"}
    assert found["rotary"]["base"] == "75000.0" and found["attention"]["window"] == "100"


def test_an_idiom_that_a_part_cuts_in_two_stays_as_its_nodes(mistral):
    text = dump(mistral, "--scope", "layers.2.mlp.down_proj", "--idioms")
    assert idioms(text) == [] and "aten.linear" in text
