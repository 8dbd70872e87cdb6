import torch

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
