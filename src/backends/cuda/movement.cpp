#include "opweave/ops/movement.hpp"

#include "backends/cuda/maps.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/move.hpp"
#include "kernels/cuda/range.hpp"
#include "ops/numbers.hpp"

namespace opweave::cuda {
namespace {

/// The constant of `fill` or `pad` as an element. Throws if the dtype cannot hold it.
std::uint64_t constant_bits(DType dtype, double value, std::optional<std::int64_t> integer) {
  return std::visit([&](auto number) { return kernels::cuda::bits_of(element_of(dtype), number); },
                    constant_for(dtype, value, integer));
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
  kernels.push_back(own_kernel("fill", plan_fill));
  kernels.push_back(own_kernel("range", plan_range));
}

}  // namespace opweave::cuda
