"""Chooses the steps whose operators are recorded: the first few, and then ever more rarely.

Steps repeat, so the wrapper gives the launches of the others the same origins. A step has ended
here when something runs that it has run before: a model, a CUDA graph or a backward pass.
"""

from __future__ import annotations

WINDOW_STEPS = 3
FIRST_GAP_STEPS = 256
LONGEST_GAP_STEPS = 16384
# The first update also makes the optimizer's state, so a window waits for a second. Gradients may
# be accumulated over many passes, but it waits no longer than this.
UPDATES_IN_WINDOW = 2
MOST_STEPS_IN_WINDOW = 64


class Schedule:
    def __init__(self) -> None:
        self.seen: set[int] = set()
        self.steps = 0  # Since the latest window opened.
        self.gap = FIRST_GAP_STEPS
        self.trains = False
        self.has_gradients = False
        self.updates = 0

    def begins_step(self, runner: int) -> bool:
        """Notes what is about to run. Models that are made anew for each step count as well."""
        begins = not self.seen or runner in self.seen or len(self.seen) >= FIRST_GAP_STEPS
        if begins:
            self.steps += bool(self.seen)
            self.seen = set()
            if self.steps >= self.gap:
                self.steps = 0
                self.gap = min(4 * self.gap, LONGEST_GAP_STEPS)
                self.updates = 0
        self.seen.add(runner)
        return begins

    def note_backward(self) -> None:
        self.trains = self.has_gradients = True

    def note_optimizer(self) -> None:
        self.updates += self.has_gradients
        self.has_gradients = False

    def is_in_window(self) -> bool:
        awaits_update = self.trains and self.updates < UPDATES_IN_WINDOW
        return self.steps < (MOST_STEPS_IN_WINDOW if awaits_update else WINDOW_STEPS)
