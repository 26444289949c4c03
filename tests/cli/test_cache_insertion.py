"""diff --numeric of a pass that gives a graph caches: new inputs, and their next versions."""

import json
import re

import numpy as np
import pytest
from harness import irlens

LAYERS, BATCH, TOKENS, WIDTH, ROOM = range(3), 2, 6, 8, 16
CACHES = [f"{kind}_cache{layer}" for layer in LAYERS for kind in "kv"]
ATTEND = "aten.scaled_dot_product_attention"


def graph(inputs, start, attention, outputs=()):
    """`attention` makes %a of %q, %k and %v. In its lines, # is the layer."""
    lines = [f"input %x0: f32[batch,seq,{WIDTH}]", *(f"input %{each}" for each in inputs)]
    lines += ["%seq = aten.sym_size.int(%x0, dim=1)", "%places = aten.arange(%seq)", *start]
    for layer in LAYERS:
        body = ["%k# = aten.tanh(%x#)", "%v# = aten.sin(%x#)", *attention(layer)]
        body += [f"%x{layer + 1} = aten.add.Tensor(%x#, %a#)"]
        lines += [line.replace("#", str(layer)) for line in body]
    lines += [f"output %{name}" for name in (f"x{len(LAYERS)}", *outputs)]
    return "irlens 1 fx\ngraph main {\n" + "\n".join(lines) + "\n}\n"


def with_caches(room, inputs, start, stores):
    """`start` makes %start, and `stores` makes %keys and %values."""
    caches = [f"{name}: f32[batch,{room},{WIDTH}]" for name in CACHES]
    start = [*start, "%slots = aten.add.Tensor(%places, %start)"]
    start += ["%rows = aten.unsqueeze(%slots, dim=1)"]
    reads = [
        "%length# = aten.sym_size.int(%keys#, dim=1)",
        "%columns# = aten.arange(%length#)",
        "%mask# = aten.le.Tensor(%columns#, %rows)",
        f"%a# = {ATTEND}(%x#, %keys#, %values#, %mask#)",
    ]
    outputs = [f"{kind}{layer}" for layer in LAYERS for kind in ("keys", "values")]
    return graph(inputs + caches, start, lambda layer: stores(layer) + reads, outputs)


def writing(slots=lambda layer: "%slots", start="%start = aten.alias(%count)"):
    def stores(layer):
        return [
            "%keys# = aten.index_copy(%k_cache#, 1, %slots, %k#)",
            f"%values# = aten.index_copy(%v_cache#, 1, {slots(layer)}, %v#)",
        ]

    return with_caches(ROOM, ["count: i64[1]"], [start], stores)


WHOLE = graph([], [], lambda layer: [f"%a# = {ATTEND}(%x#, %k#, %v#, is_causal=true)"])


def judged(folder, after, *flags, count=0, room=ROOM, tokens=TOKENS, fill=0, status=0):
    inputs = {name: np.full((BATCH, room, WIDTH), fill, np.float32) for name in CACHES}
    x = np.random.default_rng(0).standard_normal((BATCH, tokens, WIDTH), np.float32)
    np.savez(folder / "inputs.npz", x0=x, count=np.array([count]), **inputs)
    (folder / "a.irl").write_text(WHOLE)
    (folder / "b.irl").write_text(after)
    files = "a.irl", "b.irl", "--inputs", "inputs.npz"
    return irlens("diff", *files, "--numeric", *flags, cwd=folder, status=status).stdout


def test_caches_start_empty_whatever_the_examples_hold(tmp_path):
    text = judged(tmp_path, writing(), fill=np.nan)
    assert "over 3 steps from 6 empty caches, with 1 other new input as given" in text
    report = json.loads(judged(tmp_path, writing(), "--format", "json"))
    assert report["numeric"]["caching"] == {"caches": 6, "held": 1, "steps": 3}


def test_a_count_of_all_tokens_is_advanced_too(tmp_path):
    after = writing(start="%start = aten.sub.Tensor(%count, %seq)")
    assert "over 3 steps" in judged(tmp_path, after, count=TOKENS)


def test_a_cache_may_grow(tmp_path):
    stores = ["%keys# = aten.cat([%k_cache#, %k#], 1)", "%values# = aten.cat([%v_cache#, %v#], 1)"]
    start = ["%start = aten.sym_size.int(%k_cache0, dim=1)"]
    after = with_caches("past", [], start, lambda layer: stores)
    assert "over 3 steps from 6 empty caches" in judged(tmp_path, after, room=0)


@pytest.mark.parametrize("faulty", LAYERS)
def test_a_write_that_harms_only_a_later_step_is_found_in_its_layer(tmp_path, faulty):
    after = writing(lambda layer: "%places" if layer == faulty else "%slots")
    text = judged(tmp_path, after, status=1)
    assert f"not equivalent at %a{faulty} " in text and ", 1 not equivalent" in text
    assert "on the step after 4 were cached" in text


def without_reads(layers):
    """Those layers write their caches, and attend to the new tokens alone."""
    pattern = rf"%keys({layers}), %values\1, %mask\1"
    return re.sub(pattern, r"%k\1, %v\1, is_causal=true", writing())


def test_a_layer_that_does_not_read_its_cache_is_found(tmp_path):
    text = judged(tmp_path, without_reads("1"), status=1)
    assert "not equivalent at %a1 " in text and ", 1 not equivalent" in text


def test_caches_that_nothing_reads_do_not_pass(tmp_path):
    assert "only the first step was checked" in judged(tmp_path, without_reads(r"\d"), status=3)


def test_a_fault_of_the_first_step_needs_no_layer_that_agrees(tmp_path):
    after = writing().replace("aten.le.Tensor", "aten.ge.Tensor")
    assert "not equivalent at %a0 " in judged(tmp_path, after, status=1)


@pytest.mark.parametrize(
    "after, options, reason",
    [
        (writing(lambda layer: "%places"), {}, "only the first step was checked"),
        (writing(), {"tokens": 2}, "only the first step was checked"),
        (writing(), {"count": 3}, "may not be those of a first step"),
        (re.sub(r"output %(keys|values).*\n", "", writing()), {}, "counterpart"),
    ],
    ids=["no layer bears out a schedule", "too few tokens", "a later step", "nothing is kept"],
)
def test_what_cannot_be_told_is_unchecked(tmp_path, after, options, reason):
    assert reason in judged(tmp_path, after, status=3, **options)
