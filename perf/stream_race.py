"""Races on traffic in which no shape comes twice: from a cold start, with default settings.

Each entrant has a process of its own, and they take turns of a few requests. An entrant's time is
that of loading the file and of all requests. `generate` alone leaves out loading.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import onnx_entrants
import streams
from eager_stream import race_eager_stream
from race import Worker

STREAMS = [
    "queries",
    "queries-int8",
    "documents",
    "new-length",
    "decoder",
    "images",
    "piper",
    "kokoro",
    "generate",
    "eager",
]


@dataclass
class Served:
    """What one entrant took, in seconds and bytes."""

    loading: float
    requests: list[float] = field(default_factory=list)
    memory: int = 0
    #: The greatest relative L2 distance of an output from the first entrant's.
    error: float = 0

    @property
    def total(self) -> float:
        return self.loading + sum(self.requests)


def take_turns(entrants: Mapping[str, Any], turn: int) -> dict[str, Served]:
    workers: dict[str, Worker] = {}
    try:
        for name, entrant in entrants.items():
            workers[name] = Worker(streams.serve, entrant)
        served = {name: Served(worker.greeting) for name, worker in workers.items()}
        while True:
            answers = {name: worker.ask(turn) for name, worker in workers.items()}
            expected = next(iter(answers.values()))[1]
            if expected is None:
                return served
            for name, (seconds, output) in answers.items():
                error = float(np.linalg.norm(output - expected) / np.linalg.norm(expected))
                served[name].requests += seconds
                served[name].error = max(error, served[name].error)
                served[name].memory = workers[name].memory("VmRSS")
    finally:
        for worker in workers.values():
            worker.process.kill()


def show(title: str, served: Mapping[str, Served]) -> None:
    print(f"\n{title}, {len(next(iter(served.values())).requests)} requests")
    print(f"{'':16}  load, s  first, s  others, s  p50, ms  p99, ms    MiB    error")
    for name, each in served.items():
        p50, p99 = 1e3 * np.percentile(each.requests[1:], [50, 99])
        print(
            f"{name:16}{each.loading:9.2f}{each.requests[0]:10.3f}{sum(each.requests[1:]):11.3f}"
            f"{p50:9.2f}{p99:9.2f}{each.memory / 2**20:7.0f}{each.error:9.1g}"
        )


def race_file(
    title: str,
    file: Path,
    requests: Callable[..., streams.Requests],
    peers: Sequence[str],
    *,
    tolerance: float = 1e-4,
    turn: int = 8,
) -> None:
    runtimes: dict[str, streams.Runtime] = {
        "opweave": onnx_entrants.load_opweave,
        "onnxruntime": onnx_entrants.load_onnxruntime,
        # A decoder's outputs are its next inputs, so they must not lie in OpenVINO's own buffers.
        "openvino": partial(onnx_entrants.load_openvino, share_outputs=title != "decoder"),
        "provider": onnx_entrants.load_provider,
    }
    entrants = {
        name: streams.OnnxStream(runtime, file, requests)
        for name, runtime in runtimes.items()
        if name == "opweave" or name in peers
    }
    rivals = [name for name in ("onnxruntime", "openvino") if name in entrants]
    served = take_turns(entrants, turn)
    show(title, served)
    if rivals and not min(served[name].error for name in rivals) < tolerance:
        raise SystemExit("opweave's outputs agree with no rival's")

    def later(name: str) -> float:
        return sum(served[name].requests[1:])

    def compare(label: str, ours: str, others: Sequence[str]) -> None:
        whole = min(served[name].total for name in others) / served[ours].total
        rest = min(map(later, others)) / later(ours)
        print(f"{label}: {whole:.2f}, and {rest:.2f} after the first request", flush=True)

    if rivals:
        compare(f"speed over the faster of {', '.join(rivals)}", "opweave", rivals)
    if "provider" in served:
        compare("the provider's share of the direct speed", "provider", ["opweave"])


def show_share_of_warm_speed(file: Path) -> None:
    """Runs each size twice in a row, so that the machine's drift cancels."""
    twice = streams.OnnxStream(onnx_entrants.load_opweave, file, partial(streams.images, 64, 2))
    seconds = take_turns({"opweave": twice}, turn=128)["opweave"].requests
    print(f"speed over its own warm runs: {sum(seconds[3::2]) / sum(seconds[2::2]):.3f}")


def show_cost_of_a_new_length(file: Path) -> None:
    runtimes: dict[str, streams.Runtime] = {
        "opweave": onnx_entrants.load_opweave,
        "onnxruntime": onnx_entrants.load_onnxruntime,
    }
    served = take_turns(
        {
            name: streams.OnnxStream(load, file, streams.new_lengths)
            for name, load in runtimes.items()
        },
        turn=8,
    )
    print("\nwhat a new length adds to a request, as the median")
    for name, each in served.items():
        print(f"{name:16}{1e3 * np.median(each.requests):6.2f} ms")


def race_generate() -> None:
    from stream_models import decoder

    weights = sum(each.nbytes for each in decoder().parameters())
    served = take_turns(
        {"opweave": streams.Generation(True, 6), "eager": streams.Generation(False, 6)}, 1
    )
    show("generate", served)
    ours, eager = served.values()
    if eager.error != 0:
        raise SystemExit("opweave's tokens differ from eager's")
    print(
        f"speed over eager: {sum(eager.requests) / sum(ours.requests):.2f}, with "
        f"{(ours.memory - eager.memory) / weights:.2f} times the weights' size added"
    )


def race_stream(name: str, folder: Path, peers: Sequence[str]) -> None:
    import stream_models

    short = partial(streams.queries, 144, range(1, 5), range(5, 41))
    if name == "queries":
        race_file(name, stream_models.minilm("model"), short, peers)
    elif name == "queries-int8":
        # Dynamic quantization magnifies a difference in rounding from layer to layer.
        race_file(name, stream_models.minilm("model_quantized"), short, peers, tolerance=0.25)
    elif name == "documents":
        long = partial(streams.queries, 64, range(1, 17), range(5, 257))
        race_file(name, stream_models.minilm("model"), long, peers)
    elif name == "new-length":
        show_cost_of_a_new_length(stream_models.minilm("model"))
    elif name == "decoder":
        steps = partial(streams.tokens, 256, stream_models.cache_of_decoder())
        race_file(name, stream_models.decoder_with_past(folder), steps, peers)
    elif name == "images":
        race_file(name, stream_models.resnet50(folder), partial(streams.images, 64, 1), peers)
        show_share_of_warm_speed(stream_models.resnet50(folder))
    elif name in ("piper", "kokoro"):
        file, feeds = stream_models.speech(name)
        # Kokoro's phase magnifies rounding, so two runtimes' waveforms agree only in length.
        requests = partial(streams.sentences, feeds, name == "kokoro")
        others = [peer for peer in peers if peer != "openvino"]
        race_file(name, file, requests, others, tolerance=1e-3, turn=4)
    elif name == "generate":
        race_generate()
    else:
        print("\neager")
        race_eager_stream()
