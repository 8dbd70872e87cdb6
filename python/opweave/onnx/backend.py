"""opweave behind ONNX's standard interface, which takes and gives NumPy arrays.

Keyword arguments are those of `opweave.compile`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import opweave as ow

_BFLOAT16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
#: The engine takes and gives these in a wider dtype.
_CARRIED: dict[int, Any] = {
    onnx.TensorProto.INT16: np.int16,
    onnx.TensorProto.UINT16: np.uint16,
    onnx.TensorProto.UINT32: np.uint32,
}


def _to_array(value: Any, device: str) -> ow.Array:
    value = np.asarray(value)
    if value.dtype == _BFLOAT16:
        array = ow.from_dlpack(value.astype(np.float32)).astype("bf16")
    elif value.dtype in _CARRIED.values():
        array = ow.from_dlpack(value.astype(np.int64 if value.itemsize == 4 else np.int32))
    else:
        array = ow.from_dlpack(value)
    return array if device == "cpu" else array.to(device)


def _to_numpy(array: ow.Array, declared: int) -> np.ndarray:
    values = array.numpy()
    if declared in _CARRIED:
        return values.astype(_CARRIED[declared])
    return values.astype(_BFLOAT16) if array.dtype == "bf16" else values


def _named(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
    if len(values) > len(names):
        error = ow.Error(f"got {len(values)} inputs, expected {len(names)}")
        error.code = "invalid_argument"
        raise error
    return dict(zip(names, values, strict=False))


class PreparedModel(base.BackendRep):  # type: ignore[misc]
    """A compiled model."""

    def __init__(self, engine: ow.Engine, device: str, model: onnx.ModelProto) -> None:
        self.engine = engine
        self._device = device
        self._types = [output.type.tensor_type.elem_type for output in model.graph.output]
        weights = set(engine.weight_names)
        self._order = sorted(engine.inputs, key=lambda name: name in weights)
        self._outputs = base.namedtupledict("Outputs", engine.output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[np.ndarray, ...]:
        """The outputs, by position and by name.

        `inputs` are by name, or in the model's order with those that have an initializer last.
        """
        named = _named(self._order, inputs)
        arrays = {name: _to_array(value, self._device) for name, value in named.items()}
        results = map(_to_numpy, self.engine.run(arrays), self._types)
        outputs: tuple[np.ndarray, ...] = self._outputs(*results)
        return outputs


class Backend(base.Backend):  # type: ignore[misc]
    """Devices are 'CPU', 'CUDA' and 'CUDA:1'."""

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Takes a ModelProto, its bytes or a path."""
        engine = ow.compile(model, device=device, **kwargs)
        if isinstance(model, bytes | bytearray | memoryview):
            model = onnx.load_from_string(bytes(model))
        elif not isinstance(model, onnx.ModelProto):
            model = onnx.load(model, format="protobuf", load_external_data=False)
        return PreparedModel(engine, device.lower(), model)

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether `prepare` takes the model. With dynamic axes, a run may still refuse it."""
        try:
            cls.prepare(model, device, **kwargs)
        except ow.Error:
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,
    ) -> tuple[np.ndarray, ...]:
        """Runs one node, in the opset `opset_version` or else the newest."""
        helper = onnx.helper
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        named = _named([name for name in node.input if name], inputs)
        declared = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.asarray(value).dtype), None
            )
            for name, value in named.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        return cls.prepare(model, device, **kwargs).run(named)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            ow.from_dlpack(np.zeros(1, np.float32)).to(device)
        except ow.Error:
            return False
        return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]
