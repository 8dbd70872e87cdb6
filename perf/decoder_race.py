"""Races low-bit language models: a prompt, and then decoding, at two lengths of context.

ONNX Runtime runs our own f32 file. llama.cpp keeps its scales and its cache in f16, so it faces our
f16 file.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

import decoders
from decoder_entrants import STEPS, Entrant, serve
from race import Worker, measured

DECODERS = [f"llama-{size}-q{bits}" for size in ("0.3b", "1b") for bits in (4, 8)]
CONTEXTS = (128, 2048)
CAPACITY = max(CONTEXTS) + STEPS
#: Which of our entrants each peer faces.
FACING = {"onnxruntime": "opweave f32", "llama_cpp": "opweave f16"}
#: Rounding activations to int8 magnifies a difference in rounding from layer to layer.
TOLERANCE = 0.1


def entrants_for(name: str, folder: Path, peers: Sequence[str]) -> dict[str, Entrant]:
    decoder = decoders.decoder_named(name)
    entrants = {}
    for dtype, short in (("float32", "f32"), ("float16", "f16")):
        file = folder / f"{name}-{short}.onnx"
        if not file.exists():
            decoders.write_onnx(decoder, dtype, file)
        entrants[f"opweave {short}"] = Entrant("opweave", decoder, file, CAPACITY, dtype)
    if "onnxruntime" in peers:
        entrants["onnxruntime"] = replace(entrants["opweave f32"], runtime="onnxruntime")
    if "llama_cpp" in peers:
        file = folder / f"{name}.gguf"
        if not file.exists():
            decoders.write_gguf(decoder, file)
        entrants["llama_cpp"] = Entrant("llama_cpp", decoder, file, CAPACITY, "float16")
    return entrants


@contextmanager
def started(entrants: Mapping[str, Entrant]) -> Iterator[dict[str, Worker]]:
    """Each worker has imported its runtime, and has loaded nothing."""
    workers: dict[str, Worker] = {}
    try:
        for name, entrant in entrants.items():
            workers[name] = Worker(serve, entrant)
        yield workers
    finally:
        for worker in workers.values():
            worker.process.kill()


def spread(values: Sequence[float]) -> str:
    return f"{np.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def race_context(
    entrants: Mapping[str, Entrant], workers: Mapping[str, Worker], context: int, rounds: int
) -> None:
    bandwidths, answers = [], []
    for _ in range(rounds):
        bandwidths.append(1e9 * measured("peak/memory", "GB"))
        answers.append({name: worker.ask(context) for name, worker in workers.items()})
    prompts, steps = (
        {name: np.array([each[name][i] for each in answers]) for name in workers} for i in (0, 1)
    )
    print(f"{context} tokens of context, memory at {np.median(bandwidths) / 1e9:.1f} GB/s")
    print(f"{'':14}prefill, tokens/s  decoding, tokens/s  of the bandwidth    error")
    expected = answers[0]["opweave f32"][2]
    for name, entrant in entrants.items():
        size = np.dtype(entrant.dtype).itemsize
        read = entrant.decoder.weight_bytes(size) + entrant.decoder.cache_bytes(context, size)
        error = np.linalg.norm(answers[0][name][2] - expected) / np.linalg.norm(expected)
        print(
            f"{name:14}{context / np.median(prompts[name]):17.0f}{1 / np.median(steps[name]):20.1f}"
            f"{np.median(read / steps[name] / bandwidths):18.0%}{error:9.2g}"
        )
        if not error < TOLERANCE:
            raise SystemExit(f"the logits of {name} differ from opweave's")
    for peer, ours in FACING.items():
        if peer in workers:
            prefill, decoding = (spread(list(t[peer] / t[ours])) for t in (prompts, steps))
            print(f"speed over {peer}: prefill {prefill}, decoding {decoding}", flush=True)


def proportional_memory(worker: Worker) -> int:
    """Resident bytes, with each shared page divided among the processes that map it."""
    text = Path(f"/proc/{worker.process.pid}/smaps_rollup").read_text()
    return 1024 * int(re.findall(r"^Pss:\s*(\d+)", text, re.M)[0])


def show_memory(entrant: Entrant) -> None:
    """Two processes on one weights file, each with a short context and a cache for just that."""
    context = min(CONTEXTS)
    file = entrant.file.with_suffix(".weights")
    file.unlink(missing_ok=True)
    plain = replace(entrant, capacity=context + STEPS)
    mapped = replace(plain, weights_file=file)
    weights = entrant.decoder.weight_bytes(4)
    cache = entrant.decoder.cache_bytes(plain.capacity, 4)
    print(f"memory beside the cache, as a share of the weights' {weights / 2**20:.0f} MiB")
    print(f"{'':24}first token, s    peak   added  decoding, tokens/s")
    with started({"without a file": plain, "writing it": mapped, "mapping it": mapped}) as workers:
        for name, worker in workers.items():
            imported, before = (
                worker.memory("VmRSS"),
                sum(map(proportional_memory, workers.values())),
            )
            seconds = worker.ask(True)
            step = worker.ask(context)[1]
            added = sum(map(proportional_memory, workers.values())) - before - cache
            peak = worker.memory() - imported - cache
            shares = f"{peak / weights:8.2f}{added / weights:8.2f}"
            print(f"{name:24}{seconds:14.2f}{shares}{1 / step:20.1f}")
    file.unlink()


def race_decoder(name: str, folder: Path, peers: Sequence[str], rounds: int) -> None:
    entrants = entrants_for(name, folder, peers)
    print(f"\n{name}, {entrants['opweave f32'].decoder.parameters / 1e9:.2f} billion parameters")
    with started(entrants) as workers:
        for worker in workers.values():
            worker.ask(True)
            worker.ask(min(CONTEXTS))
        for context in CONTEXTS:
            race_context(entrants, workers, context, rounds)
    show_memory(entrants["opweave f32"])
