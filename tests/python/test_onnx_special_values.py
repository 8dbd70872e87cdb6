"""Each elementwise, reducing and normalizing operator of ONNX, at the values where formulas fail.

An operator runs in each of its versions and dtypes, on NaN, infinities, signed zeros, extremes,
exact powers and large integers, and with its attributes left at their defaults. The expected value
is that of ONNX's evaluator in float64, rounded once, or of a formula where the evaluator is wrong
or inexact. Any other value passes only where the evaluator in the operator's own dtype or ONNX
Runtime gives it too, as when a sum overflows.
"""

import contextlib
import itertools
import math
import re
import warnings
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import opweave as ow
from onnx_text import normal, one_node
from opweave.onnx import backend
from test_onnx_opsets import run_peer

OLDEST_OPSET = 6
DTYPES = {
    "float": np.float32,
    "double": np.float64,
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "int8": np.int8,
    "uint8": np.uint8,
    "int32": np.int32,
    "int64": np.int64,
    "bool": np.bool_,
}


def is_float(dtype):
    return np.dtype(dtype).kind not in "biu"


def special(dtype):
    if dtype is np.bool_:
        return np.array([False, True])
    if not is_float(dtype):
        info = np.iinfo(dtype)
        sizes = [0, 1, 2, 3, 10, 2**24 + 1, 2**53 + 1, info.max]
        values = {info.min, *sizes, *(-size for size in sizes)}
        return np.array(sorted(v for v in values if info.min <= v <= info.max), dtype)
    info = ml_dtypes.finfo(dtype)
    largest, least = float(info.max), float(info.smallest_normal)
    sizes = [0, least, least**0.75, float(info.eps) / 4, 0.1, 0.5, 1 - float(info.epsneg), 1, 1.5]
    # The exponential overflows just below the last two of these, and the square at the next.
    sizes += [2, 2.5, 3, 10, 20, 1000, 8192, np.floor(np.log(largest)) + 1, np.log(largest) + 0.5]
    sizes += [largest**0.75, largest, np.inf]
    return np.array([np.nan, *sizes, *(-float(size) for size in sizes)]).astype(dtype)


def ordinary(dtype, *shape):
    values = normal(*shape)
    return (values if is_float(dtype) else abs(values * 3).astype(int)).astype(dtype)


# These give the inputs of a node for a dtype.


def each(dtype):
    return [special(dtype)]


def pairs(dtype):
    return [grid.copy() for grid in np.meshgrid(special(dtype), special(dtype), indexing="ij")]


def triples(dtype):
    a, b = pairs(dtype)
    return [a, a, b]


def rows(dtype):
    """Each pair of special values is a row."""
    return [np.stack(pairs(dtype), -1).reshape(-1, 2)]


def image(dtype):
    return [ordinary(dtype, 2, 4, 3, 5)]


def planes(dtype):
    """Each pair of special values is the one channel of an image."""
    return [rows(dtype)[0].reshape(-1, 1, 1, 2)]


def divisions(dtype):
    """ONNX does not define an integer quotient by zero, or one that overflows."""
    a, b = pairs(dtype)
    if not is_float(dtype):
        b[(b == 0) | ((a == np.iinfo(dtype).min) & (b.astype(int) == -1))] = 1
    return [a, b]


def powers(exponent_dtype=None):
    def make(dtype):
        if not is_float(dtype):
            # ONNX does not define an integer power that overflows or is a fraction.
            return [
                np.arange(-3, 11, dtype=dtype)[:, None],
                np.arange(10, dtype=exponent_dtype or dtype),
            ]
        exponents = special(exponent_dtype or dtype)
        if exponent_dtype is np.int64:
            # Both peers round these. The cases at the end of the file have the exact answers.
            exponents = exponents[abs(exponents.astype(float)) < 2**53]
        return [special(dtype)[:, None], exponents]

    return make


def with_constants(inputs, *constants):
    """A list becomes an initializer, and a number a scalar of the dtype."""

    def make(dtype):
        rest = [c if c is None or isinstance(c, list) else np.array(c, dtype) for c in constants]
        return inputs(dtype) + rest

    return make


def with_parameters(inputs, count, axis):
    def make(dtype):
        (x,) = inputs(dtype)
        size = x.shape[axis] if x.ndim > 1 else 1
        return [x, *(abs(normal(count, size)) + 0.5).astype(dtype)]

    return make


def small(inputs):
    """ONNX does not say what an integer result is if a step on the way to it overflows."""

    def make(dtype):
        (x,) = inputs(dtype)
        return [x if is_float(dtype) else x[(abs(x.astype(float)) <= 10).all(-1)]]

    return make


def stashed(inputs):
    """By default a norm's statistics are in float32, so its data must be in that range."""
    return lambda dtype: [
        x.astype(dtype) for x in inputs(np.float32 if dtype is np.float64 else dtype)
    ]


def positive(inputs):
    """The logarithm of other integers is no integer."""
    return lambda dtype: [x if is_float(dtype) else abs(x) + 1 for x in inputs(dtype)]


@dataclass
class Case:
    inputs: object
    attributes: dict = field(default_factory=dict)
    opsets: range = range(100)
    outputs: int = 1
    #: The size of the terms that cancel in the formula. Errors are relative to it, at least.
    scale: float = 0
    #: Takes the evaluator's place in float64. It gets the inputs as long doubles.
    formula: object = None
    #: False where the specification does not say which zero comes out, as for `max(0, -0)`.
    has_signed_zeros: bool = True
    #: The specification or the evaluator has constants or steps in float32, even for float64.
    is_single_precision: bool = False


# These formulas follow the specification's text.


def gelu(x):
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def gelu_with_tanh(x):
    return x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def swish(x, alpha=1):
    return x / (1 + np.exp(-alpha * x))


def shrink(x, bias=0, limit=0.5):
    return np.where(x < -limit, x + bias, np.where(x > limit, x - bias, 0))


def log_sum_exp(x, axes=(1,)):
    peak = x.max(tuple(axes), keepdims=True)
    shift = np.where(np.isfinite(peak), peak, 0)
    return shift + np.log(np.exp(x - shift).sum(tuple(axes), keepdims=True))


def log_softmax(x):
    gaps = x - x.max(1, keepdims=True)
    return gaps - np.log(np.exp(gaps).sum(1, keepdims=True))


def over_rows(function):
    """Before opset 13 the softmaxes run over all axes but the first."""
    return lambda x: function(x.reshape(len(x), -1)).reshape(x.shape)


def standardized(x, axes, epsilon=1e-5):
    centered = x - x.mean(axes, keepdims=True)
    return centered / np.sqrt((centered**2).mean(axes, keepdims=True) + epsilon)


def by_channel(x, *parameters):
    return [each.reshape(-1, *[1] * (x.ndim - 2)) for each in parameters]


def batch_norm(x, *parameters):
    scale, bias, mean, variance = by_channel(x, *parameters)
    return (x - mean) / np.sqrt(variance + 1e-5) * scale + bias


def norm_of_one_group(x, *parameters):
    scale, bias = by_channel(x, *parameters)
    return standardized(x, (1, 2, 3)) * scale + bias


def layer_norm(x, scale, bias):
    return standardized(x, -1) * scale + bias


def rms_norm(x, scale):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * scale


def mean_variance_norm(x):
    return (x - x.mean(3, keepdims=True)) / (x.std(3, keepdims=True) + 1e-9)


def clip(x, least=None, greatest=None):
    """A missing bound is the extreme finite value, where the evaluator takes an infinite one."""
    limit = abs(x[np.isfinite(x)]).max()
    return np.clip(x, -limit if least is None else least, limit if greatest is None else greatest)


def since(opset):
    return range(opset, 100)


def reduction(inputs=rows, whole=image, axes_input_since=18, **settings):
    return [
        Case(whole, **settings),
        Case(inputs, {"axes": [1]}, range(axes_input_since), **settings),
        Case(with_constants(inputs, [1]), {}, since(axes_input_since), **settings),
    ]


def along_axis(**settings):
    return [Case(image, **settings), Case(rows, {"axis": 1}, **settings)]


def softmaxes(of_rows):
    return [
        Case(image, {}, range(13), formula=over_rows(of_rows)),
        Case(image, {}, since(13)),
        Case(rows, {"axis": 1}, formula=of_rows),
    ]


def norm(count, axis, special_inputs, formula=None):
    return [
        Case(with_parameters(inputs, count, axis), formula=formula, **NORMS)
        for inputs in (image, special_inputs)
    ]


ANY_ZERO = {"has_signed_zeros": False}
SINGLE = {"is_single_precision": True}
NORMS = {"scale": 4, **SINGLE}
UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Exp Expm1 Floor IsNaN Log
    Log1p Neg Not Reciprocal Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh Mish"""
BINARY = """Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual
    Mul Or PRelu Sub Xor"""

TABLE = {
    **{op: [Case(each)] for op in UNARY.split()},
    **{op: [Case(pairs)] for op in BINARY.split()},
    **{
        op: [Case(inputs, **ANY_ZERO) for inputs in (each, pairs, triples)]
        for op in ("Max", "Mean", "Min", "Sum")
    },
    **{
        op: [Case(each), Case(each, {"alpha": 0.75})]
        for op in ("Celu", "Elu", "LeakyRelu", "Selu", "ThresholdedRelu")
    },
    "Cast": [Case(each, {"to": to}) for to in (1, 9, 10, 11, 16)],
    "CastLike": [Case(lambda dtype: [special(dtype), np.zeros(1, np.float32)])],
    "Clip": [
        Case(each, {}, range(11)),
        Case(each, {"min": 0.0}, range(11), **ANY_ZERO),
        Case(each, {"min": 2.0, "max": 1.0}, range(11)),
        Case(each, {}, since(11), formula=clip),
        Case(with_constants(each, 0), {}, since(11), formula=clip, **ANY_ZERO),
        Case(with_constants(each, None, 3), {}, since(11), formula=clip),
        Case(with_constants(each, 2, 1), {}, since(11)),
    ],
    "Div": [Case(divisions)],
    "Dropout": [Case(each, {}, since(7))],
    "Erf": [Case(each, formula=np.vectorize(math.erf))],
    "GeGLU": [Case(pairs, formula=lambda a, b: gelu(a) * b, **SINGLE)],
    "Gelu": [
        Case(each, formula=gelu, **SINGLE),
        Case(each, {"approximate": "tanh"}, formula=gelu_with_tanh, **SINGLE),
    ],
    "HardSigmoid": [Case(each, scale=1), Case(each, {"alpha": 1 / 6}, scale=1, **SINGLE)],
    "HardSwish": [Case(each, **SINGLE)],
    "IsInf": [Case(each), Case(each, {"detect_negative": 0}), Case(each, {"detect_positive": 0})],
    "Mod": [Case(divisions, {}, since(28)), Case(divisions, {"fmod": 1})],
    "Pow": [
        Case(powers()),
        *(Case(powers(e), {}, since(12)) for e in (np.int32, np.int64, np.float32, np.float64)),
    ],
    "Relu": [Case(each, **ANY_ZERO)],
    "Shrink": [
        Case(each, formula=shrink),
        Case(each, {"bias": 1.0, "lambd": 1.5}, formula=lambda x: shrink(x, 1, 1.5)),
    ],
    "SwiGLU": [
        Case(pairs, formula=lambda a, b: swish(a) * b),
        Case(pairs, {"alpha": 0.75}, formula=lambda a, b: swish(a, 0.75) * b, **SINGLE),
    ],
    "Swish": [
        Case(each, formula=swish),
        Case(each, {"alpha": 0.75}, formula=lambda x: swish(x, 0.75), **SINGLE),
    ],
    "BitShift": [Case(pairs, {"direction": way}) for way in ("LEFT", "RIGHT")],
    "Where": [Case(lambda dtype: [np.eye(len(special(dtype)), dtype=bool), *pairs(dtype)])],
    # Reductions.
    "ArgMax": [*along_axis(), Case(rows, {"axis": 1, "select_last_index": 1}, since(12))],
    "ArgMin": [*along_axis(), Case(rows, {"axis": 1, "select_last_index": 1}, since(12))],
    "CumProd": [Case(lambda dtype: [*rows(dtype), np.array(1)], **ANY_ZERO)],
    "CumSum": [Case(lambda dtype: [*rows(dtype), np.array(1)], **ANY_ZERO)],
    "LogCumSumExp": [
        Case(rows, {"axis": 1}, formula=lambda x: np.logaddexp.accumulate(x, 1), scale=1)
    ],
    "GlobalAveragePool": [Case(planes)],
    "GlobalLpPool": [
        Case(planes, formula=lambda x: np.sqrt((x**2).sum(3, keepdims=True))),
        Case(image, {"p": 3}),
    ],
    "GlobalMaxPool": [Case(planes, **ANY_ZERO)],
    "Hardmax": softmaxes(lambda x: x.argmax(1, keepdims=True) == np.arange(x.shape[1])),
    "LogSoftmax": softmaxes(log_softmax),
    "ReduceL1": reduction(small(rows)),
    "ReduceL2": reduction(small(rows)),
    "ReduceLogSum": reduction(positive(small(rows))),
    "ReduceLogSumExp": reduction(
        small(rows), lambda dtype: [ordinary(dtype, 1, 30)], scale=1, formula=log_sum_exp
    ),
    "ReduceMax": reduction(**ANY_ZERO),
    "ReduceMean": reduction(small(rows)),
    "ReduceMin": reduction(**ANY_ZERO),
    "ReduceProd": reduction(small(rows), lambda dtype: [ordinary(dtype, 2, 3)]),
    "ReduceSum": reduction(small(rows), axes_input_since=13),
    "ReduceSumSquare": reduction(small(rows)),
    "Softmax": softmaxes(lambda x: np.exp(log_softmax(x))),
    "TopK": [
        Case(rows, {"k": 2}, range(10), outputs=2),
        Case(with_constants(rows, [2]), {}, since(10), outputs=2),
        Case(with_constants(rows, [2]), {"largest": 0}, since(11), outputs=2),
    ],
    # Normalizations.
    "BatchNormalization": [
        Case(with_parameters(inputs, 4, 1), {}, since(7), formula=batch_norm, **NORMS)
        for inputs in (image, rows, each)
    ],
    "GroupNormalization": [
        Case(
            with_parameters(inputs, 2, 1),
            {"num_groups": 1},
            since(21),
            formula=norm_of_one_group,
            **NORMS,
        )
        for inputs in (image, stashed(planes))
    ],
    "InstanceNormalization": norm(2, 1, planes),
    "LayerNormalization": norm(2, -1, stashed(rows), layer_norm),
    "LpNormalization": [Case(image), Case(rows), Case(rows, {"p": 1})],
    "LRN": [
        Case(image, {"size": 3}, **SINGLE),
        Case(lambda dtype: [rows(dtype)[0].reshape(-1, 2, 1, 1)], {"size": 3}, **SINGLE),
    ],
    "MeanVarianceNormalization": [
        Case(image, **NORMS),
        Case(planes, {"axes": [3]}, formula=mean_variance_norm, **NORMS),
    ],
    "RMSNormalization": norm(1, -1, rows, rms_norm),
}

#: These move or make elements, multiply matrices, slide windows, quantize or control the flow.
OF_OTHER_KINDS = """Attention AveragePool CenterCropPad Compress Concat Constant ConstantOfShape
    Conv ConvInteger ConvTranspose DepthToSpace DequantizeLinear DynamicQuantizeLinear Einsum Expand
    EyeLike Flatten GRU Gather GatherElements GatherND Gemm Identity If LSTM Loop LpPool MatMul
    MatMulInteger MaxPool NegativeLogLikelihoodLoss NonZero OneHot Pad QLinearConv QLinearMatMul
    QuantizeLinear RNN Range Reshape Resize ReverseSequence RotaryEmbedding Scan Scatter
    ScatterElements ScatterND Shape Size Slice SoftmaxCrossEntropyLoss SpaceToDepth Split Squeeze
    TensorScatter Tile Transpose Trilu Unsqueeze Upsample
    DFT GridSample NonMaxSuppression RoiAlign STFT Unique AffineGrid CausalConvWithState Col2Im
    DeformConv MaxRoiPool MaxUnpool BlackmanWindow HammingWindow HannWindow Bernoulli Multinomial
    RandomNormal RandomNormalLike RandomUniform RandomUniformLike ConcatFromSequence Optional
    OptionalGetElement OptionalHasElement SequenceAt SequenceConstruct SequenceEmpty SequenceErase
    SequenceInsert SequenceLength SequenceMap SplitToSequence"""


def test_each_supported_operator_has_an_entry_or_is_of_another_kind():
    names = {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""}
    model, _ = one_node("Relu", 17, [normal(1)])
    model.graph.node.extend(onnx.helper.make_node(name, [], []) for name in names)
    with pytest.raises(ow.Error, match="these operators are not supported") as error:
        ow.compile(model)
    supported = names - set(re.findall(r"\w+", str(error.value)))
    assert supported == set(TABLE) | set(OF_OTHER_KINDS.split())


def versions(op):
    """Each opset in which the operator changed, with the dtypes that its data may have there."""
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if s.name == op and not s.domain]
    for opset in sorted({max(schema.since_version, OLDEST_OPSET) for schema in schemas}):
        data = onnx.defs.get_schema(op, opset).inputs[op == "Where"]
        yield opset, [dtype for name, dtype in DTYPES.items() if f"tensor({name})" in data.types]


def in_float64(values):
    return values.astype(float) if hasattr(values, "dtype") and is_float(values.dtype) else values


def by_evaluator(model, feed):
    return ReferenceEvaluator(model).run(None, feed)


def answer_of(peer, model, feed):
    """None if the peer lacks this version or dtype."""
    with contextlib.suppress(Exception):
        return peer(model, feed)


def agrees(got, expected, case):
    """For each element. A zero must have the right sign, unless it is that of cancelled terms."""
    expected = np.asarray(expected)
    expected = (expected.astype(float) if is_float(got.dtype) else expected).astype(got.dtype)
    assert got.shape == expected.shape
    if not is_float(got.dtype):
        return got == expected
    info = ml_dtypes.finfo(got.dtype)
    epsilon = max(float(info.eps), 2**-23 * case.is_single_precision)
    bound = epsilon * (1 if got.itemsize == 2 else 8)
    a, b = got.astype(float), expected.astype(float)
    is_close = np.isclose(a, b, bound, bound * case.scale + float(info.smallest_normal) / 2, True)
    if case.scale > 0 or not case.has_signed_zeros:
        return is_close
    return is_close & ((a != 0) | (b != 0) | (np.signbit(a) == np.signbit(b)))


def exact_answer(op, opset, inputs, case):
    if case.formula:
        wide = [
            x if x is None or isinstance(x, list) else in_float64(x).astype(np.longdouble)
            for x in inputs
        ]
        return [case.formula(*wide)]
    wide = list(map(in_float64, inputs))
    return answer_of(by_evaluator, *one_node(op, opset, wide, case.outputs, **case.attributes))


def disagreements(op, opset, dtype, case):
    """A line for the first wrong element of each output."""
    inputs = case.inputs(dtype)
    node = one_node(op, opset, inputs, case.outputs, **case.attributes)
    answers = [exact_answer(op, opset, inputs, case)]
    answers += [answer_of(by_evaluator, *node), answer_of(run_peer, *node)]
    answers = [answer for answer in answers if answer is not None]
    call = f"{op}-{opset} of {dtype.__name__} {case.attributes}"
    assert answers, f"nothing can judge {call}"
    for i, got in enumerate(backend.run_model(*node)):
        wrong = np.argwhere(~np.any([agrees(got, each[i], case) for each in answers], 0))
        for place in map(tuple, wrong[:1]):
            given = [
                x[place if x.shape == got.shape else place[0]]
                for x in inputs[:2]
                if np.shape(x)[:1] == got.shape[:1] != ()
            ]
            expected = [np.asarray(each[i])[place].item() for each in answers]
            yield f"{call}: {given} gives {got[place]}, not any of {expected} ({len(wrong)} wrong)"


@pytest.mark.parametrize("op", TABLE)
def test_an_operator_gives_the_specified_answer_at_special_values(op):
    found = []
    with warnings.catch_warnings(action="ignore"):
        for (opset, dtypes), case in itertools.product(versions(op), TABLE[op]):
            for dtype in dtypes if opset in case.opsets else []:
                found += disagreements(op, opset, dtype, case)
    assert not found, "\n".join(found)


def f16(*values):
    return np.array(values, np.float16)


def f32(*values):
    return np.array(values, np.float32)


def i64(*values):
    return np.array(values, np.int64)


FLT_MAX = np.finfo(np.float32).max
I64_MAX = np.iinfo(np.int64).max
#: An operator, its opset, inputs and attributes, and the answer in exact arithmetic, rounded once.
KNOWN_ANSWERS = [
    ("Cosh", 9, [f32(89)], {}, f32(np.cosh(89.0))),
    ("Sign", 13, [f32(np.nan)], {}, f32(np.nan)),
    ("Pow", 15, [f32(-1), i64(2**24 + 1, 2**53 + 1, -I64_MAX, 2**62)], {}, f32(-1, -1, -1, 1)),
    ("Pow", 15, [f32(-1), [2**24 + 1]], {}, f32(-1)),
    ("Clip", 6, [f32(np.inf, -np.inf)], {}, f32(FLT_MAX, -FLT_MAX)),
    ("Clip", 13, [f16(np.inf, -np.inf)], {}, f16(65504, -65504)),
    ("Sum", 13, [f16(60000), f16(60000), f16(-60000)], {}, f16(60000)),
    ("Shrink", 9, [i64(2**53 + 1)], {}, i64(2**53 + 1)),
    ("ReduceL2", 13, [f32(3, 4) * 2**100], {}, f32(5) * 2**100),
    ("ReduceMean", 13, [i64(I64_MAX, I64_MAX, I64_MAX)], {}, i64(I64_MAX)),
    (
        "ReduceMean",
        13,
        [i64([4, -1], [-4, 1], [1, 1], [-3, -2])],
        {"axes": [1]},
        i64([1], [-1], [1], [-2]),
    ),
    ("Gemm", 13, [f16([2**10]), f16([2**15])], {"alpha": 2.0**-26}, f16([0.5])),
    ("Einsum", 12, [f16(2**10), f16(2**10), f16(2**-10)], {"equation": "i,i,i->i"}, f16(2**10)),
    ("Einsum", 12, [f16(2**15, 2**15), f16(2**-10)], {"equation": "i,j->j"}, f16(64)),
    ("RMSNormalization", 23, [f16(1, 7), f32(1, 1)], {"epsilon": 0.0}, f32(0.2, 1.4)),
    # The quotient is 67.49, and 67.5 in the scale's precision.
    ("QuantizeLinear", 23, [f16(20.25), f16(0.3)], {}, np.array([68], np.uint8)),
    ("QuantizeLinear", 23, [f16(20.25), f16(0.3)], {"precision": 1}, np.array([67], np.uint8)),
]


@pytest.mark.parametrize(
    "op, opset, inputs, attributes, expected", KNOWN_ANSWERS, ids=[c[0] for c in KNOWN_ANSWERS]
)
def test_no_step_overflows_or_rounds_before_the_result(op, opset, inputs, attributes, expected):
    (got,) = backend.run_model(*one_node(op, opset, inputs, **attributes))
    if got.dtype == np.float32:
        np.testing.assert_allclose(got, expected, rtol=2**-21, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)
