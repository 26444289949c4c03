"""Tensors as NumPy, PyTorch, ONNX and Polygraphy write them, seen through `show`."""

import collections
import io
import json
import os
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import torch
from harness import irlens, refusal
from onnx import numpy_helper
from polygraphy.json import save_json

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 5


def show(path, *flags):
    return json.loads(irlens("show", path, "--format=json", "--values=*", *flags).stdout)["tensors"]


def seen(path, *flags):
    return [(t["name"], t["shape"], t["values"]) for t in show(path, *flags)]


def expected(**tensors):
    return [(name, list(x.shape), x.flatten().tolist()) for name, x in tensors.items()]


def max_file(array, code):
    entry = struct.pack(f"<IBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    head = b"\x93\xf0\x9f\x94\xa5++\x93" + struct.pack("<IIQ", 0, 1, len(entry) + 8) + entry
    return head + struct.pack("<Q", len(head) + 8) + array.tobytes()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_every_numpy_dtype_in_either_order_of_bytes_and_axes(save, tmp_path):
    arrays = {"scalar": np.array(2.5), "empty": np.zeros((0, 3))}
    for code in ["b1", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]:
        arrays[code] = X.astype("i8").astype(code)
        arrays[f"big/{code}"] = np.asfortranarray(arrays[code].astype(f">{code}"))
    save(tmp_path / "a.npz", **arrays)
    assert seen((tmp_path / "a.npz").rename(tmp_path / "unnamed")) == expected(**arrays)


def test_zip64(monkeypatch, tmp_path):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    np.savez(tmp_path / "a.npz", x=X, y=-X)
    assert seen(tmp_path / "a.npz") == expected(x=X, y=-X)


def test_a_file_as_max_wrote_it(tmp_path):
    head = bytes.fromhex("93f09f94a52b2b93 00000000 01000000 2600000000000000 10000000")
    tail = bytes.fromhex("50 02 02000000 03000000 3e00000000000000 0000 803f 0040 4040 8040 a040")
    (tmp_path / "a.max").write_bytes(head + b"model.a-bfloat16" + tail)
    assert seen(tmp_path / "a.max") == [("model.a-bfloat16", [2, 3], [0, 1, 2, 3, 4, 5])]


def test_a_folder_of_several_formats_is_one_set_in_natural_order(tmp_path):
    for version in 1, 2, 3:
        with open(tmp_path / f"a{version}.npy", "wb") as file:
            np.lib.format.write_array(file, X + version, (version, 0))
    torch.save(torch.tensor(X), tmp_path / "a10.pt")
    (tmp_path / "b.tensorproto").write_bytes(numpy_helper.from_array(X, "true").SerializeToString())
    (tmp_path / "c.max").write_bytes(max_file(X, 81))
    (tmp_path / "config.json").write_text("{}")
    assert seen(tmp_path) == expected(a1=X + 1, a2=X + 2, a3=X + 3, a10=X, true=X, c=X)


@pytest.mark.parametrize(
    "ours, theirs",
    [("bf16", "bfloat16"), ("f8e4m3fn", "float8_e4m3fn"), ("f4e2m1", "float4_e2m1fn")],
)
def test_a_void_array_needs_its_dtype(ours, theirs, tmp_path):
    array = X.astype(getattr(ml_dtypes, theirs))
    np.save(tmp_path / "x.npy", array)
    assert seen(tmp_path / "x.npy", "--dtype", ours) == expected(x=array.astype("f4"))
    assert "--dtype" in refusal("show", tmp_path / "x.npy")
    assert "--dtype" in refusal("show", tmp_path / "x.npy", "--dtype=f16")


def test_raw_elements(tmp_path):
    ids = np.array([[5, ord("{")], [7, 8]])  # these start as safetensors does
    ids.tofile(tmp_path / "ids.bin")
    X.tofile(tmp_path / "x.bin")
    flags = "--dtype=f32", "--dtype=ids=i64", "--shape=ids=2x2"
    assert seen(tmp_path, *flags) == expected(ids=ids, x=X.flatten())
    assert seen(tmp_path / "x.bin", "--dtype=f32", "--shape=2x3x4") == expected(x=X)
    assert "--dtype" in refusal("show", tmp_path / "x.bin")
    assert "needs 100 bytes" in refusal("show", tmp_path / "x.bin", "--dtype=f32", "--shape=5x5")


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pt_is_flattened_and_its_views_are_honoured(protocol, tmp_path):
    x = torch.tensor(X)
    views = [x[1, 1:, ::2], x.permute(2, 0, 1), x[0, 0].expand(2, 4), x[:0]]
    dtypes = torch.bfloat16, torch.float8_e4m3fn, torch.uint16, torch.bool, torch.int64
    cast = tuple(x.abs().to(dtype) for dtype in dtypes)
    state = torch.nn.Linear(2, 2).state_dict()
    whole = {"v": views, "c": cast, "m": state, 7: torch.nn.Parameter(x), "n": -(2**40)}
    torch.save(
        {**whole, "lr": 0.5, "s": "text", "no": None}, tmp_path / "a", pickle_protocol=protocol
    )
    assert seen(tmp_path / "a") == expected(
        **{f"v.{i}": view for i, view in enumerate(views)},
        **{f"c.{i}": tensor for i, tensor in enumerate(cast)},
        **{f"m.{name}": tensor for name, tensor in state.items()},
        **{"7": x, "n": np.array(-(2**40)), "lr": np.array(0.5)},
    )
    assert "a file of tensors" in refusal("dump", tmp_path / "a")


def test_a_pickle_that_asks_for_more_is_refused_by_name_and_nothing_runs(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    loop, wide = [], [None]
    loop.append(loop)
    for _ in range(30):
        wide = [wide, wide]
    for content, cause in [
        (MakesAFolder(), "posix.mkdir"),
        (torch.nn.ReLU(), "torch.nn.modules.activation.ReLU"),
        (collections.Counter(), "collections.Counter"),
        (torch.ones(2, dtype=torch.cfloat).conj(), "resolve_conj"),
        (torch.ones(1).expand(2**35), "2^31"),
        (loop, "nested over"),
        (wide, "objects"),
    ]:
        torch.save(content, tmp_path / "a.pt")
        assert cause in refusal("show", tmp_path / "a.pt")
    assert not (tmp_path / "made").exists()
    torch.save(torch.ones(1), tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    assert "before 1.6" in refusal("show", tmp_path / "a.pt")


@pytest.mark.parametrize(
    "entry, change, cause",
    [
        ("data/0", lambda data: data[:-4], "needs 96 bytes, and has 92"),
        ("data.pkl", lambda data: data.replace(b"QK\x00", b"QK\x01"), "reaches past"),
        ("data.pkl", lambda data: data[:-9], "cut short"),
    ],
)
def test_a_pt_that_disagrees_with_itself(entry, change, cause, tmp_path):
    saved = io.BytesIO()
    torch.save(torch.tensor(X), saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "a.pt", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(entry) else old.read(name))
    assert cause in refusal("show", tmp_path / "a.pt")


def test_what_is_not_an_array_of_numbers(tmp_path):
    path = tmp_path / "a.npy"
    for array, cause in [
        (np.array([{}]), "Python objects"),
        (np.array(["a"]), "'U1'"),
        (np.zeros(1, "f4,f4"), "records"),
    ]:
        np.save(path, array)
        assert cause in refusal("show", path)
    with open(path, "wb") as file:
        header = {"descr": ">f8", "fortran_order": False, "shape": (2**38,)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "disagrees with its shape" in refusal("show", path)
    path.write_bytes(max_file(X, 79))
    assert "disagrees with its shape" in refusal("show", path)


@pytest.mark.parametrize(
    "name, write",
    [
        ("a.npy", lambda path: np.save(path, X)),
        ("a.npz", lambda path: np.savez(path, x=X)),
        ("a.pt", lambda path: torch.save(torch.tensor(X), path)),
        ("a.max", lambda path: path.write_bytes(max_file(X, 81))),
        ("a.json", lambda path: save_json([{"x": X}], str(path))),
    ],
)
def test_a_file_that_is_cut_short(name, write, tmp_path):
    write(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    for length in 0, 9, 30, 45, len(whole) // 2, len(whole) - 1:
        (tmp_path / name).write_bytes(whole[:length])
        assert name in refusal("show", tmp_path / name)


def test_the_steps_of_maxs_hooks_keep_their_order(tmp_path):
    names = ["model.z-output", "model.a(2)-input_0"]
    for step in range(11):
        (tmp_path / str(step)).mkdir()
        for name in names:
            torch.save(torch.tensor(step), tmp_path / f"{step}/{name}.pt")
        (tmp_path / f"{step}/tensor_names.txt").write_text("\r\n".join(names))
    found = [(t["step"], t["name"], t["values"]) for t in show(tmp_path)]
    assert found == [(step, name, [step]) for step in range(11) for name in names]
    assert seen(tmp_path, "--step=10") == [(name, [], [10]) for name in names]
    assert "its last is 10" in refusal("show", tmp_path, "--step=11")


def test_safetensors_keep_the_order_in_their_metadata(tmp_path):
    header = {
        n: {"dtype": "U8", "shape": [], "data_offsets": [i, i + 1]} for i, n in enumerate("ab")
    }
    text = json.dumps({**header, "__metadata__": {"order": '["b", "a"]'}}).encode()
    (tmp_path / "a").write_bytes(struct.pack("<Q", len(text)) + text + b"\1\2")
    assert seen(tmp_path / "a") == [("b", [], [2]), ("a", [], [1])]


def test_statistics_are_numpys(tmp_path):
    finite = np.append(np.random.default_rng(0).normal(1e6, 3, 1000), [0, 0])
    x = np.append(finite, [np.nan, np.inf, -np.inf])
    np.savez(tmp_path / "a.npz", x=x, ids=[2**62 + 1, 2**62], nan=[np.nan], huge=[1e308, -1e308])
    ours, ids, nan, huge = show(tmp_path / "a.npz")
    measures = [finite.min(), finite.max(), finite.mean(), finite.std(), 1, 2, 2]
    keys = ["min", "max", "mean", "std", "nan", "inf", "zeros"]
    assert [ours[key] for key in keys] == pytest.approx(measures, rel=1e-12)
    assert [bin["count"] for bin in ours["histogram"]] == np.histogram(finite)[0].tolist()
    assert (ids["min"], ids["max"], nan["mean"], huge["std"]) == (2**62, 2**62 + 1, None, 1e308)
    text = irlens("show", tmp_path / "a.npz", "--values=x").stdout
    assert "nan  inf  -inf\n" in text and "ids" not in text
    assert text.endswith("1 tensor, 1,005 elements; NaN or infinities in 1, first in 'x'\n")
    assert "matches 'y'" in refusal("show", tmp_path / "a.npz", "--values=y")
