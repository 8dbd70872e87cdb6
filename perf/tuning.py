"""What tuning gains on each distinct convolution of ResNet-50, at batch 1 on two threads.

The guessed and the tuned plan take turns in one run. Weights are frozen and stay in cache.
"""

import argparse
import statistics
import time
from collections import Counter

import numpy as np

import opweave as ow
from race import THREADS

ROUNDS = 15
Layer = tuple[tuple[int, ...], int, int]


def distinct_layers() -> Counter[Layer]:
    """Each layer's weights' shape, stride and input size, with how often it occurs."""
    layers: Counter[Layer] = Counter({((64, 3, 7, 7), 2, 224): 1})
    channels, size = 64, 56
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            layers[(width, channels, 1, 1), 1, size] += 1
            layers[(width, width, 3, 3), stride, size] += 1
            if block == 0:
                layers[(4 * width, channels, 1, 1), stride, size] += 1
            channels, size = 4 * width, size // stride
            layers[(channels, width, 1, 1), 1, size] += 1
    return layers


def compare(layer: Layer, layout: str) -> tuple[float, float, str]:
    """The guess's seconds, the median of the tuned time over the guess's, and the tuned kernel."""
    shape, stride, size = layer
    random = np.random.default_rng(0)
    weights = ow.freeze(random.standard_normal(shape, np.float32))
    x = ow.from_dlpack(random.standard_normal((1, shape[1], size, size), np.float32)).to_layout(
        layout
    )
    arguments = (x, weights, None, stride, shape[-1] // 2)
    y = ow.conv(*arguments).to_layout(layout)
    # A limit that binds nothing gives the guess a key of its own, which tuning does not upgrade.
    guessing = ow.Context(threads=THREADS, workspace_limit=1 << 60)
    tuning = ow.Context(threads=THREADS, tune=True)

    def seconds(context: ow.Context) -> float:
        with context:
            ow.conv(*arguments, out=y)
            start = time.perf_counter()
            for _ in range(3):
                ow.conv(*arguments, out=y)
            return (time.perf_counter() - start) / 3

    turns = [(seconds(guessing), seconds(tuning)) for _ in range(ROUNDS)]
    with tuning:
        kernel = ow.explain(ow.conv, *arguments, out=y).kernel
    return (
        statistics.median(g for g, _ in turns),
        statistics.median(t / g for g, t in turns),
        kernel,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--layouts", nargs="+", default=["nhwc", "nchw"], help="of x and the result"
    )
    for layout in parser.parse_args().layouts:
        print(
            f"\n{layout}: weights, stride, input size, layers; guess in ms, tuned / guess, kernel"
        )
        guessed = tuned = 0.0
        for layer, count in distinct_layers().items():
            seconds, ratio, kernel = compare(layer, layout)
            guessed += count * seconds
            tuned += count * seconds * ratio
            shape = "x".join(map(str, layer[0]))
            row = f"{shape:>14} {layer[1]} {layer[2]:3} {count} {1e3 * seconds:6.2f} {ratio:5.2f}"
            print(row, kernel)
        print(f"all layers: {1e3 * guessed:.1f} ms guessed, tuned / guess {tuned / guessed:.3f}")


if __name__ == "__main__":
    main()
