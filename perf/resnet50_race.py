"""ResNet-50 at batch 1 on two threads: opweave, operator by operator, against ONNX Runtime.

Both get the same seeded weights with batch norm folded in, and the same NCHW image.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from race import Run, race

THREADS = 2
Floats = NDArray[np.float32]


@dataclass
class Conv:
    source: str
    name: str
    weights: Floats
    bias: Floats
    stride: int
    relu: bool = True
    shortcut: str | None = None

    @property
    def padding(self) -> int:
        return int(self.weights.shape[-1] // 2)


class Model:
    """The stem, then max pooling ("pooled"), the blocks, average pooling and the classifier."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self.image = self._normal(1, 3, 224, 224)
        self.stem = self._conv("image", "stem", 3, 64, 7, 2)
        self.blocks = list(self._blocks())
        self.classifier = 0.02 * self._normal(1000, 2048)

    def _normal(self, *shape: int) -> Floats:
        return self._random.standard_normal(shape, np.float32)

    def _conv(self, source: str, name: str, c_in: int, c_out: int, size: int, stride: int) -> Conv:
        weights = self._normal(c_out, c_in, size, size) / np.float32(size * c_in**0.5)
        return Conv(source, name, weights, 0.1 * self._normal(c_out), stride)

    def _blocks(self) -> Iterator[Conv]:
        x, channels = "pooled", 64
        for width, depth in ((64, 3), (128, 4), (256, 6), (512, 3)):
            for index in range(depth):
                name, shortcut = f"block{width}.{index}", x
                stride = 2 if index == 0 and width > 64 else 1
                if index == 0:
                    projection = self._conv(x, f"{name}.shortcut", channels, 4 * width, 1, stride)
                    projection.relu, shortcut = False, projection.name
                    yield projection
                yield self._conv(x, f"{name}.reduce", channels, width, 1, 1)
                yield self._conv(f"{name}.reduce", f"{name}.mix", width, width, 3, stride)
                expand = self._conv(f"{name}.mix", name, width, 4 * width, 1, 1)
                expand.shortcut = shortcut
                yield expand
                x, channels = name, 4 * width


def with_opweave() -> Run:
    import opweave as ow

    model = Model()
    frozen = {
        c.name: (ow.freeze(c.weights), ow.freeze(c.bias)) for c in [model.stem, *model.blocks]
    }
    classifier = ow.freeze(model.classifier)
    context = ow.Context(threads=THREADS)

    def conv(c: Conv, live: dict[str, ow.Array]) -> ow.Array:
        steps: list[str | tuple[str, ow.Array]] = [("add", live[c.shortcut])] if c.shortcut else []
        steps += ["relu"] * c.relu
        return ow.conv(live[c.source], *frozen[c.name], c.stride, c.padding, epilogue=steps)

    def run() -> Floats:
        with context:
            x = conv(model.stem, {"image": ow.from_dlpack(model.image)})
            live = {"pooled": ow.max_pool(x, kernel=3, stride=2, padding=1)}
            for c in model.blocks:
                x = live[c.name] = conv(c, live)
                if c.shortcut:
                    live = {c.name: x}
            return ow.linear(ow.global_avg_pool(x).reshape(1, -1), classifier).numpy()

    return run


def with_onnxruntime() -> Run:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    model = Model()
    nodes, constants = [], [numpy_helper.from_array(model.classifier, "classifier")]

    def add(op: str, inputs: list[str], output: str, **attributes: object) -> str:
        nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def conv(c: Conv) -> None:
        names = [f"{c.name}.weights", f"{c.name}.bias"]
        constants.extend(map(numpy_helper.from_array, (c.weights, c.bias), names))
        y = f"{c.name}.conv" if c.relu else c.name
        add("Conv", [c.source, *names], y, strides=[c.stride] * 2, pads=[c.padding] * 4)
        if c.shortcut:
            y = add("Add", [y, c.shortcut], f"{c.name}.sum")
        if c.relu:
            add("Relu", [y], c.name)

    conv(model.stem)
    add("MaxPool", ["stem"], "pooled", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for c in model.blocks:
        conv(c)
    features = add("Flatten", [add("GlobalAveragePool", [model.blocks[-1].name], "mean")], "flat")
    add("Gemm", [features, "classifier"], "logits", transB=1)
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, model.image.shape)
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 1000])
    graph = helper.make_graph(nodes, "resnet50", [image], [logits], constants)
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return lambda: session.run(None, {"image": model.image})[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    race({"opweave": with_opweave, "ONNX Runtime": with_onnxruntime}, parser.parse_args().rounds)
