// An output whose destination is one of the inputs, such as a KV cache, is first lowered like any
// other that overlaps an input: into the arena, and copied back at the end. This removes that copy
// where the kernels can write over the input, and otherwise notes why it stays.

#include <algorithm>

#include "graph/lower/lower.hpp"

namespace opweave::graph {
namespace {

/// The most kernels in a row that update one input.
constexpr int kLongestChain = 64;

class Update {
 public:
  Update(Program& program, int input) : program_(program), input_(input) {}

  /// Makes the steps that compute `result` write over the input. Gives an empty text if it did, and
  /// otherwise the reason why not.
  std::string redirect(const Place& result, const Place& destination) {
    if (!fills_buffer(program_, result))
      return "the new value is a view, or a part of another array";
    if (!result.descriptor.matches(destination.descriptor)) {
      return text("the new value is computed as ", result.descriptor, ", and the array is ",
                  destination.descriptor);
    }
    std::string reason = trace_back(result);
    if (!reason.empty()) return reason;
    for (const auto& [step, output] : chain_) {
      const int buffer = step->outputs[output].buffer;
      if (overwrites_) step->actions[output] = Action::in_place;
      for (Step& other : program_.steps) {
        for (std::pmr::vector<Place>* places : {&other.inputs, &other.outputs}) {
          for (Place& place : *places) {
            if (place.buffer == buffer) place.buffer = destination.buffer;
          }
        }
      }
    }
    return {};
  }

 private:
  using Steps = std::vector<Step>::iterator;

  bool is_input(const Place& place) const {
    return place && program_.buffers[place.buffer].space == Buffer::Space::input &&
           program_.buffers[place.buffer].index == input_;
  }

  Steps next_reader(Steps after, int buffer) const {
    return std::find_if(after + 1, program_.steps.end(), [&](const Step& step) {
      return std::ranges::count(step.inputs, buffer, &Place::buffer) > 0;
    });
  }

  std::string name_of(const Step& step) const {
    if (step.node < 0) return "a copy to an output";
    const Node& node = program_.function->nodes[step.node];
    return text(node.operation(), node.name.empty() ? "" : text(" in '", node.name, "'"));
  }

  /// Follows `result` back through kernels that each may overwrite the value before, as far as the
  /// input. On success those are added to `chain_`, and the text is empty.
  std::string trace_back(const Place& result, int depth = 0) {
    const auto writer = std::ranges::find_if(program_.steps, [&](const Step& step) {
      return std::ranges::count(step.outputs, result.buffer, &Place::buffer) > 0;
    });
    if (writer == program_.steps.end()) return "no step computes the new value";
    const auto output =
        static_cast<int>(std::ranges::find(writer->outputs, result.buffer, &Place::buffer) -
                         writer->outputs.begin());
    if (!writer->choice || writer->actions[output] != Action::direct ||
        !fills_buffer(program_, writer->outputs[output])) {
      return text(name_of(*writer), " copies the new value together");
    }
    const auto reads_input = [&](const Step& step) {
      return std::ranges::any_of(step.inputs, [&](const Place& place) { return is_input(place); });
    };
    const auto late_reader = std::find_if(writer, program_.steps.end(), reads_input);
    std::string reason = late_reader == program_.steps.end()
                             ? "the new value is not computed from the old"
                             : text(name_of(*late_reader), " still reads the old value");
    for (const Place& operand : writer->inputs) {
      const bool is_old = is_input(operand);
      if (!is_old && (!operand || !fills_buffer(program_, operand) || depth == kLongestChain))
        continue;
      if (!may_overwrite(*writer, output, operand)) {
        if (is_old) reason = text(name_of(*writer), " cannot write over the old value");
      } else if (const auto reader = next_reader(writer, operand.buffer);
                 reader != program_.steps.end()) {
        if (is_old) reason = text(name_of(*reader), " reads the old value after the update");
      } else if (is_old || trace_back(operand, depth + 1).empty()) {
        chain_.emplace_back(&*writer, output);
        return {};
      }
    }
    if (depth > 0 || late_reader != program_.steps.end()) return reason;
    // The old value is no longer needed by then, so the kernel simply writes there.
    overwrites_ = false;
    chain_.emplace_back(&*writer, output);
    return {};
  }

  Program& program_;
  int input_;
  bool overwrites_ = true;
  /// Each kernel with its output.
  std::vector<std::pair<Step*, int>> chain_;
};

std::string update(Program& program, const Signature& signature, const Step& last, int output) {
  if (signature.best_action_for(output) != Action::in_place)
    return "the array overlaps other inputs, or only a part of one";
  const int input = signature.aliasing[output].input;
  if (signature.inputs[input].alignment != kMaxAlignment)
    return text("the array's address is no multiple of ", kMaxAlignment);
  return Update(program, input).redirect(Place(last.inputs[0]), Place(last.outputs[0]));
}

}  // namespace

void update_inputs_in_place(Program& program, const Signature& signature) {
  if (signature.aliasing.empty()) return;
  for (std::size_t i = program.steps.size(); i-- > program.body_end;) {
    const Step& last = program.steps[i];
    const int output = program.buffers[last.outputs[0].buffer].index;
    if (last.role != Step::Role::copy_back || signature.aliasing[output] == Aliasing{}) continue;
    if (std::string reason = update(program, signature, last, output); reason.empty()) {
      program.steps.erase(program.steps.begin() + static_cast<std::ptrdiff_t>(i));
    } else {
      program.copied_back[output] = std::move(reason);
    }
  }
}

}  // namespace opweave::graph
