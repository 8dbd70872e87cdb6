#pragma once

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// Changing any of these builds no new plan.
///
/// Take the element at row-major position `i` of the logical shape, and read `seed` and `offset`
/// as unsigned. Its random number is word `i % 4` of Philox4x32-10 with the key `seed` and the
/// counter `(offset + i / 4) % 2^64`, both with the low word first and the counter's last two words
/// zero. It is dropped if that number is less than `floor(probability * 2^32)`. So the mask is the
/// same for any layout, dtype, thread count and device. Replays of a CUDA graph draw new masks; see
/// also SeedScope.
struct DropoutOptions {
  double probability = 0.5;
  std::int64_t seed = 0;
  std::int64_t offset = 0;
};

/// How far to advance `offset` after a call on `elements` elements, for an independent next mask.
constexpr std::int64_t dropout_advance(std::int64_t elements) {
  return (elements / 4) + (elements % 4 != 0 ? 1 : 0);
}

/// Multiplies dropped elements by 0 and the others by `1 / (1 - probability)`. As in PyTorch, a
/// dropped NaN or infinity gives NaN.
Array dropout(const Array& x, const DropoutOptions& options = {}, const Output& out = {});

/// The gradient of `dropout`, whose mask it makes again from the same options.
Array dropout_backward(const Array& grad, const DropoutOptions& options = {},
                       const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
