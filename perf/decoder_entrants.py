"""The runtimes of the race of language models. Each keeps a KV cache of fixed capacity in place."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decoders import HEAD, Decoder, cache_names
from race import THREADS

#: The tokens that are decoded after each prompt.
STEPS = 24

#: Puts tokens into the cache from a position on, and gives the last one's logits.
Step = Callable[[NDArray[np.int64], int], NDArray[Any]]


@dataclass
class Entrant:
    runtime: str
    decoder: Decoder
    file: Path
    capacity: int
    dtype: str = "float32"
    weights_file: Path | None = None

    def caches(self) -> dict[str, NDArray[Any]]:
        shape = (1, self.decoder.key_heads, self.capacity, HEAD)
        return {name: np.full(shape, 0, self.dtype) for name in cache_names(self.decoder).values()}


def _opweave(entrant: Entrant) -> Step:
    import opweave as ow

    state = cache_names(entrant.decoder)
    engine = ow.compile(
        entrant.file, threads=THREADS, state=state, weights_file=entrant.weights_file
    )
    caches = {name: ow.from_dlpack(cache) for name, cache in entrant.caches().items()}

    def step(tokens: NDArray[np.int64], start: int) -> NDArray[Any]:
        mask = (np.arange(entrant.capacity) < start + len(tokens)).astype(np.int64)
        inputs: dict[str, Any] = {"input_ids": tokens[None], "attention_mask": mask[None], **caches}
        return engine.run(inputs)[0].numpy()

    return step


def _onnxruntime(entrant: Entrant) -> Step:
    """With past and present bound to one buffer, as onnxruntime-genai runs it."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = ort.InferenceSession(entrant.file, options)
    binding = session.io_binding()
    caches = {name: ort.OrtValue.ortvalue_from_numpy(x) for name, x in entrant.caches().items()}
    logits = np.empty((1, 1, entrant.decoder.vocabulary), entrant.dtype)
    binding.bind_ortvalue_output("logits", ort.OrtValue.ortvalue_from_numpy(logits))
    for present, past in cache_names(entrant.decoder).items():
        binding.bind_ortvalue_input(past, caches[past])
        binding.bind_ortvalue_output(present, caches[past])

    def step(tokens: NDArray[np.int64], start: int) -> NDArray[Any]:
        binding.bind_cpu_input("input_ids", tokens[None])
        binding.bind_cpu_input("attention_mask", np.ones((1, start + len(tokens)), np.int64))
        session.run_with_iobinding(binding)
        return logits

    return step


def _llama_cpp(entrant: Entrant) -> Step:
    """Through its C interface, with the library's own defaults."""
    import llama_cpp as llama

    llama.set_verbose(False)
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(
        bytes(entrant.file), llama.llama_model_default_params()
    )
    settings = llama.llama_context_default_params()
    settings.n_ctx, settings.n_threads, settings.n_threads_batch = (
        entrant.capacity,
        THREADS,
        THREADS,
    )
    context = llama.llama_init_from_model(model, settings)

    def step(tokens: NDArray[np.int64], start: int) -> NDArray[Any]:
        if start == 0:
            llama.llama_memory_clear(llama.llama_get_memory(context), False)
        ids = (llama.llama_token * len(tokens))(*tokens)
        if llama.llama_decode(context, llama.llama_batch_get_one(ids, len(ids))) != 0:
            raise RuntimeError("llama.cpp could not decode")
        logits = llama.llama_get_logits_ith(context, -1)
        return np.ctypeslib.as_array(logits, (entrant.decoder.vocabulary,))

    return step


_RUNTIMES = {"opweave": _opweave, "onnxruntime": _onnxruntime, "llama_cpp": _llama_cpp}


def serve(entrant: Entrant, pipe: Connection) -> None:
    """For each context, gives the prompt's seconds, a step's median seconds and the last logits.

    Before those, the first question loads the model and runs one token, and gets the seconds.
    """
    __import__(entrant.runtime)
    pipe.send(None)
    tokens = np.random.default_rng(0).integers(0, entrant.decoder.vocabulary, entrant.capacity)
    pipe.recv()
    start = time.perf_counter()
    step = _RUNTIMES[entrant.runtime](entrant)
    step(tokens[:1], 0)
    pipe.send(time.perf_counter() - start)
    while context := pipe.recv():
        seconds = []
        for first, end in [(0, context), *((i, i + 1) for i in range(context, context + STEPS))]:
            start = time.perf_counter()
            logits = step(tokens[first:end], first)
            seconds.append(time.perf_counter() - start)
        pipe.send((seconds[0], np.median(seconds[1:]), logits.astype(np.float32).ravel()))
