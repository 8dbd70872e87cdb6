"""Writes the files of run_model.cpp: convolutions, a transformer layer, and PyTorch's answer."""

import torch
from torch import nn


class Tokens(nn.Module):
    def forward(self, images):
        return images.flatten(2).transpose(1, 2)


torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 32, 3, stride=2, padding=1),
    nn.BatchNorm2d(32),
    nn.ReLU(),
    nn.Conv2d(32, 32, 3, padding=1),
    nn.MaxPool2d(2),
    nn.Conv2d(32, 96, 1),
    nn.SiLU(),
    nn.Conv2d(96, 96, 5, padding=2, groups=96),
    nn.Hardswish(),
    nn.Conv2d(96, 64, 1),
    nn.Conv2d(64, 64, 5, dilation=2, groups=2),
    Tokens(),
    nn.TransformerEncoderLayer(64, 4, 128, activation="gelu", batch_first=True),
).eval()
images = torch.randn(2, 3, 64, 64)
torch.onnx.export(model, (images,), "model.onnx", verbose=False)
images.numpy().tofile("input.f32")
model(images).detach().contiguous().numpy().tofile("expected.f32")
