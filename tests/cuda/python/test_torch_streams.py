"""The PyTorch backend in PyTorch's streams and graphs, and on its allocator's memory.

The emulation does a stream's work only when something waits for it, and the allocator fills what is
freed with NaN. So work in a wrong stream, or on memory that was freed early, gives wrong values.
"""

import gc
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from emulated_torch import machine, memory
from gpu_compiling import compiled
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import opweave as ow

pytestmark = pytest.mark.usefixtures("fresh_compiler")
with_and_without_graphs = pytest.mark.parametrize("cuda_graph", [False, True])


@pytest.fixture
def case():
    """A model on the GPU whose engine needs an arena, an input on the CPU, and the answer."""
    model, x = (
        nn.Sequential(nn.Linear(32, 64), nn.Softmax(1), nn.Linear(64, 8)),
        torch.randn(16, 32),
    )
    with torch.no_grad():
        expected = model(x)
        yield model.cuda(), x, expected


def forget_engines():
    torch.compiler.reset()
    gc.collect()


@pytest.mark.parametrize("device", ["cuda:0", "cuda:1"])
def test_an_engine_runs_between_the_earlier_and_later_work_of_the_current_stream(device):
    own, fast = ow.current_stream(device), compiled(lambda x: x + x)
    for _ in range(2):
        with torch.cuda.stream(torch.cuda.Stream(device)):
            assert fast(torch.full((4,), 3.0, device=device)).cpu().tolist() == [6] * 4
    assert ow.current_stream(device) == own


@pytest.mark.parametrize("freeze", [False, True])
def test_arenas_and_packed_weights_are_pytorchs_memory_and_go_back_to_it(case, freeze):
    model, x, expected = case
    x = x.cuda()
    forget_engines()
    before, pool = torch.cuda.memory_allocated(), ow.device_pool().used
    fast = compiled(model, freeze=freeze)
    assert_close(fast(x).cpu(), expected)
    weights = sum(each.nbytes for each in model.parameters())
    assert torch.cuda.memory_allocated() - before >= 16 * 64 * 4 + freeze * weights
    assert ow.device_pool().used <= pool
    del fast
    forget_engines()
    assert torch.cuda.memory_allocated() == before


def test_scratch_memory_outside_an_engine_is_pytorchs_too():
    x = torch.ones(1, 1, 1, 16, device="cuda")
    keys = torch.ones(1, 1, 4096, 16, device="cuda")
    before = torch.cuda.memory_allocated()
    torch.ops.opweave.attention(x, keys, keys, None, False, None, 0.0, None, 0, [0, 1, 2, 3])
    assert torch.cuda.memory_allocated() > before
    ow.trim()
    assert torch.cuda.memory_allocated() == before


def test_lent_memory_is_not_reused_while_another_stream_still_needs_it(case):
    model, x, expected = case
    fast = compiled(model, freeze=True)
    fast(x.cuda())
    aside = torch.cuda.Stream()
    aside.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(aside):
        y = fast(x.cuda())
    before = torch.cuda.memory_allocated()
    del fast
    forget_engines()
    assert torch.cuda.memory_allocated() < before
    torch.cuda.current_stream().synchronize()
    with torch.cuda.stream(aside):
        assert_close(y.cpu(), expected)


def test_a_lack_of_memory_is_pytorchs_error_and_leaves_the_model_usable(case, monkeypatch):
    model, x, expected = case
    x, fast = x.cuda(), compiled(model)
    with monkeypatch.context() as patch:
        # There is room for the result, and not for the arena.
        patch.setattr(memory.allocator_of(0), "limit", torch.cuda.memory_allocated() + 2048)
        with pytest.raises(torch.OutOfMemoryError, match="the allocator has no"):
            fast(x)
    assert_close(fast(x).cpu(), expected)


@with_and_without_graphs
def test_a_captured_model_replays_on_new_data_after_its_engine_is_gone(case, cuda_graph):
    model, x, expected = case
    given, graph = torch.zeros(16, 32, device="cuda"), torch.cuda.CUDAGraph()
    fast = compiled(model, freeze=True, cuda_graph=cuda_graph)
    for _ in range(3):
        fast(given)
    with torch.cuda.graph(graph):
        y = fast(given)
    del fast
    forget_engines()
    given.copy_(x)
    graph.replay()
    assert_close(y.cpu(), expected)


def drop(x):
    return F.dropout(x, 0.5)


def drop_in_attention(x):
    """With the identity as its values, attention gives its weights."""
    zeros = torch.zeros_like(x[None, None].detach())
    return F.scaled_dot_product_attention(zeros, zeros, x[None, None], dropout_p=0.5)[0, 0]


@pytest.mark.parametrize(
    "function",
    [drop, drop_in_attention, lambda x: checkpoint(drop, x, use_reentrant=False)],
    ids=["dropout", "attention", "checkpoint"],
)
def test_each_replay_of_a_training_step_has_a_new_mask_which_its_gradient_shares(function):
    is_attention = function is drop_in_attention
    x = (torch.eye(16) if is_attention else torch.ones(16, 16)).cuda().requires_grad_()
    fast, graph = compiled(function), torch.cuda.CUDAGraph()

    def step():
        y = fast(x)
        return y.detach(), torch.autograd.grad(y, x, x.detach())[0]

    step()
    with torch.cuda.graph(graph):
        y, grad = step()
    masks = []
    for seed in (1, None, None, 1):
        if seed:
            torch.manual_seed(seed)
        graph.replay()
        assert_close(grad.cpu(), y.cpu().T if is_attention else y.cpu())
        masks.append(str((y.cpu() == 0).tolist()))
    assert len(set(masks)) == 3
    assert masks[0] == masks[3]


@with_and_without_graphs
def test_each_call_has_a_new_mask_and_waits_for_nothing(cuda_graph):
    x, fast = torch.ones(256, device="cuda"), compiled(drop, cuda_graph=cuda_graph)
    for _ in range(3):
        fast(x)
    with machine.counted() as device:
        results = [fast(x) for _ in range(4)]
    assert device["waits"] == 0
    assert len({str(y.cpu().tolist()) for y in results}) == 4


def look_up(table, indices):
    return F.embedding(indices, table)


@pytest.mark.parametrize("how", ["call", "cuda_graph", "replay"])
@pytest.mark.parametrize("index", [4, -1])
def test_a_bad_index_is_an_error_of_the_next_call_after_pytorch_has_read_the_result(how, index):
    table, indices = torch.ones(4, 8, device="cuda"), torch.tensor([0, 3]).cuda()
    fast, graph = compiled(look_up, cuda_graph=how == "cuda_graph"), torch.cuda.CUDAGraph()
    other = compiled(torch.relu)
    for _ in range(3):
        fast(table, indices), other(table)
    with torch.cuda.graph(graph):
        y = fast(table, indices)
    indices.fill_(index)
    with machine.counted() as device:
        graph.replay() if how == "replay" else (y := fast(table, indices))
    assert device["waits"] == 0
    y.cpu()
    with pytest.raises(ow.Error, match=r"embedding|index"):
        other(table)
    assert fast(table, indices.fill_(1)).cpu().sum() == 16
    ow.synchronize()


def test_a_bad_index_is_not_lost_while_the_next_model_is_compiled():
    table = torch.ones(4, 8, device="cuda")
    compiled(look_up)(table, torch.tensor([9]).cuda()).cpu()
    with pytest.raises(Exception, match=r"embedding|index"):
        compiled(torch.relu, strict=False)(table)


def test_a_bad_index_in_a_programs_last_call_is_printed_at_its_end():
    program = """
import emulated_torch, torch
fast = torch.compile(lambda x, i: x[i], backend="opweave")
fast(torch.ones(4).cuda(), torch.tensor([77]).cuda()).cpu()
"""
    ended = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert "77" in ended.stderr
