#include "engine/report.hpp"

#include <algorithm>

namespace opweave::graph {
namespace {

bool may_overlap(const Place& a, const Place& b) {
  return overlap(a.region(), b.region(), kQuickSearch) != Overlap::no;
}

}  // namespace

EngineReport report_of(const Program& program, const SharedState& shared,
                       std::span<const double> seconds) {
  EngineReport report{{}, {}, program.arena, program.peak_live};
  // For each buffer, what has been written to it and not overwritten.
  std::vector<std::vector<std::pair<int, Place>>> written(program.buffers.size());
  const auto operand_at = [&](const Place& place) {
    EngineReport::Operand operand{place.descriptor};
    if (const Buffer& buffer = program.buffers[place.buffer]; buffer.space == Buffer::Space::input)
      operand.input = shared.graph().inputs[buffer.index].name;
    for (const auto& [step, other] : written[place.buffer]) {
      if (may_overlap(place, other)) operand.steps.push_back(step);
    }
    return operand;
  };

  for (const Step& step : program.steps) {
    const int index = static_cast<int>(report.steps.size());
    EngineReport::Step& line = report.steps.emplace_back();
    const Node* const node = step.node >= 0 ? &program.function.nodes[step.node] : nullptr;
    if (node != nullptr) line.name = node->name;
    line.operation = step.choice ? node->operation() : "reorder";
    line.kernel = step.choice ? to_string(step.choice->entry->route().candidate) : "copy";
    line.detail = step.plan->detail;
    for (const Place& input : step.inputs) {
      if (input && program.buffers[input.buffer].space != Buffer::Space::constant)
        line.inputs.push_back(operand_at(input));
    }
    const auto first =
        std::ranges::find_if(step.outputs, [](const Place& p) { return p.buffer >= 0; });
    line.result = first->descriptor;
    line.action = step.choice                          ? step.actions[first - step.outputs.begin()]
                  : step.role == Step::Role::copy_back ? Action::copy_back
                  : step.role == Step::Role::add_back  ? Action::add_back
                                                       : Action::direct;
    if (step.choice && node->op->flops) line.flops = node->op->flops(step.choice->problem);
    if (!seconds.empty()) line.seconds = seconds[index];
    for (const Place& output : step.outputs) {
      if (!output) continue;
      std::erase_if(written[output.buffer],
                    [&](const auto& w) { return may_overlap(w.second, output); });
      written[output.buffer].emplace_back(index, output);
    }
  }
  const std::vector<std::string> names = shared.output_names();
  for (int i = 0; i < std::ssize(program.outputs); ++i)
    report.outputs.emplace_back(names.at(i), operand_at({i, 0, program.outputs[i]}));
  return report;
}

}  // namespace opweave::graph
