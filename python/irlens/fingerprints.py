"""Tells whether a pass changed a graph, at a small part of the cost of a dump.

A pass's own `modified` flag is often wrong. A fingerprint holds all that the differ compares, as
plain values that share nothing with the graph, so two are equal only if the graphs are. It leaves
out what is never compared, such as source lines. Weights may be written in place behind their
framework's back, so all their elements are summed, unless they are read-only.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

# In 64-bit words. It is prime, so that no tensor's own rows line up with those that are summed.
SUMMED_ROW = 1021


def checksum(octets: Any, word: Any) -> Any:
    """Of a NumPy or PyTorch vector of bytes, where it lies, at the speed of memory.

    Sums along both rows and columns also tell when elements have only moved.
    """
    whole = len(octets) - len(octets) % (8 * SUMMED_ROW)
    parts = [octets[whole:]]
    if whole:
        rows = octets[:whole].view(word).reshape(-1, SUMMED_ROW)
        parts += [rows.sum(0), rows.sum(1)]
    on_host = (part if isinstance(part, np.ndarray) else part.cpu().numpy() for part in parts)
    return hash(tuple(part.tobytes() for part in on_host))


def of_bytes(content: bytes) -> Any:
    return checksum(np.frombuffer(content, np.uint8), np.int64)


def of_proto(model: Any) -> Any:
    """A whole model may be too large for protobuf to serialise."""
    graph = model.graph
    lists = (graph.node, graph.input, graph.output, graph.value_info, graph.sparse_initializer)
    return (
        [[part.SerializeToString() for part in parts] for parts in lists],
        [part.SerializeToString() for part in (*model.opset_import, *model.functions)],
        [of_bytes(tensor.SerializeToString()) for tensor in graph.initializer],
    )


class OfOnnxIr:
    def __init__(self) -> None:
        from irlens import serialise_onnx_ir

        self.ir, self.tensors = sys.modules["onnx_ir"], serialise_onnx_ir
        self.numbers: dict[Any, int] = {}  # of values, whose names need not be unique

    def tensor(self, tensor: Any) -> Any:
        content: Any
        if isinstance(tensor, self.tensors.READ_ONLY) and tensor.dtype.name != "STRING":
            content = self.tensors.lasting_digest(tensor)
        elif tensor.dtype.name == "STRING":
            content = list(tensor.string_data())
        elif self.tensors.is_large(tensor):
            content = checksum(np.ravel(tensor.numpy()).view(np.uint8), np.int64)
        else:
            content = tensor.tobytes()
        return tensor.dtype, tensor.shape.dims, content

    def values(self, values: Any) -> Any:
        numbers = self.numbers
        return [numbers.setdefault(value, len(numbers)) for value in values]

    def definitions(self, values: Any) -> Any:
        types = [(v.name, repr(v.type), v.shape is not None and v.shape.dims) for v in values]
        return self.values(values), types

    def attribute(self, attribute: Any) -> Any:
        kind, value = attribute.type.name, attribute.value
        describe = self.graph if "GRAPH" in kind else self.tensor if "TENSOR" in kind else repr
        is_list = kind in ("GRAPHS", "TENSORS", "SPARSE_TENSORS")
        content = [describe(v) for v in (value if is_list else [value]) if v is not None]
        return attribute.name, kind, attribute.ref_attr_name, content

    def graph(self, graph: Any) -> Any:
        weights = sorted(graph.initializers.values(), key=lambda value: value.name)
        return (
            self.definitions([*graph.inputs, *weights]),
            [v.const_value is not None and self.tensor(v.const_value) for v in weights],
            [
                (
                    node.op_identifier(),
                    self.values(node.inputs),
                    self.definitions(node.outputs),
                    [self.attribute(attribute) for attribute in node.attributes.values()],
                )
                for node in graph
            ],
            self.values(graph.outputs),
            dict(graph.opset_imports),
        )

    def model(self, model: Any) -> Any:
        functions = [self.ir.serde.serialize_function(f) for f in model.functions.values()]
        return self.graph(model.graph), [function.SerializeToString() for function in functions]


class OfFx:
    def __init__(self) -> None:
        from irlens import serialise_fakes

        self.torch, self.fakes = sys.modules["torch"], serialise_fakes
        self.seen: dict[int, int] = {}  # modules and tensors, which may be shared
        self.module_fields = vars(self.torch.nn.Module()).keys() - {"training"}

    def tensor(self, tensor: Any) -> Any:
        torch, content = self.torch, None
        if self.fakes.has_elements(tensor) and tensor.numel():
            dense = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
            octets = dense.resolve_conj().resolve_neg().contiguous().view(-1).view(torch.uint8)
            is_aligned = octets.storage_offset() % 8 == 0
            content = checksum(octets if is_aligned else octets.clone(), torch.int64)
        elif tensor.is_meta:  # it stands for a weight, and only its storage says for which
            version = tensor.is_inference() or tensor._version
            content = tensor.untyped_storage(), tensor.storage_offset(), tensor.stride(), version
        return tensor.dtype, str(tensor.shape), content

    def module(self, module: Any) -> Any:
        fields = {k: v for k, v in vars(module).items() if k not in self.module_fields}
        if isinstance(module, self.torch.fx.GraphModule):  # the rest is made from its graph
            fields = {k: v for k, v in fields.items() if isinstance(v, self.torch.Tensor)}
            fields["graph"] = module.graph
        parts = fields | module._parameters | module._buffers | module._modules
        return type(module).__name__, self.any(parts), list(module._load_state_dict_pre_hooks)

    def any(self, value: Any) -> Any:
        torch = self.torch
        if isinstance(value, torch.fx.Node):
            return [value.name]
        if isinstance(value, list | tuple):
            return [self.any(part) for part in value]
        if isinstance(value, dict):
            return {key: self.any(part) for key, part in value.items()}
        if isinstance(value, torch.Tensor | torch.nn.Module):
            if id(value) not in self.seen:
                self.seen[id(value)] = len(self.seen)
                is_tensor = isinstance(value, torch.Tensor)
                return self.tensor(value) if is_tensor else self.module(value)
            return "again", self.seen[id(value)]
        if isinstance(value, torch.fx.Graph):
            return [self.node(node) for node in value.nodes]
        if isinstance(value, torch.export.ExportedProgram):
            parts = [value.graph_module, value.state_dict, value.constants]
            return self.any(parts), repr((value.graph_signature, value.range_constraints))
        return repr(value)

    def node(self, node: Any) -> Any:
        noted: Any = self.fakes.recorded(node) if node.op == "placeholder" else None
        is_tensor = isinstance(noted, self.torch.Tensor)
        kind = repr((noted.dtype, noted.shape) if is_tensor else noted)
        return node.name, node.op, node.target, self.any(node.args), self.any(node.kwargs), kind

    def model(self, graph: Any) -> Any:
        with self.fakes.isolation():
            return self.any([graph, getattr(graph, "owning_module", None)])


def fingerprint_of(graph: Any) -> Any:
    """Of whatever `dump_graph` takes."""
    onnx, onnx_ir = sys.modules.get("onnx"), sys.modules.get("onnx_ir")
    if onnx and isinstance(graph, onnx.ModelProto):
        return of_proto(graph)
    is_onnx_ir = onnx_ir and isinstance(graph, onnx_ir.Model)
    return (OfOnnxIr() if is_onnx_ir else OfFx()).model(graph)
