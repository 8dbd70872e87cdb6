"""Gives PyTorch, even a CPU build, CUDA tensors whose memory is the emulated GPU's.

Dynamo, AOTAutograd, autocast and the opweave backend then do all that they do on a real GPU. What
stands in for PyTorch's own CUDA side is here: its allocator, streams, graphs and kernels. Import
this before `torch`.
"""

from emulated_torch import hooks

# isort: split
import torch

hooks.HOOKS.emulated_torch_install()
torch.cuda._lazy_init = lambda: None
# Dynamo then keeps away from the parts of `torch.cuda` that are not replaced below.
torch.cuda.is_available = lambda: False

from emulated_torch import kernels, memory, streams  # noqa: E402

for name in ("Stream", "current_stream", "stream", "synchronize", "CUDAGraph", "graph"):
    setattr(torch.cuda, name, getattr(streams, name))
torch.cuda.memory_allocated = memory.memory_allocated
torch.cuda.manual_seed_all = kernels.GENERATOR.manual_seed
torch.cuda.current_device = lambda: 0
torch.cuda.is_bf16_supported = lambda **_: True
torch.cuda.amp.common.amp_definitely_not_available = lambda: False


def choose_attention(backend):
    """Sets the `SDPBackend` that `scaled_dot_product_attention` takes."""
    hooks.HOOKS.emulated_torch_set_attention_backend(int(backend))
