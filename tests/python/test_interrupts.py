"""Ctrl-C ends an engine's long work, and leaves the engine usable."""

import os
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import opweave as ow

IDENTITY = np.eye(1024, dtype=np.float32)


def product_chain(x, weights):
    for _ in range(1000):
        x = ow.matmul(x, weights)
    return x


@contextmanager
def ctrl_c_after(seconds):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            yield timer
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_ends_a_run_before_its_last_step():
    graph = ow.Graph(
        lambda a: product_chain(a["x"], a["w"]), {"x": ("f32", ["rows", 1024])}, {"w": IDENTITY}
    )
    engine = ow.compile(graph)
    engine.warmup({"x": IDENTITY.shape})
    result = np.full_like(IDENTITY, 7)
    with ctrl_c_after(0.1) as timer:
        timer.start()
        engine.run([IDENTITY], out=[result])
    assert (result == 7).all()
    np.testing.assert_array_equal(engine.run([IDENTITY[:1]])[0].numpy(), IDENTITY[:1])


def test_ctrl_c_ends_a_warmup_that_is_folding_constants():
    def body(a):
        if a["x"].shape == (1,):
            return ow.neg(a["x"])
        total = ow.sum(product_chain(a["w"], a["w"]))
        timer.start()
        return ow.add(a["x"], total)

    engine = ow.compile(ow.Graph(body, {"x": ("f32", ["size"])}, {"w": IDENTITY}))
    with ctrl_c_after(0.1) as timer:
        engine.warmup({"x": [2]})
    assert engine.usage.programs == 0
    assert engine.run([np.ones(1, np.float32)])[0].numpy().tolist() == [-1]
