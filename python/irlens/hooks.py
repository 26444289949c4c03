"""Hooks on PyTorch modules that a copy or a pickle of the module does not get."""

from __future__ import annotations

import contextlib
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any


class WithoutOurs:
    """Stands in for the `__reduce_ex__` of one table of hooks, which deepcopy and pickle both call.

    The table itself must stay, since the handles of the user's hooks point to it.
    """

    def __init__(self, table: OrderedDict[int, Any]) -> None:
        self.table = table
        self.ours: set[int] = set()  # of every block that is open

    def __call__(self, protocol: int) -> tuple[Any, ...]:
        theirs = [(key, hook) for key, hook in self.table.items() if key not in self.ours]
        return OrderedDict, (), None, None, iter(theirs)


def untraced(hook: Callable[..., None]) -> Callable[..., None]:
    """Compiled code must call a hook, and not trace it. The compiler is costly to import."""
    compiler = sys.modules.get("torch._dynamo")
    return compiler.disable(hook) if compiler else hook


@contextlib.contextmanager
def private_hook(handle: Any) -> Iterator[None]:
    """Takes what `register_forward_hook` returns, and removes the hook at the end."""
    tables = [ref() for ref in (handle.hooks_dict_ref, *handle.extra_dict_ref)]
    reducers = [vars(table).setdefault("__reduce_ex__", WithoutOurs(table)) for table in tables]
    for reducer in reducers:
        reducer.ours.add(handle.id)
    try:
        yield
    finally:
        handle.remove()
        for reducer in reducers:
            reducer.ours.remove(handle.id)
            if not reducer.ours:
                del reducer.table.__reduce_ex__
