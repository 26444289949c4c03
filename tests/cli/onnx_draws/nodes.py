"""A drawn ONNX node: how its arguments become a model, and who says what it gives.

A generator names the arguments as the schema does, and serves every opset. What was once an
attribute and is now an input goes to its place, and what an opset lacks is left out.
"""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from drawing import Dice, Generators
from harness import irlens
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_cases import declare, make_model, run_onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

MICROSOFT = "com.microsoft"
REJECTIONS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)

onnxruntime.set_default_logger_severity(3)  # it warns of each RoiAlign that takes a maximum

GENERATORS = draws = Generators()
DETOURS = []


@functools.cache
def schemas():
    """The versions of each operator that irlens has, oldest first."""
    listed, standard = (
        irlens("list", "ops").stdout.split(),
        onnx.defs.get_all_schemas_with_history(),
    )
    own = [s for s in runtime.get_all_operator_schema() if s.domain or not onnx.defs.has(s.name)]
    versions = defaultdict(list)
    for schema in sorted(standard + own, key=lambda s: s.since_version):
        if f"{schema.domain or 'onnx'}.{schema.name}" in listed:
            versions[f"{schema.domain}.{schema.name}".lstrip(".")].append(schema)
    return dict(versions)


def schema_at(op, opset):
    schema = next((s for s in reversed(schemas()[op]) if s.since_version <= opset), None)
    return schema if schema and not schema.deprecated else None


class NodeDice(Dice):
    def __init__(self, name, schema, opset):
        super().__init__(name)
        self.name, self.op, self.opset, self.schema = name, schema.name, opset, schema

    def has(self, attribute):
        return attribute in self.schema.attributes

    def bit(self):
        return self.maybe(self.randint(0, 1), 0.8)

    def stay_in_f32(self):
        """For a kernel whose constants are f32 whatever its dtype, which `check` finds in f64."""
        self.dtype = "f4"

    def axis(self, rank):
        """None could count from the end before opset 11."""
        return self.randrange(rank) if self.opset < 11 else self.index(rank)

    def axes(self, rank, count=None):
        return [axis % rank if self.opset < 11 else axis for axis in super().axes(rank, count)]


def as_weight(value, name):
    array = np.asarray(value)
    is_plain_float = array.dtype == "f8" and not isinstance(value, np.generic)
    dtype = "i8" if array.size == 0 else "f4" if is_plain_float else array.dtype
    return numpy_helper.from_array(array.astype(dtype), name)


def model_of(nodes, outputs):
    imports = [helper.make_opsetid("", nodes[0].opset), helper.make_opsetid(MICROSOFT, 1)]
    inputs = [declare(name, x) for node in nodes for name, x in node.inputs.items()]
    weights = [weight for node in nodes for weight in node.weights]
    return make_model(
        [proto for node in nodes for proto in node.protos],
        inputs,
        outputs,
        weights,
        opset_imports=imports,
    )


class Node:
    """An array is an input of the graph, a tuple is several, and any other operand is a weight."""

    def __init__(self, op, opset, name, drawn, has_ties=False):
        self.op, self.opset, self.name, schema = op, opset, name, schema_at(op, opset)
        self.has_ties = has_ties
        known = {"outputs", *schema.attributes, *(formal.name for formal in schema.inputs)}
        self.arguments = {key: x for key, x in drawn.items() if key in known and x is not None}
        given = [self.arguments.get(formal.name) for formal in schema.inputs]
        operands = [x for some in given for x in (some if isinstance(some, tuple) else [some])]
        while operands[-1] is None:
            operands.pop()
        named = [("" if x is None else f"{name}_x{i}", x) for i, x in enumerate(operands)]
        self.inputs = {n: x for n, x in named if isinstance(x, np.ndarray)}
        self.weights = [as_weight(x, n) for n, x in named if n and n not in self.inputs]
        self.outputs = [f"{name}_y{i}" for i in range(self.arguments.get("outputs", 1))]
        attributes = {k: x for k, x in self.arguments.items() if k in schema.attributes and x != []}
        proto = helper.make_node(
            schema.name, [n for n, _ in named], self.outputs, domain=schema.domain, **attributes
        )
        self.protos = self.between_tensors(proto)

    def between_tensors(self, proto):
        """A sequence cannot enter or leave a graph. Of one that is made, the last item leaves."""
        sequence, last = f"{self.name}_sequence", f"{self.name}_last"
        if self.op == "ConcatFromSequence":
            maker = helper.make_node("SequenceConstruct", proto.input, [sequence])
            proto.input[:] = [sequence]
            return [maker, proto]
        if self.op == "SplitToSequence":
            self.weights.append(as_weight(-1, last))
            proto.output[:] = [sequence]
            return [proto, helper.make_node("SequenceAt", [sequence, last], self.outputs)]
        return [proto]

    def __getitem__(self, name):
        return self.arguments.get(name)

    def changed(self, op=None, opset=None, **arguments):
        return Node(op or self.op, opset or self.opset, self.name, self.arguments | arguments)

    def by_onnxruntime(self):
        """None if it refuses, as for a dtype that it has no kernel for."""
        try:
            return list(run_onnxruntime(model_of([self], self.outputs), self.inputs).values())
        except REJECTIONS:
            return None

    def by_onnx_reference(self):
        return ReferenceEvaluator(model_of([self], self.outputs)).run(None, self.inputs)

    def detour(self):
        return next((d for d in DETOURS if self.op in d.ops and d.applies(self)), None)

    def answer(self):
        detour = self.detour()
        return detour.oracle(self) if detour else self.by_onnxruntime()


def draw_node(op, opset, name):
    dice = NodeDice(name, schema_at(op, opset), opset)
    return Node(op, opset, name, GENERATORS[op].draw(dice), dice.has_ties)


@dataclass(frozen=True)
class Detour:
    """Valid forms for which ONNX Runtime 1.24 is not the oracle."""

    ops: tuple
    why: str
    applies: Callable
    oracle: Callable
    departs: bool


def departs(ops, why, applies, oracle=Node.by_onnx_reference):
    """It gives a result that is not the specification's. A test shows that it does."""
    DETOURS.append(Detour(tuple(ops.split()), why, applies, oracle, True))


def cannot_be_asked(ops, why, applies=lambda _: True, oracle=Node.by_onnx_reference):
    DETOURS.append(Detour(tuple(ops.split()), why, applies, oracle, False))
