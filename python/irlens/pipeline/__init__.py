"""`irlens capture --pipeline`: from the name of a Hugging Face model to its graph and a capture."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from irlens.errors import require

ENCODINGS = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "f64": "float64"}


def encoding(text: str) -> str:
    if text not in (*ENCODINGS, *ENCODINGS.values()):
        known = ", ".join(f"{short} or {full}" for short, full in ENCODINGS.items())
        raise argparse.ArgumentTypeError(f"'{text}' is not one of: {known}")
    return ENCODINGS.get(text, text)


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def count_or_all(text: str) -> int | None:
    return None if text == "all" else count(text)


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("""it takes a JSON object, such as '{"n_layer": 2}'""")
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a Hugging Face model, in place of MODEL").add_argument
    add("--pipeline", metavar="NAME", help="its name on the hub, or its folder")
    add("--encoding", type=encoding, metavar="DTYPE", help="f32, bf16, ...; by default its own")
    add("--num-hidden-layers", type=count_or_all, metavar="N|all", help="by default all")
    add("--hf-config-overrides", type=json_object, metavar="JSON", help="changes to its config")
    add("--prompt", action="append", metavar="TEXT", help="a row of the batch; may be repeated")
    add("--image", action="append", type=Path, metavar="FILE", help="likewise, a picture")
    add("--audio", action="append", type=Path, metavar="FILE", help="likewise, a WAV for speech")
    add("--batch-size", type=count, metavar="N", help="repeat the rows until there are N")
    add("--num-steps", type=count, metavar="N", help="the prefill, then N-1 steps of one token")
    add("--logits", type=Path, metavar="FILE", help="write golden logits, for compare --logits")
    add("--gguf", type=Path, metavar="FILE", help="for llama.cpp; by default we convert the model")
    add("--print", action="store_true", help="show each layer's inputs and outputs in brief")


def run(arguments: argparse.Namespace) -> None:
    require("torch", "pipeline")
    require("transformers", "pipeline")
    from irlens.pipeline.capturing import capture_pipeline

    capture_pipeline(arguments)
