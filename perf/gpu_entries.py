"""The calls that gpu_race.py times, each as opweave and as PyTorch make it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn import functional

import opweave as ow


@dataclass
class Entry:
    """opweave runs `op(*operands, **options, out=...)`, and PyTorch `peer(*operands)`."""

    name: str
    op: Callable[..., Any]
    peer: Callable[..., Any]
    operands: list[torch.Tensor]
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Data:
    """Makes operands. Those of a `small` run are only large enough to show that it works."""

    device: str
    dtype: torch.dtype
    small: bool

    def random(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, device=self.device, dtype=self.dtype)

    def size(self, full: int, small: int) -> int:
        return small if self.small else full


def _convolutions(data: Data, layout: str) -> Iterator[Entry]:
    """Layers of ResNet-50, and a depthwise one of MobileNetV2."""
    order = torch.channels_last if layout == "nhwc" else torch.contiguous_format

    def layer(c_in: int, c_out: int, kernel: int, size: int, stride: int, groups: int) -> Entry:
        size = data.size(size, 4)
        x = data.random(data.size(32, 1), c_in, size, size)
        weights = data.random(c_out, c_in // groups, kernel, kernel) / kernel
        options = {"stride": stride, "padding": kernel // 2, "groups": groups}
        return Entry(
            f"conv {kernel}x{kernel} {c_in} to {c_out} {layout}",
            ow.conv,
            lambda x, weights: functional.conv2d(x, weights, **options),
            [operand.contiguous(memory_format=order) for operand in (x, weights)],
            options,
        )

    entry = layer(128, 128, 3, 28, 1, 1)
    yield entry
    x, weights = entry.operands
    yield Entry(
        f"{entry.name}, gradients",
        ow.conv_backward,
        lambda grad, x, weights: torch.ops.aten.convolution_backward(
            grad, x, weights, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1, [True, True, False]
        ),
        [torch.randn_like(x), x, weights],
        entry.options,
    )
    if layout == "nhwc":
        yield layer(3, 64, 7, 224, 2, 1)
        yield layer(1024, 256, 1, 14, 1, 1)
        yield layer(192, 192, 3, 28, 1, 192)


def products(data: Data) -> Iterator[Entry]:
    """Calls that arithmetic bounds."""
    yield from _convolutions(data, "nhwc")
    yield from _convolutions(data, "nchw")
    n = data.size(4096, 32)
    yield Entry(f"matmul {n} square", ow.matmul, torch.matmul, [data.random(n, n) for _ in "ab"])
    batches = [data.random(32, n // 8, n // 8) for _ in "ab"]
    yield Entry(f"matmul 32 of {n // 8} square", ow.matmul, torch.matmul, batches)
    layer = [data.random(n, n // 4), data.random(n, n // 4), data.random(n)]
    yield Entry(f"linear {n // 4} to {n} with bias", ow.linear, functional.linear, layer)


def memory_bound(data: Data) -> Iterator[Entry]:
    """Calls that need to touch each operand only once, on several times a GPU's L2 cache."""
    width, channels = data.size(4096, 16), data.size(256, 8)
    rows, row = data.random(data.size(32768, 8), width), data.random(width)
    images = rows.view(-1, channels, *[data.size(64, 4)] * 2)
    pixels = images.contiguous(memory_format=torch.channels_last)
    statistics = [data.random(channels), data.random(channels).abs() + 1]
    tokens = torch.randperm(len(rows), device=data.device)

    yield Entry("relu", ow.relu, torch.relu, [rows])
    yield Entry("gelu", ow.gelu, functional.gelu, [rows])
    yield Entry("add", ow.add, torch.add, [rows, rows.flip(0)])
    yield Entry("add a row", ow.add, torch.add, [rows, row])
    yield Entry("nhwc to nchw", ow.copy, torch.Tensor.contiguous, [pixels])
    yield Entry("sum of rows", ow.sum, lambda x: x.sum(1), [rows], {"axes": 1})
    yield Entry("sum of columns", ow.sum, lambda x: x.sum(0), [rows], {"axes": 0})
    yield Entry("softmax", ow.softmax, lambda x: x.softmax(-1), [rows])
    yield Entry(
        "layer_norm",
        ow.layer_norm,
        lambda x, scale, bias: functional.layer_norm(x, [width], scale, bias),
        [rows, row, row],
    )
    yield Entry(
        "rms_norm",
        ow.rms_norm,
        lambda x, scale: functional.rms_norm(x, [width], scale, 1e-6),
        [rows, row],
        {"epsilon": 1e-6},
    )
    for layout, x in (("nchw", images), ("nhwc", pixels)):
        yield Entry(f"batch_norm {layout}", ow.batch_norm, functional.batch_norm, [x, *statistics])
        yield Entry(f"max_pool {layout}", ow.max_pool, lambda x: functional.max_pool2d(x, 2), [x])
    yield Entry("embedding", ow.embedding, lambda x, i: functional.embedding(i, x), [rows, tokens])
    yield Entry("cross_entropy", ow.cross_entropy, functional.cross_entropy, [rows, tokens % width])
