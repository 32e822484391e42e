"""Stays at each marked line for the given number of seconds. Runs on any Python."""

import asyncio
import os
import sys
import time

STAY_S = float(sys.argv[1])


def sleeps():
    time.sleep(STAY_S)  # asleep


def spins():
    deadline = time.monotonic() + STAY_S
    while time.monotonic() < deadline: pass  # spinning  # noqa: E701


def holds_the_lock():
    deadline = time.monotonic() + STAY_S
    while time.monotonic() < deadline:
        sum(range(3_000_000))  # holding


def reads():
    reader, writer = os.pipe()
    if os.fork() == 0:
        time.sleep(STAY_S)
        os._exit(0)
    os.close(writer)
    os.read(reader, 1)  # reading


def generates():
    yield time.sleep(STAY_S)  # generating


async def awaits():
    time.sleep(STAY_S)  # awaiting


class Größe:
    def 测量(self, _):
        return time.sleep(  # called back
            STAY_S)


def runs_generated_code():
    """Each is freed before the next is made, most likely at the same address."""
    for number in range(3):
        source = "x = 1\n" * 300 * number + "\n" * 200 + "time.sleep(STAY_S)"
        exec(compile(source, f"made_{number}.py", "exec"))


sleeps()
spins()
holds_the_lock()
reads()
list(generates())
asyncio.run(awaits())
sorted([1], key=Größe().测量)
runs_generated_code()
