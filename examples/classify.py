"""Classifies a photograph with a pretrained ResNet-18, operator by operator.

usage: ./dev run python examples/classify.py [IMAGE]

The weights are timm/resnet18.a1_in1k from Hugging Face. Without IMAGE it takes scikit-image's cat.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import skimage
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

import opweave as ow

Floats = NDArray[np.float32]


def load_weights() -> dict[str, Floats]:
    return dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))


def preprocess(photo: NDArray[Any]) -> Floats:
    """The central square at 224 x 224, normalized as for ImageNet, as a batch of one."""
    pixels = np.atleast_3d(skimage.util.img_as_float32(photo))
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)
    side = min(pixels.shape[:2])
    top, left = (pixels.shape[0] - side) // 2, (pixels.shape[1] - side) // 2
    square = skimage.transform.resize(pixels[top : top + side, left : left + side], (224, 224))
    normal = (square - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    # The transposed view is channels-last, which the convolutions read without a copy.
    return np.asarray(normal, np.float32)[None].transpose(0, 3, 1, 2)


class ResNet18:
    def __init__(self, weights: Mapping[str, Floats]) -> None:
        # Frozen weights are packed into the kernels' layouts once, on first use.
        self.weights = {name: ow.freeze(value) for name, value in weights.items()}

    def conv_norm(self, x: ow.ArrayLike, conv: str, norm: str, stride: int = 1) -> ow.Array:
        filters = self.weights[f"{conv}.weight"]
        y = ow.conv(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        mean, variance, scale, bias = (
            self.weights[f"{norm}.{name}"]
            for name in ("running_mean", "running_var", "weight", "bias")
        )
        return ow.batch_norm(y, mean, variance, scale, bias, out=y)

    def block(self, x: ow.Array, name: str, stride: int) -> ow.Array:
        y = self.conv_norm(x, f"{name}.conv1", f"{name}.bn1", stride)
        y = self.conv_norm(ow.relu(y, out=y), f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = self.conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return ow.relu(ow.add(x, y, out=y), out=y)

    def __call__(self, images: ow.ArrayLike) -> ow.Array:
        x = self.conv_norm(images, "conv1", "bn1", stride=2)
        x = ow.max_pool(ow.relu(x, out=x), kernel=3, stride=2, padding=1)
        for layer in range(1, 5):
            x = self.block(x, f"layer{layer}.0", stride=1 if layer == 1 else 2)
            x = self.block(x, f"layer{layer}.1", stride=1)
        features = ow.global_avg_pool(x).reshape(x.shape[0], -1)
        return ow.linear(features, self.weights["fc.weight"], self.weights["fc.bias"])


def main() -> None:
    photo = skimage.io.imread(sys.argv[1]) if len(sys.argv) > 1 else skimage.data.chelsea()
    logits = ResNet18(load_weights())(preprocess(photo))
    probabilities = ow.softmax(logits).numpy()[0]
    for index in np.argsort(-probabilities)[:5]:
        print(f"ImageNet class {index:3}: {probabilities[index]:.1%}")
    print(ow.stats())


if __name__ == "__main__":
    main()
