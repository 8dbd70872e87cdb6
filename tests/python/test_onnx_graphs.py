"""The structure of ONNX models, and the standard backend interface."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import opweave as ow
from onnx_text import normal, one_node, parse
from opweave.onnx import backend
from providing import alone

X = np.array([1, -2, 3], np.float32)
ADD = "g (float[3] x) => (float[3] y) { y = Add(x, w) }"


def run(model, *inputs):
    return backend.run_model(model, inputs)[0]


def test_initializers_are_frozen_weights_that_can_be_refitted():
    engine = ow.compile(parse(ADD, w=X))
    assert engine.weights["w"].is_frozen
    engine.refit({"w": -X})
    assert_array_equal(engine.run([X])[0], [0, 0, 0])


def test_an_initializer_that_is_an_input_is_its_default():
    model = backend.prepare(
        parse("g (float[3] w, float[3] x) => (float[3] y) { y = Sub(x, w) }", w=X)
    )
    assert_array_equal(model.run([3 * X]).y, 2 * X)
    assert_array_equal(model.run({"x": X, "w": 3 * X})["y"], -2 * X)


@pytest.mark.parametrize(
    "dtype", ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT8", "UINT8", "INT32", "INT64", "BOOL"]
)
@pytest.mark.parametrize("raw", [False, True])
def test_a_tensor_is_read_from_raw_bytes_or_from_the_field_of_its_type(dtype, raw):
    code = getattr(onnx.TensorProto, dtype)
    values = np.array([0, 1, -3]).astype(onnx.helper.tensor_dtype_to_np_dtype(code))
    model = parse("g () => (y) { y = Identity(w) }")
    model.graph.initializer.append(onnx.helper.make_tensor("w", code, [3], values, raw))
    assert_array_equal(run(model), values, strict=True)


def test_shape_arithmetic_leaves_no_steps_and_follows_symbolic_dimensions():
    engine = ow.compile(
        parse("""g (float[batch, 2, n] x) => (y) {
            rows = Shape <end = 1> (x)
            rest = Constant <value_ints = [-1]> ()
            shape = Concat <axis = 0> (rows, rest)
            flat = Reshape(x, shape)
            [last] y = Relu(flat)
        }""")
    )
    assert engine.inputs == {"x": ("f32", ("batch", 2, "n"))}
    for x in (normal(1, 2, 3), normal(4, 2, 5)):
        assert_array_equal(engine.run([x])[0], x.clip(0).reshape(len(x), -1))
        assert [(step.name, step.operation) for step in engine.explain([x]).steps] == [
            ("last", "relu")
        ]


def test_bounds_that_are_inputs_need_no_new_program():
    engine = ow.compile(parse("g (float[3] x, float top) => (y) { y = Clip(x, , top) }"))
    for top in (0, 2):
        assert_array_equal(engine.run([X, top])[0], X.clip(max=top))
    assert engine.usage.programs == 1


def test_nodes_may_be_out_of_order_also_through_a_subgraph():
    model = parse("""g (bool c, float[3] x) => (y) {
        y = If(c) <then_branch = a () => (r) { r = Neg(twice) }, else_branch = b () => (x) {}>
        twice = Add(same, same)
        same = Identity(x)
    }""")
    prepared = backend.prepare(model)
    for condition, expected in ((True, -2 * X), (False, X), (True, -2 * X)):
        assert_array_equal(prepared.run([condition, X]).y, expected)


LOOP = """g (int64 trips, float[3] x, float limit) => (y, history) {
    go = Constant <value = bool {1}> ()
    y, history = Loop(trips, go, x) <body = body (i, c, v) => (more, next, v) {
        next = Add(v, x)
        top = ReduceMax <keepdims = 0> (next)
        more = Less(top, limit)
    }>
}"""


@pytest.mark.parametrize(("trips", "limit", "made"), [(4, 100, 4), (100, 8, 2)])
def test_a_loop_ends_by_its_count_or_its_condition(trips, limit, made):
    y, history = backend.run_model(parse(LOOP), [trips, X, np.float32(limit)])
    assert_array_equal(y, (made + 1) * X)
    assert_array_equal(history, np.arange(1, made + 1)[:, None] * X)


def test_a_loop_without_end_is_refused():
    model = parse("g (float[3] x) => (y) { y = Loop(, , x) <body = b (i, c, v) => (c, v) {}> }")
    with pytest.raises(ow.Error, match="never ends"):
        run(model, X)


def function(signature, body, opset=17):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]> {signature} {{ {body} }}'


def test_functions_take_attributes_with_defaults_and_have_their_own_opset():
    model = parse(
        "g (float[3] x) => (y) { a = local.Outer <s = 2.0> (x) y = local.Leak(a) }"
        + function("Outer <s> (p) => (q)", "q = local.Leak <slope: float = @s> (p)")
        + function(
            "Leak <slope: float = 0.25> (p) => (q)", "q = LeakyRelu <alpha: float = @slope> (p)"
        )
    )
    assert_array_equal(run(model, X), [1, -1, 3])
    old = parse(
        "g (float[2, 2, 2] x) => (y) { y = local.F(x) }"
        + function("F (p) => (q)", "q = Softmax(p)", 11)
    )
    assert_array_equal(run(old, np.zeros((2, 2, 2), np.float32)), 0.25)


def test_functions_that_recurse_or_multiply_without_measure_are_refused():
    main = "g (float[3] x) => (y) { y = local.F0(x) }"
    with pytest.raises(ow.Error, match="recursion"):
        run(parse(main + function("F0 (p) => (q)", "q = local.F0(p)")), X)
    doubling = [
        function(f"F{i} (p) => (q)", f"r = local.F{i + 1}(p) q = local.F{i + 1}(r)")
        for i in range(28)
    ]
    with pytest.raises(ow.Error, match="more than 200000 nodes"):
        run(parse(main + "".join(doubling) + function("F28 (p) => (q)", "q = Identity(p)")), X)


def test_one_error_lists_all_that_is_missing():
    model = parse(
        """g (bool c, float[n] x, uint64[3] unused) => (y) {
            a = Det(x)
            b = com.example.Thing(a)
            y = If(c) <
                then_branch = t () => (r) { r = StringSplit(b) }, else_branch = e () => (b) {}
            >
        }"""
        + function("F (p) => (q)", "q = ImageDecoder(p)")
    )
    with pytest.raises(ow.Error) as error:
        ow.compile(model)
    assert error.value.code == "unsupported"
    assert str(error.value) == (
        "cannot load the model: these operators are not supported: "
        "Det, ImageDecoder, StringSplit, com.example.Thing; the data type uint64 is not supported"
    )
    assert not backend.is_compatible(model)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Add", [X], {}, "input 1 is missing"),
        ("Softmax", [X], {"axis": 1}, "the axis is 1, expected -1 to 0"),
        ("Softmax", [X], {"axis": 0.5}, "the attribute axis is of the wrong type"),
        ("Concat", [X, X], {}, "the attribute axis is missing"),
        ("Split", [X, [2]], {}, r"split is \[2\], expected sizes that add up to 3"),
        (
            "MaxPool",
            [normal(1, 1, 4)],
            {"kernel_shape": [2], "strides": [0]},
            "strides has the value 0",
        ),
        ("Einsum", [X], {"equation": "ij->i"}, "the term 'ij' does not fit"),
    ],
)
def test_an_error_names_its_node(op, inputs, attributes, message):
    with pytest.raises(ow.Error, match=rf"node 'y0' \({op}\): {message}"):
        backend.run_model(*one_node(op, 17, inputs, **attributes))


def test_the_backend_runs_a_node_in_a_given_opset():
    node = onnx.helper.make_node("Softmax", ["x"], ["y"])
    zeros = np.zeros((2, 2, 2), np.float32)
    assert_array_equal(backend.run_node(node, [zeros]).y, 0.5)
    assert_array_equal(backend.run_node(node, [zeros], opset_version=11).y, 0.25)
    with pytest.raises(ow.Error, match="got 2 inputs, expected 1"):
        backend.run_node(node, [zeros, zeros])


def test_the_backend_says_which_devices_it_has():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA:99")


@pytest.mark.parametrize(
    "imports",
    [
        "import opweave; assert 'onnx' not in sys.modules; import onnx, torch",
        "import torch, onnx, opweave",
    ],
)
def test_it_shares_a_process_with_onnx_and_torch_in_either_order(imports, tmp_path):
    onnx.save(parse(ADD, w=X), path := tmp_path / "add.onnx")
    script = f"""import sys; {imports}
onnx.checker.check_model(onnx.load(sys.argv[1]))
print(opweave.compile(sys.argv[1]).run([torch.ones(3)])[0].numpy())"""
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "[ 2. -1.  4.]\n", "")


def test_max_roi_pool_agrees_with_onnxruntime():
    boxes = np.float32(
        [[0, 0, 0, 15, 11], [1, 3, 2, 9.4, 8.6], [1, 20, 20, 30, 30], [0, 5, 5, 5, 5]]
    )
    model, feed = one_node(
        "MaxRoiPool", 17, [normal(2, 3, 6, 8), boxes], pooled_shape=[2, 3], spatial_scale=0.5
    )
    np.testing.assert_array_equal(ow.compile(model).run(feed)[0], alone(model).run(None, feed)[0])


PHASE = """g (float[1, 64, 1] signal) => (phase)
        <int64 step = {8}, int64 length = {16}, int64 re = {0}, int64 im = {1},
         float zero = {0}, float pi = {3.1415927}> {
    pairs = SOURCE
    x = Gather<axis = -1>(pairs, re)
    y = Gather<axis = -1>(pairs, im)
    slope = Div(y, x)
    angle = Atan(slope)
    above = Greater(y, zero)
    more = Add(angle, pi)
    less = Sub(angle, pi)
    turned = Where(above, more, less)
    left = Less(x, zero)
    phase = Where(left, turned, angle)
}"""


def test_the_phase_of_a_spectrum_is_finite_where_the_fft_gives_exact_zeros():
    signal = np.concatenate([np.full(32, -1, np.float32), normal(32)]).reshape(1, 64, 1)
    phase = run(parse(PHASE.replace("SOURCE", 'STFT(signal, step, "", length)')), signal)[0]
    frames = np.lib.stride_tricks.sliding_window_view(signal.ravel().astype(float), 16)[::8]
    spectrum = np.fft.rfft(frames)
    assert phase[0, 0] == np.float32(np.pi)
    np.testing.assert_allclose(abs(spectrum) * np.exp(1j * phase), spectrum, atol=1e-4)

    other = parse(PHASE.replace("SOURCE", "Concat<axis = -1>(signal, signal)"))
    assert np.isnan(run(other, 0 * signal)).all()
