#pragma once

#include <cstdint>
#include <vector>

namespace opweave::kernels {

/// A small matmul or convolution, with its loops spelled out as lists of offsets. `places` lists
/// the output positions, `terms` lists the steps of the reduction, and `lanes` is the length of the
/// vectorized loop. For each place, term and lane, it adds a * b to out, where each operand is
/// indexed by the sum of the three offsets. Places may share elements of `out`.
struct Contraction {
  /// In elements.
  struct Offsets {
    std::int64_t a = 0;
    std::int64_t b = 0;
    std::int64_t out = 0;
  };
  /// The operands in which the lanes are adjacent elements. In the remaining operand, all lanes
  /// refer to one element.
  enum class Along : std::uint8_t { all, b_and_out, a_and_b };

  Along along = Along::all;
  std::int64_t lanes = 1;
  std::vector<Offsets> places = {};
  /// A term's offset in `out` is zero.
  std::vector<Offsets> terms = {};
};

void run(const Contraction& contraction, const float* a, const float* b, float* out);

}  // namespace opweave::kernels
