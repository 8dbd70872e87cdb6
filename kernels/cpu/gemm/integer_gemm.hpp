#pragma once

#include <cstdint>
#include <vector>

namespace opweave::kernels {

/// A batched matmul of integers with any strides. The factors and the result have one size of
/// element, and the sums wrap around, so signed and unsigned types give the same bits.
struct IntegerGemm {
  /// A loop, with how many elements each of its steps moves each operand by.
  struct Loop {
    std::int64_t size = 1;
    std::int64_t left = 0;
    std::int64_t right = 0;
    std::int64_t result = 0;
  };

  /// Each thread packs so many steps of the depth at a time, with room for two 64-byte vectors
  /// each.
  static constexpr std::int64_t kPanelDepth = 256;
  static constexpr std::int64_t kPanelBytes = kPanelDepth * 2 * 64;

  std::int64_t workspace() const { return threads * kPanelBytes; }
  void run(const void* left, const void* right, void* result, void* workspace) const;

  /// In bytes: 1, 4 or 8.
  std::int64_t element_size = 4;
  /// It does not move the right factor.
  Loop rows = {};
  /// It does not move the left factor, and is the one that is vectorized.
  Loop columns = {};
  /// The only loop that may have no steps.
  Loop depth = {};
  std::vector<Loop> batch = {};
  bool accumulates = false;
  int threads = 1;
};

}  // namespace opweave::kernels
