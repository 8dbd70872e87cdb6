#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <vector>

/// Loops that walk several operands together.
namespace opweave::kernels {

inline constexpr int kMaxOperands = 16;

/// A number of bytes for each operand.
using Steps = std::array<std::int64_t, kMaxOperands>;
using Pointers = std::array<std::byte*, kMaxOperands>;
/// The run-time scalars of an elementwise function, such as a slope or a bound.
using Scalars = std::array<double, 8>;

struct Loop {
  std::int64_t size = 1;
  Steps strides = {};
};

/// Loops over part of an index space, in any order, and each operand's offset at their start.
struct Box {
  std::vector<Loop> loops;
  Steps offsets = {};
};

/// Orders the loops for the first operand, the outermost first, and joins those that step as one.
/// Gives the part of `loops` that holds the result.
inline std::span<Loop> simplify(std::span<Loop> loops) {
  std::ranges::sort(loops, [](const Loop& a, const Loop& b) {
    const auto key = [](const Loop& loop) {
      return std::pair(std::abs(loop.strides[0]), std::abs(loop.strides[1]));
    };
    return key(a) > key(b);
  });
  const auto continues = [](const Loop& outer, const Loop& inner) {
    return std::ranges::equal(outer.strides, inner.strides, {}, {},
                              [&](std::int64_t stride) { return inner.size * stride; });
  };
  std::size_t count = 0;
  for (const Loop& loop : loops) {
    if (loop.size == 1) continue;
    if (count > 0 && continues(loops[count - 1], loop)) {
      loops[count - 1] = {loops[count - 1].size * loop.size, loop.strides};
    } else {
      loops[count++] = loop;
    }
  }
  return loops.first(count);
}

/// Merges loops as `simplify` does, but keeps their order, so that a flat index means the
/// same element in the separately merged loops of different operands.
inline std::vector<Loop> joined(std::span<const Loop> loops) {
  std::vector<Loop> result;
  for (const Loop& loop : loops) {
    if (loop.size == 1) continue;
    const auto whole = [&](std::int64_t stride) { return loop.size * stride; };
    if (!result.empty() && std::ranges::equal(result.back().strides, loop.strides, {}, {}, whole)) {
      result.back() = {result.back().size * loop.size, loop.strides};
    } else {
      result.push_back(loop);
    }
  }
  return result;
}

}  // namespace opweave::kernels
