"""Writes sound inputs for each reader, for libFuzzer to start from.

usage: seeds.py FOLDER
"""

import contextlib
import io
import struct
import sys
import warnings
from pathlib import Path

import numpy as np
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import opweave as ow

LARGEST = 2048


def layouts():
    for rank, tag in [
        (4, "nChw16c"),
        (5, "ndhwc"),
        (2, "ba"),
        (3, "channels_last"),
        (5, "Goihw8g"),
    ]:
        yield bytes([rank]) + tag.encode()


def arrays():
    for dtype in ("<f4", ">f8", "f2", "i1", "i8", "?"):
        for shape, order, version in [((), "C", 1), ((2, 3), "F", 2), ((0, 2), "C", 3)]:
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, dtype, order), (version, 0))
            yield file.getvalue()


def models():
    """ONNX's small node tests. Integer inputs become weights, so that their values are mutated."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        graph = case.model.graph
        for declared, value in zip(list(graph.input), case.data_sets[0][0], strict=False):
            if isinstance(value, np.ndarray) and value.dtype == np.int64:
                graph.initializer.append(numpy_helper.from_array(value, declared.name))
                graph.input.remove(declared)
        if case.model.ByteSize() <= LARGEST:
            with contextlib.suppress(ow.Error):
                yield case.model.SerializeToString(), ow.compile(case.model)


def payloads():
    """Of the call and the graph in readers.cpp."""

    class Kept(dict):
        load = dict.get
        save = dict.__setitem__

    def body(a):
        return ow.relu(ow.add(ow.conv(a["x"], a["w"], padding=1), a["x"]))

    store = Kept()
    x, weights = np.ones((1, 8, 6, 6), np.float32), np.ones((8, 8, 3, 3), np.float32)
    with ow.Context(tune=True, store=store):
        ow.conv(x, ow.freeze(weights))
    ow.compile(ow.Graph(body, {"x": ("f32", x.shape)}, {"w": weights}), store=store)
    for entry in store.values():
        yield entry
        rest = entry[16:-8]
        for _ in ("kind", "fingerprint", "key"):
            rest = rest[8 + struct.unpack_from("<Q", rest)[0] :]
        yield rest[8:]


def main(folder):
    def place(reader, number):
        (folder / reader).mkdir(parents=True, exist_ok=True)
        return folder / reader / f"seed-{number}"

    for reader, inputs in [("layout", layouts), ("npy", arrays), ("cache_entry", payloads)]:
        for number, data in enumerate(inputs()):
            place(reader, number).write_bytes(data)
    for number, (data, engine) in enumerate(models()):
        place("onnx", number).write_bytes(data)
        engine.save(place("engine_file", number))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
