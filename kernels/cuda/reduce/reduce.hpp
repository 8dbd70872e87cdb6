#pragma once

#include <vector>

#include "kernels/cuda/threads/nest.hpp"
#include "kernels/cuda/threads/teams.hpp"

/// Reductions of strided arrays over any axes, in a fixed order, and their gradients.
namespace opweave::kernels::cuda::reductions {

/// Loops over three operands, with the innermost cut into chunks of up to eight elements. Strides
/// count elements.
struct ChunkNest {
  struct Chunk {
    Nest<3>::Offsets offsets;
    /// The number of its first element, in the order of the loops.
    std::int64_t index;
    int count;
  };

  ChunkNest() = default;
  /// `loops` are simplified. `around` are the loops outside this nest: their strides decide whether
  /// the first operand's runs start aligned.
  ChunkNest(std::span<const Loop> loops, std::span<const Loop> around, bool may_realign);

  std::int64_t count() const { return outer.count * cut.chunks; }

  /// Chunk number `index`. `start` is the first operand's base offset, and is included in the
  /// result.
  OW_HOST_DEVICE Chunk chunk(std::int64_t index, std::int64_t start = 0) const {
    const std::int64_t along = per_run.split(index);
    Nest<3>::Offsets offsets = outer.offsets(index);
    offsets.of[0] += start;
    const auto [first, size] = cut.chunk(along, offsets[0]);
    for (int i = 0; i < 3; ++i) offsets.of[i] += first * strides[i];
    return {offsets, (index * cut.length) + first, size};
  }

  Nest<3> outer;
  teams::Cut cut;
  Divisor per_run;
  std::int64_t strides[3] = {};
};

/// The offsets that each loop has a stride for. In a reduced loop, the output's stride is replaced
/// by one that counts positions, for argmin and argmax. In `apply_gradient`, the coefficients take
/// the place of `grad`.
enum Operand : std::uint8_t {
  kX = 0,
  kOut = 1,
  kGrad = 2,
  kPosition = kOut,
  kCoefficients = kGrad
};

/// How a reduction's elements are divided among threads.
struct Walk {
  Walk() = default;
  Walk(std::vector<Loop> kept, std::vector<Loop> reduced, int multiprocessors);

  /// The bytes of workspace for partial totals.
  std::int64_t workspace() const;

  Nest<3> results;
  /// The loops over the elements that make up one result.
  Nest<3> terms;
  /// The loops that are read in chunks: the reduced ones in a tiling of rows, and the kept ones in
  /// a tiling of columns.
  ChunkNest chunks;
  teams::Tiling tiling;
};

/// The reducers named for a gradient write the coefficients of kernels/common/reduce_gradients.inc.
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

/// A reduction to launch. Only `sum` takes f64.
struct Reduction {
  Reducer reducer = Reducer::sum;
  /// Also the type of a gradient's `grad`.
  Element input = Element::f32;
  Element output = Element::f32;
  bool accumulate = false;
  /// Divides a floating sum or a variance. For a gradient it is the count.
  double divisor = 1;
  /// For a gradient: the stride, in elements, from one array of coefficients to the next.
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
void apply_gradient(const Reduction& reduction, const ChunkNest& nest, const void* x,
                    const void* coefficients, void* grad_x, bool accumulate, StreamHandle stream);

}  // namespace opweave::kernels::cuda::reductions
