"""What opweave lacks stays in PyTorch, and the report tells of it."""

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from compiling import assert_same, assert_trains_alike, compiled, fallen_back, operators_in, ran
from opweave.torch import operators, report
from opweave.torch.options import parse
from opweave.torch.partition import Partition
from opweave.torch.sizes import Sizes
from opweave.torch.support import Support
from opweave.torch.trials import DeviceTrials

pytestmark = pytest.mark.usefixtures("fresh_compiler")


def lenient(function, **options):
    return compiled(function, strict=False, **options)


def region_counts():
    return [len(graph.regions) for graph in report().graphs]


@torch.library.custom_op("tests::by_rows", mutates_args=())
def by_rows(x: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Stands for a kernel that trusts its operands' strides."""
    assert x.is_contiguous() and other.is_contiguous()
    return x * other


by_rows.register_fake(lambda x, other: torch.empty_like(x))
by_rows.register_autograd(
    lambda ctx, grad: tuple(by_rows(grad.contiguous(), x) for x in ctx.saved_tensors[::-1]),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


def test_a_fallback_on_one_branch_makes_no_cycle():
    def function(x):
        y = x.exp()
        return y + y.lgamma() * y.tanh()

    assert_trains_alike(function, lenient(function), torch.randn(4, 5))
    assert region_counts()[0] == 2
    assert fallen_back() == ["aten.lgamma.default", "aten.digamma.default"]


def test_parallel_fallbacks_share_their_regions():
    def function(x):
        return sum((x * i).lgamma().tanh() for i in range(1, 6))

    x = torch.rand(4, 5) + 1
    assert_same(ran(lenient(function), x), function(x))
    assert region_counts() == [2]


@pytest.mark.parametrize("dynamic", [False, True])
def test_fallbacks_get_pytorchs_strides_in_both_directions(dynamic):
    def function(x, w):
        y = F.conv2d(x, w, padding=1).relu()
        z = F.conv2d(by_rows(y, F.conv2d(y, w, padding=1)), w)
        return F.conv2d(z, w).view(x.shape[0], -1).logcumsumexp(0)

    inputs = torch.randn(2, 16, 7, 7) / 4, torch.randn(16, 16, 3, 3) / 16
    assert_trains_alike(function, lenient(function, dynamic=dynamic), *inputs)
    assert fallen_back().count("tests.by_rows.default") == 3


def test_a_saved_tensor_that_only_a_backward_fallback_reads_has_pytorchs_strides():
    def function(x, w):
        return F.conv2d(F.gelu(F.conv2d(x, w)), w)

    inputs = torch.randn(2, 16, 7, 7), torch.randn(16, 16, 3, 3) / 16
    assert_trains_alike(function, lenient(function, deny=["gelu_backward"]), *inputs)
    assert fallen_back() == ["aten.gelu_backward.default"]


def test_pytorchs_random_calls_keep_their_order():
    def function(x):
        late = torch.rand_like(x.exp().lgamma().exp())
        return late - torch.randn(4, 5) * torch.rand(5)

    x, results = torch.randn(4, 5), []
    for each in (lambda x: ran(lenient(function), x), function):
        torch.manual_seed(3)
        results.append((each(x), torch.rand(1)))
    assert_same(*results)


def capturing(is_on):
    """In the older versions of PyTorch, `fullgraph=True` does not imply these settings."""
    return torch._dynamo.config.patch(
        capture_dynamic_output_shape_ops=is_on, capture_scalar_outputs=is_on
    )


DEPENDENT = {
    "mask": lambda x: (x * 2)[x > 0].tanh().mean() + x,
    "nonzero": lambda x: (x.relu().nonzero() * 2, x + 1),
    "item": lambda x: x * (x > 0).sum().item() + 1,
    "float_item": lambda x: x * x.detach().max().item() + 1,
}


@pytest.mark.parametrize("captured", [False, True])
@pytest.mark.parametrize("name", DEPENDENT)
def test_sizes_and_numbers_may_depend_on_data(name, captured):
    fast = lenient(DEPENDENT[name], fullgraph=captured)
    with capturing(captured):
        for _ in range(3):
            assert_trains_alike(DEPENDENT[name], fast, torch.randn(4, 5))


MASKED = {
    "nonzero": lambda x: (x.relu().nonzero() * 2, x + 1),
    "index": lambda x: (x * 2)[x > 0].tanh().sum() + x,
    "rows": lambda x: x[x[:, 0] > 0].softmax(1) @ x.T,
    "count": lambda x: x.new_ones(x.masked_select(x > 0).shape).sum() * x,
    "assignment": lambda x: torch.index_put(x * 2, [x > 0], x[x > 0].exp()),
}


@pytest.mark.parametrize("name", MASKED)
def test_masks_pick_any_number_of_elements_under_strict(name):
    fast, one = compiled(MASKED[name]), -torch.ones(4, 5)
    one[2, 0] = 1
    with capturing(True):
        for x in (torch.randn(4, 5), -torch.rand(4, 5), one, torch.rand(4, 5)):
            assert_trains_alike(MASKED[name], fast, x)


def test_cond_runs_between_regions():
    def function(x):
        y = x * 2
        return torch.cond(y.sum() > 0, lambda y: F.rms_norm(y, [5]), lambda y: y.cos(), (y,)) + 1

    def eager(x):
        return (F.rms_norm(x * 2, [5]) if x.sum() > 0 else (x * 2).cos()) + 1

    fast = lenient(function)
    for sign in (1, -1):
        x = sign * torch.rand(4, 5)
        assert_same(ran(fast, x), eager(x))
        assert_trains_alike(eager, fast, x)
    assert set(fallen_back()) == {"cond"}


def test_each_side_of_a_graph_break_is_compiled():
    def function(x):
        y = x.tanh()
        return y * 2 if y.sum() > 0 else y - 1

    fast = compiled(function, fullgraph=False)
    for sign in (1, -1):
        assert_trains_alike(function, fast, sign * torch.rand(4))
    assert [graph.kind for graph in report().graphs].count("forward") == 3


@pytest.mark.parametrize("strict", [False, True])
def test_a_float64_call_without_a_fast_kernel_stays_in_pytorch_unless_strict(strict):
    def function(x):
        return F.mse_loss(F.layer_norm(x @ x, [4]).softmax(0), x.detach())

    assert_trains_alike(function, compiled(function, strict=strict), torch.randn(4, 4).double())
    slow = {"aten.mse_loss.default", "aten.mse_loss_backward.default"}
    assert set(fallen_back()) == (set() if strict else slow)


def test_a_dtype_that_opweave_lacks_stays_in_pytorch():
    def function(x):
        return torch.fft.rfft(x * 2).abs() + (x.to(torch.int16) * 2)[:, :3]

    assert_trains_alike(function, lenient(function), torch.randn(3, 4))
    assert any("no dtype torch.int16" in each.reason for each in report().fallbacks)


def test_regions_below_the_least_size_stay_in_pytorch():
    def function(x):
        return (x.exp().lgamma().tanh() * 2 + 1).lgamma().neg()

    x = torch.randn(5)
    assert_same(ran(lenient(function, min_region_size=2), x), function(x))
    assert operators_in().keys() == {"aten.tanh", "aten.mul", "aten.add"}
    assert sum("min_region_size is 2" in each.reason for each in report().fallbacks) == 2


@pytest.mark.parametrize(
    "name", ["gelu", "aten.gelu", "aten::gelu", torch.ops.aten.gelu, torch.ops.aten.gelu.default]
)
def test_a_denied_operator_stays_in_pytorch(name):
    x = torch.randn(5)
    assert_same(ran(lenient(lambda x: F.gelu(x) + 1, deny=[name]), x), F.gelu(x) + 1)
    assert [(f.operator, f.reason) for f in report().fallbacks] == [
        ("aten.gelu.default", "it is on the deny list")
    ]


def test_denied_attention_is_pytorchs():
    def function(x):
        return F.scaled_dot_product_attention(x, x, x) + 1

    fast = lenient(function, deny=["scaled_dot_product_attention"])
    assert_trains_alike(function, fast, torch.randn(1, 2, 5, 8))
    assert operators_in().keys() == {"aten.add"}


def test_strict_names_the_operator_the_reason_and_the_line():
    with pytest.raises(Exception, match=r"lgamma.*no such operator.*test_torch_partition.py"):
        compiled(lambda x: x.lgamma() + 1)(torch.rand(3))


def test_strict_holds_for_the_backward_graph():
    y = ran(compiled(F.gelu, deny=["gelu_backward"]), torch.randn(3, requires_grad=True))
    with pytest.raises(Exception, match=r"gelu_backward.*deny list"):
        y.sum().backward()


def test_the_report_counts_and_can_be_cleared():
    ran(lenient(lambda x: x.exp().lgamma() + 1), torch.randn(3))
    head, line = str(report(clear=True)).splitlines()
    assert head == "inference: calls in opweave: 2, regions: 2, calls in PyTorch: 1"
    assert line.startswith("  1 x aten.lgamma.default: opweave has no such operator (File ")
    assert str(report()) == "opweave has compiled no graph"
    assert "aten.convolution" in operators()


def test_each_device_has_regions_of_its_own(monkeypatch):
    aten = torch.ops.aten
    monkeypatch.setattr(DeviceTrials, "reason", lambda *_: None)

    def function(on_cpu, on_gpu, scale):
        moved = aten._to_copy(aten.exp(on_cpu), device=on_gpu.device)
        y = aten.mul(aten.add(aten.tanh(on_gpu), moved), scale)
        return aten.neg(aten._to_copy(y, device=on_cpu.device))

    with FakeTensorMode():
        inputs = torch.empty(3), torch.empty(3, device="cuda:0"), torch.empty(())
        graph = make_fx(function, tracing_mode="fake")(*inputs).graph
    sizes = Sizes(graph)
    partition = Partition(graph, sizes, Support(parse(None, None)), 1)
    assert [(str(s.device), [node.name for node in s.calls]) for s in partition.stages] == [
        ("cpu", ["exp"]),
        ("None", ["_to_copy"]),
        ("cuda:0", ["tanh", "add", "mul"]),
        ("None", ["_to_copy_1"]),
        ("cpu", ["neg"]),
    ]
