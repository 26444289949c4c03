"""Which values to capture, besides the inputs and outputs, which always are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from irlens.errors import warn


@dataclass(frozen=True)
class Value:
    name: str
    scopes: tuple[str, ...]  # the paths of the modules that compute it, outermost first
    reader_scopes: Sequence[tuple[str, ...]] = ()  # likewise, for each node that reads it

    def leaves_its_module(self) -> bool:
        return bool(self.scopes) and any(self.scopes[-1] not in s for s in self.reader_scopes)

    def matches(self, glob: str) -> bool:
        texts = [self.name, *self.scopes, *(scope.partition("@")[0] for scope in self.scopes)]
        return any(text == glob or fnmatchcase(text, glob) for text in texts)


@dataclass(frozen=True)
class Selection:
    only: Sequence[str] = ()
    every_module: bool = False

    def wants(self, value: Value) -> bool:
        if any(value.matches(glob) for glob in self.only):
            return True
        return value.leaves_its_module() if self.every_module else not self.only

    def warn_of_misses(self, values: Sequence[Value]) -> None:
        for glob in self.only:
            if not any(value.matches(glob) for value in values):
                warn(f"'{glob}' matches the name of no value and the path of no module")
        if self.every_module and not any(value.scopes for value in values):
            warn("the graph records no modules, so --every-module adds no value")

    def names(self, values: Iterable[Value]) -> set[str]:
        values = list(values)
        self.warn_of_misses(values)
        return {value.name for value in values if self.wants(value)}


EVERYTHING = Selection()
