"""The models, each with an input."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import stimuli
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from recorders import Tensors
from safetensors.torch import load_file

Example = tuple[torch.nn.Module, Tensors]


@dataclass
class Published:
    """An ONNX file as its publisher exported it."""

    repository: str
    file: str
    inputs: Callable[[], Tensors]


def tokens(repository: str, text: str | list[str], **options: Any) -> Tensors:
    tokenizer = hf.AutoTokenizer.from_pretrained(repository)
    return dict(tokenizer(text, return_tensors="pt", **options))


def padded_batch(repository: str) -> Tensors:
    return tokens(repository, stimuli.SENTENCES, padding=True, return_token_type_ids=True)


def prose(repository: str, length: int) -> Tensors:
    return tokens(repository, stimuli.prose(), truncation=True, max_length=length)


def encoder(repository: str, dtype: torch.dtype) -> Example:
    torch.manual_seed(0)  # A checkpoint may lack the pooler, and each form must draw the same one.
    return hf.AutoModel.from_pretrained(repository, dtype=dtype), padded_batch(repository)


def decoder(repository: str, length: int, dtype: torch.dtype) -> Example:
    model = hf.AutoModelForCausalLM.from_pretrained(repository, dtype=dtype, use_cache=False)
    return model, prose(repository, length)


def classifier(repository: str, dtype: torch.dtype) -> Example:
    model = hf.AutoModelForImageClassification.from_pretrained(repository, dtype=dtype)
    return model, {"pixel_values": stimuli.picture(224, 224).to(dtype)}


def t5(repository: str, dtype: torch.dtype) -> Example:
    # Its fused attention does not export to ONNX.
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(
        repository, dtype=dtype, use_cache=False, attn_implementation="eager"
    )
    inputs = tokens(repository, f"translate English to German: {stimuli.SENTENCES[0]}")
    answer = tokens(repository, "<pad> Der Leuchtturmwärter, der seit März mit niemandem")
    return model, inputs | {"decoder_input_ids": answer["input_ids"]}


def whisper(dtype: torch.dtype) -> Example:
    repository = "openai/whisper-tiny"
    model = hf.AutoModelForSpeechSeq2Seq.from_pretrained(repository, dtype=dtype, use_cache=False)
    listen = hf.AutoFeatureExtractor.from_pretrained(repository)
    heard = listen(stimuli.speech(), sampling_rate=stimuli.SAMPLE_RATE, return_tensors="pt")
    return model, {
        "input_features": heard["input_features"].to(dtype),
        "decoder_input_ids": tokens(repository, stimuli.SENTENCES[1])["input_ids"],
    }


def without_timm(name: str) -> str:
    """A weight of timm's ResNet, under its name in transformers' own."""
    if "backbone" not in name:
        return name
    name = re.sub(r"model\.conv1\.", "model.embedder.embedder.convolution.", name)
    name = re.sub(r"model\.bn1\.", "model.embedder.embedder.normalization.", name)
    name = re.sub(r"layer(\d)", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers", name)
    name = re.sub(r"conv(\d)", lambda m: f"layer.{int(m[1]) - 1}.convolution", name)
    name = re.sub(r"bn(\d)", lambda m: f"layer.{int(m[1]) - 1}.normalization", name)
    name = name.replace("downsample.0", "shortcut.convolution")
    return name.replace("downsample.1", "shortcut.normalization")


def detr(dtype: torch.dtype) -> Example:
    repository = "facebook/detr-resnet-50"
    config = hf.DetrConfig(backbone_config=hf.ResNetConfig(out_features=["stage4"]), num_labels=91)
    stored = load_file(hf_hub_download(repository, "model.safetensors"))
    weights = {without_timm(name): weight for name, weight in stored.items()}
    model, loading = hf.DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=weights, dtype=dtype, output_loading_info=True
    )
    assert not loading["missing_keys"], loading["missing_keys"]
    # Padded on the right, as in a batch with a wider picture.
    pixels = torch.nn.functional.pad(stimuli.picture(224, 256), (0, 64)).to(dtype)
    mask = (torch.arange(320) < 256).repeat(1, 224, 1).long()
    return model, {"pixel_values": pixels, "pixel_mask": mask}


def wav2vec2(dtype: torch.dtype) -> Example:
    model = hf.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h", dtype=dtype)
    sound = torch.from_numpy(stimuli.speech())[None]
    return model, {"input_values": ((sound - sound.mean()) / sound.std()).to(dtype)}


def dinov2(dtype: torch.dtype) -> Example:
    model = hf.AutoModel.from_pretrained("facebook/dinov2-small", dtype=dtype)
    return model, {"pixel_values": stimuli.picture(224, 224).to(dtype)}


def untrained(config: Callable[..., Any], dtype: torch.dtype, **options: Any) -> Example:
    torch.manual_seed(0)
    sizes = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 128, "head_dim": 16}
    counts = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    settings = config(**sizes, **counts, **options, use_cache=False)
    model = hf.AutoModelForCausalLM.from_config(settings, dtype=dtype)
    return model, {"input_ids": torch.tensor([list(stimuli.SENTENCES[1].encode())])}


def gemma3(dtype: torch.dtype) -> Example:
    layers = ["sliding_attention", "full_attention"]
    return untrained(hf.Gemma3TextConfig, dtype, layer_types=layers, sliding_window=16)


def mixtral(dtype: torch.dtype) -> Example:
    # The default, a grouped product, exports neither in bf16 nor to ONNX.
    return untrained(
        hf.MixtralConfig, dtype, num_local_experts=4, experts_implementation="batched_mm"
    )


def published_minilm(file: str) -> Published:
    repository = "Xenova/all-MiniLM-L6-v2"
    return Published(repository, f"onnx/{file}", lambda: padded_batch(repository))


def piper() -> Published:
    repository, file = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

    def inputs() -> Tensors:
        voice = json.loads(Path(hf_hub_download(repository, f"{file}.json")).read_bytes())
        spelt = "_".join(f"^{stimuli.PHONEMES}$")
        ids = [number for phoneme in spelt for number in voice["phoneme_id_map"][phoneme]]
        scales = [voice["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
        return {
            "input": torch.tensor([ids]),
            "input_lengths": torch.tensor([len(ids)]),
            "scales": torch.tensor(scales),
        }

    return Published(repository, file, inputs)


MODELS: dict[str, Callable[[torch.dtype], Example] | Published] = {
    "minilm-published": published_minilm("model.onnx"),
    "minilm-quantised": published_minilm("model_quantized.onnx"),
    "piper": piper(),
    "gemma-3": gemma3,
    "mixtral": mixtral,
    "minilm": lambda dtype: encoder("sentence-transformers/all-MiniLM-L6-v2", dtype),
    "t5-small": lambda dtype: t5("google-t5/t5-small", dtype),
    "resnet-50": lambda dtype: classifier("microsoft/resnet-50", dtype),
    "whisper-tiny": whisper,
    "bert": lambda dtype: encoder("google-bert/bert-base-uncased", dtype),
    "vit": lambda dtype: classifier("google/vit-base-patch16-224", dtype),
    "detr": detr,
    "smollm2": lambda dtype: decoder("HuggingFaceTB/SmolLM2-135M-Instruct", 64, dtype),
    "gpt-2": lambda dtype: decoder("openai-community/gpt2", 1024, dtype),
}

# No term of a budget was found or tried on these. One that comes to teach something moves up.
UNSEEN: dict[str, Callable[[torch.dtype], Example]] = {
    "distilgpt2": lambda dtype: decoder("distilbert/distilgpt2", 256, dtype),
    "flan-t5-small": lambda dtype: t5("google/flan-t5-small", dtype),
    "roberta": lambda dtype: encoder("FacebookAI/roberta-base", dtype),
    "dinov2-small": dinov2,
    "wav2vec2": wav2vec2,
}
ZOO = MODELS | UNSEEN
