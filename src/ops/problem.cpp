#include "opweave/extend/problem.hpp"

#include <algorithm>

#include "core/layout/encoding.hpp"
#include "ops/planning_policy.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

template <class Def>
std::string operand_name(const std::vector<Def>& defs, int i) {
  const int last = static_cast<int>(defs.size()) - 1;
  if (i >= last && defs[last].arity == Arity::many)
    return text(defs[last].name, "[", i - last, "]");
  return defs[i].name;
}

std::uint64_t pack(int a, int b) {
  return (static_cast<std::uint64_t>(a) << 32) | static_cast<std::uint32_t>(b);
}

void add_descriptor(Key& key, const Descriptor& descriptor) {
  key.add(descriptor ? encoding_of(descriptor) : std::span<const std::uint64_t>());
}

bool lacks_late_input(const Problem& problem) {
  return !problem.inputs.empty() && !problem.inputs.back().descriptor &&
         problem.inputs.size() == problem.op->inputs.size() &&
         problem.op->inputs.back().is_late_addition;
}

}  // namespace

const Spec& Problem::result(int output) const {
  const std::optional<Spec>& spec = outputs[output].spec;
  if (!spec) fail(ErrorCode::internal, op->name, ": this call has no ", output_name(output));
  return *spec;
}

std::string Problem::input_name(int i) const {
  if (epilogue.operand_count() == 0 || i < input_count()) return operand_name(op->inputs, i);
  if (op->inputs.empty()) return text("operands[", i, "]");
  const ElementwiseProgram::Value operand(ElementwiseProgram::Value::Kind::operand,
                                          i - input_count());
  const auto steps = epilogue.steps();
  const auto reader = std::ranges::find_if(steps, [&](const ElementwiseProgram::Step& step) {
    return std::ranges::count(step.arguments(), operand) > 0;
  });
  return text("epilogue[", reader - steps.begin(), "]");
}

std::string Problem::output_name(int i) const { return operand_name(op->outputs, i); }

[[gnu::hot]] void Problem::encode(Key& key) const {
  // Each binding names every member, so a new member does not compile until it is handled here.
  const auto& [the_op, the_settings, the_inputs, the_outputs, program, the_device, the_policy] =
      *this;
  key.add(the_op->name);
  the_op->options.encode(the_settings.data(), key);
  const std::span keyed_inputs(the_inputs.data(),
                               the_inputs.size() - (lacks_late_input(*this) ? 1 : 0));
  key.add(keyed_inputs.size());
  for (const auto& [descriptor, alignment, frozen] : keyed_inputs) {
    add_descriptor(key, descriptor);
    key.add(pack(alignment, frozen ? 1 : 0));
  }
  key.add(the_outputs.size());
  for (const auto& [request, destination, alignment, inferred, compact] : the_outputs) {
    add_descriptor(key, destination);
    key.add(pack(alignment, static_cast<int>(request) + (compact ? 256 : 0)));
  }
  // Most calls have no epilogue, and every warm call pays for its key.
  if (program.empty()) {
    key.add(0);
  } else {
    program.encode(key, input_count());
  }
  key.add(pack(static_cast<int>(the_device.type), the_device.index));
  key.add(the_policy->key().words());
}

std::string to_string(const Problem& problem) {
  std::vector<std::string> parts;
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    if (!problem.has(i)) continue;
    parts.push_back(text(problem.input_name(i), ": ", problem.input(i),
                         problem.inputs[i].frozen ? " frozen" : ""));
  }
  for (const Field& field : problem.op->options.fields) {
    const Value value = field.get(problem.settings.data());
    if (value != field.default_value) parts.push_back(text(field.name, "=", to_string(value)));
  }
  std::string result = text(problem.op->name, "(", join(parts), ")");
  for (const ElementwiseProgram::Step& step : problem.epilogue.steps())
    result += text(" then ", step.name());
  for (int i = 0; i < std::ssize(problem.outputs); ++i) {
    if (!problem.destination(i)) continue;
    result += text(problem.accumulates(i) ? " added to " : " into ", problem.output_name(i), ": ",
                   problem.destination(i));
  }
  return result;
}

}  // namespace opweave
