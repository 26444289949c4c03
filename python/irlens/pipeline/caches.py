"""A model's cache as flat tensors with names, and back.

A slot is any tensor that a layer of the cache holds. Keys and values grow by an entry for each
token. Any other slot is a state of one size, such as that of a convolution or a recurrence.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from transformers import cache_utils as hf

from irlens.errors import CaptureError

TOKEN_AXIS = 2  # of keys and values: batch, head, token, feature
CHANNEL_AXIS = 1  # of a state
ARGUMENTS = ("past_key_values", "cache_params")  # what models call their cache
PLAIN_LAYERS = (hf.DynamicLayer, hf.DynamicSlidingWindowLayer)


class GivenLayer(hf.DynamicLayer):
    """The last entries of `seen`. Unlike a sliding layer, it never branches on a length."""

    def __init__(self, keys: Any, values: Any, seen: int, is_sliding: bool) -> None:
        super().__init__()
        self.keys, self.values, self.is_initialized = keys, values, True
        self.dropped = seen - keys.shape[TOKEN_AXIS]
        self.is_sliding = is_sliding

    def get_seq_length(self) -> int:
        return self.dropped + self.keys.shape[TOKEN_AXIS]

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.keys.shape[TOKEN_AXIS] + query_length, self.dropped


@dataclass
class Slot:
    layer: int
    attribute: str
    key: int | None  # where the attribute is a dict of several states
    sample: Any
    keep: int | None  # how many entries a sliding window needs

    @property
    def name(self) -> str:
        suffix = f"_{self.key}" if self.key else ""
        return f"past_{self.attribute.removesuffix('s')}_{self.layer}{suffix}"

    @property
    def grows(self) -> bool:
        return self.attribute in ("keys", "values")

    @property
    def axis(self) -> int:
        """Along which `irlens check` counts its entries."""
        return TOKEN_AXIS if self.grows else CHANNEL_AXIS

    def zeros(self, entries: int) -> Any:
        batch, heads, _, features = self.sample.shape
        return self.sample.new_zeros(batch, heads, entries, features)

    def kept(self, cache: Any) -> Any:
        if self.keep is not None:
            cache = cache[:, :, max(cache.shape[TOKEN_AXIS] - self.keep, 0) :]
        return cache.contiguous()

    def read(self, layer: Any) -> Any:
        held = getattr(layer, self.attribute)
        return held if self.key is None else held[self.key]

    def write(self, layer: Any, tensor: Any) -> None:
        # Models update a state in place, which must not reach the step's own input.
        tensor = tensor if self.grows else tensor.clone()
        if self.key is not None:
            tensor = getattr(layer, self.attribute) | {self.key: tensor}
        setattr(layer, self.attribute, tensor)


def slots_of(index: int, layer: Any) -> Iterator[Slot]:
    keep = layer.sliding_window - 1 if getattr(layer, "is_sliding", False) else None
    for attribute, held in vars(layer).items():
        for key, tensor in held.items() if isinstance(held, dict) else [(None, held)]:
            if isinstance(tensor, torch.Tensor) and tensor.dim():
                yield Slot(index, attribute, key, tensor, keep)


def can_flatten(layer: Any) -> bool:
    """A layer of another class might count its tokens in a number, which a graph would fix."""
    has_state = isinstance(layer, getattr(hf, "LinearAttentionLayer", ()))
    return type(layer) in PLAIN_LAYERS or (has_state and not hasattr(layer, "cumulative_length"))


class FlatCache:
    """Of the cache in a model's `output`. Cross-attention is left out, and computed each step."""

    def __init__(self, model: Any, output: Any) -> None:
        self.argument = next((name for name in ARGUMENTS if name in output), ARGUMENTS[0])
        cache = output.get(self.argument)
        self.crosses = isinstance(cache, hf.EncoderDecoderCache)
        self.layers = getattr(cache.self_attention_cache if self.crosses else cache, "layers", ())
        self.slots = [slot for i, layer in enumerate(self.layers) for slot in slots_of(i, layer)]
        if not self.slots or not all(map(can_flatten, self.layers)):
            raise CaptureError(
                f"{type(model).__name__} has no cache that can be carried; leave out --num-steps"
            )

    def filled_layers(self, tensors: dict[str, Any], seen: int) -> list[Any]:
        layers = [copy.copy(layer) for layer in self.layers]
        for slot in self.slots:
            slot.write(layers[slot.layer], tensors[slot.name])
        return [
            GivenLayer(layer.keys, layer.values, seen, layer.is_sliding)
            if type(layer) in PLAIN_LAYERS and layer.is_initialized
            else layer
            for layer in layers
        ]

    def as_argument(self, layers: list[Any]) -> dict[str, Any]:
        cache = hf.Cache(layers=layers)
        if self.crosses:
            cache = hf.EncoderDecoderCache(cache, hf.DynamicCache())
        return {self.argument: cache}
