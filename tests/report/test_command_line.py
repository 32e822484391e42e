"""How every command answers a wrong command line or input, and that the reference is current."""

import csv
import io
import json
import re
import shutil

import pytest

from harness import BUILD, FIXTURES, SOURCE, dprof, report, run

RUN = FIXTURES / "format-1" / "run.dprof"


def subcommands():
    return re.findall(r"^  ([a-z]+) {2,}", dprof("--help").stdout, re.MULTILINE)


def test_every_command_has_help_with_examples_and_a_man_page():
    assert {"report", "timeline", "view", "stats", "top", "doctor"} <= set(subcommands())
    for name in subcommands():
        assert "Examples:" in dprof(name, "--help").stdout
        assert (BUILD / f"manual/share/man/man1/dprof-{name}.1").exists()
    assert re.match(r"dprof \d+\.\d+\.\d+", dprof("--version").stdout)


def test_the_command_reference_is_current():
    made = (BUILD / "manual/commands.md").read_text()
    assert (SOURCE / "docs/commands.md").read_text() == made, "build the target update-docs"


@pytest.mark.parametrize("line, offered", [
    ("dprof rep", ["report"]),
    ("dprof report --format j", ["json"]),
    ("dprof-wrap --max", ["--max-size"]),
])
def test_completion_offers_commands_flags_and_values(line, offered):
    script = (f'. "$0"; COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}; _dprof; '
              'echo "${COMPREPLY[@]}"')
    completion = BUILD / "manual/share/bash-completion/completions/dprof"
    assert run("bash", "-c", script, completion).stdout.split() == offered


@pytest.mark.parametrize("arguments, status, named", [
    (["reprot"], 2, "Did you mean report?"),
    (["report"], 2, "INPUT is missing"),
    (["report", RUN, "--fromat", "json"], 2, "Did you mean --format?"),
    (["report", RUN, "--format", "xml"], 2, "text, json, csv, html"),
    (["report", RUN, "--format"], 2, "--format"),
    (["report", RUN, "--ranks", "3-1"], 2, "--ranks"),
    (["report", "no-such.dprof"], 1, "no-such.dprof"),
    (["report", RUN, "-o", "/proc/no/report.txt"], 1, "/proc/no/report.txt"),
    (["report", RUN, "-o", "/dev/full"], 1, "No space left"),
])
def test_a_mistake_gets_one_line_that_names_it(arguments, status, named):
    done = dprof(*arguments, status=status)
    assert named in done.stderr and done.stderr.count("\n") == 1
    assert done.stdout == ""


def test_the_formats_agree_and_filters_do_not_renumber(tmp_path):
    filters = ["--ranks", "1-2", "--iterations", "3-4"]
    dprof("report", RUN, *filters, "-o", tmp_path / "report.json")
    result = json.loads((tmp_path / "report.json").read_text())
    assert result == report(RUN, *filters)

    lines = csv.DictReader(io.StringIO(dprof("report", RUN, *filters, "--format=csv").stdout))
    from_csv = {(int(line["iteration"]), int(line["rank"])): int(line["comm_ns"])
                for line in lines if line["scope"] == "iteration"}
    assert set(from_csv) == {(3, 1), (3, 2), (4, 1), (4, 2)}
    assert from_csv == {(each["index"], rank["rank"]): rank["comm_ns"]
                        for each in result["iterations"] for rank in each["ranks"]}


@pytest.mark.parametrize("command, option", [
    ("report", "-o"), ("report", "--save"), ("timeline", "-o"), ("stats", "-o"), ("export", "-o")])
def test_no_output_replaces_an_input(tmp_path, command, option):
    kernel = {"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 1, "dur": 2,
              "args": {"device": 0, "stream": 7}}
    trace = tmp_path / "traces" / "rank0.json"
    trace.parent.mkdir()
    trace.write_text(json.dumps({"traceEvents": [kernel]}))
    segment = next(shutil.copytree(RUN, tmp_path / "run").glob("events-*"))
    for source, output in (trace, trace), (trace.parent, trace), (segment.parent, segment):
        before = output.read_bytes()
        assert "is also an input" in dprof(command, source, option, output, status=2).stderr
        assert output.read_bytes() == before
    for _ in range(2):
        dprof(command, segment.parent, option, segment.with_name("output"))


def test_a_what_if_is_refused_where_its_answer_would_be_dropped():
    refused = dprof("report", RUN, "--what-if", "comm=2x", "--format", "csv", status=2)
    assert "--what-if" in refused.stderr
