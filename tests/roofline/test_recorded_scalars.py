"""Real PyTorch, launching on a fake CUDA: the scalars that FLOPs depend on reach the tables."""

from collected import fakes_environment
from frameworks import frameworks_environment, frameworks_python
from harness import stats
from wrapped import wrap

STEPS = 6
# PyTorch for the CPU has the schemas of the operators for CUDA, and no kernels for them.
JOB = f"""
import torch
from fakes import Cuda

cuda = Cuda()
library = torch.library.Library("aten", "IMPL")

def launching(name, results):
    def operator(first, *arguments, **keywords):
        cuda.launch(name)
        return first.clone() if results == 1 else tuple(first.clone() for _ in range(results))
    library.impl(name, operator, "CPU")

launching("cudnn_convolution", 1)
launching("_flash_attention_forward", 5)

class Model(torch.nn.Module):
    def forward(self, image, query):
        torch.cudnn_convolution(image, torch.ones(8, 2, 3, 3), [1, 0], [2, 1], [1, 2], 2, False,
                                False, True)
        for is_causal in (True, False):
            torch.ops.aten._flash_attention_forward(query, query, query, None, None, 16, 16, 0.0,
                                                    is_causal, False, window_size_left=-1)

model = Model()
for _ in range({STEPS}):
    model(torch.ones(5, 4, 10, 10), torch.ones(1, 16, 2, 8))
"""


def test_strides_and_masks_count_in_recorded_and_in_repeated_steps(tmp_path):
    fakes = fakes_environment(cuda=True)
    wrap(tmp_path, frameworks_python(), "-c", JOB, env=frameworks_environment(
        **{name: fakes[name] for name in ("PYTHONPATH", "DPROF_CUPTI")}))
    rows = {row["Operator"]: row for row in stats(tmp_path / "run.dprof", "operator_gpu_sum")}
    convolution, attention = rows["aten::cudnn_convolution"], rows["aten::_flash_attention_forward"]
    assert convolution["Shapes"] == "float32[5,4,10,10], float32[8,2,3,3]"
    assert int(convolution["FLOPs"]) == STEPS * 2 * (5 * 8 * 5 * 6) * (2 * 3 * 3)
    assert int(attention["FLOPs"]) == STEPS * 1.5 * 4 * 2 * 16 * 16 * 8
