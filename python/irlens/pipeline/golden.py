"""Golden logits, in MAX's format."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from typing import Any


def entry_of(logits: Any) -> dict[str, Any]:
    token = int(logits.argmax())
    elements = base64.b64encode(logits.numpy().astype("<f4").tobytes()).decode()
    return {
        "next_token": token,
        "next_token_logits": float(logits[token]),
        "logits": {"__np__": elements, "shape": list(logits.shape), "dtype": "float32"},
    }


def golden_json(prompts: Sequence[str], steps: Sequence[Any]) -> str:
    """Each step has a row of logits for each prompt."""
    return json.dumps(
        [
            {"prompt": prompt, "values": [entry_of(logits[row]) for logits in steps]}
            for row, prompt in enumerate(prompts)
        ]
    )
