#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/common/attention_rules.hpp"
#include "kernels/common/dropout_mask.hpp"
#include "kernels/cpu/simd/strided_floats.hpp"

namespace opweave::kernels {

/// Scaled dot-product attention over groups. A group is one key head of one batch entry, with the
/// query heads that it serves.
struct Attention {
  enum Role : std::uint8_t {
    kQuery,
    kKey,
    kValue,
    kMask,
    kLengths,  ///< Its values have been checked. Only its strides over the groups are set.
    kResult,
    kLogSumExp,
    kGrad,
    kGradQuery,
    kGradKey,
    kGradValue,
    kGradMask,  ///< Dense f32, with strides of 0 where the mask broadcasts.
    kRoles
  };
  /// Null for an operand that is absent, skipped or empty.
  using Data = std::array<std::byte*, kRoles>;

  /// The batch axes and the key heads, the innermost first.
  static constexpr int kGroupAxes = 6;
  using GroupAxes = std::array<std::int64_t, kGroupAxes>;

  struct Strides {
    GroupAxes group = {};
    std::int64_t head = 0;  ///< Between the query heads of a group.
    std::int64_t row = 0;
  };
  struct Operand {
    Strides strides;  ///< In bytes.
    StridedFloats columns;
    Element element = Element::f32;
  };

  std::array<Operand, kRoles> operands;
  /// The strides of the scores in row-major order, which give each score its position for dropout.
  Strides positions;
  GroupAxes group_shape = {1, 1, 1, 1, 1, 1};
  std::int64_t groups = 0;
  /// This many consecutive groups add to the same part of the mask's gradient.
  std::int64_t groups_sharing_mask = 1;
  std::int64_t grad_mask_size = 0;
  std::int64_t group_size = 0;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t head_size = 0;
  std::int64_t value_size = 0;
  /// For a sequence that has all the keys.
  AttentionBand band = {};
  Element lengths_element = Element::i64;
  AttentionRules rules;
  bool bool_mask = false;
  int threads = 1;
  /// The forward pass cuts each group's keys into so many parts, which are tasks of their own.
  std::int64_t key_parts = 1;

  /// The queries of all heads of a group.
  std::int64_t rows() const { return group_size * queries; }
};

/// The `key_parts` that give every thread the same work, where a few rows attend to many keys. They
/// are only for a forward pass that saves no log-sum-exp.
std::int64_t balanced_key_parts(const Attention& attention);

/// In bytes, for all threads.
std::int64_t forward_workspace(const Attention& attention);
std::int64_t backward_workspace(const Attention& attention);

/// The result may be the query.
void run_forward(const Attention& attention, const DropoutMask& dropout,
                 const Attention::Data& data, void* workspace);
/// The gradients of the query, key and value may each be that input.
void run_backward(const Attention& attention, const DropoutMask& dropout,
                  const Attention::Data& data, void* workspace);

}  // namespace opweave::kernels
