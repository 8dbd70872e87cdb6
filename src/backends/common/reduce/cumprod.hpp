#pragma once

#include "backends/common/items.hpp"
#include "kernels/common/jobs/cumprod.hpp"
#include "opweave/ops/reduce.hpp"

namespace opweave {

/// The plan of cumprod or of its backward.
template <class Items>
Plan plan_cumprod(const Problem& problem) {
  return with_number_type(problem, [&]<class T>(T) {
    Plan plan(problem);
    const Descriptor layout(dtype_of<T>(), problem.input(0).shape());
    std::ranges::fill(plan.inputs, layout);
    plan.outputs[0].descriptor = layout;
    const int x = problem.input_count() - 1;
    if (x == 0) plan.outputs[0].may_overwrite = {0};
    const auto& o = problem.options<CumprodOptions>();
    const kernels::AxisLines lines = lines_along(layout.shape(), o.axis);
    const kernels::ItemGroups inner{lines.inner, Items::kWidth};
    plan.run = [=, items = Items(problem)](const Arguments& a) {
      const kernels::Cumprod<T> job{
          lines.length,  inner,        o.exclusive, o.reverse, x > 0 ? a.input<T>(0) : nullptr,
          a.input<T>(x), a.output<T>()};
      items.run(a, job, lines.outer * inner.count(),
                4 * lines.length * std::min<std::int64_t>(inner.size, inner.width));
    };
    return plan;
  });
}

}  // namespace opweave
