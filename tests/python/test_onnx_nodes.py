"""ONNX's own node tests, at their own tolerances."""

import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import opweave as ow
from opweave.onnx import backend


def as_numpy(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def check(case):
    model = backend.prepare(case.model)
    for inputs, outputs in case.data_sets:
        results = model.run([as_numpy(value) for value in inputs])
        for result, output in zip(results, outputs, strict=True):
            expected = np.asarray(as_numpy(output))
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(result, expected)
                continue
            # ONNX's runner allows bfloat16 two units in the last place.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(
                result.astype(float), expected.astype(float), rtol, case.atol
            )


def test_each_node_test_passes_or_is_refused_as_unsupported():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    passed, wrong = 0, {}
    for case in cases:
        try:
            check(case)
            passed += 1
        except ow.Error as error:
            if error.code != "unsupported" or "not supported" not in str(error):
                wrong[case.name] = str(error)
        except AssertionError as error:
            wrong[case.name] = str(error)
    assert wrong == {}
    assert (passed, len(cases)) == (1635, 2228)
