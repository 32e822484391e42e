"""gpu_rank.py SCRIPT: runs a job of the framework matrix, with a Planter between its steps."""

import os
import runpy
import sys
from pathlib import Path
from typing import Any

from planter import Planter

RANK = int(os.environ["RANK"])
# An H100 or H200 under load. The gain is measured, so a delay need not be exact.
GPU_CYCLES_PER_S = 1.8e9


def leave() -> None:
    """The trial needs nothing of the job's ending, which takes seconds."""
    os._exit(0)


def follow_pytorch(script: Path) -> None:
    import torch
    from torch.optim.optimizer import register_optimizer_step_post_hook

    planter = Planter(
        RANK, leave, kernel=lambda seconds: torch.cuda._sleep(int(seconds * GPU_CYCLES_PER_S)))

    def after_step(*_: object) -> None:
        torch.cuda.synchronize()
        planter.after_step()

    def replay_as_step(graph: object) -> None:
        replay(graph)
        after_step()

    if script.stem == "decoding":
        replay = torch.cuda.CUDAGraph.replay
        torch.cuda.CUDAGraph.replay = replay_as_step
    else:
        register_optimizer_step_post_hook(after_step)


def follow_jax() -> None:
    import jax

    planter = Planter(RANK, leave)
    jit = jax.jit

    def jit_with_planter(function: Any) -> Any:
        compiled = jit(function)

        def step(*arguments: object) -> Any:
            results = jax.block_until_ready(compiled(*arguments))
            planter.after_step()
            return results

        return step if function.__name__ == "train_step" else compiled

    import optax  # noqa: F401  # Its own uses of jit must get the real one.
    jax.jit = jit_with_planter


def main() -> None:
    script = Path(sys.argv.pop(1))
    if script.stem.startswith("jax"):
        follow_jax()
    else:
        follow_pytorch(script)
    sys.path.insert(0, str(script.parent))
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main()
