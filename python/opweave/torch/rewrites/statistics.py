"""Corrects what PyTorch's tracing says of the statistics that a norm saves.

With half-precision data and float32 parameters, as under autocast, PyTorch's kernels save them in
float32, but its fake tensors may have the half type. An engine would round them to that, and the
gradients would lose most of their digits.

A batch norm's new running statistics are float32 in the trace, whatever the old ones are. That
would keep an engine from updating half-precision ones in place.
"""

import torch
from torch import fx

from opweave.torch.conversion import value_of
from opweave.torch.internals import aten, fake_mode_of

#: The second and third results of each are the mean and the reciprocal standard deviation.
NORMS = (
    aten._native_batch_norm_legit_functional.default,
    aten._native_batch_norm_legit.no_stats,
    aten.native_group_norm.default,
    aten.native_layer_norm.default,
)


def _set_dtypes(node: fx.Node, dtypes: dict[int, torch.dtype]) -> None:
    values = list(value_of(node))
    with fake_mode_of(values[0]):
        for i, dtype in dtypes.items():
            values[i] = values[i].to(dtype)
    node.meta["val"] = tuple(values)
    for item in node.users:
        item.meta["val"] = values[item.args[1]]


def correct_statistics(graph: fx.Graph) -> None:
    for node in graph.nodes:
        if node.target not in NORMS:
            continue
        if any(getattr(value_of(x), "dtype", None) == torch.float32 for x in node.all_input_nodes):
            _set_dtypes(node, dict.fromkeys((1, 2), torch.float32))
        if node.target is aten._native_batch_norm_legit_functional.default:
            # The running statistics are at the same positions among arguments and results.
            _set_dtypes(node, {i: value_of(node.args[i]).dtype for i in (3, 4)})
