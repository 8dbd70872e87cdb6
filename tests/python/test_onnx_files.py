"""External data, and files that are not the model that they should be."""

import io
import os
import pickle
import subprocess
import sys
import textwrap
import zipfile

import numpy as np
import onnx
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import opweave as ow
from onnx_text import parse
from processes import PROGRAM

W = np.array([1, 2, 3], np.float32)
ADD = "g (float[n] x) => (float[3] y) { y = Add(x, w) }"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (POINTER, "it is a Git LFS pointer"),
        (zipped(), "it is a zip archive, such as a PyTorch checkpoint"),
        (pickle.dumps({"w": 1}, 2), "it is a Python pickle, such as a PyTorch checkpoint"),
        (safetensors.numpy.save({"w": W}), "it is a safetensors file"),
        (b"<!DOCTYPE html>", "it is damaged or not an ONNX model"),
        (b"\x3a\xff\xff\xff\xff\xff\xff\xff\x7f", "it is truncated"),
    ],
    ids=["empty", "pointer", "zip", "pickle", "safetensors", "page", "huge field"],
)
def test_a_file_of_another_kind_is_named_for_what_it_is(content, message, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ow.Error, match=rf"cannot load .*model\.onnx: {message}"):
        ow.compile(path)


def test_a_path_that_is_no_file_is_an_error(tmp_path):
    with pytest.raises(ow.Error, match="No such file"):
        ow.compile(tmp_path / "absent.onnx")
    with pytest.raises(ow.Error, match="not a regular file"):
        ow.compile(tmp_path)


def test_a_model_that_is_cut_anywhere_is_called_truncated():
    model = parse(ADD, w=W)
    del model.opset_import[1]
    whole = model.SerializeToString()
    for size in range(1, len(whole)):
        with pytest.raises(ow.Error, match="it is truncated"):
            ow.compile(whole[:size])


def test_a_model_with_any_byte_changed_runs_or_gets_an_error():
    whole = parse(ADD, w=W).SerializeToString()
    outcomes = set()
    for position in range(len(whole)):
        for flip in (1, 8, 128):
            damaged = bytearray(whole)
            damaged[position] ^= flip
            try:
                ow.compile(damaged).run([W])
                outcomes.add("ran")
            except ow.Error as error:
                outcomes.add(error.code)
    assert {"ran", "invalid_argument"} <= outcomes
    assert "internal" not in outcomes


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Add(x, y) y = Relu(a)", "the graph has a cycle: the node 'a'"),
        ("y = Add(x, y)", "the graph has a cycle"),
        ("y = Relu(x) y = Neg(x)", "the value 'y' is defined twice"),
        ("w = Relu(x) y = Neg(w)", "the value 'w' is defined twice"),
        ("y = Add(x, z)", "no input, initializer or node gives the value 'z'"),
        ("a = Relu(x)", "no input, initializer or node gives the value 'y'"),
    ],
)
def test_a_graph_that_is_wired_wrongly_is_an_error(nodes, message):
    with pytest.raises(ow.Error, match=message):
        ow.compile(parse(f"g (float[n] x) => (y) {{ {nodes} }}", w=W))


def test_graphs_that_are_nested_too_deep_are_refused():
    model = parse("g (bool c) => (c) {}")
    graph = model.graph
    for _ in range(33):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
    graph.name = "innermost"
    with pytest.raises(ow.Error, match="nesting graphs more than 32 deep"):
        ow.compile(model)


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ([2**40], "it has 12 bytes, expected 4398046511104"),
        ([-3], "-3"),
        ([2**62, 4], "is too large"),
        ([1] * 9, "8"),
    ],
)
def test_a_tensor_whose_shape_does_not_fit_its_bytes_is_an_error(dims, message):
    model = parse(ADD, w=W)
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(ow.Error, match=f"the tensor 'w': .*{message}"):
        ow.compile(model)


@pytest.fixture
def folder(tmp_path):
    """A model's folder with the data `w.bin`, beside a file that the model must not read."""
    (folder := tmp_path / "model").mkdir()
    (folder / "w.bin").write_bytes(b"!" + W.tobytes())
    (tmp_path / "model.bin").write_bytes(W.tobytes())
    return folder


def save_external(folder, **entries):
    model = parse(ADD)
    tensor = model.graph.initializer.add(name="w", dims=[3], data_type=1, data_location="EXTERNAL")
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    (path := folder / "model.onnx").write_bytes(model.SerializeToString())
    return path


def test_external_data_is_read_at_any_offset_and_through_links_that_stay_inside(
    folder, monkeypatch
):
    (folder / "link.bin").symlink_to("w.bin")
    (folder.parent / "alias").symlink_to(folder)
    save_external(folder, location="link.bin", offset=1)
    monkeypatch.chdir(folder)
    for path in ("model.onnx", folder.parent / "alias" / "model.onnx"):
        assert_array_equal(ow.compile(path).run([W])[0], 2 * W)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../model.bin"}, "lies outside the model's folder"),
        ({"location": "{parent}/model.bin"}, "lies outside the model's folder"),
        ({"location": "up/model.bin"}, "is a link that leads outside"),
        ({"location": "absent.bin"}, "cannot be read: No such file"),
        ({"location": "pointer.bin"}, "is a Git LFS pointer"),
        ({"location": "pipe"}, "not a regular file"),
        ({"offset": 2}, "is truncated: it has 13 bytes, expected 12 from offset 2"),
        ({"offset": 2**63 - 1}, "is truncated"),
        ({"offset": -1}, "its offset is '-1'"),
        ({"length": "12 bytes"}, "its length is '12 bytes'"),
        ({"length": 8}, "it has 8 bytes, expected 12"),
    ],
)
def test_bad_external_data_is_an_error(folder, entries, message):
    (folder / "up").symlink_to("..")
    (folder / "pointer.bin").write_bytes(POINTER)
    os.mkfifo(folder / "pipe")
    location = entries.get("location", "w.bin").format(parent=folder.parent)
    with pytest.raises(ow.Error, match=message):
        ow.compile(save_external(folder, **entries | {"location": location}))


def test_a_model_in_memory_has_no_folder_for_external_data(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(ow.Error, match="load the model from its file"):
        ow.compile(save_external(folder, location="w.bin").read_bytes())


def test_a_saved_engine_takes_new_shapes_without_the_model_or_its_external_data(tmp_path):
    model = parse("g (float[n, 3] x) => (y) { c = Constant() a = Add(x, w) y = Mul(a, c) }", w=W)
    constant = onnx.helper.make_attribute("value", onnx.numpy_helper.from_array(-W, "c"))
    model.graph.node[0].attribute.append(constant)
    path = tmp_path / "model.onnx"
    onnx.save(
        model,
        path,
        save_as_external_data=True,
        location="data",
        size_threshold=0,
        convert_attribute=True,
    )
    assert (tmp_path / "data").stat().st_size == 2 * W.nbytes
    ow.compile(path).save(tmp_path / "engine")
    path.unlink()
    (tmp_path / "data").unlink()
    x = np.ones((2, 3), np.float32)
    assert_array_equal(ow.compile(tmp_path / "engine").run([x])[0], (x + W) * -W)


def field(number, payload):
    length = len(payload)
    head = [number << 3 | 2]
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + payload


@pytest.mark.parametrize(
    ("count", "message"), [(1_000_001, "1000000 nodes"), (4_000_001, "4000000 fields")]
)
def test_a_model_beyond_the_limits_is_refused(count, message):
    model = field(8, b"\x10\x11") + field(7, field(1, b"") * count)
    with pytest.raises(ow.Error, match=message) as raised:
        ow.compile(model)
    assert raised.value.code == "unsupported"


@pytest.mark.parametrize(("kind", "call"), [("int64", "Tile(x, n)"), ("float", 'Resize(x, "", n)')])
def test_a_list_of_options_beyond_the_limit_is_refused_unread(kind, call):
    model = parse(f"g (float[2] x, {kind}[{2**40}] n) => (float[m] y) {{ y = {call} }}")
    with pytest.raises(ow.Error, match="beyond 65536"):
        ow.compile(model)


def test_a_file_beyond_two_gib_is_refused_unread(tmp_path):
    with (tmp_path / "large.onnx").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(ow.Error, match="beyond 2 GiB"):
        ow.compile(tmp_path / "large.onnx")


def test_c_reads_onnx_through_a_link_to_the_library_after_a_change_of_folder(tmp_path):
    (tmp_path / "model").write_bytes(
        parse("g (float[2] x) => (float[2] y) { y = Relu(x) }").SerializeToString()
    )
    (tmp_path / "link").symlink_to(PROGRAM.parents[1] / "lib/libopweave.so")
    script = f"""
        import ctypes, os
        library = ctypes.CDLL("./link")
        os.chdir("/")
        engine = ctypes.byref(ctypes.c_void_p())
        assert library.ow_engine_load({bytes(tmp_path / "model")}, None, None, engine) == 0
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=tmp_path, check=True)


def test_a_saved_engine_in_memory_is_named_for_what_it_is():
    with pytest.raises(ow.Error, match="a saved engine"):
        ow.compile(b"opweave engine\n")


def test_names_that_are_not_utf8_are_refused_or_shown_as_text():
    model = parse(
        "g (float[2] IN) => (float[2] y) { MID = Relu(IN) y = Sin(MID) }"
    ).SerializeToString()
    with pytest.raises(ow.Error, match="UTF-8"):
        ow.compile(model.replace(b"IN", b"I\xe9"))
    report = ow.compile(model.replace(b"MID", b"M\xe9D")).explain(np.ones(2, np.float32))
    assert report.steps[0].name == "M?D"


def hugging_face_snapshot(cache, shared):
    """A snapshot's folder of links. The files named in `shared` are in the store of all models."""
    repository = cache / "models--someone--adder"
    (folder := repository / "snapshots" / "0a1b" / "onnx").mkdir(parents=True)
    (repository / "blobs").mkdir()
    (cache / "blobs").mkdir()
    (cache / "blobs" / ".huggingface-shared-blobs").write_text("1\n")
    save_external(folder, location="model.onnx_data")
    (folder / "model.onnx_data").write_bytes(W.tobytes())
    for name, digest in (("model.onnx", "aa11"), ("model.onnx_data", "bb22")):
        blob = (folder / name).rename(repository / "blobs" / digest)
        (folder / name).symlink_to(f"../../../blobs/{digest}")
        if name in shared:
            (cache / "blobs" / digest[:2]).mkdir()
            blob.rename(cache / "blobs" / digest[:2] / digest)
            blob.symlink_to(f"../../blobs/{digest[:2]}/{digest}")
    return folder


@pytest.mark.parametrize(
    "shared", [[], ["model.onnx"], ["model.onnx_data"], ["model.onnx", "model.onnx_data"]], ids=str
)
def test_external_data_loads_from_the_hugging_face_cache(tmp_path, shared, monkeypatch):
    folder = hugging_face_snapshot(tmp_path, shared)
    monkeypatch.chdir(folder)
    for path in (folder / "model.onnx", "model.onnx"):
        assert_array_equal(ow.compile(path).run([W])[0], 2 * W)


@pytest.mark.parametrize(
    "target",
    ["cache/token", "cache/models--someone--adder/refs/main", "other/blobs/bb/bb22"],
    ids=["beside the repository", "beside the blobs", "in the store of another cache"],
)
@pytest.mark.parametrize("link", ["snapshots/0a1b/onnx/model.onnx_data", "blobs/bb22"])
def test_a_link_in_the_hugging_face_cache_may_lead_nowhere_else(tmp_path, target, link):
    folder = hugging_face_snapshot(tmp_path / "cache", [])
    hugging_face_snapshot(tmp_path / "other", [])
    (tmp_path / target).parent.mkdir(exist_ok=True)
    (tmp_path / target).write_bytes(W.tobytes())
    (link := folder.parents[2] / link).unlink()
    link.symlink_to(tmp_path / target)
    with pytest.raises(ow.Error, match="is a link that leads outside"):
        ow.compile(folder / "model.onnx")


def test_a_model_in_the_hugging_face_cache_may_not_name_a_blob_itself(tmp_path):
    path = save_external(hugging_face_snapshot(tmp_path, []), location="../../../blobs/bb22")
    with pytest.raises(ow.Error, match="lies outside the model's folder"):
        ow.compile(path)


def save_filled(folder, value, **external):
    """A model whose 32 weights of 256 KiB have this value everywhere."""
    weights = {f"w{i}": np.full(1 << 16, value, np.float32) for i in range(32)}
    folder.mkdir()
    model = parse(f"g (float[n] x) => (y) {{ y = Sum(x, {', '.join(weights)}) }}", **weights)
    onnx.save(model, folder / "model.onnx", **external)
    return folder / "model.onnx"


# Rewrites a file with two contents in turn. A pause leaves it whole for some loads to begin with.
REWRITE = """
import itertools, os, sys, time
path, *sources = sys.argv[1:]
contents = [open(source, "rb").read() for source in sources]
print(flush=True)
for turn, content in enumerate(itertools.cycle(contents)):
    time.sleep(0.002 * (turn % 11))
    os.truncate(path, 0)
    with open(path, "r+b") as file:
        file.write(content)
"""


@pytest.mark.parametrize("name", ["model.onnx", "data"])
def test_a_file_that_is_copied_over_while_it_loads_gives_an_error_or_one_whole_model(
    tmp_path, name
):
    external = {"save_as_external_data": True, "location": name} if name == "data" else {}
    path, *sources = (save_filled(tmp_path / str(value), value, **external) for value in range(3))
    files = [each.with_name(name) for each in (path, *sources)]
    loads, interruptions = 0, 0
    with subprocess.Popen(
        [sys.executable, "-c", REWRITE, *files], stdout=subprocess.PIPE
    ) as writer:
        try:
            writer.stdout.readline()
            while loads < 10 or interruptions < 10:
                assert writer.poll() is None
                try:
                    weights = ow.compile(path).weights.values()
                except ow.Error as error:
                    assert error.code == "invalid_argument"
                    interruptions += "it changed while it was being read" in str(error)
                else:
                    values = np.stack([weight.numpy() for weight in weights])
                    assert values.min() == values.max()
                    loads += 1
        finally:
            writer.kill()


def test_a_model_may_have_more_data_files_than_a_process_may_open(tmp_path):
    path = save_filled(
        tmp_path / "model", 1, save_as_external_data=True, all_tensors_to_one_file=False
    )
    script = f"""
        import resource, opweave
        resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))
        assert len(opweave.compile({str(path)!r}).weights) == 32
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)
