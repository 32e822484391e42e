"""Writes ranges to this process's rings, through the functions of collector/inject/api.h."""

from __future__ import annotations

import ctypes
import gc
import os
import sys
import time
from _functools import partial  # Built in, whereas functools takes milliseconds to import.
from _thread import get_ident

PYTHON_SOURCE = 32
FULL_LEVEL = 2
ANNOTATION = 3
MAIN_THREAD, STEPPING_THREAD = 0, 1

# Ranges in these domains are notes to the wrapper, which launch/wrap/hook_notes.cpp reads.
ITERATION = b"dprof iteration"
DRAFT_ITERATION = b"dprof draft iteration"
PROCESS_GROUP = b"dprof process group"

now_ns = partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC_RAW)


class Recorder:
    def __init__(self) -> None:
        libraries = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        # PyDLL keeps the interpreter's lock, so recording never hands it to another thread.
        library = ctypes.PyDLL(os.path.join(libraries, "libdprof_python.so"))
        text, number = ctypes.c_char_p, ctypes.c_int64
        address, flag, small = ctypes.c_uint64, ctypes.c_bool, ctypes.c_uint32
        signatures: list[tuple[str, list[type], type | None]] = [
            ("dprof_range", [small, text, text, number, number], None),
            ("dprof_phase", [text, text, text, flag], None),
            ("dprof_open_scope", [address, text, text, text], None),
            ("dprof_close_scope", [address], None),
            ("dprof_hook_operators", [text, address, address], flag),
            ("dprof_probe_operators", [small], flag),
            ("dprof_record_operators", [flag], None),
            ("dprof_hook_allocator", [], flag),
            ("dprof_memory_phase", [small, flag], None),
            ("dprof_highest_memory", [small], number),
            ("dprof_memory_capacity", [small, number], None),
            ("dprof_out_of_memory", [small, number, number, number, text, text], None),
            ("dprof_follow_python_thread", [small, small, address], None)]
        for name, parameters, result in signatures:
            function = getattr(library, name)
            function.argtypes, function.restype = parameters, result
        self.library = library
        self._level = partial(library.dprof_level, PYTHON_SOURCE)
        self._followed_thread: int | None = None

    def follow_main_thread(self) -> None:
        """Lets the wrapper sample this thread's stack, and that of a forked child."""
        self._follow(MAIN_THREAD)
        self._level()  # Attaches the process, which may record nothing else.
        os.register_at_fork(after_in_child=lambda: self._follow(MAIN_THREAD))

    def follow_this_thread(self) -> None:
        """The thread that runs the steps is sampled in place of the main one."""
        if self._followed_thread not in (None, get_ident()):
            self._follow(STEPPING_THREAD)

    def _follow(self, role: int) -> None:
        self._followed_thread = get_ident()
        # Builds without the global lock, and some for debugging, have larger objects.
        is_usual_build = sys.implementation.name == "cpython" and object.__basicsize__ == 16
        version = 100 * sys.version_info.major + sys.version_info.minor if is_usual_build else 0
        self.library.dprof_follow_python_thread(role, version, id(type(Recorder.range.__code__)))

    def records_launches(self) -> bool:
        return bool(self._level() == FULL_LEVEL)

    def phase(self, name: bytes, model: bytes = b"", shapes: bytes = b"",
              evaluating: bool = False) -> None:
        self.library.dprof_phase(name, model, shapes, evaluating)

    def time_collections(self) -> None:
        if self.library.dprof_can_time_collections():
            callback = self.library.dprof_on_collection
            callback.argtypes = [ctypes.py_object, ctypes.py_object]
            callback.restype = None
            gc.callbacks.append(callback)

    def range(self, name: bytes, domain: bytes, start_ns: int, end_ns: int) -> None:
        if self._level():
            self.library.dprof_range(ANNOTATION, name, domain, start_ns, end_ns)

    def iteration(self, number: int, start_ns: int, end_ns: int, is_draft: bool) -> None:
        domain = DRAFT_ITERATION if is_draft else ITERATION
        self.range(b"iteration %d" % number, domain, start_ns, end_ns)

    def process_group(self, rank: int, size: int, address: str) -> None:
        self._level()
        note = f"{rank} {size} {address}".encode(errors="replace")
        self.library.dprof_range(ANNOTATION, note, PROCESS_GROUP, now_ns(), now_ns())

    def unavailable(self, source: str, reason: str) -> None:
        self._level()
        self.library.dprof_source(source.encode(), reason.encode(errors="replace"))
