#include "plan/tuning/trial.hpp"

#include <algorithm>

#include "core/driver.hpp"
#include "core/layout/zeroing.hpp"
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

/// Copies elements from `queue`'s device into row-major memory of the given dtype on the CPU.
void copy_to_host(const Problem& problem, const Descriptor& from, const void* data, Queue* queue,
                  DType dtype, void* to) {
  if (queue != nullptr) {
    const Array copy = download(from, data, queue->stream);
    return copy_to_host(on_the_cpu(problem), from, copy.data(), nullptr, dtype, to);
  }
  const Plan plan = plan_conversion(problem, {.descriptor = from, .alignment = 1},
                                    {.destination = {dtype, from.shape()}});
  std::any state;
  run_conversion(plan, data, to, Storage::allocate(plan.workspace).data(), state, nullptr);
}

/// The reference with row-major copies of a call's inputs, which the call itself may overwrite.
class ReferenceCall {
 public:
  ReferenceCall(const Problem& problem, const Sample& sample, const Kernel& reference)
      : problem_(on_the_cpu(problem)),
        options_(sample.options),
        allocate_(sample.queue != nullptr ? Storage::allocate : sample.allocate),
        inputs_(problem.inputs.size()) {
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      if (!problem.has(i)) continue;
      const Descriptor& given = problem.input(i);
      problem_.inputs[i] = {.descriptor = {given.dtype(), given.shape()}};
      inputs_[i] = copy_of_input(i, problem, given, sample.inputs[i], sample.queue);
    }
    route_ = build_route(problem_, {&reference, ""});
  }

  OutputValues run(const Expectation::Disturb& disturb) const {
    std::vector<Storage> inputs = inputs_;
    std::vector<const void*> data(inputs.size());
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (!problem_.has(i)) continue;
      if (const Descriptor& d = problem_.input(i); disturb && is_floating(d.dtype())) {
        std::vector<double> values = read_values(problem_, d, inputs[i].data(), nullptr);
        disturb(values);
        inputs[i] = copy_of_input(i, problem_, {DType::f64, d.shape()}, values.data(), nullptr);
      }
      data[i] = inputs[i].data();
    }
    const Sample sample{data, options_, allocate_};
    Trial trial(problem_, *route_, sample);
    trial.run();
    return trial.values();
  }

 private:
  Storage copy_of_input(int i, const Problem& source, const Descriptor& from, const void* data,
                        Queue* queue) const {
    const Storage copy = Storage::allocate(problem_.input(i).extent().size());
    if (from.size() > 0)
      copy_to_host(source, from, data, queue, problem_.input(i).dtype(), copy.data());
    return copy;
  }

  Problem problem_;
  OptionsView options_;
  Allocator allocate_;
  std::vector<Storage> inputs_;
  std::optional<Route> route_;
};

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
    if (plan_output_when_apart(problem, route, i).needs_temporary()) {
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

OutputValues Trial::values() const {
  OutputValues all(results_.size());
  for (int i = 0; i < std::ssize(results_); ++i) {
    if (results_[i] != nullptr)
      all[i] = read_values(problem_, result_of(problem_, route_, i), results_[i], sample_.queue);
  }
  return all;
}

std::vector<double> read_values(const Problem& problem, const Descriptor& descriptor,
                                const void* data, Queue* queue) {
  std::vector<double> values(descriptor.size());
  copy_to_host(problem, descriptor, data, queue, DType::f64, values.data());
  return values;
}

std::optional<Expectation> expectation_of(const Problem& problem, const Sample& sample) {
  const std::vector<const Kernel*> kernels = kernels_of(problem.op->name);
  const auto reference = std::ranges::find_if(kernels, &Kernel::is_reference);
  if (reference == kernels.end()) return std::nullopt;
  const auto call = std::make_shared<const ReferenceCall>(problem, sample, **reference);
  return Expectation(call->run({}), [call](const auto& disturb) { return call->run(disturb); });
}

}  // namespace opweave
