"""What is run: one pass, or the steps of greedy decoding.

Each task calls the model with flat tensors in and out, so that any program can load its export.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicLayer, DynamicSlidingWindowLayer

from irlens.errors import CaptureError
from irlens.pipeline.inputs import Batch, Tensors, placed
from irlens.tensors import tensors_in

TOKEN_AXIS = 2  # of a cache: batch, head, token, feature

Outputs = Sequence[Any]


def with_positions(model: Any, inputs: Tensors) -> Tensors:
    """Padding on the left takes up no positions."""
    if "position_ids" not in inspect.signature(model.forward).parameters:
        return inputs
    return inputs | {"position_ids": (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)}


class OnePass:
    """A graph of fixed shapes, with no cache. A language model's first output is its logits."""

    def __init__(self, model: Any, inputs: Tensors) -> None:
        self.generates = model.can_generate()
        self.first_inputs = with_positions(model, inputs) if self.generates else inputs

    def call(self, forward: Callable[..., Any], inputs: Tensors) -> Outputs:
        options = {"use_cache": False} if self.generates else {}
        return tuple(tensor for _, tensor in tensors_in("", forward(**inputs, **options)))

    def example(self) -> tuple[Tensors, Any]:
        """Inputs to export with, and which of their sizes may vary."""
        return self.first_inputs, None

    def next_inputs(self, inputs: Tensors, outputs: Outputs) -> Tensors:
        return inputs

    def carry(self, output_names: Sequence[str]) -> dict[str, Any] | None:
        """What a step takes over from the one before it, for `irlens check`."""
        return None


class GivenLayer(DynamicLayer):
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
    """The keys or the values of one layer."""

    name: str
    sample: Any
    keep: int | None  # how many entries a sliding window needs

    def zeros(self, entries: int) -> Any:
        batch, heads, _, features = self.sample.shape
        return self.sample.new_zeros(batch, heads, entries, features)

    def kept(self, cache: Any) -> Any:
        dropped = 0 if self.keep is None else max(cache.shape[TOKEN_AXIS] - self.keep, 0)
        return cache[:, :, dropped:].contiguous()


def find_slots(model: Any, input_ids: Any) -> list[Slot]:
    cache = getattr(model(input_ids=input_ids[:, -1:], use_cache=True), "past_key_values", None)
    layers = getattr(cache, "layers", ())
    if not layers or {type(layer) for layer in layers} - {DynamicLayer, DynamicSlidingWindowLayer}:
        raise CaptureError(
            f"{type(model).__name__} has no plain cache of keys and values; leave out --num-steps"
        )
    return [
        Slot(f"past_{kind}_{i}", sample, layer.sliding_window - 1 if layer.is_sliding else None)
        for i, layer in enumerate(layers)
        for kind, sample in (("key", layer.keys), ("value", layer.values))
    ]


def next_tokens(outputs: Outputs) -> Any:
    return outputs[0][:, -1].argmax(dim=-1)


class Decoding:
    """One graph for every step. It gives the logits, and then each slot with its new entries."""

    def __init__(self, model: Any, inputs: Tensors) -> None:
        self.slots = find_slots(model, inputs["input_ids"])
        tokens = with_positions(model, {k: inputs[k] for k in ("input_ids", "attention_mask")})
        self.first_inputs = tokens | {slot.name: slot.zeros(0) for slot in self.slots}

    def call(self, forward: Callable[..., Any], inputs: Tensors) -> Outputs:
        rest = dict(inputs)
        seen = rest["attention_mask"].shape[1] - rest["input_ids"].shape[1]
        layers = [
            GivenLayer(rest.pop(keys.name), rest.pop(values.name), seen, keys.keep is not None)
            for keys, values in zip(self.slots[::2], self.slots[1::2], strict=True)
        ]
        logits = forward(**rest, past_key_values=Cache(layers=layers), use_cache=True).logits
        return logits, *(part for layer in layers for part in (layer.keys, layer.values))

    def example(self) -> tuple[Tensors, Any]:
        # Export would take a size of 0 or 1 as fixed, and sizes that agree as bound to agree.
        new, in_window, seen = 2, 3, 4
        inputs, sizes = {}, {}
        slots = {slot.name: slot for slot in self.slots}
        for name, tensor in self.first_inputs.items():
            if slot := slots.get(name):
                inputs[name] = slot.zeros(seen if slot.keep is None else in_window)
            else:
                length = seen + new if name == "attention_mask" else new
                inputs[name] = tensor.new_ones(len(tensor), length)
            sizes[name] = {TOKEN_AXIS if slot else 1: torch.export.Dim.DYNAMIC}
        return inputs, sizes

    def next_inputs(self, inputs: Tensors, outputs: Outputs) -> Tensors:
        following = {
            "input_ids": next_tokens(outputs)[:, None],
            "attention_mask": torch.nn.functional.pad(inputs["attention_mask"], (0, 1), value=1),
        }
        if "position_ids" in inputs:
            following["position_ids"] = inputs["position_ids"][:, -1:] + 1
        caches = zip(self.slots, outputs[1:], strict=True)
        return following | {slot.name: slot.kept(cache) for slot, cache in caches}

    def carry(self, output_names: Sequence[str]) -> dict[str, Any] | None:
        caches = [
            {"input": slot.name, "output": output, "axis": TOKEN_AXIS, "keep": slot.keep}
            for slot, output in zip(self.slots, output_names[-len(self.slots) :], strict=True)
        ]
        positions = "position_ids" if "position_ids" in self.first_inputs else None
        return {"caches": caches, "positions": positions}


Task = OnePass | Decoding


def make_task(model: Any, batch: Batch, steps: int) -> Task:
    kind = Decoding if steps > 1 else OnePass
    return kind(model, placed(batch.inputs, model))
