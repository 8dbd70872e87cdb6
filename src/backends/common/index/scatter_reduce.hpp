#pragma once

#include <bit>

#include "backends/common/index/index_check.hpp"
#include "kernels/common/jobs/scatter_reduce.hpp"
#include "opweave/ops/indexing.hpp"

namespace opweave {

/// What the plans of scatter_reduce and of its backward share.
template <class Items>
class ScatterPasses {
 public:
  explicit ScatterPasses(const Problem& problem)
      : ScatterPasses(problem, selection_of(problem), problem.options<ScatterReduceOptions>()) {}

  /// Checks the indices, and gives a job of these other fields.
  template <class Job, class... Fields>
  Job start(const Arguments& a, const Fields&... fields) const {
    Job job{Job::Pass::start, walk_, reducer_, include_self_, fields...};
    job.walk.indices = check_.run(a);
    over_table(a, job, Job::Pass::start);
    return job;
  }

  template <class Job>
  void over_table(const Arguments& a, Job job, typename Job::Pass pass) const {
    job.pass = pass;
    items_.run(a, job, table_size_, 1);
  }

  template <class Job>
  void over_source(const Arguments& a, Job job, typename Job::Pass pass) const {
    job.pass = pass;
    items_.run(a, job, walk_.length > 0 ? walk_.items() : 0, 4 * walk_.length * walk_.inner.width);
  }

 private:
  ScatterPasses(const Problem& problem, const Selection& s, const ScatterReduceOptions& o)
      : items_(problem),
        check_(problem, s),
        table_size_(s.table.product()),
        reducer_(static_cast<kernels::Reducer>(o.reduction)),
        include_self_(o.include_self) {
    const auto [outer, length, inner] = lines_along(s.positions, s.axis);
    walk_ = {{}, outer, length, {inner, Items::kWidth}, 1, s.table.from(s.axis + 1).product()};
    for (int axis = 0; axis < s.table.size(); ++axis) {
      if (axis == s.axis) continue;
      walk_.sizes[walk_.axes] = s.positions[axis];
      walk_.strides[walk_.axes++] = s.table.from(axis + 1).product();
    }
    // Neighbours on the axis have different owners, who on the CPU would fight over cache lines.
    if (Items::kWidth > 1) return;
    const std::int64_t idle = items_.parallelism() / std::max<std::int64_t>(walk_.items(), 1);
    const auto useful = static_cast<std::uint64_t>(std::min(idle, s.table[s.axis]));
    walk_.owners = static_cast<std::int64_t>(std::bit_floor(useful | 1));
  }

  Items items_;
  IndexCheck<Items> check_;
  std::int64_t table_size_;
  kernels::Reducer reducer_;
  bool include_self_;
  kernels::ScatterWalk walk_ = {};
};

template <class Items>
Plan plan_scatter_reduce(const Problem& problem) {
  return with_number_type(problem, [&]<class T>(T) {
    Plan plan = row_major_plan(problem);
    for (Descriptor* d : {&plan.inputs.front(), &plan.inputs.back(), &plan.outputs[0].descriptor})
      *d = {dtype_of<T>(), d->shape()};
    plan.outputs[0].may_overwrite = {0};
    const auto& o = problem.options<ScatterReduceOptions>();
    const bool divides = o.reduction == ScatterReducer::mean;
    const bool has_counts = divides || !o.include_self;
    const Buffer<std::int64_t> counts(plan, has_counts ? problem.input(0).size() : 0);
    plan.run = [=, passes = ScatterPasses<Items>(problem)](const Arguments& a) {
      using Job = kernels::ScatterReduce<T>;
      const Job job = passes.template start<Job>(a, a.input<T>(0), a.input<T>(2), a.output<T>(),
                                                 has_counts ? counts.in(a) : nullptr);
      passes.over_source(a, job, Job::Pass::reduce);
      if (divides) passes.over_table(a, job, Job::Pass::divide);
    };
    return plan;
  });
}

template <class Items>
Plan plan_scatter_reduce_backward(const Problem& problem) {
  return with_real_type(problem, [&]<class T>(T) {
    Plan plan = row_major_plan_without_halves(problem);
    const Buffer<kernels::ScatterSummary<T>> summaries(plan, problem.input(0).size());
    plan.run = [=, passes = ScatterPasses<Items>(problem)](const Arguments& a) {
      using Job = kernels::ScatterReduceBackward<T>;
      const Job job = passes.template start<Job>(a, a.input<T>(0), a.input<T>(1), a.input<T>(3),
                                                 a.output<T>(0), a.output<T>(1), summaries.in(a));
      passes.over_source(a, job, Job::Pass::summarize);
      if (job.grad_x != nullptr) passes.over_table(a, job, Job::Pass::for_x);
      if (job.grad_source != nullptr) passes.over_source(a, job, Job::Pass::for_source);
    };
    return plan;
  });
}

}  // namespace opweave
