// A task is one tile of a group's rows. It goes through the keys that those rows see, 256 at a
// time, and keeps for each row the largest score so far, the sum of the weights relative to it and
// the weighted sum of the values: the online softmax. Its tiles fit in L2, and none of them grows
// with the sequence. A few rows, as in decoding, read keys and values in place. If their groups
// are too few to occupy the threads evenly, each task takes a part of the keys, and the parts'
// results are merged at the end.

#include "kernels/cpu/attention/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/cpu/attention/tiles.hpp"
#include "kernels/cpu/elementwise/dropout.hpp"

namespace opweave::kernels {
namespace {

using namespace attention;
using enum Attention::Role;

constexpr std::int64_t kTileKeys = 256;
/// Up to this many rows, dot products cost less than packing the keys.
constexpr std::int64_t kFewRows = 8;
/// A shorter part of the keys would not pay for its merging.
constexpr std::int64_t kFewestKeysInPart = 64;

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

/// A row for each part of each row of each group: the part's result, and after it the two numbers
/// of its softmax.
Tile take_parts(const Attention& a, TileAllocator& memory) {
  return memory.take(a.key_parts > 1 ? a.groups * a.rows() * a.key_parts : 0, a.value_size + 2);
}

class Forward {
 public:
  Forward(const Attention& a, const DropoutMask& dropout, const Attention::Data& data,
          TileAllocator memory)
      : a_(a), dropout_(dropout), pair_(a, data), tiles_(a, memory) {}

  void run(std::int64_t group, std::int64_t first_row) {
    select(group, first_row);
    attend_without_overflow(pair_.keys_in_view());
    pair_.store_rows(kResult, a_.value_size, tiles_.result);
    pair_.store_rows(kLogSumExp, 1, {largest_.data(), 1});
  }

  void run_part(std::int64_t group, std::int64_t part, Tile parts) {
    select(group, 0);
    const Span keys = pair_.keys_in_view();
    const std::int64_t share = (keys.size() + a_.key_parts - 1) / a_.key_parts;
    attend_without_overflow(
        {keys.begin + (part * share), std::min(keys.end, keys.begin + ((part + 1) * share))});
    for (std::int64_t row = 0; row < pair_.rows(); ++row) {
      float* const softmax =
          std::copy_n(tiles_.result[row], a_.value_size, parts[first_part(group, row) + part]);
      softmax[0] = largest_[row];
      softmax[1] = static_cast<float>(sums_[row]);
    }
  }

  /// A row's result is the mean of its parts' results, each weighted by its share of the softmax.
  void merge_parts(std::int64_t group, Tile parts) {
    pair_.select_group(group);
    pair_.select_rows(0);
    clear(tiles_.result, pair_.rows());
    const std::int64_t size = a_.value_size;
    for (std::int64_t row = 0; row < pair_.rows(); ++row) {
      const Tile own{parts[first_part(group, row)], parts.stride};
      float largest = -std::numeric_limits<float>::infinity();
      for (std::int64_t i = 0; i < a_.key_parts; ++i) largest = std::max(largest, own[i][size]);
      float total = 0;
      for (std::int64_t i = 0; i < a_.key_parts; ++i) {
        float& sum = own[i][size + 1];
        if (sum != 0) sum *= std::exp(own[i][size] - largest);
        total += sum;
      }
      for (std::int64_t i = 0; i < a_.key_parts; ++i) {
        const float share = total > 0 ? own[i][size + 1] / total : a_.rules.normalizer(total);
        for (std::int64_t k = 0; k < size; ++k) tiles_.result[row][k] += share * own[i][k];
      }
    }
    pair_.store_rows(kResult, size, tiles_.result);
  }

 private:
  void select(std::int64_t group, std::int64_t first_row) {
    pair_.select_group(group);
    pair_.select_rows(first_row);
    pair_.load_queries(tiles_.query);
  }

  std::int64_t first_part(std::int64_t group, std::int64_t row) const {
    return ((group * a_.rows()) + row) * a_.key_parts;
  }

  /// Weights of up to 1 each can take a sum of huge values out of range although their mean is
  /// within it. Smaller weights are not used from the start, as they could be subnormal and slow.
  void attend_without_overflow(Span keys) {
    if (!attend(keys, 1) && a_.rules.headroom != 1) attend(keys, a_.rules.headroom);
  }

  /// Makes the rows' results with each weight times `headroom`. Gives whether all sums were finite.
  bool attend(Span keys, float headroom) {
    clear(tiles_.result, pair_.rows());
    std::fill_n(largest_.begin(), pair_.rows(), -std::numeric_limits<float>::infinity());
    std::fill_n(sums_.begin(), pair_.rows(), 0);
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
      score_keys(tiles_.query, pair_.view_keys(kKey, a_.head_size, tiles_.key_or_value),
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
    const Tile buffer = tiles_.key_or_value;
    if (pair_.rows() <= kFewRows) {
      add_weighted_values(tiles_.scores, pair_.view_keys(kValue, a_.value_size, buffer),
                          tiles_.result, pair_.rows(), a_.value_size, pair_.visible());
    } else {
      pair_.load_keys(kValue, a_.value_size, buffer);
      accumulate(tiles_.scores, buffer, tiles_.result, pair_.rows(), a_.value_size,
                 pair_.visible());
    }
  }

  bool normalize(float headroom) {
    bool is_finite = true;
    for (std::int64_t row = 0; row < pair_.rows(); ++row) {
      const auto sum = static_cast<float>(sums_[row]);
      // Whether a row has no softmax is known only once its parts are merged.
      const float factor = a_.key_parts > 1 && !(sum > 0) ? 0 : a_.rules.normalizer(sum * headroom);
      is_finite &= scale_row(tiles_.result[row], a_.value_size, factor);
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

std::int64_t workspace_of_one_thread(const Attention& attention) {
  TileAllocator memory;
  const ForwardTiles tiles(attention, memory);
  return memory.bytes();
}

}  // namespace

std::int64_t balanced_key_parts(const Attention& a) {
  // With four groups for each thread, one more is a small imbalance.
  if (a.rows() > kFewRows || a.groups >= 4 * a.threads) return 1;
  return std::clamp<std::int64_t>(a.band.keys_in_use() / kFewestKeysInPart, 1,
                                  a.threads / std::gcd(a.groups, a.threads));
}

std::int64_t forward_workspace(const Attention& attention) {
  TileAllocator parts;
  take_parts(attention, parts);
  return (workspace_of_one_thread(attention) * attention.threads) + parts.bytes();
}

void run_forward(const Attention& attention, const DropoutMask& dropout,
                 const Attention::Data& data, void* workspace) {
  const auto memory_of = [&, share = workspace_of_one_thread(attention)](int thread) {
    return TileAllocator(static_cast<std::byte*>(workspace) + (thread * share));
  };
  if (const std::int64_t count = attention.key_parts; count > 1) {
    TileAllocator rest = memory_of(attention.threads);
    const Tile parts = take_parts(attention, rest);
    run_tasks(attention, data, attention.groups * count,
              [&](std::int64_t begin, std::int64_t end, int thread) {
                Forward forward(attention, dropout, data, memory_of(thread));
                for (std::int64_t task = begin; task < end; ++task)
                  forward.run_part(task / count, task % count, parts);
              });
    Forward merger(attention, dropout, data, memory_of(0));
    for (std::int64_t group = 0; group < attention.groups; ++group)
      merger.merge_parts(group, parts);
    return;
  }
  const std::int64_t tiles = (attention.rows() + kTileRows - 1) / kTileRows;
  const auto work = [&](std::int64_t begin, std::int64_t end, int thread) {
    Forward forward(attention, dropout, data, memory_of(thread));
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
