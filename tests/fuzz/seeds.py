"""Writes inputs for each reader, for libFuzzer to start from.

usage: seeds.py FOLDER
"""

import contextlib
import io
import struct
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import opweave as ow

LARGEST = 2048
INTEGERS = [-(2**63), -9, -1, 0, 9, 2**31, 2**62, 2**63 - 1]
REALS = [-1.0, 0.0, 1e-30, 1e30, np.inf, np.nan]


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
    for save in (np.savez, np.savez_compressed):
        archive = io.BytesIO()
        save(archive, x=np.ones((2, 3)), y=np.arange(4, dtype=np.uint16))
        yield archive.getvalue()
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
            if isinstance(value, np.ndarray | np.generic) and value.dtype == np.int64:
                graph.initializer.append(numpy_helper.from_array(value, declared.name))
                graph.input.remove(declared)
        if case.model.ByteSize() <= LARGEST:
            with contextlib.suppress(ow.Error):
                yield case.model, ow.compile(case.model)


def extremes(model):
    """A model of one node, with an extreme in one number, which mutating bytes rarely gives."""

    def each_field(message, field, values):
        sound = getattr(message, field)
        for value in values:
            setattr(message, field, value)
            yield model.SerializeToString()
        setattr(message, field, sound)

    def each_item(items, values, store=lambda: None):
        for i, sound in enumerate(list(items)[:8]):
            for items[i] in [*values, sound]:
                store()
                yield model.SerializeToString()

    graph = model.graph
    if len(graph.node) != 1:
        return
    graph.name = "g"
    for output in graph.output:
        output.ClearField("type")
    for attribute in graph.node[0].attribute:
        yield from each_item(attribute.ints, INTEGERS)
        yield from each_item(attribute.floats, REALS)
        if attribute.type == attribute.INT:
            yield from each_field(attribute, "i", INTEGERS)
        if attribute.type == attribute.FLOAT:
            yield from each_field(attribute, "f", REALS)
    for weight in graph.initializer:
        items = np.frombuffer(weight.raw_data, np.int64).copy()
        yield from each_item(
            items, INTEGERS, lambda w=weight, i=items: setattr(w, "raw_data", i.tobytes())
        )
    for declared in graph.input:
        for dimension in declared.type.tensor_type.shape.dim:
            yield from each_field(dimension, "dim_value", [0, 1, 2**31, 2**40, 2**62])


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


def decisions():
    random = np.random.default_rng(0)
    return [random.bytes(length) for length in range(8, 40) for _ in range(30)]


def indexes():
    """A file of the engine in readers.cpp, and the entries of its index."""
    x = np.ones((64, 64), np.float32)
    graph = ow.Graph(lambda a: ow.linear(a["x"], a["w"]), {"x": ("f32", x.shape)}, {"w": x})
    with tempfile.TemporaryDirectory() as folder:
        ow.compile(graph, threads=1, weights_file=(file := Path(folder, "weights")))
        content = file.read_bytes()
    index, identity = struct.unpack_from("<QQ", content, 24)
    return [content[:LARGEST], content[40 + identity : 32 + index]]


def main(folder):
    def place(reader, number):
        (folder / reader).mkdir(parents=True, exist_ok=True)
        return folder / reader / f"seed-{number}"

    makers = {"layout": layouts, "npy": arrays, "cache_entry": payloads}
    for reader, inputs in (makers | {"graph": decisions, "weights_file": indexes}).items():
        for number, data in enumerate(inputs()):
            place(reader, number).write_bytes(data)
    inputs = set()
    for number, (model, engine) in enumerate(models()):
        engine.save(place("engine_file", number))
        inputs.update([model.SerializeToString(), *extremes(model)])
        for declared in model.graph.input:
            for axis, dimension in enumerate(declared.type.tensor_type.shape.dim):
                dimension.dim_param = f"axis{axis}"
        inputs.add(model.SerializeToString())
    for number, data in enumerate(sorted(inputs)):
        place("onnx", number).write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
