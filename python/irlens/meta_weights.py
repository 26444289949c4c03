"""Follows weights on the meta device from dump to dump, so that each dump can give their recipes.

A meta tensor has no elements, but it has a storage, in which a view shows its offset and strides.
So we note what each storage would hold. A copy has a new storage. Therefore, from the first dump
with such a weight, the meta device's kernels for copying also note what they copied. They do the
same as before, and no other device is touched.

What a checkpoint is really cut by is a pass's load_state_dict hooks, so those have the last word.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import secrets
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from irlens.recipes import Original, Recipe, joined, permuted, reshaped, viewed

COMPUTED_PREFIX = "computed "  # as in ir/recipe.h


@dataclasses.dataclass
class Extent:
    """Adjacent elements of a storage."""

    start: int
    recipe: Recipe  # in the order of memory
    dtype: Any
    is_narrowed: bool  # it was cast to fewer bits, which a cast back would not undo
    version: int  # a tensor with a later one has been written since

    @property
    def end(self) -> int:
        return self.start + math.prod(self.recipe.shape)


_extents: weakref.WeakKeyDictionary[Any, list[Extent]] = weakref.WeakKeyDictionary()


def is_followed(tensor: Any) -> bool:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and tensor.is_meta and tensor.layout == torch.strided and tensor.numel() > 0


def version_of(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def reach_of(tensor: Any) -> range:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    start = tensor.storage_offset()
    return range(start, start + 1 + sum((size - 1) * stride for size, stride in steps))


def extents_under(tensor: Any) -> list[Extent]:
    known = _extents.get(tensor.untyped_storage(), []) if is_followed(tensor) else []
    return [e for e in known if e.start < reach_of(tensor).stop and reach_of(tensor).start < e.end]


def recipe_of(tensor: Any) -> Recipe | None:
    extents = sorted(extents_under(tensor), key=lambda extent: extent.start)
    if not extents or version_of(tensor) > max(extent.version for extent in extents):
        return None
    parts, start, reach = [extent.recipe for extent in extents], extents[0].start, reach_of(tensor)
    has_gaps = sum(extent.end - extent.start for extent in extents) < extents[-1].end - start
    is_outside = reach.start < start or reach.stop > extents[-1].end
    if has_gaps or is_outside or any(extent.dtype != tensor.dtype for extent in extents):
        return None
    if len(parts) > 1 and (
        len({p.shape[1:] for p in parts}) > 1 or not all(p.shape for p in parts)
    ):
        parts = [reshaped(part, [math.prod(part.shape)]) for part in parts]
    memory = joined(parts, 0) if len(parts) > 1 else parts[0]
    return viewed(memory, tuple(tensor.shape), tensor.stride(), reach.start - start)


def note(tensor: Any, recipe: Recipe | None, is_narrowed: bool = False, writes: int = 0) -> None:
    """From now on the tensor holds this, or else something unknown."""
    stale = extents_under(tensor)
    extents = _extents.setdefault(tensor.untyped_storage(), [])
    extents[:] = [extent for extent in extents if extent not in stale]
    if recipe and len(reach_of(tensor)) == tensor.numel():
        order = sorted(range(tensor.ndim), key=lambda axis: -tensor.stride(axis))
        start, version = tensor.storage_offset(), version_of(tensor) + writes
        extents.append(Extent(start, permuted(recipe, order), tensor.dtype, is_narrowed, version))


def note_copy(result: Any, sources: list[Any], axis: int = 0, writes: int = 0) -> None:
    parts, is_narrowed = [], False
    for source in sources:
        was_narrowed = any(extent.is_narrowed for extent in extents_under(source))
        is_cast = source.dtype != result.dtype
        are_floats = source.is_floating_point() and result.is_floating_point()
        if (part := recipe_of(source)) and (not is_cast or (are_floats and not was_narrowed)):
            parts.append(part)
        is_narrowed |= was_narrowed or (is_cast and result.itemsize <= source.itemsize)
    recipe = None
    if len(parts) == len(sources):
        recipe = parts[0] if len(parts) == 1 else joined(parts, axis % result.ndim)
    if recipe or extents_under(result):
        fits = recipe and recipe.shape == tuple(result.shape)
        note(result, recipe if fits else None, is_narrowed, writes)


def after_cat(result: Any, tensors: list[Any], dim: int = 0) -> None:
    note_copy(result, [tensor for tensor in tensors if tensor.numel()], dim)


def after_clone(result: Any, source: Any, **_: Any) -> None:
    note_copy(result, [source])


def after_copy(result: Any, _: Any, source: Any, *__: Any) -> None:
    note_copy(result, [source], writes=1)


def present_kernel(operator: Any) -> Callable[..., Any] | None:
    """It takes the dispatch keys first. None if it is not one that can be called once replaced."""
    kernel = torch.library.get_kernel(operator, "Meta")
    if "_meta_registrations.py" in repr(kernel):
        # PyTorch looks a kernel in Python up by its operator, and so would find ours again.
        function = operator.py_kernels[torch._C.DispatchKey.Meta]
        return lambda _, *args, **kwargs: function(*args, **kwargs)
    return None if ".py:" in repr(kernel) else kernel.call_boxed


@functools.cache
def watch_copies() -> Any:
    """Returns what holds the kernels in place."""
    library, aten = torch.library.Library("aten", "IMPL"), torch.ops.aten

    def watch(operator: Any, after: Callable[..., None]) -> None:
        if not (kernel := present_kernel(operator)):
            return

        def watched(keys: Any, *args: Any, **kwargs: Any) -> Any:
            # A tensor that was made of a number reaches Python as that number.
            if operator is aten.copy_.default and not isinstance(args[1], torch.Tensor):
                args = (args[0], args[0].new_empty(()), *args[2:])
            result = kernel(keys, *args, **kwargs)
            with contextlib.suppress(Exception):  # the pass must go on, whatever we make of it
                if is_followed(result):
                    after(result, *args, **kwargs)
            return result

        library.impl(operator, watched, "Meta", with_keyset=True, allow_override=True)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is overridden
        watch(aten.cat.default, after_cat)
        watch(aten.clone.default, after_clone)
        watch(aten._to_copy.default, after_clone)
        watch(aten.copy_.default, after_copy)
    return library


def load_hooks(module: Any) -> Iterator[tuple[int, str, Any]]:
    """Each with its id and its module's prefix, in the order in which they are called."""
    for path, each in module.named_modules() if isinstance(module, torch.nn.Module) else ():
        for number, hook in each._load_state_dict_pre_hooks.items():
            yield number, f"{path}." if path else "", hook


class Dumped(NamedTuple):
    """A graph's weights as a dump found them."""

    weights: dict[str, Any]  # by path
    hooks: frozenset[int]
    module: Callable[[], Any]


NOTHING = Dumped({}, frozenset(), lambda: None)
_by_series: weakref.WeakKeyDictionary[Any, Dumped] = weakref.WeakKeyDictionary()
_by_hooks: dict[frozenset[int], Dumped] = {}  # the latest last


def forerunner(series: Any, now: Dumped) -> Dumped:
    """Where one process shards, each rank goes on from the whole graph, in a series of its own."""
    is_derived = any(map(extents_under, now.weights.values()))
    earlier = (dumped for hooks, dumped in reversed(_by_hooks.items()) if hooks <= now.hooks)
    return _by_series.get(series) or (next(earlier, NOTHING) if is_derived else NOTHING)


def replay_new_hooks(before: Dumped, now: Dumped) -> None:
    state = dict(before.weights)
    for number, prefix, hook in load_hooks(now.module()) if state else ():
        if number not in before.hooks:
            with contextlib.suppress(Exception):  # it may need elements
                hook(state, prefix, {}, False, [], [], [])
    for path, weight in now.weights.items():
        loaded: Any = state.get(path)
        is_new = loaded is not before.weights.get(path)
        if is_new and is_followed(loaded) and loaded.shape == weight.shape:
            note(weight, recipe_of(loaded))


def recipes_in(series: Any, module: Any, weights: Mapping[str, Any]) -> dict[str, str]:
    """By path. `series` is any object that lasts as long as its dumps go on.

    The weights of a model that was built anew have none, since only their names are known.
    """
    weights = {path: weight.detach() for path, weight in weights.items() if is_followed(weight)}
    if not weights:
        return {}
    watch_copies()
    hooks = frozenset(number for number, _, _ in load_hooks(module))
    now = Dumped(
        weights,
        hooks,
        weakref.ref(module) if module is not None else NOTHING.module,
    )
    before = forerunner(series, now)
    replay_new_hooks(before, now)
    is_same_model = any(map(extents_under, weights.values())) or (
        module is not None and before.module() is module
    )
    recipes = {}
    for path, weight in weights.items():
        if not (recipe := recipe_of(weight)):
            was = before.weights.get(path) if is_same_model else None
            name = path
            if extents_under(weight) or (was is not None and was.shape == weight.shape):
                # Its elements are unknown, so no other may have its name, not even in another run.
                name = f"{COMPUTED_PREFIX}{path} {secrets.token_hex(4)}"
            note(weight, recipe := Original(tuple(weight.shape), name))
        recipes[path] = str(recipe)
    is_anew = not is_same_model and series in _by_series and weights.keys() & before.weights.keys()
    _by_hooks.pop(hooks, None)
    _by_series[series] = _by_hooks[hooks] = now
    return {} if is_anew else recipes
