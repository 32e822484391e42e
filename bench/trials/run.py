#!/usr/bin/env python3
"""How often blame is right on real jobs with faults planted at random, and how near the gain is.

GPU trials are the framework matrix's jobs under MPS, and the others are MPI jobs on the CPU (see
mpi_rank.py). Each has a healthy control. The true gain is measured by turning the fault off and on
in the running job, since two starts of one job differ by a few percent; a GPU's share cannot be
given back, so that is held against the control. The analysis is tuned on trials with even numbers
only, so the odd ones give the figures.
"""

import argparse
import dataclasses
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from fault import (LATER_STEP_ENDS, REASONS, RUN, SIDES, STEPS, Fault, is_turned_on, load_fault,
                   step_times_s)
from planter import delaying_lines
from record import RECORDERS, lacking

TRIALS = {"gpu": 45, "timed": 200, "arithmetic": 200}
HALVES = ["tuning", "held-out"]
# The second step holds the job's wait for its turn, and compiled jobs take two more to settle.
WARM_UP = 4


@dataclasses.dataclass
class Truth:
    step_s: float
    gain_s: float
    standard_error_s: float

    def is_measurable(self) -> bool:
        """Two starts of one job differ by a percent or two, whatever the noise within each."""
        return self.gain_s > max(3 * self.standard_error_s, 0.02 * self.step_s)


@dataclasses.dataclass
class Outcome:
    slowed: bool
    right: bool
    gain_error: float | None
    side: str
    is_explained: bool
    control_blamed: bool
    control_blamed_falsely: bool
    summary: str


def report_of(build: Path, run: Path) -> Any:
    return json.loads(subprocess.run(
        [build / "bin" / "dprof", "report", "--format", "json", run / RUN],
        check=True, capture_output=True).stdout)


def stragglers_in(result: Any) -> list[Any]:
    return [each for each in result["findings"] if each["kind"] == "straggler"]


def mean_step_s(steps: dict[int, float], every: int) -> float:
    """Without hiccups: the longest and shortest sixth at each place of the cycle are left out."""
    means = []
    for place in range(every):
        lengths = sorted(length for step, length in steps.items() if step % every == place)
        cut = len(lengths) // 6
        means.append(statistics.mean(lengths[cut:len(lengths) - cut]))
    return statistics.mean(means)


def measure_truth(trial: Path, fault: Fault) -> Truth:
    if fault.turns:
        steps = list(enumerate(step_times_s(trial / "faulty", LATER_STEP_ENDS), STEPS))[WARM_UP:]
        healthy = {step: length for step, length in steps if not is_turned_on(step)}
        faulty = {step: length for step, length in steps if is_turned_on(step)}
    else:
        healthy, faulty = (dict(enumerate(step_times_s(trial / name)[WARM_UP:]))
                           for name in ("control", "faulty"))
    step_s = mean_step_s(healthy, fault.every)
    return Truth(step_s, mean_step_s(faulty, fault.every) - step_s,
                 statistics.stdev(healthy.values()) * (1 / len(healthy) + 1 / len(faulty)) ** 0.5)


def step_gain_s(straggler: Any) -> float:
    """A run in which no iterations were found has only a gain for the whole of it."""
    return float(straggler["step_gain_ns"] or straggler["gain_ns"] / STEPS) / 1e9


def share_delayed(fault: Fault, first_step: int) -> float:
    steps = range(first_step, STEPS)
    return len([step for step in steps if step % fault.every == 0]) / len(steps)


def is_borne_out(straggler: Any, steps: list[float]) -> bool:
    """Whether the steps that it names, or the next ones, took at least half of its gain longer.

    A shared host can slow a core for most of a run, so that the median step is a slow one.
    """
    is_mostly_late = 2 * len(straggler["iterations"]) > STEPS
    usual = statistics.quantiles(steps[WARM_UP:], n=10)[0 if is_mostly_late else 4]
    named = {step + lag for step in straggler["iterations"] for lag in (0, 1)}
    excess = sum(steps[step] - usual for step in named if 2 <= step < STEPS)
    return bool(excess >= step_gain_s(straggler) * (STEPS - WARM_UP) / 2)


def is_explained(straggler: Any, fault: Fault) -> bool:
    """A host's finding must name a line that the planter delays at, and a GPU's the reason."""
    if SIDES[fault.kind] == "gpu":
        return bool(straggler["reason"] == REASONS[fault.kind])
    where = straggler["where"] or {}
    return (Path(where.get("file") or "").name == "planter.py"
            and where["line"] in delaying_lines(fault.kind))


def judge(build: Path, trial: Path) -> Outcome:
    fault = load_fault(trial / "faulty")
    control = step_times_s(trial / "control")
    truth = measure_truth(trial, fault)
    slowed = truth.is_measurable()
    result = report_of(build, trial / "faulty")
    # dprof's gain is a mean over the steps after its own warm-up, which can be delayed more or less
    # often than those that are timed here.
    warm_up = max(2, sum(each["class"] == "warmup" for each in result["iterations"]))
    gain_s = truth.gain_s * share_delayed(fault, warm_up) * fault.every

    found = stragglers_in(result)
    blamed = {(rank, each["cause"]) for each in found for rank in each["ranks"]}
    right = blamed == {(rank, SIDES[fault.kind]) for rank in fault.ranks}
    predicted_s = sum(map(step_gain_s, found))
    in_control = stragglers_in(report_of(build, trial / "control"))
    return Outcome(
        slowed, right, abs(predicted_s / gain_s - 1) if slowed and right else None,
        SIDES[fault.kind], right and all(is_explained(each, fault) for each in found),
        bool(in_control), not all(is_borne_out(each, control) for each in in_control),
        f"{trial.name}: {fault.kind} of {fault.share:.0%} on {fault.ranks} every {fault.every}; "
        f"step {1e3 * truth.step_s:.1f} ms, gain {1e3 * gain_s:.2f} "
        f"± {1e3 * truth.standard_error_s:.2f}, predicted "
        f"{1e3 * predicted_s:.2f} for {sorted(blamed)} {[each['reason'] for each in found]}; "
        f"control "
        f"{[(each['ranks'], each['cause']) for each in in_control]}")


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def print_figures(title: str, outcomes: list[Outcome], verbose: bool) -> None:
    slowed = [each for each in outcomes if each.slowed]
    right = sum(each.right for each in slowed)
    errors = [each.gain_error for each in slowed if each.gain_error is not None]
    error = statistics.median(errors) if errors else float("nan")
    falsely = sum(each.control_blamed_falsely for each in outcomes)
    print(f"{title}: {len(slowed)} of {len(outcomes)} faults measurably slowed their job\n"
          f"  right ranks and side: {right} of {len(slowed)}; target 95%: "
          f"{verdict(right >= 0.95 * len(slowed))}\n"
          f"  median error of the gain: {error:.1%}; target 5%: {verdict(error < 0.05)}\n"
          f"  controls with a straggler: {sum(each.control_blamed for each in outcomes)}, of which "
          f"{falsely} not borne out; target 1 in 20: {verdict(20 * falsely <= len(outcomes))}")
    for side, answer in [("host", "the planted line"), ("gpu", "the right reason")]:
        if faults := [each for each in slowed if each.side == side]:
            explained = sum(each.is_explained for each in faults)
            print(f"  {side} faults with {answer}: {explained} of {len(faults)}; target 90%: "
                  f"{verdict(explained >= 0.9 * len(faults))}")
    for each in outcomes if verbose else []:
        mark = ("unslowed" if not each.slowed else "WRONG" if not each.right
                else "right" if each.is_explained else "no cause")
        print(f"  {mark:8} {each.summary}{' FALSELY' if each.control_blamed_falsely else ''}")


def half_of(number: int) -> str:
    return HALVES[number % 2]


def run_trials(arguments: argparse.Namespace, folder: Path, suite: str) -> None:
    build = arguments.build.resolve()
    if not any(folder.glob(f"{suite}-*")):
        record, *needs = RECORDERS[suite]
        if missing := lacking(*needs):
            print(f"{suite} trials: not run, for want of {missing}")
            return
        record(build, folder, [number for number in range(6 if arguments.quick else TRIALS[suite])
                               if arguments.half in (None, half_of(number))])
    trials = sorted(folder.glob(f"{suite}-*"))
    for half in HALVES:
        if arguments.half in (None, half):
            print_figures(f"{suite} trials, {half} half", [
                judge(build, trial) for trial in trials
                if half_of(int(trial.name.split("-")[1])) == half], arguments.verbose)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="give a line for each trial")
    parser.add_argument("--only", choices=list(TRIALS))
    parser.add_argument("--half", choices=HALVES)
    parser.add_argument("--folder", type=Path,
                        help="keep the recordings here, or judge those that it already holds")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for suite in [arguments.only] if arguments.only else TRIALS:
            run_trials(arguments, (arguments.folder or Path(scratch)).resolve(), suite)


if __name__ == "__main__":
    main()
