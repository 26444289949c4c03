"""Fourier transforms. test_onnx_signal.py has the cases that take a size as an input."""

import numpy as np
from onnx_cases import Op
from onnx_operands import normal, reseed

reseed()

HALVES = normal(2, 12, 1, dtype="f2")
SPECTRUM = np.fft.rfft(HALVES[..., 0].astype("f8"))

CASES = [
    Op("DFT", normal(2, 8, 3, 2), opset=17),
    Op("DFT", normal(2, 3, 8, 1), opset=20),
    Op("DFT", normal(2, 3, 4, 2, dtype="f8"), axis=-2, inverse=1, opset=17),
    Op("DFT", normal(2, 1, 2), opset=17),
    Op("DFT", HALVES, onesided=1).giving(np.stack([SPECTRUM.real, SPECTRUM.imag], -1).astype("f2")),
    Op("DFT", normal(0, 4, 1)).giving(normal(0, 4, 2)),
]
