#pragma once

#include <cstdint>

#include "kernels/common/attention_rules.hpp"
#include "kernels/cuda/elementwise/seeds.hpp"
#include "kernels/cuda/threads/launch.hpp"

/// The passes around cuDNN's attention.
///
/// Staging gives cuDNN what it can read: operands padded with zeros to a bucket's length, i32
/// lengths, an additive bias in place of any mask, and dropout's mask.
///
/// Repair gives opweave's answer for the irregular rows, of which cuDNN promises nothing: those
/// that see no key, and those whose log-sum-exp is huge or not finite, as under a mask of -1e9.
/// Such rows are rare and mostly hidden, so a warp computes each from the caller's operands, with
/// no tiling. In the backward pass cuDNN is made to ignore them, and their gradients are added
/// afterwards.
namespace opweave::kernels::cuda::vendor_attention {

/// A row is irregular if its log-sum-exp is beyond this magnitude. Below it, the rounding of an f32
/// moves the recomputed weights by less than a half type's rounding does.
inline constexpr float kLargestRegularLogSumExp = 1024;
/// The widest head of queries, keys or values.
inline constexpr int kWidestHead = 256;
/// Rows are moved in vectors of 16 bytes, which is this many f16 or bf16 elements.
inline constexpr int kVectorSize = 8;

/// An array of [batch, heads, rows, columns]. Strides count elements, and are 0 where it
/// broadcasts. `data` is null if it is absent.
struct Stack {
  OW_HOST_DEVICE std::int64_t offset(std::int64_t batch, std::int64_t head,
                                     std::int64_t row) const {
    return (batch * strides[0]) + (head * strides[1]) + (row * strides[2]);
  }

  void* data = nullptr;
  Element element = Element::f32;
  std::int64_t strides[4] = {};
};

/// Which keys each sequence has and each query sees.
struct Sequences {
  std::int64_t batch = 0;
  /// At the full length.
  AttentionBand band = {};
  /// One for each sequence, if there are any. Those out of range are clamped.
  Stack lengths = {};
};

/// Writes [batch, heads, rows, columns] of a half type, with zeros from row `valid_rows` on.
struct Copy {
  Stack from, to;
  std::int64_t heads, rows, columns, valid_rows;
  /// The rows are keys, so each sequence's length takes the place of `valid_rows`.
  bool is_keys;
  float factor = 1;
};

/// The work of one launch.
struct Copies {
  static constexpr int kMost = 5;

  Sequences sequences;
  Copy copies[kMost] = {};
  int count = 0;
  /// If not null, these get each sequence's number of queries and of keys. cuDNN is told of at
  /// least one key, which is then zeros.
  std::int32_t* query_lengths = nullptr;
  std::int32_t* key_lengths = nullptr;
};

void copy(const Copies& copies, StreamHandle stream);

/// Writes a dense bias of [batch, heads, rows, columns], which is 0 beyond the queries and keys.
struct Bias {
  Sequences sequences;
  /// Floating, bool or absent.
  Stack mask;
  void* data;
  Element element;
  std::int64_t batch, heads, rows, columns;
  /// Whether the bias also hides the scores outside the band.
  bool holds_band;
};

void write_bias(const Bias& bias, StreamHandle stream);

/// Writes [batch, heads, rows, columns] of a half type: 1 for each weight that dropout keeps, and
/// otherwise 0.
struct Dropout {
  Sequences sequences;
  DeviceMask mask;
  void* data;
  Element element;
  std::int64_t heads, rows, columns;
};

void write_dropout_mask(const Dropout& dropout, StreamHandle stream);

/// A call as the caller gave it.
struct Call {
  Sequences sequences;
  AttentionRules rules;
  std::int64_t heads, key_heads, head_size, value_size;
  float dropout_scale;
  /// What `write_dropout_mask` wrote, if there is dropout.
  Stack kept = {};
  Stack query = {}, key = {}, value = {}, mask = {}, result = {}, log_sum_exp = {};
  /// cuDNN's log-sum-exp, which the forward pass reads and the backward pass is given. It has
  /// `padded_queries` rows.
  Stack statistics = {};
  std::int64_t padded_queries = 0;

  // The rest is for the backward pass. `grad_scores` has the shape of the scores.
  Stack grad = {}, grad_query = {}, grad_key = {}, grad_value = {}, grad_scores = {};
  /// Workspace: a RowSummary for each query, and a flag for each key head of each sequence.
  struct RowSummary {
    float largest_score, normalizer, mean;
  };
  RowSummary* summaries = nullptr;
  std::int32_t* has_irregular_rows = nullptr;
};

/// After cuDNN's forward pass: delivers the log-sum-exp, and recomputes the irregular rows.
void repair_results(const Call& call, StreamHandle stream);
/// Before cuDNN's backward pass: writes statistics that give the irregular and the padded rows
/// weights of zero.
void hide_irregular_rows(const Call& call, StreamHandle stream);
/// After it: adds those rows' gradients.
void repair_gradients(const Call& call, StreamHandle stream);

}  // namespace opweave::kernels::cuda::vendor_attention
