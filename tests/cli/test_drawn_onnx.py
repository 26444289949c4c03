"""ONNX operators with a window, an axis or a mode, drawn at random, against ONNX Runtime."""

import functools
import itertools
import re

import numpy as np
import onnx
import pytest
from drawing import Drawn, assert_agree, differs
from harness import EFFORT
from onnx_cases import declare
from onnx_draws.nodes import DETOURS, GENERATORS, draw_node, model_of, schema_at, schemas

OPSETS = range(7, 27)
DISPUTES = ["has no one meaning", "in its own fixed point"]

# An operator with an attribute or an input of such a name has a window, an axis or a mode.
TELLTALES = re.compile(
    "ax[ie]s|_dims$|perm$|^ends?$|kernel|pads|stride|block_?size|pooled|^size$|periodic|onesided|^k$"
    "|mode$|fmod|reduction|^direction|_directions|directional|approximate|align|trans[AB]|equation|interleaved|center_point"
    "|causal|window_size|channels_last"
)
# Each mode of these has a case in onnx_families/, and none of them depends on a shape.
ENUMERATED = {"BitShift", "Cast", "CastLike", "Dropout"}


def nodes_of(op, opset, seed):
    count = GENERATORS[op].weight if schema_at(op, opset) else 0
    return [
        draw_node(op, opset, f"{op.replace('.', '_')}_{opset}_{seed}_{i}") for i in range(count)
    ]


@functools.lru_cache(len(OPSETS))
def draw_graph(opset, seed):
    answered = [(node, node.answer()) for op in GENERATORS for node in nodes_of(op, opset, seed)]
    return [
        Drawn(
            node.op,
            node,
            node.arguments,
            node.inputs,
            dict(zip(node.outputs, map(np.asarray, results), strict=True)),
            node.has_ties,
        )
        for node, results in answered
        if results is not None
    ]


def write_model(drawn, folder):
    outputs = [declare(name, x) for one in drawn for name, x in one.results.items()]
    onnx.save(model_of([one.node for one in drawn], outputs), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("seed", range(EFFORT))
def test_drawn_nodes_agree_with_onnxruntime(seed, tmp_path):
    for opset in OPSETS:
        assert_agree(draw_graph(opset, seed), write_model, tmp_path, DISPUTES)


def telltales(op):
    names = {
        name
        for s in schemas()[op]
        if schema_at(op, max(s.since_version, 7)) is s
        for name in [*s.attributes, *(formal.name for formal in s.inputs)]
    }
    return set(filter(TELLTALES.search, names))


def test_every_window_axis_and_mode_is_drawn():
    drawn = {
        (one.op, name) for opset in OPSETS for one in draw_graph(opset, 0) for name in one.arguments
    }
    wanted = {(op, name) for op in schemas().keys() - ENUMERATED for name in telltales(op)}
    assert len(wanted) > 150 and sorted(wanted - drawn) == []


@pytest.mark.parametrize("detour", [d for d in DETOURS if d.departs], ids=lambda d: d.why)
def test_onnxruntime_departs_from_the_specification(detour):
    """Once it no longer does, the detour can go."""

    def shows_it(node):
        theirs = node.detour() is detour and node.by_onnxruntime()
        return theirs and any(map(differs, theirs, map(np.asarray, node.answer())))

    places = itertools.product(range(100), detour.ops, reversed(OPSETS))
    assert any(shows_it(node) for seed, op, opset in places for node in nodes_of(op, opset, seed))
