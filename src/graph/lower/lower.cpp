#include "graph/lower/lower.hpp"

namespace opweave::graph {
namespace {

std::vector<Signature::Operand> outputs_for(const Function& function, const Signature& signature) {
  std::vector<Signature::Operand> outputs = signature.outputs;
  const std::size_t places = std::max(outputs.size(), signature.aliasing.size());
  if (places != 0 && places != function.outputs.size()) {
    fail(ErrorCode::invalid_argument, "run: got ", places, " places for outputs, expected ",
         function.outputs.size());
  }
  outputs.resize(function.outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Spec& spec = function.spec(function.outputs[i]);
    Descriptor& given = outputs[i].descriptor;
    if (!given) given = {spec.dtype, spec.shape};
    check_destination({}, static_cast<int>(i), given, spec);
  }
  return outputs;
}

std::optional<std::size_t> first_update_in(const Program& program, const Signature& signature) {
  const auto changes_old_values = [&](const Place& place) {
    if (!place || program.buffers[place.buffer].space != Buffer::Space::output) return false;
    const int output = program.buffers[place.buffer].index;
    return signature.best_action_for(output) != Action::direct ||
           (!signature.outputs.empty() && signature.outputs[output].request == Request::accumulate);
  };
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    if (std::ranges::any_of(program.steps[i].outputs, changes_old_values)) return i;
  }
  return std::nullopt;
}

void enforce_strict(const Program& program) {
  for (std::size_t i = program.body_begin; i < program.body_end; ++i) {
    const Step& step = program.steps[i];
    if (step.node < 0) continue;
    const Node& node = program.function.nodes[step.node];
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

Program make_program(Function function, const Signature& signature, ContextState& context,
                     Stats& stats) {
  const std::vector<Signature::Operand> outputs = outputs_for(function, signature);
  const Target target{signature, outputs, context, stats};
  Schedule schedule = assign_layouts(
      function, target, find_hints(function, target, assign_layouts(function, target, {})));
  Program program{std::move(function), std::move(schedule.buffers), std::move(schedule.steps),
                  schedule.body_begin, schedule.body_end,           std::move(schedule.constants)};
  for (const Signature::Operand& output : outputs) program.outputs.push_back(output.descriptor);
  if (context.policy.strict) enforce_strict(program);
  plan_arena(program, signature);
  program.first_update = first_update_in(program, signature);
  if (const auto limit = context.policy.scratch_limit; limit && program.arena > *limit) {
    fail(ErrorCode::out_of_memory, "the arena needs ", program.arena,
         " bytes, expected at most the scratch_limit of ", *limit);
  }
  return program;
}

std::vector<Descriptor> preferred_layouts(const Function& function, const Signature& signature,
                                          ContextState& context, Stats& stats) {
  const std::vector<Signature::Operand> outputs = outputs_for(function, signature);
  const Schedule schedule = assign_layouts(function, {signature, outputs, context, stats}, {});
  std::vector<Descriptor> layouts;
  layouts.reserve(outputs.size());
  for (const ValueId output : function.outputs) {
    const auto& [dtype, shape] = function.spec(output);
    const Descriptor& natural = schedule.layouts[output];
    layouts.push_back(natural ? natural.strided_like(dtype, shape) : Descriptor(dtype, shape));
  }
  return layouts;
}

}  // namespace opweave::graph
