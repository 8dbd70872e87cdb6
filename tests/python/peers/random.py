"""The header's formulas, since PyTorch draws other numbers."""

import math

import numpy as np
import torch

from peers.dropout import words


def numbers(count, seed, offset):
    low, high = words(2 * count, seed, offset).reshape(-1, 2).T
    return low | high << 32


def units(shape, seed, offset):
    return torch.tensor((numbers(math.prod(shape), seed, offset) >> 11) / 2**53).reshape(shape)


def random_uniform(shape, dtype, low, high, seed, offset):
    assert dtype == "f64"
    return low + (high - low) * units(shape, seed, offset)


def random_normal(shape, dtype, mean, std, seed, offset):
    assert dtype == "f64"
    size = math.prod(shape)
    u, v = units((-(-size // 2), 2), seed, offset).T
    pairs = torch.view_as_real(torch.polar((-2 * (1 - u).log()).sqrt(), 2 * math.pi * v))
    return pairs.flatten()[:size].reshape(shape) * std + mean


def random_integers(shape, dtype, low, high, seed, offset):
    values = [low + ((high - low) * int(n) >> 64) for n in numbers(math.prod(shape), seed, offset)]
    return torch.tensor(values, dtype={"i64": torch.int64, "bool": torch.bool}[dtype]).view(shape)


def random_permutation(size, seed, offset):
    return torch.tensor(np.argsort(numbers(size, seed, offset), kind="stable"))


def random_categorical(weights, samples, seed, offset):
    sums = weights.cumsum(-1)
    drawn = units((*weights.shape[:-1], samples), seed, offset) * sums[..., -1:]
    return torch.searchsorted(sums, drawn, right=True)
