"""New tensors, shapes, views, padding and indexing."""

import numpy as np
from onnx import TensorProto
from onnx_cases import Op
from onnx_operands import FIRST, LAST, array, extremes, normal, reseed, special, tensor

reseed()

CASES = [
    Op("Constant", value_float=0.1),
    Op("Constant", value_floats=[0.1, -np.inf]),
    Op("Constant", value_int=FIRST),
    Op("Constant", value_ints=[LAST, -1]),
    Op("Constant", value=tensor([[1.5]], "f2"), opset=7),
    Op("ConstantOfShape", [2, 0], opset=9),
    Op("ConstantOfShape", [], value=tensor([LAST], "i8")),
    Op("ConstantOfShape", [2, 3], value=tensor([True], "?")),
    Op("Shape", normal(), opset=7),
    *(Op("Shape", normal(2, 0, 4), start=s, end=e) for s, e in [(-9, 9), (2, 1), (1, -1)]),
    Op("Identity", extremes("u8"), opset=7),
    *(Op("Reshape", normal(2, 3, 4), shape, opset=7) for shape in ([0, -1], [-1, 0, 2], [24])),
    Op("Reshape", normal(1, 1), []),
    Op("Reshape", normal(0, 3), [-1, 3]),
    Op("Reshape", normal(3, 0), [0, 5], allowzero=1),
    *(Op("Flatten", normal(2, 0, 4), axis=axis) for axis in (0, 2, 3, -3)),
    Op("Flatten", normal(), axis=0, opset=7),
    Op("Squeeze", normal(1, 3, 1), axes=[-1], opset=11),
    Op("Squeeze", normal(1, 3, 1, 0), opset=7),
    Op("Squeeze", normal(1, 3, 1), []),
    Op("Unsqueeze", normal(2, 3), axes=[3, 0], opset=7),
    Op("Unsqueeze", normal(), [-1, 0]),
    Op("Transpose", normal(), opset=7),
    Op("Transpose", normal(2, 1, 3, 2, 2, 3, dtype="i2"), perm=[5, 0, 3, 1, 4, 2]),
    *(Op("Expand", normal(3, 1), shape, opset=8) for shape in ([], [1], [2, 1, 4], [3, 0])),
    Op("Concat", normal(2, 0), normal(2, 3), normal(2, 1), axis=1, opset=7),
    Op("Concat", normal(2, 2) > 0, axis=-2),
    Op("Split", normal(2, 6), axis=1, split=[1, 0, 5], outputs=3, opset=7),
    Op("Split", normal(2, 6), axis=-1, outputs=3, opset=11),
    Op("Split", normal(6, dtype="i8"), [4, 2], outputs=2, opset=13),
    Op("Split", normal(10, 2), num_outputs=4, outputs=4),
    Op("Slice", normal(4, 5), starts=[1, -3], ends=[LAST, -1], opset=7),
    Op("Slice", normal(4, 5), starts=[-9], ends=[2], axes=[1], opset=9),
    *(
        Op("Slice", normal(2, 7), [start], [end], [-1], [step])
        for start, end in [(0, 7), (-1, FIRST), (LAST, 2), (FIRST, 4), (5, 5), (-8, -9), (9, -8)]
        for step in (1, 3, -1, -2)
    ),
    Op("Slice", normal(0, 3), [-1], [FIRST], [0], [-1]),
    Op("Slice", normal(4, 5), [0, 1], [4, 5], None, [2, 2**40], opset=10),
    *(Op("Gather", normal(3, 4, 2), array(i, "i4"), axis=-2) for i in (-4, [], [[3, -1], [0, 0]])),
    Op("Gather", extremes("u8"), [6, 0], opset=7),
    Op("Gather", normal(3, 0), [2]),
    Op("GatherElements", normal(3, 4, dtype="f2"), array([[-1, 0, 2, 2, 1]] * 2, "i4"), axis=1),
    Op("GatherElements", normal(3, 4), np.zeros((0, 4), "i8"), opset=11),
    *(
        Op("ScatterND", normal(4, 3, dtype=t), [[1], [-1], [1]], normal(3, 3, dtype=t), reduction=r)
        for r in ("add", "mul", "max", "min")
        for t in ("f4", "i1", "u8")
    ),
    Op("ScatterND", normal(4, 3), [[[1, -1]], [[0, 0]]], normal(2, 1), opset=11),
    Op("ScatterND", normal(4, 3), [2], normal(3)),
    Op("ScatterND", normal(4, 3), np.zeros((0, 1), "i8"), normal(0, 3)),
    *(Op("Size", x, opset=7) for x in (normal(), normal(2, 0), normal(2, 3) > 0)),
    Op("EyeLike", normal(3, 4, dtype="i4"), k=-1, opset=9),
    Op("EyeLike", normal(2, 3), k=5, dtype=TensorProto.DOUBLE),
    Op("EyeLike", normal(0, 3)),
    Op("OneHot", array([[0, -1], [7, -4]], "i8"), [3], [2, 5], axis=1, opset=11),
    Op("OneHot", array([1.9, 0]), [2.5], [-1.0, 0.5], axis=0, opset=9).giving(
        array([[-1, 0.5], [0.5, -1]])
    ),
    *(
        Op("Pad", normal(3, 4, dtype=dtype), pads, mode=mode)
        for mode in ("constant", "reflect", "edge", "wrap")
        for dtype, pads in [("f4", [1, 2, 2, 0]), ("i1", [0, -1, 1, 2]), ("f8", [1, 1, -1, -1])]
    ),
    Op("Pad", normal(2, 3), pads=[0, 1, 2, 0], value=0.1, opset=7),
    Op("Pad", normal(2, 3), pads=[0, 2, 1, 0], mode="reflect", opset=10),
    Op("Pad", normal(2, 3), [1, 2], array(-np.inf), [-1], opset=18),
    Op("Pad", normal(2, 0, dtype="i8"), [0, 1, 0, 1], [LAST], opset=11),
    Op("Pad", normal(2, 3) > 0, [0, -3, 1, 0], array(True, "?")),
    *(
        Op("Pad", x, [7, 8], mode=mode).giving(np.pad(x, (7, 8), mode))
        for mode in ("reflect", "wrap")
        for x in (normal(3), normal(1))
    ),
    Op("CenterCropPad", normal(5, 2, 4), [2, 5, 4]),
    Op("CenterCropPad", normal(5, 2, dtype="i4"), [7], axes=[-1], opset=18),
    *(Op("Tile", normal(2, 1, 3), repeats, opset=7) for repeats in ([2, 3, 1], [1, 0, 2])),
    Op("Tile", extremes("u8"), [2]),
    *(Op("Trilu", normal(2, 3, 4), array(k, "i8"), upper=u) for k in (-1, 9) for u in (0, 1)),
    Op("Trilu", special().reshape(3, 4), opset=14),
    Op("Trilu", normal(3, 3) > 0, upper=0),
    *(Op("DepthToSpace", normal(2, 18, 2, 1), blocksize=3, mode=mode) for mode in ("DCR", "CRD")),
    Op("DepthToSpace", normal(1, 8, 2, 3), blocksize=2, opset=7),
    Op("SpaceToDepth", normal(2, 2, 6, 3), blocksize=3, opset=7),
    Op("GatherND", normal(3, 4, 2), array([[[-1, 2]], [[0, -4]]], "i8"), opset=11),
    Op("GatherND", normal(2, 3, 4, 2), np.arange(-4, 8).reshape(2, 3, 2, 1) % 4, batch_dims=2),
    Op("GatherND", normal(3, 4), [1, 2]),
    Op("GatherND", normal(3, 4), np.zeros((0, 1), "i8")),
    *(
        Op("ScatterElements", x, array([[2, -1, 0]] * 2, "i4"), x[:2, :3], axis=1, reduction=r)
        for r in ("add", "mul", "max", "min")
        for x in (normal(3, 3), normal(3, 4, dtype="i1"))
    ),
    Op("ScatterElements", normal(3, 4, dtype="f2"), [[2, 0]], normal(1, 2, dtype="f2"), opset=11),
    Op("ScatterElements", normal(3, 4), np.zeros((0, 4), "i8"), normal(0, 4)),
    Op("Scatter", normal(2, 3), [[1], [0]], normal(2, 1), axis=1, opset=9),
    Op("ReverseSequence", normal(4, 3, 2), [4, 1, 2], opset=10),
    Op("ReverseSequence", normal(2, 3, dtype="i2"), [1, 3], batch_axis=0, time_axis=1),
]
