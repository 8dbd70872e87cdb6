#include "opweave/ops/movement.hpp"

#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/movement/move.hpp"
#include "kernels/cuda/movement/pad.hpp"
#include "kernels/cuda/movement/range.hpp"
#include "ops/movement/margins.hpp"
#include "ops/movement/numbers.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::Padding;

/// The constant of `fill` or `pad` as an element. Throws if the dtype cannot hold it.
std::uint64_t constant_bits(DType dtype, double value, std::optional<std::int64_t> integer) {
  return std::visit([&](auto number) { return kernels::cuda::bits_of(element_of(dtype), number); },
                    constant_for(dtype, value, integer));
}

/// The axes in memory order, from the outermost to the innermost. A blocked axis counts as the
/// innermost.
Dims memory_order(const Descriptor& d) {
  const Dims strides = d.strided_like(d.dtype(), Shape::filled(d.rank(), 2)).strides();
  Dims order = Dims::iota(d.rank());
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return strides[axis]; });
  return order;
}

/// Gives both operands one dense layout, and describes them in it.
Padding arrange_padding(Plan& plan, const Margins& margins) {
  Descriptor& input = plan.inputs[0];
  Descriptor& output = plan.outputs[0].descriptor;
  const Dims order = memory_order(input);
  input = Descriptor::dense(input.dtype(), input.shape(), order);
  output = Descriptor::dense(output.dtype(), output.shape(), order);

  const auto is_padded = [&](int place) {
    return margins.before[order[place]] != 0 || margins.after[order[place]] != 0;
  };
  static_assert(Padding::kMaxAxes == kMaxRank);
  Padding padding{
      element_of(input.dtype()), static_cast<Padding::Mode>(margins.mode), {1, 1, 1, 1}};
  int outer = 0;
  int inner = order.size() - 1;
  for (; inner >= 0 && !is_padded(inner); --inner)
    padding.images.lanes *= input.shape()[order[inner]];
  for (; outer < inner && !is_padded(outer); ++outer)
    padding.images.count *= input.shape()[order[outer]];
  for (int place = inner; place >= outer; --place) {
    const auto axis = static_cast<int>(order[place]);
    padding.axes[padding.rank++] = {output.shape()[axis], input.shape()[axis],
                                    margins.before[axis]};
    padding.images.input_pixels *= input.shape()[axis];
    padding.images.output_pixels *= output.shape()[axis];
  }
  return padding;
}

Plan plan_pad(const Problem& problem) {
  Plan plan(problem);
  const Padding padding = arrange_padding(plan, Margins(problem));
  plan.run = [padding, dtype = problem.result().dtype](const Arguments& a) {
    const auto& options = a.options.as<PadOptions>();
    const std::uint64_t bits = options.mode == PadMode::constant
                                   ? constant_bits(dtype, options.value, options.integer)
                                   : 0;
    kernels::cuda::pad(padding, a.inputs[0], a.outputs[0], bits, stream_for(a));
  };
  return plan;
}

Plan plan_pad_backward(const Problem& problem) {
  Plan plan(problem);
  const Margins margins(problem);
  if (margins.mode == PadMode::constant) {
    plan.run = [padding = arrange_padding(plan, margins.negated())](const Arguments& a) {
      kernels::cuda::pad(padding, a.inputs[0], a.outputs[0], 0, stream_for(a));
    };
    return plan;
  }
  const bool accumulate = plan.outputs[0].accumulates = problem.accumulates(0);
  plan.run = [padding = arrange_padding(plan, margins), accumulate](const Arguments& a) {
    fold_margins(padding, a.inputs[0], a.outputs[0], accumulate, stream_for(a));
  };
  return plan;
}

Plan plan_fill(const Problem& problem) {
  Plan plan(problem);
  const Descriptor& out = plan.outputs[0].descriptor = addressable(plan.outputs[0].descriptor);
  plan.run = [boxes = simple_boxes(out.shape(), std::array{MapOperand{out}})](const Arguments& a) {
    const auto& options = a.options.as<FillOptions>();
    const std::uint64_t bits = constant_bits(options.dtype, options.value, options.integer);
    for (const kernels::Box& box : boxes) {
      kernels::cuda::fill(box.loops, size_of(options.dtype), a.output<std::byte>() + box.offsets[0],
                          bits, stream_for(a));
    }
  };
  return plan;
}

Plan plan_range(const Problem& problem) {
  Plan plan(problem);
  Plan::Result& output = plan.outputs[0];
  if (!output.descriptor.is_strided())
    output.descriptor = Descriptor(problem.result().dtype, problem.result().shape);
  output.accumulates = problem.accumulates(0);
  const Descriptor& out = output.descriptor;
  const kernels::cuda::Range range{element_of(out.dtype()), output.accumulates, out.size(),
                                   out.strides()[0]};
  plan.run = [range,
              numbers = progression_of(problem.options<RangeOptions>())](const Arguments& a) {
    std::visit(
        [&]<class T>(T start) {
          launch(range, start, std::get<T>(numbers.step), a.outputs[0], stream_for(a));
        },
        numbers.start);
  };
  return plan;
}

}  // namespace

void add_movement_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(own_kernel("pad", plan_pad));
  kernels.push_back(own_kernel("pad_backward", plan_pad_backward));
  kernels.push_back(own_kernel("fill", plan_fill));
  kernels.push_back(own_kernel("range", plan_range));
}

}  // namespace opweave::cuda
