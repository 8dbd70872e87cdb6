"""What CUDA tensors trace to becomes opweave's fused operators, and gives the CPU's answer."""

import emulated_torch
import pytest
import torch
import torch.nn.functional as F
import transformers
from emulated_torch import machine
from gpu_compiling import assert_near, compiled, gradients, operators_of, steps_run
from torch import nn
from torch.nn.attention import SDPBackend

from opweave.torch import report

pytestmark = pytest.mark.usefixtures("fresh_compiler")
aten = torch.ops.aten

#: Of a result's norm, for f16 against f32.
HALF = 4e-3


def fallen_back():
    return {each.operator for each in report().fallbacks}


def heads(length=8, count=2):
    return torch.randn(2, length, count, 16).transpose(1, 2).half()


def in_f32(function, inputs):
    return gradients(function, [x.float() if x.is_floating_point() else x for x in inputs], "cpu")


def assert_no_f32_like(steps, x):
    for step in steps:
        assert all(
            kind != "f32" or torch.Size(shape).numel() < x.numel() for kind, shape, _ in step.writes
        ), step


@pytest.mark.parametrize(
    "backend",
    [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION],
)
def test_attention_is_one_call_whichever_kernel_pytorch_would_take(backend):
    def function(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)

    emulated_torch.choose_attention(backend)
    inputs = [heads(), heads(), heads()]
    with steps_run() as steps:
        assert_near(gradients(compiled(function), inputs, "cuda"), in_f32(function, inputs), HALF)
    assert operators_of(steps) == ["attention", "attention_backward"]


def flash(q, k, v, p=0.0, causal=True):
    return aten._scaled_dot_product_flash_attention(q, k, v, p, causal, scale=0.3)[0]


def efficient(q, k, v, p=0.0, causal=True, bias=None):
    return aten._scaled_dot_product_efficient_attention(q, k, v, bias, True, p, causal, scale=0.3)[
        0
    ]


def cudnn(q, k, v, p=0.0, causal=True, bias=None):
    return aten._scaled_dot_product_cudnn_attention(q, k, v, bias, True, p, causal, scale=0.3)[0]


@pytest.mark.parametrize("function", [flash, efficient, cudnn])
def test_pytorchs_own_attention_operators_become_ours(function):
    def expected(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3)

    inputs = [heads(), *[heads(8 if function is flash else 12) for _ in range(2)]]
    with steps_run() as steps:
        assert_near(gradients(compiled(function), inputs, "cuda"), in_f32(expected, inputs), HALF)
    assert operators_of(steps) == ["attention", "attention_backward"]


def test_the_efficient_operators_bias_gets_its_gradient():
    def function(q, k, v, bias):
        return efficient(q, k, v, causal=False, bias=bias.expand(2, 2, 8, 8))

    def expected(q, k, v, bias):
        return F.scaled_dot_product_attention(q, k, v, bias, scale=0.3)

    inputs = [heads(), heads(), heads(), torch.randn(1, 2, 8, 8).half()]
    assert_near(gradients(compiled(function), inputs, "cuda"), in_f32(expected, inputs), HALF)


@pytest.mark.parametrize("function", [flash, efficient, cudnn])
def test_their_dropout_has_the_same_mask_in_backward(function):
    # With these values the result is the weights, and their gradient is the weights' transpose.
    q, k = heads(16).cuda(), heads(16).cuda()
    v = torch.eye(16).half().expand(2, 2, 16, 16).contiguous().cuda().requires_grad_()
    weights = compiled(function)(q, k, v, 0.5, False)
    (grad,) = torch.autograd.grad(weights, v, v.detach())
    assert 0.35 < (weights.cpu() == 0).float().mean() < 0.65
    torch.testing.assert_close(grad.cpu().mT, weights.detach().cpu())


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k: flash(q, k, k),
        lambda q, k: aten._scaled_dot_product_flash_attention(q, k, k)[:2],
    ],
    ids=["a diagonal from the bottom right", "statistics that the model reads"],
)
def test_flash_attention_stays_in_pytorch_where_ours_differs(function):
    with machine.dry():
        compiled(function, strict=False)(heads().cuda(), heads(12).cuda())
    assert fallen_back() == {"aten._scaled_dot_product_flash_attention.default"}


@pytest.mark.parametrize("function", [F.dropout, lambda x, p: aten.native_dropout(x, p, True)[0]])
def test_dropout_is_one_call_that_saves_no_mask(function):
    x = torch.ones(64, 64, dtype=torch.float16, device="cuda", requires_grad=True)
    with steps_run() as steps:
        y = compiled(function)(x, 0.5)
        (grad,) = torch.autograd.grad(y, x, x.detach())
    assert operators_of(steps) == ["dropout", "dropout"]
    assert y.cpu().unique().tolist() == [0, 2]
    assert torch.equal(grad.cpu(), y.cpu())


def test_a_denied_dropout_stays_pytorchs():
    with machine.dry():
        compiled(F.dropout, strict=False, deny=["dropout"])(torch.ones(8, device="cuda"))
    assert fallen_back() == {"aten.native_dropout.default"}


@pytest.mark.parametrize("is_named", [False, True])
def test_batch_norm_is_one_call_that_updates_its_statistics_in_place(is_named):
    def function(x, scale, bias):
        mean, var = statistics[x.device.type]
        if is_named and x.is_cuda:
            return aten.cudnn_batch_norm(x, scale, bias, mean, var, True, 0.1, 1e-5)[0]
        return F.batch_norm(x, mean, var, scale, bias, True)

    statistics = {at: [torch.ones(4, device=at) for _ in range(2)] for at in ("cpu", "cuda")}
    inputs = [torch.randn(3, 4, 5, 5).half(), torch.randn(4), torch.randn(4)]
    with steps_run() as steps:
        assert_near(gradients(compiled(function), inputs, "cuda"), in_f32(function, inputs), HALF)
    assert operators_of(steps) == ["batch_norm_training", "batch_norm_training_backward"]
    assert_near([x.cpu() for x in statistics["cuda"]], statistics["cpu"], 1e-5)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("trains", [False, True])
def test_cudnns_batch_norm_is_ours_without_gradients_too(mode, trains):
    def function(x, scale, bias, mean, var):
        return aten.cudnn_batch_norm(x, scale, bias, mean, var, trains, 0.1, 1e-5)[0], mean * 1

    x, scale, bias, mean, var = inputs = torch.randn(3, 4, 5, 5), *torch.rand(4, 4)
    with mode():
        got = compiled(function)(*[each.cuda() for each in inputs])
    expected = F.batch_norm(x, mean, var, scale, bias, trains), mean
    assert_near([each.cpu() for each in got], expected, 1e-5)


def llama_norm(x, scale):
    wide = x.to(torch.float32)
    return scale * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, scale: F.rms_norm(x, [32], scale, 1e-6),
        lambda x, scale: aten._fused_rms_norm(x, [32], scale, 1e-6)[0],
        llama_norm,
    ],
    ids=["public", "fused", "spelled out"],
)
def test_rms_norm_is_one_call_in_the_half_type(function):
    inputs = [torch.randn(6, 32).half(), torch.randn(32).half()]
    with steps_run() as steps:
        assert_near(gradients(compiled(function), inputs, "cuda"), in_f32(llama_norm, inputs), HALF)
    assert operators_of(steps) == ["rms_norm", "rms_norm_backward"]
    assert_no_f32_like(steps, inputs[0])


def test_autocast_leaves_no_f32_copy_around_a_norm_or_a_bias_gradient():
    def function(x, first, bias, scale, second):
        with torch.autocast("cuda", torch.float16, enabled=x.is_cuda):
            y = F.layer_norm(F.linear(x, first, bias), [16], scale, bias)
            return F.linear(y, second)

    inputs = [torch.randn(64, 16).half(), *map(torch.randn, [(16, 16), 16, 16, (16, 16)])]
    with steps_run() as steps:
        assert_near(gradients(compiled(function), inputs, "cuda"), in_f32(function, inputs), HALF)
    assert "layer_norm_backward" in operators_of(steps)
    assert_no_f32_like(steps, inputs[0])


def test_autocast_casts_an_activation_once_for_all_the_layers_that_read_it():
    def function(x, *weights):
        with torch.autocast("cuda", torch.float16, enabled=x.is_cuda):
            return [F.linear(x, each) for each in weights]

    inputs = [torch.randn(64, 16), *[torch.randn(8, 16) for _ in range(3)]]
    assert_near(gradients(compiled(function), inputs, "cuda"), in_f32(function, inputs), HALF)
    (forward,) = report().graphs[0].regions
    assert forward.count("aten._to_copy.default") == len(inputs)


def test_a_llama_generates_and_trains_as_on_the_cpu():
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.3,
    )
    model = transformers.LlamaForCausalLM(config)
    tokens = torch.randint(32, (1, 7))

    def results(model, run, device):
        cache = transformers.StaticCache(config, max_cache_len=8)
        cache.early_initialization(1, 2, 8, torch.float32, torch.device(device))
        with torch.no_grad():
            parts = tokens.split([4, 1, 1, 1], 1)
            found = [run(x.contiguous().to(device), past_key_values=cache).logits for x in parts]
        logits = run(tokens.to(device), use_cache=False).logits
        found += torch.autograd.grad(logits, list(model.parameters()), logits.detach())
        return [x.cpu() for x in found]

    expected = results(model, model, "cpu")
    with steps_run() as steps:
        assert_near(results(model.cuda(), compiled(model, False), "cuda:0"), expected, 1e-5)
    assert operators_of(steps).count("rotary_embedding_backward") == 2


def test_support_is_decided_by_the_kernels_of_the_tensors_device():
    def function(x):
        return x.cumsum(0).exp()

    x = torch.rand(5, dtype=torch.float64)
    compiled(function)(x)
    torch.testing.assert_close(compiled(function, strict=False)(x.cuda()).cpu(), function(x))
    (fallback,) = report().fallbacks
    assert fallback.operator == "aten.cumsum.default"
    assert "on cuda:0" in fallback.reason
    assert "f64" in fallback.reason


def test_numbers_reach_the_gpu_without_a_wait():
    def function(x, count, factor):
        return x * factor + count

    x, fast = torch.ones(4, device="cuda"), compiled(function, dynamic=True)
    fast(x, 5, 0.5)
    with machine.counted() as device:
        results = [fast(x, count, 0.25) for count in (7, 9)]
    assert device["waits"] == 0
    results.append(fast(x, -3, 2.0))
    assert [y.cpu()[0].item() for y in results] == [7.25, 9.25, -1]


def test_a_model_on_the_second_gpu_runs_there():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.GELU()), torch.randn(4, 8)
    expected = model(x)
    y = compiled(model.to("cuda:1"))(x.to("cuda:1"))
    assert y.device == torch.device("cuda:1")
    torch.testing.assert_close(y.cpu(), expected)
