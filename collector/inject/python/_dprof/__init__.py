"""What dprof records inside Python. It is imported at every start, so it imports little."""

from __future__ import annotations

import gc
import os
import sys

from .imports import hide_from_compiler, when_imported
from .recorder import GARBAGE_COLLECTION, Recorder, now_ns

# Most collections of the youngest generation are shorter than this, and make no rank late.
SHORTEST_PAUSE_NS = 100_000


def start(features: list[str]) -> None:
    recorder = Recorder()
    if "gc" in features:
        record_collections(recorder)
    if "pytorch" in features:
        when_imported("torch", lambda: record_pytorch(recorder))
    if "frames" in features:
        show_frames()


def record_collections(recorder: Recorder) -> None:
    started_ns = 0
    # Bound now, since collections go on while the interpreter takes its modules apart.
    clock, kind, shortest_ns = now_ns, GARBAGE_COLLECTION, SHORTEST_PAUSE_NS

    def on_collection(phase: str, details: dict[str, int]) -> None:
        nonlocal started_ns
        time_ns = clock()
        if phase == "start":
            started_ns = time_ns
        elif started_ns and time_ns - started_ns >= shortest_ns:
            name = b"gc generation %d" % details["generation"]
            recorder.range(kind, name, b"python", started_ns, time_ns)

    gc.callbacks.append(on_collection)
    # A collection can start in the middle of compiled code, and must not be compiled in its turn.
    hide_from_compiler(on_collection, Recorder.range)


def record_pytorch(recorder: Recorder) -> None:
    try:
        from .pytorch import install

        install(recorder)
    except Exception as error:
        recorder.unavailable("pytorch", f"this release of PyTorch cannot be hooked: {error!r}")


def show_frames() -> None:
    """Has Python 3.12 and later call each function through a trampoline that stacks show."""
    activate = getattr(sys, "activate_stack_trampoline", None)
    if activate is None or getattr(sys, "is_stack_trampoline_active")():
        return
    import atexit

    def remove_map() -> None:
        try:
            os.unlink(f"/tmp/perf-{os.getpid()}.map")
        except OSError:
            pass

    def stop_in_child() -> None:
        # A forked child's map lacks the functions that it inherited, and it skips atexit.
        getattr(sys, "deactivate_stack_trampoline")()
        remove_map()

    activate("perf")
    atexit.register(remove_map)
    os.register_at_fork(after_in_child=stop_in_child)
