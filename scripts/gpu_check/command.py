"""Checks opweave on this machine's GPU, and races it against PyTorch."""

import argparse
import os
import re
import signal
import sys
import tempfile
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path

from gpu_check import processes, steps, summary
from gpu_check.installation import Installation
from gpu_check.logs import Logs
from gpu_check.runner import Runner, Selection

#: A rehearsal's limits only end hangs, so it gets this many times the cores' seconds.
_REHEARSAL_SLACK = 4
#: A rehearsal takes at most one in so many of an open-ended step's tests, or it would take hours.
_OPEN_ENDED_SAMPLE = 25


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _expression(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    rounds = [
        f"  {name}: "
        + ", ".join(f"{step.name} ({step.seconds} s)" for step in steps.chosen([name]))
        for name in steps.ROUNDS
    ]
    parser = argparse.ArgumentParser(
        prog="gpu-check.pyz",
        description=__doc__,
        epilog="\n".join(["rounds and their steps:", *rounds]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="rounds or steps; without any, all of them")
    add("--out", type=Path, required=True, metavar="FOLDER", help="for the logs and figures")
    add("--only", type=_expression, default="", metavar="REGEX", help="tests whose name has this")
    add("--sample", type=_positive, default=1, metavar="N", help="one test in N")
    add("--seconds", type=_positive, metavar="N", help="scale the steps' limits to add up to N")
    add("--jobs", type=_positive, default=len(os.sched_getaffinity(0)), help="processes at once")
    add("--rehearse", action="store_true", help="on the emulated device, estimating the times")
    options = parser.parse_intermixed_args(arguments)
    known = [*steps.ROUNDS, *steps.STEPS]
    for name in set(options.names) - set(known):
        parser.error(f"there is no round or step {name!r}, expected one of {', '.join(known)}")
    return options


def check(
    root: Path, chosen: Sequence[steps.Step], options: argparse.Namespace, started: float
) -> bool:
    """Runs the steps, of which the first describes the machine, and says whether all passed."""
    logs = Logs(options.out)
    runner = Runner(Installation(root, options.rehearse), logs, options.jobs)
    scale = _REHEARSAL_SLACK * steps.CORES / options.jobs if options.rehearse else 1
    if options.seconds:
        scale = options.seconds / sum(step.seconds for step in chosen)
    place = "a rehearsal on the emulated device, not a GPU" if options.rehearse else "on the GPU"
    lines = [f"== opweave {(root / 'version').read_text().strip()}, {place}"]
    logs.summary.write(*lines)
    deadline, has_passed, selected = started, True, 0
    for step in chosen:
        # Each deadline counts from the command's start, so the limits add up whatever overruns.
        deadline += step.seconds * scale
        print(f"{step.name}: at most {deadline - time.monotonic():.0f} s", flush=True)
        least = _OPEN_ENDED_SAMPLE if options.rehearse and step.is_open_ended else 1
        is_first = step is chosen[0]
        selection = Selection(options.only, max(options.sample, least))
        outcome = runner.run(step, Selection() if is_first else selection, deadline)
        own_lines = summary.lines_of(outcome, options.rehearse)
        logs.summary.write(*own_lines)
        lines += own_lines
        verdict = summary.verdict(outcome, options.rehearse)
        has_passed = has_passed and verdict == "ok"
        selected += 0 if is_first else len(outcome.results)
        if processes.interrupted.is_set() or (is_first and verdict == "FAILED"):
            has_passed = False
            break
    # A mistyped --only must not look like a pass.
    has_passed = has_passed and selected > 0
    last = f"== {'passed' if has_passed else 'FAILED'} in {time.monotonic() - started:.0f} s"
    logs.summary.write(last)
    print("", *lines, f"{last}; the logs are in {options.out}", sep="\n", flush=True)
    return has_passed


def _unpack(archive: Path, root: Path) -> None:
    with zipfile.ZipFile(archive) as files:
        files.extractall(root)
    for program in (root / "bin").iterdir():
        program.chmod(0o755)
    (root / "scratch").mkdir()


def main() -> None:
    """The archive's entry point."""
    started = time.monotonic()
    options = _parse(sys.argv[1:])
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: processes.interrupted.set())
    chosen = steps.chosen(options.names or list(steps.ROUNDS))
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as root:
        try:
            _unpack(Path(sys.argv[0]), Path(root))
            has_passed = check(Path(root), chosen, options, started)
        except OSError as error:
            sys.exit(f"gpu-check: {error}")
    sys.exit(0 if has_passed else 1)
