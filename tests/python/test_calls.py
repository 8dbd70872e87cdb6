import ast
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opweave as ow


def ones(*shape):
    return np.ones(shape, np.float32)


def test_out_and_accumulate_take_any_dlpack_object():
    a = np.array([[1, 2], [3, 4]], np.float32)
    with ow.Context():
        ow.matmul(a, a, out=a)
        ow.matmul(ones(2, 2), ones(2, 2), out=a, accumulate=True)
        ow.relu(a, out=a)
        counters = ow.stats()
    assert_array_equal(a, [[9, 12], [17, 24]])
    assert [counters[name] for name in ("copy_back", "direct", "in_place")] == [1, 1, 1]
    assert counters["kernel_runs"] == 3


def test_options_are_positional_or_named():
    x, weights = ones(1, 1, 5, 5), ones(1, 1, 3, 3)
    assert ow.conv(x, weights, None, 2, (1, 0)).shape == (1, 1, 3, 2)
    assert ow.conv(x, weights=weights, padding=np.array([1, 0]), stride=np.int64(2)).shape == (
        1,
        1,
        3,
        2,
    )
    assert ow.copy(x, dtype=np.float16).dtype == ow.copy(x, dtype="F16").dtype == "f16"


def test_each_of_several_outputs_has_its_own_request():
    total = ones(1, 1, 1)
    out = (ow.SKIP, total, None)
    dx, _, db = ow.conv_backward(
        ones(1, 1, 2), ones(1, 1, 2), ones(1, 1, 1), out=out, accumulate=True
    )
    assert dx is None
    assert (total.item(), db.numpy().item()) == (3, 2)


def test_an_epilogue_is_a_list_of_steps():
    shortcut = np.array([[-5, 5]], np.float32)
    y = ow.linear(ones(1, 3), ones(2, 3), epilogue=[("add", shortcut), "relu", ("mul", 2)])
    assert_array_equal(y, [[0, 16]])


def test_a_number_takes_the_dtype_of_the_array():
    assert ow.mul(0.5, ones(2)).dtype == "f32"
    assert ow.where(np.array([True, False]), 1.5, 0).numpy().tolist() == [1.5, 0]
    for number in (0.5, 300):
        with pytest.raises(ow.Error, match="dtype u8"):
            ow.add(np.zeros(2, np.uint8), number)


@pytest.mark.parametrize(
    ("call", "code", "message"),
    [
        (lambda: ow.add(ones(2), ones(3)), "shape", r"add: b has shape \[3\]"),
        (lambda: ow.add(ones(2), np.ones(2)), "dtype", "add: b has dtype f64, expected f32"),
        (lambda: ow.add(ones(2)), "invalid_argument", "b is missing"),
        (lambda: ow.relu(ones(2), ones(2)), "invalid_argument", "2 positional"),
        (lambda: ow.softmax(ones(2), dim=0), "invalid_argument", "'dim', expected one of axis"),
        (lambda: ow.softmax(ones(2), 0, axis=0), "invalid_argument", "twice"),
        (lambda: ow.softmax(ones(2), axis="last"), "invalid_argument", "expected an integer"),
        (lambda: ow.softmax(ones(2), axis=2**70), "overflow", "64 bits"),
        (lambda: ow.concat(ones(2)), "invalid_argument", "a list of arrays"),
        (lambda: ow.softmax(ones(2), epilogue=["relu"]), "invalid_argument", "no epilogue"),
        (lambda: ow.relu(ones(2), accumulate=[False]), "invalid_argument", "expected a bool"),
        (lambda: ow.mul(np.ones(2, np.float16), 1e5), "dtype", "a value of dtype f16"),
        (lambda: ow.mul(ones(2), 10**400), "dtype", "a value of dtype f32"),
        (lambda: ow.Context(precision="\udc80"), "invalid_argument", "precision"),
        (lambda: ow.empty((2**40, 2**40)), "overflow", "too large"),
        (lambda: ow.Context(precision="f8"), "invalid_argument", "f32, tf32, bf16"),
        (lambda: ow.Context(thread=1), "invalid_argument", "threads"),
    ],
)
def test_errors_have_a_code_and_a_message(call, code, message):
    with pytest.raises(ow.Error, match=message) as caught:
        call()
    assert caught.value.code == code


def test_numpy_scalars_are_numbers_and_cost_no_kernel():
    with ow.Context():
        assert_array_equal(ow.mul(ones(2), np.float32(3)), [3, 3])
        assert ow.stats()["kernel_runs"] == 1
    assert ow.zeros(np.array(3)).shape == (3,)
    assert not ow.zeros(1)


def test_a_kernel_name_that_matches_nothing_is_a_warning():
    with pytest.warns(RuntimeWarning, match="'onedn'"):
        ow.Context(deny="onedn")


def test_explain_and_strict_agree():
    a = ones(2, 2)
    explanation = ow.explain(ow.matmul, a, a, out=a)
    assert explanation.actions == {"out": "copy_back"}
    assert "overlaps a" in str(explanation)
    with ow.Context(strict=True), pytest.raises(ow.Error, match="overlaps a"):
        ow.matmul(a, a, out=a)
    assert_array_equal(a, ones(2, 2))


def test_other_threads_run_while_a_kernel_does():
    """With switching all but off, the other thread can only run when a call lets go of the GIL."""
    a = ow.from_dlpack(ones(256, 256))
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(2000):
            if not ran:
                ow.matmul(a, a)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_the_stub_has_every_operator_with_its_parameters():
    stub = ast.parse(Path(ow._native.__file__).with_name("_native.pyi").read_text())
    functions = {node.name: node.args for node in stub.body if isinstance(node, ast.FunctionDef)}
    for op in ow.operators():
        keywords = [arg.arg for arg in functions[op.name].kwonlyargs]
        positional = [name for name in op.inputs if name not in keywords]
        assert [arg.arg for arg in functions[op.name].args] == [*positional, *op.options]
        assert keywords[:2] == ["out", "accumulate"]


@pytest.mark.parametrize(("name", "ours"), [("Float16", "f16"), ("int8", "s8"), ("i8", "s8")])
def test_an_option_takes_every_name_of_a_dtype(name, ours):
    assert ow.cast(ones(2), name).dtype == ow.zeros(2, name).dtype == ours


def test_an_epilogue_is_named_in_any_case():
    assert ow.matmul(ones(1, 2), -ones(2, 1), epilogue=["ReLU"]).numpy().item() == 0


def test_a_folder_whose_name_is_not_utf8_comes_back_as_it_was_given():
    assert ow.Context(cache_dir=Path("caf\udce9")).policy["cache_dir"] == "caf\udce9"
