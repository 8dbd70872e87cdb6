"""ONNX models on changing shapes, with sizes from data, and with control flow."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opweave as ow
from onnx_text import normal, parse


def integers(*values):
    return np.array(values, np.int64)


def check(model, feeds):
    """Holds an engine to ONNX Runtime, and gives the counters of the runs after the first."""
    engine, session = ow.compile(model), onnxruntime.InferenceSession(model.SerializeToString())
    with ow.Context() as context:
        for i, feed in enumerate(feeds):
            named = dict(zip(engine.inputs, map(np.asarray, feed), strict=True))
            for got, expected in zip(engine.run(named), session.run(None, named), strict=True):
                assert_allclose(got.numpy(), expected, 1e-4, 1e-5, strict=True)
            if i == 0:
                context.reset_stats()
        return ow.stats()


WEIGHTS = {
    **{
        name: integers(value) for name, value in [("zero", 0), ("one", 1), ("two", 2), ("last", -1)]
    },
    "i0": np.array(0),
    "i1": np.array(1),
    "i2": np.array(2),
    "filters": normal(4, 4, 3, 3),
    "doubled": np.array([1, 1, 2, 2], np.float32),
    "stretched": np.array([1, 1, 1.5, 1.5], np.float32),
    "f0": np.array(0, np.float32),
    "f1": np.array(1, np.float32),
}
SIZES = "s = Shape(x) h = Gather(s, i2) hs = Unsqueeze(h, zero) "
NODES = {
    "reshape": SIZES + "to = Concat <axis = 0> (zero, hs, last) y = Reshape(x, to)",
    "flatten": "y = Flatten <axis = 2> (x)",
    "expand": SIZES + "r = ReduceMax <axes = [2]> (x) y = Expand(r, s)",
    "tile": SIZES + "times = Concat <axis = 0> (one, two, one, hs) y = Tile(x, times)",
    "slice": SIZES + "half = Div(hs, two) y = Slice(x, half, hs, last)",
    "split": "y, z = Split <axis = 1> (x)",
    "pad": SIZES + """more = Mod(hs, two)
        pads = Concat <axis = 0> (zero, zero, one, zero, zero, zero, more, zero)
        y = Pad(x, pads)""",
    "mask": SIZES + """square = Concat <axis = 0> (hs, hs)
        ones = ConstantOfShape <value = float[1] {1}> (square) lower = Trilu <upper = 0> (ones)
        y = MatMul(lower, x)""",
    "range": SIZES + "r = Range(i0, h, i1) y = Gather <axis = 2> (x, r)",
    "float range": SIZES + "f = Cast <to = 1> (h) y = Range(f0, f, f1)",
    "same padding": 'y = Conv <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, filters)',
    "pool": "y = MaxPool <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1]> (x)",
    "upsample": "y = Resize(x, , doubled)",
    "stretch": 'y = Resize <mode = "linear"> (x, , stretched)',
    "resize back": SIZES + """small = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, filters)
        back = Resize <mode = "linear"> (small, , , s) y = Add(x, back)""",
    "depth to space": "y = DepthToSpace <blocksize = 2> (x)",
    "einsum": 'y = Einsum <equation = "bchw,bdhw->bcd"> (x, x)',
    "nonzero": "p = Greater(x, f0) y = NonZero(p)",
    "compress": "p = Greater(x, f0) flat = Reshape(p, last) y = Compress(x, flat)",
    "size from values": "r = Reshape(x, last) at = ArgMax(r) y = Slice(r, zero, at)",
}  # fmt: skip


@pytest.mark.parametrize("name", NODES)
def test_a_new_shape_is_not_traced_again(name):
    model = parse(f"g (float[n, 4, h, w] x) => (y) {{ {NODES[name]} }}", **WEIGHTS)
    shapes = [(2, 4, 4, 4), (1, 4, 7, 2), (3, 4, 2, 9), (4, 4, 16, 5)]
    stats = check(model, [[normal(*shape)] for shape in shapes])
    assert stats["engine_builds"] == stats["weight_packs"] == 0


def test_axes_with_one_name_may_differ():
    model = parse("g (float[n] a, float[n] b) => (y) { y = Concat <axis = 0> (a, b) }")
    stats = check(model, [[normal(m), normal(n)] for m, n in [(2, 2), (3, 1), (0, 4), (5, 5)]])
    assert stats["engine_builds"] == 1


def test_sizes_that_were_equal_at_first_may_broadcast_later():
    model = parse("g (float[m] a, float[n] b) => (y) { s = Add(a, b) y = Relu(s) }")
    check(model, [[normal(m), normal(n)] for m, n in [(3, 3), (1, 4), (4, 1), (1, 0), (1, 1)]])
    with pytest.raises(ow.Error, match="Add"):
        ow.compile(model).run([normal(2), normal(3)])


def branches(count):
    step = """top{i} = ReduceMax <keepdims = 0> (v{i}) low{i} = ReduceMin <keepdims = 0> (v{i})
        lean{i} = Add(top{i}, low{i}) c{i} = Greater(lean{i}, f0)
        v{j} = If(c{i}) <then_branch = a () => (t) {{ m = MatMul(v{i}, w) t = Tanh(m) }},
                         else_branch = b () => (e) {{ e = Sin(v{i}) }}>"""
    nodes = " ".join(step.format(i=i, j=i + 1) for i in range(count))
    return parse(
        f"g (float[n, 64] v0) => (v{count}) {{ {nodes} }}", w=normal(64, 64) / 8, f0=WEIGHTS["f0"]
    )


def test_each_branch_is_compiled_once_whatever_way_leads_to_it():
    stats = check(branches(8), [[normal(n, 64)] for n in range(1, 60)])
    # The first run has compiled one branch of each If.
    assert stats["engine_builds"] <= 8
    # All branches read one weight, which the first run may not have needed.
    assert stats["weight_packs"] <= 1


def test_weights_in_a_branch_are_packed_refitted_and_saved(tmp_path):
    engine, x = ow.compile(branches(1)), np.abs(normal(40, 64))
    assert "highway.packed" in str(engine.explain([x]))
    engine.refit({"w": np.eye(64, dtype=np.float32)})
    engine.save(tmp_path / "saved")
    for each in (engine, ow.compile(tmp_path / "saved")):
        assert_allclose(each.run([x])[0], np.tanh(x), 1e-5)


def test_branches_may_give_other_ranks_and_one_may_not_fit_the_input():
    text = """g (bool c, float[n] x) => (y) {
        r = If(c) <then_branch = a () => (t) { t = Reshape(x, pairs) },
                   else_branch = b () => (e) { e = Neg(x) }>
        y = Exp(r)
    }"""
    feeds = [(False, normal(3)), (True, normal(4)), (False, normal(5)), (True, normal(8))]
    check(parse(text, pairs=integers(-1, 2)), feeds)


LOOP = """g (int64 trips, float[n] x) => (y, history) {
    y, history = Loop(trips, , x) <body = body (int64 i, bool c, float[n] v)
                                            => (bool more, float[n] next, float[n] seen) {
        more = Identity(c) next = Add(v, x) seen = Neg(v)
    }>
}"""


def test_a_loop_makes_any_number_of_trips_with_one_program():
    engine, x = ow.compile(parse(LOOP)), np.arange(3, dtype=np.float32)
    engine.run([2, x])
    with ow.Context():
        for trips in (0, 1, 7, 20_000):
            y, history = engine.run([trips, x])
            assert_array_equal(y, (trips + 1) * x)
            assert_array_equal(
                history.numpy(), -np.arange(1, trips + 1, dtype=x.dtype)[:, None] * x, strict=True
            )
        assert ow.stats()["engine_builds"] == 0


def test_a_loop_of_no_trips_may_come_first():
    y, history = ow.compile(parse(LOOP)).run([0, normal(5)])
    assert_array_equal(y, normal(5))
    assert history.shape == (0, 5)


def test_a_loops_value_may_grow_and_its_body_may_branch():
    text = """g (int64 trips, float[n] x) => (y) {
        y = Loop(trips, , x) <body = body (int64 i, bool c, float[m] v)
                                      => (bool more, float[k] next) {
            more = Identity(c) rest = Mod(i, i2) even = Equal(rest, i0)
            part = If(even) <then_branch = a () => (t) { t = Neg(x) },
                             else_branch = b () => (e) { e = Slice(v, zero, one) }>
            next = Concat <axis = 0> (v, part)
        }>
    }"""
    stats = check(
        parse(text, **WEIGHTS),
        [(trips, normal(n)) for trips, n in [(2, 3), (9, 1), (0, 4), (30, 2)]],
    )
    assert stats["engine_builds"] == 0


SCAN = """g (float[2] start, float[n, 2] x) => (total, sums) {
    total, sums = Scan <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
        body = b (float[2] so_far, float[2] row) => (float[2] next, float[2] shown) {
            next = Add(so_far, row) shown = Identity(next)
        }> (start, x)
}"""


DOUBLING = """Loop(trips, , x) <body = body (int64 i, bool c, float[m] v) => (bool d, float[m] w) {
    d = Identity(c) w = Add(v, v) }>"""


def test_a_state_may_pass_through_a_loop_of_no_trips():
    text = f"g (float[n] x, int64 trips) => (y) {{ last = {DOUBLING} y = Add(last, x) }}"
    engine, x = ow.compile(parse(text), state={"y": "x"}), np.float32([1, 2])
    for trips in (2, 0):
        engine.run([x, np.array(trips)])
    assert x.tolist() == [10, 20]


def test_a_loop_runs_once_while_a_later_stage_is_traced():
    nodes = f"last = {DOUBLING} y = Squeeze(last)"
    model = parse(f"g (float[n] x, float[n] z, int64 trips) => (y) {{ {nodes} }}")
    stats = check(model, [[normal(2), normal(3), 50], [normal(1), normal(1), 50]])
    assert 50 <= stats["kernel_runs"] < 60


def test_a_slice_takes_the_extreme_starts_from_data():
    text = (
        "g (float[n] x, int64[1] from, int64[1] to) => (y) { y = Slice(x, from, to, zero, last) }"
    )
    ends = [(2**63 - 1, -(2**63)), (-(2**63), -9), (-1, 0)]
    check(parse(text, **WEIGHTS), [[normal(3), integers(a), integers(b)] for a, b in ends])


@pytest.mark.parametrize("how", ["x, , by", "x, , , to"])
def test_a_resize_of_named_axes_is_not_traced_again(how):
    text = f"g (float[n, 2, h, w] x) => (y) {{ y = Resize <axes = [3, 2]> ({how}) }}"
    model = parse(text, 18, by=np.float32([2, 3]), to=integers(12, 24))
    stats = check(model, [[normal(1, 2, h, w)] for h, w in [(2, 3), (4, 2), (3, 6)]])
    assert stats["engine_builds"] == 0


def test_a_scan_takes_any_length():
    engine, start = ow.compile(parse(SCAN)), normal(2)
    for length in (3, 0, 1, 500):
        x = normal(length, 2)
        total, sums = engine.run([start, x])
        assert_allclose(total, start + x.sum(0), 1e-4, 1e-4)
        assert_allclose(sums.numpy(), (start + np.cumsum(x[::-1], 0)).T, 1e-4, 1e-4, strict=True)
    assert engine.usage.programs < 12


def test_a_cache_is_updated_in_place_and_a_growing_one_says_why_not():
    text = "g (float[1, n, 2] past, float[1, 1, 2] x, int64[1] at) => (present) { present = %s }"
    engine = ow.compile(parse(text % "TensorScatter(past, x, at)", 24), state={"present": "past"})
    past = np.zeros((1, 5, 2), np.float32)
    engine.run([past, normal(1, 1, 2), integers(3)])
    assert_array_equal(past[:, 3:4], normal(1, 1, 2))
    growing = ow.compile(parse(text % "Concat <axis = 1> (past, x)"), state={"present": "past"})
    with pytest.raises(ow.Error, match=r"\[1, 6, 2\]"):
        growing.run([past, normal(1, 1, 2), integers(3)])
