#pragma once

#include <map>
#include <memory>
#include <memory_resource>
#include <vector>

#include "core/layout/overlap.hpp"
#include "graph/ir/function.hpp"
#include "plan/cache/plan_cache.hpp"
#include "plan/output_planner.hpp"

/// A function planned for one signature and one value of each symbol: steps that run plans on
/// places in memory. It is immutable, and has no weights.
namespace opweave::graph {

/// The properties of a run's arrays that a program is specialized for.
struct Signature {
  struct Operand {
    /// Empty for an input that is left to its default, and for an output that is to be new.
    Descriptor descriptor = {};
    int alignment = kMaxAlignment;
    /// Only for an output.
    Request request = Request::write;

    friend bool operator==(const Operand&, const Operand&) = default;
  };

  /// The best that the output planner allows for an output. Lowering reaches it if the kernels can.
  Action best_action_for(int output) const {
    return best_action(outputs.empty() ? Request::write : outputs[output].request,
                       aliasing.empty() ? Aliasing::Kind::apart : aliasing[output].kind);
  }
  friend bool operator==(const Signature&, const Signature&) = default;

  std::vector<Operand> inputs;
  /// Empty if every output is written, and is new or laid out like a new array.
  std::vector<Operand> outputs;
  /// For each output, or empty if no destination overlaps an input.
  std::vector<Aliasing> aliasing = {};
};

/// A block of memory that steps use: part of the arena, one of the caller's arrays, or a constant.
struct Buffer {
  enum class Space : std::uint8_t { arena, input, output, constant };

  Space space = Space::arena;
  /// An index into the inputs, the outputs or the program's constants, according to `space`.
  int index = 0;
  // The size of a buffer in the arena, and its offset there.
  std::int64_t bytes = 0;
  std::int64_t offset = 0;
};

/// Where an array lies: a buffer, an offset and a layout. It is false for an absent operand.
struct Place {
  explicit operator bool() const { return buffer >= 0; }
  /// The array's bytes at a made-up base address, only for testing overlap with other places in the
  /// same buffer.
  Region region() const {
    constexpr std::uintptr_t kBase = std::uintptr_t{1} << 62;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return {reinterpret_cast<const void*>(kBase + offset), &descriptor};
  }

  int buffer = -1;
  /// The offset in bytes of the array's data handle. It counts from the start of a buffer in the
  /// arena, and from the data handle of any other buffer.
  std::int64_t offset = 0;
  Descriptor descriptor = {};
};

/// A problem with the plan cache's answer to it.
struct Choice {
  Problem problem;
  /// The entry's key in the plan cache, if it is there.
  Key key;
  PlanCache::Entry entry;
  /// What the policy's `operation_limit` counts for it.
  double operations = 0;
};

/// One run of a plan: a node's kernel, or a conversion of an input or a result.
struct Step {
  enum class Role : std::uint8_t { kernel, reorder, copy_back, add_back };

  Role role;
  /// The index of the node that the step computes or converts for, or -1 for a copy of one of the
  /// graph's inputs or outputs.
  int node;
  std::shared_ptr<const Plan> plan;
  std::pmr::vector<Place> inputs;
  std::pmr::vector<Place> outputs;
  Place workspace = {};
  /// Only for a kernel: the cache entry that its plan is from, and how each result is written.
  std::shared_ptr<const Choice> choice = {};
  std::pmr::vector<Action> actions = {};
  /// The option that a run's seed is added to, if there is one.
  const Field* seed = nullptr;
  /// The node's options for this program, if some of them are symbolic.
  std::shared_ptr<const Options> options = {};
};

struct Program {
  /// A constant value of the function, in the layout that some step reads.
  struct Form {
    ValueId value;
    Descriptor descriptor;
  };

  std::shared_ptr<const Function> function;
  std::vector<Buffer> buffers;
  /// Holds the lists of all steps in a few blocks, which are quick to fill and to free.
  std::unique_ptr<std::pmr::memory_resource> memory;
  std::vector<Step> steps;
  /// The steps from this one on only copy results to their destinations.
  std::size_t body_end = 0;
  std::vector<Form> constants;
  /// The first step that updates an input in place or adds to a destination. A run that fails there
  /// or later cannot be retried.
  std::optional<std::size_t> first_update = {};
  /// The destinations' layouts, or those of the new arrays.
  std::vector<Descriptor> outputs = {};
  /// The arena's size in bytes, and the most bytes of it that are live at one step.
  std::int64_t arena = 0;
  std::int64_t peak_live = 0;
  /// For each output whose destination overlaps an input and is not updated in place, the reason.
  std::map<int, std::string> copied_back = {};
  /// About how much memory the program holds, with its plans.
  std::int64_t bytes = 0;
  /// What a run is charged: its operations, and the bytes of its arena, outputs and constants.
  double operations = 0;
  double run_bytes = 0;
};

/// Whether writing to a place changes values that the caller had: an input, or a sum that is added
/// to.
bool changes_old_values(const Program& program, const Signature& signature, const Place& place);

}  // namespace opweave::graph
