"""`irlens capture --pipeline` in real engines, on tiny random models. transformers gives the
expected logits."""

import json
import os

import gguf
import numpy as np
import onnx
import pytest
import torch
import transformers
from harness import FINDINGS, ROOT, irlens
from tokenizers import Tokenizer, models, pre_tokenizers

from irlens import cli
from irlens.pipeline.engines import llama_cpp
from irlens.pipeline.gguf_files import write_gguf

WORDS = [f"w{i}" for i in range(96)]
PROMPTS = "w5 w9 w70 w3 w41 w17 w8", "w22 w6 w90 w13"
SIZES = {
    "vocab_size": len(WORDS),
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.1,
}
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def save_model(folder, kind="llama", **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | changes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += torch.randn_like(weight) / 5 if weight.ndim == 1 else 0
    model.save_pretrained(folder)
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, WORDS[0]))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    if kind == "llama":  # the others insist on a tokenizer of their own, and so get random tokens
        transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    return model


@pytest.fixture
def needs_llama_cpp(monkeypatch):
    prefix = os.environ.get("IRLENS_LLAMA_CPP", ROOT / ".env/llama.cpp")
    if not os.path.exists(prefix):
        pytest.skip("llama.cpp is not installed")
    monkeypatch.setenv("IRLENS_LLAMA_CPP", str(prefix))


def capture(folder, framework, *flags):
    words = ["--pipeline", folder / "model", "--framework", framework, "-o", folder / "run"]
    return cli.main([str(word) for word in (*words, *flags)])


def values_in(report):
    if isinstance(report, dict):
        yield from [report] if "verdict" in report and "label" in report else []
        report = list(report.values())
    for part in report if isinstance(report, list) else ():
        yield from values_in(part)


def judged(folder, status):
    said = irlens("check", folder / "run", "--format", "json", status=status).stdout
    return list(values_in(json.loads(said)))


@pytest.mark.parametrize("framework", ["llama.cpp", "openvino", "onnxruntime"])
def test_each_engine_decodes_two_prompts_as_transformers_does(tmp_path, framework, request, capsys):
    if framework == "llama.cpp":
        request.getfixturevalue("needs_llama_cpp")
    model = save_model(tmp_path / "model", num_hidden_layers=1)
    flags = "--num-steps=3", "--print", f"--logits={tmp_path}/logits.json"
    assert capture(tmp_path, framework, *flags, *(f"--prompt={text}" for text in PROMPTS)) == 0
    assert "step 2\n" in capsys.readouterr().out
    for row, prompt in zip(
        json.loads((tmp_path / "logits.json").read_text()), PROMPTS, strict=True
    ):
        ids = [WORDS.index(word) for word in prompt.split()]
        for step in row["values"]:
            logits = model(torch.tensor([ids])).logits[0, -1]
            assert step["next_token"] == logits.argmax()
            assert step["next_token_logits"] == pytest.approx(float(logits.max()), rel=0.01)
            ids.append(step["next_token"])
    labels = " ".join(value["label"] for value in judged(tmp_path, status=0))
    for path, module in model.named_modules():
        assert not isinstance(module, torch.nn.Linear) or path in labels


@pytest.mark.parametrize(
    ("kind", "changes", "encoding"),
    [("llama", {"rope_parameters": LLAMA_3}, "bf16"), ("qwen2", {}, "f16"), ("qwen3", {}, "f32")],
)
def test_what_is_converted_is_the_same_model(tmp_path, needs_llama_cpp, kind, changes, encoding):
    save_model(tmp_path / "model", kind, **changes)
    assert capture(tmp_path, "llama.cpp", "--encoding", encoding, "--num-steps=2") == 0
    assert len(judged(tmp_path, status=0)) > 30


def with_another_base(model):
    model.config.rope_parameters["rope_theta"] = 500.0


def with_a_scaled_weight(model):
    model.model.layers[1].mlp.up_proj.weight *= 1.02


def with_keys_in_another_order(model):
    weight = model.model.layers[1].self_attn.k_proj.weight
    weight.copy_(weight.unflatten(0, (-1, 8, 2)).transpose(1, 2).flatten(0, 2))


@pytest.mark.parametrize(
    ("spoil", "keys", "words"),
    [
        (with_another_base, {"Qcur-0@1", "Kcur-0@1", "Qcur-1@1", "Kcur-1@1"}, "base is 500"),
        (with_a_scaled_weight, {"ffn_up-1"}, "1.02 times"),
        (with_keys_in_another_order, {"Kcur-1@1"}, "rotary embedding"),
    ],
)
def test_a_fault_in_a_gguf_is_located(tmp_path, needs_llama_cpp, spoil, keys, words):
    model = save_model(tmp_path / "model")
    spoil(model)
    write_gguf(model, "f32", tmp_path / "model.gguf")
    assert (
        capture(tmp_path, "llama.cpp", "--gguf", tmp_path / "model.gguf", "--prompt", PROMPTS[0])
        == 0
    )
    found = [value for value in judged(tmp_path, status=1) if value["verdict"] in FINDINGS]
    assert {value["key"] for value in found} == keys
    assert words in irlens("check", tmp_path / "run", status=1).stdout


def test_16_bit_matrices_excuse_no_rotary_angle_and_a_long_sum_in_f16_passes(
    tmp_path, needs_llama_cpp
):
    save_model(tmp_path / "model", num_hidden_layers=1)
    prompt = " ".join(np.random.default_rng(0).choice(WORDS, 400))
    assert (
        capture(tmp_path, "llama.cpp", "--encoding=bf16", "--num-steps=3", "--prompt", prompt) == 0
    )
    (turned,) = [value for value in judged(tmp_path, status=0) if value["key"] == "Qcur-0@1"]
    assert turned["resolution"] < 2**-8


def test_logits_that_only_an_unobserved_run_gives_are_judged(
    tmp_path, needs_llama_cpp, monkeypatch
):
    decode = llama_cpp.Runner.decode

    def with_a_faulty_fusion(runner, tokens):
        for name, tensor in decode(runner, tokens):
            yield name, np.roll(tensor, 1, -1) if name == llama_cpp.UNOBSERVED_LOGITS else tensor

    monkeypatch.setattr(llama_cpp.Runner, "decode", with_a_faulty_fusion)
    save_model(tmp_path / "model", num_hidden_layers=1)
    assert capture(tmp_path, "llama.cpp", "--num-steps=2", "--prompt", PROMPTS[0]) == 0
    assert "undisturbed" in irlens("check", tmp_path / "run", status=1).stdout


def test_what_llama_cpp_cannot_do_is_one_line(tmp_path, needs_llama_cpp, monkeypatch, capsys):
    save_model(tmp_path / "model", hidden_act="gelu", num_hidden_layers=1)
    writer = gguf.GGUFWriter(tmp_path / "bare.gguf", "llama")
    writer.add_tensor("token_embd.weight", np.zeros((96, 64), np.float32))
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    capsys.readouterr()
    for flags, words in (
        ((), "does not convert the activation gelu"),
        (("--gguf", tmp_path / "model/config.json"), "config.json cannot be read as a GGUF"),
        (("--gguf", tmp_path / "bare.gguf"), "llama.cpp failed: "),
        (("--gguf", tmp_path / "bare.gguf", "--device", "gpu:63"), "no such GPU"),
        (("--device", "tpu"), "give cpu, gpu"),
    ):
        assert capture(tmp_path, "llama.cpp", *flags) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert words in line and not (tmp_path / "run").exists()
    monkeypatch.setenv("IRLENS_LLAMA_CPP", str(tmp_path))
    assert capture(tmp_path, "llama.cpp") == 2 and "conda install" in capsys.readouterr().err


def test_openvino_is_caught_computing_in_16_bits(tmp_path, monkeypatch):
    """Its pass that compresses weights to f16 is the fault, in the real engine."""
    from irlens.openvino_capture import OpenVino

    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 20]> net (float[24,48] x) => (float[24,40] y)'
        "{ h = Tanh(x) product = MatMul(h, w) y = Sigmoid(product) }"
    )
    weight = np.random.default_rng(0).normal(size=(48, 40)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    command = [f"{tmp_path}/model.onnx", "--framework=openvino", "-o", f"{tmp_path}/run"]
    assert cli.main(command) == 0
    assert [value["name"] for value in judged(tmp_path, status=0)] == ["h", "product", "y"]

    compile_ = OpenVino.compile

    def compressed(engine, path, wanted):
        engine.ov.save_model(engine.core.read_model(path), tmp_path / "small.xml")
        return compile_(engine, tmp_path / "small.xml", wanted)

    monkeypatch.setattr(OpenVino, "compile", compressed)
    assert cli.main(command) == 0
    found = [value for value in judged(tmp_path, status=1) if value["verdict"] in FINDINGS]
    assert [value["name"] for value in found] == ["product"]
