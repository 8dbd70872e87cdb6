"""Each elementwise, reducing and normalizing operator of ONNX, at the values where formulas fail.

An operator runs in each of its versions and dtypes, on NaN, infinities, signed zeros, extremes,
exact powers and large integers, and with its attributes left at their defaults. The expected value
is that of ONNX's evaluator in float64, rounded once. Any other value passes only where the
evaluator in the operator's own dtype and ONNX Runtime both give it, as when a sum overflows.
"""

import contextlib
import itertools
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
            return [np.arange(-3, 11, dtype=dtype)[:, None], np.arange(10, dtype=exponent_dtype or dtype)]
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
    #: Where the evaluator departs from the specification, ONNX Runtime alone decides.
    runtime_decides: bool = False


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


def norm(count, axis, special_inputs, **attributes):
    return [
        Case(with_parameters(inputs, count, axis), attributes, scale=4)
        for inputs in (image, special_inputs)
    ]


UNARY = """Abs Acosh Asinh Atanh BitwiseNot Ceil Cos Cosh Erf Exp Expm1 Floor IsNaN Log Log1p Neg Not
    Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh Mish HardSwish"""
BINARY = """Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual
    Mul Or PRelu Sub Xor"""

TABLE = {
    **{op: [Case(each)] for op in UNARY.split()},
    **{op: [Case(pairs)] for op in BINARY.split()},
    **{op: [Case(each), Case(pairs), Case(triples)] for op in ("Max", "Mean", "Min", "Sum")},
    **{
        op: [Case(each), Case(each, {"alpha": 0.75})]
        for op in ("Celu", "Elu", "LeakyRelu", "Selu", "Swish", "ThresholdedRelu")
    },
    "Cast": [Case(each, {"to": to}) for to in (1, 9, 10, 11, 16)],
    "CastLike": [Case(lambda dtype: [special(dtype), np.zeros(1, np.float32)])],
    "Clip": [
        Case(each, {}, range(11)),
        Case(each, {"min": 0.0}, range(11)),
        Case(each, {"min": 2.0, "max": 1.0}, range(11)),
        # The evaluator takes a missing bound as infinite, and the specification as finite.
        Case(each, {}, since(11), runtime_decides=True),
        Case(with_constants(each, 0), {}, since(11), runtime_decides=True),
        Case(with_constants(each, None, 3), {}, since(11), runtime_decides=True),
        Case(with_constants(each, 2, 1), {}, since(11)),
    ],
    "Div": [Case(divisions)],
    "Dropout": [Case(each, {}, since(7))],
    "GeGLU": [Case(pairs)],
    "Gelu": [Case(each), Case(each, {"approximate": "tanh"})],
    "HardSigmoid": [Case(each, scale=1), Case(each, {"alpha": 1 / 6}, scale=1)],
    "IsInf": [Case(each), Case(each, {"detect_negative": 0}), Case(each, {"detect_positive": 0})],
    "Mod": [Case(divisions, {}, since(28)), Case(divisions, {"fmod": 1})],
    "Pow": [
        Case(powers()),
        *(Case(powers(e), {}, since(12)) for e in (np.int32, np.int64, np.float32, np.float64)),
    ],
    "Shrink": [Case(each), Case(each, {"bias": 1.0, "lambd": 1.5})],
    "SwiGLU": [Case(pairs), Case(pairs, {"alpha": 0.75})],
    "Where": [Case(lambda dtype: [np.eye(len(special(dtype)), dtype=bool), *pairs(dtype)])],
    # Reductions.
    "ArgMax": [*along_axis(), Case(rows, {"axis": 1, "select_last_index": 1}, since(12))],
    "ArgMin": [*along_axis(), Case(rows, {"axis": 1, "select_last_index": 1}, since(12))],
    "CumSum": [Case(lambda dtype: [*rows(dtype), np.array(1)])],
    "GlobalAveragePool": [Case(planes)],
    "GlobalLpPool": [Case(planes), Case(image, {"p": 3})],
    "GlobalMaxPool": [Case(planes)],
    "Hardmax": along_axis(),
    "LogSoftmax": along_axis(),
    "ReduceL1": reduction(small(rows)),
    "ReduceL2": reduction(small(rows)),
    "ReduceLogSum": reduction(positive(small(rows))),
    "ReduceLogSumExp": reduction(small(rows), scale=1),
    "ReduceMax": reduction(),
    "ReduceMean": reduction(small(rows), scale=0),
    "ReduceMin": reduction(),
    "ReduceProd": reduction(small(rows), lambda dtype: [ordinary(dtype, 2, 3)]),
    "ReduceSum": reduction(small(rows), axes_input_since=13),
    "ReduceSumSquare": reduction(small(rows)),
    "Softmax": along_axis(),
    "TopK": [
        Case(rows, {"k": 2}, range(10), outputs=2),
        Case(with_constants(rows, [2]), {}, since(10), outputs=2),
        Case(with_constants(rows, [2]), {"largest": 0}, since(11), outputs=2),
    ],
    # Normalizations.
    "BatchNormalization": [
        Case(with_parameters(inputs, 4, 1), {}, since(7), scale=4) for inputs in (image, rows, each)
    ],
    "GroupNormalization": [
        Case(with_parameters(inputs, 2, 1), {"num_groups": 1}, since(21), scale=4)
        for inputs in (image, planes)
    ],
    "InstanceNormalization": norm(2, 1, planes),
    "LayerNormalization": norm(2, -1, rows),
    "LpNormalization": [Case(image), Case(rows), Case(rows, {"p": 1})],
    "LRN": [
        Case(image, {"size": 3}),
        Case(lambda dtype: [rows(dtype)[0].reshape(-1, 2, 1, 1)], {"size": 3}),
    ],
    "MeanVarianceNormalization": [Case(image, scale=4), Case(planes, {"axes": [3]}, scale=4)],
    "RMSNormalization": norm(1, -1, rows),
}

#: These move or make elements, multiply matrices, slide windows, quantize or control the flow.
OF_OTHER_KINDS = """Attention AveragePool CenterCropPad Compress Concat Constant ConstantOfShape
    Conv ConvInteger ConvTranspose DepthToSpace DequantizeLinear DynamicQuantizeLinear Einsum Expand
    EyeLike Flatten GRU Gather GatherElements GatherND Gemm Identity If LSTM Loop LpPool MatMul
    MatMulInteger MaxPool NegativeLogLikelihoodLoss NonZero OneHot Pad QLinearConv QLinearMatMul
    QuantizeLinear RNN Range Reshape Resize ReverseSequence RotaryEmbedding Scan Scatter
    ScatterElements ScatterND Shape Size Slice SoftmaxCrossEntropyLoss SpaceToDepth Split Squeeze
    TensorScatter Tile Transpose Trilu Unsqueeze Upsample"""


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


def agrees(got, expected, scale):
    """For each element. A zero must have the expected sign, unless it is that of cancelled terms."""
    expected = np.asarray(expected).astype(got.dtype)
    assert got.shape == expected.shape
    if not is_float(got.dtype):
        return got == expected
    info = ml_dtypes.finfo(got.dtype)
    units = 1 if got.itemsize == 2 else 8
    a, b = got.astype(float), expected.astype(float)
    bound = units * float(info.eps)
    is_close = np.isclose(a, b, bound, bound * scale + float(info.smallest_normal) / 2, True)
    return is_close & ((a != 0) | (b != 0) | (np.signbit(a) == np.signbit(b)) | (scale > 0))


def disagreements(op, opset, dtype, case):
    inputs = case.inputs(dtype)
    node = one_node(op, opset, inputs, case.outputs, **case.attributes)
    wide = one_node(op, opset, list(map(in_float64, inputs)), case.outputs, **case.attributes)
    exact = answer_of(by_evaluator, *wide)
    peers = [answer_of(by_evaluator, *node), answer_of(run_peer, *node)]
    if case.runtime_decides:
        exact = peers[0] = None
    peers = [answer for answer in peers if answer is not None]
    if exact is None and not peers:
        print("NOPEER", op, opset, dtype.__name__)
        return
    for i, got in enumerate(backend.run_model(*node)):
        is_right = np.all([agrees(got, peer[i], case.scale) for peer in peers] or [False], 0)
        if exact is not None:
            is_right = is_right | agrees(got, exact[i], case.scale)
        wrong = np.argwhere(~is_right)
        for place in map(tuple, wrong[:: len(wrong) // 3 + 1]):
            xs = [np.broadcast_to(x, got.shape)[place] for x in node[1].values()] if op in ("Pow",) or inputs[0].shape == got.shape and all(x.shape == got.shape for x in node[1].values()) and got.shape[-1]!=2 else inputs[0][place[0]].ravel()[:2]
            yield f"{op}-{opset} {dtype.__name__} {case.attributes} n={len(wrong)} at {[x.item() for x in xs]}: {got[place]} exact {exact and exact[i][place]} peers {[p[i][place].item() for p in peers]}"


@pytest.mark.parametrize("op", TABLE)
def test_an_operator_gives_the_specified_answer_at_special_values(op):
    found = []
    with warnings.catch_warnings(action="ignore"):
        for (opset, dtypes), case in itertools.product(versions(op), TABLE[op]):
            for dtype in dtypes if opset in case.opsets else []:
                try:
                    found += disagreements(op, opset, dtype, case)
                except Exception as e:
                    found.append(f"{op}-{opset} {dtype.__name__} ERR {e!r}"[:200])
    seen = {re.sub(r"-\d+ ", " ", f, count=1): f for f in found}
    print("\n".join(["", *seen.values()]))
    assert not found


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
    ("ReduceMean", 13, [i64([4, -1], [-4, 1], [1, 1], [-3, -2])], {"axes": [1]}, i64([1], [-1], [1], [-2])),
    ("Gemm", 13, [f16([2**10]), f16([2**15])], {"alpha": 2.0**-26}, f16([0.5])),
    ("Einsum", 12, [f16(2**10), f16(2**10), f16(2**-10)], {"equation": "i,i,i->i"}, f16(2**10)),
    ("Einsum", 12, [f16(2**15, 2**15), f16(2**-10)], {"equation": "i,j->j"}, f16(64)),
    ("RMSNormalization", 23, [f16(1, 7), f32(1, 1)], {"epsilon": 0.0}, f32(0.2, 1.4)),
    # The quotient is 100.53, and 100.5 in the scale's precision.
    ("QuantizeLinear", 23, [f16(10.05), f16(0.1)], {}, np.array([100], np.uint8)),
    ("QuantizeLinear", 23, [f16(10.05), f16(0.1)], {"precision": 1}, np.array([101], np.uint8)),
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
