"""ONNX Runtime's own operators on floats."""

import numpy as np
import onnx
from onnx import numpy_helper
from onnx_cases import Op
from onnx_operands import RANDOM, array, normal, reseed, with_nonfinite

reseed()

HALF_AND_SINGLE = ("f2", "f4")


class Fused(Op):
    """A tuple is the shape of an input of normal numbers. The outputs in `unused` are left out."""

    def __init__(self, op, *operands, dtype="f4", unused=(), domain="com.microsoft", **options):
        operands = [normal(*x, dtype=dtype) if isinstance(x, tuple) else x for x in operands]
        super().__init__(op, *operands, domain=domain, **options)
        self.unused = unused

    def write(self, folder):
        """A lone i32 is a size, so it becomes a weight, for shapes to be inferred from."""
        model, inputs = super().write(folder)
        graph = model.graph
        for index in reversed(self.unused):
            graph.node[0].output[index] = ""
            del graph.output[index]
        for declared in list(graph.input):
            if (x := inputs[declared.name]).shape == () and x.dtype == "i4":
                graph.initializer.append(numpy_helper.from_array(x, declared.name))
                graph.input.remove(declared)
                del inputs[declared.name]
        onnx.save(model, folder / "model.onnx")
        return model, inputs


def ids(limit, *shape, dtype="i4"):
    return RANDOM.integers(0, limit, shape, dtype)


def embed(segments=True, mask=None, positions=None, **options):
    tables = (20, 32), (9, 32), (2, 32) if segments else None
    operands = ids(20, 2, 5), ids(2, 2, 5) if segments else None, *tables, (32,), (32,)
    return Fused("EmbedLayerNormalization", *operands, mask, positions, **options)


def attention(*rest, width=48, **options):
    weights = normal(12, width) / 3
    return Fused("Attention", (2, 5, 12), weights, (width,), *rest, num_heads=2, **options)


def multi_head(*rest, keys=7, **options):
    operands = (2, 5, 16), (2, keys, 16), (2, keys, 16)
    return Fused("MultiHeadAttention", *operands, *rest, num_heads=2, **options)


def grouped(lengths, fresh, room, *rest, packed=False, **options):
    """Sequences of these lengths, of which `fresh` tokens are new, and a past with this `room`."""
    batch, dtype = len(lengths), options.get("dtype", "f4")
    widths = [128, None, None] if packed else [64, 32, 32]
    tokens = [width and (batch, fresh, width) for width in widths]
    in_use = np.arange(room or 0)[:, None] < array(lengths, "i4").reshape(-1, 1, 1, 1) - fresh
    past = [
        None if room is None else normal(batch, 2, room, 16, dtype=dtype) * in_use for _ in range(2)
    ]
    sizes = array(lengths, "i4") - 1, array(max(lengths), "i4")
    options |= {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    return Fused("GroupQueryAttention", *tokens, *past, *sizes, *rest, **options)


PADDED = array([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]], "i4")
ANGLES = (12, 8), (12, 8)
IMAGE, FILTERS = (2, 4, 7, 6), (6, 2, 3, 3)
GEMM_ACTIVATIONS = [
    *({"activation": name} for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign")),
    *(
        {"activation": name, "activation_alpha": 0.3}
        for name in ("LeakyRelu", "Elu", "ThresholdedRelu")
    ),
    *(
        {"activation": name, "activation_alpha": 0.3, "activation_beta": 0.6}
        for name in ("HardSigmoid", "ScaledTanh")
    ),
    {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 1.1},
]

CASES = [
    *(
        Fused(op, 3 * normal(3, 200, dtype=t), *bias, dtype=t)
        for op, *bias in [["Gelu"], ["FastGelu"], ["FastGelu", (200,)], ["BiasGelu", (200,)]]
        for t in HALF_AND_SINGLE
    ),
    *(Fused("QuickGelu", 3 * normal(3, 200, dtype=t)) for t in HALF_AND_SINGLE),
    Fused("QuickGelu", (2, 9), alpha=1.0),
    Fused("FusedMatMul", (2, 5, 3), (4, 5), transA=1, transB=1, alpha=0.3),
    Fused("FusedMatMul", (5,), (2, 5, 3), transA=1),
    Fused("FusedMatMul", (4, 2, 3, 5), (6, 2, 3, 5), transBatchA=1, transBatchB=1, transB=1),
    *(Fused("FusedGemm", (6, 5), (7, 5), (7,), transB=1, **a) for a in GEMM_ACTIVATIONS),
    Fused("FusedConv", IMAGE, FILTERS, group=2, strides=[2, 1], activation="Relu"),
    Fused("FusedConv", IMAGE, FILTERS, (6,), (2, 6, 5, 4), group=2, activation="Relu"),
    *(
        Fused("FusedConv", IMAGE, FILTERS, (6,), group=2, activation=name, activation_params=values)
        for name, values in [
            ("Clip", [0.0, 6.0]),
            ("LeakyRelu", [0.1]),
            ("HardSigmoid", [0.1, 0.4]),
        ]
    ),
    *(
        Fused(op, (2, 3, 40), (2, 3, 40), *vectors, dtype=t, outputs=4, unused=(1, 2))
        for op, *vectors in [
            ["SkipLayerNormalization", (40,), (40,), (40,)],
            ["SkipSimplifiedLayerNormalization", (40,), (40,)],
        ]
        for t in HALF_AND_SINGLE
    ),
    Fused("SkipLayerNormalization", (2, 3, 40), (3, 40), (40,), epsilon=0.1),
    Fused("SkipSimplifiedLayerNormalization", with_nonfinite(normal(6, 8)), (6, 8), (8,)),
    *(
        Fused("SimplifiedLayerNormalization", (2, 3, 40), (40,), dtype=t, domain="", outputs=2)
        for t in HALF_AND_SINGLE
    ),
    embed(mask=np.sort(PADDED)[:, ::-1].copy(), outputs=3),
    embed(segments=False, positions=ids(9, 1, 5), outputs=2, epsilon=0.1),
    attention(),
    attention(width=44, qkv_hidden_sizes=[16, 16, 12], scale=0.2),
    *(
        attention(mask)
        for mask in (array([3, 5], "i4"), array([4, 5, 1, 2], "i4"), ids(2, 2, 5, 5))
    ),
    attention(PADDED, None, (1, 2, 5, 5), mask_filter_value=-3.0),
    attention(PADDED, unidirectional=1),
    attention(None, (2, 2, 2, 3, 8), unidirectional=1, outputs=2),
    multi_head(),
    multi_head(dtype="f2"),
    multi_head((48,), ids(2, 2, 7), (2, 1, 5, 7), scale=0.2),
    multi_head(None, array([7, 2], "i4")),
    multi_head(None, PADDED, keys=5, unidirectional=1),
    multi_head((48,), None, None, (2, 2, 3, 8), (2, 2, 3, 8), keys=5, unidirectional=1, outputs=3),
    Fused("MultiHeadAttention", (2, 5, 16), (2, 2, 7, 8), (2, 2, 7, 8), (48,), num_heads=2),
    *(grouped([5, 5], 5, room) for room in (None, 0, 9)),
    *(grouped([7, 4], 1, room, *ANGLES, do_rotary=1) for room in (6, 10)),
    grouped([8], 3, 5, *ANGLES, packed=True, do_rotary=1, rotary_interleaved=1),
    grouped([5, 5], 5, 0, *ANGLES, do_rotary=1, dtype="f2"),
    grouped([7, 4], 1, 6, *ANGLES, ids(12, 2, 1, dtype="i8"), do_rotary=1),
    grouped([5, 5], 5, 0, *ANGLES, ids(7, 2, 5, dtype="i8"), do_rotary=1),
    grouped([9], 6, 3, local_window_size=3, scale=0.4),
    grouped([9], 6, 3, None, None, None, (1, 4, 6, 9), softcap=1.5),
    grouped([6, 6], 6, 0, None, None, None, None, (4,)),
    grouped([6, 6], 6, 0, smooth_softmax=1),
    *(
        Fused("RotaryEmbedding", (2, 3, 32), ids(12, 2, 3, dtype="i8"), *ANGLES, dtype=t)
        for t in HALF_AND_SINGLE
    ),
    Fused("RotaryEmbedding", (2, 2, 3, 16), array([4], "i8"), *ANGLES, interleaved=1),
    Fused(
        "RotaryEmbedding",
        (2, 3, 40),
        array([1], "i8"),
        *ANGLES,
        num_heads=2,
        rotary_embedding_dim=16,
    ),
]
