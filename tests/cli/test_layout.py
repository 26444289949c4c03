"""Creation and indexing where one exact answer is not all there is to it: sizes that depend on
data, open orders, undefined elements, symbolic sizes and bad operands."""

import re

import numpy as np
import onnx
import pytest
import torch
from graphs import write_graph, write_tensors
from harness import check, irlens, refusal, verdicts
from onnx_cases import Op
from onnx_checks import assert_conforms, judge, run_arguments
from onnx_operands import FIRST, LAST, array, normal, special
from torch_cases import Module, capture, run, save

F = torch.nn.functional

SIZED_BY_DATA = [
    *(Op("Range", *(array(n, t) for n in (9, -4, -3))) for t in ("i2", "i4", "f4", "f8")),
    *(Op("Range", *map(array, bounds)) for bounds in [(0, 1, 0.1), (-2.5, 1, 0.3), (3, 1, 1)]),
    *(Op("Range", *(array(n, "i8") for n in ns)) for ns in [(5, 5, -1), (2**60, 2**60 + 5, 2)]),
    Op("Compress", normal(3, 4), array([0, 1, 1], "?"), axis=-1, opset=11),
    Op("Compress", normal(3, 4), array([1, 0, 0, 0, 0, 1], "?"), opset=9),
    Op("Compress", normal(3, 4), array([0, 0, 0], "?"), axis=0),
    *(Op("NonZero", x) for x in (special().reshape(2, 3, 2), normal(2, 0), normal(5) > 0)),
    Op("NonZero", array(1.0)).giving(np.zeros((0, 1), "i8")),
    Op("NonZero", normal(1100, 1000) > 3),
]


@pytest.mark.parametrize("op", SIZED_BY_DATA, ids=str)
def test_a_size_that_depends_on_data(op, tmp_path):
    assert_conforms(op.case(tmp_path), tmp_path)


def test_a_long_range_may_drift(tmp_path):
    op = Op("Range", array(0), array(999.95), array(0.1))
    assert judge(op.case(tmp_path), tmp_path) == {}


def test_a_range_whose_length_is_a_tie_is_not_judged(tmp_path):
    op = Op("Range", array(0), array(0.3), array(0.1))
    assert judge(op.case(tmp_path), tmp_path) == {"y0": "unchecked"}


@pytest.mark.parametrize("dtype", ["f4", "i4"])
@pytest.mark.parametrize(
    ("result", "found"),
    [([50, 51, 70], {}), ([50, 52, 70], {}), ([50, 60, 70], "wrong"), ([50, 51, 71], "wrong")],
)
def test_any_update_to_one_place_may_land_last(result, found, dtype, tmp_path):
    x, updates = array([50, 60, 80], dtype), array([51, 70, 52], dtype)
    op = Op("ScatterElements", x, [1, 2, 1], updates).giving(array(result, dtype))
    assert judge(op.case(tmp_path), tmp_path) == ({"y0": found} if found else {})


def test_like_updates_may_drift(tmp_path):
    op = Op("ScatterElements", array([0]), [0] * 30000, array([0.1] * 30000), reduction="add")
    assert judge(op.case(tmp_path), tmp_path) == {}


BAD = [
    (Op("Range", [0], [5], [0]), "step of a range is 0"),
    (Op("Range", [0.0], [np.inf], [1.0]), "too long"),
    (Op("Range", [FIRST], [LAST], [1]), "out of range"),
    (Op("Pad", normal(2, 3), [1, 1]), "2 pads for 2 axes"),
    (Op("Pad", normal(3), [-2, -2]), "crops more"),
    (Op("Pad", normal(3), [FIRST, LAST], mode="edge"), "crops more"),
    (Op("Pad", normal(0), [1, 1], mode="wrap"), "no element"),
    (Op("Pad", normal(3), [LAST, LAST]), "out of range"),
    (Op("Tile", normal(2, 3), [2]), "1 repeats"),
    (Op("Tile", normal(3), [-1]), "negative"),
    (Op("Trilu", normal(3)), "no axis"),
    (Op("DepthToSpace", normal(1, 6, 2, 2), blocksize=2), "cannot be reshaped"),
    (Op("SpaceToDepth", normal(1, 6, 2, 2), blocksize=0), "block size"),
    (Op("GatherND", normal(2, 3), array([[0, 0]], "i8"), batch_dims=1), "do not fit"),
    (Op("GatherND", normal(2, 3), [0, 3]), "index"),
    (Op("ScatterElements", normal(2, 3), [[0] * 4], normal(1, 4)), "outside axis 1"),
    (Op("TensorScatter", normal(1, 3, 2), normal(1, 2, 2), [2], opset=24), "index"),
    (Op("ReverseSequence", normal(2, 2), [1, 3]), "index"),
    (Op("OneHot", [0], [-1], [0, 1]), "negative"),
]


@pytest.mark.parametrize(("op", "words"), BAD, ids=str)
def test_bad_operands_are_refused(op, words, tmp_path):
    _, inputs = op.write(tmp_path)
    assert words in refusal(*run_arguments(tmp_path / "model.onnx", inputs, tmp_path))


SYMBOLIC = """
  input %x: f32[batch,seq,768]
  %zero: i64[] = onnx.Constant(value_int=0)
  %one: i64[] = onnx.Constant(value_int=1)
  %open = onnx.Constant(value_ints=[-1])
  %first = onnx.Constant(value_ints=[0])
  %shape = onnx.Shape(%x)
  %seq = onnx.Gather(%shape, %one)
  %places: i64[seq] = onnx.Range(%zero, %seq, %one)
  %leading = onnx.Slice(%shape, %first, %open)
  %ones: f32[batch,seq] = onnx.ConstantOfShape(%leading)
  %wanted = onnx.Concat(%leading, %open, axis=0)
  %is_open = onnx.Equal(%wanted, %open)
  %sizes = onnx.Where(%is_open, %one, %wanted)
  %grid: i64[batch,seq,seq] = onnx.Expand(%places, %sizes)
  %mask: i64[batch,seq,seq] = onnx.Trilu(%grid)
  %width = onnx.Gather(%shape, %open)
  %real_width = onnx.Cast(%width, to=1)
  %whole_width = onnx.Cast(%real_width, to=7)
  %rows = onnx.Concat(%open, %whole_width, axis=0)
  %flat: f32[batch*seq,768] = onnx.Reshape(%x, %rows)
  %pads = onnx.Concat(%first, %first, %leading, axis=0)
  %padded: f32[2*batch,2*seq] = onnx.Pad(%ones, %pads)
  %tiled: f32[batch*batch,seq*seq] = onnx.Tile(%ones, %leading)
  %count = onnx.Size(%ones)
  %all: i64[batch*seq] = onnx.Range(%zero, %count, %one)
  output %all
"""


def test_symbolic_sizes_are_inferred(tmp_path):
    typed = re.findall(r"(%\w+)(: \S+) =", SYMBOLIC)
    bare = write_graph(tmp_path, re.sub(r": \S+ =", " =", SYMBOLIC))
    text = irlens("opt", bare, "--passes", "infer-shapes").stdout
    assert [name for name, type_text in typed if name + type_text not in text] == []


def exported(folder, function, *inputs, core=False):
    """The model, what PyTorch computes for it, and the names of its outputs."""
    program = torch.export.export(Module(lambda _, *given: function(*given)), inputs)
    program = program.run_decompositions() if core else program
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2", capture(program, inputs), program.graph_signature.user_outputs


def assert_outputs_pass(folder, model, values, outputs):
    """Whether or not the undefined values on the way are captured."""
    inputs = {name: t for name, t in values.items() if name.startswith("inputs")}
    ends = {name: values[name] for name in outputs}
    for captured in (values, inputs | ends):
        found = verdicts(check(model, save(captured, folder / "capture.safetensors")))
        assert set(found.values()) <= {"unchecked"} and not found.keys() & ends.keys()
    torch.testing.assert_close(run(model, inputs, folder), ends)


@pytest.mark.parametrize("core", [False, True])
def test_undefined_elements_may_be_written_over(core, tmp_path):
    def function(x):
        joined = x.new_empty(4, 5)
        joined[:3], joined[3] = x[0], 2
        return joined + 1, F.pad(x, (2, 5), "circular"), F.pad(x, (-1, 2), "circular")

    assert_outputs_pass(tmp_path, *exported(tmp_path, function, torch.randn(2, 3, 5), core=core))


def test_what_is_computed_from_undefined_elements_is_not_judged(tmp_path):
    body = """
      input %x: f32[2]
      %empty = aten.empty_like(%x)
      %sum = aten.add.Tensor(%x, %empty)
      %grown = aten.resize(%x, size=[3])
      output %sum
      output %grown
    """
    model = write_graph(tmp_path, body, "fx")

    def found(**values):
        tensors = {name: array(value) for name, value in (values | {"x": [1, 2]}).items()}
        return verdicts(check(model, write_tensors(tmp_path, tensors)))

    assert found(sum=[7, np.nan], grown=[1, 2, 9]) == {"sum": "unchecked", "grown": "unchecked"}
    assert found(empty=[6, np.nan], sum=[7, np.nan]) == {}
    assert found(empty=[6, 0], sum=[8, 2]) == {"sum": "wrong"}
    assert found(empty=[6, 0, 1]) == {"empty": "wrong"}
    assert found(grown=[1, 3, 9]) == {"grown": "wrong"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_embedding_bags(dtype, tmp_path):
    def function(table, indices, offsets, scales):
        options = ({}, {"include_last_offset": True}, {"padding_idx": 1})
        bags = [
            F.embedding_bag(indices, table, offsets, mode=mode, **more)
            for mode in ("sum", "mean", "max")
            for more in options
        ]
        return *bags, F.embedding_bag(
            indices, table, offsets, mode="sum", per_sample_weights=scales
        )

    torch.manual_seed(0)
    table, scales = torch.randint(-9, 9, (5, 3)).to(dtype), torch.arange(6).to(dtype)
    indices, offsets = torch.tensor([1, 2, 4, 0, 1, 1]), torch.tensor([0, 2, 2, 6])
    assert_outputs_pass(tmp_path, *exported(tmp_path, function, table, indices, offsets, scales))


def test_a_strided_view_of_storage_with_gaps_is_refused(tmp_path):
    x = torch.randn(4, 6)[:, :3]
    model, _, _ = exported(tmp_path, lambda x: x.as_strided((2,), (1,)), x)
    assert "irregular_storage" in refusal("run", model, "-o", tmp_path / "y.safetensors")


def test_sizes_survive_a_reshape_that_must_copy(tmp_path):
    """The older exporter puts the amounts of a padding in order this way."""
    text = """<ir_version: 10, opset_import: ["": 18]> main (float[n,m,4,k] x) => (float[] y) {
        square = Constant<value_ints = [2, 2]>() flat = Constant<value_ints = [-1]>()
        a = Shape(x) b = Reshape(a, square) c = Transpose(b) d = Reshape(c, flat)
        y = ConstantOfShape(d) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    assert "%y: f32[n,4,m,k]" in irlens("dump", tmp_path / "model.onnx").stdout
