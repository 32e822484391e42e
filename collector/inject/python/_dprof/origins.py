"""Records the modules and operators from which kernels are launched, in the steps of a Schedule
and whenever a CUDA graph is captured."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

from .imports import hide_from_compiler
from .recorder import Recorder
from .schedule import Schedule
from .shapes import shapes_of

# The releases whose callbacks have the form that collector/inject/python/operators.cpp gives them.
OLDEST_PYTORCH, NEWEST_PYTORCH = (2, 1), (2, 12)
# What DistributedDataParallel, torch.compile, FSDP and checkpointing put around a module.
WRAPPED = {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
TRITON_LAUNCHERS = "torch._inductor.runtime.triton_heuristics"
PAIR_PROBE, LIST_PROBE, SCALARS_PROBE, NO_PROBE = 1, 2, 3, 0


def children_of(module: Any) -> dict[str, Any]:
    children: dict[str, Any] = vars(module).get("_modules", {})
    return children


def key_of(module: Any) -> tuple[int, type]:
    """An id alone may have been that of a module which is gone."""
    return id(module), type(module)


def model_name(model: Any) -> str:
    """The class of the model itself, within any wrappers."""
    children = children_of(model)
    inner = [child for name, child in children.items() if name in WRAPPED and child is not None]
    return model_name(inner[0]) if inner and len(children) == 1 else type(model).__name__


def has_known_callbacks(torch: Any) -> bool:
    release = tuple(int(part) for part in str(torch.__version__).split(".")[:2])
    return OLDEST_PYTORCH <= release <= NEWEST_PYTORCH


def hook_operators(torch: Any, recorder: Recorder) -> str | None:
    """Returns what will be missing, and why."""
    without_operators = f"kernels have modules but no operators: PyTorch {torch.__version__} is "
    if not has_known_callbacks(torch):
        return without_operators + "not among the releases that dprof knows"
    library = recorder.library
    first = torch.empty((3, 5, 7), dtype=torch.float32, device="cpu")
    second = torch.empty((1, 2, 1, 3, 1, 4), dtype=torch.int64, device="cpu")
    if not library.dprof_hook_operators(torch._C.__file__.encode(), first._cdata, second._cdata):
        return without_operators + "built without its profiler's callbacks"
    try:
        library.dprof_probe_operators(PAIR_PROBE)
        first.is_same_size(second)
        with torch.no_grad():
            library.dprof_probe_operators(LIST_PROBE)
            torch._C._VariableFunctions.atleast_1d([first, second])
            library.dprof_probe_operators(SCALARS_PROBE)
            first.expand((3, 5, 7), implicit=True)
    finally:
        has_shapes = library.dprof_probe_operators(NO_PROBE)
        library.dprof_record_operators(False)
    return None if has_shapes else (
        "operators have no shapes, and backward ones no module: dprof does not know how PyTorch "
        f"{torch.__version__} lays them out")


class Origins:
    def __init__(self, torch: Any, recorder: Recorder) -> None:
        self.torch = torch
        self.recorder = recorder
        self.library = recorder.library
        self.triton_launch: Callable[..., Any] | None = None
        self.is_on = False
        self.reset()
        try:
            self.missing = hook_operators(torch, recorder)
        except Exception as error:
            self.missing = f"kernels may have no operators: {error!r}"

    def reset(self) -> None:
        self.library.dprof_ignore_operators()
        self.is_on = False
        self.captures = 0
        self.schedule = Schedule()
        self.names: dict[tuple[int, type], bytes] = {}

    def begin(self, runner: int) -> None:
        """A model, a CUDA graph or a backward pass is about to run, and is known by `runner`."""
        # Only steps whose launches are recorded count, so each capture has its first ones.
        if self.recorder.records_launches():
            if self.schedule.begins_step(runner):
                self.switch(self.schedule.is_in_window())
        elif self.is_on:
            self.switch(False)

    def count_capture(self, change: int) -> None:
        self.captures = max(0, self.captures + change)
        self.switch(self.recorder.records_launches() and self.schedule.is_in_window())

    def switch(self, on: bool) -> None:
        on = on or self.captures > 0
        if on or self.is_on:
            self.is_on = on
            self.library.dprof_record_operators(on)
            self.follow_triton()
            if not on:
                self.names = {}
            elif self.missing:
                self.recorder.unavailable("operators", self.missing)
                self.missing = None

    def name_modules(self, module: Any, path: str) -> None:
        if key_of(module) not in self.names:
            self.names[key_of(module)] = (path or model_name(module)).encode(errors="replace")
            for name, child in children_of(module).items():
                if child is not None:
                    own = path if name in WRAPPED else f"{path}.{name}" if path else name
                    self.name_modules(child, own)

    def enter_model(self, model: Any, arguments: tuple[Any, ...]) -> None:
        """An outermost module is called, and not to recompute it in a backward pass."""
        self.begin(id(model))
        try:
            evaluating = not (vars(model).get("training") or self.torch.is_grad_enabled())
            self.recorder.phase(b"forward", model_name(model).encode(errors="replace"),
                                shapes_of(self.torch, arguments), evaluating)
            if self.is_on:
                self.name_modules(model, "")
        except Exception:  # A module may keep its children in any way.
            pass

    def enter_module(self, module: Any) -> None:
        """One that no model holds counts as part of its caller."""
        self.library.dprof_open_scope(id(module), self.names.get(key_of(module), b""), b"", b"")

    def leave_module(self, module: Any) -> None:
        self.library.dprof_close_scope(id(module))

    def follow_triton(self) -> None:
        """torch.compile launches its kernels past the dispatcher. Each is named after the
        operators that it fuses."""
        launcher: Any = getattr(sys.modules.get(TRITON_LAUNCHERS), "CachingAutotuner", None)
        if not hasattr(launcher, "run") or self.is_on == (self.triton_launch is not None):
            return
        if not self.is_on:
            launcher.run, self.triton_launch = self.triton_launch, None
            return
        launch = self.triton_launch = launcher.run

        @functools.wraps(launch)
        def launch_in_scope(kernel: Any, /, *arguments: Any, **keywords: Any) -> Any:
            name = getattr(kernel, "inductor_meta", {}).get("kernel_name", "")
            self.library.dprof_open_scope(id(kernel), b"", str(name).encode(errors="replace"),
                                          shapes_of(self.torch, arguments))
            try:
                return launch(kernel, *arguments, **keywords)
            finally:
                self.library.dprof_close_scope(id(kernel))

        hide_from_compiler(launch_in_scope)
        launcher.run = launch_in_scope
