"""At special values, a compiled call gives eager's answer, or raises an error where eager does."""

import dataclasses

import pytest
import torch

from opweave.torch import report
from torch_opinfo_checks import Sample
from torch_opinfo_checks import compiled as compiled_without_dynamo
from torch_special_calls import FAMILIES, LEFT_OUT, NUMBER, SINGLE, Name, numbers, operands

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("fresh_compiler")]

DTYPES = ["float32", "bfloat16", "float16", "int64", "uint8", "bool"]
#: How far a result that is not exact may be from eager's, in units in the last place.
ULPS = {torch.float32: 8, torch.bfloat16: 1, torch.float16: 1}

#: These stay in PyTorch if they have a number that their dtype cannot hold.
MAY_FALL_BACK = ("aten.addcmul", "aten.lerp", "aten.nan_to_num")


def samples_of(entry, dtype):
    """One for each number, if the entry has any."""
    has_number = any(x is NUMBER or x is SINGLE for x in (*entry.args, *entry.kwargs.values()))
    for number in numbers(dtype) if has_number else [0]:
        given = operands(dtype) | {NUMBER: number, SINGLE: torch.tensor(number)}
        args = [given[x] if isinstance(x, Name) else x for x in entry.args]
        kwargs = {k: given[x] if isinstance(x, Name) else x for k, x in entry.kwargs.items()}
        text = f"{entry.operator}{entry.args}{entry.kwargs or ''}" + f" of {number}" * has_number
        yield text, Sample(entry.operator, tuple(args), kwargs)


def run_compiled(samples):
    def together(tensors):
        rest = iter(tensors)
        return [y for each in samples for y in each.on([next(rest) for _ in each.tensors])]

    inputs = [x.clone() for each in samples for x in each.tensors]
    return compiled_without_dynamo(together, inputs, False, False)(*inputs)


def is_near(a, b):
    info = torch.finfo(a.dtype)
    tolerance = ULPS[a.dtype] * info.eps
    return torch.isclose(a.double(), b.double(), tolerance, tolerance * info.tiny, equal_nan=True)


def agrees(entry, ours, theirs):
    theirs = theirs.to(ours.dtype)
    if not ours.is_floating_point():
        return ours == theirs
    if not entry.is_exact:
        return is_near(ours, theirs)
    has_sign = (ours.signbit() == theirs.signbit()) | (not entry.has_signed_zeros)
    return (ours == theirs) & has_sign | ours.isnan() & theirs.isnan()


def other_answers(entry, sample, dtype):
    """Eager's scalar loops differ from its vector loops at some special values, and operands with
    gaps take the scalar ones. An inexact result may also be the true one where eager loses that."""
    yield sample.on([torch.stack([x, x], -1)[..., 0] for x in sample.tensors])
    if dtype.is_floating_point and not entry.is_exact:
        is_data = [x.dtype != torch.bool for x in sample.tensors]
        yield sample.on(
            [x.double() if wide else x for x, wide in zip(sample.tensors, is_data, strict=True)]
        )
    if entry.steps:
        wide = [x.float() if x.is_floating_point() else x for x in sample.tensors]
        yield dataclasses.replace(sample, function=entry.steps).on(wide)


def differences(text, entry, sample, expected, results):
    for i, theirs in enumerate(expected):
        ours = next(results)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), text
        wrong = ~agrees(entry, ours, theirs)
        for answer in other_answers(entry, sample, ours.dtype) if wrong.any() else ():
            wrong &= ~agrees(entry, ours, answer[i])
        if wrong.any():
            places = wrong.nonzero()
            for at in map(tuple, places[[0, len(places) // 2, -1]].unique(dim=0).tolist()):
                given = [
                    x[at[0]].tolist()
                    for x in sample.tensors
                    if at and x.shape[:1] == ours.shape[:1]
                ]
                text += f"\n    {given} gives {ours[at].item()}, not {theirs[at].item()}"
            yield f"{len(places)} of {text}"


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
                    run_compiled([sample])
                except (RuntimeError, ValueError, AssertionError):
                    continue
                faults.append(f"{text} does not raise: {error}")
    report(clear=True)
    results = iter(run_compiled([sample for _, _, sample, _ in valid]))
    fallbacks = [each for each in report().fallbacks if not each.operator.startswith(MAY_FALL_BACK)]
    faults += [f"fell back: {each}" for each in fallbacks]
    return faults + [fault for call in valid for fault in differences(*call, results)]


@pytest.mark.parametrize(
    "family, dtype", [(f, d) for f in FAMILIES for d in DTYPES if d not in LEFT_OUT.get(f, ())]
)
def test_special_values_give_eagers_answer(family, dtype):
    faults = faults_of(family, dtype)
    assert not faults, "\n".join(faults)
