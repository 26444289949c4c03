"""What a capture must know of CUDA graphs.

While a graph is being recorded no kernel runs, so there are no values, and a copy to the host would
spoil the recording. A replay runs no Python, so it calls no hook. And a graph's results lie in
memory of its own, which the next replay writes over.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from irlens.hooks import untraced

REMEDY = (
    "call the model eagerly inside the block, and to judge a graph itself, pass its inputs and "
    "outputs to irlens.save after a replay"
)
WHILE_RECORDING = f"hooks cannot see a CUDA graph that is being recorded, as nothing runs; {REMEDY}"
WHILE_REPLAYING = f"hooks cannot see inside a CUDA graph that is replayed; {REMEDY}"


def is_recording() -> bool:
    """On this thread's stream. Asking does not start CUDA."""
    torch = sys.modules.get("torch")
    try:
        return bool(torch and torch.cuda.is_current_stream_capturing())
    except RuntimeError:  # this PyTorch was built without CUDA
        return False


@contextlib.contextmanager
def replays_reported_to(listener: Callable[[], None]) -> Iterator[None]:
    """PyTorch has no hook for a replay, but its own wrappers all go through this one method."""
    from torch.cuda import CUDAGraph

    replay = CUDAGraph.replay

    @functools.wraps(replay)
    def reporting(graph: Any) -> Any:
        listener()
        return replay(graph)

    CUDAGraph.replay = untraced(reporting)
    try:
        yield
    finally:
        CUDAGraph.replay = replay


def compilers_last_graph(device: Any) -> Any:
    """Where torch.compile stands among its CUDA graphs. It moves on in a warm-up too, whose results
    the next call writes over, though there is nothing to replay yet."""
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    if not trees or getattr(device, "type", None) != "cuda":
        return None
    manager = trees.get_manager(device.index, create_if_none_exists=False)
    return manager and manager.current_node
