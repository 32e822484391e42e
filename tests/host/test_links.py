"""Counters from the host to the report: real NICs in namespaces, and simulated GPUs."""

import pytest
from cluster import Cluster
from harness import BIN, WRAP, built, findings, report, run

HOSTS = 4
STEPS = 8
MIB = 2**20


def train(cluster, folder):
    run(*cluster.mpirun(folder), WRAP, "-o", "run.dprof", "--report", "false",
        built(BIN / "train-mpi"), "--steps", STEPS, "--no-overlap", "--bucket-kib", 512)
    return report(folder / "run.dprof")


def test_nic_bytes_match_the_job_and_a_shaped_link_is_blamed_instead_of_its_rank(tmp_path):
    with Cluster([0, 5 * 10**9, 0, 10**6]) as cluster:
        cluster.throttle(cluster.hosts[2], "200mbit")
        result = train(cluster, tmp_path)

    # Whatever its algorithm, an all-reduce of large buffers sends 2(n-1)/n of them from each rank.
    reduced = sum(row["bytes"] * row["count"] for row in result["operations"]
                  if row["function"] == "AllReduce")
    payload = reduced * 2 * (HOSTS - 1) / HOSTS
    assert payload > 8 * MIB
    assert [(link["host"], link["port"]) for link in result["links"]] == [
        (f"node{index}", "eth0") for index in range(HOSTS)]
    for link in result["links"]:
        assert payload <= link["tx_bytes"] <= 1.1 * payload, link
        assert payload <= link["rx_bytes"] <= 1.1 * payload, link
        assert link["line_bytes_per_s"] is None

    [slow] = findings(result, "slow_link")
    assert slow["message"].startswith("eth0 on node2 was held to 200 Mb/s")
    assert (slow["ranks"], slow["cause"]) == ([2], "saturated")
    assert slow["gain_pct"] > 20
    assert findings(result, "straggler") == []


@pytest.fixture
def wrapped(tmp_path, hardware):
    def wrap(*command):
        run(WRAP, "-o", tmp_path / "run.dprof", "--report", "false", *command,
            env=hardware.environment())
        return report(tmp_path / "run.dprof")

    return wrap


def unavailable(result):
    return {absent["source"]: absent["reason"] for absent in result["quality"]["unavailable"]}


def test_chosen_gpus_are_reported_and_what_is_absent_has_a_reason(wrapped, hardware):
    hardware.set({"gpus": 2, "gpu1.clock1": 1755, "gpu1.state.0": 1, "gpu1.remote.0": 2,
                  "gpu1.field138.0": 5})
    result = wrapped("--gpu-metrics-devices", "1", "--nic-metrics", "false", "sleep", "0.5")
    [gpu] = result["gpus"]
    assert (gpu["port"], gpu["sm_clock_mhz"], gpu["sm_active_pct"]) == ("gpu1", 1755, None)
    [link] = result["links"]
    assert (link["port"], link["measured_at"], link["remote"], link["tx_bytes"],
            link["rx_bytes"]) == ("gpu1/nvlink0", "gpu", "switch", 0, None)
    assert "measured at the GPUs" in unavailable(result)["nvswitch"]
    assert "does not count PCIe bytes" in unavailable(result)["pcie"]
    assert "--nic-metrics" in unavailable(result)["ethernet"]


def test_a_driver_that_hangs_holds_up_nothing(wrapped, hardware):
    hardware.set({"init_seconds": 1000})
    result = wrapped("true")
    assert result["gpus"] == []
    assert "had not answered" in unavailable(result)["gpu_metrics"]


def test_a_driver_that_crashes_costs_only_the_counters(wrapped, hardware):
    hardware.set({"init_crashes": 1})
    assert wrapped("sleep", "0.5")["quality"]["counter_sampler_crashes"] == 1
