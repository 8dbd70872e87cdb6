"""Elementwise programs: traced, as epilogues, and as the passes make them."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opweave as ow
from fusion import check, compiled, normal


def select(x, s):
    negative = ow.sub(ow.exp(x), 1)
    return ow.cast(ow.where(ow.greater(x, 0), ow.mul(x, s), negative), "bf16")


def kernel_runs(action):
    with ow.Context() as context:
        action()
        context.reset_stats()
        action()
        return context.stats()["kernel_runs"]


def steps_of(function, inputs, weights=None):
    engine = compiled(function, inputs, weights or {})
    check(engine, function, inputs, weights or {})
    return [step.operation for step in engine.explain(inputs).steps if step.operation != "reorder"]


def floats(array):
    return array.astype("f64").numpy()


def bytes_of(array):
    return (floats(array) if array.dtype == "bf16" else array.numpy()).tobytes()


def test_a_traced_function_is_one_pass():
    x, s = normal(3, 700), normal(700)
    assert_array_equal(floats(ow.elementwise(select, x, s)), floats(select(x, s)))
    assert kernel_runs(lambda: ow.elementwise(select, x, s)) == 1
    assert ow.explain(ow.elementwise, select, x, s).kernel == "highway.elementwise"


def test_a_number_among_the_arrays_changes_without_a_new_plan():
    x = normal(40)
    with ow.Context() as context:
        ow.elementwise(select, x, 0.5)
        context.reset_stats()
        y = ow.elementwise(select, x, 0.25)
        assert context.stats()["plan_builds"] == 0
    assert_array_equal(floats(y), floats(select(x, 0.25)))


def test_results_may_go_over_each_others_operands():
    a, b = np.array([1.0, 2.0]), np.array([10.0, 20.0])
    ow.elementwise(lambda a, b: (b, ow.sub(a, b)), a, b, out=(a, b))
    assert (a.tolist(), b.tolist()) == ([10, 20], [-9, -18])
    results = ow.elementwise(lambda a: [a, ow.neg(a)], a, out=(ow.SKIP, b), accumulate=True)
    assert results[0] is None
    assert b.tolist() == [-19, -38]


def test_an_epilogue_is_a_function_or_any_steps():
    x, w, gate = normal(5, 8), normal(6, 8), normal(5, 1)
    y = ow.linear(x, w).numpy()
    got = ow.linear(x, w, epilogue=lambda y: ow.mul(ow.mul(y, ow.sigmoid(y)), gate))
    assert_allclose(got, y / (1 + np.exp(-y)) * gate, rtol=1e-5, atol=1e-6)
    steps = [("sub", gate), ("clamp", {"max": 1}), "exp", "neg", ("div", 2), "abs"]
    assert_allclose(ow.linear(x, w, epilogue=steps), np.exp(np.minimum(y - gate, 1)) / 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: ow.elementwise(ow.softmax, x), "only elementwise operators"),
        (lambda x: ow.elementwise(lambda a: a.reshape((4,)), x), "view"),
        (lambda x: ow.elementwise(lambda a: ow.neg(a, out=a), x), "no destination"),
        (lambda x: ow.elementwise(lambda a: [], x), "no result"),
        (lambda x: ow.elementwise(x), "expected a function"),
        (lambda x: ow.elementwise(lambda a, b: [a, b], x, normal(3)), "broadcasts with"),
        (lambda x: ow.elementwise(lambda a: [a] * 16, x), "at most 16"),
        (lambda x: ow.matmul(x, x, epilogue=["exp"] * 129), "at most 128 steps"),
        (lambda x: ow.matmul(x, x, epilogue=[("add", x)] * 8), "at most 7"),
        (lambda x: ow.matmul(x, x, epilogue=["is_nan"]), "gives bool, expected f32"),
        (lambda x: ow.matmul(x, x, epilogue=lambda y: [y, y]), "2 results"),
        (lambda x: ow.matmul(x, x, epilogue=["softmax"]), "'softmax'"),
        (lambda x: ow.matmul(x, x, epilogue=[("add", x.astype("f8"))]), r"epilogue\[0\]"),
    ],
)
def test_a_program_that_cannot_run_says_why(call, words):
    with pytest.raises(ow.Error, match=words):
        call(normal(2, 2))


def test_an_engine_runs_a_chain_as_one_pass():
    inputs = {"x": normal(3, 700), "s": normal(700)}
    engine = compiled(select, inputs, {})
    assert_array_equal(floats(engine.run(inputs)[0]), floats(select(**inputs)))
    assert kernel_runs(lambda: engine.run(inputs)) == 1


def test_the_elementwise_part_of_a_backward_graph_is_one_pass():
    def backward(grad, gate, up):
        grad_activation, grad_up = ow.mul_backward(grad, ow.silu(gate), up)
        grad_gate = ow.silu_backward(grad_activation, gate)
        return [ow.add_n([grad_gate, ow.mul(grad, 0.5)]), grad_up]

    inputs = {name: normal(4, 33, seed=i) for i, name in enumerate(["grad", "gate", "up"])}
    assert len(steps_of(backward, inputs)) == 1


def test_a_long_chain_with_many_numbers_is_one_pass_and_a_longer_one_a_few():
    def chain(length):
        def function(x):
            for i in range(length):
                x = ow.tanh(ow.add(x, i / 64))
            return x

        return function

    assert len(steps_of(chain(50), {"x": normal(300)})) == 1
    assert len(steps_of(chain(200), {"x": normal(300)})) == 4


def test_a_value_that_is_read_in_between_ends_a_pass():
    def function(x):
        y = ow.exp(ow.neg(x))
        return ow.mul(ow.div(y, ow.sum(y, axes=[1], keep_dims=True)), y)

    assert steps_of(function, {"x": normal(3, 5)}) == ["neg+exp", "sum", "div+mul"]


def test_matmuls_and_norms_take_values_that_are_read_twice():
    def function(x, w):
        y = ow.linear(x, w)
        z = ow.layer_norm(ow.mul(y, ow.sigmoid(ow.mul(y, 1.702))))
        return ow.maximum(ow.leaky_relu(ow.add(x, z)), ow.neg(z))

    assert steps_of(function, {"x": normal(3, 8)}, {"w": normal(8, 8)}) == [
        "linear+mul+sigmoid+mul",
        "layer_norm+add+leaky_relu+neg+maximum",
    ]


def test_too_few_destinations_are_an_error_even_if_one_is_an_input():
    x = ow.zeros((4, 4))
    engine = compiled(lambda x: [ow.exp(x), ow.neg(x)], {"x": x.numpy()}, {})
    with pytest.raises(ow.Error, match="got 1 places for outputs, expected 2"):
        engine.run([x], out=[x])


def test_a_weight_in_a_program_can_be_refitted():
    inputs, weights = {"x": normal(9)}, {"s": np.array(2, np.float32)}
    engine = compiled(select, inputs, weights)
    engine.refit({"s": np.array(3, np.float32)})
    assert_array_equal(floats(engine.run(inputs)[0]), floats(select(inputs["x"], 3)))


def test_compensated_summation_in_half_keeps_its_rounding():
    def step(total, y):
        new = ow.add(total, y)
        return [new, ow.sub(ow.sub(new, total), y)]

    inputs = {"total": np.full(8, 2048, np.float16), "y": np.full(8, 0.5, np.float16)}
    assert compiled(step, inputs, {}).run(inputs)[1].numpy().tolist() == [-0.5] * 8


def test_programs_are_saved_and_stored(tmp_path):
    def body(x, s):
        scaled = ow.matmul(x, x, epilogue=lambda y: ow.elu(ow.mul(y, y), alpha=2))
        return list(ow.elementwise(lambda a: [select(a, s), ow.less(a, 0.5)], scaled))

    inputs = {"x": normal(4, 4), "s": normal(4)}
    wanted = [floats(y) for y in body(**inputs)]
    compiled(body, inputs, {}).save(tmp_path / "engine")
    for hits in (0, 1):
        with ow.Context() as context:
            engine = ow.compile(tmp_path / "engine", cache_dir=tmp_path / "cache")
            assert context.stats()["engine_hits"] == hits
        for got, values in zip(engine.run(inputs), wanted, strict=True):
            assert_array_equal(floats(got), values)


DTYPES = ["f32", "f64", "s8", "u8", "i32", "i64", "bool"]


@pytest.mark.parametrize("source", [*DTYPES, "f16"])
def test_a_cast_does_not_depend_on_the_other_readers_of_its_value(source):
    x = ow.cast(np.array([0, 1, -1, 200, -300, 70000, 2**31 + 5, 2**53 + 1]), source)
    for first, second, third in itertools.product([*DTYPES, "bf16"], repeat=3):

        def casts(x, first=first, second=second, third=third):
            y = ow.cast(x, first)
            return [ow.cast(y, second), ow.cast(y, third), ow.cast(x, third)]

        for got, expected in zip(ow.elementwise(casts, x), casts(x), strict=True):
            assert bytes_of(got) == bytes_of(expected), (first, second, third)


UNARY = ["neg", "abs", "relu", "floor", "sign", "tanh", "sqrt", "is_nan", "bitwise_not"]
BINARY = ["add", "sub", "mul", "div", "remainder", "maximum", "less", "equal", "bitwise_xor"]


def random_function(seed, dtypes):
    """Calls on values of any dtypes, each of which a kernel computes the same alone or fused."""

    def function(**arrays):
        random = np.random.default_rng(seed)
        values = [arrays[name] for name in sorted(arrays)]

        def pick(dtype=None):
            fitting = [v for v in values if dtype in (None, v.dtype)]
            return fitting[-min(random.geometric(0.3), len(fitting))]

        for _ in range(random.integers(3, 90)):
            a = pick()
            b = pick(a.dtype) if random.random() < 0.8 or a.dtype == "bool" else 3
            kind = random.integers(8)
            try:
                if kind < 2:
                    values.append(getattr(ow, random.choice(UNARY))(a))
                elif kind < 6:
                    values.append(getattr(ow, random.choice(BINARY))(a, b))
                elif kind < 7:
                    values.append(ow.cast(a, random.choice(dtypes)))
                else:
                    values.append(ow.where(pick("bool"), a, b))
            except ow.Error as error:
                assert error.code == "dtype"
        whole = [v for v in values if v.shape == (3, 300)]
        return whole[-1 :: -random.integers(2, 12)][:6]

    return function


@pytest.mark.parametrize("seed", range(150))
def test_a_random_program_gives_what_its_calls_give(seed):
    random = np.random.default_rng(seed)
    shapes = [(3, 300), (3, 300), (300,), (3, 1)]
    inputs = {
        dtype: ow.from_dlpack(random.integers(-90, 90, shapes[i % 4]) / 4).astype(dtype)
        for i, dtype in enumerate(random.permutation(DTYPES).tolist())
    }
    function = random_function(seed, DTYPES)
    wanted = function(**inputs)

    def traced():
        return ow.elementwise(
            lambda *arrays: function(**dict(zip(inputs, arrays, strict=True))), *inputs.values()
        )

    for results in (compiled(function, inputs, {}).run(inputs), traced()):
        for got, expected in zip(results, wanted, strict=True):
            assert got.dtype == expected.dtype
            assert_array_equal(got.numpy(), expected.numpy())


@pytest.mark.parametrize("seed", range(100))
def test_an_engine_rounds_half_values_as_the_calls_do(seed):
    dtypes = ["f16", "bf16", "f32", "bool"]
    inputs = {
        dtype: ow.cast(normal(3, 300, seed=seed + i) * 9, dtype) for i, dtype in enumerate(dtypes)
    }
    function = random_function(seed, dtypes)
    results = compiled(function, inputs, {}).run(inputs)
    for got, expected in zip(results, function(**inputs), strict=True):
        assert_array_equal(floats(got), floats(expected))
