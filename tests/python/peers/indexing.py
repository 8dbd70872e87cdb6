import torch


def wrapped(indices, size):
    """Most of PyTorch's operators take neither negative indices nor i32."""
    return torch.where(indices < 0, indices + size, indices).long()


def embedding(weights, indices, padding_index):
    return torch.nn.functional.embedding(wrapped(indices, len(weights)), weights, padding_index)


def gather(x, indices, axis):
    return torch.gather(x, axis, wrapped(indices, x.shape[axis]))


def index_select(x, indices, axis):
    picked = torch.index_select(x, axis, wrapped(indices, x.shape[axis]).flatten())
    return picked.unflatten(axis, indices.shape)


def index(x, indices, axis):
    return x[(slice(None),) * (axis % x.ndim) + tuple(indices)]


def scatter(x, indices, source, axis, reduction):
    function = torch.scatter_add if reduction == "add" else torch.scatter
    source = source if source.ndim else source.expand(indices.shape)
    return function(x, axis, wrapped(indices, x.shape[axis]), source)


def scatter_reduce(x, indices, source, axis, reduction, include_self):
    indices = wrapped(indices, x.shape[axis])
    return torch.scatter_reduce(x, axis, indices, source, reduction, include_self=include_self)


def index_copy(x, indices, source, axis):
    return torch.index_copy(x, axis, wrapped(indices, x.shape[axis]), source)


def index_add(x, indices, source, axis):
    return torch.index_add(x, axis, wrapped(indices, x.shape[axis]), source)


def index_put(x, source, indices, axis, reduction):
    leading = [None] * (axis % x.ndim)
    return torch.ops.aten.index_put(x, leading + indices, source, reduction == "add")
