"""What ordinary ONNX files hold that a reader can trip on, and what it must refuse."""

import re
import struct

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import irlens, refusal
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node
from onnx_cases import Op, as_stored, declare, load_tensors, make_model, save_tensors

X = np.array([1, -2, 3], "f4")
W = np.arange(100, dtype="f4")  # too long to be printed in place
FLOAT = TensorProto.FLOAT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def save(folder):
    def save(model, name="model.onnx"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(
            model if isinstance(model, bytes) else model.SerializeToString()
        )
        return folder / name

    return save


def dump(path):
    """The text, which must also parse back to itself."""
    text = irlens("dump", path).stdout
    path.with_suffix(".irl").write_text(text)
    assert irlens("dump", path.with_suffix(".irl")).stdout == text
    return text


def run(path, inputs=None):
    """The outputs as lists, which the model's text must give too."""
    given = save_tensors(path.with_name("inputs.safetensors"), inputs or {})
    outputs = [path.with_name(f"{source}.safetensors") for source in ("model", "text")]
    dump(path)
    for source, output in zip((path, path.with_suffix(".irl")), outputs, strict=True):
        irlens("run", source, "--inputs", given, "-o", output)
    results = [{name: x.tolist() for name, x in load_tensors(out).items()} for out in outputs]
    assert results[0] == results[1]
    return results[0]


def typed(name, *shape, dtype=FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def on_x(*nodes, **options):
    return make_model(nodes, [declare("x", X)], **options)


def holding(weight):
    weight.name = "w"
    return make_model([node("Identity", ["w"], ["y"])], weights=[weight])


def branch(*nodes):
    return helper.make_graph(nodes, "branch", [], [onnx.ValueInfoProto(name=nodes[-1].output[0])])


def choose(output, then, otherwise):
    return node("If", ["c"], [output], then_branch=then, else_branch=otherwise)


def field(number, payload):
    """A length-delimited field. Writers may repeat a message, and readers then merge them."""
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def holding_bytes(weight):
    """For a tensor that the onnx package would write differently."""
    model = make_model([node("Identity", ["w"], ["y"])])
    graph = model.graph.SerializeToString() + field(5, weight + field(8, b"w"))
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph)


def external(location, **entries):
    weight = TensorProto(dims=W.shape, data_type=FLOAT, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    return holding(weight)


def sparse(indices, values=(5, 7)):
    model = make_model([node("Identity", ["w"], ["y"])])
    model.graph.sparse_initializer.add(
        values=numpy_helper.from_array(np.array(values, "f4"), "w"),
        indices=numpy_helper.from_array(np.array(indices, "i8")),
        dims=[2, 3],
    )
    return model


def nested_graphs(depth):
    """In bytes, as the onnx package cannot nest this deep."""
    graph = branch(node("Neg", ["x"], ["y"])).SerializeToString()
    for _ in range(depth):
        attribute = field(1, b"body") + field(6, graph)
        graph = field(1, field(4, b"Wrap") + field(5, attribute))
    model = on_x()
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph + field(11, field(1, b"x")))


# Graphs


def test_unsorted_nodes(save):
    nodes = [node("Sub", ["b", "a"], ["y"]), node("Mul", ["a", "a"], ["b"])]
    model = on_x(*nodes, node("Neg", ["x"], ["a"]))
    assert run(save(model), {"x": X}) == {"y": (X * X + X).tolist()}


def test_a_long_chain_in_reverse(save):
    names = ["x", *map(str, range(20_000)), "y"]
    nodes = [node("Neg", [a], [b]) for a, b in zip(names, names[1:], strict=False)]
    text = irlens("dump", save(on_x(*reversed(nodes)))).stdout
    assert re.findall(r"Neg\(%(\w+)\)", text) == names[:-1]


def test_empty_names_leave_out_operands_and_results(save):
    nodes = [
        node("Constant", [], [name], value_ints=[value], name="repeated")
        for name, value in [("start", -1), ("end", -9), ("step", -2)]
    ]
    nodes += [
        node("Slice", ["x", "start", "end", "", "step"], ["y"], name=""),
        node("LayerNormalization", ["y", "y", ""], ["z", "", "inverse"], epsilon=3.0),
    ]
    results = run(save(on_x(*nodes, outputs=["y", "inverse"])), {"x": X})
    assert results == {"y": [3, 1], "inverse": [0.5]}


NAMES = [
    "a b",
    'q"\\',
    "line\nbreak",
    "\x1b[2J\x07",
    "\x9b31m",
    "重み",
    "%x",
    "#",
    "none",
    "0",
    "/",
    "_",
]


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_any_character_in_a_name(name, save):
    twin = name + "!"  # which has the same label, until that is made unique
    nodes = [node("Neg", [name], [twin], name=f"/{name}/Neg"), node("Add", [twin, twin], ["y"])]
    model = make_model(nodes, [typed(name, name)], [twin, "y"])
    assert run(save(model), {name: X}) == {twin: (-X).tolist(), "y": (-2 * X).tolist()}

    model.graph.name = name
    model.graph.node.append(node(name, ["y"], [], name=name, domain=name, **{name: name}))
    assert dump(save(model)).replace("\n", "").isprintable()
    assert refusal("dump", save(on_x(node("Neg", [name], ["y"]))))[:-1].isprintable()


def test_one_value_as_several_outputs(save):
    weights = [numpy_helper.from_array(W, "w")]
    path = save(on_x(node("Neg", ["x"], ["y"]), outputs=["y", "x", "y", "w"], weights=weights))
    assert re.findall(r"output %(\w)", dump(path)) == ["y", "x", "y", "w"]
    assert run(path, {"x": X}) == {"y": (-X).tolist(), "x": X.tolist(), "w": W.tolist()}


@pytest.mark.parametrize(
    ("ir_version", "is_input", "kind"),
    [(3, True, "weight"), (4, True, "input"), (4, False, "weight")],
)
def test_an_initializer_that_is_an_input_is_a_default(ir_version, is_input, kind, save):
    inputs, weights = [declare("w", X)] * is_input, [numpy_helper.from_array(X, "w")]
    path = save(
        make_model([node("Neg", ["w"], ["y"])], inputs, ["y"], weights, ir_version=ir_version)
    )
    assert f"{kind} %w: f32[3] = [1.0, -2.0, 3.0]" in dump(path)
    assert run(path) == {"y": (-X).tolist()}
    assert run(path, {"w": 2 * X}) == {"y": (-2 * X if kind == "input" else -X).tolist()}


def test_subgraphs_use_outer_values_that_come_later(save):
    inner = choose("t", branch(node("Abs", ["late"], ["u"])), branch(node("Exp", ["x"], ["u"])))
    nodes = [choose("y", branch(inner), branch(node("Sin", ["x"], ["t"])))]
    inputs = [declare("x", X), typed("c", dtype=TensorProto.BOOL)]
    text = dump(save(make_model([*nodes, node("Neg", ["x"], ["late"])], inputs)))
    assert text.index("%late: f32[3] = onnx.Neg(%x)") < text.index("f32[3] = onnx.Abs(%late)")


def test_nested_local_functions(save):
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    leak, call = node("LeakyRelu", ["a"], ["b"]), node("Inner", ["a"], ["b"], domain="local")
    leak.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    call.attribute.add(name="slope", ref_attr_name="gain", type=onnx.AttributeProto.FLOAT)
    default = [helper.make_attribute("gain", 0.5)]
    functions = [
        helper.make_function("local", "Outer", ["a"], ["b"], [call], imports, [], default),
        helper.make_function("local", "Inner", ["a"], ["b"], [leak], imports, ["slope"]),
    ]
    use = node("Outer", ["x"], ["y"], domain="local", gain=0.25)
    text = dump(save(on_x(use, functions=functions, opset_imports=imports)))
    assert "local.Outer(%x, gain=0.25)" in text and "function local.Outer(gain=0.5)" in text
    assert re.search(r"local.Inner\(%\S+, slope=\$gain\)", text)
    assert re.search(r"onnx.LeakyRelu\(%\S+, alpha=\$slope\)", text)


# Shapes


def test_unknown_and_named_sizes(save):
    model = make_model([node("Neg", ["x"], ["y"])], [typed("x", -1, None, "batch", "past + 1", 0)])
    assert "%y: f32[?,?,batch,past+1,0]" in dump(save(model))


@pytest.mark.parametrize("stale", [typed("a", 7, 7), typed("a", 3, dtype=TensorProto.INT64)])
def test_stale_value_info(stale, save):
    model = on_x(node("Neg", ["x"], ["a"]), node("Add", ["a", "x"], ["y"]))
    model.graph.value_info.extend([stale, typed("gone", 1), typed("x", 9)])
    path = save(model)
    assert run(path, {"x": X}) == {"y": [0, 0, 0]}
    inferred = irlens("opt", path, "--passes", "infer-shapes")
    assert "%a was declared" in inferred.stderr and "%a: f32[3]" in inferred.stdout


def test_symbolic_sizes_pass_through_shape_arithmetic(save):
    constants = {"zero": [0], "one": 1, "two": [2], "rest": [-1]}
    weights = [numpy_helper.from_array(np.array(v, "i8"), name) for name, v in constants.items()]
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "zero"], ["batch"]),
        node("Gather", ["shape", "one"], ["tokens"]),
        node("Unsqueeze", ["tokens", "zero"], ["tokens_list"]),
        node("Mul", ["tokens_list", "two"], ["doubled"]),
        node("Concat", ["doubled", "batch", "rest"], ["target"], axis=0),
        node("Reshape", ["x", "target"], ["y"]),
    ]
    path = save(make_model(nodes, [typed("x", "batch", "seq", 6)], ["y"], weights))
    assert "%y: f32[2*seq,batch,3]" in dump(path)
    assert "%y: f32[10,4,3]" in irlens("dump", path, "--dim", "seq=5", "--dim", "batch=4").stdout
    x = np.arange(120, dtype="f4").reshape(4, 5, 6)
    assert run(path, {"x": x}) == {"y": x.reshape(10, 4, 3).tolist()}


@pytest.mark.parametrize(
    ("start", "end", "step", "size"),
    [
        (1, 2**62, 1, "n-1"),
        (0, -1, 1, "n-1"),
        (-1, 2**62, 1, "1"),
        (-1, -(2**62), -1, "n"),
        (0, 512, 1, "?"),
        (-512, 2**62, 1, "?"),
        (512, -(2**62), -1, "?"),
        (-1, -512, -1, "?"),
    ],
)
def test_a_slice_has_no_size_where_a_short_axis_would_cut_it(start, end, step, size, folder):
    model, _ = Op("Slice", X, [start], [end], [0], [step]).write(folder)
    model.graph.input[0].CopyFrom(typed("x0", "n"))
    onnx.save(model, "model.onnx")
    assert f"%y0: f32[{size}]" in dump(folder / "model.onnx")


# Tensors

NOT_REAL = ("UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128")


@pytest.mark.parametrize("raw", [False, True], ids=["list", "raw"])
@pytest.mark.parametrize("name", [n for n in TensorProto.DataType.keys() if n not in NOT_REAL])  # noqa: SIM118
def test_each_dtype_in_each_storage(name, raw, save):
    code = TensorProto.DataType.Value(name)
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if name == "BOOL":
        values = [True, False, True]
    elif "INT" in name:
        values = [ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max, 1]
    else:
        limits = ml_dtypes.finfo(dtype)
        values = [limits.min, limits.smallest_subnormal, 1]
    values = np.array(values * 11, dtype)  # an odd count leaves a byte part full
    weight = numpy_helper.from_array(values) if raw else helper.make_tensor("w", code, [33], values)
    assert bool(weight.raw_data) == raw
    expected = as_stored(numpy_helper.to_array(weight))
    assert run(save(holding(weight))) == {"y": expected.tolist()}


def unpacked(number, wire_type, items):
    return b"".join(varint(number << 3 | wire_type) + item for item in items)


def floats(*values):
    return struct.pack(f"<{len(values)}f", *values)


@pytest.mark.parametrize(
    ("dtype", "elements"),
    [
        ("FLOAT", unpacked(4, 5, map(floats, X))),
        ("FLOAT", field(4, floats(1)) + field(4, floats(-2, 3))),
        ("FLOAT", field(4, floats(1)) + unpacked(4, 5, [floats(-2)]) + field(4, floats(3))),
        ("FLOAT", field(9, floats(9, 9, 9)) + field(9, X.tobytes())),
        ("DOUBLE", unpacked(10, 1, [struct.pack("<d", x) for x in X])),
        ("INT8", unpacked(5, 0, map(varint, [1, -2, 3]))),
        ("INT64", field(7, varint(1)) + unpacked(7, 0, map(varint, [-2, 3]))),
    ],
    ids=["unpacked", "two runs", "mixed", "replaced", "doubles", "int8", "int64"],
)
def test_each_encoding_of_a_list(dtype, elements, save):
    header = (
        field(1, varint(3))
        + TensorProto(data_type=TensorProto.DataType.Value(dtype)).SerializeToString()
    )
    assert numpy_helper.to_array(TensorProto.FromString(header + elements)).tolist() == X.tolist()
    assert run(save(holding_bytes(header + elements))) == {"y": X.tolist()}


@pytest.mark.parametrize("shift", range(8))
def test_raw_data_at_each_alignment(shift, save):
    w = W.reshape(10, 10).astype("f8")
    model = make_model([node("MatMul", ["w", "w"], ["y"])], [], ["y"], producer_name="p" * shift)
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    assert run(save(model)) == {"y": (w @ w).tolist()}


@pytest.mark.parametrize("stored", [{}, {"raw_data": b""}])
def test_a_weight_with_no_elements(stored, save):
    assert run(save(holding(TensorProto(dims=[2, 0], data_type=FLOAT, **stored)))) == {
        "y": [[], []]
    }


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["positions", "coordinates"])
def test_a_sparse_weight(indices, save):
    model = sparse(indices)
    model.graph.node.append(
        node("Constant", [], ["z"], sparse_value=model.graph.sparse_initializer[0])
    )
    model.graph.output.add(name="z")
    assert run(save(model)) == dict.fromkeys("yz", [[0, 5, 0], [0, 0, 7]])


@pytest.mark.parametrize("offset", [0, 3, 2**31 + 1, 2**32 + 4])
def test_external_data(offset, folder, save):
    path = save(external("data/../data/w.bin", offset=offset, length=W.nbytes), "in/model.onnx")
    with save(b"", "in/data/w.bin").open("wb") as file:
        file.seek(offset)  # which leaves a hole, and takes no disk
        file.write(W.tobytes() + b"more")
    assert run(path) == {"y": W.tolist()}


def test_external_data_in_a_hugging_face_cache(folder, save):
    (folder / "snapshot").mkdir()
    for name, blob, content in [("m.onnx", "1a", external("w.bin")), ("w.bin", "2b", W.tobytes())]:
        save(content, f"blobs/{blob}")
        (folder / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    assert run(folder / "snapshot/m.onnx") == {"y": W.tolist()}


def test_missing_external_data_stops_only_what_needs_it(save):
    path = save(external("gone.bin"))
    assert "%y: f32[100]" in dump(path)
    message = refusal("run", path, "-o", "out.safetensors")
    assert str(path) in message and "gone.bin" in message


# Modules


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
def test_scopes_from_pytorch(dynamo, folder):
    torch = pytest.importorskip("torch")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            inner = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh())
            self.layers = torch.nn.Sequential(torch.nn.ReLU(), inner)
            self.heads = torch.nn.ModuleList([torch.nn.Sigmoid()])

        def forward(self, x):
            return -self.heads[0](self.layers(x))

    path = folder / "net.onnx"
    torch.onnx.export(Net().eval(), (torch.ones(2, 3),), path, dynamo=dynamo, verbose=False)
    text = dump(path)
    assert re.findall(r"%(\S+\.[a-z]+): \S+ = onnx\.", text) == [
        "layers.0.relu",
        "layers.1.0.gemm",
        "layers.1.1.tanh",
        "heads.0.sigmoid",
    ]
    if dynamo:
        assert "in layers.1.0 (Linear)" in text
        assert f"at test_onnx_reader.py:{Net.forward.__code__.co_firstlineno + 1}" in text


# Refusals

NEGATION = on_x(node("Neg", ["x"], ["y"])).SerializeToString()
USES_ITS_RESULT = branch(node("Neg", ["y"], ["t"]))

BAD = {
    "cycle": (on_x(node("Neg", ["y"], ["a"]), node("Neg", ["a"], ["y"])), "cycle"),
    "self loop": (on_x(node("Add", ["x", "y"], ["y"])), "cycle: 'y'"),
    "cycle through a subgraph": (on_x(node("Loop", [], ["y"], body=USES_ITS_RESULT)), "cycle"),
    "undefined operand": (on_x(node("Neg", ["ghost"], ["y"])), "'ghost' is used"),
    "undefined output": (on_x(), "'y' is used"),
    "inner value used outside": (
        on_x(node("Loop", [], ["a"], body=branch(node("Neg", ["x"], ["y"])))),
        "'y' is used",
    ),
    "defined twice": (on_x(*[node("Neg", ["x"], ["y"])] * 2), "'y' is defined twice"),
    "NUL in a name": (on_x(node("Neg", ["x"], ["y"], name="a\0b")), "NUL"),
    "no opset": (on_x(node("Neg", ["x"], ["y"]), opset_imports=[]), "no opset"),
    "no graph": (onnx.ModelProto(ir_version=10), "no ONNX graph"),
    "cut short": (NEGATION[:20], "cut short"),
    "nested too deep": (nested_graphs(33), "32"),
    "nested far too deep": (nested_graphs(5000), "32"),
    "too few bytes": (
        holding(TensorProto(dims=[3], data_type=FLOAT, raw_data=b"1234")),
        "12 bytes",
    ),
    "too many items": (
        holding(TensorProto(data_type=TensorProto.INT64, int64_data=[1, 2])),
        "disagrees",
    ),
    "no elements": (holding(TensorProto(dims=[3], data_type=FLOAT)), "disagrees"),
    "negative size": (holding(TensorProto(dims=[-1], data_type=FLOAT)), "negative size -1"),
    "size that overflows": (holding(TensorProto(dims=[2**32] * 2, data_type=FLOAT)), "elements"),
    "too many axes": (holding(numpy_helper.from_array(np.ones([1] * 13))), "dimensions"),
    "unknown dtype": (holding(TensorProto(data_type=99)), "element type 99"),
    "integers for floats": (holding(TensorProto(data_type=FLOAT, int32_data=[1])), "not for f32"),
    "floats for integers": (
        holding(TensorProto(data_type=TensorProto.INT32, float_data=[1])),
        "not for i32",
    ),
    "doubles for integers": (
        holding(TensorProto(data_type=TensorProto.INT64, double_data=[1])),
        "not for i64",
    ),
    "sparse position outside": (sparse([1, 6]), "sparse indices"),
    "sparse coordinate outside": (sparse([[0, 1], [0, 3]]), "sparse indices"),
    "sparse indices too few": (sparse([1]), "sparse indices"),
    "external cut short": (external("w.bin", offset=4), "w.bin is cut short"),
    "external length": (external("w.bin", length=8), "disagrees"),
    "external offset": (external("w.bin", offset=-4), "not a size"),
    "external absolute": (external("/no/such/w.bin"), "not inside the model's folder"),
    "external climbing": (external("../in/w.bin"), "not inside the model's folder"),
    "external climbing later": (external("a/.././/../in/w.bin"), "not inside the model's folder"),
}


@pytest.mark.parametrize(("model", "cause"), BAD.values(), ids=BAD)
def test_refusal(model, cause, save):
    save(W.tobytes(), "in/w.bin")
    save(model, "in/bad.onnx")
    message = refusal("dump", "in/bad.onnx")
    assert "in/bad.onnx" in message and cause in message


def test_the_deepest_nesting_that_is_allowed(save):
    assert dump(save(nested_graphs(31))).count("onnx.Wrap") == 31


def test_a_file_cut_anywhere_is_refused(save):
    for size in range(len(NEGATION)):
        assert "model.onnx" in refusal("dump", save(NEGATION[:size]))
