"""Every use of PyTorch's private interfaces, and the versions of PyTorch that opweave supports.

Any release of PyTorch may change these interfaces. So importing this module looks each one up and
checks the parameters of each Python function, and a change gives one error that names it, not a
failure in the middle of compiling. What a warm call needs is PyTorch's own function under another
name, so that it costs nothing more.
"""

import inspect
import operator
import pkgutil
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, NoReturn, TypeAlias

import torch
from torch import Tensor, fx

from opweave.torch.errors import fail

#: The oldest and the newest release that are tested. A newer one is accepted if it passes the
#: checks here. The OpenMP runtime in the wheels of PyTorch 2.6 is too old for opweave to load.
OLDEST = "2.7"
NEWEST = "2.16"

#: One overload of an operator, such as `aten.add.Tensor`.
Overload: TypeAlias = Any
#: A SymPy expression. The symbols of a graph's sizes are expressions too.
Expression: TypeAlias = Any
Symbolic: TypeAlias = torch.SymInt | torch.SymFloat | torch.SymBool
Block: TypeAlias = AbstractContextManager[Any]


def _refuse(problem: str) -> NoReturn:
    fail(
        "unsupported",
        f"opweave cannot use PyTorch {torch.__version__}: {problem}. "
        f"opweave supports PyTorch {OLDEST} to {NEWEST}; install one of those versions.",
    )


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


if _release(torch.__version__) < _release(OLDEST):
    _refuse("it is too old")


def _find(name: str) -> Any:
    """The object with a dotted name."""
    with suppress(ImportError, AttributeError):
        return pkgutil.resolve_name(name)
    _refuse(f"its private interface {name} is missing")


def _function(name: str, positional: int = 0, *keywords: str) -> Any:
    """The function with a dotted name, which opweave calls with these arguments."""
    function = _find(name)
    try:
        inspect.signature(function).bind(*range(positional), **dict.fromkeys(keywords))
    except ValueError:
        # A function that is written in C++ has no signature to check.
        return function
    except TypeError as error:
        change = str(error)
    else:
        return function
    _refuse(f"its private interface {name} has changed ({change})")


def _require(example: object, kind: str, *attributes: str) -> None:
    """Checks the attributes that the objects of a class have, on one of those objects."""
    for attribute in attributes:
        if not hasattr(example, attribute):
            _refuse(f"its private interface {kind}.{attribute} is missing")


# Operators.


class _Aten:
    """`torch.ops.aten`, with a clear error for an operator that PyTorch has removed."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if not has_operator(name):
            _refuse(f"its operator aten.{name} is missing")
        return getattr(torch.ops.aten, name)


def has_operator(name: str) -> bool:
    return hasattr(torch.ops.aten, name)


aten = _Aten()

_require(
    aten.dropout.default,
    "torch._ops.OpOverload",
    *("_schema", "_opname", "_can_decompose", "_op_dk", "_dispatch_cache", "py_kernels"),
)
_Packet = _find("torch._ops.OpOverloadPacket")
_COMPOSITE = _find("torch._C.DispatchKey.CompositeImplicitAutograd")

#: The fused calls that `torch.nn`'s transformer layers make in inference.
fused_encoder_layer: Callable[..., Any] = _find("torch._transformer_encoder_layer_fwd")
fused_multi_head_attention: Callable[..., Any] = _find("torch._native_multi_head_attention")
#: PyTorch's decompositions of some operators, by overload.
decompositions_of: Callable[[Sequence[Any]], dict[Overload, Callable[..., Any]]] = _function(
    "torch._decomp.get_decompositions", 1
)


def is_packet(value: object) -> bool:
    """Whether a value stands for all overloads of an operator, as `aten.add` does."""
    return isinstance(value, _Packet)


def parameters_of(target: Overload) -> Sequence[Any]:
    """Each has a `name`, a `type`, a `default_value` and `kwarg_only`."""
    parameters: Sequence[Any] = target._schema.arguments
    return parameters


def returns_tensor(target: Overload) -> bool:
    return str(target._schema.returns[0].type) == "Tensor"


def is_mutating(target: Overload) -> bool:
    return bool(target._schema.is_mutable)


def is_composite(target: Overload) -> bool:
    """Whether PyTorch decomposes the operator before any backend sees it."""
    return bool(target._can_decompose())


def backward_of(target: Overload) -> Overload:
    return getattr(aten, f"{target._opname}_backward").default


@contextmanager
def overriding(targets: Sequence[Overload], kernel: Callable[..., Any]) -> Iterator[None]:
    """In this block, tracing calls `kernel(target, original, ...)` for these composite operators.

    That is safe because only tracing consults an operator's Python kernels, and PyTorch compiles
    one graph at a time.
    """
    before = {target: dict(target.py_kernels) for target in targets}
    try:
        for target, kernels in before.items():
            original = kernels.get(_COMPOSITE) or partial(target._op_dk, _COMPOSITE)
            target.py_kernels[_COMPOSITE] = partial(kernel, target, original)
            target._dispatch_cache.clear()
        yield
    finally:
        for target, kernels in before.items():
            target.py_kernels = kernels
            target._dispatch_cache.clear()


# Tensors.

_require(Tensor, "torch.Tensor", "_version", "_has_symbolic_sizes_strides")

to_dlpack: Callable[[Tensor], Any] = _find("torch._C._to_dlpack")
#: Whether a tensor is one of autograd's zeros, which have no memory.
is_zero_tensor: Callable[[Tensor], bool] = _find("torch.Tensor._is_zerotensor")


def versions_of(tensors: Sequence[Tensor], positions: Sequence[int]) -> list[int]:
    """The number of writes that PyTorch has counted for the tensor at each position."""
    return [tensors[i]._version for i in positions]


def is_wrapper(value: object) -> bool:
    """A subclass such as a jagged or distributed tensor, which knows only certain operators."""
    return isinstance(value, Tensor) and hasattr(value, "__tensor_flatten__")


def has_symbolic_sizes(tensor: Tensor) -> bool:
    return bool(tensor._has_symbolic_sizes_strides)


def fake_mode_of(tensor: Tensor) -> Block:
    """In this block, calls make fake tensors of the same trace as this one."""
    if not hasattr(tensor, "fake_mode"):
        _refuse("its private interface torch._subclasses.FakeTensor.fake_mode is missing")
    mode: Block = tensor.fake_mode
    return mode


# Symbolic numbers.

_SHAPES = "torch.fx.experimental.symbolic_shapes"
_shapes = _function(f"{_SHAPES}.ShapeEnv")()
_HINTS = "backed_var_to_val" if hasattr(_shapes, "backed_var_to_val") else "var_to_val"
_require(_shapes, f"{_SHAPES}.ShapeEnv", _HINTS, "var_to_range", "create_unbacked_symint")
_size = _shapes.create_unbacked_symint()
_require(_size, "torch.SymInt", "node")
_require(_size.node, "torch.fx.experimental.sym_node.SymNode", "expr", "pytype", "shape_env")

expression_of: Callable[[Symbolic], Expression] = operator.attrgetter("node.expr")
#: `int`, `float` or `bool`.
plain_type_of: Callable[[Symbolic], type] = operator.attrgetter("node.pytype")
#: Whether a condition holds for all values of its symbols. Asking adds no guard.
is_always_true: Callable[[Any], bool] = _function(f"{_SHAPES}.statically_known_true", 1)
#: The condition that two numbers, or two tuples of numbers, are equal.
equality: Callable[[Any, Any], Any] = _function(f"{_SHAPES}.sym_eq", 2)


def hints_of(number: Symbolic) -> Mapping[Expression, Expression]:
    """The values that the symbols of this number's trace had, unless they depend on data."""
    hints: Mapping[Expression, Expression] = getattr(number.node.shape_env, _HINTS)
    return hints


def bounds_of(symbol: torch.SymInt) -> tuple[Any, Any]:
    """The least and the greatest value of a symbol. Either may be infinite."""
    bounds = symbol.node.shape_env.var_to_range[symbol.node.expr]
    return bounds.lower, bounds.upper


# Modes and settings.

_forward_ad = _find("torch.autograd.forward_ad")
_require(_forward_ad, "torch.autograd.forward_ad", "_current_level")
_has_transforms = _find("torch._C._are_functorch_transforms_active")
_without_modes = _function("torch.utils._python_dispatch._disable_current_modes")
_without_python_dispatcher = _find("torch._dispatch.python.no_python_dispatcher")

without_autocast: Callable[[], Block] = _find("torch._C._DisableAutocast")
#: Calls in this block still work on fake tensors, but are not recorded in the graph.
without_recording: Callable[[], Block] = _function(
    "torch.fx.experimental.proxy_tensor.disable_proxy_modes_tracing"
)


@contextmanager
def eagerly() -> Iterator[None]:
    """PyTorch's own kernels run in this block, even while a graph is being traced."""
    with _without_modes(), _without_python_dispatcher():
        yield


def is_transforming() -> bool:
    """Whether a transform such as `vmap`, or forward-mode differentiation, is active."""
    return bool(_has_transforms() or _forward_ad._current_level >= 0)


def _precision_by_allow_tf32(_: str, flag: str) -> str:
    flags = torch.backends.cudnn if flag == "conv" else torch.backends.cuda.matmul
    return "tf32" if flags.allow_tf32 else "ieee"


#: The precision of float32 products for the backend "cuda" and the flag "conv" or "matmul". Where
#: PyTorch has `fp32_precision`, the `allow_tf32` flags write through to it, and reading them is an
#: error for a program that has set it.
fp32_precision: Callable[[str, str], str] = (
    _find("torch._C._get_fp32_precision_getter")
    if hasattr(torch.backends, "fp32_precision")
    else _precision_by_allow_tf32
)


# Graphs and AOTAutograd.

_require(fx.Graph().placeholder("x"), "torch.fx.Node", "_erased")
_AOT_OPTIONS = (
    *("fw_compiler", "bw_compiler", "inference_compiler", "partition_fn", "decompositions"),
    "keep_inference_input_mutations",
)
# Dynamo's wrapper takes any options, and hands them on to this function.
_function("torch._functorch.aot_autograd.aot_module_simplified", 2, *_AOT_OPTIONS)
_aot_autograd = _function("torch._dynamo.backends.common.aot_autograd", 0, *_AOT_OPTIONS)
_config = _find("torch._functorch.config")
_require(_config, "torch._functorch.config", "patch", "donated_buffer")

#: Makes a function take its arguments as one list, which is how AOTAutograd calls a graph.
boxed: Callable[[Callable[..., Any]], Callable[..., Any]] = _function(
    "torch._functorch.aot_autograd.make_boxed_func", 1
)
_default_partition = _function(
    "torch._functorch.partitioners.default_partition", 2, "num_fwd_outputs"
)


def split_joint_graph(joint: fx.GraphModule, inputs: Any, **options: Any) -> Any:
    """Cuts a joint graph into a forward and a backward graph."""
    # To the partitioner of PyTorch 2.7, a call without this entry is one that gives a tuple.
    for node in joint.graph.nodes:
        if isinstance(node.meta.get("val"), Tensor):
            node.meta.setdefault("tensor_meta", None)
    return _default_partition(joint, inputs, **options)


def describe_constants(module: fx.GraphModule) -> None:
    """Gives each constant's node the example value that PyTorch 2.7 leaves out."""
    for node in module.graph.find_nodes(op="get_attr"):
        constant = operator.attrgetter(node.target)(module)
        if isinstance(constant, Tensor):
            node.meta.setdefault("val", constant)


def is_erased(node: fx.Node) -> bool:
    return bool(node._erased)


def is_buffer(placeholder: fx.Node) -> bool:
    """Whether Dynamo found an input of its graph among some module's buffers."""
    return "'_buffers'" in repr(getattr(placeholder, "_dynamo_source", None))


def compile_with_autograd(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    decompositions: Mapping[Overload, Callable[..., Any]],
    inference: Callable[..., Any],
    split: Callable[..., Any],
    forward: Callable[..., Any],
    backward: Callable[..., Any],
) -> Callable[..., Any]:
    """Traces Dynamo's graph down to ATen's calls, and has the given functions compile those.

    If gradients are recorded, `split` cuts the joint graph for `forward` and `backward`. Otherwise
    `inference` gets the graph, with its writes to inputs.
    """
    # DDP's splitting of a graph recognizes Dynamo's own wrapper around AOTAutograd, and no other.
    lower = _aot_autograd(
        fw_compiler=forward,
        bw_compiler=backward,
        inference_compiler=inference,
        partition_fn=split,
        decompositions=decompositions,
        keep_inference_input_mutations=True,
    )
    # No engine writes over a saved tensor, so a backward graph may run any number of times.
    with _config.patch(donated_buffer=False):
        compiled: Callable[..., Any] = lower(module, example_inputs)
    return compiled
