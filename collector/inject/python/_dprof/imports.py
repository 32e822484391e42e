"""Acts once the program has imported a module, without importing it for the program."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable


class ImportWatch:
    """A finder that finds nothing itself, and leaves sys.meta_path when its module has run."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self.name = name
        self.action = action
        self.searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.name or self.searching:
            return None
        self.searching = True
        try:
            for finder in list(sys.meta_path):
                find = getattr(finder, "find_spec", None)
                spec: ModuleSpec | None = find(name, path, target) if find else None
                if spec is not None:
                    self.follow(spec.loader)
                    return spec
            return None
        finally:
            self.searching = False

    def follow(self, loader: Any) -> None:
        def exec_module(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == self.name and self in sys.meta_path:
                vars(loader).pop("exec_module", None)
                # A new list, since another thread may be walking the old one.
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
                attempt(self.action)

        try:
            execute = loader.exec_module
            vars(loader)["exec_module"] = exec_module
        except (AttributeError, TypeError):  # A loader of an unusual kind is left alone.
            pass


def attempt(action: Callable[[], None]) -> None:
    try:
        action()
    except Exception:  # The program's import must succeed all the same.
        pass


def when_imported(name: str, action: Callable[[], None]) -> None:
    if name in sys.modules:
        attempt(action)
    else:
        sys.meta_path.insert(0, ImportWatch(name, action))


def hide_from_compiler(*functions: Callable[..., Any]) -> None:
    """Keeps torch.compile from compiling these when it meets them after a graph break."""

    def hide() -> None:
        for function in functions:
            sys.modules["torch._dynamo.eval_frame"].skip_code(function.__code__)

    when_imported("torch._dynamo", hide)
