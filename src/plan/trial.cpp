#include "plan/trial.hpp"

#include <algorithm>

#include "core/driver.hpp"
#include "core/zeroing.hpp"
#include "plan/output_planner.hpp"

namespace opweave {
namespace {

const Descriptor& result_of(const Problem& problem, const Route& route, int output) {
  return problem.destination(output) ? problem.destination(output) : route.deliveries[output].fresh;
}

/// A copy on the CPU, with the same layout.
Array download(const Descriptor& descriptor, const void* data, const Stream& stream) {
  const ByteRange extent = descriptor.extent();
  const Storage storage = Storage::allocate(extent.size());
  driver_of(stream)->copy(storage.data(), {}, static_cast<const std::byte*>(data) + extent.begin,
                          stream.device(), extent.size());
  stream.synchronize();
  return {storage, descriptor, -extent.begin};
}

Problem on_the_cpu(Problem problem) {
  problem.device = {};
  return problem;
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
      convert(step);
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
  void* const data = storage.data() - extent.begin;
  zero_extent(descriptor, data, stream_of(sample_.queue));
  return data;
}

void Trial::convert(Step& step) {
  run_conversion(*step.conversion, step.from, step.to, workspace_, step.state, sample_.queue);
}

std::optional<double> Trial::run() {
  const Stream stream = stream_of(sample_.queue);
  const Event start = stream.record();
  for (Step& step : before_) convert(step);
  run_plan(route_.plan, {inputs_, outputs_, workspace_, sample_.options, state_, sample_.queue});
  for (Step& step : after_) convert(step);
  if (sample_.queue == nullptr) return std::nullopt;
  return stream.record().seconds_since(start);
}

std::vector<std::vector<double>> Trial::values() const {
  std::vector<std::vector<double>> all(results_.size());
  for (int i = 0; i < std::ssize(results_); ++i) {
    if (results_[i] != nullptr)
      all[i] = read_values(problem_, result_of(problem_, route_, i), results_[i], sample_.queue);
  }
  return all;
}

std::vector<double> read_values(const Problem& problem, const Descriptor& descriptor,
                                const void* data, Queue* queue) {
  if (queue != nullptr) {
    return read_values(on_the_cpu(problem), descriptor,
                       download(descriptor, data, queue->stream).data(), nullptr);
  }
  const Plan plan = plan_conversion(problem, {.descriptor = descriptor, .alignment = 1},
                                    {.destination = {DType::f64, descriptor.shape()}});
  std::vector<double> values(descriptor.size());
  std::any state;
  run_conversion(plan, data, values.data(), Storage::allocate(plan.workspace).data(), state,
                 nullptr);
  return values;
}

std::optional<std::vector<std::vector<double>>> reference_values(const Problem& problem,
                                                                 const Sample& sample) {
  if (sample.queue != nullptr) {
    std::vector<Array> copies(problem.inputs.size());
    std::vector<const void*> inputs(copies.size());
    for (int i = 0; i < std::ssize(copies); ++i) {
      if (!problem.has(i)) continue;
      copies[i] = download(problem.input(i), sample.inputs[i], sample.queue->stream);
      inputs[i] = copies[i].data();
    }
    return reference_values(on_the_cpu(problem), {inputs, sample.options, Storage::allocate});
  }
  const std::vector<const Kernel*> kernels = kernels_of(problem.op->name);
  const auto reference = std::ranges::find_if(kernels, &Kernel::is_reference);
  if (reference == kernels.end()) return std::nullopt;
  const Route route = build_route(problem, {*reference, ""});
  Trial trial(problem, route, sample);
  trial.run();
  return trial.values();
}

}  // namespace opweave
