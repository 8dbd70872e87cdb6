"""The streams of requests: in each, no shape comes twice."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from onnx_entrants import Session
from race import THREADS

#: Makes one request each time that it is advanced, and gives its seconds and its first output.
Requests = Iterator[tuple[float, Any]]
#: Imports a runtime, and gives its function that loads a file.
Runtime = Callable[[], Callable[[Path], Session]]


def _timed(session: Session, inputs: dict[str, Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    outputs = session(inputs)
    return time.perf_counter() - start, outputs


def _drawn(count: int, *axes: range) -> list[tuple[int, ...]]:
    shapes = list(product(*axes))
    return [shapes[i] for i in np.random.default_rng(0).permutation(len(shapes))[:count]]


def queries(count: int, batches: range, lengths: range, session: Session) -> Requests:
    random = np.random.default_rng(0)
    for shape in _drawn(count, batches, lengths):
        ones = np.ones(shape, np.int64)
        ids = random.integers(1000, 30000, shape)
        seconds, outputs = _timed(
            session, {"input_ids": ids, "attention_mask": ones, "token_type_ids": 0 * ones}
        )
        yield seconds, outputs[0]


def new_lengths(session: Session) -> Requests:
    """Short queries that each come twice. It gives the first one's seconds less the second's."""
    twice = [queries(144, range(1, 5), range(5, 41), session) for _ in range(2)]
    for (new, output), (warm, _) in zip(*twice, strict=True):
        yield new - warm, output


def images(count: int, repeats: int, session: Session) -> Requests:
    """Each size comes `repeats` times in a row."""
    random = np.random.default_rng(0)
    for size in _drawn(count, range(160, 320), range(160, 320)):
        inputs = {"images": random.standard_normal((1, 3, *size), np.float32)}
        for _ in range(repeats):
            seconds, outputs = _timed(session, inputs)
            yield seconds, outputs[0]


def sentences(feeds: list[dict[str, Any]], only_length: bool, session: Session) -> Requests:
    for feed in feeds:
        seconds, (waveform,) = _timed(session, feed)
        yield seconds, waveform.shape if only_length else waveform


def tokens(count: int, cache: tuple[int, int, int], session: Session) -> Requests:
    """A prompt, then one token at a time. `cache` is its arrays, their heads and their width."""
    arrays, heads, width = cache
    past: Any = [np.zeros((1, heads, 0, width), np.float32)] * arrays
    ids = np.random.default_rng(0).integers(1000, 30000, (1, 16 + count))
    for start, end in [(0, 16), *[(i, i + 1) for i in range(16, 15 + count)]]:
        inputs = {"input_ids": ids[:, start:end], "attention_mask": np.ones((1, end), np.int64)}
        seconds, (logits, *past) = _timed(
            session, inputs | {f"past.{i}": x for i, x in enumerate(past)}
        )
        yield seconds, logits


@dataclass
class OnnxStream:
    """An entrant: a runtime on a file."""

    runtime: Runtime
    file: Path
    requests: Callable[[Session], Requests]

    def __call__(self) -> tuple[float, Requests]:
        load = self.runtime()
        start = time.perf_counter()
        session = load(self.file)
        return time.perf_counter() - start, self.requests(session)


@dataclass
class Generation:
    """An entrant: transformers' `generate`. Its requests are answers to ever longer prompts."""

    is_compiled: bool
    count: int
    new_tokens: int = 32

    def __call__(self) -> tuple[float, Requests]:
        import torch

        from stream_models import decoder

        torch.set_num_threads(THREADS)
        model = decoder()
        if self.is_compiled:
            options = {"freeze": True}
            model.forward = torch.compile(
                model.forward, backend="opweave", dynamic=True, options=options
            )

        def answer(length: int, new_tokens: int) -> tuple[float, Any]:
            ids = torch.from_numpy(np.random.default_rng(length).integers(1000, 30000, (1, length)))
            limits = {"min_new_tokens": new_tokens, "max_new_tokens": new_tokens}
            start = time.perf_counter()
            whole = model.generate(
                ids, attention_mask=torch.ones_like(ids), do_sample=False, **limits
            )
            return time.perf_counter() - start, whole.numpy()

        # Dynamo takes a minute or more to capture its graphs, which counts as loading.
        loading, _ = answer(4, 3)
        return loading, (
            answer(8 + i * self.new_tokens, self.new_tokens) for i in range(self.count)
        )


def serve(entrant: Callable[[], tuple[float, Requests]], pipe: Connection) -> None:
    """A question is a number of requests. Its answer has their seconds and the last output."""
    loading, requests = entrant()
    pipe.send(loading)
    while count := pipe.recv():
        # A stopped process may resume with all its spinning threads on one core, and stay so for a
        # tenth of a second. After this pause they sleep, and wake as in a server that was idle.
        time.sleep(0.3)
        done = [request for _, request in zip(range(count), requests, strict=False)]
        pipe.send(([seconds for seconds, _ in done], np.array(done[-1][1]) if done else None))
