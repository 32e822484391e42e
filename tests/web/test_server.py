import gzip
import http.client
import json
import re
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from browser import viewer
from foreign_traces import kernel, write_kineto
from harness import TOOLS, dprof, report, run
from late_rank_trace import ALL_REDUCE
from perfetto_trace import Trace

MS = 1_000_000
ROUTES = ["/", "/api/overview", "/api/status", "/api/activity", "/api/tile", "/api/operation",
          "/api/search", "/api/perfetto", "/api/match", "/api/linked", "/api/iteration",
          "/api/flame", "/api/baseline", "/api/scan"]
ACTIVITIES = ["compute", "overlap", "transfer", "waiting", "communication", "memory"]


def get(address, target, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=60)
    connection.request("GET", target, headers=headers)
    response = connection.getresponse()
    body = response.read()
    connection.close()
    packed = response.getheader("Content-Encoding") == "gzip"
    return response.status, gzip.decompress(body) if packed else body


def ask(address, route, status=200, **fields):
    query = urlencode({name.rstrip("_"): value for name, value in fields.items()})
    answered, body = get(address, f"/api/{route}?{urlsplit(address).query}&{query}")
    assert answered == status, body
    return body


def activity(strip):
    """How many cells one row's strip has, and the nanoseconds of each activity in them."""
    numbers = [sum((byte & 127) << 7 * i for i, byte in enumerate(varint))
               for varint in re.findall(rb"[\x80-\xff]*[\x00-\x7f]", strip)][3:]
    totals = dict.fromkeys(ACTIVITIES, 0)
    for length, mix in zip(numbers[::2], numbers[1::2]):
        for index, name in enumerate(ACTIVITIES):
            share = (mix - 7) >> 4 * index & 15 if mix > 6 else 15 * (mix == index + 1)
            totals[name] += length * share // 15
    return len(numbers) // 2, totals


def test_it_listens_on_loopback_only(served):
    port = f":{urlsplit(served).port:04X}"
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    listening = [fields[1] for fields in sockets if fields[3] == "0A" and fields[1].endswith(port)]
    assert listening == ["0100007F" + port]


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_refuses_a_wrong_token_and_a_foreign_host(served, route):
    token = urlsplit(served).query
    for wrong in ["", "token=", token[:-1], token + "0", "token=" + "0" * 32]:
        assert get(served, f"{route}?{wrong}")[0] == 403
    for host in ["example.invalid", "localhost.invalid:80", "127.0.0.1.invalid", "127.0.0.12", ""]:
        assert get(served, f"{route}?{token}", Host=host)[0] == 403


@pytest.mark.parametrize("host", ["localhost:8400", "127.0.0.1:1", "[::1]:8400", "localhost"])
def test_the_near_end_of_a_tunnel_may_have_any_port(served, host):
    assert get(served, f"/?{urlsplit(served).query}", Host=host)[0] == 200


def test_no_path_reaches_a_file(served, late_job):
    secret = late_job.parent / "secret.txt"
    secret.write_text("beside the run")
    for path in [secret, "/../secret.txt", "/%2e%2e/secret.txt", "/api/../../secret.txt",
                 "/rank0.json"]:
        assert get(served, f"{path}?{urlsplit(served).query}") == (404, b"")


@pytest.mark.parametrize("route, fields, message", [
    ("tile", {"group": 9, "from": 0, "to": 5, "resolution": 0}, "group must be"),
    ("tile", {"group": 1, "from": 5, "to": 5, "resolution": 0}, "later than"),
    ("tile", {"group": 1, "from": -1, "to": 5, "resolution": 0}, "from must be"),
    ("activity", {"rows": 0, "from": 0, "to": 10**19, "resolution": 0}, "to must be"),
    ("activity", {"rows": 7, "from": 0, "to": 5, "resolution": 0}, "no row"),
    ("operation", {"number": 4}, "number must be"),
    ("search", {"text": "a", "groups": "x", "from": 0}, "groups"),
    ("match", {"kernel": "xyz", "from": 0, "group": 0, "tie": 0}, "kernel must be"),
    ("linked", {"group": 3, "track": "", "start": 0, "end": 1}, "group must be"),
    ("flame", {"ranks": "7", "steps": "all"}, "no rank 7"),
    ("flame", {"ranks": "all", "steps": "slow"}, "no step that is slow"),
    ("flame", {"ranks": "all", "steps": "x"}, "steps"),
    ("baseline", {"ranks": "all", "steps": "all"}, "without --baseline"),
    ("iteration", {"number": -1}, "number must be"),
])
def test_a_bad_parameter_is_named(served, route, fields, message):
    assert message in ask(served, route, status=400, **fields).decode()


def test_a_port_in_use_gets_one_clear_line(served, late_job):
    refused = dprof("view", late_job, "--port", urlsplit(served).port, status=1)
    assert re.fullmatch(r".*cannot listen on .* choose another with --port\n", refused.stderr)


def test_search_finds_the_next_and_the_previous_match(served):
    def find(**fields):
        return json.loads(ask(served, "search", text="GEMM", groups="1-2", **fields))
    assert find(from_=1 * MS) == {
        "group": 2, "track": "GPU 0 stream 7", "start": 4_120_000, "end": 5_120_000}
    assert find(from_=4_120_000, direction="back")["start"] == 120_000
    assert find(from_=35 * MS) is None


def test_every_match_is_met_once_in_each_direction(tmp_path):
    """More of one name than one list of the index holds, and three that start together."""
    events = [kernel("gemm", 10 * (i // 3), 5, stream=i % 3) for i in range(270)]
    for rank in range(2):
        write_kineto(tmp_path / f"job/rank{rank}.json", events[:None if rank else 9], rank,
                     host_name="a")

    def walk(address, direction):
        match, matches = {"start": 0, "group": 0, "tie": 0}, []
        for _ in range(279):
            match = json.loads(ask(address, "match", text="gemm", direction=direction,
                                   from_=match["start"], group=match["group"], tie=match["tie"]))
            matches.append(match)
        return matches

    with viewer(tmp_path / "job", cache=tmp_path) as address:
        onwards, backwards = walk(address, "on"), walk(address, "back")
    assert [(match["number"], match["total"]) for match in onwards] == [
        (number + 1, 279) for number in range(279)]
    assert len({(match["start"], match["group"], match["track"]) for match in onwards}) == 279
    assert onwards == backwards[::-1] == sorted(onwards, key=lambda match: match["start"])


def test_the_visible_range_is_saved_as_a_perfetto_trace(served):
    trace = Trace(ask(served, "perfetto", from_=10 * MS, to=20 * MS))
    assert [one.start for one in trace.where(name=ALL_REDUCE)] == [12 * MS, 16 * MS]


@pytest.mark.parametrize("recording", ["full", "mpi"])
def test_a_strip_adds_up_to_the_reports_figures_at_every_level_of_detail(tmp_path, recording):
    run(TOOLS / "simulate", tmp_path / "run", "--ranks", 2, "--late-rank", 1, "--late-ms", 2,
        "--kernels", 20, "--kernel-us", 20, "--recording", recording)
    result = report(tmp_path / "run")
    figures = result["ranks"][0]["totals"]
    with viewer(tmp_path / "run", cache=tmp_path) as address:
        (cells, exact), (fewer, coarse) = [
            activity(ask(address, "activity", rows=0, from_=0, to=to, resolution=resolution))
            for to, resolution in [(result["duration_ns"], 0), (result["duration_ns"], MS)]]
    assert exact["overlap"] == figures["overlap_ns"]
    exposed = exact["waiting"] + exact["transfer"] + exact["communication"]
    assert exposed == figures["exposed_comm_ns"]
    assert fewer <= cells and coarse == pytest.approx(exact, abs=result["duration_ns"] / 50)


def test_an_analysed_run_opens_from_the_cache_until_its_options_change(tmp_path, capfd):
    run(TOOLS / "simulate", tmp_path / "run", "--steps", 3, "--kernels", 1, "--skew-ms", 50,
        "--ranks-per-host", 1)

    def visit(*options, cache=tmp_path / "cache"):
        with viewer(tmp_path / "run", *options, cache=cache) as address:
            tile = ask(address, "tile", group=2, from_=0, to=500 * MS, resolution=0)
            match = ask(address, "match", text="gemm", from_=0, group=0, tie=0)
            return "analysing" in capfd.readouterr().err, ask(address, "overview"), tile, match

    analysed, *answers = visit()
    assert analysed and visit() == (False, *answers)
    assert visit("--ranks", "0-1")[0]
    for file in (tmp_path / "cache").rglob("members"):
        file.unlink()
    assert visit() == (True, *answers)
    for emptied, is_analysed in [("members", True), ("path", True), ("search/texts", False)]:
        for file in (tmp_path / "cache").rglob(emptied):
            file.write_bytes(b"")
        assert visit() == (is_analysed, *answers)
    assert visit(cache=tmp_path / "run" / "manifest.json") == (True, *answers)


def test_a_brief_link_failure_survives_any_resolution(tmp_path):
    run(TOOLS / "write_counted_run", tmp_path / "run", "--link-down")
    with viewer(tmp_path / "run", cache=tmp_path) as address:
        groups = len(json.loads(ask(address, "overview"))["groups"])
        tiles = [json.loads(ask(address, "tile", group=group, from_=0, to=250 * MS,
                                resolution=250 * MS)) for group in range(groups)]
    links = [track for tile in tiles for track in tile["tracks"] if track["unit"] == "flag"]
    assert [link["values"][0][1] for link in links] == [0, 0]
