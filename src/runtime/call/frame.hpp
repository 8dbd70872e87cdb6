#pragma once

#include <memory>
#include <vector>

#include "opweave/invoke.hpp"
#include "plan/output_planner.hpp"
#include "runtime/call/input_staging.hpp"
#include "runtime/packed_weights.hpp"
#include "runtime/plan_table.hpp"

namespace opweave {

/// All that is known of one call as it goes from description to decision to execution. A context
/// reuses its frames, so that a warm call allocates nothing.
struct Frame {
  struct Input {
    const Array* array = nullptr;  ///< Null if absent.
    Staging staging = Staging::none;
    std::int64_t scratch_offset = 0;
    PackedWeights::Form packed = {};
  };
  struct Result {
    const Array* destination = nullptr;  ///< Null if there is none.
    bool skipped = false;                ///< The caller asked to skip it.
    OutputDecision decision = {};
    /// If the call was planned again with this output `compact`, the decision that led to that.
    /// `explain` and strict errors give it as the reason for the temporary.
    std::optional<OutputDecision> cause_of_compacting = {};
    std::int64_t scratch_offset = 0;
  };

  /// Fills in the operands and the problem. Checks what is not in the key: counts, devices,
  /// writability and run-time options. A call without operands is on `device`.
  void describe(const Call& call, const std::shared_ptr<const PlanningPolicy>& policy,
                Device device = {});
  /// Asks input staging and the output planner about each operand, and lays out scratch memory.
  void decide();

  const Route& route() const { return binding->entry->route(); }

  Problem problem;
  Key key;
  /// Null on the CPU.
  Queue* queue = nullptr;
  bool capturing = false;
  std::shared_ptr<Binding> binding;
  std::vector<Input> inputs;
  std::vector<Result> outputs;
  /// Scratch memory holds the temporaries, then a workspace that the kernel and the conversions
  /// use in turn.
  std::int64_t workspace_offset = 0;
  std::int64_t scratch_bytes = 0;
  /// Whether execution has come so far that one of the caller's destinations may have changed.
  bool destination_touched = false;

  std::vector<Region> input_regions;
  std::vector<Region> output_regions;
  RegionIndex output_index;
  std::vector<const void*> input_data;
  std::vector<void*> output_data;
};

}  // namespace opweave
