"""Sounds as one channel of samples between -1 and 1, at the rate that a model wants."""

from __future__ import annotations

import wave
from pathlib import Path
from typing import Any

import numpy as np

from irlens.errors import CaptureError
from irlens.pipeline.loading import explained

NOISE_SECONDS = 2
NOISE_LEVEL = 0.1  # about that of speech


def noise(rate: int) -> Any:
    return np.random.default_rng(0).normal(0, NOISE_LEVEL, NOISE_SECONDS * rate).astype(np.float32)


def samples_of(frames: bytes, width: int) -> Any:
    """Each becomes the high bytes of an int32. Those of one byte are unsigned in a WAV."""
    given = np.frombuffer(frames, np.uint8).reshape(-1, width)
    words = np.zeros((len(given), 4), np.uint8)
    words[:, 4 - width :] = given ^ 0x80 if width == 1 else given
    return words.view("<i4")[:, 0] / 2**31


def resampled(samples: Any, old_rate: int, rate: int) -> Any:
    """Cutting the spectrum short also removes what would alias."""
    if old_rate == rate:
        return samples
    count = max(round(len(samples) * rate / old_rate), 1)
    return np.fft.irfft(np.fft.rfft(samples), count) * (count / len(samples))


def read_wav(path: Path, rate: int) -> Any:
    advice = "give --audio a WAV file of integer samples"
    with explained(f"{path} cannot be read", advice), wave.open(str(path)) as file:
        samples = samples_of(file.readframes(file.getnframes()), file.getsampwidth())
        if not len(samples):
            raise CaptureError(f"{path} has no samples; {advice}")
        mono = samples.reshape(-1, file.getnchannels()).mean(axis=1)
        return resampled(mono, file.getframerate(), rate).astype(np.float32)
