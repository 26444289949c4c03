"""An ONNX model without its weights, and the models of stretches of its nodes."""

from __future__ import annotations

import graphlib
import itertools
import math
import mmap
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import helper

from irlens import wire
from irlens.errors import CaptureError, first_line
from irlens.selection import Value

# Smaller weights may be shapes and axes, which shape inference must be able to read.
LARGE_WEIGHT_BYTES = 1 << 14


def merge_weight(weight: Any, data: memoryview, message: slice, file_name: str) -> None:
    """Large elements stay in the model's file, which thus serves as its own external data."""
    for field in wire.fields(data, message):
        offset, length = field.content.start, field.content.stop - field.content.start
        if field.number != wire.TENSOR_RAW_DATA or length < LARGE_WEIGHT_BYTES:
            weight.MergeFromString(bytes(data[field.whole]))
            continue
        for key, value in {"location": file_name, "offset": offset, "length": length}.items():
            weight.external_data.add(key=key, value=str(value))
    if weight.external_data and not weight.HasField("raw_data"):
        weight.data_location = onnx.TensorProto.EXTERNAL


def parse_without_weights(data: memoryview, file_name: str) -> Any:
    model = onnx.ModelProto()
    for outer in wire.fields(data):
        if outer.number != wire.MODEL_GRAPH:
            model.MergeFromString(bytes(data[outer.whole]))
            continue
        for field in wire.fields(data, outer.content):
            if field.number == wire.GRAPH_INITIALIZER:
                merge_weight(model.graph.initializer.add(), data, field.content, file_name)
            else:
                model.graph.MergeFromString(bytes(data[field.whole]))
    return model


def follow_links(model: Any, path: Path) -> bool:
    """Makes locations relative to the file's real folder, if they all lead there.

    A Hugging Face cache is laid out so. ONNX Runtime allows it only of a model given by its path.
    """
    folder = path.resolve().parent
    entries = [e for w in model.graph.initializer for e in w.external_data if e.key == "location"]
    files = {name: (path.parent / name).resolve() for name in {entry.value for entry in entries}}
    if not all(file.is_relative_to(folder) for file in files.values()):
        return False
    for entry in entries:
        entry.value = str(files[entry.value].relative_to(folder))
    return True


def load_without_weights(path: Path) -> tuple[Any, Path]:
    """Also the folder of its external data."""
    try:
        with path.open("rb") as file:
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        model = parse_without_weights(data, path.name)
        if follow_links(model, path):
            return model, path.resolve().parent
        return onnx.load(path, "protobuf", load_external_data=False), path.parent.resolve()
    except (OSError, ValueError, DecodeError) as error:
        raise CaptureError(f"{path}: it cannot be read as ONNX: {first_line(error)}") from error


def names_read(node: Any) -> Iterator[str]:
    """With those that its subgraphs read."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            yield from (output.name for output in graph.output)
            for inner in graph.node:
                yield from names_read(inner)


def results_of(node: Any) -> Iterator[str]:
    return filter(None, node.output)


def in_order(nodes: Sequence[Any]) -> Sequence[Any]:
    """The file's own order, unless a node there comes before what it reads."""
    place = {name: i for i, node in enumerate(nodes) for name in results_of(node)}
    sources = {
        i: {place[name] for name in names_read(node) if name in place} - {i}
        for i, node in enumerate(nodes)
    }
    if all(source < i for i in sources for source in sources[i]):
        return nodes
    try:
        return [nodes[i] for i in graphlib.TopologicalSorter(sources).static_order()]
    except graphlib.CycleError:  # a subgraph's own name is also that of a later value
        return nodes


def scopes_of(node: Any) -> tuple[str, ...]:
    """The module paths that either of PyTorch's exporters, or irlens, left on the node."""
    metadata = {entry.key: entry.value for entry in node.metadata_props}
    if listed := metadata.get("pkg.torch.onnx.name_scopes"):
        return tuple(filter(None, re.findall(r"'([^']*)'", listed)[:-1]))
    parts = node.name.split("/")[1:] if node.name.startswith("/") else []
    # A container's name is repeated in its children's.
    parts = [part for part, child in itertools.pairwise(parts) if not child.startswith(f"{part}.")]
    parts = metadata["irlens.module"].split(".") if metadata.get("irlens.module") else parts
    return tuple(itertools.accumulate(parts, "{}.{}".format))


def size_of(info: Any) -> int | None:
    tensor = info.type.tensor_type
    if not tensor.elem_type or not tensor.HasField("shape"):
        return None
    if not all(dim.HasField("dim_value") for dim in tensor.shape.dim):
        return None
    count = math.prod(dim.dim_value for dim in tensor.shape.dim)
    return count * helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize


def is_constant(node: Any) -> bool:
    return node.op_type == "Constant" and node.domain in ("", "ai.onnx")


class OnnxGraph:
    def __init__(self, path: Path) -> None:
        self.model, self.folder = load_without_weights(path)
        graph = self.model.graph
        self.outputs = [output.name for output in graph.output]
        # Like a weight, a constant goes into every stretch that reads it, unless it is an output.
        constants = {node.output[0]: node for node in graph.node if is_constant(node)}
        self.constants = {name: constants[name] for name in constants.keys() - {*self.outputs}}
        self.nodes = in_order(
            [n for n in graph.node if not (is_constant(n) and n.output[0] in self.constants)]
        )
        self.weights = {weight.name: weight for weight in graph.initializer}
        self.sparse_weights = {weight.values.name: weight for weight in graph.sparse_initializer}
        self.declared = {v.name: v for v in (*graph.value_info, *graph.output, *graph.input)}
        self.last_reader = {name: i for i, n in enumerate(self.nodes) for name in names_read(n)}

    def values(self) -> list[Value]:
        scopes = [scopes_of(node) for node in self.nodes]
        readers = defaultdict(list)
        for node, scope in zip(self.nodes, scopes, strict=True):
            for name in names_read(node):
                readers[name].append(scope)
        return [
            Value(name, scope, readers[name])
            for node, scope in zip(self.nodes, scopes, strict=True)
            for name in results_of(node)
        ]

    def sizes(self, input_shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
        """The bytes of those values whose shapes can be inferred from the inputs'."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for info in model.graph.input:
            if info.name in input_shapes:
                dtype = info.type.tensor_type.elem_type
                info.type.CopyFrom(helper.make_tensor_type_proto(dtype, input_shapes[info.name]))
        try:
            graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            graph = model.graph
        sizes = {info.name: size_of(info) for info in (*graph.value_info, *graph.output)}
        return {name: size for name, size in sizes.items() if size is not None}

    def part(self, nodes: Sequence[Any], inputs: Mapping[str, Any], outputs: Sequence[str]) -> Any:
        """A model of just those nodes. `inputs` has the TypeProto of each value that it is fed."""
        read = dict.fromkeys(name for n in nodes for name in names_read(n) if name not in inputs)
        inner = {name for node in nodes for name in results_of(node)}.difference(outputs)
        graph = helper.make_graph(
            [*(self.constants[name] for name in read if name in self.constants), *nodes],
            self.model.graph.name or "graph",
            [helper.make_value_info(name, kind) for name, kind in inputs.items()],
            [self.declared.get(name) or onnx.ValueInfoProto(name=name) for name in outputs],
            [self.weights[name] for name in read if name in self.weights],
            value_info=[self.declared[name] for name in sorted(inner) if name in self.declared],
            sparse_initializer=[self.sparse_weights[n] for n in read if n in self.sparse_weights],
        )
        return helper.make_model(
            graph,
            ir_version=max(self.model.ir_version, 4),  # before that, a weight had to be an input
            opset_imports=self.model.opset_import,
            functions=self.model.functions,
        )
