"""An operator far from its limit is named for its cause, and a sound one is not named."""

from dataclasses import replace

import pytest
from harness import findings, report
from operator_traces import CHAIN, MISALIGNED, TUNED, Call, elementwise, product, write_calls

FLOAT32 = product(4096, 4096, 4096, 0.05, type="float", kernel="sm80_xmma_gemm_f32f32_ffma")
ATTENTION = Call("aten::_efficient_attention_forward",
                 [*3 * [[1, 8192, 4, 64]], "", "", "", "", "", "0.", "0", "True", "", "", ""], 2000,
                 "fmha_cutlassF_f32_aligned_64x64_rf_sm80", type="float")
SMALL_GRID = Call("aten::bmm", [[4, 128, 65536], [4, 65536, 128]], 900, "nvjet_tst", blocks=8)
UNEXPLAINED = elementwise("gelu", 1, share=0.02)


def named(folder, calls, **options):
    result = report(write_calls(folder, calls, **options))
    assert findings(result, "low_occupancy") == []
    return findings(result, "inefficient_kernel")


@pytest.mark.parametrize("calls, reason, operator, words, advice", [
    ([MISALIGNED], "misaligned", "aten::mm",
     "12% of the GPU's 16-bit peak: 4095 is not a multiple of 8", "Pad 4095 to 4096"),
    ([FLOAT32], "float32", "aten::mm", "74% of the GPU's float32 peak", "matmul_precision"),
    ([ATTENTION], "float32", "aten::_efficient_attention_forward", "in float32. It", "autocast"),
    (CHAIN, "unfused", "aten::tanh", "pow, add, tanh, mul", "torch.compile"),
    ([SMALL_GRID], "small_grid", "aten::bmm", "8 blocks for 132 multiprocessors", "larger batch"),
    ([UNEXPLAINED], None, "aten::gelu", "2% of the GPU's memory bandwidth", "ncu")])
def test_each_cause_is_named_beside_a_tuned_product(tmp_path, calls, reason, operator, words,
                                                    advice):
    (finding,) = named(tmp_path, [TUNED, *calls], ranks=2)
    assert (finding["reason"], finding["ranks"]) == (reason, [0, 1])
    assert finding["where"]["module"] == "Block_0"
    assert finding["where"]["operator"] in {operator, *(call.operator for call in calls[1:])}
    assert words in finding["message"] and advice in finding["advice"]
    assert "[8192,4096], bfloat16[4096,4096]" not in str(finding)


def test_two_causes_make_two_findings(tmp_path):
    found = named(tmp_path, [TUNED, MISALIGNED, *CHAIN, TUNED, *CHAIN, TUNED, *CHAIN])
    assert [finding["reason"] for finding in found] == ["misaligned", "unfused"]


def test_the_gain_is_what_a_tuned_kernel_saves(tmp_path):
    (finding,) = named(tmp_path / "before", [TUNED, replace(MISALIGNED, memset_first=True)])
    before, after = (report(folder)["steady"]["step_ns"] for folder in (
        tmp_path / "before", write_calls(tmp_path / "after", [TUNED, product(*3 * [4096], 0.6)])))
    assert finding["step_gain_ns"] == pytest.approx(before - after, rel=0.02)


@pytest.mark.parametrize("calls", [
    [TUNED],
    [product(8191, 4096, 4096, 0.65)],
    [product(8191, 4096, 4096, 0.25, kernel=TUNED.kernel)],
    [product(4096, 4096, 4096, 0.3, type="float", kernel="sm90_xmma_gemm_f32f32_tf32f32")],
    [product(4096, 4095, 4096, 0.3, beside_all_reduce=True)],
    [TUNED, *CHAIN[:2]],
    8 * [elementwise("add_", 2)],
    [elementwise("tanh", 1, (8192, 1024 * size)) for size in (1, 2, 3, 4)],
    [Call("aten::mm", [[16, 63], [63, 16]], 5, blocks=1)],
    [MISALIGNED, *30 * [TUNED]],
    [replace(TUNED, kernel="my_product", blocks=132, launch={"registers_per_thread": 255})],
], ids=["tuned", "odd but fast", "odd rows in an aligned kernel", "tf32", "beside communication",
        "a pair", "a loop over tensors", "unrelated tensors", "as short as any kernel",
        "a small part of the step", "low occupancy at its limit"])
def test_sound_operators_are_not_named(tmp_path, calls):
    assert named(tmp_path, calls, ranks=2) == []


def test_a_share_of_the_gpu_is_no_inefficiency(tmp_path):
    calls = [product(4096, 4095, 4096, 0.15)]
    assert named(tmp_path / "whole", calls) and not named(tmp_path / "part", calls, numSms=32)


def test_an_operator_that_the_host_s_work_dwarfs_is_not_named(tmp_path):
    assert named(tmp_path, [MISALIGNED], host_us=20_000) == []
