"""Follows the creation of torch.distributed's groups: names NCCL's, and has Gloo's recorded."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
from typing import Any, Iterator

from .imports import attempt
from .origins import has_known_callbacks
from .recorder import Recorder

NO_DESCRIPTION = (None, "", "undefined")


class NcclConfig(ctypes.Structure):
    """How ncclConfig_t begins. NCCL only ever appends to it."""

    MAGIC = 0xcafebeef
    FIRST_WITH_NAME = 22700

    _fields_ = [("size", ctypes.c_size_t), ("magic", ctypes.c_uint), ("version", ctypes.c_uint),
                ("launch", ctypes.c_int * 4), ("network", ctypes.c_void_p),
                ("sharing", ctypes.c_int * 2), ("name", ctypes.c_void_p)]


class NcclNames:
    """NCCL tells its profiler the name in a communicator's configuration, where PyTorch leaves
    none. It is only a label, and one that the program has set stays."""

    def __init__(self) -> None:
        self.addresses: dict[str, int] = {}
        self.named: dict[int, tuple[Any, str | None]] = {}  # Keeps each configuration alive.

    def config_in(self, options: Any) -> NcclConfig | None:
        pointer = getattr(getattr(options, "config", None), "unsafe_get_ptr", None)
        if pointer is None:
            return None
        config = NcclConfig.from_address(pointer())
        is_known = (config.magic == NcclConfig.MAGIC and config.size >= ctypes.sizeof(config)
                    and config.version >= NcclConfig.FIRST_WITH_NAME)
        return config if is_known and config.name in (None, *self.addresses.values()) else None

    def address_of(self, name: str | None) -> int | None:
        """NCCL keeps the pointer, perhaps for longer than Python lives, so it is never freed."""
        if name is None or name in NO_DESCRIPTION:
            return None
        if name not in self.addresses:
            duplicate = ctypes.CDLL(None).strdup
            duplicate.restype = ctypes.c_void_p
            self.addresses[name] = duplicate(name.encode(errors="replace"))
        return self.addresses[name]

    def give(self, options: Any, name: str | None) -> None:
        """For a group that may connect only later. Options that two groups share name neither."""
        if (config := self.config_in(options)) is not None:
            _, earlier = self.named.get(ctypes.addressof(config), (None, name))
            name = name if name == earlier else None
            self.named[ctypes.addressof(config)] = options, name
            config.name = self.address_of(name)

    @contextlib.contextmanager
    def lent(self, options: Any, name: str | None) -> Iterator[None]:
        """For a group that connects at once, with options that may be its parent's."""
        config = before = None
        with contextlib.suppress(Exception):
            if (config := self.config_in(options)) is not None:
                before = config.name
                config.name = self.address_of(name)
        try:
            yield
        finally:
            if config is not None:
                config.name = before


def backends_of(group: Any) -> list[Any]:
    """Under TORCH_DISTRIBUTED_DEBUG=DETAIL, each is wrapped."""
    backends = [group._get_backend(device) for device in group._device_types]
    return [getattr(backend, "wrapped_pg", backend) for backend in backends]


def options_of(group: Any) -> Any:
    """Those of its NCCL backend, or None."""
    with contextlib.suppress(Exception):
        for backend in backends_of(group):
            if type(backend).__name__ == "ProcessGroupNCCL":
                return backend.options
    return None


def thread_ids() -> set[int]:
    try:
        return set(map(int, os.listdir("/proc/self/task")))
    except OSError:
        return set()


class GlooGroups:
    def __init__(self, torch: Any, recorder: Recorder) -> None:
        self.torch = torch
        self.recorder = recorder
        self.made: dict[str, int] = {}

    def add(self, group: Any, members: Any, threads: set[int]) -> None:
        """`threads` were started while the group was made."""
        backends = [group._get_backend(device) for device in group._device_types]
        if group.size() < 2 or not any(
                type(backend).__name__ == "ProcessGroupGloo" for backend in backends_of(group)):
            return
        library = self.recorder.library
        library.dprof_hook_gloo.restype = ctypes.c_bool
        if not (has_known_callbacks(self.torch)
                and library.dprof_hook_gloo(self.torch._C.__file__.encode())):
            self.recorder.unavailable(
                "gloo", f"dprof does not know the callbacks of PyTorch {self.torch.__version__}")
            return
        # A wrapper checks each call in a second group, whose threads cannot be told from these.
        if any(hasattr(backend, "wrapped_pg") for backend in backends):
            threads = set()
        # Names start again after destroy_process_group.
        key = f"{group.group_name} {sorted(members)}"
        self.made[key] = self.made.get(key, 0) + 1
        digest = hashlib.blake2b(f"{key} {self.made[key]}".encode(), digest_size=8).digest()
        name = getattr(group, "group_desc", None)
        library.dprof_add_gloo_group(
            ctypes.c_uint64(int.from_bytes(digest, "little")),
            b"" if name in NO_DESCRIPTION else str(name).encode(errors="replace"),
            group.size(), group.rank(), (ctypes.c_int * len(threads))(*threads),
            ctypes.c_size_t(len(threads)))


def follow_groups(torch: Any, recorder: Recorder) -> None:
    c10d = getattr(torch.distributed, "distributed_c10d", None)
    if c10d is None or not hasattr(c10d, "_new_process_group_helper"):
        return
    names, gloo = NcclNames(), GlooGroups(torch, recorder)
    create = c10d._new_process_group_helper

    @functools.wraps(create)
    def create_and_follow(*arguments: Any, **keywords: Any) -> Any:
        before = thread_ids()
        result = create(*arguments, **keywords)
        attempt(lambda: gloo.add(result[0], arguments[2], thread_ids() - before))
        return result

    c10d._new_process_group_helper = create_and_follow

    # A group gets its description once it has its backends, and before they connect.
    if hasattr(c10d.ProcessGroup, "_set_group_desc"):
        describe = c10d.ProcessGroup._set_group_desc

        def describe_and_name(group: Any, description: str) -> None:
            describe(group, description)
            attempt(lambda: names.give(options_of(group), description))

        c10d.ProcessGroup._set_group_desc = describe_and_name

    if hasattr(c10d.ProcessGroup, "split_group"):
        split = c10d.ProcessGroup.split_group

        def split_and_name(parent: Any, *arguments: Any, **keywords: Any) -> Any:
            with names.lent(keywords.get("opts") or options_of(parent), keywords.get("group_desc")):
                return split(parent, *arguments, **keywords)

        c10d.ProcessGroup.split_group = split_and_name
