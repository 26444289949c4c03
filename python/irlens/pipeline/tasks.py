"""What is run: one pass, or the steps of greedy decoding.

Each task calls the model with flat tensors in and out, so that any program can load its export.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from irlens.errors import CaptureError, warn
from irlens.pipeline.caches import TOKEN_AXIS, FlatCache
from irlens.pipeline.denoisers import as_arguments, is_denoiser
from irlens.pipeline.inputs import Batch, Tensors, placed
from irlens.tensors import tensors_in

TOKEN_INPUTS = ("input_ids", "attention_mask", "position_ids")

Outputs = Sequence[Any]


def with_positions(model: Any, inputs: Tensors) -> Tensors:
    """Padding on the left takes up no positions. A model may place its images' tokens itself."""
    places_images = "pixel_values" in inputs and hasattr(model.base_model, "get_rope_index")
    takes_positions = "position_ids" in inspect.signature(model.forward).parameters
    if model.config.is_encoder_decoder or places_images or not takes_positions:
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


class Denoising(OnePass):
    def call(self, forward: Callable[..., Any], inputs: Tensors) -> Outputs:
        return super().call(forward, as_arguments(inputs))


def next_tokens(outputs: Outputs) -> Any:
    return outputs[0][:, -1].argmax(dim=-1)


class Decoding:
    """One graph for every step. It gives the logits, and then each slot as the step leaves it.

    An encoder is part of that graph, and so runs in every step. Where the prefill is another
    computation than a step (a scan, or images put among the tokens), the prompt up to its last
    token runs beforehand, and the first step starts from the cache that it leaves.
    """

    def __init__(self, model: Any, inputs: Tensors) -> None:
        side = "decoder_" if model.config.is_encoder_decoder else ""
        self.ids, self.mask = f"{side}input_ids", f"{side}attention_mask"
        if side:
            last_token = inputs
        else:
            inputs = with_positions(model, inputs)
            last_token = {self.ids: inputs[self.ids][:, -1:]}
        self.cache = FlatCache(model, model(**last_token, use_cache=True))
        has_states = not all(slot.grows for slot in self.cache.slots)
        self.resumes = not side and (has_states or "pixel_values" in inputs)
        self.takes_prompt = not side and not self.resumes
        self.first_inputs = inputs if side else {k: inputs[k] for k in TOKEN_INPUTS if k in inputs}
        if self.resumes:
            self.resume(model, inputs)
        else:
            self.first_inputs |= {slot.name: slot.zeros(0) for slot in self.cache.slots}

    def resume(self, model: Any, inputs: Tensors) -> None:
        tokens = inputs[self.ids].shape
        if not inputs[self.mask][:, :-1].any(dim=1).all():
            raise CaptureError("for --num-steps, this model needs a --prompt of two tokens or more")
        warn(
            f"the prefill of {type(model).__name__} needs a graph of its own, so these steps start "
            "at the prompt's last token; to check the prefill, capture again without --num-steps"
        )
        prefix = {k: t[:, :-1] if t.shape == tokens else t for k, t in inputs.items()}
        self.cache = FlatCache(model, model(**prefix, use_cache=True))
        first = {k: t if k == self.mask else t[:, -1:] for k, t in self.first_inputs.items()}
        if not any(slot.grows for slot in self.cache.slots):
            del first[self.mask]  # nothing looks back at the tokens
        first |= {slot.name: slot.kept(slot.sample) for slot in self.cache.slots}
        self.first_inputs = {name: tensor.contiguous() for name, tensor in first.items()}

    def call(self, forward: Callable[..., Any], inputs: Tensors) -> Outputs:
        rest = dict(inputs)
        seen = rest.get(self.mask, rest[self.ids]).shape[1] - rest[self.ids].shape[1]
        slots = self.cache.slots
        layers = self.cache.filled_layers({slot.name: rest.pop(slot.name) for slot in slots}, seen)
        logits = forward(**rest, **self.cache.as_argument(layers), use_cache=True).logits
        return logits, *(slot.read(layers[slot.layer]) for slot in slots)

    def example(self) -> tuple[Tensors, Any]:
        # Export would take a size of 0 or 1 as fixed, and sizes that agree as bound to agree.
        new, in_window, seen = 2 if self.takes_prompt else 1, 3, 4
        inputs = dict(self.first_inputs)
        sizes: dict[str, Any] = dict.fromkeys(inputs)
        lengths = dict.fromkeys(TOKEN_INPUTS if self.takes_prompt else (), new)
        for name, length in (lengths | {self.mask: seen + new}).items():
            if name in inputs:
                inputs[name] = inputs[name].new_ones(len(inputs[name]), length)
                sizes[name] = {1: torch.export.Dim.DYNAMIC}
        for slot in self.cache.slots:
            if slot.grows:
                inputs[slot.name] = slot.zeros(seen if slot.keep is None else in_window)
                sizes[slot.name] = {TOKEN_AXIS: torch.export.Dim.DYNAMIC}
        return inputs, sizes

    def next_inputs(self, inputs: Tensors, outputs: Outputs) -> Tensors:
        following = inputs | {self.ids: next_tokens(outputs)[:, None]}
        if self.mask in inputs:
            following[self.mask] = torch.nn.functional.pad(inputs[self.mask], (0, 1), value=1)
        if "position_ids" in inputs:
            following["position_ids"] = inputs["position_ids"][:, -1:] + 1
        caches = zip(self.cache.slots, outputs[1:], strict=True)
        return following | {slot.name: slot.kept(cache) for slot, cache in caches}

    def carry(self, output_names: Sequence[str]) -> dict[str, Any] | None:
        slots = self.cache.slots
        caches = [
            {"input": slot.name, "output": output, "axis": slot.axis, "keep": slot.keep}
            for slot, output in zip(slots, output_names[-len(slots) :], strict=True)
        ]
        positions = "position_ids" if "position_ids" in self.first_inputs else None
        return {"caches": caches, "positions": positions}


Task = OnePass | Decoding


def make_task(model: Any, batch: Batch, steps: int) -> Task:
    kind = Decoding if steps > 1 else Denoising if is_denoiser(model) else OnePass
    return kind(model, placed(batch.inputs, model))
