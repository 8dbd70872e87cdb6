"""RoI align and NMS are in torchvision, which we do not install, so they are spelled out."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from peers import per_axis


def grid_sample(x, grid, mode, padding, align_corners):
    name = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return F.grid_sample(x, grid, name, padding, align_corners)


def sample_weights(start, length, bins, samples, pixels):
    """[bins, samples, pixels]: how much of each pixel of one axis each sample takes."""
    count = samples or math.ceil(length / bins)
    positions = start + (torch.arange(bins * count, dtype=torch.float64) + 0.5) * (
        length / bins / count
    )
    distances = positions.clamp(0, pixels - 1)[:, None] - torch.arange(pixels)
    inside = (positions >= -1) & (positions <= pixels)
    return ((1 - distances.abs()).clamp(min=0) * inside[:, None]).view(bins, count, pixels)


def roi_align(x, boxes, batch_indices, size, scale, samples, aligned, mode):
    size = per_axis(size, 2)
    results = [x[:0, :, :1, :1].expand(-1, -1, *size)]
    for box, image in zip((boxes * scale - 0.5 * aligned).tolist(), x[batch_indices], strict=True):
        down, across = (
            sample_weights(low, high - low if aligned else max(high - low, 1), n, samples, pixels)
            for low, high, n, pixels in zip(box[1::-1], box[:1:-1], size, x.shape[2:], strict=True)
        )
        terms = torch.einsum("chw,ish,jtw->cijsthw", image, down, across)
        if mode == "max_term":
            used = torch.einsum("ish,jtw->ijsthw", down, across) > 0
            results.append(terms.where(used, -math.inf).amax((3, 4, 5, 6))[None])
        else:
            pool = torch.mean if mode == "average" else torch.amax
            results.append(pool(terms.sum((5, 6)), (3, 4))[None])
    return torch.cat(results)


def overlap(a, b):
    shared = (torch.minimum(a[2:], b[2:]) - torch.maximum(a[:2], b[:2])).clamp(min=0).prod()
    return shared and shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def nms_padded(boxes, scores, iou_threshold, score_threshold, max_boxes):
    *lists, count = scores.shape
    result = torch.full_like(scores, -1, dtype=torch.int64)
    for at in np.ndindex(*lists):
        own, kept = boxes.expand(*lists, count, 4)[at], []
        for i in scores[at].argsort(descending=True, stable=True):
            is_low = score_threshold is not None and scores[at][i] <= score_threshold
            if not is_low and all(overlap(own[i], own[k]) <= iou_threshold for k in kept):
                result[at][len(kept)] = i
                kept.append(i)
    return result[..., :max_boxes]
