"""Where the GPU's counters cannot be had, the job runs on and the doctor says how to get them."""

import json

import pytest
from harness import TOOLS, WRAP, dprof, environment, report, run

DRIVER = TOOLS / "refusing_driver"


@pytest.mark.parametrize("error, cause, remedy", [
    (35, "administrators", "NVreg_RestrictProfilingToAdminUsers=0"),
    (26, "DCGM", "dcgmi profile --pause"),
    (0, "cannot sample counters", "CUDA 12.6")])
def test_the_doctor_names_the_cause_and_the_remedy(error, cause, remedy):
    env = environment(LD_LIBRARY_PATH=DRIVER, DPROF_CUPTI=DRIVER / "libcuda.so.1", REFUSAL=error)
    answer = json.loads(dprof("doctor", "--format", "json", env=env).stdout)
    checks = {check["name"]: check for check in answer["checks"]}
    if "without CUDA" in checks["cupti"]["detail"]:
        pytest.skip("this build has no CUDA")
    counters = checks["gpu_counters"]
    assert not counters["available"] and not counters["required"]
    assert cause in counters["detail"] and remedy in counters["remedy"]


def test_a_job_without_a_gpu_is_unaffected(tmp_path):
    done = run(WRAP, "-o", tmp_path / "run.dprof", "--report", "false", "--gpu-counters",
               "echo", "done")
    assert done.stdout == "done\n"
    assert "counter_sampler_crashes" not in report(tmp_path / "run.dprof")["quality"]
