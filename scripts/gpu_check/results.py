"""Reads the results of tests from a program's output, which is in GoogleTest's form."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from gpu_check.processes import Ending
from gpu_check.steps import Suite

#: A test is "stopped" if the deadline came while it ran, and "not run" if it came before.
Status = Literal["passed", "skipped", "failed", "stopped", "not run"]
Figure = dict[str, Any]

#: A line that starts like this goes on with a JSON object, for the file of figures. One that has
#: a "margin" is a race's: that is what was achieved over its target, and "text" says it in words.
FIGURE = "figure: "
#: What is kept of a test's output: this many lines from its start, and as many from its end.
KEPT_LINES = 100

_STARTED = re.compile(r"\[ RUN      \] (\S+)")
_ENDED = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] ")
_STATUSES: dict[str, Status] = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
# The sanitizer's exit status tells of these too, but only if the deadline lets it finish.
_SANITIZER_FINDING = r"^=+ (Invalid|Misaligned|Out-of-range|Error|Race|Warning: Race|Barrier error)"
_CAUSE = re.compile(rf"{_SANITIZER_FINDING}|: Failure$|^error: ")


@dataclass
class Result:
    suite: Suite
    test: str
    status: Status
    seconds: float = 0
    output: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.suite.label + self.test

    @property
    def cause(self) -> str:
        """The likeliest few lines to say why it failed, as one."""
        lines = [line for line in self.output if line]
        first = next((i for i, line in enumerate(lines) if _CAUSE.search(line)), -3)
        return " ".join(" ".join(lines[first:][:4]).split())

    def keep(self, line: str) -> None:
        self.output.append(line)
        if len(self.output) > 2 * KEPT_LINES:
            self.output[KEPT_LINES : KEPT_LINES + 2] = ["..."]


def listed_tests(lines: list[str]) -> list[str]:
    """The full names in the output of --gtest_list_tests."""
    tests, suite = [], ""
    for line in lines:
        if heading := re.fullmatch(r"(\S+\.)(  #.*)?", line):
            suite = heading[1]
        elif suite and (test := re.fullmatch(r"  (\S+)(  #.*)?", line)):
            tests.append(suite + test[1])
    return tests


class Transcript:
    """The results of one process, which ends at its first failure."""

    def __init__(
        self, suite: Suite, tests: list[str], on_figure: Callable[[str, Figure], None]
    ) -> None:
        self._tests, self._on_figure = tests, on_figure
        self._results: list[Result] = []
        #: Holds the lines that belong to no test.
        self._process = Result(suite, f"the process of {tests[0]}", "passed")
        self._current = self._process
        self._started = 0.0
        self._has_failed = False

    def read(self, line: str) -> Result:
        """Takes the next line, and returns the result that it belongs to."""
        current = self._current
        is_in_test = current is not self._process
        if self._has_failed:
            # GoogleTest goes on to list the remaining tests as skipped.
            return current
        if not is_in_test and (started := _STARTED.search(line)):
            self._current = Result(current.suite, started[1], "stopped")
            self._results.append(self._current)
            self._started = time.monotonic()
            return self._current
        if is_in_test and (ended := _ENDED.search(line)) and current.test in line:
            self._has_failed = ended[1] == "FAILED"
            self._end_test(_STATUSES[ended[1]])
        elif figure := _figure_in(line):
            current.figures.append(figure)
            self._on_figure(current.name, figure)
        else:
            current.keep(line)
            if re.search(_SANITIZER_FINDING, line):
                current.status = "failed"
        return current

    def finish(self, ending: Ending) -> tuple[list[Result], list[str]]:
        """The results, and the tests that are left for another process."""
        process = self._process
        if self._current is not process:
            self._current.keep(str(ending))
            self._end_test("stopped" if ending.status is None else "failed")
        elif ending.status is not None and not self._results:
            # Another process would get no further.
            process.keep(f"it ran no test: {ending}")
            process.status = "failed"
            return [process, *(Result(process.suite, test, "not run") for test in self._tests)], []
        elif ending.status and all(result.status != "failed" for result in self._results):
            process.keep(str(ending))
            process.status = "failed"
        started = {result.test for result in self._results}
        results = self._results + [process] * (process.status == "failed")
        return results, [test for test in self._tests if test not in started]

    def _end_test(self, status: Status) -> None:
        if self._current.status != "failed":
            self._current.status = status
        self._current.seconds = time.monotonic() - self._started
        self._current = self._process


def _figure_in(line: str) -> Figure | None:
    if not line.startswith(FIGURE):
        return None
    try:
        figure = json.loads(line.removeprefix(FIGURE))
    except ValueError:
        return None
    return figure if isinstance(figure, dict) else None
