#pragma once

#include "core/driver.hpp"
#include "engine/stages.hpp"

namespace opweave::graph {

/// Decides which of a program's steps can be replayed as CUDA graphs, which have addresses built
/// in. It watches where the caller's arrays are in each run:
///
/// - An array that stays in place is captured at its address. Weights and state usually do.
/// - A small input that moves is staged: it is copied to a fixed buffer before each run.
/// - Any other array that moves is never copied. The steps that touch it are launched one by one,
///   and each stretch of steps between them is one graph.
///
/// An array counts as moving until it has stayed in place for some runs. That number doubles
/// whenever a captured array moves, so arrays that come and go cause few captures.
class ReplayPlan {
 public:
  /// Consecutive steps that are one graph.
  struct Segment {
    std::size_t begin;
    std::size_t end;
  };
  struct StagedInput {
    int input;
    /// The bytes that are copied, relative to the input's data handle.
    ByteRange extent;
    /// Where the data handle of the copy lies in the staging buffer.
    std::int64_t offset;
  };

  /// Records the addresses of a run. Gives whether the segments and staged inputs still suit them.
  bool observe(const Compiled& compiled, std::span<const Array> inputs,
               std::span<const Array> outputs);
  /// Chooses the segments and the staged inputs for the addresses that were last observed.
  void choose(const Compiled& compiled, bool may_stage);

  const std::vector<Segment>& segments() const { return segments_; }
  const std::vector<StagedInput>& staged() const { return staged_; }
  std::int64_t staging_bytes() const { return staging_bytes_; }

 private:
  /// One of the caller's arrays.
  struct Operand {
    /// Whether a step reads or writes any of its bytes.
    bool is_used = false;
    const std::byte* address = nullptr;
    /// The run in which it last moved, if it ever did.
    std::optional<std::int64_t> moved_in = {};
    bool is_captured = false;
  };

  bool is_at_rest(const Operand& operand) const;
  /// Null for a place in the arena or in a constant.
  Operand* operand_at(const Compiled& compiled, const Place& place);

  /// The inputs, and then the outputs.
  std::vector<Operand> operands_;
  std::int64_t runs_ = 0;
  std::int64_t runs_to_rest_ = 4;
  std::vector<Segment> segments_;
  std::vector<StagedInput> staged_;
  std::int64_t staging_bytes_ = 0;
};

}  // namespace opweave::graph
