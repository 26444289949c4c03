"""A small decoder, and an engine that serves it as vLLM does: the tokens of several requests are
the rows of one step, each has a cache of keys and values, and only last tokens get logits."""

from dataclasses import dataclass, field

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

VOCABULARY, HEADS, HEAD, LAYERS = 211, 4, 8, 2
WIDTH = HEADS * HEAD


def rotate(x, positions):
    """`x` is [..., heads, tokens, HEAD]."""
    angles = positions[..., None, :, None] * 100 ** -(torch.arange(HEAD // 2) / (HEAD // 2))
    a, b = x.chunk(2, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)


def by_heads(x):
    return x.unflatten(-1, (HEADS, HEAD)).transpose(-2, -3)


class Rotary(nn.Module):
    def forward(self, x, positions):
        return rotate(by_heads(x), positions)


class Attend(nn.Module):
    def forward(self, q, k, v, mask):
        mixed = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        return mixed.transpose(-2, -3).flatten(-2)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.rotate_q, self.rotate_k, self.attend = Rotary(), Rotary(), Attend()

    def forward(self, x, positions, mask):
        q, k = self.rotate_q(self.q(x), positions), self.rotate_k(self.k(x), positions)
        return x + self.out(self.attend(q, k, by_heads(self.v(x)), mask))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, input_ids, position_ids=None, attention_mask=None):
        x, places, mask = self.embed(input_ids), torch.arange(input_ids.shape[1]), None
        if attention_mask is not None:
            seen = (places[:, None] >= places) & attention_mask.bool()[:, None, None]
            mask = seen | (places[:, None] == places)
        for layer in self.layers:
            x = layer(x, places if position_ids is None else position_ids, mask)
        return self.head(x)


@dataclass
class Request:
    tokens: list
    done: int = 0
    caches: dict = field(default_factory=dict)


@dataclass
class Engine:
    """`fault` is one of those that `attend` and `step` name, and is only in decoding."""

    model: Decoder
    prompts: list
    fault: str = ""
    pad_to: int = 0
    choose: object = lambda logits: logits.argmax(-1)

    def __post_init__(self):
        self.requests = [Request(list(prompt)) for prompt in self.prompts]
        self.steps = []

    def attend(self, layer, request, q, k, v):
        past = request.caches.get(layer, (k[:, :0], v[:, :0]))
        decodes = request.done and q.shape[1] == 1 and layer == LAYERS - 1
        k, v = torch.cat([past[0], k], 1), torch.cat([past[1], v], 1)
        if not (decodes and self.fault == "stale cache"):
            request.caches[layer] = k, v
        if decodes and self.fault == "another's keys" and request is self.requests[1]:
            other = self.requests[0].caches[layer][0]
            k = torch.cat([other[:, :2], k[:, 2:]], 1)
        mask = torch.ones(q.shape[1], k.shape[1], dtype=bool).tril(k.shape[1] - q.shape[1])
        return Attend()(q, k, v, mask)

    @torch.no_grad()
    def step(self, *work):
        """Each of `work` is a request's number, or that and how many of its tokens to take."""
        work = [each if isinstance(each, tuple) else (each, 1000) for each in work]
        requests = [self.requests[number] for number, _ in work]
        ids = [r.tokens[r.done :][:most] for r, (_, most) in zip(requests, work, strict=True)]
        counts = [len(each) for each in ids]
        positions = [
            r.done + i + 20 * (self.fault == "position" and count == 1)
            for r, count in zip(requests, counts, strict=True)
            for i in range(count)
        ]
        padding = [0] * max(0, self.pad_to - len(positions))
        ids, positions = torch.tensor(sum(ids, []) + padding), torch.tensor(positions + padding)
        ends = torch.tensor(counts).cumsum(0)
        x = self.model.embed(ids)
        seen = {"tokens": ids, "positions": positions, "embedded": x}
        for n, layer in enumerate(self.model.layers):
            q, k, v = layer.q(x), layer.k(x), layer.v(x)
            turned = rotate(by_heads(q), positions), rotate(by_heads(k), positions)
            mixed = torch.zeros_like(x)
            for request, count, end in zip(requests, counts, ends, strict=True):
                own = (each[:, end - count : end] for each in (*turned, by_heads(v)))
                mixed[end - count : end] = self.attend(n, request, *own)
            x = x + layer.out(mixed)
            values = torch.cat([q, k, v], 1), *turned, mixed, x
            names = "qkv", "turned_q", "turned_k", "mixed", "result"
            seen |= {f"block.{n}.{name}": value for name, value in zip(names, values, strict=True)}
        seen["logits"] = self.model.head(x[ends - 1])
        seen["block_table"] = torch.arange(3 * 50).view(3, 50)
        chosen = self.choose(seen["logits"])
        for request, count, token in zip(requests, counts, chosen.tolist(), strict=True):
            request.done += count
            request.tokens += [token] * (request.done == len(request.tokens))
        starts = functional.pad(ends, (1, 0))
        self.steps.append(seen | {"query_start_loc": starts, "sampled_token_ids": chosen})
        return self

    def run(self, *schedule):
        for work in schedule:
            self.step(*work)
        return self

    def save(self, folder, without=("query_start_loc", "sampled_token_ids"), first=0):
        for number, seen in list(enumerate(self.steps))[first:]:
            (folder / str(number)).mkdir(parents=True)
            kept = {k: x.contiguous().clone() for k, x in seen.items() if k not in without}
            order = {"order": str(list(kept)).replace("'", '"')}
            save_file(kept, folder / str(number) / "000.safetensors", order)
        return folder
