"""What engines write down: which of a rank's values, under what names and in what layout."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from port_engine import Plan, Rank, Site, angles
from safetensors.torch import save_file
from torch import Tensor

Arrange = Callable[[Rank, list[Tensor]], Tensor]


def joined(rank: Rank, parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, 2)


def by_kv_head(rank: Rank, parts: list[Tensor]) -> Tensor:
    return torch.cat([x.unflatten(2, (parts[-1].shape[2], -1)) for x in parts], 3).flatten(2, 3)


def backwards(rank: Rank, parts: list[Tensor]) -> Tensor:
    return torch.cat(parts[::-1], 2)


def alternating(rank: Rank, parts: list[Tensor]) -> Tensor:
    return torch.stack(parts, -1).flatten(-2)


def prescaled(rank: Rank, parts: list[Tensor]) -> Tensor:
    return parts[0] * rank.scale


def coarse(rank: Rank, parts: list[Tensor]) -> Tensor:
    return parts[0].to(torch.float8_e4m3fn).to(parts[0].dtype)


def block_table(rank: Rank, parts: list[Tensor]) -> Tensor:
    return torch.randperm(64, dtype=torch.int32)[: 4 * rank.model.batch].view(-1, 4)


def rotary_table(rank: Rank, parts: list[Tensor]) -> Tensor:
    table = angles(torch.arange(64), rank.turning or rank.model.head_size, rank.recipe.theta)
    return torch.cat([table.cos(), table.sin()], -1)


def sampler_chances(rank: Rank, parts: list[Tensor]) -> Tensor:
    return (parts[0][:, -1].float() / 0.7).softmax(-1)


def sampled(rank: Rank, parts: list[Tensor]) -> Tensor:
    return parts[0][:, -1].argmax(-1)


@dataclass(frozen=True)
class Key:
    """It is written when its last stage is, from those of its stages that the family has."""

    name: str
    stages: str
    arrange: Arrange = joined
    axes: str | None = None  # in place of the style's; "" leaves the tensor as it is
    own: bool = False  # the engine's own, which is no value of the graph


def keys(**stages: str) -> list[Key]:
    return [Key(name, stage) for name, stage in stages.items()]


def named_alike(stages: str) -> list[Key]:
    return [Key(stage, stage) for stage in stages.split()]


@dataclass(frozen=True)
class Style:
    pattern: (
        str  # of a key in a layer: from its `name`, the rank's `layer` and its `place` in order
    )
    keys: list[Key]
    axes: str  # batch, token, head and the rest, as in "bt h d", where letters side by side merge
    plan: Plan = Plan()
    tiles: dict[str, int] = field(default_factory=dict)  # pads "t", "h" or the "v"ocabulary
    rubbish: bool = False  # in the padding, and not zeros
    ordered: bool = True  # or else a folder of .npy files

    def stages(self, own: bool = False) -> set[str]:
        return {stage for key in self.keys if key.own == own for stage in key.stages.split()}

    def entries(self, rank: Rank) -> Iterator[tuple[str, Key, list[Site]]]:
        """Each key of the rank's capture, in order, with its full name and what it is made of."""
        due = [
            (layer, key)
            for layer, stage in rank.trace
            for key in self.keys
            if key.stages.split()[-1] == stage
        ]
        for place, (layer, key) in enumerate(due):
            name = key.name
            if layer is not None:
                name = self.pattern.format(name=name, layer=layer - rank.layers[0], place=place)
            sites = [(layer, stage) for stage in key.stages.split()]
            yield name, key, [site for site in sites if site in rank.trace]

    def pad(self, x: Tensor, axis: int, letter: str) -> Tensor:
        shape = list(x.shape)
        shape[axis] = -shape[axis] % self.tiles.get(letter, 1)
        return torch.cat(
            [x, (torch.randn(shape) if self.rubbish else torch.zeros(shape)).to(x)], axis
        )

    def lay_out(self, x: Tensor, key: Key) -> Tensor:
        axes = self.axes if key.axes is None else key.axes
        if not axes:
            return x
        x = self.pad(x, 1, "t") if x.shape[1] > 1 else x
        x = self.pad(x, 2, "v" if key.stages == "logits" else "h" if x.ndim == 4 else "")
        letters = "bthd" if x.ndim == 4 else "btd"
        groups = (axes if x.ndim == 4 else axes.replace("h", "")).split()
        shape = [torch.Size(x.shape[letters.index(a)] for a in group).numel() for group in groups]
        return x.permute([letters.index(a) for a in "".join(groups)]).reshape(shape)

    def write(self, rank: Rank, folder: Path) -> None:
        tensors = {}
        for name, key, sites in self.entries(rank):
            assert name not in tensors, name
            x = self.lay_out(key.arrange(rank, [rank.trace[site] for site in sites]), key)
            tensors[name] = x.clone(memory_format=torch.contiguous_format)
        folder.mkdir(parents=True, exist_ok=True)
        if self.ordered:
            save_file(tensors, folder / "000.safetensors", {"order": json.dumps(list(tensors))})
            return
        for name, x in tensors.items():  # NumPy has no bf16
            np.save(folder / f"{name}.npy", (x.float() if x.dtype == torch.bfloat16 else x).numpy())


ENDS = named_alike("embedding final logits")
APART = named_alike(
    "norm1 q k v q_norm k_norm q_rope k_rope attention out mid norm2 router gate up act down end"
)
TABLES = [
    Key("block_table", "positions", block_table, "", own=True),
    Key("cos_sin_cache", "positions", rotary_table, "", own=True),
]
SAMPLER = [
    Key("sampler.probs", "logits", sampler_chances, "", own=True),
    Key("sampler.token_ids", "logits", sampled, "", own=True),
]
# A layer hands on two addends, and their sum is never written.
SERVING = [
    *keys(embed_tokens="embedding", norm="final", logits_processor="logits"),
    Key("input_layernorm", "norm1"),
    Key("self_attn.qkv_proj", "q k v"),
    Key("self_attn.rotary_emb.0", "q_rope"),
    Key("self_attn.rotary_emb.1", "k_rope"),
    Key("self_attn.attn", "attention"),
    Key("self_attn.o_proj", "out"),
    Key("post_attention_layernorm", "norm2"),
    Key("mlp.gate_up_proj", "gate up"),
    Key("mlp.act_fn", "act"),
    Key("mlp.down_proj", "down"),
    *[Key("output.0", "down"), Key("output.1", "mid")],
    *TABLES,
]
GROUPED = [
    *keys(word_embeddings="embedding", final_layernorm="final", output_layer="logits"),
    *keys(pre_attn="norm1", core_attention="attention", linear_proj="out", attn_bda="mid"),
    *keys(pre_mlp="norm2", fc1_no_bias="up_product", glu="act", linear_fc2="down", mlp_bda="end"),
    Key("linear_qkv", "q k v", by_kv_head),
    Key("linear_fc1", "gate up", backwards),
]
STYLES = {
    "addends": Style(
        "model.layers.{layer}.{name}", SERVING + SAMPLER, "bt hd", Plan(last_token_from="logits")
    ),
    "grouped": Style(
        "decoder.{layer}.{name}",
        [*GROUPED, Key("query", "q_rope", prescaled, "t bh d", own=True), *TABLES],
        "t b hd",
        Plan(late_bias=True),
    ),
    "last-row": Style(
        "{name}-{layer}",
        [
            *keys(inp_embd="embedding", result_norm="final", result_output="logits"),
            *keys(attn_norm="norm1", Qlin="q", Klin="k", Qrot="q_rope", ffn_inp="mid"),
            *keys(ffn_norm="norm2", ffn_gate="gate", ffn_up="up", ffn_out="down", l_out="end"),
            Key("Kt", "k_rope", axes="b h d t"),
            Key("Vt", "v", axes="b hd t"),
            Key("kqv_out", "attention", axes="bt hd"),
            Key("ffn_norm_q8", "norm2", coarse, own=True),
        ],
        "bt h d",
        Plan(neighbours=True, last_token_from="mid"),
    ),
    "tiled": Style(
        "block{layer}.{name}",
        [
            *ENDS,
            *named_alike("norm1 q k v q_rope attention out mid norm2 act down end"),
            Key("k_cache", "k_rope", axes="b h d t"),
            Key("w13", "gate up", alternating),
        ],
        "b h t d",
        tiles={"t": 32, "h": 8, "v": 128},
    ),
    "arena": Style(
        "{name}.{layer}",
        [*ENDS, *APART, Key("v_fp8", "v", coarse, own=True), *SAMPLER],
        "b t h d",
        Plan(neighbours=True),
        tiles={"t": 16, "v": 64},
        rubbish=True,
    ),
    "npy": Style("l{layer}_{name}", ENDS + APART, "b t hd", ordered=False),
    "few": Style("h{layer}.{name}", keys(ctx="attention", y="end", scores="logits"), "bt hd"),
    "false-paths": Style(
        "model.layers.{layer}.{name}",
        [
            *keys(lm_head="logits", self_attn="attention", mlp="end", input_layernorm="start"),
            Key("model.norm", "final"),
            *[Key("self_attn.q_proj", "q_rope"), Key("self_attn.k_proj", "v")],
            *[Key("self_attn.v_proj", "k"), Key("post_attention_layernorm", "mid")],
            *[Key("mlp.up_proj", "gate"), Key("mlp.gate_proj", "up"), Key("mlp.act_fn", "act")],
        ],
        "b t hd",
    ),
    "false-nodes": Style(
        "{name}_{place}",
        [
            *keys(embedding="embedding", linear="logits"),
            *[Key("linear", stage) for stage in ("q", "k", "v", "out", "gate", "up", "down")],
            *[Key("mul", "norm1"), Key("mul", "norm2"), Key("add", "mid"), Key("add", "end")],
        ],
        "b t hd",
    ),
    "tp2-shares": Style(
        "layers.{layer}.{name}",
        ENDS + APART + named_alike("out_share down_share"),
        "bt h d",
        Plan(shards=2, neighbours=True),
    ),
    "tp4-addends": Style(
        "model.layers.{layer}.{name}",
        SERVING,
        "bt hd",
        Plan(shards=4, split_vocabulary=True, last_token_from="logits"),
    ),
    "tp4-unreduced": Style(
        "blk.{layer}.{name}",
        ENDS + named_alike("norm1 q k v attention out_share mid norm2 act down_share end"),
        "b h t d",
        Plan(shards=4),
    ),
    "sp2": Style(
        "decoder.{layer}.{name}",
        GROUPED,
        "t b hd",
        Plan(shards=2, split_tokens=True, split_vocabulary=True),
    ),
    "pp2": Style(
        "layers.{layer}.{name}",
        [*ENDS, *APART, Key("recv", "received")],
        "b t hd",
        Plan(pipeline=2),
    ),
    "tp2-pp2": Style(
        "stage.{layer}.{name}",
        [
            *ENDS,
            *named_alike("received norm1 attention out mid act down end"),
            Key("wqkv", "q k v"),
            *TABLES,
        ],
        "bt hd",
        Plan(shards=2, pipeline=2, last_token_from="logits"),
    ),
}
