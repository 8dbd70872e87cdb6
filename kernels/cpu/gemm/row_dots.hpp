#pragma once

#include <cstdint>

#include "kernels/common/element.hpp"

namespace opweave::kernels {

/// The dot products of a vector with each of some contiguous rows. It reads any floating type as it
/// is, and if there are few rows, the threads share each of them.
struct RowDots {
  /// Holds the sums of the rows' chunks.
  std::int64_t workspace() const { return rows * chunks() * std::int64_t{sizeof(double)}; }
  /// The result is f64 for f64 factors, and otherwise f32.
  void run(const void* matrix, const void* vector, void* result, void* workspace) const;

  /// A row is cut into chunks of a fixed length, so that any team gives the same bits.
  static constexpr std::int64_t kChunk = 8192;
  std::int64_t chunks() const { return (length + kChunk - 1) / kChunk; }

  Element element;
  std::int64_t rows;
  std::int64_t row_stride;
  std::int64_t length;
  int threads;
};

}  // namespace opweave::kernels
