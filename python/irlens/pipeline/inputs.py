"""A model's first inputs, from prompts, images or sounds."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
import transformers

from irlens.errors import CaptureError, require, warn
from irlens.pipeline.audio import noise, read_wav
from irlens.pipeline.denoisers import denoiser_inputs, is_denoiser
from irlens.pipeline.loading import explained

DEFAULT_PROMPT = "The lighthouse keeper rowed eleven miles to post a letter, and when he came back"
DEFAULT_QUESTION = "What is in this picture?"
AUDIO_INPUTS = ("input_features", "input_values")
CALL_IT_YOURSELF = "call it yourself inside `with irlens.capture(model, folder):`"
RANDOM_TOKENS = 16
DEFAULT_IMAGE_SIZE = 224

Tensors = dict[str, Any]
Row = TypeVar("Row")


@dataclass
class Batch:
    inputs: Tensors
    prompts: Sequence[str] = ()  # of the first rows; the others repeat them
    tokenizer: Any = None


def filled(rows: Sequence[Row], batch_size: int | None) -> list[Row]:
    if batch_size and batch_size < len(rows):
        raise CaptureError(f"--batch-size {batch_size} has no room for {len(rows)} rows; raise it")
    return [rows[i % len(rows)] for i in range(batch_size or len(rows))]


def find_tokenizer(name: str) -> Any:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception:
        return None
    # Without files, transformers makes up one that knows no words.
    return tokenizer if tokenizer.get_vocab().keys() - set(tokenizer.all_special_tokens) else None


def random_tokens(model: Any, batch_size: int | None) -> Batch:
    vocabulary = model.config.get_text_config().vocab_size
    row = torch.randint(vocabulary, (RANDOM_TOKENS,), generator=torch.Generator().manual_seed(0))
    ids = row.repeat(batch_size or 1, 1)
    return Batch({"input_ids": ids, "attention_mask": torch.ones_like(ids)}, [str(row.tolist())])


def padding_side(model: Any) -> str:
    """A prompt that is continued must end in the last column."""
    return "left" if model.can_generate() and not model.config.is_encoder_decoder else "right"


def text_batch(name: str, model: Any, prompts: Sequence[str], batch_size: int | None) -> Batch:
    tokenizer = find_tokenizer(name)
    if tokenizer is None:
        problem = f"{name} has no tokenizer that can be loaded"
        advice = "save one beside the model with tokenizer.save_pretrained"
        if prompts:
            raise CaptureError(f"{problem}; {advice}, or leave out --prompt for random tokens")
        warn(f"{problem}, so the prompt is {RANDOM_TOKENS} random tokens; for text, {advice}")
        return random_tokens(model, batch_size)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
    prompts = prompts or [DEFAULT_PROMPT]
    options = {"padding": True, "padding_side": padding_side(model), "return_attention_mask": True}
    encoded = tokenizer(filled(prompts, batch_size), return_tensors="pt", **options)
    if not encoded["attention_mask"].any(dim=1).all():
        raise CaptureError("a --prompt has no tokens; give it some text")
    taken = inspect.signature(model.forward).parameters
    return Batch({key: ids for key, ids in encoded.items() if key in taken}, prompts, tokenizer)


def random_pixels(config: Any) -> Any:
    size = getattr(config, "image_size", DEFAULT_IMAGE_SIZE)
    sides = (size, size) if isinstance(size, int) else size
    shape = (1, getattr(config, "num_channels", 3), *sides)
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def read_image(path: Path) -> Any:
    pillow = require("PIL.Image", "pipeline")
    with explained(f"{path} cannot be read", "give --image a PNG or a JPEG"):
        return pillow.open(path).convert("RGB")


def image_batch(name: str, model: Any, paths: Sequence[Path], batch_size: int | None) -> Batch:
    if not paths:
        pixels = random_pixels(getattr(model.config, "encoder", model.config))
        return Batch({"pixel_values": pixels.repeat(batch_size or 1, 1, 1, 1)}, ["random pixels"])
    images = filled([read_image(path) for path in paths], batch_size)
    advice = "save one beside the model, or leave out --image for random pixels"
    with explained(f"{name} has no image processor that works", advice):
        # Under its short name it demands torchvision, which it can do without.
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        return Batch(dict(processor(images, return_tensors="pt")), list(map(str, paths)))


def with_place_for_image(processor: Any, prompt: str) -> str:
    token = getattr(processor, "image_token", "")
    if token and token in prompt:
        return prompt
    if not processor.chat_template:
        return f"{token}{prompt}"
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
    return str(processor.apply_chat_template([turn], add_generation_prompt=True))


def image_and_text_batch(name: str, model: Any, arguments: argparse.Namespace) -> Batch:
    """A row has one image and one prompt. One of either may serve all rows."""
    prompts, paths = arguments.prompt or [DEFAULT_QUESTION], arguments.image
    rows = max(len(prompts), len(paths))
    if {len(prompts), len(paths)} - {1, rows}:
        raise CaptureError("give as many of --image as of --prompt, or one of either")
    prompts = filled(prompts, rows)
    images = filled(filled([read_image(path) for path in paths], rows), arguments.batch_size)
    with explained(f"{name} has no processor that works", "save one beside the model"):
        processor = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
        processor.tokenizer.padding_side = padding_side(model)
        texts = [with_place_for_image(processor, text) for text in filled(prompts, len(images))]
        start = processor.tokenizer.bos_token  # which a chat template may have written already
        encoded = processor(
            images=[[image] for image in images],
            text=texts,
            padding=True,
            add_special_tokens=not (start and all(text.startswith(start) for text in texts)),
            return_tensors="pt",
        )
    return Batch(dict(encoded), prompts, processor.tokenizer)


def audio_batch(name: str, paths: Sequence[Path], batch_size: int | None) -> Batch:
    with explained(f"{name} has no feature extractor that works", "save one beside the model"):
        extractor = transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
        rate = extractor.sampling_rate
        sounds = filled([read_wav(path, rate) for path in paths] or [noise(rate)], batch_size)
        # One that has a window pads to it, and its model takes no other length.
        padding = "max_length" if hasattr(extractor, "n_samples") else "longest"
        encoded = extractor(sounds, sampling_rate=rate, padding=padding, return_tensors="pt")
    return Batch(dict(encoded), list(map(str, paths)) or ["noise"])


def decoder_start(model: Any, rows: int) -> Tensors:
    """The first token of an encoder's decoder. Heads that do not decode make their own."""
    if not model.config.is_encoder_decoder:
        return {}
    if not model.can_generate() and model.base_model is not model:
        return {}
    if "decoder_input_ids" not in inspect.signature(model.forward).parameters:
        return {}
    configs = getattr(model, "generation_config", None), model.config.get_text_config()
    names = "decoder_start_token_id", "bos_token_id", "pad_token_id"
    tokens = (getattr(config, name, None) for name in names for config in configs)
    ids = torch.full((rows, 1), next((token for token in tokens if token is not None), 0))
    return {"decoder_input_ids": ids, "decoder_attention_mask": torch.ones_like(ids)}


def refuse_idle_flags(model: Any, arguments: argparse.Namespace) -> None:
    takes_images = "pixel_values" in inspect.signature(model.forward).parameters
    main, generates = model.main_input_name, model.can_generate()
    for flag, is_idle, lack in (
        ("--prompt", arguments.prompt and main != "input_ids", "takes no text"),
        ("--image", arguments.image and not takes_images, "takes no images"),
        ("--audio", arguments.audio and main not in AUDIO_INPUTS, "is not run on sound"),
        ("--num-steps", (arguments.num_steps or 1) > 1 and not generates, "does not decode"),
        ("--logits", arguments.logits and not generates, "does not decode"),
    ):
        if is_idle:
            raise CaptureError(f"{arguments.pipeline} {lack}; leave out {flag}")


def make_batch(model: Any, arguments: argparse.Namespace) -> Batch:
    name, size, main = arguments.pipeline, arguments.batch_size, model.main_input_name
    if is_denoiser(model):
        with explained(f"{name}: its inputs cannot be made up", CALL_IT_YOURSELF):
            return Batch(denoiser_inputs(model, size or 1))
    if main in AUDIO_INPUTS:
        batch = audio_batch(name, arguments.audio or (), size)
    elif main == "pixel_values":
        batch = image_batch(name, model, arguments.image or (), size)
    elif main != "input_ids":
        raise CaptureError(f"{name} takes '{main}', not text, images or sound; {CALL_IT_YOURSELF}")
    elif arguments.image:
        batch = image_and_text_batch(name, model, arguments)
    else:
        batch = text_batch(name, model, arguments.prompt or (), size)
    if main != "input_ids" and model.can_generate():
        batch.tokenizer = find_tokenizer(name)
    batch.inputs |= decoder_start(model, len(batch.inputs[main]))
    return batch


def placed(inputs: Tensors, model: Any) -> Tensors:
    return {
        name: tensor.to(model.device, model.dtype if tensor.is_floating_point() else None)
        for name, tensor in inputs.items()
    }
