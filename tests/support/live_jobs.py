"""Jobs and aggregators that keep running while a test does things to them."""

import json
import os
import re
import signal
import subprocess
import uuid
from pathlib import Path

from harness import DPROF, TOOLS, WRAP, environment, run, wait_until


def inspect(*directories):
    return json.loads(run(TOOLS / "inspect_run", *directories).stdout)


def stored_ranges(*directories):
    return sum(rank["ranges"] for rank in inspect(*directories)["ranks"])


def process_file(pid, name):
    """The file of that name in /proc, or nothing if the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def processes_with(variable):
    """The ids of the processes whose environment has `variable`, as NAME=VALUE."""
    return [int(pid) for pid in filter(str.isdigit, os.listdir("/proc"))
            if variable.encode() in process_file(pid, "environ").split(b"\0")]


class Serve:
    """A `dprof serve` that writes to `folder`/runs, on loopback or on a host of the test bed."""

    def __init__(self, folder, *options, host=None, key=None, prefix=()):
        self.runs = folder / "runs"
        self.key = key or folder / "key"
        self.log = folder / "serve.log"
        self.address = f"{host.address if host else '127.0.0.1'}:0"
        self.command = [*(host.enter(folder) if host else []), *prefix, DPROF, "serve",
                        "-o", self.runs, "--key-file", self.key, *options]
        self.start()

    def start(self):
        """After the first time, on the same port."""
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*map(str, self.command), "--listen", self.address],
                                            stdin=subprocess.DEVNULL, stderr=log, env=environment())
        self.address = wait_until(self._listening, "dprof serve to listen")[1]

    def _listening(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"listening on (\S+);", self.log.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def flags(self):
        return ["--aggregator", self.address, "--key-file", self.key]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Job:
    """`emit_ranges` under `dprof-wrap`, each rank started as torchrun would start it.

    `prefixes` has, for each rank, the start of its command line, such as `Host.enter()`.
    """

    def __init__(self, folder, *options, ranks=2, per_tick=5, prefixes=None, **variables):
        self.id = uuid.uuid4().hex
        self.progress = folder / f"progress-{self.id}"
        self.progress.mkdir()
        self.wrappers = []
        for rank, prefix in enumerate(prefixes or [[]] * ranks):
            world = len(prefixes) if prefixes else ranks
            settings = {"RANK": rank, "WORLD_SIZE": world, "TORCHELASTIC_RUN_ID": self.id,
                        "LOCAL_RANK": 0 if prefixes else rank, "STARTED_BY_TEST": self.id,
                        "LOCAL_WORLD_SIZE": 1 if prefixes else world, **variables}
            command = [*prefix, WRAP, "-o", "job.dprof", "--report", "false", *options,
                       TOOLS / "emit_ranges", self.progress, per_tick]
            with (self.progress / f"{rank}.log").open("w") as log:
                self.wrappers.append(subprocess.Popen(
                    list(map(str, command)), cwd=folder, env=environment(**settings),
                    stdin=subprocess.DEVNULL, stderr=log))
        self.advance(1)

    def _progress(self, rank):
        file = self.progress / str(rank)
        return [int(word) for word in file.read_text().split()] if file.exists() else []

    def produced(self):
        """How many ranges each rank has recorded."""
        return [(self._progress(rank) or [0])[0] for rank in range(len(self.wrappers))]

    def application(self, rank):
        return self._progress(rank)[1]

    def advance(self, ranges):
        """Waits until every rank has recorded that many more, which shows that none is blocked."""
        goals = [count + ranges for count in self.produced()]
        wait_until(lambda: all(map(int.__ge__, self.produced(), goals)), "the ranks to advance")

    def processes(self):
        """Its wrappers, its applications and whatever they started."""
        return processes_with(f"STARTED_BY_TEST={self.id}")

    def aggregator(self):
        """The id of its embedded aggregator."""
        def find():
            return [pid for pid in self.processes()
                    if process_file(pid, "comm").startswith(b"dprof-aggr")]
        return wait_until(find, "the aggregator")[0]

    def errors(self):
        return "".join(log.read_text() for log in sorted(self.progress.glob("*.log")))

    def finish(self, statuses=None):
        """Ends the job, and checks that it leaves no process. Returns how many ranges it made."""
        (self.progress / "stop").touch()
        seen = [wrapper.wait(120) for wrapper in self.wrappers]
        assert seen == (statuses or [0] * len(seen)), self.errors()
        wait_until(lambda: not self.processes(), "the job's processes to end")
        return sum(self.produced())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in self.processes():
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
        for wrapper in self.wrappers:
            wrapper.wait()
