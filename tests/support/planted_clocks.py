"""Clocks whose truth is known, on the hosts of a Cluster, and the error of dprof's fit to them."""

import bisect
import subprocess
import sys
import time
from dataclasses import dataclass

from harness import TOOLS

MILLISECOND = 10**6
SECOND = 10**9
OFFSETS_NS = [7 * SECOND, 7 * SECOND + 5 * MILLISECOND, 3600 * SECOND + 123_456,
              3 * 86_400 * SECOND]

SINK = """
import socket, sys
connection = socket.create_server((sys.argv[1], 5001)).accept()[0]
while connection.recv(1 << 16):
    pass
"""
SOURCE = """
import socket, sys, time
while (connection := socket.socket()).connect_ex((sys.argv[1], 5001)):
    time.sleep(0.02)
while True:
    connection.sendall(bytes(1 << 16))
"""


@dataclass
class Drift:
    """Changes rate when the machine's own clock reads `at_ns`."""

    at_ns: int
    ppm_before: float
    ppm_after: float

    @staticmethod
    def changing_in(seconds, ppm_before, ppm_after):
        now = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
        return Drift(now + round(seconds * SECOND), ppm_before, ppm_after)

    def prefix(self, host, cwd=None):
        """The start of a command line that runs on `host` with this drift."""
        return [*host.enter(cwd), f"LD_PRELOAD={TOOLS / 'libdrifting_clock.so'}",
                "ASAN_OPTIONS=verify_asan_link_order=0",
                f"CLOCK_DRIFT={self.at_ns + host.offset_ns} {self.ppm_before} {self.ppm_after}"]

    def gain_ns(self, machine_ns):
        since = machine_ns - self.at_ns
        return since * (self.ppm_before if since < 0 else self.ppm_after) * 1e-6


def saturate(cluster, sender, receiver, at_switch=False):
    """Keeps a 20 Mbit/s link's queue full: the sender's own, or the switch's to the receiver."""
    cluster.throttle(receiver if at_switch else sender, "20mbit", towards_host=at_switch)
    for host, script in ((receiver, SINK), (sender, SOURCE)):
        cluster.start(host, sys.executable, "-S", "-c", script, receiver.address,
                      stderr=subprocess.DEVNULL)


def worst_error_ns(fit, host, reference, drift=Drift(0, 0, 0)):
    """The largest error, over the whole run, of a rank's fit as `inspect` gives it."""
    times, offsets = zip(*fit["knots"])
    worst = 0.0
    for local in [*times, *range(times[0], times[-1], MILLISECOND)]:
        right = min(bisect.bisect_right(times, local), len(times) - 1)
        share = (local - times[right - 1]) / (times[right] - times[right - 1])
        fitted = share * (offsets[right] - offsets[right - 1])
        planted = host.offset_ns - reference.offset_ns - offsets[right - 1]
        worst = max(worst, abs(fitted - planted - drift.gain_ns(local - host.offset_ns)))
    return worst
