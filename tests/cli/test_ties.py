"""A tie is a set of answers. Each of them passes, and nothing between or beside them does."""

import itertools
import json

import numpy as np
import pytest
from graphs import F16, F32, normal, write_graph, write_tensors
from harness import check, irlens, verdicts

NAMES = {"float16": "f16", "float32": "f32", "int64": "i64", "uint8": "u8"}
OK, WRONG, UNCHECKED = "ok", "wrong", "unchecked"


def declared(inputs):
    return "\n".join(f"input %{k}: {NAMES[v.dtype.name]}{list(v.shape)}" for k, v in inputs.items())


@pytest.fixture
def judge(tmp_path):
    """The verdict on `y`. Every other captured value must be right."""

    def run(body, inputs, y, **others):
        inputs = {name: np.asarray(value) for name, value in inputs.items()}
        dialect = "onnx" if "onnx." in body else "fx"
        text = f"{declared(inputs)}\n{body.replace('; ', chr(10))}\noutput %y"
        capture = write_tensors(tmp_path, inputs | others | {"y": y})
        report = check(write_graph(tmp_path, text, dialect), capture)
        assert set(verdicts(report)) <= {"y"}
        return report["values"]["y"]["verdict"]

    return run


def peaks(*places, width=1000):
    x = normal(4, width, dtype=F16)
    x[0, list(places)] = 9
    return x


@pytest.mark.parametrize(
    ("body", "then"),
    [
        ("%y = onnx.ArgMax(%s, axis=1, keepdims=0)", lambda i: i),
        ("%y = onnx.ArgMax(%s, axis=1, keepdims=0, select_last_index=1)", lambda i: i),
        ("%n = onnx.Neg(%s); %y = onnx.ArgMin(%n, axis=1, keepdims=0)", lambda i: i),
        (
            "%i = onnx.ArgMax(%s, axis=1); %t = onnx.Transpose(%i); %y = onnx.Cast(%t, to=1)",
            lambda i: F32([i]),
        ),
        ("%y = aten.argmax(%s, dim=1)", lambda i: i),
        ("%v, %i = aten.max.dim(%s, dim=1); %y = aten.flip(%i, dims=[0])", lambda i: i[::-1]),
        ("%v, %y = aten.topk(%s, k=1)", lambda i: i[:, None]),
        (
            "%i = aten.argsort(%s, descending=true); %y = aten.select.int(%i, dim=1, index=0)",
            lambda i: i,
        ),
        ("%i = aten.argmax(%s, dim=1); %y = aten.floor_divide(%i, other=7)", lambda i: i // 7),
        (
            "%i = aten.argmax(%s, dim=1); %t = aten.t(%x); %y = aten.index.Tensor(%t, [%i])",
            lambda i: peaks(10, 990).T[i],
        ),
        (
            "%v, %y = aten.max_pool1d_with_indices(%s, kernel_size=[1000])",
            lambda i: i[:, None],
        ),
    ],
)
def test_a_tied_index_is_one_of_its_answers(judge, body, then):
    x = peaks(10, 990)
    square = "onnx.Mul" if "onnx." in body else "aten.mul.Tensor"
    inputs, index = {"x": x, "k": F16(1.1)}, (x * F16(1.1)).argmax(1)
    for index[0], verdict in [(10, OK), (990, OK), (500, WRONG), (991, WRONG), (-700, WRONG)]:
        if index[0] == 991 and "floor_divide" in body:
            continue
        found = judge(f"%s = {square}(%x, %k); {body}", inputs, then(index), s=x * F16(1.1))
        assert found == verdict, index[0]


def test_hardmax_has_one_winner(judge):
    x = F16([[9, 1, 9, 9]])
    for y, verdict in [
        ([0, 0, 1, 0], OK),
        ([0, 1, 0, 0], WRONG),
        ([1, 0, 1, 0], WRONG),
        ([0.5, 0, 0.5, 0], WRONG),
        ([0, 0, 0, 0], WRONG),
    ]:
        assert judge("%s = onnx.Exp(%x); %y = onnx.Hardmax(%s)", {"x": x}, F16([y])) == verdict


def allowed_orders(x, reach, k, is_sorted):
    """By trying each order: no element may come after one that is surely smaller."""
    low, high = x - reach, x + reach
    for order in itertools.permutations(range(len(x))):
        if all(high[a] >= low[b] for a, b in itertools.combinations(order, 2)):
            yield from [order[:k]] if is_sorted else itertools.permutations(order[:k])


@pytest.mark.parametrize("has_noise", [False, True])
def test_ranks_are_judged_as_trying_every_order_would(has_noise, tmp_path):
    """Numbers near 64 in f16 are a sixteenth apart, and a rounding's 8σ is 2.3 of those."""
    rng, lines, tensors, expected = np.random.default_rng(0), [], {"one": F16(1)}, {}
    for i in range(300):
        x = F16(64 + rng.integers(0, 6, 5) * 3 / 16 + 2 / 16)
        k, is_sorted = int(rng.integers(2, 6)), bool(rng.integers(3))
        reach = 8 * 2**-11 * x.astype(float) / 3**0.5 * has_noise
        allowed = sorted(set(allowed_orders(x.astype(float), reach, k, is_sorted)))
        answer = np.array(allowed[rng.integers(len(allowed))])
        answer[rng.integers(k, size=i % 3)] = rng.integers(5, size=i % 3)
        seen = slice(int(rng.integers(k)) if i % 2 and is_sorted else 0, None)
        # Elements too small to matter keep the ties a small part of the row.
        tensors |= {f"x{i}": np.append(x, F16([1, 2, 3, 4, 5, 6])), f"y{i}": answer[seen]}
        is_allowed = any(order[seen] == tuple(answer[seen]) for order in allowed)
        expected[f"y{i}"] = OK if is_allowed else WRONG
        lines += [
            f"%s{i} = " + (f"aten.mul.Tensor(%x{i}, %one)" if has_noise else f"aten.alias(%x{i})"),
            f"%v{i}, %i{i} = aten.topk(%s{i}, k={k}, sorted={str(is_sorted).lower()})",
            f"%y{i} = aten.slice.Tensor(%i{i}, dim=0, start={seen.start})",
        ]
    inputs = {name: np.asarray(value) for name, value in tensors.items() if name[0] != "y"}
    body = "\n".join([declared(inputs), *lines, *(f"output %{name}" for name in expected)])
    report = check(write_graph(tmp_path, body, "fx"), write_tensors(tmp_path, tensors))
    assert {name: v["verdict"] for name, v in report["values"].items()} == expected
    assert 50 < list(expected.values()).count(WRONG) < 200


def test_many_equal_keys_may_come_in_any_order_but_each_only_once(judge):
    rng = np.random.default_rng(0)
    keys = rng.integers(0, 3, (1500, 2))
    order = np.argsort(keys + rng.random(keys.shape), axis=0)
    direct = "%v, %y = aten.sort(%x, dim=0)"
    moved = """%i = aten.argsort(%x, dim=0); %f = aten.flip(%i, dims=[0])
        %y = aten.to.dtype(%f, dtype=i32)"""
    for verdict in (OK, WRONG):
        assert judge(direct, {"x": keys}, order) == verdict
        assert judge(moved, {"x": keys}, order[::-1].astype("i4")) == verdict
        order[5, 1] = order[6, 1]


def test_unsorted_values_go_with_their_indices(judge):
    x, body = F32([0, 9, 8, 1, 7]), "%y, %i = aten.topk(%x, k=3, sorted=false)"
    assert judge(body, {"x": x}, F32([7, 9, 8])) == OK
    assert judge(body, {"x": x}, F32([7, 9, 9])) == WRONG
    assert judge(body, {"x": x}, F32([7, 9, 8.5])) == WRONG
    assert judge(body, {"x": x}, F32([7, 9, 8]), i=np.array([4, 1, 2])) == OK
    assert judge(body, {"x": x}, F32([9, 8, 7]), i=np.array([4, 1, 2])) == WRONG


def test_an_index_that_could_be_anything_proves_nothing(judge):
    x, body = F16(np.arange(8) / 64), "%s = aten.add.Tensor(%x, other=100); %y = aten.argmax(%s)"
    assert judge(body, {"x": x}, np.array(2)) == UNCHECKED


# `v` is 3 in its first element, and rounding decides on which side.
THIRDS = "%t = aten.div.Tensor(%x, other=3); %v = aten.mul.Tensor(%t, other=3); "
ABOVE = "%c = aten.gt.Scalar(%v, other=3); "


@pytest.mark.parametrize(
    ("body", "rest", "allowed", "others"),
    [
        ("%y = aten.floor(%v)", 7.0, [2, 3], [2.5, 4]),
        ("%y = aten.ceil(%v)", 8.0, [3, 4], [3.5, 2]),
        ("%y = aten.to.dtype(%v, dtype=i64)", 7, [2, 3], [4, 1]),
        ("%f = aten.floor(%v); %y = aten.mul.Tensor(%f, other=10)", 70.0, [20, 30], [25, 40]),
        ("%y = aten.remainder.Scalar(%v, other=3)", 1.5, [0, 3], [1.5, -3]),
        ("%n = aten.neg(%v); %y = aten.fmod.Scalar(%n, other=3)", -1.5, [0, -3], [-1.5, 3]),
        ("%d = aten.sub.Tensor(%v, other=3); %y = aten.sign(%d)", 1.0, [-1, 0, 1], [0.5, 2]),
        ("%y = aten.threshold(%v, threshold=3, value=-9)", 7.5, [3, -9], [0, 12]),
        (ABOVE + "%y = aten.masked_fill.Scalar(%x, %c, value=9)", 9.0, [3, 9], [6, -3]),
        (ABOVE + "%y = aten.to.dtype(%c, dtype=i64)", 1, [0, 1], [-1, 2]),
        (ABOVE + "%y = aten.mul.Tensor(%x, %c)", 7.5, [0, 3], [1.5, -3]),
        (
            "%e = aten.arange(end=5); %y = aten.bucketize.Tensor(%v, %e)",
            5,
            [3, 4],
            [2, 5],
        ),
        (
            "%d = aten.sub.Tensor(%v, other=3); %n = aten.neg(%x); %y = aten.atan2(%d, %n)",
            np.arctan2(4.5, -7.5),
            [np.pi, -np.pi],
            [0, 3 * np.pi],
        ),
    ],
)
def test_a_step_falls_to_one_side_or_the_other(judge, body, rest, allowed, others):
    dtype = F32 if isinstance(rest, float) else np.int64
    for first in allowed + others:
        y = np.array([first, rest, rest, rest], dtype)
        found = judge(THIRDS + body, {"x": F32([3, 7.5, 7.5, 7.5])}, y)
        assert found == (OK if first in allowed else WRONG), first


def test_what_one_step_feeds_must_agree_on_its_side(judge):
    x = F32([3, *np.repeat([0.5, 1.5, 2.5, 3.5], 40)])
    body = THIRDS + "%y = aten.histc(%v, bins=4, min=0, max=4)"
    for last, verdict in [([41, 40], OK), ([40, 41], OK), ([41, 41], WRONG), ([40.5, 40.5], WRONG)]:
        assert judge(body, {"x": x}, F32([40, 40, *last])) == verdict
    body = THIRDS + ABOVE + "%y = aten.count_nonzero(%c)"
    for count, verdict in [(40, OK), (41, OK), (39, WRONG)]:
        assert judge(body, {"x": x}, np.array(count)) == verdict


def test_a_mask_of_the_top_k_has_k_ones(judge):
    body = """%v, %i = aten.topk(%x, k=2); %z = aten.zeros_like(%x)
        %y = aten.scatter.value(%z, 0, %i, 1)"""
    for y, verdict in [([0, 1, 0, 1], OK), ([0, 1, 1, 1], WRONG), ([0, 0.5, 0.5, 1], WRONG)]:
        assert judge(body, {"x": F32([1, 5, 5, 5])}, F32(y)) == verdict


def test_a_half_has_two_codes(judge):
    inputs = {"x": F32([0.25, 0.25, 0.7]), "s": F32(0.1)}
    codes = "%y = onnx.QuantizeLinear(%x, %s)"
    back = "%q = onnx.QuantizeLinear(%x, %s); %y = onnx.DequantizeLinear(%q, %s)"
    for first, verdict in [(2, OK), (3, OK), (1, WRONG), (4, WRONG)]:
        assert judge(codes, inputs, np.uint8([first, 3, 7])) == verdict
    for first, verdict in [(2, OK), (3, OK), (2.5, WRONG), (1, WRONG)]:
        assert judge(back, inputs, F32([first, 3, 7]) * F32(0.1)) == verdict


def test_a_small_float_is_one_of_two_neighbours(judge):
    body = THIRDS + "%q = aten.to.dtype(%v, dtype=f8e4m3fn); %y = aten.to.dtype(%q, dtype=f32)"
    for first, verdict in [(3, OK), (3.25, OK), (3.125, WRONG), (2.75, WRONG)]:
        assert judge(body, {"x": F32([3.125, 7, 7])}, F32([first, 7, 7])) == verdict


def test_a_nearest_sample_is_one_of_the_elements(judge):
    """0.6 is a little more in f32, so that 3 / 0.6 is just under 5, or rounds to it."""
    body = """%y = onnx.Resize(%x, none, %s, mode="nearest", nearest_mode="floor",
        coordinate_transformation_mode="asymmetric")"""
    inputs = {"x": np.arange(100, 108, dtype=F32), "s": F32([0.6])}
    for last, verdict in [(104, OK), (105, OK), (104.5, WRONG), (103, WRONG)]:
        assert judge(body, inputs, F32([100, 101, 103, last])) == verdict


def test_of_several_updates_to_one_place_one_lands(judge):
    inputs = {"x": F32([50, 60, 80]), "at": np.array([1, 2, 1, 1]), "u": F32([10, 70, 30, 90])}
    for landed, verdict in [(10, OK), (30, OK), (90, OK), (60, WRONG), (20, WRONG)]:
        found = judge("%y = onnx.ScatterElements(%x, %at, %u)", inputs, F32([50, landed, 70]))
        assert found == verdict


def suppressed(boxes, scores, preference, limit):
    def overlap(a, b):
        shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
        return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)

    kept = []
    for box in sorted(preference, key=lambda box: -scores[box]):
        if scores[box] > 0.5 and all(overlap(boxes[box], boxes[k]) <= 0.377 for k in kept):
            kept.append(box)
    return tuple(kept[:limit])


def test_suppression_is_judged_as_trying_every_order_would(tmp_path):
    rng, lines, expected = np.random.default_rng(0), [], {}
    tensors = {"iou": F32(0.377), "least": F32(0.5), "two": np.array(2)}
    for i in range(60):
        corners = rng.integers(0, 4, (5, 2))
        boxes, scores = F32(np.hstack([corners, corners + 5])), F32(rng.integers(0, 3, 5))
        scores[0], limit = 2, int(rng.integers(2, 6))
        orders = itertools.permutations(range(5))
        allowed = sorted({suppressed(boxes, scores, order, limit) for order in orders})
        answer = list(allowed[rng.integers(len(allowed))])
        if i % 3 == 1:
            answer[-1] = int(rng.integers(5))
        elif i % 3 == 2:
            answer = answer[:-1] if rng.integers(2) else [*answer, int(rng.integers(5))]
        rows = np.array([[0, 0, box] for box in answer], np.int64).reshape(-1, 3)
        tensors |= {f"b{i}": boxes[None], f"s{i}": scores[None, None], f"n{i}": np.array(limit)}
        tensors[f"y{i}"] = rows[:, 2] if i % 2 else rows
        expected[f"y{i}"] = OK if tuple(answer) in allowed else WRONG
        lines += [
            f"%k{i} = onnx.NonMaxSuppression(%b{i}, %s{i}, %n{i}, %iou, %least)",
            f"%y{i} = "
            + (f"onnx.Gather(%k{i}, %two, axis=1)" if i % 2 else f"onnx.Identity(%k{i})"),
        ]
    inputs = {name: np.asarray(value) for name, value in tensors.items() if name[0] != "y"}
    body = "\n".join([declared(inputs), *lines, *(f"output %{name}" for name in expected)])
    report = check(write_graph(tmp_path, body), write_tensors(tmp_path, tensors))
    assert {name: v["verdict"] for name, v in report["values"].items()} == expected
    assert 15 < list(expected.values()).count(WRONG) < 45


# Rows are sorted by their keys, worked on, and put back in one of these ways.
SORTED = """%k, %p = aten.sort(%keys); %rows = aten.index.Tensor(%x, [%p])
    %scales = aten.index.Tensor(%w, [%k]); %h = aten.tanh(%rows); %g = aten.mul.Tensor(%h, %rows)
    %z = aten.mul.Tensor(%g, %scales); """
UNDONE = {
    "sorted again": "%back = aten.argsort(%p); %y = aten.index.Tensor(%z, [%back])",
    "put": "%none = aten.empty_like(%z); %y = aten.index_put(%none, [%p], %z)",
    "added": "%none = aten.zeros_like(%z); %y = aten.index_add(%none, 0, %p, %z)",
}
KEYS = np.random.default_rng(0).integers(0, 4, 24)
ROWS = {"keys": KEYS, "x": normal(24, 8), "w": normal(4, 8)}
ORDERS = {
    "stable": np.argsort(KEYS, kind="stable"),
    "shuffled": np.argsort(KEYS + np.random.default_rng(1).random(24)),
}


def worked_on(w=ROWS["w"]):
    return np.tanh(ROWS["x"]) * ROWS["x"] * w[KEYS]


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
@pytest.mark.parametrize("undoing", UNDONE.values(), ids=UNDONE)
def test_an_order_that_is_undone_is_no_tie(judge, undoing, order):
    for between in [{}, {"h": np.tanh(ROWS["x"][order])}]:
        assert judge(SORTED + undoing, ROWS, worked_on(), **between) == OK
        assert judge(SORTED + undoing, ROWS, worked_on(ROWS["w"][::-1]), **between) == WRONG


def test_a_fault_that_hides_an_order_is_found_once(tmp_path):
    h = np.sin(ROWS["x"][ORDERS["shuffled"]])
    y = np.sin(ROWS["x"]) * ROWS["x"] * ROWS["w"][KEYS]
    text = f"{declared(ROWS)}\n{SORTED}{UNDONE['put']}\noutput %y".replace("; ", "\n")
    capture = write_tensors(tmp_path, ROWS | {"h": h, "y": y})
    found = verdicts(check(write_graph(tmp_path, text, "fx"), capture))
    assert found == {"h": WRONG, "y": "inherited"}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_an_order_that_reaches_the_output_must_be_an_allowed_one(judge, order):
    body, y = SORTED + "%y = aten.alias(%z)", worked_on()[order]
    assert judge(body, ROWS, y) == OK
    assert judge(body, ROWS, y[::-1]) == WRONG
    assert judge(body, ROWS, y[[0, 0, *range(2, 24)]]) == WRONG
    assert judge(body, ROWS, y * F32(1.001)) == WRONG


def test_what_mixes_the_places_of_an_order_is_never_guessed_at(judge):
    """A running sum hangs on many places at once, but its end is the same in any order."""
    body, y = SORTED + "%y = aten.cumsum(%z, dim=0)", worked_on()[ORDERS["shuffled"]].cumsum(0)
    assert judge(body, ROWS, y) in (OK, UNCHECKED)
    y[0] += 1
    assert judge(body, ROWS, y) in (WRONG, UNCHECKED)
    y[-1] += 1
    assert judge(body, ROWS, y) == WRONG


def test_each_token_may_take_either_of_two_equal_experts(judge):
    """No element hangs on one place alone, and no one guess is right for all of the rows."""
    body = """%top, %i = aten.topk(%scores, k=2); %chosen = aten.index.Tensor(%w, [%i])
        %y = aten.sum.dim_IntList(%chosen, dim=[1])"""
    scores, w = (
        F32([[3, 1, 0, 1, 1]] * 15 + [[3, 3, 0, 3, 1]] * 15 + [[3, 2, 0, 1, 1]]),
        normal(5, 8),
    )
    y = w[np.argsort(np.random.default_rng(0).random(scores.shape) - scores)[:, :2]].sum(1)
    assert judge(body, {"scores": scores, "w": w}, y) == OK
    y[-1] = w[0] + w[3]
    assert judge(body, {"scores": scores, "w": w}, y) == WRONG


def test_diff_sees_through_an_order_only_where_it_is_undone(tmp_path):
    def status(a, b):
        paths = [tmp_path / "a", tmp_path / "b"]
        for i, body in enumerate([a, b]):
            paths[i].mkdir(exist_ok=True)
            text = f"{declared(ROWS)}\n{body.replace('; ', chr(10))}\noutput %y"
            paths[i] = write_graph(paths[i], text, "fx")
        inputs = write_tensors(tmp_path, ROWS)
        done = irlens("diff", *paths, "--numeric", "--inputs", inputs, "--format=json", status=None)
        assert json.loads(done.stdout)["numeric"]["equivalent"] == (done.returncode == 0)
        return done.returncode

    plain = """%s = aten.index.Tensor(%w, [%keys]); %t = aten.tanh(%x)
        %u = aten.mul.Tensor(%x, %s); %y = aten.mul.Tensor(%t, %u)"""
    undone = SORTED + UNDONE["put"]
    for a, b in [(undone, plain), (plain, undone)]:
        assert status(a, b) == 0
        assert status(a, b.replace("aten.tanh", "aten.sin")) == 1

    kept = SORTED + "%y = aten.alias(%z)"
    last_first = kept.replace(
        "%k, %p = aten.sort(%keys)",
        """%f = aten.flip(%keys, dims=[0]); %k, %q = aten.sort(%f)
        %p = aten.rsub.Scalar(%q, other=23)""",
    )
    assert status(kept, last_first) == 0
    assert status(kept, last_first.replace("other=23", "other=22")) == 1
    stable = kept.replace("aten.sort(%keys)", "aten.sort.stable(%keys, stable=true)")
    assert status(stable, last_first) != 0


def test_diff_holds_an_argmax_to_the_equal_that_it_promises(tmp_path):
    paths = []
    for last in (0, 1):
        (tmp_path / str(last)).mkdir()
        body = f"""input %x: f32[4,6]  %s = onnx.Tanh(%x)
            %y = onnx.ArgMax(%s, axis=1, select_last_index={last})  output %y"""
        paths.append(write_graph(tmp_path / str(last), body))
    irlens("diff", *paths, "--numeric", status=1)
