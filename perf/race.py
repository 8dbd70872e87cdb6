"""Times runtimes against each other: each in its own process, taking turns."""

import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

Run = Callable[[], NDArray[Any]]
RUNS_PER_TURN = 5


def _serve(prepare: Callable[[], Run], pipe: Connection) -> None:
    run = prepare()
    pipe.send(run())
    while pipe.recv():
        run()  # The other runtime has had the caches.
        times = []
        for _ in range(RUNS_PER_TURN):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        pipe.send(statistics.median(times))


class _Runner:
    """Is stopped between its turns, so that its spinning threads take nothing from the others."""

    def __init__(self, prepare: Callable[[], Run]) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.pipe, other_end = spawn.Pipe()
        self.process = spawn.Process(target=_serve, args=(prepare, other_end))
        self.process.start()
        other_end.close()
        self.output: NDArray[Any] = self.pipe.recv()
        self._signal(signal.SIGSTOP)

    def _signal(self, number: int) -> None:
        assert self.process.pid is not None
        os.kill(self.process.pid, number)

    def turn(self) -> float:
        self._signal(signal.SIGCONT)
        self.pipe.send(True)
        seconds: float = self.pipe.recv()
        self._signal(signal.SIGSTOP)
        return seconds


def _time_first_result(prepare: Callable[[], Run]) -> float:
    start = time.perf_counter()
    run = prepare()
    run()
    return time.perf_counter() - start


def _report(turns: list[dict[str, float]]) -> None:
    first, *others = turns[0]
    for name in turns[0]:
        print(f"{name:14} {1e3 * statistics.median(turn[name] for turn in turns):7.1f} ms")
    for name in others:
        low, middle, high = np.percentile(
            [turn[first] / turn[name] for turn in turns], [25, 50, 75]
        )
        quartiles = f"quartiles {low:.3f} to {high:.3f}"
        print(f"{first} / {name}: {middle:.3f} ({quartiles}, {len(turns)} rounds)")


def race(entrants: Mapping[str, Callable[[], Run]], rounds: int) -> None:
    """Prints each entrant's time, and the first one's time over each other's.

    An entrant is a function that sets a runtime up and returns the function to time.
    """
    runners: dict[str, _Runner] = {}
    try:
        for name, prepare in entrants.items():
            runners[name] = _Runner(prepare)
        first, *others = runners
        for name in others:
            expected = runners[name].output
            error = np.linalg.norm(runners[first].output - expected) / np.linalg.norm(expected)
            if not error < 1e-4:
                raise SystemExit(f"{first} and {name} differ by a relative L2 error of {error:.2g}")
        turns = [{name: runner.turn() for name, runner in runners.items()} for _ in range(rounds)]
    finally:
        for runner in runners.values():
            runner.process.kill()
    _report(turns)


def race_to_first_result(entrants: Mapping[str, Callable[[], Run]], rounds: int) -> None:
    """As `race`, for the time to set up and run once, in a new process each time."""

    def turn(prepare: Callable[[], Run]) -> float:
        with multiprocessing.get_context("spawn").Pool(1) as process:
            return process.apply(_time_first_result, (prepare,))

    _report([{name: turn(prepare) for name, prepare in entrants.items()} for _ in range(rounds)])
