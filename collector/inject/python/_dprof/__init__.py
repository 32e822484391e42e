"""What dprof records inside Python. It is imported at every start, so it imports little."""

from __future__ import annotations

import os
import sys

from .imports import when_imported
from .recorder import Recorder


def start(features: list[str]) -> None:
    recorder = Recorder()
    if "stacks" in features:
        recorder.follow_main_thread()
    if "gc" in features:
        recorder.time_collections()
    if "pytorch" in features:
        when_imported("torch", lambda: record_pytorch(recorder))
    if "frames" in features:
        show_frames()


def record_pytorch(recorder: Recorder) -> None:
    try:
        from .groups import follow_groups
        from .pytorch import install

        install(recorder)
        follow_groups(sys.modules["torch"], recorder)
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
