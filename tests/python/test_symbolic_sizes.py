"""Bodies that opt in to symbolic sizes, and what an engine keeps over many shapes."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opweave as ow
import processes
from onnx_text import normal

BODIES = {
    "reshape": lambda x: x.reshape(x.shape[1], -1),
    "slices": lambda x: x[1:, : x.shape[1] // 2][:, None, ::-1],
    "index": lambda x: x[x.shape[0] - 1],
    "broadcast": lambda x: ow.sum(x, 0).broadcast_to(2 * x.shape[0] + 1, x.shape[1]),
    "operand": lambda x: ow.div(x, x.size),
    "option": lambda x: ow.pad(x, [0], [-x.shape[1] % 8]),
    "fill": lambda x: ow.fill(x.shape, value=2),
    "arange": lambda x: ow.add(x, ow.arange(x.shape[0], x.shape[0] + x.shape[1], dtype="f32")),
    "least": lambda x: x[: ow.min_of(*x.shape), : ow.max_of(x.shape[0] - 3, 1)],
    "split": lambda x: ow.split(x, [1, x.shape[1] - 1], 1)[1],
    "program": lambda x: ow.elementwise(lambda a: ow.mul(a, ow.exp(a)), x),
    "gradient": lambda x: ow.sum_backward(ow.sum(x, 1), x.shape, 1),
    "nonzero": lambda x: ow.nonzero(ow.greater(x, 0)),
    "sizes from data": lambda x: x[: ow.read_sizes(ow.argmax(x[:, 0]))[0]],
}
SHAPES = [(4, 4), (1, 1), (2, 7), (9, 2), (1, 16), (5, 1)]


def engine_of(function, **settings):
    traces = []

    def body(arrays):
        traces.append(None)
        return function(arrays["x"])

    graph = ow.Graph(body, {"x": ("f32", ["rows", "columns"])}, symbolic_sizes=True)
    return ow.compile(graph, **settings), traces


def assert_eager(engine, function, shape):
    x = normal(*shape)
    assert_allclose(
        engine.run([x])[0].numpy(), function(ow.from_dlpack(x)).numpy(), 1e-6, strict=True
    )


@pytest.mark.parametrize("name", BODIES)
def test_one_trace_serves_every_shape_and_so_does_its_file(name, tmp_path):
    function = BODIES[name]
    engine, traces = engine_of(function)
    assert_eager(engine, function, SHAPES[0])
    engine.save(tmp_path / "saved")
    loaded = ow.compile(tmp_path / "saved")
    for shape in SHAPES[1:]:
        assert_eager(engine, function, shape)
        assert_eager(loaded, function, shape)
    # Whether a size from data is negative is a guard, and that has one answer here.
    assert len(traces) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ow.mul(x, x.shape[1] ** -0.5),
        lambda x: ow.mul(x, 1 / x.shape[1]),
        lambda x: ow.mul(x, (x.shape[1] << 2) + (7 & x.shape[1]) + divmod(x.shape[1], 2)[1]),
        lambda x: ow.mul(x, round(+x.shape[1]) + deepcopy(x.shape)[1].bit_length()),
        lambda x: ow.mul(x, int(f"{x.shape[1]}{x.shape[1]!s}{x.shape[1]:02}")),
        lambda x: ow.add(x, np.arange(x.shape[1], dtype=np.float32)),
        lambda x: ow.add(x, np.ones(x.shape[1], np.float32)),
        lambda x: ow.add_n([x[:, i] for i in range(x.shape[1])]),
        lambda x: ow.mul(x, {3: 1.0, 5: 2.0}[x.shape[1]]),
    ],
)
def test_any_other_use_of_a_size_is_right_and_traces_once_for_each_value(function):
    engine, traces = engine_of(function)
    for shape in [(2, 3), (4, 5), (6, 3), (1, 5)]:
        assert_eager(engine, function, shape)
    assert len(traces) == 2


def test_a_saved_body_refuses_a_branch_that_it_never_took(tmp_path):
    engine, _ = engine_of(lambda x: ow.neg(x) if x.shape[0] > 3 else x)
    engine.run([normal(4, 2)])
    engine.save(tmp_path / "saved")
    loaded = ow.compile(tmp_path / "saved")
    assert_array_equal(loaded.run([normal(9, 9)])[0], -normal(9, 9))
    with pytest.raises(ow.Error, match="takes the same branches"):
        loaded.run([normal(2, 2)])


@pytest.mark.parametrize(
    "use",
    [
        lambda x, kept: ow.fill([kept]),
        lambda x, kept: x[:kept],
        lambda x, kept: ow.mul(x, kept),
        lambda x, kept: x if kept == x.shape[0] else ow.neg(x),
    ],
)
def test_a_size_from_an_earlier_trace_is_an_error(use):
    kept = []
    engine_of(lambda x: kept.append(x.shape[0]) or x)[0].run([normal(2, 3)])
    with pytest.raises(ow.Error, match=r"outside the call|two graphs"):
        engine_of(lambda x: use(x, kept[0]))[0].run([normal(4, 3)])


@pytest.mark.parametrize("guarded", [False, True])
def test_a_saved_body_takes_every_run_that_it_has_made(guarded, tmp_path):
    def body(a):
        # Fusing these two relies on equal sizes, so one trace is optimized twice.
        total = ow.add(ow.relu(a["x"]), a["y"])
        if guarded and next(asks):
            assert a["x"].shape[0] < 9
        count = ow.read_sizes(ow.sum(ow.greater(total, 0).astype("i64")))[0]
        return ow.neg(total) if count > 2 else ow.abs(total)

    asks = iter([False, True, True, True])
    graph = ow.Graph(body, {"x": ("f32", ["n"]), "y": ("f32", ["m"])}, symbolic_sizes=True)
    engine, ones = ow.compile(graph), np.ones(3, np.float32)
    feeds = [[ones, ones], [ones[:1], -5 * ones]]
    expected = [engine.run(feed)[0].numpy().tolist() for feed in feeds]
    engine.save(tmp_path / "saved")
    loaded = ow.compile(tmp_path / "saved")
    assert (
        [loaded.run(feed)[0].numpy().tolist() for feed in feeds] == expected == [[-2] * 3, [4] * 3]
    )


def test_warmup_compiles_and_packs_as_far_as_the_first_size_from_data(tmp_path):
    graph = ow.Graph(
        lambda a: ow.nonzero(ow.matmul(a["x"], a["w"])),
        {"x": ("f32", ["n", 96])},
        {"w": normal(96, 192)},  # Whole panels, with any width of vector.
        symbolic_sizes=True,
    )
    engine = ow.compile(graph, winograd=False)
    engine.warmup({"x": (64, 96)})
    assert (engine.usage.programs, engine.usage.packed) == (1, 96 * 192 * 4)
    with pytest.raises(ow.Error, match="expected a run first"):
        engine.save(tmp_path / "saved")


def test_one_program_serves_a_cache_of_fixed_capacity():
    def step(a):
        keys = ow.index_copy(a["keys"], a["at"], a["key"], 2)
        return keys, ow.attention(a["key"], keys, keys, lengths=ow.add(a["at"], 1))

    inputs = {"keys": ("f32", [1, 2, 16, 8]), "key": ("f32", [1, 2, 1, 8]), "at": ("i64", [1])}
    engine = ow.compile(ow.Graph(step, inputs, outputs=["new", "mixed"]), state={"new": "keys"})
    keys, every = np.full((1, 2, 16, 8), np.nan, np.float32), normal(1, 2, 16, 8)
    for at in range(16):
        key, seen = every[:, :, at : at + 1].copy(), every[:, :, : at + 1]
        _, mixed = engine.run({"keys": keys, "key": key, "at": np.array([at])})
        assert_allclose(mixed, ow.attention(key, seen, seen), 1e-5, 1e-6)
    assert_array_equal(keys, every)
    assert engine.usage.programs == 1


CAUSAL = """
import ctypes

def body(a):
    x = ow.linear(a["x"], a["w"])
    places = ow.arange(0, x.shape[1])
    mask = ow.where(ow.less(places[:, None], places), np.float32(-1e9), np.float32(0))
    return ow.matmul(ow.softmax(ow.add(ow.matmul(x, x.transpose()), mask)), x)

def resident():
    ctypes.CDLL(None).malloc_trim(0)
    return int(open("/proc/self/statm").read().split()[1]) * 4096

weights = {"w": np.ones((8, 8), np.float32)}
graph = ow.Graph(body, {"x": ("f32", ["batch", "length", 8])}, weights, symbolic_sizes=True)
engine = ow.compile(graph, threads=1)
shapes = [(batch, length) for batch in range(1, 26) for length in range(1, 201)]
levels = []
for i in [-1, *np.random.default_rng(0).permutation(len(shapes))]:
    engine.run([np.zeros((*shapes[i], 8), np.float32)])
    if ow.stats()["reshapes"] % 500 == 499:
        levels.append([resident(), engine.usage.shapes])
print(json.dumps([levels, ow.stats()]))
"""


def test_memory_is_level_over_5000_shapes_with_causal_masks():
    levels, stats = processes.run(CAUSAL)[0]
    assert stats["reshapes"] >= 4999
    assert (stats["engine_builds"], stats["weight_packs"]) == (1, 1)
    resident, kept = np.array(levels).T
    assert np.ptp(resident) < 4 << 20
    assert 0 < kept.max() < 4 << 20
