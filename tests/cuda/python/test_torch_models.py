"""Whole models in half types, compiled with default settings for a dry H100.

The real cuDNN plans. The models have their real widths, and two of each kind of layer.
"""

import re
from functools import cache

import pytest
import torch
import transformers
from emulated_torch import machine
from gpu_compiling import steps_run
from traffic import describe, elements_of, is_product, measure, operator_of
from workloads import WORKLOADS, llama_model, tokens

import opweave as ow

pytestmark = pytest.mark.usefixtures("fresh_compiler")

#: Statistics, rotary angles and the like are f32, and all have fewer elements than this. Every
#: activation of a whole batch has more.
LARGEST_STATISTIC = 2**19
#: The widths of a decoding step's activations.
WIDTHS = (1024, 4096, 14336, 128256)

measured = cache(measure)
halves = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["f16", "bf16"])
workloads = pytest.mark.parametrize("name", WORKLOADS)


@halves
@workloads
def test_nothing_stays_in_pytorch_and_no_vendor_fails(name, dtype):
    traffic = measured(name, dtype)
    assert traffic.fallbacks == []
    assert traffic.cold["kernel_runs"] > 0
    assert traffic.cold["failure_fallbacks"] == traffic.warm["failure_fallbacks"] == 0


@halves
@workloads
def test_every_product_runs_on_a_vendors_tensor_cores(name, dtype):
    traffic = measured(name, dtype)
    products = [step for step in traffic.steps if is_product(step)]
    # The gradients of a convolution are two products in one step.
    count = sum(len(s.writes) if operator_of(s) == "conv_backward" else 1 for s in products)
    assert count == traffic.least_launches
    for step in products:
        if name == "llama-decoding" and operator_of(step) == "attention":
            assert step.kernel.startswith("cuda.attention"), describe(step)
        else:
            assert step.kernel.startswith(("cudnn.", "cublaslt.")), describe(step)
            assert "on tensor cores" in step.detail, describe(step)


@halves
@workloads
def test_no_activation_is_copied_to_f32(name, dtype):
    for step in measured(name, dtype).steps:
        for kind, shape, strides in step.writes:
            is_activation = elements_of(shape, strides) > LARGEST_STATISTIC or (
                name == "llama-decoding" and shape[-1:] and shape[-1] in WIDTHS
            )
            assert kind not in ("f32", "f64") or not is_activation, describe(step)
        # Nor is there room for one in a workspace, beside the partial sums of a split GEMM.
        if operator_of(step) in ("matmul", "linear", "conv"):
            vendors = re.search(r"workspace(\d+)|$", step.kernel)[1] or 0
            room = step.workspace - int(vendors)
            assert room < 4 * elements_of(*step.writes[0][1:]), describe(step)


@halves
@workloads
def test_a_warm_step_neither_waits_nor_plans_nor_allocates(name, dtype):
    traffic = measured(name, dtype)
    assert traffic.device["enqueued"] >= traffic.least_launches
    assert traffic.device["waits"] == traffic.device["allocations"] == 0
    assert traffic.warm["plan_builds"] == traffic.warm["reshapes"] == 0


@halves
@pytest.mark.parametrize("options", [{}, {"cuda_graph": True}], ids=["default", "cuda_graph"])
def test_a_decoding_step_copies_no_weight_or_cache(dtype, options):
    traffic = measured("llama-decoding", dtype, **options)
    updates = [step for step in traffic.steps if operator_of(step) == "index_copy"]
    assert [step.action for step in updates] == ["in_place"] * 4
    for step in (step for step in traffic.steps if step not in updates):
        # The logits are the largest result. Each weight and each cache is many times larger.
        assert all(elements_of(*x[1:]) <= max(WIDTHS) for x in step.writes), describe(step)
        assert step.workspace < 4 << 20, describe(step)
    assert traffic.device["copied_bytes"] < 1024
    assert traffic.warm["weight_packs"] == 0
    assert traffic.bytes < 1.01 * traffic.least_bytes


def test_no_plan_is_built_as_a_cache_fills():
    with machine.dry():
        step = WORKLOADS["llama-decoding"].make(torch.bfloat16, False, {})
        step()
        ow.reset_stats()
        with machine.counted() as device:
            for _ in range(20):
                step()
    stats = ow.stats()
    assert stats["kernel_runs"] > 20
    assert stats["plan_builds"] == stats["engine_builds"] == stats["reshapes"] == 0
    assert device["waits"] == 0


def test_a_cache_that_is_joined_anew_for_each_token_compiles_nothing_as_it_grows():
    with machine.dry(), torch.no_grad():
        model = llama_model(False, torch.bfloat16, False)
        fast = torch.compile(model, backend="opweave", dynamic=True)
        cache = transformers.DynamicCache(config=model.config)
        for length in (120, 1):
            fast(tokens(1, length), past_key_values=cache)
        ow.reset_stats()
        with machine.counted() as device, steps_run() as steps:
            for _ in range(12):
                fast(tokens(1, 1), past_key_values=cache)
    assert cache.get_seq_length() == 133
    assert device["waits"] == ow.stats()["engine_builds"] == 0
    # Only the steps that touch the cache see a new shape, and no vendor plans those.
    growing = [
        s for s in steps if any(shape[2:] == (133, 128) for _, shape, _ in s.reads + s.writes)
    ]
    assert "attention" in map(operator_of, growing)
    assert all(
        s.kernel.startswith(("cuda.", "copy")) and "compiled" not in s.detail for s in growing
    )
