"""The originals: small Hugging Face models with random weights, and what a port reads from them.

A Recipe says what a family computes, and `checkpoint` gives its weights under one set of names,
with the projections apart and each as [out, in].
"""

from __future__ import annotations

from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from torch import Tensor

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
Checkpoint = dict[tuple[int | None, str], Tensor]  # by layer, and a name such as "q.weight"


@dataclass(frozen=True)
class Recipe:
    paths: dict[str, str]  # of the modules; "*" is the layer, and "q|k|v" is a fused one
    options: dict[str, Any] = field(default_factory=dict)  # for the configuration
    epsilon: float = 1e-6
    centred: bool = False  # LayerNorm, and not RMSNorm
    activation: str = "silu"
    biased: bool = False  # V has a bias
    rotary: float = 1  # the share of a head that turns
    theta: float = 10000
    window: int | None = None
    encoder: bool = False  # no mask, and the norms follow the residual sums
    parallel: bool = False  # attention and the MLP read the same residual
    experts: int = 0  # of which a token takes two
    attention_scale: float | None = None
    embedding_scale: float = 1
    branch_scale: float = 1
    logit_scale: float = 1


def paths(layer: str, inside: dict[str, str], **outside: str) -> dict[str, str]:
    return {name: f"{layer}.*.{path}" for name, path in inside.items()} | outside


def llama_like(inside: dict[str, str]) -> dict[str, str]:
    norms = {"norm1": "input_layernorm", "norm2": "post_attention_layernorm"}
    inside = norms | {"out": "self_attn.o_proj"} | inside
    return paths(
        "model.layers", inside, embedding="model.embed_tokens", final="model.norm", head="lm_head"
    )


QKV = {name: f"self_attn.{name}_proj" for name in "qkv"}
MLP = {name: f"mlp.{name}_proj" for name in ("gate", "up", "down")}
RECIPES = {
    "qwen2": Recipe(llama_like(QKV | MLP), biased=True, theta=1e6),
    "qwen3": Recipe(llama_like(QKV | MLP | {n: f"self_attn.{n}" for n in ("q_norm", "k_norm")})),
    "mistral": Recipe(llama_like(QKV | MLP), {"sliding_window": 6}, epsilon=1e-5, window=6),
    "granite": Recipe(
        llama_like(QKV | MLP),
        {
            "attention_multiplier": 0.15,
            "embedding_multiplier": 2.5,
            "residual_multiplier": 0.6,
            "logits_scaling": 4.0,
        },
        attention_scale=0.15,
        embedding_scale=2.5,
        branch_scale=0.6,
        logit_scale=0.25,
    ),
    "phi3": Recipe(
        llama_like(
            {"q|k|v": "self_attn.qkv_proj", "gate|up": "mlp.gate_up_proj", "down": MLP["down"]}
        ),
        epsilon=1e-5,
    ),
    "mixtral": Recipe(
        llama_like(QKV | {"router": "mlp.gate", "experts": "mlp.experts"}),
        {"num_local_experts": 4, "experts_implementation": "batched_mm"},
        epsilon=1e-5,
        experts=4,
    ),
    "gpt2": Recipe(
        paths(
            "transformer.h",
            {
                "norm1": "ln_1",
                "q|k|v": "attn.c_attn",
                "out": "attn.c_proj",
                "norm2": "ln_2",
                "up": "mlp.c_fc",
                "down": "mlp.c_proj",
            },
            embedding="transformer.wte",
            position="transformer.wpe",
            final="transformer.ln_f",
            head="lm_head",
        ),
        epsilon=1e-5,
        centred=True,
        activation="gelu_tanh",
        biased=True,
        rotary=0,
    ),
    "gpt_neox": Recipe(
        paths(
            "gpt_neox.layers",
            {
                "norm1": "input_layernorm",
                "q|k|v": "attention.query_key_value",
                "out": "attention.dense",
                "norm2": "post_attention_layernorm",
                "up": "mlp.dense_h_to_4h",
                "down": "mlp.dense_4h_to_h",
            },
            embedding="gpt_neox.embed_in",
            final="gpt_neox.final_layer_norm",
            head="lm_head",
        ),
        epsilon=1e-5,
        centred=True,
        activation="gelu",
        biased=True,
        rotary=0.5,
        parallel=True,
    ),
    "bert": Recipe(
        paths(
            "bert.encoder.layer",
            {
                "q": "attention.self.query",
                "k": "attention.self.key",
                "v": "attention.self.value",
                "out": "attention.output.dense",
                "norm1": "attention.output.LayerNorm",
                "up": "intermediate.dense",
                "down": "output.dense",
                "norm2": "output.LayerNorm",
            },
            embedding="bert.embeddings.word_embeddings",
            position="bert.embeddings.position_embeddings",
            segment="bert.embeddings.token_type_embeddings",
            embedding_norm="bert.embeddings.LayerNorm",
            transform="cls.predictions.transform.dense",
            final="cls.predictions.transform.LayerNorm",
            head="cls.predictions.decoder",
        ),
        epsilon=1e-12,
        centred=True,
        activation="gelu",
        biased=True,
        rotary=0,
        encoder=True,
    ),
}


@dataclass(frozen=True)
class Model:
    family: str
    dtype: str
    layers: int
    batch: int
    length: int
    heads: int
    kv_heads: int
    head_size: int
    width: int
    inner: int
    vocabulary: int
    format: str = "pt2"
    attention: str = "sdpa"

    @property
    def name(self) -> str:
        return f"{self.family}-{self.dtype}-{self.format}"

    @property
    def recipe(self) -> Recipe:
        return RECIPES[self.family]


MODELS = [
    Model("qwen2", "f32", 2, 1, 11, 8, 2, 12, 96, 208, 301, "onnx"),
    Model("qwen2", "bf16", 4, 1, 19, 12, 4, 8, 96, 256, 250),
    Model("qwen3", "f32", 3, 2, 8, 8, 2, 16, 80, 176, 333),
    Model("qwen3", "bf16", 6, 1, 13, 4, 2, 32, 64, 192, 200),
    Model("mistral", "bf16", 3, 1, 40, 8, 2, 16, 128, 224, 275),
    Model("mistral", "f16", 2, 2, 16, 4, 2, 16, 64, 160, 190, attention="eager"),
    Model("granite", "f32", 4, 1, 5, 4, 2, 24, 96, 144, 211, attention="eager"),
    Model("phi3", "bf16", 3, 2, 10, 8, 4, 12, 96, 192, 260),
    Model("mixtral", "f32", 2, 1, 14, 4, 2, 16, 64, 48, 180),
    Model("gpt2", "f32", 5, 1, 27, 4, 4, 20, 80, 320, 257),
    Model("gpt2", "f16", 2, 1, 9, 8, 8, 8, 64, 256, 257, "onnx"),
    Model("gpt_neox", "bf16", 4, 1, 22, 4, 4, 16, 64, 256, 304, attention="eager"),
    Model("gpt_neox", "f32", 2, 2, 7, 4, 4, 24, 96, 384, 240),
    Model("bert", "f32", 2, 2, 12, 4, 4, 16, 64, 256, 222, "onnx"),
    Model("bert", "bf16", 3, 1, 33, 8, 8, 12, 96, 192, 222),
]


def configuration(model: Model) -> Any:
    recipe = model.recipe
    options: dict[str, Any] = recipe.options | {
        "vocab_size": model.vocabulary,
        "hidden_size": model.width,
        "n_inner" if model.family == "gpt2" else "intermediate_size": model.inner,
        "num_hidden_layers": model.layers,
        "num_attention_heads": model.heads,
        "max_position_embeddings": 64,
        "use_cache": False,
    }
    options |= dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"))
    if not recipe.centred:
        options |= {"num_key_value_heads": model.kv_heads, "head_dim": model.head_size}
    if recipe.rotary:
        options["rope_parameters"] = {"rope_type": "default", "rope_theta": recipe.theta}
    if 0 < recipe.rotary < 1:
        options["rope_parameters"]["partial_rotary_factor"] = recipe.rotary
    return hf.AutoConfig.for_model(model.family, **options)


@cache
def original(model: Model, seed: int) -> tuple[Any, Tensor]:
    """The module and its tokens. No gain is 1, no bias or mean is 0, and attention is uneven."""
    kind = hf.AutoModelForMaskedLM if model.recipe.encoder else hf.AutoModelForCausalLM
    module = kind.from_config(
        configuration(model), dtype=DTYPES[model.dtype], attn_implementation=model.attention
    )
    module.eval().requires_grad_(False)
    torch.manual_seed(seed * len(MODELS) + MODELS.index(model))
    for part in module.modules():
        for name, weight in part.named_parameters(recurse=False):
            if isinstance(part, torch.nn.Embedding):
                weight.normal_(0.15, 0.5)
            elif weight.ndim == 1:
                weight.normal_(0 if name == "bias" else 1, 0.25)
            else:
                weight.normal_(0, weight.shape[0 if isinstance(part, hf.Conv1D) else -1] ** -0.5)
    return module, torch.randint(model.vocabulary, (model.batch, model.length))


def unfuse(model: Model, names: list[str], fused: Tensor) -> list[Tensor]:
    if len(names) < 3:
        return list(fused.chunk(len(names)))
    if model.family == "gpt_neox":  # each head's q, k and v lie together
        return [x.flatten(0, 1) for x in fused.unflatten(0, (model.heads, 3, -1)).unbind(1)]
    return list(
        fused.split([n * model.head_size for n in (model.heads, model.kv_heads, model.kv_heads)])
    )


@cache
def checkpoint(model: Model, seed: int) -> Checkpoint:
    module, weights = original(model, seed)[0], {}
    for fused, path in model.recipe.paths.items():
        names = fused.split("|")
        for layer in range(model.layers) if "*" in path else [None]:
            part = module.get_submodule(path.replace("*", str(layer)))
            for kind, weight in part.named_parameters():
                whole = weight.t() if isinstance(part, hf.Conv1D) else weight
                for name, piece in zip(names, unfuse(model, names, whole), strict=True):
                    weights[layer, f"{name}.{kind}"] = piece
    return weights


def export(model: Model, seed: int, path: Path) -> None:
    module, tokens = original(model, seed)
    program = torch.export.export(module, (tokens,))
    if model.format == "onnx":
        with redirect_stdout(None):  # its optimiser prints
            torch.onnx.export(
                program, f=path, output_names=["logits"], external_data=False, verbose=False
            )
    else:
        torch.export.save(program, path)
