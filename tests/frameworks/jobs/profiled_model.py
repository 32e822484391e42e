"""Trains a small transformer, and has torch.profiler trace its second step with shapes."""

import contextlib

import torch
from torch_rank import DEVICE, finish

layers = [torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True) for _ in range(2)]
model = torch.nn.Sequential(torch.nn.Conv1d(32, 32, 3, padding=1), *layers).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
data = torch.randn(4, 32, 64, device=DEVICE)
for step in range(8):
    profiler = torch.profiler.profile(record_shapes=True) if step == 1 else None
    with profiler or contextlib.nullcontext():
        model(data).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()
    if profiler:
        launchers = [
            [event.name, [shape for shape in event.input_shapes if shape]]
            for event in profiler.events() for kernel in event.kernels
            if not kernel.name.startswith(("Memcpy", "Memset"))]
finish(launchers=launchers)
