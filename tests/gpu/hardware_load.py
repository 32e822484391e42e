"""hardware_load.py copy|compute|idle|collectives|train|compiled: known loads, with PyTorch."""

import copy
import os
import pickle
import sys
import time

import torch
import torch.distributed as dist

GIB = 2**30


def copy_to_device():
    """40 GiB in and 10 GiB out."""
    host = torch.empty(GIB, dtype=torch.uint8, pin_memory=True)
    device = torch.empty_like(host, device="cuda")
    for _ in range(10):
        for _ in range(4):
            device.copy_(host)
        host.copy_(device)
        time.sleep(0.1)


def compute():
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    until = time.monotonic() + 4
    while time.monotonic() < until:
        (matrix @ matrix).sum().item()


def idle():
    torch.zeros(1, device="cuda")
    time.sleep(1)


def collectives():
    """Ten all-reduces of 32 MiB between ranks that pose as hosts."""
    rank = os.environ["RANK"]
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_PROTO="Simple")
    dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
    gradients = torch.ones(8 * 2**20, device="cuda")
    for _ in range(10):
        dist.all_reduce(gradients)
    torch.cuda.synchronize()
    dist.destroy_process_group()


class Broken(torch.nn.Linear):
    """A layer that torch.compile has to split in two."""

    def forward(self, x):
        x = super().forward(x)
        torch._dynamo.graph_break()
        return x.relu()


def train(compiled=False):
    """Six steps. Prints the loss and what the compiler did, which tracing must not change."""
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = [torch.nn.Linear(64, 64), *(Broken(64, 64) for _ in range(10))]
    model = pickle.loads(pickle.dumps(copy.deepcopy(torch.nn.Sequential(*layers)))).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    forward = torch.compile(model, backend="aot_eager") if compiled else model
    step = torch.compile(optimizer.step, backend="eager") if compiled else optimizer.step
    whole = torch.nn.Sequential(torch.nn.Linear(64, 1), torch.nn.Tanh()).to(device)
    head = torch.compile(whole, backend="eager", fullgraph=True) if compiled else whole
    for batch in torch.utils.data.DataLoader(torch.randn(48, 64), 8, num_workers=2):
        loss = head(forward(batch.to(device))).sum()
        loss.backward()
        step()
    counters = torch._dynamo.utils.counters
    print(round(loss.item(), 3), dict(counters["stats"]), sum(counters["graph_break"].values()))


LOADS = {"copy": copy_to_device, "compute": compute, "idle": idle, "collectives": collectives,
         "train": train, "compiled": lambda: train(compiled=True)}
LOADS[sys.argv[1]]()
