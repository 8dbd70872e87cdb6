#pragma once

#include "opweave/elementwise.hpp"
#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Weights of 4 or 8 bits, as language models have them.
///
/// A matrix [N, K] is stored as integer codes, with a scale and a zero point for each group of
/// adjacent elements of a row. An element is `(code - zero_point) * scale`.
///
/// - `weights` is u8 [N, bytes]. With 4 bits, a byte holds two codes, the first in its low half. A
///   row may be padded, up to the end of its last group. With 8 bits the codes may also be s8.
/// - `scales` is [N, groups], of any floating dtype.
/// - `zero_points` has that shape, and is u8, s8 or floating. Without it, the zero point is the
///   middle of the codes' range: 8, 128, or 0 for s8.
namespace opweave {

struct LowBitLinearOptions {
  /// 4 or 8.
  std::int64_t bits = 4;
  /// A power of two from 16 on, or 0 for one group in each row.
  std::int64_t group_size = 32;
  /// Rounds `x` to int8 first, which is several times as fast for many rows. Each group of a row,
  /// or each 128 elements of a longer group, is scaled so that its largest magnitude becomes 127. A
  /// NaN or an infinity then makes its row of the result NaN. The policy can set this too.
  bool int8_activations = false;
};

/// `x` [..., K] times the transpose of low-bit `weights` [N, K], plus `bias` [N], summed in f32.
/// The weights stay in their few bits. Freeze them, or the CPU packs them again in each call.
Array lowbit_linear(const Array& x, const Array& weights, const Array& scales,
                    const Array& zero_points = {}, const Array& bias = {},
                    const LowBitLinearOptions& options = {}, const Output& out = {},
                    const Epilogue& epilogue = {});

struct LowBitEmbeddingOptions {
  /// 4 or 8.
  std::int64_t bits = 4;
  /// A power of two from 16 on, or 0 for one group in each row.
  std::int64_t group_size = 32;
};

/// The rows of low-bit `weights` at `indices`, in the dtype of `scales`. The result has the axes of
/// `indices`, and then one element for each code of a row. A negative index counts from the end,
/// and one that is out of range is an error.
Array lowbit_embedding(const Array& weights, const Array& indices, const Array& scales,
                       const Array& zero_points = {}, const LowBitEmbeddingOptions& options = {},
                       const Output& out = {});

struct LowBitQuantizeOptions {
  /// 4 or 8.
  std::int64_t bits = 4;
  /// A power of two from 16 on, or 0 for one group in each row.
  std::int64_t group_size = 32;
  /// Gives no zero points. A group's element of the largest magnitude becomes code 0, so its scale
  /// may be negative. Otherwise the codes span the group's elements and zero.
  bool symmetric = true;
};

template <class T>
struct LowBitWeights {
  T weights = {};
  T scales = {};
  /// Symmetric weights have none.
  T zero_points = {};
};

/// Rounds a matrix [N, K] to the nearest low-bit weights, with scales of its own dtype. A group
/// that holds a NaN or an infinity gets the scale NaN.
LowBitWeights<Array> lowbit_quantize(const Array& x, const LowBitQuantizeOptions& options = {},
                                     const LowBitWeights<Output>& out = {});

}  // namespace opweave

#pragma GCC visibility pop
