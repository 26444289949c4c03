"""Runs a small model on two ranks over gloo in several ways, and captures each into the current
folder. `rankN.json` gets what that rank saw of its collectives, errors and warnings."""

import contextlib
import json
import multiprocessing
import sys
import warnings
from datetime import timedelta
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    PrepareModuleOutput,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)

import irlens

WIDTH, LAYERS = 32, 4
TOKENS = torch.tensor([[3, 14, 15, 9, 26, 5, 35, 8]])


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up, self.act = nn.Linear(WIDTH, 3 * WIDTH), nn.GELU()
        self.down = nn.Linear(3 * WIDTH, WIDTH, bias=False)

    def forward(self, x):
        return x + self.down(self.act(self.up(self.norm(x))))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(40, WIDTH)
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)))
        self.head = nn.Linear(WIDTH, 40)

    def forward(self, tokens):
        return self.head(self.layers(self.embed(tokens)))


class Stage(nn.Module):
    """Half of the layers, numbered from 0 on each rank."""

    def __init__(self, rank):
        super().__init__()
        model = Model()
        self.layers = nn.Sequential(*model.layers[rank * LAYERS // 2 :][: LAYERS // 2])
        self.embed, self.head = (None, model.head) if rank else (model.embed, None)

    def forward(self, tokens):
        if self.embed:
            return dist.send(self.layers(self.embed(tokens)).detach(), 1)
        x = torch.empty(*tokens.shape, WIDTH)
        dist.recv(x, 0)
        return self.head(self.layers(x))


def tensor_parallel(mesh):
    plan = {"layers.*.up": ColwiseParallel(), "layers.*.down": RowwiseParallel()}
    return parallelize_module(Model(), mesh, plan)


def sequence_parallel(mesh):
    """Modules return DTensors: shards of the tokens and of the features, and partial sums."""
    kept = {"use_local_output": False}
    plan = {
        "embed": RowwiseParallel(input_layouts=Replicate(), output_layouts=Shard(1), **kept),
        "layers.*.norm": SequenceParallel(),
        "layers.*.up": ColwiseParallel(**kept),
        "layers.*.down": RowwiseParallel(output_layouts=Partial(), **kept),
        "layers": PrepareModuleOutput(
            output_layouts=Shard(1), desired_output_layouts=Replicate(), **kept
        ),
        "head": ColwiseParallel(output_layouts=Replicate(), **kept),
    }
    return parallelize_module(Model(), mesh, plan)


def run_rank(rank):
    store = Path("store").absolute().as_uri()
    dist.init_process_group("gloo", store, timedelta(seconds=60), world_size=2, rank=rank)
    mesh, seen = init_device_mesh("cpu", (2,)), {}

    def count_collectives(model, block):
        before, error = dist.group.WORLD._get_sequence_number_for_group(), None
        try:
            with block:
                model(TOKENS)
        except irlens.CaptureError as raised:
            error = str(raised)
        return dist.group.WORLD._get_sequence_number_for_group() - before, error

    def record(name, model, *, here=True, **options):
        plain, _ = count_collectives(model, contextlib.nullcontext())
        block = irlens.capture(model, name, **options) if here else contextlib.nullcontext()
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always", irlens.CaptureWarning)
            captured, error = count_collectives(model, block)
        ours = [str(w.message) for w in warned if w.category is irlens.CaptureWarning]
        seen[name] = {"plain": plain, "captured": captured, "error": error, "warnings": ours}

    split, faulty = tensor_parallel(mesh), tensor_parallel(mesh)
    record("tensor", split, rerun=True)
    record("sequence", sequence_parallel(mesh))
    record("stages", Stage(rank))
    record("replicas", nn.parallel.DistributedDataParallel(Model()))
    if rank:
        faulty.layers[2].act = nn.SiLU()
    record("faulty", faulty)

    record("stale", split)
    record("stale", split, here=rank == 0)
    if rank:
        Path("blocked/rank1").mkdir(parents=True)
        Path("blocked/rank1/000.safetensors").write_text("mine")
    record("blocked", split)
    full = mock.Mock(side_effect=OSError(28, "No space left on device"))
    failing = mock.patch.multiple("irlens.folder", SHARD_BYTES=0, write_shard=full)
    with failing if rank else contextlib.nullcontext():
        record("full", split)

    irlens.save("y", split(TOKENS), "saved")
    dist.barrier()
    dist.destroy_process_group()
    irlens.save("after", torch.tensor(rank), "saved")
    Path(f"rank{rank}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    torch.set_num_threads(1)
    ranks = [
        multiprocessing.get_context("fork").Process(target=run_rank, args=(r,)) for r in (0, 1)
    ]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
