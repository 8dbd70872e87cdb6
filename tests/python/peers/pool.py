import torch.nn.functional as F

from peers import per_axis


def _pool(kind, x, kernel, stride, padding, padding_end, **options):
    assert padding_end is None
    rank = x.ndim - 2
    window = (per_axis(values, rank) for values in (kernel, stride or kernel, padding))
    return getattr(F, f"{kind}_pool{rank}d")(x, *window, **options)


def max_pool(x, dilation, **options):
    return _pool("max", x, dilation=per_axis(dilation, x.ndim - 2), return_indices=True, **options)


def avg_pool(x, **options):
    return _pool("avg", x, **options)


def adaptive_max_pool(x, size):
    rank = x.ndim - 2
    pool = getattr(F, f"adaptive_max_pool{rank}d")
    # PyTorch's takes no bytes.
    result, indices = pool(x.double(), per_axis(size, rank), return_indices=True)
    return result.to(x.dtype), indices


def adaptive_avg_pool(x, size):
    rank = x.ndim - 2
    return getattr(F, f"adaptive_avg_pool{rank}d")(x, per_axis(size, rank))


def global_avg_pool(x):
    return x.mean(tuple(range(2, x.ndim)), keepdim=True)


def global_max_pool(x):
    return adaptive_max_pool(x, 1)
