"""Rewrites of PyTorch's graphs, which come before any is cut into regions.

`layers` and `patterns` work on Dynamo's graph, so autograd differentiates what they write. The
others work on ATen's calls, in training while the forward and the backward graph are still one.
"""
