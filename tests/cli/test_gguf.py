"""GGUF as the `gguf` package writes and dequantises it, seen through `show`."""

import json
import struct

import gguf
import ml_dtypes
import numpy as np
import pytest
from gguf_bytes import entry, header, value
from harness import irlens, refusal
from test_tensor_formats import X, expected, seen, show

KINDS = gguf.GGMLQuantizationType
DECODED = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "IQ4_XS", "MXFP4"]
DECODED += [f"Q{bits}_K" for bits in range(2, 7)]
OTHERS = [k.name for k in KINDS if gguf.GGML_QUANT_SIZES[k][0] > 1 and k.name not in DECODED]


def write_gguf(path, tensors, alignment=None):
    """A tensor is an array, or the bytes of its rows with the name of their type."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_array("words", ["a", "bc"])
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_float64("number", 0.5)
    if alignment:
        writer.add_custom_alignment(alignment)
    for name, tensor in tensors.items():
        if isinstance(tensor, tuple):
            writer.add_tensor(name, tensor[0], raw_dtype=KINDS[tensor[1]])
        else:
            writer.add_tensor(name, np.ascontiguousarray(tensor))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def random_blocks(kind, rows, blocks):
    size = gguf.GGML_QUANT_SIZES[KINDS[kind]][1]
    return np.random.default_rng(0).integers(256, size=(rows, blocks * size), dtype="u1"), kind


@pytest.mark.parametrize("alignment", [None, 8, 256])
def test_plain_types_in_row_major_order(alignment, tmp_path):
    arrays = {code: X.astype(code) for code in ["f8", "f4", "f2", "i1", "i2", "i4", "i8"]}
    halves = X.astype(ml_dtypes.bfloat16).view("u1"), "BF16"
    path = write_gguf(tmp_path / "unnamed", {**arrays, "bf16": halves}, alignment)
    assert seen(path) == expected(**arrays, bf16=X)
    assert " ".join(t["dtype"] for t in show(path)) == "f64 f32 f16 i8 i16 i32 i64 bf16"
    path.write_bytes(b"GGUF\2" + path.read_bytes()[5:])
    assert seen(path) == expected(**arrays, bf16=X)


@pytest.mark.parametrize("kind", DECODED)
def test_any_bytes_decode_to_the_very_values_of_the_package(kind, tmp_path):
    blocks = random_blocks(kind, 40, 3)
    with np.errstate(all="ignore"):
        values = gguf.dequantize(blocks[0], KINDS[kind])
    assert np.isfinite(values).mean() > 0.8
    np.save(tmp_path / "w.npy", values)
    path = write_gguf(tmp_path / "a.gguf", {"w": blocks})
    irlens("compare", path, tmp_path / "w.npy", "--atol=0", "--rtol=0")
    (tensor,) = json.loads(irlens("show", path, "--format=json").stdout)["tensors"]
    assert (tensor["stored_as"], tensor["max"]) == (kind, values[np.isfinite(values)].max())
    assert f"f32[40,{values.shape[1]}] from {kind}" in irlens("show", path, "--values=w").stdout


@pytest.mark.parametrize("kind", OTHERS)
def test_another_type_spoils_only_its_tensor(kind, tmp_path):
    path = write_gguf(tmp_path / "a.gguf", {"odd": random_blocks(kind, 2, 1), "x": X})
    assert f"its GGUF type, {kind}, is not one" in irlens("show", path, status=3).stdout
    report = json.loads(irlens("compare", path, path, "--format=json", status=3).stdout)
    assert [pair["passed"] for pair in report["pairs"]] == [None, True]


def test_a_type_of_the_future_is_named_by_its_number(tmp_path):
    (tmp_path / "a.gguf").write_bytes(header(1) + entry(4, kind=200) + bytes(64))
    assert "number 200" in irlens("show", tmp_path / "a.gguf", status=3).stdout


DAMAGED = {
    "only 2 and 3": header(version=1),
    "big-endian": header(version=3 << 24),
    "claims 9223372036854775808 tensors": header(2**63),
    "of 999999: the file is cut short": header(999_999),
    "in its metadata: the file is cut short": header(values=2**64 - 1),
    "of the 1 in its metadata: the file is cut short": value("IIQ", 9, 10, 2**61),
    "type 13": value("I", 13),
    "over 32 deep": value("I", 9) + struct.pack("<IQ", 9, 1) * 100,
    "power of two": value("II", 4, 0, key=b"general.alignment"),
    "2^40 elements": header(1) + entry(2**64 - 1, 2),
    "12 dimensions": header(1) + entry(*[1] * 13),
    "whole blocks of 32": header(1) + entry(16, 2, kind=8),
    "'w': the file is cut short": header(1) + entry(2**20, 2**19, kind=2),
    "tensor 'w': the file is cut short": header(1) + entry(1, offset=2**64 - 2),
    "overlap": header(2) + entry(20) + entry(20, name=b"v"),
    "two tensors named 'w'": header(2) + entry(1) + entry(1, offset=32),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_a_damaged_file_is_refused(message, tmp_path):
    (tmp_path / "a.gguf").write_bytes(DAMAGED[message] + bytes(128))
    said = refusal("show", tmp_path / "a.gguf")
    assert "a.gguf" in said and message in said
