"""`quant`, and the rounding of each small float, against ml_dtypes and number_formats.py."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import normal, write_graph
from harness import irlens, refusal
from number_formats import E2M1, E4M3, E5M2, FORMATS, assert_same_bits, dequantised, saturated
from onnx_cases import load_tensors, save_tensors

BF16, E8M0 = ml_dtypes.bfloat16, ml_dtypes.float8_e8m0fnu
SMALL_FLOATS = {
    **{"f16": np.float16, "bf16": BF16, "f8e4m3fn": E4M3, "f8e5m2": E5M2, "f4e2m1": E2M1},
    **{"f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz, "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz},
    "f8e8m0": E8M0,
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of NaN and overflow in casts


def report(*arguments, status=0):
    return json.loads(irlens("quant", *arguments, "--format=json", status=status).stdout)


def saved(folder, tensors, formats, *flags):
    source, target = folder / "in.safetensors", folder / "out.safetensors"
    irlens(
        "quant",
        save_tensors(source, tensors),
        "--to",
        ",".join(formats),
        "--save-dequantised",
        target,
        *flags,
    )
    return load_tensors(target)


def every_value(dtype):
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=f"u{np.dtype(dtype).itemsize}")
    return codes.view(dtype)


def around_midpoints(dtype):
    """Every value, every midpoint, that past the largest too, and the f32 on each side of one."""
    values = np.unique(abs(every_value(dtype).astype("f8")))
    values = values[np.isfinite(values)]
    above = np.append(values[1:], 2 * values[-1] if dtype is E8M0 else 2 * values[-1] - values[-2])
    middle = ((values + above) / 2).astype("f4")
    x = np.concatenate([values, middle, np.nextafter(middle, 0), np.nextafter(middle, np.inf)])
    return (x if dtype is E8M0 else np.concatenate([x, -x])).astype("f4")


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_each_small_float_decodes_and_rounds_as_in_ml_dtypes(tmp_path, name):
    dtype, make = SMALL_FLOATS[name], onnx.helper.make_node
    codes, x = every_value(dtype), around_midpoints(dtype)
    if dtype is E8M0:
        # ml_dtypes rounds f32's subnormals up. ONNX makes NaN of all that is above the largest.
        x = x[(x >= 2.0**-126) & (x <= 2.0**127)]
    weights = [
        onnx.numpy_helper.from_array(array, key) for key, array in [("codes", codes), ("x", x)]
    ]
    mode = {"round_mode": "nearest"} if dtype is E8M0 else {}
    nodes = [
        make("Cast", ["codes"], ["decoded"], to=1),
        make("Cast", ["x"], ["narrow"], to=weights[0].data_type, saturate=0, **mode),
        make("Cast", ["narrow"], ["rounded"], to=1),
    ]
    outputs = [onnx.helper.make_tensor_value_info(y, 1, None) for y in ("decoded", "rounded")]
    graph = onnx.helper.make_graph(nodes, "g", [], outputs, weights)
    onnx.save(
        onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 24)]),
        tmp_path / "m.onnx",
    )
    irlens("run", tmp_path / "m.onnx", "-o", tmp_path / "y.safetensors")
    results = load_tensors(tmp_path / "y.safetensors")
    assert_same_bits(results["decoded"], codes.astype("f4"), "decoded")
    assert_same_bits(results["rounded"], x.astype(dtype).astype("f4"), "rounded")


def test_quant_rounds_each_midpoint_as_ml_dtypes_but_saturates(tmp_path):
    elements = {"f16": np.float16, "bf16": BF16, "e4m3:none": E4M3, "e5m2:none": E5M2}
    for spelling, dtype in elements.items():
        x = around_midpoints(dtype)
        assert_same_bits(saved(tmp_path, {"x": x}, [spelling])["x"], saturated(x, dtype), spelling)
    x = around_midpoints(E2M1)
    blocks = np.stack([x, np.full_like(x, 4)], axis=1)  # so that each scale is 1
    assert_same_bits(
        saved(tmp_path, {"x": blocks}, ["mxfp4"])["x"][:, 0], saturated(x, E2M1), "e2m1"
    )


def samples(dtype):
    shapes = [(), (1,), (700,), (100, 100), (150, 200), (3, 5, 33), (2, 3, 4, 64)]
    base, limits = normal(9, 70), ml_dtypes.finfo(dtype)
    special = base.copy()
    special[0, :3], special[1] = [np.nan, np.inf, -np.inf], np.nan
    tensors = {
        **{str(shape): normal(1, *shape)[0] for shape in shapes},
        **{"zeros": 0 * base, "ones": np.sign(base), "small": base * 1e-6, "special": special},
        "large": np.clip(base * 1e6, -float(limits.max), float(limits.max)),
        "largest": base / abs(base).max() * float(limits.max),
        "least": base * float(limits.smallest_subnormal) * 9,
        "wide": base * np.logspace(-12, 3, 9, dtype="f4")[:, None],
    }
    return {name: np.array(x).astype(dtype) for name, x in tensors.items()}


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16])
def test_each_format_matches_its_definition_once_and_twice(tmp_path, dtype):
    tensors = samples(dtype)
    results = saved(tmp_path, tensors, FORMATS)
    for spelling in FORMATS:
        for name, x in tensors.items():
            y = results[f"{spelling}/{name}"]
            assert_same_bits(y, dequantised(x, spelling), f"{spelling} {name}")
            assert np.array_equal(np.isfinite(y), np.isfinite(x))

    once = {spelling: results[f"{spelling}/(100, 100)"] for spelling in FORMATS}
    twice = saved(tmp_path, once, FORMATS)
    for spelling, y in once.items():
        again = twice[f"{spelling}/{spelling}"]
        assert_same_bits(again, dequantised(y, spelling), spelling)
        # An f32 scale is found again only to its last bit.
        exact = spelling.startswith(("f16", "bf16", "mx"))
        tolerance = 0 if exact else 2 * float(ml_dtypes.finfo(dtype).eps)
        np.testing.assert_allclose(again.astype("f8"), y.astype("f8"), tolerance, err_msg=spelling)


@pytest.mark.parametrize("flag, axes", [("0", (0,)), ("-2", (1,)), ("1:", (1, 2))])
def test_blocks_run_along_the_axis_on_any_number_of_threads(tmp_path, flag, axes):
    x = normal(37, 310, 3)
    for threads in (1, 3):
        results = saved(tmp_path, {"x": x}, FORMATS, "--axis", flag, "--threads", threads)
        for spelling in FORMATS:
            assert_same_bits(results[f"{spelling}/x"], dequantised(x, spelling, axes), spelling)


@pytest.mark.long
def test_a_video_models_tensor(tmp_path):
    """It repeats one token, so that NumPy need only quantise that."""
    token = normal(1, 1, 40, 128).astype(BF16)
    y = saved(tmp_path, {"x": np.broadcast_to(token, (1, 9360, 40, 128))}, ["nvfp4"])["x"]
    assert y.shape == (1, 9360, 40, 128) and y.dtype == BF16
    assert (y.view("u2") == dequantised(token, "nvfp4").view("u2")).all()
    for path in tmp_path.iterdir():
        path.unlink()


def test_the_figures_are_numpys(tmp_path):
    x = normal(150, 200)
    others = {"ids": np.arange(3), "empty": np.zeros((0, 4), "f4")}
    found = report(save_tensors(tmp_path / "x.safetensors", {"x": x, **others}), "--to=mxfp4")
    assert set(found["skipped"]) == others.keys()
    a, b = dequantised(x, "mxfp4").astype("f8").ravel(), x.astype("f8").ravel()
    expected = {
        "format": "mxfp4",
        "cosine": a @ b / np.linalg.norm(a) / np.linalg.norm(b),
        "max_abs": abs(a - b).max(),
        "mean_abs": abs(a - b).mean(),
        "snr": 10 * np.log10(b @ b / ((a - b) @ (a - b))),
        # Only an element that became 6 from 7 or more is that far above its result.
        "clipped": np.mean(
            (abs(b) >= abs(a) * 7 / 6) & (np.frexp(abs(a))[0] == 0.75) & (abs(b) < abs(a) * 4 / 3)
        ),
        "flushed": np.mean(a == 0),
    }
    assert found["tensors"][0]["losses"] == [pytest.approx(expected, rel=1e-9)]
    assert expected["clipped"] > 0 and expected["flushed"] > 0
    assert saved(tmp_path, {"x": x, **others}, ["f16"]).keys() == {"x", *others}


def test_the_report_names_what_was_lost(tmp_path):
    x = np.array([7e4, 65520, 65519, 1e-9, 0, np.nan, np.inf, 1], "f4")
    path = save_tensors(tmp_path / "x.safetensors", {"ones": np.ones(4, "f4"), "a|`b\x1b": x})
    _, _, worst, best, _, note = irlens("quant", path, "--to=f16").stdout.splitlines()
    assert worst.split()[-4:] == ["25.00%", "12.50%", r"a|`b\x1b", "f32[8]"]
    assert best.split() == ["exact", "1.000000", "0", "0", "0", "0", "ones", "f32[4]"]
    assert "2 NaN or infinite elements" in note
    assert (
        r"| `` a\|`b\x1b `` f32[8] |"
        in irlens("quant", path, "--to=f16", "--format=markdown").stdout
    )


def test_a_model_is_ranked_along_the_axes_that_it_sums_over(tmp_path):
    weights = {f"w{i}": normal(40, 40) for i in (0, 1, 41)}
    weights["w41"][5] *= 4  # spoils every column, but only one row
    save_tensors(tmp_path / "w.safetensors", weights)
    lines = ["input %x0: f32[3,40]"]
    lines += [f"weight %w{i}: f32[40,40] = {weights[f'w{i}'].ravel().tolist()}" for i in (0, 1, 41)]
    lines += [f"weight %v{i}: f32[40,1] = {normal(40, 1).ravel().tolist()}" for i in range(40)]
    lines += [
        "%t = onnx.Transpose(%w0)",
        "%x1 = onnx.MatMul(%x0, %t)",
        "%x2 = onnx.Gemm(%x1, %w1, transB=1)",
        "%y = onnx.MatMul(%x2, %w41)",
    ]
    model, capture = (
        write_graph(tmp_path, "\n".join([*lines, "output %y"])),
        tmp_path / "c.safetensors",
    )
    irlens("run", model, "--all", "-o", capture)

    found = {t["name"]: t for t in report(model, capture, "--to=int4:channel")["tensors"]}
    factors = {name: (t["kind"], t["axes"]) for name, t in found.items() if t["factor"]}
    assert factors == {
        **{"w0": ("weight", [1]), "w1": ("weight", [1]), "w41": ("weight", [0])},
        **{f"x{i}": ("activation", [1]) for i in range(3)},
    }
    error = abs(dequantised(weights["w41"], "int4:channel", (0,)).astype("f8") - weights["w41"])
    assert found["w41"]["losses"][0]["max_abs"] == error.max() and "t" not in found
    text = irlens("quant", model, capture, "--to=int4").stdout.splitlines()
    assert text[2].endswith(" w41 f32[40,40]") and len(text) <= 40
    assert "another model" in refusal("quant", model, tmp_path / "w.safetensors", "--to=f16")


def test_bad_requests_are_refused(tmp_path):
    path = save_tensors(tmp_path / "x.safetensors", {"x": normal(2, 2)})
    for flags, words in [
        ([], "needs --to"),
        (["--to=f16,fp3"], "'fp3' is not one of: f16"),
        (["--to=int4:0"], "a group's size"),
        (["--to=nvfp4:32"], "no choice of scale"),
        (["--to=int4", "--axis=2"], "'x' has only 2 axes"),
        (["--to=int4", "--save-dequantised", path], "being read"),
    ]:
        assert words in refusal("quant", path, *flags)
    assert report(save_tensors(path, {"i": np.arange(2)}), "--to=f16", status=3)["tensors"] == []
