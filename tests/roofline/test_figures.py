"""FLOPs, bytes, limits and MFU, from imported traces whose answers can be worked out by hand."""

import json
from dataclasses import replace

import pytest
from foreign_traces import write_kineto
from harness import dprof, report, stats
from operator_traces import (BYTES_PER_US, CHAIN, HALF_FLOPS_PER_US, MISALIGNED, STEPS, TUNED, Call,
                             elementwise, events_of, product, write_calls)

NONE = ""
Q, KV = [2, 128, 8, 64], [2, 256, 2, 64]
SCORES = 2 * 8 * 128 * 256
IMAGE, WEIGHT, OUTPUT = [4, 16, 32, 32], [64, 4, 3, 3], [4, 64, 16, 16]
CONVOLUTION_FLOPS = 2 * 4 * 64 * 16 * 16 * 4 * 3 * 3
IMAGE_BYTES, WEIGHT_BYTES, OUTPUT_BYTES = 2 * 4 * 16 * 1024, 2 * 64 * 36, 2 * 4 * 64 * 256
ATTENTION_BYTES = 2 * (2 * 2 * 128 * 8 * 64 + 2 * 2 * 256 * 2 * 64)


def flash(causal, query=Q, key=KV, lengths=NONE, window=NONE):
    return ("aten::_flash_attention_forward",
            [query, key, key, lengths, lengths, "128", "256", "0.", causal, "False", "0.125",
             window])


def convolution_backward(mask):
    return ("aten::convolution_backward",
            [OUTPUT, IMAGE, WEIGHT, "[0]", "[2, 2]", "[1, 1]", "[1, 1]", "False", "[0, 0]", "4",
             mask])


MODELLED = {
    "mm": (("aten::mm", [[64, 32], [32, 16]]), 2 * 64 * 32 * 16, 2 * (2048 + 512 + 1024)),
    "mm into out": (("aten::mm", [[64, 32], [32, 16], [64, 16]]), 65536, 7168),
    "addmm": (("aten::addmm", [[16], [64, 32], [32, 16], "1", "1"]), 65536 + 1024, 7168 + 32),
    "bmm": (("aten::bmm", [[3, 64, 32], [3, 32, 16]]), 3 * 65536, 3 * 7168),
    "mv": (("aten::mv", [[64, 32], [32]]), 4096, 2 * (2048 + 32 + 64)),
    "float8": (("aten::_scaled_mm", [("c10::Float8_e4m3fn", [64, 32]),
                                     ("c10::Float8_e4m3fn", [32, 16]), ("float", []),
                                     ("float", [])]), 65536, 2048 + 512 + 2 * 1024),
    "grouped heads": (flash("False"), 4 * SCORES * 64, ATTENTION_BYTES),
    "causal": (flash("True", key=Q), 4 * 2 * 8 * 128 * 128 * 64 // 2, 4 * 2 * 2 * 128 * 8 * 64),
    "causal with a cache": (flash("True"), 4 * SCORES * 64 * 3 // 4, ATTENTION_BYTES),
    "attention backward": (
        ("aten::_cudnn_attention_backward",
         [[2, 8, 128, 64], [2, 8, 128, 64], [2, 2, 256, 64], [2, 2, 256, 64], [2, 8, 128, 64],
          *6 * [NONE], "128", "256", "0.", "False"]), 10 * SCORES * 64, 2 * ATTENTION_BYTES),
    "convolution": (("aten::cudnn_convolution", [IMAGE, WEIGHT, "[1, 1]", "[2, 2]", "[1, 1]", "4"]),
                    CONVOLUTION_FLOPS, IMAGE_BYTES + WEIGHT_BYTES + OUTPUT_BYTES),
    "transposed": (("aten::cudnn_convolution_transpose",
                    [OUTPUT, WEIGHT, "[1, 1]", "[1, 1]", "[2, 2]", "[1, 1]", "4"]),
                   CONVOLUTION_FLOPS, IMAGE_BYTES + WEIGHT_BYTES + OUTPUT_BYTES),
    "both gradients": (convolution_backward("[True, True, False]"), 2 * CONVOLUTION_FLOPS,
                       OUTPUT_BYTES + 2 * (IMAGE_BYTES + WEIGHT_BYTES)),
    "first layer": (convolution_backward("[False, True, True]"), CONVOLUTION_FLOPS,
                    OUTPUT_BYTES + IMAGE_BYTES + WEIGHT_BYTES),
    "norm": (("aten::native_layer_norm", [[100, 64], "[64]", [64], [64], "1e-05"]), 5 * 6400,
             2 * (2 * 6400 + 128)),
    "broadcast": (("aten::add", [[100, 1], ("float", [64]), "1"]), 6400, 200 + 256 + 4 * 6400),
    "a number does not widen": (("aten::mul", [[100, 64], ("double", [])]), 6400, 4 * 6400 + 8),
    "comparison": (("aten::lt", [[100, 64], [100, 64]]), 6400, 5 * 6400),
    "cast": (("aten::copy_", [[100, 64], ("float", [100, 64]), "False"]), 6400, 6 * 6400),
    "reduction": (("aten::sum", [[100, 64], "[0]"]), 6400, 2 * 6400),
}

UNMODELLED = {
    "another operator": ("mine::mm", [[64, 32], [32, 16]]),
    "no shapes": ("aten::mm", []),
    "sizes that do not fit": ("aten::mm", [[64, 32], [31, 16]]),
    "an empty tensor": ("aten::mm", [[64, 0], [0, 16]]),
    "sizes from a damaged file": ("aten::mm", 2 * [[2 ** 63 - 1, 2 ** 63 - 1]]),
    "complex numbers": ("aten::mm", 2 * [("c10::complex<float>", [64, 64])]),
    "no mask recorded": flash(NONE),
    "a sliding window": flash("True", window="64"),
    "packed sequences": flash("True", lengths=("int", [9])),
    "no stride recorded": ("aten::cudnn_convolution", [IMAGE, WEIGHT]),
    "a stride of 0": ("aten::cudnn_convolution", [IMAGE, WEIGHT, "[1]", "[0]", "[1]", "4"]),
    "a list that was cut": ("aten::cat", 200 * [[100, 64]]),
}


def only_row(folder, call, **options):
    (row,) = stats(write_calls(folder, [call], **options), "operator_gpu_sum")
    return row


def roofline_of(row):
    return [row[column] for column in ("FLOPs", "TFLOP/s", "TB/s", "Of Limit (%)", "Limit")]


@pytest.mark.parametrize("name", MODELLED)
def test_flops_and_bytes_follow_from_the_inputs(tmp_path, name):
    call, flops, moved = MODELLED[name]
    row = only_row(tmp_path, Call(*call, us=0.001))
    assert int(row["FLOPs"]) == STEPS * flops
    assert 1000 * float(row["TB/s"]) == pytest.approx(moved, abs=0.01)


@pytest.mark.parametrize("name", UNMODELLED)
def test_what_no_model_is_sure_of_is_null(tmp_path, name):
    assert roofline_of(only_row(tmp_path, Call(*UNMODELLED[name], us=100))) == 5 * [""]
    assert report(tmp_path)["steady"]["mfu_pct"] is None


def test_a_copy_to_the_host_is_not_held_to_the_memory_s_bandwidth(tmp_path):
    call = Call("aten::copy_", 2 * [[4096, 4096]], 900, copy="Memcpy DtoH (Device -> Pinned)")
    assert roofline_of(only_row(tmp_path, call)) == 5 * [""]


def test_the_limit_is_the_peak_that_leaves_the_longer_time(tmp_path):
    vector = Call("aten::mm", [[1, 8192], [8192, 8192]], 2 * 8192 * 8192 / BYTES_PER_US / 0.5)
    rows = stats(write_calls(tmp_path, [TUNED, vector]), "operator_gpu_sum")
    assert [roofline_of(row)[3:] for row in rows] == [["68.0", "compute"], ["50.0", "memory"]]
    assert float(rows[0]["TFLOP/s"]) == pytest.approx(0.68 * 989.4, abs=0.01)


@pytest.mark.parametrize("kernel, peak", [("sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_ffma", 67),
                                          ("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n", 494.7)])
def test_the_kernel_tells_whether_float32_runs_on_tensor_cores(tmp_path, kernel, peak):
    call = product(4096, 4096, 4096, 0.05, type="float", kernel=kernel, memset_first=True)
    row = only_row(tmp_path, call)
    assert float(row["Of Limit (%)"]) == pytest.approx(5 * 989.4 / peak, abs=0.1)
    assert report(tmp_path)["steady"]["mfu_pct"] == pytest.approx(5 * 989.4 / peak, rel=0.02)


@pytest.mark.parametrize("device, share", [
    ({"name": "NVIDIA H100 PCIe", "numSms": 114}, 756 / 989.4),
    ({"name": "NVIDIA A100-SXM4-80GB", "numSms": 108}, 312 / 989.4),
    ({"name": "NVIDIA H200", "numSms": 33}, 1 / 4)])
def test_peaks_are_those_of_the_model_and_of_the_rank_s_share_of_it(tmp_path, device, share):
    row = only_row(tmp_path, product(4096, 4096, 4096, share / 2), **device)
    assert row["Of Limit (%)"] == "50.0"


@pytest.mark.parametrize("spelled", ["c10::Float8_e4m3fnuz", "c10::Float8_e5m2fnuz"])
def test_the_float8_types_of_amd_are_held_to_the_float8_peak(tmp_path, spelled):
    half_of_peak_us = 2 * 4096 ** 3 / 2614.9e6 / 0.5
    call = Call("aten::_scaled_mm", 2 * [(spelled, [4096, 4096])], half_of_peak_us)
    row = only_row(tmp_path, call, name="AMD Instinct MI300X", numSms=304)
    assert roofline_of(row)[3:] == ["50.0", "compute"]


@pytest.mark.parametrize("name, of_limit", [("NVIDIA H100 80GB HBM3", "20.0"),
                                            ("NVIDIA H100 80GB HBM3 MIG 2g.20gb", "80.0")])
def test_mig_divides_the_memory_s_bandwidth_and_mps_does_not(tmp_path, name, of_limit):
    row = only_row(tmp_path, elementwise("tanh", 1, share=0.2), name=name, numSms=33)
    assert row["Of Limit (%)"] == of_limit


def test_a_call_counts_although_its_first_memset_gave_the_gpu_no_work(tmp_path):
    events = events_of([replace(TUNED, memset_first=True)], ranks=1, host_us=0)
    write_kineto(tmp_path / "trace.json", [each for each in events if each["cat"] != "gpu_memset"])
    (row,) = stats(tmp_path, "operator_gpu_sum")
    assert (int(row["Instances"]), int(row["FLOPs"])) == (STEPS, STEPS * 2 * 8192 * 4096 * 4096)


def test_an_unknown_gpu_has_rates_but_no_limit(tmp_path):
    flops, tflops, _, *limit = roofline_of(only_row(tmp_path, MISALIGNED, name="NVIDIA H1000"))
    assert int(flops) > 0 and float(tflops) > 0 and limit == ["", ""]
    result = report(tmp_path)
    assert result["steady"]["mfu_pct"] is None and result["steady"]["flops"] == int(flops) / STEPS
    assert result["findings"] == []


def test_a_module_s_rates_are_over_the_time_that_models_cover(tmp_path):
    custom = Call("mine::scan", [[4096]], 3 * TUNED.us)
    other = Call("mine::scan", [[4096]], 100, module="Head_0")
    block, head = stats(write_calls(tmp_path, [TUNED, custom, other]), "module_sum")
    assert [block[name] for name in ("Module", "Of Limit (%)", "Modelled (%)")] == [
        "Block_0", "68.0", "25.0"]
    assert roofline_of(head) == 5 * [""]


def test_mfu_counts_products_over_the_whole_step(tmp_path):
    custom = Call("mine::scan", [[4096]], 500)
    job = write_calls(tmp_path, [TUNED, *CHAIN, custom], ranks=2, host_us=1000)
    steady = report(job)["steady"]
    flops = 2 * 8192 * 4096 * 4096
    assert steady["flops"] == flops
    mfu_pct = 100 * flops / HALF_FLOPS_PER_US / (steady["mean_step_ns"] / 1000)
    assert steady["mfu_pct"] == pytest.approx(mfu_pct, rel=0.001)
    unmodelled_pct = 100 * 500_000 / steady["budget"]["compute_ns"]
    assert steady["unmodelled_pct"] == pytest.approx(unmodelled_pct, rel=0.001)
    assert (f"MFU is at least {mfu_pct:.0f}%, with no model for {unmodelled_pct:.0f}% of the"
            in " ".join(dprof("report", job).stdout.split()))


def test_diff_compares_mfu_and_each_operator_s_rates(tmp_path):
    before = write_calls(tmp_path / "a", [MISALIGNED])
    after = write_calls(tmp_path / "b", [product(4096, 4096, 4096, 0.6)])
    result = json.loads(dprof("diff", before, after, "--format", "json").stdout)
    assert [result["mfu_pct"][run] for run in "ab"] == [
        report(job)["steady"]["mfu_pct"] for job in (before, after)]
    for (change,) in (result["operators"], result["modules"]):
        assert [change["flops"][run] for run in "ab"] == [2 * 4096 * 4095 * 4096, 2 * 4096 ** 3]
        assert [round(change["of_limit_pct"][run]) for run in "ab"] == [12, 60]
    lines = [" ".join(line.split()) for line in dprof("diff", before, after).stdout.splitlines()]
    assert any(line.startswith("MFU ") and line.endswith(" pt") for line in lines)
    assert any(line.startswith("aten::mm") and line.endswith("118.7 → 593.6 12 → 60")
               for line in lines)
