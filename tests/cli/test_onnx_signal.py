"""ONNX's signal operators, against the fast transforms of NumPy, PyTorch and ONNX Runtime."""

import numpy as np
import pytest
import torch
from harness import FINDINGS, refusal
from onnx import TensorProto
from onnx_cases import Op
from onnx_checks import assert_conforms, judge, run_arguments
from onnx_operands import array, normal


def size(value):
    return array(value, "i8")


def as_complex(x):
    return x[..., 0] + 1j * x[..., 1]


def components(z):
    return np.stack([z.real, z.imag], -1)


def signals(length, dtype):
    """A constant, an impulse and two tones, whose errors fall otherwise than those of noise."""
    time = np.arange(length)
    rows = [time * 0 + 0.7, time == 3, np.cos(time), np.sin(time * np.pi / 4)]
    return np.array(rows, dtype)[..., None]


# A length of each kind: direct, with small factors, prime, and with a large prime factor.
LENGTHS = [7, 64, 400, 4096, 1009, 3 * 257, 65536]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", LENGTHS)
def test_fast_transforms_are_ok(length, dtype, tmp_path):
    x = np.concatenate([signals(length, dtype), normal(5, length, 1, dtype=dtype)])
    case = Op("DFT", x, onesided=1).case(tmp_path)
    assert judge(case, tmp_path) == {}
    case.outputs["y0"] = components(torch.fft.rfft(torch.from_numpy(x[..., 0])).numpy())
    assert judge(case, tmp_path) == {}
    case.outputs["y0"][-1, 2, 1] += 1e4 * length * np.finfo(dtype).eps
    assert judge(case, tmp_path)["y0"] in FINDINGS


def test_one_bin_of_a_long_transform_is_judged_tightly(tmp_path):
    case = Op("DFT", normal(1, 4096, 2)).case(tmp_path)
    case.outputs["y0"][0, 1000, 0] += 0.002  # of a typical 64
    assert judge(case, tmp_path)["y0"] in FINDINGS


@pytest.mark.parametrize("length", [1, 2, 5, 8, 9, 30])
def test_a_length_cuts_or_pads(length, tmp_path):
    x = normal(2, 8, 3, 2)
    z = as_complex(x.astype("f8"))
    for options, expected in [
        ({}, components(np.fft.fft(z, length, 1))),
        ({"inverse": 1}, components(np.fft.ifft(z, length, 1))),
        ({"inverse": 1, "onesided": 1}, np.fft.irfft(z, length, 1)[..., None]),
    ]:
        op = Op("DFT", x, size(length), size(-3), **options).giving(expected.astype("f4"))
        assert_conforms(op.case(tmp_path), tmp_path)


def mel(bands, length, rate, lowest, highest, **options):
    sizes = map(size, (bands, length, rate))
    return Op("MelWeightMatrix", *sizes, array(lowest), array(highest), **options)


WINDOWS = ("HannWindow", "HammingWindow", "BlackmanWindow")
CASES = [
    Op("STFT", normal(2, 1500, 1), size(160), np.hanning(400).astype("f4")),
    Op("STFT", normal(2, 300), size(64), None, size(128), onesided=0),
    Op("STFT", normal(1, 40, 1, dtype="f8"), size(50), normal(16, dtype="f8"), size(16)),
    *(Op(window, size(400), periodic=periodic) for window in WINDOWS for periodic in (0, 1)),
    *(Op(window, array(33, "i4"), output_datatype=TensorProto.DOUBLE) for window in WINDOWS),
    mel(80, 400, 16000, 0, 8000),
    mel(128, 2048, 44100, 20, 20000, output_datatype=TensorProto.DOUBLE),
    mel(10, 64, 8000, 100, 3000, output_datatype=TensorProto.INT32),
]


@pytest.mark.parametrize("op", CASES, ids=str)
def test_onnxruntime_is_ok(op, tmp_path):
    assert judge(op.case(tmp_path), tmp_path) == {}


def test_frames_of_a_complex_signal(tmp_path):
    x, window = normal(2, 20, 2), normal(6)
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), 6, 1)[:, ::4]
    op = Op("STFT", x, size(4), window, onesided=0).giving(components(np.fft.fft(frames * window)))
    assert_conforms(op.case(tmp_path), tmp_path)


BAD = [
    (Op("DFT", normal(2, 4, 3)), "a size of 1 or 2"),
    (Op("DFT", normal(2, 4, 1), size(0)), "out of range"),
    (Op("DFT", normal(2, 4, 1), size(2**40)), "out of range"),
    (Op("DFT", normal(2, 4, 1), None, size(2)), "no axis 2"),
    (Op("DFT", array(1)), "no axis"),
    (Op("STFT", normal(1, 8, 1), size(0), normal(4)), "positive frame_step"),
    (Op("STFT", normal(1, 8, 1), size(1), normal(9)), "longer than its signal"),
    (Op("STFT", normal(1, 8, 1), size(1), normal(4), size(5)), "as long as a frame"),
    (Op("HannWindow", size(-1)), "HannWindow"),
    (mel(4, 16, 0, 0, 100), "sample_rate"),
]


@pytest.mark.parametrize(("op", "words"), BAD, ids=str)
def test_bad_operands(op, words, tmp_path):
    _, inputs = op.write(tmp_path)
    assert words in refusal(*run_arguments(tmp_path / "model.onnx", inputs, tmp_path))
