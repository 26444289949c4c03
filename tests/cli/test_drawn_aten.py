"""ATen operators with a window, an axis or a mode, drawn at random, against PyTorch."""

import functools
import re

import numpy as np
import pytest
import torch
from aten_draws.nodes import (
    answer,
    by_pytorch,
    draw_node,
    generator_of,
    overload_of,
    schemas,
    write_model,
)
from drawing import assert_agree
from harness import EFFORT

DRAWS = 12  # of a plain operator, for each seed
DISPUTES = ["has no one meaning"]

# An operator with an argument of such a name has a window, an axis or a mode.
TELLTALES = re.compile(
    "dim|axis|kernel|pad|stride|output_size|^window|normalized_shape|groups?$|_factor|diagonal|destination"
    "|mode$|reduc|approximate|align_corners|equation|indexing|causal|bidirectional|right|accumulate|training"
)
# These give nothing, or only make room.
WITHOUT_VALUES = {
    "_assert_tensor_metadata.default",
    "empty_strided.default",
    "new_empty_strided.default",
}


@functools.lru_cache(1)
def draw_graph(seed):
    nodes = [
        draw_node(op, f"{op.replace('.', '_')}_{seed}_{i}")
        for op in schemas()
        if (generator := generator_of(op))
        for i in range(DRAWS * generator.weight)
    ]
    return [node for node in nodes if node]


@pytest.mark.parametrize("seed", range(EFFORT))
def test_drawn_nodes_agree_with_pytorch(seed, tmp_path):
    assert_agree(draw_graph(seed), write_model, tmp_path, DISPUTES)


def runs_on_cpu(op):
    """test_cuda_operators.py has the others, as a GPU computed them."""
    overload = overload_of(op)
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, overload.name())
    is_general = has("CompositeExplicitAutograd") or has("CompositeExplicitAutogradNonFunctional")
    return has("CPU") or is_general or has("CompositeImplicitAutograd")


def test_every_window_axis_and_mode_is_drawn():
    drawn = {
        (one.op, name)
        for one in draw_graph(0)
        for name, x in one.arguments.items()
        if x is not None
    }
    wanted = {
        (op, formal.name)
        for op, schema in schemas().items()
        for formal in schema.arguments
        if TELLTALES.search(formal.name) and op not in WITHOUT_VALUES and runs_on_cpu(op)
    }
    assert len(wanted) > 300 and sorted(wanted - drawn) == []


def test_pytorch_repeats_a_row_where_antialiasing_gives_one_column():
    """Once it no longer does, aten_draws need not transpose such a node."""
    ramp = {
        "self": np.arange(4.0).reshape(1, 1, 4, 1),
        "output_size": [2, 1],
        "align_corners": False,
    }
    op = "_upsample_bilinear2d_aa.default"
    np.testing.assert_allclose(by_pytorch(op, ramp)[0].ravel(), [5 / 7, 5 / 7])
    np.testing.assert_allclose(answer(op, ramp)[0].ravel(), [5 / 7, 3 - 5 / 7])
