"""Counts the bytes that models and optimizers hold on a GPU. No value is read, and nothing is
allocated there."""

from __future__ import annotations

from typing import Any, Iterable, Iterator

from .origins import children_of


def modules_in(models: list[Any]) -> Iterator[Any]:
    """Their own `modules()` and `parameters()` may be overridden, and do more than list."""
    seen = set()
    waiting = list(models)
    while waiting:
        module = waiting.pop()
        if module is not None and id(module) not in seen:
            seen.add(id(module))
            waiting += children_of(module).values()
            yield module


def is_on(tensor: Any, device: int) -> bool:
    return bool(tensor.is_cuda and tensor.get_device() == device)


class Census:
    """Each storage counts once, for whatever is met first that views it."""

    def __init__(self, torch: Any, device: int) -> None:
        self.torch = torch
        self.device = device
        self.counted: set[int] = set()

    def bytes_in(self, values: Iterable[Any]) -> int:
        return sum(self.bytes_of(value) for value in values if isinstance(value, self.torch.Tensor))

    def bytes_of(self, tensor: Any) -> int:
        tensor = vars(tensor).get("_local_tensor", tensor)  # A DTensor's shard.
        try:
            storage = tensor.untyped_storage()
            address = storage.data_ptr()
        except RuntimeError:  # Sparse tensors, and subclasses that wrap others, have none.
            return 0
        if not address or address in self.counted or not is_on(tensor, self.device):
            return 0
        self.counted.add(address)
        return int(storage.nbytes())


def describe_holders(torch: Any, owners: list[Any], device: int) -> bytes:
    """As MemoryReading::holders has them. `owners` are models and optimizers."""
    modules = list(modules_in([each for each in owners if isinstance(each, torch.nn.Module)]))
    optimizers = [each for each in owners if isinstance(each, torch.optim.Optimizer)]
    weights = [tensor for module in modules for kind in ("_parameters", "_buffers")
               for tensor in vars(module).get(kind, {}).values() if tensor is not None]
    weights += [tensor for optimizer in optimizers
                for group in vars(optimizer).get("param_groups", []) for tensor in group["params"]]
    states = [value for optimizer in optimizers
              for state in vars(optimizer).get("state", {}).values() if isinstance(state, dict)
              for value in state.values()]
    census = Census(torch, device)
    with torch._C.DisableTorchFunction():
        # Megatron-LM keeps gradients in `main_grad`.
        gradients = [gradient for tensor in weights if tensor.is_leaf
                     for gradient in (tensor.grad, vars(tensor).get("main_grad"))]
        held = {"parameters": census.bytes_in(weights), "gradients": census.bytes_in(gradients),
                "optimizer_state": census.bytes_in(states)}
    return "\n".join(f"{size} {name}" for name, size in held.items() if size).encode()
