"""The file of packed weights, which engines map."""

import gc
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import opweave as ow
from decoders import Decoder, cache_names, write_onnx
from fusion import normal
from processes import PROGRAM, run

X = normal(20, 256)


def layers(a):
    hidden = ow.lowbit_linear(a["x"], a["codes"], a["scales"], epilogue=["relu"])
    return ow.linear(hidden, a["matrix"], ow.exp(a["bias"]))


def weights_of(seed):
    codes, scales, _ = ow.lowbit_quantize(normal(300, 256, seed=seed))
    plain = {"codes": codes.numpy(), "scales": scales.numpy()}
    return plain | {"matrix": normal(99, 300, seed=seed), "bias": normal(99, seed=seed)}


def start(file, seed=0):
    """An engine, and the number of weights that it packed."""
    gc.collect()
    with ow.Context():
        graph = ow.Graph(layers, {"x": ("f32", X.shape)}, weights_of(seed))
        return ow.compile(graph, weights_file=file), ow.stats()["weight_packs"]


def check(engine, seed=0):
    expected = layers(weights_of(seed) | {"x": X}).numpy()
    np.testing.assert_allclose(engine.run({"x": X})[0].numpy(), expected, rtol=1e-4, atol=1e-2)


def packs(file, seed=0):
    engine, count = start(file, seed)
    check(engine, seed)
    return count


@pytest.fixture
def file(tmp_path):
    """A sound file, which no engine has open."""
    assert packs(tmp_path / "weights") == 4
    return tmp_path / "weights"


def test_a_second_start_packs_and_writes_nothing(file):
    before = file.stat()
    engine, count = start(file)
    assert count == 0
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert str(file) in Path("/proc/self/maps").read_text()
    check(engine)
    for name, weight in engine.weights.items():
        np.testing.assert_array_equal(weight.numpy(), weights_of(0)[name])


def flipped(position):
    def damage(data):
        changed = bytearray(data)
        changed[position] ^= 64
        return changed

    return damage


DAMAGE = {
    "empty": lambda data: b"",
    "only_its_start": lambda data: data[:9],
    "half": lambda data: data[: len(data) // 2],
    "version": flipped(16),
    "length_of_the_index": flipped(31),
    "index": flipped(80),
    "an_array": flipped(-30000),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_a_miss_and_is_mended(file, damage):
    file.write_bytes(damage(file.read_bytes()))
    assert packs(file) > 0
    assert packs(file) == 0


def test_another_models_file_is_replaced(file):
    size = file.stat().st_size
    assert [packs(file, seed=1), packs(file, seed=1)] == [4, 0]
    assert file.stat().st_size == size


@pytest.mark.parametrize("kind", ["another_kind_of_file", "a_folder", "a_pipe", "no_folder"])
def test_a_wrong_path_loses_nothing(tmp_path, kind):
    path = tmp_path / "name"
    if kind == "another_kind_of_file":
        path.write_text("my notes")
    elif kind == "a_folder":
        path.mkdir()
    elif kind == "a_pipe":
        os.mkfifo(path)
    else:
        path /= "weights"
    with pytest.warns(RuntimeWarning, match=f"the packed weights are not kept in {path}"):
        assert packs(path) == 4
    assert kind != "another_kind_of_file" or path.read_text() == "my notes"


@pytest.mark.parametrize(
    "command", [": > weights", "cp other weights", "mv other weights", "rm weights"]
)
def test_an_engine_outlives_whatever_happens_to_its_file(file, command):
    engine, _ = start(file)
    file.with_name("other").write_bytes(bytes(file.stat().st_size))
    subprocess.run(command, shell=True, cwd=file.parent, check=True, timeout=30)
    check(engine)


@pytest.mark.parametrize("openmp_restarts", ["TRUE", "FALSE"])
def test_a_forked_child_outlives_it_too(tmp_path, openmp_restarts):
    script = f"""
        import os, signal
        graph = ow.Graph(
            lambda a: ow.linear(a["x"], a["w"]),
            {{"x": ("f32", [20, 256])}},
            {{"w": np.ones((256, 256), np.float32)}},
        )
        engine = ow.compile(graph, weights_file="{tmp_path}/weights")
        if os.fork() == 0:
            signal.alarm(120)
            os.truncate("{tmp_path}/weights", 0)
            os._exit(int((engine.run([np.ones((20, 256), np.float32)])[0].numpy() != 256).any()))
        print(os.wait()[1])
    """
    assert run(script, KMP_INIT_AT_FORK=openmp_restarts)[0] == 0


def test_a_file_that_is_open_for_writing_is_read_and_not_mapped(file):
    with file.open("r+b") as writer:
        engine, count = start(file)
        writer.truncate(0)
    assert count == 0
    check(engine)


def test_a_refit_leaves_the_file_alone(file):
    before = file.read_bytes()
    engine, _ = start(file)
    engine.refit(weights_of(2))
    check(engine, seed=2)
    assert file.read_bytes() == before


def test_a_decoder_takes_its_weights_once_and_a_second_process_shares_them(tmp_path):
    decoder = Decoder(width=1024, layers=6, key_heads=4, hidden=4096, bits=8, vocabulary=4000)
    write_onnx(decoder, "float32", tmp_path / "model.onnx")
    script = f"""
        def status(name):
            return 1024 * int(open("/proc/self/status").read().split(name + ":")[1].split()[0])

        state = {cache_names(decoder)}
        inputs = {{name: np.zeros((1, 4, 8, 64), np.float32) for name in state.values()}}
        inputs |= {{"input_ids": np.array([[5]]), "attention_mask": np.ones((1, 1), np.int64)}}
        resident, private = status("VmRSS"), status("RssAnon")
        engine = ow.compile("{tmp_path}/model.onnx", state=state, weights_file="{tmp_path}/weights")
        logits = engine.run(inputs)[0].numpy()
        sizes = status("VmHWM") - resident, status("RssAnon") - private
        print(json.dumps([*sizes, ow.stats()["weight_packs"], float(logits.sum())]))
    """
    first, second = (run(script)[0] for _ in range(2))
    size = decoder.weight_bytes(4)
    for peak, private, _, _ in (first, second):
        # The importer's and the kernels' code are resident too.
        assert peak < 1.2 * size + 20 * 2**20
        assert private < 0.1 * size
    assert (first[2] > 0, second[2]) == (True, 0)
    assert first[3] == second[3]


def test_the_cli_keeps_the_file(tmp_path, file):
    start(None)[0].save(tmp_path / "model.engine")
    shutil.move(file, tmp_path / "ours")
    subprocess.run([PROGRAM, "run", tmp_path / "model.engine", "--weights-file", file], check=True)
    assert file.stat().st_size == (tmp_path / "ours").stat().st_size
