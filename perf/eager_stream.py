"""Eager linear layers whose number of rows keeps changing, against PyTorch, on two threads.

A step takes a batch through four layers of width 128, forward and backward. A stream draws its
steps from 64 recurring row counts. Each entrant starts in a new process, so that the first stream
pays for all its plans, and the entrants take turns.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from race import THREADS

LAYERS = 4
WIDTH = 128
ROW_COUNTS = range(4, 260, 4)
RECURRENCES = 8

#: Takes an input and the output's gradient, and gives the gradients of the input and parameters.
Step = Callable[[Any, Any], list[Any]]
#: Each layer's weights and bias.
Layers = list[tuple[Any, Any]]


class Timing(NamedTuple):
    """The seconds that a process took for its first stream, and for the same stream again."""

    cold: float
    warm: float
    gradients: NDArray[Any]


def _step(forward: Callable[..., Any], backward: Callable[..., Any], layers: Layers) -> Step:
    def step(x: Any, grad: Any) -> list[Any]:
        inputs, gradients = [], []
        for weights, bias in layers:
            inputs.append(x)
            x = forward(x, weights, bias)
        for weights, _ in reversed(layers):
            grad, *of_parameters = backward(grad, inputs.pop(), weights)
            gradients += of_parameters
        return [grad, *gradients]

    return step


def _operators(entrant: str) -> tuple[Callable[..., Any], ...]:
    """How an entrant copies an array, and runs a layer forward and backward."""
    if entrant == "opweave":
        import opweave as ow

        return ow.copy, ow.linear, ow.linear_backward

    import torch

    # These are autograd's kernels, without the cost of its graph.
    def backward(grad: Any, x: Any, weights: Any) -> tuple[Any, ...]:
        return grad.mm(weights), grad.t().mm(x), grad.sum(0)

    torch.set_num_threads(THREADS)
    return torch.tensor, torch.nn.functional.linear, backward


def _time_stream(entrant: str) -> Timing:
    import opweave as ow

    copy, forward, backward = _operators(entrant)
    random = np.random.default_rng(0)

    def noise(*shape: int) -> Any:
        return copy((random.standard_normal(shape) / WIDTH**0.5).astype(np.float32))

    with ow.Context(threads=THREADS, cache_dir=""):
        step = _step(
            forward, backward, [(noise(WIDTH, WIDTH), noise(WIDTH)) for _ in range(LAYERS)]
        )
        batches = {rows: (noise(rows, WIDTH), noise(rows, WIDTH)) for rows in ROW_COUNTS}
        stream = [batches[rows] for rows in random.permutation(list(ROW_COUNTS) * RECURRENCES)]
        seconds = []
        for _ in range(2):
            start = time.perf_counter()
            for batch in stream:
                gradients = step(*batch)
            seconds.append(time.perf_counter() - start)
    flat = np.concatenate([np.from_dlpack(gradient).ravel() for gradient in gradients])
    return Timing(seconds[0], seconds[1], flat)


def _in_a_new_process(entrant: str) -> Timing:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time_stream, entrant).result()


def race_eager_stream(rounds: int = 7) -> float:
    """Prints the times, and gives the median of PyTorch's time over ours from a cold start."""
    pairs = [(_in_a_new_process("opweave"), _in_a_new_process("torch")) for _ in range(rounds)]
    for ours, theirs in pairs:
        error = np.linalg.norm(ours.gradients - theirs.gradients) / np.linalg.norm(theirs.gradients)
        if not error < 1e-4:
            raise SystemExit(f"opweave's gradients have a relative L2 error of {error:.2g}")
    print(f"{len(ROW_COUNTS) * RECURRENCES} steps over {len(ROW_COUNTS)} row counts")
    speeds = {}
    for start in ("cold", "warm"):
        seconds = np.array([[getattr(timing, start) for timing in pair] for pair in pairs])
        low, speeds[start], high = np.percentile(seconds[:, 1] / seconds[:, 0], [25, 50, 75])
        our_time, their_time = 1e3 * np.median(seconds, axis=0)
        print(
            f"{start}: opweave {our_time:.1f} ms, PyTorch {their_time:.1f} ms, "
            f"speed {speeds[start]:.2f} ({low:.2f} to {high:.2f})"
        )
    return float(speeds["cold"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    race_eager_stream(parser.parse_args().rounds)
