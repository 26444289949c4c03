"""Ranks in a report, and the maps that --save-map writes.

The engine is written in NumPy. Each rank holds the residual stream whole, and a share of each MLP.
"""

import json

import numpy as np
import pytest
from graphs import write_graph
from harness import FINDINGS, irlens, refusal
from safetensors.numpy import save_file

TOKENS, WIDTH, HIDDEN, LAYERS, RANKS = 6, 16, 48, 3, 3
MAP = """\
rank#/b.*.norm -> layers.*.norm
concat(rank#/b.*.up, -1) -> layers.*.up
rank#/b.*.down -> layers.*.down
rank#/b.*.out -> layers.*.out
"""
RANDOM = np.random.default_rng(0)
INPUTS = {"x": RANDOM.standard_normal((TOKENS, WIDTH), np.float32)} | {
    f"{name}{layer}": RANDOM.standard_normal(shape, np.float32) / 4
    for layer in range(LAYERS)
    for name, shape in {"u": (WIDTH, HIDDEN), "d": (HIDDEN, WIDTH)}.items()
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    lines = [f"input %{name}: f32{list(x.shape)}" for name, x in INPUTS.items()]
    x = "%x"
    for layer in range(LAYERS):
        at = f"%layers.{layer}"
        lines += [
            f"{at}.norm = onnx.Tanh({x})",
            f"{at}.up = onnx.MatMul({at}.norm, %u{layer})",
            f"{at}.down = onnx.MatMul({at}.up, %d{layer})",
            f"{at}.out = onnx.Add({x}, {at}.down)",
        ]
        x = f"{at}.out"
    return write_graph(tmp_path_factory.mktemp("maps"), "\n".join([*lines, f"output {x}"]))


def run_engine(faults=(), ranks=RANKS):
    """Each faulty tensor is off by a tenth, in a direction of its own unless all ranks' are."""
    tensors = {}

    def keep(rank, name, x):
        key = f"rank{rank}/b.{layer}.{name}"
        for fault in {key, key.partition("/")[2]} & set(faults):
            x = x + np.random.default_rng(list(fault.encode())).normal(0, 0.1, x.shape)
        tensors[key] = x.astype(np.float32)
        return tensors[key]

    streams = [INPUTS["x"]] * ranks
    for layer in range(LAYERS):
        ups, downs = np.split(INPUTS[f"u{layer}"], ranks, 1), np.split(INPUTS[f"d{layer}"], ranks)
        total = sum(
            keep(r, "up", keep(r, "norm", np.tanh(x)) @ ups[r]) @ downs[r]
            for r, x in enumerate(streams)
        )
        streams = [keep(r, "out", x + keep(r, "down", total)) for r, x in enumerate(streams)]
    return tensors


@pytest.fixture
def case(model, tmp_path):
    """The arguments of a check."""

    def write(tensors, rules=MAP):
        capture, path = tmp_path / "capture.safetensors", tmp_path / "engine.map"
        tensors = {key: np.ascontiguousarray(x) for key, x in (INPUTS | tensors).items()}
        save_file(tensors, capture, {"order": json.dumps(list(tensors))})
        path.write_text(rules)
        return "check", model, capture, "--map", path

    return write


def values_of(*arguments, status):
    return json.loads(irlens(*arguments, "--format=json", status=status).stdout)["values"]


def findings_of(arguments):
    return [v for v in values_of(*arguments, status=1) if v["verdict"] in FINDINGS]


def test_equal_replicas_are_judged_once(case):
    assert len(values_of(*case(run_engine()), status=0)) == 4 * LAYERS


@pytest.mark.parametrize("rank", range(RANKS))
@pytest.mark.parametrize("name", ["norm", "up", "down", "out"])
def test_one_ranks_fault_is_one_finding_that_names_it(case, name, rank):
    key = f"rank{rank}/b.0.{name}"
    values = values_of(*case(run_engine([key])), status=1)
    (found,) = [v for v in values if v["verdict"] in FINDINGS]
    assert (found["key"], found["rank"], found["wrong_ranks"]) == (key, rank, [rank])
    assert found["right_ranks"] == [other for other in range(RANKS) if other != rank]
    assert {v.get("inherited_from", found["name"]) for v in values} == {found["name"]}
    assert all(v["verdict"] != "unchecked" for v in values)


def test_the_text_names_the_key_the_rank_and_the_binding(case):
    text = irlens(*case(run_engine(["rank1/b.1.up"])), status=1).stdout
    assert "in 'rank1/b.1.up'; the share is wrong on rank 1, and right on ranks 0, 2\n" in text
    assert "read as concat(rank#/b.1.up, -1)\n" in text
    text = irlens(*case(run_engine(["rank2/b.1.norm"])), status=1).stdout
    assert "as 'rank2/b.1.norm'; it is wrong on rank 2, and right on ranks 0, 1\n" in text


@pytest.mark.parametrize(
    "later", ["rank1/b.1.norm", "rank1/b.1.up", "rank0/b.1.up", "rank1/b.2.out"]
)
def test_a_later_fault_is_found_on_a_rank_that_is_wrong_already(case, later):
    faults = ["rank1/b.0.out", later]
    assert [v["key"] for v in findings_of(case(run_engine(faults)))] == faults


def test_what_an_uncaptured_all_reduce_spreads_is_inherited(case):
    tensors = {key: x for key, x in run_engine(["rank1/b.0.out"]).items() if key.endswith("out")}
    found = findings_of(case(tensors, "rank#/b.*.out -> layers.*.out"))
    assert [v["key"] for v in found] == ["rank1/b.0.out"]


def test_equal_faulty_replicas_are_one_finding(case):
    (found,) = findings_of(case(run_engine(["b.1.down"])))
    assert found["wrong_ranks"] == [0, 1, 2] and "right_ranks" not in found


def test_a_replica_is_not_right_for_being_near_a_wrong_one(case):
    tensors = run_engine(["b.2.out"], ranks=2)
    tensors["rank1/b.2.out"] = np.nextafter(tensors["rank0/b.2.out"], np.float32(9))
    assert [v["wrong_ranks"] for v in findings_of(case(tensors))] == [[0], [1]]


@pytest.mark.parametrize("spoil", [lambda x: 1.5 * x, np.zeros_like, np.flipud])
@pytest.mark.parametrize("rank", range(RANKS))
def test_the_rank_whose_term_spoils_a_sum_is_named(case, rank, spoil):
    tensors = {key: x for key, x in run_engine().items() if key.endswith("0.up")}
    for r, down in enumerate(np.split(INPUTS["d0"], RANKS)):
        term = tensors[f"rank{r}/b.0.up"] @ down
        tensors[f"rank{r}/term"] = spoil(term) if r == rank else term
    rules = "concat(rank#/b.0.up, -1) -> layers.0.up\nsum(rank#/term) -> layers.0.down"
    (found,) = findings_of(case(tensors, rules))
    assert (found["key"], found["rank"]) == (f"rank{rank}/term", rank)


def test_no_rank_is_blamed_for_a_sum_that_no_one_term_spoils(case):
    tensors = run_engine()  # whose `down` is the total already
    (found,) = findings_of(case(tensors, MAP.replace("rank#/b.*.down", "sum(rank#/b.*.down)")))[:1]
    assert found["key"] == "rank0/b.0.down" and not {"rank", "wrong_ranks"} & set(found)


def test_a_finding_on_one_rank_is_extracted_with_that_ranks_sources(case, tmp_path):
    _, model, capture, *flags = case(run_engine(["rank0/b.0.out", "rank1/b.1.norm"]))
    irlens("extract", model, "rank1/b.1.norm", "--capture", capture, *flags, "-o", tmp_path / "c")
    irlens("check", tmp_path / "c", status=1)


def one_rank(name, faults=()):
    """`name` takes a tensor's place, layer and stage."""
    tensors = run_engine(faults, ranks=1)
    stages = [key.split(".")[1:] for key in tensors]
    keys = [name(place, *stage) for place, stage in enumerate(stages)]
    rules = {key: "layers.{}.{}".format(*stage) for key, stage in zip(keys, stages, strict=True)}
    return dict(zip(keys, tensors.values(), strict=True)), rules


def saved(arguments, path, status=0):
    """The rules that it writes, once they have given the same verdicts."""
    before = values_of(*arguments, "--save-map", path, status=status)
    assert values_of(*arguments[:3], "--map", path, status=status) == before
    return [line for line in path.read_text().splitlines() if line and line[0] != "#"]


def test_a_saved_map_is_folded_over_layers_and_ranks(case, tmp_path):
    unfolded = [
        f"concat(rank0/b.{n}.up, rank1/b.{n}.up, rank2/b.{n}.up, -1) -> layers.{n}.up\n"
        + "".join(
            f"rank{r}/b.{n}.{s} -> layers.{n}.{s}\n"
            for s in ("norm", "down", "out")
            for r in range(RANKS)
        )
        for n in range(LAYERS)
    ]
    rules = saved(case(run_engine(["rank1/b.1.out"]), "".join(unfolded)), tmp_path / "saved", 1)
    assert [rule for rule in rules if "layers" in rule] == MAP.splitlines()


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("{place:04}_{stage}-{layer} (view)", 4),
        ("norm_1.{layer}.{stage}_2", 4),
        ("# {stage} -> {layer}, ;=", 12),
        (" {stage} -> {layer}, ;= ", 4),
        ("node_{place}", 4),
        ("{stage}*[{layer}]'\"`\\x41\né", 12),
        ("sum({stage}{layer})", 12),
        ("{place}", 4),
        ("{place:03}_{layer}", 4),
    ],
)
def test_any_names_are_saved_so_that_they_read_back(case, tmp_path, name, count):
    tensors, rules = one_rank(lambda p, n, s: name.format(place=p, layer=n, stage=s), ["b.1.up"])
    quoted = {
        "`\\x" + key.encode().hex(" ").replace(" ", "\\x") + "`": to for key, to in rules.items()
    }
    lines = saved(case(tensors, json.dumps(quoted)), tmp_path / "saved", 1)
    assert sum("layers" in line for line in lines) == count


@pytest.mark.parametrize(("count", "paired"), [(3, 3), (2, 2), (9, 3)])
def test_a_star_may_count_keys_that_are_numbered_through(case, count, paired):
    tensors, _ = one_rank(lambda place, *_: f"t{place:02}")
    tensors = {key: x for key, x in tensors.items() if int(key[1:]) % 4 == 3}
    values = values_of(*case(tensors, f"t{{03+4*<{count}}} -> layers.*.out"), status=0)
    assert [v["key"] for v in values] == ["t03", "t07", "t11"]
    report = irlens(*case(tensors, f"t{{03+4*<{count}}} -> layers.*.out"), "--format=json")
    assert json.loads(report.stdout)["matched"]["map"] == paired


def test_a_key_that_a_saved_pattern_would_take_has_a_rule_of_its_own(case, tmp_path):
    tensors, rules = one_rank(lambda _, layer, stage: f"{stage}.{layer}")
    tensors |= {
        "norm.7": np.ones(3),
        "up.7": np.ones(3),
        "table.0": np.ones(4),
        "table.1": np.ones(5),
    }
    rules |= {"norm.7": "(own)", "table.*": "(own)"}
    lines = saved(case(tensors, json.dumps(rules)), tmp_path / "saved")
    assert {"norm.* -> layers.*.norm", "norm.7 -> (own)", "table.# -> (own)"} < set(lines)
    assert {"up.* -> layers.*.up", "up.7 -> (own)"} < set(lines)


def test_padding_and_the_engines_own_keys_are_no_gap_once_the_map_says_so(case, tmp_path):
    tensors = run_engine(ranks=1) | {f"table.{n}": np.arange(3) + n for n in range(3)}
    for layer in range(LAYERS):
        tensors[f"rank0/b.{layer}.up"] = np.pad(tensors[f"rank0/b.{layer}.up"], [(0, 0), (0, 16)])
    rules = MAP.replace("concat(rank#/b.*.up, -1)", "rank0/b.*.up[:, :48]") + "table.* -> (own)\n"
    assert "no value for 3 keys" in irlens(*case(tensors, rules), status=3).stdout
    arguments = case(tensors, rules + "rank0/b.*.up -> (own)")
    for form in "text", "markdown", "html":
        assert "own, and not judged, 3 keys: " in irlens(*arguments, "--format", form).stdout
    assert json.loads(irlens(*arguments, "--format=json").stdout)["own"] == ["table.*"]
    assert "rank#/b.#.up -> (own)" in saved(arguments, tmp_path / "saved")


def test_a_map_is_never_saved_over_another_file_of_the_command(case, tmp_path):
    arguments = case(run_engine())
    for path in arguments[1], arguments[2], arguments[4]:
        before = path.read_bytes()
        assert "being read" in refusal(*arguments, "--save-map", path)
        assert path.read_bytes() == before
    assert "-o names it" in refusal(
        *arguments, "--save-map", tmp_path / "a", "-o", f"{tmp_path}/./a"
    )


def test_the_parts_after_a_faulty_part_inherit_from_it(case):
    tensors, _ = one_rank(lambda _, layer, stage: f"{stage}.{layer}", ["b.2.norm"])
    rules = "".join(
        f"{s}.* -> layers.*.{s}\n{s}.2 -> layers.2.{s}[-1:]\n"
        for s in ("norm", "up", "down", "out")
    )
    tensors = {key: x[-1:] if key.endswith("2") else x for key, x in tensors.items()}
    found = [v["key"] for v in findings_of(case(tensors, rules))]
    assert found == ["norm.2"]
