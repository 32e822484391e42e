"""The roofline on a real GPU: FLOPs against PyTorch's own count, and planted inefficiencies."""

import sys

import pytest
from gpu_host import PROGRAMS, nccl_environment, needs_gpu, torchrun
from harness import SOURCE, findings, report, run, stats
from wrapped import wrap

pytestmark = needs_gpu

CASES = PROGRAMS / "roofline_cases.py"


def record(folder, *cases):
    pytest.importorskip("torch")
    wrap(folder, sys.executable, CASES, *cases)
    return folder / "run.dprof"


def test_the_example_s_flops_are_within_2_percent_of_pytorch_s_count(tmp_path):
    wrap(tmp_path, *torchrun(1), SOURCE / "examples" / "train.py", env=nccl_environment())
    counted = run(*torchrun(1), PROGRAMS / "example_flops.py", env=nccl_environment())
    flops = int(counted.stdout.split()[-1])
    assert report(tmp_path / "run.dprof")["steady"]["flops"] == pytest.approx(flops, rel=0.02)


def test_convolutions_and_each_backend_of_attention_agree_with_pytorch_s_count(tmp_path):
    backends = ["flash", "efficient", "cudnn"]
    recorded = record(tmp_path, "convolutions", *backends, *(f"{name}_causal" for name in backends))
    lines = run(sys.executable, CASES, "--flops", "convolutions", *backends).stdout.splitlines()
    counted = {name: int(flops) for name, flops in map(str.split, lines)}
    # PyTorch counts the masked half too. It is 7 products of 64 heads, 2048² pairs and 128 wide.
    masked = 7 * 2 * 64 * 2048 ** 2 * 128 // 2
    expected = counted["convolutions"] + sum(2 * counted[name] - masked for name in backends)
    assert report(recorded)["steady"]["flops"] == pytest.approx(expected, rel=0.002)


def test_a_misaligned_product_and_a_chain_are_named_and_a_tuned_product_is_not(tmp_path):
    recorded = record(tmp_path, "tuned", "misaligned", "chain")
    if not any(row["Limit"] for row in stats(recorded, "operator_gpu_sum")):
        pytest.skip("this GPU's peaks are not in the table")
    found = findings(report(recorded), "inefficient_kernel")
    assert {finding["reason"]: finding["where"]["module"] for finding in found} == {
        "misaligned": "misaligned.layers", "unfused": "chain.layers"}
    assert "[8192,4096]" not in str(found) and "[4096,8192]" not in str(found)
