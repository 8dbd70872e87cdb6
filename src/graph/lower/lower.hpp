#pragma once

#include "graph/lower/program.hpp"
#include "runtime/context_state.hpp"

namespace opweave::graph {

/// For each value, the place where its producer should write it to save a later copy: a graph
/// output, a slice of a concat's result, or a buffer in the layout that all its consumers read.
struct PlacementHints {
  /// Memory that several values may share: an output, or a buffer of the arena.
  struct SharedBuffer {
    /// The index of the output, or -1 for a buffer of `bytes` bytes in the arena.
    int output = -1;
    std::int64_t bytes = 0;
    /// The output is added to, so only the kernel that computes it may go there.
    bool accumulates = false;
  };
  struct Hint {
    int shared_buffer;
    std::int64_t offset;
    Descriptor descriptor;
  };

  std::vector<SharedBuffer> buffers;
  /// Indexed by ValueId. The vector is empty in the first lowering, which has no hints.
  std::vector<std::optional<Hint>> of;
};

/// A function's steps, before the arena is laid out.
struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::size_t body_begin = 0;
  std::size_t body_end = 0;
  std::vector<Program::Form> constants;
  /// For each value: the layout that it got, and the layout in which each of its consumers reads
  /// it.
  std::vector<Descriptor> layouts;
  std::vector<std::vector<Descriptor>> demands;
};

/// What lowering needs beside the function.
struct Target {
  const Signature& signature;
  /// One for each output.
  std::span<const Signature::Operand> outputs;
  /// The engine's context, with its policy, device and store.
  ContextState& context;
  /// The counters of the caller's context.
  Stats& stats;
};

/// Turns the nodes into steps, in order, with plans from the plan cache. A kernel chooses its
/// result's layout, unless it can follow a placement hint at no cost. Each conversion that a plan
/// needs becomes a step, whose result later consumers share.
Schedule assign_layouts(const Function& function, const Target& target,
                        const PlacementHints& hints);

/// Walks back from the outputs through a schedule that was made without hints, and finds the copies
/// that writing a value to another place would save.
PlacementHints find_hints(const Function& function, const Target& target, const Schedule& schedule);

/// Lets steps overwrite inputs that are no longer needed, and gives each buffer its offset.
void plan_arena(Program& program, const Signature& signature);

/// Lowers the function once without hints and once with those that `find_hints` gives, and then
/// plans the arena.
Program make_program(Function function, const Signature& signature, ContextState& context,
                     Stats& stats);

/// For each output, a dense strided layout like the one that it has when nothing is hinted.
std::vector<Descriptor> preferred_layouts(const Function& function, const Signature& signature,
                                          ContextState& context, Stats& stats);

}  // namespace opweave::graph
