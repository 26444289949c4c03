"""Records an ExportedProgram, node by node, under the graph's own names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irlens.errors import CaptureError, first_line
from irlens.folder import Step
from irlens.selection import EVERYTHING, Selection, Value


def scopes_of(node: Any) -> tuple[str, ...]:
    return tuple(path for path, _ in (node.meta.get("nn_module_stack") or {}).values() if path)


def values_of(graph: Any) -> list[Value]:
    return [
        Value(node.name, scopes_of(node), [scopes_of(user) for user in node.users])
        for node in graph.nodes
        if node.op == "call_function"
    ]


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


def record_program(
    program: Any, inputs: Sequence[Any], step: Step, selection: Selection = EVERYTHING
) -> tuple[Any, ...]:
    """Runs the program on its flattened inputs, and returns the graph's flat outputs."""
    import torch

    wanted = selection.names(values_of(program.graph))
    wanted.update(input_names(program), output_names(program))

    class Recorder(torch.fx.Interpreter):
        def run_node(self, node: Any) -> Any:
            try:
                result = super().run_node(node)
            except Exception as error:
                raise CaptureError(f"PyTorch failed at {node.name}: {first_line(error)}") from error
            is_size = node.op == "placeholder" and isinstance(node.meta.get("val"), torch.SymInt)
            if node.name in wanted and (isinstance(result, torch.Tensor) or is_size):
                step.add(node.name, result)
            return result

    recorder = Recorder(program.graph_module)
    recorder.extra_traceback = False
    with torch.no_grad():
        return tuple(recorder.run(*feed_of(program, inputs), enable_io_processing=False))
