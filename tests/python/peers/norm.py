import torch.nn.functional as F


def batch_norm(x, mean, variance, scale, bias, epsilon):
    return F.batch_norm(x, mean, variance, scale, bias, eps=epsilon)
