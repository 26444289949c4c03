"""Prepares SmolLM2 for serving, in the manner of TensorRT-LLM's AutoDeploy, and dumps each pass.

    python deploy.py dumps
    irlens diff dumps --numeric

The model stays on the meta device, so no weight is downloaded or allocated.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM

import irlens
from passes import PASSES, Job, shard

SMOLLM2 = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100_000.0,
    "tie_word_embeddings": True,
    "use_cache": False,
}
TINY = {"vocab_size": 128, "hidden_size": 72, "intermediate_size": 96, "num_hidden_layers": 3}


class Logits(LlamaForCausalLM):
    """The model as a function of tensors alone."""

    def forward(self, input_ids: Tensor, position_ids: Tensor) -> Tensor:
        tokens = torch.arange(input_ids.shape[1], device=input_ids.device)
        is_visible = (tokens <= tokens[:, None])[None, None]
        return self.lm_head(self.model(input_ids, is_visible, position_ids).last_hidden_state)


def export(config: LlamaConfig) -> Job:
    with torch.device("meta"):
        model = Logits(config).to(torch.bfloat16).eval()
    generator = torch.Generator().manual_seed(0)
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (2, 7), generator=generator),
        "position_ids": torch.arange(7).repeat(2, 1),
    }
    sizes = (torch.export.Dim.DYNAMIC, torch.export.Dim.DYNAMIC)
    examples = tuple(example.to("meta") for example in inputs.values())
    program = torch.export.export(model, examples, dynamic_shapes=(sizes, sizes))
    module = program.module(check_guards=False)
    module.graph.set_codegen(torch.fx.CodeGen())  # plain arguments, so that a pass can add some
    job = Job(module, inputs, config.num_key_value_heads, config.head_dim)
    for check in job.calls(torch.ops.aten._assert_tensor_metadata.default):
        module.graph.erase_node(check)
    return job


def deploy(whole: Job, folder: Path, ranks: int, fault: str | None, layer: int) -> None:
    """One process stands for all ranks. Under torchrun, each would dump its own graph."""

    def dump(job: Job, name: str) -> None:
        where = {"folder": folder, "rank": job.rank, "world_size": job.ranks}
        irlens.dump_graph(job.module, name, example_inputs=job.inputs, **where)

    jobs = [whole]
    dump(whole, "export")
    for run in PASSES:
        if run is shard:
            jobs = [whole.copy_for(rank, ranks) for rank in range(ranks)]
        for job in jobs:
            job.faulty_layer = layer if run.__name__ == fault else None
            run(job)
            job.module.graph.eliminate_dead_code()
            dump(job, run.__name__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="where the dumps go")
    parser.add_argument("--ranks", type=int, choices=(2, 3), default=3)
    parser.add_argument("--tiny", action="store_true", help="three narrow layers")
    parser.add_argument("--fault", choices=[run.__name__ for run in PASSES], help="a pass to break")
    parser.add_argument("--layer", type=int, default=1, help="the layer that it gets wrong")
    args = parser.parse_args()
    job = export(LlamaConfig(**SMOLLM2 | (TINY if args.tiny else {})))
    deploy(job, args.folder, args.ranks, args.fault, args.layer)


if __name__ == "__main__":
    main()
