"""How Python's objects reach an engine and come back: Graph, compile and Engine."""

import gc
import pathlib
import threading
import weakref

import numpy as np
import pytest

import opweave as ow
from processes import run

W = np.arange(6, dtype=np.float32).reshape(3, 2) - 2
X = np.arange(12, dtype=np.float32).reshape(4, 3) - 5


def layer(a):
    with ow.NodeName("dense"):
        y = ow.matmul(a["x"], a["w"])
    return [ow.relu(ow.add(y, 0.5)), a["x"][:, ::2].transpose()]


def graph(body=layer, batch="batch", outputs=("y", "columns")):
    return ow.Graph(body, inputs={"x": ("f32", [batch, 3])}, weights={"w": W}, outputs=outputs)


def check(outputs, x=X, w=W):
    assert isinstance(outputs, list)
    np.testing.assert_array_equal(outputs[0], np.maximum(x @ w + 0.5, 0))
    np.testing.assert_array_equal(outputs[1], x[:, ::2].T)


class Shelf(dict):
    load = dict.get

    def save(self, name, data):
        self[name] = data


def test_inputs_go_by_name_in_order_or_alone():
    engine = ow.compile(graph())
    for inputs in ({"x": X}, [X], (ow.from_dlpack(X),), X):
        check(engine.run(inputs))
    check(engine.run({"x": X[::-2]}), X[::-2])


def test_a_number_is_an_input_without_axes_and_none_takes_the_default():
    inputs = {"x": (np.float32, None), "factor": ("f32", [])}
    weights = {"factor": np.array(2, np.float32)}
    engine = ow.compile(ow.Graph(lambda a: ow.mul(a["x"], a["factor"]), inputs, weights))
    for rest, factor in (([], 2), ([None], 2), ([3], 3), ([np.float32(4)], 4)):
        np.testing.assert_array_equal(engine.run([X, *rest])[0], factor * X)


def test_results_go_to_the_given_destinations():
    y = np.zeros((2, 4), np.float32).T
    outputs = ow.compile(graph()).run({"x": X}, out=[y, None])
    check([y, outputs[1]])
    assert outputs[0].data_ptr == y.ctypes.data


def test_an_engine_describes_itself():
    engine = ow.compile(graph(), max_programs=2)
    assert engine.inputs == graph().inputs == {"x": ("f32", ("batch", 3))}
    assert engine.output_names == ["y", "columns"]
    assert engine.weights["w"].is_frozen
    assert engine.usage.programs == 0
    for batch in (1, 2, 3):
        engine.warmup({"x": (batch, 3)})
    assert engine.usage.programs == 2


def test_settings_default_to_the_current_policy():
    with ow.Context(threads=1, precision="bf16", deterministic=True):
        policy = ow.compile(graph(), precision="f32").policy
    assert (policy["threads"], policy["precision"], policy["deterministic"]) == (1, "f32", True)


def test_the_report_has_steps_a_table_and_a_picture():
    engine = ow.compile(graph())
    report = engine.explain({"x": X}, timed_runs=1)
    step = next(step for step in report.steps if step.operation.startswith("matmul"))
    assert (step.dtype, step.shape, step.name) == ("f32", (4, 2), "dense")
    assert step.flops > 0 and step.seconds is not None
    assert step.kernel in str(report)
    assert report.graphviz().startswith("digraph")
    assert engine.explain(X).steps[0].seconds is None


def test_a_clone_outlives_its_parent_and_graph_and_shares_refits():
    engine = ow.compile(graph(lambda a: layer(a)))
    other = engine.clone()
    engine.refit({"w": -W})
    del engine
    gc.collect()
    check(other.run(X), w=-W)


@pytest.mark.parametrize("as_path", [str, pathlib.Path])
def test_a_saved_engine_is_known_by_content_and_keeps_its_precision(tmp_path, as_path):
    file = as_path(tmp_path / "é.onnx")
    ow.compile(graph(batch=4), precision="bf16").save(file)
    assert ow.compile(file).policy["precision"] == "bf16"
    exact = ow.compile(file, precision="f32")
    assert exact.policy["precision"] == "f32"
    check(exact.run(X))


def test_a_store_keeps_compiled_graphs():
    shelf = Shelf()
    with ow.Context():
        for _ in range(2):
            check(ow.compile(graph(), store=shelf).run(X))
        assert (ow.stats()["engine_builds"], ow.stats()["engine_hits"]) == (1, 1)


def test_a_symbolic_array_prints_without_being_read_and_is_useless_afterwards():
    seen = []

    def body(a):
        seen.append((a["x"], repr(a["x"])))
        return layer(a)

    engine = ow.compile(graph(body))
    check(engine.run(X))
    check(engine.run(-X), -X)
    [(escaped, shown)] = seen
    assert "symbolic" in shown and repr(escaped) == shown
    with pytest.raises(ow.Error, match="symbolic array"):
        ow.relu(escaped)


def test_a_body_that_reads_an_input_is_called_for_each_value():
    def body(a):
        return ow.relu(a["x"]) if a["flag"] else a["x"]

    engine = ow.compile(ow.Graph(body, {"x": ("f32", [4, 3]), "flag": ("bool", [])}))
    np.testing.assert_array_equal(engine.run([X, True])[0], np.maximum(X, 0))
    np.testing.assert_array_equal(engine.run([X, False])[0], X)


@pytest.mark.parametrize("batch", [4, "batch"])
@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt])
def test_an_exception_in_the_body_reaches_the_caller_intact(batch, kind):
    thrown = kind("mine")

    def body(a):
        raise thrown

    with pytest.raises(kind) as caught:
        ow.compile(graph(body, batch)).run(X)
    assert caught.value is thrown
    assert caught.traceback[-1].name == "body"


def test_a_thread_that_waits_for_an_engine_lets_the_body_go_on():
    tracing, waiting = threading.Event(), threading.Barrier(6)

    def body(a):
        tracing.set()
        waiting.wait()
        return layer(a)

    engine = ow.compile(graph(body))
    finished = []

    def meanwhile(call):
        tracing.wait()
        waiting.wait()
        finished.append(call())

    calls = (
        lambda: engine.run(X),
        lambda: engine.clone().warmup({"x": X.shape}),
        lambda: engine.refit({"w": W}),
        lambda: engine.explain(X),
        lambda: engine.usage,
    )
    threads = [threading.Thread(target=meanwhile, args=[call]) for call in calls]
    for thread in threads:
        thread.start()
    check(engine.run(X))
    for thread in threads:
        thread.join()
    assert len(finished) == len(calls)


def test_cycles_through_the_body_and_the_store_are_collected():
    class Model(Shelf):
        def __init__(self):
            self.graph = graph(self.forward)
            self.engine = ow.compile(self.graph, store=self)
            self.other = self.engine.clone()

        def forward(self, a):
            return layer(a)

    model = Model()
    check(model.other.run(X))
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_engines_alive_at_exit_are_harmless():
    script = """
        import ctypes
        def body(a):
            return ow.add(a["x"], a["w"]), engine.weights["w"]
        ones = np.ones(3, np.float32)
        engine = ow.compile(ow.Graph(body, {"x": ("f32", ["n"])}, {"w": ones}))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine.clone()))
        print(json.dumps(engine.run(ones)[0].numpy().tolist()))
    """
    assert run(script) == ([2, 2, 2], "")


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda e: ow.compile(3), "compile: got int, expected a path"),
        (lambda e: ow.compile("nowhere.onnx"), "nowhere.onnx"),
        (lambda e: ow.compile(graph(), thread=1), "no option 'thread'"),
        (lambda e: ow.compile(graph(), store=3), "compile: store is int"),
        (lambda e: ow.Graph(layer, {"x": [2, 3]}), "'x': got .* expected a dtype and a shape"),
        (lambda e: ow.Graph(layer, {"x": ("f32", [1.5])}), "'x': got float"),
        (lambda e: ow.Graph(layer, weights=[W]), "weights: got list, expected a dict"),
        (lambda e: ow.compile(graph(lambda a: None, 4)), "output 0: got NoneType"),
        (lambda e: e.run({"z": X}), "no input 'z', expected one of x"),
        (lambda e: e.run({0: X}), "the key 0"),
        (lambda e: e.run({"x": "text"}), "input 'x': got str"),
        (lambda e: e.run([X, X]), "got 2 inputs, expected 1"),
        (lambda e: e.run({}), "'x' is missing"),
        (lambda e: e.run(X, out=[None]), "got 1 places for outputs, expected 2"),
        (lambda e: e.refit({"w": X}), "'w' has shape"),
    ],
)
def test_bad_arguments_get_an_error_that_names_them(call, message):
    with pytest.raises(ow.Error, match=message):
        call(ow.compile(graph()))


def test_a_run_adds_to_its_destinations_or_skips_them():
    graph = ow.Graph(lambda a: [ow.neg(a["x"]), ow.abs(a["x"]), a["x"]], {"x": ("f32", [2])})
    engine, x = ow.compile(graph), np.array([1, -2], np.float32)
    first, last = np.full((2, 2), 10, np.float32)
    results = engine.run(x, [first, ow.SKIP, last], accumulate=[True, False, False])
    assert (first.tolist(), results[1], last.tolist()) == ([9, 12], None, [1, -2])
    with pytest.raises(ow.Error, match="one for each of the 3"):
        engine.run(x, [first, None, last], accumulate=[True])
