#pragma once

#include <string_view>

#include "backends/common/elementwise/tape_builder.hpp"
#include "backends/common/layouts.hpp"
#include "ops/elementwise/program_analysis.hpp"

namespace opweave {

/// One elementwise pass. It runs on the outputs and then the inputs.
using MapPass = std::function<void(const kernels::Pointers&, const kernels::Scalars&, Queue*)>;

struct SumPass {
  /// In bytes, and a multiple of kStorageAlignment.
  std::int64_t workspace = 0;
  std::function<void(const void* from, void* to, void* workspace, Queue*)> run;
};

/// The two passes that a backend supplies. The elementwise operators, their gradients, copy,
/// concat, split and epilogues are planned from them, in the same way for every device.
struct Mapper {
  /// Applies a functor of kernels/common/functor_table.inc to the inputs that follow the output in
  /// `operands`, or copies and converts if it has no name.
  MapPass map(const Problem& problem, std::string_view functor, const Shape& shape,
              std::span<const MapOperand> operands) const {
    return interpret(problem, tape_of(functor, operands), shape);
  }

  /// Runs a tape at each index of `shape`. Declines if it lacks a functor for the dtypes.
  MapPass (*interpret)(const Problem&, const LoweredTape&, const Shape& shape);
  /// Sums floats over the axes along which `to` broadcasts to `from`.
  SumPass (*sum)(const Problem&, const Descriptor& from, const MapOperand& to);
};

/// A tape as a pass over the arrays of a plan, in the shape of the tape's first output.
class TapePass {
 public:
  TapePass(Mapper mapper, const Problem& problem, LoweredTape lowered)
      : map_(mapper.interpret(problem, lowered, lowered.operands[0].descriptor.shape())),
        sources_(std::move(lowered.sources)) {}

  void run(const Arguments& arguments, std::span<void* const> outputs,
           const kernels::Scalars& scalars = {}) const {
    map_(addresses_of(sources_, arguments, outputs), scalars, arguments.queue);
  }

 private:
  MapPass map_;
  std::vector<int> sources_;
};

/// The steps of an epilogue that a kernel leaves undone, as one pass over its finished output.
class EpiloguePass {
 public:
  /// The steps from number `first` on, over the plan's first output. Their operands' layouts in the
  /// plan are made addressable.
  EpiloguePass(Mapper mapper, const Problem& problem, Plan& plan, std::size_t first = 0);

  void run(const Arguments& arguments) const {
    if (pass_) pass_->run(arguments, arguments.outputs.first(1));
  }

 private:
  /// Empty if there is nothing to do.
  std::optional<TapePass> pass_;
};

/// Each operator's name with its planning function.
using Planners = std::vector<std::pair<std::string, Planner>>;

Planners mapped_planners(Mapper mapper);

void add_elementwise_planners(Planners& planners, Mapper mapper);
void add_movement_planners(Planners& planners, Mapper mapper);
void add_quantization_planners(Planners& planners, Mapper mapper);

/// The plan of a binary operator's two gradients.
Plan plan_broadcast_backward(Mapper mapper, const Problem& problem);

}  // namespace opweave
