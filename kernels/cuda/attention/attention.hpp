#pragma once

#include <algorithm>
#include <cstddef>

#include "kernels/common/attention_rules.hpp"
#include "kernels/cuda/elementwise/seeds.hpp"

namespace opweave::kernels::cuda {

/// Scaled dot-product attention over groups. A group is one key head of one batch entry, with the
/// query heads that it serves. Its rows are the queries of all those heads, with the head changing
/// fastest: they then share each load of a key, and the keys that a row sees never begin or end
/// earlier than those of the row before.
struct Attention {
  enum Role : std::uint8_t {
    kQuery,
    kKey,
    kValue,
    kMask,
    kLengths,
    kResult,
    kLogSumExp,
    kGrad,
    kGradQuery,
    kGradKey,
    kGradValue,
    kGradMask,
    kMeans,   ///< Workspace of the backward pass: each row's sum of `grad * result`, in f32.
    kShifts,  ///< Workspace too: a row's weights are `exp(score - shift) * normalizer`.
    kNormalizers,
    kPositions,  ///< No memory: its offsets are the numbers that dropout gives to the scores.
    kRoles
  };
  static constexpr int kGroupAxes = 7;
  /// A block computes this many columns of an output. A wider output takes several blocks, each of
  /// which recomputes the scores.
  static constexpr int kSliceWidth = 128;

  /// An operand, seen as one matrix for each group. Strides are in bytes.
  struct Operand {
    /// Null if it is absent, skipped or empty.
    std::byte* data = nullptr;
    Element element = Element::f32;
    bool accumulate = false;
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    /// The number of heads that are interleaved in the matrix's rows.
    Divisor heads;
    std::int64_t group_strides[kGroupAxes] = {};
    std::int64_t head_stride = 0;
    std::int64_t row_stride = 0;
    std::int64_t column_stride = 0;
  };

  Operand operands[kRoles];
  /// The sizes of the axes that number the groups, with the innermost first.
  Divisor group_shape[kGroupAxes];
  std::int64_t groups = 0;
  /// For a sequence that has all the keys.
  AttentionBand band = {};
  AttentionRules rules;
  DeviceMask dropout;

  OW_HOST_DEVICE std::int64_t rows() const { return operands[kQuery].rows; }
  OW_HOST_DEVICE std::int64_t keys() const { return operands[kKey].rows; }
  OW_HOST_DEVICE std::int64_t head_size() const { return operands[kKey].columns; }
  OW_HOST_DEVICE std::int64_t value_size() const { return operands[kValue].columns; }
};

/// How the keys are shared among blocks when the rows alone cannot fill the device. The parts cover
/// a group's keys in use, so a short sequence needs only the first of them.
struct KeySplit {
  std::int64_t parts = 1;
  std::int64_t keys_in_part = 0;
  /// The bytes of workspace for the partial results.
  std::int64_t workspace = 0;
};

KeySplit split_keys(const Attention& attention, int multiprocessors);

/// The forward pass. The result may overwrite the query if it has at most kSliceWidth columns.
void attend(const Attention& attention, const KeySplit& split, float* workspace,
            StreamHandle stream);

/// Fills kShifts and kNormalizers, which every gradient reads.
void take_normalizers(const Attention& attention, StreamHandle stream);
/// Fills kMeans, which every gradient but the value's reads.
void take_means(const Attention& attention, StreamHandle stream);
/// Computes kGradQuery, kGradKey or kGradValue. The last of these does not read the value.
void differentiate(const Attention& attention, Attention::Role gradient, StreamHandle stream);

/// Computes kGradMask. Each group must be a single query head. The gradient has `parts` matrices,
/// each of which is the sum over `sharing` consecutive groups. `sharing` may be 0.
void differentiate_mask(const Attention& attention, std::int64_t parts, std::int64_t sharing,
                        StreamHandle stream);

}  // namespace opweave::kernels::cuda
