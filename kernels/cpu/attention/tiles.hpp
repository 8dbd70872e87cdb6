#pragma once

#include <array>
#include <limits>

#include "kernels/cpu/attention/attention.hpp"
#include "kernels/cpu/attention/few_rows.hpp"
#include "kernels/cpu/attention/tile_math.hpp"
#include "kernels/cpu/threads/parallel.hpp"

/// How both passes of attention move between the operands and tiles of floats.
///
/// The rows of a group are its queries, ordered by position and then by head. So all its heads
/// share each tile of keys, which is what makes decoding with grouped heads quick, and the keys
/// that a row sees never begin or end earlier than those of the row before.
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
  /// At most `most` rows, from `first` on, and never more than kTileRows.
  void select_rows(std::int64_t first, std::int64_t most = kTileRows);
  /// At most `most` keys, from `first` on, and none past the group's length. Call it after
  /// `select_rows`, too.
  void select_keys(std::int64_t first, std::int64_t most);

  std::int64_t rows() const { return rows_; }
  std::int64_t keys() const { return keys_; }
  const AttentionBand& band() const { return band_; }
  /// The group's keys that any selected row sees.
  Span keys_in_view() const {
    return {band_.first_key(queries_[0]), band_.end_key(queries_[rows_ - 1])};
  }
  /// The selected keys that each row sees.
  const Span* visible() const { return visible_.data(); }
  bool has(Role role) const { return all_[role] != nullptr; }

  /// The start of a row in an operand that has one for each query.
  std::byte* query_row(Role role, std::int64_t row) const {
    return group_[role] + offset(a_.operands[role].strides, row);
  }
  /// A row's first visible key in the mask or its gradient.
  std::byte* mask_row(Role role, std::int64_t row) const {
    return query_row(role, row) +
           ((first_key_ + visible_[row].begin) * a_.operands[role].columns.stride());
  }
  /// The position of a row's first visible score, for dropout.
  std::int64_t position(std::int64_t row) const {
    return first_position_ + offset(a_.positions, row) + first_key_ + visible_[row].begin;
  }

  /// Loads pad each row with zeros. Stores do nothing for an operand that is not there.
  void load_rows(Role role, std::int64_t size, Tile to) const;
  /// Loads the selected rows of the query, times `AttentionRules::query_scale`.
  void load_queries(Tile to) const;
  void store_rows(Role role, std::int64_t size, Tile from) const;
  void load_keys(Role role, std::int64_t size, Tile to) const;
  void store_keys(Role role, std::int64_t size, Tile from) const;
  /// Stores the same row for each of these keys of the group, whether or not they are selected.
  void fill_keys(Role role, std::int64_t size, Span keys, const float* row) const;
  /// The selected keys in the operand's own memory if their layout allows that, or else in
  /// `buffer`.
  KeyRows view_keys(Role role, std::int64_t size, Tile buffer) const;
  /// Loads the selected keys into `buffer`, which has room for a padded number of them, and
  /// transposes them into `to`.
  void load_transposed_keys(Role role, std::int64_t size, Tile buffer, Tile to) const;

  /// Scales and masks a row's visible dot products in place, and returns the largest score.
  /// `products` points to the first visible one.
  float finish_scores(std::int64_t row, float* products, float* buffer) const;

 private:
  std::int64_t offset(const Attention::Strides& strides, std::int64_t row) const {
    return (heads_[row] * strides.head) + (queries_[row] * strides.row);
  }
  std::byte* key_row(Role role, std::int64_t key) const {
    return group_[role] + ((first_key_ + key) * a_.operands[role].strides.row);
  }

  const Attention& a_;
  const Attention::Data& all_;
  Attention::Data group_ = {};
  AttentionBand band_ = {};
  std::int64_t first_position_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t first_key_ = 0;
  std::int64_t keys_ = 0;
  std::array<std::int64_t, kTileRows> heads_;
  std::array<std::int64_t, kTileRows> queries_;
  std::array<Span, kTileRows> visible_;
};

void clear(Tile tile, std::int64_t rows);

/// Calls `work(begin, end, thread)` for ranges that cover `count` tasks. Lengths make the tasks'
/// costs unequal in a way that no plan can know, so the threads then steal tasks from each other.
template <class Work>
void run_tasks(const Attention& a, const Attention::Data& data, std::int64_t count,
               const Work& work) {
  constexpr std::int64_t kMostSharedTasks = std::numeric_limits<std::uint32_t>::max();
  if (data[Attention::kLengths] == nullptr || a.threads == 1 || count > kMostSharedTasks) {
    parallel_for(count, a.threads, work);
    return;
  }
  share_tasks(count, a.threads, [&](Tasks& tasks, int thread) {
    while (const auto task = tasks.next(thread)) work(*task, *task + 1, thread);
  });
}

}  // namespace opweave::kernels::attention
