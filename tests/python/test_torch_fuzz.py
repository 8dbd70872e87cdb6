"""Seeded random programs of views, writes and fallbacks behave as in eager PyTorch."""

import os
import random

import pytest
import torch
from torch.testing import assert_close

from compiling import compiled, ran, strides_of

pytestmark = pytest.mark.usefixtures("fresh_compiler")

SEEDS = range(*map(int, os.environ.get("OPWEAVE_FUZZ_SEEDS", "0:40").split(":")))

# Every value is a square matrix, so any may meet any other.
VIEWS = ["{a}.t()", "{a}[:]", "{a}.unsqueeze(0)[0]", "{a}.mT.unsqueeze(1).squeeze(1)"]
COMPUTED = [
    "{a} + {b}",
    "{a} * {b}.sin()",
    "{a}.tanh()",
    "{a} @ {b} / {a}.shape[0]",
    "{a}.softmax(0)",
    "{a}.clone()",
    "{a}.t().contiguous()",
    "{a}.flip(0)",
    "{a}[0].expand_as({b}) - {b}",
    "{a} - {b}.mean(1, keepdim=True)",
    "torch.cat([{a}[1:], {b}[:1]])",
    "{a}.reshape(-1).sin().view({a}.shape)",
    "torch.where({a} > 0.123, {a}, {b})",
    "torch.zeros_like({a})",
    "{a}.diagonal() + {b}",
    "torch.stack({a}.chunk(1) + ({b},)).sum(0)",
    "{a}.detach() + {b}",
    # The rest stay in PyTorch.
    "torch.special.i0e({a})",
    "torch.special.erfcx({a}.sigmoid()) - {b}",
    "torch.logcumsumexp({a}, 1)",
]
WRITES = [
    "{a}.add_({b} * 0.5)",
    "{a}.mul_(0.5)",
    "{a}.copy_({b}.sin())",
    "{a}[0] = {b}[1] * 2",
    "{a}[:, 1:].sub_({b}[:, :-1].cos())",
    "{a}[::2].zero_()",
    "{a}.t()[1].fill_(0.25)",
    "{a}.diagonal().add_(1)",
    "{a}.clamp_(-0.7, 0.7)",
]


def program(rng):
    names, lines = ["x", "y", "z"], []
    for i in range(rng.randint(4, 14)):
        (kind,) = rng.choices([VIEWS, COMPUTED, WRITES], [2, 5, 3])
        line = rng.choice(kind).format(a=rng.choice(names[-4:]), b=rng.choice(names))
        if kind is not WRITES:
            names.append(f"v{i}")
            line = f"v{i} = {line}"
        lines.append(line)
    lines.append(f"return {', '.join(rng.choices(names, k=3))}, ({names[-1]} + z).tanh()")
    return "\n    ".join(["def function(x, y, z):", *lines])


def observe(function, size, trains, dtype):
    """The outputs, the inputs afterwards, which of them share memory, and the gradients."""
    generator = torch.Generator().manual_seed(size)

    def matrix(rows=size):
        return torch.randn(rows, size, generator=generator, dtype=dtype)

    leaves = [x.requires_grad_(trains) for x in (matrix(), matrix(), matrix(size + 1))]
    inputs = [leaves[0] * 1, (leaves[1] * 1).t(), (leaves[2] * 1)[1:]]
    tensors = [*function(*inputs), *inputs]
    pointers = [x.untyped_storage().data_ptr() for x in tensors]
    if trains:
        sum((x * matrix()).sum() for x in tensors).backward()
    places = [(pointers.index(p), strides_of(x)) for p, x in zip(pointers, tensors, strict=True)]
    return tensors, [x.grad for x in leaves], places


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_matches_eager(seed):
    rng, trains, dynamic = random.Random(seed), seed % 2 == 1, seed % 8 >= 6
    # In float64, products and softmax stay in PyTorch too.
    dtype, tolerance = (torch.float32, 1e-4) if seed % 3 else (torch.float64, 1e-10)
    while True:
        source, scope = program(rng), {"torch": torch}
        exec(source, scope)
        function = scope["function"]
        try:
            observe(function, 4, trains, dtype)
            break
        except RuntimeError:
            # Autograd refuses a write to what it has saved.
            continue
    print(source)
    fast = compiled(function, dynamic, strict=False, min_region_size=1 + (seed % 5 == 0))
    for size in (4, 7) if dynamic else (4,):
        *got, places = ran(observe, fast, size, trains, dtype)
        *expected, expected_places = observe(function, size, trains, dtype)
        assert_close(got, expected, rtol=tolerance, atol=tolerance)
        assert places == expected_places
