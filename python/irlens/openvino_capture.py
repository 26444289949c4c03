"""Records an ONNX model in OpenVINO, which can make any named value an output."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from irlens.disturbance import Differences, undisturbed_run
from irlens.errors import CaptureError, require
from irlens.folder import Step
from irlens.inputs import Inputs
from irlens.onnx_engines import StepRecorder
from irlens.onnx_graph import OnnxGraph
from irlens.tensors import HostTensor, holder_of, on_host

# By default it takes 16 bits where the device has them, which the graph does not declare.
SETTINGS = {"INFERENCE_PRECISION_HINT": "f32"}


def import_without_telemetry() -> Any:
    """Importing it reports to its makers, unless that package is missing."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    return require("openvino", "openvino")


@contextlib.contextmanager
def failures_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except CaptureError:
        raise
    except Exception as error:  # its front ends' errors have no other base
        # The first lines say only where in its own source that was.
        lines = [line for line in str(error).splitlines() if line and " src/" not in line]
        raise CaptureError(f"{path}: OpenVINO failed: {' '.join(lines[:6])}") from error


class OpenVino:
    def __init__(self, gpu: int | None) -> None:
        self.ov = import_without_telemetry()
        self.core, self.device = self.ov.Core(), "CPU" if gpu is None else f"GPU.{gpu}"
        self.metadata = {
            "framework": "openvino",
            "framework_version": self.ov.__version__,
            "device": self.device.lower(),
        }

    def compile(self, path: Path, wanted: set[str]) -> Any:
        model = self.core.read_model(path)
        model.add_outputs(
            [
                value
                for node in model.get_ordered_ops()
                if node.get_type_name() not in ("Constant", "Parameter", "Result")
                for value in node.outputs()
                if value.get_names() & wanted
            ]
        )
        return self.core.compile_model(model, self.device, SETTINGS)

    def run(self, compiled: Any, inputs: Inputs) -> dict[str, HostTensor]:
        """A value that it has merged with others has each of their names."""
        request = compiled.create_infer_request()
        for port in compiled.inputs:
            bits = next(inputs[name].bits for name in port.get_names() if name in inputs)
            tensor = self.ov.Tensor(port.get_element_type(), list(bits.shape))
            tensor.data[...] = bits.view(tensor.data.dtype)
            request.set_tensor(port, tensor)
        request.start_async()
        request.wait()
        results: dict[str, HostTensor] = {}
        for port in compiled.outputs:
            elements = request.get_tensor(port).data.copy()
            is_bf16 = port.get_element_type() == self.ov.Type.bf16  # NumPy gets it as f16
            held = (
                HostTensor("bfloat16", elements.view(holder_of("bfloat16")))
                if is_bf16
                else on_host(elements)
            )
            results |= dict.fromkeys(port.get_names(), held)
        return results

    def open(self, path: Path, graph: OnnxGraph, wanted: set[str]) -> StepRecorder:
        in_order = [value.name for value in graph.values() if value.name in wanted]
        with failures_explained(path):
            recording, plain = self.compile(path, wanted), self.compile(path, set())

        def record(inputs: Inputs, step: Step) -> None:
            with failures_explained(path):
                tensors = self.run(recording, inputs) | inputs
            for name in dict.fromkeys([*inputs, *in_order, *graph.outputs]):
                if name in tensors:
                    step.add(name, tensors[name])
            with undisturbed_run(step):
                outputs = self.run(plain, inputs)
                Differences(step, {name: outputs[name] for name in graph.outputs}).keep()

        return record
