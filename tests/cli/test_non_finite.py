"""NaNs and infinities: what follows from them, kernels that hide them, and harmless overflows."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from graphs import F16, F32, normal, write_graph, write_tensors
from harness import check, verdicts
from healthy_runs import OnnxRun, TorchRun
from torch_cases import capture

attend = F.scaled_dot_product_attention
SEEN = torch.ones(16, 16, dtype=torch.bool).tril()
NON_FINITE = [np.nan, np.inf, -np.inf]


def operands(element):
    torch.manual_seed(0)
    x, a = torch.randn(2, 1, 2, 16, 16)
    x[0, 1, 9, 4] = element
    return x, a


def kernels_that_differ_on_it(x, a, seen):
    return (
        attend(a, x, a, seen),
        attend(a[0], x[0], a[0], is_causal=True),
        attend(a, a, x, seen),
        (a * seen) @ x,
        F.max_pool2d(F.conv2d(x, a[0, :, None, :3, :3], groups=2).relu(), 2),
        F.layer_norm(x, (16,)),
        *torch.var_mean(x, -1),
        F.gelu(x),
        x.sort(-1).values,
        F.interpolate(x, size=31, mode="bilinear", align_corners=True),
        F.interpolate(x[0], size=16, mode="linear"),
        F.interpolate(x, size=(16, 20), mode="bicubic"),
        torch.view_as_real(torch.fft.rfft(x)),
        attend(a, a.log(), a, seen)[:, :, :1],
    )


def test_what_follows_from_a_non_finite_input_is_clean_in_pytorch(tmp_path):
    run = TorchRun(tmp_path, kernels_that_differ_on_it, *operands(0), SEEN)
    program = torch.export.load(run.model)
    for element in NON_FINITE:
        run.values = capture(program, (*operands(element), SEEN))
        assert run.verdicts() == run.verdicts(dense=True) == {}, element


@pytest.mark.parametrize("element", NON_FINITE)
def test_what_follows_from_a_non_finite_input_is_clean_in_onnx_runtime(tmp_path, element):
    body = """p = MaxPool<kernel_shape=[2,2]>(x)  m = ReduceMax(x, last)  i = ArgMin<axis=3>(x)
        t, j = TopK(x, three)  h = Hardmax(x)  r = PRelu(x, slope)  y = LRN<size=1>(x)"""
    weights = {"last": [3], "three": [3], "slope": F32([0.1])}
    x = operands(element)[0].numpy()[:, ::-1].copy()
    assert OnnxRun(tmp_path, body, weights, x=x).verdicts(dense=True) == {}


def test_an_infinity_may_spread_through_a_coefficient_of_zero(tmp_path):
    x = normal(1, 4, 2)
    x[0, 3, 1] = np.inf
    OnnxRun(tmp_path, "y = DFT(x)", x=x).report(status=0)
    OnnxRun(tmp_path, "y = Add(x, x)", x=x).report(
        spoil=lambda y: np.where(y < np.inf, y, -y), status=1
    )
    image = normal(1, 2, 4, 4)
    image[0, 0, 0, 0] = np.nan
    beyond = {"boxes": F32([[2, 2, 9, 9]]), "images": [0]}
    run = OnnxRun(tmp_path, "y = RoiAlign(x, boxes, images)", beyond, x=image)
    assert np.isnan(run.values["y"]).ravel().tolist() == [True, False]
    run.report(status=0)
    run.report(spoil=lambda y: y * np.nan, status=1)


@pytest.mark.parametrize(
    "body, shape",
    [
        ("y = QuantizeLinear(x, half, zero)", [8]),
        ("y = NonMaxSuppression(x, scores, most)", [1, 2, 4]),
    ],
)
def test_what_onnx_leaves_open_for_a_nan_is_unchecked(tmp_path, body, shape):
    weights = {"half": F32(0.5), "zero": np.int8(0), "scores": F32([[[2, 1]]]), "most": [2]}
    x = F32([0, 0, 1, 1, 0, 0, 1, np.nan]).reshape(shape)
    assert OnnxRun(tmp_path, body, weights, x=x).verdicts() == {"y": "unchecked"}


def test_a_masked_value_that_is_nan_may_be_skipped_and_the_rest_is_judged(tmp_path):
    v, a = operands(np.nan)
    run = TorchRun(tmp_path, lambda a, v: attend(a, a, v, is_causal=True), a, v)
    skipping = attend(a, a, v.nan_to_num(), is_causal=True)
    skipping[0, 1, 9:, 4] = np.nan
    run.report(spoil=lambda _: skipping, status=0)
    skipping[0, 1, 3, 4] += 0.01
    run.report(spoil=lambda _: skipping, status=1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a: attend(a, a, x),
        lambda x, a: attend(x, a, a),
        lambda x, a: x @ a,
        lambda x, a: F.layer_norm(x * a, (16,)),
        lambda x, a: F.max_pool2d(x, 2),
    ],
)
def test_a_kernel_that_hides_a_nan_is_wrong(tmp_path, function):
    run = TorchRun(tmp_path, function, *operands(np.nan))
    assert run.last(spoil=torch.nan_to_num, status=1)["verdict"] == "wrong"


def test_a_nan_excuses_only_what_it_touches(tmp_path):
    run = TorchRun(tmp_path, lambda x, a: x @ a, *operands(np.nan))
    run.report(spoil=lambda y: y.index_fill(2, torch.tensor(3), np.nan), status=1)


def test_a_nan_that_gets_past_its_guard_is_wrong(tmp_path):
    x, a = operands(np.nan)
    run = TorchRun(tmp_path, lambda x, a: (x * a).nan_to_num() + 1, x, a)
    run.report(status=0)
    run.report(spoil=lambda _: x * a + 1, status=1)


def test_a_masks_minus_infinity_excuses_no_nan(tmp_path):
    run = TorchRun(tmp_path, lambda x, _: x.softmax(-1), *operands(-np.inf))
    run.report(spoil=lambda y: y.where(y > 0, np.nan), status=1)


def test_a_findings_nan_that_spreads_through_a_mask_is_inherited(tmp_path):
    k, a = operands(np.nan)
    run = TorchRun(tmp_path, lambda a, seen: attend(a, a * 2, a, seen), a, SEEN)
    run.values["mul"] = a * 2 + k * 0
    spoilt = attend(a, run.values["mul"], a, SEEN)
    found = run.verdicts(dense=True, spoil=lambda _: spoilt)
    assert found == {"mul": "wrong", run.outputs[0]: "inherited"}


def test_a_second_overflow_is_a_finding_of_its_own(tmp_path):
    body = "input %x: f16[4]  %y = onnx.Add(%x, %x)  %z = onnx.Mul(%y, %y)  output %z"
    x = F16([40000, 300, 1, 2])
    with np.errstate(over="ignore"):
        values = write_tensors(tmp_path, {"x": x, "y": x + x, "z": (x + x) * (x + x)})
    found = verdicts(check(write_graph(tmp_path, body), values))
    assert found == {"y": "overflow", "z": "overflow"}


HARMLESS = {
    "softplus": "e = Exp(x) a = Add(e, one) l = Log(a) g = Greater(x, limit) y = Where(g, x, l)",
    "silu": "n = Neg(x) e = Exp(n) a = Add(e, one) y = Div(x, a)",
    "mish": "e = Exp(x) a = Add(e, one) l = Log(a) t = Tanh(l) y = Mul(x, t)",
    "guarded": "e = Exp(x) i = IsInf(e) a = Add(e, one) l = Log(a) y = Where(i, x, l)",
    "clamped": "e = Exp(x) y = Min(e, limit)",
}
HARMFUL = {
    "infinite": "e = Exp(x) a = Add(e, one) y = Log(a)",
    "nan": "e = Exp(x) a = Add(e, one) y = Div(e, a)",
    "finite": "e = Exp(x) a = Add(e, one) l = Log(a) y = Div(x, l)",
}


def overflowing(folder, body, dtype=F32):
    x = np.concatenate([[-1000, -400, -120, -89, 89, 100, 400, 1000], normal(56)]).astype(dtype)
    return OnnxRun(folder, body, {"one": dtype(1), "limit": dtype(20)}, x=x)


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("name", HARMLESS)
def test_an_overflow_that_changes_no_output_is_clean(tmp_path, name, dense):
    run = overflowing(tmp_path, HARMLESS[name])
    assert np.isinf(run.values["e"]).any()
    run.report(dense=dense, status=0)
    run.report(dense=dense, spoil=lambda y: y * F32(1.001), status=1)


@pytest.mark.parametrize(
    "name, large", [*((name, 89) for name in HARMFUL), ("infinite", 1000), ("nan", 400)]
)
def test_an_overflow_that_changes_an_output_is_found_where_it_starts(tmp_path, name, large):
    run = OnnxRun(tmp_path, HARMFUL[name], {"one": F32(1)}, x=F32([large, *normal(63)]))
    found = run.verdicts(dense=True, status=1)
    assert found.pop("e") == "overflow" and set(found.values()) == {"inherited"}
    assert run.verdicts(status=1) == {"y": "overflow"}


def test_an_overflow_does_harm_if_the_next_kernel_makes_a_nan_of_it(tmp_path):
    run = overflowing(tmp_path, "e = Exp(x) y = Tanh(e)")
    run.values["y"][np.isinf(run.values["e"])] = np.nan
    assert run.verdicts(dense=True) == {"e": "overflow", "y": "inherited"}


def test_an_overflow_in_f16_is_a_finding_though_it_is_hidden(tmp_path):
    assert overflowing(tmp_path, HARMLESS["silu"], F16).verdicts(dense=True)["e"] == "overflow"
