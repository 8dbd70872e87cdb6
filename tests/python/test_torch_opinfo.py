"""PyTorch's own samples pass, forward and backward, for each operator that the backend claims.

All of an operator's samples are one graph, which must compile under `strict` unless DECLINED has
the reason. Without OPWEAVE_LARGE_TESTS=1, each variant takes a fixed, evenly spread subset.
"""

import math
import os
import random
import re
from functools import cache

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import noncontiguous_like

import opweave as ow
import opweave.torch
from opweave.torch.converters import CONVERTERS
from opweave.torch.decompositions import STAND_INS
from torch_opinfo_checks import check, fresh, recording, work_done
from torch_opinfo_samples import OPINFOS, OWN, extremes, from_opinfo

pytestmark = pytest.mark.filterwarnings("ignore")

LARGE = os.environ.get("OPWEAVE_LARGE_TESTS") == "1"
#: How many of an operator's samples each variant takes. Only float32 has gradients.
SHARES = {
    "float32": 30,
    "bfloat16": 6,
    "float16": 2,
    "int64": 4,
    "bool": 3,
    "noncontiguous": 2,
    "symbolic": 1,
}
#: The most samples in one graph.
BATCH = 100

#: Each reason for which a call may stay in PyTorch, and the cases in which it may.
DECLINED = {
    "epsilon is -0.5, expected at least 0": "(layer|group)_norm",
    "has dtype i64, expected one of f32": "conv|pool|response_norm",
    "it may reach memory outside its input": "as_strided",
    "opweave has no dtype torch.int16": "promotion",
    "aten._unique.default: opweave has no such operator": "index_fill",
    "PyTorch's own kernel is faster": "embedding_bag",
    "aten.embedding_renorm.default: opweave has no such operator": "embedding",
}

REACHED = set()
#: No sample on the CPU traces to these. tests/cuda/python/test_torch_operators.py has them.
TESTED_ELSEWHERE = (
    r"aten\.(_scaled_dot_product_(flash|efficient|cudnn)_attention$|native_dropout$|_fused_rms_norm)"
    r"|aten\._int_mm|opweave\.rotary_embedding_backward"
)


@pytest.fixture(autouse=True)
def own_context_and_seed():
    torch.manual_seed(0)
    with ow.Context():
        yield


def dtype_of(variant):
    return getattr(torch, variant, torch.float32)


def some(samples, count):
    return random.Random(0).sample(samples, min(count, len(samples)))


def samples_of(name, variant):
    torch.manual_seed(0)
    if name in OWN:
        return list(OWN[name]())
    info, dtype = OPINFOS[name], dtype_of(variant)
    samples = from_opinfo(info, dtype)
    if not LARGE or variant == "symbolic":
        samples = some(samples, SHARES[variant] * (10 if LARGE else 1))
    if variant == "noncontiguous":
        # Eager has no gradient for this one unless its input is contiguous.
        if name == "as_strided_scatter":
            samples = [sample.map(torch.Tensor.detach) for sample in samples]
        return [sample.map(noncontiguous_like) for sample in samples]
    return samples if variant == "symbolic" else samples + extremes(info, dtype)


@cache
def run(name, variant):
    samples = samples_of(name, variant)
    assert samples
    for start in range(0, len(samples), BATCH):
        with recording(REACHED):
            fallbacks = check(samples[start : start + BATCH], symbolic=variant == "symbolic")
        for each in map(str, fallbacks):
            assert any(why in each and re.search(DECLINED[why], name) for why in DECLINED), each


CASES = [(name, "float32") for name in OWN] + [
    (name, variant)
    for variant in SHARES
    for name, info in OPINFOS.items()
    if dtype_of(variant) in info.supported_dtypes("cpu")
]


@pytest.mark.parametrize(("name", "variant"), CASES)
def test_samples_agree_with_eager(name, variant):
    run(name, variant)


SIZED = {
    "views": lambda x: x.flatten(1)[:, 1:-1:2].unfold(1, 3, 2).diagonal(1, 1, 2).flip(0) * 2,
    "creation": lambda x: x.new_full(x.shape[2:], x.shape[0]).tril(x.shape[0] - 3) + x,
    "ranges": lambda x: x * torch.arange(1, 2 * x.shape[3], 2) / x.shape[2] ** 0.5,
    "padding": lambda x: F.pad(x, (x.shape[0], -1)).roll(x.shape[0], 2).repeat(1, x.shape[0], 1, 2),
    "pools": lambda x: F.avg_pool2d(F.interpolate(x, scale_factor=1.5), 3, 2, 1, True, True, 2),
    "norms": lambda x: F.layer_norm(F.group_norm(x, 2), x.shape[2:]).var((0, 2), correction=-1),
    "attention": lambda x: F.scaled_dot_product_attention(x, x[:, :, 1:], x[:, :, :-1]),
}


@pytest.mark.parametrize("name", SIZED)
def test_one_graph_serves_other_sizes(name, fresh_compiler):
    fast = torch.compile(SIZED[name], backend="opweave", dynamic=True, options={"strict": True})
    for shape in ((3, 4, 7, 9), (5, 4, 10, 6)):
        x = torch.randn(shape, requires_grad=True)
        y, before = fresh(x), work_done()
        ours, theirs = fast(x), SIZED[name](y)
        assert work_done() > before
        grad = torch.randn_like(theirs)
        assert_close(ours, theirs)
        assert_close(torch.autograd.grad(ours, x, grad), torch.autograd.grad(theirs, y, grad))
    assert [graph.kind for graph in opweave.torch.report().graphs] == ["forward", "backward"]


def strictly(function, *inputs):
    torch.compiler.reset()
    with recording(REACHED):
        before = work_done()
        result = torch.compile(function, backend="opweave", options={"strict": True})(*inputs)
    assert work_done() > before
    return result


def assert_share(kept, probability):
    """Within five standard deviations."""
    spread = math.sqrt(probability * (1 - probability) / kept.numel())
    assert abs(kept.float().mean() - probability) <= 5 * spread


@cache
def run_dropout(name):
    info = next(each for each in op_db if each.name == f"nn.functional.{name}")
    samples = from_opinfo(info, torch.float32)
    inputs = [sample.tensors[0] for sample in samples]
    function = getattr(F, name)
    outputs = strictly(
        lambda *xs: [function(x, **each.kwargs) for x, each in zip(xs, samples, strict=True)],
        *inputs,
    )
    gradients = torch.autograd.grad(outputs, inputs, [torch.ones_like(y) for y in outputs])
    for sample, x, y, grad in zip(samples, inputs, outputs, gradients, strict=True):
        p = sample.kwargs.get("p", 0.5) * sample.kwargs.get("training", True)
        assert_close(y, x * grad)
        assert_close(grad, (grad != 0) / (1 - p) if p < 1 else torch.zeros_like(x))
        assert p > 0 or grad.all()


@pytest.mark.parametrize("name", ["dropout", "dropout2d", "dropout3d"])
def test_dropouts_samples_scale_what_they_keep_and_backward_keeps_the_same(name):
    run_dropout(name)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
def test_bernoulli_gives_ones_in_the_share_asked_for(dtype):
    shares = (0.0, 0.1, 0.75, 1.0)
    x = torch.zeros(100, 100, dtype=dtype)
    results = strictly(lambda x: [x.bernoulli(p) for p in shares], x)
    for p, y in zip(shares, results, strict=True):
        assert_close(y, (y != 0).to(dtype))
        assert_share(y, p)


def test_dropout_keeps_the_share_asked_for():
    assert_share(strictly(lambda x: F.dropout(x, 0.2), torch.ones(100, 100)) != 0, 0.8)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("batch", [(4,), (2, 4)])
def test_attention_with_dropout_is_attention_with_one_mask_on_its_weights(batch, causal):
    """With the identity among the values, the result shows the mask."""
    query, key, value = (torch.randn(*batch, 16, 8, requires_grad=True) for _ in range(3))

    def attend(dropout, query, key, value):
        values = torch.cat([torch.eye(16).expand(*batch, 16, 16), value], -1)
        return F.scaled_dot_product_attention(query, key, values, None, dropout, causal)

    ours = strictly(lambda *x: attend(0.25, *x), query, key, value)
    weights, kept = attend(0, query, key, value)[..., :16], ours[..., :16] != 0
    assert_share(kept[weights != 0], 0.75)
    weights = weights * kept / 0.75
    theirs, grad = torch.cat([weights, weights @ value], -1), torch.randn_like(ours)
    assert_close(ours, theirs)
    assert_close(*[torch.autograd.grad(y, (query, key, value), grad) for y in (ours, theirs)])


#: Each function of a tensor of zeros, and the mean and the variance of its elements.
DRAWS = {
    "rand": (lambda x: torch.rand(x.shape), 1 / 2, 1 / 12),
    "rand_like": (torch.rand_like, 1 / 2, 1 / 12),
    "uniform": (lambda x: x.clone().uniform_(-1, 5), 2, 3),
    "randn": (lambda x: torch.randn(x.shape, dtype=torch.bfloat16), 0, 1),
    "randn_like": (lambda x: torch.randn_like(x.T), 0, 1),
    "normal": (lambda x: x.clone().normal_(3, 2), 3, 4),
    "randint": (lambda x: torch.randint(4, x.shape), 1.5, 1.25),
    "randint_from": (lambda x: torch.randint(-2, 2, x.shape, dtype=torch.float32), -0.5, 1.25),
    "randperm": (lambda x: torch.randperm(x.numel()), 9999 / 2, 1e8 / 12),
    "bernoulli": (lambda x: torch.bernoulli(x + 0.25), 1 / 4, 3 / 16),
    "multinomial": (
        lambda x: torch.multinomial(x[:, :2] + torch.tensor([3, 1]), 50, True),
        1 / 4,
        3 / 16,
    ),
}


@cache
def run_draws(name):
    function, mean, variance = DRAWS[name]
    x, runs = torch.zeros(200, 50), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        runs.append(strictly(lambda x: (function(x), function(x)), x))
    first, second = runs[0]
    assert_close(runs[0], runs[1], rtol=0, atol=0)
    assert not torch.equal(first, second) and not torch.equal(first, runs[2][0])
    assert_close(first.new_zeros(()), function(x).new_zeros(()))
    assert (first.shape, first.stride()) == (function(x).shape, function(x).stride())
    assert abs(first.double().mean() - mean) < 5 * math.sqrt(variance / x.numel())
    assert first.double().var().item() == pytest.approx(variance, rel=0.1)


@pytest.mark.parametrize("name", DRAWS)
def test_random_calls_follow_their_distribution_and_the_seed(name):
    run_draws(name)


def test_every_core_aten_operator_is_claimed_or_never_reaches_an_engine():
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    parts = [name.removeprefix("aten::").partition(".") for name in names]
    overloads = [getattr(getattr(torch.ops.aten, p), o or "default") for p, _, o in parts]
    core = [op for op in overloads if torch.Tag.core in op.tags and not op._can_decompose()]
    assert len(core) > 150
    assert {str(op.overloadpacket) for op in core} - set(opweave.torch.operators()) == {
        # These have complex tensors.
        *("aten._fft_r2c", "aten._fft_c2r"),
        # PyTorch replaces this with a form that writes to no input.
        "aten.resize_",
        # This gives a number.
        "aten._local_scalar_dense",
    }


def test_every_operator_that_is_claimed_is_reached():
    for name, variant in CASES:
        if variant in ("float32", "int64"):
            run(name, variant)
    for name in ("dropout", "dropout2d"):
        run_dropout(name)
    for name in DRAWS:
        run_draws(name)
    missed = set(opweave.torch.operators()) - {str(each.overloadpacket) for each in REACHED}
    missed |= {str(each) for each in {*CONVERTERS, *STAND_INS} - REACHED}
    missed = {name for name in missed if not re.match(TESTED_ELSEWHERE, name)}
    assert not missed, " ".join(sorted(missed))
