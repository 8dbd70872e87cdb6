import torch
import torch.nn.functional as F


def _wide(targets):
    return targets if targets.is_floating_point() else targets.long()


def cross_entropy(x, targets, weights, **options):
    return F.cross_entropy(x, _wide(targets), weights, **options)


def nll_loss(x, targets, weights, **options):
    return F.nll_loss(x, _wide(targets), weights, **options)


def ctc_loss(x, targets, lengths, target_lengths, **options):
    """PyTorch's gradient holds only behind a log_softmax, so the rows' totals are put back."""
    steps, batch, _ = x.shape
    lengths = torch.full([batch], steps) if lengths is None else lengths
    counts = torch.full([batch], targets.shape[1]) if target_lengths is None else target_lengths
    losses = F.ctc_loss(
        x.log_softmax(2), targets.long(), lengths, counts, **options | {"reduction": "none"}
    )
    totals = (x.logsumexp(2) * (torch.arange(steps)[:, None] < lengths)).sum(0)
    losses = losses - totals * (losses != 0)
    reduced = {"none": losses, "sum": losses.sum(), "mean": (losses / counts.clamp(min=1)).mean()}
    return reduced[options["reduction"]]


def mse_loss(x, targets, reduction):
    return F.mse_loss(x, targets, reduction=reduction)
