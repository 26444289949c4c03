"""An ONNX model as a dump, with its large initializers as external data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from irlens.dump_folder import WEIGHTS, DumpFolder, Shapes, by_input_name
from irlens.onnx_references import add_references
from irlens.tensors import HostTensor, on_host

LEAST_EXTERNAL_BYTES = 1024


def shape_of(value: Any) -> tuple[int | None, ...] | None:
    kind = value.type.tensor_type
    return (
        tuple(dim.dim_value or None for dim in kind.shape.dim) if kind.HasField("shape") else None
    )


class OnnxSource:
    suffix = ".onnx"
    compilation = None

    def __init__(self, model: Any, example_inputs: Any) -> None:
        self.model = model
        weights = {tensor.name for tensor in model.graph.initializer}
        self.inputs = [value for value in model.graph.input if value.name not in weights]
        self.examples = by_input_name(example_inputs, [value.name for value in self.inputs])

    def shapes(self) -> Shapes:
        return {value.name: shape_of(value) for value in self.inputs}

    def stored_inputs(self) -> dict[str, HostTensor]:
        return {name: on_host(example) for name, example in self.examples.items()}

    def input_types(self) -> dict[str, Any]:
        return {}

    def serialise(self, earlier_types: Mapping[str, Any], folder: DumpFolder) -> bytes:
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for tensor in model.graph.initializer:
            content = np.frombuffer(tensor.raw_data, np.uint8)
            if content.size >= LEAST_EXTERNAL_BYTES:
                location = f"{WEIGHTS}/{folder.store_weight(on_host(content))}"
                onnx.external_data_helper.set_external_data(tensor, location)
                tensor.ClearField("raw_data")
        add_references(model, folder.references)
        return model.SerializeToString()
