"""Ranges for PyTorch's data loading, forward pass, backward pass and optimizer, and iterations.

Only classes and modules are patched, never a model, so pickles and copies hold nothing of dprof.
While torch.compile traces, every hook is a plain call of what it wraps, and so breaks no graph.
Global module hooks are not used: they slow every layer down, and torch.compile warns of them.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from types import FunctionType
from typing import Any, Callable

from . import origins as origins_module, shapes
from .imports import hide_from_compiler
from .iterations import Iterations
from .memory import BACKWARD, BETWEEN, FORWARD, OPTIMIZER, Memory
from .origins import Origins
from .recorder import Recorder, now_ns
from .schedule import Schedule

BACKWARD_RUNNER = 0


class ThreadState(threading.local):
    in_phase = False
    in_step = False  # One optimizer's step() may call another's.
    step_start_ns = 0


def identify_update(optimizer: Any) -> set[int]:
    """The optimizer, and its first parameter in case it is made anew for each training step."""
    try:
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                return {id(optimizer), id(parameter)}
    except Exception:  # A subclass may keep its groups in any way, or have none.
        pass
    return {id(optimizer)}


class Phases:
    """Records the outermost phase only, so that a model's layers cost one test each."""

    def __init__(self, recorder: Recorder, origins: Origins, memory: Memory,
                 in_worker: Callable[[], object]) -> None:
        self.recorder = recorder
        self.origins = origins
        self.memory = memory
        self.in_worker = in_worker
        self.reset()

    def reset(self) -> None:
        self.origins.reset()
        self.backward_passes = 0  # That are under way. Autograd runs them on threads of its own.
        self.thread = ThreadState()
        self.iterations = Iterations(self.recorder)

    def begin(self, is_pass: bool) -> int:
        start_ns: int = now_ns()
        self.iterations.begin_phase(start_ns, is_pass)
        return start_ns

    def begin_forward(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if arguments and not self.backward_passes and not self.in_worker():
            self.recorder.follow_this_thread()
            self.origins.enter_model(arguments[0], (arguments[1:], keywords))
            self.memory.begin(FORWARD, arguments[0])

    def begin_backward(self) -> None:
        if not self.backward_passes and not self.in_worker():
            self.origins.schedule.note_backward()
            self.origins.begin(BACKWARD_RUNNER)
            self.recorder.phase(b"backward")
            self.memory.begin(BACKWARD)
        self.backward_passes += 1

    def begin_step(self, arguments: tuple[Any, ...]) -> None:
        self.thread.step_start_ns = now_ns()
        if not self.in_worker():
            self.recorder.phase(b"optimizer")
            self.memory.begin(OPTIMIZER, *arguments[:1])

    def resume_outer_phase(self) -> None:
        """A pass may lie within step(closure), and anything within a backward pass."""
        self.memory.resume(BACKWARD if self.backward_passes
                           else OPTIMIZER if self.thread.in_step else BETWEEN)

    def end(self, name: bytes, start_ns: int, is_pass: bool) -> None:
        if is_pass:
            self.resume_outer_phase()
        end_ns = now_ns()
        self.record(name, start_ns, end_ns)
        if is_pass:
            self.iterations.end_pass(start_ns, end_ns)
            # The passes that step(closure) runs are not the optimizer's own time.
            self.thread.step_start_ns = end_ns

    def record(self, name: bytes, start_ns: int, end_ns: int) -> None:
        if not self.in_worker():
            self.recorder.range(name, b"pytorch", start_ns, end_ns)

    def end_step(self, optimizer: object) -> None:
        if not self.in_worker():
            end_ns = now_ns()
            self.record(b"optimizer", self.thread.step_start_ns, end_ns)
            self.origins.schedule.note_optimizer()
            self.iterations.end_optimizer_step(identify_update(optimizer), end_ns)


def compiler_test(torch: Any) -> Callable[[], bool]:
    """The function that torch.compile turns into True."""
    newer = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", None)
    test: Callable[[], bool] = newer or torch._utils.is_compiling
    return test


def functions_of(*owners: object) -> list[FunctionType]:
    return [member for each in owners for member in vars(each).values()
            if isinstance(member, FunctionType)]


def install(recorder: Recorder) -> None:
    torch = sys.modules["torch"]
    is_compiling = compiler_test(torch)
    origins = Origins(torch, recorder)
    phases = Phases(recorder, origins, Memory(torch, recorder, origins),
                    torch.utils.data.get_worker_info)

    def patch(owner: Any, attribute: str, name: bytes) -> None:
        original = getattr(owner, attribute)
        is_backward = name == b"backward"

        @functools.wraps(original)
        def timed(*arguments: Any, **keywords: Any) -> Any:
            if is_compiling() or phases.thread.in_phase:
                return original(*arguments, **keywords)
            start_ns = phases.begin(is_backward)
            if is_backward:
                phases.begin_backward()
            try:
                phases.thread.in_phase = True
                return original(*arguments, **keywords)
            finally:
                phases.thread.in_phase = False
                phases.backward_passes -= is_backward and phases.backward_passes > 0
                phases.end(name, start_ns, is_backward)

        hide_from_compiler(timed)
        setattr(owner, attribute, timed)

    hide_from_compiler(identify_update, *functions_of(
        Phases, Iterations, Recorder, Origins, Memory, Schedule, origins_module, shapes))
    time_optimizers(torch.optim.Optimizer, phases, is_compiling)
    patch(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", b"data_loader")
    time_modules(torch.nn.Module, phases, is_compiling)
    # TorchScript knows `backward` itself by its identity, so the function below it is preferred.
    engine = "_engine_run_backward"
    patch(torch.autograd, engine if hasattr(torch.autograd, engine) else "backward", b"backward")
    time_engine(torch.autograd.Variable, phases, patch)
    count_replays_as_passes(torch.cuda.CUDAGraph, phases, is_compiling)
    follow_captures(torch.cuda.CUDAGraph, phases.origins)
    watch_process_group(recorder)
    os.register_at_fork(after_in_child=phases.reset)


def time_engine(variable: Any, phases: Phases, patch: Callable[[Any, str, bytes], None]) -> None:
    """Pipeline schedules such as Megatron-LM's call autograd's engine, whose type is immutable."""
    base = type(variable._execution_engine)
    timed: Any = type(base.__name__, (base,), {})
    patch(timed, "run_backward", b"backward")
    run_as_phase = timed.run_backward

    # Within a phase it adds no frame, since warnings from C++ name the innermost one.
    def choose(engine: Any) -> Any:
        return (base.run_backward if phases.thread.in_phase else run_as_phase).__get__(engine)

    hide_from_compiler(choose)
    timed.run_backward = property(choose)
    variable._execution_engine = timed()


def time_modules(base: Any, phases: Phases, is_compiling: Callable[[], bool]) -> None:
    """The outermost call of a module is the forward pass."""
    call = base.__call__
    origins = phases.origins

    @functools.wraps(call)
    def timed_call(*arguments: Any, **keywords: Any) -> Any:
        if is_compiling() or (phases.thread.in_phase and not origins.is_on):
            return call(*arguments, **keywords)
        is_outermost = not phases.thread.in_phase
        if is_outermost:
            start_ns = phases.begin(is_pass=True)
            phases.begin_forward(arguments, keywords)
        has_scope = origins.is_on and bool(arguments)
        try:
            phases.thread.in_phase = True
            if has_scope:
                origins.enter_module(arguments[0])
            return call(*arguments, **keywords)
        finally:
            phases.thread.in_phase = not is_outermost
            if has_scope:
                origins.leave_module(arguments[0])
            if is_outermost:
                phases.end(b"forward", start_ns, is_pass=True)

    hide_from_compiler(timed_call)
    base.__call__ = timed_call


def time_optimizers(base: Any, phases: Phases, is_compiling: Callable[[], bool]) -> None:
    """Wraps the step() of each class of optimizer, when PyTorch adds its own hooks to it.

    Those hooks would not do: torch.compile inlines them, whereas it breaks its graph at the step()
    of PyTorch's optimizers, and so runs a wrapper around that as plain Python.
    """
    add_hooks = base.profile_hook_step

    def add_hooks_and_timing(step: Callable[..., Any]) -> Callable[..., Any]:
        hooked = add_hooks(step)

        @functools.wraps(step)
        def timed_step(*arguments: Any, **keywords: Any) -> Any:
            if is_compiling() or phases.thread.in_step:
                return hooked(*arguments, **keywords)
            phases.begin_step(arguments)
            try:
                phases.thread.in_step = True
                result = hooked(*arguments, **keywords)
            finally:
                phases.thread.in_step = False
                phases.resume_outer_phase()
            phases.end_step(arguments[0])
            return result

        hide_from_compiler(timed_step)
        return timed_step

    base.profile_hook_step = staticmethod(add_hooks_and_timing)


def count_replays_as_passes(graph: Any, phases: Phases, is_compiling: Callable[[], bool]) -> None:
    """Passes captured in a CUDA graph run no Python, but the optimizer after them may."""
    replay = graph.replay

    @functools.wraps(replay)
    def replay_as_pass(*arguments: Any, **keywords: Any) -> Any:
        if not (is_compiling() or phases.thread.in_phase or phases.thread.in_step):
            phases.begin(is_pass=True)
            phases.origins.begin(id(arguments[0]) if arguments else 0)
            phases.resume_outer_phase()
        return replay(*arguments, **keywords)

    hide_from_compiler(replay_as_pass)
    graph.replay = replay_as_pass


def follow_captures(graph: Any, origins: Origins) -> None:
    """A graph's kernels have modules and operators only while it is captured."""
    begin, end = graph.capture_begin, graph.capture_end

    @functools.wraps(begin)
    def begin_and_count(*arguments: Any, **keywords: Any) -> Any:
        result = begin(*arguments, **keywords)
        origins.count_capture(1)
        return result

    @functools.wraps(end)
    def count_and_end(*arguments: Any, **keywords: Any) -> Any:
        origins.count_capture(-1)
        return end(*arguments, **keywords)

    hide_from_compiler(begin_and_count, count_and_end)
    graph.capture_begin, graph.capture_end = begin_and_count, count_and_end


def watch_process_group(recorder: Recorder) -> None:
    """Tells the wrapper the rank that torch.distributed has, which no variable need give."""
    c10d: Any = sys.modules.get("torch.distributed.distributed_c10d")
    if not hasattr(c10d, "_update_default_pg"):  # PyTorch can be built without torch.distributed.
        return
    update = c10d._update_default_pg

    @functools.wraps(update)
    def update_and_tell(group: Any) -> None:
        update(group)
        if isinstance(group, c10d.ProcessGroup):
            address = ":".join(os.environ.get(name, "") for name in ("MASTER_ADDR", "MASTER_PORT"))
            recorder.process_group(group.rank(), group.size(), address)

    c10d._update_default_pg = update_and_tell
