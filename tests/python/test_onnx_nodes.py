"""ONNX's own node tests, at their own tolerances."""

import copy
import os
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import opweave as ow
from opweave.onnx import backend

#: The tests that pass. With OPWEAVE_UPDATE_DOCS=1 new ones are added, and none is ever removed.
PASSING = Path(__file__).with_name("onnx_passing_node_tests.txt")


@pytest.fixture(scope="module")
def cases():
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


def test_the_listed_node_tests_pass_and_the_others_are_refused_as_unsupported(cases):
    passed, wrong = set(), {}
    for case in cases:
        try:
            check(case)
            passed.add(case.name)
        except ow.Error as error:
            if error.code != "unsupported" or "not supported" not in str(error):
                wrong[case.name] = str(error)
        except AssertionError as error:
            wrong[case.name] = str(error)
    assert wrong == {}
    listed = set(PASSING.read_text().split())
    assert sorted(listed - passed) == [], "these no longer pass"
    if os.environ.get("OPWEAVE_UPDATE_DOCS"):
        PASSING.write_text("".join(f"{name}\n" for name in sorted(passed)))
    else:
        assert sorted(passed - listed) == [], f"add these to {PASSING.name}"


def with_defaults_swapped(model):
    """Leaves out each attribute that has its default value, and spells out each absent one."""
    model = copy.deepcopy(model)
    (node,) = model.graph.node
    opset = next(each.version for each in model.opset_import if each.domain == node.domain)
    given = {attribute.name: attribute for attribute in node.attribute}
    value = onnx.helper.get_attribute_value
    for name, attribute in onnx.defs.get_schema(node.op_type, opset).attributes.items():
        default = attribute.default_value
        if default.type and name not in given:
            node.attribute.append(default)
        elif default.type and value(given[name]) == value(default):
            node.attribute.remove(given[name])
    return model


def test_an_attribute_that_is_left_out_has_the_default_of_its_schema(cases):
    listed = set(PASSING.read_text().split())
    checked = set()
    for case in cases:
        if case.name in listed and len(case.model.graph.node) == 1:
            swapped = copy.copy(case)
            swapped.model = with_defaults_swapped(case.model)
            if swapped.model != case.model:
                check(swapped)
                checked.add(case.model.graph.node[0].op_type)
    assert {"Attention", "Conv", "Gemm", "LSTM", "Resize", "Selu"} <= checked
