"""The runtimes that take an ONNX file, as entrants of a race. Each imports only its own package."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from race import THREADS, Run


def inputs_of(file: Path) -> dict[str, NDArray[Any]]:
    return dict(np.load(file.with_suffix(".npz")))


#: Gives the outputs for inputs by name. Another run may take those outputs as they are.
Session = Callable[[dict[str, Any]], Sequence[Any]]


def load_opweave(precision: str = "f32") -> Callable[[Path], Session]:
    """Like the next three, it imports a runtime, and gives the function that loads a file."""
    import opweave as ow

    return lambda file: ow.compile(file, threads=THREADS, precision=precision).run


def load_onnxruntime(saturates: bool = True) -> Callable[[Path], Session]:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    if not saturates:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return lambda file: partial(ort.InferenceSession(file, options).run, None)


def load_provider() -> Callable[[Path], Session]:
    import onnxruntime as ort

    import opweave.onnxruntime

    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    providers = [(opweave.onnxruntime.register(), {"threads": THREADS}), "CPUExecutionProvider"]
    return lambda file: partial(ort.InferenceSession(file, options, providers).run, None)


def load_openvino(precision: str = "f32", share_outputs: bool = True) -> Callable[[Path], Session]:
    # Its package would report its use over the network.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": THREADS,
        "INFERENCE_PRECISION_HINT": precision,
    }

    def load(file: Path) -> Session:
        request = ov.Core().compile_model(file, "CPU", settings).create_infer_request()
        infer = partial(request.infer, share_inputs=True, share_outputs=share_outputs)
        return lambda inputs: infer(inputs).to_tuple()

    return load


def _on_fixed_inputs(file: Path, load: Callable[[Path], Session]) -> Callable[[], Run]:
    inputs = inputs_of(file)

    def prepare() -> Run:
        session = load(file)
        return lambda: np.asarray(session(inputs)[0])

    return prepare


def opweave(file: Path, precision: str) -> Callable[[], Run]:
    return _on_fixed_inputs(file, load_opweave(precision))


def onnxruntime(file: Path, saturates: bool = True) -> Callable[[], Run]:
    return _on_fixed_inputs(file, load_onnxruntime(saturates))


def provider(file: Path) -> Callable[[], Run]:
    return _on_fixed_inputs(file, load_provider())


def openvino(file: Path, precision: str) -> Callable[[], Run]:
    return _on_fixed_inputs(file, load_openvino(precision))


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
