"""Exit 0 from `check` means that the graph was judged through to its outputs."""

import json
import xml.etree.ElementTree as ElementTree

import ml_dtypes
import numpy as np
import pytest
from graphs import F16, F32, normal, write_graph, write_tensors
from harness import check, irlens, verdicts
from safetensors.numpy import load_file, save_file

TWO = """input %x: f32[4,8]  %h = onnx.Tanh(%x)  %a = onnx.Exp(%h)  %b = onnx.Neg(%h)
    output %a  output %b"""
X = normal(4, 8)
H = np.tanh(X)
A, B = np.exp(H), -H


@pytest.fixture
def case(tmp_path):
    def write(tensors, body=TWO, dialect="onnx", **metadata):
        tensors = {key: np.array(tensor, order="C") for key, tensor in tensors.items()}
        path = tmp_path / "capture.safetensors"
        save_file(tensors, path, {"order": json.dumps(list(tensors)), **metadata})
        return write_graph(tmp_path, body, dialect), path

    return write


def omitted(report):
    return [omission["name"] for omission in report["omissions"]]


def places(report):
    return {key["key"]: key["name"] for key in report["keys"]}


def test_an_output_that_the_capture_lacks_is_named_in_every_format(case):
    files = case({"x": X, "h": H, "a": A})
    assert omitted(check(*files, status=3)) == ["b"]
    assert "incomplete  'b': the graph returns it" in irlens("check", *files, status=3).stdout
    for form in "markdown", "html":
        assert "the capture lacks it" in irlens("check", *files, "--format", form, status=3).stdout
    suite = ElementTree.fromstring(irlens("check", *files, "--format=junit", status=3).stdout)
    assert [test.get("name") for test in suite.iterfind(".//testcase[error]")] == ["b"]
    assert omitted(check(*files, "--allow-partial", status=0)) == ["b"]


def test_every_step_must_reach_the_outputs(tmp_path):
    for step, tensors in enumerate([{"a": A, "b": B}, {"b": B}]):
        (tmp_path / f"run/{step}").mkdir(parents=True)
        write_tensors(tmp_path / f"run/{step}", {"x": X} | tensors)
    (omission,) = check(write_graph(tmp_path, TWO), tmp_path / "run", status=3)["omissions"]
    assert (omission["step"], omission["name"]) == (1, "a")


def test_an_input_that_is_returned_needs_no_key_of_its_own_and_is_no_other_value(case):
    body = TWO.replace("output %b", "output %x")
    check(*case({"x": X, "a": A}, body), status=0)
    check(*case({":input.x": X, ":output.0": A, ":output.1": X}, body), status=0)
    report = check(*case({":input.x": X, ":output.0": A, ":output.1": H}, body), status=3)
    assert report["unmatched"] == [":output.1"]


@pytest.mark.parametrize(
    "keys, metadata",
    [
        (["output_0", "output_1"], {}),
        (["outputs.9", "outputs.10"], {}),
        ([":output.0", ":output.1"], {}),
        (["zeta", "alpha"], {"outputs": '["zeta", "alpha"]'}),
    ],
)
def test_an_engines_outputs_are_held_against_the_graphs_in_their_order(case, keys, metadata):
    def wrong(*outputs, status=1):
        tensors = {"x": X} | dict(zip(keys, outputs, strict=True))
        report = check(*case(tensors, **metadata), status=status)
        assert places(report) == dict(zip(keys, "ab", strict=True))
        return verdicts(report)

    assert wrong(A, B, status=0) == {}
    assert wrong(A, H) == {"b": "wrong"}
    assert wrong(B, A)["a"] == "wrong"


def test_an_engine_that_returns_more_or_fewer_is_never_matched_short_of_an_output(case):
    def judge(*outputs, status):
        return check(
            *case({"x": X} | {f":output.{i}": y for i, y in enumerate(outputs)}), status=status
        )

    assert list(places(judge(H, B, A, status=0)).values()) == ["h", "b", "a"]
    assert verdicts(judge(A, H, normal(3), status=1)) == {"b": "wrong"}
    report = judge(B, status=3)
    assert omitted(report) == ["a"] and places(report) == {":output.0": "b"}
    report = judge(A, H, 2 * H, status=3)
    assert omitted(report) == ["b"] and report["unmatched"] == [":output.1", ":output.2"]


def test_a_key_that_may_be_any_value_does_not_stand_for_an_output_that_it_is_not(case):
    assert omitted(check(*case({"x": X, "a": A, "t7": H}), status=3)) == ["b"]


def test_what_an_output_only_moves_covers_that_output(case):
    body = "input %x: f32[4,8]  %h = onnx.Tanh(%x)  %y = onnx.Identity(%h)  output %y"
    assert places(check(*case({"x": X, "t7": H}, body), status=0)) == {"t7": "h"}


def test_stray_keys_do_not_excuse_outputs_in_each_others_places(case):
    report = check(*case({"x": X, "a": B, "b": A, "stray": normal(3)}), status=1)
    assert verdicts(report)["a"] == "wrong"


ROUNDING = """input %x: f32[4,8]  %f = onnx.Floor(%x)  %i = onnx.Cast(%f, to=7)
    %m = onnx.Equal(%i, %i)  %y = onnx.Neg(%f)  output %m  output %y"""


def rounding(**dtypes):
    f = np.floor(X)
    values = {"x": X, "f": f, "i": f.astype("i8"), "m": f == f, "y": -f}
    return values | {name: values[name].astype(dtype) for name, dtype in dtypes.items()}


@pytest.mark.parametrize(
    "name, dtype, expected",
    [("y", "i8", "f32"), ("i", "f4", "i64"), ("m", "f4", "bool"), ("m", "i8", "bool")],
)
def test_a_dtype_of_another_kind_is_wrong_though_the_numbers_are_right(case, name, dtype, expected):
    files = case(rounding(**{name: dtype}), ROUNDING)
    report = check(*files, status=1)
    assert verdicts(report) == {name: "wrong"}
    assert report["values"][name]["dtype"]["expected"] == expected
    assert f"wrong dtype: the graph gives {expected}" in irlens("check", *files, status=1).stdout


def test_a_wrong_dtype_that_spreads_is_one_finding(case):
    report = check(*case(rounding(f="i8", y="i8"), ROUNDING), status=1)
    assert verdicts(report) == {"f": "wrong", "y": "inherited"}


def test_a_copy_in_another_width_is_no_fault(case):
    check(*case(rounding(f="f8", i="i4", m="u1", y=ml_dtypes.bfloat16), ROUNDING), status=0)


def test_a_cast_that_is_left_out_is_found_where_it_belongs_unless_all_was_cast(case):
    body = """input %ids: i64[4]  weight %w: f16[2,2] = [1.0, 2.0, 3.0, 4.0]
        %e: f16[4,2] = aten.embedding.default(%w, %ids)
        %n: f16[4,2] = aten.neg.default(%e)  %y: f16[4,2] = aten.abs.default(%n)  output %y"""
    ids = np.array([0, 1, 1, 0])
    e = F32([[1, 2], [3, 4]])[ids]
    wide = {"ids": ids, "e": e, "n": -e, "y": e}
    check(*case(wide, body, "fx", framework="torch"), status=0)
    report = check(*case(wide | {"e": e.astype(F16)}, body, "fx", framework="torch"), status=1)
    assert verdicts(report) == {"n": "wrong", "y": "inherited"}


@pytest.mark.parametrize("key", ["a", ":undisturbed.a"])
def test_a_graphs_own_framework_must_return_the_very_rank(case, key):
    tensors = {"x": X, "a": A, "b": B} | {key: A[None]}
    check(*case(tensors), status=0)
    assert verdicts(check(*case(tensors, framework="onnxruntime"), status=1)) == {"a": "wrong"}
    batched = {name: x[None] for name, x in {"x": X, "a": A, "b": B}.items()}
    check(*case(batched, framework="onnxruntime"), status=0)


def test_pytorch_must_return_the_very_dtype_unless_it_ran_in_others(case, tmp_path):
    body = "input %x: f16[4,8]  %y: f16[4,8] = aten.neg.default(%x)  output %y"
    x = X.astype(F16)
    tensors = {"x": x, "y": -x.astype(F32)}
    check(*case(tensors, body, "fx"), status=0)
    check(*case(tensors, body, "fx", framework="torch", autocast="true"), status=0)
    check(*case(tensors | {"x": x.astype(F32)}, body, "fx", framework="torch"), status=0)
    model, capture = case(tensors, body, "fx", framework="torch")
    check(model, capture, "--precision", "f32", status=0)
    assert verdicts(check(model, capture, status=1)) == {"y": "wrong"}
    irlens("extract", model, "y", "--capture", capture, "-o", tmp_path / "case")


@pytest.mark.parametrize(
    "text",
    [
        '"t, 1","a"\n"t ""2""","b"\n',
        '\ufeff"t, 1",a\r\n"t ""2""",b\r\n',
        '"t, 1";"a";\n;;\n"t ""2""";"b";',
        '"t, 1",a,,\n,,,\nt "2",b,,\n',
        "'t, 1' -> 'a'\n't \"2\"' b\n",
        '\ufeff{"t, 1": "a",\r\n "t \\"2\\"": "b"}',
    ],
)
def test_a_map_reads_as_a_spreadsheet_saves_it(case, tmp_path, text):
    (tmp_path / "map").write_bytes(text.encode())
    files = case({"x": X, "t, 1": A, 't "2"': B})
    assert check(*files, "--map", tmp_path / "map", status=0)["matched"]["map"] == 2


@pytest.mark.parametrize("rule", ["gone -> h", "gone.* -> *", "t7 -> typo"])
def test_a_rule_that_pairs_nothing_makes_a_check_incomplete(case, tmp_path, rule):
    (tmp_path / "map").write_text(f"first -> a\n{rule}\n")
    files = case({"x": X, "first": A, "t7": H, "b": B})
    assert omitted(check(*files, "--map", tmp_path / "map", status=3)) == [rule]


def test_two_keys_that_a_map_gives_one_value_are_both_judged(case, tmp_path):
    (tmp_path / "map").write_text("first -> a\nt7 -> a\n")
    check(*case({"x": X, "first": A, "t7": H, "b": B}), "--map", tmp_path / "map", status=1)


def test_an_eager_capture_serves_as_inputs_with_its_state(case, tmp_path):
    body = """input %x: f32[4,8]  weight %count: f32[] = 1.0  %y = aten.mul.Tensor(%x, %count)
        output %y"""
    tensors = {":input.pixels": X, ":state.count": F32(3), "fc:output": H, ":output": 3 * X}
    model, capture = case(tensors, body, "fx")
    irlens("run", model, "--inputs", capture, "-o", tmp_path / "out.safetensors")
    np.testing.assert_array_equal(load_file(tmp_path / "out.safetensors")["y"], 3 * X)
    irlens("diff", model, model, "--numeric", "--inputs", capture)
    check(model, write_tensors(tmp_path, {"y": X}, "y.safetensors"), "--inputs", capture, status=0)


def test_a_rule_that_pairs_nothing_makes_a_comparison_incomplete(tmp_path):
    a = write_tensors(tmp_path, {"x": X, "h": H}, "a.safetensors")
    b = write_tensors(tmp_path, {"x": X, "hidden": H}, "b.safetensors")
    (tmp_path / "map").write_text('"h","hidden"\n')
    irlens("compare", a, b, "--map", tmp_path / "map")
    (tmp_path / "map").write_text('"h","hidden"\n"output","logits"\n')
    done = irlens("compare", a, b, "--map", tmp_path / "map", status=3)
    assert "'output -> logits': it is a rule of" in done.stdout


def test_a_complex_result_is_held_against_its_output(tmp_path):
    body = "input %x: f32[4,8]\nin fft (Fft)\n%y: c64[4,5] = aten.fft_rfft.default(%x)  output %y"
    model, y = write_graph(tmp_path, body, "fx"), np.fft.rfft(X).astype("c8")
    for factor, status in (1, 0), (2, 1):
        np.savez(tmp_path / "run.npz", **{":input.x": X, "fft:output": y, ":output": factor * y})
        check(model, tmp_path / "run.npz", status=status)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_places_of_a_tuple_outrank_the_order_of_the_file(tmp_path, order):
    model = write_graph(
        tmp_path, "input %x: f32[3,4] %a = onnx.Sin(%x) %b = onnx.Cos(%x) output %a output %b"
    )
    x = normal(3, 4)
    for results, status in (((np.sin(x), np.cos(x)), 0), ((np.cos(x), np.sin(x)), 1)):
        np.savez(tmp_path / "run.npz", x=x, **{f":output.{i}": results[i] for i in order})
        check(model, tmp_path / "run.npz", status=status)
