"""Four jobs of four ranks, each before and after the change that dprof advises.

Each argument, such as `router:before`, runs one of them. Rank 0 prints its steps' median length.
"""

import json
import os
import statistics
import sys
import time
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch.distributed.nn.functional import all_to_all_single
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda", 0) if ON_GPU else torch.device("cpu")
RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
WARM_UP_STEPS, STEPS = 4, 20
# Ranks that share a GPU also share its memory's bandwidth and its power. Narrow products in single
# precision use little of either.
WIDTH, HIDDEN = 256, 8192 if ON_GPU else 256
ROWS = 8192 if ON_GPU else 512

Step = Callable[[int], None]


def layers(count: int) -> Any:
    return torch.nn.Sequential(*[
        torch.nn.Sequential(torch.nn.Linear(WIDTH, HIDDEN, bias=False), torch.nn.ReLU(True),
                            torch.nn.Linear(HIDDEN, WIDTH, bias=False))
        for _ in range(count)]).to(DEVICE)


def pipeline(depths: list[int], count: int) -> tuple[Any, Step]:
    model = layers(depths[RANK])
    schedule = Schedule1F1B(PipelineStage(model, RANK, RANKS, DEVICE), count,
                            loss_fn=torch.nn.functional.mse_loss)
    rows = torch.randn(ROWS, WIDTH, device=DEVICE)

    def step(_: int) -> None:
        schedule.step(*[rows] * (RANK == 0), target=rows if RANK == RANKS - 1 else None)

    return model, step


def microbatches(is_changed: bool) -> tuple[Any, Step]:
    return pipeline([3] * 4, 8 if is_changed else 4)


def stages(is_changed: bool) -> tuple[Any, Step]:
    return pipeline([4] * 4 if is_changed else [3, 3, 7, 3], 8)


def router(is_changed: bool) -> tuple[Any, Step]:
    shares = [2, 2, 2, 2] if is_changed else [1, 5, 1, 1]
    sent = [ROWS * share // sum(shares) for share in shares]
    received = [sent[RANK]] * RANKS
    model = torch.nn.ModuleList([layers(2), layers(2)])
    rows = torch.randn(ROWS, WIDTH, device=DEVICE, requires_grad=True)

    def step(_: int) -> None:
        tokens = rows
        for expert in model:
            room = rows.new_empty(sum(received), WIDTH)
            arrived = all_to_all_single(room, tokens, received, sent)
            tokens = all_to_all_single(torch.empty_like(rows), expert(arrived), sent, received)
        tokens.square().mean().backward()

    return model, step


class Attention(torch.nn.Module):  # type: ignore[misc]
    HEADS = 4

    def __init__(self) -> None:
        super().__init__()
        self.project = torch.nn.Linear(WIDTH, WIDTH)

    def forward(self, rows: Any, lengths: list[int]) -> Any:
        outputs = []
        for sequence in self.project(rows).split(lengths):
            heads = sequence.view(1, -1, self.HEADS, WIDTH // self.HEADS).transpose(1, 2)
            outputs.append(
                torch.nn.functional.scaled_dot_product_attention(heads, heads, heads).mean())
        return sum(outputs)


def sequences(is_changed: bool) -> tuple[Any, Step]:
    """Each step has four long sequences, of which one rank after another draws three."""
    model = torch.nn.parallel.DistributedDataParallel(Attention().to(DEVICE))
    rows = torch.randn(4 * ROWS, WIDTH, device=DEVICE)

    def step(number: int) -> None:
        long_ones = 1 if is_changed else [3, 1, 0, 0][(RANK + number) % RANKS]
        lengths = [ROWS] * long_ones + [ROWS // 4] * 4
        model(rows[:sum(lengths)], lengths).backward()

    return model, step


def median_step_ns(model: Any, step: Step) -> float:
    optimizer = torch.optim.SGD(model.parameters(), 1e-6)
    ends = []
    for number in range(WARM_UP_STEPS + STEPS):
        step(number)
        optimizer.step()
        optimizer.zero_grad()
        if ON_GPU:
            torch.cuda.synchronize()
        ends.append(time.perf_counter_ns())
    return statistics.median(end - start for start, end in zip(ends[WARM_UP_STEPS - 1:],
                                                               ends[WARM_UP_STEPS:]))


def main() -> None:
    jobs = {job.__name__: job for job in (microbatches, stages, router, sequences)}
    dist.init_process_group("nccl" if ON_GPU else "gloo", device_id=DEVICE if ON_GPU else None)
    lengths = {}
    for argument in sys.argv[1:]:
        name, _, moment = argument.partition(":")
        lengths[argument] = median_step_ns(*jobs[name](moment == "after"))
    if RANK == 0:
        print("RESULT", json.dumps(lengths))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
