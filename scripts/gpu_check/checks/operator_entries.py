"""The calls of the operators' race, each as opweave and as PyTorch make it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.nn import functional

import opweave as ow
from gpu_check.checks.program import DEVICE, IS_REHEARSAL


@dataclass
class Entry:
    """opweave runs `op(*operands, **options)`. PyTorch's results are the first of ours."""

    name: str
    op: Callable[..., Any]
    peer: Callable[[], Any]
    operands: list[Any]
    options: dict[str, Any] = field(default_factory=dict)
    #: Inductor would generate a kernel for it, and not just call what eager PyTorch does.
    is_fusible: bool = False


def array(value: Any) -> Any:
    """A tensor as an array over the same memory."""
    return ow.from_dlpack(value.detach()) if isinstance(value, torch.Tensor) else value


def size(full: int, rehearsed: int) -> int:
    """A rehearsal compares the results too, and the emulation is slow."""
    return rehearsed if IS_REHEARSAL else full


def _random(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.randn(shape, device=DEVICE, dtype=dtype)


def _gradients(
    function: Callable[..., torch.Tensor], grad: torch.Tensor, *inputs: torch.Tensor
) -> Callable[[], Any]:
    """PyTorch's backward pass alone."""
    leaves = [each.detach().requires_grad_() for each in inputs]
    return partial(torch.autograd.grad, function(*leaves), leaves, grad, retain_graph=True)


def convolutions(dtype: torch.dtype) -> Iterator[Entry]:
    """Layers of ResNet-50, and a depthwise one of MobileNetV2."""

    def layer(
        c_in: int,
        c_out: int,
        kernel: int,
        side: int,
        stride: int = 1,
        groups: int = 1,
        layout: str = "nhwc",
    ) -> Entry:
        order = torch.channels_last if layout == "nhwc" else torch.contiguous_format
        side = size(side, 4)
        x = _random(dtype, size(64, 1), c_in, side, side)
        weights = _random(dtype, c_out, c_in // groups, kernel, kernel) / (
            kernel * (c_in // groups) ** 0.5
        )
        operands = [each.contiguous(memory_format=order) for each in (x, weights)]
        options = {"stride": stride, "padding": kernel // 2, "groups": groups}
        peer = partial(functional.conv2d, *operands, **options)
        return Entry(
            f"conv {kernel}x{kernel} {c_in} to {c_out} {layout}", ow.conv, peer, operands, options
        )

    for layout in ("nhwc", "nchw"):
        plain = layer(128, 128, 3, 28, layout=layout)
        yield plain
        grad = torch.randn_like(plain.operands[0])
        peer = _gradients(partial(functional.conv2d, **plain.options), grad, *plain.operands)
        options = plain.options | {"out": (None, None, ow.SKIP)}
        yield Entry(
            f"{plain.name}, gradients", ow.conv_backward, peer, [grad, *plain.operands], options
        )
    yield layer(3, 64, 7, 224, stride=2)
    yield layer(1024, 256, 1, 14)
    yield layer(192, 192, 3, 28, groups=192)
    widening = layer(256, 1024, 1, 14)
    operands, residual = [*widening.operands, _random(dtype, 1024)], widening.peer()
    yield Entry(
        "conv 1x1, bias, add and relu",
        ow.conv,
        lambda: (functional.conv2d(*operands) + residual).relu(),
        operands,
        {"epilogue": [("add", array(residual)), "relu"]},
        is_fusible=True,
    )


def matmuls(dtype: torch.dtype) -> Iterator[Entry]:
    n, random = size(4096, 64), partial(_random, dtype)
    for name, shape in {
        f"{n} square": (n, n),
        f"32 of {n // 8} square": (32, n // 8, n // 8),
    }.items():
        factors = [random(*shape), random(*shape)]
        yield Entry(f"matmul {name}", ow.matmul, partial(torch.matmul, *factors), factors)
    layer = [random(n, n // 4), random(n, n // 4) / (n // 4) ** 0.5, random(n)]
    linear = partial(functional.linear, *layer)
    yield Entry(f"linear {n // 4} to {n} with bias", ow.linear, linear, layer)
    fused = {"epilogue": ["gelu"]}
    yield Entry(
        "linear, bias and gelu", ow.linear, lambda: functional.gelu(linear()), layer, fused, True
    )
    grad = random(n, n)
    peer = _gradients(functional.linear, grad, *layer)
    yield Entry("linear, gradients", ow.linear_backward, peer, [grad, *layer[:2]])
    step = [random(8, n), random(3 * n, n)]
    yield Entry("linear of 8 rows", ow.linear, partial(functional.linear, *step), step)


def attention(dtype: torch.dtype) -> Iterator[Entry]:
    def entries(
        name: str,
        batch: int,
        heads: int,
        key_heads: int,
        queries: int,
        keys: int,
        width: int,
        causal: bool = False,
        masked: bool = False,
    ) -> Iterator[Entry]:
        batch, keys, queries = size(batch, 1), size(keys, 32), size(queries, min(queries, 32))
        shapes = [(heads, queries), (key_heads, keys), (key_heads, keys)]
        inputs = [_random(dtype, batch, *shape, width) for shape in shapes]
        mask = None
        if masked:
            lengths = torch.randint(keys // 2, keys, (batch, 1, 1, 1), device=DEVICE)
            mask = torch.arange(keys, device=DEVICE) < lengths
        function = partial(
            functional.scaled_dot_product_attention,
            attn_mask=mask,
            is_causal=causal,
            enable_gqa=key_heads < heads,
        )
        options = {"mask": array(mask), "causal": causal}
        yield Entry(f"attention, {name}", ow.attention, partial(function, *inputs), inputs, options)
        if queries > 1:
            saved = ow.attention(*map(array, inputs), **options, saved=True)
            grad = torch.randn_like(inputs[0])
            peer = _gradients(function, grad, *inputs)
            operands, options = (
                [grad, *inputs, *saved],
                options | {"out": (None, None, None, ow.SKIP)},
            )
            yield Entry(
                f"attention, {name}, gradients", ow.attention_backward, peer, operands, options
            )

    yield from entries("512 keys", 16, 12, 12, 512, 512, 64)
    yield from entries("padding mask", 16, 12, 12, 512, 512, 64, masked=True)
    yield from entries("causal, grouped", 2, 16, 4, 2048, 2048, 128, causal=True)
    yield from entries("decoding", 16, 32, 8, 1, 4096, 128)


def _rows(dtype: torch.dtype) -> torch.Tensor:
    """Several times a GPU's L2 cache."""
    return _random(dtype, size(16384, 8), size(4096, 64))


def _fusible(
    name: str, op: Callable[..., Any], peer: Callable[..., Any], *operands: Any, **options: Any
) -> Entry:
    return Entry(name, op, partial(peer, *operands), list(operands), options, is_fusible=True)


def elementwise(dtype: torch.dtype) -> Iterator[Entry]:
    """Also the copies, sums and indexing, whose speed is the memory's too."""
    rows, others = _rows(dtype), _rows(dtype)
    pixels = rows.view(-1, *[size(64, 4)] * 2, size(256, 8)).permute(0, 3, 1, 2)
    tokens = torch.randperm(len(rows), device=DEVICE)
    yield _fusible("relu", ow.relu, torch.relu, rows)
    yield _fusible("gelu", ow.gelu, functional.gelu, rows)
    yield _fusible("add", ow.add, torch.add, rows, others)
    yield _fusible("add a row", ow.add, torch.add, rows, others[0])
    yield _fusible(
        "silu and mul",
        ow.elementwise,
        lambda _, gate, up: functional.silu(gate) * up,
        lambda gate, up: ow.mul(ow.silu(gate), up),
        rows,
        others,
    )
    planes = array(torch.empty(pixels.shape, dtype=dtype, device=DEVICE))
    yield _fusible("nhwc to nchw", ow.copy, lambda x: x.contiguous(), pixels, out=planes)
    yield _fusible("sum of rows", ow.sum, lambda x: x.sum(1), rows, axes=1)
    yield _fusible("sum of columns", ow.sum, lambda x: x.sum(0), rows, axes=0)
    yield _fusible("embedding", ow.embedding, lambda x, i: functional.embedding(i, x), rows, tokens)


def norms(dtype: torch.dtype) -> Iterator[Entry]:
    """Also softmax, its loss and pooling."""
    rows, grad = _rows(dtype), _rows(dtype)
    count, width = rows.shape
    scale, bias = _random(dtype, width), _random(dtype, width)

    def layer_norm(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, [width], scale, bias)

    def rms_norm(x: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(x, [width], scale, 1e-6)

    yield _fusible("softmax", ow.softmax, lambda x: x.softmax(-1), rows)
    targets = torch.randint(width, (count,), device=DEVICE)
    yield _fusible("cross_entropy", ow.cross_entropy, functional.cross_entropy, rows, targets)
    yield _fusible("rms_norm", ow.rms_norm, rms_norm, rows, scale, epsilon=1e-6)
    yield _fusible("layer_norm", ow.layer_norm, layer_norm, rows, scale, bias)
    _, *saved = ow.layer_norm(*map(array, (rows, scale, bias)), saved=True)
    peer = _gradients(layer_norm, grad, rows, scale, bias)
    yield Entry(
        "layer_norm, gradients", ow.layer_norm_backward, peer, [grad, rows, *saved, scale, bias]
    )

    channels = size(256, 8)
    images = rows.view(-1, channels, *[size(64, 4)] * 2)
    statistics = [_random(torch.float32, channels), _random(torch.float32, channels).abs() + 1]
    in_training = partial(functional.batch_norm, running_mean=None, running_var=None, training=True)
    for layout, x in {
        "nchw": images,
        "nhwc": images.contiguous(memory_format=torch.channels_last),
    }.items():
        yield _fusible(f"batch_norm {layout}", ow.batch_norm, functional.batch_norm, x, *statistics)
        yield _fusible(f"batch_norm_training {layout}", ow.batch_norm_training, in_training, x)
        yield _fusible(f"max_pool {layout}", ow.max_pool, lambda x: functional.max_pool2d(x, 2), x)


def recurrent(dtype: torch.dtype) -> Iterator[Entry]:
    width = size(512, 16)
    layer = torch.nn.LSTM(width, width, bias=False, device=DEVICE, dtype=dtype)
    layer.requires_grad_(False)
    x = _random(dtype, size(100, 3), size(64, 2), width)
    weights = layer.weight_ih_l0.view(1, 4, width, width)
    operands = [x, weights, layer.weight_hh_l0.view(1, *weights.shape)]
    yield Entry(f"lstm of {width} units", ow.lstm, lambda: layer(x)[0], operands)
