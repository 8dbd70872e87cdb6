"""PyTorch's own operators on the emulated device.

Views, copies, fills and random integers work in the current stream and may be captured. Any other
operator waits for the stream and runs on the CPU, or in a dry run only makes its results.
"""

import warnings
from functools import partial

import torch
from torch._C import DispatchKey
from torch.utils._pytree import tree_leaves, tree_map

import opweave as ow
from emulated_torch import machine, memory
from emulated_torch.streams import CAPTURES, current_stream

aten = torch.ops.aten

_ATEN = torch.library.Library("aten", "IMPL")
_ANY = torch.library.Library("_", "IMPL")
_OWN = {}


def _kernel(name):
    def register(function):
        _OWN[name] = function
        return function

    return register


@_kernel("empty_strided")
def _empty_strided(shape, strides, *, dtype=None, device=None, **_):
    return memory.empty_strided(shape, strides, dtype or torch.get_default_dtype(), device)


@_kernel("empty.memory_format")
def _empty(shape, *, dtype=None, device=None, memory_format=None, **_):
    like = torch.empty(shape, dtype=dtype, device="meta", memory_format=memory_format)
    return memory.empty_strided(shape, like.stride(), like.dtype, device)


def _array(tensor):
    return ow.from_dlpack(torch._C._to_dlpack(tensor))


def _copy(to, source, non_blocking=False):
    if machine.get("dry"):
        return to if to.is_cuda else to.zero_()
    if to.numel() == 0:
        return to
    if not to.is_cuda:
        # PyTorch's read says nothing of what opweave's kernels have found, so this is CUDA's own.
        size = source.untyped_storage().nbytes()
        raw = torch.empty(size, dtype=torch.uint8)
        current_stream(source.device).copy(raw, source.untyped_storage())
        current_stream(source.device).synchronize()
        where = (source.shape, source.stride(), source.storage_offset())
        return to.copy_(raw.view(source.dtype).as_strided(*where))
    with current_stream(to.device).context:
        array = _array(source if source.is_cuda else source.to(to.dtype).contiguous())
        if source.device != to.device:
            array, far = ow.empty(array.shape, array.dtype, device=to.device), array
            ow.transfer(far, array, blocking=False)
        ow.copy(array.astype(_array(to).dtype).broadcast_to(to.shape), out=_array(to))
    return to


_kernel("copy_")(_copy)


@_kernel("fill_.Scalar")
def _fill(x, value):
    if not machine.get("dry") and x.numel():
        with current_stream(x.device).context:
            ow.fill(x.shape, _array(x).dtype, float(value), out=_array(x))
    return x


_kernel("zero_")(lambda x: _fill(x, 0))

#: The device's generator, which `torch.manual_seed` seeds.
GENERATOR = torch.Generator()


@_kernel("random_.from")
def _random(x, low, high, **_):
    """In a graph, PyTorch reads its generator's state from memory that each replay sets first."""

    def draw(into):
        return _copy(into, torch.randint(low, high, x.shape, generator=GENERATOR))

    if not CAPTURES:
        return draw(x)
    captured = CAPTURES.pop()
    state = torch.empty_like(x)
    CAPTURES.append(captured)
    captured.prologue.append(lambda: draw(state))
    current_stream(x.device).copy(x, state)
    return x


def _elsewhere(operator, *args, **kwargs):
    if operator.is_view or operator.overloadpacket is aten.set_:
        return operator._op_dk(DispatchKey.CPU, *args, **kwargs)
    assert not CAPTURES, f"{operator} cannot be captured here"
    is_dry = machine.get("dry")
    if is_dry and operator is aten._local_scalar_dense.default:
        return torch.zeros((), dtype=args[0].dtype).item()
    there = "meta" if is_dry else "cpu"
    given = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.is_cuda]
    device = given[0].device if given else kwargs["device"]
    moved = {id(x): torch.empty_like(x, device=there) if is_dry else x.cpu() for x in given}

    def away(x):
        return torch.device(there) if isinstance(x, torch.device) else moved.get(id(x), x)

    results = operator(*tree_map(away, args), **tree_map(away, kwargs))
    schema = operator._schema.arguments
    named = dict(zip((each.name for each in schema), args, strict=False)) | kwargs
    written = [named.get(x.name) for x in schema if x.alias_info and x.alias_info.is_write]
    originals = {id(moved[id(x)]): x for x in tree_leaves(written) if id(x) in moved}

    def back(x):
        if not isinstance(x, torch.Tensor):
            return x
        return originals[id(x)] if id(x) in originals else _to(x, device)

    for x in originals.values():
        if x.shape != moved[id(x)].shape:
            x.data = torch.empty_like(moved[id(x)], device=device)
        _copy(x, moved[id(x)])
    return tree_map(back, results)


# A CUDA build has a kernel for this, so it is not decomposed as on the CPU.
_kernel("_fused_rms_norm")(partial(_elsewhere, aten._fused_rms_norm.default))


def _to(x, device):
    return _copy(torch.empty_like(x, device=device), x)


def _install():
    """A CUDA build's own kernels would launch on a real GPU, so each is replaced."""
    names = torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")
    for name in (x.removeprefix("aten::") for x in names if x.startswith("aten::")):
        packet, _, overload = name.partition(".")
        operator = getattr(getattr(aten, packet), overload or "default")
        _OWN.setdefault(name, partial(_elsewhere, operator))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, function in _OWN.items():
            _ATEN.impl(name, function, "CUDA")
    _ANY.fallback(_elsewhere, "CUDA")


_install()
