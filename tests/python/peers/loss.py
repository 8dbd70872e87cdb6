import torch.nn.functional as F


def _wide(targets):
    return targets if targets.is_floating_point() else targets.long()


def cross_entropy(x, targets, weights, **options):
    return F.cross_entropy(x, _wide(targets), weights, **options)


def nll_loss(x, targets, weights, **options):
    return F.nll_loss(x, _wide(targets), weights, **options)


def mse_loss(x, targets, reduction):
    return F.mse_loss(x, targets, reduction=reduction)
