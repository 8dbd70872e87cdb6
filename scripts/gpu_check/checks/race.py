"""What the races of operators and of models share: taking turns on the GPU, and the clock.

Compiling takes far longer than timing, so each race has a process and all prepare side by side.
They hold a shared lock while they do. Timing takes that lock exclusively, so it starts when no
process is preparing any more, and then has the GPU and the cores to itself.
"""

import faulthandler
import fcntl
import math
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import torch

from gpu_check.checks.program import IS_REHEARSAL, SCRATCH

#: Level allows for the noise between two runs of one kernel.
LEVEL = 1.02
#: The times that each entrant is timed.
TURNS = 7
#: When the runner stops this process, as `time.time` counts.
DEADLINE = float(os.environ.get("OPWEAVE_CHECK_DEADLINE", time.time() + 3600))
#: The time between giving Inductor up and giving the whole race up.
_GRACE_SECONDS = 10
#: About two milliseconds of a GPU's clock.
_HEAD_START_CYCLES = 4_000_000

Run = Callable[[], Any]


class _TooLate(BaseException):
    """It is no Exception, so that PyTorch's compiler does not catch it."""


@contextmanager
def _holding(kind: int) -> Iterator[None]:
    with (SCRATCH / "opweave-race.lock").open("w") as file:
        fcntl.flock(file, kind)
        yield
        torch.cuda.synchronize()
        # The other races need the memory.
        torch.cuda.empty_cache()


@contextmanager
def preparing(end: float) -> Iterator[None]:
    """A process that is still preparing shortly after `end` is ended, or none would be timed."""
    with _holding(fcntl.LOCK_SH):
        faulthandler.dump_traceback_later(max(end - time.time(), 0) + _GRACE_SECONDS, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()


@contextmanager
def alone() -> Iterator[None]:
    with _holding(fcntl.LOCK_EX):
        yield


def _give_up(*_: object) -> NoReturn:
    raise _TooLate


def inductor_compiles(first_run: Run, end: float) -> bool:
    """Whether Inductor's first run succeeds before `end`. If not, the race goes on without it."""
    signal.signal(signal.SIGALRM, _give_up)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(end - time.time(), 1e-3))
        # Only the main thread can be interrupted, so the backward graph is compiled in it too.
        with torch.autograd.set_multithreading_enabled(False):
            first_run()
    except _TooLate:
        print("Inductor ran out of time")
        return False
    except Exception as error:
        print(f"Inductor failed: {error}")
        return False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return True


def relative_error(results: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> float:
    """In the L2 norm, over all the tensors together."""
    pairs = [(a.detach(), b.detach()) for a, b in zip(results, expected, strict=True)]
    errors = [float((a.float() - b.float()).norm()) for a, b in pairs]
    error, magnitude = math.hypot(*errors), math.hypot(*(float(b.float().norm()) for _, b in pairs))
    return error / magnitude if magnitude else error


def _seconds(run: Run, repeats: int, hides_the_host: bool) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The first run is not timed. It warms the caches and keeps the GPU busy meanwhile.
    run()
    if hides_the_host:
        torch.cuda._sleep(_HEAD_START_CYCLES)
    start.record()
    for _ in range(repeats):
        run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / repeats


def median_seconds(
    runs: Mapping[str, Run], turn_seconds: float, hides_the_host: bool = False
) -> dict[str, float]:
    """Times the runs in turns of about `turn_seconds` each, by events in the default stream.

    With `hides_the_host`, the GPU idles while the host queues a turn, so launching costs nothing.
    """
    once = {name: _seconds(run, 1, hides_the_host) for name, run in runs.items()}
    # More launches than this would not be queued within the head start.
    most = 20 if hides_the_host else 200
    repeats = {name: max(1, min(most, round(turn_seconds / once[name]))) for name in runs}
    turns = [
        {name: _seconds(run, repeats[name], hides_the_host) for name, run in runs.items()}
        for _ in range(1 if IS_REHEARSAL else TURNS)
    ]
    return {name: statistics.median(turn[name] for turn in turns) for name in runs}


def timing_seconds(entrants: int, turn_seconds: float) -> float:
    """About how long `median_seconds` has the GPU, with the runs that are not timed."""
    return entrants * (TURNS + 1) * 2 * turn_seconds


def in_words(seconds: Mapping[str, float]) -> str:
    """Our speed over each other entrant's."""
    ours = seconds["opweave"]
    return ", ".join(
        f"{each / ours:.2f}x {name}" for name, each in seconds.items() if name != "opweave"
    )
