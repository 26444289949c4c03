"""What one case cannot show of reductions: ties, sizes that depend on data, and bad operands."""

import numpy as np
import pytest
import torch
from harness import check, irlens, refusal, verdicts
from onnx_cases import Op
from onnx_checks import assert_conforms, judge, run_arguments
from onnx_operands import RANDOM, array, extremes, normal, positive
from torch_cases import save

NEXT_AFTER_THREE = 3 + 2**-6  # in bf16


def judged(tmp_path, body, **captured):
    """The verdicts other than `ok`, where `x` is the input and `y` the output."""
    x = captured["x"]
    dtype = {torch.float32: "f32", torch.bfloat16: "bf16", torch.int64: "i64"}[x.dtype]
    model = tmp_path / "model.ir"
    model.write_text(
        f"irlens 1 fx\ngraph main {{\n  input %x: {dtype}{list(x.shape)}\n"
        + "".join(f"  {line}\n" for line in body.split("; "))
        + "  output %y\n}\n"
    )
    tensors = {name: torch.as_tensor(values) for name, values in captured.items()}
    return verdicts(check(model, save(tensors, tmp_path / "capture.safetensors")))


def wrong_unless(passes):
    return {} if passes else {"y": "wrong"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
@pytest.mark.parametrize(
    ("stable", "order", "passes"),
    [
        ("false", [4, 0, 1, 2, 3], True),
        ("false", [4, 0, 2, 1, 3], True),
        ("false", [4, 0, 1, 3, 2], False),
        ("true", [4, 0, 1, 2, 3], True),
        ("true", [4, 0, 2, 1, 3], False),
    ],
)
def test_only_a_stable_sort_must_keep_equals_in_order(dtype, stable, order, passes, tmp_path):
    x = torch.tensor([1, 5, 5, 7, 0], dtype=dtype)
    body = f"%y = aten.argsort.stable(%x, stable={stable})"
    assert judged(tmp_path, body, x=x, y=order) == wrong_unless(passes)


@pytest.mark.parametrize(("last", "passes"), [(3, True), (4, True), (0, False)])
def test_top_k_may_cut_between_equals_but_not_between_neighbours(last, passes, tmp_path):
    logits = torch.tensor([3, 9, 8, NEXT_AFTER_THREE, NEXT_AFTER_THREE], dtype=torch.bfloat16)
    body = "%logits = aten.mul.Tensor(%x, other=0.5); %top, %y = aten.topk(%logits, k=3)"
    found = judged(tmp_path, body, x=logits * 2, logits=logits, y=[1, 2, last])
    assert found == wrong_unless(passes)


@pytest.mark.parametrize(("order", "passes"), [([2, 1], True), ([1, 5], False), ([1, 1], False)])
def test_an_unsorted_top_k_may_come_in_any_order(order, passes, tmp_path):
    body = "%top, %y = aten.topk(%x, k=2, sorted=false)"
    assert judged(tmp_path, body, x=torch.tensor([0.0, 9, 8, 1, 2, 3]), y=order) == wrong_unless(
        passes
    )


@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_router_with_many_equal_scores_raises_no_alarm(is_sorted, tmp_path):
    torch.manual_seed(0)
    x = torch.randn(400, 64).bfloat16()
    top, places = x.sigmoid().topk(8, sorted=is_sorted)
    body = f"%p = aten.sigmoid(%x); %y, %at = aten.topk(%p, k=8, sorted={str(is_sorted).lower()})"
    assert judged(tmp_path, body, x=x, y=top, at=places) == {}


def test_sorted_values_are_judged_where_their_places_are_ties(tmp_path):
    torch.manual_seed(0)
    x, body = torch.randn(2000).bfloat16(), "%p = aten.exp(%x); %y, %at = aten.sort(%p)"
    y = x.exp().sort().values
    assert judged(tmp_path, body, x=x, y=y) == {}
    y[1000] *= 1.1
    assert judged(tmp_path, body, x=x, y=y) == {"y": "wrong"}


@pytest.mark.parametrize(
    ("step", "y", "passes"),
    [
        ("bucketize.Tensor(%v, %edges)", [1, 2, 3], True),
        ("bucketize.Tensor(%v, %edges)", [1, 3, 3], True),
        ("bucketize.Tensor(%v, %edges)", [1, 2, 2], False),
        ("histc(%v, bins=4, min=0, max=4)", [1.0, 1, 1, 0], True),
        ("histc(%v, bins=4, min=0, max=4)", [1.0, 0, 2, 0], True),
        ("histc(%v, bins=4, min=0, max=4)", [0.0, 1, 2, 0], False),
    ],
)
def test_a_value_at_an_edge_may_fall_on_either_side(step, y, passes, tmp_path):
    body = f"%v = aten.log(%x); %edges = aten.arange(end=3); %y = aten.{step}"
    found = judged(tmp_path, body, x=torch.tensor([0.5, 2, 2.5]).exp(), y=y)
    assert found == wrong_unless(passes)


def test_one_certain_element_settles_any(tmp_path):
    body = "%v = aten.log(%x); %high = aten.gt.Scalar(%v, other=2.0); %y = aten.any(%high)"
    x = torch.tensor([2.0, 3]).exp()
    assert judged(tmp_path, body, x=x, y=True) == {}
    assert judged(tmp_path, body, x=x, y=False) == {"y": "wrong"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_bincount_with_weights(dtype, tmp_path):
    """An export declares the wrong dtype for this."""
    x = torch.tensor([3.3, 1.2, 3.9, 0.5]).to(dtype)
    body = "%bins = aten._to_copy(%x, dtype=i64); %y = aten.bincount(%bins, %x, minlength=6)"
    assert judged(tmp_path, body, x=x, y=x.long().bincount(x, 6)) == {}


def test_noise_raises_a_variance_on_average(tmp_path):
    torch.manual_seed(0)
    x = torch.randn(20000).bfloat16()
    body = "%v = aten.add.Tensor(%x, other=300); %y = aten.var(%v)"
    assert "wrong" not in judged(tmp_path, body, x=x, y=(x + 300).var()).values()


def few(*shape, dtype="f4"):
    return RANDOM.integers(-1, 2, shape).astype(dtype)


def suppression(*limits, **options):
    boxes = np.concatenate([positive(2, 90, 2), 2 * positive(2, 90, 2)], -1)
    return Op("NonMaxSuppression", boxes, normal(2, 3, 90), *limits, **options)


SELECTIONS = [
    *(Op("Unique", few(4, 5, dtype=t), sorted=s, outputs=4) for t, s in [("f4", 0), ("i8", 1)]),
    *(Op("Unique", few(2, 30, 1), axis=-2, sorted=s, outputs=4) for s in (0, 1)),
    Op("Unique", extremes("u8")).giving(np.unique(extremes("u8"))),
    Op("Unique", normal(0)).giving(normal(0)),
    suppression(),
    suppression([5]),
    suppression([2**63 - 1], [0.4], [-0.3]),
    suppression([20], [0.3], center_point_box=1),
]


@pytest.mark.parametrize("op", SELECTIONS, ids=str)
def test_a_selection_against_onnxruntime(op, tmp_path):
    assert_conforms(op.case(tmp_path), tmp_path)


@pytest.mark.parametrize(("size", "rank"), [(3, 2), (6, 3), (12, 12), (40, 40)])
def test_a_determinant_is_as_sure_as_its_matrix_allows(size, rank, tmp_path):
    matrices = (normal(50, size, rank) @ normal(50, rank, size)) / np.float32(size / 2)
    case = Op("Det", matrices).case(tmp_path)
    assert set(judge(case, tmp_path).values()) <= ({"unchecked"} if rank < size else set())
    case.outputs["y0"] = case.outputs["y0"] * np.float32(1.01) + np.float32(0.01)
    assert judge(case, tmp_path) == {"y0": "wrong"}


def test_a_product_of_sizes_keeps_its_symbols(tmp_path):
    (tmp_path / "model.ir").write_text(
        "irlens 1 onnx\nopset onnx 21\ngraph main {\n  input %x: f32[batch,3,4]\n"
        "  %sizes = onnx.Shape(%x)\n  %count = onnx.ReduceProd(%sizes)\n"
        "  %y = onnx.Reshape(%x, %count)\n  output %y\n}\n"
    )
    inferred = irlens("opt", tmp_path / "model.ir", "--passes", "infer-shapes").stdout
    assert "%y: f32[12*batch]" in inferred


BAD = [
    (Op("ArgMax", normal(0, 2)), "no elements"),
    *((Op("TopK", normal(3), [k], outputs=2), "cannot be taken") for k in (-1, 4)),
    (Op("TopK", normal(), [1], outputs=2), "no axis"),
    (Op("Det", normal(2, 3)), "square"),
    (Op("Det", normal(2)), "no axis"),
    (Op("Unique", normal(3), axis=1), "no axis"),
    (Op("NonMaxSuppression", normal(1, 3, 4), normal(1, 2, 5)), "shapes"),
    (Op("NegativeLogLikelihoodLoss", normal(2, 3), array([0, 3], "i8")), "index"),
    (Op("NegativeLogLikelihoodLoss", normal(2, 3), array([0], "i8")), "do not fit"),
    (Op("SoftmaxCrossEntropyLoss", normal(2, 3), array([0, 1], "i8"), normal(2)), "each class"),
    *(
        (Op("Einsum", normal(2, 3), normal(3, 4), equation=equation), "equation")
        for equation in ("ij", "ij,jk,kl", "ijk,jk", "i1,jk", "ij,jk->ii", "ij,jk->z", "ij,jk-")
    ),
    (Op("Einsum", normal(2, 3), equation="......"), "equation"),
    (Op("Einsum", normal(2, 3), equation="ii"), "different sizes"),
    (Op("Einsum", normal(2, 3), normal(3, 4), equation="ij,kj"), "broadcast"),
    (Op("Einsum", *[normal(*[1] * 7)] * 2, equation="abcdefg,hijklmn"), "dimensions"),
]


@pytest.mark.parametrize(("op", "words"), BAD, ids=str)
def test_bad_operands_are_refused(op, words, tmp_path):
    _, inputs = op.write(tmp_path)
    assert words in refusal(*run_arguments(tmp_path / "model.onnx", inputs, tmp_path))
