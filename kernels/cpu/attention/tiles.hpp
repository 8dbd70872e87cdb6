#pragma once

#include <array>

#include "kernels/cpu/attention/attention.hpp"
#include "kernels/cpu/attention/tile_math.hpp"

/// How both passes of attention move between the operands and tiles of floats.
///
/// The rows of a group are its queries, ordered by position and then by head. So all its heads
/// share each tile of keys, which is what makes decoding with grouped heads quick, and a row never
/// sees fewer keys than the row before.
namespace opweave::kernels::attention {

/// A multiple of the six rows of a matmul's register tile, and enough to make transposing the keys
/// a small cost.
inline constexpr std::int64_t kTileRows = 144;

/// Hands out one thread's part of the workspace. Without memory, it only measures.
class TileAllocator {
 public:
  explicit TileAllocator(void* memory = nullptr) : memory_(static_cast<float*>(memory)) {}

  Tile take(std::int64_t rows, std::int64_t columns);
  std::int64_t bytes() const { return used_ * static_cast<std::int64_t>(sizeof(float)); }

 private:
  float* memory_;
  std::int64_t used_ = 0;
};

/// A cursor over a group's matrix of scores: a range of its rows and a range of its keys. It loads
/// and stores the parts of the operands that belong to those.
class TilePair {
 public:
  using Role = Attention::Role;

  TilePair(const Attention& attention, const Attention::Data& data) : a_(attention), all_(data) {}

  void select_group(std::int64_t group);
  /// At most kTileRows rows, from `first` on.
  void select_rows(std::int64_t first);
  /// At most `most` keys, from `first` on. Call it after `select_rows`, too.
  void select_keys(std::int64_t first, std::int64_t most);

  std::int64_t rows() const { return rows_; }
  std::int64_t keys() const { return keys_; }
  /// How many of the group's keys the last selected row sees.
  std::int64_t horizon() const { return seen_by(rows_ - 1); }
  /// The selected keys that each row sees.
  const Span* visible() const { return visible_.data(); }
  bool has(Role role) const { return all_[role] != nullptr; }

  /// The start of a row in an operand that has one for each query.
  std::byte* query_row(Role role, std::int64_t row) const {
    return group_[role] + offset(a_.operands[role].strides, row);
  }
  /// A row's first selected key in the mask or its gradient.
  std::byte* mask_row(Role role, std::int64_t row) const {
    return query_row(role, row) + (first_key_ * a_.operands[role].columns.stride());
  }
  /// The position of a row's first selected score, for dropout.
  std::int64_t position(std::int64_t row) const {
    return first_position_ + offset(a_.positions, row) + first_key_;
  }

  /// Loads pad each row with zeros. Stores do nothing for an operand that is not there.
  void load_rows(Role role, std::int64_t size, Tile to) const;
  /// Loads the selected rows of the query, times `AttentionRules::query_scale`.
  void load_queries(Tile to) const;
  void store_rows(Role role, std::int64_t size, Tile from) const;
  void load_keys(Role role, std::int64_t size, Tile to) const;
  void store_keys(Role role, std::int64_t size, Tile from) const;
  /// The operand's own memory if it can serve as a tile, which must then only be read.
  Tile view_keys(Role role, std::int64_t size, Tile buffer) const;
  /// Loads the selected keys into `buffer`, which has room for a padded number of them, and
  /// transposes them into `to`.
  void load_transposed_keys(Role role, std::int64_t size, Tile buffer, Tile to) const;

  /// Scales and masks a row's visible dot products in place, and returns the largest score.
  float finish_scores(std::int64_t row, float* products, float* buffer) const;

 private:
  std::int64_t offset(const Attention::Strides& strides, std::int64_t row) const {
    return (heads_[row] * strides.head) + (queries_[row] * strides.row);
  }
  std::byte* key_row(Role role, std::int64_t key) const {
    return group_[role] + ((first_key_ + key) * a_.operands[role].strides.row);
  }
  std::int64_t seen_by(std::int64_t row) const;

  const Attention& a_;
  const Attention::Data& all_;
  Attention::Data group_ = {};
  std::int64_t first_position_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t first_key_ = 0;
  std::int64_t keys_ = 0;
  std::array<std::int64_t, kTileRows> heads_;
  std::array<std::int64_t, kTileRows> queries_;
  std::array<Span, kTileRows> visible_;
};

void clear(Tile tile, std::int64_t rows);

}  // namespace opweave::kernels::attention
