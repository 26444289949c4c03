"""What diff --numeric tries beyond its first inputs. Each fault here passes on ordinary ones."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from graphs import normal, write_tensors
from harness import EFFORT, irlens
from mutants import Original, mutant_of, telling_feed
from rewrites import ROWS, build
from test_equivalence import numeric
from trial_cases import (
    ADD_MASK,
    CONSTANTS,
    FAULTS,
    FILL_MASK,
    MASKED,
    OPEN,
    SOUND,
    f32,
)


def two(folder, signature, *bodies):
    weights = CONSTANTS | {"second": np.array([1])}
    return [build(folder / f"{i}.onnx", signature, body, weights) for i, body in enumerate(bodies)]


def findings(report):
    return [region for region in report["regions"] if region["verdict"] != "ok"]


@pytest.mark.parametrize("name", FAULTS)
def test_inputs_are_made_that_show_the_difference(name, tmp_path):
    signature, before, after, blamed, inputs = FAULTS[name]
    found = findings(numeric(*two(tmp_path, signature, before, after), status=1))[0]
    assert blamed in (None, found["a"]) and inputs in found.get("trial", "")


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_rewrite_passes_every_trial(name, tmp_path):
    assert numeric(*two(tmp_path, *SOUND[name]), status=0)["equivalent"]


def test_inputs_without_padding_hide_no_mask_and_blame_no_other_spelling(tmp_path):
    bodies = ADD_MASK.format("low"), "y = Softmax(x)", FILL_MASK.format("low")
    a, dropped, sound = two(tmp_path, MASKED, *bodies)
    inputs = write_tensors(tmp_path, {"x": normal(2, 6), "keep": np.ones((2, 6), np.int64)})
    text = irlens("diff", a, dropped, "--numeric", "--inputs", inputs, status=1).stdout
    assert "it shows where %keep has padding:" in text
    assert numeric(a, sound, "--inputs", inputs, status=0)["equivalent"]


@pytest.mark.parametrize(
    "signature, before, after, flags, reason",
    [
        (
            ROWS,
            "t = Tanh(x) h = MatMul(t, small) y = Clip(h, f0, f6)",
            "t = Tanh(x) h = MatMul(t, small) y = Clip(h, f0, f60)",
            [],
            "not where %h has elements of about 16",
        ),
        (
            "(float[16] x, bool on) => (float[16] y)",
            "y = Dropout(x, half, on)",
            "y = Identity(x)",
            [],
            "cannot be computed where %on has only true",
        ),
        (
            OPEN,
            "s = Slice(x, back128, last) m = ReduceMean(s, first) y = Max(m, f6)",
            "s = Slice(x, back64, last) m = ReduceMean(s, first) y = Max(m, f6)",
            [],
            "no output showed that it differs at sizes past",
        ),
        (OPEN, "y = Relu(x)", "y = Sigmoid(x)", ["--dim", "n=0"], "%y has no elements"),
        (
            "(float[n,n] x) => (float[n,n] y)",
            "s = Slice(x, back3000000, last) y = Relu(s)",
            "y = Relu(x)",
            [],
            "past the 3000000 of %s",
        ),
    ],
)
def test_what_no_inputs_reach_is_unchecked_and_named(
    signature, before, after, flags, reason, tmp_path
):
    (found,) = findings(numeric(*two(tmp_path, signature, before, after), *flags, status=3))
    assert reason in found["reason"]


def test_what_an_integer_divided_by_zero_gives_is_no_difference(tmp_path):
    signature = "(int64[4,16] x, int64[4,16] d) => (int64[4,16] y)"
    spelled_out = "q = Div(x, d) p = Mul(q, d) y = Sub(x, p)"
    a, sound, bad = two(tmp_path, signature, spelled_out, "y = Mod<fmod=1>(x, d)", "y = Mod(x, d)")
    counts = np.arange(1, 65).reshape(4, 16)
    inputs = "--inputs", write_tensors(tmp_path, {"x": 3 * counts + 2, "d": counts})
    assert numeric(a, sound, status=3)["first"] is None
    assert numeric(a, sound, *inputs, status=0)["equivalent"]
    assert "either sign" in findings(numeric(a, bad, *inputs, status=1))[0]["trial"]


def test_an_input_of_fewer_bits_must_hold_what_the_graph_takes(tmp_path):
    for body, status in [("f = Cast<to=1>(x) y = Neg(f)", 1), ("y = Gather(table, x)", 0)]:
        a, b = (
            build(tmp_path / f"{kind}.onnx", f"({kind}[3] x) => (y)", body, CONSTANTS)
            for kind in ("int64", "int32")
        )
        numeric(a, b, status=status)


def test_a_constant_that_gains_an_axis_is_blamed_and_not_the_product_that_reads_it(tmp_path):
    table, square = normal(3, 2), "(float[3,3] x) => (float[3,3] y)"
    weights = {"table": table, "which": np.int64(1), "c": table[:, 1:]}
    a = build(tmp_path / "a.onnx", square, "c = Gather<axis=1>(table, which) y = Mul(x, c)", {})
    model = onnx.load(a)
    stored = [onnx.numpy_helper.from_array(np.asarray(weights[n]), n) for n in ("table", "which")]
    model.graph.initializer.extend(stored)
    onnx.save(model, a)
    b = build(tmp_path / "b.onnx", square, "y = Mul(x, c)", weights)
    (found,) = findings(numeric(a, b, status=1))
    assert found["a_nodes"] == ["c"] and "f32[3,1], and was f32[3]" in found["reason"]


def test_a_few_elements_that_differ_are_not_laid_to_a_kernel(tmp_path):
    table = normal(64, 16)
    a = build(tmp_path / "a.onnx", "(float[64,16] x) => (y)", "y = Add(x, t)", {"t": table})
    table[[3, 40], [5, 11]] += 9
    b = build(tmp_path / "b.onnx", "(float[64,16] x) => (y)", "y = Add(x, t)", {"t": table})
    (found,) = findings(numeric(a, b, status=1))
    assert found["pattern"]["text"] == "It is right but for 2 elements, which are far off."


def test_a_weight_in_another_shape_is_not_said_to_have_other_elements(tmp_path):
    gain, square = normal(4, 1), "(float[4,4] x) => (float[4,4] y)"
    a = build(tmp_path / "a.onnx", square, "y = Mul(x, gain)", {"gain": gain})
    b = build(tmp_path / "b.onnx", square, "y = Mul(x, gain)", {"gain": gain.ravel()})
    text = irlens("diff", a, b, "--numeric", status=1).stdout
    assert "%gain is f32[4], and was f32[4,1]" in text and "other elements" not in text


def test_a_scatter_that_loses_its_sum_is_wrong_though_any_update_may_then_land(tmp_path):
    signature = "(float[10,4] x, int64[10,4] i) => (float[5,4] y)"
    weights = {"zeros": np.zeros((5, 4), f32)}
    a, b = (
        build(
            tmp_path / f"{len(how)}.onnx",
            signature,
            f"y = ScatterElements{how}(zeros, i, x)",
            weights,
        )
        for how in ('<reduction="add">', "")
    )
    assert findings(numeric(a, b, status=1))[0]["verdict"] == "wrong"


def export(path, function, *inputs, **options):
    module = type("M", (torch.nn.Module,), {"forward": lambda self, *x: function(*x)})()
    torch.export.save(torch.export.export(module, inputs, **options), path)
    return path


@pytest.mark.parametrize("t", [torch.tensor([999.0, 937, 625]), torch.full((3,), 937.0)])
def test_fewer_bits_are_a_finding_where_the_samples_make_much_of_them(t, tmp_path):
    def embed(t):
        return (t[:, None] * 0.7 ** torch.arange(16)).sin()

    a = export(tmp_path / "a.pt2", embed, t)
    early = export(tmp_path / "early.pt2", lambda t: embed(t.bfloat16().float()).half().float(), t)
    late = export(tmp_path / "late.pt2", lambda t: embed(t).bfloat16().float(), t)
    (found,) = findings(numeric(a, early, status=1))
    assert (found["b"], found["verdict"]) == ("to", "imprecise") and "bf16" in found["reason"]
    assert "to the precision of bf16" in irlens("diff", a, late, "--numeric").stdout


def test_the_samples_are_used_where_made_up_inputs_would_be_refused(tmp_path):
    def fill(x, mask, source):
        return x.masked_scatter(mask[:, None], source)

    inputs = torch.randn(32, 8), torch.arange(32) < 2, torch.randn(2, 8)
    a = export(tmp_path / "a.pt2", fill, *inputs)
    sound = export(tmp_path / "sound.pt2", lambda x, m, s: -fill(-x, m, -s), *inputs)
    bad = export(tmp_path / "bad.pt2", lambda x, m, s: fill(x, m, s.t().contiguous()), *inputs)
    assert numeric(a, sound, status=0)["equivalent"] and numeric(a, bad, status=1)["first"]


@pytest.mark.parametrize("width, status", [(40, 1), (100_000, 3)])
def test_the_edge_of_a_window_that_both_graphs_have_is_tried(width, status, tmp_path):
    def attend(is_inside):
        def forward(q):
            places = torch.arange(q.shape[1])
            seen = is_inside(places[None], places[:, None] - width)
            return torch.nn.functional.scaled_dot_product_attention(q, q, q, seen)

        sizes = (({1: torch.export.Dim.DYNAMIC},),)
        path = tmp_path / f"{is_inside.__name__}.pt2"
        return export(path, forward, torch.randn(1, 6, 8), dynamic_shapes=sizes)

    assert findings(numeric(attend(torch.gt), attend(torch.ge), status=status))


def test_a_loss_that_ignores_another_label_is_not_equivalent(tmp_path):
    inputs = torch.randn(4, 9), torch.tensor([1, 2, 3, 4])
    loss = torch.nn.functional.cross_entropy
    a = export(tmp_path / "a.pt2", loss, *inputs)
    b = export(tmp_path / "b.pt2", lambda x, y: loss(x, y, ignore_index=-1), *inputs)
    assert "a label that is ignored" in findings(numeric(a, b, status=1))[0]["trial"]


@pytest.mark.parametrize(
    "function",
    [torch.nn.functional.cross_entropy, lambda x, y: x * torch.nn.functional.one_hot(y, 9)],
)
def test_a_decomposition_is_not_held_to_labels_that_pytorch_refuses(function, tmp_path):
    whole = export(tmp_path / "a.pt2", function, torch.randn(4, 9), torch.tensor([1, 2, 3, 4]))
    parts = tmp_path / "b.pt2"
    torch.export.save(torch.export.load(whole).run_decompositions(), parts)
    assert numeric(whole, parts, status=0)["equivalent"] and numeric(parts, whole, status=0)


def test_a_guard_for_empty_rows_is_tried_on_those_and_not_on_nan(tmp_path):
    keep = torch.tensor([[True] * 4 + [False] * 2])
    attend = torch.nn.functional.scaled_dot_product_attention
    a = export(tmp_path / "a.pt2", lambda q, m: attend(q, q, q, m), torch.randn(6, 16), keep)
    guarded = (
        "u = Transpose(x) z = MatMul(x, u) s = Mul(z, quarter) v = Where(keep, s, minus_infinity)"
        " a = Softmax(v) n = IsNaN(a) g = Where(n, f0, a) y = MatMul(g, x)"
    )
    signature, weights = "(float[6,16] x, bool[1,6] keep) => (y)", {"quarter": f32(0.25)}
    assert numeric(a, build(tmp_path / "b.onnx", signature, guarded, CONSTANTS | weights), status=0)
    bare = guarded.replace("n = IsNaN(a) g = Where(n, f0, a)", "g = Identity(a)")
    report = numeric(a, build(tmp_path / "c.onnx", signature, bare, CONSTANTS | weights), status=1)
    assert "all padding" in findings(report)[0]["trial"]


def test_a_size_whose_range_shrinks_is_not_equivalent(tmp_path):
    wide, narrow = (
        export(
            tmp_path / f"{most}.pt2",
            torch.relu,
            torch.randn(4, 2),
            dynamic_shapes=(({0: torch.export.Dim("n", max=most)},),),
        )
        for most in (4096, 8)
    )
    assert "..8, and could be in" in findings(numeric(wide, narrow, status=1))[0]["reason"]
    assert numeric(narrow, wide, status=0)["equivalent"]


@pytest.mark.long
def test_no_random_change_that_onnx_runtime_can_tell_is_equivalent(tmp_path):
    a, b, codes = tmp_path / "a.onnx", tmp_path / "b.onnx", []
    for seed in range(1000 * EFFORT):
        original = Original(seed)
        mutant = mutant_of(original)
        onnx.save(original.model, a)
        onnx.save(mutant, b)
        codes.append(irlens("diff", a, b, "--numeric", "--threads=1", status=None).returncode)
        assert codes[-1] in (1, 3) or telling_feed(original.model, mutant) is None, seed
    # Saying "unchecked" of everything would pass the line above.
    assert codes.count(3) < 0.06 * len(codes) and codes.count(0) > 0.05 * len(codes)


@pytest.mark.long
def test_what_onnx_runtime_makes_of_such_graphs_is_equivalent(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "b.onnx")
    rewritten = 0
    for seed in range(200 * EFFORT):
        onnx.save(Original(seed).model, tmp_path / "a.onnx")
        onnxruntime.InferenceSession(tmp_path / "a.onnx", options)
        done = irlens(
            "diff", tmp_path / "a.onnx", tmp_path / "b.onnx", "--numeric", "--format=json"
        )
        rewritten += bool(json.loads(done.stdout)["numeric"]["regions"])
    assert rewritten > 20
