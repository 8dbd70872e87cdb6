"""opweave's one exception, raised from Python."""

from typing import NoReturn

import opweave as ow


def fail(code: str, message: str) -> NoReturn:
    error = ow.Error(message)
    error.code = code
    raise error


def decline(reason: str) -> NoReturn:
    """Throws out of a converter, so that the call stays in PyTorch. The report shows why."""
    fail("unsupported", reason)
