"""faulty.py FAULT: data-parallel training with one fault, on the line marked with its name."""

import sys
import time

import torch
import torch.distributed as dist
from torch_rank import RANK, STEPS, batch, blocks, finish, join

fault = sys.argv[1]
join()
model = blocks(16)
optimizer = torch.optim.SGD(model.parameters(), 1e-6)
inputs = batch()
if fault == "more_work" and RANK == 1:
    inputs = inputs.repeat(2, 1)
state = [float(number) for number in range(3_000_000 if fault == "checkpoint" else 0)]
for step in range(STEPS):
    hidden = inputs
    for block in model:
        hidden = block(hidden)
        if fault == "item":
            hidden.sum().item()  # item
            time.sleep(0.0005)
    hidden.square().mean().backward()
    if fault == "stuck" and step == 6 and RANK == 1:
        time.sleep(8)  # stuck
    if fault == "checkpoint" and step % 4 == 3 and RANK == 0:
        torch.save([model.state_dict(), state], "checkpoint.pt")  # checkpoint
    dist.all_reduce(model[0][0].weight.grad)
    optimizer.step()
    torch.cuda.synchronize()
finish()
