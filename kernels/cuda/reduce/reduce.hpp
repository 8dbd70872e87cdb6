#pragma once

#include <vector>

#include "kernels/cuda/threads/nest.hpp"
#include "kernels/cuda/threads/teams.hpp"

/// Reductions of strided arrays over any axes, in a fixed order, and their gradients.
namespace opweave::kernels::cuda::reductions {

/// Loops over three operands, with the innermost cut into pieces. Strides count elements.
struct PieceNest {
  struct Piece {
    Nest<3>::Offsets offsets;
    /// The number of its first element, in the order of the loops.
    std::int64_t index;
    int count;
  };

  PieceNest() = default;
  /// `loops` are simplified. The first operand starts at sums of the strides of `around`.
  PieceNest(std::span<const Loop> loops, std::span<const Loop> around, bool may_realign);

  std::int64_t count() const { return outer.count * cut.pieces; }

  /// `start` is where the first operand starts, and is part of its offset.
  OW_HOST_DEVICE Piece piece(std::int64_t index, std::int64_t start = 0) const {
    const std::int64_t along = per_run.split(index);
    Nest<3>::Offsets offsets = outer.offsets(index);
    offsets.of[0] += start;
    const auto [first, size] = cut.piece(along, offsets[0]);
    for (int i = 0; i < 3; ++i) offsets.of[i] += first * strides[i];
    return {offsets, (index * cut.length) + first, size};
  }

  Nest<3> outer;
  teams::Cut cut;
  Divisor per_run;
  std::int64_t strides[3] = {};
};

/// The operands of the loops. Reduced loops count positions in place of the output's offset, and
/// `apply_gradient` has coefficients in place of `grad`.
enum Operand : std::uint8_t {
  kX = 0,
  kOut = 1,
  kGrad = 2,
  kPosition = kOut,
  kCoefficients = kGrad
};

/// Which thread takes which elements.
struct Walk {
  Walk() = default;
  Walk(std::vector<Loop> kept, std::vector<Loop> reduced, int multiprocessors);

  /// Bytes for the totals of parts.
  std::int64_t workspace() const;

  Nest<3> results;
  /// The elements of one result.
  Nest<3> terms;
  /// The reduced loops for rows, and the kept ones for columns.
  PieceNest pieces;
  teams::Tiling tiling;
};

/// A gradient's reducer gives the coefficients of common/reduce_gradients.inc.
enum class Reducer : std::uint8_t {
  sum,
  product,
  variance,
  all,
  any,
  min,
  max,
  argmin,
  argmax,
  min_gradient,
  max_gradient,
  product_gradient,
  variance_gradient,
};

/// Of f64, only the sum.
struct Reduction {
  Reducer reducer = Reducer::sum;
  /// Also the type of a gradient's `grad`.
  Element input = Element::f32;
  Element output = Element::f32;
  bool accumulate = false;
  /// Divides a floating sum or a variance. For a gradient it is the count.
  double divisor = 1;
  /// Elements from one of a gradient's arrays of coefficients to the next.
  std::int64_t plane = 0;
  Walk walk = {};
};

struct Buffers {
  const void* x;
  void* out;
  void* workspace;
  const void* grad = nullptr;
};

void launch(const Reduction& reduction, const Buffers& buffers, StreamHandle stream);

/// What a gradient's reducer writes.
struct CoefficientArrays {
  int count;
  Element element;
};

CoefficientArrays coefficients_of(Reducer reducer);

/// The gradient of x, from x and the coefficients that `reduction` wrote. `nest` walks x, its
/// gradient and the coefficients. The gradient may be exactly x.
void apply_gradient(const Reduction& reduction, const PieceNest& nest, const void* x,
                    const void* coefficients, void* grad_x, bool accumulate, StreamHandle stream);

}  // namespace opweave::kernels::cuda::reductions
