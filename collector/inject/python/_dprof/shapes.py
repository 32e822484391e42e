"""The shapes of the tensors among a call's arguments, as text. Their values are never read."""

from __future__ import annotations

from itertools import islice
from typing import Any, Iterable

MOST_TENSORS = 16
CONTAINERS = (tuple, list, dict)


def tensors_in(values: Iterable[Any], tensor_class: type, depth: int) -> list[Any]:
    """Only built-in containers are opened, so that no code of the program runs."""
    found = []
    for value in islice(values, 4 * MOST_TENSORS):
        kind = type(value)
        if issubclass(kind, tensor_class):
            found.append(value)
        elif depth > 0 and issubclass(kind, CONTAINERS):
            items = (dict.values(value) if issubclass(kind, dict)
                     else list.__iter__(value) if issubclass(kind, list) else tuple.__iter__(value))
            found += tensors_in(items, tensor_class, depth - 1)
    return found


def shapes_of(torch: Any, arguments: Iterable[Any]) -> bytes:
    """ "int64[8,512], float32[8]", or nothing if one of the tensors has no plain shape."""
    try:
        with torch._C.DisableTorchFunction():
            return ", ".join([
                f"{str(tensor.dtype)[len('torch.'):]}[{','.join(map(int.__repr__, tensor.shape))}]"
                for tensor in tensors_in(arguments, torch.Tensor, 3)[:MOST_TENSORS]]).encode()
    except Exception:
        return b""
