"""Patterns, which only describe an error, against causes; and numbers in the wrong place."""

import json

import numpy as np
import pytest
from faulty_kernels import BF16
from graphs import F32, normal, write_graph, write_tensors
from harness import check, irlens

import irlens as package

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def case(tmp_path):
    def write(nodes, inputs, y):
        names = {np.dtype(F32): "f32", np.dtype(BF16): "bf16", np.dtype(bool): "bool"}
        head = " ".join(f"input %{n}: {names[x.dtype]}{list(x.shape)}" for n, x in inputs.items())
        dialect = "onnx" if "onnx." in nodes else "fx"
        graph = write_graph(tmp_path, f"{head} {nodes} output %y", dialect, 23)
        return graph, write_tensors(tmp_path, inputs | {"y": np.ascontiguousarray(y)})

    return write


def finding(files):
    return check(*files, status=1)["values"]["y"]


def with_rows(y, rows, values):
    y = y.copy()
    y[rows] = values
    return y


X = normal(16, 48)
NEGATION = "%y = onnx.Neg(%x)"


@pytest.mark.parametrize(
    "rows, key, says",
    [
        (0, "cause", "which is zero"),
        (X[4:6], "cause", "stale"),
        (X[4:6] ** 2 + 9, "pattern", "which is far off"),
        (np.nan, "pattern", "which is NaN"),
    ],
)
def test_a_region_is_a_cause_only_if_its_contents_are_known(case, rows, key, says):
    found = finding(case(NEGATION, {"x": X}, with_rows(-X, slice(4, 6), rows)))
    assert found[key]["class"] == "region" and says in found[key]["text"]
    assert found["pattern" if key == "cause" else "cause"] is None


def test_every_report_calls_a_pattern_that(case, tmp_path):
    y = with_rows(-X, 4, 9)
    files = case(NEGATION, {"x": X}, y)
    pair = write_tensors(tmp_path, {"t": y}, "a"), write_tensors(tmp_path, {"t": -X}, "b")
    for command in (("check", *files), ("compare", *pair)):
        for form in ("text", "markdown", "junit"):
            text = irlens(*command, "--format", form, status=1).stdout
            assert "pattern: region. It is right but for [4, :]" in text and "cause" not in text
        assert '"causeNoun":"pattern"' in irlens(*command, "--format=html", status=1).stdout
    for found in (package.check(*files).values[-1], package.compare(*pair).pairs[0]):
        assert found.cause is None and found.pattern.class_ == "region"
    case_of = irlens("extract", files[0], "y", "--capture", files[1], "-o", tmp_path / "case")
    assert "(pattern: region)" in case_of.stdout


def test_a_pattern_does_not_end_the_search_for_a_cause(case):
    x = normal(16, 40)
    nodes = "%h = onnx.Sin(%x) %y = onnx.Exp(%h)"
    found = finding(case(nodes, {"x": x}, np.exp(with_rows(np.sin(x), np.s_[:, 32:], 0))))
    assert found["pattern"] is None and found["cause"]["at"] == "h"


def test_weights_that_differ_a_little_are_not_said_to_be_rounded(case):
    inputs, _ = product(F32, rows=64)
    x, w = inputs.values()
    rounded = w.astype(BF16).astype(F32)
    cause = finding(case(PRODUCT, inputs, x @ rounded))["cause"]
    assert cause["class"] == "precision" and "bf16" in cause["text"]
    signs = np.random.default_rng(0).choice(F32([-1, 1]), w.shape)
    found = finding(case(PRODUCT, inputs, x @ (w + signs * (rounded - w))))
    assert found["cause"] is None and "like that of bf16" in found["pattern"]["text"]


@pytest.mark.parametrize("spared, verdict", [(0, "imprecise"), (1, "wrong")])
def test_noise_that_spares_a_token_is_no_rounding(case, spared, verdict):
    inputs, y = product(F32, rows=64)
    noise = np.random.default_rng(0).normal(0, 2e-3, y.shape).astype(F32)
    found = finding(case(PRODUCT, inputs, y + with_rows(noise, slice(spared), 0)))
    assert found["verdict"] == verdict and found["cause"] is None


def by_heads(change):
    return lambda y: change(y.reshape(len(y), 6, 16)).reshape(y.shape)


def shifted(y, gap):
    return np.concatenate([np.broadcast_to(gap, (2, 96)).astype(y.dtype), y[:-2]])


COLUMNS = np.random.default_rng(0).permutation(96)
MOVES = {
    "pairs": (
        by_heads(lambda h: h.reshape(-1, 6, 2, 8).swapaxes(2, 3)),
        "each run of 16 along axis 1 runs as [8, 2] where [2, 8]",
    ),
    "halves": (
        by_heads(lambda h: np.roll(h, 8, 2)),
        "each run of 16 along axis 1, in blocks of 8, is reversed",
    ),
    "heads reversed": (by_heads(lambda h: h[:, ::-1]), "axis 1, in blocks of 16, is reversed"),
    "heads tiled": (
        by_heads(lambda h: h[:, [0, 3, 1, 4, 2, 5]]),
        "in blocks of 16, runs as [3, 2] where [2, 3]",
    ),
    "heads reordered": (
        by_heads(lambda h: h[:, [2, 0, 5, 3, 1, 4]]),
        "its 6 blocks of 16 run as 2, 0, 5, 3, 1, 4.",
    ),
    "shard repeated": (
        by_heads(lambda h: h[:, [0, 1, 2, 0, 1, 2]]),
        "[48:96] holds what belongs at [0:48]. Some are thus repeated",
    ),
    "row from later": (lambda y: with_rows(y, 3, y[9]), "axis 0, [3] holds what belongs at [9]"),
    "rows rolled": (lambda y: np.roll(y, -3, 0), "axis 0 is rolled by 3 towards its start"),
    "zeros shifted in": (lambda y: shifted(y, 0), "shifted by 2 towards its end, with zeros"),
    "edge shifted in": (lambda y: shifted(y, y[0]), "with the edge repeated"),
    "pointer": (lambda y: np.roll(y, 5), "row-major order, is rolled by 5"),
    "columns": (lambda y: y[:, COLUMNS], "96 slices run as " + ", ".join(map(str, COLUMNS[:12]))),
}


def product(dtype, rows=20):
    x, w = normal(rows, 32, dtype=dtype), normal(32, 96, dtype=dtype)
    return {"x": x, "w": w}, (x.astype(F32) @ w.astype(F32)).astype(dtype)


PRODUCT = "%y = onnx.MatMul(%x, %w)"


@pytest.mark.parametrize("dtype", [F32, BF16])
@pytest.mark.parametrize("name", MOVES)
def test_numbers_in_the_wrong_place(case, name, dtype):
    (move, says), (inputs, y) = MOVES[name], product(dtype)
    cause = finding(case(PRODUCT, inputs, move(y)))["cause"]
    assert cause["class"] == "layout" and says in cause["text"]
    assert finding(case(PRODUCT, inputs, with_rows(move(y), (11, 50), 77)))["cause"] is None


@pytest.mark.parametrize("name", ["pairs", "heads reversed", "shard repeated", "columns"])
def test_one_token_shows_an_order(case, name):
    (move, _), (inputs, y) = MOVES[name], product(F32, rows=1)
    assert finding(case(PRODUCT, inputs, move(y)))["cause"]["class"] == "layout"


def test_a_shift_that_brings_in_other_numbers_is_a_pattern(case):
    inputs, y = product(F32)
    found = finding(case(PRODUCT, inputs, shifted(y, np.arange(96))))
    assert found["cause"] is None and "axis 0 is shifted by 2" in found["pattern"]["text"]


def test_numbers_that_a_long_row_has_anyway_are_no_permutation(case):
    x = normal(1, 8192, dtype=BF16)
    y = np.random.default_rng(1).choice(-x[0], x.shape)
    assert finding(case(NEGATION, {"x": x}, y))["cause"] is None


def test_the_columns_of_a_large_value_are_paired(tmp_path):
    b = normal(64, 50_000)
    order = np.random.default_rng(0).permutation(50_000)
    a = np.ascontiguousarray(b[:, order])
    files = write_tensors(tmp_path, {"t": a}, "a"), write_tensors(tmp_path, {"t": b}, "b")
    (pair,) = json.loads(irlens("compare", *files, "--format=json", status=1).stdout)["pairs"]
    assert f"run as {order[0]}, {order[1]}," in pair["cause"]["text"]


def online_attention(q, k, v, seen, block, rescales_result=True, rescales_sum=True):
    peak, mass, total = np.full((*q.shape[:-1], 1), -1e30), 0, 0
    for start in range(0, k.shape[-2], block):
        keys = slice(start, start + block)
        logits = np.where(seen[:, keys], q @ k[..., keys, :].swapaxes(-1, -2) / 4, -np.inf)
        higher = np.maximum(peak, logits.max(-1, keepdims=True))
        weights, rescale, peak = np.exp(logits - higher), np.exp(peak - higher), higher
        mass = mass * (rescale if rescales_sum else 1) + weights.sum(-1, keepdims=True)
        total = total * (rescale if rescales_result else 1) + weights @ v[..., keys, :]
    return (total / mass).astype(F32)


CAUSAL = np.tri(80, dtype=bool)
QKV = dict(zip("qkv", normal(3, 1, 2, 80, 16), strict=True))


@pytest.mark.parametrize(
    "seen, block, flags, says",
    [
        (CAUSAL, 32, {"rescales_result": False}, "blocks of 32, whose running result"),
        (CAUSAL, 16, {"rescales_sum": False}, "blocks of 16, whose running sum"),
        (with_rows(np.tri(80, k=-1, dtype=bool), (0, 0), True), 16, {}, "hides the diagonal"),
    ],
)
def test_faults_of_an_online_softmax(case, seen, block, flags, says):
    y = online_attention(*QKV.values(), seen, block, **flags)
    files = case("%y = onnx.Attention(%q, %k, %v, is_causal=1)", QKV, y)
    assert says in finding(files)["cause"]["text"]


def test_rows_that_are_all_masked_do_not_show_a_lack_of_the_maximum(case):
    seen = with_rows(CAUSAL, np.s_[:, :2], False)
    y = online_attention(*QKV.values(), seen, 80)
    nodes = "%y = aten.scaled_dot_product_attention.default(%q, %k, %v, %m)"
    files = case(nodes, QKV | {"m": seen}, y)
    text = finding(files)["cause"]["text"]
    assert "no key, which get NaN" in text and "maximum" not in text
