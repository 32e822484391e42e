"""Files as they really arrive give the clean file's result."""

import gzip
import json

import pytest
from foreign_traces import document, event, kernel, launch, training_steps, write_job, write_kineto
from exported import exported
from harness import dprof, report

BASE_NS = 1_700_000_000 * 10**9
CLEAN = document(training_steps(ranks=[0], name="gemm_é😀"), 0, 1, baseTimeNanoseconds=BASE_NS)
TEXT = json.dumps(CLEAN, indent=2, ensure_ascii=False)


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    return [reversed_keys(item) for item in value] if isinstance(value, list) else value


def with_events(change):
    return json.dumps({**CLEAN, "traceEvents": change(CLEAN["traceEvents"])}).encode()


FORMS = {
    "minified": json.dumps(CLEAN, separators=(",", ":")).encode(),
    "sorted keys": json.dumps(CLEAN, sort_keys=True).encode(),
    "reversed keys": json.dumps(reversed_keys(CLEAN)).encode(),
    "reversed events": with_events(lambda events: events[::-1]),
    "times as strings": with_events(
        lambda events: [{**e, "ts": f"{e['ts']}.000", "dur": str(e["dur"])} for e in events]),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "crlf and tabs": TEXT.replace("\n", "\r\n").replace("  ", "\t").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + TEXT).encode("utf-16-be"),
    "utf-16 unmarked": TEXT.encode("utf-16-le"),
    "utf-16 big-endian unmarked": TEXT.encode("utf-16-be"),
    "gzip": gzip.compress(TEXT.encode()),
    "gzip members": gzip.compress(TEXT.encode()[:777]) + gzip.compress(TEXT.encode()[777:]),
    "gzipped utf-16": gzip.compress(TEXT.encode("utf-16")),
    "trailing comma": TEXT.replace("}\n  ]\n}", "},\n  ]\n}").encode(),
    "padded with zeros": TEXT.encode() + bytes(500),
    "after a long header": json.dumps({"notes": ["x" * 50] * 20_000, **CLEAN}).encode(),
}


def outcome(path):
    query = exported(path)
    tables = ["ranks", "iterations", "kernels", "memory_ops", "cuda_calls", "ranges", "quality"]
    return {table: sorted(query(f"SELECT * FROM {table}"), key=repr) for table in tables}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "trace.json"
    path.write_text(TEXT, encoding="utf-8")
    return outcome(path)


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(form, clean, tmp_path):
    (tmp_path / "TRACE.Json").write_bytes(FORMS[form])
    assert len(clean["kernels"]) == 6
    assert outcome(tmp_path) == clean


def test_a_bare_array_of_events_gives_the_same_figures(tmp_path):
    (tmp_path / "bare").write_text(json.dumps(CLEAN["traceEvents"]))
    (tmp_path / "whole").write_text(json.dumps(CLEAN))
    assert report(tmp_path / "bare")["ranks"] == report(tmp_path / "whole")["ranks"]


def test_a_pipe_is_read_like_a_file():
    assert report("/dev/stdin", input=json.dumps(CLEAN))["ranks"][0]["totals"]["comm_ns"] == 600_000


def test_stray_files_in_the_folder_change_nothing(tmp_path):
    expected = report(write_job(tmp_path))
    dprof("report", tmp_path, "-o", tmp_path / "report.json")
    dprof("export", tmp_path, "-o", tmp_path / "export.sqlite")
    dprof("import", tmp_path, "-o", tmp_path / "saved.dprof")
    write_job(tmp_path / "older")
    (tmp_path / "dangling").symlink_to("nowhere")
    for name, content in {"notes.txt": b"[INFO] done {", "config.json": b'{"lr": 1}', "empty": b"",
                          "list.json": b'[{"name": "x"}, 3]', "core": bytes(range(256)),
                          "._worker0.json": b"\0\5\26\7"}.items():
        (tmp_path / name).write_bytes(content)
    assert report(tmp_path) == expected


def test_a_folder_for_each_rank_is_searched(tmp_path):
    for rank in (0, 1):
        write_kineto(tmp_path / f"node{rank}" / "trace.json", training_steps(), rank)
    (tmp_path / "config.json").write_text("{}")
    assert [row["rank"] for row in report(tmp_path)["ranks"]] == [0, 1]


@pytest.mark.parametrize("content, cause", [
    (b"", "is empty"), (b'{"lr": 1}', "traceEvents"), (b"\x89PNG\r\n", "flight-recorder dump"),
    (b'{"traceEvents": []}', "holds no PyTorch profiler event"),
    (b'{"traceEvents": [{"ph": "X", "c', "cut off"), (b"[" * 100_000, "not a PyTorch"),
    (gzip.compress(b"SQLite format 3\0"), "gunzip")], ids=range(7))
def test_unusable_input_is_named_with_its_cause(content, cause, tmp_path):
    (tmp_path / "input.json").write_bytes(content)
    done = dprof("report", tmp_path / "input.json", status=1)
    assert "input.json" in done.stderr and cause in done.stderr
    assert done.stderr.count("\n") == 1


def test_base_times_put_files_on_one_exact_axis(tmp_path):
    # Rank 2's file has no base, so its times count from 1970 and are too fine for a double.
    for rank, (base, start) in enumerate([(BASE_NS, "0"), (BASE_NS - 10**15, "1000000000000"),
                                          (None, "1700000000000000")]):
        header = {"baseTimeNanoseconds": base} if base else {}
        events = [kernel(name, f"@{start}.00{n}@", 0.001) for n, name in enumerate("ab", 1)]
        text = json.dumps({**document(events, rank, 3, host_name="a"), **header})
        (tmp_path / f"{rank}.json").write_text(text.replace('"@', "").replace('@"', ""))
    rows = exported(tmp_path)("SELECT rank, name, start_ns, end_ns FROM kernels ORDER BY 1, 3")
    assert rows == [(rank, name, BASE_NS + n, BASE_NS + n + 1)
                    for rank in range(3) for n, name in enumerate("ab", 1)]


@pytest.mark.parametrize("encode",
                         [str.encode, lambda text: gzip.compress(text.encode("utf-16"), 1)],
                         ids=["plain", "gzipped utf-16"])
def test_a_file_of_many_windows_and_batches_loses_nothing(encode, tmp_path):
    count = 70_000
    one = json.dumps(kernel("k😀", 1, 2), ensure_ascii=False).replace('"ts": 1', '"ts": %d')
    (tmp_path / "trace").write_bytes(encode(f"[{','.join(one % (3 * i) for i in range(count))}]"))
    result = report(tmp_path)
    assert result["ranks"][0]["totals"]["compute_ns"] == 2000 * count
    assert result["ranks"][0]["totals"]["idle_ns"] == 1000 * (count - 1)


def test_the_categories_of_2021(tmp_path):
    events = [event("Operator", "ProfilerStep#1", 10, 50, tid="100"),
              event("Runtime", "cudaLaunchKernel", 11, 1, tid="100", correlation=1),
              event("Kernel", "gemm", 20, 5, 3, "stream 7", correlation=1),
              event("Memcpy", "Memcpy HtoD (Pageable -> Device)", 30, 2, 3, "stream 8", bytes=4)]
    query = exported(write_kineto(tmp_path / "old.json", events))
    assert query("SELECT device, stream FROM kernels") == [(3, 7)]
    assert query("SELECT kind, source, stream FROM memory_ops") == [
        ("Host-to-Device", "pageable", 8)]
    assert query("SELECT name FROM iterations") == [("ProfilerStep#1",)]


def test_a_rocm_trace(tmp_path):
    events = [event("python_function", "threading.py(1): run", 1, 90, pid=0, tid=0),
              launch(10, 1, "hipExtLaunchKernel"),
              event("kernel", "rccl_main_kernel(ncclDevComm*)", 20, 10, 2, 4, device=2, stream=4,
                    correlation=1, kind="Dispatch Kernel"),
              event("kernel", "Cijk_Alik_Bljk", 25, 10, 2, 0, device=2, stream=0),
              event("gpu_memcpy", "CopyHostToDevice", 40, 2, 2, 0),
              event("gpu_memcpy", "Memcpy DtoH (Device -> Host)", 50, 2, 2, 0, bytes=8)]
    path = write_kineto(tmp_path / "rocm.json", events)
    assert dprof("report", path).stderr == ""
    query = exported(path)
    assert query("SELECT device, comm_ns, overlap_ns FROM ranks") == [(2, 10_000, 5_000)]
    assert query("SELECT kind, bytes FROM memory_ops") == [("Host-to-Device", None),
                                                           ("Device-to-Host", 8)]
