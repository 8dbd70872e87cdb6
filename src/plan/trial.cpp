#include "plan/trial.hpp"

#include <algorithm>
#include <cstring>

#include "plan/output_planner.hpp"

namespace opweave {
namespace {

const Descriptor& result_of(const Problem& problem, const Route& route, int output) {
  return problem.destination(output) ? problem.destination(output) : route.deliveries[output].fresh;
}

}  // namespace

Trial::Trial(const Problem& problem, const Route& route, const Sample& sample)
    : problem_(problem),
      route_(route),
      sample_(sample),
      inputs_(sample.inputs.begin(), sample.inputs.end()) {
  std::int64_t workspace = route.plan.workspace;
  for (const auto& staging : route.staging)
    workspace = std::max(workspace, staging ? staging->workspace : 0);
  for (const auto& delivery : route.deliveries)
    workspace = std::max(workspace, delivery.commit ? delivery.commit->workspace : 0);
  workspace_ = zeros({DType::u8, {workspace}});

  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!route.staging[i]) continue;
    Step step{&*route.staging[i], inputs_[i], zeros(route.plan.inputs[i])};
    inputs_[i] = step.to;
    if (problem.inputs[i].frozen) {
      run_conversion(*step.conversion, step.from, step.to, workspace_, step.state);
    } else {
      before_.push_back(step);
    }
  }
  for (int i = 0; i < std::ssize(problem.outputs); ++i) {
    const Plan::Result& written = route.plan.outputs[i];
    results_.push_back(written.descriptor ? zeros(result_of(problem, route, i)) : nullptr);
    outputs_.push_back(results_.back());
    if (needs_temporary_when_apart(problem, route, i)) {
      outputs_.back() = zeros(written.descriptor);
      after_.push_back({&*route.deliveries[i].commit, outputs_.back(), results_.back()});
    }
  }
}

void* Trial::zeros(const Descriptor& descriptor) {
  const ByteRange extent = descriptor.extent();
  bytes_ += extent.size();
  if (const auto limit = problem_.policy().scratch_limit; limit && bytes_ > *limit) {
    fail(ErrorCode::out_of_memory, "a trial run needs more than the scratch_limit of ", *limit,
         " bytes");
  }
  const Storage& storage = memory_.emplace_back(sample_.allocate(extent.size(), problem_.device));
  std::memset(storage.data(), 0, extent.size());
  return storage.data() - extent.begin;
}

void Trial::run() {
  for (Step& step : before_)
    run_conversion(*step.conversion, step.from, step.to, workspace_, step.state);
  run_plan(route_.plan, {inputs_, outputs_, workspace_, sample_.options, state_});
  for (Step& step : after_)
    run_conversion(*step.conversion, step.from, step.to, workspace_, step.state);
}

std::vector<std::vector<double>> Trial::values() const {
  std::vector<std::vector<double>> all(results_.size());
  for (int i = 0; i < std::ssize(results_); ++i) {
    if (results_[i] != nullptr)
      all[i] = read_values(problem_, result_of(problem_, route_, i), results_[i]);
  }
  return all;
}

std::vector<double> read_values(const Problem& problem, const Descriptor& descriptor,
                                const void* data) {
  const Plan plan = plan_conversion(problem, {.descriptor = descriptor, .alignment = 1},
                                    {.destination = {DType::f64, descriptor.shape()}});
  std::vector<double> values(descriptor.size());
  std::any state;
  run_conversion(plan, data, values.data(), Storage::allocate(plan.workspace).data(), state);
  return values;
}

std::optional<std::vector<std::vector<double>>> reference_values(const Problem& problem,
                                                                 const Sample& sample) {
  const std::vector<const Kernel*> kernels = kernels_of(problem.op->name);
  const auto reference = std::ranges::find_if(kernels, &Kernel::is_reference);
  if (reference == kernels.end()) return std::nullopt;
  const Route route = build_route(problem, {*reference, ""});
  Trial trial(problem, route, sample);
  trial.run();
  return trial.values();
}

}  // namespace opweave
