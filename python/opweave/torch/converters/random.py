"""Random numbers. decompositions.py turns ATen's random calls into these."""

import opweave as ow
from opweave import Array
from opweave.torch import library
from opweave.torch.converters.table import Call, converts, is_float


@converts(library.ops.random)
def random(
    call: Call, like: Array, kind: str, a: float, b: float, seed: None, draw: int, _: object
) -> Array:
    stream = call.seed, library.offset_of(draw)
    if kind == "permutation":
        return ow.random_permutation(like.size, *stream)
    if kind == "integers":
        dtype = "i64" if is_float(like.dtype) else like.dtype
        return ow.random_integers(like.shape, dtype, int(a), int(b), *stream)
    function = {"uniform": ow.random_uniform, "normal": ow.random_normal}[kind]
    return function(like.shape, like.dtype, a, b, *stream)


@converts(library.ops.categorical)
def categorical(call: Call, weights: Array, samples: int, seed: None, draw: int) -> Array:
    return ow.random_categorical(weights, samples, call.seed, library.offset_of(draw))
