"""An engine against other runtimes, on the same ONNX files or PyTorch models, with two threads.

The time to the first result leaves out Python's imports, and uses no cache of plans or engines.
"""

import argparse
import shutil
import tempfile
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import onnx_entrants
from decoder_race import DECODERS, race_decoder
from race import THREADS, Entrant, Results, race
from shared_race import race_shared
from stream_race import STREAMS, race_stream
from torch_entrants import torch_entrants

MODELS = ["resnet18", "unet", "resnet50", "resnet50-16", "mobilenet_v2", "bert", "vit"]
OTHERS = ["efficientnet", "convnext", "densenet", "resnet50-1-160", "bert-1-32", "bert-1-384"]
#: A wider set. No kernel or pass may be tuned to the second half, or even profiled on it.
WIDER = ["mobilenet_v3", "regnety", "resnext50", "swin", "wav2vec2", "distilbert"]
HELD_OUT = ["fbnet_v3", "rexnet", "regnetx", "convnext_v2", "whisper", "deit"]
RECURRENT = ["lstm", "lstm-32"]
#: "provider" is opweave inside ONNX Runtime. These need no package of their own name.
BUILT_IN = ["provider", "eager", "inductor"]
PEERS = ["onnxruntime", "openvino", "ncnn", "zentorch", "llama_cpp", *BUILT_IN]
RIVALS = ("onnxruntime", "openvino")
#: The forms that ONNX Runtime's quantizer writes. What they leave in floating point is f32.
INT8 = ("qdq", "qlinear", "dynamic")


def export(entry: str, folder: Path) -> Path:
    file = folder / f"{entry.replace('-', '_')}.onnx"
    if file.exists():
        return file
    # Here, so that the runtimes' processes do not load them.
    import torch

    from models import build

    model, tensors = build(entry)
    inputs = {f"input{i}": x.numpy() for i, x in enumerate(tensors)}
    np.savez(file.with_suffix(".npz"), **inputs)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            model, tensors, file, input_names=list(inputs), external_data=False, verbose=False
        )
    return file


def in_int8(file: Path, form: str) -> Path:
    target = file.with_stem(f"{file.stem}_{form}")
    if not target.exists():
        import models  # noqa: F401 (it puts the tests' modules on the path)
        from quantizing import quantized

        quantized(file, form, [onnx_entrants.inputs_of(file)])
        shutil.copy(file.with_suffix(".npz"), target.with_suffix(".npz"))
    return target


def entrants_for(
    entry: str, file: Path, peers: list[str], precision: str, caches: str
) -> dict[str, Entrant]:
    entrants: dict[str, Entrant] = {"opweave": partial(onnx_entrants.opweave, file, precision)}
    if "openvino" in peers:
        entrants["openvino"] = partial(onnx_entrants.openvino, file, precision)
    if precision != "f32":
        return entrants
    if "onnxruntime" in peers:
        entrants["onnxruntime"] = partial(onnx_entrants.onnxruntime, file)
    if "provider" in peers:
        entrants["provider"] = partial(onnx_entrants.provider, file)
    first = next(iter(onnx_entrants.inputs_of(file).values()))
    if (
        "ncnn" in peers
        and first.ndim == 4
        and len(first) == 1
        and not entry.startswith(("vit", "convnext"))
    ):
        onnx_entrants.convert_for_ncnn(file)
        entrants["ncnn"] = partial(onnx_entrants.ncnn, file)
    backends: list[str] = [name for name in ("inductor", "zentorch") if name in peers]
    from_torch = torch_entrants(entry, backends, False, caches)
    return entrants | {
        name: each for name, each in from_torch.items() if name.split(",")[0] in peers
    }


def compare(entry: str, folder: Path, arguments: argparse.Namespace) -> Results:
    import opweave as ow

    file = export(entry, folder)
    peers, precision = arguments.peers, arguments.precision
    expected = None
    if precision in INT8:
        file = in_int8(file, precision)
        # Without VNNI the rivals saturate, and so cannot be held to the right answer.
        expected = onnx_entrants.onnxruntime(file, saturates=False)()()
        peers, precision = [name for name in peers if name in RIVALS], "f32"
    with tempfile.TemporaryDirectory() as caches:
        entrants = entrants_for(entry, file, peers, precision, caches)
        tolerance = 1e-4 if arguments.precision == "f32" else 5e-2
        results = race(entrants, arguments.rounds, arguments.starts, tolerance, expected)
    engine = ow.compile(file, threads=THREADS, precision=precision)
    report = engine.explain(onnx_entrants.inputs_of(file), timed_runs=5 * arguments.explain)
    flops = sum(step.flops for step in report.steps)
    print(f"\n{entry}, {arguments.precision}\n{results.table(flops)}")
    if rivals := [name for name in RIVALS if name in entrants]:
        print(f"speed over the best of {', '.join(rivals)}: {results.ratio('opweave', *rivals)}")
    print(f"opweave's packed weights: {engine.usage.packed / 2**20:.0f} MiB", flush=True)
    if arguments.explain:
        print(report)
    return results


def draw(results: dict[str, Results], file: Path) -> None:
    """Each runtime's speed over the faster of the rivals."""
    import matplotlib

    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "opweave"}
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(name for each in results.values() for name in each.records))
    figure = Figure((10, 3.6), layout="constrained")
    axes = figure.subplots()
    width = 0.85 / len(names)
    for i, name in enumerate(names):
        speeds = {
            place + width * (i - (len(names) - 1) / 2): each.speed_over(
                name, *set(RIVALS) & set(each.records)
            )[1]
            for place, each in enumerate(results.values())
            if name in each.records
        }
        bars = axes.bar(
            list(speeds), list(speeds.values()), width, label=name, alpha=0.55 if i else 1
        )
        if i == 0:
            axes.bar_label(bars, fmt="%.2f")
    axes.axhline(1, color="black", linewidth=0.6)
    axes.set_xticks(range(len(results)), list(results))
    axes.set_ylabel("Speed over the faster of\nONNX Runtime and OpenVINO")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(names), frameon=False, fontsize=8.8)
    figure.savefig(file, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=MODELS + OTHERS + WIDER + HELD_OUT + RECURRENT + STREAMS + DECODERS,
        metavar="MODEL[-BATCH[-SIZE]]",
        help=f"or a stream of changing shapes or a language model: {', '.join(STREAMS + DECODERS)}",
    )
    installed = [name for name in PEERS if name in BUILT_IN or find_spec(name)]
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=installed)
    parser.add_argument("--precision", choices=["f32", "bf16", *INT8], default="f32")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--starts", type=int, default=1, help="for the time to the first result")
    parser.add_argument("--folder", type=Path, help="keeps the exported files for the next time")
    parser.add_argument("--explain", action="store_true", help="also prints each step's time")
    parser.add_argument("--shared", action="store_true", help="races on a shared machine instead")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        place = given.folder or Path(temporary)
        place.mkdir(parents=True, exist_ok=True)
        fixed = [entry for entry in given.models if entry not in STREAMS + DECODERS]
        if given.shared:
            for entry in fixed:
                race_shared(export(entry, place), given.peers, min(given.rounds, 3))
            raise SystemExit
        everything = {entry: compare(entry, place, given) for entry in fixed}
        for stream in [entry for entry in given.models if entry in STREAMS]:
            race_stream(stream, place, given.peers)
        for decoder in [entry for entry in given.models if entry in DECODERS]:
            race_decoder(decoder, place, given.peers, min(given.rounds, 5))
    if given.chart:
        draw(everything, given.chart)
