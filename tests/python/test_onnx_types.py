"""Sequences, the integer types that are carried in wider ones, and random values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opweave as ow
from onnx_text import normal, one_node, parse
from providing import alone


def test_a_sequence_may_have_another_length_in_each_run():
    model = parse(
        """g (float[n, 3] x) => (float[3, m] y, int64 count) <int64 first = {0}> {
            rows = SplitToSequence<keepdims = 0>(x)
            head = SequenceAt(rows, first)
            rest = SequenceErase(rows, first)
            twice = Add(head, head)
            turned = SequenceInsert(rest, twice)
            y = ConcatFromSequence<axis = 1, new_axis = 1>(turned)
            count = SequenceLength(rest)
        }"""
    )
    engine, session = ow.compile(model), alone(model)
    for rows in (4, 1, 6, 4):
        feed = {"x": normal(rows, 3)}
        for got, expected in zip(engine.run(feed), session.run(None, feed), strict=True):
            assert_array_equal(got.numpy(), expected, strict=True)


def test_a_loop_may_gather_its_results_in_a_sequence():
    model = parse(
        """g (int64 trips, float[2] x) => (float[n] y) <bool always = {1}> {
            none = SequenceEmpty()
            all, last = Loop(trips, always, none, x) <body = b
                    (int64 i, bool c, seq(float) sofar, float[2] h)
                    => (bool again, seq(float) more, float[2] next) {
                again = Identity(c)
                next = Mul(h, x)
                more = SequenceInsert(sofar, next)
            }>
            y = ConcatFromSequence<axis = 0>(all)
        }"""
    )
    engine, x = ow.compile(model), np.float32([2, 3])
    for trips in (3, 1, 2):
        (got,) = engine.run({"trips": np.array(trips), "x": x})
        assert_array_equal(got, np.concatenate([x ** (i + 2) for i in range(trips)]))


def test_a_sequence_as_a_models_output_is_refused():
    with pytest.raises(ow.Error, match="an output that is not a tensor") as error:
        ow.compile(parse("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x, x) }"))
    assert error.value.code == "unsupported"


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.uint32])
@pytest.mark.parametrize(
    "op, function", [("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply)]
)
def test_a_carried_integer_wraps_as_its_own_type_does(dtype, op, function):
    info = np.iinfo(dtype)
    values = np.array([info.min, 0, 1, 3, info.max // 2 + 1, info.max], dtype)
    model, feed = one_node(op, 17, [values[:, None], values])
    assert_array_equal(ow.compile(model).run(feed)[0], function(values[:, None], values))


NOISE = """g (float[n] x) => (a, b) {
    a = RandomNormalLike<mean = 3.0, scale = 2.0>(x)
    b = RandomUniformLike<low = -1.0, high = 5.0>(x)
}"""


def test_random_values_have_their_distribution_and_are_independent():
    a, b = map(np.asarray, ow.compile(parse(NOISE)).run([normal(100000)], seed=1))
    assert_allclose([a.mean(), a.std(), b.mean(), b.min(), b.max()], [3, 2, 2, -1, 5], atol=0.03)
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.02


def test_two_equal_random_nodes_draw_different_values():
    model = parse("g (float[n] x) => (a, b) { a = RandomNormalLike(x) b = RandomNormalLike(x) }")
    for seed in (None, 4):
        assert not np.array_equal(*ow.compile(model).run([normal(50)], seed=seed))


@pytest.mark.parametrize(
    "node",
    [
        "RandomNormalLike(x)",
        "RandomUniformLike(x)",
        "RandomNormal<shape = [64]>()",
        "RandomUniform<shape = [64]>()",
        "Bernoulli(x)",
        "Multinomial<sample_size = 9>(x)",
    ],
)
def test_random_values_differ_from_run_to_run_unless_a_seed_is_given(node):
    engine = ow.compile(parse(f"g (float[8, 8] x) => (y) {{ y = {node} }}"))

    def draw(**seed):
        return engine.run([np.full((8, 8), 0.5, np.float32)], **seed)[0].numpy().tolist()

    assert draw() != draw()
    assert draw(seed=7) == draw(seed=7) != draw(seed=8)


def test_a_nodes_own_seed_fixes_its_values():
    model = parse("g (float[n] x) => (y) { y = RandomNormalLike<seed = 0.5>(x) }")
    assert_array_equal(*(ow.compile(model).run([normal(9)])[0] for _ in range(2)))
