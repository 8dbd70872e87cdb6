import torch
import torch.nn.functional as F

from peers import per_axis


def resize(
    x,
    size,
    scale,
    mode,
    coordinates,
    rounding,
    cubic_coefficient,
    antialias,
    exclude_outside,
    **own_scales,
):
    assert rounding is None and exclude_outside is None
    assert mode != "cubic" or cubic_coefficient == (-0.5 if antialias else -0.75)
    assert coordinates in (None, "half_pixel" if mode == "nearest" else "align_corners")
    rank = x.ndim - 2
    if size is None:
        axes = ("depth", "height", "width")[-rank:]
        target = {"scale_factor": [own_scales[f"scale_{axis}"] or scale or 1 for axis in axes]}
    else:
        target = {"size": per_axis(size, rank)}
    if mode == "nearest":
        name = "nearest-exact" if coordinates else "nearest"
        # PyTorch computes positions in float32 only for an image in float32.
        pixels = torch.arange(x.shape[2:].numel(), dtype=torch.float32).view(1, 1, *x.shape[2:])
        picked = F.interpolate(pixels, **target, mode=name)
        return x.flatten(2)[:, :, picked.long()[0, 0]]
    name = ("", "bi", "tri")[rank - 1] + mode
    return F.interpolate(
        x, **target, mode=name, align_corners=coordinates == "align_corners", antialias=antialias
    )
