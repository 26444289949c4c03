"""irlens capture --pipeline, on a tiny random model of each kind that is not a plain decoder."""

import json
import sys
import wave

import numpy as np
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file
from test_python_pipeline import (
    PROMPTS,
    SIZES,
    WORDS,
    assert_decodes_as_transformers,
    capture,
    decode,
    report_of,
    save,
)

from irlens.pipeline import inputs
from irlens.pipeline.audio import read_wav
from irlens.pipeline.tasks import Decoding

TEXT = {"vocab_size": len(WORDS), "bos_token_id": 1, "eos_token_id": None, "pad_token_id": 0}
DECODER = {**SIZES, **TEXT, "num_hidden_layers": 1, "initializer_range": 0.3}
VISION = {**SIZES, "num_hidden_layers": 1, "image_size": 8, "patch_size": 4}
TOWER = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
GREEDY = {"do_sample": False, "return_dict_in_generate": True, "output_logits": True}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tower(side):
    return {f"{side}_{key}": value for key, value in TOWER.items()}


def findings(folder):
    return [v for v in report_of(folder, 1)["values"] if v["verdict"] not in ("ok", "inherited")]


def carried(folder):
    """Of a run that is healthy."""
    return {v["name"] for v in report_of(folder, 0)["values"] if v["op"] == "input"}


def assert_logits(golden, expected):
    """`expected` has each step's logits, for the first row."""
    found = [value["next_token_logits"] for value in json.loads(golden.read_text())[0]["values"]]
    assert found == pytest.approx([float(logits[0].max()) for logits in expected], rel=1e-4)


def assert_decodes_as_without_a_cache(model, golden, start, **encoded):
    ids, expected = torch.tensor([[start]]), []
    for _ in json.loads(golden.read_text())[0]["values"]:
        with torch.no_grad():
            logits = model.eval()(**encoded, decoder_input_ids=ids, use_cache=False).logits[:, -1]
        expected.append(logits)
        ids = torch.cat([ids, logits.argmax(-1, keepdim=True)], 1)
    assert_logits(golden, expected)


def write_wav(path, frames, rate, width=2, channels=1):
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(frames)
    return path


def t5(layers):
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_heads": 2, "num_layers": layers}
    return hf.T5ForConditionalGeneration(hf.T5Config(**TEXT, **sizes, decoder_start_token_id=0))


def test_sequence_to_sequence_decodes_a_padded_batch(tmp_path):
    model, run, golden = t5(1), tmp_path / "run", tmp_path / "golden.json"
    decode(save(model, tmp_path / "t5"), run, PROMPTS, "--logits", golden)
    assert carried(run) == {"past_key_0", "past_value_0"}
    ids = torch.tensor([[WORDS.index(word) for word in PROMPTS[0].split()]])
    assert_decodes_as_without_a_cache(model, golden, 0, input_ids=ids)


def spoil_after_saving(monkeypatch, weight):
    """The graph keeps the weight, and the model then runs with another."""
    healthy = torch.export.save

    def save_then_spoil(program, file):
        healthy(program, file)
        program.state_dict[weight].data *= 1.05

    monkeypatch.setattr(torch.export, "save", save_then_spoil)


def test_both_halves_are_cut_and_a_fault_in_the_encoder_is_located(tmp_path, monkeypatch):
    spoil_after_saving(monkeypatch, "encoder.block.0.layer.1.DenseReluDense.wo.weight")
    capture(save(t5(2), tmp_path / "t5"), tmp_path / "run", "--num-hidden-layers=1")
    labels = [v["label"] for v in report_of(tmp_path / "run", 1)["values"]]
    assert not any("block.1" in label for label in labels)
    (found,) = findings(tmp_path / "run")
    assert found["label"].startswith("encoder.block.0.layer.1.DenseReluDense.wo")


def test_speech_from_a_file_and_from_noise(tmp_path, capsys):
    sizes = {"d_model": 16, "num_mel_bins": 8, "max_source_positions": 50, "init_std": 0.3}
    tokens = {**TEXT, "decoder_start_token_id": 1, "begin_suppress_tokens": None}
    config = hf.WhisperConfig(**tokens, **sizes, **tower("encoder"), **tower("decoder"))
    model = hf.WhisperForConditionalGeneration(config)
    folder, run, golden = save(model, tmp_path / "model"), tmp_path / "run", tmp_path / "golden"
    extractor = hf.WhisperFeatureExtractor(feature_size=8, chunk_length=1)
    extractor.save_pretrained(folder)
    tone = (np.sin(np.arange(8000) / 5) * 9000).astype("<i2")
    sound = write_wav(tmp_path / "tone.wav", tone.tobytes(), 16000)
    capture(folder, run, "--audio", sound, "--num-steps=3", "--logits", golden)
    assert carried(run) == {"past_key_0", "past_value_0"}
    features = extractor(tone / 2**15, sampling_rate=16000, return_tensors="pt")
    assert_decodes_as_without_a_cache(model, golden, 1, **features)
    capture(folder, tmp_path / "noise")
    report_of(tmp_path / "noise", 0)
    for bad, message in (golden, "cannot be read"), (write_wav(sound, b"", 8000), "no samples"):
        capture(folder, tmp_path / "bad", "--audio", bad, status=2)
        assert message in capsys.readouterr().err
    capture(folder, tmp_path / "bad", "--prompt=a", status=2)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_a_wav_is_mixed_to_one_channel_and_resampled(tmp_path, width):
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate // 10) / rate) / 2

    zero = 128 if width == 1 else 0
    levels = [round(x * 2 ** (8 * width - 1)) + zero for left in tone(44100) for x in (left, 0)]
    frames = b"".join(level.to_bytes(width, "little", signed=width > 1) for level in levels)
    path = write_wav(tmp_path / "tone.wav", frames, 44100, width, channels=2)
    assert read_wav(path, 16000) == pytest.approx(tone(16000) / 2, abs=0.004)


def test_an_image_is_read_into_text(tmp_path):
    decoder = hf.TrOCRConfig(**TEXT, d_model=16, **tower("decoder"), init_std=0.3)
    config = hf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        hf.ViTConfig(**VISION), decoder
    )
    model, run, golden = hf.VisionEncoderDecoderModel(config), tmp_path / "run", tmp_path / "golden"
    capture(save(model, tmp_path / "model"), run, "--num-steps=3", "--logits", golden)
    assert carried(run) == {"past_key_0", "past_value_0"}
    pixels = load_file(run / "0/000.safetensors")["pixel_values"]
    assert_decodes_as_without_a_cache(
        model, golden, decoder.decoder_start_token_id, pixel_values=pixels
    )


def mamba():
    sizes = {"hidden_size": 16, "state_size": 4, "num_hidden_layers": 1, "initializer_range": 0.5}
    return hf.MambaForCausalLM(hf.MambaConfig(**TEXT, **sizes))


def hybrid():
    sizes = {**DECODER, "num_hidden_layers": 2, "num_key_value_heads": 1}
    return hf.Lfm2ForCausalLM(hf.Lfm2Config(**sizes, layer_types=["conv", "full_attention"]))


def experts():
    return hf.MixtralForCausalLM(hf.MixtralConfig(**DECODER, num_key_value_heads=1))


@pytest.mark.parametrize(
    ("make", "slots"),
    [
        (mamba, {"past_conv_state_0", "past_recurrent_state_0"}),
        (hybrid, {"past_conv_state_0", "past_key_1", "past_value_1", "position_ids"}),
        (experts, {"past_key_0", "past_value_0", "position_ids"}),
    ],
)
def test_states_and_experts_decode_a_padded_batch(tmp_path, capsys, make, slots):
    folder, run, golden = save(make(), tmp_path / "model"), tmp_path / "run", tmp_path / "golden"
    decode(folder, run, PROMPTS, "--logits", golden)
    assert ("to check the prefill" in capsys.readouterr().err) == (make is not experts)
    assert carried(run) == slots
    assert_decodes_as_transformers(folder, PROMPTS, golden)


def test_a_stale_state_is_named(tmp_path, monkeypatch):
    healthy, steps, name = Decoding.next_inputs, iter(range(1, 5)), "past_recurrent_state_0"

    def faulty(self, given, outputs):
        return healthy(self, given, outputs) | ({name: given[name]} if next(steps) == 2 else {})

    monkeypatch.setattr(Decoding, "next_inputs", faulty)
    decode(save(mamba(), tmp_path / "model"), tmp_path / "run", PROMPTS[1:])
    assert [(v["step"], v["name"], v["cause"]["text"]) for v in findings(tmp_path / "run")] == [
        (2, name, "stale: it is what step 0 gave, and not step 1")
    ]


@pytest.mark.parametrize("steps", [1, 3])
def test_a_question_about_an_image(tmp_path, steps):
    pillow = pytest.importorskip("PIL.Image")
    text = hf.LlamaConfig(**DECODER | {"vocab_size": len(WORDS) + 1})
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(**VISION),
        text_config=text,
        image_token_index=len(WORDS),
        vision_feature_layer=-1,
    )
    model = hf.LlavaForConditionalGeneration(config).eval()
    folder, run, golden = save(model, tmp_path / "model"), tmp_path / "run", tmp_path / "golden"
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessorPil(size={"shortest_edge": 8}, crop_size=8),
        hf.AutoTokenizer.from_pretrained(folder, extra_special_tokens={"image_token": "<image>"}),
        patch_size=4,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
    )
    processor.save_pretrained(folder)
    image = pillow.fromarray(np.random.default_rng(0).integers(0, 256, (12, 10, 3), np.uint8))
    image.save(tmp_path / "image.png")
    flags = [f"--prompt={prompt}" for prompt in PROMPTS] + ["--image", tmp_path / "image.png"]
    capture(folder, run, *flags, f"--num-steps={steps}", "--logits", golden)
    assert any("vision_tower" in v["label"] for v in report_of(run, 0)["values"]) == (steps == 1)
    encoded = processor(images=image, text=f"<image>{PROMPTS[0]}", return_tensors="pt")
    assert_logits(golden, model.generate(**encoded, max_new_tokens=steps, **GREEDY).logits)


def test_images_with_a_mask_of_their_own_and_a_fault_in_the_vision_tower(tmp_path, monkeypatch):
    windowed = {"sliding_window": 3, "layer_types": ["sliding_attention"], "head_dim": 8}
    config = hf.Gemma3Config(
        text_config=DECODER | windowed | {"num_key_value_heads": 1},
        vision_config=VISION,
        mm_tokens_per_image=4,
        image_token_index=9,
    )
    model = hf.Gemma3ForConditionalGeneration(config)
    torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight)
    ids = torch.tensor([[1, 9, 9, 9, 9, 3, 4]])
    encoded = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    encoded |= {"token_type_ids": (ids == 9).long(), "pixel_values": torch.randn(1, 3, 8, 8)}
    monkeypatch.setattr(inputs, "image_and_text_batch", lambda *_: inputs.Batch(dict(encoded)))
    capture(save(model, tmp_path / "model"), tmp_path / "run", "--image=encoded above")
    report_of(tmp_path / "run", 0)
    (layer,) = (name for name, _ in model.named_modules() if name.endswith("layers.0.mlp.fc1"))
    spoil_after_saving(monkeypatch, f"{layer}.weight")
    capture(tmp_path / "model", tmp_path / "bad", "--image=encoded above")
    (found,) = findings(tmp_path / "bad")
    assert found["label"].startswith(layer)


def test_a_waveform_model_that_draws_a_number_which_it_never_reads(tmp_path):
    convolutions = {"conv_dim": [8], "conv_stride": [800], "conv_kernel": [800]}
    config = hf.Wav2Vec2Config(**SIZES, **convolutions, num_hidden_layers=1)
    hf.Wav2Vec2ForCTC(config).save_pretrained(tmp_path / "model")
    hf.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path / "model")
    capture(tmp_path / "model", tmp_path / "run")
    report_of(tmp_path / "run", 0)


BLOCKS = {"block_out_channels": [8, 8], "norm_num_groups": 2, "layers_per_block": 1}
CROSSED = BLOCKS | {
    "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
    "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
    "attention_head_dim": 2,
    "cross_attention_dim": 8,
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 2,
    "projection_class_embeddings_input_dim": 20,
}
HEADS = {"num_layers": 2, "attention_head_dim": 8, "num_attention_heads": 2, "in_channels": 4}
JOINT = HEADS | {"joint_attention_dim": 8, "pooled_projection_dim": 8}
DENOISERS = {
    "UNet2DConditionModel": CROSSED | {"sample_size": 8},
    "DiTTransformer2DModel": HEADS | {"sample_size": 4},
    "SD3Transformer2DModel": JOINT | {"sample_size": 4, "caption_projection_dim": 16},
    "FluxTransformer2DModel": JOINT | {"num_single_layers": 2, "axes_dims_rope": [2, 2, 4]},
}


@pytest.mark.parametrize("kind", DENOISERS)
def test_the_denoiser_of_a_pipeline(tmp_path, kind):
    model = getattr(pytest.importorskip("diffusers"), kind)(**DENOISERS[kind])
    part = "unet" if kind.startswith("UNet") else "transformer"
    model.save_pretrained(tmp_path / "model" / part)
    flags = [] if part == "unet" else ["--num-hidden-layers=1"]
    capture(tmp_path / "model", tmp_path / "run", "--batch-size=2", *flags)
    labels = [v["label"] for v in report_of(tmp_path / "run", 0)["values"]]
    assert any("transformer_blocks.0." in label for label in labels)
    assert not any("transformer_blocks.1." in label for label in labels)


def test_a_denoiser_without_diffusers_says_what_to_install(tmp_path, capsys, monkeypatch):
    (tmp_path / "config.json").write_text('{"_class_name": "UNet2DModel"}')
    monkeypatch.setitem(sys.modules, "diffusers", None)
    capture(tmp_path, tmp_path / "run", status=2)
    assert "pip install diffusers" in capsys.readouterr().err
