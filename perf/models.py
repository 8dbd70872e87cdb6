"""The models of the races, with seeded random weights. Importing this loads PyTorch."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

sys.path.append(str(Path(__file__).parents[1] / "tests" / "python"))
from architectures import FirstOutput, densenet, randomized

Inputs = tuple[torch.Tensor, ...]


class UNet(nn.Module):  # type: ignore[misc]
    """The classic one, with padding and batch norm, from 32 to 512 channels."""

    def __init__(self) -> None:
        super().__init__()

        def block(c_in: int, c_out: int) -> nn.Module:
            units = [
                (nn.Conv2d(c, c_out, 3, padding=1, bias=False), nn.BatchNorm2d(c_out), nn.ReLU())
                for c in (c_in, c_out)
            ]
            return nn.Sequential(*units[0], *units[1])

        widths = [32, 64, 128, 256]
        self.down = nn.ModuleList([block(3, 32), *[block(c, 2 * c) for c in widths]])
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * c, c, 2, 2) for c in widths[::-1])
        self.up = nn.ModuleList(block(2 * c, c) for c in widths[::-1])
        self.head = nn.Conv2d(32, 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = [self.down[0](x)]
        for down in self.down[1:]:
            skips.append(down(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for widen, up in zip(self.widen, self.up, strict=True):
            x = up(torch.cat([skips.pop(), widen(x)], 1))
        return self.head(x)


class Lstm(nn.Module):  # type: ignore[misc]
    """Two layers of 256 units, which give their last layer's states for every step."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.LSTM(256, 256, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layers(x)[0]


def _classifier(name: str, **settings: Any) -> nn.Module:
    config = transformers.AutoConfig.for_model(name, num_labels=1000, **settings)
    return FirstOutput(transformers.AutoModelForImageClassification.from_config(config))


def _efficientnet() -> nn.Module:
    model = _classifier(
        "efficientnet", width_coefficient=1.0, depth_coefficient=1.0, hidden_dim=1280
    )
    # Its own has a window far wider than the image, which OpenVINO refuses.
    model.model.efficientnet.pooler = nn.AdaptiveAvgPool2d(1)
    return model


def _bert() -> nn.Module:
    return FirstOutput(transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False))


def _timm(name: str) -> nn.Module:
    """timm imports torchvision, whose build on PyPI cannot load its operators into conda-forge's
    PyTorch. So the two lie in a folder of their own, and those operators are only declared."""
    if "timm" not in sys.modules:
        sys.path.append(str(Path(__file__).parents[1] / "build" / "timm"))
        for operator in ("nms", "qnms"):
            torch.library.define(
                f"torchvision::{operator}", "(Tensor a, Tensor b, float c) -> Tensor"
            )
    import timm

    return timm.create_model(name)


def _encoder(name: str) -> nn.Module:
    return FirstOutput(transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name)))


def _whisper() -> nn.Module:
    return FirstOutput(transformers.WhisperModel(transformers.WhisperConfig()).encoder)


def _samples(batch: int, length: int) -> Inputs:
    return (torch.randn(batch, length),)


def _spectrograms(batch: int, length: int) -> Inputs:
    return (torch.randn(batch, 80, length),)


def _images(batch: int, side: int) -> Inputs:
    return (torch.randn(batch, 3, side, side),)


def _tokens(batch: int, length: int) -> Inputs:
    return torch.randint(30000, (batch, length)), torch.ones(batch, length, dtype=torch.int64)


def _sequences(batch: int, length: int) -> Inputs:
    return (torch.randn(length, batch, 256),)


_RESNET18 = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
#: Each model, its inputs for a batch and a size, and its usual size.
MODELS: dict[str, tuple[Callable[[], nn.Module], Callable[[int, int], Inputs], int]] = {
    "resnet18": (partial(_classifier, "resnet", **_RESNET18), _images, 224),
    "resnet50": (partial(_classifier, "resnet"), _images, 224),
    "unet": (UNet, _images, 256),
    "mobilenet_v2": (partial(_classifier, "mobilenet_v2", tf_padding=False), _images, 224),
    "bert": (_bert, _tokens, 128),
    "vit": (partial(_classifier, "vit"), _images, 224),
    "efficientnet": (_efficientnet, _images, 224),
    "convnext": (partial(_classifier, "convnext"), _images, 224),
    "densenet": (partial(densenet, 32, (6, 12, 24, 16)), _images, 224),
    "lstm": (Lstm, _sequences, 100),
    "mobilenet_v3": (partial(_timm, "mobilenetv3_large_100"), _images, 224),
    "regnety": (partial(_timm, "regnety_008"), _images, 224),
    "resnext50": (partial(_timm, "resnext50_32x4d"), _images, 224),
    "swin": (partial(_timm, "swin_tiny_patch4_window7_224"), _images, 224),
    "wav2vec2": (partial(_encoder, "wav2vec2"), _samples, 48000),
    "distilbert": (partial(_encoder, "distilbert"), _tokens, 64),
    "fbnet_v3": (partial(_timm, "fbnetv3_b"), _images, 224),
    "rexnet": (partial(_timm, "rexnet_100"), _images, 224),
    "regnetx": (partial(_timm, "regnetx_016"), _images, 224),
    "convnext_v2": (partial(_timm, "convnextv2_nano"), _images, 224),
    "whisper": (_whisper, _spectrograms, 3000),
    "deit": (partial(_timm, "deit_small_patch16_224"), _images, 224),
}


def build(entry: str) -> tuple[nn.Module, Inputs]:
    """An entry is a model's name, then perhaps a batch size and a size: "bert", "bert-8-512"."""
    name, *sizes = entry.split("-")
    if name not in MODELS:
        raise SystemExit(f"there is no model {name}, expected one of {', '.join(MODELS)}")
    make, inputs_for, usual = MODELS[name]
    batch, size = *map(int, sizes), *(1, usual)[len(sizes) :]
    torch.manual_seed(0)
    model = randomized(make().eval(), dict(enumerate(inputs_for(1, size))))
    return model, inputs_for(batch, size)
