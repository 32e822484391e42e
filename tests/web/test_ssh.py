"""`dprof view ssh://…`, against an sshd of the test's own on loopback."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest
from browser import viewer
from harness import DPROF, dprof, environment, free_port, run, wait_until
from late_rank_trace import write_job
from viewer_page import FIRST_STEP, find

SSHD = shutil.which("sshd", path=os.environ["PATH"] + ":/usr/sbin")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    """An environment whose `ssh` knows this sshd as `cluster`, and reads no file of the user's."""
    if not SSHD or not shutil.which("ssh"):
        pytest.skip("OpenSSH's server or client is not installed")
    folder, port = tmp_path_factory.mktemp("ssh"), free_port()
    for key in ["host", "user"]:
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "server").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nAuthenticationMethods publickey\nUsePAM no\n"
        f"SetEnv XDG_CACHE_HOME={folder} PATH={DPROF.parent}:/usr/bin:/bin HOME={folder}\n")
    (folder / "client").write_text(
        f"Host cluster\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\n"
        f"IdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\n"
        f"UserKnownHostsFile {folder}/known\n")
    (folder / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/client "$@"\n')
    (folder / "ssh").chmod(0o755)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Its service would have made this.
    with subprocess.Popen([SSHD, "-D", "-f", folder / "server", "-E", folder / "log"]) as server:
        try:
            wait_until(lambda: is_listening(port), "sshd")
            yield {"PATH": f"{folder}:{os.environ['PATH']}"}
        finally:
            server.terminate()


def viewers_of(path):
    found = []
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            words = command.read_bytes().split(b"\0")
        except OSError:
            continue
        found += [words] * (os.fsencode(path) in words)
    return found


def test_the_page_is_served_through_the_tunnel_with_the_options_given(browser, variables, tmp_path):
    job, port = write_job(tmp_path / "it's a $job; here"), free_port()
    with viewer(f"ssh://{getpass.getuser()}@cluster{job}", "--ranks", "1", "--port", port,
                cache=tmp_path, **variables) as address:
        assert address.startswith(f"http://127.0.0.1:{port}/?token=")
        browser.open(address + FIRST_STEP)
        assert browser.text("h1").startswith(job.name) and find(browser, "gemm") == "1 of 4"
        browser.leave()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_at_either_end(variables, tmp_path, ending):
    job, scratch = write_job(tmp_path / "job"), tmp_path / "t"
    scratch.mkdir()
    with subprocess.Popen([DPROF, "view", f"ssh://cluster{job}"], stdout=subprocess.PIPE, text=True,
                          # A run in the background inherits an ignored SIGINT.
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                          env=environment(TMPDIR=scratch, **variables)) as near:
        try:
            address = near.stdout.readline()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert opener.open(address).status == 200 and len(viewers_of(job)) == 1
        finally:
            near.send_signal(ending)
    wait_until(lambda: not viewers_of(job), "the remote viewer to end")
    wait_until(lambda: not is_listening(int(address.split(":")[2].split("/")[0])), "the tunnel")
    assert near.returncode == -ending and list(scratch.iterdir()) == []


@pytest.mark.parametrize("arguments, status, message", [
    (["ssh://cluster/~/absent.dprof"], 1, "./absent.dprof: no such file"),
    (["ssh://cluster/run", "--remote-dprof", "/absent/dprof"], 1, "give its path there"),
    (["ssh://cluster/run", "--ranks", "x"], 2, "not a list of numbers"),
    (["ssh://cluster"], 2, "is not of the form"),
    (["ssh://-oProxyCommand=false/run"], 2, "is not of the form"),
    (["ssh://cluster/run", "local.dprof"], 2, "is not of the form"),
])
def test_what_goes_wrong_is_said(variables, arguments, status, message):
    assert message in dprof("view", *arguments, status=status, env=environment(**variables)).stderr
