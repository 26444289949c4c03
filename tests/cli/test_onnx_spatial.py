"""Windows and sampling, where runtimes round or disagree."""

import numpy as np
import onnx
import pytest
import torch
from harness import irlens, refusal
from onnx.reference import ReferenceEvaluator
from onnx_cases import Op
from onnx_checks import assert_conforms, judge, run_arguments
from onnx_families.spatial import BOXES, COORDINATES, grid_sample, resize, roi_align, transposed
from onnx_operands import array, normal, with_nonfinite


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("scale", [0.3, 1 / 3, 0.6, 1.7])
def test_rounded_coordinates_on_a_long_axis_are_no_fault(coordinates, scale, tmp_path):
    op = resize(normal(1, 1, 20, 997), [1.0, 1, 1, scale], None, coordinates)
    assert judge(op.case(tmp_path), tmp_path) == {}


DISPUTED = [
    Op("MaxPool", normal(1, 1, 12), kernel_shape=[2], strides=[4], auto_pad="SAME_UPPER"),
    Op("Conv", normal(1, 1, 8), normal(1, 1, 1), strides=[4], auto_pad="SAME_LOWER"),
    resize(normal(4, 5), [0.6, 0.6], None, "align_corners"),
    resize(normal(4, 5), [1.1, 1.1]),
    resize(normal(4, 5, dtype="u1"), [2.0, 3.0]),
    Op("AffineGrid", normal(1, 2, 3), [1, 1, 1, 4], align_corners=1),
]


@pytest.mark.parametrize("op", DISPUTED, ids=str)
def test_what_runtimes_disagree_on_is_not_judged(op, tmp_path):
    assert judge(op.case(tmp_path), tmp_path) == {"y0": "unchecked"}


@pytest.mark.parametrize(
    "scale, coordinates, pick, at, beyond",
    [
        (2.0, "asymmetric", "round_prefer_floor", 41, 21),
        (0.5, "half_pixel", "round_prefer_ceil", 10, 20),
        (3.0, "asymmetric", "floor", 63, 20),
        (1 / 3, "asymmetric", "floor", 7, 20),
    ],
)
def test_a_nearest_sample_on_a_boundary_is_no_tie(scale, coordinates, pick, at, beyond, tmp_path):
    x = normal(60)
    case = resize(x, [scale], None, coordinates, mode="nearest", nearest_mode=pick).case(tmp_path)
    assert judge(case, tmp_path) == {}
    case.outputs["y0"][at] = x[beyond]
    assert judge(case, tmp_path) == {"y0": "wrong"}


@pytest.mark.parametrize("taken, verdicts", [(4, {}), (5, {}), (3, {"y0": "wrong"})])
def test_a_nearest_sample_that_rounding_decides_may_be_either(taken, verdicts, tmp_path):
    """0.6 is a little more in f32, so that 3 / 0.6 is just under 5, or rounds to it."""
    x = np.arange(100, 108, dtype="f4")
    op = resize(x, [0.6], None, "asymmetric", mode="nearest", nearest_mode="floor")
    assert judge(op.giving(x[[0, 1, 3, taken]]).case(tmp_path), tmp_path) == verdicts


@pytest.mark.parametrize("place, verdicts", [(0, {"y0": "wrong"}), (1e-9, {})])
def test_a_grid_has_a_tie_near_a_half_but_not_on_it(place, verdicts, tmp_path):
    x, grid = array([[[[100, 101, 102, 103]]]]), array([[[[place, 0]]]])
    op = Op("GridSample", x, grid, mode="nearest").giving(array([[[[101]]]]))
    assert judge(op.case(tmp_path), tmp_path) == verdicts


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_grid_may_be_scaled_in_16_bits_as_pytorch_does(mode, tmp_path):
    x, grid = normal(1, 3, 12, 17, dtype="f2"), normal(1, 30, 30, 2, dtype="f2")
    y = torch.nn.functional.grid_sample(
        torch.tensor(x), torch.tensor(grid), f"bi{mode}", align_corners=False
    )
    op = Op("GridSample", x, grid, mode=mode).giving(y.numpy())
    assert judge(op.case(tmp_path), tmp_path) == {}


def test_an_infinity_of_weight_zero_is_no_fault(tmp_path):
    op = resize(with_nonfinite(normal(1, 1, 6, 6)), [1.0, 1, 2, 3])
    assert judge(op.case(tmp_path), tmp_path).get("y0") in (None, "unchecked")


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_nan_may_spread_along_an_axis_that_keeps_its_size(mode, tmp_path):
    x = normal(1, 2, 9, 9)
    x[0, 0, 4, 4] = np.nan
    case = resize(x, [1.0, 1, 2, 1], mode=mode).case(tmp_path)
    assert np.isnan(case.outputs["y0"][0, 0, :, 3]).any() and judge(case, tmp_path) == {}
    case.outputs["y0"][0, 1, 8, 4] = np.nan
    assert judge(case, tmp_path) == {"y0": "wrong"}


def test_deformed_taps_between_elements(tmp_path):
    shapes = [(1, 4, 5, 6), (4, 2, 3, 2), (1, 24, 5, 3), (4,), (1, 12, 5, 3)]
    windows = {"strides": [1, 2], "dilations": [1, 2], "pads": [1, 1, 1, 1]}
    op = Op("DeformConv", *(normal(*s) for s in shapes), group=2, offset_group=2, **windows)
    model, inputs = op.write(tmp_path)
    assert_conforms(
        op.giving(*ReferenceEvaluator(model).run(None, inputs)).case(tmp_path), tmp_path
    )


IN_BLOCKS = [
    Op("ConvTranspose", normal(1, 4, 12_000), normal(4, 12, 16), normal(24), strides=[8], group=2),
    Op("GridSample", normal(1, 60, 9, 9), normal(1, 150, 120, 2)),
]


@pytest.mark.parametrize("op", IN_BLOCKS, ids=str)
def test_what_is_large_is_computed_in_blocks(op, tmp_path):
    assert judge(op.case(tmp_path), tmp_path) == {}


SYMBOLIC = [
    (transposed((5,), (16,), strides=[8], pads=[4, 4]), "[n,3,8*w]"),
    (resize(normal(2, 3, 5), [1.0, 1, 2], mode="nearest"), "[n,3,2*w]"),
    (resize(normal(2, 3, 5), None, [7], axes=[2], mode="cubic"), "[n,3,7]"),
    (grid_sample(5, 6), "[n,3,4,4]"),
    (roi_align(), "[5,3,2,3]"),
]


@pytest.mark.parametrize("op, shape", SYMBOLIC, ids=str)
def test_symbolic_sizes_survive(op, shape, tmp_path):
    model, _ = op.write(tmp_path)
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_param, dims[-1].dim_param = "n", "w"
    onnx.save(model, tmp_path / "model.onnx")
    inferred = irlens("opt", tmp_path / "model.onnx", "--passes", "infer-shapes")
    assert f"%y0: f32{shape}" in inferred.stdout


IMAGE = normal(1, 2, 4, 4)
INVALID = [
    (resize(IMAGE, [1.0, 1, -2, np.nan]), "is not positive"),
    (resize(IMAGE, [1.0, 1, 1e30, 2]), "out of range"),
    (resize(IMAGE, None, [3, 3], axes=[2, -2]), "named twice"),
    (resize(IMAGE, None, [1, 2, 3, 3], "tf_crop_and_resize"), "its roi needs"),
    (resize(IMAGE[:, :, :0], None, [1, 2, 3, 3]), "an empty axis"),
    (Op("GridSample", IMAGE, normal(1, 2, 2, 3)), "its grid does not fit"),
    (Op("AffineGrid", normal(1, 2, 3), [1, 1, 2, 2, 2]), "its theta does not fit"),
    (transposed((3,), (2,), strides=[0]), "out of range"),
    (transposed((3,), (2,), pads=[9, 9]), "outside axis"),
    (transposed((3,), (2,), group=3), "cannot be reshaped"),
    (Op("DeformConv", IMAGE, normal(1, 2, 2, 2), normal(1, 8, 2, 2)), "its offsets do not fit"),
    (Op("Col2Im", normal(1, 4, 5), [4, 4], [2, 2]), "not one for each window"),
    (Op("MaxUnpool", normal(1, 1, 1), array([[[2]]], "i8"), kernel_shape=[2]), "index"),
    (Op("LpPool", IMAGE, kernel_shape=[2, 2], p=0), "a positive p"),
    (Op("RoiAlign", IMAGE, BOXES[:1], [1]), "in no image"),
    (roi_align(boxes=BOXES * np.inf), "not finite"),
    (roi_align(boxes=BOXES * 1e6), "samples in a region"),
]


@pytest.mark.parametrize("op, words", INVALID, ids=str)
def test_bad_operands_are_refused(op, words, tmp_path):
    _, inputs = op.write(tmp_path)
    assert words in refusal(*run_arguments(tmp_path / "model.onnx", inputs, tmp_path))
