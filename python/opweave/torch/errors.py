"""opweave's one exception, raised from Python."""

from typing import NoReturn

import opweave as ow


def fail(code: str, message: str) -> NoReturn:
    error = ow.Error(message)
    error.code = code
    raise error


def decline(reason: str) -> NoReturn:
    """Leaves a converter, and its call to PyTorch. The report shows the reason."""
    fail("unsupported", reason)
