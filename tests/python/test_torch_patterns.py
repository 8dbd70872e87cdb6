"""What a model spells out in steps becomes one call, in training too, unless that is unsafe."""

import pytest
import torch
import torch.nn.functional as F

from compiling import (
    assert_same,
    assert_trains_alike,
    compiled,
    error_of,
    gradients,
    operators_in,
    ran,
)

pytestmark = pytest.mark.usefixtures("fresh_compiler")


def normalized(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


NORMS = {
    "scaled after narrowing": lambda x, w: w * normalized(x.to(torch.float32)).to(x.dtype),
    "scaled before narrowing": lambda x, w: (normalized(x.float()) * w).type_as(x),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", NORMS)
def test_an_rms_norm_takes_in_its_casts_and_its_scale(name, dtype, dynamic):
    x, w = torch.randn(5, 3, 32).to(dtype).transpose(0, 1), torch.randn(32).to(dtype)
    (y,), grads = ran(gradients, compiled(NORMS[name], dynamic), x, w)
    (expected,), exact = gradients(NORMS[name], x.float(), w.float())
    assert (y.dtype, y.stride()) == (dtype, expected.stride())
    for a, b in zip([y, *grads], [expected, *exact], strict=True):
        assert error_of(a, b) < 2 * torch.finfo(dtype).eps
    assert not {"aten._to_copy", "aten.mul"} & operators_in().keys()


def writes_the_scale(x, w):
    y = normalized(x)
    w.add_(1)
    return y * w


@pytest.mark.parametrize(
    "function",
    [
        writes_the_scale,
        lambda x, w: normalized(x.float()) * w,
        lambda x, w: normalized(x.float()).to(x.dtype) * w.float(),
        lambda x, w: normalized(x.float()).to(x.dtype) * w[:, None],
        lambda x, w: (wide := x.float(), normalized(wide).to(x.dtype) * w),
    ],
)
def test_other_steps_after_an_rms_norm_keep_their_meaning(function):
    x, w = torch.randn(8, 8).half(), torch.randn(8).half()
    got, expected = ran(compiled(function), x, w.clone()), function(x, w.clone())
    torch.testing.assert_close(got, expected, atol=4e-3, rtol=4e-3)


def expanded(x):
    batch, heads, keys, size = x.shape
    return x[:, :, None].expand(batch, heads, 3, keys, size).reshape(batch, 3 * heads, keys, size)


def attention_inputs():
    return torch.randn(2, 5, 6, 8).transpose(1, 2), *torch.randn(2, 2, 2, 7, 8)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("repeat", [expanded, lambda x: x.repeat_interleave(3, dim=1)])
def test_repeated_key_heads_are_never_made(repeat, dynamic):
    def function(q, k, v):
        mask = torch.ones(5, 7, dtype=torch.bool).tril(1)
        return F.scaled_dot_product_attention(q, repeat(k), repeat(v), attn_mask=mask)

    assert_trains_alike(function, compiled(function, dynamic), *attention_inputs())
    assert not {"aten.expand", "aten.clone", "aten.sum"} & operators_in().keys()


def writes_the_keys(q, k, v):
    keys, values = expanded(k), expanded(v)
    k.zero_()
    return F.scaled_dot_product_attention(q, keys, values)


def tiled(x):
    return x[:, None].expand(2, 3, 2, 7, 8).reshape(2, 6, 7, 8)


@pytest.mark.parametrize(
    "function",
    [writes_the_keys, lambda q, k, v: F.scaled_dot_product_attention(q, tiled(k), tiled(v))],
)
def test_other_copies_of_key_heads_keep_their_meaning(function):
    q, k, v = attention_inputs()
    assert_same(ran(compiled(function), q, k.clone(), v), function(q, k.clone(), v))


@pytest.mark.parametrize("has_equal_halves", [True, False])
def test_a_rotary_embeddings_gradient_is_one_call_if_its_tables_allow(has_equal_halves):
    def function(x):
        both = torch.cat([angles, angles if has_equal_halves else 2 * angles], -1)
        turned = torch.cat([-x[..., 4:], x[..., :4]], -1)
        return x * both.cos()[None] + turned * both.sin()[None]

    angles = torch.randn(5, 4)
    assert_trains_alike(function, compiled(function), torch.randn(3, 5, 8))
    assert operators_in()["opweave.rotary_embedding_backward"] == has_equal_halves


@pytest.mark.parametrize("step", [lambda x: x.sum(1), lambda x: x.softmax(1)])
@pytest.mark.parametrize("is_narrowed", [True, False])
def test_a_half_type_is_not_widened_for_a_result_that_is_narrowed_again(step, is_narrowed, steps):
    def function(x):
        return step(x.float()).to(x.dtype if is_narrowed else torch.float32)

    x = torch.randn(4, 300).bfloat16()
    assert_same(ran(compiled(function), x), function(x))
    assert ([each.dtype for each in steps[0]] == ["bf16"]) == is_narrowed


def test_a_modules_epsilon_may_be_symbolic_and_may_change():
    class Norm(torch.nn.Module):
        def forward(self, x):
            return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps)

    model = Norm()
    fast = compiled(model, dynamic=True)
    for model.eps in (0.25, 2.0):
        assert_trains_alike(model, fast, torch.randn(3, 8))
    assert operators_in()["opweave.rms_norm_backward"] == 2
