"""Run a model and write every value to a folder, without ever holding them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
import torch
from onnx import helper
from safetensors.torch import save_file

Tensors = dict[str, torch.Tensor]

SHARD_BYTES = 1 << 28
NODES_PER_SESSION = 64


class Shards:
    """A capture that goes to disk piece by piece."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.pending: Tensors = {}
        self.written = 0

    def add(self, name: str, value: torch.Tensor) -> None:
        # A copy, since a later node may write in place.
        self.pending[name] = value.clone(memory_format=torch.contiguous_format)
        if sum(tensor.nbytes for tensor in self.pending.values()) > SHARD_BYTES:
            self.flush()

    def flush(self) -> None:
        if self.pending:
            save_file(self.pending, self.folder / f"{self.written:03}.safetensors")
            self.pending = {}
            self.written += 1


def record_torch(program: torch.export.ExportedProgram, inputs: Tensors, folder: Path) -> None:
    specs = program.graph_signature.input_specs
    weights = {**program.state_dict, **program.constants}
    weight_names = {spec.arg.name for spec in specs if spec.target}
    shards = Shards(folder)

    class Recorder(torch.fx.Interpreter):
        def run_node(self, node: torch.fx.Node) -> Any:
            result = super().run_node(node)
            if isinstance(result, torch.Tensor) and node.name not in weight_names:
                shards.add(node.name, result)
            return result

    given = iter(inputs.values())
    with torch.no_grad():
        Recorder(program.graph_module).run(
            *(weights[spec.target] if spec.target else next(given) for spec in specs)
        )
    shards.flush()


def names_read(nodes: Sequence[onnx.NodeProto]) -> Iterator[str]:
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from names_read(attribute.g.node)


def declaration(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        element = helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return helper.make_tensor_sequence_value_info(name, element, None)
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, element, value.shape)


def run_nodes(
    model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], known: dict[str, Any]
) -> dict[str, Any]:
    """Every result of some consecutive nodes, from a session of their own."""
    read = set(names_read(nodes))
    feed = {name: value for name, value in known.items() if name in read}
    results = [name for node in nodes for name in node.output if name]
    graph = helper.make_graph(
        nodes,
        model.graph.name,
        [declaration(name, value) for name, value in feed.items()],
        [onnx.ValueInfoProto(name=name) for name in results],
        [weight for weight in model.graph.initializer if weight.name in read],
    )
    part = helper.make_model(
        graph,
        ir_version=model.ir_version,
        opset_imports=model.opset_import,
        functions=model.functions,
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    session = ort.InferenceSession(part.SerializeToString(), options)
    return dict(zip(results, session.run(results, feed), strict=True))


def record_onnx(path: Path, inputs: Tensors, folder: Path) -> None:
    """A session keeps all of its outputs alive, so the graph runs a stretch at a time."""
    ort.set_seed(0)
    model = onnx.load(path)
    shards = Shards(folder)
    for name, tensor in inputs.items():
        shards.add(name, tensor)
    known = {name: tensor.numpy() for name, tensor in inputs.items()}
    nodes = list(model.graph.node)
    while nodes:
        stretch, nodes = nodes[:NODES_PER_SESSION], nodes[NODES_PER_SESSION:]
        results = run_nodes(model, stretch, known)
        for name, value in results.items():
            if not isinstance(value, list):
                shards.add(name, torch.from_numpy(value))
        needed = set(names_read(nodes))
        known = {name: value for name, value in (known | results).items() if name in needed}
    shards.flush()
