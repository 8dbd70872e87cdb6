"""The pretrained ResNet-18 of examples/classify.py, against PyTorch."""

import numpy as np
import skimage
import torch
import torch.nn.functional as F

import classify
import opweave as ow
from hub import downloaded

CATS = range(281, 286)


def torch_resnet18(weights, x):
    w = {name: torch.tensor(value) for name, value in weights.items()}

    def layer(x, conv, norm, stride):
        x = F.conv2d(
            x, w[f"{conv}.weight"], stride=stride, padding=w[f"{conv}.weight"].shape[2] // 2
        )
        names = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(w[f"{norm}.{name}"] for name in names))

    x = F.max_pool2d(layer(torch.tensor(x), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        halves = f"{block}.downsample.0.weight" in w
        y = layer(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1).relu()
        y = layer(y, f"{block}.conv2", f"{block}.bn2", 1)
        x = (
            y + (layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x)
        ).relu()
    return F.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"]).numpy()


def test_a_photograph_of_a_cat_gets_pytorchs_logits():
    weights = downloaded(classify.load_weights)
    image = classify.preprocess(skimage.data.chelsea())
    with ow.Context(strict=True):
        logits = classify.ResNet18(weights)(image).numpy()
    expected = torch_resnet18(weights, image)
    error = np.linalg.norm(logits - expected) / np.linalg.norm(expected)
    print(f"relative L2 error: {error:.2g}")
    assert error < 1e-4
    assert logits.argmax() in CATS
