"""Prints the FLOPs of one step of examples/train.py, as PyTorch's FlopCounterMode counts them.
It takes the example's own arguments, and runs under torchrun as that does."""

import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "examples"))
import train  # noqa: E402

arguments = train.parse_arguments()
rank = train.join_job()
model = train.build_model(arguments)
with FlopCounterMode(display=False) as counter:
    train.train(model, DataLoader(train.Shard(arguments.batch, rank, 0), arguments.batch), rank)
print("FLOPs", counter.get_total_flops())
torch.distributed.destroy_process_group()
