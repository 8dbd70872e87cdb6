// A task is a group (one key head with its query heads), so that no two threads add to one
// gradient. For each 128 keys, few enough to keep the tiles in L2, it goes through the rows that
// see them and recomputes their softmax weights from the log-sum-exp. The gradients of those keys
// and values are then complete. The queries' gradients accumulate in f32 until the last keys. Only
// they, and three floats for each row, make the workspace grow with the sequence.

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "kernels/cpu/attention/attention.hpp"
#include "kernels/cpu/attention/tiles.hpp"
#include "kernels/cpu/elementwise/dropout.hpp"

namespace opweave::kernels {
namespace {

using namespace attention;
using enum Attention::Role;

constexpr std::int64_t kTileKeys = 128;

/// The first key of the tile that holds `key`. Both passes over the keys cut the same tiles, so
/// that they compute each score with the same instructions.
constexpr std::int64_t tile_start(std::int64_t key) { return key / kTileKeys * kTileKeys; }

struct BackwardTiles {
  BackwardTiles(const Attention& a, TileAllocator& memory) {
    const std::int64_t rows = std::min(a.rows(), kTileRows);
    const std::int64_t keys = padded(std::min(a.keys, kTileKeys));
    query = memory.take(rows, a.head_size);
    grad = memory.take(rows, a.value_size);
    key = memory.take(keys, a.head_size);
    key_columns = memory.take(padded(a.head_size), keys);
    value_columns = memory.take(padded(a.value_size), keys);
    weights = memory.take(rows, keys);
    grad_scores = memory.take(rows, keys);
    grad_key = memory.take(keys, a.head_size);
    grad_value = memory.take(keys, a.value_size);
    grad_query = memory.take(a.rows(), a.head_size);
    shifts = memory.take(1, a.rows()).data;
    normalizers = memory.take(1, a.rows()).data;
    means = memory.take(1, a.rows()).data;
    buffer = memory.take(1, std::max(keys, a.value_size)).data;
  }

  Tile query, grad, key, key_columns, value_columns, weights, grad_scores;
  Tile grad_key, grad_value, grad_query;
  /// A row's weights are `exp(score - shift) * normalizer`.
  float* shifts;
  float* normalizers;
  /// For each row, the weighted mean of its weights' gradients, which is `grad . result`.
  float* means;
  float* buffer;
};

class Backward {
 public:
  Backward(const Attention& a, const DropoutMask& dropout, const Attention::Data& data,
           TileAllocator memory)
      : a_(a),
        dropout_(dropout),
        pair_(a, data),
        tiles_(a, memory),
        needs_scores_(pair_.has(kGradQuery) || pair_.has(kGradKey) || pair_.has(kGradMask)) {}

  void run(std::int64_t group) {
    pair_.select_group(group);
    for (std::int64_t row = 0; row < a_.rows(); row += kTileRows) load_statistics(row);
    clear(tiles_.grad_query, a_.rows());
    const AttentionBand& band = pair_.band();
    const std::int64_t first = tile_start(band.first_key(0));
    const std::int64_t end = band.first_key(0) + band.keys_in_use();
    std::int64_t key = first;
    for (; key < end; key += kTileKeys) run_keys(key);
    store_zero_gradients({0, first});
    store_zero_gradients({std::min(key, band.length), a_.keys});
    for (std::int64_t row = 0; row < a_.rows(); row += kTileRows) {
      pair_.select_rows(row);
      const Tile grad_query = grad_query_from(row);
      apply_scale(grad_query, pair_.rows(), a_.rules.scale());
      pair_.store_rows(kGradQuery, a_.head_size, grad_query);
    }
  }

 private:
  Tile grad_query_from(std::int64_t row) const {
    return {tiles_.grad_query[row], tiles_.grad_query.stride};
  }

  void apply_scale(Tile tile, std::int64_t rows, float scale) const {
    for (std::int64_t row = 0; row < rows; ++row) scale_row(tile[row], a_.head_size, scale);
  }

  /// For keys that no query sees.
  void store_zero_gradients(Span keys) {
    if (keys.size() == 0) return;
    clear(tiles_.grad_key, 1);
    clear(tiles_.grad_value, 1);
    pair_.fill_keys(kGradKey, a_.head_size, keys, tiles_.grad_key.data);
    pair_.fill_keys(kGradValue, a_.value_size, keys, tiles_.grad_value.data);
  }

  void load_statistics(std::int64_t first) {
    pair_.select_rows(first);
    for (std::int64_t row = 0; row < pair_.rows(); ++row) {
      const auto read = [&](Attention::Role role, std::int64_t count, float* buffer) {
        return a_.operands[role].columns.read(pair_.query_row(role, row), count, buffer);
      };
      tiles_.shifts[first + row] = *read(kLogSumExp, 1, tiles_.buffer);
      tiles_.normalizers[first + row] = 1;
      tiles_.means[first + row] = dot(read(kGrad, a_.value_size, tiles_.grad.data),
                                      read(kResult, a_.value_size, tiles_.buffer), a_.value_size);
    }
    measure_distrusted_rows(tiles_.shifts + first, tiles_.normalizers + first);
  }

  /// Replaces each selected row's log-sum-exp that is too coarse by the row's largest score and one
  /// over its sum. That takes one more pass over the keys, which ordinary rows do not need.
  void measure_distrusted_rows(float* shifts, float* normalizers) {
    std::array<std::int64_t, kTileRows> all_rows;
    std::size_t found = 0;
    for (std::int64_t row = 0; row < pair_.rows(); ++row) {
      if (a_.rules.distrusts(shifts[row])) all_rows[found++] = row;
    }
    if (found == 0) return;
    const std::span rows(all_rows.data(), found);
    const BackwardTiles& t = tiles_;
    std::array<double, kTileRows> sums = {};
    for (const std::int64_t row : rows) shifts[row] = -std::numeric_limits<float>::infinity();
    pair_.load_queries(t.query);
    const Span keys = pair_.keys_in_view();
    for (std::int64_t key = tile_start(keys.begin); key < keys.end; key += kTileKeys) {
      pair_.select_keys(key, kTileKeys);
      pair_.load_transposed_keys(kKey, a_.head_size, t.key, t.key_columns);
      multiply(t.query, t.key_columns, t.weights, rows.back() + 1, a_.head_size, pair_.visible());
      for (const std::int64_t row : rows) {
        const Span visible = pair_.visible()[row];
        float* const scores = t.weights[row] + visible.begin;
        const float largest = pair_.finish_scores(row, scores, t.buffer);
        if (largest > shifts[row])
          sums[row] *= std::exp(std::exchange(shifts[row], largest) - largest);
        sums[row] += exponentiate(scores, visible.size(), shifts[row]);
      }
    }
    for (const std::int64_t row : rows)
      normalizers[row] = a_.rules.normalizer(static_cast<float>(sums[row]));
  }

  void run_keys(std::int64_t first_key) {
    pair_.select_keys(first_key, kTileKeys);
    pair_.load_transposed_keys(kKey, a_.head_size, tiles_.key, tiles_.key_columns);
    pair_.load_transposed_keys(kValue, a_.value_size, tiles_.grad_value, tiles_.value_columns);
    clear(tiles_.grad_key, pair_.keys());
    clear(tiles_.grad_value, pair_.keys());
    const Span rows{pair_.band().first_query(first_key) * a_.group_size,
                    pair_.band().end_query(first_key + pair_.keys() - 1) * a_.group_size};
    for (std::int64_t row = rows.begin; row < rows.end; row += kTileRows) {
      pair_.select_rows(row, rows.end - row);
      pair_.select_keys(first_key, kTileKeys);
      run_pair(row);
    }
    // `load_queries` has applied `query_scale` already, so only `product_scale` remains.
    apply_scale(tiles_.grad_key, pair_.keys(), a_.rules.product_scale);
    pair_.store_keys(kGradKey, a_.head_size, tiles_.grad_key);
    pair_.store_keys(kGradValue, a_.value_size, tiles_.grad_value);
  }

  void run_pair(std::int64_t first_row) {
    const BackwardTiles& t = tiles_;
    const std::int64_t rows = pair_.rows();
    const Span* const visible = pair_.visible();
    pair_.load_queries(t.query);
    pair_.load_rows(kGrad, a_.value_size, t.grad);
    multiply(t.query, t.key_columns, t.weights, rows, a_.head_size, visible);
    if (needs_scores_)
      multiply(t.grad, t.value_columns, t.grad_scores, rows, a_.value_size, visible);
    for (std::int64_t row = 0; row < rows; ++row) differentiate_softmax(row, first_row + row);
    if (pair_.has(kGradMask)) add_to_mask_gradient();

    const std::int64_t keys = visible[rows - 1].end;
    Span viewers;
    for (std::int64_t key = 0; key < keys; ++key) {
      while (visible[viewers.begin].end <= key) ++viewers.begin;
      while (viewers.end < rows && visible[viewers.end].begin <= key) ++viewers.end;
      viewers_[key] = viewers;
    }
    if (pair_.has(kGradQuery)) {
      accumulate(t.grad_scores, t.key, grad_query_from(first_row), rows, a_.head_size, visible);
    }
    if (pair_.has(kGradKey)) {
      accumulate(Factors::transposed(t.grad_scores), t.query, t.grad_key, keys, a_.head_size,
                 viewers_.data());
    }
    if (pair_.has(kGradValue)) {
      accumulate(Factors::transposed(t.weights), t.grad, t.grad_value, keys, a_.value_size,
                 viewers_.data());
    }
  }

  /// Turns a row of `query key^T` into its weights after dropout, and the same row of
  /// `grad value^T` into its scores' gradients, both in place.
  void differentiate_softmax(std::int64_t row, std::int64_t row_in_group) {
    const float mean = tiles_.means[row_in_group];
    const float normalizer = tiles_.normalizers[row_in_group];
    const Span visible = pair_.visible()[row];
    const std::int64_t count = visible.size();
    float* const weights = tiles_.weights[row] + visible.begin;
    float* const grads = tiles_.grad_scores[row] + visible.begin;
    pair_.finish_scores(row, weights, tiles_.buffer);
    exponentiate(weights, count, tiles_.shifts[row_in_group]);
    if (normalizer != 1) scale_row(weights, count, normalizer);
    float* const kept = dropout_.drops_any() ? tiles_.buffer : weights;
    if (kept != weights) drop_row(dropout_, pair_.position(row), count, weights, kept);
    if (needs_scores_) {
      for (std::int64_t i = 0; i < count; ++i)
        grads[i] = (kept[i] * grads[i]) - (weights[i] * mean);
    }
    if (kept != weights) std::copy_n(kept, count, weights);
  }

  /// Rows that share their mask are summed first, which rounds much less than adding each in turn.
  void add_to_mask_gradient() const {
    const Attention::Operand& mask = a_.operands[kGradMask];
    const Span* const visible = pair_.visible();
    const std::int64_t rows = pair_.rows();
    if (mask.strides.row != 0 || (mask.strides.head != 0 && a_.group_size > 1)) {
      for (std::int64_t row = 0; row < rows; ++row) {
        mask.columns.store(tiles_.grad_scores[row] + visible[row].begin, visible[row].size(),
                           pair_.mask_row(kGradMask, row));
      }
      return;
    }
    float* const sums = tiles_.buffer;
    const Span all{visible[0].begin, visible[rows - 1].end};
    std::fill(sums + all.begin, sums + all.end, 0.0F);
    for (std::int64_t row = 0; row < rows; ++row) {
      const float* const grads = tiles_.grad_scores[row];
      for (std::int64_t i = visible[row].begin; i < visible[row].end; ++i) sums[i] += grads[i];
    }
    mask.columns.store(sums + all.begin, all.size(), pair_.mask_row(kGradMask, 0));
  }

  const Attention& a_;
  const DropoutMask& dropout_;
  TilePair pair_;
  BackwardTiles tiles_;
  bool needs_scores_;
  /// The selected rows that see each key.
  std::array<Span, kTileKeys> viewers_;
};

}  // namespace

std::int64_t backward_workspace(const Attention& attention) {
  TileAllocator memory;
  const BackwardTiles tiles(attention, memory);
  return memory.bytes() * attention.threads;
}

void run_backward(const Attention& attention, const DropoutMask& dropout,
                  const Attention::Data& data, void* workspace) {
  std::fill_n(reinterpret_cast<float*>(data[kGradMask]), attention.grad_mask_size, 0.0F);
  const std::int64_t share = backward_workspace(attention) / attention.threads;
  const std::int64_t together = attention.groups_sharing_mask;
  const auto work = [&](std::int64_t begin, std::int64_t end, int thread) {
    Backward backward(attention, dropout, data,
                      TileAllocator(static_cast<std::byte*>(workspace) + (thread * share)));
    for (std::int64_t group = begin * together; group < end * together; ++group)
      backward.run(group);
  };
  run_tasks(attention, data, attention.groups / together, work);
}

}  // namespace opweave::kernels
