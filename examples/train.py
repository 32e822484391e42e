#!/usr/bin/env python3
"""Trains a small transformer with PyTorch, with faults on request. It knows nothing of dprof.

    dprof-wrap torchrun --nproc-per-node 4 train.py --slow-shard 2
"""

import argparse
import contextlib
import os
import time
from typing import Any, ContextManager

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

VOCABULARY = 1024
SEQUENCE = 256


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--workers", type=int, default=0, help="data-loader processes")
    parser.add_argument("--fsdp", action="store_true", help="shard the model instead of DDP")
    parser.add_argument("--compile", action="store_true", help="torch.compile with CUDA graphs")
    parser.add_argument("--profile", action="store_true", help="also run torch.profiler")
    parser.add_argument("--slow-shard", type=int, help="this rank's samples are slow to read")
    parser.add_argument("--read-ms", type=float, default=10, help="by this much each")
    return parser.parse_args()


class Shard:
    """One rank's samples: counting sequences, so that there is something to learn."""

    def __init__(self, samples: int, rank: int, read_seconds: float) -> None:
        self.samples = samples
        self.rank = rank
        self.read_seconds = read_seconds

    def __len__(self) -> int:
        return self.samples

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(self.read_seconds)
        return (torch.arange(SEQUENCE + 1) + 37 * index + self.rank) % VOCABULARY


def join_job() -> int:
    """Picks this rank's GPU and returns the rank."""
    rank = int(os.environ["RANK"])
    devices = torch.cuda.device_count()
    local_ranks = int(os.environ["LOCAL_WORLD_SIZE"])
    # NCCL lets ranks share a GPU only if each poses as a host of its own.
    if local_ranks > devices:
        os.environ.setdefault("NCCL_HOSTID", f"host{rank}")
    if local_ranks > devices and local_ranks == int(os.environ["WORLD_SIZE"]):
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_IB_DISABLE", "1")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % devices)
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    return rank


def build_model(arguments: argparse.Namespace) -> Any:
    torch.manual_seed(0)
    width = arguments.width
    blocks = [
        torch.nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True)
        for _ in range(arguments.layers)
    ]
    model = torch.nn.Sequential(
        torch.nn.Embedding(VOCABULARY, width), *blocks, torch.nn.Linear(width, VOCABULARY)
    ).cuda()
    if arguments.compile:
        model = torch.compile(model, mode="reduce-overhead")
    if not arguments.fsdp:
        return DistributedDataParallel(model, bucket_cap_mb=2)
    for block in blocks:
        fully_shard(block)
    return fully_shard(model)


def train(model: Any, loader: DataLoader, rank: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for step, batch in enumerate(loader):
        tokens = batch.cuda(non_blocking=True)
        logits = model(tokens[:, :-1])
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if rank == 0 and step == len(loader) - 1:
            print(f"step {step}: loss {loss.item():.3f}")
    torch.cuda.synchronize()


def main() -> None:
    arguments = parse_arguments()
    rank = join_job()
    read_seconds = arguments.read_ms / 1000 if rank == arguments.slow_shard else 0.0
    shard = Shard(arguments.steps * arguments.batch, rank, read_seconds)
    loader = DataLoader(shard, arguments.batch, num_workers=arguments.workers, pin_memory=True)
    model = build_model(arguments)
    profiler: ContextManager[Any] = contextlib.nullcontext()
    if arguments.profile:
        profiler = torch.profiler.profile()
    with profiler:
        train(model, loader, rank)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
