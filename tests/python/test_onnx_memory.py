"""Loading a model and folding its constants take memory for what is in use, and for no more."""

from itertools import pairwise

import numpy as np
import onnx
import pytest

import opweave as ow
import processes
from onnx_text import parse

MIB = 1 << 20
#: Each array has 1 MiB, so a model that kept one for each trip would take 300 MiB.
ELEMENTS, TRIPS = MIB // 4, 300

MEASURE = """
import re

def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10

x = np.zeros(1, np.float32)
ow.add(x, x)
before = peak()
engine = ow.compile(os.environ["MODEL"], threads=1)
results = [engine.run([x])[0].numpy().item()]
if "one" in engine.weight_names and os.environ["REFITS"] == "True":
    engine.refit({"one": np.array(2, np.float32)})
    results.append(engine.run([x])[0].numpy().item())
print(json.dumps([peak() - before, results]))
"""


def measure(model, folder, refits=False, **saving):
    """How far loading and running raised a new process's peak memory, and the results."""
    onnx.save(model, folder / "model.onnx", **saving)
    return processes.run("import os\n" + MEASURE, MODEL=folder / "model.onnx", REFITS=refits)[0]


def with_arrays(nodes):
    """`zeros` is an ordinary array during the import, and `ones` comes from the weight `one`."""
    text = f"""g (float[1] x) => (y) {{
        size = Constant <value_ints = [{ELEMENTS}]> ()
        trips = Constant <value_int = {TRIPS}> ()
        limit = Constant <value_float = {TRIPS}.0> ()
        unit = Constant <value_float = 1.0> ()
        yes = Constant <value = bool {{1}}> ()
        zeros = ConstantOfShape(size)
        ones = Expand(one, size)
        {nodes}
    }}"""
    return parse(text, one=np.array(1, np.float32))


def loop(body, inputs="trips, "):
    return f"last = Loop({inputs}, zeros) <body = b (i, c, v) => (more, next) {{ {body} }}>"


def chain(step):
    names = ["zeros", *(f"v{i}" for i in range(TRIPS - 1)), "last"]
    return " ".join(f"{b} = Add({a}, {step})" for a, b in pairwise(names))


ADD_ONES = "more = Identity(c) next = Add(v, ones)"
ADD_TO_INPUT = " top = ReduceMax <keepdims = 0> (last) y = Add(x, top)"
UNTIL_LIMIT = "next = Add(v, ones) high = ReduceMax <keepdims = 0> (next) more = Less(high, limit)"
FOLDED = {
    "a loop over a weight": (loop(ADD_ONES) + ADD_TO_INPUT, [TRIPS, 2 * TRIPS]),
    "a chain over a weight": (chain("ones") + ADD_TO_INPUT, [TRIPS, 2 * TRIPS]),
    "a chain of ordinary arrays": (chain("unit") + ADD_TO_INPUT, [TRIPS]),
    "a loop whose condition is read on each trip": (
        loop(UNTIL_LIMIT, ", yes") + ADD_TO_INPUT,
        [TRIPS],
    ),
    "a loop whose result is read as a bound": (
        loop(ADD_ONES)
        + """ top = ReduceMax <keepdims = 0> (last) whole = Cast <to = 7> (top)
        none = Constant <value_int = 0> () step = Constant <value_int = 1> ()
        steps = Range(none, whole, step) count = Size(steps) real = Cast <to = 1> (count)
        y = Add(x, real)""",
        [TRIPS],
    ),
    "a loop that makes an ordinary array on each trip": (
        loop("""more = Identity(c) real = Cast <to = 1> (i) filled = Add(zeros, real)
             scaled = Mul(filled, one) next = Max(v, scaled)""")
        + ADD_TO_INPUT,
        [TRIPS - 1, 2 * (TRIPS - 1)],
    ),
    "a loop with a scan output": (
        """last, highs = Loop(trips, , zeros) <body = b (i, c, v) => (c, next, high) {
            next = Add(v, ones) high = ReduceMax <keepdims = 0> (next)
        }>
        top = ReduceMax <keepdims = 0> (last) shifted = Add(x, top)
        low = ReduceMin <keepdims = 0> (highs) y = Sub(shifted, low)""",
        [TRIPS - 1, 2 * (TRIPS - 1)],
    ),
}


@pytest.mark.parametrize("name", FOLDED)
def test_memory_stays_level_while_constants_are_folded_and_refitted(name, tmp_path):
    nodes, expected = FOLDED[name]
    growth, results = measure(with_arrays(nodes), tmp_path, refits=len(expected) > 1)
    assert results == expected
    assert growth < 64 * MIB


@pytest.mark.parametrize("reads_the_state", [True, False])
def test_reading_on_each_trip_does_not_repeat_the_earlier_trips(reads_the_state):
    trips = 50

    def step(state):
        """Otherwise the read computes only what the next state is made from."""
        total = ow.add(state, state)
        state = ow.abs(total)
        return state, ow.max(state if reads_the_state else total)

    def body(arrays):
        x = arrays["x"]
        for trip in range(trips):
            x, top = step(x)
            assert top.numpy() == 2 ** (trip + 1)
        return [x]

    engine = ow.compile(ow.Graph(body, inputs={"x": ("f32", ["n"])}))
    with ow.Context():
        engine.run([np.ones(ELEMENTS, np.float32)])
        # Each trip has three calls, of which two may be fused.
        assert 2 * trips <= ow.stats()["kernel_runs"] <= 3 * trips


@pytest.mark.parametrize("form", ["raw", "floats", "external"])
def test_a_weight_is_in_memory_only_once_while_it_loads(form, tmp_path):
    model = parse("g (float[1] x) => (y) { top = ReduceMax(w) y = Add(x, top) }")
    values = np.ones(16 * ELEMENTS * 4, np.float32)
    tensor = onnx.numpy_helper.from_array(values, "w").SerializeToString()
    if form == "floats":
        # A packed `float_data` differs from `raw_data` only in its field's number.
        tensor = tensor.replace(bytes([9 << 3 | 2]), bytes([4 << 3 | 2]), 1)
    model.graph.initializer.add().ParseFromString(tensor)
    growth, results = measure(model, tmp_path, save_as_external_data=form == "external")
    assert results == [1]
    assert growth < 1.5 * values.nbytes
