"""Attention and rotary embedding that were written in pieces become one operator."""

import numpy as np
import pytest

import opweave as ow
from fusion import check_refit, compiled, normal, operations
from opweave import add, div, matmul, mul, softmax, where

LOWEST = float(np.finfo(np.float32).min)
QKV = {"q": normal(2, 4, 5, 8), "k": normal(2, 4, 7, 8), "v": normal(2, 4, 7, 6)}
BIAS = normal(4, 5, 7)
# One query sees no key.
SEEN = normal(2, 1, 5, 7) > -0.5
SEEN[1, 0, 2] = False


def scores(q, k):
    return matmul(q, k.transpose())


def mixed(logits, v):
    return matmul(softmax(logits), v)


def guarded(logits, v, value=0.0):
    weights = softmax(logits)
    return matmul(where(ow.is_nan(weights), value, weights), v)


def additive(seen, hidden):
    return where(seen, np.zeros((), np.float32), np.array(hidden, np.float32))


def repeated(x, axis=2):
    """Two heads as four: a a b b, or on axis 1 a b a b."""
    batch, _, *matrix = x.shape
    once = x[:, :2].reshape((batch, 2, 1, *matrix) if axis == 2 else (batch, 1, 2, *matrix))
    return once.broadcast_to((batch, 2, 2, *matrix)).reshape(x.shape)


def transposed_by_reshapes(k):
    return k.reshape(8, 7, 8).transpose().reshape(2, 4, 8, 7)


def with_merged_heads(q, k, v):
    logits = scores(q.reshape(8, 5, 8), k.reshape(8, 7, 8)).reshape(2, 4, 5, 7)
    return guarded(add(logits, BIAS).reshape(8, 5, 7), v.reshape(8, 7, 6))


FORMS = {
    "no scale": lambda q, k, v: mixed(scores(q, k), v),
    "scale on the scores": lambda q, k, v: mixed(div(scores(q, k), 3.0), v),
    "scale on the query": lambda q, k, v: mixed(scores(mul(0.3, q), k), v),
    "scale on the key": lambda q, k, v: mixed(scores(q, mul(k, -0.3)), v),
    "scale on both": lambda q, k, v: mixed(matmul(mul(q, 0.6), mul(k.transpose(), 0.6)), v),
    "bias": lambda q, k, v: guarded(add(BIAS, mul(scores(q, k), 0.3)), v),
    "matrices": lambda q, k, v: mixed(scores(q[0, 0], k[0, 0]), v[0, 0]),
    "one key head": lambda q, k, v: mixed(scores(q, k[:, :1]), v[:, :1]),
    "one key for the batch": lambda q, k, v: mixed(scores(q, k[0]), v),
    "one query for the batch": lambda q, k, v: mixed(scores(q[0], k), v),
    "repeated heads": lambda q, k, v: mixed(scores(q, repeated(k)), repeated(v)),
    "keys by reshapes": lambda q, k, v: mixed(
        matmul(q, transposed_by_reshapes(repeated(k))), repeated(v)
    ),
    "merged heads": with_merged_heads,
}

# Their operands have to be copied first.
FORMS_WITH_COPIES = {
    "tiled heads": lambda q, k, v: mixed(scores(q, repeated(k, 1)), repeated(v, 1)),
    "only keys repeated": lambda q, k, v: mixed(scores(q, repeated(k)), v),
    "keys reshaped, not transposed": lambda q, k, v: mixed(matmul(q, k.reshape(2, 4, 8, 7)), v),
}

MASKED = {
    "added -inf": lambda s, seen: add(s, additive(seen, -np.inf)),
    "added lowest": lambda s, seen: add(s, additive(seen, LOWEST)),
    "chosen -inf": lambda s, seen: where(seen, s, -np.inf),
    "chosen lowest": lambda s, seen: where(ow.logical_not(seen), LOWEST, s),
    "chosen, then added": lambda s, seen: add(where(seen, s, LOWEST), BIAS),
    "added, then chosen": lambda s, seen: where(seen, add(s, BIAS), -np.inf),
    "two that overflow": lambda s, seen: add(where(seen, s, LOWEST), additive(seen, LOWEST)),
}

NOT_ATTENTION = {
    "softmax over queries": lambda q, k, v: matmul(softmax(scores(q, k), axis=-2), v),
    "weights that are an output": lambda q, k, v: [w := softmax(scores(q, k)), matmul(w, v)],
    "scores that are an output": lambda q, k, v: [s := scores(q, k), mixed(s, v)],
    "a factor for each key": lambda q, k, v: mixed(mul(scores(q, k), normal(7)), v),
    "a scaled mask": lambda q, k, v: mixed(mul(add(scores(q, k), BIAS), 0.5), v),
    "a mild fill": lambda q, k, v: mixed(where(SEEN, scores(q, k), -5.0), v),
    "a mask with more axes": lambda q, k, v: mixed(add(scores(q[0], k[0]), normal(2, 1, 5, 7)), v),
    "values with more axes": lambda q, k, v: mixed(scores(q[0], k[0]), v),
    "a guard of ones": lambda q, k, v: guarded(where(SEEN, scores(q, k), -np.inf), v, 1.0),
    "rows cut anew": lambda q, k, v: mixed(scores(q, k).reshape(2, 4, 7, 5), v[:, :, :5]),
    "a vector of values": lambda q, k, v: mixed(scores(q, k), v[0, 0, :, 0]),
    "an infinite scale": lambda q, k, v: mixed(div(scores(q, k), 0.0), v),
}


@pytest.mark.parametrize("name", FORMS)
def test_attention_in_pieces_becomes_one_step(name):
    assert operations(FORMS[name], QKV) == ["attention"]


@pytest.mark.parametrize("name", FORMS_WITH_COPIES)
def test_operands_that_only_resemble_grouped_or_transposed_ones_keep_their_meaning(name):
    assert "attention" in operations(FORMS_WITH_COPIES[name], QKV)


def test_repeated_heads_are_not_copied():
    steps = compiled(FORMS["keys by reshapes"], QKV, {}).explain(QKV).steps
    assert not [step for step in steps if 7 in step.shape and step.shape[1:3] != (2, 1)]


@pytest.mark.parametrize("finish", [mixed, guarded])
@pytest.mark.parametrize("name", MASKED)
def test_a_row_that_is_hidden_whole_gets_what_the_pieces_give(name, finish):
    def body(q, k, v, seen):
        return finish(MASKED[name](scores(q, k), seen), v)

    found = operations(body, QKV | {"seen": SEEN})
    assert "attention" in found
    assert not {"matmul", "softmax", "is_nan"} & {*found}


def test_a_finite_mask_needs_no_step_for_hidden_rows():
    def body(q, k, v, seen):
        return mixed(MASKED["added lowest"](scores(q, k), seen), v)

    assert operations(body, QKV | {"seen": SEEN}) == ["where", "attention"]


def test_half_attention_takes_in_the_casts_around_its_softmax():
    def body(q, k, v):
        return matmul(softmax(mul(scores(q, k), 0.25).astype("f32")).astype("f16"), v)

    assert operations(body, {n: a.astype(np.float16) for n, a in QKV.items()}) == ["attention"]


@pytest.mark.parametrize("name", NOT_ATTENTION)
def test_what_only_resembles_attention_stays(name):
    assert "attention" not in operations(NOT_ATTENTION[name], QKV)


def test_a_learned_bias_of_the_scores_can_be_refitted():
    def body(q, k, v, bias):
        return mixed(add(scores(q, k), bias), v)

    check_refit(body, QKV, {"bias": BIAS}, {"bias": -BIAS})


def test_a_factor_in_what_is_not_attention_can_be_refitted():
    def body(q, k, v, gain):
        return matmul(softmax(mul(scores(q, k), gain), axis=-2), v)

    check_refit(body, QKV, {"gain": normal(1)}, {"gain": normal(1, seed=1)})


def rotated(x, angles, first=slice(4), second=slice(4, None)):
    turned = ow.concat([ow.neg(x[..., second]), x[..., first]], axis=-1)
    return add(mul(x, ow.cos(angles)), mul(turned, ow.sin(angles)))


def twice(angles):
    return ow.concat([angles, angles], axis=-1)


ROTARY = {"x": QKV["q"], "angles": normal(5, 4)}


def test_rotary_embedding_in_pieces_becomes_one_step():
    found = operations(lambda x, angles: rotated(x, twice(angles)), ROTARY)
    assert found == ["concat", "cos", "sin", "rotary_embedding"]
    constant = twice(ROTARY["angles"])
    assert operations(lambda x: rotated(x, constant), {"x": QKV["q"]}) == ["rotary_embedding"]


@pytest.mark.parametrize(
    "body",
    [
        lambda x, angles: rotated(x, normal(5, 8)),
        lambda x, angles: rotated(x, ow.concat([angles, ow.neg(angles)], axis=-1)),
        lambda x, angles: rotated(x, twice(angles), slice(4, None), slice(4)),
        lambda x, angles: rotated(x, twice(angles), slice(0, None, 2), slice(1, None, 2)),
    ],
    ids=["unequal constants", "unequal halves", "halves exchanged", "every other"],
)
def test_what_only_resembles_rotary_embedding_stays(body):
    assert "rotary_embedding" not in operations(body, ROTARY)


def test_rotary_frequencies_can_be_refitted():
    weights = {"angles": ROTARY["angles"]}
    changes = {"angles": normal(5, 4, seed=1)}
    check_refit(lambda x, angles: rotated(x, twice(angles)), {"x": QKV["q"]}, weights, changes)
