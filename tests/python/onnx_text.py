"""Small ONNX models for tests."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def parse(text, opset=17, **weights):
    """A graph, and any functions of the domain `local`, in ONNX's own syntax."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def one_node(op, opset, inputs, outputs=1, **attributes):
    """A model and its feed. An input of None is left out, and a list is an initializer."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    named = {name: value for name, value in zip(names, inputs, strict=True) if name}
    feed = {name: value for name, value in named.items() if not isinstance(value, list)}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(_narrowed(v), k) for k, v in named.items() if k not in feed],
    )
    imports = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), feed


def _narrowed(values):
    array = np.array(values)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)
