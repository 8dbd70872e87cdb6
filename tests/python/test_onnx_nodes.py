"""ONNX's own node tests, at their own tolerances."""

import copy
import os
from pathlib import Path

import onnx

import opweave as ow
from onnx_node_tests import check, is_random, node_tests
from opweave.onnx import backend

#: The tests that pass. With OPWEAVE_UPDATE_DOCS=1 new ones are added, and none is ever removed.
PASSING = Path(__file__).with_name("onnx_passing_node_tests.txt")


def check_directly(case):
    check(case, backend.prepare(case.model).run)


def test_the_listed_node_tests_pass_and_the_others_are_refused_as_unsupported():
    passed, wrong = set(), {}
    for case in node_tests():
        try:
            check_directly(case)
            if not is_random(case):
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


def test_an_attribute_that_is_left_out_has_the_default_of_its_schema():
    listed = set(PASSING.read_text().split())
    checked = set()
    for case in node_tests():
        if case.name in listed and len(case.model.graph.node) == 1:
            swapped = copy.copy(case)
            swapped.model = with_defaults_swapped(case.model)
            if swapped.model != case.model:
                check_directly(swapped)
                checked.add(case.model.graph.node[0].op_type)
    assert {"Attention", "Conv", "Gemm", "LSTM", "Resize", "Selu"} <= checked
