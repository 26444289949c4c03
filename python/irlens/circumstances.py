"""What an eager capture records of its run, so that `check` does not blame a kernel for it: a
checksum of each weight, and where training mode made a difference."""

from __future__ import annotations

import contextlib
import itertools
import json
from typing import Any

WEIGHTS, DRAWS, BATCH_NORMS = "irlens.weights", "irlens.draws", "irlens.batch_norms"


def checksum_of(weight: Any) -> int:
    """The sum of its elements' bits, which is the same in any layout. It wraps at their width, as
    widening them would take ten times as long."""
    import torch

    word = torch.int32 if weight.element_size() == 4 else torch.int16
    return int(weight.detach().view(word).sum(dtype=word)) % 256 ** int(weight.element_size())


class WeightWatch:
    """It reads a weight again only once PyTorch has counted a write to it, or it has moved."""

    def __init__(self) -> None:
        self.known: dict[str, tuple[object, list[Any]]] = {}

    def checksums(self, model: Any) -> str:
        import torch

        names = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
        earlier, self.known = self.known, {}
        for path, weight in itertools.chain(
            model.named_parameters(remove_duplicate=False),
            model.named_buffers(remove_duplicate=False),
        ):
            is_plain = type(weight) in (torch.Tensor, torch.nn.Parameter) and not weight.is_nested
            if not is_plain or weight.dtype not in names or weight.is_meta:
                continue
            # One that is sparse, or that a transform has wrapped, has no elements to point at.
            with contextlib.suppress(RuntimeError):
                state = weight.data_ptr(), weight.is_inference() or weight._version, weight.dtype
                if path in earlier and earlier[path][0] == state:
                    self.known[path] = earlier[path]
                else:
                    entry = [names[weight.dtype], weight.numel(), checksum_of(weight)]
                    self.known[path] = state, entry
        entries = {path: entry for path, (_, entry) in self.known.items()}
        return json.dumps(entries, separators=(",", ":"))


class TrainingWatch:
    """Of one call. Training mode alone proves nothing, as a model without dropout is often left in
    it. Nor does a draw alone, as some models make one that they use only in training."""

    def __init__(self, model: Any, device: Any) -> None:
        self.device = device
        self.is_training = any(module.training for module in model.modules())
        self.state = self.generators_state()
        self.keys: dict[str, list[str]] = {DRAWS: [], BATCH_NORMS: []}

    def generators_state(self) -> bytes:
        import torch

        if not self.is_training:
            return b""
        on_gpu = torch.device(self.device).type == "cuda"
        state = torch.cuda.get_rng_state(self.device) if on_gpu else torch.get_rng_state()
        return bytes(state.numpy())

    def note(self, key: str, module: Any) -> dict[str, str]:
        """The metadata that changes now that the module has given this key."""
        before, self.state = self.state, self.generators_state()
        happened = {
            DRAWS: before != self.state,
            BATCH_NORMS: module.training and module._buffers.get("running_mean") is not None,
        }
        changed = [name for name in happened if happened[name]]
        for name in changed:
            self.keys[name].append(key)
        return {name: json.dumps(self.keys[name]) for name in changed}
