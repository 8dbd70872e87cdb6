"""Runs one process until a deadline, and leaves none of its children behind."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

#: How long a process may take to end after SIGTERM, and again after SIGKILL. One that is stuck in
#: the GPU's driver may never end.
GRACE_SECONDS = 2

#: Once this is set, every deadline has passed.
interrupted = threading.Event()


@dataclass(frozen=True)
class Ending:
    #: The exit status, minus the signal that killed it, or None if the deadline stopped it.
    status: int | None
    #: With those of the children that it waited for.
    cpu_seconds: float

    def __str__(self) -> str:
        if self.status is None:
            return "the process was stopped at the deadline"
        if self.status < 0:
            return (
                f"the process was killed by signal {-self.status}: {signal.strsignal(-self.status)}"
            )
        return f"the process ended with the status {self.status}"


def has_passed(deadline: float) -> bool:
    return interrupted.is_set() or time.monotonic() >= deadline


def _reap(process: subprocess.Popen[str], gives_up: Callable[[], bool]) -> Ending | None:
    """Popen's own wait does not tell the CPU time."""
    while True:
        reaped, status, usage = os.wait4(process.pid, os.WNOHANG)
        if reaped:
            process.returncode = os.waitstatus_to_exitcode(status)
            return Ending(process.returncode, usage.ru_utime + usage.ru_stime)
        if gives_up():
            return None
        time.sleep(0.02)


def _signal_group(process: subprocess.Popen[str], number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def _stop(process: subprocess.Popen[str], number: int) -> Ending | None:
    _signal_group(process, number)
    end = time.monotonic() + GRACE_SECONDS
    return _reap(process, lambda: time.monotonic() > end)


def run(
    command: Sequence[str],
    environment: Mapping[str, str],
    deadline: float,
    on_line: Callable[[str], None],
) -> Ending:
    """Gives `on_line` each line of output as it comes. `deadline` is on the monotonic clock."""
    try:
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            process_group=0,
        )
    except OSError as error:
        on_line(f"error: cannot start {command[0]}: {error.strerror}")
        return Ending(127, 0)

    def read() -> None:
        assert process.stdout
        with process.stdout as lines:
            for line in lines:
                on_line(line.rstrip())

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    ending = _reap(process, lambda: has_passed(deadline))
    if ending is None:
        stopped = _stop(process, signal.SIGTERM) or _stop(process, signal.SIGKILL)
        ending = Ending(None, stopped.cpu_seconds if stopped else 0)
    # A child that outlives the process would keep the pipe open, and its memory on the GPU.
    _signal_group(process, signal.SIGKILL)
    reader.join(GRACE_SECONDS)
    return ending
