#pragma once

#include <optional>

#include "backends/common/elementwise/epilogue_pass.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

namespace opweave::cpu {

/// The axes in order, but with this one last.
Dims order_ending_in(int axis, int rank);

/// An array as a matrix whose columns are this axis and adjacent: the stride of its rows.
std::optional<std::int64_t> row_stride_of(const Descriptor& array, int column_axis);

/// Makes the plan's first output such a matrix, and its bias plain f32. Gives the stride.
std::int64_t settle_as_matrix(const Problem& problem, Plan& plan, int column_axis);
/// `row_stride_of` an epilogue's operand, broadcast to the result.
std::optional<std::int64_t> operand_stride(const Problem& problem, int operand, int column_axis);

kernels::RowFunction function_of(Problem::Step step);

/// The result of one of our own products, with its bias and epilogue. The kernel does all the steps
/// whose operands it can address, and a pass does any after those.
class GemmEpilogue {
 public:
  /// Settles the plan's output, bias and epilogue operands. The kernel writes a matrix whose
  /// columns are this axis of the result.
  GemmEpilogue(const Problem& problem, Plan& plan, int column_axis);

  kernels::TileEpilogue bind(const Arguments& arguments) const;
  /// After the kernel.
  void complete(const Arguments& arguments) const { rest_->run(arguments); }

 private:
  static constexpr int kNone = -1;
  static constexpr int kOutput = -2;

  kernels::TileEpilogue epilogue_;
  /// Which inputs these are.
  int bias_;
  int addend_ = kNone;
  std::array<int, Epilogue::kMaxSteps> operands_ = {kNone, kNone, kNone, kNone};
  std::optional<EpiloguePasses> rest_;
};

}  // namespace opweave::cpu
