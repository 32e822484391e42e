"""transformer.py ORDERS ANSWERS [--profile [--detail]]: trains the model that each order names for
some steps, and answers with the nanoseconds that a step took."""

import contextlib
import os
import sys
import time
from typing import Any, Callable, ContextManager

import torch

Step = Callable[[], None]
TIMED_STEPS = {"gpu-bound": 6, "launch-bound": 15, "Transformers": 10}


def trainer(model: torch.nn.Module, loss: Callable[[], torch.Tensor]) -> Step:
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def encoder(width: int, layers: int, batch: int, sequence: int) -> Step:
    blocks = [torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
              for _ in range(layers)]
    model = torch.nn.Sequential(*blocks).cuda().bfloat16()
    data = torch.randn(batch, sequence, width, device="cuda", dtype=torch.bfloat16)
    return trainer(model, lambda: model(data).square().mean())


def llama() -> Step:
    from transformers import LlamaConfig, LlamaForCausalLM

    model = LlamaForCausalLM(LlamaConfig(
        vocab_size=2048, hidden_size=256, intermediate_size=1024, num_hidden_layers=4,
        num_attention_heads=4)).cuda().bfloat16()
    tokens = torch.randint(2048, (16, 512), device="cuda")
    return trainer(model, lambda: model(input_ids=tokens, labels=tokens).loss)


def keep_to_last_core() -> None:
    """Cores differ, so every copy runs its steps on the same one: this thread, and the thread that
    runs the backward pass. The tools' threads stay free to move."""
    def pin(*_: object) -> None:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    leaf = torch.ones(1, device="cuda", requires_grad=True)
    doubled = 2 * leaf
    doubled.register_hook(pin)
    doubled.sum().backward()
    pin()


def time_steps(step: Step, count: int) -> float:
    step()
    torch.cuda.synchronize()
    start = time.perf_counter_ns()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter_ns() - start) / count


def main() -> None:
    with open(sys.argv[1]) as orders, open(sys.argv[2], "w") as answers:
        steps = {"gpu-bound": encoder(1024, 8, 32, 1024), "launch-bound": encoder(128, 8, 2, 32),
                 "Transformers": llama()}
        keep_to_last_core()
        for name in map(str.strip, orders):
            profiler: ContextManager[Any] = contextlib.nullcontext()
            if "--profile" in sys.argv:
                detail = "--detail" in sys.argv
                profiler = torch.profiler.profile(record_shapes=detail, with_stack=detail)
            with profiler:
                spent = time_steps(steps[name], TIMED_STEPS[name])
            print(spent, file=answers, flush=True)


if __name__ == "__main__":
    main()
