"""Dropout's masks are opweave's, and follow PyTorch's seed."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import opweave as ow
from compiling import compiled, ran

pytestmark = pytest.mark.usefixtures("fresh_compiler")

IDENTITY = torch.eye(32)[None, None]


def attention(x):
    """With the identity as its values, the result shows the mask."""
    zeros = torch.zeros(1, 1, 32, 32)
    weights = F.scaled_dot_product_attention(zeros, zeros, IDENTITY, dropout_p=0.5)
    return x * weights * 32


MASKED = {
    "dropout": lambda x: F.dropout(x, 0.5),
    "in_place": lambda x: F.dropout(x * 1, 0.5, inplace=True),
    "transposed": lambda x: F.dropout(x.mT, 0.5).mT,
    "channels": lambda x: F.dropout2d(x.view(32, 32, 1, 1), 0.5).view(x.shape),
    "attention": attention,
}


def ones():
    return torch.ones(1, 1, 32, 32, requires_grad=True)


@pytest.mark.parametrize("name", MASKED)
def test_masks_are_new_in_each_call_and_place_and_repeat_with_the_seed(name):
    fast, x = compiled(lambda x: (MASKED[name](x), MASKED[name](x))), ones()
    torch.manual_seed(1)
    first = ran(fast, x)
    builds = ow.stats()["engine_builds"]
    masks = torch.stack([*first, *fast(x)]).flatten(1)
    assert_close(masks, 2.0 * (masks > 0))
    assert (masks.mean(1) - 1).abs().max() < 0.15
    assert (torch.corrcoef(masks) - torch.eye(4)).abs().max() < 0.15
    torch.manual_seed(1)
    assert_close(fast(x), first, rtol=0, atol=0)
    assert ow.stats()["engine_builds"] == builds


WRAPPERS = {
    "plain": compiled,
    "checkpoint_inside": lambda f: compiled(lambda x: checkpoint(f, x, use_reentrant=False)),
    "checkpoint_outside": lambda f: lambda x: checkpoint(compiled(f), x, use_reentrant=False),
    "reentrant_outside": lambda f: lambda x: checkpoint(compiled(f), x, use_reentrant=True),
    "across_a_fallback": lambda f: compiled(
        lambda x: f(f(x).neg()).neg(), strict=False, deny=["neg"]
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", MASKED)
def test_backward_has_its_own_forward_calls_mask(name, wrapper):
    fast, inputs = WRAPPERS[wrapper](MASKED[name]), [ones(), ones()]
    outputs = [ran(fast, x) for x in inputs]
    assert not torch.equal(*outputs)
    for x, y in zip(inputs, outputs, strict=True):
        ran(y.sum().backward)
        assert_close(x.grad, y)


@pytest.mark.parametrize("checkpoints", [False, True])
def test_attentions_backward_drops_what_its_forward_dropped(checkpoints):
    def function(q, v):
        return F.scaled_dot_product_attention(q, q, v, dropout_p=0.5)

    fast = compiled(
        (lambda *x: checkpoint(function, *x, use_reentrant=False)) if checkpoints else function
    )
    values, grad = torch.eye(16)[None, None].requires_grad_(), torch.randn(1, 1, 16, 16)
    weights = ran(fast, torch.randn(1, 1, 16, 16) / 2, values)
    ran(weights.backward, grad)
    assert_close(values.grad, weights.mT @ grad)


@pytest.mark.parametrize("probability", [0.0, 1.0])
def test_the_ends_of_the_range_are_exact(probability):
    fast = compiled(lambda x: F.dropout(x + 1, probability))
    assert ran(fast, torch.ones(9)).tolist() == [2 - 2 * probability] * 9


def test_denying_dropout_gives_pytorchs_own_masks():
    def function(x):
        return F.dropout(x + 1, 0.3)

    results = []
    for each in (lambda x: ran(compiled(function, strict=False, deny=["dropout"]), x), function):
        torch.manual_seed(2)
        results.append(each(ones()))
    assert_close(*results)
