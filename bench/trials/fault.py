"""A planted fault, and the files through which a trial's ranks and their driver talk."""

import dataclasses
import json
from pathlib import Path

STEPS = 28  # Those that dprof sees. As many follow with the fault removed.
RANKS = 4
SIDES = {"sleep": "host", "spin": "host", "kernel": "gpu", "multiprocessors": "gpu"}
REASONS = {"kernel": "more_work", "multiprocessors": "slower_device"}

# In a trial's folder.
READY = "ready-{rank}"  # The rank has started up and done its first step.
FAULT = "fault.json"  # Lets the ranks go on. A control's has no ranks.
STEP_ENDS = "step-ends-{rank}.json"
GO_ON = "go-on"  # Lets the ranks run the steps without the fault.
LATER_STEP_ENDS = "later-step-ends-{rank}.json"
LEAVE = "leave"  # Lets the ranks end.
RECORDING = "recording.dprof"
RUN = "run.dprof"  # The recording as it was before the fault was removed.


def publish(path: Path, value: object) -> None:
    """The file appears whole, since its reader waits only for it to exist."""
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(value))
    draft.rename(path)


@dataclasses.dataclass
class Fault:
    """`multiprocessors` takes a share of the GPU away at launch. The others delay a step."""

    kind: str = "sleep"
    ranks: list[int] = dataclasses.field(default_factory=list)
    share: float = 0.0  # Of a healthy step.
    every: int = 1
    delay_s: float = 0.0

    def save(self, folder: Path) -> None:
        publish(folder / FAULT, dataclasses.asdict(self))


def load_fault(folder: Path) -> Fault:
    return Fault(**json.loads((folder / FAULT).read_text()))


def step_times_s(folder: Path, name: str = STEP_ENDS) -> list[float]:
    """By the ranks' own clock, from one step's last end to the next's. The first has no start."""
    ranks = [json.loads((folder / name.format(rank=rank)).read_text()) for rank in range(RANKS)]
    ends = [max(step) for step in zip(*ranks)]
    return [float("nan"), *(end - start for start, end in zip(ends, ends[1:]))]
