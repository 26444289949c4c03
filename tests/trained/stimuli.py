"""Inputs with the structure of real ones, made without any data file."""

from __future__ import annotations

from pydoc_data.topics import topics

import numpy as np
import torch
from numpy.typing import NDArray

SENTENCES = [
    "The lighthouse keeper, who had not spoken to anyone since March, rowed 11 miles to post a "
    "letter; when he came back, the lamp was lit and somebody had laid the table for two.",
    "Is it going to rain in Zürich tomorrow?",
    "No.",
]
PHONEMES = "ðə lˈæmp wʌz lˈɪt."
SAMPLE_RATE = 16_000


def prose() -> str:
    """Some thousands of words of English, from Python's own manual."""
    return topics["execmodel"] + topics["types"]


def picture(height: int, width: int) -> torch.Tensor:
    """A sky, a burnt-out sun, a flat wall, a fence and grass, normalised as for ImageNet."""
    y, x = torch.meshgrid(torch.linspace(0, 1, height), torch.linspace(0, 1, width), indexing="ij")
    grain = torch.rand(height, width, generator=torch.Generator().manual_seed(0))
    image = torch.stack([0.3 + 0.5 * y, 0.5 + 0.4 * y, torch.full_like(y, 0.95)], dim=-1)
    image[(x - 0.8) ** 2 + (y - 0.2) ** 2 < 0.015] = 1.0
    image[y > 0.65] = grain[y > 0.65, None] * torch.tensor([0.3, 0.8, 0.2])
    image[(x > 0.1) & (x < 0.45) & (y > 0.3) & (y < 0.75)] = torch.tensor([0.7, 0.2, 0.15])
    image[(x > 0.5) & (x * 16 % 1 < 0.3) & (y > 0.55) & (y < 0.8)] = 0.0
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    return (((image * 255).round() / 255 - mean) / deviation).permute(2, 0, 1)[None].contiguous()


def speech() -> NDArray[np.float32]:
    """Syllables at a falling pitch: a hiss, then a vowel's two formants, then a pause."""
    rng = np.random.default_rng(0)
    time = np.arange(SAMPLE_RATE // 4) / SAMPLE_RATE
    pieces = []
    for i, formants in enumerate([(730, 1090), (270, 2290), (300, 870), (530, 1840)] * 3):
        harmonics = (150 - 4 * i) * np.arange(1, 30)
        gains = sum(1 / (1 + ((harmonics - formant) / 90) ** 2) for formant in formants)
        vowel = gains @ np.sin(2 * np.pi * np.outer(harmonics, time))
        pieces += [rng.normal(0, 0.02, 800), 0.1 * vowel * np.hanning(len(time)), np.zeros(600)]
    return np.concatenate(pieces).astype(np.float32)
