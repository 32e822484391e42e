"""dprof doctor says what a machine allows, and how to mend the rest."""

import json
import re
import resource

import pytest

from harness import DPROF, dprof, environment, run
from wrapped import job


def checks(*arguments, **options):
    result = json.loads(dprof("doctor", "--format", "json", *arguments, **options).stdout)
    return {check["name"]: check for check in result["checks"]}


def test_every_source_gets_a_verdict_and_a_reason(tmp_path):
    found = checks(cwd=tmp_path)
    assert {"driver", "cupti", "nccl", "mpi", "gpu_metrics", "nvlink", "ethernet", "infiniband",
            "cpu_samples", "aggregator"} <= set(found)
    assert all(check["detail"] for check in found.values())
    text = dprof("doctor", cwd=tmp_path).stdout
    for name, check in found.items():
        assert re.search(rf"^  {'yes' if check['available'] else 'no '}  {name} ", text, re.M)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("version, available, said", [
    (22105, False, "NCCL 2.21.5 has no profiler"), (22602, True, "v3"), (23007, True, "v6")])
def test_nccls_version_gives_its_plugin_interface(tmp_path, version, available, said):
    run("cc", "-shared", "-xc", "-", "-o", tmp_path / "libnccl.so.2",
        input=f"int ncclGetVersion(int* version) {{ *version = {version}; return 0; }}")
    nccl = checks(cwd=tmp_path, env=environment(LD_LIBRARY_PATH=tmp_path))["nccl"]
    assert nccl["available"] == available and said in nccl["detail"]


def test_another_profilers_hook_is_named(tmp_path):
    cupti = checks(cwd=tmp_path, env=environment(CUDA_INJECTION64_PATH="/opt/other.so"))["cupti"]
    assert not cupti["available"] and "/opt/other.so" in cupti["detail"]


def test_what_prevents_any_recording_fails_the_command(tmp_path):
    assert "-o" in checks("-o", "/proc/run.dprof", status=1)["run_folder"]["remedy"]
    limited = checks(cwd=tmp_path, status=1, preexec_fn=lambda: resource.setrlimit(
        resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)))
    assert "ulimit -f" in limited["shared_memory"]["remedy"]


def test_an_aggregator_is_reached_only_with_its_key(tmp_path):
    with job(tmp_path, DPROF, "serve", "--listen", "127.0.0.1:0", "--key-file", "key") as server:
        address = re.search(r"127\.0\.0\.1:\d+", server.stderr.readline())[0]
        reached = checks("--aggregator", address, "--key-file", "key", cwd=tmp_path)
        assert reached["aggregator"]["available"]
        refused = checks("--aggregator", address, cwd=tmp_path, status=1,
                         env=environment(DPROF_KEY="0" * 64))
        assert "key" in refused["aggregator"]["detail"] + refused["aggregator"]["remedy"]
