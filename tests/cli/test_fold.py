"""dump --fold prints a block once, and hides no difference between its copies."""

import random
import re

import pytest
from graphs import write_graph
from harness import irlens, refusal

T = "f32[4,32]"
WEIGHTS = ("q", "k", "gate", "up")
# {p} is the layer's own prefix, {x} its input, and {w[q]} a weight.
LAYER = [
    ("attn", "{p}attn.q", "onnx.MatMul({x}, {w[q]})"),
    ("attn", "{p}attn.k", "onnx.MatMul({x}, {w[k]})"),
    ("attn", "{p}attn.sub", "onnx.Sub({p}attn.q, {p}attn.k)"),
    ("attn", "{p}attn.masked", "onnx.Add({p}attn.sub, %mask)"),
    ("attn", "{p}attn.softmax", "onnx.Softmax({p}attn.masked, axis=-1)"),
    ("attn", "{p}attn.scaled", "onnx.Mul({p}attn.softmax, {p}scale)"),
    ("", "{p}add", "onnx.Add({x}, {p}attn.scaled)"),
    ("mlp", "{p}mlp.gate", "onnx.MatMul({p}add, {w[gate]})"),
    ("mlp", "{p}mlp.act", "onnx.LeakyRelu({p}mlp.gate, alpha=0.1)"),
    ("mlp", "{p}mlp.up", "onnx.MatMul({p}add, {w[up]})"),
    ("mlp", "{p}mlp.mul", "onnx.Mul({p}mlp.act, {p}mlp.up)"),
    ("", "{p}out", "onnx.Add({p}add, {p}mlp.mul)"),
]


def decoder(modules, layers=32):
    """Without modules, the large weights are told apart only by an exporter's counter."""
    lines, x = [f"input %x: {T}", f"weight %mask: {T} = absent"], "%x"
    for i in range(layers):
        p = f"%layers.{i}." if modules else f"%t{i}_"
        w = {n: f"{p}{n}" if modules else f"%val_{4 * i + j}" for j, n in enumerate(WEIGHTS)}
        lines += [f"weight {name}: f32[32,32] = absent" for name in w.values()]
        lines.append(f"weight {p}scale: f32[] = 0.5")
        for module, result, call in LAYER:
            lines += [f"in layers.{i}.{module}".rstrip(".")] * modules
            lines.append(f"{result}: {T} = {call}".format(p=p, x=x, w=w))
        x = f"{p}out"
    lines.sort(key=lambda line: not line.startswith(("input", "weight")))
    return "\n".join([*lines, f"output {x}"])


def fold(folder, body, *flags):
    return irlens("dump", write_graph(folder, body), "--fold", *flags).stdout


def exceptions(text):
    """The differing lines, by the blocks that they are said of."""
    found = re.findall(r"except \w = (.*):\n((?: *[-+] .*\n)+)", text)
    return {blocks: [line.strip() for line in lines.splitlines()] for blocks, lines in found}


both_ways = pytest.mark.parametrize("modules", [True, False], ids=["modules", "bare"])


@both_ways
def test_a_block_and_its_weights_are_printed_once(tmp_path, modules):
    text = fold(tmp_path, decoder(modules))
    assert "repeat 32 times, i = 0..31" in text and not exceptions(text)
    assert text.count("Softmax") == 1 and text.count("f32[32,32]") == len(WEIGHTS)
    assert re.search(r"entry %\[i=-1\]\.\w*out is %x", text)
    assert ("exit %[i=31].t1_out is %t31_out" in text) != modules


PLANTED = {
    "attribute": ("@mlp.gate, alpha=0.1", "@mlp.gate, alpha=0.25", "alpha=0.25", 2),
    "operator": ("onnx.Sub(@", "onnx.Div(@", "onnx.Div", None),
    "constant": ("@scale: f32[] = 0.5", "@scale: f32[] = 0.75", "0.75", 2),
    "type": ("@mlp.up: f32", "@mlp.up: f16", "f16[4,32]", 2),
    "rewired": ("Mul(@mlp.act,", "Mul(@mlp.gate,", "mlp.gate, ", 2),
    "exchanged": ("Sub(@attn.q, @attn.k)", "Sub(@attn.k, @attn.q)", "onnx.Sub", 2),
    "inserted": (
        f"@mlp.mul: {T} = onnx.Mul(@mlp.act",
        f"@mlp.neg: {T} = onnx.Neg(@mlp.act)\n@mlp.mul: {T} = onnx.Mul(@mlp.neg",
        "onnx.Neg",
        3,
    ),
}


@both_ways
@pytest.mark.parametrize("edit", PLANTED)
def test_a_planted_difference_is_shown_by_its_lines_alone(tmp_path, modules, edit):
    old, new, shown, count = PLANTED[edit]
    prefix = "%layers.17." if modules else "%t17_"
    body = decoder(modules).replace(old.replace("@", prefix), new.replace("@", prefix))
    text = fold(tmp_path, body)
    ((blocks, lines),) = exceptions(text).items()
    assert blocks == "17" and "repeat 32 times" in text
    assert any(line[0] == "+" and shown in line for line in lines)
    assert len(lines) == count if count else len(lines) <= 4


@pytest.mark.parametrize(
    ("modules", "a", "b"),
    [
        (True, "%layers.17.gate)", "%layers.17.up)"),
        (True, "%layers.17.q)", "%layers.16.q)"),
        (False, "%val_70)", "%val_71)"),
        (False, "%val_71)", "%val_72)"),
        (False, "%val_68)", "%val_100)"),
    ],
)
def test_swapped_weights_are_shown(tmp_path, modules, a, b):
    body = decoder(modules).replace(a, "\0").replace(b, a).replace("\0", b)
    assert any("MatMul" in line for line in exceptions(fold(tmp_path, body))["17"])


@both_ways
def test_no_two_rewirings_read_the_same(tmp_path, modules):
    lines, rng = decoder(modules, layers=8).splitlines(), random.Random(modules)
    nodes = [i for i, line in enumerate(lines) if "onnx." in line]
    bodies = {"\n".join(lines)}
    while len(bodies) < 60:
        at = rng.choice(nodes[1:])
        source = lines[rng.choice([i for i in nodes if i < at][-30:])].split(":")[0]
        edited = re.sub(r"\(%[\w.]+", f"({source}", lines[at])
        bodies.add("\n".join([*lines[:at], edited, *lines[at + 1 :]]))
    assert len({fold(tmp_path, body) for body in bodies}) == len(bodies)


def test_the_odd_block_is_never_the_one_printed_and_like_ones_are_said_once(tmp_path):
    body = decoder(True, layers=12)
    for i in (1, 5, 6, 7):
        body = body.replace(f"layers.{i}.scale: f32[] = 0.5", f"layers.{i}.scale: f32[] = 2.0")
    assert exceptions(fold(tmp_path, body)) == {
        "1, 5..7": ["- weight %[i].scale: f32[] = 0.5", "+ weight %[i].scale: f32[] = 2.0"]
    }


def test_an_input_of_each_layer_is_no_difference(tmp_path):
    body = "".join(f"input %past.{i}.key: {T}\n" for i in range(32)) + decoder(True)
    body = re.sub(r"(layers\.(\d+)\.attn\.sub), %mask", r"\1, %past.\2.key", body)
    text = fold(tmp_path, body)
    assert "%past.{i}.key" in text and not exceptions(text)


def test_what_the_first_layer_makes_for_all_is_no_difference_in_the_others(tmp_path):
    body = decoder(True).replace(", %mask)", ", %layers.0.mask)")
    made = f"in layers.0.attn\n%layers.0.mask: {T} = onnx.Not(%mask)\n"
    found = exceptions(fold(tmp_path, body.replace("in layers.0.attn\n", made, 1)))
    assert found == {"0": [f"+ weight %mask: {T}", f"+ %layers.0.mask: {T} = onnx.Not(%mask)"]}


def test_repeats_nest(tmp_path):
    lines, x = [f"input %x: {T}"], "%x"
    for layer in range(4):
        for expert in range(8):
            p = f"layers.{layer}.experts.{expert}"
            alpha = 0.5 if (layer, expert) == (2, 5) else 0.1
            lines += [
                f"weight %{p}.w: f32[32,32] = absent\nin {p}",
                f"%{p}.up: {T} = onnx.MatMul({x}, %{p}.w)",
                f"%{p}.act: {T} = onnx.Elu(%{p}.up, alpha={alpha})",
            ]
        experts = ", ".join(f"%layers.{layer}.experts.{e}.act" for e in range(8))
        x = f"%layers.{layer}.sum"
        lines.append(f"in layers.{layer}\n{x}: {T} = onnx.Sum({experts})")
    text = fold(tmp_path, "\n".join([*lines, f"output {x}"]))
    assert "repeat 8 times, j = 0..7, where [j] is [i].experts.{j}" in text
    assert "onnx.MatMul(%[i-1].sum, %[j].w)" in text and text.count("weight") == 1
    assert exceptions(text)["2"][1] == (
        f"+ %[i].experts.5.act: {T} = onnx.Elu(%[i].experts.5.up, alpha=0.5)"
    )


def test_a_difference_inside_a_region_is_shown(tmp_path):
    lines = ["input %c: bool[]", f"input %v0: {T}"]
    for i in range(20):
        branches = [
            f"{name}_branch=graph {name}{i} {{ %{name}{i}: {T} = {op}(%v{i}) output %{name}{i} }}"
            for name, op in (("then", "onnx.Abs" if i == 9 else "onnx.Neg"), ("else", "onnx.Exp"))
        ]
        lines.append(f"%v{i + 1}: {T} = onnx.If(%c, {', '.join(branches)})")
    found = exceptions(fold(tmp_path, "\n".join([*lines, "output %v20"])))
    assert list(found) == ["9"] and any("onnx.Abs" in line for line in found["9"])


def test_a_folded_text_is_not_taken_for_a_model(tmp_path):
    irlens("dump", write_graph(tmp_path, decoder(True)), "--fold", "-o", tmp_path / "view.irl")
    assert "this is a folded view" in refusal("dump", tmp_path / "view.irl")
