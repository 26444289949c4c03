"""An inference engine, written by hand, that runs every family on one rank or several.

A rank is a generator that yields at each collective, so it shares nothing else with its peers and
goes on from its own copies. It computes each value as a named stage through a hook, which is where
faults come in. Values are [batch, token, width] or [batch, token, head, size]. Kernels work in f32
and round their results.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from port_models import Checkpoint, Model
from torch import Tensor
from torch.nn import functional as F

Site = tuple[int | None, str]  # a layer, if any, and a stage
Kernel = Callable[..., Tensor]
Hook = Callable[["Rank", str, Kernel, dict[str, Any]], Tensor]
Program = Generator[Tensor, list[Tensor], Tensor]  # offers a tensor, and is sent every peer's

ACTIVATIONS: dict[str, Kernel] = {
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
}
VOCABULARY_TILE = 16


@dataclass(frozen=True)
class Plan:
    """How the engine runs a model. None of it changes what the model means."""

    shards: int = 1  # ranks that split the heads and the MLP; they share KV heads if too few
    pipeline: int = 1  # groups of such ranks, each with its own layers
    split_tokens: bool = False  # between the matrix products, a rank has only some of the tokens
    split_vocabulary: bool = False
    neighbours: bool = False  # rotary pairs are adjacent, and Q and K are ordered to suit
    late_bias: bool = False  # the MLP's first bias is added by a kernel of its own
    last_token_from: str = ""  # "logits", or the last layer's "mid"


def columns(
    x: Tensor, weight: Tensor, bias: Tensor | None, shard: int = 0, shards: int = 1
) -> Tensor:
    own_bias = None if bias is None else bias.chunk(shards)[shard].float()
    return F.linear(x.float(), weight.chunk(shards)[shard].float(), own_bias).to(x.dtype)


def heads(order: Tensor, **product: Any) -> Tensor:
    return columns(**product).unflatten(-1, (-1, len(order)))[..., order]


def share(
    x: Tensor, weight: Tensor, bias: Tensor | None, shard: int, shards: int, adds_bias: bool
) -> Tensor:
    return columns(x.flatten(2), weight.chunk(shards, -1)[shard], bias if adds_bias else None)


def total(terms: list[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


def scaled(x: Tensor, scale: float) -> Tensor:
    return x * scale


def residual(x: Tensor, branch: Tensor, scale: float) -> Tensor:
    return x + branch * scale


def norm(
    x: Tensor, weight: Tensor, bias: Tensor | None, order: Tensor, epsilon: float, centred: bool
) -> Tensor:
    y = x.float() - (x.float().mean(-1, keepdim=True) if centred else 0)
    y = y / (y.square().mean(-1, keepdim=True) + epsilon).sqrt() * weight[order]
    return (y if bias is None else y + bias).to(x.dtype)


def angles(positions: Tensor, turning: int, theta: float) -> Tensor:
    return torch.outer(positions.float(), theta ** -(torch.arange(0, turning, 2) / turning))


def rotary(x: Tensor, positions: Tensor, turning: int, theta: float, neighbours: bool) -> Tensor:
    pairs = torch.arange(turning)
    real, imaginary = pairs.view(-1, 2).T if neighbours else pairs.view(2, -1)
    y = x.float().clone()
    turn = torch.exp(1j * angles(positions, turning, theta))[:, None]
    z = torch.complex(y[..., real], y[..., imaginary]) * turn
    y[..., real], y[..., imaginary] = z.real, z.imag
    return y.to(x.dtype)


def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, ahead: int, behind: int) -> Tensor:
    """A token sees itself, `ahead` tokens after it and `behind` tokens before it."""
    groups = q.float().unflatten(2, (k.shape[2], -1))
    scores = torch.einsum("btkgd,bskd->bkgts", groups, k.float()) * scale
    visible = torch.ones(scores.shape[-2:], dtype=torch.bool).tril(ahead).triu(-behind)
    chances = scores.where(visible, -torch.inf).softmax(-1).to(v.dtype).float()
    return torch.einsum("bkgts,bskd->btkgd", chances, v.float()).flatten(2, 3).to(v.dtype)


def activate(up: Tensor, gate: Tensor | None, kind: str) -> Tensor:
    act = ACTIVATIONS[kind]
    return (act(up.float()) if gate is None else act(gate.float()) * up).to(up.dtype)


def route(router: Tensor, renormalised: bool) -> Tensor:
    """Each expert's weight for each token, which is 0 for all but two."""
    best, chosen = router.softmax(-1).topk(2)
    best = best / best.sum(-1, keepdim=True) if renormalised else best
    return torch.zeros_like(router).scatter(-1, chosen, best)


def experts(
    x: Tensor, routes: Tensor, gate_up: Tensor, down: Tensor, shard: int, shards: int
) -> Tensor:
    results = []
    for first, second in zip(gate_up, down, strict=True):
        gate, up = (columns(x, half, None, shard, shards) for half in first.chunk(2))
        results.append(share(activate(up, gate, "silu"), second, None, shard, shards, False))
    return torch.einsum("ebtw,bte->btw", torch.stack(results), routes)


@dataclass
class Rank:
    model: Model
    weights: Checkpoint
    plan: Plan
    number: int
    hook: Hook
    layer: int | None = None
    trace: dict[Site, Tensor] = field(default_factory=dict)  # in the order of execution

    def __post_init__(self) -> None:
        self.recipe = self.model.recipe
        self.group, self.shard = divmod(self.number, self.plan.shards)
        every_layer = torch.arange(self.model.layers)
        self.layers: list[int] = every_layer.tensor_split(self.plan.pipeline)[self.group].tolist()
        self.split: dict[str, Any] = {"shard": self.shard, "shards": self.plan.shards}
        self.turning = int(self.model.head_size * self.recipe.rotary)
        self.scale = self.recipe.attention_scale or self.model.head_size**-0.5
        self.last_token_from = "" if self.recipe.encoder else self.plan.last_token_from

    def step(self, stage: str, kernel: Kernel, **arguments: Any) -> Tensor:
        self.trace[self.layer, stage] = self.hook(self, stage, kernel, arguments)
        return self.trace[self.layer, stage]

    def note(self, stage: str, x: Tensor) -> Tensor:
        return self.step(stage, lambda x: x, x=x)

    def has(self, name: str) -> bool:
        return name in self.recipe.paths or (self.layer, f"{name}.weight") in self.weights

    def affine(self, name: str) -> dict[str, Any]:
        return {
            kind: self.weights.get((self.layer, f"{name}.{kind}")) for kind in ("weight", "bias")
        }

    def norm(self, stage: str, x: Tensor, order: Tensor | None = None) -> Tensor:
        order = torch.arange(x.shape[-1]) if order is None else order
        kind = {"epsilon": self.recipe.epsilon, "centred": self.recipe.centred}
        return self.step(stage, norm, x=x, order=order, **self.affine(stage), **kind)

    def add(self, stage: str, x: Tensor, branch: Tensor) -> Tensor:
        return self.step(stage, residual, x=x, branch=branch, scale=self.recipe.branch_scale)

    def own_tokens(self, x: Tensor) -> Tensor:
        return x.tensor_split(self.plan.shards, 1)[self.shard] if self.plan.split_tokens else x

    def all_tokens(self, x: Tensor) -> Program:
        return torch.cat((yield x), 1) if self.plan.split_tokens else x

    def reduce(self, stage: str, own: Tensor) -> Program:
        shares = yield own
        return self.step(stage, total, terms=[self.own_tokens(x) for x in shares])

    def project_back(self, stage: str, x: Tensor) -> Program:
        product = self.affine(stage) | self.split | {"adds_bias": self.shard == 0}
        return (yield from self.reduce(stage, self.step(f"{stage}_share", share, x=x, **product)))

    def attend(self, x: Tensor) -> Program:
        x = yield from self.all_tokens(x)
        length, plain = x.shape[1], torch.arange(self.model.head_size)
        order = plain.clone()
        if self.plan.neighbours and self.turning:
            order[: self.turning] = plain[: self.turning].view(2, -1).T.flatten()
        kv_shards = min(self.plan.shards, self.model.kv_heads)
        kv_split = {"shard": self.shard * kv_shards // self.plan.shards, "shards": kv_shards}
        q = self.step("q", heads, x=x, order=order, **self.affine("q"), **self.split)
        k = self.step("k", heads, x=x, order=order, **self.affine("k"), **kv_split)
        v = self.step("v", heads, x=x, order=plain, **self.affine("v"), **kv_split)
        if self.has("q_norm"):
            q, k = self.norm("q_norm", q, order), self.norm("k_norm", k, order)
        if self.turning:
            turn = partial(
                self.step,
                kernel=rotary,
                positions=torch.arange(length),
                turning=self.turning,
                theta=self.recipe.theta,
                neighbours=self.plan.neighbours,
            )
            q, k = turn("q_rope", x=q), turn("k_rope", x=k)
        reach = {
            "ahead": length if self.recipe.encoder else 0,
            "behind": (self.recipe.window or length) - 1,
        }
        mixed = self.step("attention", attention, q=q, k=k, v=v, scale=self.scale, **reach)
        return (yield from self.project_back("out", mixed))

    def mix_experts(self, x: Tensor) -> Program:
        router = self.step("router", columns, x=x, **self.affine("router"))
        routes = self.step("routes", route, router=router, renormalised=True)
        stacks = {n: self.weights[self.layer, f"experts.{n}_proj"] for n in ("gate_up", "down")}
        own = self.step("down_share", experts, x=x, routes=routes, **stacks, **self.split)
        return (yield from self.reduce("down", own))

    def feed_forward(self, x: Tensor) -> Program:
        x = yield from self.all_tokens(x)
        if self.recipe.experts:
            return (yield from self.mix_experts(x))
        project: Kernel = partial(self.step, kernel=columns, x=x, **self.split)
        gate = project("gate", **self.affine("gate")) if self.has("gate") else None
        weight, bias = self.affine("up").values()
        if self.plan.late_bias and bias is not None:
            product = project("up_product", weight=weight, bias=None)
            up = self.step("up", total, terms=[product, bias.chunk(self.plan.shards)[self.shard]])
        else:
            up = project("up", weight=weight, bias=bias)
        act = self.step("act", activate, up=up, gate=gate, kind=self.recipe.activation)
        return (yield from self.project_back("down", act))

    def encoder_layer(self, x: Tensor) -> Program:
        x = self.norm("norm1", self.add("mid", x, (yield from self.attend(x))))
        return self.norm("norm2", self.add("end", x, (yield from self.feed_forward(x))))

    def decoder_layer(self, x: Tensor) -> Program:
        out = yield from self.attend(self.norm("norm1", x))
        if self.last_token_from == "mid" and self.layer == self.model.layers - 1:
            x, out = x[:, -1:], out[:, -1:]
        if self.recipe.parallel:
            return self.add("end", x, out + (yield from self.feed_forward(self.norm("norm2", x))))
        x = self.add("mid", x, out)
        return self.add("end", x, (yield from self.feed_forward(self.norm("norm2", x))))

    def embed(self, tokens: Tensor) -> Tensor:
        x = self.weights[None, "embedding.weight"][tokens]
        if self.has("segment"):
            x = x + self.weights[None, "segment.weight"][0]
        if self.has("position"):
            x = x + self.weights[None, "position.weight"][: tokens.shape[1]]
        x = self.step("embedding", scaled, x=self.own_tokens(x), scale=self.recipe.embedding_scale)
        return self.norm("embedding_norm", x) if self.has("embedding_norm") else x

    def unembed(self, x: Tensor) -> Program:
        if self.has("transform"):
            x = activate(columns(x, **self.affine("transform")), None, self.recipe.activation)
        x = yield from self.all_tokens(self.norm("final", x))
        head = self.affine("head")
        if self.plan.split_vocabulary:
            spare = -self.model.vocabulary % (VOCABULARY_TILE * self.plan.shards)
            head = self.split | {
                kind: w if w is None else torch.cat([w, w.new_zeros(spare, *w.shape[1:])])
                for kind, w in head.items()
            }
        x = columns(x[:, -1:] if self.last_token_from else x, **head)
        return self.step("logits", scaled, x=x, scale=self.recipe.logit_scale)

    def run(self, x: Tensor) -> Program:
        """`x` is the tokens, or what the group before handed on."""
        self.note("positions", torch.arange(self.model.length).expand(self.model.batch, -1))
        x = self.note("received", x) if self.group else self.embed(x)
        run_layer = self.encoder_layer if self.recipe.encoder else self.decoder_layer
        for layer in self.layers:
            self.layer = layer
            x = yield from run_layer(self.note("start", x))
        self.layer = None
        return (yield from self.unembed(x)) if self.group == self.plan.pipeline - 1 else x


def in_lockstep(programs: list[Program]) -> list[Tensor]:
    offers: Any = None
    results: list[Tensor] = []
    while not results:
        received, offers = offers, []
        for program in programs:
            try:
                offers.append(program.send(received))
            except StopIteration as end:
                results.append(end.value)
    return results


def faithfully(rank: Rank, stage: str, kernel: Kernel, arguments: dict[str, Any]) -> Tensor:
    return kernel(**arguments)


def run(
    model: Model, weights: Checkpoint, tokens: Tensor, plan: Plan, hook: Hook = faithfully
) -> list[Rank]:
    ranks = [Rank(model, weights, plan, n, hook) for n in range(plan.shards * plan.pipeline)]
    handed = [tokens] * plan.shards
    for group in range(plan.pipeline):
        handed = in_lockstep(
            [rank.run(handed[rank.shard]) for rank in ranks if rank.group == group]
        )
    return ranks
