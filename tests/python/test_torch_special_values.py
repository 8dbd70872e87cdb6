"""At special values, a compiled call gives eager's answer, or raises an error where eager does."""

import math
from dataclasses import replace
from functools import cache

import pytest
import torch

import opweave as ow
from compiling import compiled, ran
from opweave.torch import report
from opweave.torch.converters import CONVERTERS
from opweave.torch.whole import DECOMPOSED
from torch_opinfo_checks import Sample, in_float64, recording, tensors_in
from torch_opinfo_checks import compiled as compiled_without_dynamo
from torch_special_calls import FAMILIES, NUMBER, SINGLE, Name, numbers, operands

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("fresh_compiler")]

DTYPES = ["float32", "bfloat16", "float16", "int64", "uint8", "bool"]
#: How far a result that is not exact may be from eager's, in units in the last place.
ULPS = {torch.float32: 8, torch.bfloat16: 1, torch.float16: 1}

REACHED = set()


def samples_of(entry, dtype):
    """One for each number, if the entry has any."""
    has_number = any(x is NUMBER or x is SINGLE for x in (*entry.args, *entry.kwargs.values()))
    for number in numbers(dtype) if has_number else [0]:
        given = operands(dtype) | {NUMBER: number, SINGLE: torch.tensor(number)}
        args = [given[x] if isinstance(x, Name) else x for x in entry.args]
        kwargs = {k: given[x] if isinstance(x, Name) else x for k, x in entry.kwargs.items()}
        text = f"{entry.operator}{entry.args}{entry.kwargs or ''}" + f" of {number}" * has_number
        yield text, Sample(entry.operator, tuple(args), kwargs)


def run_compiled(samples, strict):
    def together(tensors):
        rest = iter(tensors)
        return [y for each in samples for y in each.on([next(rest) for _ in each.tensors])]

    inputs = [x.clone() for each in samples for x in each.tensors]
    with recording(REACHED):
        return compiled_without_dynamo(together, inputs, strict, False)(*inputs)


def is_near(a, b):
    info = torch.finfo(a.dtype)
    tolerance = ULPS[a.dtype] * info.eps
    return torch.isclose(a.double(), b.double(), tolerance, tolerance * info.tiny, equal_nan=True)


def wrong_places(entry, ours, theirs, truth):
    """A result that is not exact may also be the true one, where eager's own steps lose it."""
    if not ours.is_floating_point():
        return ours != theirs
    if not entry.is_exact:
        return ~is_near(ours, theirs) & ~is_near(ours, truth().to(ours.dtype))
    is_same = (ours == theirs) & ((ours.signbit() == theirs.signbit()) | (not entry.has_signed_zeros))
    return ~is_same & ~(ours.isnan() & theirs.isnan())


def differences(text, entry, sample, expected, results):
    for i, theirs in enumerate(expected):
        ours = next(results)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), text
        wide = in_float64(sample)
        wrong = wrong_places(entry, ours, theirs, lambda i=i, wide=wide: wide.on(wide.tensors)[i])
        if wrong.any():
            places = wrong.nonzero()
            for at in map(tuple, places[[0, len(places) // 2, -1]].unique(dim=0).tolist()):
                given = [x[at[0]].tolist() for x in sample.tensors if at and x.shape[:1] == ours.shape[:1]]
                text += f"\n    {given} gives {ours[at].item()}, not {theirs[at].item()}"
            yield f"{len(places)} of {text}"


@cache
def faults_of(family, dtype):
    valid, faults = [], []
    for entry in FAMILIES[family]():
        for text, sample in samples_of(entry, getattr(torch, dtype)):
            try:
                valid.append((text, entry, sample, sample.on(sample.tensors)))
            except NotImplementedError:
                continue
            except RuntimeError as error:
                try:
                    run_compiled([sample], strict=False)
                except (RuntimeError, ValueError, AssertionError):
                    continue
                faults.append(f"{text} does not raise: {error}")
    report(clear=True)
    results = iter(run_compiled([sample for _, _, sample, _ in valid], strict=False))
    faults += [f"fell back: {each}"[:200] for each in report().fallbacks]
    return faults + [fault for call in valid for fault in differences(*call, results)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", FAMILIES)
def test_special_values_give_eagers_answer(family, dtype):
    faults = faults_of(family, dtype)
    assert not faults, "\n".join(faults)
