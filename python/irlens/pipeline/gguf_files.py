"""A Hugging Face model as a GGUF, and a GGUF's encoding in the Hugging Face model."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

import torch

from irlens.errors import CaptureError, require, warn
from irlens.pipeline.loading import explained

gguf = require("gguf", "llama-cpp")

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
# By transformers' name. Their weights need nothing but new names, and Llama's another order.
ARCHITECTURES = {"llama": "llama", "mistral": "llama", "qwen2": "qwen2", "qwen3": "qwen3"}
USE_ITS_CONVERTER = "convert it with llama.cpp's convert_hf_to_gguf.py, and pass that as --gguf"


def matrix_encoding(path: Path | None, model: Any) -> str:
    """That of most of the file's matrices, or without a file the model's own."""
    if not path:
        for name, dtype in DTYPES.items():
            if dtype == model.dtype:
                return name
        raise CaptureError(f"llama.cpp has no {model.dtype}; give --encoding f32, f16 or bf16")
    with explained(f"{path} cannot be read as a GGUF", "see that it is whole"):
        tensors = gguf.GGUFReader(path).tensors
        kinds = Counter(t.tensor_type.name.lower() for t in tensors if len(t.shape) > 1)
        ((kind, _),) = kinds.most_common(1)
    if quantised := sorted(kinds.keys() - DTYPES.keys()):
        warn(f"{path} has {quantised[0]} weights, whose error irlens check will report as findings")
    return kind if kind in DTYPES else "f32"


def round_matrices(model: Any, encoding: str) -> Any:
    """In f32, with the weights that a GGUF of that encoding has."""
    for weight in model.float().parameters():
        if weight.ndim > 1:
            weight.copy_(weight.to(DTYPES[encoding]))
    return model


def write_settings(writer: Any, config: Any, head: int) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_rope_dimension_count(head)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")  # it is given ids


def refuse_what_needs_more(config: Any, architecture: str | None) -> None:
    if not architecture:
        raise CaptureError(f"irlens converts no {config.model_type} model; {USE_ITS_CONVERTER}")
    scalings = ("default", "llama3", "linear") if architecture == "llama" else ("default",)
    for has_it, feature in (
        (config.rope_parameters["rope_type"] not in scalings, "this rotary scaling"),
        (config.hidden_act != "silu", f"the activation {config.hidden_act}"),
    ):
        if has_it:
            raise CaptureError(f"irlens does not convert {feature}; {USE_ITS_CONVERTER}")


def write_gguf(model: Any, encoding: str, path: Path) -> None:
    config = model.config
    architecture = ARCHITECTURES.get(config.model_type)
    refuse_what_needs_more(config, architecture)
    frequencies = model.model.rotary_emb.inv_freq
    head, writer = 2 * len(frequencies), gguf.GGUFWriter(path, architecture)
    write_settings(writer, config, head)
    if config.rope_parameters["rope_type"] != "default":
        plain = config.rope_parameters["rope_theta"] ** -(torch.arange(0, head, 2).double() / head)
        writer.add_tensor("rope_freqs.weight", (plain / frequencies).float().numpy())
    code = next(code for code, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(code, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if architecture == "llama" and name.split(".")[-2] in ("q_proj", "k_proj"):
            # It turns neighbours, where transformers turns one from each half of a head.
            weight = weight.unflatten(0, (-1, 2, head // 2)).transpose(1, 2).flatten(0, 2)
        kind = encoding if weight.ndim > 1 else "f32"
        writer.add_tensor(
            names.get_name(name, try_suffixes=(".weight", ".bias")),
            weight.detach().to(DTYPES[kind]).contiguous().view(torch.uint8).numpy(),
            raw_dtype=gguf.GGMLQuantizationType[kind.upper()],
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
