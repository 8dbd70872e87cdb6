from itertools import zip_longest

import torch

from peers import per_axis

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f64": torch.float64,
    "s8": torch.int8,
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "bool": torch.bool,
}


def copy(x, dtype):
    return x.to(DTYPES.get(dtype, x.dtype), copy=True)


def concat(arrays, axis):
    return torch.cat(arrays, axis)


def split(x, sizes, axis):
    sizes = per_axis(sizes, 1)
    return torch.split(x, sizes if len(sizes) > 1 else sizes[0], axis)


def pad(x, before, after, mode, value, integer):
    pairs = zip_longest(per_axis(before, 1)[::-1], per_axis(after, 1)[::-1], fillvalue=0)
    amounts = [amount for pair in pairs for amount in pair]
    if mode != "constant":
        return torch.nn.functional.pad(x, amounts, mode)
    return torch.constant_pad_nd(x, amounts, value if integer is None else integer)


def fill(shape, dtype, value, integer):
    return torch.full(shape, value if integer is None else integer, dtype=DTYPES[dtype])


def arange(start, stop, step, dtype, integers):
    return torch.arange(*(integers or (start, stop, step)), dtype=DTYPES[dtype])


OPERATORS = {"range": arange}
