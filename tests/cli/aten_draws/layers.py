"""Norms, products, losses, attention and recurrent layers."""

import math

import numpy as np

from .nodes import draws


def affine(d, *shape):
    return {
        "weight": d.maybe(d.normal(*shape)),
        "bias": d.maybe(d.normal(*shape)),
        "eps": d.pick(1e-3, 0.1, 1.0),
    }


@draws("layer_norm native_layer_norm rms_norm _fused_rms_norm")
def trailing_norm(d):
    shape = d.shape(1, 3)
    return {
        "input": d.normal(*d.shape(0, 2, empty=True), *shape),
        "normalized_shape": shape,
        **affine(d, *shape),
    }


@draws("group_norm native_group_norm")
def group_norm(d):
    (batch, groups, size), sizes = d.ints(3, 1, 3), d.shape(0, 3)
    size += math.prod(sizes) == 1  # one element alone comes to nothing
    return affine(d, groups * size) | {
        "input": d.normal(batch, groups * size, *sizes),
        **{
            "num_groups": groups,
            "group": groups,
            "N": batch,
            "C": groups * size,
            "HxW": math.prod(sizes),
        },
    }


@draws("batch_norm native_batch_norm instance_norm _native_batch_norm_legit*")
def channel_norm(d):
    x = d.normal(d.randint(2, 4), d.randint(1, 4), *d.ints(d.randint("instance" in d.op, 2), 2, 4))
    measures, channels = "no_stats" in d.op or d.flag(), x.shape[1]
    is_tracked = d.op.startswith("_") or not measures or d.flag()
    running = (
        {"running_mean": d.normal(channels), "running_var": d.positive(channels)}
        if is_tracked
        else {}
    )
    return (
        affine(d, channels)
        | running
        | {"input": x, "training": measures, "use_input_stats": measures, "momentum": d.random()}
    )


@draws("_weight_norm")
def weight_norm(d):
    v = d.normal(*d.shape(2))
    dim = d.randrange(-1, v.ndim)
    return {
        "v": v,
        "g": d.normal(*(size if axis == dim else 1 for axis, size in enumerate(v.shape))),
        "dim": dim,
    }


@draws("cosine_similarity", weight=2)
def cosine(d):
    shape = d.shape()
    a, b = (d.normal(*(d.pick(size, size, 1) for size in shape)) for _ in range(2))
    return {"x1": a, "x2": b, "dim": d.index(len(shape)), "eps": d.maybe(d.pick(0.1, 1.0))}


@draws("cdist _cdist_forward")
def distances(d):
    batch, width = d.shape(0, 2), d.randint(1, 5)
    a, b = (
        d.normal(*(d.pick(size, 1) for size in batch), d.pick(1, 4, 27), width) for _ in range(2)
    )
    return {
        "x1": a,
        "x2": b,
        "p": d.pick(0.0, 0.5, 1.0, 2.0, 2.0, 3.0, math.inf),
        "compute_mode": d.maybe(d.randint(0, 2)),
    }


@draws("einsum", weight=4)
def einsum(d):
    equation, shapes = d.equation()
    return {"equation": equation, "tensors": [d.normal(*shape) for shape in shapes]}


@draws("gelu")
def gelu(d):
    return {"self": 3 * d.normal(40), "approximate": d.maybe(d.pick("none", "tanh"))}


@draws("div.Tensor_mode div.Scalar_mode divide.Tensor_mode divide.Scalar_mode")
def quotient(d):
    x = 3 * d.data(*d.shape())
    other = d.data(x.shape[-1]) if "Tensor" in d.op else d.pick(2, -3, 0.7)
    return {
        "self": x,
        "other": other + (other == 0),
        "rounding_mode": d.maybe(d.pick("floor", "trunc")),
    }


@draws("l1_loss mse_loss")
def regression_loss(d):
    shape = d.shape(0)
    return {
        "self": d.normal(*shape),
        "target": d.normal(*shape),
        "reduction": d.maybe(d.randint(0, 2)),
    }


@draws("nll_loss* cross_entropy_loss", weight=2)
def class_loss(d):
    takes_any_rank = d.op.startswith(("cross", "nll_loss_nd"))
    x = d.normal(*(d.shape(4, 4) if "2d" in d.op else d.shape(1, 4 if takes_any_rank else 2)))
    axis = min(x.ndim - 1, 1)
    classes, is_soft = x.shape[axis], d.op.startswith("cross") and d.flag(0.3)
    return {
        "self": x,
        "target": d.positive(*x.shape)
        if is_soft
        else d.integers(0, classes, *np.delete(x.shape, axis)),
        "weight": d.maybe(d.positive(classes)),
        "reduction": d.randint(0, 2),
        "ignore_index": -100 if is_soft else d.randint(-1, classes),
        "label_smoothing": d.maybe(d.random(), 0.5),
    }


@draws("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", weight=3)
def attention(d):
    (batch, shared, sharing), (queries, keys, size) = d.ints(3, 1, 2), d.ints(3, 1, 5)
    mask, is_causal = (
        d.normal(*d.pick([], [batch, 1], [1, shared * sharing]), d.pick(1, queries), keys),
        d.flag(0.4),
    )
    return {
        "query": d.normal(batch, shared * sharing, queries, size),
        **{name: d.normal(batch, shared, keys, size) for name in ("key", "value")},
        "attn_mask": d.maybe(
            mask > -0.5 if "flash" not in d.op and d.flag() else mask, 0.7 * (not is_causal)
        ),
        **{"is_causal": is_causal, "scale": d.maybe(0.7), "enable_gqa": sharing > 1 or d.flag()},
    }


@draws("lstm gru rnn_tanh rnn_relu")
def recurrent(d):
    (steps, batch, width, hidden), (layers, ways) = d.ints(4, 1, 4), d.ints(2, 1, 2)
    rows, has_biases, batch_first = (
        hidden * {"lstm": 4, "gru": 3}.get(d.op.partition(".")[0], 1),
        d.flag(),
        d.flag(),
    )
    shapes = [
        shape
        for inputs in [width] * ways + [hidden * ways] * ways * (layers - 1)
        for shape in [(rows, inputs), (rows, hidden), *[(rows,)] * 2 * has_biases]
    ]
    states = [d.normal(layers * ways, batch, hidden) for _ in range(2)]
    return {
        "input": d.normal(*((batch, steps) if batch_first else (steps, batch)), width),
        "hx": states if d.takes_list("hx") else states[0],
        "params": [d.normal(*shape) / 2 for shape in shapes],
        **{"has_biases": has_biases, "num_layers": layers, "dropout": 0.0},
        **{"bidirectional": ways == 2, "batch_first": batch_first},
    }
