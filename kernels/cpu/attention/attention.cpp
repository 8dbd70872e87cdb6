// A task is one tile of a group's rows. It goes through the keys that those rows see, 256 at a
// time, and keeps for each row the largest score so far, the sum of the weights relative to it and
// the weighted sum of the values: the online softmax. Its tiles fit in L2, and none of them grows
// with the sequence. A few rows, as in decoding, read keys and values in place.

#include "kernels/cpu/attention/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/attention/tiles.hpp"
#include "kernels/cpu/elementwise/dropout.hpp"

namespace opweave::kernels {
namespace {

using namespace attention;
using enum Attention::Role;

constexpr std::int64_t kTileKeys = 256;
/// Up to this many rows, dot products cost less than packing the keys.
constexpr std::int64_t kFewRows = 4;

struct ForwardTiles {
  ForwardTiles(const Attention& a, TileAllocator& memory) {
    const std::int64_t rows = std::min(a.rows(), kTileRows);
    const std::int64_t keys = padded(std::min(a.keys, kTileKeys));
    query = memory.take(rows, a.head_size);
    key_or_value = memory.take(keys, std::max(a.head_size, a.value_size));
    key_columns = memory.take(padded(a.head_size), keys);
    scores = memory.take(rows, keys);
    result = memory.take(rows, a.value_size);
    mask = memory.take(1, keys);
  }

  Tile query, key_or_value, key_columns, scores, result, mask;
};

class Forward {
 public:
  Forward(const Attention& a, const DropoutMask& dropout, const Attention::Data& data,
          TileAllocator memory)
      : a_(a), dropout_(dropout), pair_(a, data), tiles_(a, memory) {}

  void run(std::int64_t group, std::int64_t first_row) {
    pair_.select_group(group);
    pair_.select_rows(first_row);
    pair_.load_queries(tiles_.query);
    // Weights of up to 1 each can take a sum of huge values out of range although their mean is
    // within it. Smaller weights are not used from the start, as they could be subnormal and slow.
    if (!attend(1) && a_.rules.headroom != 1) attend(a_.rules.headroom);
    pair_.store_rows(kResult, a_.value_size, tiles_.result);
    pair_.store_rows(kLogSumExp, 1, {largest_.data(), 1});
  }

 private:
  /// Makes the rows' results with each weight times `headroom`. Gives whether all sums were finite.
  bool attend(float headroom) {
    clear(tiles_.result, pair_.rows());
    std::fill_n(largest_.begin(), pair_.rows(), -std::numeric_limits<float>::infinity());
    std::fill_n(sums_.begin(), pair_.rows(), 0);
    const Span keys = pair_.keys_in_view();
    for (std::int64_t key = keys.begin; key < keys.end; key += kTileKeys) {
      pair_.select_keys(key, std::min(kTileKeys, keys.end - key));
      multiply_keys();
      for (std::int64_t row = 0; row < pair_.rows(); ++row) weigh(row, headroom);
      if (pair_.has(kResult)) add_values();
    }
    return normalize(headroom);
  }

  void multiply_keys() {
    // The backward pass recomputes the scores with `multiply`, and needs exactly the bits that were
    // summed here. So dot products are used only if no log-sum-exp is saved.
    if (pair_.rows() <= kFewRows && !pair_.has(kLogSumExp)) {
      multiply_by_rows(tiles_.query, pair_.view_keys(kKey, a_.head_size, tiles_.key_or_value),
                       tiles_.scores, pair_.rows(), a_.head_size, pair_.visible());
    } else {
      pair_.load_transposed_keys(kKey, a_.head_size, tiles_.key_or_value, tiles_.key_columns);
      multiply(tiles_.query, tiles_.key_columns, tiles_.scores, pair_.rows(), a_.head_size,
               pair_.visible());
    }
  }

  /// The online softmax's step for one row, which turns its scores into weights. A score of NaN or
  /// +inf makes only the row's sum NaN, and `normalize` then decides the row's result.
  void weigh(std::int64_t row, float headroom) {
    const std::int64_t count = pair_.visible()[row].size();
    if (count == 0) return;
    float* const scores = tiles_.scores[row] + pair_.visible()[row].begin;
    const float largest = pair_.finish_scores(row, scores, tiles_.mask.data);
    if (largest > largest_[row]) {
      if (sums_[row] != 0) {
        const float shrink = std::exp(largest_[row] - largest);
        sums_[row] *= shrink;
        scale_row(tiles_.result[row], a_.value_size, shrink);
      }
      largest_[row] = largest;
    }
    sums_[row] += exponentiate(scores, count, largest_[row]);
    if (std::isnan(sums_[row])) std::fill_n(scores, count, 0.0F);
    if (headroom != 1) scale_row(scores, count, headroom);
    if (dropout_.drops_any()) drop_row(dropout_, pair_.position(row), count, scores, scores);
  }

  void add_values() {
    Tile values = tiles_.key_or_value;
    if (pair_.rows() <= kFewRows) {
      values = pair_.view_keys(kValue, a_.value_size, values);
    } else {
      pair_.load_keys(kValue, a_.value_size, values);
    }
    accumulate(tiles_.scores, values, tiles_.result, pair_.rows(), a_.value_size, pair_.visible());
  }

  bool normalize(float headroom) {
    bool is_finite = true;
    for (std::int64_t row = 0; row < pair_.rows(); ++row) {
      const auto sum = static_cast<float>(sums_[row]);
      is_finite &=
          scale_row(tiles_.result[row], a_.value_size, a_.rules.normalizer(sum * headroom));
      if (pair_.has(kLogSumExp)) largest_[row] += std::log(sum);
    }
    return is_finite;
  }

  const Attention& a_;
  const DropoutMask& dropout_;
  TilePair pair_;
  ForwardTiles tiles_;
  std::array<float, kTileRows> largest_;
  std::array<double, kTileRows> sums_;
};

}  // namespace

std::int64_t forward_workspace(const Attention& attention) {
  TileAllocator memory;
  const ForwardTiles tiles(attention, memory);
  return memory.bytes() * attention.threads;
}

void run_forward(const Attention& attention, const DropoutMask& dropout,
                 const Attention::Data& data, void* workspace) {
  const std::int64_t share = forward_workspace(attention) / attention.threads;
  const std::int64_t tiles = (attention.rows() + kTileRows - 1) / kTileRows;
  const auto work = [&](std::int64_t begin, std::int64_t end, int thread) {
    Forward forward(attention, dropout, data,
                    TileAllocator(static_cast<std::byte*>(workspace) + (thread * share)));
    for (std::int64_t task = begin; task < end; ++task) {
      // Tiles from the two ends alternate, so that under causality every thread gets similar work.
      const std::int64_t turn = task % tiles;
      const std::int64_t tile = turn % 2 == 0 ? turn / 2 : tiles - 1 - (turn / 2);
      forward.run(task / tiles, tile * kTileRows);
    }
  };
  run_tasks(attention, data, attention.groups * tiles, work);
}

}  // namespace opweave::kernels
