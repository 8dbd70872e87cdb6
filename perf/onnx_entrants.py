"""The runtimes that take an ONNX file, as entrants of a race. Each imports only its own package."""

import subprocess
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from race import THREADS, Run


def inputs_of(file: Path) -> dict[str, NDArray[Any]]:
    return dict(np.load(file.with_suffix(".npz")))


def opweave(file: Path, precision: str) -> Callable[[], Run]:
    import opweave as ow

    inputs = inputs_of(file)

    def prepare() -> Run:
        engine = ow.compile(file, threads=THREADS, precision=precision)
        return lambda: engine.run(inputs)[0].numpy()

    return prepare


def onnxruntime(file: Path, saturates: bool = True) -> Callable[[], Run]:
    import onnxruntime as ort

    inputs = inputs_of(file)

    def prepare() -> Run:
        options = ort.SessionOptions()
        options.intra_op_num_threads = THREADS
        if not saturates:
            options.add_session_config_entry("session.x64quantprecision", "1")
        session = ort.InferenceSession(file, options)
        return lambda: session.run(None, inputs)[0]

    return prepare


def openvino(file: Path, precision: str) -> Callable[[], Run]:
    # Its package would report its use over the network.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    inputs = inputs_of(file)

    def prepare() -> Run:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": THREADS,
            "INFERENCE_PRECISION_HINT": precision,
        }
        request = ov.Core().compile_model(file, "CPU", settings).create_infer_request()
        return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return prepare


def convert_for_ncnn(file: Path) -> None:
    if not file.with_suffix(".ncnn.bin").exists():
        command = [str(files("pnnx") / "pnnx"), file.name, "fp16=0"]
        subprocess.run(command, cwd=file.parent, capture_output=True, check=True)


def ncnn(file: Path) -> Callable[[], Run]:
    """For one image."""
    import ncnn

    (images,) = inputs_of(file).values()

    def prepare() -> Run:
        net = ncnn.Net()
        net.opt.num_threads = THREADS
        net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_bf16_storage = False
        net.load_param(str(file.with_suffix(".ncnn.param")))
        net.load_model(str(file.with_suffix(".ncnn.bin")))

        def run() -> NDArray[Any]:
            with net.create_extractor() as extractor:
                extractor.input("in0", ncnn.Mat(images[0]))
                return np.array(extractor.extract("out0")[1])

        return run

    return prepare
