#pragma once

#include <cstdint>

#include "kernels/common/element.hpp"

/// How a kernel that checks indices or class targets tells the host and later kernels of a bad one.
namespace opweave::kernels::cuda {

struct OutOfRange {
  bool found;
  /// Which array of indices holds the bad value, or the position of a bad target.
  std::int64_t place;
  std::int64_t value;
};

/// Chooses the bad index that the CPU backend would report: the largest value at the first place.
OW_HOST_DEVICE inline OutOfRange operator+(const OutOfRange& a, const OutOfRange& b) {
  if (!a.found || !b.found) return a.found ? a : b;
  return (a.place != b.place ? a.place < b.place : a.value > b.value) ? a : b;
}

/// Lives in page-locked host memory, and keeps the first out-of-range index until the host clears
/// it.
struct ErrorFlag {
  /// Identifies the plan that found the index, and is 0 while the flag is clear. It is written
  /// last, so the host never sees half a report.
  std::uint64_t sender;
  OutOfRange bad_index;
};

/// Tells a checking kernel which flag to set, and what to write as the sender.
struct ErrorReport {
  ErrorFlag* error_flag;
  /// One word for all flags, which is set after the flag. It is all that the host has to watch.
  std::uint32_t* alarm;
  std::uint64_t sender;
};

}  // namespace opweave::kernels::cuda
