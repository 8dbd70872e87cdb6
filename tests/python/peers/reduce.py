import math
import warnings

import torch

from peers import per_axis


def over_axes(reduce):
    """From a reduction of the last axis. PyTorch's prod and argmax take no more than one."""

    def peer(x, axes, keep_dims, **options):
        axes = range(x.ndim) if axes is None else sorted(a % x.ndim for a in per_axis(axes, 1))
        others = [axis for axis in range(x.ndim) if axis not in axes]
        count = math.prod(x.shape[axis] for axis in axes)
        rows = x.permute([*others, *axes]).reshape([*(x.shape[axis] for axis in others), count])
        result = reduce(rows, -1, **options)
        kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return result.reshape(kept) if keep_dims else result

    return peer


def variance(x, axis, correction=1):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*degrees of freedom")
        return x.var(axis, correction=correction)


def running(scan, identity):
    def peer(x, axis, exclusive, reverse):
        if reverse:
            return peer(x.flip(axis), axis, exclusive, reverse=False).flip(axis)
        if exclusive:
            first = torch.full_like(x.narrow(axis, 0, 1), identity)
            x = torch.cat([first, x], axis).narrow(axis, 0, x.shape[axis])
        return scan(x, axis, dtype=x.dtype)

    return peer


OPERATORS = {
    "sum": over_axes(lambda x, axis: x.sum(axis, dtype=x.dtype)),
    "prod": over_axes(lambda x, axis: x.prod(axis, dtype=x.dtype)),
    "mean": over_axes(torch.mean),
    "variance": over_axes(variance),
    "min": over_axes(torch.amin),
    "max": over_axes(torch.amax),
    "argmin": over_axes(torch.argmin),
    "argmax": over_axes(torch.argmax),
    "all": over_axes(torch.all),
    "any": over_axes(torch.any),
    "cumsum": running(torch.cumsum, 0),
    "cumprod": running(torch.cumprod, 1),
}
