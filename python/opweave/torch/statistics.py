"""Corrects what PyTorch's tracing says of the statistics that a norm saves.

With half-precision data and float32 parameters, as under autocast, PyTorch's kernels save them in
float32, but its fake tensors may have the half type. An engine would round them to that, and the
gradients would lose most of their digits.
"""

import torch
from torch import fx

from opweave.torch.conversion import value_of

aten = torch.ops.aten

#: The second and third results of each are the mean and the reciprocal standard deviation.
NORMS = (
    aten._native_batch_norm_legit_functional.default,
    aten._native_batch_norm_legit.no_stats,
    aten.native_group_norm.default,
    aten.native_layer_norm.default,
)


def widen_statistics(graph: fx.Graph) -> None:
    for node in graph.nodes:
        if node.target not in NORMS:
            continue
        if all(getattr(value_of(x), "dtype", None) != torch.float32 for x in node.all_input_nodes):
            continue
        result, mean, rstd, *rest = value_of(node)
        with result.fake_mode:
            node.meta["val"] = (result, mean.float(), rstd.float(), *rest)
        for item in node.users:
            item.meta["val"] = value_of(node)[item.args[1]]
