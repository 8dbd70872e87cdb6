"""Tuned plans across processes, and stores written in Python."""

import signal
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import opweave as ow
from processes import finish, opweave, run, start

# Past this size a write fails with the signal SIGXFSZ, or with an error if that is ignored.
SMALL_DISK = """
    import resource, signal
    signal.signal(signal.SIGXFSZ, signal.{})
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ow.relu(np.ones(1 << 20, np.float32))  # The thread pool's own files come first.
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
"""


def test_a_second_process_tunes_nothing(tmp_path):
    first, _ = run("convolve(range(3), tune=True)", OPWEAVE_CACHE_DIR=tmp_path)
    second, errors = run(f"convolve(range(3), tune=True, cache_dir={str(tmp_path)!r})")
    assert (first["tunings"], first["disk_hits"]) == (3, 0)
    assert (second["tunings"], second["disk_hits"], errors) == (0, 3, "")


def test_another_instruction_set_is_a_miss_and_shares_the_folder(tmp_path):
    run("convolve([0], tune=True)", OPWEAVE_CACHE_DIR=tmp_path)
    counters, errors = run("convolve([0])", OPWEAVE_CACHE_DIR=tmp_path, OPWEAVE_MAX_ISA="baseline")
    assert (counters["disk_hits"], errors) == (0, "")


def test_eight_processes_share_a_folder_while_some_die_in_mid_write(tmp_path):
    doomed = [
        start(
            SMALL_DISK.format("SIG_DFL") + f"    convolve([{w}, {100 + w}], tune=True)",
            OPWEAVE_CACHE_DIR=tmp_path,
        )
        for w in range(3)
    ]
    others = [
        start(f"convolve([(w + {i}) % 8 for w in range(8)], tune=True)", OPWEAVE_CACHE_DIR=tmp_path)
        for i in range(5)
    ]
    for process in doomed:
        process.communicate()
        assert process.returncode == -signal.SIGXFSZ
    for process in others:
        counters, errors = finish(process)
        assert (counters["tunings"] + counters["disk_hits"], errors) == (8, "")
    assert [path.stat().st_size for path in tmp_path.glob("*partial*")] == [100] * 3
    assert opweave("cache", "verify", "--cache-dir", tmp_path) == {"checked": 8, "damaged": {}}
    assert run("convolve(range(8), tune=True)", OPWEAVE_CACHE_DIR=tmp_path)[0]["disk_hits"] == 8


def test_a_full_disk_is_a_miss_and_one_warning(tmp_path):
    script = SMALL_DISK.format("SIG_IGN") + "    convolve(range(3), tune=True)"
    counters, errors = run(script, OPWEAVE_CACHE_DIR=tmp_path)
    assert counters["tunings"] == 3
    assert errors.count("not being saved") == 1
    assert list(tmp_path.iterdir()) == []


def test_a_read_only_store_serves_what_it_has():
    # Not under tmp_path, which only its owner can enter.
    with tempfile.TemporaryDirectory() as folder:
        run("convolve(range(2), tune=True)", OPWEAVE_CACHE_DIR=folder)
        Path(folder).chmod(0o555)
        script = """
            import os
            if os.getuid() == 0:  # Root may write anywhere.
                os.setuid(65534)
            convolve(range(4), tune=True)
        """
        counters, errors = run(script, OPWEAVE_CACHE_DIR=folder)
    assert (counters["disk_hits"], counters["tunings"]) == (2, 2)
    assert errors.count("not being saved") == 1


class DictStore(dict):
    load = dict.get
    save = dict.__setitem__


def convolve_with(store):
    ow.plan_cache.clear()
    with ow.Context(tune=True, tune_budget=0.002, store=store, winograd=False):
        y = ow.conv(np.ones((1, 32, 12, 12), np.float32), np.ones((32, 32, 3, 3), np.float32))
        assert (y.numpy() == 288).all()
        return ow.stats()["tunings"], ow.stats()["disk_hits"]


def test_a_store_can_be_written_in_python():
    store = DictStore()
    assert convolve_with(store) == (1, 0)
    assert convolve_with(store) == (0, 1)
    with pytest.warns(RuntimeWarning, match="not an opweave entry"):
        assert convolve_with(DictStore.fromkeys(store, b"rubbish")) == (1, 0)


def test_a_python_store_that_raises_is_a_miss():
    class Offline(DictStore):
        def load(self, name):
            raise ConnectionError("no route")

    with pytest.warns(RuntimeWarning, match="Offline: ConnectionError"):
        assert convolve_with(Offline()) == (1, 0)
    with pytest.raises(ow.Error, match="load and save"):
        ow.Context(store="plans")


def test_contexts_share_a_python_store_and_it_can_end_the_program():
    class Counting(DictStore):
        saves = 0

        def save(self, name, data):
            self.saves += 1

    store = Counting()
    convolve_with(store)
    with ow.Context(tune=True, tune_budget=0.002, store=store, winograd=False):
        ow.conv(np.ones((1, 32, 12, 12), np.float32), np.ones((32, 32, 3, 3), np.float32))
    assert store.saves == 1

    class Exiting(DictStore):
        def load(self, name):
            raise SystemExit(3)

    with pytest.raises(SystemExit), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        convolve_with(Exiting())


def test_processes_together_stay_under_the_limit(tmp_path):
    scripts = [f"convolve(range({i}, 24, 4), tune=True, cache_limit=4000)" for i in range(4)]
    for process in [start(script, OPWEAVE_CACHE_DIR=tmp_path) for script in scripts]:
        assert finish(process)[1] == ""
    assert 0 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 4000


def test_deterministic_mode_gives_the_same_bits_in_another_process():
    script = """
        import hashlib
        random = np.random.default_rng(0)
        shapes = (8, 32, 20, 20), (8, 32, 22, 22), (32, 32, 3, 3)
        with ow.Context(threads=2, deterministic=True, tune=True):
            grads = ow.conv_backward(*(random.standard_normal(s, np.float32) for s in shapes))
        print(json.dumps([hashlib.sha256(g.numpy().tobytes()).hexdigest() for g in grads]))
    """
    assert run(script)[0] == run(script)[0]


@pytest.mark.parametrize(
    ("call", "length"),
    [
        ("ow.conv(x, weights)", 200_000),
        ("ow.conv_transpose(x, weights, stride=2)", 60_000),
        ("ow.conv_backward(x, x, weights, padding=1)", 15_000),
    ],
)
def test_onednn_holds_little_for_long_signals_of_ever_new_lengths(call, length):
    """At these lengths each primitive holds up to 5 MiB, and oneDNN's cache has room for all."""
    script = f"""
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096 / 2**20

        signal = ow.zeros((1, 8, {length} + 40), layout="acb")
        weights = ow.freeze(np.ones((8, 8, 3), np.float32))
        ow.plan_cache.limit = 1 << 20
        sizes = []
        with ow.Context(only="onednn"):
            for more in range(40):
                x = signal[..., : {length} + more]
                {call}
                sizes.append(resident())
        print(json.dumps(sizes[-1] - sizes[0]))
    """
    assert run(script, ONEDNN_PRIMITIVE_CACHE_CAPACITY="128")[0] < 64


def test_memory_levels_off_over_ten_thousand_shapes():
    """At the default limits, which docs/plan-cache.md says stay under 512 MiB."""
    script = """
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096 / 2**20

        image, matrix = ow.zeros((1, 16, 2, 5100), layout="nhwc"), ow.zeros((5100, 16))
        weights = ow.freeze(np.ones((16, 16, 1, 3), np.float32))
        sizes = [resident()]
        with ow.Context(only="onednn"):
            for i in range(5000):
                ow.conv(image[..., : 8 + i], weights)
                ow.linear(matrix[: 8 + i], weights[:, :, 0, 0])
                if i % 1000 == 999:
                    sizes.append(resident())
            print(json.dumps([sizes, ow.stats()["plan_builds"], ow.plan_cache.used]))
    """
    (sizes, builds, used), _ = run(script)
    print(sizes)
    assert builds == 10_000
    assert used <= ow.plan_cache.limit
    assert max(sizes) - sizes[0] < 512
    assert sizes[-1] - sizes[2] < 0.2 * (sizes[2] - sizes[0])
