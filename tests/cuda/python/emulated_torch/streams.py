"""`torch.cuda`'s streams and graphs."""

import ctypes
from contextlib import contextmanager

import torch

import opweave as ow
from emulated_torch.hooks import HOOKS
from emulated_torch.machine import RUNTIME

#: The graph that is being captured, if any.
CAPTURES = []
#: PyTorch never destroys a stream.
_STREAMS = {}


def _indexed(device):
    return torch.device("cuda", torch.device(device or "cuda").index or 0)


class Stream:
    def __init__(self, device=None, *, default=False):
        self.device = _indexed(device)
        self.own = (ow.Stream.default if default else ow.Stream)(str(self.device))
        self.cuda_stream = self.own.cuda_stream
        #: PyTorch's own work in the stream goes through this, and so is in no test's counters.
        self.context = ow.Context(stream=self.own, device=str(self.device))
        _STREAMS[self.device, self.cuda_stream] = self

    def wait_stream(self, other):
        self.own.wait(other.own)

    def synchronize(self):
        assert RUNTIME.cudaStreamSynchronize(ctypes.c_void_p(self.cuda_stream)) == 0

    def copy(self, to, source):
        """Fills a dense tensor with the bytes at a tensor's or a storage's address."""
        first, second, handle = map(
            ctypes.c_void_p, (to.data_ptr(), source.data_ptr(), self.cuda_stream)
        )
        RUNTIME.cudaSetDevice(self.device.index)
        size, any_direction = ctypes.c_size_t(to.nbytes), 4
        assert RUNTIME.cudaMemcpyAsync(first, second, size, any_direction, handle) == 0
        RUNTIME.cudaSetDevice(0)


def current_stream(device=None):
    device = _indexed(device)
    known = _STREAMS.get((device, HOOKS.emulated_torch_stream(device.index)))
    return known or Stream(device, default=True)


@contextmanager
def stream(chosen):
    index = chosen.device.index
    before = HOOKS.emulated_torch_stream(index)
    HOOKS.emulated_torch_set_stream(index, chosen.cuda_stream)
    try:
        yield
    finally:
        HOOKS.emulated_torch_set_stream(index, before)


def synchronize(device=None):
    assert RUNTIME.cudaDeviceSynchronize() == 0


class CUDAGraph:
    def __init__(self):
        self.executable = ctypes.c_void_p()
        #: What PyTorch does before each replay: it moves its generator on.
        self.prologue = []

    def replay(self):
        for step in self.prologue:
            step()
        handle = ctypes.c_void_p(current_stream().cuda_stream)
        assert RUNTIME.cudaGraphLaunch(self.executable, handle) == 0

    def reset(self):
        RUNTIME.cudaGraphExecDestroy(self.executable)
        self.executable = ctypes.c_void_p()


@contextmanager
def graph(captured):
    """Captures in a stream of its own and in CUDA's strictest mode, as PyTorch does."""
    synchronize()
    aside, recorded = Stream(), ctypes.c_void_p()
    handle = ctypes.c_void_p(aside.cuda_stream)
    with stream(aside):
        assert RUNTIME.cudaStreamBeginCapture(handle, 0) == 0
        CAPTURES.append(captured)
        try:
            yield
        finally:
            CAPTURES.pop()
            status = RUNTIME.cudaStreamEndCapture(handle, ctypes.byref(recorded))
    assert status == 0, "the capture was invalidated"
    RUNTIME.cudaGraphInstantiate(ctypes.byref(captured.executable), recorded, ctypes.c_ulonglong(0))
    RUNTIME.cudaGraphDestroy(recorded)
