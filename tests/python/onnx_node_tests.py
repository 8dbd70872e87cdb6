"""ONNX's own node tests, and how a result is held to one at its own tolerance."""

import copy
import warnings
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases


@cache
def node_tests():
    with warnings.catch_warnings(action="ignore"):
        return [with_exact_outputs(case) for case in collect_testcases()]


def with_exact_outputs(case):
    """These two hold an f32 FFT's noise, of twice their tolerance, where the answer is zero."""
    if case.name not in ("test_dft_inverse", "test_dft_inverse_opset19"):
        return case
    case = copy.copy(case)
    ((inputs, (stored,)),) = case.data_sets
    exact = np.fft.ifft(inputs[0].astype(float) @ [1, 1j], axis=1)
    exact = np.stack([exact.real, exact.imag], -1).astype(np.float32)
    np.testing.assert_allclose(exact, stored, case.rtol, 2 * case.atol)
    case.data_sets = [(inputs, [exact])]
    return case


def as_numpy(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_random(case):
    """Its stored outputs are NumPy's draws, which no runtime has to repeat."""
    draws = case.name.startswith(("test_bernoulli", "test_training_dropout"))
    return draws and "zero_ratio" not in case.name


def check(case, run):
    """`run` takes a list of inputs. Of random outputs, only the dtypes and shapes count."""
    for inputs, outputs in case.data_sets:
        results = run([as_numpy(value) for value in inputs])
        for result, output in zip(results, outputs, strict=True):
            if not is_random(case):
                assert_close(result, as_numpy(output), case)
            else:
                assert (result.dtype, result.shape) == (output.dtype, output.shape)


def assert_close(result, expected, case):
    if expected is None or isinstance(expected, list):
        assert (result is None) == (expected is None)
        for pair in zip(result or [], expected or [], strict=True):
            assert_close(*pair, case)
        return
    expected = np.asarray(expected)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biuO":
        np.testing.assert_array_equal(result, expected)
        return
    # ONNX's runner allows bfloat16 two units in the last place.
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    np.testing.assert_allclose(result.astype(float), expected.astype(float), rtol, case.atol)
