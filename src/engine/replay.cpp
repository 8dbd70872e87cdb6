#include "engine/replay.hpp"

#include <algorithm>

#include "core/checked.hpp"

namespace opweave::graph {
namespace {

/// Copying this many bytes on a GPU costs about as much as a launch.
constexpr std::int64_t kMostStagedBytes = 64 << 10;
/// As the alignment of a GPU's allocations, it satisfies every plan.
constexpr std::int64_t kStagingAlignment = 256;
constexpr std::int64_t kMostRunsToRest = 256;

template <class Predicate>
bool any_place(const Step& step, const Predicate& holds) {
  return std::ranges::any_of(step.inputs, holds) || std::ranges::any_of(step.outputs, holds);
}

}  // namespace

bool ReplayPlan::is_at_rest(const Operand& operand) const {
  return !operand.moved_in || runs_ - *operand.moved_in >= runs_to_rest_;
}

ReplayPlan::Operand* ReplayPlan::operand_at(const Compiled& compiled, const Place& place) {
  if (!place || place.descriptor.size() == 0) return nullptr;
  const Buffer& buffer = compiled.program.buffers[place.buffer];
  if (buffer.space == Buffer::Space::input) return &operands_[buffer.index];
  if (buffer.space != Buffer::Space::output) return nullptr;
  return &operands_[compiled.signature.inputs.size() + buffer.index];
}

bool ReplayPlan::observe(const Compiled& compiled, std::span<const Array> inputs,
                         std::span<const Array> outputs) {
  const bool is_first = runs_++ == 0;
  if (is_first) {
    operands_.resize(inputs.size() + outputs.size());
    for (const Step& step : compiled.program.steps) {
      any_place(step, [&](const Place& place) {
        if (Operand* const operand = operand_at(compiled, place)) operand->is_used = true;
        return false;
      });
    }
  }
  bool is_stale = false;
  bool can_improve = false;
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    Operand& operand = operands_[i];
    if (!operand.is_used) continue;
    const Array& array = i < inputs.size() ? inputs[i] : outputs[i - inputs.size()];
    if (std::exchange(operand.address, array.data()) != array.data() && !is_first) {
      operand.moved_in = runs_;
      is_stale = std::exchange(operand.is_captured, false) || is_stale;
    }
    can_improve = can_improve || (!operand.is_captured && is_at_rest(operand));
  }
  if (is_stale) runs_to_rest_ = std::min(2 * runs_to_rest_, kMostRunsToRest);
  return !is_stale && !can_improve;
}

void ReplayPlan::choose(const Compiled& compiled, bool may_stage) {
  const auto& [signature, given_symbols, symbols, program] = compiled;
  staged_.clear();
  staging_bytes_ = 0;
  std::vector<bool> is_fixed(operands_.size());
  for (int i = 0; i < std::ssize(operands_); ++i) {
    Operand& operand = operands_[i];
    is_fixed[i] = operand.is_captured = operand.is_captured || is_at_rest(operand);
    if (is_fixed[i] || !may_stage || i >= std::ssize(signature.inputs)) continue;
    // Steps that update an input in place have to see their own writes.
    const bool is_updated = std::ranges::count(signature.aliasing, i, &Aliasing::input) > 0;
    const ByteRange extent = signature.inputs[i].descriptor.extent();
    if (is_updated || extent.size() > kMostStagedBytes) continue;
    staged_.push_back({i, extent, round_up(staging_bytes_ - extent.begin, kStagingAlignment)});
    staging_bytes_ = staged_.back().offset + extent.end;
    is_fixed[i] = true;
  }

  const auto moves = [&](const Place& place) {
    const Operand* const operand = operand_at(compiled, place);
    return operand != nullptr && !is_fixed[operand - operands_.data()];
  };
  const std::size_t count = program.steps.size();
  segments_.clear();
  for (std::size_t begin = 0, end = 0; begin < count; begin = ++end) {
    while (end < count && !any_place(program.steps[end], moves)) ++end;
    // One step among others is launched as quickly as its graph would be.
    if (end - begin > 1 || end - begin == count) segments_.push_back({begin, end});
  }

  // An input that no graph reads needs no copy.
  std::erase_if(staged_, [&](const StagedInput& staged) {
    const auto is_input = [&](const Place& place) {
      return operand_at(compiled, place) == &operands_[staged.input];
    };
    return std::ranges::none_of(segments_, [&](const Segment& segment) {
      return std::ranges::any_of(
          std::span(program.steps).subspan(segment.begin, segment.end - segment.begin),
          [&](const Step& step) { return any_place(step, is_input); });
    });
  });
}

}  // namespace opweave::graph
