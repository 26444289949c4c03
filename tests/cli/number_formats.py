"""The formats of `quant`, written from their definitions with NumPy and ml_dtypes' casts."""

import ml_dtypes
import numpy as np

F32 = np.float32
E4M3, E5M2, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn
UNSCALED = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
SCALED = {"e4m3": E4M3, "e5m2": E5M2, "int8": np.int8, "int4": ml_dtypes.int4}
# With the exponent of the element's largest normal, from the OCP's table.
MICROSCALED = {"mxfp8": (E4M3, 8), "mxfp8-e5m2": (E5M2, 15), "mxfp4": (E2M1, 2)}
FORMATS = [
    *UNSCALED,
    *MICROSCALED,
    *SCALED,
    *["nvfp4", "e4m3:none", "e4m3:channel", "e5m2:128"],
    *["int8:channel", "int8:300", "int4:channel", "int4:7"],
]
INTEGERS = {np.int8: 127, ml_dtypes.int4: 7}


def largest(dtype):
    return F32(INTEGERS.get(dtype) or ml_dtypes.finfo(dtype).max)


def saturated(x, dtype):
    x = np.clip(x, -largest(dtype), largest(dtype))
    return np.rint(x) if dtype in INTEGERS else x.astype(dtype).astype(F32)


def block_peaks(rows, size):
    """For each element, the greatest magnitude in its block."""
    peaks = np.maximum.reduceat(abs(rows), np.arange(0, rows.shape[1], size), axis=1)
    return np.repeat(peaks, size, axis=1)[:, : rows.shape[1]]


def element_and_scales(rows, spelling):
    name, _, block = spelling.partition(":")
    if name in UNSCALED or block == "none":
        return {**UNSCALED, **SCALED}[name], F32(1)
    if name in MICROSCALED:
        element, top = MICROSCALED[name]
        exponents = np.floor(np.log2(block_peaks(rows, 32).astype("f8"))) - top
        return element, np.exp2(np.clip(exponents, -127, 127)).astype(F32)
    tiny = np.finfo(F32).tiny
    if name == "nvfp4":
        whole = max(abs(rows).max() / F32(6 * 448), tiny)
        wanted = np.maximum(block_peaks(rows, 16) / F32(6) / whole, F32(2**-9))
        return E2M1, saturated(wanted, E4M3) * whole
    size = rows.shape[1] if block in ("", "channel") else int(block)
    peaks = block_peaks(rows, size) if block else abs(rows).max()
    return SCALED[name], np.maximum(peaks / largest(SCALED[name]), tiny)


def dequantised(x, spelling, axes=(-1,)):
    """`x` as it comes back from the format, with channels and blocks along `axes`."""
    last = range(-len(axes), 0)
    moved = np.moveaxis(np.atleast_1d(x), axes, last).astype(F32)
    rows = moved.reshape(-1, np.prod(moved.shape[-len(axes) :]))
    finite = np.where(np.isfinite(rows), rows, 0)
    with np.errstate(divide="ignore", over="ignore"):
        element, scales = element_and_scales(finite, spelling)
        y = saturated(finite / scales, element) * scales
    limit = largest(F32 if x.itemsize > 2 else x.dtype.type)
    y = np.where(np.isfinite(rows), np.clip(y, -limit, limit), rows)
    return np.moveaxis(y.reshape(moved.shape), last, axes).reshape(x.shape).astype(x.dtype)


def assert_same_bits(actual, expected, what):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    a, b = actual.astype("f8"), expected.astype("f8")
    np.testing.assert_array_equal(a, b, what)
    assert np.array_equal(np.signbit(a) | np.isnan(a), np.signbit(b) | np.isnan(b)), what
