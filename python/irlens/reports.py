"""The program's JSON reports as objects."""

from __future__ import annotations

import dataclasses
import json
import os
import types
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from irlens import program

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Report:
    exit_code: int
    arguments: tuple[str, ...]
    json: Mapping[str, Any] = field(repr=False)

    @property
    def ok(self) -> bool:
        """False for a report that is incomplete, too."""
        return self.exit_code == 0

    def __bool__(self) -> bool:
        return self.ok

    def text(self) -> str:
        """Runs the command again, for its text report."""
        return program.run(*self.arguments).stdout


@dataclass(frozen=True)
class Cause:
    class_: str
    text: str


@dataclass(frozen=True)
class Pattern:
    """Describes an error. Unlike a cause, it does not reproduce the capture."""

    class_: str
    text: str


@dataclass(frozen=True)
class Value:
    name: str
    label: str
    op: str
    verdict: str
    score: float | None
    threshold: float | None
    resolution: float | None
    terms: tuple[str, ...]
    span: tuple[str, ...]
    cause: Cause | None
    pattern: Pattern | None
    key: str | None
    rank: int | None


@dataclass(frozen=True)
class Omission:
    name: str
    reason: str


@dataclass(frozen=True)
class CheckReport(Report):
    summary: Mapping[str, int]
    values: tuple[Value, ...] = field(repr=False)
    unmatched: tuple[str, ...]
    omissions: tuple[Omission, ...]


@dataclass(frozen=True)
class Pair:
    name: str
    passed: bool | None
    max_abs: float | None
    mean_abs: float | None
    max_rel: float | None
    cosine: float | None
    mismatched: int | None
    cause: Cause | None
    pattern: Pattern | None


@dataclass(frozen=True)
class CompareReport(Report):
    summary: Mapping[str, int]
    pairs: tuple[Pair, ...] = field(repr=False)
    unpaired: tuple[str, ...]


@dataclass(frozen=True)
class Change:
    kind: str
    a: str | None
    b: str | None


@dataclass(frozen=True)
class Divergence:
    a: str | None
    b: str | None


@dataclass(frozen=True)
class Numeric:
    equivalent: bool
    first: Divergence | None


@dataclass(frozen=True)
class Step:
    file: str | None
    pass_: str | None
    stage: str | None
    graph: str | None
    state: str
    text: str | None
    changes: tuple[Change, ...]
    numeric: Numeric | None


@dataclass(frozen=True)
class DiffReport(Report):
    """Of a folder, only `steps` is filled in; of two graphs, all but that."""

    summary: Mapping[str, int]
    changes: tuple[Change, ...] = field(repr=False)
    numeric: Numeric | None
    steps: tuple[Step, ...] = field(repr=False)


def convert(kind: Any, item: Any) -> Any:
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is tuple:
        return tuple(convert(inner[0], each) for each in item or ())
    if origin is Mapping:
        return types.MappingProxyType(item or {})
    if item is None:
        return None
    if origin is types.UnionType:
        return convert(inner[0], item)
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        hints = typing.get_type_hints(kind).items()
        return kind(**{name: convert(hint, item.get(name.rstrip("_"))) for name, hint in hints})
    return float(item) if kind is float else item  # JSON spells NaN and infinity as strings


def flag_words(flags: Mapping[str, Any]) -> Iterator[str]:
    for name, given in flags.items():
        if name in ("format", "o"):
            raise TypeError(f"{name}= is not taken here: a report has .json and .text()")
        flag = "--" + name.replace("_", "-")
        if isinstance(given, Mapping):
            given = [f"{key}={value}" for key, value in given.items()]
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                yield flag if value is True else f"{flag}={value}"


R = TypeVar("R", bound=Report)


def report_of(kind: type[R], command: str, paths: list[PathLike | None], flags: Any) -> R:
    operands = [os.path.abspath(path) for path in paths if path is not None]
    arguments = (command, *operands, *flag_words(flags))
    done = program.run(*arguments, "--format=json")
    document = json.loads(done.stdout)
    outcome = {"exit_code": done.returncode, "arguments": arguments, "json": document}
    return convert(kind, document | outcome)


def check(model: PathLike, tensors: PathLike | None = None, **flags: Any) -> CheckReport:
    """`irlens check MODEL TENSORS`, or with one path, `irlens check DIR`."""
    return report_of(CheckReport, "check", [model, tensors], flags)


def compare(a: PathLike, b: PathLike, **flags: Any) -> CompareReport:
    """`irlens compare A B`, where B is the reference."""
    return report_of(CompareReport, "compare", [a, b], flags)


def diff(a: PathLike, b: PathLike | None = None, **flags: Any) -> DiffReport:
    """`irlens diff A B`, or with one path, `irlens diff DIR`."""
    return report_of(DiffReport, "diff", [a, b], flags)
