"""memory.py FAULT: trains on one GPU within 1 GiB, and says what PyTorch's own statistics were."""

import sys

import torch
from torch_rank import RANK, STEPS, WORLD, batch, blocks, finish, join

LIMIT_BYTES = 1 << 30
LEAK_BYTES = 4 << 20


class Hungry(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient + gradient.new_zeros(2 * LIMIT_BYTES)[0]  # in_backward


fault = sys.argv[1] if RANK == WORLD - 1 else "none"
if WORLD > 1:
    join()
torch.cuda.set_per_process_memory_fraction(
    LIMIT_BYTES / torch.cuda.get_device_properties(0).total_memory)
model = blocks(8)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
run = torch.compile(model, backend="aot_eager", fullgraph=True) if fault == "compiled" else model
kept, peaks = [], []
for step in range(STEPS):
    if fault == "resets":
        torch.cuda.reset_peak_memory_stats()
    rows = 4096 + (512 * (step % 5) if fault == "resets" else 0)
    output = run(batch(rows))
    if fault == "leak" or (fault == "sawtooth" and step % 7 > 0):
        kept.append(torch.empty(LEAK_BYTES, dtype=torch.uint8, device="cuda"))
    elif fault == "sawtooth":
        kept.clear()
    if fault == "caught" and step == 5:
        try:
            output.new_empty(LIMIT_BYTES)  # caught
        except torch.OutOfMemoryError:
            pass
    if fault == "fatal" and step == 5:
        output = output.repeat(1024, 1)  # fatal
    if fault == "in_backward" and step == 5:
        output = Hungry.apply(output)
    if fault == "in_engine" and step == 5:
        output = torch.empty(1, device="cuda", requires_grad=True).expand(LIMIT_BYTES)[:1]
    output.square().mean().backward()  # in_engine
    optimizer.step()
    peaks.append(torch.cuda.max_memory_allocated())
    optimizer.zero_grad()
    if WORLD > 1:
        torch.distributed.barrier()
finish(peaks=peaks, reserved=torch.cuda.max_memory_reserved())
