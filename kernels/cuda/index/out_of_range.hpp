#pragma once

#include <cstdint>

#include "kernels/common/element.hpp"

/// How a kernel that checks indices or class targets tells the host and later kernels of a bad one.
namespace opweave::kernels::cuda {

struct OutOfRange {
  bool found;
  /// The number of an array of indices, or the position of a target.
  std::int64_t place;
  std::int64_t value;
};

/// The one that the CPU names: the largest value at the first place.
OW_HOST_DEVICE inline OutOfRange operator+(const OutOfRange& a, const OutOfRange& b) {
  if (!a.found || !b.found) return a.found ? a : b;
  return (a.place != b.place ? a.place < b.place : a.value > b.value) ? a : b;
}

/// In page-locked host memory. It keeps the first stray until the host empties it.
struct ErrorFlag {
  /// Null while it is empty. It is written last.
  const void* sender;
  OutOfRange bad_index;
};

struct ErrorReport {
  ErrorFlag* error_flag;
  const void* sender;
};

}  // namespace opweave::kernels::cuda
