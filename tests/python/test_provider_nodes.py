"""ONNX's node tests through the execution provider."""

import contextlib

import opweave.onnxruntime
from onnx_node_tests import check, node_tests
from providing import alone, provided


def runner_of(session):
    names = [each.name for each in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, map(as_input, inputs), strict=True)))


def as_input(value):
    return value[...] if hasattr(value, "dtype") else value


def test_every_node_test_passes_that_onnx_runtime_passes_alone():
    theirs, wholly_ours, failures = 0, 0, {}
    for case in node_tests():
        passes = False
        with contextlib.suppress(Exception):
            check(case, runner_of(alone(case.model)))
            passes = True
        if not passes:
            continue
        theirs += 1
        try:
            session = provided(case.model)
            check(case, runner_of(session))
        except Exception as error:
            failures[case.name] = str(error)[-300:]
            continue
        report = opweave.onnxruntime.report()
        wholly_ours += bool(report.regions) and not report.left
    print(f"{wholly_ours} of the {theirs} tests ran wholly on opweave")
    assert failures == {}
    assert wholly_ours >= 1400
