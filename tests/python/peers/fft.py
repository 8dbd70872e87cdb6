import torch

from peers import per_axis


def transform(function, takes_pairs=True):
    def peer(x, axes, norm, length=None):
        # PyTorch refuses an empty batch.
        if len(x) == 0:
            return peer(torch.cat([x, x.new_zeros(1, *x.shape[1:])]), axes, norm, length)[:0]
        x = torch.view_as_complex(x.contiguous()) if takes_pairs else x
        axes = per_axis(axes, 1)
        sizes = length and [*(x.shape[axis] for axis in axes[:-1]), length]
        result = function(x, sizes, axes, norm)
        return torch.view_as_real(result) if result.is_complex() else result

    return peer


OPERATORS = {
    "fft": transform(torch.fft.fftn),
    "ifft": transform(torch.fft.ifftn),
    "rfft": transform(torch.fft.rfftn, takes_pairs=False),
    "irfft": transform(torch.fft.irfftn),
}
