"""The dtypes, opsets and containers of other tools' newer releases."""

import base64
import collections
import json
import re
import struct
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from graphs import normal, write_graph, write_tensors
from harness import check, irlens, refusal, verdicts
from polygraphy.comparator import IterationResult, RunResults
from test_tensor_formats import expected, max_file, seen
from torch_cases import Module, run

from irlens.pt2_capture import capture_pt2
from irlens.selection import EVERYTHING


def packed(codes, bits):
    """From the low bits of the first byte up."""
    stream = np.unpackbits(codes[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(stream, bitorder="little").tobytes()


def every_value(name):
    dtype = getattr(ml_dtypes, name)
    bits = ml_dtypes.finfo(dtype).bits
    codes = np.arange(2**bits, dtype="u1")
    codes = codes[np.isfinite(codes.view(dtype).astype("f8"))]
    return codes, packed(codes, bits), codes.view(dtype).astype("f8")


# Their codes in max.dtype.DType, onnx.proto and safetensors.
NARROW = {
    "float4_e2m1fn": (64, 23, "F4"),
    "float6_e2m3fn": (65, 27, "F6_E2M3"),
    "float6_e3m2fn": (66, 28, "F6_E3M2"),
    "float8_e8m0fnu": (73, 24, "F8_E8M0"),
    "float8_e4m3fn": (75, 17, "F8_E4M3"),
    "float8_e4m3fnuz": (76, 18, "F8_E4M3FNUZ"),
    "float8_e5m2": (77, 19, "F8_E5M2"),
    "float8_e5m2fnuz": (78, 20, "F8_E5M2FNUZ"),
}


@pytest.mark.parametrize("name", NARROW)
def test_every_value_of_a_narrow_float_in_each_format(name, tmp_path):
    (codes, raw, values), (in_max, in_onnx, spelled) = every_value(name), NARROW[name]
    entry = {"dtype": spelled, "shape": codes.shape, "data_offsets": [0, len(raw)]}
    header = json.dumps({"x": entry}).encode()
    proto = {"name": "x", "data_type": in_onnx, "dims": codes.shape}
    files = {
        "x.max": max_file(codes, in_max)[: -codes.size] + raw,
        "x.safetensors": struct.pack("<Q", len(header)) + header + raw,
        "x.pb": onnx.TensorProto(**proto, raw_data=raw).SerializeToString(),
    }
    if "float6" in name:
        files["listed.pb"] = onnx.TensorProto(**proto, int32_data=codes).SerializeToString()
    for file, content in files.items():
        (tmp_path / file).write_bytes(content)
        np.save(tmp_path / "x.npy", values)
        irlens("compare", tmp_path / file, tmp_path / "x.npy", "--atol=0", "--rtol=0")


@pytest.mark.parametrize("name", ["float6_e2m3fn", "float6_e3m2fn"])
def test_six_bit_floats_are_computed_and_written(name, tmp_path):
    x, (_, code, _) = 9 * normal(301, 333), NARROW[name]
    body = f"input %x: f32[301,333]\n%n = onnx.Cast(%x, to={code})\n%t = onnx.Transpose(%n)\n"
    model = write_graph(tmp_path, body + "%y = onnx.Cast(%t, to=1)\noutput %y", version=28)
    irlens("opt", model, "-o", tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx").ir_version == 14
    given = write_tensors(tmp_path, {"x": x})
    irlens("run", tmp_path / "m.onnx", "--inputs", given, "--all", "-o", tmp_path / "y.npz")
    rounded, found = x.astype(getattr(ml_dtypes, name)).astype("f4"), np.load(tmp_path / "y.npz")
    assert np.array_equal(found["n"], rounded) and np.array_equal(found["y"], rounded.T)


A, B, CUBE = normal(2, 3, 4), normal(3, 5), normal(1, 2, 4, 6)
ROWS = np.array([[0], [0]], "i4")
STANDARDISED = (CUBE - CUBE.mean((0, 2, 3), keepdims=True)) / (
    CUBE.std((0, 2, 3), keepdims=True) + 0.5
)
CHANGED_OPERATORS = {
    "Gemm(%a, %b, transA=1)": ({"a": A, "b": B}, A.swapaxes(1, 2) @ B),
    "Gemm(%a, %b, alpha=2.0)": ({"a": B[:, 0], "b": B}, 2 * B[:, 0] @ B),
    "HammingWindow(%n, periodic=0)": ({"n": np.int64(9)}, np.hamming(9).astype("f4")),
    "MeanVarianceNormalization(%x, epsilon=0.5)": ({"x": CUBE}, STANDARDISED),
    'SpaceToDepth(%x, blocksize=2, mode="CRD")': (
        {"x": CUBE},
        torch.pixel_unshuffle(torch.tensor(CUBE), 2).numpy(),
    ),
    'ScatterND(%x, %i, %u, reduction="mean")': (
        {"x": B[:2], "i": ROWS, "u": B[1:]},
        np.stack([B.mean(0), B[1]]),
    ),
    'ScatterElements(%x, %i, %u, reduction="mean")': (
        {"x": np.array([[-1], [5]]), "i": ROWS, "u": np.array([[-2], [-4]])},
        np.array([[-7 // 3], [5]]),
    ),
}


@pytest.mark.parametrize("call", CHANGED_OPERATORS)
def test_an_operator_has_the_meaning_of_opset_29(call, tmp_path):
    inputs, y = CHANGED_OPERATORS[call]
    lines = [
        f"input %{name}: {x.dtype.kind}{8 * x.itemsize}{list(x.shape)}"
        for name, x in inputs.items()
    ]
    body = "\n".join([*lines, f"%y = onnx.{call}", "output %y"])
    model = write_graph(tmp_path, body, version=29)
    irlens("check", model, write_tensors(tmp_path, {**inputs, "y": y}))
    assert "error" not in irlens("lint", model, status=None).stdout.replace("0 errors", "")
    assert "opset 30" in refusal(
        "run",
        write_graph(tmp_path, body, version=30),
        "--inputs",
        tmp_path / "capture.safetensors",
        "-o",
        tmp_path / "y.npz",
    )


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pt_with_attributes_and_plain_objects(protocol, tmp_path):
    x = torch.tensor(A)
    marked = x.clone()
    marked.axes, marked.where = {0, 1}, torch.device("cpu")
    pairs = torch.tensor([[0x21, 0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    whole = {
        "marked": marked,
        "buffer": torch.nn.Buffer(x),
        "top": x.max(0),
        "lists": collections.defaultdict(list, a=[x]),
        "f4": pairs,
        "notes": [b"bytes", b"", torch.__version__, torch.strided, torch.device("cuda", 1)],
    }
    torch.save(whole, tmp_path / "a.pt", pickle_protocol=protocol)
    top = {"top.0": x.max(0).values, "top.1": x.max(0).indices, "lists.a.0": x}
    assert seen(tmp_path / "a.pt") == expected(
        marked=x, buffer=x, **top, f4=np.array([[0.5, 1, 6, -6]])
    )


def test_polygraphys_sequences_and_maps(tmp_path):
    outputs = {"y": A, "s": [B, A], "scores": [{"cat": 0.5}]}
    RunResults([("r", [IterationResult(outputs, 0.1, "r")])]).save(str(tmp_path / "o.json"))
    parts = {"s.0": B, "s.1": A, "scores.0.cat": np.array(0.5)}
    assert seen(tmp_path / "o.json") == expected(y=A, **parts)


def named_max_file(array, name):
    entry = struct.pack(
        f"<I{len(name)}sBB{array.ndim}I", len(name), name, 81, array.ndim, *array.shape
    )
    head = b"\x93\xf0\x9f\x94\xa5++\x93" + struct.pack("<IIQ", 0, 1, len(entry) + 8) + entry
    return head + struct.pack("<Q", len(head) + 8) + array.tobytes()


@pytest.mark.parametrize("names", [("gate", "up"), ("a", "b")])
def test_a_max_file_pairs_by_its_stem_or_else_by_the_name_inside(names, tmp_path):
    (tmp_path / "max").mkdir()
    (tmp_path / "max/gate.max").write_bytes(named_max_file(A, b"a"))
    (tmp_path / "max/up.max").write_bytes(named_max_file(B, b"b"))
    other = write_tensors(tmp_path, dict(zip(names, (A, B), strict=True)))
    for pair in (tmp_path / "max", other), (other, tmp_path / "max"):
        assert irlens("compare", *pair, "--quiet").stdout == "2 pairs: 2 passed\n"


def golden_array(x):
    return {"__np__": base64.b64encode(x.tobytes()).decode(), "shape": x.shape, "dtype": "float32"}


def test_golden_embeddings_pair_by_prompt(tmp_path):
    for name, rows in {"a": {"p": B[0], "q": B[1]}, "b": {"q": B[1], "p": B[2]}}.items():
        entries = [{"prompt": p, "embeddings": golden_array(x)} for p, x in rows.items()]
        (tmp_path / name).write_text(json.dumps(entries, sort_keys=name == "b"))
    done = irlens("compare", tmp_path / "a", tmp_path / "b", "--format=json", status=1)
    assert {p["name"]: p["passed"] for p in json.loads(done.stdout)["pairs"]} == {
        "p": False,
        "q": True,
    }


def test_golden_logprobs_are_held_against_logits(tmp_path):
    logits = torch.randn(50) + 7
    for name, key, row in [
        ("max", "logits", logits),
        ("vllm", "logprobs", logits.log_softmax(0)),
        ("warmer", "logprobs", (logits / 2).log_softmax(0)),
    ]:
        entry = {"prompt": "p", "values": [{key: golden_array(row.numpy())}]}
        (tmp_path / name).write_text(json.dumps([entry]))
    irlens("compare", tmp_path / "max", tmp_path / "vllm", "--logits")
    irlens("compare", tmp_path / "vllm", tmp_path / "max", "--logits")
    irlens("compare", tmp_path / "max", tmp_path / "warmer", "--logits", status=1)


def with_json_changed(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(".json") else old.read(name))
    return target


@pytest.mark.parametrize(
    "stored, old, new, meant",
    [("uint8", 1, 33, "float8_e8m0fnu"), ("int32", 4, 34, "uint32"), ("int64", 5, 35, "uint64")],
)
def test_the_dtypes_of_export_schema_8_20(stored, old, new, meant, tmp_path):
    codes = torch.tensor([-3, 126, 129]).to(getattr(torch, stored))
    module, x = Module(lambda self, x: x * self.n.double(), n=codes), torch.ones(3).double()
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "old.pt2")

    def relabel(text):
        return re.sub(rb'"(dtype|as_scalar_type)": %d\b' % old, rb'"\1": %d' % new, text)

    model = with_json_changed(tmp_path / "old.pt2", tmp_path / "new.pt2", relabel)
    found = run(model, {"inputs_0": x}, tmp_path)["mul"]
    assert torch.equal(found, codes.view(getattr(torch, meant)).double())


def test_a_pickled_weight_is_said_to_be_a_subclass(tmp_path):
    torch.export.save(
        torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),)), tmp_path / "a.pt2"
    )

    def pickle(text):
        return text.replace(b'"use_pickle": false', b'"use_pickle": true')

    model = with_json_changed(tmp_path / "a.pt2", tmp_path / "b.pt2", pickle)
    assert "subclass" in refusal("run", model, "-o", tmp_path / "y.npz")


def test_an_effects_token_is_neither_an_input_nor_an_output(tmp_path):
    def forward(self, x):
        torch.ops.aten._print("hello")
        return x + self.count.add_(1)

    x, model = torch.randn(4), tmp_path / "m.pt2"
    program = torch.export.export(Module(forward, count=torch.zeros(4)), (x,)).run_decompositions()
    torch.export.save(program, model)
    results = run(model, {"inputs_0": x}, tmp_path)
    assert torch.equal(results["add_1"], x + 1) and len(results) == 2
    capture_pt2(model, None, tmp_path / "run", EVERYTHING, torch.device("cpu"))
    assert verdicts(check(model, tmp_path / "run", status=0)) == {}


def test_what_is_no_plain_tensor_leaves_the_rest_of_its_file_readable(tmp_path):
    x = torch.tensor(B)
    others = {
        "sparse": x.to_sparse(),
        "quantised": torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
        "meta": x.to("meta"),
        "bits": torch.zeros(2, dtype=torch.bits8),
    }
    torch.save({"x": x, **others}, tmp_path / "a.pt")
    np.savez(tmp_path / "a.npz", x=B, words=np.array(["a"]), objects=np.array([{}]))
    for file, unread in ("a.pt", others), ("a.npz", ["words", "objects"]):
        done = irlens("compare", tmp_path / file, tmp_path / file, "--format=json", status=3)
        passed = {pair["name"]: pair["passed"] for pair in json.loads(done.stdout)["pairs"]}
        assert passed == {"x": True, **dict.fromkeys(unread)}
        assert all(name in irlens("show", tmp_path / file).stdout for name in unread)
