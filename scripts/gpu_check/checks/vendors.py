"""Holds each vendor's kernel to the reference, and reloads its plan in a second process.

The matrix lets a vendor's kernel decline any call, so it would pass if cuDNN took none. Here a
declined call fails. "Build" tests leave their plans in a store, and "Reload" tests, which the
runner starts afterwards in new processes, must find them there.
"""

from functools import partial
from typing import Any

import numpy as np

import opweave as ow
from gpu_check.checks.machine import info
from gpu_check.checks.program import SCRATCH, Test, main, require
from gpu_check.checks.vendor_calls import Call, Operand, calls

VENDORS = ("cudnn", "cublaslt")
OPERATORS = {operator.name: operator for operator in ow.operators()}


def _made(value: Any, random: np.random.Generator) -> Any:
    """The value with an array in place of each Operand."""
    if isinstance(value, Operand):
        return value.make(random)
    if isinstance(value, dict):
        return {name: _made(each, random) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_made(each, random) for each in value)
    return value


def _arguments_of(call: Call, operator: str) -> tuple[list[Any], dict[str, Any]]:
    """A backward operator's inputs have the names of the forward one's inputs and outputs."""
    random = np.random.default_rng(0)
    operands, options = _made(call.operands, random), _made(call.options, random)
    if not operator.endswith("_backward"):
        return operands, options
    forward = OPERATORS[operator.removesuffix("_backward")]
    results = getattr(ow, forward.name)(
        *operands, **options, **{"saved": True} if forward.saves else {}
    )
    results = results if isinstance(results, tuple) else (results,)
    y = results[0]
    known = dict(zip(forward.inputs, operands, strict=False))
    known |= dict(zip(forward.outputs, results, strict=True))
    known |= {"result": y, "grad": Operand(y.shape, y.dtype, y.layout).make(random)}
    return [], {name: known[name] for name in OPERATORS[operator].inputs if name in known} | options


def _kernel_of(explanation: ow.Explanation) -> str:
    """Without its variant."""
    return explanation.kernel.partition("/")[0]


def run(call: Call, reloads: bool) -> None:
    family, _, operator = call.kernel.partition(".")
    with ow.Context(precision=call.precision, cache_dir=""):
        operands, options = _arguments_of(call, operator)
        if call.is_default and not reloads:
            usual = ow.explain(operator, *operands, **options)
            require(_kernel_of(usual) == call.kernel, f"by default it does not run there: {usual}")
    # cuBLASLt's plans are quick to build, so only a tuned choice among them is stored.
    tunes = family == "cublaslt"
    store = SCRATCH / "plans" / f"{call.kernel}.{call.name}"
    with ow.Context(
        only=call.kernel, precision=call.precision, verify=True, tune=tunes, cache_dir=store
    ) as context:
        getattr(ow, operator)(*operands, **options)
        context.synchronize()
        counts = context.stats()
        plan = ow.explain(operator, *operands, **options)
    print(f"{plan.kernel}: {plan.detail}")
    require(_kernel_of(plan) == call.kernel and counts["kernel_runs"], "the kernel ran no call")
    require(counts["failure_fallbacks"] == 0, "its first choice failed")
    require(call.detail in plan.detail, f"it is no {call.detail}")
    # Where cuBLASLt has only one algorithm, there is no choice to store.
    if not tunes or len(plan.timings) > 1:
        require(any(store.glob("*.opweave")), "its plan is not in the store")
        if reloads:
            require(counts["disk_hits"] and not counts["tunings"], f"it planned anew: {counts}")


def every_vendors_kernel_has_a_call() -> None:
    kernels = {name for names in info()["kernels"].values() for name in names}
    wanted = {name for name in kernels if name.partition(".")[0] in VENDORS}
    require(wanted, "the backend has no vendor's kernel")
    missing = wanted - {call.kernel for call in calls()}
    require(not missing, f"vendor_calls.py has no call for {', '.join(sorted(missing))}")


def tests() -> dict[str, Test]:
    found: dict[str, Test] = {"Calls.cover_every_vendors_kernel": every_vendors_kernel_has_a_call}
    # The two suites are alike, so that a sample of them takes the same calls from each.
    for suite in ("Build", "Reload"):
        for call in calls():
            name = f"{suite}.{call.kernel.replace('.', '/')}/{call.name}"
            found[name] = partial(run, call, reloads=suite == "Reload")
    return found


if __name__ == "__main__":
    main(tests())
