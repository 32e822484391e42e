"""Several hosts on one machine, each with its own network, name and clock.

The hosts hang off a bridge in one more namespace, the head, where mpirun runs. Nothing connects
them to the machine's own network. The namespaces have no names and are held by processes that end
with this one, so even a killed test leaves none behind.
"""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import environment, mpirun

SUBNET = "10.77.0"

# Enters new namespaces, and holds them until its input closes. `unshare` takes only whole seconds.
HOLDER = """
import ctypes, socket, sys
NETWORK, UTS, MOUNT, TIME, PRIVATE = 0x40000000, 0x04000000, 0x20000, 0x80, 0x44000
libc = ctypes.CDLL(None)
assert libc.unshare(NETWORK | UTS | MOUNT | TIME) == 0
with open("/proc/self/timens_offsets", "w") as offsets:
    offsets.write("monotonic %d %d" % divmod(int(sys.argv[2]), 10**9))
socket.sethostname(sys.argv[1])
assert libc.mount(b"", b"/", None, PRIVATE, None) == 0
assert libc.mount(b"sysfs", b"/sys", b"sysfs", 0, None) == 0
print("ready", flush=True)
sys.stdin.read()
"""


class Host:
    """Its one NIC is eth0, and its monotonic clocks are `offset_ns` ahead of the machine's."""

    def __init__(self, name, address, offset_ns):
        self.name = name
        self.address = address
        self.offset_ns = offset_ns
        self.holder = subprocess.Popen(
            [sys.executable, "-S", "-c", HOLDER, name, str(offset_ns)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def enter(self, cwd=None):
        """The start of a command line that runs on this host, by default in the same directory."""
        pid = self.holder.pid
        return ["nsenter", f"--target={pid}", "--net", "--uts", "--mount",
                f"--time=/proc/{pid}/ns/time_for_children", "env", f"--chdir={cwd or os.getcwd()}"]

    def shell(self, script):
        search = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        done = subprocess.run([*self.enter("/"), "sh", "-ec", script], capture_output=True,
                              text=True, env=search)
        assert done.returncode == 0, f"{script}\n{done.stderr}"
        return done.stdout

    def give_own_disk(self, path, size="64m"):
        """Hides `path` under a disk that only this host has. Returns its path from outside."""
        self.shell(f"mount -t tmpfs -o size={size} disk {shlex.quote(str(path))}")
        return Path(f"/proc/{self.holder.pid}/root{path}")


class Cluster:
    """`with Cluster([0, 5_000_000]) as cluster:` has a host, node0 and so on, for each offset."""

    def __init__(self, offsets_ns):
        self.offsets_ns = offsets_ns
        self.hosts = []

    def __enter__(self):
        self.scratch = tempfile.TemporaryDirectory()
        self.head = Host("head", f"{SUBNET}.254", 0)
        self.hosts = [Host(f"node{index}", f"{SUBNET}.{index + 1}", offset)
                      for index, offset in enumerate(self.offsets_ns)]
        self.networks = set()
        try:
            self._connect()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _connect(self):
        for host in [self.head, *self.hosts]:
            if host.holder.stdout.readline() != b"ready\n":
                pytest.skip("making network and time namespaces needs root and Linux 5.6")
            self.networks.add(os.readlink(f"/proc/{host.holder.pid}/ns/net"))
        try:
            self.head.shell(f"ip link set lo up; ip link add switch up type bridge;"
                            f"ip address add {self.head.address}/24 dev switch")
        except AssertionError as error:
            pytest.skip(f"the test bed needs iproute2 and a bridge: {error}")
        for host in self.hosts:
            self.head.shell(f"ip link add {host.name} type veth peer eth0 netns {host.holder.pid};"
                            f"ip link set {host.name} master switch up")
            host.shell(f"ip link set lo up; ip address add {host.address}/24 dev eth0;"
                       f"ip link set eth0 up")

    def __exit__(self, *_):
        for pid in self.processes():
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
        for host in [self.head, *self.hosts]:
            host.holder.communicate()
        self.scratch.cleanup()

    def processes(self):
        """The ids of all processes that were started on the cluster and still run."""
        holders = {host.holder.pid for host in [self.head, *self.hosts]}
        found = []
        for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} - holders:
            try:
                if os.readlink(f"/proc/{pid}/ns/net") in self.networks:
                    found.append(pid)
            except OSError:
                pass
        return found

    def mpirun(self, cwd, ranks_per_host=1):
        """The start of a command line that launches ranks in `cwd`, filling the hosts in order."""
        agent = Path(self.scratch.name) / "agent"
        if not agent.exists():
            cases = "".join(f'{host.name}) exec {shlex.join(host.enter("/"))} sh -c "$*";;\n'
                            for host in self.hosts)
            agent.write_text('#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\n'
                             f'host=$1; shift\ncase $host in\n{cases}esac\n')
            agent.chmod(0o755)
        settings = {"plm_rsh_agent": agent, "plm_rsh_no_tree_spawn": 1, "btl": "self,vader,tcp",
                    "if_base_do_not_resolve": 1, "oob_tcp_if_include": f"{SUBNET}.0/24",
                    "btl_tcp_if_include": f"{SUBNET}.0/24", "rtc": "^hwloc",
                    "orte_tmpdir_base": self.scratch.name}
        return [*self.head.enter(cwd),
                *(f"OMPI_MCA_{name}={value}" for name, value in settings.items()),
                *mpirun(ranks_per_host * len(self.hosts)),
                "--host", ",".join(f"{host.name}:{ranks_per_host}" for host in self.hosts)]

    def start(self, host, *command, cwd=None, **options):
        """Starts a command on a host. It is killed with the cluster if it still runs."""
        options.setdefault("env", environment())
        return subprocess.Popen([*host.enter(cwd), *map(str, command)], stdin=subprocess.DEVNULL,
                                **options)

    def throttle(self, host, rate, towards_host=False, latency="20ms"):
        """Limits what the host sends or, as a congested switch would, what it receives."""
        where, device = (self.head, host.name) if towards_host else (host, "eth0")
        where.shell(f"tc qdisc replace dev {device} root tbf rate {rate} burst 16kb "
                    f"latency {latency}")

    def cut(self, host):
        """Drops the host's traffic at the switch, so that neither end is told."""
        self.head.shell(f"ip link set {host.name} nomaster")

    def heal(self, host):
        self.head.shell(f"ip link set {host.name} master switch")
