#pragma once

#include <array>
#include <vector>

#include "kernels/common/element.hpp"
#include "kernels/cpu/elementwise/loop_nest.hpp"

/// Elements that come from no input.
namespace opweave::kernels {

/// One element's value, in the first bytes of the array.
using Bits = std::array<std::byte, 8>;

struct Fill {
  std::int64_t element_size;
  /// Over one operand.
  std::vector<LoopNest> nests;
  int threads;
};

void run(const Fill& fill, const Bits& bits, void* out);

struct Range {
  Element element;
  bool accumulate;
  std::int64_t count;
  std::int64_t stride;  ///< In elements.
  int threads;
};

/// Element `i` is `start + i * step`.
void run(const Range& range, double start, double step, void* out);
void run(const Range& range, std::int64_t start, std::int64_t step, void* out);

}  // namespace opweave::kernels
