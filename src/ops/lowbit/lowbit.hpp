#pragma once

#include "ops/index/selection.hpp"
#include "opweave/extend/problem.hpp"

namespace opweave {

/// The low-bit matrix [rows, depth] that a checked problem reads or writes.
struct LowBitMatrix {
  int bits;
  /// The codes are s8.
  bool is_signed;
  std::int64_t rows;
  std::int64_t depth;
  /// With any padding.
  std::int64_t row_bytes;
  /// Element `k` of a row is in group `k >> group_shift`.
  int group_shift;
  std::int64_t groups;
  /// So many elements of an int8 activation share a scale. It divides the size of a group.
  std::int64_t activation_block;
};

LowBitMatrix lowbit_matrix(const Problem& problem);

/// Whether a `lowbit_linear` rounds its input to int8, by its own option or by the policy.
bool has_int8_activations(const Problem& problem);

/// The rows that a `lowbit_embedding` selects.
Selection lowbit_selection(const Problem& problem);

/// Throws unless these are a valid number of bits and size of groups. The options' names start with
/// `prefix`.
void expect_lowbit_format(std::string_view owner, std::string_view prefix, std::int64_t bits,
                          std::int64_t group_size);

}  // namespace opweave
