#pragma once

#include <cstdint>

#include "kernels/common/element.hpp"

/// Operators that branch on their data gain little from vector code, and are written once for every
/// device, as *jobs*. A job is a plain struct of sizes and pointers to row-major arrays, and is
/// called for each of a number of independent *items*. There are three kinds:
///
/// - `job(item)` does an item alone.
/// - `job(item, team)` is called by each thread of a team. The team has `rank()`, `size()`, the
///   barrier `sync()`, and `any(bool)`, which all its threads must call.
/// - A check's `job(item)` gives a BadValue.
///
/// On the CPU an item is a step of a parallel loop, and a team is one thread. On a GPU an item is a
/// thread, and a team is a block.
namespace opweave::kernels {

/// The most adjacent lines, channels or positions in one item. The CPU takes as many as fill its
/// cache lines, and a GPU takes one, since there adjacent items run side by side.
inline constexpr int kMostItemWidth = 16;

struct BadValue {
  bool found = false;
  std::int64_t place = 0;
  std::int64_t value = 0;
};

/// An array of i32 or i64.
struct Integers {
  OW_HOST_DEVICE std::int64_t operator[](std::int64_t i) const {
    return element == Element::i32 ? static_cast<const std::int32_t*>(data)[i]
                                   : static_cast<const std::int64_t*>(data)[i];
  }

  const void* data = nullptr;
  Element element = Element::i64;
};

/// Positions on an axis, which count from its end if they are negative. Each is an item of a check.
struct AxisIndices {
  /// Gives -1 for one that is out of range. A GPU runs on after it has found such an index.
  OW_HOST_DEVICE std::int64_t operator[](std::int64_t i) const {
    const std::int64_t index = given[i];
    if (index < -size || index >= size) return -1;
    return index < 0 ? index + size : index;
  }
  OW_HOST_DEVICE BadValue operator()(std::int64_t i) const { return {(*this)[i] < 0, i, given[i]}; }

  Integers given;
  std::int64_t size;
};

/// Cuts `size` things into groups of `width`.
struct ItemGroups {
  struct Group {
    std::int64_t first;
    int count;
  };

  OW_HOST_DEVICE std::int64_t count() const { return (size + width - 1) / width; }
  OW_HOST_DEVICE Group operator[](std::int64_t group) const {
    const std::int64_t left = size - (group * width);
    return {group * width, left < width ? static_cast<int>(left) : width};
  }

  std::int64_t size;
  int width;
};

/// Sums and products of integers wrap around.
template <class T>
OW_HOST_DEVICE T wrapping_sum(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  } else {
    return a + b;
  }
}

template <class T>
OW_HOST_DEVICE T wrapping_product(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
  } else {
    return a * b;
  }
}

}  // namespace opweave::kernels
