"""Decomposes the transformer layers that `torch.nn` runs as one fused call in inference."""

import math
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

from opweave.torch.internals import fused_encoder_layer, fused_multi_head_attention


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weights: Tensor,
    in_bias: Tensor,
    out_weights: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    averages: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    parts = zip((query, key, value), in_weights.chunk(3), in_bias.chunk(3), strict=True)
    q, k, v = [functional.linear(*part).unflatten(2, (heads, -1)).transpose(1, 2) for part in parts]
    if mask is not None:
        # PyTorch's fused call masks a key wherever the mask is not zero. Type 1 is a mask of padded
        # keys.
        mask = (mask[:, None, None] if mask_type == 1 else mask) == 0
    if need_weights:
        scores = q @ k.mT / math.sqrt(width // heads)
        weights = (scores if mask is None else scores.where(mask, -math.inf)).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if averages else weights
    else:
        mixed, weights = functional.scaled_dot_product_attention(q, k, v, mask), None
    return functional.linear(mixed.transpose(1, 2).flatten(2), out_weights, out_bias), weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (uses_gelu, norms_first, eps) = rest[:4], rest[4:7]
    norms, linears, (mask, mask_type) = rest[7:11], rest[11:15], rest[15:]

    def attend(x: Tensor) -> Tensor:
        how = (*projections, mask, False, False, mask_type)
        return _attention(x, x, x, width, heads, *how)[0]

    def feed_forward(x: Tensor) -> Tensor:
        activation = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *linears[:2])), *linears[2:])

    for block, norm in ((attend, norms[:2]), (feed_forward, norms[2:])):
        if norms_first:
            x = x + block(functional.layer_norm(x, [width], *norm, eps))
        else:
            x = functional.layer_norm(x + block(x), [width], *norm, eps)
    # Under autocast, PyTorch's fused call gives its result in the autocast dtype.
    if torch.is_autocast_enabled(x.device.type) and x.dtype != torch.float64:
        x = x.to(torch.get_autocast_dtype(x.device.type))
    return x.contiguous()


#: For each fused call, its decomposition and the number of arguments that `torch.nn` gives it.
_LAYERS = {
    fused_encoder_layer: (_encoder_layer, 20),
    fused_multi_head_attention: (_attention, 13),
}


def decompose_layers(module: fx.GraphModule) -> None:
    """Replaces each fused call in Dynamo's graph with its decomposition."""
    for target, (function, count) in _LAYERS.items():
        for node in module.graph.find_nodes(op="call_function", target=target):
            if len(node.args) == count and not node.args[0].meta["example_value"].is_nested:
                whole = module.graph.call_function(function, node.args)
                node.append(whole)
                node.replace_all_uses_with(whole, propagate_meta=True)
                module.graph.erase_node(node)
                module.recompile()
