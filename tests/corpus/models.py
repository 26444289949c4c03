"""Small models of real architectures, with seeded weights shaped like trained ones."""

from __future__ import annotations

from collections.abc import Callable

import torch
import transformers as hf

VOCAB = 500
DECODER = {
    "vocab_size": VOCAB,
    "hidden_size": 192,
    "intermediate_size": 520,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "use_cache": False,
}
ENCODER = {
    "hidden_size": 192,
    "intermediate_size": 520,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
}

Zoo = dict[str, tuple[Callable[[], torch.nn.Module], str]]
ZOO: Zoo = {
    "llama": (lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**DECODER)), "input_ids"),
    "gpt2": (
        lambda: hf.GPT2LMHeadModel(
            hf.GPT2Config(
                vocab_size=VOCAB,
                n_embd=192,
                n_layer=2,
                n_head=6,
                n_positions=64,
                use_cache=False,
                bos_token_id=0,
                eos_token_id=0,
            )
        ),
        "input_ids",
    ),
    "bert": (lambda: hf.BertModel(hf.BertConfig(vocab_size=VOCAB, **ENCODER)), "input_ids"),
    "resnet": (
        lambda: hf.ResNetModel(
            hf.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[2, 2])
        ),
        "pixel_values",
    ),
}


class FirstOutput(torch.nn.Module):
    """One tensor in, one tensor out, so that every exporter takes it."""

    def __init__(self, model: torch.nn.Module, keyword: str) -> None:
        super().__init__()
        self.model, self.keyword = model, keyword

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(**{self.keyword: x})[0]


def roughen(model: torch.nn.Module) -> None:
    """Default initialisation is too tame: give it real gains, biases and outlier channels."""
    for name, p in model.named_parameters():
        if p.dim() == 1 and name.endswith("bias"):
            p.normal_(0, 0.2)
            if name.endswith(("c_fc.bias", "intermediate.dense.bias")):
                p[torch.randint(len(p), (2,))] = 12
        elif p.dim() == 1:
            p.normal_(1, 0.2)
            p[torch.randint(len(p), (2,))] *= 5
        elif "embed" in name or name.endswith(("wte.weight", "wpe.weight")):
            p.normal_(0, 0.06)
        else:
            gain = 2.5 if name.endswith(("q_proj.weight", "query.weight")) else 1
            p.normal_(0, gain * p[0].numel() ** -0.5)
    for name, b in model.named_buffers():
        if name.endswith("running_mean"):
            b.normal_(0, 0.3)
        elif name.endswith("running_var"):
            b.uniform_(0.5, 2)


@torch.no_grad()
def build(
    zoo: Zoo, name: str, dtype: torch.dtype, seed: int
) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.manual_seed(seed)
    make, keyword = zoo[name]
    model = FirstOutput(make(), keyword).eval()
    roughen(model)
    if keyword == "input_ids":
        x = torch.randint(VOCAB, (1, 41))
    else:
        x = torch.randn(1, 3, 64, 64).to(dtype)
    return model.to(dtype).requires_grad_(False), x
