#pragma once

#include "kernels/cuda/attention/parts.cuh"
#include "kernels/cuda/threads/combine.cuh"

/// The two tile matmuls that attention and its gradients are made of (as in Q K^T and in P V), in
/// f32 and without tensor cores.
///
/// A block of 16 by 16 threads works on 64 rows and 64 keys, and each thread holds a square of 4 by
/// 4 in registers, so that eight 16-byte reads of shared memory feed 64 multiply-adds. Operands
/// pass through two tiles of 64 by 64, which is what static shared memory has room for; a head of
/// more than 64 columns takes several iterations.
namespace opweave::kernels::cuda::attention {

inline constexpr int kTile = 64;
inline constexpr int kSide = 16;
inline constexpr int kTileThreads = kSide * kSide;
/// Two blocks on a multiprocessor, so that one computes while the other loads.
inline constexpr int kResidentBlocks = 2;

/// A row is padded by one Float4, so that the same column of adjacent rows is in different banks.
using Tile = Float4[kTile][(kTile / 4) + 1];

struct Tiles {
  Tile left;
  Tile right;
};

/// A thread's 4 x 4 register tile. Entry (i, j) belongs to row `own_row(i)` of the block's tile. In
/// a tile of scores it belongs to key `own_key(j)`, and in an output to column `own_column(j)`.
struct Square {
  __device__ Float4& operator[](int i) { return rows[i]; }
  __device__ const Float4& operator[](int i) const { return rows[i]; }

  Float4 rows[4];
};

__device__ inline int own_row(int i) { return (4 * static_cast<int>(threadIdx.x / kSide)) + i; }
__device__ inline int own_key(int j) { return static_cast<int>(threadIdx.x % kSide) + (kSide * j); }
__device__ inline int own_column(int j) { return (4 * static_cast<int>(threadIdx.x % kSide)) + j; }

/// Calls `visit(i, j)` for each entry of a square.
template <class Visit>
__device__ void for_square(const Visit& visit) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
#pragma unroll
    for (int j = 0; j < 4; ++j) visit(i, j);
  }
}

/// Whether any thread of this warp has one of the tile's first `rows` rows.
__device__ inline bool warp_has_rows(std::int64_t rows) {
  return static_cast<int>(threadIdx.x / kWarpSize) * (4 * kWarpSize / kSide) < rows;
}

/// A thread's part of a tile, on its way from global to shared memory.
class TileLoad {
 public:
  __device__ TileLoad(const Group& group, Role role, std::int64_t row, std::int64_t column) {
#pragma unroll
    for (int i = 0; i < kTurns; ++i)
      packs_[i] = group.fetch_pack(role, row + row_of(i), column + (kPackSize * place()));
  }

  __device__ void put(Tile& tile, float factor = 1) const {
#pragma unroll
    for (int i = 0; i < kTurns; ++i) {
      Pack pack = packs_[i].get();
#pragma unroll
      for (int c = 0; c < kPackSize; ++c) pack[c] *= factor;
      Float4* const to = &tile[row_of(i)][2 * place()];
      to[0] = {pack[0], pack[1], pack[2], pack[3]};
      to[1] = {pack[4], pack[5], pack[6], pack[7]};
    }
  }

 private:
  static constexpr int kAcross = kTile / kPackSize;
  static constexpr int kTurns = kTile * kAcross / kTileThreads;

  __device__ static std::int64_t place() { return threadIdx.x % kAcross; }
  __device__ static int row_of(int turn) {
    return static_cast<int>(threadIdx.x + (turn * kTileThreads)) / kAcross;
  }

  Fetched packs_[kTurns];
};

/// The first row and key of a tile of scores.
struct Corner {
  std::int64_t row;
  std::int64_t key;
};

/// A tile of A B^T, where A (`of_rows`) has a row for each query and B (`of_keys`) one for each
/// key.
__device__ inline Square dot_products(const Group& group, Role of_rows, Role of_keys, Corner corner,
                                      Tiles& tiles) {
  const Attention& a = group.attention();
  const std::int64_t depth = a.operands[of_keys].columns;
  Square sums = {};
  for (std::int64_t column = 0; column < depth; column += kTile) {
    const TileLoad rows(group, of_rows, corner.row, column);
    const TileLoad keys(group, of_keys, corner.key, column);
    __syncthreads();
    rows.put(tiles.left, of_rows == Role::kQuery ? a.rules.query_scale : 1);
    keys.put(tiles.right);
    __syncthreads();
    const int vectors =
        warp_has_rows(a.rows() - corner.row) ? within(depth - column + 3, kTile) / 4 : 0;
#pragma unroll 2
    for (int v = 0; v < vectors; ++v) {
      Square left;
      Square right;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        left[i] = tiles.left[own_row(i)][v];
        right[i] = tiles.right[own_key(i)][v];
      }
#pragma unroll
      for (int k = 0; k < 4; ++k)
        for_square([&](int i, int j) { sums[i][j] += left[i][k] * right[j][k]; });
    }
  }
  return sums;
}

/// For each of a thread's four rows, the range of columns in a tile of weights that the band
/// leaves visible. The others must be skipped, not weighted by zero, because zero times NaN is NaN.
/// Neither bound decreases from one row to the next.
struct Spans {
  __device__ bool has(int i, int column) const { return begin[i] <= column && column < end[i]; }

  int begin[4];
  int end[4];
};

__device__ inline Spans keys_of_rows(const Group& group, Corner corner) {
  Spans spans = {};
  if (corner.row + own_row(0) >= group.attention().rows()) return spans;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    spans.begin[i] = within(group.first_key(corner.row + own_row(i)) - corner.key, kTile);
    spans.end[i] = within(group.end_key(corner.row + own_row(i)) - corner.key, kTile);
  }
  return spans;
}

__device__ inline Spans rows_of_keys(const Group& group, Corner corner) {
  Spans spans = {};
  if (corner.key + own_row(0) >= group.band().length) return spans;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    spans.begin[i] = within(group.first_row(corner.key + own_row(i)) - corner.row, kTile);
    spans.end[i] = within(group.end_row(corner.key + own_row(i)) - corner.row, kTile);
  }
  return spans;
}

/// The end of the keys that the tile of rows from `row` on sees.
__device__ inline std::int64_t end_key_of_tile(const Group& group, std::int64_t row) {
  return group.end_key(std::min(row + kTile, group.attention().rows()) - 1);
}

/// Of the tiles of keys that start at `key`, the first that `row` or a later row can see.
__device__ inline std::int64_t skip_hidden_tiles(const Group& group, std::int64_t row,
                                                 std::int64_t key) {
  return key + (std::max<std::int64_t>(group.first_key(row) - key, 0) / kTile * kTile);
}

/// Whether the entry (i, j) is a score, and not outside the matrix or the band. `seen`
/// is from `keys_of_rows`.
__device__ inline bool is_seen(const Attention& a, Corner corner, const Spans& seen, int i, int j) {
  return seen.has(i, own_key(j)) && corner.row + own_row(i) < a.rows();
}

__device__ inline Square scores_of(const Group& group, Corner corner, const Spans& seen,
                                   Tiles& tiles) {
  const Attention& a = group.attention();
  Square scores = dot_products(group, Role::kQuery, Role::kKey, corner, tiles);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const Line mask = group.line(Role::kMask, corner.row + own_row(i));
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      scores[i][j] = is_seen(a, corner, seen, i, j)
                         ? mask.score(scores[i][j], corner.key + own_key(j), a.rules)
                         : kHidden;
    }
  }
  return scores;
}

/// Adds a row's scores to its online softmax, and turns them into weights. Each thread keeps the
/// sum of its own weights only. Returns the factor by which the row's earlier weights must shrink.
__device__ inline float weigh_row(Float4& scores, Softmax& softmax) {
  float largest = softmax.largest;
#pragma unroll
  for (int j = 0; j < 4; ++j) largest = fmaxf(largest, scores[j]);
  largest = combine_in_warp(largest, Largest(), kSide);
  const float kept = weight_of(softmax.largest, largest);
  softmax = {largest, softmax.sum * kept};
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    scores[j] = weight_of(scores[j], largest);
    softmax.sum += scores[j];
  }
  return kept;
}

/// Multiplies a square of scores by dropout's factors.
__device__ inline void drop(Square& square, const Group& group, Corner corner) {
  const Attention& a = group.attention();
  if (!a.dropout.given.drops_any() || !warp_has_rows(a.rows() - corner.row)) return;
  // The decisions are collected as bits in a rolled loop, so that the random generator's code is
  // not repeated sixteen times.
  unsigned kept = 0;
#pragma unroll 1
  for (int n = 0; n < 16; ++n) {
    if (group.dropout(corner.row + own_row(n / 4), corner.key + own_key(n % 4)) != 0)
      kept |= 1U << n;
  }
  for_square([&](int i, int j) {
    square[i][j] *= ((kept >> ((4 * i) + j)) & 1) != 0 ? a.dropout.given.scale : 0;
  });
}

/// Puts a square of scores in the left tile, with a row for each query or else for each key.
__device__ inline void put_weights(const Square& weights, bool by_key, Tiles& tiles) {
  __syncthreads();
  if (by_key) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      tiles.left[own_key(j)][own_row(0) / 4] = {weights[0][j], weights[1][j], weights[2][j],
                                                weights[3][j]};
    }
  } else {
    for_square([&](int i, int j) {
      tiles.left[own_row(i)][own_key(j) / 4][own_key(j) % 4] = weights[i][j];
    });
  }
}

__device__ inline void multiply_tiles(Square& sums, const Spans& spans, const Tiles& tiles) {
  const int across = own_column(0) / 4;
  // The groups of four columns that are visible to all four rows need no checks.
  const int first = (spans.begin[3] + 3) / 4;
  const int last = std::max(first, spans.end[0] / 4);
#pragma unroll 2
  for (int v = first; v < last; ++v) {
    Square left;
    Square right;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      left[i] = tiles.left[own_row(i)][v];
      right[i] = tiles.right[(4 * v) + i][across];
    }
#pragma unroll
    for (int k = 0; k < 4; ++k)
      for_square([&](int i, int j) { sums[i][j] += left[i][k] * right[k][j]; });
  }
  const auto past_those = [&](int k) { return k == 4 * first ? 4 * last : k; };
#pragma unroll 1
  for (int k = past_those(spans.begin[0]); k < spans.end[3]; k = past_those(k + 1)) {
    const Float4 right = tiles.right[k][across];
    for_square([&](int i, int j) {
      if (spans.has(i, k)) sums[i][j] += tiles.left[own_row(i)][k / 4][k % 4] * right[j];
    });
  }
}

/// A thread's accumulators for a slice: kSliceWidth columns of an output.
struct Slice {
  static constexpr int kTiles = Attention::kSliceWidth / kTile;

  /// The number of slices across a matrix. One without columns still needs a slice, to write its
  /// log-sum-exp.
  __host__ __device__ static std::int64_t count(std::int64_t columns) {
    return std::max<std::int64_t>(ceil_div(columns, Attention::kSliceWidth), 1);
  }

  __device__ explicit Slice(std::int64_t number) : first_column(number * Attention::kSliceWidth) {}

  /// Adds the weights in the left tile times the rows of `role` from `row` on.
  __device__ void add_matmul(const Group& group, Role role, std::int64_t row, const Spans& spans,
                             Tiles& tiles) {
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      const std::int64_t column = first_column + (std::int64_t{t} * kTile);
      if (column >= group.attention().operands[role].columns) break;
      const TileLoad load(group, role, row, column);
      if (t > 0) __syncthreads();
      load.put(tiles.right);
      __syncthreads();
      multiply_tiles(sums[t], spans, tiles);
    }
  }

  /// Calls `visit(column, sum)` for each entry of the row `own_row(i)`.
  template <class Visit>
  __device__ void for_row(int i, const Visit& visit) {
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
#pragma unroll
      for (int j = 0; j < 4; ++j)
        visit(first_column + ((t * kTile) + own_column(j)), sums[t][i][j]);
    }
  }

  std::int64_t first_column;
  Square sums[kTiles] = {};
};

}  // namespace opweave::kernels::cuda::attention
