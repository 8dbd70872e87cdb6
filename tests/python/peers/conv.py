import torch.nn.functional as F

from peers import per_axis


def _pad(x, padding, padding_end, sign=1):
    before = per_axis(padding, x.ndim - 2)
    after = before if padding_end is None else per_axis(padding_end, x.ndim - 2)
    pairs = zip(before[::-1], after[::-1], strict=True)
    return F.pad(x, [sign * size for pair in pairs for size in pair])


def conv(x, weights, bias, stride, padding, dilation, groups, padding_end):
    rank = x.ndim - 2
    x = _pad(x, padding, padding_end)
    function = getattr(F, f"conv{rank}d")
    return function(x, weights, bias, per_axis(stride, rank), 0, per_axis(dilation, rank), groups)


def conv_transpose(
    x, weights, bias, stride, padding, dilation, groups, padding_end, output_padding
):
    rank = x.ndim - 2
    stride, extra, dilation = (per_axis(v, rank) for v in (stride, output_padding, dilation))
    function = getattr(F, f"conv_transpose{rank}d")
    return _pad(
        function(x, weights, bias, stride, 0, extra, groups, dilation), padding, padding_end, -1
    )
