"""Calls for each of cuDNN's and cuBLASLt's kernels, and for those that NVRTC compiles.

They have the shapes of real layers, so the vendors choose the engines that models get, but few
enough elements for the reference to check them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

import opweave as ow
from gpu_check.checks.program import DEVICE
from opweave import Array

HALF_TYPES = ("f16", "bf16")


@dataclass(frozen=True)
class Operand:
    """Random values, which are made only when their call runs."""

    shape: tuple[int, ...]
    dtype: str
    layout: str = "row_major"
    low: float = -1
    high: float = 1

    def make(self, random: np.random.Generator) -> Array:
        values = random.uniform(self.low, self.high, self.shape).astype(np.float32)
        if self.dtype == "bool":
            return ow.greater(values, 0).to(DEVICE)
        return ow.from_dlpack(values).astype(self.dtype).to_layout(self.layout).to(DEVICE)


@dataclass(frozen=True)
class Call:
    #: The kernel that must take it, as "family.operator".
    kernel: str
    name: str
    #: For a backward operator, these are the forward call's.
    operands: list[Any]
    options: dict[str, Any] = field(default_factory=dict)
    #: The kernel must also be the choice under default settings.
    is_default: bool = True
    precision: str = "f32"
    #: The plan's description must have this.
    detail: str = ""


def _with_gradients(*arguments: Any, **settings: Any) -> Iterator[Call]:
    forward = Call(*arguments, **settings)
    yield forward
    yield Call(f"{forward.kernel}_backward", *arguments[1:], **settings)


def _convolutions() -> Iterator[Call]:
    for dtype in ("f32", *HALF_TYPES):
        image = partial(Operand, dtype=dtype, layout="nhwc")
        x, bias, padded = image((2, 64, 14, 14)), Operand((64,), dtype), {"padding": 1}
        weights = image((64, 64, 3, 3), low=-0.1, high=0.1)
        yield from _with_gradients("cudnn.conv", f"3x3_{dtype}", [x, weights], padded)
        for layout in ("nchw", "nhwc"):
            operands = [replace(each, layout=layout) for each in (x, weights)]
            same = {"stride": 2, "padding": 0, "padding_end": 1}
            yield from _with_gradients("cudnn.conv", f"asymmetric_{layout}_{dtype}", operands, same)
        if dtype == "f32":
            yield from _with_gradients("cudnn.conv", "tf32", [x, weights], padded, precision="tf32")
            continue
        for name, steps in {
            "relu": ["relu"],
            "add_relu": [("add", x), "relu"],
            "silu": ["silu"],
        }.items():
            yield Call(
                "cudnn.conv", f"{name}_{dtype}", [x, weights, bias], padded | {"epilogue": steps}
            )
        stem = [image((2, 3, 56, 56)), image((64, 3, 7, 7))]
        yield Call("cudnn.conv", f"stem_{dtype}", stem, {"stride": 2, "padding": 3})
        depthwise = [x, image((64, 1, 3, 3)), bias]
        yield Call("cudnn.conv", f"depthwise_{dtype}", depthwise, padded | {"groups": 64})
    planar = [Operand((2, 64, 14, 14), "f16"), Operand((32, 64, 1, 1), "f16")]
    yield from _with_gradients("cudnn.conv", "nchw", planar)
    widening = [Operand((2, 64, 7, 7), "bf16", "nhwc"), Operand((64, 32, 2, 2), "bf16", "nhwc")]
    yield from _with_gradients("cudnn.conv_transpose", "bf16", widening, {"stride": 2})


def _attention() -> Iterator[Call]:
    def heads(dtype: str, queries: int = 128, keys: int = 128, key_heads: int = 4) -> list[Operand]:
        key = Operand((2, key_heads, keys, 64), dtype)
        return [Operand((2, 4, queries, 64), dtype), key, key]

    calls = partial(_with_gradients, "cudnn.attention")
    for dtype in HALF_TYPES:
        yield from calls(f"plain_{dtype}", heads(dtype))
        yield from calls(f"causal_{dtype}", heads(dtype), {"causal": True})
    usual = heads("bf16")
    yield from calls("grouped", heads("bf16", key_heads=2), {"causal": True})
    yield from calls("padding_mask", [*usual, Operand((2, 1, 1, 128), "bool", high=3)])
    yield from calls("additive_mask", [*usual, Operand((2, 4, 128, 128), "bf16")])
    yield from calls("lengths", usual, {"lengths": Operand((2,), "i32", low=40, high=128)})
    yield from calls("window", usual, {"causal": True, "left_window_size": 31})
    yield from calls("dropout", usual, {"dropout": 0.1, "seed": 1})
    yield from calls("between_buckets", heads("bf16", 70, 150))
    yield from calls(
        "cached", heads("bf16", 40, 200), {"causal": True, "alignment": "bottom_right"}
    )


def _gemms() -> Iterator[Call]:
    for dtype in ("f32", *HALF_TYPES):
        batches = [Operand((4, 64, 96), dtype), Operand((4, 96, 128), dtype)]
        yield from _with_gradients("cublaslt.matmul", dtype, batches)
        x, weights = Operand((128, 256), dtype), Operand((256, 256), dtype, low=-0.1, high=0.1)
        yield from _with_gradients("cublaslt.linear", dtype, [x, weights])
        if dtype == "f32":
            yield Call("cublaslt.linear", "tf32", [x, weights], precision="tf32")
            continue
        layer = [x, weights, Operand((256,), dtype)]
        tanh_gelu = ("gelu", {"approximate": "tanh"})
        for name, step in {
            "relu": "relu",
            "gelu": "gelu",
            "tanh_gelu": tanh_gelu,
            "add": ("add", x),
        }.items():
            yield Call("cublaslt.linear", f"{name}_{dtype}", layer, {"epilogue": [step]})


def _integer_gemms() -> Iterator[Call]:
    codes = partial(Operand, dtype="s8", low=-127, high=127)
    factors = [codes((64, 256)), codes((256, 128), layout="ba")]
    yield Call("cublaslt.quantized_matmul", "s8", factors)
    layer = [codes((2, 64, 14, 14), layout="nhwc"), codes((64, 64, 3, 3), layout="nhwc")]
    yield Call("cublaslt.quantized_conv", "s8", layer, {"padding": 1})
    yield Call("cudnn.quantized_conv", "s8", layer, {"padding": 1}, is_default=False)


def _recurrent_layers() -> Iterator[Call]:
    for cell, gates in {"rnn": 1, "gru": 3, "lstm": 4}.items():
        for dtype in ("f32", "f16"):
            weights = partial(Operand, dtype=dtype, low=-0.1, high=0.1)
            layer = [weights((1, gates, 128, 64)), weights((1, 1, gates, 128, 128))]
            yield from _with_gradients(
                f"cublaslt.{cell}", dtype, [Operand((4, 16, 64), dtype), *layer]
            )
    small = partial(Operand, dtype="f32", low=-0.1, high=0.1)
    layer = [small((4, 16, 64)), small((1, 4, 128, 64)), small((1, 1, 4, 128, 32))]
    projection = [*[None] * 6, small((1, 1, 32, 128))]
    yield from _with_gradients("cublaslt.projected_lstm", "f32", layer + projection)


def _programs() -> Iterator[Call]:
    def swiglu(gate: Array, up: Array) -> Array:
        return ow.mul(ow.silu(gate), up)

    def two_results(x: Array, y: Array) -> tuple[Array, Array]:
        total = ow.add(x, y)
        return total, ow.where(ow.greater(total, 0), ow.tanh(total), ow.exp(x))

    functions: list[Callable[..., Any]] = [swiglu, two_results]
    for function in functions:
        for dtype in ("f32", "bf16"):
            # One runs by vectors, and one by elements.
            for name, shapes in {
                "dense": [(64, 1024)] * 2,
                "broadcast": [(33, 101), (33, 1)],
            }.items():
                operands = [function, *(Operand(shape, dtype) for shape in shapes)]
                label = f"{function.__name__}_{name}_{dtype}"
                yield Call("cuda.elementwise", label, operands, detail="compiled program")


def calls() -> Iterator[Call]:
    gemms = (_gemms, _integer_gemms, _recurrent_layers)
    for group in (_convolutions, _attention, *gemms, _programs):
        yield from group()
