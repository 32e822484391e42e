"""Trains a model of real PyTorch on the CPU, whose operators allocate on a fake CUDA allocator."""

import ctypes
import gc
import importlib.util
import os
import sys
import weakref
from pathlib import Path

MIB = 1 << 20
CAPACITY = 1000 * MIB

# As in a build for CUDA, the allocator's library is loaded by the time that `import torch` ends.
libraries = Path(importlib.util.find_spec("torch").origin).parent / "lib"
ctypes.CDLL(str(next(folder / "libc10.so" for folder in (libraries, Path(sys.prefix) / "lib")
                     if (folder / "libc10.so").exists())), ctypes.RTLD_GLOBAL)
fake = ctypes.CDLL(os.environ["FAKE_ALLOCATOR"])
fake.report_totals.argtypes = [ctypes.c_int64, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]
torch = importlib.import_module("torch")


class Allocator:
    allocated = peak = 0
    observer = None

    def change(self, mebibytes):
        if self.allocated + mebibytes * MIB > CAPACITY:
            self.observer(0, mebibytes * MIB, CAPACITY, CAPACITY - self.peak)  # raises
            raise MemoryError
        self.allocated += mebibytes * MIB
        self.peak = max(self.peak, self.allocated)
        fake.report_totals(mebibytes * MIB, self.allocated, self.peak, 0)

    def statistics(self, _):
        return {"allocated_bytes": {"all": {"current": self.allocated, "peak": self.peak}},
                "reserved_bytes": {"all": {"current": self.peak}}}

    def start(self, backend):
        torch._C._cuda_getAllocatorBackend = lambda: backend
        torch._C._cuda_attach_out_of_memory_observer = lambda call: setattr(self, "observer", call)
        torch._C._cuda_memoryStats = self.statistics
        torch.cuda.device_count = lambda: 1
        torch.cuda.mem_get_info = lambda _: (CAPACITY - self.peak, CAPACITY)
        for call, _ in torch.cuda._queued_calls:
            if call.__module__.startswith("_dprof"):
                call()
        if holders := sys.modules.get("_dprof.holders"):
            holders.is_on = lambda tensor, device: True


gpu = Allocator()


@torch.library.custom_op("test::keep", mutates_args=())
def keep(x: torch.Tensor, workspace: int) -> torch.Tensor:
    gpu.change(10)
    return x.clone()


@torch.library.custom_op("test::release", mutates_args=())
def release(gradient: torch.Tensor, workspace: int) -> torch.Tensor:
    gpu.change(workspace)
    gpu.change(-workspace - 10)
    return gradient.clone()


keep.register_fake(lambda x, workspace: torch.empty_like(x))
keep.register_autograd(lambda context, gradient: (release(gradient, context.workspace), None),
                       setup_context=lambda ctx, inputs, output: setattr(ctx, "workspace",
                                                                         inputs[1]))


class Layer(torch.nn.Module):
    def __init__(self, workspace):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(MIB // 4))
        self.workspace = workspace

    def forward(self, x):
        return keep(x * self.weight[0], self.workspace)


def train(fault):
    gpu.start("cudaMallocAsync" if fault == "other_allocator" else "native")
    gpu.change(100)
    model = torch.nn.Sequential(Layer(1), Layer(50), Layer(1))
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    run = torch.compile(model, backend="eager", fullgraph=True) if fault == "compiled" else model
    for step in range(24):
        if step == 20:
            model[1].workspace = {"fatal": 900, "long_batch": 70}.get(fault, 50)
        run(torch.ones(2)).sum().backward()
        optimizer.step()
        if fault == "leak":
            gpu.change(4)
        if fault == "caught" and step % 10 == 5:
            try:
                gpu.change(2000)
            except MemoryError:
                pass
    return weakref.ref(model), weakref.ref(optimizer)


owners = train(sys.argv[1])
gc.collect()
assert sys.argv[1] == "compiled" or not any(owner() for owner in owners)
assert not torch.cuda.is_initialized()
print(gpu.peak)
