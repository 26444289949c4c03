"""A model's first inputs, from prompts or images."""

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
from irlens.pipeline.loading import explained

DEFAULT_PROMPT = "The lighthouse keeper rowed eleven miles to post a letter, and when he came back"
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
    side = "left" if model.can_generate() else "right"
    options = {"padding": True, "padding_side": side, "return_attention_mask": True}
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
        return Batch({"pixel_values": random_pixels(model.config).repeat(batch_size or 1, 1, 1, 1)})
    images = filled([read_image(path) for path in paths], batch_size)
    advice = "save one beside the model, or leave out --image for random pixels"
    with explained(f"{name} has no image processor that works", advice):
        # Under its short name it demands torchvision, which it can do without.
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        return Batch(dict(processor(images, return_tensors="pt")))


def refuse_idle_flags(model: Any, arguments: argparse.Namespace) -> None:
    takes_text = model.main_input_name == "input_ids"
    generates = takes_text and model.can_generate()
    for flag, is_idle, lack in (
        ("--prompt", arguments.prompt and not takes_text, "takes no text"),
        ("--image", arguments.image and takes_text, "is run on text"),
        ("--num-steps", (arguments.num_steps or 1) > 1 and not generates, "does not decode"),
        ("--logits", arguments.logits and not generates, "does not decode"),
    ):
        if is_idle:
            raise CaptureError(f"{arguments.pipeline} {lack}; leave out {flag}")


def make_batch(model: Any, arguments: argparse.Namespace) -> Batch:
    if model.main_input_name == "input_ids":
        return text_batch(arguments.pipeline, model, arguments.prompt or (), arguments.batch_size)
    return image_batch(arguments.pipeline, model, arguments.image or (), arguments.batch_size)


def placed(inputs: Tensors, model: Any) -> Tensors:
    return {
        name: tensor.to(model.device, model.dtype if tensor.is_floating_point() else None)
        for name, tensor in inputs.items()
    }
