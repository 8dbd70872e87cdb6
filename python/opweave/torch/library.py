"""PyTorch operators of our own, which stand in a graph for calls that PyTorch would decompose.

`order` is the order of the result's axes in memory. All random calls of a graph share one `seed`,
which each run draws from PyTorch's generator, and each has its own `draw`, an index that selects
its range of random numbers.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from opweave.torch.tensors import dense_strides

F = TypeVar("F", bound=Callable[..., Any])

LIBRARY = torch.library.Library("opweave", "DEF")
ops = torch.ops.opweave
#: For each operator but `seed`, a function that makes its results without their values.
EMPTY_RESULTS: dict[str, Callable[..., Any]] = {}

_RANDOM = "float dropout, Tensor? seed, int draw"
_ATTENTION = (
    f"Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, float? scale, {_RANDOM}"
)
_RESIZE = "SymInt[] size, float[] scales, str mode, str coordinates, int[] order"


def offset_of(draw: int) -> int:
    """The Philox offset of a draw. It leaves room for 2^42 elements in each draw."""
    return draw << 40


def _defines(schema: str) -> Callable[[F], F]:
    def define(function: F) -> F:
        LIBRARY.define(function.__name__ + schema)
        torch.library.register_fake(f"opweave::{function.__name__}", function, lib=LIBRARY)
        EMPTY_RESULTS[function.__name__] = function
        return function

    return define


def _empty(like: Tensor, shape: Sequence[int], order: Sequence[int]) -> Tensor:
    return like.new_empty_strided(shape, dense_strides(shape, order))


def _statistics(like: Tensor, shape: Sequence[int]) -> Tensor:
    return like.new_empty(shape, dtype=torch.promote_types(like.dtype, torch.float32))


def _draw_seed(device: torch.device) -> Tensor:
    """A GPU draws its own, so that each replay of a CUDA graph has a new one."""
    return torch.randint(2**62, (), device=device)


LIBRARY.define("seed(Device device) -> Tensor")
LIBRARY.impl("seed", _draw_seed, "CompositeExplicitAutograd")
torch.library.register_fake(
    "opweave::seed", lambda device: torch.empty((), dtype=torch.int64, device=device), lib=LIBRARY
)


@_defines(f"(Tensor x, {_RANDOM}, int[] order) -> Tensor")
def dropout(x: Tensor, *how: Any) -> Tensor:
    return _empty(x, x.shape, how[-1])


@_defines(
    "(Tensor like, str kind, Scalar a, Scalar b, Tensor? seed, int draw, int[] order) -> Tensor"
)
def random(like: Tensor, *how: Any) -> Tensor:
    """`a` and `b` are the ends of the range, or the mean and the standard deviation."""
    return _empty(like, like.shape, how[-1])


@_defines("(Tensor weights, SymInt samples, Tensor? seed, int draw) -> Tensor")
def categorical(weights: Tensor, samples: int, *_: object) -> Tensor:
    return weights.new_empty((*weights.shape[:-1], samples), dtype=torch.int64)


@_defines(f"({_ATTENTION}, int[] order) -> (Tensor, Tensor)")
def attention(query: Tensor, key: Tensor, value: Tensor, *how: Any) -> tuple[Tensor, ...]:
    rows = query.shape[:-1]
    return _empty(query, (*rows, value.shape[-1]), how[-1]), _statistics(query, rows)


@_defines(
    f"(Tensor grad, Tensor result, Tensor log_sum_exp, {_ATTENTION}, bool for_mask)"
    " -> (Tensor, Tensor, Tensor, Tensor?)"
)
def attention_backward(*arguments: Any) -> tuple[Tensor | None, ...]:
    *operands, mask = arguments[3:7]
    return *map(torch.empty_like, operands), torch.empty_like(mask) if arguments[-1] else None


@_defines("(Tensor x, Tensor? scale, int axes, float? eps, int[] order) -> (Tensor, Tensor)")
def rms_norm(x: Tensor, scale: Tensor | None, axes: int, *how: Any) -> tuple[Tensor, ...]:
    return _empty(x, x.shape, how[-1]), _statistics(x, (*x.shape[:-axes], *[1] * axes))


@_defines("(Tensor grad, Tensor x, Tensor rstd, Tensor? scale, int axes) -> (Tensor, Tensor?)")
def rms_norm_backward(
    grad: Tensor, x: Tensor, rstd: Tensor, scale: Tensor | None, axes: int
) -> tuple[Tensor | None, ...]:
    return torch.empty_like(x), None if scale is None else torch.empty_like(scale)


@_defines("(Tensor grad, Tensor cos, Tensor sin) -> Tensor")
def rotary_embedding_backward(grad: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The tables are as wide as `grad`, and the two halves of each are equal."""
    return torch.empty_like(grad)


@_defines(f"(Tensor x, {_RESIZE}) -> Tensor")
def resize(x: Tensor, size: Sequence[int], *how: Any) -> Tensor:
    return _empty(x, (*x.shape[:2], *size), how[-1])


@_defines(f"(Tensor grad, {_RESIZE}) -> Tensor")
def resize_backward(grad: Tensor, shape: Sequence[int], *how: Any) -> Tensor:
    return _empty(grad, shape, how[-1])


# The gradients. Each function gets autograd's context, and gives those of the first arguments.


def _dropout_gradient(ctx: Any, grad: Tensor, seed: Tensor) -> Sequence[Tensor]:
    _, probability, _, draw, order = ctx.numbers
    return [ops.dropout(grad, probability, seed, draw, order)]


def _attention_gradients(ctx: Any, grad: Tensor, *saved: Tensor) -> Sequence[Tensor]:
    *tensors, seed = saved
    causal, scale, probability, _, draw, _ = ctx.numbers[4:]
    for_mask = ctx.needs_input_grad[3]
    gradients: Sequence[Tensor] = ops.attention_backward(
        grad, *tensors, causal, scale, probability, seed, draw, for_mask
    )
    return gradients


def _rms_norm_gradients(ctx: Any, grad: Tensor, *saved: Tensor) -> Sequence[Tensor]:
    gradients: Sequence[Tensor] = ops.rms_norm_backward(grad, *saved, ctx.numbers[2])
    return gradients


def _resize_gradient(ctx: Any, grad: Tensor) -> Sequence[Tensor]:
    return [ops.resize_backward(grad, ctx.shape, *ctx.numbers[2:])]


def _differentiates(
    name: str, gradients: Callable[..., Sequence[Tensor]], saves: Callable[..., Sequence[Any]]
) -> None:
    """`saves` picks, from a call's arguments and results, the tensors that `gradients` takes."""

    def remember(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        if isinstance(output, tuple):
            ctx.mark_non_differentiable(*output[1:])
        ctx.numbers = [None if isinstance(x, Tensor) else x for x in inputs]
        ctx.shape = inputs[0].shape
        ctx.save_for_backward(*saves(inputs, output))

    def backward(ctx: Any, grad: Tensor, *_: object) -> tuple[Tensor | None, ...]:
        first = gradients(ctx, grad, *ctx.saved_tensors)
        return *first, *[None] * (len(ctx.numbers) - len(first))

    torch.library.register_autograd(
        f"opweave::{name}", backward, setup_context=remember, lib=LIBRARY
    )


_differentiates("dropout", _dropout_gradient, lambda given, _: [given[2]])
_differentiates(
    "attention", _attention_gradients, lambda given, made: [*made, *given[:4], given[7]]
)
_differentiates("rms_norm", _rms_norm_gradients, lambda given, made: [given[0], made[1], given[1]])
_differentiates("resize", _resize_gradient, lambda *_: [])
