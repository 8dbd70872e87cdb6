"""Quantizes ONNX files with ONNX Runtime's tools."""

import logging

from onnxruntime import quantization as q


class _Samples(q.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def quantized(file, form, samples=(), signed=False, prepares=True, only=None):
    """`form` is qdq, qlinear or dynamic. The weights are s8, with a scale for each channel.

    With `signed` all else is s8 too, and a tensor has one scale. The preparation, which ONNX
    Runtime advises, folds constants and batch norms.
    """
    target = file.with_stem(f"{file.stem}_{form}")
    logging.disable(logging.WARNING)
    try:
        if prepares:
            q.quant_pre_process(file, target, skip_symbolic_shape=True)
            file = target
        if form == "dynamic":
            q.quantize_dynamic(file, target, per_channel=True)
        else:
            q.quantize_static(
                file,
                target,
                _Samples(samples),
                q.QuantFormat.QDQ if form == "qdq" else q.QuantFormat.QOperator,
                op_types_to_quantize=only,
                per_channel=not signed,
                activation_type=q.QuantType.QInt8 if signed else q.QuantType.QUInt8,
            )
    finally:
        logging.disable(logging.NOTSET)
    return target
