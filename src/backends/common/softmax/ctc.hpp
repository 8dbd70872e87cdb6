#pragma once

#include "backends/common/items.hpp"
#include "kernels/common/jobs/ctc.hpp"
#include "ops/softmax/ctc.hpp"

namespace opweave {

/// The plan of ctc_loss or of its backward.
template <class Items>
Plan plan_ctc(const Problem& problem) {
  return with_real_type(problem, [&]<class T>(T) {
    const Ctc c(problem);
    const kernels::CtcBatch sizes{c.steps,
                                  c.batch,
                                  c.classes,
                                  c.labels,
                                  c.options.blank,
                                  c.options.zero_infinity,
                                  c.options.reduction != Reduction::none,
                                  c.options.reduction == Reduction::mean};
    Plan plan = row_major_plan_without_halves(problem);
    const bool is_backward = c.x > 0;
    const std::int64_t rows = is_backward ? c.steps + 2 : 2;
    const Buffer<double> variables(plan, checked_mul(rows * c.batch, sizes.most_states()));
    const Buffer<double> losses(plan, c.batch);
    const std::array integers = {IntegerInput(problem, c.x + 1), IntegerInput(problem, c.x + 2),
                                 IntegerInput(problem, c.x + 3)};
    const typename Items::Check check(
        problem, [c](const kernels::BadValue& bad) { c.reject(bad.place, bad.value); });
    plan.run = [=, items = Items(problem)](const Arguments& a) {
      kernels::CtcBatch batch = sizes;
      batch.targets = integers[0].in(a);
      batch.lengths = integers[1].in(a);
      batch.target_lengths = integers[2].in(a);
      check.run(a, batch, c.batch, c.labels);
      const kernels::CtcPaths<T> paths{batch, a.input<T>(c.x), rows, variables.in(a), losses.in(a)};
      items.run_teams(a, paths, c.batch, 32 * c.steps * batch.most_states());
      if (is_backward) {
        items.run(a, kernels::CtcGradient<T>{paths, a.input<T>(0), a.output<T>()},
                  c.steps * c.batch, c.classes + batch.most_states());
      } else {
        items.run(a, kernels::CtcResult<T>{batch, losses.in(a), a.output<T>()},
                  batch.reduces ? 1 : c.batch, 1);
      }
    };
    return plan;
  });
}

}  // namespace opweave
