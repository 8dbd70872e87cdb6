"""A caching allocator with the rules of PyTorch's.

A freed block is at once reused in the stream that allocated it, and a block of a capture only in
that capture. Freeing also fills the block with NaN in that stream, so work that still reads it
without being ordered before gives a wrong answer.
"""

import ctypes
import functools
import weakref
from collections import defaultdict

import torch

import opweave as ow
from emulated_torch import machine
from emulated_torch.streams import CAPTURES, current_stream

_BLOCK = 512
#: Only addresses are reserved, so a device can be large.
_SIZES = (76 << 30, 1 << 30)


class Allocator:
    def __init__(self, index):
        machine.put("memory", machine.get("memory") + _SIZES[index])
        with machine.dry(), ow.Context():
            self._all = ow.empty((_SIZES[index],), "u8", device=f"cuda:{index}")
            ow.synchronize()
        self._end = 0
        self._free = defaultdict(list)
        self.allocated = 0
        self.limit = _SIZES[index]

    def allocate(self, size, stream):
        """A tensor of so many bytes."""
        rounded = -(-max(size, 1) // _BLOCK) * _BLOCK
        if self.allocated + rounded > self.limit:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes")
        free = self._free[stream, CAPTURES[-1] if CAPTURES else None, rounded]
        if not free:
            free.append(self._end)
            self._end += rounded
        start = free.pop()
        with stream.context:
            block = torch.from_dlpack(self._all[start : start + rounded].__dlpack__(stream=-1))
        self.allocated += rounded
        place = (start, block.data_ptr(), rounded)
        is_captured = bool(CAPTURES)
        release = (self._release, free, stream, is_captured, *place)
        weakref.finalize(block.untyped_storage(), *release).atexit = False
        return block

    def _release(self, free, stream, is_captured, start, address, size):
        self.allocated -= size
        free.append(start)
        if not (machine.get("dry") or is_captured or CAPTURES):
            handle = ctypes.c_void_p(stream.cuda_stream)
            machine.RUNTIME.cudaMemsetAsync(
                ctypes.c_void_p(address), 0xFF, ctypes.c_size_t(size), handle
            )


allocator_of = functools.cache(Allocator)


def memory_allocated(device=None):
    return allocator_of(current_stream(device).device.index).allocated


def empty_strided(shape, strides, dtype, device):
    stream = current_stream(device)
    extent = 0 if 0 in shape else 1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))
    with torch._C._AutoDispatchBelowADInplaceOrView():
        block = allocator_of(stream.device.index).allocate(extent * dtype.itemsize, stream)
        return block.view(dtype).as_strided(shape, strides)
