"""From Dynamo's graph to forward and backward graphs, and from those to engines."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx

from opweave.torch import reports
from opweave.torch.assembly import Assembly
from opweave.torch.conversion import value_of
from opweave.torch.decompositions import Tracer, share_one_seed
from opweave.torch.errors import fail
from opweave.torch.frozen import Role, role_of_state
from opweave.torch.internals import (
    aten,
    boxed,
    compile_with_autograd,
    describe_constants,
    is_buffer,
    split_joint_graph,
)
from opweave.torch.options import Options, parse
from opweave.torch.partition import COPY_INTO, Partition
from opweave.torch.region import Region
from opweave.torch.rewrites.casts import keep_in_half, merge_casts
from opweave.torch.rewrites.fused_calls import FusedCalls
from opweave.torch.rewrites.layers import decompose_layers
from opweave.torch.rewrites.patterns import fuse_patterns, group_heads
from opweave.torch.rewrites.rotary import fuse_rotary_gradients
from opweave.torch.rewrites.statistics import correct_statistics
from opweave.torch.sizes import Sizes, examples_for, symbols_in
from opweave.torch.support import Support


def _tidy(graph: fx.Graph) -> None:
    """Removes the calls that have no meaning below autograd, and normalizes the rest."""
    for node in list(graph.nodes):
        if node.target is aten._assert_tensor_metadata.default:
            graph.erase_node(node)
        elif node.target is aten.true_divide.Tensor:
            # PyTorch writes it for a quotient of Python floats, after its decompositions have run.
            node.target = aten.div.Tensor
        elif node.target is aten.native_batch_norm_backward.default and node.args[7]:
            # In training it does not read the running statistics. Saving them would copy each.
            node.args = (*node.args[:3], None, None, *node.args[5:])
        elif node.target is COPY_INTO:
            node.replace_all_uses_with(node.args[0])
        elif node.target in (aten.detach.default, aten.alias.default):
            node.replace_all_uses_with(node.args[0], lambda user: user.op != "output")
            if not node.users:
                graph.erase_node(node)


def _buffers_among(module: fx.GraphModule, inputs: Sequence[Any]) -> set[int]:
    """The identities of the inputs that Dynamo found among some module's buffers."""
    pairs = zip(inputs, module.graph.find_nodes(op="placeholder"), strict=True)
    return {id(x) for x, node in pairs if is_buffer(node)}


class _Compiler:
    """Compiles the graphs that AOTAutograd derives from one of Dynamo's."""

    def __init__(self, options: Options, buffers: Collection[int]) -> None:
        self._options, self._buffers = options, buffers
        self._support = Support(options)
        self._visible_outputs = 0
        self.denied = self._support.denied
        self.tracer = Tracer(self._takes, self.denied, options.strict)

    def _takes(self, target: Any, arguments: Sequence[Any], results: Any) -> bool:
        sizes = examples_for([arguments, results])
        return self._support.reasons([(target, arguments, results)], sizes) == [None]

    def _prepare(self, module: fx.GraphModule) -> None:
        """Rewrites an inference graph, or a forward and a backward graph while they are one."""
        graph = module.graph
        describe_constants(module)
        _tidy(graph)
        merge_casts(graph)
        # These write calls that are right only in an engine, which a small region would lose.
        if self._options.min_region_size == 1:
            FusedCalls(graph, self._takes, self.tracer.draws).replace(self.denied)
            keep_in_half(graph, self._takes)
            fuse_rotary_gradients(graph, self._takes)
        share_one_seed(graph)
        correct_statistics(graph)

    def split(
        self, joint: fx.GraphModule, inputs: Any, *, num_fwd_outputs: int, **more: Any
    ) -> Any:
        self._visible_outputs = num_fwd_outputs
        self._prepare(joint)
        return split_joint_graph(joint, inputs, num_fwd_outputs=num_fwd_outputs, **more)

    def inference(self, module: fx.GraphModule, _: object) -> Any:
        self._prepare(module)
        return self._compile("inference", module, ())

    def forward(self, module: fx.GraphModule, _: object) -> Any:
        if self._options.freeze:
            warnings.warn(
                "opweave: freeze has no effect where gradients are recorded; use torch.no_grad()",
                stacklevel=1,
            )
        (outputs,) = module.graph.find_nodes(op="output")[0].args
        saved = set(outputs[self._visible_outputs :]) - set(outputs[: self._visible_outputs])
        return self._compile("forward", module, {x for x in saved if x.op != "placeholder"})

    def backward(self, module: fx.GraphModule, _: object) -> Any:
        inputs = module.graph.find_nodes(op="placeholder")
        images = [
            x for x in inputs if isinstance(value_of(x), torch.Tensor) and value_of(x).ndim > 1
        ]
        saved = {x for x in images if not x.name.startswith(("primals", "tangents"))}
        return self._compile("backward", module, saved)

    def _compile(self, kind: str, module: fx.GraphModule, saved: Collection[fx.Node]) -> Any:
        options = self._options
        sizes = Sizes(module.graph)
        partition = Partition(module.graph, sizes, self._support, options.min_region_size)
        regions = [stage.calls for stage in partition.stages if stage.device]
        regions += [[node] for node in partition.alone]
        report = reports.GraphReport(
            kind,
            tuple(tuple(str(node.target) for node in region) for region in regions),
            tuple(reports.fallback_of(*each) for each in partition.fallbacks.items()),
        )
        reports.GRAPHS.append(report)
        if options.strict and report.fallbacks:
            fail("strict", f"the strict option forbids falling back to PyTorch\n{report}")

        written = {node.args[0] for node in module.graph.nodes if node.target is COPY_INTO}
        freezes = options.freeze and kind == "inference"

        def role_of(node: fx.Node, tensor: torch.Tensor) -> Role:
            if not freezes or node.op != "placeholder" or node in written:
                return "input"
            is_state = id(tensor) in self._buffers or isinstance(tensor, torch.nn.Parameter)
            is_static = not symbols_in(value_of(node))
            return role_of_state(tensor) if is_state and is_static else "input"

        make_region = partial(Region, options=options, role_of=role_of)
        return boxed(Assembly(module, partition, sizes, saved, make_region).build())


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="opweave")` calls for each of the model's graphs."""
    compiler = _Compiler(parse(mode, options), _buffers_among(module, example_inputs))
    # The nested graph modules are the bodies of checkpoints, conditions and loops.
    for each in list(module.modules()):
        if isinstance(each, fx.GraphModule):
            decompose_layers(each)
            fuse_patterns(each)
            if aten.scaled_dot_product_attention not in compiler.denied:
                group_heads(each)
    with compiler.tracer.tracing():
        return compile_with_autograd(
            module,
            example_inputs,
            decompositions=compiler.tracer.decompositions(),
            inference=compiler.inference,
            split=compiler.split,
            forward=compiler.forward,
            backward=compiler.backward,
        )
