"""A step's verdict and its few lines of the summary."""

import heapq
import textwrap
from collections import Counter

from gpu_check.runner import Outcome, Shard
from gpu_check.steps import CORES

_MOST_FAILURES = 5
_MOST_STOPPED = 2
_MOST_FIGURES = 12
_MOST_QUOTED_LINES = 14
_COLUMNS = 200
#: What a process is assumed to spend on starting the driver, which the emulation does not pay.
_START_SECONDS = 3


def _stage_seconds(shards: list[Shard]) -> float:
    """Gives each shard in turn to the core that is free first, as the runner does."""
    cores = [0.0] * CORES
    for shard in shards:
        # No shard is that large in a whole run, so a part of a weight makes its copies longer.
        copies = max(1, min(round(shard.weight), shard.suite.shards or round(shard.weight)))
        for _ in range(copies):
            seconds = _START_SECONDS + shard.cpu_seconds * shard.weight / copies
            heapq.heapreplace(cores, cores[0] + seconds)
    return max(cores)


def estimated_seconds(outcome: Outcome) -> float:
    """From a rehearsal, how long all of the step's tests would take on `CORES` cores and a GPU."""
    # Races have the GPU to themselves, one after the other, and say for how long.
    alone = sum(
        figure.get("timing_seconds", 0) * shard.weight
        for shards in outcome.stages
        for shard in shards
        for result in shard.results
        for figure in result.figures
    )
    return sum(map(_stage_seconds, outcome.stages)) + float(alone)


def verdict(outcome: Outcome, is_rehearsal: bool) -> str:
    statuses = {result.status for result in outcome.results}
    if "failed" in statuses:
        return "FAILED"
    is_open_ended = outcome.step.is_open_ended
    if statuses & {"stopped", "not run"} and not (is_open_ended and "passed" in statuses):
        return "OUT OF TIME"
    if is_rehearsal and not is_open_ended and estimated_seconds(outcome) > outcome.step.seconds:
        return "OVER BUDGET"
    return "ok"


def _answers(outcome: Outcome) -> list[str]:
    results = sorted(outcome.results, key=lambda result: result.name)
    quoted = [each for each in results if each.suite.is_quoted and each.status != "not run"]
    return [
        line
        for each in quoted
        for line in [each.name, *(f"  {x}" for x in each.output[:_MOST_QUOTED_LINES] if x)]
    ]


def _races(outcome: Outcome, is_rehearsal: bool) -> list[str]:
    figures = [each for result in outcome.results for each in result.figures if "margin" in each]
    if not figures:
        return []
    if is_rehearsal:
        return [f"{len(figures)} races ran. Their times mean nothing without a GPU"]
    figures.sort(key=lambda figure: figure["margin"])
    met = sum(figure["margin"] >= 1 for figure in figures)
    return [f"{met} of {len(figures)} targets met. From the worst:"] + [
        f"{'met' if figure['margin'] >= 1 else 'missed':6} {figure['text']}"
        for figure in figures[:_MOST_FIGURES]
    ]


def _trouble(outcome: Outcome) -> list[str]:
    failed = [each for each in outcome.results if each.status == "failed"]
    lines = [f"failed: {each.name}: {each.cause}" for each in failed[:_MOST_FAILURES]]
    if len(failed) > _MOST_FAILURES:
        lines.append(f"and {len(failed) - _MOST_FAILURES} more, which failures.log has")
    # The one that ran longest is the likeliest to hang.
    stopped = [each for each in outcome.results if each.status == "stopped"]
    stopped.sort(key=lambda result: -result.seconds)
    return lines + [f"stopped after {x.seconds:.0f} s: {x.name}" for x in stopped[:_MOST_STOPPED]]


def _budget(outcome: Outcome) -> list[str]:
    step, seconds = outcome.step, estimated_seconds(outcome)
    shards = [shard for shards in outcome.stages for shard in shards]
    line = (
        f"{sum(shard.cpu_seconds for shard in shards):.0f} s of CPU here; "
        f"all tests on {CORES} cores would take about {seconds:.0f} s of the step's {step.seconds}"
    )
    if step.is_open_ended and seconds > step.seconds:
        line += f", so {step.seconds / seconds:.0%} of them would run"
    return [line] + [f"only in part: {step.stand_in}"] * bool(step.stand_in)


def lines_of(outcome: Outcome, is_rehearsal: bool) -> list[str]:
    counts = Counter(result.status for result in outcome.results)
    tally = ", ".join(f"{count} {status}" for status, count in counts.most_common()) or "no tests"
    head = f"{outcome.step.name:10} {verdict(outcome, is_rehearsal):11} {outcome.seconds:4.0f} s"
    details = _answers(outcome) + _races(outcome, is_rehearsal) + _trouble(outcome)
    if is_rehearsal:
        details += _budget(outcome)
    return [f"{head}  {tally}", *(textwrap.indent(line[:_COLUMNS], "    ") for line in details)]
