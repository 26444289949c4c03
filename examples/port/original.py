"""Writes a small Llama with random weights to the folder `llama`, and its graph to model.pt2."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, logging

logging.disable_progress_bar()
torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=500,
    hidden_size=96,
    intermediate_size=256,
    num_hidden_layers=4,
    num_attention_heads=6,
    num_key_value_heads=2,
    initializer_range=0.1,
    use_cache=False,
)
model = LlamaForCausalLM(config).eval()
model.save_pretrained("llama")
ids = torch.zeros(1, 8, dtype=torch.int64)
any_length = [{1: torch.export.Dim.AUTO}]
torch.export.save(torch.export.export(model, (ids,), dynamic_shapes=any_length), "model.pt2")
