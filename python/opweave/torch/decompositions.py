"""The decomposition policy: which operators reach the backend whole, and which decomposed.

PyTorch decomposes some operators before any backend sees them. While it traces for us, those call
our own operators (see library.py) instead. That happens below autocast, and also inside PyTorch's
own functions, such as that of `nn.MultiheadAttention`.
"""

import itertools
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.node import map_aggregate
from torch.utils.checkpoint import CheckpointPolicy

from opweave.torch import library
from opweave.torch.checks import CHECKS
from opweave.torch.conversion import Takes, by_position
from opweave.torch.eager import is_out_of_range
from opweave.torch.internals import (
    aten,
    decompositions_of,
    is_transforming,
    is_wrapper,
    overriding,
    without_recording,
)
from opweave.torch.library import ops
from opweave.torch.random_calls import RandomCalls
from opweave.torch.sizes import order_of

#: These are left to PyTorch's decompositions, which use only operators that opweave has.
DECOMPOSED = [
    *(aten.addcdiv, aten.addcmul, aten.lerp, aten.roll, aten.glu, aten.glu_backward),
    *(aten.pixel_shuffle, aten.pixel_unshuffle, aten.logsumexp, aten.nan_to_num),
    *(aten.log_sigmoid_forward, aten.log_sigmoid_backward, aten.binary_cross_entropy_with_logits),
    *(aten.smooth_l1_loss, aten.huber_loss, aten.huber_loss_backward),
    *(aten.binary_cross_entropy, aten.binary_cross_entropy_backward, aten.logit),
    *(aten.logit_backward, aten.logaddexp, aten.xlogy, aten.isposinf, aten.isneginf),
    *(aten.count_nonzero, aten.eye, aten.rot90, aten.trace, aten.channel_shuffle),
    *(aten.im2col, aten.col2im, aten.diagonal_backward, aten.diag_embed, aten._euclidean_dist),
]

#: The name and arguments of the operator of ours that replaces a call, without its last argument,
#: `order`. RANDOM stands for two arguments, the seed and the draw.
StandIn = tuple[str, Sequence[Any]] | None
RANDOM = object()


def _dropout(x: Tensor, probability: float, training: bool | None) -> StandIn:
    return ("dropout", [x, probability, RANDOM]) if training and probability > 0 else None


def _attention(*arguments: Any) -> StandIn:
    *tensors, probability, causal, scale, _ = arguments
    if len({x.ndim for x in tensors[:3]}) > 1:
        return None
    random = [RANDOM] if probability > 0 else [None, 0]
    return "attention", [*tensors, causal, scale, probability, *random]


def _rms_norm(x: Tensor, shape: Sequence[int], scale: Tensor | None, eps: float | None) -> StandIn:
    return "rms_norm", [x, scale, len(shape), eps]


def _resize(mode: str, coordinates: str, x: Tensor, size: Any, *how: Any) -> StandIn:
    *aligned, scales = how
    if size is None:
        pairs = zip(x.shape[2:], scales, strict=True)
        size = [n * int(by) if by == int(by) else torch.sym_int(n * by) for n, by in pairs]
    return "resize", [x, size, scales or [], mode, "align_corners" if any(aligned) else coordinates]


STAND_INS: dict[Any, Callable[..., StandIn]] = {
    aten.dropout.default: _dropout,
    aten.scaled_dot_product_attention.default: _attention,
    aten.rms_norm.default: _rms_norm,
    aten.upsample_bicubic2d.vec: partial(_resize, "cubic", "half_pixel"),
}
for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    for _name, *_how in (
        ("upsample_nearest", "nearest", "asymmetric"),
        ("_upsample_nearest_exact", "nearest", "half_pixel"),
        (f"upsample_{_linear}", "linear", "half_pixel"),
    ):
        STAND_INS[getattr(aten, f"{_name}{_rank}d").vec] = partial(_resize, *_how)


#: For these, the decompositions and eager's kernels disagree on which numbers and dtypes are
#: errors.
_TAKE_NUMBERS = (aten.addcdiv, aten.addcmul, aten.lerp, aten.nan_to_num)


def _has_an_unusual_number(target: Any, *arguments: Any) -> bool:
    dtype = reduce(torch.promote_types, [x.dtype for x in arguments if isinstance(x, Tensor)])
    if dtype.is_floating_point:
        return any(is_out_of_range(x, dtype) for x in arguments)
    if target is aten.nan_to_num:
        return False
    return dtype == torch.bool or any(
        isinstance(x, float) or is_out_of_range(x, dtype) for x in arguments
    )


def _decompose(
    target: Any, decomposition: Callable[..., Any] | None, *args: Any, **kwargs: Any
) -> Any:
    """Traces an operator's check, then its decomposition. NotImplemented keeps the call whole."""
    if target in CHECKS:
        CHECKS[target](*args, **kwargs)
    if decomposition is None:
        return NotImplemented
    packet = target.overloadpacket
    if packet in _TAKE_NUMBERS and _has_an_unusual_number(packet, *args, *kwargs.values()):
        return NotImplemented
    return decomposition(*args, **kwargs)


def _blank(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    kind = {"dtype": value.dtype, "device": value.device, "requires_grad": value.requires_grad}
    return torch.empty_strided(value.shape, value.stride(), **kind)


def _outline(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.shape, value.stride(), value.dtype, value.device, value.requires_grad


class Tracer:
    """Supplies the decompositions and the stand-in operators while one graph is traced."""

    def __init__(self, takes: Takes, denied: Collection[Any], is_strict: bool) -> None:
        self._takes, self._denied, self._is_strict = takes, denied, is_strict
        self.draws = itertools.count()
        self._orders: dict[str, list[int] | None] = {}

    def decompositions(self) -> dict[Any, Callable[..., Any]]:
        decompositions = decompositions_of(DECOMPOSED)
        table: dict[Any, Callable[..., Any]] = {
            op: partial(_decompose, op, decompositions.get(op)) for op in (*decompositions, *CHECKS)
        }
        random = RandomCalls(self.draws)
        # Otherwise PyTorch draws, and a seeded program gets the numbers that it gets eagerly.
        table |= random.masks() | (random.others() if self._is_strict else {})
        return {op: how for op, how in table.items() if op.overloadpacket not in self._denied}

    def _call(self, target: Any, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        arguments = by_position(target, args, kwargs)
        is_plain = not (is_transforming() or any(map(is_wrapper, arguments)))
        stand_in = STAND_INS[target](*arguments) if is_plain else None
        if stand_in is None:
            return original(*args, **kwargs)
        name, own = stand_in
        key = repr((target, map_aggregate(arguments, _outline)))
        if key not in self._orders:
            with without_recording():
                model = original(*map_aggregate(args, _blank), **map_aggregate(kwargs, _blank))
                self._orders[key] = self._order_for(name, own, model)
        if self._orders[key] is None:
            return original(*args, **kwargs)
        device = own[0].device
        own = _spelled_out(own, lambda: (ops.seed(device), next(self.draws)))
        results = getattr(ops, name).default(*own, self._orders[key])
        return results if isinstance(results, Tensor) else results[0]

    def _order_for(self, name: str, own: Sequence[Any], model: Tensor) -> list[int] | None:
        """The axis order of PyTorch's own result, on which later views rely.

        None if our operator cannot stand in for the call.
        """
        own = [*_spelled_out(map_aggregate(own, _blank), lambda: (None, 0)), order_of(model)]
        results = library.EMPTY_RESULTS[name](*own)
        first = results if isinstance(results, Tensor) else results[0]
        is_alike = (first.dtype, repr(first.shape)) == (model.dtype, repr(model.shape))
        return (
            own[-1] if is_alike and self._takes(getattr(ops, name).default, own, results) else None
        )

    def tracing(self) -> AbstractContextManager[None]:
        """In this block, PyTorch's tracing calls the stand-ins."""
        allowed = [op for op in STAND_INS if op.overloadpacket not in self._denied]
        return overriding(allowed, self._call)


def _spelled_out(arguments: Sequence[Any], random: Callable[[], Sequence[Any]]) -> list[Any]:
    return [each for x in arguments for each in (random() if x is RANDOM else [x])]


def share_one_seed(graph: fx.Graph) -> None:
    """Merges the graph's seeds for each device, because an engine takes one seed for a run.

    The seed is drawn first, and is saved so that a checkpoint never draws it again.
    """
    first_call = next(node for node in graph.nodes if node.op != "placeholder")
    seeds = graph.find_nodes(op="call_function", target=ops.seed.default)
    shared: dict[torch.device, fx.Node] = {}
    for seed in seeds:
        (device,) = seed.args
        if device not in shared:
            with graph.inserting_before(first_call):
                shared[device] = graph.call_function(ops.seed.default, (device,))
            shared[device].meta = seed.meta | {"recompute": CheckpointPolicy.MUST_SAVE}
        seed.replace_all_uses_with(shared[device])
    for seed in seeds:
        graph.erase_node(seed)
