"""Graphs that are extreme in one way each, and the commands to try on them.

Each has the input x and the output y, and `size` says how far it goes.
"""

import json

import numpy as np
import onnx
from graphs import write_tensors
from onnx import helper

X = np.array([[-1, 0.5], [2, 3]], np.float32)


def names(size):
    return ["x", *(f"v{i}" for i in range(1, size)), "y"]


def steps(size):
    """Each node's number, operand and result."""
    every = names(size)
    return zip(range(size), every, every[1:], strict=False)


def text(dialect, lines, sizes="2,2"):
    head = ["irlens 1", dialect, "opset onnx 20" * (dialect == "onnx")]
    return "\n".join([*head, "graph g {", f"input %x: f32[{sizes}]", *lines, "output %y }"])


def onnx_model(nodes):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, X.shape) for name in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]).SerializeToString()


def backwards_chain(size):
    nodes = [helper.make_node(("Neg", "Relu")[i % 2], [a], [b]) for i, a, b in steps(size)]
    return onnx_model(nodes[::-1])


def layers(size):
    return onnx_model(
        helper.make_node("Add", [a, "x"], [b], f"/layers.{i // 4}/Add_{i % 4}")
        for i, a, b in steps(size)
    )


def idle_chain(size):
    forms = ["Identity(%{})", "Cast(%{}, to=1)", "Transpose(%{}, perm=[1, 0])"]
    return text("onnx", (f"%{b} = onnx.{forms[i % 3].format(a)}" for i, a, b in steps(size)))


def constant_chain(size):
    chain = (f"%c{i + 1} = onnx.Neg(%c{i})" for i in range(size))
    return text("onnx", ["weight %c0: f32[] = 1.0", *chain, f"%y = onnx.Add(%x, %c{size})"])


def many_weights(size):
    line = "weight %w{0}: f32[2,2] = [0.0, 1.0, 1.0, {0}e-12] %{2} = onnx.MatMul(%{1}, %w{0})"
    return text("onnx", (line.format(*step) for step in steps(size)))


def chain_in_a_region(size):
    chain = " ".join(f"%c{i + 1} = onnx.Add(%c{i}, %x)" for i in range(size))
    branches = (
        f"then_branch=graph a {{ %c0 = onnx.Neg(%x) {chain} output %c{size} }}, "
        "else_branch=graph b { output %x }"
    )
    return text("onnx", ["weight %c: bool[] = true", f"%y = onnx.If(%c, {branches})"])


def many_operands(size):
    terms = [f"%t{i}" for i in range(size)]
    lines = [f"{term} = onnx.Neg(%x)" for term in terms]
    return text("onnx", [*lines, f"%y = onnx.Sum({', '.join(terms)})"])


def many_pieces(size):
    pieces = ", ".join(f"%p{i}" for i in range(size))
    lines = [
        f"%all = onnx.Concat({', '.join(['%x'] * size)}, axis=0)",
        f"{pieces} = onnx.Split(%all, axis=0, num_outputs={size})",
        f"%y = onnx.Max({pieces})",
    ]
    return text("onnx", lines)


def deep_modules(size):
    path = ".".join(f"m{i % 7}" for i in range(size))
    return text("fx", [f"in {path} %v = aten.neg(%x)", f"in {path}.last %y = aten.relu(%v)"])


def writes_through_views(size):
    return fx_program(
        [
            ("clone.default", "x", "c0"),
            *(("t.default", f"c{i}", f"c{i + 1}") for i in range(size)),
            ("neg_.default", f"c{size}", "written"),
            ("relu.default", "c0", "y"),
        ]
    )


def fx_chain(size):
    return fx_program([(("neg.default", "relu_.default")[i % 2], a, b) for i, a, b in steps(size)])


def fx_program(calls):
    def tensor(name):
        return {"as_tensor": {"name": name}}

    sizes, strides = ([{"as_int": n} for n in pair] for pair in (X.shape, (2, 1)))
    meta = {"dtype": 7, "sizes": sizes, "strides": strides}
    nodes = [
        {
            "target": f"torch.ops.aten.{op}",
            "inputs": [{"name": "self", "arg": tensor(a), "kind": 1}],
            "outputs": [tensor(b)],
        }
        for op, a, b in calls
    ]
    graph = {
        "inputs": [tensor("x")],
        "outputs": [tensor("y")],
        "nodes": nodes,
        "tensor_values": dict.fromkeys(["x", *(b for _, _, b in calls)], meta),
    }
    signature = {
        "input_specs": [{"user_input": {"arg": tensor("x")}}],
        "output_specs": [{"user_output": {"arg": tensor("y")}}],
    }
    module = {"graph": graph, "signature": signature}
    return json.dumps({"graph_module": module, "schema_version": {"major": 8, "minor": 15}})


GRAPHS = [
    backwards_chain,
    layers,
    idle_chain,
    constant_chain,
    many_weights,
    chain_in_a_region,
    many_operands,
    many_pieces,
    deep_modules,
    fx_chain,
    writes_through_views,
]
FUSIONS = "fuse-conv-bn,fuse-norm,fuse-gelu,fuse-attention,fuse-linear"
# In order, as some read what others wrote.
COMMANDS = [
    "dump model -o text.irl",
    "dump text.irl --fold",
    "dump model --summary",
    "dump model --max-tokens 2000",
    "dump model --around x",
    "dump model --format json",
    "dump model --format dot",
    "dump model --style autodeploy",
    "lint model",
    "opt model --dump-dir dumps -o tidy.irl",
    f"opt model --passes {FUSIONS},decompose,convert-precision,fake-quant -o narrow.irl",
    "opt model --passes dce,cse,set-shapes{x=2x2} --verify",
    "diff model text.irl",
    "diff model tidy.irl --numeric",
    "diff model narrow.irl --format html",
    "diff dumps",
    "run model --inputs x.safetensors --all -o dense.safetensors",
    "check model dense.safetensors --drift",
    "run model --inputs x.safetensors -o ends.safetensors",
    "check model ends.safetensors --inputs x.safetensors --format html",
    "compare dense.safetensors dense.safetensors",
    "extract model y --capture ends.safetensors --inputs x.safetensors -o case",
]


def write_case(folder, graph, size):
    content = graph(size)
    (folder / "model").write_bytes(content.encode() if isinstance(content, str) else content)
    write_tensors(folder, {"x": X}, "x.safetensors")
    write_tensors(folder, {"x": X, "y": X * 1e9 + 7}, "wrong.safetensors")
