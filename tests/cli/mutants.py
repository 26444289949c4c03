"""Small ONNX graphs with thresholds, masks, flags, integers and windows; one random change to each;
and whether ONNX Runtime can tell the changed graph from the first."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from random_graphs import session_for

WIDTH, ENTRIES, ROWS = 8, 300, 5
FLOAT, INT, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
INPUTS = {  # each has a row for each of n
    "x": (FLOAT, [WIDTH]),
    "z": (FLOAT, [WIDTH]),
    "count": (INT, [WIDTH]),
    "pixels": (TensorProto.UINT8, [WIDTH]),
    "ids": (INT, []),
    "keep": (INT, [WIDTH]),
}
f32 = np.float32


class Original:
    """Each step makes a float value of n rows from earlier ones."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights, self.values = [], {}, ["x"]
        for _ in range(self.pick([2, 3, 4])):
            self.values.append(self.pick(STEPS)(self, self.values[-1]))
        rows = self.pick(["n", ROWS])
        read = {name for node in self.nodes for name in node.input}
        inputs = [
            helper.make_tensor_value_info(name, dtype, [rows, *shape])
            for name, (dtype, shape) in INPUTS.items()
            if name in read
        ] + [helper.make_tensor_value_info("flag", BOOL, [])] * ("flag" in read)
        self.nodes.append(helper.make_node("Identity", self.values[-1:], ["y"]))
        stored = [numpy_helper.from_array(array, name) for name, array in self.weights.items()]
        output = helper.make_tensor_value_info("y", FLOAT, [None, None])
        graph = helper.make_graph(self.nodes, "g", inputs, [output], stored)
        opsets = [helper.make_opsetid("", 20)]
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def normal(self, *shape):
        return self.rng.normal(size=shape).astype(f32)

    def threshold(self):
        return f32(self.pick([0.5, 1, 6, 20, 100, 1e4]))

    def other(self):
        return self.pick([*self.values, "z"])

    def __call__(self, op, *operands, **attributes):
        names = [x if isinstance(x, str) else self.weight(x) for x in operands]
        self.nodes.append(helper.make_node(op, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weight(self, elements):
        self.weights[name := f"w{len(self.weights)}"] = np.asarray(elements)
        return name


def activate(g, x):
    op, attributes = g.pick(
        [(op, {}) for op in ("Relu", "Tanh", "Sigmoid", "Softplus", "Abs", "Gelu", "Round")]
        + [(op, {"alpha": 0.25}) for op in ("LeakyRelu", "Elu", "HardSigmoid", "ThresholdedRelu")]
    )
    return g(op, x, **attributes)


def project(g, x):
    product = g("MatMul", x, g.normal(WIDTH, WIDTH) * f32(g.pick([0.01, 0.3])))
    return g("Add", product, g.normal(WIDTH)) if g.pick([0, 1]) else product


def combine(g, x):
    return g(g.pick(["Add", "Sub", "Mul", "Max", "Min"]), x, g.other())


def clip(g, x):
    return g("Clip", x, -g.threshold(), g.threshold())


def choose(g, x):
    beyond = g(g.pick(["Greater", "LessOrEqual"]), x, g.threshold())
    return g("Where", beyond, *g.rng.permutation([x, g("Neg", g.other())]))


def normalise(g, x):
    epsilon = g.pick([1e-5, 1e-12])
    if g.pick([0, 1]):
        return g("LayerNormalization", x, g.normal(WIDTH), epsilon=epsilon)
    return g("Div", x, g(g.pick(["Add", "Max"]), g("ReduceL2", x, [-1]), f32(epsilon)))


def guard(g, x):
    ratio = g("Div", x, g("ReduceL1", x, [-1]))
    return g("Where", g("IsNaN", ratio), f32(0), ratio)


def attend(g, x):
    hidden = g("Mul", g("Sub", f32(1), g("Cast", "keep", to=FLOAT)), f32(-1e4))
    return g("Softmax", g("Add", g("Tanh", x), hidden), axis=-1)


def switch(g, x):
    return g("Where", "flag", x, g.pick([activate, clip])(g, x))


def count(g, x):
    op = g.pick(["Mod", "Div", "Min", "Max", "Mul"])
    return g("Add", x, g("Cast", g(op, "count", g.pick([3, 7, 100, 5000])), to=FLOAT))


def see(g, x):
    return g("Add", x, g("Div", g("Cast", "pixels", to=FLOAT), f32(255)))


def embed(g, x):
    rows = g("Gather", g.normal(ENTRIES, WIDTH), "ids")
    if g.pick([0, 1]):
        is_padding = g("Equal", g("Unsqueeze", "ids", [1]), g.pick([0, 57, ENTRIES - 2]))
        rows = g("Where", is_padding, f32(0), rows)
    return g("Add", x, rows)


def band(g, x):
    return g("Trilu", x, -g.pick([2, 16, 64]), upper=1)


def recent(g, x):
    last = g("Slice", x, [-g.pick([4, 32, 100])], [2**62], [0])
    return g("Sub", x, g("ReduceMean", last, [0]))


def accumulate(g, x):
    return g("CumSum", x, g.pick([0, 1]), exclusive=0, reverse=g.pick([0, 1]))


STEPS = [
    *(activate, activate, project, project, combine, clip, choose, normalise, guard, attend),
    *(switch, count, see, embed, band, recent, accumulate),
]
SIBLINGS = [
    ["Relu", "Abs", "Softplus", "Gelu", "HardSwish", "Mish", "Identity"],
    ["Tanh", "Sigmoid", "Softsign", "Erf"],
    ["LeakyRelu", "Elu", "Celu", "ThresholdedRelu"],
    ["Round", "Floor", "Ceil"],
    ["Add", "Sub", "Mul", "Max", "Min", "Div"],
    ["Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal"],
    ["ReduceL1", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceMax"],
    ["Softmax", "LogSoftmax", "Hardmax"],
    ["IsNaN", "IsInf"],
]


def other_operator(graph, pick):
    node = pick(graph.node)
    for family in SIBLINGS:
        if node.op_type in family:
            node.op_type = pick(family)
            return


def other_attribute(graph, pick):
    node = pick(graph.node)
    if node.op_type == "Mod":
        node.attribute.append(helper.make_attribute("fmod", 1))
    elif node.attribute and node.op_type != "Cast":
        attribute = pick(node.attribute)
        if attribute.type == attribute.FLOAT:
            attribute.f *= pick([0, 0.5, 10])
        else:
            attribute.i = int(not attribute.i)


def other_weight(graph, pick):
    if not graph.initializer:
        return
    weight = pick(graph.initializer)
    array = numpy_helper.to_array(weight).copy()
    where = pick([slice(None), pick(range(array.size))])
    flat = array.reshape(-1)
    if abs(flat[where]).max() < 2**40:
        flat[where] = pick([flat[where] * 10, flat[where] / 2, flat[where] + 1, flat[where] * 0])
    weight.CopyFrom(numpy_helper.from_array(array, weight.name))


def swapped_operands(graph, pick):
    node = pick(graph.node)
    node.input[:] = [*node.input[:-2], *node.input[-2:][::-1]]


def skipped_node(graph, pick):
    node = pick(graph.node)
    node.CopyFrom(helper.make_node("Identity", [pick(node.input)], node.output))


def other_operand(graph, pick):
    place = pick(range(len(graph.node)))
    earlier = [x.name for x in graph.input] + [node.output[0] for node in graph.node[:place]]
    operands = graph.node[place].input
    operands[pick(range(len(operands)))] = pick(earlier)


def added_node(graph, pick):
    place = pick(range(len(graph.node)))
    operands = graph.node[place].input
    x = operands[which := pick(range(len(operands)))]
    bound = pick([f32(50), f32(-3000), f32(1e-4), np.int64(40), np.int64(-1)])
    graph.initializer.append(numpy_helper.from_array(np.asarray(bound), "bound"))
    narrow = pick([TensorProto.INT8, TensorProto.INT32])
    nodes = pick(
        [
            [helper.make_node(pick(["Min", "Max"]), [x, "bound"], ["added"])],
            [helper.make_node(pick(["Relu", "Abs"]), [x], ["added"])],
            [
                helper.make_node("Cast", [x], ["narrow"], to=narrow),
                helper.make_node("CastLike", ["narrow", x], ["added"]),
            ],
        ]
    )
    operands[which] = "added"
    for node in reversed(nodes):
        graph.node.insert(place, node)


CHANGES = [
    *(other_operator, other_attribute, other_weight, other_weight, swapped_operands),
    *(skipped_node, other_operand, added_node),
]


def mutant_of(original):
    """A model that differs in one place, and that ONNX Runtime loads."""
    while True:
        model = onnx.ModelProto.FromString(original.model.SerializeToString())
        original.pick(CHANGES)(model.graph, original.pick)
        try:
            if model.graph.node != original.model.graph.node or any(
                a != b
                for a, b in zip(model.graph.initializer, original.model.graph.initializer)  # noqa: B905
            ):
                onnx.checker.check_model(model, full_check=True)
                session_for(model)
                return model
        except Exception:  # the change made no graph
            continue


def feeds(model, numbers):
    """Inputs of many scales and sizes, and on the very numbers that the graphs have."""
    rng = np.random.default_rng(0)
    is_open = any(d.dim_param for x in model.graph.input for d in x.type.tensor_type.shape.dim)
    for turn in range(240):
        rows = rng.choice([1, 2, 9, 40, 150, 1100]) if is_open else ROWS
        shape = (rows, WIDTH)

        def floats(shape=shape):
            elements = rng.normal(size=shape) * 10.0 ** rng.integers(-7, 6)
            return rng.choice(
                [
                    elements,
                    elements,
                    abs(elements) * rng.choice([-1, 1]),
                    elements * rng.integers(2, size=(shape[0], 1)),
                    rng.choice(numbers, shape),
                    rng.integers(-8, 8, shape) / 2,
                ]
            ).astype(f32)

        feed = {
            "x": floats(),
            "z": floats(),
            "count": rng.integers(-(bound := 2 ** rng.choice([3, 7, 14, 35])), bound, shape),
            "pixels": rng.integers(256, size=shape).astype(np.uint8),
            "ids": (np.arange(rows) + turn * rows) % ENTRIES,
            "keep": (np.arange(WIDTH) <= rng.integers(WIDTH, size=(rows, 1))).astype(np.int64),
            "flag": np.array(rng.random() < 0.5),
        }
        yield {x.name: feed[x.name] for x in model.graph.input}


def are_apart(got, wanted):
    finite = np.isfinite(wanted)
    floor = 1e-4 * abs(wanted[finite]).max(initial=1e-30)
    return got.shape != wanted.shape or not np.allclose(got[finite], wanted[finite], 1e-3, floor)


def in_double(model, feed):
    """By ONNX's own reference, as ONNX Runtime has few operators in double."""

    def widened(x):
        return x.astype(np.float64) if x.dtype == f32 else x

    wide = onnx.ModelProto.FromString(model.SerializeToString())
    for weight in wide.graph.initializer:
        weight.CopyFrom(
            numpy_helper.from_array(widened(numpy_helper.to_array(weight)), weight.name)
        )
    for node in wide.graph.node:
        if node.op_type == "Cast" and node.attribute[0].i == FLOAT:
            node.attribute[0].i = TensorProto.DOUBLE
    return ReferenceEvaluator(wide).run(None, {k: widened(x) for k, x in feed.items()})[0]


def telling_feed(a, b):
    """Inputs that A takes and on which B fails or is off by over a thousandth, or None.

    What only rounds otherwise, such as another bias before a mean is taken off, means the same.
    """
    weights = [numpy_helper.to_array(w) for model in (a, b) for w in model.graph.initializer]
    numbers = [0.0, *(w.item() for w in weights if w.size == 1 and abs(w.item()) < 1e9)]
    first, second = session_for(a), session_for(b)
    for feed in feeds(a, numbers):
        try:
            (wanted,) = first.run(None, feed)
        except Exception:
            continue
        try:
            (got,) = second.run(None, feed)
        except Exception:
            return feed
        if are_apart(got, wanted) and are_apart(in_double(b, feed), in_double(a, feed)):
            return feed
    return None
