"""ResNet-50 and BERT-base (128 tokens) from .onnx files: an engine against ONNX Runtime.

Batch 1 on two threads, with seeded random weights. The time from file to first result leaves out
Python's imports, and uses no engine cache.
"""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import opweave as ow
from race import Run, race, race_to_first_result

THREADS = 2
Inputs = dict[str, NDArray[Any]]

_random = np.random.default_rng(0)
INPUTS: dict[str, Inputs] = {
    "resnet50": {"pixel_values": _random.standard_normal((1, 3, 224, 224), np.float32)},
    "bert": {
        "input_ids": _random.integers(30000, size=(1, 128)),
        "attention_mask": np.ones((1, 128), np.int64),
    },
}


def export(name: str, file: Path) -> None:
    # Here, so that the runtimes' processes do not load them.
    import torch
    import transformers

    torch.manual_seed(0)
    if name == "resnet50":
        model = transformers.ResNetForImageClassification(
            transformers.ResNetConfig(num_labels=1000)
        )
    else:
        model = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)
    inputs = {key: torch.from_numpy(value) for key, value in INPUTS[name].items()}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(), (), file, kwargs=inputs, input_names=list(inputs), verbose=False
        )


def with_opweave(file: Path, inputs: Inputs) -> Run:
    engine = ow.compile(file, threads=THREADS)
    return lambda: engine.run(inputs)[0].numpy()


def with_onnxruntime(file: Path, inputs: Inputs) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(file, options)
    return lambda: session.run(None, inputs)[0]


def compare(name: str, folder: Path, rounds: int, explain: bool) -> None:
    file, inputs = folder / f"{name}.onnx", INPUTS[name]
    if not file.exists():
        export(name, file)
    entrants = {
        "opweave": partial(with_opweave, file, inputs),
        "ONNX Runtime": partial(with_onnxruntime, file, inputs),
    }
    print(f"{name}, a warm run:")
    race(entrants, rounds)
    print(f"{name}, from the file to the first result:")
    race_to_first_result(entrants, max(rounds // 4, 1))
    if explain:
        print(ow.compile(file, threads=THREADS).explain(inputs, timed_runs=5))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=INPUTS, action="append", help="both, if not given")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--folder", type=Path, help="keeps the exported files for the next time")
    parser.add_argument("--explain", action="store_true", help="also prints each step's time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.model or INPUTS:
            compare(name, folder, arguments.rounds, arguments.explain)
