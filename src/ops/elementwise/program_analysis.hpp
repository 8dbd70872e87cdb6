#pragma once

#include <optional>
#include <vector>

#include "opweave/extend/problem.hpp"

/// What inference, kernels and passes ask of an elementwise program.
namespace opweave {

/// A step as a call of its operator on single elements of these dtypes, with its result inferred.
/// A number among the arguments has no dtype yet, and gets one here.
Problem step_problem(const ElementwiseProgram::Step& step,
                     std::span<const std::optional<DType>> dtypes);

/// The `step_problem` of each step from `first` on, in a program whose value before that step has
/// the dtype `head`. With `unrounded`, f32 stands in for the half types, as it does in a kernel.
std::vector<Problem> step_problems(const Problem& problem, std::optional<DType> head,
                                   bool unrounded = false, int first = 0);

/// The dtype that a number has in a step whose other arguments have these dtypes.
DType dtype_of_numbers(std::span<const std::optional<DType>> dtypes);

/// The `infer` of the `elementwise` operator.
Specs infer_program(const Problem& problem);
/// Checks the epilogue of an operator whose first result is `result`.
void check_epilogue(const Problem& problem, Spec result);

/// Whether the program is sure to be within the limits of every backend's interpreter. It is told
/// how many of the steps' arguments are bool, since each of those may cost a conversion.
bool fits_every_kernel(const ElementwiseProgram& program, int bool_arguments);

/// Whether a rounding error in an earlier value may make one of the steps jump.
bool may_jump(const ElementwiseProgram& program);

/// A step that is the only reader of the value before it, and otherwise reads at most one operand.
/// Kernels do such steps in registers, and vendors' libraries as post-ops.
struct ChainLink {
  struct Bounds {
    float low;
    float high;
  };

  /// By its shorthand, or else by its operator's name.
  bool is(std::string_view name) const { return step->name() == name; }
  /// For `relu`, and for a `clamp` whose bounds are not NaN.
  std::optional<Bounds> clamp_bounds() const;

  const ElementwiseProgram::Step* step;
  /// The operand's index among the problem's inputs, or -1.
  int input = -1;
  /// Whether no other step reads that operand, so that the result may overwrite it.
  bool is_only_reader = false;
};

/// The steps at the start of the problem's epilogue that are links of a chain.
std::vector<ChainLink> leading_links(const Problem& problem);

/// Whether the epilogue has nothing left to do after its first `done` steps, which are links.
bool is_finished_after(const Problem& problem, std::size_t done);

/// Whether the epilogue only clamps after its first `done` steps. It then gives the same for a
/// value that was rounded to a half type there.
bool only_clamps_after(const Problem& problem, std::size_t done);

}  // namespace opweave
