"""Hooks the pass managers of onnx-ir, onnxscript, torch.fx and ONNX Runtime, for `dump_passes`.

Each hook point is a row of a table: a function through which passes run, and how to tell the pass's
name and graph from its arguments. No framework is imported here. One that is imported while the
hooks are on is hooked then.
"""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import importlib.abc
import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from irlens.errors import complain
from irlens.pass_tracker import Pass, PassTracker

ORT = "onnxruntime.transformers"
MOST_RULE_NAMES = 2  # in the name of a rule set, which becomes a file's


def name_of(callee: Any) -> str:
    callee = getattr(callee, "func", callee) if isinstance(callee, functools.partial) else callee
    return getattr(callee, "__name__", type(callee).__name__)


def onnx_ir_pass(_: str, self: Any, given: Any) -> Pass:
    is_manager = isinstance(self, sys.modules["onnx_ir.passes"].Sequential)
    return Pass(name_of(self), getattr(given, "model", given), lambda r: r.model, is_manager)


def fusion_name(rules: Any) -> str | None:
    """An onnxscript fusion, such as `fuse_gqa`, is a closure over its rules that has no name."""
    for path, module in list(sys.modules.items()):
        if path.startswith("onnxscript.rewriter."):
            for name, value in vars(module).items():
                cells = getattr(value, "__closure__", None) if name.startswith("fuse_") else None
                if any(cell.cell_contents is rules for cell in cells or ()):
                    return name
    return None


def rule_set(_: str, self: Any, model: Any, **options: Any) -> Pass:
    names = list(dict.fromkeys(rule.name for rule in self.rules if rule.name))
    few = "+".join(names) if len(names) <= MOST_RULE_NAMES else f"{len(self.rules)}-rules"
    return Pass(fusion_name(self) or few or name_of(self), model, lambda _: model)


def fx_pass(_: str, self: Any, *args: Any, **kwargs: Any) -> Pass:
    graph = [*args, *kwargs.values()][0]
    return Pass(name_of(self), graph, lambda result: getattr(result, "graph_module", result))


def fx_manager(method: str, self: Any, *args: Any, **kwargs: Any) -> Pass:
    call = fx_pass(method, self, *args, **kwargs)
    call.is_manager = True
    return call


def ort_step(method: str, self: Any, *args: Any, **kwargs: Any) -> Pass:
    """A method of an OnnxModel, or of something that holds one."""
    holder = self.model if hasattr(self.model, "model") else self
    is_manager = method == "optimize"
    name = name_of(self) if method == "apply" or is_manager else method
    return Pass(name, holder.model, lambda _: holder.model, is_manager, is_atomic=not is_manager)


def ort_session(method: str, onnx_model: Any = None, *args: Any, **kwargs: Any) -> Pass:
    """The optimisations that ONNX Runtime does in C++, from one file to another."""
    import onnx

    given = onnx_model or kwargs["onnx_model_path"]
    return Pass(
        method, given if isinstance(given, onnx.ModelProto) else onnx.load(given), onnx.load
    )


class HookPoint(NamedTuple):
    module: str
    owner: str  # a class, or "" for the module. With "*", any there that has such a function.
    functions: str  # with spaces between
    describe: Callable[..., Pass]  # given the function's name and arguments
    orders_passes: str = ""  # the method that settles a manager's list, whose passes are hooked too


HOOK_POINTS = (
    HookPoint("onnx_ir.passes", "PassBase", "__call__", onnx_ir_pass),
    HookPoint("onnxscript.rewriter.pattern", "RewriteRuleSet", "apply_to_model", rule_set),
    HookPoint("torch.fx.passes.infra.pass_base", "PassBase", "__call__", fx_pass),
    HookPoint(
        "torch.fx.passes.infra.pass_manager",
        "PassManager",
        "__call__",
        fx_manager,
        "solve_constraints",
    ),
    HookPoint("torch.fx.passes.pass_manager", "PassManager", "__call__", fx_manager, "validate"),
    HookPoint(f"{ORT}.optimizer", "", "optimize_by_onnxruntime", ort_session),
    HookPoint(f"{ORT}.fusion_base", "Fusion", "apply", ort_step),
    HookPoint(f"{ORT}.fusion_*", "*", "apply", ort_step),
    HookPoint(
        f"{ORT}.fusion_utils",
        "FusionUtils",
        "remove_identity_nodes remove_useless_cast_nodes remove_useless_reshape_nodes",
        ort_step,
    ),
    HookPoint(
        f"{ORT}.onnx_model*",
        "*",
        "optimize preprocess postprocess remove_unused_constant prune_graph topological_sort "
        "use_dynamic_axes change_graph_inputs_to_int32 convert_float_to_float16",
        ort_step,
    ),
)


def points_in(name: str, file: str | None) -> list[HookPoint]:
    """ONNX Runtime puts its folder on the path, and imports its own modules by their bare names."""
    if file and os.path.dirname(file).endswith(ORT.replace(".", os.sep)):
        name = f"{ORT}.{name.rpartition('.')[2]}"
    return [point for point in HOOK_POINTS if fnmatch.fnmatchcase(name, point.module)]


class ImportWatch(importlib.abc.MetaPathFinder):
    """Has the other finders load a module that has hook points, and then reports it."""

    def __init__(self, report: Callable[[ModuleType], None]) -> None:
        self.report = report

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "exec_module") and points_in(name, spec.origin):
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_report(module: ModuleType) -> None:
                del loader.exec_module
                execute(module)
                self.report(module)

            loader.exec_module = execute_and_report
        return spec


class PassHooks:
    """They are on from when this is made until `close`, or the end of its `with` block."""

    def __init__(self, tracker: PassTracker | None) -> None:
        self.tracker, self.undo = tracker, contextlib.ExitStack()
        self.hooked: set[tuple[Any, str]] = set()
        if tracker:
            sys.meta_path.insert(0, watch := ImportWatch(self.hook_module))
            self.undo.enter_context(contextlib.suppress(ValueError))  # if another took it out
            self.undo.callback(lambda: sys.meta_path.remove(watch))
            for module in list(sys.modules.values()):
                if type(module) is ModuleType:  # a lazy one would import at a touch
                    self.hook_module(module)

    def __enter__(self) -> PassHooks:
        return self

    def __exit__(self, kind: Any, *_: object) -> None:
        if self.tracker and not self.tracker.tracks and not kind:
            complain("no pass ran that dump_passes can hook; call dump_graph after each of yours")
        self.close()

    def close(self) -> None:
        self.undo.close()
        if self.tracker:
            self.tracker.close()

    def hook_module(self, module: ModuleType) -> None:
        members = vars(module)
        for point in points_in(members.get("__name__", ""), members.get("__file__")):
            if point.owner == "*":
                classes = [member for member in members.values() if isinstance(member, type)]
                owners: list[Any] = [kind for kind in classes if kind.__module__ == module.__name__]
            else:
                owners = [members.get(point.owner) if point.owner else module]
            for owner in owners:
                for name in point.functions.split():
                    if name in getattr(owner, "__dict__", ()):
                        self.hook(owner, name, point)
                    elif point.owner != "*":
                        missing = ".".join(filter(None, (point.module, point.owner, name)))
                        complain(
                            f"the installed version has no {missing} to hook, so what those passes "
                            "change is credited to the code that runs them"
                        )

    def hook(self, owner: Any, name: str, point: HookPoint) -> None:
        if (owner, name) in self.hooked:
            return
        self.hooked.add((owner, name))
        original = vars(owner)[name]

        @functools.wraps(original)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            with self.hooking_list(args[0], point) if point.orders_passes else NOTHING:
                describe = functools.partial(point.describe, name, *args, **kwargs)
                return self.run(name, describe, functools.partial(original, *args, **kwargs))

        def unhook() -> None:
            if vars(owner).get(name) is hooked:  # under a later hook, ours stays and does nothing
                setattr(owner, name, original)

        setattr(owner, name, hooked)
        self.undo.callback(unhook)

    def run(self, name: str, describe: Callable[[], Pass], call: Callable[[], Any]) -> Any:
        assert self.tracker
        return self.tracker.run(name, describe, call)

    @contextlib.contextmanager
    def hooking_list(self, manager: Any, point: HookPoint) -> Iterator[None]:
        """torch.fx's passes may be plain functions. Its constraints must see them unwrapped."""
        if not (hasattr(manager, "passes") and hasattr(manager, point.orders_passes)):
            complain(f"this version of {point.module} hides its passes, so they count as one")
            yield
            return
        if not getattr(manager, "_validated", False):
            getattr(manager, point.orders_passes)()

        def wrapped(callee: Any) -> Callable[[Any], Any]:
            def call(graph: Any) -> Any:
                describe = functools.partial(
                    fx_manager if is_manager else fx_pass, "", callee, graph
                )
                return self.run(name_of(callee), describe, lambda: callee(graph))

            is_manager = hasattr(callee, "passes")
            call.__name__ = getattr(callee, "__name__", type(callee).__name__)
            return call

        passes = manager.passes
        manager.passes = ours = [wrapped(callee) for callee in passes]
        count = len(ours)
        try:
            yield
        finally:
            if manager.passes is ours:
                manager.passes = passes
                if added := ours[count:]:
                    passes.extend(added)


NOTHING = contextlib.nullcontext()


def dump_passes(
    folder: str | os.PathLike[str] | None = None,
    example_inputs: Any = None,
    *,
    graph_id: str | None = None,
    **options: Any,
) -> PassHooks:
    """Dumps the graph after each pass that changes it, from now on or within a `with` block.

    The arguments are those of `dump_graph`. Like that, it does nothing without a folder.
    """
    folder = folder or os.environ.get("IRLENS_DUMP_DIR")
    if not folder:
        return PassHooks(None)
    options["folder"] = os.path.abspath(folder)
    return PassHooks(PassTracker(example_inputs, graph_id, options))
