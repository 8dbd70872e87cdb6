import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from peers.dropout import dropout as drop


def attention(
    query,
    key,
    value,
    mask=None,
    causal=False,
    alignment="top_left",
    scale=None,
    dropout=0,
    seed=0,
    offset=0,
    undefined_rows="zero_if_hidden",
    selective=False,
    left_window_size=-1,
    right_window_size=-1,
    lengths=None,
):
    assert (undefined_rows, selective) == ("zero_if_hidden", False), "PyTorch has no such options"
    queries, keys = query.shape[-2], key.shape[-2]
    length = keys if lengths is None else lengths[..., None, None, None]
    position = torch.arange(queries)[:, None] + (0 if alignment == "top_left" else length - queries)
    distance = torch.arange(keys) - position
    seen = (torch.arange(keys) < length) & ((distance <= 0) | (not causal))
    if left_window_size >= 0:
        seen = seen & (distance >= -left_window_size)
    if right_window_size >= 0:
        seen = seen & (distance <= right_window_size)
    bias = torch.where(seen, 0, -torch.inf).to(query.dtype)
    if mask is not None:
        bias = bias + (torch.where(mask, 0, -torch.inf) if mask.dtype == torch.bool else mask)
    key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))

    factor = max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    scores = query @ key.mT * factor + bias
    log_sum_exp = scores.logsumexp(-1).masked_fill(scores.isposinf().any(-1), torch.nan)
    if dropout or scores.numel() == 0:
        # PyTorch's attention takes no dropout mask, and leaves empty operands out of the graph.
        return drop(torch._safe_softmax(scores, -1), dropout, seed, offset) @ value, log_sum_exp
    with sdpa_kernel(SDPBackend.MATH):
        return F.scaled_dot_product_attention(query, key, value, bias, scale=scale), log_sum_exp


def rotary_embedding(x, cos, sin, interleaved=False):
    pairs = cos.shape[-1]
    turned, rest = x[..., : 2 * pairs], x[..., 2 * pairs :]
    if interleaved:
        a, b = turned[..., 0::2], turned[..., 1::2]
    else:
        a, b = turned[..., :pairs], turned[..., pairs:]
    turned = torch.stack([a * cos - b * sin, a * sin + b * cos], -1 if interleaved else -2)
    return torch.cat([turned.flatten(-2), rest], -1)


def cached_attention(query, key, value, key_cache, value_cache, lengths, cos, sin, mask, **options):
    tokens, cap = query.shape[2], options["soft_cap"]
    keys, values = (
        F.pad(cache, (0, 0, 0, options["growth"])) for cache in (key_cache, value_cache)
    )
    positions = (lengths - tokens).clamp(min=0)[:, None] + torch.arange(tokens)
    if cos is not None:
        tables = cos[positions][:, None], sin[positions][:, None]
        query, key = (rotary_embedding(x, *tables, options["interleaved"]) for x in (query, key))
    for i, places in enumerate(positions):
        keys[i, :, places], values[i, :, places] = key[i], value[i]

    distance = positions[:, None, :, None] - torch.arange(keys.shape[2])
    seen = torch.arange(keys.shape[2]) < lengths[:, None, None, None]
    seen = seen & ((distance >= 0) | (not options["causal"]))
    if options["left_window_size"] >= 0:
        seen = seen & (distance <= options["left_window_size"])
    k, v = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (keys, values))
    scores = query @ k.mT * (options["scale"] or query.shape[-1] ** -0.5)
    scores = (cap * (scores / cap).tanh() if cap else scores) + (0 if mask is None else mask)
    return torch._safe_softmax(scores.masked_fill(~seen, -torch.inf), -1) @ v, keys, values
