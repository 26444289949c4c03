"""A process for each core, since most of a GPU test's time goes to compiling and judging."""

from __future__ import annotations

import importlib
import multiprocessing
import os
import random
from concurrent.futures import ProcessPoolExecutor

CORES = len(os.sched_getaffinity(0))


def fresh_seed() -> int:
    return random.randrange(10**6)


def use_one_thread() -> None:
    import torch

    torch.set_num_threads(1)


def workers(count: int = CORES) -> ProcessPoolExecutor:
    """They are forked, to import PyTorch only once. So the caller must not have used CUDA yet."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # so that asking for CUDA is no use of it
    importlib.import_module("torch._dynamo")  # each export needs it
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), use_one_thread)
    pool.submit(int).result()  # forks them all, before the caller starts any thread
    return pool
