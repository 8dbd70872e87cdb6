"""Throughput on a machine that is shared: with other serving processes, or with a busy neighbour.

Every runtime has two threads in each process and its default settings. opweave runs once on GNU's
OpenMP, as after `pip install`, and once on LLVM's.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

import onnx_entrants
from race import Entrant, Worker

SECONDS = 1.5
#: In a conda environment, libgomp.so.1 may be a link to LLVM's runtime.
OPENMP = {"GNU": "libgomp.so.1.0.0", "LLVM": "libomp.so"}
#: The number of serving processes, and whether a neighbour keeps one core busy.
SITUATIONS = {
    "alone": (1, False),
    "2 processes": (2, False),
    "4 processes": (4, False),
    "a neighbour": (1, True),
}


def _serve(entrant: Entrant, pipe: Connection) -> None:
    """It answers "run" with its runs a second, and "idle" with the processor time of a pause."""
    run = entrant()()
    pipe.send(run().shape)
    while question := pipe.recv():
        start, runs = time.perf_counter(), 0
        while time.perf_counter() < start + (SECONDS if question == "run" else 0.2):
            run()
            runs += 1
        if question == "run":
            pipe.send(runs / (time.perf_counter() - start))
        else:
            before = time.process_time()
            time.sleep(0.5)
            pipe.send(time.process_time() - before)


@contextmanager
def _busy_core() -> Iterator[None]:
    neighbour = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        os.sched_setaffinity(neighbour.pid, {max(os.sched_getaffinity(0))})
        yield
    finally:
        neighbour.kill()
        neighbour.wait()


def _throughput(workers: Sequence[Worker], has_neighbour: bool) -> float:
    with ExitStack() as stack, ThreadPoolExecutor(len(workers)) as threads:
        if has_neighbour:
            stack.enter_context(_busy_core())
        return float(sum(threads.map(lambda worker: worker.ask("run"), workers)))


def race_shared(file: Path, peers: Sequence[str], rounds: int) -> None:
    entrants: dict[str, tuple[Entrant, dict[str, str]]] = {
        f"opweave, {name}": (
            partial(onnx_entrants.opweave, file, "f32"),
            {"LD_PRELOAD": str(Path(sys.prefix, "lib", library))},
        )
        for name, library in OPENMP.items()
    }
    if "onnxruntime" in peers:
        entrants["onnxruntime"] = partial(onnx_entrants.onnxruntime, file), {}
    if "openvino" in peers:
        entrants["openvino"] = partial(onnx_entrants.openvino, file, "f32"), {}
    with ExitStack() as stack:
        workers: dict[str, list[Worker]] = {name: [] for name in entrants}
        for name, (entrant, environment) in entrants.items():
            for _ in range(max(count for count, _ in SITUATIONS.values())):
                with mock.patch.dict(os.environ, environment):
                    workers[name].append(Worker(_serve, entrant))
                stack.callback(workers[name][-1].process.kill)
        rates: dict[tuple[str, str], list[float]] = {}
        for _ in range(rounds):
            for situation, (count, has_neighbour) in SITUATIONS.items():
                for name, each in workers.items():
                    rate = _throughput(each[:count], has_neighbour)
                    rates.setdefault((name, situation), []).append(rate)
        print(f"\n{file.stem}, runs a second in all")
        print(
            f"{'':16}", *(f"{situation:>12}" for situation in SITUATIONS), "  ms of CPU when idle"
        )
        for name, each in workers.items():
            cells = [f"{statistics.median(rates[name, key]):12.1f}" for key in SITUATIONS]
            print(f"{name:16}", *cells, f"{1e3 * each[0].ask('idle'):12.1f}", flush=True)
