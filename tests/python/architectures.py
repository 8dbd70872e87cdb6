"""Eleven architectures with random weights, and their export to ONNX.

All but the U-Net and DenseNet are the definitions of transformers. They are narrow and shallow
unless OPWEAVE_LARGE_TESTS=1.
"""

import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
import transformers
from torch import nn

LARGE = os.environ.get("OPWEAVE_LARGE_TESTS") == "1"
VOCABULARY = 100


@dataclass
class Architecture:
    #: A transformer's takes the name of an implementation of attention.
    make: Callable[..., nn.Module]
    #: Gives the named inputs for a batch size and a length or width.
    inputs: Callable[[int, int], dict[str, torch.Tensor]]
    #: The names of each input's dynamic axes.
    axes: dict[int, str]
    #: Two pairs of arguments for `inputs`.
    sizes: tuple[tuple[int, int], ...]
    attention_layers: int = 0

    def build(self, attention):
        torch.manual_seed(0)
        model = self.make(attention) if self.attention_layers else self.make()
        return randomized(model.eval(), self.inputs(*self.sizes[0]))


@torch.no_grad()
def randomized(model, inputs):
    """A fresh model's ones, zeros and tiny matrices would hide a wrong bias, scale or branch."""

    def set_statistics(norm, arguments):
        # Of the size of what comes, or the input would fade away over the layers.
        size = arguments[0].square().mean().sqrt()
        norm.weight.uniform_(0.5, 1.5)
        norm.running_mean.normal_(0, 0.1 * size)
        norm.running_var.uniform_(0.5, 1.5).mul_(size**2)

    for parameter in model.parameters():
        if parameter.dim() > 1:
            parameter.normal_(0, parameter[0].numel() ** -0.5)
        elif parameter.min() == parameter.max():
            parameter.add_(0.1 * torch.randn_like(parameter))
    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                hooks.enter_context(layer.register_forward_pre_hook(set_statistics))
        model(*inputs.values())
    return model


def export(model, inputs, axes, path, opset=None):
    """With an opset by the TorchScript exporter, and without one by the dynamo exporter."""
    if opset:
        # Folding would leave no batch norm for us to fold.
        how = {"opset_version": opset, "do_constant_folding": False}
        how["dynamic_axes"] = dict.fromkeys(inputs, axes)
    else:
        how = {"dynamic_shapes": [axes] * len(inputs), "verbose": False}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            model, tuple(inputs.values()), path, input_names=list(inputs), dynamo=not opset, **how
        )
    return path


class FirstOutput(nn.Module):
    """A model of transformers as a function from tensors to one tensor."""

    def __init__(self, model, **arguments):
        super().__init__()
        self.model, self.arguments = model, arguments

    def forward(self, x, mask=None):
        masks = {} if mask is None else {"attention_mask": mask}
        return self.model(x, **masks, **self.arguments)[0]


class UNet(nn.Module):
    """Goes up once by a transposed convolution and once by interpolation."""

    def __init__(self, width):
        super().__init__()

        def block(c_in, c_out):
            return nn.Sequential(
                nn.Conv2d(c_in * width or 3, c_out * width, 3, padding=1),
                nn.GroupNorm(4, c_out * width),
                nn.SiLU(),
            )

        self.down = nn.ModuleList([block(0, 1), block(1, 2), block(2, 4)])
        self.widen = nn.ConvTranspose2d(4 * width, 2 * width, 2, stride=2)
        self.up = nn.ModuleList([block(4, 2), block(3, 1)])
        self.head = nn.Conv2d(width, 2, 1)

    def forward(self, x):
        top = self.down[0](x)
        middle = self.down[1](F.max_pool2d(top, 2))
        x = self.widen(self.down[2](F.max_pool2d(middle, 2)))
        x = F.interpolate(self.up[0](torch.cat([middle, x], 1)), scale_factor=2, mode="bilinear")
        return self.head(self.up[1](torch.cat([top, x], 1)))


class DenseLayer(nn.Sequential):
    def forward(self, x):
        return torch.cat([x, super().forward(x)], 1)


def densenet(growth, depths):
    """DenseNet-BC."""

    def unit(c_in, c_out, size):
        conv = nn.Conv2d(c_in, c_out, size, padding=size // 2, bias=False)
        return [nn.BatchNorm2d(c_in), nn.ReLU(), conv]

    c = 2 * growth
    layers = [nn.Conv2d(3, c, 7, 2, 3), nn.BatchNorm2d(c), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for block, depth in enumerate(depths):
        if block > 0:
            layers += [*unit(c, c // 2, 1), nn.AvgPool2d(2)]
            c //= 2
        for _ in range(depth):
            layers.append(DenseLayer(*unit(c, 4 * growth, 1), *unit(4 * growth, growth, 3)))
            c += growth
    head = [nn.BatchNorm2d(c), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(c, 10)]
    return nn.Sequential(*layers, *head)


def images(batch, side):
    return {"image": torch.randn(batch, 3, side, side)}


def tokens(batch, length):
    """The last sequence ends in padding."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, -3:] = 0
    return {"tokens": torch.randint(VOCABULARY, (batch, length)), "mask": mask}


def spectrograms(batch, frames):
    return {"spectrogram": torch.randn(batch, 80, frames)}


def convolutional(make):
    sizes = ((2, 224), (1, 160)) if LARGE else ((2, 64), (1, 96))
    return Architecture(make, images, {0: "batch", 2: "height", 3: "width"}, sizes)


def classifier(name, small, full=None, **both):
    def make():
        settings = (full or {}) if LARGE else small
        config = transformers.AutoConfig.for_model(name, num_labels=10, **settings, **both)
        return FirstOutput(transformers.AutoModelForImageClassification.from_config(config))

    return convolutional(make)


def transformer(name, layers, small, full=None, **arguments):
    def make(attention):
        settings = (full or {}) if LARGE else small
        config = transformers.AutoConfig.for_model(name, num_hidden_layers=depth, **settings)
        model = transformers.AutoModel.from_config(config, attn_implementation=attention)
        return FirstOutput(model.encoder if name == "whisper" else model, **arguments)

    depth = layers if LARGE else 2
    return partial(Architecture, make, attention_layers=depth)


NARROW = {"hidden_size": 64, "num_attention_heads": 4, "intermediate_size": 128}
TEXT = {"inputs": tokens, "axes": {0: "batch", 1: "length"}, "sizes": ((2, 16), (3, 37))}
SIDE = 224 if LARGE else 64
FRAMES = 3000 if LARGE else 100

ARCHITECTURES = {
    "resnet": classifier(
        "resnet", {"embedding_size": 16, "hidden_sizes": [32, 64, 128], "depths": [2, 1, 1]}
    ),
    "mobilenet_v2": classifier("mobilenet_v2", {"depth_multiplier": 0.25}, tf_padding=False),
    "efficientnet": classifier(
        "efficientnet",
        {"width_coefficient": 0.25, "depth_coefficient": 0.3, "hidden_dim": 320},
        {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280},
    ),
    "convnext": classifier(
        "convnext", {"hidden_sizes": [24, 48], "depths": [1, 2], "num_stages": 2}
    ),
    "densenet": convolutional(
        lambda: densenet(32, (6, 12, 24, 16)) if LARGE else densenet(12, (2, 3))
    ),
    "unet": convolutional(lambda: UNet(64 if LARGE else 8)),
    "vit": transformer("vit", 12, {**NARROW, "image_size": SIDE})(
        images, {0: "batch"}, ((2, SIDE), (1, SIDE))
    ),
    "bert": transformer("bert", 12, {**NARROW, "vocab_size": VOCABULARY})(**TEXT),
    "gpt2": transformer("gpt2", 12, {"n_embd": 64, "n_head": 4}, use_cache=False)(**TEXT),
    # The large one has the sizes of SmolLM2-135M.
    "llama": transformer(
        "llama",
        30,
        {**NARROW, "num_key_value_heads": 2, "vocab_size": VOCABULARY},
        {
            "hidden_size": 576,
            "num_attention_heads": 9,
            "num_key_value_heads": 3,
            "intermediate_size": 1536,
        },
        use_cache=False,
    )(**TEXT),
    "whisper": transformer(
        "whisper", 4, {"d_model": 48, "encoder_ffn_dim": 96, "max_source_positions": FRAMES // 2}
    )(spectrograms, {0: "batch"}, ((2, FRAMES), (1, FRAMES))),
}
