"""Records an ExportedProgram, node by node, under the graph's own names."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from irlens.errors import CaptureError, first_line
from irlens.folder import Step
from irlens.regions import open_regions, scopes_of
from irlens.selection import EVERYTHING, Selection, Value


def values_of(nodes: Iterable[Any]) -> list[Value]:
    return [
        Value(node.name, scopes_of(node), [scopes_of(user) for user in node.users])
        for node in nodes
        if node.op == "call_function"
    ]


def named_nodes(graph: Any, regions: Iterable[Any]) -> list[Any]:
    """The graph's own, and those in the regions whose names no other value has."""
    inner = [node for r in regions for node in r.graph.nodes if node.op == "call_function"]
    tensors = [node for node in graph.nodes if not isinstance(node.meta.get("val"), tuple | list)]
    counts = Counter(node.name for node in tensors + inner)
    return [*graph.nodes, *(node for node in inner if counts[node.name] == 1)]


def is_token(spec: Any) -> bool:
    """A functional program keeps its side effects in order by passing an empty tensor along."""
    return bool(spec.kind.name == "TOKEN")


def input_names(program: Any) -> list[str]:
    specs = program.graph_signature.input_specs
    return [spec.arg.name for spec in specs if not spec.target and not is_token(spec)]


def output_names(program: Any) -> list[str]:
    return [spec.arg.name for spec in program.graph_signature.output_specs]


def buffer_paths(program: Any) -> dict[str, str]:
    """By the graph's name for each."""
    return dict(program.graph_signature.inputs_to_buffers)


def feed_of(program: Any, inputs: Sequence[Any]) -> list[Any]:
    """An argument for each placeholder."""
    import torch

    names = input_names(program)
    if len(inputs) != len(names):
        raise CaptureError(f"the graph has {len(names)} inputs, and {len(inputs)} were given")
    given = dict(zip(names, inputs, strict=True))
    weights = {**program.state_dict, **program.constants}
    specs = program.graph_signature.input_specs
    given |= {spec.arg.name: torch.empty(0) for spec in specs if is_token(spec)}
    return [weights[spec.target] if spec.target else given[spec.arg.name] for spec in specs]


def returned(program: Any, outputs: Sequence[Any]) -> list[Any]:
    """Of the graph's flat outputs, those that a caller gets, less any that are fixed."""
    specs = program.graph_signature.output_specs
    return [
        output
        for spec, output in zip(specs, outputs, strict=True)
        if spec.kind.name in ("USER_OUTPUT", "LOSS_OUTPUT") and spec.arg.name
    ]


def version_of(value: Any) -> int:
    """How often a tensor has been written to."""
    return getattr(value, "_version", 0)


class Returned(NamedTuple):
    keys: list[str]
    values: list[Any]


def record_program(
    program: Any, inputs: Sequence[Any], step: Step, selection: Selection = EVERYTHING
) -> Returned:
    """Runs the program on its flattened inputs."""
    import torch

    regions = list(open_regions(program.graph_module))
    nodes = dict.fromkeys(named_nodes(program.graph, regions))
    wanted = selection.names(values_of(nodes))
    wanted.update(input_names(program), output_names(program))

    keys = returned(program, output_names(program))
    step.metadata = {**step.metadata, "outputs": json.dumps(keys)}
    versions: dict[str, int] = {}

    class Recorder(torch.fx.Interpreter):
        def __init__(self, module: Any) -> None:
            super().__init__(module)
            self.extra_traceback = False

        def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
            attribute = super().get_attr(target, args, kwargs)
            return Recorder(attribute).run if any(attribute is r for r in regions) else attribute

        def run_node(self, node: Any) -> Any:
            try:
                result = super().run_node(node)
            except CaptureError:
                raise
            except Exception as error:
                raise CaptureError(f"PyTorch failed at {node.name}: {first_line(error)}") from error
            if node not in nodes:
                return result
            is_size = node.op == "placeholder" and isinstance(node.meta.get("val"), torch.SymInt)
            is_returned = node.name in keys
            if node.name in wanted and (isinstance(result, torch.Tensor) or is_size or is_returned):
                step.add(node.name, result)
            if is_returned:
                versions[node.name] = version_of(result)
            return result

    recorder = Recorder(program.graph_module)
    with torch.no_grad():
        outputs = recorder.run(*feed_of(program, inputs), enable_io_processing=False)
    values = returned(program, outputs)
    # A write through a view changes an output after its node has run. The graph has no name for
    # what it becomes, so the outputs then go by their places, as those of an eager model do.
    if any(versions[key] != version_of(value) for key, value in zip(keys, values, strict=True)):
        keys = [f":output.{place}" for place in range(len(keys))]
        for key, value in zip(keys, values, strict=True):
            step.add(key, value)
    return Returned(keys, values)
