#pragma once

#include <optional>

#include "backends/cpu/elementwise/maps.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

namespace opweave::cpu {

/// The axes in order, but with this one last.
Dims order_ending_in(int axis, int rank);

/// An array as a matrix whose columns are this axis and adjacent: the stride of its rows.
std::optional<std::int64_t> row_stride_of(const Descriptor& array, int column_axis);

/// Makes the plan's first output such a matrix, and its bias plain f32. Gives the stride.
std::int64_t lay_out_as_matrix(const Problem& problem, Plan& plan, int column_axis);
/// `row_stride_of` an epilogue's operand, broadcast to the result.
std::optional<std::int64_t> operand_stride(const Problem& problem, int operand, int column_axis);

/// The result of one of our own f32 matmuls or convolutions, with its bias and epilogue. An
/// addition and then a clamp or a hard swish are done in registers, and any other steps on each
/// tile.
class GemmEpilogue {
 public:
  /// Chooses the layouts of the plan's output, bias and epilogue operands. The kernel writes a
  /// matrix whose columns are this axis of the result.
  GemmEpilogue(const Problem& problem, Plan& plan, int column_axis);

  kernels::TileEpilogue bind(const Arguments& arguments) const;

 private:
  static constexpr int kNone = -1;
  static constexpr int kOutput = -2;

  kernels::RegisterEpilogue registers_;
  /// Which inputs these are.
  int bias_;
  int addend_ = kNone;
  TileSteps steps_;
};

}  // namespace opweave::cpu
