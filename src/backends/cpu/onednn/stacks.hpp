#pragma once

#include <optional>

#include "opweave/extend/problem.hpp"

/// The operands of matmul, linear and their backwards as stacks: the batches of matrices that a
/// batched GEMM takes.
namespace opweave::onednn {

/// The shapes of a, b and the result y, all extended to the same rank.
struct Stacks {
  explicit Stacks(const Problem& problem);

  /// If b is one matrix, the shapes in which a and y are one tall matrix each.
  std::optional<Stacks> flattened() const;

  /// Whether the operator is `linear`, which multiplies by the transpose of b.
  bool linear;
  Shape a, b, y;
};

/// Whether an operand may have contiguous columns in place of contiguous rows.
enum class Order : std::uint8_t { rows, rows_or_columns };

/// `d` as a stack of this shape, if a GEMM can address it. A stack that only repeats its matrices
/// along an axis has size 1 there.
std::optional<Descriptor> as_stack(const Descriptor& d, const Shape& shape,
                                   Order order = Order::rows_or_columns);

/// Whether `d` can be addressed as a stack, but not once that is flattened.
bool flattening_copies(const Descriptor& d, const Shape& stack, const Shape& flat,
                       Order order = Order::rows_or_columns);

/// Returns a plan's operand as a stack. The operand is made row-major, unless `keep` is set and a
/// GEMM can address it as it is.
Descriptor settle(Descriptor& operand, const Shape& shape, bool keep,
                  Order order = Order::rows_or_columns);

/// Lays a plan's stack out with its matrices side by side, and gives it as that one wide matrix.
Descriptor side_by_side(Descriptor& operand);

/// A strided stack with each matrix transposed.
Descriptor transposed(const Descriptor& stack);

}  // namespace opweave::onednn
