"""PyTorch's saved statistics depend on the order of its sums where the data is not finite, and it
has none for some operators, so these come from their definition."""

import torch
import torch.nn.functional as F


def statistics(x, axes, epsilon):
    """The mean and rstd, which keep the axes."""
    mean = x.mean(axes, keepdim=True) if x.numel() else x.sum(axes, keepdim=True)
    return mean, ((x - mean).square().mean(axes, keepdim=True) + epsilon).rsqrt()


def last_axes(x, axis):
    return list(range(axis % x.dim(), x.dim()))


def batch_norm(x, mean, variance, scale, bias, epsilon):
    return F.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


def batch_norm_training(x, running_mean, running_variance, scale, bias, epsilon, momentum):
    result = F.batch_norm(x, running_mean, running_variance, scale, bias, True, momentum, epsilon)
    mean, rstd = statistics(x, [0, *range(2, x.dim())], epsilon)
    return result, running_mean, running_variance, mean.flatten(), rstd.flatten()


def layer_norm(x, scale, bias, axis, epsilon):
    result = F.layer_norm(x, x.shape[axis:], scale, bias, epsilon)
    return result, *statistics(x, last_axes(x, axis), epsilon)


def rms_norm(x, scale, axis, epsilon):
    squares = x.square().mean(last_axes(x, axis), keepdim=True)
    rstd = (squares + (torch.finfo(x.dtype).eps if epsilon is None else epsilon)).rsqrt()
    return F.rms_norm(x, x.shape[axis:], scale, epsilon), rstd


def add_layer_norm(x, residual, scale, bias, axis, epsilon):
    result, *saved = layer_norm(x + residual, scale, bias, axis, epsilon)
    return result, x + residual, *saved


def add_rms_norm(x, residual, scale, axis, epsilon):
    result, rstd = rms_norm(x + residual, scale, axis, epsilon)
    return result, x + residual, rstd


def group_norm(x, scale, bias, groups, epsilon):
    # PyTorch's backward fails for a bias without a scale.
    scale = x.new_ones(x.shape[1]) if scale is None else scale
    mean, rstd = statistics(x.unflatten(1, (groups, -1)).flatten(2), 2, epsilon)
    return torch.group_norm(x, groups, scale, bias, epsilon), mean.squeeze(2), rstd.squeeze(2)


def instance_norm(x, scale, bias, epsilon):
    result, mean, rstd = group_norm(x, scale, bias, x.shape[1], epsilon)
    # PyTorch's own refuses an empty batch and a single pixel.
    if x.numel() > mean.numel():
        result = F.instance_norm(x, weight=scale, bias=bias, eps=epsilon)
    return result, mean, rstd


def lrn(x, size, alpha, beta, k):
    return F.local_response_norm(x, size, alpha, beta, k)
