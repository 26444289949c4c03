"""Captures that do not use the graph's names, drift, and what a capture says of itself."""

import json

import numpy as np
import pytest
from graphs import F16, F32, normal, write_graph
from harness import STAND_IN, check, irlens, refusal, verdicts, with_stand_in
from safetensors.numpy import save_file

BODY = """
input %x: f32[1,6,32]
in net.block.act (Tanh)
%net.block.act.tanh = onnx.Tanh(%x) as "/act/Tanh:0"
in net.block (Block)
%net.block.add = onnx.Add(%x, %net.block.act.tanh) as sum
in net.block.act (Tanh)
%net.block.act.tanh_1 = onnx.Tanh(%net.block.add) as again
in net.head (Head)
%net.head.exp = onnx.Exp(%net.block.act.tanh_1) as e
%net.head.mul = onnx.Mul(%net.head.exp, %net.head.exp) as square
%net.head.neg = onnx.Neg(%net.head.mul) as y
output %net.head.neg
"""
BY_OUR_HOOKS = {"origin": "irlens-capture"}


def rounded(function, *operands):
    return function(*(x.astype(float) for x in operands)).astype(F32)


def run(spoil=None):
    """The values by their names. `spoil` names one that comes out 5% too large."""
    v = {"x": normal(1, 6, 32)}
    for name, function, operands in [
        ("/act/Tanh:0", np.tanh, ["x"]),
        ("sum", np.add, ["x", "/act/Tanh:0"]),
        ("again", np.tanh, ["sum"]),
        ("e", np.exp, ["again"]),
        ("square", np.square, ["e"]),
        ("y", np.negative, ["square"]),
    ]:
        v[name] = rounded(function, *(v[x] for x in operands)) * F32(1.05 if name == spoil else 1)
    return v


@pytest.fixture
def case(tmp_path):
    def write(tensors, body=BODY, **metadata):
        tensors = {key: np.array(tensor, order="C") for key, tensor in tensors.items()}
        path = tmp_path / "capture.safetensors"
        save_file(tensors, path, {"order": json.dumps(list(tensors)), **metadata})
        return write_graph(tmp_path, body), path

    return write


def ways(report):
    return {key["key"]: (key["way"], key["name"]) for key in report["keys"]}


def test_labels_file_names_and_a_map_find_their_values(case, tmp_path):
    v = run()
    (tmp_path / "map").write_text("trt/* -> *\n")
    tensors = {"x": v["x"], "_act_Tanh_0": v["/act/Tanh:0"], "net.block.add": v["sum"]}
    report = check(*case(tensors | {"trt/y": v["y"]}), "--map", tmp_path / "map", status=0)
    assert ways(report) == {
        "_act_Tanh_0": ("file", "/act/Tanh:0"),
        "net.block.add": ("label", "sum"),
        "trt/y": ("map", "y"),
    }
    assert report["matched"]["name"] == 1


OURS = [":input.pixels", "block.act:output", "block.act@1:output", "block:output", "head:output"]
MAXS = ["model-input_0"] + [
    f"model.{path}-output" for path in ("block.act", "block.act(2)", "block", "head")
]


@pytest.mark.parametrize("keys", [OURS, MAXS])
@pytest.mark.parametrize("spoil, place", [(None, 0), ("/act/Tanh:0", 1), ("again", 2), ("e", 4)])
def test_a_module_is_found_by_its_path_whatever_it_holds(case, keys, spoil, place):
    v, names = run(spoil), ["x", "/act/Tanh:0", "again", "again", "y"]
    # Without the batch axis, as some runtimes keep them.
    tensors = {key: v[name][0] for key, name in zip(keys, names, strict=True)}
    report = check(*case(tensors), status=1 if spoil else 0)
    assert list(ways(report).values()) == [("module", name) for name in names]
    assert [report["values"][name]["key"] for name in verdicts(report)] == [keys[place]] * bool(
        spoil
    )


def test_a_sparse_finding_says_what_to_capture_next(case):
    v = run("e")
    files = case({name: v[name] for name in ("x", "again", "y")})
    assert check(*files, status=1)["values"]["y"]["capture_next"] == ["e", "square"]
    assert "capture next: 'e', 'square'" in irlens("check", *files, status=1).stdout


def test_a_parent_that_changes_what_its_child_returns_is_named(case):
    v = run()
    changed = 2 * v["again"]
    y = -np.square(rounded(np.exp, changed))
    tensors = dict(zip(OURS, [v["x"], v["/act/Tanh:0"], v["again"], changed, y], strict=True))
    report = json.loads(irlens("check", *case(tensors), "--format=json", status=1).stdout)
    assert [x["key"] for x in report["values"] if x["verdict"] != "ok"] == ["block:output"]


def test_content_finds_the_one_value_that_fits_and_a_part_of_a_name_finds_none(case):
    v = run()
    report = check(*case({"x": v["x"], "t7": v["e"], "sum_1": normal(1, 6, 32) + 9}), status=3)
    assert ways(report) == {"t7": ("content", "e")} and report["unmatched"] == ["sum_1"]
    assert report["uncovered"] == 2 and report["uncovered_modules"] == ["net.head"]


def test_content_never_chooses_between_two(case):
    body = """input %x: f32[1,6,32]  %a = onnx.Tanh(%x)  %b = onnx.Tanh(%x)
              %y = onnx.Add(%a, %b)  output %y"""
    v = run()
    tensors = {"x": v["x"], "t": v["/act/Tanh:0"], "y": 2 * v["/act/Tanh:0"]}
    assert check(*case(tensors, body), status=3)["unmatched"] == ["t"]


def test_what_is_only_near_a_value_is_neither_a_finding_nor_a_pass(case):
    v = run()
    report = check(*case({"x": v["x"], "t": v["e"] * F32(1.0002), "y": v["y"]}), status=3)
    assert verdicts(report) == {"e": "unchecked"}


def test_the_names_of_another_graph_are_not_believed(case):
    v = run()
    tensors = {"x": v["x"], "sum": v["e"], "e": v["sum"]}
    assert verdicts(check(*case(tensors), status=1))
    report = check(*case(tensors | {"last": v["y"]}, dialect="fx"), status=0)
    assert ways(report) == {
        "sum": ("content", "e"),
        "e": ("content", "sum"),
        "last": ("content", "y"),
    }


def test_numbers_show_that_names_are_shifted_and_a_fault_does_not(case):
    body = """input %x: f32[6,32]  %v1 = onnx.Sin(%x)  %v2 = onnx.Exp(%v1)  %v3 = onnx.Cos(%v2)
              %v4 = onnx.Tanh(%v3)  %y = onnx.Neg(%v4)  output %y"""

    def captured(first, functions):
        tensors = {"x": normal(6, 32)}
        last = tensors["x"]
        for i, function in enumerate(functions):
            last = tensors[f"v{first + i}"] = function(last)
        return tensors | {"y": -last}

    shifted = captured(2, [np.sin, np.exp, np.cos, np.tanh])
    found = ways(check(*case(shifted, body), status=0))
    assert [found[f"v{i + 1}"] for i in range(1, 5)] == [("content", f"v{i}") for i in range(1, 5)]
    skipping = captured(1, [np.sin, np.copy, np.cos, np.tanh]) | {"stray": normal(3)}
    assert verdicts(check(*case(skipping, body), status=1)) == {"v2": "wrong"}


def test_a_folder_says_where_its_graph_is(case, tmp_path):
    case(run())
    assert "which graph" in refusal("check", tmp_path)
    _, capture = case(run(), graph="model.irl")
    assert "6 ok" in irlens("check", tmp_path).stdout
    assert "no folder" in refusal("check", capture)
    case(run(), graph="gone.onnx")
    assert "gone.onnx" in refusal("check", tmp_path)


def test_drift_shows_where_correct_nodes_lose_precision(case):
    body = """input %x: f16[1,6,32]  weight %big: f16[] = 100.0
              %t = onnx.Tanh(%x) %up = onnx.Add(%t, %big) %y = onnx.Sub(%up, %big) output %y"""
    x = normal(1, 6, 32, dtype=F16)
    exact = np.tanh(x.astype(float))
    t = exact.astype(F16)
    y = t + F16(100) - F16(100)
    files = case({"x": x, "t": t, "up": t + F16(100), "y": y}, body)
    values = check(*files, "--drift", status=None)["values"]
    assert values["y"]["error"] == 0 and values["t"]["drift"] == pytest.approx(
        values["t"]["error"], rel=1e-12
    )
    assert values["y"]["drift"] == pytest.approx(np.linalg.norm(y - exact) / np.linalg.norm(exact))
    assert "%y = onnx.Sub" in irlens("check", *files, "--drift", status=None).stdout
    assert "drift" not in check(*files)["values"]["y"]


def tf32(x):
    return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(F32).astype(float)


@pytest.mark.parametrize(
    "switch, imprecise", [(None, {"c", "m"}), ("convolution", {"m"}), ("matmul", set())]
)
def test_tf32_is_allowed_where_the_capture_says_that_it_was_on(case, switch, imprecise):
    body = """input %x: f32[1,64,50] input %k: f32[40,64,1] input %w: f32[50,30]
              %c = onnx.Conv(%x, %k) %m = onnx.MatMul(%x, %w) output %c output %m"""
    x, k, w = normal(1, 64, 50), normal(40, 64, 1), normal(50, 30)
    c, m = tf32(k)[:, :, 0] @ tf32(x), tf32(x) @ tf32(w)
    tensors = {"x": x, "k": k, "w": w, "c": c.astype(F32), "m": m.astype(F32)}
    files = case(tensors, body, **({f"tf32_{switch}": "true"} if switch else {}))
    assert set(verdicts(check(*files))) == imprecise


def test_stray_keys_do_not_excuse_a_fault(case):
    strays = {f"other{i}": normal(i + 2) for i in range(4)}
    for spoil in ("sum", "y"):
        assert verdicts(check(*case(run(spoil) | strays), status=1)) == {spoil: "wrong"}


PAIR = """
input %x: f32[1,6,32]
in first (First)
%a = onnx.Tanh(%x)
%b = onnx.Exp(%x)
in ?
%y = onnx.Sub(%a, %b)
output %y
"""


def pair_of_outputs():
    x = normal(1, 6, 32)
    a, b = rounded(np.tanh, x), rounded(np.exp, x)
    return {":input.x": x, "first:output.0": b, "first:output.1": a}, a - b


def test_outputs_that_are_returned_in_another_order_are_not_mispaired(case):
    tensors, y = pair_of_outputs()
    found = ways(check(*case(tensors | {":output": y}, PAIR), status=0))
    assert (found["first:output.0"][1], found["first:output.1"][1]) == ("b", "a")


def test_a_last_module_that_has_no_node_cannot_change_the_output_unseen(case):
    tensors, y = pair_of_outputs()
    tensors |= {"fused:output": y, "flatten:output": 2 * y, ":output": 2 * y}
    report = json.loads(irlens("check", *case(tensors, PAIR), "--format=json", status=1).stdout)
    assert [x["key"] for x in report["values"] if x["verdict"] != "ok"] == ["flatten:output"]


def test_a_batch_axis_is_judged_by_the_computed_shape_and_not_the_declared_one(case):
    v = run()
    check(*case({name: tensor[0] for name, tensor in v.items()}), status=0)
    body = "input %x: f32[1,6,32]  %y: f32[1,1,6,32] = onnx.Tanh(%x)  output %y"
    check(*case({"x": v["x"], "y": v["/act/Tanh:0"]}, body), status=0)


def layered(count, with_products):
    """A layer's product is of no output's shape, so only its elements can say where it belongs."""
    lines = ["input %x: f32[8,16]", "input %up: f32[16,32]", "input %down: f32[32,16]"]
    tensors = {"x": normal(8, 16), "up": normal(16, 32) / F32(4), "down": normal(32, 16) / F32(6)}
    name, x = "x", tensors["x"]
    for at in (f"layers.{number}" for number in range(count)):
        lines += [f"in {at} (Layer)", f"%{at}.wide = onnx.MatMul(%{name}, %up)"]
        lines += [f"%{at}.narrow = onnx.MatMul(%{at}.wide, %down)"]
        wide = rounded(np.matmul, x, tensors["up"])
        name, x = f"{at}.narrow", rounded(np.matmul, wide, tensors["down"])
        tensors |= {f"{at}:output.0": x} | ({f"{at}:output.1": wide} if with_products else {})
    return tensors, "\n".join([*lines, f"output %{name}"])


def test_what_is_learnt_on_one_layer_is_still_judged_in_the_others(case):
    tensors, body = layered(3, with_products=True)
    report = check(*case(tensors, body, **BY_OUR_HOOKS), status=0)
    assert ways(report)["layers.2:output.1"] == ("content", "layers.2.wide")
    tensors["layers.2:output.1"] *= F32(2)
    report = check(*case(tensors, body, **BY_OUR_HOOKS), status=3)
    assert verdicts(report) == {"layers.2.wide": "unchecked"}


@pytest.mark.skipif(not STAND_IN.exists(), reason="this build has no CUDA")
@pytest.mark.parametrize(("with_products", "more"), [(False, 0), (True, 1)])
def test_matching_multiplies_on_the_device_and_only_in_doubt(case, tmp_path, with_products, more):
    def products(tensors):
        log = tmp_path / "log"
        files = case(tensors, body, **BY_OUR_HOOKS)
        irlens("check", *files, "--device", "cuda", env=with_stand_in(log=log))
        return log.read_text().count("cublasDgemm")

    tensors, body = layered(4, with_products)
    by_name = {
        key.replace(":output.0", ".narrow").replace(":output.1", ".wide"): tensor
        for key, tensor in tensors.items()
    }
    assert products(tensors) == products(by_name) + more
