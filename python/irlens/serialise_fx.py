"""An FX Graph, a GraphModule or an ExportedProgram as a dump."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import torch
from torch._functorch.aot_autograd import get_aot_compilation_context
from torch.utils import _pytree as pytree

from irlens import serialise_schema as schema
from irlens.dump_folder import WEIGHTS, DumpFolder, Shapes, by_input_name
from irlens.meta_weights import recipes_in
from irlens.serialise_fakes import Fakes, fakes_for, has_elements, isolation, recorded, values_in
from irlens.serialise_nodes import Writer
from irlens.serialise_references import references_json
from irlens.serialise_schema import SYMBOLIC, Json
from irlens.tensors import HostTensor, UnstorableError, on_host

NO_ELEMENTS = on_host([])


def compilation_id() -> str | None:
    """PyTorch's own name for the graph that it is compiling, if it is."""
    aot_names = get_aot_compilation_context()[0]
    trace = torch._guards.CompileContext.current_trace_id()
    return f"aot {'_'.join(aot_names)}" if aot_names else f"dynamo {trace}" if trace else None


def dynamo_inputs() -> list[Any]:
    """The real arguments of the frame that is being compiled. Later stages see only fakes."""
    with contextlib.suppress(Exception):
        from torch._dynamo.symbolic_convert import InstructionTranslator

        return list(InstructionTranslator.current_tx().output.example_inputs())
    return []


def hint(number: Any) -> Any:
    return number.node.hint if isinstance(number, SYMBOLIC) else number


def shape_of(example: Any) -> tuple[int | None, ...] | None:
    if not isinstance(example, torch.Tensor):
        return None
    return tuple(size if isinstance(size, int) else None for size in example.shape)


def fits(example: Any, node: Any) -> bool:
    noted = recorded(node)
    if not isinstance(noted, torch.Tensor) or not isinstance(example, torch.Tensor):
        return isinstance(noted, torch.Tensor) == isinstance(example, torch.Tensor)
    return [hint(size) for size in noted.shape] == [hint(size) for size in example.shape]


def is_real(example: Any) -> bool:
    return not isinstance(example, torch.Tensor) or has_elements(example)


def payload_of(tensor: Any, folder: DumpFolder) -> Json:
    """As a .pt2 describes a weight. An empty file stands for one that has no elements."""
    elements = NO_ELEMENTS
    with contextlib.suppress(UnstorableError):
        elements = on_host(tensor) if has_elements(tensor) else elements
    layout = torch.empty([hint(size) for size in tensor.shape], dtype=tensor.dtype, device="meta")
    return {"path_name": folder.store_weight(elements), "tensor_meta": schema.tensor_meta(layout)}


class FxSource:
    suffix = ".json"

    def __init__(self, source: Any, example_inputs: Any) -> None:
        is_graph = isinstance(source, torch.fx.Graph)
        self.graph = source if is_graph else source.graph
        self.module = source.owning_module if is_graph else source
        self.lifted: dict[str, tuple[str, Any]] = {}  # the path and tensor of a weight's input
        self.output_kinds: list[str] = []
        self.ranges: Json = {}
        if isinstance(source, torch.export.ExportedProgram):
            self.read_signature(source)
            if example_inputs is None and source.example_inputs:
                example_inputs = pytree.tree_leaves(source.example_inputs)
        self.placeholders = [node for node in self.graph.nodes if node.op == "placeholder"]
        self.inputs = [node for node in self.placeholders if node.name not in self.lifted]
        self.compilation = compilation_id()
        self.examples = self.choose_examples(example_inputs)

    def read_signature(self, program: Any) -> None:
        self.module = program.graph_module
        self.ranges = schema.ranges_json(program.range_constraints)
        stored = {**program.state_dict, **program.constants}
        for spec in program.graph_signature.input_specs:
            if spec.target in stored:
                self.lifted[spec.arg.name] = (spec.target, stored[spec.target])
            elif spec.kind.name == "TOKEN":
                self.lifted[spec.arg.name] = (spec.arg.name, torch.empty(0))
        self.output_kinds = [s.kind.name.lower() for s in program.graph_signature.output_specs]

    def choose_examples(self, given: Any) -> dict[str, Any]:
        names = [node.name for node in self.inputs]
        if isinstance(given, list | tuple) and len(given) < len(names):
            given = pytree.tree_leaves(given)
        examples = by_input_name(given, names)
        if examples and all(map(is_real, examples.values())):
            return examples
        real = dynamo_inputs()
        if len(real) == len(names) and all(map(fits, real, self.inputs)):
            return dict(zip(names, real, strict=True))
        return examples

    def shapes(self) -> Shapes:
        return {
            node.name: shape_of(self.examples.get(node.name, recorded(node)))
            for node in self.inputs
        }

    def stored_inputs(self) -> dict[str, HostTensor]:
        examples = {name: hint(example) for name, example in self.examples.items()}
        if not all(map(is_real, examples.values())):
            return {}
        with isolation():
            return {
                name: on_host(example)
                for name, example in examples.items()
                if isinstance(example, torch.Tensor | int | float)
            }

    def input_types(self) -> dict[str, Any]:
        """The examples without their elements, for later dumps that are given none."""
        with isolation():
            return dict(Fakes().like(self.examples))

    def serialise(self, earlier_types: Mapping[str, Any], folder: DumpFolder) -> bytes:
        with isolation():
            writer = self.write_graph(self.examples or earlier_types)
            weights = {path: payload_of(t, folder) for path, (_, t) in writer.weights.items()}
            tensors = {path: tensor for path, (_, tensor) in writer.weights.items()}
            for path, recipe in recipes_in(folder, self.module, tensors).items():
                is_param = isinstance(tensors[path], torch.nn.Parameter)
                weights[path] |= {"recipe": recipe, "is_param": is_param}
            references, constants = references_json(writer, folder.references)
            weights |= {path: payload_of(tensor, folder) for path, tensor in constants.items()}
            values = {path: value for path, (value, _) in writer.weights.items()}
            program = {
                "graph_module": schema.module_json(writer.graph, values, self.output_kinds),
                "references": references,
                "range_constraints": self.ranges,
                "schema_version": schema.SCHEMA_VERSION,
                "torch_version": torch.__version__,
                WEIGHTS: weights,
            }
        return json.dumps(program).encode()

    def write_graph(self, examples: Mapping[str, Any]) -> Writer:
        writer = Writer("main", fakes_for([recorded(node) for node in self.inputs]))
        values = writer.add_inputs(self.inputs, examples)
        for node in self.placeholders:
            if node.name in self.lifted:
                path, held = self.lifted[node.name]
                values[node] = writer.add_attribute(node, held, node.name, path)
        writer.graph.outputs = values_in(writer.add_nodes(self.graph, self.module, values))
        return writer
