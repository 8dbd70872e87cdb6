#include "engine/report/report.hpp"

#include <algorithm>

namespace opweave::graph {
namespace {

bool may_overlap(const Place& a, const Place& b) {
  return overlap(a.region(), b.region(), kQuickSearch) != Overlap::no;
}

void append(EngineReport& report, const Visit& visit,
            const std::vector<std::string>& output_names) {
  const Program& program = visit.bound->compiled->program;
  report.arena = std::max(report.arena, program.arena);
  report.peak_live = std::max(report.peak_live, program.peak_live);
  // For each buffer, what has been written to it and not overwritten.
  std::vector<std::vector<std::pair<int, Place>>> written(program.buffers.size());
  const auto operand_at = [&](const Place& place) {
    EngineReport::Operand operand{place.descriptor};
    if (const Buffer& buffer = program.buffers[place.buffer]; buffer.space == Buffer::Space::input)
      operand.input = visit.input_names[buffer.index];
    for (const auto& [step, other] : written[place.buffer]) {
      if (may_overlap(place, other)) operand.steps.push_back(step);
    }
    return operand;
  };

  for (const Step& step : program.steps) {
    const int index = static_cast<int>(report.steps.size());
    EngineReport::Step& line = report.steps.emplace_back();
    const Node* const node = step.node >= 0 ? &program.function->nodes[step.node] : nullptr;
    if (node != nullptr) line.name = node->name;
    line.operation = step.choice ? node->operation() : "reorder";
    line.kernel = step.choice ? to_string(step.choice->entry->route().candidate) : "copy";
    line.detail = step.plan->detail;
    for (const Place& input : step.inputs) {
      if (!input) continue;
      if (program.buffers[input.buffer].space == Buffer::Space::constant) {
        line.constants.push_back(input.descriptor);
      } else {
        line.inputs.push_back(operand_at(input));
      }
    }
    line.workspace = step.plan->workspace;
    const auto first =
        std::ranges::find_if(step.outputs, [](const Place& p) { return p.buffer >= 0; });
    line.result = first->descriptor;
    line.action = step.choice                          ? step.actions[first - step.outputs.begin()]
                  : step.role == Step::Role::copy_back ? Action::copy_back
                  : step.role == Step::Role::add_back  ? Action::add_back
                                                       : Action::direct;
    if (step.choice && node->op->flops) line.flops = node->op->flops(step.choice->problem);
    if (const Buffer& buffer = program.buffers[first->buffer];
        !step.choice && buffer.space == Buffer::Space::output &&
        program.copied_back.contains(buffer.index)) {
      line.detail = "not in place: " + program.copied_back.at(buffer.index);
    }
    if (!visit.seconds.empty()) line.seconds = visit.seconds[&step - program.steps.data()];
    for (const Place& output : step.outputs) {
      if (!output) continue;
      line.results.push_back(output.descriptor);
      std::erase_if(written[output.buffer],
                    [&](const auto& w) { return may_overlap(w.second, output); });
      written[output.buffer].emplace_back(index, output);
    }
  }
  for (int i = 0; visit.gives_the_outputs && i < std::ssize(program.outputs); ++i)
    report.outputs.emplace_back(output_names.at(i), operand_at({i, 0, program.outputs[i]}));
}

}  // namespace

EngineReport report_of(std::span<const Visit> visits,
                       const std::vector<std::string>& output_names) {
  EngineReport report;
  for (const Visit& visit : visits) append(report, visit, output_names);
  return report;
}

}  // namespace opweave::graph
