"""What a diff says of weights: who reads them, which they are, and what a new one is made of."""

import json

import numpy as np
import onnx
import pytest
from harness import irlens
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)
Q, K, V = (RANDOM.normal(size=(rows, 12)).astype(np.float32) for rows in (12, 4, 4))
CONV = RANDOM.normal(size=(4, 3, 2, 5)).astype(np.float32)


def save(path, op, layers):
    """A chain of nodes, each of which reads the weights of one layer."""
    nodes, weights = [], []
    for i, layer in enumerate(layers):
        names = [f"{name}{i}" for name in layer]
        weights += map(numpy_helper.from_array, layer.values(), names)
        nodes.append(helper.make_node(op, [f"h{i}", *names], [f"g{i}"], f"/layers.{i}/attn/{op}"))
        nodes.append(helper.make_node("Relu", [f"g{i}"], [f"h{i + 1}"]))
    x, y = (helper.make_tensor_value_info(f"h{i}", 1, None) for i in (0, len(layers)))
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [x], [y], weights)), path)
    return path


def changes(*paths):
    return json.loads(irlens("diff", *paths, "--format", "json", status=1).stdout)["changes"]


def nudged(array):
    array = array.copy()
    array[-1, -1] = np.nextafter(array[-1, -1], array.dtype.type(9))
    return array


EIGHTH = np.float32(0.125)
MADE = {
    "%q0, %k0 and %v0 joined along axis 0": np.concatenate([Q, K, V]),
    "%q0, %v0 and %k0 joined along axis 0": np.concatenate([Q, V, K]),
    "%q0, %k0 and %v0, each transposed, joined along axis 1": np.concatenate([Q, K, V]).T,
    "rows 4 to 7 of %q0, transposed": Q[4:8].T,
    "columns 6 to 11 of %q0": Q[:, 6:],
    "rows 6 to 11 of %q0 and rows 0 to 1 of %k0 joined along axis 0": np.vstack([Q[6:], K[:2]]),
    "%k0 and %v0 joined along axis 1, cast from f32": np.hstack([K, V]).astype(np.float16),
    "%q0 times 0.125 and %k0 joined along axis 0": np.concatenate([Q * EIGHTH, K]),
    "%k0, times -0.3, cast from f32": (K * np.float32(-0.3)).astype(np.float16),
    "%v0, times 0.3": V * np.float32(0.3),
    "%k0 and %v0, each reshaped to [1,4,12], joined along axis 0": np.stack([K, V]),
    "%c0, with its axes in the order [0,2,3,1]": CONV.transpose(0, 2, 3, 1),
}
NOT_MADE = {
    "one bit": nudged(np.concatenate([Q, K, V])),
    "one bit after a cast": nudged(np.concatenate([Q, K]).astype(np.float16)),
    "two scales": np.concatenate([Q * 2, K * 3]),
    "zeros": np.zeros((4, 12), np.float32),
}


def made_of(tmp_path, new):
    a = save(tmp_path / "a.onnx", "Sum", [{"q": Q, "k": K, "v": V, "c": CONV}])
    b = save(tmp_path / "b.onnx", "Max", [{"w": new}])
    return [weight for change in changes(a, b) for weight in change.get("weights", [])]


@pytest.mark.parametrize("words", MADE)
def test_a_new_weight_says_what_it_is_of_the_old_ones(tmp_path, words):
    assert [(w["name"], w["text"]) for w in made_of(tmp_path, MADE[words])] == [("w0", words)]


@pytest.mark.parametrize("case", NOT_MADE)
def test_nothing_is_said_that_does_not_hold_for_every_element(tmp_path, case):
    assert made_of(tmp_path, NOT_MADE[case]) == []


def test_json_has_the_recipe(tmp_path):
    (weight,) = made_of(tmp_path, np.concatenate([Q[6:] * EIGHTH, K]).T)
    pieces = "permute('q0'<12,12>[6:12], 1, 0), permute('k0'<4,12>, 1, 0)"
    assert (weight["recipe"], weight["scales"]) == (f"concat({pieces}, 1)", [0.125, 1])


@pytest.mark.parametrize("odd", [("q3", "v3", "k3"), ("q3", "k0", "v3")])
def test_the_layer_that_is_fused_otherwise_stands_apart(tmp_path, odd):
    layers = [{n: RANDOM.normal(size=(4, 6)).astype(np.float32) for n in "qkv"} for _ in range(6)]
    fused = [{"w": np.concatenate(list(layer.values()))} for layer in layers]
    fused[3]["w"] = np.concatenate([layers[int(name[1])][name[0]] for name in odd])
    a, b = save(tmp_path / "a.onnx", "Sum", layers), save(tmp_path / "b.onnx", "Max", fused)
    text = irlens("diff", a, b, status=1).stdout
    assert "×5" in text and "new %w3 = %{}, %{} and %{} joined".format(*odd) in text


def test_a_changed_weight_names_its_readers(tmp_path):
    a = save(tmp_path / "a.onnx", "MatMul", [{"val": Q}, {"val": K}])
    b = save(tmp_path / "b.onnx", "MatMul", [{"val": Q}, {"val": V}])
    assert "read by %layers.1.attn.matmul" in irlens("diff", a, b, status=1).stdout
    assert changes(a, b)[0]["readers"] == [{"name": "g1", "module": "layers.1.attn"}]


def chain(path, names, elements="meta", unused=()):
    lines = [f"weight %{name}: f32[8,8] = {elements}" for name in [*dict.fromkeys(names), *unused]]
    lines += [f"%h{i + 1} = onnx.MatMul(%h{i}, %{name})" for i, name in enumerate(names)]
    body = "\n".join(["input %h0: f32[2,8]", *lines, f"output %h{len(names)}"])
    path.write_text(f"irlens 1 onnx\nopset onnx 20\ngraph g {{\n{body}\n}}\n")
    return path


@pytest.mark.parametrize("elements", ["meta", "absent"])
def test_weights_without_elements_are_known_by_their_names(tmp_path, elements):
    a = chain(tmp_path / "a.irl", ["w1", "w2", "w3"], elements)

    def against(*names, **options):
        return a, chain(tmp_path / "b.irl", names, elements, **options)

    assert [c["kind"] for c in changes(*against("w2", "w1", "w3"))] == ["swapped"]
    assert len(changes(*against("w2", "w3", "w1"))) == 3
    for unused in [], ["w2"]:
        (tie,) = changes(*against("w1", "w1", "w3", unused=unused))
        assert tie["detail"] == "what read %w2 now shares %w1"
    for renamed in ("w1", "w2", "w3"), ("up", "w2", "down"), ("w2", "w3", "w4"):
        assert "no difference in structure" in irlens("diff", *against(*renamed), status=3).stdout


def test_a_meta_weight_is_its_recipe(tmp_path):
    def shard(name, rows):
        return chain(tmp_path / name, ["w"], f"meta \"'q'<16,8>[{rows}]\"")

    irlens("diff", shard("a.irl", "0:8"), shard("b.irl", "0:8"), status=0)
    (change,) = changes(shard("a.irl", "0:8"), shard("b.irl", "8:16"))
    assert change["weights"][0]["text"] == "rows 8 to 15 of %q"


def test_tying_and_untying_are_one_change_each(tmp_path):
    import torch

    paths = tmp_path / "own.pt2", tmp_path / "tied.pt2"
    model = torch.nn.Sequential(*(torch.nn.Linear(8, 8, bias=False) for _ in range(4)))
    for path in paths:
        torch.export.save(torch.export.export(model, (torch.ones(2, 8),)), path)
        model[2].weight = model[1].weight
    (tie,) = changes(*paths)
    assert tie["detail"] == "what read %2.weight now shares %1.weight"
    assert [change["kind"] for change in changes(*reversed(paths))] == ["weight"]
