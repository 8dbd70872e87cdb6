#include "graph/lower/kernel_choice.hpp"

#include <algorithm>

#include "core/layout/indices.hpp"
#include "core/layout/zeroing.hpp"
#include "graph/ir/budget.hpp"
#include "graph/sizes/inference.hpp"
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
  Context plain({}, ContextState::current().memory.on_gpus_only(), {},
                Context::current().thread_pool());
  plain.set_stream(current_stream(device));
  const Context::Scope scope(plain);
  if (!is_floating(descriptor.dtype()) || descriptor.size() == 0) {
    const Array zeros = ContextState::current().memory.allocate(descriptor, device);
    zero_extent(descriptor, zeros.mutable_data(), current_stream(device));
    return zeros;
  }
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

bool takes_any_size(const Candidate& candidate) {
  return !candidate.kernel->only_small && !candidate.kernel->is_reference;
}

/// What a small plan takes with its route and its key, as measured with glibc's allocator.
constexpr std::int64_t kBytesPerPlan = 3 << 10;

}  // namespace

KernelChoices::KernelChoices(const SizedTarget& target) : target_(target) {}

std::pair<KernelChoices::Known&, bool> KernelChoices::remember(
    int operation, std::span<const Problem::Input> inputs,
    std::span<const Problem::Result> outputs) {
  std::uint64_t hash = operation;
  const auto mix = [&](const Descriptor& d) { hash = (hash * 31) + (d ? d.hash() : 0); };
  for (const Problem::Input& input : inputs) mix(input.descriptor);
  for (const Problem::Result& output : outputs) mix(output.destination);
  const auto is_same_input = [](const Problem::Input& a, const Problem::Input& b) {
    return a.descriptor == b.descriptor && a.alignment == b.alignment && a.frozen == b.frozen;
  };
  const auto is_same_output = [](const Problem::Result& a, const Problem::Result& b) {
    return a.destination == b.destination && a.alignment == b.alignment && a.request == b.request;
  };
  for (auto [item, end] = known_.equal_range(hash); item != end; ++item) {
    Known& known = item->second;
    if (known.operation == operation && std::ranges::equal(known.inputs, inputs, is_same_input) &&
        std::ranges::equal(known.outputs, outputs, is_same_output)) {
      return {known, false};
    }
  }
  Known question{operation, {inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}};
  return {known_.emplace(hash, std::move(question))->second, true};
}

// Under a deterministic policy, a result must not depend on the shapes that came before it. Tuning
// is asked for the best kernel of each shape, whatever that takes.
bool KernelChoices::keeps_its_kernel(int node, std::span<const Problem::Input> inputs) const {
  const Policy& policy = target_.context.policy;
  const Node& call = target_.function().nodes[node];
  const auto is_symbolic = [&](ValueId input) {
    return input != kNone && target_.function().type(input).shape.is_symbolic();
  };
  return call.op->flops && !policy.deterministic && !policy.tune &&
         std::ranges::any_of(inputs.first(call.inputs.size()), &Problem::Input::frozen) &&
         std::ranges::any_of(call.inputs, is_symbolic);
}

std::shared_ptr<const Options> KernelChoices::options(int node) const {
  const Node& call = target_.function().nodes[node];
  if (call.sizes.empty()) return nullptr;
  return std::make_shared<Options>(
      with_sizes(*call.op, call.options, substitute(call.sizes, target_.symbols)));
}

std::shared_ptr<const Choice> KernelChoices::plan(int node, const Known& question,
                                                  const Candidate* preferred) {
  InterruptScope::poll();
  const Node& call = target_.function().nodes[node];
  const std::shared_ptr<const Options> own = options(node);
  const Options& settings = own ? *own : call.options;
  auto choice = std::make_shared<Choice>(problem_on(target_));
  Problem& problem = choice->problem;
  problem.op = call.op;
  problem.settings = settings;
  call.op->options.hide_run_time_fields(problem.settings.data());
  problem.inputs = question.inputs;
  problem.outputs = question.outputs;
  problem.epilogue = call.epilogue;
  problem.encode(choice->key);
  ContextState& context = target_.context;
  // The key is of the problem as it was described, before checking skips any output.
  const std::optional<Problem> described =
      context.log != nullptr ? std::optional(problem) : std::nullopt;
  const bool has_work = check_problem(problem);
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    if (call.outputs[i] != kNone &&
        problem.result(static_cast<int>(i)).shape != target_.shape(call.outputs[i]))
      fail(ErrorCode::internal, call.op->name,
           ": its result does not have the shape that was traced");
  }
  if (!has_work) return nullptr;
  choice->operations = operations_of(problem);
  if (described) context.log->record(*described, choice->key);

  std::vector<Array> samples(context.policy.tune ? problem.inputs.size() : 0);
  std::vector<const void*> data(problem.inputs.size());
  for (int i = 0; i < std::ssize(samples); ++i) {
    if (problem.has(i))
      data[i] = (samples[i] = sample_for(problem.input(i), problem.device)).data();
  }
  Queue* const queue =
      problem.device == Device{} ? nullptr : context.queues.of(problem.device).get();
  const Effort effort{context.policy, context.store.get(), target_.stats, preferred, is_passing_};
  const TrialScope trials(queue);
  choice->entry = choose_plan(problem, choice->key,
                              {data, settings, context.memory.on_gpus_only(), queue}, effort);
  choice->key = cache_key(std::move(choice->key), effort);
  bytes_ += sizeof(Choice) + kBytesPerPlan + choice->entry->bytes() - PlanEntry::kLeastBytes;
  return choice;
}

std::shared_ptr<const Choice> KernelChoices::choose(const IndexedNode& indexed,
                                                    const std::vector<Problem::Input>& inputs,
                                                    const std::vector<Problem::Result>& outputs) {
  const int node = indexed.index;
  const std::pair<Known&, bool> found = remember(indexed.operation, inputs, outputs);
  Known& known = found.first;
  const bool is_new = found.second;
  if (!is_new && is_passing_) return known.choice;
  const Precedents* const precedents = target_.precedents.get();
  const Candidate* preferred = precedents != nullptr ? &precedents->kernels[node] : nullptr;
  if (preferred != nullptr && preferred->kernel != nullptr)
    return is_new ? known.choice = plan(node, known, preferred) : known.choice;

  if (is_new) known.choice = plan(node, known, nullptr);
  if (!known.choice || is_passing_ || !keeps_its_kernel(node, inputs)) return known.choice;
  const auto chosen = [&]() -> const Candidate& { return known.choice->entry->route().candidate; };
  // A kernel for small problems would give way to another, with another packing, at a larger shape.
  const std::shared_ptr<const Choice> first = known.choice;
  for (const Ranking::Place& place : first->entry->ranking().places) {
    if (is_new && chosen().kernel->only_small && !place.failure && takes_any_size(place.candidate))
      known.choice = plan(node, known, &place.candidate);
  }
  if (takes_any_size(chosen())) new_kernels_.try_emplace(node, chosen());
  return known.choice;
}

std::vector<Candidate> KernelChoices::kernels() const {
  std::vector<Candidate> all;
  if (target_.precedents) all = target_.precedents->kernels;
  all.resize(target_.function().nodes.size());
  for (const auto& [node, candidate] : new_kernels_) all[node] = candidate;
  return all;
}

std::shared_ptr<const Plan> KernelChoices::choose_conversion(const Problem::Input& from,
                                                             const Problem::Result& to) {
  const auto [known, is_new] = remember(-1, {&from, 1}, {&to, 1});
  if (!is_new) return known.conversion;
  known.conversion = std::make_shared<Plan>(plan_conversion(problem_on(target_), from, to));
  bytes_ += kBytesPerPlan + known.conversion->footprint;
  return known.conversion;
}

const std::optional<views::View>& KernelChoices::view(const IndexedNode& node,
                                                      const Descriptor& from) {
  const Problem::Input input{from};
  const auto [known, is_new] = remember(node.operation, {&input, 1}, {});
  if (!is_new) return known.view;
  const Node& call = target_.function().nodes[node.index];
  return known.view = apply(with_sizes(call.view, substitute(call.sizes, target_.symbols)), from);
}

std::span<const views::View> KernelChoices::parts(const IndexedNode& concat,
                                                  const Descriptor& whole) {
  // Without outputs, this question differs from the one about the concat's kernel.
  question_.assign(1, {whole});
  for (const ValueId part : concat.operands) question_.push_back({target_.row_major(part)});
  const auto [known, is_new] = remember(concat.operation, question_, {});
  if (!is_new) return known.parts;
  const Node& call = target_.function().nodes[concat.index];
  const int axis = wrap_axis(call.settings<ConcatOptions>().axis, whole.rank());
  std::int64_t start = 0;
  for (const ValueId part : concat.operands) {
    const std::int64_t stop = start + target_.shape(part)[axis];
    const auto slice = views::slice(whole, axis, {std::exchange(start, stop), stop});
    if (!slice) return known.parts = {};
    known.parts.push_back(*slice);
  }
  return known.parts;
}

}  // namespace opweave::graph
