"""Norms, products, losses, attention and recurrent layers."""

import numpy as np

from .nodes import cannot_be_asked, departs, draws


def epsilon(d):
    return d.pick(0.01, 0.1, 1.0)


@draws("LayerNormalization RMSNormalization SimplifiedLayerNormalization", weight=2)
def trailing_norm(d):
    x = d.normal(*d.shape())
    axis = d.maybe(d.index(x.ndim))
    shape = x.shape[-1 if axis is None else axis :]
    if d.op != "SimplifiedLayerNormalization" and d.flag(0.3):
        shape = [d.pick(1, n) for n in shape[d.randrange(len(shape)) :]]
    gain = d.normal(*shape)
    return {
        "X": x,
        "Scale": gain,
        "scale": gain,
        "B": d.maybe(d.normal(*shape)),
        "axis": axis,
        "epsilon": epsilon(d),
        "outputs": d.randint(1, len(d.schema.outputs)),
    }


@draws("BatchNormalization", weight=2)
def batch_norm(d):
    x, spatial = d.normal(*d.shape(2, 5)), d.bit() if d.has("spatial") else None
    shape = x.shape[1 : None if spatial == 0 else 2]
    mean, variance, training = (
        d.normal(*shape),
        d.positive(*shape),
        d.has("training_mode") and d.flag(),
    )
    return {
        **{"X": x, "scale": d.normal(*shape), "B": d.normal(*shape)},
        **{"mean": mean, "input_mean": mean, "var": variance, "input_var": variance},
        **{"epsilon": epsilon(d), "momentum": d.maybe(d.random()), "spatial": spatial},
        **{"training_mode": int(training), "outputs": 3 if training else 1},
    }


@draws("GroupNormalization InstanceNormalization", weight=2)
def group_norm(d):
    groups, size = d.ints(2, 1, 3)
    x = d.normal(d.randint(1, 2), groups * size, *d.shape(1, 3))
    count = groups if d.op == "GroupNormalization" and d.opset < 21 else groups * size
    bias = d.normal(count)
    return {
        "X": x,
        "input": x,
        "scale": d.normal(count),
        "bias": bias,
        "B": bias,
        "num_groups": groups,
        "epsilon": d.pick(0.01, 0.1),
    }


@draws("MeanVarianceNormalization")
def standardise(d):
    axes = d.maybe(d.axes(4, d.randint(1, 4)))
    return {"X": d.normal(*d.ints(4, 4, 5)), "axes": axes}


@draws("Gemm com.microsoft.FusedGemm")
def gemm(d):
    (m, k, n), flip_a, flip_b = d.ints(3, 1, 5), d.bit(), d.bit()
    bias = d.normal(*d.pick((), (1,), (n,), (m, 1), (1, n), (m, n)))
    return {
        "A": d.normal(*((k, m) if flip_a else (m, k))),
        "B": d.normal(*((n, k) if flip_b else (k, n))),
        "C": bias if d.opset < 11 else d.maybe(bias),
        **{"transA": flip_a, "transB": flip_b, "activation": d.pick("Relu", "Tanh")},
        **{name: d.maybe(d.pick(0.0, 0.5, -2.0)) for name in ("alpha", "beta")},
    }


@draws("com.microsoft.QGemm")
def quantised_gemm(d):
    a = gemm(d)
    for name in "ab":
        a[name.upper()] = d.integers(0, 128, *a[name.upper()].shape, dtype="u1")
        a[f"{name}_scale"], a[f"{name}_zero_point"] = np.float32(0.02), np.uint8(d.randrange(128))
    return a | {"C": None}


@draws("com.microsoft.FusedMatMul", weight=2)
def fused_matmul(d):
    (m, k, n), batch, a = d.ints(3, 1, 5), d.shape(1, 2), {"alpha": d.maybe(0.5)}
    for name, matrix in ("A", [m, k]), ("B", [k, n]):
        flips = a[f"trans{name}"] = d.bit()
        rows_first = a[f"transBatch{name}"] = d.bit()
        rows, columns = matrix[::-1] if flips else matrix
        a[name] = d.normal(*([rows, *batch] if rows_first else [*batch, rows]), columns)
    return a


@draws("Einsum", weight=3)
def einsum(d):
    equation, shapes = d.equation()
    return {"Inputs": tuple(d.normal(*shape) for shape in shapes), "equation": equation}


@draws("Gelu", weight=2)
def gelu(d):
    d.stay_in_f32()
    return {"X": 3 * d.normal(40), "approximate": d.maybe(d.pick("none", "tanh"))}


@draws("Mod")
def modulo(d):
    a = 3 * d.data(*d.shape())
    b = d.like(a, a.shape[-1])
    return {"A": a, "B": b + (b == 0), "fmod": 1 if a.dtype.kind == "f" else d.bit()}


@draws("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", weight=2)
def class_loss(d):
    x = d.normal(*d.shape(2))
    batch, classes, *sizes = x.shape
    labels, ignored = d.integers(0, classes, batch, *sizes), d.maybe(d.randint(-1, classes))
    if ignored is not None and labels.size > 1:
        labels.flat[-1] = ignored
    weights = d.maybe(d.positive(classes))
    return {
        **{"input": x, "scores": x, "target": labels, "labels": labels},
        **{"weight": weights, "weights": weights, "ignore_index": ignored},
        "reduction": d.maybe(d.pick("none", "sum", "mean")),
        "outputs": d.randint(1, len(d.schema.outputs)),
    }


@draws("RNN GRU LSTM", weight=2)
def recurrent(d):
    (steps, batch, width, hidden), direction = (
        d.ints(4, 1, 4),
        d.maybe(d.pick("forward", "reverse", "bidirectional")),
    )
    ways, gates = 1 + (direction == "bidirectional"), {"RNN": 1, "GRU": 3, "LSTM": 4}[d.op]
    count = ways * {"RNN": 1, "GRU": 2, "LSTM": 3}[d.op]
    names = d.maybe(
        [d.pick("Tanh", "Sigmoid", "Relu", "Softsign", "HardSigmoid") for _ in range(count)], 0.4
    )
    sloped = (names or []).count("HardSigmoid")
    return {
        "X": d.normal(steps, batch, width),
        "W": d.normal(ways, gates * hidden, width) / 2,
        "R": d.normal(ways, gates * hidden, hidden) / 2,
        "B": d.maybe(d.normal(ways, 2 * gates * hidden)),
        "P": d.maybe(d.normal(ways, 3 * hidden), 0.3),
        "sequence_lens": d.maybe(d.integers(1, steps + 1, batch, dtype="i4"), 0.4),
        **{name: d.maybe(d.normal(ways, batch, hidden)) for name in ("initial_h", "initial_c")},
        **{
            name: [d.random() for _ in range(sloped)]
            for name in ("activation_alpha", "activation_beta")
        },
        **{"direction": direction, "hidden_size": hidden, "activations": names},
        **{"clip": d.maybe(1.0, 0.3), "linear_before_reset": d.bit(), "input_forget": d.bit()},
        "outputs": len(d.schema.outputs),
    }


cannot_be_asked(
    "RNN",
    "it reads an alpha and a beta for each direction, whether or not its activation takes them",
    lambda a: len(a["activation_alpha"]) == 1 and a["activations"][0] != "HardSigmoid",
    lambda a: a.changed(
        activation_alpha=a["activation_alpha"] * 2, activation_beta=a["activation_beta"] * 2
    ).answer(),
)


@draws("RotaryEmbedding com.microsoft.RotaryEmbedding", weight=3)
def rotary(d):
    (batch, heads, length), size = d.ints(3, 1, 3), 2 * d.randint(1, 4)
    turned, is_flat = d.maybe(2 * d.randint(1, size // 2), 0.4), d.flag()
    places = d.integers(0, 6, batch, length) if d.schema.domain or d.flag() else None
    table = [batch, length] if places is None else [6]
    x = d.normal(*([batch, length, heads * size] if is_flat else [batch, heads, length, size]))
    return {
        **{"X": x, "input": x, "position_ids": places, "interleaved": d.bit()},
        **{name: d.normal(*table, (turned or size) // 2) for name in ("cos_cache", "sin_cache")},
        **{"rotary_embedding_dim": turned, "num_heads": heads if is_flat or turned else None},
    }


@draws("Attention", weight=12)
def attention(d):
    d.stay_in_f32()
    (batch, shared, sharing), (queries, keys, size, value_size) = d.ints(3, 1, 2), d.ints(4, 1, 4)
    heads, past, is_flat = shared * sharing, d.maybe(d.randint(1, 3), 0.4), d.flag()

    def operand(count, length, width):
        return d.normal(
            *([batch, length, count * width] if is_flat else [batch, count, length, width])
        )

    mask = d.normal(*d.pick([], [1, 1], [batch, 1], [batch, heads]), queries, keys + (past or 0))
    if d.flag():
        mask = mask > -0.5
        mask[..., 0] = True
    return {
        "Q": operand(heads, queries, size),
        "K": operand(shared, keys, size),
        "V": operand(shared, keys, value_size),
        "attn_mask": d.maybe(mask),
        "past_key": past and d.normal(batch, shared, past, size),
        "past_value": past and d.normal(batch, shared, past, value_size),
        **({"q_num_heads": heads, "kv_num_heads": shared} if is_flat else {}),
        **{"is_causal": d.bit(), "scale": d.maybe(0.7), "softcap": d.maybe(1.5, 0.3)},
        "qk_matmul_output_mode": d.maybe(d.randint(0, 3)),
        "outputs": d.pick(3, 4) if past else 1,
    }


def attention_by_onnx_reference(a):
    """With the mask as numbers, since it makes NaN of a boolean one beside is_causal."""
    mask = a["attn_mask"]
    if mask is not None and mask.dtype == bool:
        a = a.changed(attn_mask=np.where(mask, 0, -np.inf).astype("f4"))
    return a.by_onnx_reference()


departs(
    "Attention",
    "it ignores is_causal for one query",
    lambda a: a["is_causal"] and a["Q"].shape[-2] == 1,
    attention_by_onnx_reference,
)


departs(
    "Attention",
    "its scores have the lowest finite number for minus infinity",
    lambda a: len(a.outputs) == 4 and a["qk_matmul_output_mode"] in (1, 2),
    attention_by_onnx_reference,
)


@draws("com.microsoft.Attention com.microsoft.MultiHeadAttention")
def fused_attention(d):
    d.stay_in_f32()
    (batch, heads), (length, size), past = (
        d.ints(2, 1, 3),
        d.ints(2, 1, 4),
        d.maybe(d.randint(1, 3), 0.4),
    )
    width, keys = heads * size, length + (past or 0)
    seen = d.integers(0, 2, batch, keys, dtype="i4")
    seen[:, 0] = 1
    mask = d.pick(None, seen, d.integers(1, keys + 1, batch, dtype="i4"))
    return {
        **{name: d.normal(batch, length, width) for name in ("input", "query", "key", "value")},
        **{
            name: past and d.normal(batch, heads, past, size) for name in ("past_key", "past_value")
        },
        "past": past and d.normal(2, batch, heads, past, size),
        "weights": d.normal(width, 3 * width) / 3,
        "attention_bias": d.maybe(d.normal(d.pick(1, batch), d.pick(1, heads), length, keys), 0.4),
        **{"bias": d.normal(3 * width), "mask_index": mask, "key_padding_mask": mask},
        **{"num_heads": heads, "unidirectional": d.bit(), "scale": d.maybe(0.7)},
        "outputs": 1 if not past else 2 if d.op == "Attention" else 3,
    }


@draws("com.microsoft.GroupQueryAttention")
def grouped_attention(d):
    d.stay_in_f32()
    (shared, sharing), fresh, past, turns = (
        d.ints(2, 1, 2),
        d.randint(1, 4),
        d.randint(0, 4),
        d.flag(),
    )
    batch = 1 if fresh > 1 and past else d.randint(1, 2)  # as its kernel demands
    return {
        "query": d.normal(batch, fresh, shared * sharing * 16),
        **{name: d.normal(batch, fresh, shared * 16) for name in ("key", "value")},
        **{name: d.normal(batch, shared, past, 16) for name in ("past_key", "past_value")},
        **{name: d.normal(8, 8) if turns else None for name in ("cos_cache", "sin_cache")},
        "seqlens_k": np.full(batch, past + fresh - 1, "i4"),
        "total_sequence_length": np.int32(past + fresh),
        **{"num_heads": shared * sharing, "kv_num_heads": shared, "outputs": 3},
        **{"do_rotary": int(turns), "rotary_interleaved": d.bit(), "smooth_softmax": d.bit()},
        **{"local_window_size": d.maybe(d.randint(1, 5)), "softcap": d.maybe(1.5, 0.3)},
    }


@draws("com.microsoft.GatherBlockQuantized")
def gather_blocks(d):
    rows, bits, blocks = d.randint(1, 5), d.pick(4, 8), d.pick(2, 4)
    return {
        "data": d.integers(0, 256, rows, blocks * 2 * bits, dtype="u1"),
        "indices": d.integers(-rows, rows, *d.shape(1, 2)),
        "scales": d.positive(rows, blocks).astype("f4"),
        "zero_points": d.maybe(d.integers(0, 256, rows, blocks * bits // 8, dtype="u1")),
        **{
            "bits": bits,
            "block_size": 16,
            "gather_axis": d.maybe(0),
            "quantize_axis": d.maybe(d.pick(1, -1)),
        },
    }


@draws("com.microsoft.MatMulNBits")
def packed_matmul(d):
    bits, size, columns, depth = d.pick(2, 4, 8), d.pick(16, 32), d.randint(1, 5), d.randint(1, 80)
    blocks = -(-depth // size)
    return {
        "A": d.normal(*d.shape(1, 2), depth).astype("f4"),
        "B": d.integers(0, 256, columns, blocks, size * bits // 8, dtype="u1"),
        "scales": d.positive(columns, blocks).astype("f4") / 2**bits,
        "zero_points": d.maybe(d.integers(0, 256, columns, -(-blocks * bits // 8), dtype="u1")),
        "bias": d.maybe(d.normal(columns).astype("f4")),
        **{"K": depth, "N": columns, "bits": bits, "block_size": size},
    }
