import torch.nn.functional as F

from peers import per_axis


def conv(x, weights, bias, stride, padding, dilation, groups, padding_end):
    rank = x.ndim - 2
    before = per_axis(padding, rank)
    after = before if padding_end is None else per_axis(padding_end, rank)
    x = F.pad(x, [size for pair in zip(before[::-1], after[::-1], strict=True) for size in pair])
    function = getattr(F, f"conv{rank}d")
    return function(x, weights, bias, per_axis(stride, rank), 0, per_axis(dilation, rank), groups)
