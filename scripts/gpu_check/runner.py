"""Runs a step: lists its tests, deals them out in shards, and keeps every core busy with those."""

import itertools
import math
import random
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from gpu_check import processes
from gpu_check.installation import Installation
from gpu_check.logs import Logs
from gpu_check.results import KEPT_LINES, Result, Status, Transcript, listed_tests
from gpu_check.steps import Step, Suite


@dataclass
class Shard:
    suite: Suite
    tests: list[str]
    #: How many such shards the whole suite has for this one, which is 1 unless tests are left out.
    weight: float
    results: list[Result] = field(default_factory=list)
    cpu_seconds: float = 0


@dataclass
class Outcome:
    step: Step
    stages: list[list[Shard]]
    seconds: float

    @property
    def results(self) -> list[Result]:
        return [each for shards in self.stages for shard in shards for each in shard.results]


@dataclass(frozen=True)
class Selection:
    #: Only the tests in whose name this expression is found.
    pattern: str = ""
    #: Only one in so many of those.
    sample: int = 1


class Runner:
    def __init__(self, installation: Installation, logs: Logs, jobs: int) -> None:
        self._installation, self._logs, self._jobs = installation, logs, jobs
        self._process_numbers = itertools.count(1)

    def run(self, step: Step, selection: Selection, deadline: float) -> Outcome:
        started, stages = time.monotonic(), []
        with ThreadPoolExecutor(self._jobs) as pool:
            for suites in step.stages:
                dealt = pool.map(lambda suite: self._deal(step, suite, selection, deadline), suites)
                # The suites take turns, so that each gets its part of a step that runs out of time.
                shards = [each for row in itertools.zip_longest(*dealt) for each in row if each]
                list(pool.map(lambda shard: self._run_shard(step, shard, deadline), shards))
                stages.append(shards)
        return Outcome(step, stages, time.monotonic() - started)

    def _deal(self, step: Step, suite: Suite, selection: Selection, deadline: float) -> list[Shard]:
        lines: list[str] = []
        ending = processes.run(
            [*self._installation.command(suite), "--gtest_list_tests"],
            self._installation.environment(suite) | {"GTEST_FILTER": suite.filter},
            deadline,
            lines.append,
        )
        tests = listed_tests(lines)
        if ending.status != 0 or not tests:
            lines.append(f"it listed {len(tests)} tests for '{suite.filter}': {ending}")
            status: Status = "stopped" if ending.status is None else "failed"
            shard = Shard(suite, [], 1)
            self._add(
                step, shard, [Result(suite, f"the list of {suite.program}", status, 0, lines)]
            )
            return [shard]
        if self._installation.is_rehearsal:
            tests = [test for test in tests if "DISABLED_" not in test]
        # Shuffling makes the shards even, and any part of the tests a fair sample.
        random.Random(0).shuffle(tests)
        taken = [test for test in tests if re.search(selection.pattern, suite.label + test)]
        taken = taken[:: selection.sample]
        if not taken:
            return []
        weight = len(tests) / len(taken)
        count = min(len(taken), math.ceil((suite.shards or len(tests)) / weight))
        return [Shard(suite, taken[i::count], weight) for i in range(count)]

    def _run_shard(self, step: Step, shard: Shard, deadline: float) -> None:
        left = shard.tests
        while left and not processes.has_passed(deadline):
            left = self._run_process(step, shard, left, deadline)
        self._add(step, shard, [Result(shard.suite, test, "not run") for test in left])

    def _run_process(
        self, step: Step, shard: Shard, tests: list[str], deadline: float
    ) -> list[str]:
        """Returns the tests that the process did not reach."""
        suite, installation = shard.suite, self._installation
        transcript = Transcript(suite, tests, partial(self._logs.add_figure, step.name))
        tag = f"{step.name}/{next(self._process_numbers)}"

        def on_line(line: str) -> None:
            result = transcript.read(line)
            # A test that floods its output must not use up the room of the others.
            if len(result.output) < 2 * KEPT_LINES:
                self._logs.output.write(f"{tag} {line}")

        settings = {
            "GTEST_FILTER": ":".join(tests),
            "OPWEAVE_CHECK_DEADLINE": str(time.time() + deadline - time.monotonic()),
        }
        command = installation.sanitizer(suite) + installation.command(suite)
        ending = processes.run(
            command, installation.environment(suite) | settings, deadline, on_line
        )
        self._logs.output.write(f"{tag} {ending}")
        results, left = transcript.finish(ending)
        shard.cpu_seconds += ending.cpu_seconds
        self._add(step, shard, results)
        return left

    def _add(self, step: Step, shard: Shard, results: Sequence[Result]) -> None:
        shard.results += results
        for result in results:
            self._logs.add_result(step.name, result)
