"""The table of converters, and what they share.

A converter gets a Call and then every argument of its operator's schema, by position. Tensors are
arrays. A size is an int or an `ow.Size`, which should stay symbolic where it can: `int(size)`, and
so any use in NumPy, has the engine trace the region again for each value. A converter's results are
cast to the dtypes that PyTorch expects. It declines what it cannot take, and an error from an
operator counts as that too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch

import opweave as ow
from opweave import Array
from opweave.torch.errors import decline
from opweave.torch.internals import aten as aten
from opweave.torch.sizes import Bindings, evaluate, evaluate_all
from opweave.torch.tensors import DTYPES, name_of

Operand: TypeAlias = Array | float
Ints: TypeAlias = Sequence[int]
Results: TypeAlias = Sequence[Array | None]
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Any]
    #: The operator's result shares its input's memory.
    is_view: bool
    #: In f64, opweave has only the slow reference kernel for the operator.
    slow_in_f64: bool
    #: The converter spells the operator out with others, and PyTorch's own kernel is faster.
    is_slow: bool


CONVERTERS: dict[Any, Converter] = {}
#: The reason for which a converter declines to join a region, and asks to run alone on real arrays.
NEEDS_DATA = "it picks elements by a mask"
#: Views whose schemas hide from autograd that they are views.
_UNMARKED_VIEWS = (aten._unsafe_view, aten.unsafe_split, aten.unsafe_split_with_sizes)


def converts(*operators: Any, slow_in_f64: bool = False, is_slow: bool = False) -> Callable[[F], F]:
    """Registers a converter for these operators. An overload packet stands for its default."""

    def register(function: F) -> F:
        for operator in operators:
            overload = getattr(operator, "default", operator)
            is_view = overload.is_view or overload.overloadpacket in _UNMARKED_VIEWS
            CONVERTERS[overload] = Converter(function, is_view, slow_in_f64, is_slow)
        return function

    return register


def is_float(dtype: str) -> bool:
    return dtype in ("f32", "f16", "bf16", "f64")


def is_half(dtype: str) -> bool:
    return dtype in ("f16", "bf16")


def wide(dtype: str) -> str:
    """The dtype that PyTorch computes in: f32 for a half type."""
    return "f32" if is_half(dtype) else dtype


def number(value: float, dtype: str) -> Array:
    """An array without axes, converted as PyTorch converts a scalar."""
    if isinstance(value, ow.Size):
        return ow.cast(value, "i64").astype(dtype)
    if isinstance(value, complex):
        decline("opweave has no complex numbers")
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        if not is_float(dtype):
            decline(f"{value} does not fit in 64 bits")
        value = float(value)
    return ow.from_dlpack(np.array(value)).astype(dtype)


def as_dtype(x: Operand, dtype: str) -> Array:
    if not isinstance(x, Array):
        return number(x, dtype)
    # PyTorch wraps a negative float around, where opweave would saturate.
    if is_float(x.dtype) and dtype in ("u8", "s8"):
        x = ow.cast(x, "i64")
    return x if x.dtype == dtype else ow.cast(x, dtype)


def is_rounded_by(dtype: str, x: Operand) -> bool:
    """Whether `dtype` is a half type that may round `x`, a number or an array of one element."""
    if not is_half(dtype):
        return False
    if isinstance(x, Array):
        return x.size == 1 and x.dtype not in (dtype, "bool")
    if isinstance(x, ow.Size):
        return True
    return bool(number(x, dtype).astype("f32").numpy() != number(x, "f32").numpy())


def scaled(x: Array, factor: float) -> Array:
    """`x * factor` in the dtype that PyTorch computes in, to which the factor is also rounded."""
    dtype = wide(x.dtype)
    return x if factor == 1 else ow.mul(as_dtype(x, dtype), number(factor, dtype))


def promoted(*operands: Operand) -> str:
    """The result dtype under PyTorch's type promotion.

    The highest category (bool, integer, floating) wins. Within it, arrays with axes outrank arrays
    without, and those outrank Python numbers.
    """

    def dtype_of(x: Operand) -> torch.dtype:
        if isinstance(x, Array):
            return DTYPES[x.dtype]
        whole = {bool: torch.bool, int: torch.int64, ow.Size: torch.int64}
        return whole.get(type(x), torch.get_default_dtype())

    def standing(x: Operand) -> tuple[int, int]:
        kind = 2 if dtype_of(x).is_floating_point else int(dtype_of(x) != torch.bool)
        return kind, min(x.ndim, 1) if isinstance(x, Array) else -1

    best = max(map(standing, operands))
    first, *others = [dtype_of(x) for x in operands if standing(x) == best]
    for other in others:
        first = torch.promote_types(first, other)
    return name_of(first)


def fixed(sizes: Ints) -> tuple[int, ...]:
    """Plain numbers for sizes that may be symbolic."""
    return tuple(map(int, sizes))


def with_axis(x: Array) -> Array:
    """PyTorch lets an array without axes pass for one with a single element."""
    return x.reshape(1) if x.ndim == 0 else x


def along(axis: int, item: Any, x: Array) -> tuple[Any, ...]:
    """The subscript that applies `item` to one axis."""
    return (*[slice(None)] * (axis % x.ndim), item)


@dataclass
class Call:
    """What PyTorch knows of a call, beside its arguments."""

    #: PyTorch's fake tensors for the results and for the first argument.
    results: Sequence[Any]
    first: Any
    bindings: Bindings
    #: A symbolic array that holds True, for `full`. None outside an engine.
    truth: Array | None
    #: The seed of a random call outside an engine. In an engine, each run supplies the seed.
    seed: int = 0

    @property
    def dtype(self) -> str:
        return name_of(self.results[0].dtype)

    @property
    def is_on_cpu(self) -> bool:
        return bool(self.results[0].device.type == "cpu")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shape_of(0)

    def shape_of(self, result: int) -> tuple[int, ...]:
        return evaluate_all(self.results[result].shape, self.bindings)

    def first_in_memory(self) -> tuple[tuple[int, ...], int]:
        """The first argument's strides and offset in PyTorch, whatever they are in an engine."""
        strides = evaluate_all(self.first.stride(), self.bindings)
        return fixed(strides), int(evaluate(self.first.storage_offset(), self.bindings))

    def full(self, value: float, dtype: str, shape: Ints = ()) -> Array:
        """A constant array, as a broadcast view of one element.

        It is symbolic, because the graph would store every element of an ordinary array.
        """
        one = number(value, dtype)
        return (one if self.truth is None else ow.where(self.truth, one, one)).broadcast_to(shape)

    def positions(self, mask: Array) -> Array:
        """`ow.nonzero`. No region can do this, since its results are allocated before it runs."""
        if self.truth is not None:
            decline(NEEDS_DATA)
        return ow.nonzero(mask)

    def common(self, *operands: Operand, dtype: str | None = None) -> list[Array]:
        """The operands in one dtype, which by default is the result's."""
        return [as_dtype(x, dtype or self.dtype) for x in operands]
