"""A drawn ATen node: what PyTorch gives for it, and its line of IR text.

A generator names the arguments as the schemas do, and may serve several operators: each takes those
that it has. Every flag that a generator leaves alone is drawn here. IR text stands in for an
export, which is slow.
"""

import functools
import json
import re
from fnmatch import fnmatch

import numpy as np
import torch
from drawing import Dice, Drawn, Generators
from harness import irlens
from torch.utils._pytree import tree_leaves, tree_map_only

GENERATORS = draws = Generators()
DTYPES = {torch.float32: "f32", torch.float64: "f64", torch.int64: "i64"}


def overload_of(op):
    packet, _, overload = op.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


@functools.cache
def schemas():
    """Of each ATen operator that irlens has."""
    listed = re.findall(r"^aten\.(\S+)", irlens("list", "ops").stdout, re.M)
    return {op: overload_of(op)._schema for op in listed}


def generator_of(op):
    """A name with no overload stands for all of them, and may be a pattern."""
    packet = op.partition(".")[0]
    return GENERATORS.get(op) or next(
        (g for name, g in GENERATORS.items() if fnmatch(packet, name)), None
    )


class NodeDice(Dice):
    def __init__(self, seed, op):
        super().__init__(seed)
        self.op, self.formals = op, {formal.name: formal for formal in schemas()[op].arguments}
        spatial = re.search(r"(\d)d", op)
        self.rank = int(spatial[1]) if spatial else self.randint(1, 3)

    def takes_list(self, name):
        return name in self.formals and "List" in str(self.formals[name].type)

    def flag_for(self, formal):
        return self.maybe(self.flag(), 0.8 if formal.has_default_value() else 1)


def draw_arguments(dice):
    """None stands for the default, if there is one."""
    drawn, arguments = generator_of(dice.op).draw(dice), {}
    for name, formal in dice.formals.items():
        is_flag = str(formal.real_type) == "bool" and name not in drawn
        value = dice.flag_for(formal) if is_flag else drawn.get(name)
        if value is not None or not formal.has_default_value():
            arguments[name] = value
    return arguments


def type_text(x):
    dtype = "bool" if x.dtype == bool else f"{x.dtype.kind}{8 * x.itemsize}"
    return f"{dtype}[{','.join(map(str, x.shape))}]"


def argument_text(x, name, inputs):
    """Each array joins `inputs`."""
    if isinstance(x, np.ndarray):
        inputs[f"{name}_x{len(inputs)}"] = x
        return f"%{name}_x{len(inputs) - 1}"
    if isinstance(x, list):
        return f"[{', '.join(argument_text(item, name, inputs) for item in x)}]"
    return json.dumps(x) if isinstance(x, str) else DTYPES.get(x) or str(x).lower()


def by_pytorch(op, arguments):
    """None if it rejects them."""
    tensors = tree_map_only(np.ndarray, lambda x: torch.from_numpy(x.copy()), arguments)
    try:
        results = tree_leaves(overload_of(op)(**tensors))
    except (RuntimeError, IndexError, ValueError):
        return None
    return [torch.as_tensor(y).resolve_conj().contiguous().numpy() for y in results]


def answer(op, arguments):
    """PyTorch 2.10 repeats the first row, where antialiasing gives a single column."""
    results = by_pytorch(op, arguments)
    if results and "_aa" in op and results[0].shape[-1] == 1:
        return [by_pytorch(op, transposed(arguments))[0].swapaxes(-1, -2).copy()]
    return results


def transposed(resizing):
    swapped = {"scales_h": "scales_w", "scales_w": "scales_h"}
    return {
        swapped.get(name, name): x.swapaxes(-1, -2)
        if isinstance(x, np.ndarray)
        else x[::-1]
        if isinstance(x, list)
        else x
        for name, x in resizing.items()
    }


def draw_node(op, name):
    dice, inputs = NodeDice(name, op), {}
    arguments = draw_arguments(dice)
    results = answer(op, arguments)
    if not results:
        return None
    if "embedding_bag" in op:  # the others serve the backward pass, and are each kernel's own
        del results[1:]
    results = {f"{name}_y{i}": y for i, y in enumerate(results)}
    given = ", ".join(f"{key}={argument_text(x, name, inputs)}" for key, x in arguments.items())
    line = f"{', '.join(f'%{n}: {type_text(y)}' for n, y in results.items())} = aten.{op}({given})"
    return Drawn(op, line, arguments, inputs, results, dice.has_ties)


def write_model(nodes, folder):
    lines = [f"input %{name}: {type_text(x)}" for node in nodes for name, x in node.inputs.items()]
    lines += [node.node for node in nodes] + [
        f"output %{y}" for node in nodes for y in node.results
    ]
    (folder / "model.irl").write_text("irlens 1 fx\ngraph main {\n" + "\n".join(lines) + "\n}\n")
    return folder / "model.irl"
