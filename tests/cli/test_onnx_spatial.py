"""Windows and sampling, where runtimes round or disagree."""

import pytest
from onnx_cases import Op
from onnx_checks import judge
from onnx_families.spatial import COORDINATES, resize
from onnx_operands import normal


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("scale", [0.3, 1 / 3, 0.6, 1.7])
def test_rounded_coordinates_on_a_long_axis_are_no_fault(coordinates, scale, tmp_path):
    op = resize(normal(1, 1, 20, 997), [1.0, 1, 1, scale], None, coordinates)
    assert judge(op.case(tmp_path), tmp_path) == {}


DISPUTED = [
    Op("MaxPool", normal(1, 1, 12), kernel_shape=[2], strides=[4], auto_pad="SAME_UPPER"),
    Op("Conv", normal(1, 1, 8), normal(1, 1, 1), strides=[4], auto_pad="SAME_LOWER"),
    resize(normal(4, 5), [0.6, 0.6], None, "align_corners"),
]


@pytest.mark.parametrize("op", DISPUTED, ids=str)
def test_what_runtimes_disagree_on_is_not_judged(op, tmp_path):
    assert judge(op.case(tmp_path), tmp_path) == {"y0": "unchecked"}
