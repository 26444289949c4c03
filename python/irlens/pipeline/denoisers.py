"""The denoiser of a diffusers pipeline, and made-up inputs for one step of it.

Denoisers share the names of their parameters, so each input is shaped from the config when the
model takes one of that name. No text encoder is loaded: what it would give is seeded noise.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers

from irlens.errors import CaptureError, require

PARTS = ("unet", "transformer", "")  # where a pipeline keeps it, or the folder is the denoiser
TIMESTEP = 500  # half way through the usual schedule
TEXT_TOKENS = 16
DEFAULT_SIDE = 16  # of latents, where the config names no size
TEXT_WIDTHS = ("encoder_hid_dim", "caption_channels", "joint_attention_dim", "cross_attention_dim")
DEPTHS = ("num_layers", "num_single_layers")
ADDED_CONDITIONS = ("text_embeds", "time_ids")  # which a UNet takes as one dict
TIME_IDS = 6  # original size, crop and target size


class DenoiserConfig(transformers.PreTrainedConfig):
    """`settings` is the config of diffusers, and `part` the subfolder that it lies in."""

    def __init__(
        self, settings: Mapping[str, Any] | None = None, part: str = "", is_cut: bool = False
    ) -> None:
        super().__init__()
        self.settings, self.part, self.is_cut = dict(settings or {}), part, is_cut


def stored_settings(name: str, part: str) -> dict[str, Any]:
    try:
        path = transformers.utils.cached_file(name, "config.json", subfolder=part)
        return dict(json.loads(Path(path or "").read_text()))
    except (OSError, ValueError, TypeError):
        return {}


def find_denoiser(name: str, overrides: Mapping[str, Any], layers: int | None) -> Any:
    """Its config, or None if there is no denoiser by that name."""
    stored = ((part, stored_settings(name, part)) for part in PARTS)
    part, settings = next((pair for pair in stored if "_class_name" in pair[1]), ("", {}))
    if not settings:
        return None
    kind = settings["_class_name"]
    if unknown := sorted(overrides.keys() - settings.keys()):
        raise CaptureError(f"--hf-config-overrides: {kind} has no '{unknown[0]}'")
    settings |= overrides
    if layers:
        depths = {key: settings[key] for key in DEPTHS if isinstance(settings.get(key), int)}
        if not depths:
            raise CaptureError(f"{kind} has no count of layers to cut; use all")
        settings |= {key: min(depth, layers) for key, depth in depths.items()}
    return DenoiserConfig(settings=settings, part=part, is_cut=bool(layers))


def load_denoiser(name: str, config: DenoiserConfig, encoding: str | None) -> tuple[Any, Any]:
    """With what was missing from its weights, as transformers has it."""
    diffusers = require("diffusers", "diffusers")
    diffusers.logging.set_verbosity_error()
    diffusers.logging.disable_progress_bar()
    kind = getattr(diffusers, config.settings["_class_name"])
    parameters = list(inspect.signature(kind.forward).parameters)
    if "timestep" not in parameters:
        raise CaptureError(f"{name}: {kind.__name__} takes no timestep, so it is no denoiser")
    model, loading = kind.from_pretrained(
        name,
        subfolder=config.part or None,
        torch_dtype=getattr(torch, encoding or "float32"),
        low_cpu_mem_usage=False,  # or weights that are missing would stay on the meta device
        ignore_mismatched_sizes=config.is_cut,  # the last block may be built unlike the others
        output_loading_info=True,
        **{key: value for key, value in config.settings.items() if not key.startswith("_")},
    )
    loading["missing_keys"] += [key for key, *_ in loading["mismatched_keys"]]
    # What the rest of a capture asks of every model.
    model.can_generate, model.main_input_name = lambda: False, parameters[1]
    return model, loading


def is_denoiser(model: Any) -> bool:
    return not isinstance(model, transformers.PreTrainedModel)


def denoiser_inputs(model: Any, rows: int) -> dict[str, Any]:
    config, taken = model.config, inspect.signature(model.forward).parameters
    generator = torch.Generator().manual_seed(0)

    def noise(*shape: int) -> Any:
        return torch.randn(rows, *shape, generator=generator)

    size = config.get("sample_size") or DEFAULT_SIDE
    sides = (size, size) if isinstance(size, int) else size
    latents = noise(config["in_channels"], *sides)
    inputs = {model.main_input_name: latents, "timestep": torch.full((rows,), TIMESTEP)}
    if width := next(filter(None, map(config.get, TEXT_WIDTHS)), None):
        inputs["encoder_hidden_states"] = noise(TEXT_TOKENS, width)
    if width := config.get("pooled_projection_dim"):
        inputs["pooled_projections"] = noise(width)
    if config.get("num_class_embeds") or config.get("norm_type") == "ada_norm_zero":
        inputs["class_labels"] = torch.zeros(rows, dtype=torch.long)
    if config.get("guidance_embeds"):
        inputs["guidance"] = torch.ones(rows)
    if "img_ids" in taken:
        # The latents come as tokens with their places, and time is a fraction.
        inputs[model.main_input_name] = latents.flatten(2).transpose(1, 2).contiguous()
        places = torch.cartesian_prod(*(torch.arange(float(side)) for side in (1, *sides)))
        inputs |= {"img_ids": places, "txt_ids": torch.zeros(TEXT_TOKENS, len(sides) + 1)}
        inputs["timestep"] = torch.full((rows,), 0.5)
    inputs = {name: tensor for name, tensor in inputs.items() if name in taken}
    if config.get("addition_embed_type") == "text_time":
        times = TIME_IDS * config["addition_time_embed_dim"]
        inputs["text_embeds"] = noise(config["projection_class_embeddings_input_dim"] - times)
        inputs["time_ids"] = noise(TIME_IDS)
    return inputs


def as_arguments(inputs: dict[str, Any]) -> dict[str, Any]:
    added = {name: inputs[name] for name in ADDED_CONDITIONS if name in inputs}
    rest = {name: tensor for name, tensor in inputs.items() if name not in added}
    return rest | {"added_cond_kwargs": added} if added else rest
