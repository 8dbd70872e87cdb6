"""Compares the Google Benchmark suites of two builds, and fails if the new one is slower.

Each benchmark runs in new processes that take turns, so that both builds meet the same state of the
machine, and no one placement of memory decides. A first few rounds clear most benchmarks. A change
counts only if later rounds, on their own, show it beyond their noise.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

SCREENING_ROUNDS = 3
CONFIRMING_ROUNDS = 21
#: Of 21 sorted ratios, the median lies between the 3rd and the 19th but for 2 times in 10,000.
OUTLIERS = 2
#: Moving code around changes times by a few percent.
LEAST_CHANGE = 1.05

#: The seconds of one iteration: in the old build for False, and in the new one for True.
Timer = Callable[[bool], float]


@dataclass(frozen=True)
class Change:
    """The new time over the old: the median, and its confidence interval."""

    low: float
    ratio: float
    high: float


def _ratios(timer: Timer, rounds: int) -> list[float]:
    ratios = []
    for turn in range(rounds):
        seconds = {is_new: timer(is_new) for is_new in (turn % 2 == 0, turn % 2 == 1)}
        ratios.append(seconds[True] / seconds[False])
    return sorted(ratios)


def _is_large(ratio: float) -> bool:
    return max(ratio, 1 / ratio) > LEAST_CHANGE


def measure(timer: Timer) -> Change | None:
    """None if there is no change beyond the noise."""
    if not _is_large(float(np.median(_ratios(timer, SCREENING_ROUNDS)))):
        return None
    ratios = _ratios(timer, CONFIRMING_ROUNDS)
    change = Change(ratios[OUTLIERS], float(np.median(ratios)), ratios[-1 - OUTLIERS])
    return change if _is_large(change.ratio) and not change.low <= 1 <= change.high else None


def _names(program: str, pattern: str) -> list[str]:
    command = [program, "--benchmark_list_tests", f"--benchmark_filter={pattern}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def _seconds(program: str, name: str) -> float:
    flags = [f"--benchmark_filter=^{re.escape(name)}$", "--benchmark_min_time=0.02s"]
    done = subprocess.run(
        [program, *flags, "--benchmark_format=json"], capture_output=True, check=True
    )
    (entry,) = json.loads(done.stdout)["benchmarks"]
    if entry.get("error_occurred"):
        raise RuntimeError(entry["error_message"])
    return (
        float(entry["real_time"]) * {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}[entry["time_unit"]]
    )


def compare(programs: Sequence[str], pattern: str) -> bool:
    """Prints the changes, and tells whether all is well."""
    old, new = (_names(program, pattern) for program in programs)
    shared = [name for name in new if name in old]
    if not shared:
        raise SystemExit(f"the two builds share no benchmark that matches {pattern!r}")
    regressions = 0
    for name in shared:
        try:
            change = measure(lambda is_new, name=name: _seconds(programs[is_new], name))  # type: ignore[misc]
        except (RuntimeError, subprocess.CalledProcessError) as error:
            print(f"FAILED  {name}: {error}", flush=True)
            regressions += 1
            continue
        if change:
            regressions += change.ratio > 1
            interval = f"{change.ratio:.2f} times the time ({change.low:.2f} to {change.high:.2f})"
            print(f"{'SLOWER' if change.ratio > 1 else 'faster'}  {name}: {interval}", flush=True)
    print(
        f"{len(shared)} compared, {regressions} regressed, {len({*old} ^ {*new})} in only one build"
    )
    return regressions == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs=2, metavar="PROGRAM", help="the old one, then the new")
    parser.add_argument("--benchmark_filter", default=".", metavar="PATTERN")
    given = parser.parse_args()
    sys.exit(0 if compare(given.programs, given.benchmark_filter) else 1)
