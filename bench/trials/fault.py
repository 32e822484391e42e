"""A planted fault, and the files through which a trial's ranks and their driver talk."""

import dataclasses
import json
from pathlib import Path

STEPS = 48  # Those that dprof sees.
# Then the fault is turned off and on for this many steps at a time, which gives its true cost
# whatever the machine's speed does meanwhile. It is a multiple of every fault's period.
TURN_STEPS = 12
MOST_TURNS = 61
MOST_STEPS = STEPS + MOST_TURNS * TURN_STEPS
RANKS = 4
SIDES = {"sleep": "host", "spin": "host", "kernel": "gpu", "multiprocessors": "gpu"}
REASONS = {"kernel": "more_work", "multiprocessors": "slower_device"}

# In a trial's folder.
READY = "ready-{rank}"  # The rank has started up and done its first step.
FAULT = "fault.json"  # Lets the ranks go on. A control's has no ranks.
STEP_ENDS = "step-ends-{rank}.json"
GO_ON = "go-on"  # Lets the ranks run the turns.
LATER_STEP_ENDS = "later-step-ends-{rank}.json"
LEAVE = "leave"  # Lets the ranks end.
RECORDING = "recording.dprof"
RUN = "run.dprof"  # The recording as it was before the turns.


def publish(path: Path, value: object) -> None:
    """The file appears whole, since its reader waits only for it to exist."""
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(value))
    draft.rename(path)


def is_turned_on(step: int) -> bool:
    return step < STEPS or (step - STEPS) // TURN_STEPS % 2 == 1


@dataclasses.dataclass
class Fault:
    """`multiprocessors` takes a share of the GPU away at launch. The others delay a step."""

    kind: str = "sleep"
    ranks: list[int] = dataclasses.field(default_factory=list)
    share: float = 0.0  # Of a healthy step.
    every: int = 1
    delay_s: float = 0.0
    turns: int = 0

    def delays(self, step: int) -> bool:
        return is_turned_on(step) and step % self.every == 0

    def save(self, folder: Path) -> None:
        publish(folder / FAULT, dataclasses.asdict(self))


def load_fault(folder: Path) -> Fault:
    return Fault(**json.loads((folder / FAULT).read_text()))


def step_times_s(folder: Path, name: str = STEP_ENDS) -> list[float]:
    """By the ranks' own clock, from one step's last end to the next's. The first has no start."""
    ranks = [json.loads((folder / name.format(rank=rank)).read_text()) for rank in range(RANKS)]
    ends = [max(step) for step in zip(*ranks)]
    return [float("nan"), *(end - start for start, end in zip(ends, ends[1:]))]
