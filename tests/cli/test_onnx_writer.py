"""What irlens writes, against what it read, onnx.checker and ONNX Runtime."""

import numpy as np
import onnx
import pytest
from graphs import EXAMPLE, normal, write_graph
from harness import irlens, refusal
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx_cases import NODE_DATA, declare, make_model, run_onnxruntime
from onnx_protos import plain

X = normal(2, 3)
OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("my.ops", 1)]


def saved(folder, model):
    onnx.save(model, folder / "in.onnx")
    return folder / "in.onnx"


def written(folder, source, passes="exec{cmd=cp}"):
    """By default it is written, read and written again, with no other change."""
    irlens("opt", source, "--passes", passes, "-o", folder / "out.onnx")
    return onnx.load(folder / "out.onnx")


def through_text(folder, source):
    irlens("opt", source, "--passes", "cse", "-o", folder / "text.irl")
    return written(folder, folder / "text.irl")


CASES = sorted(path.name for path in NODE_DATA.iterdir())
SAMPLE = CASES[::60] + [
    "test_if_opt",
    "test_loop16_seq_none",
    "test_scan9_sum",
    "test_cast_FLOAT_to_INT4",
    "test_ai_onnx_ml_label_encoder_tensor_mapping",
]


@pytest.mark.parametrize("name", SAMPLE)
def test_onnxs_own_models_come_back_the_same(tmp_path, name):
    source = NODE_DATA / name / "model.onnx"
    assert plain(written(tmp_path, source)) == plain(onnx.load(source))
    onnx.checker.check_model(through_text(tmp_path, source), full_check=True)


def annotated(message):
    message.doc_string = f"about a {message.DESCRIPTOR.name}"
    message.metadata_props.add(key="owner", value=message.DESCRIPTOR.name)
    return message


def sparse(name):
    values = numpy_helper.from_array(np.float32([5, 6]), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([1, 4])), [2, 3])


def odd_node():
    tensor = numpy_helper.from_array(X, "named")
    body = helper.make_graph(
        [helper.make_node("Neg", ["x"], ["inner"])], "body", [], [declare("inner", X)]
    )
    sequence = helper.make_sequence_type_proto(helper.make_tensor_type_proto(1, ["n", 2]))
    items = {"f": 0.1, "i": -3, "s": b"a\0\xff", "t": tensor, "g": body, "sp": sparse("s")}
    items |= {"tp": sequence, "words": helper.make_tensor("w", TensorProto.STRING, [1], [b"a"])}
    lists = {f"{name}_list": [item, item] for name, item in items.items()}
    node = helper.make_node(
        "odd.name:1", ["x", "", "sparse"], ["", "odd"], "node", domain="my.ops", **items, **lists
    )
    for kind in ("FLOATS", "INTS", "STRINGS", "TENSORS", "GRAPHS"):
        node.attribute.add(name=f"no_{kind}", type=getattr(AttributeProto, kind))
    return annotated(node)


def leaky_function(overload=""):
    node = helper.make_node("LeakyRelu", ["a"], ["b"])
    node.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    return helper.make_function(
        "my.ops", "Leaky", ["a"], ["b"], [node], OPSETS[:1], ["slope"], overload=overload
    )


def test_everything_in_a_model_is_kept(tmp_path):
    x = annotated(helper.make_tensor_value_info("x", 1, ["batch-size", "past + 1"]))
    x.type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    element = helper.make_tensor_type_proto(TensorProto.INT64, [None])
    containers = [
        helper.make_value_info("map", helper.make_map_type_proto(TensorProto.STRING, element)),
        helper.make_value_info("optional", helper.make_optional_type_proto(element)),
        helper.make_sparse_tensor_value_info("thin", 1, [2]),
    ]
    function = annotated(leaky_function("second"))
    function.attribute_proto.append(helper.make_attribute("unused", [1.5]))
    function.value_info.append(annotated(declare("b", X)))
    call = helper.make_node("Leaky", ["odd"], ["y"], domain="my.ops", overload="second", slope=0.5)
    weights = [annotated(numpy_helper.from_array(X, name)) for name in ("w", "default")]
    model = make_model(
        [odd_node(), call],
        [x, declare("default", X), *containers],
        [annotated(declare("y", X))],
        weights,
        opset_imports=OPSETS,
        functions=[function],
        producer_name="maker",
        producer_version="1.2",
        domain="org.example",
        model_version=7,
    )
    model.graph.sparse_initializer.append(sparse("sparse"))
    model.graph.value_info.extend([annotated(declare("odd", X)), declare("w", X)])
    annotated(annotated(model).graph)
    source = saved(tmp_path, model)
    assert plain(written(tmp_path, source)) == plain(model)

    first = (tmp_path / "out.onnx").read_bytes()
    written(tmp_path, source)
    assert (tmp_path / "out.onnx").read_bytes() == first


def test_weights_of_every_dtype_are_kept(tmp_path):
    def weight(code):
        elements = [b"a", b"", b"c"] if code == TensorProto.STRING else [1, 0, 1]
        return helper.make_tensor(f"w{code}", code, [3], elements)

    weights = [weight(code) for code in TensorProto.DataType.values() if code]
    model = make_model([], [declare("y", X)], [declare("y", X)], weights, ir_version=8)
    result = written(tmp_path, saved(tmp_path, model))
    assert plain(result.graph) == plain(model.graph)
    assert result.ir_version == 13, "that of 2-bit integers"


def test_an_inferred_size_is_spelled_as_the_file_spells_it(tmp_path):
    x = helper.make_tensor_value_info("x", 1, ["batch-size"])
    model = make_model([helper.make_node("Neg", ["x"], ["y"])], [x])
    assert written(tmp_path, saved(tmp_path, model), "infer-shapes").graph.output[0].type == x.type


def test_a_reference_in_text_gets_its_type_from_the_call(tmp_path):
    call = helper.make_node("Leaky", ["x"], ["y"], domain="my.ops", slope=0.25)
    interface = [declare("x", X)], [declare("y", X)]
    model = make_model([call], *interface, opset_imports=OPSETS, functions=[leaky_function()])
    result = through_text(tmp_path, saved(tmp_path, model))
    onnx.checker.check_model(result, full_check=True)
    assert np.array_equal(run_onnxruntime(result, {"x": X})["y"], np.where(X < 0, X / 4, X))


def test_text_that_onnx_could_not_say_as_it_is(tmp_path):
    """A function with a weight, a region that hides a name, and one that passes a value on."""
    (tmp_path / "m.irl").write_text(
        """irlens 1 onnx opset onnx 13 opset my 1
        graph "" {
          input %x: f32[2,3]
          input %c: bool[]
          %a = my.Twice(%x)
          %y: f32[2,3] = onnx.If(%c, else_branch=graph e { output %x }, then_branch=graph t {
            %n = onnx.Neg(%x)  as a
            %m: f32[2,3] = onnx.Sub(%a, %n)
            output %m
          })
          output %y
        }
        function my.Twice() { input %p weight %k: f32[] = 2.0 %q = onnx.Mul(%p, %k) output %q }"""
    )
    result = written(tmp_path, tmp_path / "m.irl")
    onnx.checker.check_model(result, full_check=True)
    assert result.ir_version == 8, "that of functions"
    for choice, expected in ((True, 2 * X + X), (False, X)):
        outputs = run_onnxruntime(result, {"x": X, "c": np.array(choice)})
        assert np.array_equal(outputs["y"], expected)


@pytest.mark.parametrize(
    ("scope", "line", "version"), [("in a.0.b", "", 9), ("in a.0.b (Block)", "at net.py:7", 10)]
)
def test_a_node_keeps_its_module(tmp_path, scope, line, version):
    body = f"input %x: f32[2]\n{scope}\n%y: f32[2] = onnx.Neg(%x) {line}\noutput %y"
    assert written(tmp_path, write_graph(tmp_path, body)).ir_version == version
    text = irlens("dump", tmp_path / "out.onnx").stdout
    assert f"{scope}\n  %a.0.b.neg: f32[2]" in text and line in text


def test_the_oldest_version_lists_a_folded_weight_as_an_input(tmp_path):
    nodes = [helper.make_node("Neg", ["w"], ["n"]), helper.make_node("Add", ["x", "n"], ["y"])]
    inputs, weights = [declare("x", X), declare("w", X)], [numpy_helper.from_array(2 * X, "w")]
    model = make_model(nodes, inputs, [declare("y", X)], weights, opset=8, ir_version=3)
    result = written(tmp_path, saved(tmp_path, model), "fold-constants,dce")
    onnx.checker.check_model(result, full_check=True)
    assert result.ir_version == 3 and [i.name for i in result.graph.input] == ["x", "n"]
    assert np.array_equal(run_onnxruntime(result, {"x": X})["y"], -X)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("weight %y: f32[2] = absent", "the weight 'y': its elements are absent"),
        ("%y = onnx.Neg(3)", "an argument without a name must be a value"),
        ("%y = onnx.Constant(value_ints=[[1]])", "attribute 'value_ints': ONNX has no attribute"),
        ('input %y: "seq(f32[2]"', "the type 'seq(f32[2]'"),
    ],
)
def test_what_onnx_cannot_hold_is_refused(tmp_path, body, cause):
    source, out = write_graph(tmp_path, f"{body}\noutput %y"), tmp_path / "out.onnx"
    out.write_text("earlier")
    assert cause in refusal("opt", source, "--passes", "dce", "-o", out)
    assert out.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_a_pytorch_graph_is_refused(tmp_path):
    assert "is a PyTorch graph" in refusal("opt", EXAMPLE, "-o", tmp_path / "out.onnx")
