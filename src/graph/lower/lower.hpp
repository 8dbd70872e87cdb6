#pragma once

#include "graph/lower/program.hpp"
#include "runtime/context_state.hpp"

namespace opweave::graph {

/// Where it would save a copy if a value's producer wrote it.
struct PlacementHints {
  /// Memory that several values may share: an output, or a buffer of the arena.
  struct SharedBuffer {
    int output = -1;
    std::int64_t bytes = 0;
  };
  struct Hint {
    int shared_buffer;
    std::int64_t offset;
    Descriptor descriptor;
  };

  std::vector<SharedBuffer> buffers;
  /// For each value, or empty.
  std::vector<std::optional<Hint>> of;
};

/// A function's steps, before the arena is laid out.
struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::size_t body_begin = 0;
  std::size_t body_end = 0;
  std::vector<Program::Form> constants;
  /// For each value: the layout that it got, and the one that each of its readers took it in.
  std::vector<Descriptor> layouts;
  std::vector<std::vector<Descriptor>> demands;
};

/// What lowering needs beside the function.
struct Target {
  const Signature& signature;
  /// One for each output.
  std::span<const Signature::Operand> outputs;
  /// The engine's, with its policy, device and store.
  ContextState& context;
  /// The caller's.
  Stats& stats;
};

/// Takes each node's plan from the plan cache, in order. A kernel chooses its result's layout,
/// unless it can grant a hint at no cost. Each conversion that a plan needs becomes a step, which
/// later readers share.
Schedule lower(const Function& function, const Target& target, const PlacementHints& hints);

/// Goes back from the outputs through a first schedule, to find the copies that another place would
/// save.
PlacementHints find_hints(const Function& function, const Target& target, const Schedule& schedule);

/// Lets steps overwrite inputs that are no longer needed, and gives each buffer its offset.
void plan_arena(Program& program, const Signature& signature);

/// All of those.
Program make_program(Function function, const Signature& signature, ContextState& context,
                     Stats& stats);

/// For each output, a dense strided layout like the one that it has when nothing is hinted.
std::vector<Descriptor> preferred_layouts(const Function& function, const Signature& signature,
                                          ContextState& context, Stats& stats);

}  // namespace opweave::graph
