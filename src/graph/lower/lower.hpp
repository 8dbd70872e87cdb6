#pragma once

#include "graph/lower/kernel_choice.hpp"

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
  std::unique_ptr<std::pmr::memory_resource> memory;
  std::vector<Step> steps;
  std::size_t body_end = 0;
  std::vector<Program::Form> constants;
  /// Only from a lowering without hints.
  NaturalLayouts layouts;
};

/// Turns the nodes into steps, in order, with plans from the plan cache. A kernel chooses its
/// result's layout, unless it can follow a placement hint at no cost. Each conversion that a plan
/// needs becomes a step, whose result later consumers share.
Schedule assign_layouts(const SizedTarget& target, KernelChoices& choices,
                        const PlacementHints& hints);

/// Walks back from the outputs, and finds the copies that writing a value to another place would
/// save. `layouts` may be those of another shape.
PlacementHints find_hints(const SizedTarget& target, KernelChoices& choices,
                          const NaturalLayouts& layouts);

/// Lets steps overwrite inputs that are no longer needed, and gives each buffer its offset.
/// With `in_haste`, an arena that is a quarter larger than need be will do.
void plan_arena(Program& program, bool in_haste);
/// Has kernels write straight over the inputs that are also destinations, where they can. Fills
/// `Program::copied_back` for the others.
void update_inputs_in_place(Program& program, const Signature& signature);
/// Asks the output planner whether a kernel's result may lie in an input's buffer.
bool may_overwrite(const Step& step, int output, const Place& input);
/// Whether the place is all of a buffer in the arena.
bool fills_buffer(const Program& program, const Place& place);

/// Assigns layouts with the hints that `find_hints` gives, and then plans the arena. Unless the
/// precedents have the natural layouts, a first lowering without hints finds those.
Program make_program(const Target& target);

/// For each output, a dense strided layout like the one that it has when nothing is hinted.
std::vector<Descriptor> preferred_layouts(const Target& target);

}  // namespace opweave::graph
