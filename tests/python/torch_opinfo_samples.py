"""The OpInfos that reach an operator of the PyTorch backend, and samples for what they omit."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo

from torch_opinfo_checks import Sample

aten = torch.ops.aten

NAMES = """
    __getitem__ __rdiv__ __rmod__ __rpow__ __rsub__ _native_batch_norm_legit _softmax_backward_data
    abs add addcdiv addcmul addmm addmv all amax amin aminmax any arange argmax argmin as_strided
    as_strided_scatter atleast_2d baddbmm bfloat16 bitwise_and bitwise_not bitwise_or bitwise_xor
    bmm bool broadcast_to byte cat ceil char chunk clamp clamp_max clamp_min clone constant_pad_nd
    contiguous cos count_nonzero cumsum diag_embed diagonal diagonal_scatter diff div dot double
    einsum empty empty_like empty_strided eq erf exp exp2 expand expm1 eye fill flatten flip float
    floor floor_divide fmod frac full full_like gather ge gt half index_add index_copy index_fill
    index_put index_select int isclose isfinite isinf isnan isneginf isposinf le lerp
    linalg.vector_norm linspace log log10 log1p log2 log_softmax logaddexp logical_and logical_not
    logical_or logical_xor logit logsumexp long lt masked_fill matmul max
    max_pool2d_with_indices_backward maximum mean meshgrid min minimum mm movedim mul mv nan_to_num
    native_batch_norm native_dropout_backward native_group_norm native_layer_norm ne neg new_empty
    new_empty_strided new_full new_ones new_zeros ones ones_like outer permute pow prod reciprocal
    remainder repeat reshape roll rot90 round rsqrt rsub scalar_tensor scatter scatter_add
    scatter_reduce select select_scatter sgn sigmoid sign sin slice slice_scatter softmax split
    split_with_sizes sqrt square squeeze stack std std_mean sub sum t take_along_dim tan tanh
    tensordot tile to torch.ops.aten._safe_softmax.default trace transpose tril triu trunc unbind
    unfold unsafe_chunk unsafe_split unsqueeze var var_mean view where xlogy zero_ zeros zeros_like
    acos acosh argsort asin asinh atan atan2 atanh bucketize cdist cosh cumprod grid_sampler_2d
    grid_sampler_3d masked_scatter masked_select nonzero searchsorted sinh sort topk
"""
FUNCTIONAL = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d
    adaptive_max_pool2d adaptive_max_pool3d avg_pool1d avg_pool2d avg_pool3d batch_norm
    binary_cross_entropy binary_cross_entropy_with_logits celu channel_shuffle conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity cross_entropy elu embedding
    gelu glu group_norm hardshrink hardsigmoid hardswish hardtanh huber_loss instance_norm
    interpolate kl_div l1_loss layer_norm leaky_relu linear local_response_norm logsigmoid
    max_pool1d max_pool2d max_pool3d mish mse_loss nll_loss normalize pad pixel_shuffle
    pixel_unshuffle prelu relu relu6 rms_norm scaled_dot_product_attention selu silu smooth_l1_loss
    softplus softshrink threshold unfold upsample_bilinear upsample_nearest
    embedding_bag grid_sample pdist
"""
OPINFOS = {
    info.full_name: info
    for info in op_db
    if info.name in NAMES.split() or info.name.removeprefix("nn.functional.") in FUNCTIONAL.split()
    if info.variant_test_name != "tensor_overload"
}


def is_random(sample):
    return sample.kwargs.get("dropout_p", 0) > 0


def zeroed(function, *args, **kwargs):
    """The values of an empty tensor are anyone's guess."""
    result = function(*args, **kwargs)
    return result.ne(result).logical_and(result.eq(result)).to(result.dtype)


def top_values(x, k, dim=-1, *how):
    """PyTorch leaves open which of equal elements it picks, so the indices are followed."""
    values, indices = torch.topk(x, k, dim, *how)
    return values, x.gather(dim, indices)


def _given(info, dtype, needs_grad):
    """`sample_inputs` would inspect the stack for each sample, which takes longer than the test."""
    return info.sample_inputs_func(info, "cpu", dtype, needs_grad)


def from_opinfo(info, dtype):
    needs_grad = dtype == torch.float32 and info.supports_autograd
    function = partial(zeroed, info.op) if "empty" in info.name else info.op
    function = top_values if info.name == "topk" else function
    given = _given(info, dtype, needs_grad)
    samples = [Sample(function, (each.input, *each.args), each.kwargs) for each in given]
    return [sample for sample in samples if not is_random(sample)]


def extremes(info, dtype):
    """An elementwise operator on each special value, or on each pair of them."""
    if dtype.is_floating_point:
        sizes = [0.0, 1e-3, 0.5, 1, 2, 2.5, 3, 6, 30, 1000, math.inf]
        values = torch.tensor([*sizes, *[-x for x in sizes], math.nan], dtype=dtype)
    else:
        values = torch.tensor([0, 1, 2, 7, -1, -2, -7, 2**24 + 1, 2**53 + 1]).to(dtype)
    # C++ does not define which integer an infinity or NaN becomes.
    if info.name in ("byte", "char", "int", "long"):
        values = values[values.isfinite()]
    first = next(iter(_given(info, dtype, False)))
    if isinstance(info, UnaryUfuncInfo):
        return [Sample(info.op, (values, *first.args), first.kwargs)]
    if isinstance(info, BinaryUfuncInfo):
        # PyTorch raises an error for an integer's division by zero, or its negative power.
        others = values if dtype.is_floating_point else values[values > 0]
        pair = (others, values[:, None]) if info.name[:3] == "__r" else (values[:, None], others)
        return [Sample(info.op, pair, first.kwargs)]
    return []


def floats(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).requires_grad_()


def data(*shape, dtype=torch.float32):
    return (torch.randn(shape) * 4).to(dtype)


def call(function, *args, **kwargs):
    return Sample(function, args, kwargs)


def assigned(x, index, value):
    y = x.clone()
    y[index] = value
    return y


def overloads():
    """Those that only decompositions and exported programs call."""
    x, n, rows = floats(3, 4), data(3, 4, dtype=torch.int64), torch.tensor([2, 0])
    for name in ("add", "sub", "mul", "div", "fmod", "remainder"):
        yield call(getattr(aten, name).Scalar, x, 1.5)
    for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
        yield call(getattr(aten, name).Scalar, n, 5)
        yield call(getattr(aten, name).Scalar_Tensor, 5, n)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        yield call(getattr(aten, name).Scalar, n, 1)
    yield call(aten.remainder.Scalar_Tensor, 2.5, data(3))
    yield call(aten.div.Scalar_mode, n, 3, rounding_mode="floor")
    yield call(aten.clamp_min, x, 0.5)
    yield call(aten.clamp_max, x, 0.5)
    yield call(aten.fill.Tensor, x, floats())
    yield call(aten._unsafe_index, x, [rows])
    yield call(aten._unsafe_index_put, x, [rows], floats(2, 4))
    yield call(aten.unsafe_split_with_sizes, x, [1, 3], 1)
    yield call(torch.ops.prims.convert_element_type, data(3), torch.bfloat16)
    yield call(aten.elu_backward, data(5), 1.5, 2, 0.5, True, data(5))
    yield call(aten.threshold_backward, data(3, 5), data(5), 0)
    yield call(lambda x: (x.detach(), aten.alias(x)), x)
    yield call(lambda x: x + torch.tensor([1.0, 2, 3, 4]), x)
    yield call(lambda x, y: x.copy_(y), data(3, 4), data(4, dtype=torch.int64))
    yield call(torch.scatter, data(3, 4), 0, rows[None], 2.0, reduce="add")
    yield call(torch.scatter, data(3, 4), 0, rows[None], data(2, 3), reduce="add")
    yield call(lambda x: (x + 1).resize_(2, 5), data(3, 4))
    yield call(lambda x: aten.resize(x, [5, 4])[:3] + 1, data(3, 4))
    yield call(torch.searchsorted, data(5).sort().values, 0.5)
    yield call(F.embedding_bag, rows[None], data(3, 4))


def promotion():
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64, torch.float16]
    dtypes += [torch.bfloat16, torch.float32, torch.float64]
    for a in dtypes:
        x = torch.tensor([0, 1, 3, 100, -2]).to(a)
        for b in dtypes:
            yield call(torch.add, x, x.flip(0).to(b))
            yield call(torch.lt, x, torch.tensor(2.5).to(b))
        for number in (True, 3, -2, 2.5):
            yield call(
                lambda x, n: (x * n, x / n, x == n, x > n, torch.where(x > 1, x, 1)), x, number
            )
        yield call(lambda x: (x.sum(), x.cumsum(0), x.prod(), x.amax(), x.any(), x.sin()), x)
        yield call(torch.cat, [x, data(2)])


def numbers():
    """Each is beyond the range or the precision of the tensor beside it."""
    half, big = data(5, dtype=torch.float16), torch.tensor([2**53 + 1, -(2**62), 3])
    yield call(torch.mul, half / 64, 1e5)
    yield call(torch.xlogy, half, 1.003)
    yield call(torch.mul, half / 64, torch.tensor(1e5))
    yield call(torch.div, half, torch.tensor(1e5))
    yield call(torch.div, half * 1000, torch.tensor(100_000))
    yield call(torch.mul, half * 1000, 1e-8)
    yield call(torch.add, big, 2**53 + 1, alpha=3)
    yield call(torch.eq, big, 2**53)
    yield call(torch.clamp, big, 4, 2**53 + 1)
    yield call(torch.full_like, big, 2**53 + 1)
    yield call(F.pad, big, (1, 1), value=7.0)
    yield call(F.pad, big > 0, (1, 1), value=2)
    yield call(torch.arange, 2**53, 2**53 + 3)
    yield call(torch.pow, data(5, dtype=torch.bfloat16).sign(), 257)
    yield call(torch.pow, 1.01, data(5, dtype=torch.bfloat16) * 20)
    yield call(torch.pow, 10000.0, data(5, dtype=torch.bfloat16))
    yield call(torch.pow, big, -1.0)
    yield call(torch.clamp, data(5), math.nan, 1)
    yield call(torch.clamp, data(5), 1, -1)
    yield call(torch.clamp, half, -1e4, 0.1)
    yield call(torch.masked_fill, half, half > 0, -math.inf)
    yield call(torch.sum, -data(5).abs(), dtype=torch.uint8)
    yield call(torch.sum, data(5, dtype=torch.float16) * 1000, dtype=torch.float32)
    yield call(torch.addmm, half[:2], half[:4].view(2, 2) / 64, half[:4].view(2, 2), alpha=1e-9)
    wide = torch.full((2, 2), 300, dtype=torch.float16)
    yield call(torch.addmm, half[:2], wide, wide, alpha=0.01)
    yield call(torch.baddbmm, half[:2], wide[None], wide[None], beta=0, alpha=0.01)


def indexing():
    x, rows, mask = floats(3, 4, 5), torch.tensor([2, -3]), data(3, 4) > 0
    everything = slice(None)
    for index in (1, (..., -1), (everything, slice(1, None, 2)), (rows, everything, rows)):
        yield call(assigned, x, index, floats())
    yield call(assigned, x, (everything, rows.int()), floats(2, 1))
    yield call(assigned, x, mask, 2.0)
    yield call(assigned, x, (everything, data(4) > 0), 2.0)
    yield call(torch.index_put, data(3, 4), [mask], data(), accumulate=True)
    yield call(lambda x, i, j: x[:, i, j], x, rows[:, None], rows.int())
    yield call(lambda x, i: x[i], x, torch.tensor([], dtype=torch.int64))
    yield call(torch.index_fill, x, -1, rows, 3)
    yield call(
        torch.index_add,
        data(3, dtype=torch.bfloat16),
        0,
        rows.abs() - 1,
        data(2, dtype=torch.bfloat16),
        alpha=0.3,
    )
    for settings in ({"padding_idx": 1}, {"scale_grad_by_freq": True}):
        yield call(F.embedding, torch.tensor([[1, 2, 2], [0, 1, 2]]), floats(4, 3), **settings)


def layers():
    image, volume = floats(2, 4, 6, 6), floats(2, 2, 4, 4, 4)
    last = image.detach().contiguous(memory_format=torch.channels_last).requires_grad_()
    for axis, shape in ((0, (4, 1, 1)), (2, (1, 1, 2))):
        yield call(torch._weight_norm, floats(4, 3, 2), floats(*shape), axis)
    for x in (last, floats(2, 4, 6, 6, dtype=torch.bfloat16), floats(0, 4, 6, 6)):
        yield call(F.conv2d, x, floats(3, 4, 3, 3, dtype=x.dtype), floats(3, dtype=x.dtype))
        yield call(F.group_norm, x, 2, floats(4), floats(4))
        yield call(F.layer_norm, x, [6], floats(6), floats(6))
        yield call(F.max_pool2d, x, 2)
        yield call(F.avg_pool2d, x, [3], [2], [1], True, False, 5)
        yield call(F.interpolate, x, scale_factor=1.7, mode="bilinear")
        for training in (False, True):
            yield call(F.batch_norm, x, data(4), data(4).abs(), floats(4), floats(4), training)
    for rank, linear in enumerate(("linear", "bilinear", "trilinear"), 1):
        for mode in ("nearest", "nearest-exact", linear, *["bicubic"] * (rank == 2)):
            for scale in (1.1, 0.4, (2.1, 1.05, 3)[:rank]):
                yield call(F.interpolate, data(1, 2, *[6] * rank), scale_factor=scale, mode=mode)
    yield call(F.interpolate, image, scale_factor=(2.1, 1.05))
    for mode in ("bilinear", "bicubic"):
        for target in ({"size": (2, 9)}, {"scale_factor": (0.4, 0.7)}, {"size": (6, 1)}):
            yield call(F.interpolate, image, **target, mode=mode, antialias=True)
    yield call(F.interpolate, data(1, 3, 4, 4).to(torch.uint8), scale_factor=2)
    for mode in ("reflect", "replicate"):
        yield call(F.pad, volume, (1, 2, -1, 2, 0, 1), mode)
    yield call(F.mse_loss, floats(3, 1), floats(4))
    yield call(F.rms_norm, floats(3, 8, dtype=torch.bfloat16) / 100, [8])
    yield call(F.nll_loss, floats(3, 4), torch.full((3,), -100))


def attention():
    function = F.scaled_dot_product_attention
    query, key = floats(2, 4, 3, 8), floats(2, 4, 5, 8)
    hidden = torch.ones(3, 5, dtype=torch.bool).tril(-1)
    for mask in (hidden, hidden.float().log(), floats(2, 1, 1, 5), floats(4, 3, 1), floats(3, 5)):
        yield call(function, query, key, floats(2, 4, 5, 6), mask, scale=0.3)
    for batch in ((1, 4), (2, 1), (4,), ()):
        yield call(function, query, floats(*batch, 5, 8), floats(*batch, 5, 8))
        yield call(function, floats(*batch, 3, 8), key, key)
    yield call(function, query, floats(2, 2, 5, 8), floats(2, 1, 5, 8), enable_gqa=True)
    yield call(function, query, floats(2, 4, 0, 8), floats(2, 4, 0, 8))
    yield call(function, floats(3, 8), floats(5, 8), floats(5, 8), is_causal=True, scale=-1.0)


OWN = {
    f"own.{each.__name__}": each
    for each in (overloads, promotion, numbers, indexing, layers, attention)
}
