"""Makes a module behave as a GoogleTest program does, so that the runner knows only one kind.

The program takes --gtest_list_tests and the variables GTEST_FILTER and GTEST_FAIL_FAST.
"""

import faulthandler
import json
import os
import signal
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NoReturn

from gpu_check.results import FIGURE

DEVICE = "cuda"
#: The device is the emulated one.
IS_REHEARSAL = "OPWEAVE_CHECK_REHEARSAL" in os.environ
#: A folder that all processes of a command share.
SCRATCH = Path(os.environ.get("OPWEAVE_CHECK_SCRATCH", tempfile.gettempdir()))

Test = Callable[[], None]


class CheckError(Exception):
    pass


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise CheckError(otherwise)


def figure(**values: Any) -> None:
    print(FIGURE + json.dumps(values), flush=True)


@contextmanager
def _failing_on_opweaves_warnings() -> Iterator[None]:
    """opweave warns, and goes on with another kernel, when one fails to build, load or run."""
    seen: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        print(f"warning: {message}", flush=True)
        if str(message).startswith("opweave: "):
            seen.append(str(message))

    with warnings.catch_warnings():
        warnings.filterwarnings("always", "opweave: ")
        warnings.showwarning = show
        yield
    require(not seen, "\n".join(seen[:1]))


def _passes(name: str, test: Test) -> bool:
    print(f"[ RUN      ] {name}", flush=True)
    try:
        with _failing_on_opweaves_warnings():
            test()
    except Exception as error:
        print(f"error: {type(error).__name__}: {error}")
        traceback.print_exc(file=sys.stdout)
        print(f"[  FAILED  ] {name}", flush=True)
        return False
    print(f"[       OK ] {name}", flush=True)
    return True


def main(tests: Mapping[str, Test]) -> NoReturn:
    """Each test's name has the form "Suite.test"."""
    # A crash or the deadline then shows where each thread was.
    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, chain=True)
    patterns = os.environ.get("GTEST_FILTER", "*").split(":")
    names = [name for name in tests if any(fnmatchcase(name, each) for each in patterns)]
    status = 0
    for name in names:
        if "--gtest_list_tests" in sys.argv:
            print(name.replace(".", ".\n  ", 1))
        elif not _passes(name, tests[name]):
            status = 1
            if "GTEST_FAIL_FAST" in os.environ:
                break
    sys.exit(status)
