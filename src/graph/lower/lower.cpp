#include "graph/lower/lower.hpp"
#include "graph/ir/budget.hpp"

namespace opweave::graph {
namespace {

/// A function's runs have a few kinds of layouts. This only keeps odd traffic from piling them up.
constexpr std::size_t kMostNaturalLayouts = 16;

/// The key of `Precedents::layouts`.
std::string kind_of_run(const SizedTarget& target) {
  std::string key;
  for (const Size& symbol : target.symbols) key += symbol < 1 ? '0' : symbol == 1 ? '1' : 'n';
  for (const auto& [descriptor, alignment, request] : target.signature.inputs)
    key += !descriptor || descriptor.is_row_major() ? "," : descriptor.layout() + ",";
  for (const Signature::Operand& output : target.outputs)
    key += output.request == Request::skip ? '-' : '+';
  return key;
}

/// Takes them from the precedents, or finds them and adds them there.
std::shared_ptr<const NaturalLayouts> natural_layouts(const SizedTarget& target,
                                                      KernelChoices& choices) {
  const bool sets_precedent = !target.symbols.empty() && !target.context.policy.deterministic;
  const std::string key = sets_precedent ? kind_of_run(target) : "";
  if (const Precedents* known = target.precedents.get(); known && known->layouts.contains(key)) {
    choices.expect_many_shapes();
    return known->layouts.at(key);
  }
  auto layouts = std::make_shared<NaturalLayouts>(assign_layouts(target, choices, {}).layouts);
  if (!sets_precedent) return layouts;
  auto next = std::make_shared<Precedents>(choices.kernels());
  if (target.precedents) next->layouts = target.precedents->layouts;
  if (next->layouts.size() == kMostNaturalLayouts) next->layouts.erase(next->layouts.begin());
  next->layouts[key] = layouts;
  target.precedents = std::move(next);
  return layouts;
}

std::int64_t bytes_of(const Program& program) {
  std::size_t bytes = sizeof(Program) + (program.buffers.capacity() * sizeof(Buffer)) +
                      (program.steps.capacity() * sizeof(Step)) +
                      (program.constants.capacity() * sizeof(Program::Form));
  for (const Step& step : program.steps) {
    bytes += ((step.inputs.size() + step.outputs.size()) * sizeof(Place)) +
             (step.options ? sizeof(Options) : 0);
  }
  return static_cast<std::int64_t>(bytes);
}

/// Planning can take time in proportion to a result's size, so each is checked beforehand.
void expect_room_for_each_result(const SizedTarget& target) {
  const Budget* const budget = Budget::current();
  for (const IndexedNode& node : target.graph->nodes) {
    if (budget == nullptr || node.kind == IndexedNode::Kind::view) continue;
    for (const ValueId output : node.outputs) {
      if (output != kNone)
        budget->expect_room(static_cast<double>(target.row_major(output).extent().size()));
    }
  }
}

void count_costs(Program& program) {
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  for (const Step& step : program.steps) {
    program.operations +=
        step.choice ? step.choice->operations : 2 * real(step.outputs[0].descriptor.size());
  }
  program.run_bytes = real(program.arena);
  for (const Descriptor& output : program.outputs)
    program.run_bytes += output ? real(output.extent().size()) : 0;
  for (const Program::Form& form : program.constants)
    program.run_bytes += real(form.descriptor.extent().size());
}

std::optional<std::size_t> first_update_in(const Program& program, const Signature& signature) {
  const auto is_update = [&](const Place& place) {
    return changes_old_values(program, signature, place);
  };
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    if (std::ranges::any_of(program.steps[i].outputs, is_update)) return i;
  }
  return std::nullopt;
}

void enforce_strict(const Program& program) {
  for (std::size_t i = 0; i < program.body_end; ++i) {
    const Step& step = program.steps[i];
    if (step.node < 0) continue;
    const Node& node = program.function->nodes[step.node];
    const auto forbid = [&](const auto&... what) {
      fail(ErrorCode::strict, node.name.empty() ? "" : text("in '", node.name, "': "),
           node.operation(), ": the strict policy forbids ", what...);
    };
    if (step.choice) {
      if (const auto fallback = step.choice->entry->fallback(step.choice->problem))
        forbid(*fallback);
    }
    if (!step.choice && !node.is("concat"))
      forbid("converting ", step.inputs[0].descriptor, " to ", step.outputs[0].descriptor);
  }
}

}  // namespace

bool changes_old_values(const Program& program, const Signature& signature, const Place& place) {
  if (!place || program.buffers[place.buffer].space != Buffer::Space::output) return false;
  const int output = program.buffers[place.buffer].index;
  return signature.best_action_for(output) != Action::direct ||
         (!signature.outputs.empty() && signature.outputs[output].request == Request::accumulate);
}

Program make_program(const Target& request) {
  const SizedTarget target(request);
  const auto& [graph, symbols, signature, precedents, context, stats] = request;
  expect_room_for_each_result(target);
  KernelChoices choices(target);
  Schedule schedule = assign_layouts(
      target, choices, find_hints(target, choices, *natural_layouts(target, choices)));
  Program program{{graph, &graph->function},  std::move(schedule.buffers),
                  std::move(schedule.memory), std::move(schedule.steps),
                  schedule.body_end,          std::move(schedule.constants)};
  for (const Signature::Operand& output : target.outputs)
    program.outputs.push_back(output.descriptor);
  if (context.policy.strict) enforce_strict(program);
  update_inputs_in_place(program, signature);
  plan_arena(program, choices.expects_many_shapes() && !context.policy.scratch_limit);
  program.bytes = bytes_of(program) + choices.bytes();
  count_costs(program);
  program.first_update = first_update_in(program, signature);
  if (const auto limit = context.policy.scratch_limit; limit && program.arena > *limit) {
    fail(ErrorCode::out_of_memory, "the arena needs ", program.arena,
         " bytes, expected at most the scratch_limit of ", *limit);
  }
  return program;
}

std::vector<Descriptor> preferred_layouts(const Target& request) {
  const SizedTarget target(request);
  expect_room_for_each_result(target);
  KernelChoices choices(target);
  const std::shared_ptr<const NaturalLayouts> natural = natural_layouts(target, choices);
  std::vector<Descriptor> layouts;
  layouts.reserve(target.outputs.size());
  for (const ValueId output : target.function().outputs) {
    const Descriptor& plain = target.row_major(output);
    const Descriptor& produced = natural->produced[output];
    layouts.push_back(produced ? produced.strided_like(plain.dtype(), plain.shape()) : plain);
  }
  return layouts;
}

}  // namespace opweave::graph
