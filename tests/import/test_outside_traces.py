"""Real recordings from many releases give the figures that a separate script computed."""

import json

import pytest
from harness import dprof, outside_trace, report

SETS = ["base-time-last", "cpu-only", "ddp-healthy", "ddp-late-host", "ddp-slow-gpu", "dlrm-8rank",
        "epoch-fractions", "events-missing", "launches-missing", "legacy-2021", "nsys-2gpu",
        "pipeline-late-host", "sync-records", "vllm-b200"]


@pytest.mark.parametrize("name", SETS)
def test_totals_are_exact(name):
    expected = json.loads(outside_trace(f"expected/{name}.json").read_text())
    rows = report(outside_trace(name))["ranks"]
    assert len(rows) == len(expected)
    for row, want in zip(rows, expected):
        assert row["complete"]
        assert want.get("rank") in (None, row["rank"])
        assert want.get("device") in (None, row["device"])
        totals = want["totals"] or dict.fromkeys(["compute_ns", "comm_ns", "idle_ns"])
        assert {key: row["totals"][key] for key in totals} == totals


@pytest.mark.parametrize("name, matched", [("dlrm-8rank", 8), ("nsys-2gpu", 33),
                                           ("ddp-healthy", 16), ("pipeline-late-host", 48)])
def test_every_collective_matches_with_no_clock_offset(name, matched):
    result = report(outside_trace(name))
    assert result["collectives"] == {"matched": matched, "partial": 0, "unmatched": 0}
    assert {clock["offset_ns"] for clock in result["clocks"]} == {0}


@pytest.mark.parametrize("name", ["pipeline-late-host", "nsys-2gpu"])
def test_a_saved_import_reports_as_its_files_do(name, tmp_path):
    dprof("import", outside_trace(name), "-o", tmp_path / "run")
    assert report(tmp_path / "run") == report(outside_trace(name))
