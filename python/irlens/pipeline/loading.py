"""Loads a Hugging Face model, changed as the user asks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import transformers

from irlens.errors import CaptureError, first_line, warn
from irlens.pipeline.denoisers import DenoiserConfig, find_denoiser, load_denoiser

PER_LAYER_SETTINGS = ("layer_types", "mlp_layer_types")
DECODER_DEPTHS = ("decoder_layers", "num_decoder_layers")  # where the usual count is the encoder's


@contextlib.contextmanager
def explained(problem: str, advice: str) -> Iterator[None]:
    """transformers and PyTorch raise errors of every kind."""
    try:
        yield
    except CaptureError:
        raise
    except Exception as error:
        raise CaptureError(f"{problem} ({first_line(error)}); {advice}") from error


def override(config: Any, changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if not hasattr(config, key):
            raise CaptureError(f"--hf-config-overrides: {type(config).__name__} has no '{key}'")
        old = getattr(config, key)
        if isinstance(old, transformers.PreTrainedConfig) and isinstance(value, dict):
            override(old, value)
        else:
            with explained(f"--hf-config-overrides: '{key}' was refused", "give another value"):
                setattr(config, key, value)


def cut_layers(config: Any, count: int | None) -> None:
    layers = getattr(config, "num_hidden_layers", None)
    if count and not layers:
        raise CaptureError(f"{type(config).__name__} has no count of layers to cut; use all")
    if count and layers:
        if count > layers:
            raise CaptureError(f"--num-hidden-layers is {count}, but the model has only {layers}")
        config.num_hidden_layers = count
        for setting in DECODER_DEPTHS:
            if depth := vars(config).get(setting):
                setattr(config, setting, min(depth, count))
    # An override may have cut the count too.
    for setting in PER_LAYER_SETTINGS:
        if vars(config).get(setting):
            setattr(config, setting, getattr(config, setting)[: count or layers])


def load_config(name: str, overrides: Mapping[str, Any], layers: int | None) -> Any:
    advice = "give a name on the Hugging Face hub, or a folder that save_pretrained wrote"
    with explained(f"{name}: no model that transformers knows is there", advice):
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        except (OSError, ValueError):
            if denoiser := find_denoiser(name, overrides, layers):
                return denoiser
            raise
    override(config, overrides)
    cut_layers(config.get_text_config(), layers)
    if isinstance(getattr(config, "encoder", None), transformers.PreTrainedConfig):
        cut_layers(config.encoder, layers)
    return config


def class_of(config: Any) -> Any:
    """The one that the weights were saved from, so that its head is there too."""
    for name in config.architectures or ():
        if hasattr(transformers, name):
            return getattr(transformers, name)
    return transformers.AutoModel


def load_model(name: str, config: Any, encoding: str | None, device: Any) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    with explained(f"{name}: its weights cannot be loaded", "see that they fit its config"):
        if isinstance(config, DenoiserConfig):
            model, loading = load_denoiser(name, config, encoding)
        else:
            model, loading = class_of(config).from_pretrained(
                name, config=config, dtype=encoding or "auto", output_loading_info=True
            )
    if missing := sorted(loading["missing_keys"]):
        warn(f"{name} lacks {len(missing)} weights, such as {missing[0]}, so those are random")
    with explained(f"{name} cannot be moved to {device}", "try fewer layers"):
        return model.to(device).eval()
