"""Every ATen operator against PyTorch: values, verdicts, text and shapes.

A case is one line of Python, which gives a tensor or a list of them. The cases of a family are
exported as one module, since an export is slow. aten_families/ has them.
"""

import functools
import math
import operator
import re
import tempfile
import zlib
from pathlib import Path

import pytest
import torch
from cuda_operators import CASES
from cuda_references import by_reference
from harness import FINDINGS, ROOT, check, families, irlens, merged, refusal, verdicts
from torch_cases import Module, capture, round_trip, run, save

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "f64": torch.float64}
INTEGERS = {"u8": torch.uint8, "i8": torch.int8, "i16": torch.int16, "i32": torch.int32}
NAMES = {
    **DTYPES,
    **INTEGERS,
    **{"i64": torch.int64, "torch": torch, "A": torch.ops.aten, "F": torch.nn.functional},
    **{"inf": math.inf, "nan": math.nan},
}

# r(*shape) is a new input of normal numbers, in the dtype under test. These are ready-made.
OPERANDS = {
    "x": "r(3, 4)",
    "y": "r(3, 4)",
    "row": "r(4)",
    "column": "r(3, 1)",
    "cube": "r(2, 3, 4)",
    "scalar": "r()",
    "empty": "r(0, 4)",
    "positive": "r(3, 4).abs() + 0.1",
    "wide": "r(200) * 4",
    "far": "r(200) * 1000",
    "tiny": "r(3, 4) * 1e-3",
    "tenths": "torch.arange(1, 9).div(10).to(x.dtype)",
    "odd": "torch.tensor([nan, inf, -inf, 0, -0.0, 1, -1, 2.5], dtype=x.dtype)",
    "odds": "odd[:, None]",
    "single": "r(3, 4).float()",
    "double": "r().double()",
    "i": "torch.randint(-9, 10, (3, 4))",
    "j": "torch.randint(1, 4, (4,), dtype=i32)",
    "byte": "torch.randint(0, 256, (3, 4), dtype=u8)",
    "char": "torch.randint(-128, 128, (3, 4), dtype=i8)",
    "huge": "torch.tensor([2**62 + 1, -(2**63), 2**63 - 1, 2**53 + 1])",
    "two": "torch.tensor(2)",
    "picks": "torch.tensor([[2, 0], [1, 1]])",
    "back": "torch.tensor([-1, 0])",
    "mask": "torch.arange(12).reshape(3, 4) % 3 != 1",
    "flags": "torch.tensor([True, False, False, True])",
    "signal": "r(2, 4, 11)",
    "image": "r(2, 4, 7, 9)",
    "nhwc": "r(2, 7, 9, 4).permute(0, 3, 1, 2)",
    "skew": "r(2, 4, 9, 7).transpose(2, 3)",
    "q": "r(2, 4, 5, 8)",
    "k": "r(2, 4, 7, 8)",
    "v": "r(2, 4, 7, 6)",
    "allowed": "torch.ones(5, 7, dtype=bool).tril(-1)",
}

# An export writes this as a product of sizes, so no case can hold it.
NUMEL = """irlens 1 fx
graph main {
  input %x: f32[n,4]
  %count = aten.sym_numel(%x)
  output %count
}
"""

MODULES = families("aten_families")
ROUNDING = merged(MODULES, "ROUNDING")  # families that are tested in each float dtype
FAMILIES = ROUNDING | merged(MODULES, "OTHERS")
REFUSED = merged(MODULES, "REFUSED")  # cases, with the words in which irlens refuses them
# These give a family's name a reason.
DATA_DEPENDENT = merged(MODULES, "DATA_DEPENDENT")  # its sizes cannot be inferred
COARSE = merged(MODULES, "COARSE")  # it takes a large error to spoil an element
OPERANDS |= merged(MODULES, "OPERANDS")
NAMES |= merged(MODULES, "NAMES")

DTYPES["core"] = torch.float32  # after run_decompositions()
EXPORTS = [
    (family, dtype)
    for family in FAMILIES
    for dtype in (DTYPES if family in ROUNDING else ("f32", "core"))
]
if "row blocks" in FAMILIES:  # taken apart it has no blocks, and huge values
    EXPORTS.remove(("row blocks", "core"))
NAMES["sdpa"] = torch.nn.functional.scaled_dot_product_attention
NAMES["bilinear"] = functools.partial(torch.nn.functional.interpolate, mode="bilinear")


def evaluate(lines, names):
    """Each result of these cases, with its line."""
    results = [(line, eval(line, NAMES | names)) for line in lines]
    return [(line, t) for line, ts in results for t in (ts if isinstance(ts, list) else [ts])]


class Export:
    """One family in one dtype, saved, with all that PyTorch computes for it."""

    def __init__(self, family, dtype):
        lines = [line.strip() for line in FAMILIES[family].strip().splitlines()]
        drawn = []

        def draw(*shape):
            drawn.append(torch.randn(shape).to(DTYPES[dtype]))
            return drawn[-1]

        operands = {"r": draw}
        for name, formula in OPERANDS.items():
            torch.manual_seed(zlib.crc32(name.encode()))  # whatever other operands there are
            operands[name] = eval(formula, NAMES | operands).clone()
        torch.manual_seed(0)
        drawn.clear()
        evaluate(lines, operands)
        used = [name for name in OPERANDS if re.search(rf"\b{name}\b", FAMILIES[family])]
        inputs = (*(operands[name] for name in used), *drawn)

        def forward(_, *given):
            rest = iter(given[len(used) :])
            names = dict(zip(used, given, strict=False), r=lambda *shape: next(rest))
            self.lines, results = zip(*evaluate(lines, names), strict=True)
            return results

        sizes = (({0: torch.export.Dim.DYNAMIC},) * len(inputs),) if family == "sizes" else None
        program = torch.export.export(Module(forward), inputs, dynamic_shapes=sizes)
        if dtype == "core":
            program = program.run_decompositions()
        self.scratch = tempfile.TemporaryDirectory()
        self.model = Path(self.scratch.name) / "model.pt2"
        torch.export.save(program, self.model)
        self.nodes = {node.name: node for node in program.graph.nodes}
        self.outputs = program.graph_signature.user_outputs
        self.values = capture(program, inputs)
        self.inputs = {name: self.values[name] for name in program.graph_signature.user_inputs}
        self.results = {n: t for n, t in self.values.items() if self.nodes[n].op != "placeholder"}

    def describe(self, name):
        node = self.nodes[name]
        line = self.lines[self.outputs.index(name)] if name in self.outputs else "an operand"
        return f"{name} = {node.target}{node.args}, in {line}"


exported = functools.cache(Export)
each_export = pytest.mark.parametrize(("family", "dtype"), EXPORTS)


def difference(ours, theirs, unit):
    """None if they agree to a few roundings of the tensor's largest element."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype}{list(ours.shape)} for {theirs.dtype}{list(theirs.shape)}"
    if theirs.is_complex():
        ours, theirs = torch.view_as_real(ours), torch.view_as_real(theirs.resolve_conj())
    if not theirs.is_floating_point():
        return None if torch.equal(ours, theirs) else f"{ours} for {theirs}"
    unit = max(unit, torch.finfo(theirs.dtype).eps)
    ours, theirs = ours.double(), theirs.double()
    size = theirs.nan_to_num(0, 0, 0).abs().max() if theirs.numel() else 0
    close = torch.isclose(ours, theirs, rtol=0, atol=float(4 * unit * size), equal_nan=True)
    return None if close.all() else f"{ours[~close][:4]} for {theirs[~close][:4]}"


@each_export
def test_run_gives_what_pytorch_does(family, dtype, tmp_path):
    export = exported(family, dtype)
    ours = run(export.model, export.inputs, tmp_path)
    # Sums in f32 and f64 have no wider accumulator to hide their roundings in.
    unit = 1e-14 if dtype == "f64" else 1e-5
    found = {name: difference(ours[name], export.values[name], unit) for name in export.outputs}
    wrong = [f"{export.describe(name)}: {text}" for name, text in found.items() if text]
    assert not wrong, "\n".join(wrong)


@each_export
def test_check_passes_what_pytorch_gives(family, dtype, tmp_path):
    export = exported(family, dtype)
    report = check(export.model, save(export.values, tmp_path / "capture.safetensors"))
    alarms = [f"{export.describe(name)}: {report['values'][name]}" for name in verdicts(report)]
    assert not alarms, "\n".join(alarms)
    unspecified = {key["key"] for key in report["keys"] if key["way"] == "unspecified"}
    assert report["values"].keys() == export.results.keys() - unspecified
    assert not any(export.nodes[name].users for name in unspecified)


@pytest.mark.parametrize("channels, size, groups", [(64, 7, 64), (64, 3, 1), (512, 1, 1)])
def test_a_convolution_may_start_its_sum_from_a_large_bias(channels, size, groups, tmp_path):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(channels, 64, size, groups=groups)
    torch.nn.init.constant_(layer.bias, 30.3)
    inputs = (torch.randn(1, channels, 12, 12),)
    program = torch.export.export(layer, inputs)
    torch.export.save(program, tmp_path / "conv.pt2")
    values = save(capture(program, inputs), tmp_path / "capture.safetensors")
    assert check(tmp_path / "conv.pt2", values, status=0)["values"]["conv2d"]["resolution"] < 1e-5


def spoilt(tensor, error):
    """With its largest finite element changed by this share, or one integer changed at all."""
    if tensor.is_complex():
        return torch.view_as_complex(spoilt(torch.view_as_real(tensor.resolve_conj()), error))
    flat = tensor.flatten().clone()
    at = flat.double().nan_to_num(0, 0, 0).abs().argmax()
    is_scalable = flat.is_floating_point() and flat[at].isfinite() and flat[at] != 0
    flat[at] = flat[at] * (1 - error) if is_scalable else flat[at] == 0
    return flat.reshape(tensor.shape)


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "row blocks"])
def test_check_flags_one_changed_element(family, tmp_path):
    export = exported(family, "f32")
    error = 0.3 if family in COARSE else 1e-3
    changed = {
        name: spoilt(export.values[name], error)
        for name in export.outputs
        if len(export.nodes[name].users) == 1 and export.values[name].isfinite().any()
    }
    report = check(export.model, save(export.values | changed, tmp_path / "capture.safetensors"))
    missed = [name for name in changed if report["values"][name]["verdict"] not in FINDINGS]
    assert changed and not missed, "\n".join(
        f"{export.describe(n)}: {report['values'][n]}" for n in missed
    )


@each_export
def test_text_round_trips_and_its_types_can_be_inferred(family, dtype, tmp_path):
    model = exported(family, dtype).model
    text = round_trip(model, tmp_path)
    assert irlens("opt", model, "--passes", "infer-shapes").stderr == ""
    if family in DATA_DEPENDENT:
        return
    result_types = r": \w+\[[^]]*\](?=(, %.*)? = [a-z_]+\.)"
    bare = tmp_path / "bare.ir"
    bare.write_text(re.sub(result_types, "", text))
    assert bare.read_text() != text
    inferred = irlens("opt", bare, "--passes", "infer-shapes").stdout
    assert inferred.splitlines() == text.splitlines()


def test_sym_numel(tmp_path):
    (tmp_path / "numel.ir").write_text(NUMEL)
    assert run(tmp_path / "numel.ir", {"x": torch.ones(5, 4)}, tmp_path)["count"] == 20


@pytest.mark.parametrize("name", ["floordiv", "mod"])
@pytest.mark.parametrize("a, b", [(1.0, 0.1), (-7.5, 2), (7.5, -2.0), (6.0, 3)])
def test_floats_divide_as_in_python(name, a, b, tmp_path):
    text = NUMEL.replace("aten.sym_numel(%x)", f"operator.{name}({a}, {b})")
    (tmp_path / "divide.ir").write_text(text)
    found = run(tmp_path / "divide.ir", {"x": torch.ones(5, 4)}, tmp_path)["count"]
    assert found.item() == getattr(operator, name)(a, b)


def export_alone(line, path):
    module = Module(lambda _, x: eval(line, NAMES | {"x": x}))
    torch.export.save(torch.export.export(module, (torch.ones(3, 4),)), path)
    return path


@pytest.mark.parametrize("line", REFUSED)
def test_a_form_with_no_one_answer_is_refused(line, tmp_path):
    model = export_alone(line, tmp_path / "model.pt2")
    assert REFUSED[line] in refusal("run", model, "-o", tmp_path / "y.safetensors")


@pytest.fixture(scope="module")
def used():
    """The operators that the cases run, here and in test_cuda_operators.py."""
    models = [exported(family, form).model for family, form in EXPORTS if form in ("f32", "core")]
    on_cuda = "".join(by_reference(line).text for line in CASES.values())
    on_cuda += "".join(path.read_text() for path in ROOT.glob("tests/gpu/recorded/operators/*.irl"))
    return operators_in("".join(irlens("dump", model).stdout for model in models) + on_cuda + NUMEL)


def operators_in(text):
    return set(re.findall(r" ([\w.]+?)(?:\.default)?\(", text))


def test_every_operator_has_a_case(used, tmp_path):
    listed = re.findall(r"^(?!onnx|com|ai\.|irlens)\S+", irlens("list", "ops").stdout, re.M)
    refused = "".join(
        irlens("dump", export_alone(line, tmp_path / "m.pt2")).stdout for line in REFUSED
    )
    untested = {name.removesuffix(".default") for name in listed} - used - operators_in(refused)
    untested.remove("higher_order.flex_attention")  # no .pt2 holds it: see test_flex_attention.py
    on_ranks = re.findall(r"\bc10d\.(\w+)", (ROOT / "tests/cli/test_ranks.py").read_text())
    untested -= {f"_c10d_functional.{name}" for name in on_ranks}  # they need several graphs
    assert listed and not untested, sorted(untested)


def core_overloads():
    for name in torch._C._dispatch_get_all_op_names():
        packet, _, overload = name.removeprefix("aten::").partition(".")
        if name.startswith("aten::") and "backward" not in packet:
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            if torch.Tag.core in op.tags:
                yield str(op).removesuffix(".default")


def test_the_core_overloads_have_a_case(used):
    """The IR has no strides, and a random result has no one value to be held against."""
    core = set(core_overloads())
    left_out = "sym_stride.int sym_storage_offset sym_is_contiguous rand randn randperm"
    assert len(core) == 185 and core - used == {f"aten.{name}" for name in left_out.split()}
