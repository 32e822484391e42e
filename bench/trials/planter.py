"""Inside a trial's rank: times its steps, and delays it between them as the fault says."""

import inspect
import os
import time
from pathlib import Path
from typing import Callable

from fault import (FAULT, GO_ON, LATER_STEP_ENDS, LEAVE, READY, STEP_ENDS, STEPS, TURN_STEPS, Fault,
                   load_fault, publish)


def spin(seconds: float) -> None:
    """It yields, so that ranks which share a core still end on time."""
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        os.sched_yield()


def wait_for(name: str) -> None:
    while not Path(name).exists():
        time.sleep(0.005)


class Planter:
    """Jobs start up and end side by side, which saves most of the time, but take turns to step."""

    def __init__(self, rank: int, leave: Callable[[], None],
                 **more_delays: Callable[[float], None]) -> None:
        self.rank = rank
        self.leave = leave
        self.delays = {"sleep": time.sleep, "spin": spin, **more_delays}
        self.fault = Fault()
        self.ends: list[float] = []

    def after_step(self) -> None:
        self.ends.append(time.perf_counter())
        done = len(self.ends)
        if done == STEPS:
            publish(Path(STEP_ENDS.format(rank=self.rank)), self.ends)
            wait_for(GO_ON)
        if done == 1:
            Path(READY.format(rank=self.rank)).touch()
            wait_for(FAULT)
            self.fault = load_fault(Path())
        elif done == STEPS + self.fault.turns * TURN_STEPS:
            publish(Path(LATER_STEP_ENDS.format(rank=self.rank)), self.ends[STEPS:])
            wait_for(LEAVE)
            self.leave()
        elif self.rank in self.fault.ranks and self.fault.delay_s and self.fault.delays(done):
            self.delays[self.fault.kind](self.fault.delay_s)


def delaying_lines(kind: str) -> set[int]:
    """The line that makes the delay, which is the last of `after_step`, and those of `spin`."""
    def lines_of(function: Callable[..., None]) -> range:
        source, first = inspect.getsourcelines(function)
        return range(first, first + len(source))

    return {lines_of(Planter.after_step)[-1], *(lines_of(spin) if kind == "spin" else [])}
