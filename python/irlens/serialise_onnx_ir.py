"""An `onnx_ir.Model` as a dump, written without a copy of its weights and without touching it.

Between two passes such a model need not be valid ONNX. Its edges are objects, so two values may
share a name, or have none; each gets a name of its own here.
"""

from __future__ import annotations

import collections
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir import serde

from irlens.dump_folder import WEIGHTS, DumpFolder, Shapes, by_input_name, digest_of
from irlens.onnx_references import add_references
from irlens.serialise_onnx import LEAST_EXTERNAL_BYTES, OnnxSource
from irlens.tensors import HostTensor, on_host

# These hand out copies or read-only views, so a pass can only replace them.
READ_ONLY = (ir.ExternalTensor, ir.LazyTensor, serde.TensorProtoTensor)
_digests: weakref.WeakKeyDictionary[Any, str | None] = weakref.WeakKeyDictionary()


def content_of(tensor: Any) -> HostTensor:
    return on_host(np.frombuffer(tensor.tobytes(), np.uint8))


def lasting_digest(tensor: Any) -> str | None:
    """Of a read-only tensor, which is read only once. None if its file is missing."""
    if tensor not in _digests:
        try:
            _digests[tensor] = digest_of(content_of(tensor))
        except OSError:
            _digests[tensor] = None
    return _digests[tensor]


def is_large(tensor: Any) -> bool:
    return tensor.dtype != ir.DataType.STRING and tensor.nbytes >= LEAST_EXTERNAL_BYTES


def unique_names(graph: Any) -> dict[Any, str]:
    """Where several claim a name, the interface keeps it, and then a value that is read."""
    values = [*graph.inputs, *graph.outputs]
    for inner in (graph, *graph.subgraphs()):
        values += [*inner.inputs, *inner.initializers.values()]
    results = [value for node in graph.all_nodes() for value in node.outputs]
    values += sorted(results, key=lambda value: not value.uses())
    spelled = {value.name for value in values}
    claims: collections.Counter[str] = collections.Counter()
    names = {}
    for value in dict.fromkeys(values):
        if not value.name and not value.uses() and not value.is_graph_output():
            names[value] = ""  # an optional result that is left out
            continue
        name = stem = value.name or "value"
        while claims[name] or (name != value.name and name in spelled):
            claims[stem] += 1
            name = f"{stem}_{claims[stem]}"
        claims[name] += 1
        names[value] = name
    return names


class GraphWriter:
    def __init__(self, graph: Any, folder: DumpFolder) -> None:
        self.names, self.folder = unique_names(graph), folder

    def name_of(self, value: Any) -> str:
        return "" if value is None else self.names.get(value, value.name or "")

    def write_value(self, proto: Any, value: Any) -> None:
        serde.serialize_value_into(proto, value, name=self.name_of(value))

    def write_tensor(self, proto: Any, tensor: Any) -> None:
        digest = lasting_digest(tensor) if isinstance(tensor, READ_ONLY) else ""
        is_external = isinstance(tensor, ir.ExternalTensor)
        if digest is None or not (is_large(tensor) or is_external):
            serde.serialize_tensor_into(proto, tensor)
            return
        proto.data_type, proto.data_location = tensor.dtype.value, onnx.TensorProto.EXTERNAL
        proto.dims.extend(tensor.shape.numpy())
        if not (digest and self.folder.has_weight(digest)):
            digest = self.folder.store_weight(content_of(tensor))
        proto.external_data.add(key="location", value=f"{WEIGHTS}/{digest}")

    def write_attribute(self, proto: Any, attribute: Any) -> None:
        kind = attribute.type
        if attribute.is_ref():
            serde.serialize_reference_attribute_into(proto, attribute)
        elif kind == ir.AttributeType.TENSOR:
            self.write_tensor(proto.t, attribute.value)
        elif kind == ir.AttributeType.GRAPH:
            self.write_graph(proto.g, attribute.value)
        else:
            serde.serialize_attribute_into(proto, attribute)
        proto.name, proto.type = attribute.name, kind.value

    def write_node(self, proto: Any, node: Any) -> None:
        proto.op_type, proto.domain, proto.name = node.op_type, node.domain, node.name or ""
        proto.overload, proto.doc_string = node.overload, node.doc_string or ""
        proto.input.extend(map(self.name_of, node.inputs))
        proto.output.extend(map(self.name_of, node.outputs))
        for attribute in node.attributes.values():
            self.write_attribute(proto.attribute.add(), attribute)
        for key, text in node.metadata_props.items():
            proto.metadata_props.add(key=key, value=text)

    def write_graph(self, proto: Any, graph: Any) -> None:
        proto.name = graph.name or "main"
        weights = list(graph.initializers.values())
        unset = [value for value in weights if value.const_value is None]
        for value in dict.fromkeys([*graph.inputs, *unset]):
            self.write_value(proto.input.add(), value)
        for value in weights:
            if value.const_value is not None:
                self.write_tensor(tensor := proto.initializer.add(), value.const_value)
                tensor.name = self.name_of(value)
        for node in graph:
            self.write_node(proto.node.add(), node)
        for value in [*weights, *(value for node in graph for value in node.outputs)]:
            is_inner = not value.is_graph_output() and not value.is_graph_input()
            if is_inner and self.name_of(value) and (value.type or value.metadata_props):
                self.write_value(proto.value_info.add(), value)
        for value in graph.outputs:
            self.write_value(proto.output.add(), value)


class OnnxIrSource(OnnxSource):
    def __init__(self, model: Any, example_inputs: Any) -> None:
        self.model = model
        self.inputs = [value for value in model.graph.inputs if not value.is_initializer()]
        self.examples = by_input_name(example_inputs, [value.name for value in self.inputs])

    def shapes(self) -> Shapes:
        return {
            value.name: None
            if value.shape is None
            else tuple(size if isinstance(size, int) else None for size in value.shape)
            for value in self.inputs
        }

    def serialise(self, earlier_types: Mapping[str, Any], folder: DumpFolder) -> bytes:
        model = self.model
        proto = onnx.ModelProto(ir_version=model.ir_version, producer_name=model.producer_name)
        for domain, version in model.opset_imports.items():
            proto.opset_import.add(domain=domain, version=version)
        proto.functions.extend(map(serde.serialize_function, model.functions.values()))
        GraphWriter(model.graph, folder).write_graph(proto.graph, model.graph)
        add_references(proto, folder.references)
        return proto.SerializeToString()
