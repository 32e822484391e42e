"""A pipeline of one stage a rank, joined by sends and receives. Run it with torchrun."""

import os

import torch
import torch.distributed as dist

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
os.environ["NCCL_HOSTID"] = f"host{rank}"
dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
stage = torch.nn.Linear(512, 512).cuda()
for step in range(6):
    with torch.cuda.nvtx.range(f"step {step}"), torch.no_grad():
        for _ in range(2):
            batch = torch.ones(256, 512, device="cuda")
            if rank > 0:
                dist.recv(batch, rank - 1)
            batch = stage(batch)
            if rank < size - 1:
                dist.send(batch, rank + 1)
        dist.all_reduce(batch)
        torch.cuda.synchronize()
dist.destroy_process_group()
