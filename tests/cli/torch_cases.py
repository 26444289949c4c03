"""Exports small modules, and records what PyTorch computes for them."""

import runpy
from unittest import mock

import torch
from harness import irlens
from safetensors.torch import load_file, save_file
from torch.utils._pytree import tree_map_only


class Module(torch.nn.Module):
    """`function(self, *inputs)` as a module. A keyword is a parameter or a buffer."""

    def __init__(self, function, **state):
        super().__init__()
        self.function = function
        for name, tensor in state.items():
            is_parameter = isinstance(tensor, torch.nn.Parameter)
            (self.register_parameter if is_parameter else self.register_buffer)(name, tensor)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def copies(tensors):
    return tree_map_only(torch.Tensor, torch.clone, tensors)


def save(tensors, path):
    save_file(
        {name: t.detach().resolve_conj().contiguous().clone() for name, t in tensors.items()}, path
    )
    return path


class Recorder(torch.fx.Interpreter):
    """Keeps each tensor or size as it was when it was made."""

    def __init__(self, module):
        super().__init__(module)
        self.values = {}

    def run_node(self, node):
        value = super().run_node(node)
        if isinstance(value, torch.Tensor | int | float):
            dtype = torch.float64 if isinstance(value, float) else None
            self.values[node.name] = torch.as_tensor(value, dtype=dtype).detach().clone()
        return value


def capture(program, inputs):
    """The inputs, the weights and every node's result, by name."""
    state = program.state_dict | program.constants
    weights = [state[spec.target] for spec in program.graph_signature.input_specs if spec.target]
    recorder = Recorder(program.graph_module)
    with torch.no_grad():
        recorder.run(*copies(weights), *copies(inputs))
    return recorder.values


def run(model, inputs, folder, *flags):
    """What irlens computes from these named tensors."""
    given, results = save(inputs, folder / "inputs.safetensors"), folder / "results.safetensors"
    irlens("run", model, "--inputs", given, "-o", results, *flags)
    return copies(load_file(results))


def round_trip(model, folder):
    """The model's IR text, which must read back as itself."""
    text = folder / "model.ir"
    irlens("dump", model, "-o", text)
    assert irlens("dump", text).stdout == text.read_text()
    return text.read_text()


def result_of_script(case):
    """What an extracted case's script computes."""
    with mock.patch("sys.argv", ["script"]):
        return runpy.run_path(str(next(case.glob("*.py"))))["result"]
