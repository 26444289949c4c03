"""Operands for generated ONNX cases."""

import numpy as np
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)
FLOATS = ("f2", "f4", "f8")
LAST, FIRST = 2**63 - 1, -(2**63)


def reseed():
    """So that what is drawn next does not depend on which other tests there are."""
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def normal(*shape, dtype="f4"):
    """Integers are small, and those with a sign have either."""
    values = RANDOM.standard_normal(shape)
    if np.dtype(dtype).kind != "f":
        values = np.abs(values * 20) if np.dtype(dtype).kind == "u" else values * 20
    return np.asarray(values).astype(dtype)


def positive(*shape, dtype="f4"):
    return RANDOM.uniform(1, 5, shape).astype(dtype)


def array(values, dtype="f4"):
    return np.array(values, dtype)


def special(dtype="f4", smallest=0.01, largest=10):
    return array(
        [0.0, -0.0, 1, -1, 2.5, -2.5, smallest, largest, -largest, np.inf, -np.inf, np.nan], dtype
    )


def extremes(dtype):
    limits = np.iinfo(dtype)
    return array([limits.min, limits.min + 1, 0, 1, 7, limits.max - 1, limits.max], dtype)


def with_nonfinite(x):
    """One each of NaN and the infinities, far apart."""
    x.flat[[1, x.size // 2, -1]] = np.nan, np.inf, -np.inf
    return x


def all_pairs(x):
    return x[:, None], x


def tensor(values, dtype):
    return numpy_helper.from_array(array(values, dtype))
