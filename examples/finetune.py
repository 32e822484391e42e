#!/usr/bin/env python3
"""Trains a small Llama with Transformers' Trainer. It knows nothing of dprof and downloads nothing.

    dprof-wrap torchrun --nproc-per-node 4 finetune.py

Like many real scripts, it logs too much on rank 0. `--log-every 500` is the fix.
"""

import argparse
import os
import statistics
import time
from typing import Any

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments

VOCABULARY = 2048
SEQUENCE = 512


class WeightLogger(TrainerCallback):  # type: ignore[misc]
    """Logs the spread of the weights, to catch a run that diverges."""

    def __init__(self, interval: int) -> None:
        self.interval = interval

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        if state.is_world_process_zero and state.global_step % self.interval == 0:
            weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
            low, high = np.percentile(weights.numpy(), [1, 99])
            state.log_history.append({"step": state.global_step, "weights": [low, high]})


class StepTimer(TrainerCallback):  # type: ignore[misc]
    """Prints the median step time, so that a traced run can be compared with an untraced one."""

    def __init__(self) -> None:
        self.starts: list[float] = []

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.starts.append(time.perf_counter())

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero and len(self.starts) > 1:
            print(f"median step: {1000 * statistics.median(np.diff(self.starts)):.1f} ms")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--log-every", type=int, default=1, help="steps between logs of weights")
    return parser.parse_args()


def share_gpus() -> None:
    """Lets one host run more ranks than it has GPUs. NCCL then needs each to pose as a host."""
    devices = torch.cuda.device_count()
    if 0 < devices < int(os.environ.get("LOCAL_WORLD_SIZE", 1)):
        os.environ["LOCAL_RANK"] = str(int(os.environ["LOCAL_RANK"]) % devices)
        os.environ.setdefault("NCCL_HOSTID", f"host{os.environ['RANK']}")
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_IB_DISABLE", "1")


def main() -> None:
    arguments = parse_arguments()
    share_gpus()
    torch.manual_seed(0)
    on_gpu = torch.cuda.is_available()
    model = LlamaForCausalLM(LlamaConfig(
        vocab_size=VOCABULARY, hidden_size=256, intermediate_size=1024, num_hidden_layers=4,
        num_attention_heads=4, max_position_embeddings=SEQUENCE))
    samples = arguments.steps * arguments.batch * int(os.environ.get("WORLD_SIZE", 1))
    texts = torch.randint(VOCABULARY, [samples, SEQUENCE])
    settings = TrainingArguments(
        "checkpoints", max_steps=arguments.steps, per_device_train_batch_size=arguments.batch,
        bf16=on_gpu, use_cpu=not on_gpu, ddp_find_unused_parameters=False, save_strategy="no",
        report_to=[], disable_tqdm=True, log_on_each_node=False)
    Trainer(model, settings, train_dataset=[{"input_ids": text, "labels": text} for text in texts],
            callbacks=[WeightLogger(arguments.log_every), StepTimer()]).train()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
