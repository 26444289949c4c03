"""A Llama written by hand in NumPy, with one mistake.

Usage: numpy_llama.py CHECKPOINT CAPTURE [--fixed]
"""

import json
import sys
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from safetensors.numpy import load_file

import irlens

Array: TypeAlias = np.ndarray[Any, Any]
checkpoint, capture = Path(sys.argv[1]), sys.argv[2]
config = json.loads((checkpoint / "config.json").read_text())
weights = load_file(checkpoint / "model.safetensors")
heads, kv_heads, size = (
    config[name] for name in ("num_attention_heads", "num_key_value_heads", "head_dim")
)


def keep(name: str, x: Array) -> Array:
    irlens.save(name, x, capture)
    return x


def project(x: Array, *names: str) -> Array:
    return x @ np.concatenate([weights[f"{name}.weight"] for name in names]).T


def norm(x: Array, name: str) -> Array:
    squares = np.mean(x * x, -1, keepdims=True) + config["rms_norm_eps"]
    return x / np.sqrt(squares) * weights[f"{name}.weight"]


def rotate(x: Array) -> Array:
    frequencies = config["rope_parameters"]["rope_theta"] ** -(np.arange(0, size, 2) / size)
    angles = np.outer(np.arange(x.shape[1]), frequencies).astype(x.dtype)
    a, b = np.split(x, 2, -1)
    cos, sin = np.cos(angles), np.sin(angles)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def share(x: Array) -> Array:
    """Gives each query its key or value."""
    if "--fixed" in sys.argv:
        return np.repeat(x, heads // kv_heads, 0)
    return np.tile(x, (heads // kv_heads, 1, 1))


def attend(qkv: Array) -> Array:
    by_head = qkv.reshape(len(qkv), -1, size).transpose(1, 0, 2)
    q, k, v = np.split(by_head, [heads, heads + kv_heads])
    scores = rotate(q) @ share(rotate(k)).transpose(0, 2, 1) / size**0.5
    chances = np.tril(np.exp(scores - scores.max(-1, keepdims=True)))
    return chances / chances.sum(-1, keepdims=True) @ share(v)


def run_layer(x: Array, n: int) -> Array:
    at = f"model.layers.{n}"
    h = norm(x, f"{at}.input_layernorm")
    qkv = keep(f"qkv.{n}", project(h, *(f"{at}.self_attn.{each}_proj" for each in "qkv")))
    mixed = keep(f"heads.{n}", attend(qkv)).transpose(1, 0, 2).reshape(len(x), -1)
    x = x + project(mixed, f"{at}.self_attn.o_proj")
    h = norm(x, f"{at}.post_attention_layernorm")
    both = keep(f"gate_up.{n}", project(h, f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj"))
    gate, up = np.split(both, 2, -1)
    return keep(f"hidden.{n}", x + project(gate / (1 + np.exp(-gate)) * up, f"{at}.mlp.down_proj"))


ids = keep("input_ids", np.array([[17, 4, 250, 93, 8, 311, 42, 77, 5, 160, 23]]))
x = weights["model.embed_tokens.weight"][ids[0]]
for n in range(config["num_hidden_layers"]):
    x = run_layer(x, n)
logits = keep("logits", project(norm(x[-1:], "model.norm"), "lm_head"))
keep("next_token", logits.argmax(-1))
