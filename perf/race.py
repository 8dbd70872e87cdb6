"""Times runtimes against each other: each in its own process, taking turns."""

import json
import multiprocessing
import os
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Every race loads this module before ONNX Runtime, and the entrants' processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

THREADS = 2
SECONDS_PER_TURN = 0.15

Run = Callable[[], NDArray[Any]]
#: Imports a runtime and makes its inputs, and gives the function that sets it up. What that one
#: gives is then timed.
Entrant = Callable[[], Callable[[], Run]]


@dataclass
class Record:
    """One entrant's figures, in seconds and bytes."""

    turns: list[float] = field(default_factory=list)
    first_results: list[float] = field(default_factory=list)
    peak_memory: int = 0
    #: The relative L2 distance of its output from the expected one.
    error: float = 0

    @property
    def time(self) -> float:
        return statistics.median(self.turns)


@dataclass
class Results:
    records: dict[str, Record]
    #: The machine's f32 operations a second, for each round.
    peaks: list[float]

    def speed_over(self, ours: str, *others: str) -> tuple[float, ...]:
        """The quartiles of the per-round ratios to whichever of the others is fastest."""
        best = min((self.records[name] for name in others), key=lambda record: record.time)
        ratios = np.divide(best.turns, self.records[ours].turns)
        return tuple(np.percentile(ratios, [25, 50, 75]))

    def ratio(self, ours: str, *others: str) -> str:
        low, middle, high = self.speed_over(ours, *others)
        return f"{middle:.2f} ({low:.2f} to {high:.2f})"

    def table(self, flops: float = 0) -> str:
        first = next(iter(self.records))
        lines = [f"{'':22}       ms  of peak    MiB  first, s    error   {first}'s speed over it"]
        for name, record in self.records.items():
            share = np.median(flops / np.multiply(record.turns, self.peaks))
            cells = [
                f"{name:22}{1e3 * record.time:9.2f}",
                f"{share:9.0%}" if flops else " " * 9,
                f"{record.peak_memory / 2**20:7.0f}",
                f"{statistics.median(record.first_results):10.2f}",
                f"{record.error:9.2g}",
                f"   {self.ratio(first, name)}" if name != first else "",
            ]
            lines.append("".join(cells))
        return "\n".join([*lines, f"peak: {statistics.median(self.peaks) / 1e9:.0f} GFLOP/s"])


def _timed(run: Run) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _serve(entrant: Entrant, pipe: Connection) -> None:
    prepare = entrant()
    start = time.perf_counter()
    run = prepare()
    output = np.array(run())
    pipe.send((output, time.perf_counter() - start))
    while pipe.recv():
        run()  # The other runtimes have had the caches.
        times = [_timed(run)]
        while sum(times) < SECONDS_PER_TURN:
            times.append(_timed(run))
        pipe.send(statistics.median(times))


class Worker:
    """A process that answers questions.

    It is stopped between them, so that its spinning threads take nothing from the others.
    """

    def __init__(self, serve: Callable[[Any, Connection], None], entrant: Any) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._pipe, other_end = spawn.Pipe()
        self.process = spawn.Process(target=serve, args=(entrant, other_end))
        self.process.start()
        other_end.close()
        self.greeting = self._answer()

    def _signal(self, number: int) -> None:
        assert self.process.pid is not None
        os.kill(self.process.pid, number)

    def _answer(self) -> Any:
        answer = self._pipe.recv()
        self._signal(signal.SIGSTOP)
        return answer

    def ask(self, question: Any) -> Any:
        self._signal(signal.SIGCONT)
        self._pipe.send(question)
        return self._answer()

    def memory(self, field: str = "VmHWM") -> int:
        """In bytes. By default it is the peak of the resident memory."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


class _Runner(Worker):
    def __init__(self, entrant: Entrant, record: Record) -> None:
        super().__init__(_serve, entrant)
        self.record = record
        self.output, seconds = self.greeting
        record.first_results.append(seconds)

    def turn(self) -> None:
        self.record.turns.append(self.ask(True))
        self.record.peak_memory = self.memory()


def measured(benchmark: str, counter: str) -> float:
    """A counter of one of perf/peak.cpp's benchmarks, on the race's threads."""
    flags = [f"--benchmark_filter=^{benchmark}.*threads:{THREADS}", "--benchmark_min_time=0.05s"]
    command = ["opweave_benchmarks", *flags, "--benchmark_format=json"]
    (entry,) = json.loads(subprocess.check_output(command))["benchmarks"]
    return float(entry[counter])


def race(
    entrants: Mapping[str, Entrant],
    rounds: int,
    starts: int = 1,
    tolerance: float = 1e-4,
    expected: NDArray[Any] | None = None,
) -> Results:
    """Starts each entrant `starts` times, and holds its output to the first entrant's.

    With `expected`, only the first is held, to that. The errors of the others are just reported.
    """
    records = {name: Record() for name in entrants}
    runners: dict[str, _Runner] = {}
    try:
        for name in list(entrants) * starts:
            if name in runners:
                runners[name].process.kill()
            runners[name] = _Runner(entrants[name], records[name])
        first = next(iter(runners))
        right = (runners[first].output if expected is None else expected).ravel()
        for name, runner in runners.items():
            error = float(np.linalg.norm(runner.output.ravel() - right) / np.linalg.norm(right))
            records[name].error = error
            if not error < tolerance and (expected is None or name == first):
                raise SystemExit(f"{name}'s output has a relative L2 error of {error:.2g}")
        peaks = []
        for _ in range(rounds):
            peaks.append(1e9 * measured("peak/f32", "GFLOP"))
            for runner in runners.values():
                runner.turn()
    finally:
        for runner in runners.values():
            runner.process.kill()
    return Results(records, peaks)
