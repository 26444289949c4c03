"""The engines that run ONNX, behind one interface."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from irlens.devices import one_gpu_in
from irlens.digests import digests_of
from irlens.errors import CaptureError, require
from irlens.folder import CaptureFolder, Step
from irlens.inputs import Inputs
from irlens.selection import Selection

# Adds a step's inputs, its wanted values, and what an undisturbed run gives otherwise.
StepRecorder = Callable[[Inputs, Step], None]


class OnnxEngine(Protocol):
    metadata: dict[str, str]

    def open(self, path: Path, graph: Any, wanted: set[str]) -> StepRecorder: ...


def onnx_engine(framework: str, arguments: argparse.Namespace) -> OnnxEngine:
    if arguments.autocast:
        raise CaptureError(f"--autocast is for PyTorch; {framework} computes as the graph says")
    gpu = one_gpu_in(arguments.device, framework)
    require("onnx", framework)
    if framework == "openvino":
        if arguments.provider or arguments.optimization:
            raise CaptureError("--provider and --optimization are for ONNX Runtime")
        from irlens.openvino_capture import OpenVino

        return OpenVino(gpu)
    require("onnxruntime", "onnxruntime")
    from irlens.onnx_capture import OnnxRuntime

    provider = arguments.provider or ("cpu" if gpu is None else "cuda")
    return OnnxRuntime(provider, arguments.optimization or "all", gpu)


def open_model(
    engine: OnnxEngine, path: Path, selection: Selection, folder: CaptureFolder
) -> StepRecorder:
    """Also makes it the capture's graph."""
    from irlens.onnx_graph import OnnxGraph

    digests, graph = digests_of(path), OnnxGraph(path)
    folder.name_graph(path, "onnx", digests)
    folder.metadata["outputs"] = json.dumps(graph.outputs)
    return engine.open(path, graph, selection.names(graph.values()).union(graph.outputs))
