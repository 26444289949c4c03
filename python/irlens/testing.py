"""For tests that irlens judges."""

from typing import Any

from irlens.reports import PathLike, Report, check

INCOMPLETE = 3


def assert_ok(report: Report | PathLike, tensors: PathLike | None = None, **flags: Any) -> None:
    """Takes a report, or the arguments of `irlens.check`. An incomplete report fails too."""
    __tracebackhide__ = True
    if not isinstance(report, Report):
        report = check(report, tensors, **flags)
    elif tensors is not None or flags:
        raise TypeError("a report takes no other arguments; give them to the call that makes it")
    if not report.ok:
        outcome = "is incomplete" if report.exit_code == INCOMPLETE else "has findings"
        raise AssertionError(f"irlens {report.arguments[0]} {outcome}:\n{report.text()}")
