"""The emulated GPU's switches and counters."""

import ctypes
from contextlib import contextmanager

RUNTIME = ctypes.CDLL(None)
RUNTIME.opweave_emulation_get.restype = ctypes.c_int64
RUNTIME.opweave_emulation_set.argtypes = [ctypes.c_char_p, ctypes.c_int64]

COUNTERS = ("enqueued", "launches", "copies", "copied_bytes", "waits", "allocations")


def get(name):
    return RUNTIME.opweave_emulation_get(name.encode())


def put(name, value):
    RUNTIME.opweave_emulation_set(name.encode(), value)


@contextmanager
def dry():
    """Work is counted and not done."""
    before = get("dry")
    put("dry", 1)
    try:
        yield
    finally:
        put("dry", before)


@contextmanager
def counted():
    """Gives what the block added to the device's counters."""
    before, added = {name: get(name) for name in COUNTERS}, {}
    yield added
    added |= {name: get(name) - before[name] for name in COUNTERS}
