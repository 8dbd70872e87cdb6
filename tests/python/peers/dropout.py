import math

import numpy as np
import torch

WORD = 0xFFFFFFFF


def philox(counter, key):
    """Philox4x32-10 on four words of counter, each one a uint64 array, and two of key."""
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        p, q = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (q >> 32) ^ b ^ k0, q & WORD, (p >> 32) ^ d ^ k1, p & WORD
        k0, k1 = (k0 + 0x9E3779B9) & WORD, (k1 + 0xBB67AE85) & WORD
    return np.stack([a, b, c, d], axis=-1)


def words(count, seed, offset):
    blocks = np.arange(-(-count // 4), dtype=np.uint64) + np.uint64(offset % 2**64)
    zeros = np.zeros_like(blocks)
    drawn = philox((blocks & WORD, blocks >> 32, zeros, zeros), (seed & WORD, seed >> 32 & WORD))
    return drawn.ravel()[:count]


def kept(shape, probability, seed, offset):
    drawn = words(math.prod(shape), seed, offset)
    return torch.tensor(drawn >= int(probability * 2**32)).reshape(shape)


def dropout(x, probability, seed, offset):
    scale = 1 / (1 - probability) if probability < 1 else 0
    return x * (kept(x.shape, probability, seed, offset).to(x.dtype) * scale)
