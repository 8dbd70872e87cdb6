#pragma once

#include <memory>
#include <vector>

#include "core/layout/overlap.hpp"
#include "graph/ir/function.hpp"
#include "plan/cache/plan_cache.hpp"

/// A function planned for one signature: steps that run plans on places in memory. It is immutable,
/// and has no weights.
namespace opweave::graph {

/// All that a program depends on of the arrays of a run.
struct Signature {
  struct Operand {
    /// Empty for an input that is left to its default, and for an output that is to be new.
    Descriptor descriptor = {};
    int alignment = kMaxAlignment;

    friend bool operator==(const Operand&, const Operand&) = default;
  };

  static constexpr int kApart = -1;
  static constexpr int kPartialOverlap = -2;

  int overlap_of(int output) const { return overlaps.empty() ? kApart : overlaps[output]; }
  friend bool operator==(const Signature&, const Signature&) = default;

  std::vector<Operand> inputs;
  /// Empty if every output is to be new.
  std::vector<Operand> outputs;
  /// Empty if no destination overlaps an input. Otherwise, for each output: kApart,
  /// kPartialOverlap, or the one input that it overlaps, whose very elements it is.
  std::vector<int> overlaps = {};
  /// Only the first and last steps touch the caller's arrays, so the others can be replayed.
  bool self_contained = false;
};

struct Buffer {
  enum class Space : std::uint8_t { arena, input, output, constant };

  Space space = Space::arena;
  /// Among the inputs, the outputs or the program's constants.
  int index = 0;
  // For the arena.
  std::int64_t bytes = 0;
  std::int64_t offset = 0;
};

/// Where an array lies.
struct Place {
  explicit operator bool() const { return buffer >= 0; }
  /// At a made-up address, to be compared with other places in the same buffer.
  Region region() const {
    constexpr std::uintptr_t kBase = std::uintptr_t{1} << 62;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return {reinterpret_cast<const void*>(kBase + offset), &descriptor};
  }

  int buffer = -1;
  /// Of its data handle: from the start of an arena's buffer, and from any other's data handle.
  std::int64_t offset = 0;
  Descriptor descriptor = {};
};

/// A problem with the plan cache's answer to it.
struct Choice {
  Problem problem;
  Key key;
  PlanCache::Entry entry;
};

struct Step {
  enum class Role : std::uint8_t { kernel, reorder, copy_back };

  Role role;
  /// The node that it computes or serves, or -1.
  int node;
  std::shared_ptr<const Plan> plan;
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  Place workspace = {};
  /// For a kernel: where its plan is from, and what becomes of each result.
  std::shared_ptr<const Choice> choice = {};
  std::vector<Action> actions = {};
  /// The option that a run's seed is added to, if there is one.
  const Field* seed = nullptr;
};

struct Program {
  /// A constant value of the function, in the layout that some step reads.
  struct Form {
    ValueId value;
    Descriptor descriptor;
  };

  Function function;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// For a self-contained signature, the steps between the copies in and the copies out.
  std::size_t body_begin = 0;
  std::size_t body_end = 0;
  std::vector<Form> constants;
  /// The first step that updates an input in place. From there on a run cannot start again.
  std::optional<std::size_t> first_update = {};
  /// The destinations' layouts, or those of the new arrays.
  std::vector<Descriptor> outputs = {};
  std::int64_t arena = 0;
  std::int64_t peak_live = 0;
};

/// Rejects a destination whose dtype or shape is not that of the function's output.
void check_output(std::size_t i, const Descriptor& destination, const Function& function);

}  // namespace opweave::graph
