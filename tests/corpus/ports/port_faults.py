"""Faults of the kinds that bug reports of ports describe, each a change to some stages' kernels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from port_engine import Hook, Kernel, Rank
from port_models import Model
from port_styles import Style
from torch import Tensor

Change = Callable[[Rank, Kernel, dict[str, Any]], Tensor]
Condition = Callable[[Model, Style], object]


def given(**wrong: Callable[[Any], Any]) -> Change:
    """Replaces those of the arguments that the kernel has. Each function sees them, and `rank`."""

    def change(rank: Rank, kernel: Kernel, arguments: dict[str, Any]) -> Tensor:
        call = SimpleNamespace(rank=rank, **arguments)
        return kernel(**arguments | {name: wrong[name](call) for name in wrong.keys() & arguments})

    return change


def then(spoil: Callable[[Tensor], Tensor]) -> Change:
    return lambda rank, kernel, arguments: spoil(kernel(**arguments).clone())


def zero_a_tile(y: Tensor) -> Tensor:
    y[-1, -4:, 16:32] = 0
    return y


def drop_the_tail(y: Tensor) -> Tensor:
    y[..., -6:] = 0
    return y


def overflow(y: Tensor) -> Tensor:
    """As if the largest elements had passed the range of a narrower type."""
    return y.where(y.abs() < 0.8 * y.abs().max(), y * torch.inf)


def next_layers(name: str) -> Callable[[Any], Tensor]:
    return lambda c: c.rank.weights[(c.rank.layer + 1) % c.rank.model.layers, name]


def always(model: Model, style: Style) -> bool:
    return True


def dense(model: Model, style: Style) -> bool:
    return not model.recipe.experts


def causal(model: Model, style: Style) -> bool:
    return not model.recipe.encoder


def turns(model: Model, style: Style) -> bool:
    return model.recipe.rotary > 0


def interleaves(model: Model, style: Style) -> bool:
    return turns(model, style) and style.plan.neighbours


def sharded(model: Model, style: Style) -> bool:
    return style.plan.shards > 1


def multiplies(model: Model, style: Style) -> bool:
    return model.family == "granite"


@dataclass(frozen=True)
class Fault:
    stages: str
    change: Change
    needs: Condition = always
    # Stages that could pass for another value of the graph, or for a choice of layout. What reads
    # them may then be blamed as fairly as they.
    plausible: str = ""
    also: str = ""  # healthy stages that could be taken for the odd ones
    ranks: str = "any"  # "one" or "all", if it is a fault of that many

    def hook(self, layer: int | None, shard: int | None) -> Hook:
        """Plants the fault in one layer and one shard. None is all of them."""

        def planted(rank: Rank, stage: str, kernel: Kernel, arguments: dict[str, Any]) -> Tensor:
            here = layer in (None, rank.layer) or rank.layer is None
            if stage in self.stages.split() and here and shard in (None, rank.shard):
                return self.change(rank, kernel, arguments)
            return kernel(**arguments)

        return planted


ROPE, KEYS = "q_rope k_rope", "k k_norm k_rope"
UNSCALED = given(scale=lambda c: 1)
NEXT_SHARD = given(shard=lambda c: (c.shard + 1) % c.shards)
FAULTS = {
    "scores-unscaled": Fault("attention", UNSCALED),
    "scores-scaled-twice": Fault("attention", given(scale=lambda c: c.scale**2)),
    "embedding-unscaled": Fault(
        "embedding",
        UNSCALED,
        lambda m, s: multiplies(m, s) and "embedding" in s.stages(),
        "embedding",
    ),
    "branch-unscaled": Fault("mid", UNSCALED, multiplies),
    "logits-unscaled": Fault("logits", UNSCALED, multiplies),
    "output-doubled": Fault("down", then(lambda y: 2 * y)),
    "bias-left-out": Fault("v", given(bias=lambda c: None), lambda m, s: m.recipe.biased, "v"),
    "bias-on-each-rank": Fault(
        "out_share",
        given(adds_bias=lambda c: True),
        lambda m, s: m.recipe.centred and sharded(m, s),
        ranks="all",
    ),
    "weight-transposed": Fault(
        "out_share",
        given(weight=lambda c: c.weight.T),
        lambda m, s: m.heads * m.head_size == m.width,
    ),
    "weight-of-another-layer": Fault("down_share", given(weight=next_layers("down.weight")), dense),
    "gain-of-another-layer": Fault("norm2", given(weight=next_layers("norm2.weight"))),
    "wrong-activation": Fault(
        "act", given(kind=lambda c: "gelu" if c.kind == "silu" else "silu"), dense
    ),
    "gate-for-up": Fault(
        "act",
        given(up=lambda c: c.gate, gate=lambda c: c.up),
        lambda m, s: dense(m, s) and m.recipe.activation == "silu",
        also="gate up",
    ),
    "routes-unnormalised": Fault(
        "routes", given(renormalised=lambda c: False), lambda m, s: not dense(m, s)
    ),
    "rotary-skipped": Fault(ROPE, given(positions=lambda c: 0 * c.positions), turns, ROPE),
    "rotary-offset": Fault("k_rope", given(positions=lambda c: c.positions + 1), turns),
    "rotary-share": Fault(
        ROPE,
        given(turning=lambda c: c.turning // 2 if c.rank.recipe.rotary == 1 else c.x.shape[-1]),
        turns,
    ),
    "only-q-interleaved": Fault(
        KEYS,
        given(order=lambda c: c.order.sort().values, neighbours=lambda c: False),
        interleaves,
        KEYS,
        "q q_norm q_rope",
    ),
    "k-unpermuted": Fault(
        "k k_norm", given(order=lambda c: c.order.sort().values), interleaves, "k k_norm"
    ),
    "mask-missing": Fault("attention", given(ahead=lambda c: c.q.shape[1]), causal),
    "mask-shifted": Fault("attention", given(ahead=lambda c: 1), causal),
    "mask-in-an-encoder": Fault(
        "attention", given(ahead=lambda c: 0), lambda m, s: m.recipe.encoder
    ),
    "window-ignored": Fault(
        "attention", given(behind=lambda c: c.q.shape[1]), lambda m, s: m.recipe.window
    ),
    "norm-without-gain": Fault(
        "norm1", given(weight=lambda c: torch.ones_like(c.weight)), plausible="norm1"
    ),
    "norm-of-the-other-kind": Fault("norm1", given(centred=lambda c: not c.centred), causal),
    "head-norm-without-gain": Fault(
        "k_norm",
        given(weight=lambda c: torch.ones_like(c.weight)),
        lambda m, s: m.family == "qwen3",
        "k_norm",
    ),
    "residual-after-norm": Fault(
        "mid",
        given(x=lambda c: c.rank.trace[c.rank.layer, "norm1"][:, -c.x.shape[1] :]),
        lambda m, s: causal(m, s) and not m.recipe.parallel,
    ),
    "heads-out-of-order": Fault(
        "attention", then(lambda y: y.flip(2)), lambda m, s: m.heads > s.plan.shards, "attention"
    ),
    "wrong-v-shard": Fault("v", NEXT_SHARD, sharded, "v", ranks="one"),
    "wrong-down-shard": Fault("down_share", NEXT_SHARD, sharded, ranks="one"),
    "no-all-reduce": Fault(
        "out", given(terms=lambda c: [c.terms[c.rank.shard]]), sharded, "out", ranks="all"
    ),
    "share-left-out": Fault("down", given(terms=lambda c: c.terms[:-1]), sharded),
    "zeroed-tile": Fault("up", then(zero_a_tile), dense),
    "dropped-tail": Fault("down_share", then(drop_the_tail)),
    "overflow-to-infinity": Fault("act", then(overflow), dense),
    "overflow-to-nan": Fault("attention", then(lambda y: y + 0 * overflow(y))),
}
