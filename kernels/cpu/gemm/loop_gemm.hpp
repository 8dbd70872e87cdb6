#pragma once

#include <cstdint>
#include <vector>

#include "kernels/common/element.hpp"

namespace opweave::kernels {

/// `result += left * right` over a nest of loops with any strides, in f64, f32 or an integer type.
/// That covers matmuls, convolutions and their gradients. Sums of integers wrap around.
struct LoopGemm {
  /// How far each operand is moved, in elements.
  struct Offsets {
    std::int64_t left = 0;
    std::int64_t right = 0;
    std::int64_t result = 0;
  };
  struct Loop {
    std::int64_t size = 1;
    Offsets strides = {};
  };
  /// Loops that count as one, with the innermost first.
  using Nest = std::vector<Loop>;

  static std::int64_t size_of(const Nest& nest);

  std::int64_t workspace() const;
  void run(const void* left, const void* right, void* result, void* workspace) const;

  Element element = Element::f64;
  /// These do not move the right factor.
  Nest rows = {};
  /// These do not move the left factor, and are the ones that are vectorized.
  Nest columns = {};
  /// These are summed over. No loop anywhere is empty.
  Nest depth = {};
  Nest batch = {};
  /// These run one step after another, because their steps reach the same elements of the result.
  /// They need `accumulates`.
  Nest passes = {};
  bool accumulates = false;
  int threads = 1;
};

}  // namespace opweave::kernels
