"""Attention, norms and recurrent layers, where one node beside its reference is not the test."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from harness import FINDINGS, check, refusal, verdicts
from onnx_cases import Case, Op, run_onnxruntime
from onnx_checks import judge, run_arguments
from onnx_families.layers import attention, normals, recurrent
from onnx_families.microsoft import ANGLES, CASES, Fused, grouped, multi_head
from onnx_operands import array, normal
from torch_cases import capture, save

SMALL = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
    "attn_implementation": "eager",
}
MODELS = {
    "Bert": ({}, {"FusedMatMul", "Gelu", "SkipLayerNormalization"}),
    "Llama": ({"num_key_value_heads": 2, "use_cache": False}, {"FusedMatMul", "QuickGelu"}),
}


class Encoder(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        config = getattr(transformers, f"{kind}Config")(**SMALL, **MODELS[kind][0])
        self.model = transformers.AutoModel.from_config(config)

    def forward(self, ids, mask):
        return self.model(ids, mask).last_hidden_state


def optimise(source, target):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)
    return onnx.load(target)


@pytest.mark.parametrize("kind", MODELS)
def test_a_graph_that_onnxruntime_optimised(kind, tmp_path):
    torch.manual_seed(0)
    inputs = {"ids": torch.randint(50, (2, 9)), "mask": torch.ones(2, 9, dtype=int).tril(6)}
    plain, fused = tmp_path / "plain.onnx", tmp_path / "fused.onnx"
    torch.onnx.export(Encoder(kind).eval(), tuple(inputs.values()), plain, external_data=False)
    model = optimise(plain, fused)
    assert MODELS[kind][1] <= {node.op_type for node in model.graph.node}

    del model.graph.output[:]
    names = [name for node in model.graph.node for name in node.output if name]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    inputs = {name: x.numpy() for name, x in inputs.items()}
    assert judge(Case(fused, inputs, run_onnxruntime(model, inputs)), tmp_path) == {}


def is_single(op):
    return op.operands[0].dtype != np.float16


@pytest.mark.parametrize(
    "op", {op.op: op for op in reversed(CASES) if is_single(op)}.values(), ids=str
)
def test_one_spoilt_element_of_a_fused_operator_is_found(op, tmp_path):
    case = op.case(tmp_path)
    y = case.outputs["y0"]
    y.flat[np.abs(y).argmax()] *= 1.0001
    assert judge(case, tmp_path).get("y0") in FINDINGS


def test_a_padded_query_is_not_judged_and_the_others_are(tmp_path):
    case = grouped([5, 3], 5, 0).case(tmp_path)
    assert judge(case, tmp_path) == {"y0": "unchecked"}
    case.outputs["y0"][1, 2] *= 1.001
    assert judge(case, tmp_path)["y0"] in FINDINGS


def test_the_unused_end_of_a_cache_is_zeros_or_what_was_there(tmp_path):
    op = grouped([40], 1, 41)
    past = op.operands[3]
    past[:, :, 40] = 1
    case = op.case(tmp_path)
    for end, is_right in [(0, True), (1, True), (5, False)]:
        case.outputs["y1"][:, :, 40] = end
        assert (judge(case, tmp_path) == {}) == is_right


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("kind", [torch.nn.RNN, torch.nn.GRU, torch.nn.LSTM])
@pytest.mark.long
def test_the_budget_of_a_long_sequence_stays_tight(kind, dtype, tmp_path):
    torch.manual_seed(0)
    inputs = (torch.randn(60, 2, 16, dtype=dtype),)
    program = torch.export.export(kind(16, 32, dtype=dtype), inputs)
    torch.export.save(program, tmp_path / "model.pt2")
    report = check(tmp_path / "model.pt2", save(capture(program, inputs), tmp_path / "all.st"))
    assert verdicts(report) == {}
    output = report["values"][program.graph_signature.user_outputs[0]]
    assert output["resolution"] < 150 * torch.finfo(dtype).eps


@pytest.mark.long
def test_feedback_that_amplifies_errors_raises_no_alarm(tmp_path):
    shapes = (200, 1, 16), (1, 256, 16), (1, 256, 64)
    random = np.random.default_rng(1)
    x, w, r = (random.standard_normal(shape, "f4") for shape in shapes)
    forget_bias = np.repeat(array([[0, 0, 3, 0, 0, 0, 0, 0]]), 64, 1)
    case = Op("LSTM", x, w / 4, r * 0.4, forget_bias, hidden_size=64).case(tmp_path)
    assert judge(case, tmp_path) == {}
    case.outputs["y0"][3] *= 1.001
    assert judge(case, tmp_path)["y0"] in FINDINGS


def with_operand(op, index, operand):
    op.operands = [operand if i == index else x for i, x in enumerate(op.operands)]
    return op


REFUSALS = [
    (Op("GroupNormalization", *normals((2, 6, 5), (6,), (6,)), num_groups=4), "4 equal groups"),
    (
        Op("GroupNormalization", *normals((2, 6), (6,), (6,)), num_groups=3, opset=18),
        "cannot be reshaped",
    ),
    (Op("GroupNormalization", *normals((2, 6), (6,), (6,))), "lacks its 'num_groups'"),
    (Op("InstanceNormalization", *normals((3,), (3,), (3,))), "no axis 1"),
    (Op("LRN", normal(2, 3, 4), size=0), "must be positive"),
    (Op("LpNormalization", normal(3), p=3), "1 or 2"),
    (Op("Attention", *normals(*[(2, 3, 8)] * 3), opset=23), "0 equal heads"),
    (Op("Attention", *normals(*[(2, 8)] * 3), opset=23), "rank 2"),
    (with_operand(attention(), 0, normal(2, 3, 5, 8)), "cannot be shared"),
    (attention(normal(6, 7)), "a row for each query"),
    (attention(outputs=4, qk_matmul_output_mode=4), "from 0 to 3"),
    (recurrent("GRU", [7, 1, 1]), "outside its input"),
    (recurrent("LSTM", activations=["Tanh"]), "too few activations"),
    (recurrent("RNN", activations=["Cosine"]), "'Cosine' is not supported"),
    (with_operand(recurrent("LSTM"), 6, normal(1, 1, 5)), "cell state"),
    (with_operand(recurrent("GRU"), 0, normal(6)), "no axis 1"),
    (with_operand(grouped([4], 1, 3), 5, array([9], "i4")), "does not fit its cache"),
    (with_operand(grouped([4], 1, 3), 0, normal(4)), "rank 1"),
    (multi_head(None, np.ones(8, "i4")), "8 bounds"),
    (Fused("MultiHeadAttention", (2, 5, 2, 3, 8), num_heads=2), "packed"),
    (Fused("RotaryEmbedding", (2, 3, 16), array([10], "i8"), *ANGLES), "index"),
]


@pytest.mark.parametrize(("op", "words"), REFUSALS, ids=str)
def test_bad_operands_are_refused(op, words, tmp_path):
    _, inputs = op.write(tmp_path)
    assert words in refusal(*run_arguments(tmp_path / "model.onnx", inputs, tmp_path))
