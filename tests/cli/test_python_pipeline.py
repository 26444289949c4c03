"""irlens capture --pipeline, on tiny models in local folders."""

import json
import sys

import pytest
import torch
import transformers as hf
from harness import check, irlens
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers

from irlens.cli import main
from irlens.pipeline.tasks import Decoding

WORDS = ["<pad>", *"abcdefghijklmnopqrstuvwxyz"]
SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
PROMPTS = ["t h e", "s u n s e t"]  # within the window at first, and past it from the start


def save(model, folder, with_tokenizer=True):
    model.save_pretrained(folder)
    if with_tokenizer:
        words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<pad>"))
        words.pre_tokenizer = pre_tokenizers.Whitespace()
        hf.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>").save_pretrained(
            folder
        )
    return folder


@pytest.fixture(scope="module")
def gemma(tmp_path_factory):
    torch.manual_seed(0)
    config = hf.Gemma3TextConfig(
        **SIZES,
        vocab_size=len(WORDS),
        head_dim=8,
        num_key_value_heads=1,
        num_hidden_layers=2,
        layer_types=["sliding_attention", "full_attention"],
        sliding_window=5,
        initializer_range=0.3,
        tie_word_embeddings=False,
        eos_token_id=None,
    )
    return save(hf.Gemma3ForCausalLM(config), tmp_path_factory.mktemp("gemma"))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    model = hf.BertModel(hf.BertConfig(**SIZES, vocab_size=len(WORDS), num_hidden_layers=1))
    return save(model, tmp_path_factory.mktemp("bert"), with_tokenizer=False)


def capture(model, folder, *flags, status=0):
    arguments = ["--framework", "torch", "--pipeline", model, "-o", folder, *flags]
    assert main(list(map(str, arguments))) == status


def decode(model, folder, prompts, *flags):
    capture(model, folder, "--num-steps=4", *(f"--prompt={p}" for p in prompts), *flags)


def report_of(folder, status):
    return json.loads(irlens("check", folder, "--format=json", status=status).stdout)


def assert_decodes_as_transformers(folder, prompts, golden):
    model = hf.AutoModelForCausalLM.from_pretrained(folder)
    for prompt, entry in zip(prompts, json.loads(golden.read_text()), strict=True):
        ids = torch.tensor([[WORDS.index(word) for word in prompt.split()]])
        options = {"do_sample": False, "return_dict_in_generate": True, "output_logits": True}
        expected = model.generate(ids, max_new_tokens=4, **options)
        assert entry["prompt"] == prompt
        assert [v["next_token"] for v in entry["values"]] == expected.sequences[0, -4:].tolist()
        assert [v["next_token_logits"] for v in entry["values"]] == pytest.approx(
            [float(logits.max()) for logits in expected.logits], rel=1e-4
        )


def test_a_padded_batch_decodes_past_its_window_and_checks_clean(gemma, tmp_path):
    folder, golden = tmp_path / "capture", tmp_path / "golden.json"
    decode(gemma, folder, PROMPTS, "--logits", golden, "--batch-size=3")
    assert_decodes_as_transformers(gemma, PROMPTS, golden)
    irlens("compare", golden, golden, "--logits")
    last = load_file(folder / "3/000.safetensors")
    assert (last["past_key_0"].shape, last["past_key_1"].shape) == ((3, 1, 4, 8), (3, 1, 8, 8))
    carried = [v for v in report_of(folder, 0)["values"] if v["op"] == "input"]
    assert [v["step"] for v in carried] == [1] * 5 + [2] * 5 + [3] * 5


def test_faults_of_the_loop_are_named_though_every_node_is_right(gemma, tmp_path, monkeypatch):
    healthy = Decoding.next_inputs

    def faulty(self, inputs, outputs):
        following = healthy(self, inputs, outputs)
        step = following["attention_mask"].shape[1] - 6
        if step == 2:
            following["past_key_0"] = inputs["past_key_0"]
        if step == 3:
            following["position_ids"] += 1
        return following

    monkeypatch.setattr(Decoding, "next_inputs", faulty)
    decode(gemma, tmp_path, PROMPTS[1:])
    values = report_of(tmp_path, 1)["values"]
    assert [(v["step"], v["name"], v["cause"]["text"]) for v in values if v["verdict"] != "ok"] == [
        (2, "past_key_0", "stale: it is what step 0 gave, and not step 1"),
        (3, "position_ids", "off by one: row 0 has 9 where 8 comes next"),
    ]


def test_one_layer_in_bf16_with_an_override_and_a_print(gemma, tmp_path, capsys):
    flags = ["--encoding=bfloat16", "--num-hidden-layers=1", "--print", "--prompt=a b c"]
    capture(gemma, tmp_path, *flags, '--hf-config-overrides={"final_logit_softcapping": 5.0}')
    printed = capsys.readouterr().out
    assert "model.layers.0.mlp (Gemma3MLP)\n  input.x  bfloat16[1,3,16]  min " in printed
    labels = [
        v["label"] for v in check(tmp_path / "model.pt2", tmp_path, status=0)["values"].values()
    ]
    assert any(label.startswith("model.layers.0.") for label in labels)
    assert not any("layers.1" in label for label in labels)
    assert "tanh" in labels
    assert load_file(tmp_path / "000.safetensors")["tanh"].dtype == torch.bfloat16


def test_an_encoder_without_a_tokenizer_gets_random_tokens(bert, tmp_path, capsys):
    capture(bert, tmp_path)
    assert "has no tokenizer that can be loaded, so the prompt is" in capsys.readouterr().err
    assert report_of(tmp_path, 0)["summary"]["ok"] > 20


def test_a_prompt_past_the_last_position_is_explained(bert, tmp_path, capsys):
    model = hf.BertModel(hf.BertConfig.from_pretrained(bert, max_position_embeddings=2))
    capture(save(model, tmp_path / "short"), tmp_path / "capture", "--prompt=a b c", status=2)
    assert "made for 2 tokens, and gets 3; try a shorter --prompt" in capsys.readouterr().err


def test_an_image_model(tmp_path):
    config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], image_size=16)
    model = save(hf.ResNetForImageClassification(config), tmp_path / "resnet", with_tokenizer=False)
    capture(model, tmp_path / "capture", "--batch-size=2", "--encoding=f16")
    pixels = load_file(tmp_path / "capture/000.safetensors")["pixel_values"]
    assert (pixels.shape, pixels.dtype) == ((2, 3, 16, 16), torch.float16)
    report_of(tmp_path / "capture", 0)


def test_a_model_that_does_not_export_has_its_modules_captured(gemma, tmp_path, monkeypatch, capfd):
    layer = hf.models.gemma3.modeling_gemma3.Gemma3MLP
    healthy = layer.forward
    monkeypatch.setattr(layer, "forward", lambda self, x: healthy(self, x) if x.any() else x)
    folder, golden = tmp_path / "capture", tmp_path / "golden.json"
    decode(gemma, folder, PROMPTS[:1], "--logits", golden)
    said = capfd.readouterr().err
    assert said.count("\n") == 1 and "does not export" in said and "its modules" in said
    assert not (folder / "model.pt2").exists()
    assert "model.layers.1.mlp:output" in load_file(folder / "3/000.safetensors")
    assert_decodes_as_transformers(gemma, PROMPTS[:1], golden)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--prompt=a", "save one beside the model"),
        ("--num-steps=2", "does not decode; leave out --num-steps"),
        ("--num-steps=0", "not a whole number above 0"),
        ("--image=cat.png", "leave out --image"),
        ("--audio=cat.wav", "leave out --audio"),
        ("--encoding=q4_k", "f32 or float32"),
        ("--num-hidden-layers=2", "has only 1"),
        ("--hf-config-overrides=[]", "takes a JSON object"),
        ('--hf-config-overrides={"hiden_size": 8}', "BertConfig has no 'hiden_size'"),
        ('--hf-config-overrides={"hidden_size": 8}', "weights cannot be loaded"),
    ],
)
def test_bad_flags_get_one_message(bert, tmp_path, capfd, flag, message):
    capture(bert, tmp_path / "capture", flag, status=2)
    said = capfd.readouterr().err
    assert message in said and said.count("\n") == 1
    assert not (tmp_path / "capture").exists()


def test_an_unknown_model_and_a_missing_extra(tmp_path, capsys, monkeypatch):
    capture(tmp_path, tmp_path / "capture", status=2)
    assert "or a folder that save_pretrained wrote" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "transformers", None)
    capture(tmp_path, tmp_path / "capture", status=2)
    assert "pip install torch transformers" in capsys.readouterr().err


def test_the_graph_is_replaced_with_its_capture_unless_it_is_needed_or_the_users(bert, tmp_path):
    capture(bert, tmp_path)
    capture(bert, tmp_path, "--batch-size=2")
    assert main([str(tmp_path / "model.pt2"), "-o", str(tmp_path)]) == 0
    irlens("check", tmp_path)
    (tmp_path / "model.pt2").write_text("mine")
    capture(bert, tmp_path, status=2)
    assert (tmp_path / "model.pt2").read_text() == "mine"
