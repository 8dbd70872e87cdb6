import torch


def sort(x, axis, descending):
    return tuple(x.sort(dim=axis, descending=descending, stable=True))


def argsort(x, axis, descending):
    return sort(x, axis, descending)[1]


def top_k(x, k, axis, largest):
    """PyTorch's own leaves the order of equal elements open."""
    return tuple(each.narrow(axis, 0, k) for each in sort(x, axis, largest))


def searchsorted(sequence, values, right):
    return torch.searchsorted(sequence, values, right=right)
