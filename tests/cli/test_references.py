"""A custom operator keeps its name in a dump, and is computed through its body or its reference."""

import warnings

import onnx
import onnx_ir
import pytest
import torch
from harness import irlens
from onnxscript import opset18, script
from onnxscript.values import Opset
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.export import Dim
from torch_cases import Module, copies, result_of_script

import irlens as package

library = torch.library.Library("irlens_bodies", "FRAGMENT")
ops = torch.ops.irlens_bodies
traces = []


def norm(x: Tensor, eps: float, w: Tensor | None = None) -> Tensor:
    rows = x.reshape(-1, x.shape[-1])
    y = (rows * torch.rsqrt(rows.pow(2).mean(1, keepdim=True) + eps)).view(x.shape)
    return y if w is None else y * w


def custom(name, function, mutates=(), fake=lambda x, *_, **__: torch.empty_like(x)):
    op = torch.library.custom_op(f"irlens_bodies::{name}", function, mutates_args=mutates)
    op.register_fake(fake)
    return op


def counted(x: Tensor, eps: float, w: Tensor | None = None) -> Tensor:
    traces.append(eps)
    return norm(x, eps, w)


def kernel(x: Tensor, eps: float = 0.5) -> Tensor:
    return torch.from_numpy(norm(x, eps).numpy())


def attend(k: Tensor, at: Tensor, caches: list[Tensor]) -> Tensor:
    caches[0].index_copy_(0, at, k)
    caches[1][:, 1:].mul_(torch.tensor([1.0, 2.0, 3.0]))
    return k + caches[0].sum(0)


def store(k: Tensor, cache: Tensor) -> None:
    torch.neg(ops.norm(k, 0.1)[1], out=cache[0])


def strided(x: Tensor, count: int) -> Tensor:
    return x / count if x.is_contiguous() else x.flip(0) * count


custom("strided", strided)
custom("norm", counted)
custom("kernel", kernel)
custom("attend", attend, ["caches"])
custom("store", store, ["cache"], lambda k, cache: None)
library.define("pair(Tensor x, *, float by=2.0) -> (Tensor, Tensor)")
library.impl("pair", lambda x, by=2.0: (x * by, x.sum(0)), "CPU")
library.impl("pair", lambda x, by=2.0: (x + 0, x[0] + 0), "Meta")
library.define("twice(Tensor x) -> Tensor")
library.impl("twice", lambda x: x * 2)
library.define("scale_(Tensor(a!) x, Tensor(b!) total, SymInt by) -> Tensor(a!)")
library.impl(
    "scale_",
    lambda x, total, by: (total.add_(x.sum(0)), x.mul_(by))[1],
    "CompositeExplicitAutograd",
)
library.impl("scale_", lambda x, total, by: x, "Meta")


def random(*shapes):
    generator = torch.Generator().manual_seed(0)
    return tuple(torch.randn(shape, generator=generator) for shape in shapes)


def exported(function, inputs, is_dynamic=False):
    shapes = [({0: Dim.DYNAMIC}, *[None] * (len(inputs) - 1))] if is_dynamic else None
    module = Module(lambda _, *given: function(*given))
    return torch.export.export(module, copies(inputs), dynamic_shapes=shapes)


def dump(folder, function, inputs, is_dynamic=False, **options):
    program = exported(function, inputs, is_dynamic)
    return package.dump_graph(program, "pass", folder=folder, **options).with_suffix(".irl")


def assert_runs_as_pytorch(text, function, inputs):
    """In what it returns, and in what it leaves in its inputs."""
    given, found = text.parent.parent / "given.safetensors", text.parent.parent / "out.safetensors"
    save_file({f"inputs_{at}": each for at, each in enumerate(inputs)}, given)
    irlens("run", text, "--inputs", given, "-o", found)
    wanted = [*function(*(after := copies(inputs)))]
    wanted += [new for new, old in zip(after, inputs, strict=True) if not torch.equal(new, old)]
    results = load_file(found).values()
    for each in wanted:
        assert any(r.shape == each.shape and torch.allclose(r, each, atol=1e-5) for r in results)


def test_a_fusion_is_shown_and_judged(tmp_path):
    inputs = random((6, 16), 16)
    for function in norm, ops.norm:
        dump(tmp_path, lambda x, w, f=function: f(x, 1e-5, w).tanh(), inputs, is_dynamic=True)
    history = irlens("diff", tmp_path, "--numeric").stdout
    assert "nodes became 1 irlens_bodies.norm" in history and " 2 nodes " in history
    assert "added" not in history and "function" not in history
    dump(tmp_path, lambda x, w: ops.norm(x, 1e-2, w).tanh(), inputs, is_dynamic=True)
    texts = sorted(tmp_path.glob("*.irl"))
    assert irlens("diff", *texts[1:], status=1).stdout.startswith("1 change")
    assert "irlens_bodies.norm" in irlens("diff", *texts[1:], "--numeric", status=1).stdout
    irlens("lint", texts[1])


def test_each_way_of_calling_gets_its_own_body_from_one_trace(tmp_path):
    def forward(x, w):
        for _ in range(3):
            x = ops.norm(x, 0.5, w)
        return x, ops.norm(x, 2.0, w), ops.norm(x, 0.5), ops.norm(x.unflatten(1, (2, 4)), 0.5)

    program = exported(forward, random((6, 8), 8), is_dynamic=True)
    traces.clear()
    for name in "first", "later":
        text = package.dump_graph(program, name, folder=tmp_path / "dumps").with_suffix(".irl")
        assert len(traces) == 4
    assert_runs_as_pytorch(text, forward, random((3, 8), 8))
    irlens("opt", text, "--passes", "inline", "--verify", "-o", inlined := text.with_stem("plain"))
    assert "irlens_bodies" not in inlined.read_text()


def test_a_call_whose_literal_is_edited_has_no_body(tmp_path):
    text = dump(tmp_path, lambda x: ops.norm(x, 0.5), random((6, 8)))
    (edited := tmp_path / "edited.irl").write_text(text.read_text().replace("=0.5", "=0.7", 1))
    assert "no reference for these" in irlens("diff", text, edited, "--numeric", status=3).stdout


CALLS = {
    "Library.impl": lambda k, cache: (*ops.pair(k), *ops.pair(cache, by=3.0)),
    "writes to a list": lambda k, cache: (
        ops.attend(k, torch.arange(2) * 2, [cache[:3], cache[3:]]),
        cache * 2,
    ),
    "returns nothing, and nests": lambda k, cache: (ops.store(k, cache[1:]), cache.sin())[1:],
    "a composite": lambda k, cache: (ops.twice(k),),
    "returns what it writes": lambda k, cache: (ops.scale_(k, cache[1], 3) + 1, k.sin()),
}


@pytest.mark.parametrize("case", CALLS)
def test_a_body_computes_what_pytorch_does(case, tmp_path):
    inputs = random((2, 4), (5, 4))
    assert_runs_as_pytorch(dump(tmp_path / "dumps", CALLS[case], inputs), CALLS[case], inputs)


@pytest.mark.parametrize("has_v2", [False, True])
@pytest.mark.parametrize("case", ["writes to a list", "returns nothing, and nests"])
def test_auto_functionalized_is_the_call_that_it_wraps(case, has_v2, tmp_path):
    program = exported(CALLS[case], inputs := random((2, 4), (5, 4)))
    package.dump_graph(program, "export", folder=tmp_path / "dumps")
    with torch._inductor.config.patch(enable_auto_functionalized_v2=has_v2):
        functional = torch.fx.experimental.proxy_tensor.make_fx(
            torch._subclasses.functional_tensor.dispatch_functionalize(
                lambda inputs_0, inputs_1: CALLS[case](inputs_0, inputs_1.clone()),
                torch._subclasses.functional_tensor.FunctionalTensorMode(),
            )
        )(*inputs)
    for at, node in enumerate(functional.graph.find_nodes(op="placeholder")):
        node.name = f"inputs_{at}"
    text = package.dump_graph(functional, "a", folder=tmp_path / "plain").with_suffix(".irl")
    assert f"auto_functionalized{'_v2' * has_v2}(" in text.read_text()
    assert_runs_as_pytorch(text, functional, inputs)
    package.dump_graph(program.run_decompositions({}), "functionalise", folder=tmp_path / "dumps")
    irlens("diff", tmp_path / "dumps", "--numeric")


@pytest.mark.parametrize("key", [ops.kernel, ops.kernel.default, "irlens_bodies::kernel"], ids=str)
def test_a_reference_stands_for_a_kernel_from_then_on(key, tmp_path):
    inputs = random((6, 8))
    dump(tmp_path, lambda x: norm(x, 0.5), inputs)
    dump(tmp_path, ops.kernel, inputs, references={key: norm})
    dump(tmp_path, lambda x: ops.kernel(x * 1), inputs)
    irlens("diff", tmp_path, "--numeric")


@pytest.mark.filterwarnings("ignore")
def test_a_reference_that_is_given_late_is_no_change(tmp_path):
    for references in None, {ops.kernel: norm}:
        dump(tmp_path, lambda x: ops.kernel(x).sin(), random((6, 8)), references=references)
    assert "no change" in irlens("diff", tmp_path, "--numeric").stdout


def test_a_kernel_is_checked_against_its_reference(tmp_path):
    [x] = inputs = random((6, 8))
    text = dump(tmp_path / "dumps", ops.kernel, inputs, references={ops.kernel: norm})
    save_file({"inputs_0": x, "kernel": ops.kernel(x)}, capture := tmp_path / "c.safetensors")
    irlens("check", text, capture)
    save_file({"inputs_0": x, "kernel": ops.kernel(x, 0.6)}, capture)
    assert "= irlens_bodies.kernel" in irlens("check", text, capture, status=1).stdout
    irlens("extract", text, "kernel", "--capture", capture, "-o", case := tmp_path / "case")
    assert torch.allclose(result_of_script(case), norm(x, 0.5))


def test_a_window_inside_a_body_is_tried_past(tmp_path):
    def windowed(x, eps):
        return torch.where(torch.arange(x.shape[0])[:, None] < 40, x + eps, x)

    dump(tmp_path, lambda x: x + 0.5, random((6, 8)), True)
    dump(tmp_path, ops.kernel, random((6, 8)), True, references={ops.kernel: windowed})
    irlens("diff", tmp_path, "--numeric", status=1)


def test_a_reference_may_be_compiled_or_vmapped(tmp_path):
    by_row = torch.compile(
        lambda x, eps: torch.vmap(lambda row: norm(row, eps))(x), backend="eager"
    )
    dump(tmp_path, lambda x: norm(x, 0.5), random((6, 8)))
    dump(tmp_path, ops.kernel, random((6, 8)), references={ops.kernel: by_row})
    irlens("diff", tmp_path, "--numeric")


def test_calls_that_differ_in_a_size_or_a_stride_alone_are_told_apart(tmp_path):
    def forward(x):
        square = x[:, :4].t() @ x[:, 4:]
        return ops.strided(square, x.shape[0]), ops.strided(square.t(), x.shape[0] + 1)

    text = dump(tmp_path / "dumps", forward, random((6, 8)), is_dynamic=True)
    assert_runs_as_pytorch(text, forward, random((3, 8)))


def test_a_body_that_changed_is_a_change(tmp_path):
    texts = [
        dump(tmp_path, ops.kernel, random((6, 8)), references={ops.kernel: function})
        for function in (norm, lambda x, eps: norm(x, eps * 2))
    ]
    irlens("diff", *texts, status=1)
    irlens("diff", *texts, "--numeric", status=1)


BRANCHES = {
    "a limit": (lambda x, eps: norm(x, eps) if x.shape[0] * 2 < 100 else x + 1, 3),
    "a loop": (lambda x, eps: torch.stack([norm(x[i], eps) for i in range(x.shape[0])]), 6),
}


@pytest.mark.parametrize("case", BRANCHES)
def test_a_body_that_branches_on_a_size_holds_only_on_that_branch(case, tmp_path):
    (function, rows), folder = BRANCHES[case], tmp_path / "dumps"
    dump(folder, lambda x: norm(x, 0.5), random((6, 8)), True)
    text = dump(folder, ops.kernel, random((6, 8)), True, references={ops.kernel: function})
    assert_runs_as_pytorch(text, lambda x: [function(x, 0.5)], random((rows, 8)))
    other = ["--shape", "inputs_0=50x8"]
    assert (
        "branches on a size"
        in irlens("run", text, *other, "-o", tmp_path / "o.npz", status=2).stderr
    )
    assert "unchecked  %kernel" in irlens("diff", folder, "--numeric", status=3).stdout
    irlens("diff", *sorted(folder.glob("*.irl")), "--numeric", "--shape", "inputs_0=6x8")


@script(Opset("my.parts", 1))
def halved(x):
    return opset18.Div(x, 2.0)


@script(Opset("anywhere", 1))
def leaky(x, alpha: float = 0.5):
    return opset18.LeakyRelu(halved(x), alpha=alpha)


@pytest.mark.parametrize("alpha, status", [(0.25, 0), (0.3, 1)])
@pytest.mark.parametrize("form", ["onnxscript", "proto"])
def test_an_onnx_operator_takes_a_function(form, alpha, status, tmp_path):
    head = '<ir_version: 8, opset_import: ["": 18, "my.ops": 1]> g (float[4,8] x) => (float[4,8] y)'
    spelled = "{two = Constant<value_float=2.0>() h = Div(x, two) y = LeakyRelu<alpha=0.25>(h)}"
    fused = onnx.parser.parse_model(f"{head} {{y = my.ops.Leaky<alpha={alpha}>(x)}}")
    references = {"my.ops::Leaky": leaky}
    if form == "proto":
        references = {("my.ops", "Leaky"): leaky.to_function_proto()}
        references["my.parts.halved"] = halved.to_function_proto()
    package.dump_graph(onnx.parser.parse_model(head + spelled), "input", folder=tmp_path)
    given = fused if form == "proto" else onnx_ir.from_proto(fused)
    file = package.dump_graph(given, "fuse", folder=tmp_path, references=references)
    assert not fused.functions
    history = irlens("diff", tmp_path, "--numeric", status=status).stdout
    assert "became 1 my.ops.Leaky" in history and "added" not in history
    irlens("opt", file.with_suffix(".irl"), "--passes", "dce", "-o", tmp_path / "back.onnx")
    assert "\nreference my.ops.Leaky" in irlens("dump", tmp_path / "back.onnx").stdout


ABSENT = torch.ones(8, device="meta")
UNTRACEABLE = {
    "numpy": kernel,
    "an unseen write": lambda x, eps: torch.empty_like(x),
    "an unseen write to zeros": lambda x, eps: torch.zeros_like(x.t()).t(),
    "an address": lambda x, eps: (y := x.clone(), y.data_ptr())[0],
    "a branch on data": lambda x, eps: x + 1 if x.sum() > 0 else x + 2,
    "an undeclared write": lambda x, eps: x.mul_(2).clone(),
    "an absent constant": lambda x, eps: x * ABSENT.to(x.device),
    "a swap of data": lambda x, eps: (y := x.clone(), setattr(y, "data", x * 2))[0],
    "another shape": lambda x, eps: x.sum(0),
    "itself": lambda x, eps: ops.kernel(x, eps),
}


@pytest.mark.parametrize("case", UNTRACEABLE)
def test_what_cannot_be_traced_is_unchecked_with_one_warning(case, tmp_path):
    inputs, references = random((6, 8)), {ops.kernel: UNTRACEABLE[case]}
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        dump(tmp_path, lambda x: norm(norm(x, 0.5), 0.1), inputs, True, references=references)
        for _ in range(2):
            text = dump(tmp_path, lambda x: ops.kernel(ops.kernel(x), 0.1), inputs, True)
    [warning] = [str(w.message) for w in seen if w.category is package.CaptureWarning]
    assert "irlens_bodies.kernel " in warning and "references=" in warning
    assert "\nreference" not in text.read_text()
    irlens("diff", tmp_path, "--numeric", status=3)
