"""irlens.dump_passes around real pass managers, and `diff DIR` on what it wrote."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
import torch
import transformers
from harness import irlens
from onnxscript.rewriter.ort_fusions import optimize_for_ort
from safetensors.numpy import load_file, save_file
from torch.fx.passes import pass_manager as plain_manager
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from torch.fx.passes.infra.pass_manager import PassManager, this_before_that_pass_constraint

import irlens as package

pytestmark = pytest.mark.filterwarnings("error::irlens.CaptureWarning")


@pytest.fixture
def folder(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "dumps"


def steps_of(folder, *flags):
    report = irlens("diff", folder, "--format", "json", *flags, status=None)
    return json.loads(report.stdout)["steps"]


def story(folder):
    return [(step.get("stage"), step["pass"], step["state"]) for step in steps_of(folder)[1:]]


def broken_by(folder):
    """Whatever else changed the graph must be known to be equivalent."""
    steps = [step for step in steps_of(folder, "--numeric") if "numeric" in step]
    doubted = [step for step in steps if not step["numeric"]["equivalent"]]
    assert all(step["numeric"]["first"] for step in doubted), doubted
    return [step["pass"] for step in doubted]


def proto_of(text, **weights):
    header = (
        '<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1, "ai.onnxruntime._fusion": 1]>'
    )
    model = onnx.parser.parse_model(f"{header} g {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def small_model():
    text = (
        "(float[2,64] x) => (float[2,64] y) {a = MatMul(x, w) b = Tanh(a) c = Relu(b) y = Neg(c)}"
    )
    model = ir.from_proto(proto_of(text, w=np.zeros((64, 64), "f4")))
    weight = np.random.default_rng(0).standard_normal((64, 64), "f4") / 8
    model.graph.initializers["w"].const_value = ir.tensor(weight)
    return model


def onnx_pass(name, *actions):
    """It always says that it changed nothing."""

    def call(self, model):
        for action in actions:
            action(model)
        return ir.passes.PassResult(model, False)

    return type(name, (ir.passes.InPlacePass,), {"call": call})()


def replace(old, new):
    def action(model):
        next(node for node in model.graph if node.op_type == old).op_type = new

    return action


def test_what_an_outer_pass_changes_between_inner_ones_is_its_own(folder):
    model, idle = small_model(), onnx_pass("Idle")
    inner = onnx_pass("Inner", replace("Relu", "Abs"))
    outer = onnx_pass("Outer", idle, replace("Tanh", "Sin"), idle, inner, replace("Neg", "Exp"))
    with package.dump_passes(folder):
        ir.passes.Sequential(idle, outer)(model)
        replace("Exp", "Cos")(model)
        idle(model)
        replace("Cos", "Neg")(model)
    assert story(folder) == [
        (None, "Idle", "unchanged"),
        ("Outer", "Idle", "unchanged"),
        (None, "Outer", "changed"),
        ("Outer", "Idle", "unchanged"),
        ("Outer", "Inner", "changed"),
        (None, "Outer", "changed"),
        (None, "outside-passes", "changed"),
        (None, "Idle", "unchanged"),
        (None, "outside-passes", "changed"),
    ]
    assert len(list(folder.glob("weights/*"))) == 1


def test_idle_passes_write_nothing_and_fold_into_a_line(folder):
    with package.dump_passes(folder):
        ir.passes.Sequential(*(onnx_pass(f"Idle{i}") for i in range(30)))(small_model())
    assert [path.name for path in folder.glob("*.onnx")] == ["000_input.onnx"]
    assert [" ".join(line.split()) for line in irlens("diff", folder).stdout.splitlines()] == [
        "000_input.onnx 4 nodes",
        "30 passes 4 nodes no change from Idle0 to Idle29",
        "0 of 30 passes changed the graph",
    ]
    assert [step["nodes"] for step in steps_of(folder)] == [4] * 31


@pytest.mark.parametrize("rows", [[0, 1], [3, 40], [62, 63]])
def test_a_weight_whose_elements_only_move_in_place_has_changed(rows, folder):
    def swap(model):
        weight = model.graph.initializers["w"].const_value.numpy()
        weight[rows] = weight[rows[::-1]]

    with package.dump_passes(folder):
        ir.passes.Sequential(onnx_pass("Swap", swap), onnx_pass("Idle"))(small_model())
    assert broken_by(folder) == ["Swap"]


def test_a_failing_pass_raises_its_own_error_and_the_hooks_are_undone(folder):
    before, finders = ir.passes.PassBase.__call__, list(sys.meta_path)
    with pytest.raises(ZeroDivisionError), package.dump_passes(folder):
        onnx_pass("Fails", replace("Tanh", "Sin"), lambda _: 1 / 0)(small_model())
    assert story(folder) == [(None, "Fails", "changed")]
    assert ir.passes.PassBase.__call__ is before
    assert sys.meta_path == finders


def test_a_folder_that_cannot_be_written_does_not_stop_the_passes(folder):
    folder.write_text("a file")
    model = small_model()
    with pytest.warns(package.CaptureWarning, match="not written"), package.dump_passes(folder):
        assert onnx_pass("Edit", replace("Tanh", "Sin"))(model).model is model


def test_a_missing_hook_point_and_a_block_without_passes_are_told(folder, monkeypatch):
    monkeypatch.delattr(ir.passes.PassBase, "__call__")
    with pytest.warns(package.CaptureWarning) as told, package.dump_passes(folder):
        pass
    assert "has no onnx_ir.passes.PassBase.__call__" in str(told[0].message)
    assert "no pass ran" in str(told[1].message)


def test_two_models_with_the_same_inputs_are_not_compared(folder):
    first, second = small_model(), small_model()
    replace("Tanh", "Sin")(second)
    with package.dump_passes(folder):
        for model in (first, second, first):
            onnx_pass("Idle")(model)
    assert [step["graph"] for step in steps_of(folder)] == ["main"] * 3 + ["main 2"] * 2
    irlens("diff", folder)


def test_values_of_an_onnx_ir_model_may_share_a_name(folder):
    model = small_model()
    package.dump_graph(model, "input", folder=folder)
    for node in list(model.graph)[:3]:
        node.outputs[0].name = "y"
    package.dump_graph(model, "rename", folder=folder)
    assert story(folder) == [(None, "rename", "unchanged")]
    assert [node.outputs[0].name for node in model.graph] == ["y"] * 4


def traced():
    layers = torch.nn.Linear(64, 64), torch.nn.LayerNorm(64), torch.nn.Tanh()
    return torch.fx.symbolic_trace(torch.nn.Sequential(*layers))


def test_fx_passes_may_be_functions_objects_and_managers(folder):
    def idle(module):
        return PassResult(module, True)

    def widen_epsilon(module):
        module.get_submodule("1").eps = 0.1
        return PassResult(module, False)

    class ScaleWeight(PassBase):
        def call(self, module):
            module.get_submodule("0").weight.data[5, 5] *= 50
            return PassResult(module, False)

    def retrace(module):
        return torch.fx.symbolic_trace(module)

    manager = PassManager([widen_epsilon, idle, PassManager([ScaleWeight()])])
    manager.add_constraint(this_before_that_pass_constraint(idle, widen_epsilon))
    passes = set(manager.passes)
    with package.dump_passes(folder, torch.randn(2, 64)):
        plain_manager.PassManager([retrace])(manager(traced()).graph_module)
    assert set(manager.passes) == passes
    changes = {name: state for _, name, state in story(folder)}
    assert changes == {
        "idle": "unchanged",
        "widen_epsilon": "changed",
        "ScaleWeight": "changed",
        "retrace": "unchanged",
    }
    assert sorted(broken_by(folder)) == ["ScaleWeight", "widen_epsilon"]


def test_weights_on_the_meta_device_that_change_places_have_changed(folder):
    def swap(module):
        first, second = module.get_submodule("0"), module.get_submodule("1")
        first.weight, second.weight = second.weight, first.weight
        return module

    layers = (torch.nn.Linear(4, 4, device="meta") for _ in range(2))
    module = torch.fx.symbolic_trace(torch.nn.Sequential(*layers))
    with package.dump_passes(folder, torch.randn(2, 4)):
        plain_manager.PassManager([lambda module: module, swap])(module)
    assert [step["file"] for step in steps_of(folder)] == ["000_input.json", None, "002_swap.json"]
    assert broken_by(folder) == ["swap"]


def test_a_dump_says_which_node_an_fx_node_came_from(folder):
    module = torch.fx.Transformer(torch.export.export(traced(), (torch.randn(2, 64),)).module())
    file = package.dump_graph(module.transform(), "transform", folder=folder)
    nodes = json.loads(file.read_text())["graph_module"]["graph"]["nodes"]
    assert nodes[-1]["metadata"]["from_node"].split(",")[0] == "tanh"


ORT_SCRIPT = """
import irlens
irlens.dump_passes("dumps")
from onnxruntime.transformers.optimizer import optimize_model
optimize_model("model.onnx", num_heads=2, hidden_size=8)
"""


def test_onnx_runtimes_optimiser_is_hooked_though_it_is_imported_later(folder):
    text = """(float[2,3,8] x) => (float[2,3,8] y) <float root = {1.4142135}, float one = {1},
        float half = {0.5}> {i = Identity(x) m = MatMul(i, w) a = Add(m, b) d = Div(a, root)
        e = Erf(d) s = Add(e, one) p = Mul(a, s) y = Mul(p, half)}"""
    random = np.random.default_rng(0).standard_normal
    onnx.save(
        proto_of(text, w=random((8, 8), "f4"), b=random(8, "f4")), folder.with_name("model.onnx")
    )
    # It puts its own folder on the path, so it gets a process of its own.
    subprocess.run([sys.executable, "-c", ORT_SCRIPT], cwd=folder.parent, check=True)
    changed = [name for _, name, state in story(folder) if state == "changed"]
    assert changed == ["optimize_by_onnxruntime", "FusionGelu"]
    assert broken_by(folder) == []


class Llama(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"vocab_size": 64, "hidden_size": 64, "intermediate_size": 48}
        counts = {"num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2}
        self.model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **counts))

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids, attention_mask, use_cache=False).logits


def test_onnxscripts_grouped_attention_drops_the_padding_mask(folder):
    examples = torch.arange(5)[None], torch.ones(1, 5, dtype=torch.long)
    model = torch.onnx.export(Llama().eval(), examples, dynamic_shapes=[{1: "tokens"}] * 2).model
    original = ir.to_proto(model)
    unhooked = optimize_for_ort(ir.from_proto(original))[0]
    with package.dump_passes(folder):
        model = optimize_for_ort(ir.from_proto(original))[0]
    assert ir.to_proto(model) == ir.to_proto(unhooked)
    assert broken_by(folder) == ["fuse_gqa"]
    assert "%attention_mask has padding" in irlens("diff", folder, "--numeric", status=1).stdout

    def gap(mask):
        feed = {"input_ids": examples[0].numpy(), "attention_mask": np.array([mask])}
        protos = (original.SerializeToString(), ir.to_proto(model).SerializeToString())
        return np.abs(
            np.subtract(*(onnxruntime.InferenceSession(p).run(None, feed) for p in protos))
        ).max()

    assert gap([1, 1, 1, 1, 1]) < 1e-5 < 1e-2 < gap([1, 0, 0, 1, 1])


def test_a_mask_that_is_indexed_is_made_as_long_as_the_cache_and_the_new_tokens(tmp_path):
    text = """(float[b,new] x, int64[b,all] mask, float[b,2,old] past) => (float[b,n] y)
        <int64 zero = {0}, int64 one = {1}> {s = Shape<start=1>(x) t = Shape<start=2>(past)
        u = Add(s, t) end = Squeeze(u) places = Range(zero, end, one)
        seen = Gather<axis=1>(mask, places) f = Cast<to=1>(seen) y = %s}"""
    onnx.save(proto_of(text % "Add(f, f)"), tmp_path / "a.onnx")
    onnx.save(proto_of(text % "Sum(f, f)"), tmp_path / "b.onnx")
    report = irlens("diff", tmp_path / "a.onnx", tmp_path / "b.onnx", "--numeric")
    assert "'mask' is [b,all], and is taken as [3,12]" in report.stderr


def run(model, folder, **inputs):
    onnx.save(model, folder / "model.onnx")
    save_file(inputs, folder / "in.safetensors")
    files = "--inputs", folder / "in.safetensors", "-o", folder / "out.safetensors"
    irlens("run", folder / "model.onnx", *files)
    return load_file(folder / "out.safetensors")


@pytest.mark.parametrize("key_format", ["BHSd", "BSHd"])
def test_onnxscripts_own_attention_is_pytorchs(key_format, tmp_path):
    q, k, v, m = torch.randn(4, 1, 3, 3, 3)
    operands = ", ".join(f"float[1,3,3,3] {name}" for name in "qkvm")
    call = f'ai.onnxruntime._fusion.SDPA<scale=0.3, key_format="{key_format}">(q, k, v, m)'
    model = proto_of(f"({operands}) => (float[1,3,3,3] y) {{y = {call}}}")
    given = k.transpose(1, 2).contiguous() if key_format == "BSHd" else k
    y = run(model, tmp_path, q=q.numpy(), k=given.numpy(), v=v.numpy(), m=m.numpy())["y"]
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, m, scale=0.3)
    np.testing.assert_allclose(y, expected, atol=1e-5)


def test_a_norm_that_does_not_centre_has_statistics(tmp_path):
    call = "com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.0>(x, x, g)"
    text = f"(float[1,1,2] x) => (float[1,1,1] m, float[1,1,1] r) {{y, m, r = {call}}}"
    found = run(proto_of(text, g=np.ones(2, "f4")), tmp_path, x=np.full((1, 1, 2), 2, "f4"))
    assert (found["m"].item(), found["r"].item()) == (0, 0.25)


def test_an_output_without_a_formula_is_refused_only_if_it_is_read(tmp_path):
    call = "y, k, v, scores = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x)"
    x = np.ones((1, 3, 8), "f4")
    unread = proto_of(f"(float[1,3,8] x) => (float[1,3,8] y) {{{call}}}")
    np.testing.assert_allclose(run(unread, tmp_path, x=x)["y"], x, rtol=1e-6)
    save_file({"x": x, "y": x, "scores": np.ones((1, 2, 3, 3), "f4")}, tmp_path / "c.safetensors")
    checked = irlens("check", tmp_path / "model.onnx", tmp_path / "c.safetensors", status=3)
    assert "1 ok, 1 unchecked" in checked.stdout
    onnx.save(
        proto_of(f"(float[1,3,8] x) => (float[1,2,3,3] scores) {{{call}}}"), tmp_path / "b.onnx"
    )
    refused = irlens("run", tmp_path / "b.onnx", "-o", tmp_path / "b.safetensors", status=2)
    assert "its output 4 is not supported" in refused.stderr
