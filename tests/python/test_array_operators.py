"""Arrays as Python objects: operators, lists, scalars, assignment, printing and pickling."""

import copy
import operator
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opweave as ow

COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
ARITHMETIC = ["add", "sub", "mul", "floordiv", "mod"]
CASES = [
    *((name, np.float32) for name in [*COMPARISONS, *ARITHMETIC, "truediv"]),
    *((name, np.int32) for name in [*COMPARISONS, *ARITHMETIC, "and", "or", "xor"]),
]
DTYPES = ["f32", "f16", "bf16", "f64", "s8", "u8", "i32", "i64", "bool"]


def assert_same(ours, expected):
    assert isinstance(ours, ow.Array)
    assert_array_equal(ours.numpy(), expected, strict=True)


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_an_operator_gives_numpys_answer(name, dtype):
    apply = getattr(operator, f"__{name}__")
    a, b = np.array([[-7, 2, 5], [8, -1, 3]], dtype), np.array([2, -4, 5], dtype)
    x = ow.array(a)
    for other in (ow.array(b), b, b.tolist()):
        assert_same(apply(x, other), apply(a, b))
    assert_same(apply(b.tolist(), x), apply(b, a))
    for number in (2, dtype(2)):
        assert_same(apply(x, number), apply(a, 2))
        assert_same(apply(number, x), apply(2, a))
    if name not in COMPARISONS:
        view = x[:]
        assert getattr(operator, f"__i{name}__")(x, 2) is x
        assert_same(view, apply(a, 2))


def test_powers_products_and_unary_operators():
    a = np.array([[1, -2], [3, 4]], np.float32)
    x = ow.array(a)
    assert_allclose(x**2 + 2**x, a**2 + 2**a, rtol=1e-6)
    assert_same(x @ x.T, a @ a.T)
    assert_same([1, 2] @ x, np.float32([1, 2]) @ a)
    assert_same(-x + abs(x) * +x, -a + abs(a) * a)
    assert_same(~(x > 0) | (x == 4), ~(a > 0) | (a == 4))
    x @= x
    assert_same(x, a @ a)
    assert isinstance(a + x, np.ndarray)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floor_division_of_floats_follows_python(dtype):
    values = np.array([1, -1, 0.1, -0.1, 7.5, 0, 1000, np.inf, -np.inf, np.nan], dtype)
    with np.errstate(all="ignore"):
        assert_same(ow.array(values[:, None]) // values, values[:, None] // values)


def test_integers_are_divided_exactly_or_in_floats():
    assert (ow.array([-(2**63), 2**63 - 1]) // 3).tolist() == [-(2**63) // 3, (2**63 - 1) // 3]
    n = ow.array([1, 3])
    assert_same(n / 2, np.float32([0.5, 1.5]))
    assert_same(3 / n + n / n, np.float32([4, 2]))
    with pytest.raises(ow.Error, match="dtype"):
        n /= 2


@pytest.mark.parametrize("other", [0.5, [0.5], 2**70, 0j, Fraction(0), Decimal(0), np.zeros(1)])
def test_a_comparison_that_cannot_be_made_is_an_error(other):
    for compare in (operator.eq, operator.ne):
        with pytest.raises(ow.Error):
            compare(ow.array([0]), other)


def test_only_what_holds_no_numbers_is_plainly_unequal():
    x = ow.array([0, 1])
    assert (x == 0).tolist() == [True, False]
    assert (x == range(2)).tolist() == [True, True]
    assert x not in (None, "text") and {x: 1}[x] == 1
    assert 1 in x[None] and 2 not in x and None not in x
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x == 0)
    with pytest.raises(TypeError):
        x + None


def test_operators_are_traced_and_keep_sizes_symbolic():
    traces = []

    def body(a):
        x = a["x"]
        traces.append(repr(x))
        y = x.shape[0] * x // 2
        y += 1
        return ow.elementwise(lambda v: v // 1 / 2, y)

    graph = ow.Graph(body, {"x": ("f32", ["n"])}, symbolic_sizes=True)
    engine = ow.compile(graph)
    for n in (3, 4):
        x = np.arange(n, dtype=np.float32)
        assert_same(engine.run(x)[0], (n * x // 2 + 1) / 2)
    assert len(traces) == 1 and "symbolic" in traces[0]


def test_an_elementwise_function_in_a_graph_may_read_an_ordinary_array():
    steps = np.float32([1, 2])
    graph = ow.Graph(lambda a: ow.elementwise(lambda v: v + steps, a["x"]), {"x": ("f32", [2])})
    assert_same(ow.compile(graph).run(steps)[0], 2 * steps)


@pytest.mark.parametrize(
    ("values", "dtype", "shape"),
    [
        ([[1.5, 2], [3, 4]], "f32", (2, 2)),
        ([2**60 + 1], "i64", (1,)),
        ([True, False], "bool", (2,)),
        (2.5, "f32", ()),
        ([[], []], "f32", (2, 0)),
    ],
)
def test_lists_come_in_and_go_out(values, dtype, shape):
    x = ow.array(values)
    assert (x.dtype, x.shape, x.tolist()) == (dtype, shape, values)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_list_takes_a_given_dtype(dtype):
    x = ow.array([0, 1], dtype)
    assert (x.dtype, x.tolist()) == (dtype, [0, 1])


def test_an_array_is_copied_with_its_dtype():
    source = np.array([0.1, np.inf])
    x = ow.array(source)
    source[0] = 0
    assert x.tolist() == ow.array([0.1, np.inf], "f64").tolist() == [0.1, np.inf]
    assert ow.array([x, x], "f16").shape == (2, 2)


@pytest.mark.parametrize(
    ("values", "dtype", "message"),
    [
        ([[1, 2], [3]], None, "uneven"),
        (["a"], None, "expected bools"),
        ([1j], None, "complex"),
        ([2**63], None, "i64"),
        ([1, 300], "u8", "300"),
        ([1.5], "i32", "1.5"),
        ([np.inf, 1e6], "f16", "f16"),
    ],
)
def test_a_bad_list_says_why(values, dtype, message):
    with pytest.raises(ow.Error, match=f"array: .*{message}"):
        ow.array(values, dtype)


def test_one_element_becomes_a_python_number():
    items = [ow.array([value]).item() for value in (True, 2**60 + 1, 0.5)]
    assert [(type(i), i) for i in items] == [(bool, True), (int, 2**60 + 1), (float, 0.5)]
    loss = ow.array(2.75, "bf16")
    assert (float(loss), int(loss), f"{loss:.1f}", f"{loss}") == (2.75, 2, "2.8", "2.75")
    assert "abc"[ow.argmax(ow.array([1, 5, 2]))] == "b"
    with pytest.raises(TypeError):
        range(loss)
    with pytest.raises(ow.Error, match="one element"):
        float(ow.zeros(2))


def test_transposes_are_views():
    a = np.arange(24).reshape(2, 3, 4)
    x = ow.from_dlpack(a)
    assert_same(x.T, a.T)
    assert_same(x.mT, a.mT)
    assert x.T.data_ptr == x.mT.data_ptr == x.data_ptr


MASK = np.arange(12).reshape(3, 4) % 5 == 0
KEYS = [
    1,
    (-1, 2, 0),
    np.s_[:, 1:3],
    np.s_[..., None, ::-1],
    (),
    np.array([2, 0]),
    np.s_[:, np.array([[1], [3]]), np.array([0, -1])],
    MASK,
    MASK & False,
    np.s_[1:, MASK[0], 1:],
]


@pytest.mark.parametrize("key", KEYS)
def test_reading_and_assigning_items_follows_numpy(key):
    a = np.arange(24, dtype=np.float32).reshape(3, 4, 2)
    x = ow.array(a)
    assert_same(x[key], a[key])
    for values in (-a[key], -a[key].astype(np.int64), [5] if a[key].ndim else 5, 0.5):
        a[key] = values
        x[key] = values
        assert_same(x, a)
    a[key] += 1
    x[key] += 1
    assert_same(x, a)


def test_assignment_reads_its_values_first():
    x = ow.array([1, 2, 3, -4])
    x[1:] = x[:-1] * -1
    x[::-1] = x
    x[x < -1] = 0
    assert x.tolist() == [0, 0, -1, 1]


@pytest.mark.parametrize(
    ("key", "values"),
    [
        (0, 0.5),
        (0, [1, 2]),
        (0, "text"),
        (3, 0),
        (np.array([0, 3]), 1),
        (np.array([True]), 1),
        (np.array(True), 1),
        (np.s_[np.array([0]), :, np.array([0])], 1),
    ],
)
def test_a_bad_assignment_changes_nothing(key, values):
    x = ow.zeros((3, 3, 3), "i32")
    with pytest.raises(ow.Error):
        x[key] = values
    assert not x.numpy().any()


def test_an_assignment_that_would_be_lost_is_an_error():
    with pytest.raises(ow.Error, match="read-only"):
        ow.freeze(ow.zeros(2))[0] = 1
    with pytest.raises(ow.Error, match="read-only"):
        ow.zeros((1, 32, 2, 2), layout="nChw16c")[:, 3:21] = 1


def test_printing_shows_values_and_makes_no_counted_call():
    x = ow.freeze(ow.array([[1.5, 2], [3, 4]]))
    with ow.Context(strict=True):
        assert str(x) == "[[1.5,   2],\n [  3,   4]]"
        assert repr(x) == "Array([[1.5,   2],\n       [  3,   4]], f32[2, 2] ab, frozen)"
        assert not any(ow.stats().values())


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize("dtype", DTYPES)
def test_pickling_keeps_the_dtype_the_values_and_a_tagged_layout(dtype, protocol):
    x = ow.array(np.arange(12).reshape(1, 3, 2, 2), dtype)
    tagged = [x, x.to_layout("nhwc"), x.to_layout("nChw8c"), x.T, x[0, 0, 0, 1], ow.freeze(x)]
    for array in [*tagged, x[:, ::-2], x[:0], x.broadcast_to(2, 3, 2, 2)]:
        back = pickle.loads(pickle.dumps(array, protocol))
        assert (back.dtype, back.is_frozen) == (dtype, array.is_frozen)
        assert_same(back, array.numpy())
        if any(array is each for each in tagged):
            assert back.layout == array.layout


def test_a_copy_has_its_own_elements():
    x = ow.array([1, 2])
    for other in (copy.copy(x), copy.deepcopy({"x": x})["x"], pickle.loads(pickle.dumps(x))):
        other[0] = 7
        assert (x.tolist(), other.tolist()) == ([1, 2], [7, 2])


def test_a_stored_state_opens_and_a_damaged_one_is_refused():
    def restored(*state):
        array = ow.Array.__new__(ow.Array)
        array.__setstate__(state)
        return array

    assert restored(1, "u8", (2,), "row_major", "cpu", False, b"\1\2").tolist() == [1, 2]
    with pytest.raises(ow.Error, match="1 bytes, expected 2"):
        restored(1, "u8", (2,), "row_major", "cpu", False, b"\1")
    with pytest.raises(ow.Error, match="version 1"):
        restored(2, "u8", (2,), "row_major", "cpu", False, b"\1\2")
