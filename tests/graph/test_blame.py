"""Blame, --what-if and the graph's export, through the real commands."""

import gzip
import json
import shutil

import pytest
from harness import BIN, TOOLS, WRAP, built, dprof, findings, mpirun, outside_trace, report, run

RECORDED = {
    "ddp-healthy": [],
    "ddp-late-host": [([2], "host", [0, 1, 2, 3])],
    "ddp-slow-gpu": [([1], "gpu", [0, 1, 2, 3])],
    "pipeline-late-host": [([1], "host", [2])],
    "dlrm-8rank": [],
}


def stragglers(result):
    return [(each["ranks"], each["cause"], each["iterations"])
            for each in findings(result, "straggler")]


def skew_hosts(source, folder):
    """Copies a set as if each rank had a host of its own, with clocks hundreds of ms apart."""
    for index, file in enumerate(sorted(source.iterdir())):
        trace = json.loads(gzip.decompress(file.read_bytes()))
        trace["host_name"] = f"node{index}"
        offset_ns = (-1) ** index * index * 170_000_000
        trace["baseTimeNanoseconds"] = trace.get("baseTimeNanoseconds", 10**10) + offset_ns
        (folder / f"{index}.json").write_text(json.dumps(trace))
    return folder


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("name", RECORDED)
def test_recorded_faults_are_blamed_on_their_rank(name, skewed, tmp_path):
    source = outside_trace(name)
    result = report(skew_hosts(source, tmp_path) if skewed else source)
    assert stragglers(result) == RECORDED[name]
    assert result["quality"]["replay_error_pct"] < 5
    for iteration in result["iterations"]:
        path = iteration["critical_path"]
        assert sum(part["duration_ns"] for part in path) == iteration["duration_ns"]
    if name == "pipeline-late-host":
        assert result["findings"][0]["gain_ns"] == pytest.approx(200e6, rel=0.05)


@pytest.fixture(scope="module")
def late_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("late") / "run.dprof"
    run(TOOLS / "simulate", folder, "--late-rank", 2, "--steps", 4)
    return folder


@pytest.mark.parametrize("switches", [[], ["--no-overlap"]])
def test_a_late_rank_of_a_real_mpi_job_is_named(switches, tmp_path):
    run(*mpirun(4), WRAP, "-o", "run.dprof", "--report", "false", built(BIN / "train-mpi"),
        "--steps", 6, "--late-rank", 2, "--late-ms", 250, *switches, cwd=tmp_path)
    worst = findings(report(tmp_path / "run.dprof"), "straggler")[0]
    assert (worst["ranks"], worst["cause"]) == ([2], "host")
    assert "`load_batch`" in worst["message"]


def test_what_if_answers_each_question(late_run):
    result = report(late_run, "--what-if", "rank=2", "--what-if", "rank=2+gpu=2x")
    alone, both = (answer["gain_ns"] for answer in result["what_ifs"])
    assert alone == pytest.approx(4 * 40e6, rel=0.05)
    assert both > alone + 4 * 15e6


def test_a_bad_question_is_a_usage_error(late_run):
    done = dprof("report", late_run, "--what-if", "rank=7", status=2)
    assert "--what-if rank=7: the run has ranks 0-3" in done.stderr


def test_the_exported_graph_marks_a_path_through_the_late_rank(late_run):
    graph = json.loads(dprof("export", late_run, "-t", "json", "--graph-iteration", 2).stdout)
    assert {edge["kind"] for edge in graph["edges"]} == {
        "thread", "stream", "launch", "event", "sync", "peer"}
    longest = max((node for node in graph["nodes"] if node["critical"]),
                  key=lambda node: node["work_ns"])
    assert (longest["rank"], longest["name"]) == (2, "load_batch")
    assert "no iteration 9" in dprof("export", late_run, "-t", "dot", "--graph-iteration", 9,
                                     status=2).stderr


def test_names_stay_text_in_a_drawn_graph(tmp_path):
    name = 'a"]; b -> c [x="\\N &lt;'
    events = [{"ph": "X", "cat": "kernel", "name": name, "ts": 10, "dur": 5, "pid": 0, "tid": 7,
               "args": {"device": 0, "stream": 7}}]
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    text = dprof("export", tmp_path / "trace.json", "-t", "dot").stdout
    unescaped_quotes = text.replace("\\\\", "").replace('\\"', "").split('"')
    assert "b -> c" not in "".join(unescaped_quotes[::2])
    if shutil.which("dot"):
        assert run("dot", "-Tplain", input=text).stdout.count("\nnode ") == 1
