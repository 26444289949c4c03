"""The reader of exported programs: writes in place, weights, symbols, and the forms of the file."""

import json
import math
import re
import textwrap
import zipfile

import pytest
import torch
from harness import check, irlens, refusal, verdicts
from torch_cases import Module, capture, copies, round_trip, run, save

Parameter = torch.nn.Parameter


def export(module, inputs, folder, **options):
    program = torch.export.export(module, copies(inputs), **options)
    torch.export.save(program, folder / "model.pt2")
    return program, folder / "model.pt2"


def outputs_of(model, inputs, folder):
    """What irlens gives, in the order of the graph's outputs."""
    text = irlens("dump", model).stdout
    names = dict(re.findall(r"(?:%([\w.]+):)[^\n]*  as (\S+)", text))
    results = run(model, {f"inputs_{i}": t for i, t in enumerate(inputs)}, folder)
    labels = re.findall(r"^  output (?:written )?%(\S+)", text, re.M)
    return [results[label if label in results else names[label]] for label in labels]


def assert_healthy(program, model, inputs, folder):
    captured = save(capture(program, inputs), folder / "capture.safetensors")
    assert verdicts(check(model, captured, status=0)) == {}
    round_trip(model, folder)
    assert irlens("opt", model, "--passes", "infer-shapes").stderr == ""


# Each starts from two 4x6 tensors, x and y. Its results are y and then v, if it sets that.
WRITES = {
    "whole": "v = y + 1; y.mul_(2); y.add_(v)",
    "slice": "y[:, :2].add_(1)",
    "stepped slice": "y[1::2, ::3] = 7",
    "empty slice": "y[2:2].add_(1)",
    "select": "y[1].mul_(3); y[-1, 2] = 5",
    "assignment": "y[:, 0] = x[:, 1]; y[1:3] += x[0]",
    "assignment that casts": "y[0] = x[0].long(); y[1] = x[1].double()",
    "transpose": "y.t()[1].zero_(); y.transpose(0, 1).add_(x.t())",
    "permute": "y.view(2, 2, 6).permute(2, 0, 1)[1:3, 1].neg_()",
    "squeeze": "y[None, :, 2:3].squeeze().fill_(2); y.unsqueeze(1).expand(4, 1, 6)[0].relu_()",
    "reshape that aliases": "y.reshape(-1)[3:9].add_(1); y[:, :4].reshape(4, 2, 2)[1].mul_(2)",
    "reshape that copies": "v = y.t().reshape(-1); v.add_(1); y[0].mul_(2)",
    "flatten": "y.flatten()[5].add_(1); v = y[:, :2].flatten(); v.zero_()",
    "contiguous": "y.contiguous().add_(1); v = y.t().contiguous(); v.mul_(2)",
    "to": "y.to(torch.float32).add_(1); v = y.to(torch.float64); v.mul_(2)",
    "to with copy": "v = y.to(torch.float32, copy=True); v.mul_(2); y.type_as(x)[0].add_(1)",
    "clone and detach": "v = y.clone(); v.add_(1); y.detach()[0].mul_(2)",
    "dropout": "v = torch.nn.functional.dropout(y, 0.5, False); y.add_(1); v[0].mul_(2)",
    "dropout of nothing": "v = torch.nn.functional.dropout(y, 0.0, True); v.mul_(2)",
    "split": "a, b, v = y.split(2, 1); a.add_(b); b.mul_(a); y.add_(1)",
    "split with sizes": "a, v = y.split([1, 3]); v.sub_(a); a.zero_()",
    "chain": "y[0].add_(1).mul_(2)[1:].sub_(3); v = y.add_(1).mul_(2); y[1].zero_()",
    "loop": "for i in range(1, 4): y[i] += y[i - 1]",
    "view read after": "v = y[1:, 2]; y.mul_(2); y[2].add_(1)",
    "overlapping views": "a, v = y[:3], y[1:].t(); a.add_(1); v.mul_(2); a.sub_(3)",
    "broadcast view": "v = y[0].expand(3, 6); y.add_(1)",
    "result of a write": "v = y[0].add_(1); y.mul_(2)",
    "write to a result": "v = y[0].add_(1); v[2:].mul_(2); v.add_(1)",
    "masked": "y[1:].masked_fill_(x[1:] > 0, -1); v = x > 0; v[0] &= y[0] > 0; v |= y > 1",
    "shape in place": "v = y[:]; v.t_(); v[0].add_(1); v.unsqueeze_(0); y.mul_(2)",
    "shape of the base": "v = y[0]; y.t_(); y[0].add_(1); v.mul_(2)",
    "batch norm": "v = torch.nn.functional.batch_norm(x, y[2], y[3], None, None, True, 0.3)",
    "native batch norm": "v = torch.ops.aten._native_batch_norm_legit(\n"
    "x, None, None, y[2], y[3], True, 0.3, 1e-5)[0]",
    "instance norm": "v = torch.nn.functional.instance_norm(x.t().expand(2, -1, -1), y[2], y[3])",
    "no_grad": "v = y[0]\nwith torch.no_grad(): y[:, 1].add_(1)",
    "no_grad on a view": "v = y[1:]\nwith torch.no_grad(): v.mul_(2)\ny.add_(1)",
    "no_grad on two views": "a, v = y[1:], y[:2]\nwith torch.no_grad(): a.mul_(2); v.add_(1)",
    "no_grad reads a view": "a = y[0]\nwith torch.no_grad(): y.mul_(2); v = a + 1",
    "view out of no_grad": "with torch.no_grad(): v = y[0]\ny.add_(1)",
    "write out of no_grad": "with torch.no_grad(): v = y.add_(1)\nv[0].mul_(2)",
    "detach out of no_grad": "with torch.no_grad(): v = y.detach()[1]\nv.mul_(2)",
    "two views out of no_grad": "with torch.no_grad(): y = x * 2; v = y[0]\nv.add_(1)",
    "own tensor in no_grad": "with torch.no_grad(): v = y * 2; v[0].add_(1)\nv[1].zero_()",
    "autocast": "with torch.autocast('cpu'), torch.no_grad(): y[:, :4] = x @ (x > 0).float().t()",
    "autocast off": "with torch.autocast('cpu', enabled=False): y[0].add_(1)",
}


def perform(code, x):
    names = {"torch": torch, "x": x, "y": x * 3 - 1}
    exec(code, names)
    return [names[name] * 1 for name in "yv" if name in names]


@pytest.mark.parametrize("case", WRITES)
def test_a_write_reaches_all_that_share_its_storage(case, tmp_path):
    x = torch.linspace(-2, 3, 24).reshape(4, 6)
    program, model = export(Module(lambda _, x: perform(WRITES[case], x)), (x,), tmp_path)
    torch.testing.assert_close(outputs_of(model, [x], tmp_path), perform(WRITES[case], x))
    assert_healthy(program, model, (x,), tmp_path)


# Each gives a view of the 4x6 tensor y, by an operator that irlens need not be able to compute.
VIEWS = [
    "y.hsplit(2)[1]",
    "y.vsplit(2)[0]",
    "y.unsafe_chunk(2)[1]",
    "y.mH",
    "y.H",
    "y.adjoint()",
    "y.positive()",
    "torch.linalg.diagonal(y)",
    "torch.atleast_3d(y)",
    "torch.atleast_3d(x, y)[1]",
    "torch.broadcast_tensors(x[0], y)[1]",
    "torch.meshgrid(x[0, :1], y[0], indexing='ij')[1]",
    "torch.einsum('ij->ji', y)",
    "torch.nn.functional.dropout1d(y[None], 0.5, False)",
    "torch.nn.functional.alpha_dropout(y, 0.5, False)",
]
COPIES = ["torch.einsum('ij->j', y)", "y.sum_to_size(1, 6)"]


@pytest.mark.parametrize("view", VIEWS + COPIES)
def test_a_write_through_any_view_is_kept(view, tmp_path):
    x, code = torch.linspace(-2, 3, 24).reshape(4, 6), f"{view}.add_(5)"
    assert torch.equal(perform(code, x)[0], x * 3 - 1) == (view in COPIES)
    program, model = export(Module(lambda _, x: perform(code, x)), (x,), tmp_path)
    captured = save(capture(program, (x,)), tmp_path / "capture.safetensors")
    assert set(verdicts(check(model, captured)).values()) <= {"unchecked"}
    assert ("aten.add_" in irlens("opt", model).stdout) == (view in VIEWS)
    round_trip(model, tmp_path)


def test_writes_to_buffers_and_inputs_are_outputs(tmp_path):
    def step(self, x, untouched):
        self.cache[:, 1] = x
        with torch.no_grad():
            self.count += 1
        x[1:].mul_(2)
        return self.cache.sum(1) * self.count + x + untouched

    def module():
        return Module(step, cache=torch.ones(3, 2), count=torch.tensor(4))

    inputs = torch.tensor([1.0, 2, 3]), torch.ones(3)
    program, model = export(module(), inputs, tmp_path)
    ours = outputs_of(model, inputs, tmp_path)
    assert_healthy(program, model, inputs, tmp_path)
    eager = module()
    torch.testing.assert_close(ours, [eager(*inputs), inputs[0], eager.cache, eager.count])


def test_weights_keep_their_layout(tmp_path):
    def store():
        return torch.arange(60.0).reshape(5, 12)

    shared, tied = store(), Parameter(store() / 7)
    state = {
        "transposed": Parameter(store().t()),
        "offset": store()[2:, 3:],
        "stepped": store()[::2, 1::3],
        "broadcast": torch.arange(20.0).expand(3, 20),
        "channels_last": store().reshape(1, 5, 3, 4).contiguous(memory_format=torch.channels_last),
        "whole": shared,
        "part": shared[1:, 2],
        "tied": tied,
        "twin": tied,
        "scalar": torch.tensor(2.5),
        "empty": torch.ones(0, 3),
        "zeros": torch.zeros(20),
        **{f"as_{t}": getattr(store(), t)() for t in ("half", "bfloat16", "bool", "char", "long")},
    }
    names = [*state, "transient", "attribute"]
    module = Module(lambda self, x: [getattr(self, name) * x for name in names], **state)
    module.register_buffer("transient", store().t()[1:], persistent=False)
    module.attribute = store()[3]
    x = torch.tensor(2)
    _, model = export(module, (x,), tmp_path)
    torch.testing.assert_close(outputs_of(model, [x], tmp_path), module(x), rtol=0, atol=0)
    round_trip(model, tmp_path)
    torch.testing.assert_close(outputs_of(tmp_path / "model.ir", [x], tmp_path), module(x))


def test_symbolic_sizes(tmp_path):
    def forward(_, x, row):
        batch, length = x.shape[:2]
        y = x * 2
        y[:, 1:].add_(row[1:, None])
        y.reshape(batch * length, 4)[0].zero_()
        y[:, :, :2].reshape(batch * length, 2)[1].fill_(5)
        y.transpose(0, 1).reshape(-1).zero_()
        return [
            torch.cat([y, x], 1).flatten(0, 1).softmax(0),
            y[:, length - 1] / length,
            y[:, -1] + y[:, -2:].sum(1),
            torch.arange(length)[:, None] >= torch.arange(length + batch),
            torch.nn.functional.scaled_dot_product_attention(x, y, y, is_causal=True),
            torch.nn.functional.max_pool2d(y, 3, 2, 1),
        ]

    batch, length = torch.export.Dim.DYNAMIC, torch.export.Dim.DYNAMIC
    sizes = (({0: batch, 1: length}, {0: length}),)
    example = torch.randn(3, 7, 4), torch.randn(7)
    program, model = export(Module(forward), example, tmp_path, dynamic_shapes=sizes)
    text = irlens("dump", model).stdout
    assert re.search(r"%inputs_0: f32\[s\d+,(s\d+),4\]\s+input %inputs_1: f32\[\1\]", text), text
    for batch, length in (2, 5), (3, 7), (5, 12):
        inputs = torch.randn(batch, length, 4), torch.randn(length)
        torch.testing.assert_close(outputs_of(model, inputs, tmp_path), forward(None, *inputs))
    assert_healthy(program, model, inputs, tmp_path)
    assert "metadata_hook" not in text


@torch.library.custom_op("irlens_test::shift", mutates_args=())
def shift(x: torch.Tensor, by: float, note: str) -> tuple[torch.Tensor, torch.Tensor]:
    return x + by, x - by


shift.register_fake(lambda x, by, note: (torch.empty_like(x), torch.empty_like(x)))

UNKNOWN = {
    "aten.digamma": torch.digamma,
    "irlens_test.shift": lambda x: shift(x, 0.5, 'a "quoted"\nnote')[1],
}


@pytest.mark.parametrize("op", UNKNOWN)
def test_checking_goes_on_past_an_unknown_operator(op, tmp_path):
    inputs = (torch.randn(3, 4),)
    program, model = export(Module(lambda _, x: UNKNOWN[op](x.exp()).tanh()), inputs, tmp_path)
    assert op in round_trip(model, tmp_path)
    line = refusal("run", model, "-o", tmp_path / "out.safetensors")
    assert op in line and "not supported" in line

    values = capture(program, inputs)
    report = check(model, save(values, tmp_path / "healthy.safetensors"), status=3)
    assert set(verdicts(report).values()) == {"unchecked"}
    assert all(op in report["values"][name]["reason"] for name in verdicts(report))
    values["tanh"] += 0.01
    report = check(model, save(values, tmp_path / "faulty.safetensors"), status=1)
    assert verdicts(report)["tanh"] == "wrong" and report["values"]["exp"]["verdict"] == "ok"


@torch.library.custom_op("irlens_test::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


UNKNOWN_WRITES = {
    "out": lambda y: torch.mul(y[0], 2, out=y[1]),
    "foreach": lambda y: torch._foreach_add_([y[0], y[2]], 1),
    "custom": lambda y: double_(y[1]),
    "custom in no_grad": torch.no_grad()(lambda y: double_(y)),
}


@pytest.mark.parametrize("case", UNKNOWN_WRITES)
def test_an_unknown_write_is_no_false_alarm(case, tmp_path):
    def forward(_, x):
        y = x.exp()
        UNKNOWN_WRITES[case](y)
        return y.sin().cos()

    inputs = (torch.randn(3, 4),)
    program, model = export(Module(forward), inputs, tmp_path)
    round_trip(model, tmp_path)
    report = check(model, save(capture(program, inputs), tmp_path / "c.safetensors"), status=3)
    assert report["values"]["exp"]["verdict"] == report["values"]["cos"]["verdict"] == "ok"


class Sample:
    """A program with a weight, and with the arguments that JSON has trouble with."""

    def __init__(self, folder):
        def forward(self, x):
            y = torch.ops.aten.slice(x @ self.weight, 1, 1, 2**63 - 1)
            fills = [y.masked_fill(y > 0, value) for value in (math.inf, -math.inf, math.nan)]
            return [*fills, torch.full((1,), 2**63 - 1), torch.full((1,), -(2**63) + 1)]

        self.inputs = (torch.randn(3, 5),)
        module = Module(forward, weight=Parameter(torch.randn(5, 6)))
        _, self.model = export(module, self.inputs, folder)
        self.expected = module(*self.inputs)
        with zipfile.ZipFile(self.model) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.json = self.members[PROGRAM].decode()

    def assert_is(self, model, folder):
        ours = outputs_of(model, self.inputs, folder)
        torch.testing.assert_close(ours, self.expected, equal_nan=True)


PROGRAM = "model/models/model.json"
WEIGHT = "model/data/weights/weight_0"
CONFIG = "model/data/weights/model_weights_config.json"


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return Sample(tmp_path_factory.mktemp("sample"))


def pack(members, path, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)
    return path


def nodes_of(text):
    return [line for line in text.splitlines() if not line.startswith(("file", "  weight"))]


def test_extreme_arguments_survive_the_text(sample, tmp_path):
    sample.assert_is(sample.model, tmp_path)
    assert "end=9223372036854775807" in round_trip(sample.model, tmp_path)
    sample.assert_is(tmp_path / "model.ir", tmp_path)


REWRITES = {
    "as it is": lambda text: text,
    "byte order mark": lambda text: "\ufeff" + text,
    "indented": lambda text: "\n" + textwrap.indent(json.dumps(json.loads(text), indent=2), "\t"),
    "CRLF": lambda text: json.dumps(json.loads(text), indent=1).replace("\n", "\r\n") + "\r\n",
    "sorted keys": lambda text: json.dumps(json.loads(text), sort_keys=True),
    "bare Infinity": lambda text: re.sub(r'"(-?Infinity|NaN)"', r"\1", text),
}


@pytest.mark.parametrize("form", REWRITES)
def test_the_json_alone_has_the_graph_and_no_weights(sample, form, tmp_path):
    model = tmp_path / "graph.json"
    model.write_bytes(REWRITES[form](sample.json).encode())
    assert nodes_of(round_trip(model, tmp_path)) == nodes_of(irlens("dump", sample.model).stdout)
    line = refusal("run", model, "-o", tmp_path / "out.safetensors")
    assert "absent" in line and ".pt2" in line


def test_an_unpacked_archive(sample, tmp_path):
    with zipfile.ZipFile(sample.model) as archive:
        archive.extractall(tmp_path)
    sample.assert_is(tmp_path / PROGRAM, tmp_path)


@pytest.mark.parametrize("top", ["model/", "some/other name/", ""])
def test_an_archive_packed_again(sample, top, tmp_path):
    members = {top + name.removeprefix("model/"): data for name, data in sample.members.items()}
    members[f"__MACOSX/{top}models/._model.json"] = b"\0\5\26\7"
    sample.assert_is(pack(members, tmp_path / "again.zip", zipfile.ZIP_DEFLATED), tmp_path)


def replacing(old, new):
    return lambda data: data.replace(old, new, 1)


# The member to damage (None for the file itself), how, and what the message must say.
DAMAGE = {
    "cut short": (None, lambda data: data[: len(data) // 2], "cut short|truncated"),
    "changed byte": (None, replacing(b"aten.matmul", b"aten.matmuL"), "checksum|CRC"),
    "no program": (PROGRAM, lambda data: None, "no exported program"),
    "half a program": (PROGRAM, lambda data: data[:900], "JSON"),
    "other JSON": (PROGRAM, lambda data: b"{}", "not an exported program"),
    "newer schema": (PROGRAM, replacing(b'"major": 8', b'"major": 99'), "schema version 99"),
    "undefined value": (PROGRAM, replacing(b'"inputs_0"', b'"other"'), "'inputs_0' is used before"),
    "no target": (PROGRAM, replacing(b'"target"', b'"tarjet"'), 'lacks its "target"'),
    "no weight": (WEIGHT, lambda data: None, "'weight'.*weight_0.*not in the archive"),
    "short weight": (WEIGHT, lambda data: data[:-4], "'weight'.*116 bytes"),
    "broken table": (CONFIG, lambda data: data[:30], "model_weights_config.json"),
    "other dtype": (CONFIG, replacing(b'"dtype": 7', b'"dtype": 6'), "weight.*f16"),
    "other shape": (CONFIG, replacing(b'"as_int": 5', b'"as_int": 4'), r"weight.*\[4,6\]"),
    "escaping path": (CONFIG, replacing(b'"weight_0"', b'"../weight_0"'), "not in the archive"),
    "big-endian": ("model/byteorder", lambda data: b"big", "big-endian"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_damaged_archive_is_refused(sample, case, tmp_path):
    member, damage, cause = DAMAGE[case]
    model = tmp_path / "damaged.pt2"
    if member:
        pack(sample.members | {member: damage(sample.members[member])}, model)
    else:
        model.write_bytes(damage(sample.model.read_bytes()))
    assert re.search(f"damaged.pt2.*({cause})", refusal("dump", model))
