"""PyTorch gets its emulated CUDA side before any test imports it."""

import emulated_torch

# isort: split
import pytest
import torch
from torch.nn.attention import SDPBackend

import opweave as ow
from opweave.torch import report


@pytest.fixture
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)
    report(clear=True)
    # Past its limit, Dynamo would run a function eagerly and every comparison would pass.
    with ow.Context(), torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
        yield
    emulated_torch.choose_attention(SDPBackend.CUDNN_ATTENTION)
    torch.cuda.synchronize()
