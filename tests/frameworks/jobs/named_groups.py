"""Reduces in the groups of a DeviceMesh or of Megatron-LM. They connect at once or at first use."""

import sys

import torch
import torch.distributed as dist
from torch_rank import DEVICE, ON_GPU, STEPS, finish, join

MAKER, CONNECTS = sys.argv[1:]
if CONNECTS == "at_once":
    join()
else:
    dist.init_process_group("nccl" if ON_GPU else "gloo")

if MAKER == "mesh":
    mesh = dist.init_device_mesh(DEVICE.type, (2, 2), mesh_dim_names=("dp", "tp"))
    groups = [mesh.get_group("tp"), mesh.get_group("dp")]
else:
    from megatron.core import parallel_state as state
    state.initialize_model_parallel(tensor_model_parallel_size=2, pipeline_model_parallel_size=2)
    # The last two have the same members.
    groups = [state.get_tensor_model_parallel_group(), state.get_embedding_group(),
              state.get_pipeline_model_parallel_group()]

values = torch.ones(8, device=DEVICE)
for _ in range(STEPS):
    for place, group in enumerate(groups):
        for _ in range(place + 1):
            dist.all_reduce(values, dist.ReduceOp.MAX, group)
finish(sum=values.sum().item())
