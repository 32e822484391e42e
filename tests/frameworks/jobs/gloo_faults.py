"""DistributedDataParallel on Gloo, in which rank 1 has the fault that the first argument names."""

import queue
import sys
import time

import torch
import torch.distributed as dist
from torch_rank import RANK, STEPS, batch, blocks, finish, join

FAULT = sys.argv[1]
FAULTY_STEP = 6


class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        time.sleep(0.1 if (FAULT, RANK) == ("slow_loader", 1) else 0)
        return batch(8)


class SlowToSave:
    def __reduce__(self):
        time.sleep(600)


def train():
    model = torch.nn.parallel.DistributedDataParallel(blocks(1))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step, inputs in enumerate(torch.utils.data.DataLoader(Batches(), None)):
        time.sleep(0.05)
        if step == FAULTY_STEP and (FAULT, RANK) == ("deadlock", 1):
            dist.barrier()
        if step == FAULTY_STEP and (FAULT, RANK) == ("checkpoint", 1):
            torch.save(SlowToSave(), "model.pt")
        if step == FAULTY_STEP and FAULT == "empty_queue":
            queue.Queue().get()
        model(inputs).square().mean().backward()
        optimizer.step()


join()
if FAULT == "imported":
    FAULT = "slow_loader"
    with torch.profiler.profile() as profile:
        train()
    profile.export_chrome_trace(f"rank{RANK}.json")
else:
    train()
finish()
