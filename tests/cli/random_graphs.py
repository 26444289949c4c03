"""Small ONNX graphs that grow one random node at a time, with each value by ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

MOST_ELEMENTS, LARGEST = 2000, 1e3


def session_for(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def model_of(nodes, inputs, weights, outputs):
    def described(name, array):
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, code, array.shape)

    graph = helper.make_graph(
        nodes,
        "g",
        [described(*named) for named in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


class RandomGraph:
    def __init__(self, seed, size):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights = [], {}
        self.inputs = {name: self.normal(*self.shape(self.pick(range(1, 5)))) for name in "ab"}
        self.values = dict(self.inputs)
        while len(self.nodes) < size:
            self.x = self.pick(self.floats()[-4:])
            self.pick(MOVES)(self, self.values[self.x].shape)
        self.results = {name: x for name, x in self.values.items() if name not in self.inputs}
        used = {name for node in self.nodes for name in node.input}
        weights = {name: x for name, x in self.weights.items() if name in used}
        outputs = [name for name in self.results if name not in used]
        self.model = model_of(self.nodes, self.inputs, weights, outputs)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self, rank):
        return [self.pick([1, 2, 3, 4, 5, 8]) for _ in range(rank)]

    def normal(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def axis(self, shape):
        return self.pick(range(-len(shape), len(shape)))

    def floats(self):
        return [name for name, x in self.values.items() if x.dtype == np.float32 and x.ndim]

    def partner(self, shape):
        """A value or a new weight that broadcasts to `shape`."""
        alike = [name for name in self.floats() if self.values[name].shape == shape]
        sizes = [self.pick([1, n, n]) for n in shape[self.pick(range(len(shape) + 1)) :]]
        return self.pick([*alike, self.normal(*sizes)])

    def add(self, op, *operands, results=1, **attributes):
        """Operands that are no names become weights. Unruly results are dropped, and give None."""
        if any(operand is None for operand in operands):
            return None
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"w{len(self.weights)}")
            if not isinstance(operand, str):
                self.weights[names[-1]] = np.asarray(operand)
        outputs = [f"v{len(self.values) + i}" for i in range(results)]
        node = helper.make_node(op, names, outputs, **attributes)
        inputs = {name: self.values[name] for name in names if name in self.values}
        weights = {name: self.weights[name] for name in names if name in self.weights}
        arrays = session_for(model_of([node], inputs, weights, outputs)).run(None, inputs)
        if not all(0 < x.size <= MOST_ELEMENTS and abs(x * 1.0).max() < LARGEST for x in arrays):
            return None
        self.nodes.append(node)
        self.values.update(zip(outputs, arrays, strict=True))
        return outputs[0]


def unary(g, shape):
    ops = "Abs Neg Relu Sigmoid Tanh Erf Softplus Softsign Elu Selu Gelu HardSwish LeakyRelu Atan"
    g.add(g.pick([*ops.split(), "Exp", "Sin", "Cos", "Mish", "Identity"]), g.x)


def of_a_positive(g, shape):
    if positive := g.add("Add", g.add("Abs", g.x), np.float32(0.5)):
        g.add(g.pick(["Log", "Sqrt", "Reciprocal"]), positive)


def binary(g, shape):
    g.add(g.pick(["Add", "Sub", "Mul", "Max", "Min", "Mean", "PRelu"]), g.x, g.partner(shape))


def choose(g, shape):
    """Only inputs are compared, as a computed value may round to either side."""
    condition = g.add(g.pick(["Less", "GreaterOrEqual"]), "a", np.float32(0.1))
    like = g.values["a"].shape
    g.add("Where", condition, g.partner(like), g.partner(like))


def reduce(g, shape):
    op = "Reduce" + g.pick(["Sum", "Mean", "Max", "Min", "L1", "L2", "LogSumExp", "SumSquare"])
    g.add(op, g.x, [g.axis(shape)], keepdims=g.pick([0, 1]))


def along_an_axis(g, shape):
    g.add(g.pick(["Softmax", "LogSoftmax", "Flatten"]), g.x, axis=g.axis(shape))


def running_sum(g, shape):
    g.add("CumSum", g.x, g.axis(shape), reverse=g.pick([0, 1]), exclusive=g.pick([0, 1]))


def normalise(g, shape):
    scale, bias = g.normal(shape[-1]), g.normal(shape[-1])
    g.add("LayerNormalization", g.x, scale, bias, epsilon=0.1)


def multiply(g, shape):
    columns = g.pick([1, 3, 16])
    if len(shape) == 2 and g.pick([0, 1]):
        g.add("Gemm", g.x, g.normal(columns, shape[1]), g.normal(columns), transB=1, alpha=0.5)
    else:
        g.add("MatMul", g.x, g.normal(shape[-1], columns))


def slide(g, shape):
    if len(shape) not in (3, 4):
        return
    kernel = [min(n, g.pick([1, 2, 3])) for n in shape[2:]]
    window = {
        "kernel_shape": kernel,
        "strides": [g.pick([1, 2]) for _ in kernel],
        "pads": [g.pick(range(n)) for n in kernel * 2],
    }
    op = g.pick(["Conv", "MaxPool", "AveragePool"])
    g.add(op, g.x, *[g.normal(2, shape[1], *kernel)] * (op == "Conv"), **window)


def transpose(g, shape):
    g.add("Transpose", g.x, perm=g.rng.permutation(len(shape)).tolist())


def reshape(g, shape):
    g.add("Reshape", g.x, g.rng.permutation([*shape[g.pick([1, 2]) :], -1]))


def cut(g, shape):
    start, end, step = g.pick([(0, 99, 2), (1, -1, 1), (-1, -99, -1), (-2, 0, -2), (-3, 99, 1)])
    g.add("Slice", g.x, [start], [end], [g.axis(shape)], [step])


def split(g, shape):
    if shape[axis := g.axis(shape)] > 1:
        g.add("Split", g.x, [1, shape[axis] - 1], axis=axis, results=2)


def join(g, shape):
    alike = [name for name in g.floats() if g.values[name].shape == shape]
    g.add("Concat", g.x, g.pick(alike), axis=g.axis(shape))


def gather(g, shape):
    size = shape[axis := g.axis(shape)]
    g.add("Gather", g.x, g.rng.integers(-size, size, g.shape(g.pick([0, 1]))), axis=axis)


def pad(g, shape):
    g.add("Pad", g.x, g.rng.integers(0, 2, 2 * len(shape)), mode=g.pick(["constant", "edge"]))


def repeat(g, shape):
    if len(shape) < 4 and g.pick([0, 1]):
        g.add("Expand", g.x, [2, *(3 if n == 1 else n for n in shape)])
    else:
        g.add("Tile", g.x, g.rng.integers(1, 3, len(shape)))


MOVES = [
    *(unary, unary, of_a_positive, binary, binary, choose, reduce, along_an_axis, running_sum),
    *(normalise, multiply, slide, transpose, reshape, cut, split, join, gather, pad, repeat),
]
