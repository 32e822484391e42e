"""Damage that profilers really write costs only the events that it touches, and is reported."""

import gzip
import json
import random

import pytest
from exported import exported
from foreign_traces import ALL_REDUCE, document, event, kernel, training_steps, write_kineto
from harness import dprof, report, stats


def three_kernels(path, middle_name, indent=2):
    """Pastes the name in unescaped, and returns the offset of its event."""
    events = [kernel("first", 10, 1), kernel("@", 20, 2), kernel("last", 30, 4)]
    text = json.dumps(document(events, 0, 1), indent=indent).encode()
    path.write_bytes(text.replace(b"@", middle_name))
    return text.rindex(b"{", 0, text.index(b"@"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("raw, name", [
    (b'say "hi"', None), (b'odd " quote', None), (b'f("a", "b")', None), (b"two\nlines", None),
    (rb"a\cuda\x.py", None), (b"C:\\dir\\", None), (b'print({"name": 1})', None),
    (b"bad \xf0\x28\x01", "bad \ufffd(\x01")])
def test_an_unescaped_name_is_repaired(raw, name, indent, tmp_path):
    offset = three_kernels(tmp_path / "trace.json", raw, indent)
    done = dprof("stats", tmp_path, "-r", "cuda_gpu_kern_sum", "-f", "json")
    names = [row["Name"] for row in json.loads(done.stdout)]
    assert names == ["last", name or raw.decode(), "first"]
    assert "trace.json: 1 event(s)" in done.stderr and f"offset {offset}\n" in done.stderr


@pytest.mark.parametrize("raw", [b'x", "dur": {{{', b'x", "deep": ' + b"[" * 5000 + b'"'],
                         ids=["garbled", "too deep"])
def test_an_event_beyond_repair_is_counted_and_its_neighbours_kept(raw, tmp_path):
    three_kernels(tmp_path / "trace.json", raw + b'", "y": }, "z": "')
    result = report(tmp_path)
    assert result["ranks"][0]["totals"]["compute_ns"] == 5000
    assert result["quality"]["damaged_events"] == 1


def test_raw_quotes_in_arguments_or_the_header_cost_no_event(tmp_path):
    events = [event("cpu_op", "op", start, 1, Concrete_Inputs=["@"], stack="@") for start in (1, 3)]
    text = json.dumps({"note": "@", **document(events, 1), "traceName": "@"})
    (tmp_path / "trace.json").write_text(text.replace("@", 'a"b'))
    assert [row["Num Calls"] for row in stats(tmp_path, "operator_sum")] == ["2"]
    assert [(row["rank"], row["complete"]) for row in report(tmp_path)["ranks"]] == [(1, True)]


@pytest.mark.parametrize("word", ["inf", "nan", "-nan", "Infinity"])
def test_a_bare_non_finite_number_is_a_missing_value(word, tmp_path):
    copy = event("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 5, 0, bytes=8, bandwidth="@")
    (tmp_path / "trace.json").write_text(json.dumps(document([copy])).replace('"@"', word))
    [row] = stats(tmp_path, "cuda_gpu_mem_bandwidth_sum")
    assert (row["Count"], row["Bandwidth (GB/s)"]) == ("1", "")
    assert report(tmp_path)["quality"]["repaired_events"] == 1


def test_a_file_cut_anywhere_keeps_each_whole_event(tmp_path):
    pieces = [json.dumps(kernel("k", 10 * n + 10, 1)) for n in range(4)]
    text = '{"traceEvents": [' + ",\n".join(pieces) + '], "baseTimeNanoseconds": 12345}'
    first_end = text.index(pieces[0]) + len(pieces[0])
    for length in [first_end, len(text) - 1, len(text) - 3,
                   *random.Random(1).sample(range(first_end, len(text)), 15)]:
        (tmp_path / "trace.json").write_text(text[:length])
        done = dprof("report", tmp_path, "--format", "json")
        [row] = json.loads(done.stdout)["ranks"]
        assert row["totals"]["compute_ns"] == 1000 * sum(p in text[:length] for p in pieces)
        assert not row["complete"]
        assert "cut off at byte offset" in done.stderr


def test_a_cut_gzip_file_keeps_what_can_be_unpacked(tmp_path):
    packed = gzip.compress(json.dumps(document(training_steps(steps=200))).encode())
    (tmp_path / "trace.json.gz").write_bytes(packed[:len(packed) // 2])
    done = dprof("report", tmp_path, "--format", "json")
    assert 50 < len(json.loads(done.stdout)["iterations"]) < 150
    assert "gzip data is cut off" in done.stderr


def test_half_a_surrogate_pair_in_utf_16_costs_no_event(tmp_path):
    text = json.dumps(document([kernel("first", 10, 1), kernel("@", 20, 2)]))
    (tmp_path / "trace.json").write_bytes(
        text.replace("@", "\ud800").encode("utf-16", "surrogatepass"))
    assert report(tmp_path)["ranks"][0]["totals"]["compute_ns"] == 3000


def test_two_traces_in_one_file_are_not_taken_for_one(tmp_path):
    (tmp_path / "both.json").write_text(2 * json.dumps(document(training_steps())))
    assert "the text after the trace" in dprof("report", tmp_path).stderr


def test_untimed_and_far_off_records_change_no_figure(tmp_path):
    good = training_steps(ranks=[0])
    bad = [kernel("zero", 0, 0), kernel("reversed", 1500, -5), kernel("huge", 2**63, 1),
           kernel("other clock", 10**11, 1), kernel("endless", 1500, 10**11),
           kernel(ALL_REDUCE, 10**11, 1), kernel("no time", None, 1)]
    result = report(write_kineto(tmp_path / "bad.json", bad + good))
    assert result["ranks"] == report(write_kineto(tmp_path / "good.json", good))["ranks"]
    assert result["quality"]["untimed_events"] == len(bad)


def test_work_of_an_unknown_kind_is_reported_rather_than_shown_as_idle(tmp_path):
    path = write_kineto(tmp_path / "t.json", [kernel("k", 1, 1), event("npu_task", "t", 2, 1)])
    assert "npu_task" in dprof("report", path).stderr
    assert exported(path)("SELECT count FROM quality WHERE counter = 'unknown_events'") == [(1,)]
