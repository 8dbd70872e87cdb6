#include "kernels/cpu/attention/tiles.hpp"

#include <algorithm>
#include <utility>

#include "kernels/common/recurrent.hpp"

namespace opweave::kernels::attention {
namespace {

void load_padded(const StridedFloats& columns, const std::byte* from, std::int64_t size,
                 float* to) {
  if (columns.is_direct()) {
    std::copy_n(reinterpret_cast<const float*>(from), size, to);
  } else {
    columns.load(from, size, to);
  }
  std::fill(to + size, to + padded(size), 0.0F);
}

}  // namespace

Tile TileAllocator::take(std::int64_t rows, std::int64_t columns) {
  // An odd number of cache lines spreads a column over all the sets of the cache.
  const Tile tile{memory_ != nullptr ? memory_ + used_ : nullptr, padded(columns) | kPadding};
  used_ += rows * tile.stride;
  return tile;
}

void TilePair::select_group(std::int64_t group) {
  group_ = all_;
  first_position_ = 0;
  for (int axis = 0; group > 0; group /= a_.group_shape[axis++]) {
    const std::int64_t index = group % a_.group_shape[axis];
    for (int role = 0; role < Attention::kRoles; ++role) {
      group_[role] += index * a_.operands[role].strides.group[axis];
    }
    first_position_ += index * a_.positions.group[axis];
  }
  band_ = a_.band.shortened_to(
      SequenceLengths{group_[Attention::kLengths], a_.lengths_element, a_.keys}[0]);
}

void TilePair::select_rows(std::int64_t first, std::int64_t most) {
  rows_ = std::min({most, kTileRows, a_.rows() - first});
  std::int64_t head = first % a_.group_size;
  std::int64_t query = first / a_.group_size;
  for (std::int64_t row = 0; row < rows_; ++row) {
    heads_[row] = head;
    queries_[row] = query;
    if (++head == a_.group_size) {
      head = 0;
      ++query;
    }
  }
}

void TilePair::select_keys(std::int64_t first, std::int64_t most) {
  first_key_ = first;
  keys_ = std::min(most, band_.length - first);
  const auto among_selected = [&](std::int64_t key) {
    return std::clamp<std::int64_t>(key - first, 0, keys_);
  };
  for (std::int64_t row = 0; row < rows_; ++row) {
    visible_[row] = {among_selected(band_.first_key(queries_[row])),
                     among_selected(band_.end_key(queries_[row]))};
  }
}

void TilePair::load_rows(Role role, std::int64_t size, Tile to) const {
  for (std::int64_t row = 0; row < rows_; ++row) {
    load_padded(a_.operands[role].columns, query_row(role, row), size, to[row]);
  }
}

void TilePair::load_queries(Tile to) const {
  load_rows(Attention::kQuery, a_.head_size, to);
  if (a_.rules.query_scale == 1) return;
  for (std::int64_t row = 0; row < rows_; ++row)
    scale_row(to[row], a_.head_size, a_.rules.query_scale);
}

void TilePair::store_rows(Role role, std::int64_t size, Tile from) const {
  for (std::int64_t row = 0; has(role) && row < rows_; ++row) {
    a_.operands[role].columns.store(from[row], size, query_row(role, row));
  }
}

void TilePair::load_keys(Role role, std::int64_t size, Tile to) const {
  for (std::int64_t key = 0; key < keys_; ++key) {
    load_padded(a_.operands[role].columns, key_row(role, key), size, to[key]);
  }
}

void TilePair::store_keys(Role role, std::int64_t size, Tile from) const {
  for (std::int64_t key = 0; has(role) && key < keys_; ++key) {
    a_.operands[role].columns.store(from[key], size, key_row(role, key));
  }
}

void TilePair::fill_keys(Role role, std::int64_t size, Span keys, const float* row) const {
  for (std::int64_t key = keys.begin; has(role) && key < keys.end; ++key) {
    a_.operands[role].columns.store(row, size, key_row(role, key - first_key_));
  }
}

KeyRows TilePair::view_keys(Role role, std::int64_t size, Tile buffer) const {
  const auto& [strides, columns, element] = a_.operands[role];
  if (columns.stride() == size_of(element) && size == padded(size))
    return {key_row(role, 0), strides.row, element};
  load_keys(role, size, buffer);
  return {reinterpret_cast<const std::byte*>(buffer.data), buffer.stride * size_of(Element::f32),
          Element::f32};
}

void TilePair::load_transposed_keys(Role role, std::int64_t size, Tile buffer, Tile to) const {
  load_keys(role, size, buffer);
  clear({buffer[keys_], buffer.stride}, padded(keys_) - keys_);
  transpose(buffer, padded(keys_), padded(size), to);
}

float TilePair::finish_scores(std::int64_t row, float* products, float* buffer) const {
  constexpr Role kMask = Attention::kMask;
  const std::int64_t count = visible_[row].size();
  if (a_.rules.selective) {
    const float* const kept = a_.operands[kMask].columns.read(
        mask_row(kMask, row) + a_.rules.selection_offset, count, buffer);
    for (std::int64_t i = 0; i < count; ++i) products[i] = kept[i] != 0 ? products[i] : 0;
  }
  const float* const mask =
      has(kMask) ? a_.operands[kMask].columns.read(mask_row(kMask, row), count, buffer) : nullptr;
  float scale = a_.rules.product_scale;
  if (a_.rules.soft_cap != 0)
    cap_scores(products, count, std::exchange(scale, 1), a_.rules.soft_cap);
  return attention::finish_scores(products, count, scale, mask, a_.bool_mask);
}

void clear(Tile tile, std::int64_t rows) { std::fill_n(tile.data, rows * tile.stride, 0.0F); }

}  // namespace opweave::kernels::attention
