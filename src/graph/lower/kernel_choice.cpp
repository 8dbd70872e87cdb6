#include "graph/lower/kernel_choice.hpp"

#include "opweave/interrupt.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/unary.hpp"
#include "plan/check.hpp"
#include "plan/choose.hpp"

namespace opweave::graph {
namespace {

/// Makes data to tune on. Floats vary, so that a wrong kernel is noticed, and are positive, which
/// every operator accepts. Integers are 0, which is a valid index on any axis.
Array sample_for(const Descriptor& descriptor, Device device) {
  const ByteRange extent = descriptor.extent();
  if (!is_floating(descriptor.dtype()) || descriptor.size() == 0)
    return Array::zeros(descriptor, device);
  Context plain({}, {}, {}, Context::current().thread_pool());
  const Context::Scope scope(plain);
  const std::int64_t count = extent.size() / size_of(descriptor.dtype());
  const Array values =
      abs(sin(range({.start = 1, .stop = static_cast<double>(count + 1), .dtype = DType::f32})))
          .astype(descriptor.dtype())
          .to(device);
  const Array sample(values.storage(), descriptor, -extent.begin);
  return descriptor.is_padded() ? sample.to(descriptor) : sample;
}

Problem problem_on(const Target& target) {
  Problem problem;
  problem.device = target.context.policy.device;
  problem.planning = target.context.planning;
  return problem;
}

}  // namespace

std::shared_ptr<const Choice> choose(const Node& node, std::vector<Problem::Input> inputs,
                                     std::vector<Problem::Result> outputs, const Target& target) {
  InterruptScope::poll();
  auto choice = std::make_shared<Choice>(problem_on(target));
  Problem& problem = choice->problem;
  problem.op = node.op;
  problem.settings = node.options;
  node.op->options.hide_run_time_fields(problem.settings.data());
  problem.inputs = std::move(inputs);
  problem.outputs = std::move(outputs);
  problem.epilogue = node.epilogue;
  problem.encode(choice->key);
  ContextState& context = target.context;
  // The key is of the problem as it was described, before checking skips any output.
  const std::optional<Problem> described =
      context.log != nullptr ? std::optional(problem) : std::nullopt;
  if (!check_problem(problem)) return nullptr;
  if (described) context.log->record(*described, choice->key);

  std::vector<Array> samples(problem.inputs.size());
  std::vector<const void*> data(samples.size());
  for (int i = 0; context.policy.tune && i < std::ssize(samples); ++i) {
    if (problem.has(i))
      data[i] = (samples[i] = sample_for(problem.input(i), problem.device)).data();
  }
  Queue* const queue =
      problem.device == Device{} ? nullptr : context.queues.of(problem.device).get();
  choice->entry = choose_plan(problem, choice->key, {data, node.options, Storage::allocate, queue},
                              {context.policy, context.store.get(), target.stats});
  return choice;
}

std::shared_ptr<const Plan> choose_conversion(const Problem::Input& from, const Problem::Result& to,
                                              const Target& target) {
  return std::make_shared<Plan>(plan_conversion(problem_on(target), from, to));
}

}  // namespace opweave::graph
