"""A small model that asks for too much is refused before any of that work is done."""

import subprocess

import numpy as np
import onnx
import pytest

import opweave as ow
from onnx_text import parse
from processes import PROGRAM

ONE = {"x": np.ones(1, np.float32)}


def sizes(*values):
    return np.array(values, np.int64)


def expanding(source, side):
    """The sum of a square matrix of copies of `source`, times itself."""
    text = f"""g (float[1] x) => (float y) {{
        square = Expand({source}, shape)
        product = MatMul(square, square)
        total = ReduceSum<keepdims = 0>(product)
        y = Add(total, x)
    }}"""
    return parse(text, shape=sizes(side, side), one=np.ones(1, np.float32))


def looping(trips, condition, width=1):
    text = f"""g (float[1] x) => (float[1] y, float[n, w] all) {{
        y, all = Loop(trips, {condition}, x) <body = b (int64 i, bool go, float[1] v)
                => (bool more, float[1] next, float[w] each) {{
            more = Identity(go)
            next = Neg(v)
            each = Expand(v, width)
        }}>
    }}"""
    return parse(text, trips=np.array(trips), yes=np.array(True), width=sizes(width))


def refusal(model, feed=ONE, **limits):
    """The error's message, and the number of kernels that ran."""
    with ow.Context():
        with pytest.raises(ow.Error) as caught:
            ow.compile(model, **limits).run(feed)
        return str(caught.value), ow.stats()["kernel_runs"]


@pytest.mark.parametrize("source", ["x", "one"], ids=["in a run", "in folding"])
@pytest.mark.parametrize(
    ("side", "limits", "name"),
    [
        (1 << 20, {}, "memory_limit of 1099511627776"),
        (600, {"memory_limit": 1 << 20}, "memory_limit of 1048576"),
        (600, {"operation_limit": 4e8}, "operation_limit"),
    ],
)
def test_a_large_product_is_refused_before_it_runs(source, side, limits, name):
    message, kernels = refusal(expanding(source, side), **limits)
    assert name in message and kernels == 0


@pytest.mark.parametrize("source", ["x", "one"])
def test_a_model_within_its_limits_runs_again_and_again(source):
    engine = ow.compile(expanding(source, 600), memory_limit=8 << 20, operation_limit=5e8)
    for _ in range(3):
        assert engine.run(ONE)[0].item() == pytest.approx(600**3 + 1)


@pytest.mark.parametrize("source", ["x", "one"])
def test_values_that_are_alive_together_count_together(source):
    names = [f"v{i}" for i in range(8)]
    waves = "\n".join(f"v{i} = Sin(v{i - 1})" for i in range(1, 8))
    text = f"""g (float[1] x) => (float[n] y) {{
        v0 = Tile({source}, count)
        {waves}
        y = Concat<axis = 0>({", ".join(names)})
    }}"""
    model = parse(text, count=sizes(1 << 18), one=np.ones(1, np.float32))
    assert "memory_limit" in refusal(model, memory_limit=6 << 20)[0]
    assert ow.compile(model, memory_limit=32 << 20).run(ONE)[0].shape == (8 << 18,)


def test_what_is_computed_while_a_graph_is_traced_counts():
    text = """g (float[1] x) => (float[n] y) {
        shape = Constant<value = int64[1] {100000000}>()
        zeros = ConstantOfShape(shape)
        waves = Cos(zeros)
        y = Add(waves, x)
    }"""
    assert "memory_limit" in refusal(parse(text), memory_limit=1 << 20)[0]
    graph = ow.Graph(lambda a: a["x"] + ow.arange(0, 1 << 31).astype("f32"), {"x": ("f32", [1])})
    assert "memory_limit" in refusal(graph, memory_limit=1 << 20)[0]
    assert "operation_limit" in refusal(graph, operation_limit=1e6)[0]


def test_a_size_from_data_is_held_to_the_limit_and_the_engine_stays_usable():
    text = "g (float[1] x, int64[1] count) => (float[n] y) { y = Tile(x, count) }"
    engine = ow.compile(parse(text), memory_limit=1 << 20)
    for _ in range(2):
        with pytest.raises(ow.Error, match="memory_limit"):
            engine.run(ONE | {"count": sizes(1 << 30)})
        assert engine.run(ONE | {"count": sizes(5)})[0].shape == (5,)


def test_a_loop_of_too_many_trips_never_starts():
    message, kernels = refusal(looping(1 << 40, '""'))
    # The one call makes the condition that the body starts with.
    assert "trip_limit of 10000000" in message and kernels == 1


def test_a_loop_that_never_ends_is_stopped():
    assert "trip_limit of 50" in refusal(looping(1 << 62, "yes"), trip_limit=50)[0]
    assert "operation_limit" in refusal(looping(1 << 62, "yes"), operation_limit=1000)[0]


def test_what_a_loop_collects_counts():
    endless = looping(1 << 62, "yes", width=1 << 16)
    assert "memory_limit" in refusal(endless, memory_limit=4 << 20, trip_limit=100)[0]
    engine = ow.compile(looping(20_000, "yes"), memory_limit=1 << 20, trip_limit=20_000)
    for _ in range(2):
        assert engine.run(ONE)[1].shape == (20_000, 1)


@pytest.mark.parametrize("name", ["memory_limit", "operation_limit", "trip_limit"])
def test_a_negative_limit_is_an_error(name):
    with pytest.raises(ow.Error, match=name):
        ow.Context(**{name: -1})


def test_the_cli_takes_the_limits(tmp_path):
    onnx.save(expanding("x", 600), model := tmp_path / "model.onnx")
    command = [PROGRAM, "bench", model, "--operation-limit", "1e6"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0 and "operation_limit" in result.stderr


def test_the_nodes_of_a_growing_graph_count_as_memory():
    calls = 0

    def endless(arrays):
        nonlocal calls
        x = arrays["x"]
        while True:
            x, calls = ow.neg(x), calls + 1

    with pytest.raises(ow.Error, match="memory_limit"):
        ow.compile(ow.Graph(endless, {"x": ("f32", [1])}), memory_limit=4 << 20)
    assert calls < 10_000


@pytest.mark.parametrize("mode", ["nearest", "cubic"])
def test_the_tables_of_a_resize_count_before_they_are_made(mode):
    text = f"""g (float[1] x) => (float[n] y) {{ y = Resize<mode = "{mode}">(x, , , sizes) }}"""
    message, kernels = refusal(parse(text, sizes=sizes(1 << 29)), memory_limit=1 << 30)
    assert "memory_limit" in message and kernels == 0
