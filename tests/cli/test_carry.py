"""Each step's cache and positions, held against the step before."""

import json

import numpy as np
import pytest
from harness import irlens, refusal
from onnx import TensorProto, helper, save
from safetensors.numpy import save_file

PROMPT, STEPS = 4, 4


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    def declare(name, dtype=TensorProto.FLOAT):
        return helper.make_tensor_value_info(name, dtype, [2, f"{name}_length"])

    nodes = [helper.make_node("Concat", [f"past_{x}", f"new_{x}"], [x], axis=1) for x in "kv"]
    inputs = [declare(name) for node in nodes for name in node.input]
    graph = helper.make_graph(
        nodes, "g", [*inputs, declare("at", TensorProto.INT64)], [declare("k"), declare("v")]
    )
    path = tmp_path_factory.mktemp("carry") / "model.onnx"
    save(helper.make_model(graph), path)
    return path


def decode(folder, faults=(), lacking=(), **described):
    """`k` is a whole cache, and `v` a window of 3. A fault makes an input from the last step."""
    rng = np.random.default_rng(0)
    caches = [{"input": f"past_{x}", "output": x, "axis": 1} for x in "kv"]
    caches[1]["keep"] = 3
    empty = np.zeros((2, 0), np.float32)
    now = {"past_k": empty, "past_v": empty, "at": np.arange(PROMPT) + np.array([[0], [10]])}
    for step in range(STEPS):
        for x in "kv":
            now[f"new_{x}"] = rng.random(now["at"].shape, np.float32)
            now[x] = np.concatenate([now[f"past_{x}"], now[f"new_{x}"]], axis=1)
        carry = json.dumps({"step": step, "caches": caches, "positions": "at"} | described)
        (folder / str(step)).mkdir()
        kept = {name: now[name].copy() for name in now if (step, name) not in lacking}
        save_file(kept, folder / f"{step}/000.safetensors", {"carry": carry})
        last = now
        now = {"past_k": last["k"], "past_v": last["v"][:, -3:], "at": last["at"][:, -1:] + 1}
        now |= {name: fault(last) for at, name, fault in faults if at == step + 1}
    return folder


def not_ok(model, folder, status, *flags):
    report = json.loads(
        irlens("check", model, folder, "--format=json", *flags, status=status).stdout
    )
    values = [v for v in report["values"] if v["verdict"] != "ok"]
    assert sum(report["summary"].values()) - report["summary"]["ok"] == len(values)
    assert all(v["op"] == "input" for v in values)
    return [
        (v.get("step"), v["name"], v["cause"]["text"] if v["cause"] else v["verdict"])
        for v in values
    ]


def test_a_window_may_keep_more_than_it_needs(model, tmp_path):
    decode(tmp_path, [(2, "past_v", lambda last: last["v"])])
    assert "9 of 9 inputs" in irlens("check", model, tmp_path).stdout


@pytest.mark.parametrize(
    ("name", "fault", "text"),
    [
        ("past_k", lambda last: last["past_k"], "stale: it is what step 0 gave"),
        ("past_v", lambda last: last["past_v"], "stale: it is what step 0 gave"),
        ("past_v", lambda last: last["k"][:, -3:], "swapped: it is what step 1 gave for 'past_k'"),
        ("past_k", lambda last: last["k"][:, 1:-1], "off by one: it lacks the newest entry"),
        ("past_k", lambda last: last["k"][:, 1:], "too short: its length is 4"),
        ("past_k", lambda last: last["k"][:, :0], "too short: its length is 0"),
        ("past_v", lambda last: last["v"][:, -2:], "gave 4 entries and 3 are needed"),
        ("past_k", lambda last: np.tile(last["k"], 2), "too long: its length is 10"),
        (
            "past_k",
            lambda last: last["k"] * np.float32([1, 1, 0, 1, 0]),
            "in 2 of its 5 entries, first in entry 2",
        ),
    ],
)
def test_a_bad_cache_is_named_once(model, tmp_path, name, fault, text):
    [(step, named, said)] = not_ok(model, decode(tmp_path, [(2, name, fault)]), 1)
    assert (step, named) == (2, name) and text in said


def test_positions_that_go_on_from_a_slip_inherit_it(model, tmp_path):
    decode(tmp_path, [(2, "at", lambda last: last["at"] + [[1], [0]])])
    said = "off by one: row 1 has 14 where 15 comes next"
    assert not_ok(model, tmp_path, 1) == [(2, "at", said), (3, "at", "inherited")]
    text = irlens("check", model, tmp_path, status=1).stdout
    assert text.startswith(f"step 2\nwrong  input 'at'  i64[2,1]\n  {said}\n")


def test_positions_that_recover_are_right_again(model, tmp_path):
    decode(
        tmp_path,
        [(1, "at", lambda last: last["at"][:, -1:] + 4), (2, "at", lambda last: last["at"] - 2)],
    )
    assert not_ok(model, tmp_path, 1) == [(1, "at", "off by 3: row 0 has 7 where 4 comes next")]


def test_what_cannot_be_held_against_anything_is_unchecked(model, tmp_path):
    decode(tmp_path, lacking=[(0, "v")])
    assert not_ok(model, tmp_path, 3) == [(1, "past_v", "unchecked")]
    inputs = ["at", "past_k", "past_v"]
    assert not_ok(model, tmp_path, 3, "--step=2") == [(None, name, "unchecked") for name in inputs]


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ({"caches": [{"input": "past_k"}]}, "a cache needs"),
        ({"step": "one"}, 'it needs a "step"'),
        ({"positions": "where"}, "'where', which is no input"),
    ],
)
def test_bad_metadata_is_refused(model, tmp_path, described, message):
    assert message in refusal("check", model, decode(tmp_path, **described))
