"""transformer.py ORDERS ANSWERS [--profile [--detail]]: trains the model that each order names for
some steps, and answers with the nanoseconds that a step took."""

import contextlib
import sys
import time
from typing import Any, Callable, ContextManager

import torch

# Width, layers, batch, sequence and timed steps.
SHAPES = {"gpu-bound": (1024, 8, 32, 1024, 10), "launch-bound": (128, 8, 2, 32, 30)}


def trainer(width: int, layers: int, batch: int, sequence: int) -> Callable[[], None]:
    blocks = [torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
              for _ in range(layers)]
    model = torch.nn.Sequential(*blocks).cuda().bfloat16()
    optimizer = torch.optim.AdamW(model.parameters())
    data = torch.randn(batch, sequence, width, device="cuda", dtype=torch.bfloat16)

    def step() -> None:
        model(data).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_steps(step: Callable[[], None], count: int) -> float:
    step()
    torch.cuda.synchronize()
    start = time.perf_counter_ns()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter_ns() - start) / count


def main() -> None:
    with open(sys.argv[1]) as orders, open(sys.argv[2], "w") as answers:
        steps = {name: trainer(*shape[:4]) for name, shape in SHAPES.items()}
        for name in map(str.strip, orders):
            profiler: ContextManager[Any] = contextlib.nullcontext()
            if "--profile" in sys.argv:
                detail = "--detail" in sys.argv
                profiler = torch.profiler.profile(record_shapes=detail, with_stack=detail)
            with profiler:
                spent = time_steps(steps[name], SHAPES[name][4])
            print(spent, file=answers, flush=True)


if __name__ == "__main__":
    main()
