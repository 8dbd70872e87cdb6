"""How time and memory grow when a graph or a tensor is ten times as large.

Each figure is the larger one's over the usual one's, from fresh processes that take turns. It
fails if any is above 20, which leaves room for falling out of a cache and none for a square.
"""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import opweave as ow

ROUNDS = 3
MOST = 20
WIDTH = 32
Case = Callable[[int], tuple[bytes, tuple[int, ...]]]
Node = tuple[str, list[str], str]


def model_of(
    nodes: list[Node], weights: dict[str, tuple[int, ...]], outputs: list[str], fed: bool = False
) -> bytes:
    random = np.random.default_rng(0)
    attributes: dict[str, dict[str, object]] = {"Concat": {"axis": 1}, "Conv": {"pads": [1] * 4}}
    graph = helper.make_graph(
        [helper.make_node(op, ins, [out], **attributes.get(op, {})) for op, ins, out in nodes],
        "scaling",
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in ["x0", *(weights if fed else [])]
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [
            numpy_helper.from_array(random.random(shape, np.float32) / 1000, name)
            for name, shape in weights.items()
        ],
    )
    return bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )


def layers(count: int) -> tuple[list[Node], dict[str, tuple[int, ...]]]:
    nodes: list[Node] = []
    for i in range(count):
        nodes += [
            ("MatMul", [f"x{i}", f"w{i}"], f"m{i}"),
            ("Relu", [f"m{i}"], f"r{i}"),
            ("Add", [f"r{i}", f"x{i}"], f"a{i}"),
            ("Softmax", [f"a{i}"], f"x{i + 1}"),
        ]
    return nodes, {f"w{i}": (WIDTH, WIDTH) for i in range(count)}


def chain(scale: int) -> tuple[bytes, tuple[int, ...]]:
    """A chain of 2,000 nodes"""
    return model_of(*layers(500 * scale), [f"x{500 * scale}"]), (8, WIDTH)


def joined(scale: int) -> tuple[bytes, tuple[int, ...]]:
    """The same, with every layer in one concat"""
    nodes, weights = layers(500 * scale)
    nodes.append(("Concat", [f"x{i + 1}" for i in range(len(weights))], "y"))
    return model_of(nodes, weights, ["y"]), (8, WIDTH)


def returned(scale: int) -> tuple[bytes, tuple[int, ...]]:
    """The same, with every weight an input and every layer an output"""
    nodes, weights = layers(500 * scale)
    return model_of(nodes, weights, [f"x{i + 1}" for i in range(len(weights))], True), (8, WIDTH)


def revisited(scale: int) -> tuple[bytes, tuple[int, ...]]:
    """The same and back, with every layer alive"""
    nodes, weights = layers(500 * scale)
    last = f"x{len(weights)}"
    for i in reversed(range(len(weights))):
        nodes.append(("Sub", [last, f"x{i}"], last := f"b{i}"))
    return model_of(nodes, weights, [last]), (8, WIDTH)


def images(scale: int) -> tuple[bytes, tuple[int, ...]]:
    """Convolutions of an image of 64 by 224 by 224"""
    nodes: list[Node] = [
        ("Conv", ["x0", "w"], "c"),
        ("Relu", ["c"], "r"),
        ("Conv", ["r", "w"], "d"),
        ("Add", ["d", "x0"], "y"),
    ]
    return model_of(nodes, {"w": (64, 64, 3, 3)}, ["y"]), (1, 64, 224 * scale, 224)


def tokens(scale: int) -> tuple[bytes, tuple[int, ...]]:
    """Two layers on 4,096 tokens of 768"""
    nodes, weights = layers(2)
    return model_of(nodes, dict.fromkeys(weights, (768, 768)), ["x2"]), (4096 * scale, 768)


def peak() -> int:
    """`getrusage` would give the parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def measure(model: bytes, shape: tuple[int, ...]) -> tuple[float, float, float]:
    """Seconds to the first result, seconds of a warm run, and the growth of peak memory."""
    ow.compile(model_of(*layers(1), ["x1"])).run({"x0": np.ones((8, WIDTH), np.float32)})
    before, start = peak(), time.perf_counter()
    engine = ow.compile(model, threads=2)
    feed = {
        name: np.ones(shape if name == "x0" else (WIDTH, WIDTH), np.float32)
        for name in engine.inputs
    }
    outputs = engine.run(feed)
    first = time.perf_counter() - start
    warm = []
    for _ in range(3):
        start = time.perf_counter()
        engine.run(feed, out=outputs)
        warm.append(time.perf_counter() - start)
    return first, min(warm), peak() - before


def main() -> int:
    worst = 0.0
    print("| Usual size | First result | Warm run | Memory |\n|---|---|---|---|")
    cases: list[Case] = [chain, joined, returned, revisited, images, tokens]
    context = multiprocessing.get_context("spawn")
    for case in cases:
        sizes = [case(1), case(10)]
        rounds = []
        for _ in range(ROUNDS):
            figures = []
            for size in sizes:
                with ProcessPoolExecutor(1, context) as process:
                    figures.append(process.submit(measure, *size).result())
            rounds.append([large / usual for usual, large in zip(*figures, strict=True)])
        ratios = [statistics.median(column) for column in zip(*rounds, strict=True)]
        print(f"| {case.__doc__} | " + " | ".join(f"{r:.1f}" for r in ratios) + " |", flush=True)
        worst = max(worst, *ratios)
    return int(worst > MOST)


if __name__ == "__main__":
    sys.exit(main())
