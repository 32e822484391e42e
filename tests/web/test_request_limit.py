"""Both of dprof's HTTP servers refuse a long request without holding it."""

import contextlib
import socket
from urllib.parse import urlsplit

import pytest
from harness import WRAP, wait_until
from wrapped import job, python

MIB = b"a" * 2**20
OPENINGS = {
    "line": (b"GET /", 414),
    "header": (b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nX: ", 431),
    "headers": (b"GET /metrics HTTP/1.1\r\n" + b"X: y\r\n" * 4000, 431),
    "body": (b"POST /metrics HTTP/1.1\r\nContent-Length: 314572800\r\n\r\n", 413),
    "chunks": (b"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n12c00000\r\n", 413),
}


def status_for(port, request):
    with contextlib.suppress(ConnectionRefusedError):
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            connection.sendall(request)
            return int(connection.recv(4096).split()[1])


@pytest.fixture(scope="module")
def metrics_port(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metrics")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with job(folder, WRAP, "-o", "run.dprof", "--report", "false", "--prometheus", port,
             *python("steps_until('stop')")) as running:
        wait_until(lambda: status_for(port, b"GET /metrics HTTP/1.1\r\n\r\n") == 200, "the metrics")
        yield port
        (folder / "stop").touch()
        assert running.wait(60) == 0


@pytest.fixture(params=["view", "prometheus"])
def server(request):
    """A port, and a target that is answered there."""
    if request.param == "prometheus":
        return request.getfixturevalue("metrics_port"), "/metrics"
    address = urlsplit(request.getfixturevalue("served"))
    return address.port, f"/?{address.query}"


@pytest.mark.parametrize("part", OPENINGS)
def test_a_request_of_300_mib_is_refused_at_its_start(server, part):
    (port, target), (opening, status) = server, OPENINGS[part]
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(opening + MIB[:20_000])
        answer = connection.recv(4096).decode()
        assert int(answer.split()[1]) == status and "at most 16 KiB" in answer
        with pytest.raises(ConnectionError):
            for _ in range(300):
                connection.sendall(MIB)
    cookies = f"Cookie: {'a' * 6000}\r\n" * 2
    request = f"GET {target} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n{cookies}\r\n"
    assert status_for(port, request.encode()) == 200
