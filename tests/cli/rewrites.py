"""Small ONNX models, each with a sound rewrite and a bad one, in ONNX's own text."""

from typing import NamedTuple

import numpy as np
import onnx


class Rewrite(NamedTuple):
    signature: str
    weights: dict
    before: str
    sound: str
    bad: str
    at: tuple  # the values that should agree, and in the bad rewrite do not


def build(path, signature, body, weights, opset=20):
    """`weights` gives a shape for random elements, or the elements."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "mine": 1]>'
    model = onnx.parser.parse_model(f"{header} g {signature} {{ {body} }}")
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(elements(name, weights[name]), name)
        for name in sorted(used & set(weights))
    )
    onnx.save(model, path)
    return path


def elements(name, given):
    if not isinstance(given, tuple):
        return np.asarray(given)
    return np.random.default_rng(list(name.encode())).normal(0, 0.3, given).astype(np.float32)


def f32(*values):
    return np.array(values, np.float32)


ROWS = "(float[6,16] x) => (float[6,16] y)"
IMAGE = "(float[1,4,8,8] x) => (float[1,4,8,8] y)"
SQUARE = dict.fromkeys(("w1", "w2", "w3"), (16, 16)) | {"b1": (16,), "b2": (16,)}
KERNELS = dict.fromkeys(("k1", "k2", "k3"), (4, 4, 1, 1)) | {"c1": (4,), "c2": (4,)}
TAIL = "r = Tanh(h) y = MatMul(r, w3)"
NORM = """m = ReduceMean(e, last) d = Sub(e, m) q = Mul(d, d) v = ReduceMean(q, last)
          u = Add(v, eps) s = Sqrt(u) n = Div(d, s) h = Mul(n, b1)"""
ATTEND = "t = Transpose(k) s = MatMul(q, t) p = Softmax(s) h = MatMul(p, x) " + TAIL
LAST = {"last": np.array([-1])}


def folded(kernel, channel):
    gain = elements(channel, (4,))
    return elements(kernel, (4, 4, 1, 1)) * gain[:, None, None, None], gain * elements("c1", (4,))


(FOLDED_1, BIAS_1), (FOLDED_2, BIAS_2) = folded("k1", "g1"), folded("k2", "g2")

REWRITES = {
    "gemm loses alpha": Rewrite(
        ROWS,
        SQUARE | {"half": f32(0.5)},
        "p = MatMul(x, w1) s = Mul(p, half) h = Add(s, b1) " + TAIL,
        "h = Gemm<alpha=0.5>(x, w1, b1) " + TAIL,
        "h = Gemm(x, w1, b1) " + TAIL,
        ("h", "h"),
    ),
    "every gemm loses alpha": Rewrite(
        ROWS,
        SQUARE,
        "h = Gemm<alpha=2.0>(x, w1) r = Relu(h) i = Gemm<alpha=2.0>(r, w2) y = Tanh(i)",
        "g = MatMul(x, w1) h = Add(g, g) r = Relu(h) i = Gemm<alpha=2.0>(r, w2) y = Tanh(i)",
        "h = Gemm(x, w1) r = Relu(h) i = Gemm(r, w2) y = Tanh(i)",
        ("h", "h"),
    ),
    "a zero pad is folded into maxpool": Rewrite(
        IMAGE,
        KERNELS | {"pads": np.array([0, 0, 0, 0, 0, 0, 1, 1]), "zero": np.float32(0)},
        "c = Conv(x, k1) p = Pad(c, pads) h = MaxPool<kernel_shape=[2,2]>(p) y = Conv(h, k2)",
        "c = Conv(x, k1) p = Pad(c, pads, zero) h = MaxPool<kernel_shape=[2,2]>(p) y = Conv(h, k2)",
        "c = Conv(x, k1) h = MaxPool<kernel_shape=[2,2], pads=[0,0,1,1]>(c) y = Conv(h, k2)",
        ("h", "h"),
    ),
    "a fused norm takes the default epsilon": Rewrite(
        ROWS,
        SQUARE | LAST | {"eps": f32(1e-6), "tenth": f32(0.1)},
        f"e = Mul(x, tenth) {NORM} {TAIL}",
        "e = Mul(x, tenth) h = LayerNormalization<epsilon=1e-6>(e, b1) " + TAIL,
        "e = Mul(x, tenth) h = LayerNormalization(e, b1) " + TAIL,
        ("h", "h"),
    ),
    "a fused activation is dropped": Rewrite(
        IMAGE,
        KERNELS,
        "c = Conv(x, k1, c1) h = Relu(c) i = Conv(h, k2) y = Add(i, h)",
        'h = com.microsoft.FusedConv<activation="Relu">(x, k1, c1) i = Conv(h, k2) y = Add(i, h)',
        "h = Conv(x, k1, c1) i = Conv(h, k2) y = Add(i, h)",
        ("h", "h"),
    ),
    "two convs share one folded bias": Rewrite(
        IMAGE,
        KERNELS
        | {name: elements(name, (4,)).reshape(4, 1, 1) for name in ("g1", "g2")}
        | {"f1": FOLDED_1, "f2": FOLDED_2, "d1": BIAS_1, "d2": BIAS_2},
        "a = Conv(x, k1, c1) g = Mul(a, g1) b = Conv(x, k2, c1) h = Mul(b, g2) s = Mul(g, h) "
        "y = Conv(s, k3)",
        "g = Conv(x, f1, d1) h = Conv(x, f2, d2) s = Mul(g, h) y = Conv(s, k3)",
        "g = Conv(x, f1, d1) h = Conv(x, f2, d1) s = Mul(g, h) y = Conv(s, k3)",
        ("h", "h"),
    ),
    "the weights of two layers are swapped": Rewrite(
        ROWS,
        SQUARE,
        "g = MatMul(x, w1) f = Relu(g) h = MatMul(f, w2) " + TAIL,
        "g = Gemm(x, w1) f = Relu(g) h = Gemm(f, w2) " + TAIL,
        "g = MatMul(x, w2) f = Relu(g) h = MatMul(f, w1) " + TAIL,
        ("g", "g"),
    ),
    "the weights of two siblings are swapped": Rewrite(
        ROWS,
        SQUARE,
        "q = MatMul(x, w1) k = MatMul(x, w2) " + ATTEND,
        "k = MatMul(x, w2) q = Gemm(x, w1) " + ATTEND,
        "q = MatMul(x, w2) k = MatMul(x, w1) " + ATTEND,
        ("q", "q"),
    ),
    "gelu becomes its tanh form": Rewrite(
        ROWS,
        SQUARE,
        "a = MatMul(x, w1) g = Add(a, b1) h = Gelu(g) " + TAIL,
        "a = MatMul(x, w1) h = com.microsoft.BiasGelu(a, b1) " + TAIL,
        "a = MatMul(x, w1) h = com.microsoft.FastGelu(a, b1) " + TAIL,
        ("h", "h"),
    ),
    "transposes are merged in the wrong order": Rewrite(
        "(float[4,4,4] x) => (float[4,4,4] y)",
        {"w3": (4, 4)},
        "t = Transpose<perm=[1,0,2]>(x) h = Transpose<perm=[0,2,1]>(t) " + TAIL,
        "h = Transpose<perm=[1,2,0]>(x) " + TAIL,
        "h = Transpose<perm=[2,0,1]>(x) " + TAIL,
        ("h", "h"),
    ),
    "a constant is folded wrongly": Rewrite(
        ROWS,
        SQUARE | {"good": np.exp(elements("b1", (16,))), "bad": np.exp2(elements("b1", (16,)))},
        "e = Exp(b1) h = Mul(x, e) " + TAIL,
        "h = Mul(x, good) " + TAIL,
        "h = Mul(x, bad) " + TAIL,
        ("e", "bad"),
    ),
    "a softmax moves to another axis": Rewrite(
        ROWS,
        SQUARE,
        "g = MatMul(x, w1) h = Softmax(g) " + TAIL,
        "g = MatMul(x, w1) t = Transpose(g) s = Softmax<axis=0>(t) h = Transpose(s) " + TAIL,
        "g = MatMul(x, w1) h = Softmax<axis=0>(g) " + TAIL,
        ("h", "h"),
    ),
    "a cse merges nodes with other attributes": Rewrite(
        ROWS,
        SQUARE,
        "g = LeakyRelu<alpha=0.1>(x) f = LeakyRelu<alpha=0.2>(x) e = LeakyRelu<alpha=0.1>(x) "
        "s = Mul(g, e) h = Mul(s, f) " + TAIL,
        "g = LeakyRelu<alpha=0.1>(x) f = LeakyRelu<alpha=0.2>(x) s = Mul(g, g) h = Mul(s, f) "
        + TAIL,
        "g = LeakyRelu<alpha=0.1>(x) s = Mul(g, g) h = Mul(s, g) " + TAIL,
        ("f", "g"),
    ),
    "a clip is dropped at the output": Rewrite(
        ROWS,
        SQUARE | {"zero": np.float32(0)},
        "h = MatMul(x, w1) y = Clip(h, zero)",
        "h = MatMul(x, w1) y = Relu(h)",
        "h = MatMul(x, w1) y = Identity(h)",
        ("y", "y"),
    ),
}


def renamed(path):
    """The model with other names for all but its inputs, and the new names by the old."""
    model = onnx.load(path)
    names = {value.name: value.name for value in model.graph.input}
    for holder in (*model.graph.initializer, *model.graph.output):
        holder.name = names.setdefault(holder.name, f"v{len(names)}")
    for node in model.graph.node:
        for values in (node.input, node.output):
            values[:] = [names.setdefault(name, f"v{len(names)}") for name in values]
    onnx.save(model, path)
    return names
