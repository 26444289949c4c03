"""What a series of dumps knows of the meaning of custom operators, in any framework."""

from __future__ import annotations

import dataclasses
from typing import Any

from irlens.errors import complain


@dataclasses.dataclass
class References:
    given: dict[Any, Any] = dataclasses.field(default_factory=dict)  # a function, by operator
    traces: dict[Any, Any] = dataclasses.field(default_factory=dict)  # or why not, by call
    warned: set[tuple[str, bool]] = dataclasses.field(default_factory=set)

    def warn_unchecked(self, operator: str, cause: str) -> None:
        """Once, and once more if a reference that was given since is no better."""
        occasion = operator, bool(self.given)
        if occasion not in self.warned:
            self.warned.add(occasion)
            complain(
                f"{operator.removesuffix('.default')} stays unchecked, as its body cannot be "
                f"traced: {cause.rstrip('.')}. Say what it computes in plain PyTorch, with "
                "references={operator: function}"
            )
