"""Quantizes ONNX files with ONNX Runtime's tools."""

import logging

from onnxruntime import quantization as q


class _Samples(q.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def quantized(file, form, samples=(), signed=False, per_channel=True):
    """`form` is qdq, qlinear or dynamic. The weights are s8, and with `signed` so is all else."""
    target = file.with_stem(f"{file.stem}_{form}")
    logging.disable(logging.WARNING)
    try:
        if form == "dynamic":
            q.quantize_dynamic(file, target, per_channel=per_channel)
        else:
            q.quantize_static(
                file,
                target,
                _Samples(samples),
                q.QuantFormat.QDQ if form == "qdq" else q.QuantFormat.QOperator,
                per_channel=per_channel,
                activation_type=q.QuantType.QInt8 if signed else q.QuantType.QUInt8,
            )
    finally:
        logging.disable(logging.NOTSET)
    return target
