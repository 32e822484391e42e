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
from typing import Any, Callable

from .imports import hide_from_compiler
from .recorder import Recorder, now_ns


class ThreadState(threading.local):
    in_phase = False


class Phases:
    """Records the outermost phase only, so that a model's layers cost one test each."""

    def __init__(self, recorder: Recorder, in_worker: Callable[[], object]) -> None:
        self.recorder = recorder
        self.in_worker = in_worker
        self.reset()

    def reset(self) -> None:
        self.thread = ThreadState()
        self.step: tuple[int, int] | None = None  # The optimizer that is stepping, and since when.
        self.iteration = 0
        self.iteration_start_ns = 0
        self.leader: int | None = None
        self.stepped: set[int] = set()

    def record(self, name: bytes, start_ns: int, end_ns: int) -> None:
        if not self.in_worker():
            self.iteration_start_ns = self.iteration_start_ns or start_ns
            self.recorder.range(name, b"pytorch", start_ns, end_ns)

    def begin_step(self, optimizer: int) -> None:
        # One optimizer may wrap another, and a step that raised never ended.
        if self.step is None or self.step[0] == optimizer or optimizer in self.stepped:
            self.step = (optimizer, now_ns())

    def end_step(self, optimizer: int) -> None:
        if self.step is None or self.step[0] != optimizer:
            return
        end_ns = now_ns()
        self.record(b"optimizer", self.step[1], end_ns)
        self.step = None
        # Of several optimizers, the first to step ends each iteration, until another laps it.
        if self.leader in (None, optimizer) or optimizer in self.stepped:
            self.record(b"iteration %d" % self.iteration, self.iteration_start_ns, end_ns)
            self.iteration += 1
            self.iteration_start_ns = end_ns
            self.leader = optimizer
            self.stepped.clear()
        else:
            self.stepped.add(optimizer)


def compiler_test(torch: Any) -> Callable[[], bool]:
    """The function that torch.compile turns into True."""
    newer = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", None)
    test: Callable[[], bool] = newer or torch._utils.is_compiling
    return test


def install(recorder: Recorder) -> None:
    torch = sys.modules["torch"]
    is_compiling = compiler_test(torch)
    phases = Phases(recorder, torch.utils.data.get_worker_info)

    def patch(owner: Any, attribute: str, name: bytes) -> None:
        original = getattr(owner, attribute)

        @functools.wraps(original)
        def timed(*arguments: Any, **keywords: Any) -> Any:
            if is_compiling() or phases.thread.in_phase:
                return original(*arguments, **keywords)
            phases.thread.in_phase = True
            start_ns = now_ns()
            try:
                return original(*arguments, **keywords)
            finally:
                phases.thread.in_phase = False
                phases.record(name, start_ns, now_ns())

        hide_from_compiler(timed)
        setattr(owner, attribute, timed)

    def before_step(optimizer: object, *_: object) -> None:
        if not is_compiling():
            phases.begin_step(id(optimizer))

    def after_step(optimizer: object, *_: object) -> None:
        if not is_compiling():
            phases.end_step(id(optimizer))

    optimizers = sys.modules["torch.optim.optimizer"]
    optimizers.register_optimizer_step_pre_hook(before_step)
    optimizers.register_optimizer_step_post_hook(after_step)
    hide_from_compiler(
        before_step, after_step, Phases.record, Phases.begin_step, Phases.end_step, Recorder.range)
    patch(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", b"data_loader")
    patch(torch.nn.Module, "__call__", b"forward")
    # TorchScript knows `backward` itself by its identity, so the function below it is preferred.
    engine = "_engine_run_backward"
    patch(torch.autograd, engine if hasattr(torch.autograd, engine) else "backward", b"backward")
    os.register_at_fork(after_in_child=phases.reset)
