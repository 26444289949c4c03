"""Each verdict, on captures whose right answer is known from how they were made."""

import json

import ml_dtypes
import numpy as np
import pytest
from graphs import EXAMPLE, EXAMPLE_CAPTURE, F16, F32, normal, write_graph, write_tensors
from harness import FINDINGS, check, irlens, verdicts
from safetensors.numpy import load_file

CHAIN = """input %x: f32[40,64]
    %a = onnx.Exp(%x)  %b = onnx.Add(%a, %x)  %c = onnx.Tanh(%b)  %d = onnx.Mul(%b, %x)
    output %c  output %d"""
PRODUCT = "input %x: {0}[48,256]  input %w: {0}[256,64]  %y = onnx.MatMul(%x, %w)  output %y"


@pytest.fixture
def judge(tmp_path):
    def run(body, tensors, *flags, status, dialect="onnx"):
        run.files = write_graph(tmp_path, body, dialect), write_tensors(tmp_path, tensors)
        run.text = irlens("check", *run.files, *flags, status=status).stdout
        return check(*run.files, *flags, status=status)

    return run


def chain(spoil=lambda a: a, keep="xabcd", dtype=F32):
    x = normal(40, 64).astype(dtype)
    a = spoil(np.exp(x))
    b = a + x
    values = {"x": x, "a": a, "b": b, "c": np.tanh(b), "d": b * x}
    return {name: values[name] for name in keep}


def with_element(value):
    def spoil(a):
        a[3, 5] = value
        return a

    return spoil


def keep_bits(x, bits, cut=np.rint):
    mantissa, exponent = np.frexp(x)
    return np.ldexp(cut(mantissa * 2**bits), exponent - bits).astype(x.dtype)


def test_the_example_names_one_node():
    report = check(EXAMPLE, EXAMPLE_CAPTURE, status=1)
    assert [n for n, v in verdicts(report).items() if v in FINDINGS] == ["tanh_1"]
    assert report["values"]["tanh_1"] == {
        **report["values"]["tanh_1"],
        "label": "h.1.act.tanh",
        "op": "aten.tanh.default",
        "score": "inf",
        "span": ["tanh_1"],
    }
    nans = np.isnan(load_file(EXAMPLE_CAPTURE)["tanh_1"])
    first = ",".join(map(str, np.argwhere(nans)[0]))
    text = irlens("check", EXAMPLE, EXAMPLE_CAPTURE, status=1).stdout
    assert text.startswith("wrong  %h.1.act.tanh = aten.tanh(%h.1.act.mul_2)\n")
    assert f"{nans.sum()} of 1,536 elements are NaN; the first is [{first}]" in text
    assert EXAMPLE.stat().st_size + EXAMPLE_CAPTURE.stat().st_size < 1e6


def test_a_healthy_run_has_the_documented_report(judge):
    report = judge(CHAIN, chain(), status=0)
    assert report["schema"] == "irlens.check/1" and report["device"] in ("cpu", "cuda:0")
    assert report["summary"] == dict.fromkeys([*FINDINGS, "inherited", "unchecked"], 0) | {"ok": 4}
    assert list(report["values"]) == list("abcd") and report["unmatched"] == []
    assert all(v["score"] < 8 and 0 < v["resolution"] < 1e-5 for v in report["values"].values())


def test_one_element_a_hundred_ulps_off_is_blamed_alone(judge):
    off = np.exp(normal(40, 64)[3, 5]) * (1 + 1e-5)
    assert verdicts(judge(CHAIN, chain(with_element(off)), status=1)) == {"a": "wrong"}
    assert "1 of 2,560 elements is off" in judge.text and "the worst is [3,5]" in judge.text


def test_an_uncaptured_fault_is_one_finding_with_its_span(judge):
    report = judge(CHAIN, chain(with_element(-1), keep="xcd"), status=1)
    assert verdicts(report) == {"c": "wrong", "d": "inherited"}
    assert report["values"]["c"]["span"] == ["a", "b", "c"]
    assert report["values"]["d"]["inherited_from"] == "c"


def test_what_a_nan_touches_is_inherited_whatever_the_kernel_made_of_it(judge):
    tensors = chain(with_element(np.nan))
    tensors["c"] = np.nan_to_num(tensors["c"])
    expected = {"a": "wrong", "b": "inherited", "c": "inherited", "d": "inherited"}
    assert verdicts(judge(CHAIN, tensors, status=1)) == expected


def test_a_second_fault_shows_beside_an_inherited_nan(judge):
    tensors = chain(with_element(np.nan))
    tensors["d"][20] *= 2
    assert verdicts(judge(CHAIN, tensors, status=1))["d"] == "wrong"


def test_a_nan_that_the_graph_asks_for_is_ok_and_noted(judge):
    x = normal(8)
    judge("input %x: f32[8]  %y = onnx.Log(%x)  output %y", {"x": x, "y": np.log(x)}, status=0)
    assert "the first NaN is in %y" in judge.text


def test_moved_data_must_be_equal(judge):
    body = "input %x: f16[8,8]  %a = onnx.Exp(%x)  %y = onnx.Transpose(%a)  output %y"
    x = normal(8, 8, dtype=F16)
    moved = np.exp(x).T.copy()
    moved[0, 0] = np.nextafter(moved[0, 0], F16(0))
    assert verdicts(judge(body, {"x": x, "a": np.exp(x), "y": moved}, status=1)) == {"y": "wrong"}


def test_a_rounded_copy_of_what_the_next_kernel_got_is_fine(judge):
    wide = chain(lambda a: a)
    wide["x"] = wide["x"].astype(F16).astype(F32)
    a = np.exp(wide["x"])
    tensors = {"x": wide["x"], "a": a, "b": a + wide["x"]}
    body = "input %x: f16[40,64]  %a = onnx.Exp(%x)  %b = onnx.Add(%a, %x)  output %b"
    judge(body, {k: v.astype(F16) for k, v in tensors.items()}, status=0)
    judge(body, tensors, status=0)  # stored wider than declared


def test_a_small_error_in_every_element_is_found(judge):
    x = normal(40, 64, dtype=F16)
    y = (np.exp(x.astype(F32)) * (1 + 2.2 * 2**-11)).astype(F16)
    report = judge("input %x: f16[40,64]  %y = onnx.Exp(%x)  output %y", {"x": x, "y": y}, status=1)
    assert report["values"]["y"]["verdict"] == "wrong" and report["values"]["y"]["score"] < 8


def test_a_wrong_shape_is_a_finding(judge):
    tensors = chain()
    tensors["a"] = tensors["a"].T
    assert verdicts(judge(CHAIN, tensors, status=1)) == {"a": "wrong"}
    assert "f32[64,40]" in judge.text and "the graph gives [40,64]" in judge.text


def test_checking_goes_on_from_an_unknown_operator(judge):
    body = CHAIN.replace("onnx.Exp", "my.Mystery")
    report = judge(body, chain(), status=3)
    assert verdicts(report) == {"a": "unchecked"}
    assert report["values"]["a"]["reason"] == "my.Mystery is not supported"
    judge(body, chain(), "--allow-partial", status=0)
    assert verdicts(judge(body, chain(keep="xbc"), status=3)) == {"b": "unchecked"}


def test_an_unknown_attribute_is_not_ignored(judge):
    body = CHAIN.replace("Exp(%x)", "Exp(%x, base=2)")
    assert "'base' is not supported" in judge(body, chain(), status=3)["values"]["a"]["reason"]


def test_a_missing_input_leaves_its_readers_unchecked(judge):
    report = judge(CHAIN, chain(keep="abcd"), status=3)
    assert verdicts(report) == dict.fromkeys("abd", "unchecked")
    assert "the capture lacks the input 'x'" in judge.text


def test_a_loose_budget_proves_nothing(judge):
    body = "input %x: f16[64]  input %k: f16[]  %a = onnx.Add(%x, %k)  %y = onnx.Sub(%a, %k)"
    x, k = normal(64, dtype=F16), F16(1000)
    report = judge(body + " output %y", {"x": x, "k": k, "y": x + k - k}, status=3)
    assert report["values"]["y"]["resolution"] > 0.5


def test_extra_keys_and_uncovered_nodes_are_reported(judge):
    report = judge(CHAIN, chain(keep="xa") | {"extra\x1b[2J": normal(2)}, status=3)
    assert report["unmatched"] == ["extra\x1b[2J"] and "\x1b" not in judge.text
    assert "says nothing of 3 nodes" in judge.text
    assert judge(CHAIN, chain(keep="xa"), "--quiet", status=3)["uncovered"] == 3
    assert judge.text.endswith("; 3 nodes uncovered; incomplete: 'c', 'd'\n")
    assert judge.text.count("\n") == 1


def test_a_captured_weight_must_be_the_models(judge):
    body = "input %x: f32[2]  weight %w: f32[2] = [1.0, 2.0]  %y = onnx.Mul(%x, %w)  output %y"
    x, w = normal(2), F32([1, 2])
    assert list(judge(body, {"x": x, "w": w, "y": x * w}, status=0)["values"]) == ["y"]
    assert verdicts(judge(body, {"x": x, "w": -w, "y": x * -w}, status=1)) == {"w": "wrong"}


@pytest.mark.parametrize("tied", [True, False])
def test_a_tie_may_fall_either_way(judge, tied):
    body = "input %x: f32[8]  input %k: f32[]  %a = onnx.Exp(%x)  %y = onnx.Less(%a, %k)  output %y"
    x = normal(8)
    y = np.exp(x) < np.exp(x[0])
    y[0 if tied else 1] ^= True
    judge(body, {"x": x, "k": np.exp(x[0]), "y": y}, status=0 if tied else 1)


def test_a_value_too_large_for_f16_is_an_overflow_even_where_it_ends_as_zero(judge):
    body = """input %x: f16[4]  %square = onnx.Mul(%x, %x)  %mean = onnx.ReduceMean(%square)
        %root = onnx.Sqrt(%mean)  %y = onnx.Div(%x, %root)  output %y"""
    x = F16([300, -300, 1, -1])
    dense = {"x": x, "square": x * x, "y": np.zeros(4, F16)}
    assert verdicts(judge(body, dense, status=1)) == {"square": "overflow", "y": "inherited"}
    report = judge(body, {"x": x, "y": np.zeros(4, F16)}, status=1)
    assert verdicts(report) == {"y": "overflow"}
    assert report["values"]["y"]["cause"]["class"] == "overflow"
    assert verdicts(judge(body, {"x": x, "y": np.ones(4, F16)}, status=1)) == {"y": "wrong"}


def test_a_constant_that_rounds_to_zero_is_an_overflow_where_it_matters(judge):
    body = "input %x: f16[2]  %n = aten.add.Tensor(%x, 1e-12)  %y = aten.div.Tensor(%x, %n)"
    body += " output %y"
    x = F16([0, 2])
    assert verdicts(judge(body, {"x": x, "n": x}, status=1, dialect="fx")) == {"n": "overflow"}
    assert verdicts(judge(body, {"x": x, "y": x / x}, status=1, dialect="fx")) == {"y": "overflow"}
    judge(body, {"x": x + 1, "n": x + 1, "y": np.ones(2, F16)}, status=0, dialect="fx")


@pytest.mark.parametrize(
    "masked, reader, status", [(2, "Softmax", 0), (4, "Softmax", 1), (2, "Tanh", 1)]
)
def test_minus_infinity_that_only_masks_a_softmax_is_no_finding(judge, masked, reader, status):
    body = f"input %m: f32[2,4]  %c = onnx.Cast(%m, to=10)  %y = onnx.{reader}(%c)  output %y"
    mask = np.zeros((2, 4), F32)
    mask[0, :masked] = np.finfo(F32).min
    report = judge(body, {"m": mask, "c": mask.astype(F16)}, "--allow-partial", status=status)
    assert report["values"]["c"]["verdict"] == ("overflow" if status else "ok")


def test_a_mask_at_the_edge_of_f16_neither_raises_an_alarm_nor_explains_one(judge):
    body = """input %x: f16[40,64]  input %m: f16[64]  %e = onnx.Mul(%x, %x)  %n = onnx.Neg(%e)
        %s = onnx.Add(%n, %m)  %y = onnx.Softmax(%s)  output %y"""
    x, mask = normal(40, 64, dtype=F16) * F16(3), np.where(np.arange(64) % 2, F16(-65504), F16(0))
    scores = mask - x * x
    assert 0 < np.isinf(scores).sum() < scores.size / 2
    judge(body, {"x": x, "m": mask, "s": scores}, "--allow-partial", status=0)
    uniform = np.full(x.shape, 1 / 64, F16)
    assert verdicts(judge(body, {"x": x, "m": mask, "y": uniform}, status=1)) == {"y": "wrong"}


@pytest.mark.parametrize("cut", [np.rint, np.trunc])
def test_tf32_is_imprecise_until_it_is_declared(judge, cut):
    x, w = normal(48, 256), normal(256, 64)
    tensors = {"x": x, "w": w, "y": keep_bits(x, 11, cut) @ keep_bits(w, 11, cut)}
    found = judge(PRODUCT.format("f32"), tensors, status=1)["values"]["y"]
    assert found["verdict"] == "imprecise" and found["cause"]["class"] == "precision"
    assert "--precision tf32" in judge.text
    judge(PRODUCT.format("f32"), tensors, "--precision", "tf32", status=0)


def test_other_precisions_are_measured_in_bits(judge):
    x, w = normal(48, 256), normal(256, 64)
    tensors = {"x": x, "w": w, "y": keep_bits(keep_bits(x, 15) @ keep_bits(w, 15), 15)}
    assert (
        "about 15 bits"
        in judge(PRODUCT.format("f32"), tensors, status=1)["values"]["y"]["pattern"]["text"]
    )


def test_a_narrow_accumulator_is_imprecise(judge):
    x, w, y = normal(48, 256, dtype=F16), normal(256, 64, dtype=F16), np.zeros((48, 64), F16)
    for k in range(256):
        y += x[:, k, None] * w[k]
    found = judge(PRODUCT.format("f16"), {"x": x, "w": w, "y": y}, status=1)["values"]["y"]
    assert found["verdict"] == "imprecise" and "accumulated in f16" in found["cause"]["text"]


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda y: y * F32(1.0003), "attribute"),
        (lambda y: y * F32(0.9997), "attribute"),
        (lambda y: y + normal(64) / 100, None),
    ],
)
def test_a_small_systematic_error_is_not_put_down_to_precision(judge, spoil, cause):
    x, w = normal(48, 256), normal(256, 64)
    tensors = {"x": x, "w": w, "y": spoil(x @ w)}
    found = judge(PRODUCT.format("f32"), tensors, status=1)["values"]["y"]
    assert (found["verdict"], found["cause"] and found["cause"]["class"]) == ("wrong", cause)


@pytest.mark.parametrize("name, dtype", [("f16", F16), ("bf16", ml_dtypes.bfloat16)])
@pytest.mark.parametrize("stored_narrow", [False, True])
def test_a_narrow_engine_is_said_once_with_its_flag(judge, name, dtype, stored_narrow):
    tensors = {k: v if stored_narrow else v.astype(F32) for k, v in chain(dtype=dtype).items()}
    assert set(verdicts(judge(CHAIN, tensors, status=1)).values()) == {"imprecise"}
    assert judge.text.count(f"--precision {name}") == 1 and judge.text.count("\n") == 4
    judge(CHAIN, tensors, "--precision", name, status=0)
    tensors["d"][7] *= 2
    assert verdicts(judge(CHAIN, tensors, "--precision", name, status=1)) == {"d": "wrong"}


@pytest.mark.parametrize(
    "tensors, cause",
    [
        ({"other": normal(2)}, "such as 'other'"),
        ({}, "no tensors"),
        (chain(keep="x"), "only inputs"),
        (chain() | {"x": normal(3)}, "its 'x' is f32[3], but that input"),
        (chain() | dict.fromkeys("abpq", normal(3)), "2 more differ in shape"),
    ],
)
def test_a_capture_of_another_model_gets_one_message(tmp_path, tensors, cause):
    files = write_graph(tmp_path, CHAIN), write_tensors(tmp_path, tensors)
    done = irlens("check", *files, "--allow-partial", status=3)
    assert done.stdout == "" and done.stderr.count("\n") == 1
    assert str(files[1]) in done.stderr and cause in done.stderr
    report = check(*files, status=3)
    assert report["values"] == {} and sorted(report["unmatched"]) == sorted(tensors)


def test_a_capture_in_shards_and_any_thread_count_give_the_same_report(tmp_path):
    tensors = list(load_file(EXAMPLE_CAPTURE).items())
    for shard in range(3):
        write_tensors(tmp_path, dict(tensors[shard::3]), f"{shard}.safetensors")
    whole = check(EXAMPLE, EXAMPLE_CAPTURE, "--threads", 1)
    assert check(EXAMPLE, tmp_path, "--threads", 3) == whole


def test_colour_quiet_and_output_flags(tmp_path):
    command = ["check", EXAMPLE, EXAMPLE_CAPTURE]
    assert irlens(*command, "--color", status=1).stdout.startswith("\x1b[1;31mwrong")
    assert irlens(*command, "--quiet", status=1).stdout.count("\n") == 1
    assert irlens(*command, "--format=json", "-o", tmp_path / "r.json", status=1).stdout == ""
    assert json.loads((tmp_path / "r.json").read_text())["summary"]["wrong"] == 1
