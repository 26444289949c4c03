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

    def warn_once(self, operator: str, text: str) -> None:
        """And once more, if a reference that was given since is no better."""
        occasion = operator, bool(self.given)
        if occasion not in self.warned:
            self.warned.add(occasion)
            complain(text)
