"""compare of a port's capture with its original's: by a map's bindings, and by the numbers alone.

Both sides are NumPy decoders that share only their weights.
"""

import json
import time

import numpy as np
import pytest
from harness import irlens, refusal
from safetensors.numpy import save_file

LAYERS, TOKENS, WIDTH, HEADS, INNER, WORDS = 4, 6, 32, 4, 48, 50
SIZE = WIDTH // HEADS
LOOSE = "--atol", "1e-4", "--rtol", "1e-4"
RANDOM = np.random.default_rng(0)


def matrix(rows, columns):
    return np.float32(RANDOM.normal(size=(rows, columns)) / rows**0.5)


SHAPES = dict.fromkeys("qkvo", (WIDTH, WIDTH)) | {
    "gate": (WIDTH, INNER),
    "up": (WIDTH, INNER),
    "down": (INNER, WIDTH),
}
WEIGHTS = [{name: matrix(*shape) for name, shape in SHAPES.items()} for _ in range(LAYERS)]
EMBEDDED, HEAD = matrix(TOKENS, WIDTH) * 3, matrix(WIDTH, WORDS)
PAIRS = np.arange(SIZE).reshape(2, -1).T.ravel()


def norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * np.float32(1.5)


def silu(x):
    return x / (1 + np.exp(-x))


def heads(x):
    return x.reshape(TOKENS, -1, SIZE).swapaxes(0, 1)


def attend(q, k, v, scale=SIZE**-0.5):
    scores = np.exp(heads(q) @ heads(k).swapaxes(1, 2) * scale) * np.tri(TOKENS, dtype="f4")
    return (scores / scores.sum(-1, keepdims=True) @ heads(v)).swapaxes(0, 1).reshape(TOKENS, -1)


def original():
    """By module, so each parent returns a copy of its last child's."""
    x = EMBEDDED
    seen = {"embed": x, "mask": np.tri(TOKENS, dtype="f4"), "zeros": 0 * x}
    for i, w in enumerate(WEIGHTS):
        own = {"norm1": (h := norm(x))} | {f"attn.{n}_proj": h @ w[n] for n in "qkv"}
        own["attn.o_proj"] = own["attn"] = attend(*(h @ w[n] for n in "qkv")) @ w["o"]
        own["norm2"] = h = norm(x := x + own["attn"])
        own |= {"mlp.gate": h @ w["gate"], "mlp.act": silu(h @ w["gate"]), "mlp.up": h @ w["up"]}
        own["mlp.down"] = own["mlp"] = own["mlp.act"] * own["mlp.up"] @ w["down"]
        own["out"] = x = x + own["mlp"]
        seen |= {f"layers.{i}.{name}": value for name, value in own.items()}
    seen |= {"head": norm(x) @ HEAD, ":output.logits": norm(x) @ HEAD}
    return {name: value[None] for name, value in seen.items()}


def port(ranks=1, faulty_layers=(), faulty_rank=0):
    """Fused, with no batch axis. Its fault is attention's scale, on one rank."""
    x, seen = EMBEDDED, [{"tokens": EMBEDDED, "scratch": 0 * EMBEDDED} for _ in range(ranks)]
    for i, w in enumerate(WEIGHTS):
        shares = [{"ln_a": norm(x)} for _ in seen]
        for rank, own in enumerate(shares):
            qkv = [own["ln_a"] @ np.hsplit(w[n], ranks)[rank] for n in "qkv"]
            scale = 2 if i in faulty_layers and rank == faulty_rank else SIZE**-0.5
            own["qkv"] = np.hstack(qkv)
            own["proj"] = attend(*qkv, scale) @ np.vsplit(w["o"], ranks)[rank]
        x = x + sum(own["proj"] for own in shares)
        down = 0
        for rank, own in enumerate(shares):
            own["ln_b"] = norm(x)
            gate, up = (own["ln_b"] @ np.hsplit(w[n], ranks)[rank] for n in ("gate", "up"))
            own |= {"gate_up": np.hstack([gate, up]), "product": silu(gate) * up}
            down = down + own["product"] @ np.vsplit(w["down"], ranks)[rank]
        for own, kept in zip(shares, seen, strict=True):
            own |= {"ffn": down, "residual": x}
            kept |= {f"blocks.{i}.{name}": value for name, value in own.items()}
        x = x + down
    return [own | {"logits": norm(x[-1:]) @ HEAD} for own in seen]


def write(path, tensors, ordered=True):
    if isinstance(tensors, list) and len(tensors) > 1:
        path.mkdir()
        for rank, own in enumerate(tensors):
            write(path / f"rank{rank}.safetensors", own, ordered)
        return path
    tensors = tensors[0] if isinstance(tensors, list) else tensors
    order = {"order": json.dumps(list(tensors))} if ordered else None
    save_file({name: np.ascontiguousarray(x) for name, x in tensors.items()}, path, order)
    return path


@pytest.fixture
def files(tmp_path):
    def save(a, b=None, ordered=True):
        return write(tmp_path / "a", a, ordered), write(tmp_path / "b", b or original(), ordered)

    return save


def report(*arguments, status):
    return json.loads(irlens("compare", "--format=json", *arguments, *LOOSE, status=status).stdout)


def judged(found):
    return {
        (p["name"], p["reference"]): p["passed"] for p in found["pairs"] if p["passed"] is not None
    }


def failures(found):
    return [pair for pair in found["pairs"] if pair["passed"] is False]


def wanted_pairs(prefix=""):
    stages = {
        "ln_a": ["norm1"],
        "qkv": ["attn.q_proj", "attn.k_proj", "attn.v_proj"],
        "proj": ["attn.o_proj"],
        "ln_b": ["norm2"],
        "gate_up": ["mlp.gate", "mlp.up"],
        "ffn": ["mlp.down", "out"],
    }
    return {(f"{prefix}tokens", "embed"), (f"{prefix}logits", "head")} | {
        (f"{prefix}blocks.{i}.{stage}", f"layers.{i}.{module}")
        for i in range(LAYERS)
        for stage, modules in stages.items()
        for module in modules
    }


@pytest.mark.parametrize("ordered", [True, False])
def test_a_healthy_port_is_paired_by_its_numbers(files, ordered):
    paths = files(port(), ordered=ordered)
    found = report(*paths, status=3)
    assert all(judged(found).values()) and not found["lost"]
    assert {("blocks.2.qkv", "layers.2.attn.k_proj"), ("blocks.3.ln_b", "layers.3.norm2")} <= set(
        judged(found)
    )
    assert {"mask", "zeros", "scratch", "blocks.0.product", "layers.0.mlp.act"} <= set(
        found["unpaired"]
    )
    assert not {"layers.0.attn", "layers.0.mlp", "blocks.0.qkv"} & set(found["unpaired"])
    irlens("compare", *paths, *LOOSE, "--allow-partial")
    if ordered:
        assert set(judged(found)) == wanted_pairs()
        assert found["layout"]["fused"] == ["blocks.*.qkv", "blocks.*.gate_up"]
        text = irlens("compare", *paths, *LOOSE, status=3).stdout
        assert "'blocks.*.qkv' is q_proj | k_proj | v_proj" in text
        assert "last token only: 'logits' is head[:, -1:]" in text
        assert "as two addends: 'blocks.*.ffn'" in text
        assert "paired only in part, in B: head, :output.logits" in text


def test_a_fault_is_placed_by_the_rule_of_other_layers(files):
    found = report(*files(port(faulty_layers=[2])), status=1)
    assert set(judged(found)) == wanted_pairs()
    first = failures(found)[0]
    assert (first["name"], first["paired_by"]) == ("blocks.2.proj", "rule")


def test_a_fault_in_every_layer_is_only_near_and_what_follows_it_fails(files):
    paths = files(port(faulty_layers=range(LAYERS)))
    found = report(*paths, status=1)
    assert failures(found)[0]["name"] == "blocks.1.ln_a"
    assert judged(found)["logits", "head"] is False
    assert set(judged(found)) <= wanted_pairs()
    text = irlens("compare", *paths, *LOOSE, status=1).stdout
    assert "the last pair that agrees before it is blocks.0.qkv" in text


def test_a_port_whose_end_agrees_with_nothing_never_passes(files):
    nameless = {f"node_{i}": x for i, x in enumerate(port(faulty_layers=[1])[0].values())}
    paths = files(nameless)
    found = report(*paths, "--allow-partial", status=3)
    assert found["lost"] and found["summary"]["passed"] and not failures(found)
    assert "nothing agrees at the end" in irlens("compare", *paths, *LOOSE, status=3).stdout


def test_ranks_hold_shards_addends_and_replicas(files):
    found = report(*files(port(ranks=2)), "--allow-partial", status=0)
    assert wanted_pairs("rank0/") | {("rank1/blocks.1.ln_a", "layers.1.norm1")} <= set(
        judged(found)
    )
    assert found["layout"]["summed"] == ["blocks.*.proj"]
    assert found["layout"]["sharded"] == ["blocks.*.qkv", "blocks.*.gate_up"]


@pytest.mark.parametrize("stage", ["blocks.1.qkv", "blocks.1.ln_b", "logits"])
@pytest.mark.parametrize("elements", [1, None])
def test_a_failure_names_its_rank(files, stage, elements):
    ranks = port(ranks=2)
    ranks[1][stage] = ranks[1][stage].copy()
    ranks[1][stage].reshape(-1)[:elements] += 5
    paths = files(ranks)
    assert {(p["name"], p["rank"]) for p in failures(report(*paths, status=1))} == {
        (f"rank1/{stage}", 1)
    }
    text = irlens("compare", *paths, *LOOSE, status=1).stdout
    assert f"failed  rank1/{stage}" in text and ("read as concat(" in text) == ("qkv" in stage)


def test_a_rank_with_other_inputs_is_no_replica(files):
    (own,) = port()
    other = {name: matrix(*x.shape) for name, x in own.items()}
    found = report(*files([other, own]), status=3)
    assert {name[:5] for name, _ in judged(found)} == {"rank1"}


def test_logits_are_not_held_against_what_they_cannot_be(tmp_path):
    (a,), b = port(), original()
    packed = a | {"logits": np.vstack([a["logits"], matrix(2, WORDS)])}
    report(write(tmp_path / "a", packed), write(tmp_path / "b", b), status=3)
    del b["head"], b[":output.logits"]
    b[":output"] = norm(b["layers.3.out"])
    report(write(tmp_path / "a", a), write(tmp_path / "b", b), status=3)


def test_the_layer_is_not_the_first_number_that_varies(files):
    a = {}
    for name, x in port(faulty_layers=[1])[0].items():
        if ".ln_" in name:
            a[f"{len(a) * 7:03}_norm_{1 + name.endswith('b')}-{name.split('.')[1]}"] = x
    references = [pair["reference"] for pair in report(*files(a), status=1)["pairs"]]
    assert references == [f"layers.{i}.norm{n}" for i in range(LAYERS) for n in (1, 2)]


LAYOUTS = {
    "reordered": heads,
    "interleaved": lambda x: x.reshape(TOKENS, HEADS, SIZE)[..., PAIRS],
    "padded": lambda x: np.pad(x, [(0, 2), (0, 8)]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_one_tensor(files, layout):
    b = original()
    a = {f"q-{i}": LAYOUTS[layout](b[f"layers.{i}.attn.q_proj"][0]) for i in range(LAYERS)}
    a["q-2"] = -a["q-2"]
    found = report(*files(a, b), status=1)
    assert judged(found) == {(f"q-{i}", f"layers.{i}.attn.q_proj"): i != 2 for i in range(LAYERS)}
    assert found["layout"][layout] == ["q-*"]
    assert ("q-0" in found["unpaired"]) == (layout == "padded")


@pytest.mark.parametrize("tolerance", ["1e-4", "10"])
def test_another_value_that_is_near_neither_fails_nor_passes(files, tolerance):
    (a,) = port()
    for i in range(LAYERS):  # as if before a bias
        a[f"blocks.{i}.proj"] = a[f"blocks.{i}.proj"] - matrix(1, WIDTH) / 100
    arguments = "--format=json", "--allow-partial", "--atol", tolerance
    pairs = json.loads(irlens("compare", *files(a), *arguments).stdout)["pairs"]
    near = [
        (p["paired_by"], p["passed"], p["failed"]) for p in pairs if p["name"].endswith(".proj")
    ]
    assert near == [("near", None, [])] * LAYERS


def test_a_rule_that_what_follows_belies_is_not_carried(files):
    (a,) = port()
    for i in range(1, LAYERS):  # as a query is its own rotation only in a layer that has none
        a[f"blocks.{i}.ln_b"] = np.roll(a[f"blocks.{i}.ln_b"], 1, -1)
    found = report(*files(a), status=3)
    assert "blocks.2.ln_b" in found["unpaired"]


def test_the_result_may_not_hide_an_order(files):
    (a,) = port()
    a["logits"] = a["logits"].reshape(2, -1).T.reshape(1, -1)
    assert [p["name"] for p in failures(report(*files(a), status=1))] == ["logits"]


def with_the_originals_names(tensors):
    names = {"ln_a": "norm1", "product": "mlp.act"}
    return {
        ".".join(names.get(part, part) for part in name.split(".")).replace("blocks", "layers"): x
        for name, x in tensors.items()
    }


def test_in_a_port_a_name_on_another_shape_is_paired_by_its_numbers(files):
    found = report(*files(with_the_originals_names(port()[0])), status=3)
    assert judged(found)["layers.1.norm1", "layers.1.norm1"]
    assert not any(name.endswith("mlp.act") for name, _ in judged(found))


def test_names_decide_as_ever_where_shapes_agree_or_nothing_shows_a_port(tmp_path):
    b = original()
    a = with_the_originals_names({name: x[None] for name, x in port()[0].items()})
    found = report(write(tmp_path / "a", a), write(tmp_path / "b", b), status=1)
    assert [p["name"] for p in failures(found)] == [f"layers.{i}.mlp.act" for i in range(LAYERS)]
    a = {"embed": b["embed"][0], "renamed": b["head"]}
    (failure,) = failures(report(write(tmp_path / "a", a), tmp_path / "b", status=1))
    assert (failure["name"], failure["note"]) == ("embed", "the shapes differ")


@pytest.mark.parametrize("like", ["polygraphy", "max"])
def test_other_tools_pair_by_name_alone(files, like):
    assert not report(*files(port()), "--like", like, status=3)["pairs"]


def test_a_map_has_bindings_and_parts(files, tmp_path):
    paths, rules = files(port(ranks=2, faulty_layers=[3], faulty_rank=1)), tmp_path / "map"
    rules.write_text(
        "concat(rank#/blocks.*.qkv[:, 16:32], -1) -> layers.*.attn.k_proj\n"
        "sum(rank#/blocks.*.proj) -> layers.*.attn\n"
        "rank#/logits -> head[:, -1]\n"
    )
    found = report(*paths, "--map", rules, status=1)
    assert len(found["pairs"]) == 2 * LAYERS + 2 and not found["omissions"]
    assert [(p.get("binding"), p.get("part"), p.get("rank")) for p in failures(found)] == [
        ("sum(rank0/blocks.3.proj, rank1/blocks.3.proj)", None, None),
        (None, "[:, -1]", 0),
        (None, "[:, -1]", 1),
    ]
    assert {"rank1/blocks.0.qkv", "head"} <= set(found["unpaired"])
    assert "rank1/blocks.0.proj" not in found["unpaired"]
    for rule, cause in (
        ("rank0/logits[:, 0:99] -> head", "no range"),
        ("rank0/logits -> head[:, 9]", "no range"),
        ("rank0/logits -> head[x]", "line 1"),
        ("sum(rank0/logits, lacking) -> head", "no tensor 'lacking'"),
    ):
        rules.write_text(rule)
        assert cause in refusal("compare", *paths, "--map", rules)


def test_all_of_a_fused_tensor_in_pairs_is_complete(files, tmp_path):
    x, rules = matrix(4, 8), tmp_path / "map"
    paths = files({"both": x}, {"left": x[:, :4], "right": x[:, 4:]})
    rules.write_text("both[:, :4] -> left\nboth[:, 4:] -> right")
    assert len(report(*paths, "--map", rules, status=0)["pairs"]) == 2
    assert len(report(*paths, status=0)["pairs"]) == 2


PORTS = {
    "ranks": lambda: port(ranks=2, faulty_layers=[2]),
    "namesakes": lambda: with_the_originals_names(port()[0]),
    "unbatched": lambda: {name: x for name, x in port()[0].items() if ".ln_" in name},
}


@pytest.mark.parametrize("kind", PORTS)
def test_a_saved_map_makes_the_same_pairs(files, tmp_path, kind):
    paths, rules, status = files(PORTS[kind]()), tmp_path / "map", 1 if kind == "ranks" else 3
    before = report(*paths, "--save-map", rules, status=status)
    after = report(*paths, "--map", rules, status=status)
    assert judged(before) == judged(after) and not after["omissions"]
    assert rules.read_text().count(" -> ") <= 14
    assert "being read" in refusal("compare", *paths, "--save-map", paths[1])


def test_the_time_is_linear_in_the_tensors(tmp_path):
    def seconds(layers):
        values = np.float32(RANDOM.normal(size=(layers, 2, 4, 16)))
        a = {f"h.{i}.xy": np.hstack(x) for i, x in enumerate(values)}
        a |= {f"h.{i}.own": x[0] ** 3 - x[1] for i, x in enumerate(values)}
        b = {f"l.{i}.{n}": y for i, x in enumerate(values) for n, y in zip("xy", x, strict=True)}
        paths = write(tmp_path / "a", a, False), write(tmp_path / "b", b)
        start = time.perf_counter()
        text = irlens("compare", *paths, "--allow-partial", "--quiet").stdout
        assert f"{2 * layers:,} passed" in text
        return time.perf_counter() - start

    assert seconds(8000) < 40 * seconds(500)
