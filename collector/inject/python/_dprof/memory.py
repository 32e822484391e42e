"""Tells collector/inject/python/allocator.cpp the phases of a step, how much memory the process
could get, and what held it when it ran out.

Nothing here starts CUDA, resets a statistic or keeps a model alive.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
import weakref
from types import FrameType
from typing import Any, Callable

from .holders import describe_holders
from .origins import Origins
from .recorder import Recorder, now_ns

BETWEEN, FORWARD, BACKWARD, OPTIMIZER = range(4)
SOURCE = "gpu_memory"

# Asking the driver for free memory is slow, so the gaps between the questions double.
FIRST_GAP_NS, LONGEST_GAP_NS = 50 * 10**6, 60 * 10**9
# Counting the holders takes milliseconds. A job that catches errors in a loop, as cuDNN's search
# for a workspace does, spends at most one part in this many on it after the first few.
HOLDERS_SHARE, ERRORS_ALWAYS_COUNTED = 100, 8
MOST_OWNERS = 256
LONGEST_STACK_BYTES = 12000


def stack_of(frame: FrameType | None) -> bytes:
    """In the form of trace/frames.h. Locals are not read, as that would keep them alive."""
    stack = b""
    while frame is not None:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        line = f"{name} ({code.co_filename}:{frame.f_lineno})\n".encode(errors="replace")
        if len(stack) + len(line) > LONGEST_STACK_BYTES:
            break
        stack += line
        frame = frame.f_back
    return stack.rstrip()


class Memory:
    def __init__(self, torch: Any, recorder: Recorder, origins: Origins) -> None:
        self.torch = torch
        self.recorder = recorder
        self.library = recorder.library
        self.origins = origins
        self.phase = BETWEEN
        self.owners: dict[int, weakref.ref[Any]] = {}  # Models and optimizers.
        self.backward_thread = 0
        self.gap_ns = FIRST_GAP_NS
        self.next_check_ns = self.next_count_ns = self.errors = 0
        self.is_followed = False  # Until the job has started CUDA.
        self.has_complained = False
        self.is_hooked = self.library.dprof_hook_allocator()
        if hasattr(torch.cuda, "_lazy_call"):
            torch.cuda._lazy_call(self.on_cuda_start)

    def safely(self, action: Callable[..., None], *arguments: Any) -> None:
        """Runs `action` out of torch.compile's sight, and lets no failure reach the job."""
        try:
            set_compiler = self.torch._C._dynamo.eval_frame.set_eval_frame
            compiler = set_compiler(None)
            try:
                action(*arguments)
            finally:
                set_compiler(compiler)
        except Exception as error:
            self.note_unseen(repr(error)[:200])

    def note_unseen(self, why: str) -> None:
        """Only the first reason is given."""
        if not self.has_complained:
            self.has_complained = True
            self.recorder.unavailable(SOURCE, f"figures of GPU memory are missing: {why}")

    def on_cuda_start(self) -> None:
        self.safely(self.follow)

    def follow(self) -> None:
        backend = self.torch._C._cuda_getAllocatorBackend()
        if backend != "native":
            self.note_unseen(f"dprof follows PyTorch's native allocator, and this is {backend}")
        elif not self.is_hooked:
            self.note_unseen(f"dprof does not know PyTorch {self.torch.__version__}'s allocator")
        else:
            self.is_followed = True
            atexit.register(self.finish)
            os.register_at_fork(after_in_child=self.stop)
            self.torch._C._cuda_attach_out_of_memory_observer(self.on_out_of_memory)

    def stop(self) -> None:
        self.is_followed = False

    def finish(self) -> None:
        if self.is_followed:
            self.library.dprof_memory_phase(BETWEEN, False)

    def begin(self, phase: int, owner: object = None) -> None:
        """`owner` is the model or the optimizer that is called."""
        if not self.is_followed:
            return
        self.phase = phase
        self.library.dprof_memory_phase(phase, self.origins.is_on)
        if phase == BACKWARD:
            self.backward_thread = threading.get_ident()
        elif owner is not None:
            known = self.owners.get(id(owner))
            if known is None or known() is not owner:
                self.safely(self.add_owner, owner)

    def add_owner(self, owner: object) -> None:
        if len(self.owners) >= MOST_OWNERS:
            self.owners = {key: each for key, each in list(self.owners.items())
                           if each() is not None}
        if len(self.owners) >= MOST_OWNERS:
            self.owners = {}
        self.owners[id(owner)] = weakref.ref(owner)

    def resume(self, phase: int) -> None:
        """A phase has ended, within `phase`."""
        if not self.is_followed or phase == self.phase == BACKWARD:
            return
        if phase == BETWEEN and now_ns() >= self.next_check_ns and not self.origins.captures:
            self.next_check_ns = now_ns() + self.gap_ns
            self.gap_ns = min(2 * self.gap_ns, LONGEST_GAP_NS)
            self.safely(self.check_devices)
        self.phase = phase
        self.library.dprof_memory_phase(phase, self.origins.is_on)

    def check_devices(self) -> None:
        # The question is a call of CUDA, which would show in the job's own trace.
        if self.torch.autograd._profiler_enabled():
            return
        cuda = self.torch.cuda
        # A device that holds nothing may have no context, and asking about it would make one.
        for device in filter(self.library.dprof_highest_memory, range(cuda.device_count())):
            totals = self.torch._C._cuda_memoryStats(device)
            if totals["allocated_bytes"]["all"]["peak"] > self.library.dprof_highest_memory(device):
                self.note_unseen("PyTorch's allocator did not report its peak")
            free, limit = cuda.mem_get_info(device)
            if hasattr(self.torch._C, "_cuda_getMemoryFraction"):
                limit = int(limit * self.torch._C._cuda_getMemoryFraction(device))
            self.library.dprof_memory_capacity(
                device, min(limit, totals["reserved_bytes"]["all"]["current"] + free))

    def on_out_of_memory(self, *figures: int) -> None:
        """PyTorch calls it on the thread that allocates, before it raises the error."""
        self.safely(self.record_error, sys._getframe().f_back, *figures)

    def record_error(self, frame: FrameType | None, device: int, requested: int, limit: int,
                     free: int) -> None:
        if frame is None and self.phase == BACKWARD:  # Autograd's threads run no Python.
            frame = sys._current_frames().get(self.backward_thread)
        totals = self.torch._C._cuda_memoryStats(device)
        allocated, reserved = (totals[name]["all"]["current"]
                               for name in ("allocated_bytes", "reserved_bytes"))
        self.library.dprof_memory_capacity(device, min(limit, reserved + free))
        self.library.dprof_out_of_memory(device, requested, allocated, reserved,
                                         self.holders_on(device), stack_of(frame))

    def holders_on(self, device: int) -> bytes:
        self.errors += 1
        start_ns = now_ns()
        if self.errors > ERRORS_ALWAYS_COUNTED and start_ns < self.next_count_ns:
            return b""
        try:
            owners = [each() for each in list(self.owners.values())]
            return describe_holders(self.torch, owners, device)
        except Exception:  # A model may keep its tensors in any way.
            return b""
        finally:
            self.next_count_ns = start_ns + HOLDERS_SHARE * (now_ns() - start_ns)
