// The register tile is that of microkernel-inl.hpp, but the loops around it are the other way
// round: a few rows of the left factor stay in L1, and pass over all the panels of a block in L2.
// The dot products take 3 rows by 4 columns, whose 12 sums and 4 operands fill 16 registers.

#include "kernels/cpu/gemm/strided_microkernel.hpp"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/strided_microkernel.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/gemm/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using tiles::for_each_in_tile;
using tiles::kMostVectors;
using tiles::kWidth;

/// One 128-bit block of a vector. Shuffles within blocks are the cheap ones.
using Quad = hn::FixedTag<float, 4>;

HWY_INLINE float load_unaligned(const float* from) {
  float value = 0;
  std::memcpy(&value, static_cast<const void*>(from), sizeof(float));
  return value;
}

/// In each block, the first two lanes of `a` and then of `b`, and the same for the last two.
HWY_INLINE std::array<Vector, 2> interleave_pairs(Vector a, Vector b) {
  const hn::Repartition<double, Floats> pairs;
  const auto x = hn::BitCast(pairs, a);
  const auto y = hn::BitCast(pairs, b);
  return {hn::BitCast(Floats(), hn::InterleaveLower(pairs, x, y)),
          hn::BitCast(Floats(), hn::InterleaveUpper(pairs, x, y))};
}

/// Transposes the 4 x 4 matrix that four vectors have in each of their blocks.
HWY_INLINE std::array<Vector, 4> transpose_blocks(Vector a, Vector b, Vector c, Vector d) {
  const Floats tag;
  const auto low = interleave_pairs(hn::InterleaveLower(tag, a, b), hn::InterleaveLower(tag, c, d));
  const auto high =
      interleave_pairs(hn::InterleaveUpper(tag, a, b), hn::InterleaveUpper(tag, c, d));
  return {low[0], low[1], high[0], high[1]};
}

/// A vector whose blocks lie `stride` floats apart.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const float* from, std::int64_t stride) {
  constexpr auto kBlocks = static_cast<std::int64_t>(hn::MaxLanes(Tag()) / 4);
  if constexpr (kBlocks == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, from + (kBlocks / 2 * stride), stride),
                       load_blocks(half, from, stride));
  }
}

template <class Tag>
HWY_INLINE hn::Vec<Quad> sum_blocks(Tag /*tag*/, hn::Vec<Tag> vector) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return vector;
  } else {
    const hn::Half<Tag> half;
    return sum_blocks(half, hn::LowerHalf(half, vector) + hn::UpperHalf(half, vector));
  }
}

/// Packs one vector's worth of columns that are each contiguous. Returns how many steps of the
/// depth it has done, which is a multiple of 4.
std::int64_t pack_by_transposing(const float* from, std::int64_t stride, std::int64_t depth,
                                 float* to) {
  std::int64_t k = 0;
  for (; k + 4 <= depth; k += 4) {
    if (k % kFloatsInLine == 0) {
      for (std::int64_t i = kLanes; i < 2 * kLanes; ++i)
        __builtin_prefetch(from + (i * stride) + k, 0, 2);
    }
    const auto load = [&](int i) {
      return load_blocks(Floats(), from + (i * stride) + k, 4 * stride);
    };
    const auto steps = transpose_blocks(load(0), load(1), load(2), load(3));
    for (int i = 0; i < 4; ++i) Whole().store(steps[i], to + ((k + i) * kWidth));
  }
  return k;
}

/// Packs whole panels of adjacent columns. It takes a few steps of the depth across all panels, so
/// that it reads a few long runs of memory at a time.
void pack_by_copying(const float* from, std::int64_t stride, std::int64_t columns,
                     std::int64_t depth, float* to) {
  constexpr std::int64_t kRuns = 8;
  for (std::int64_t first = 0; first < depth; first += kRuns) {
    for (std::int64_t column = 0; column < columns; column += kWidth) {
      for (std::int64_t k = first; k < std::min(first + kRuns, depth); ++k) {
        const float* const source = from + (k * stride) + column;
        tiles::fetch_rows<kMostVectors, false>(source + (kRuns * stride), 0, 1);
        for (std::int64_t i = 0; i < kWidth; i += kLanes)
          Whole().store(Whole().load(source + i), to + (column * depth) + (k * kWidth) + i);
      }
    }
  }
}

HWY_FLATTEN void pack_panels(const GemmFactor& given, std::int64_t columns, std::int64_t depth,
                             float* to) {
  const GemmFactor from = given;
  const std::int64_t copied = from.line_stride == 1 ? columns / kWidth * kWidth : 0;
  if (copied > 0) pack_by_copying(from.data, from.depth_stride, copied, depth, to);
  for (std::int64_t column = copied; column < columns; column += kLanes) {
    const std::int64_t count = std::min(kLanes, columns - column);
    float* const panel = to + (column / kWidth * kWidth * depth) + (column % kWidth);
    std::int64_t k = 0;
    if (from.line_stride == 1) {
      const Part part{static_cast<std::size_t>(count)};
      for (; k < depth; ++k)
        Whole().store(part.load(from.at(column, k).data), panel + (k * kWidth));
    } else if (from.depth_stride == 1 && count == kLanes) {
      k = pack_by_transposing(from.at(column, 0).data, from.line_stride, depth, panel);
    }
    for (; k < depth; ++k) {
      Whole().store(splat(0), panel + (k * kWidth));
      for (std::int64_t i = 0; i < count; ++i)
        panel[(k * kWidth) + i] = load_unaligned(from.at(column + i, k).data);
    }
  }
}

/// Multiplies the rows from `row` on by the columns [begin, end), in tiles of `kVectors` vectors.
/// Only the last vector of all may be partial.
template <int kRows, int kVectors>
HWY_FLATTEN void multiply_tiles(const GemmBlock& p, std::int64_t row, std::int64_t begin,
                                std::int64_t end) {
  const float* const first =
      p.left.data + (row * (p.is_left_packed ? p.depth : p.left.line_stride));
  const std::int64_t column_stride = p.is_right_packed ? p.depth : 1;
  // In a tall block, each tile prefetches its result, and its share of the rows that come next.
  const bool is_tall = kRows == kTileHeight && p.rows > 2 * kTileHeight;
  const std::int64_t share =
      is_tall && p.left.depth_stride == 1 ? (p.depth * kWidth / p.columns) + 1 : 0;
  std::int64_t fetched = 0;
  for (std::int64_t column = begin; column < end; column += kVectors * kLanes) {
    for (const std::int64_t goal = share * (1 + (column / kWidth));
         fetched < std::min(goal, p.depth); fetched += kFloatsInLine) {
      for (int r = kRows; r < 2 * kRows; ++r)
        __builtin_prefetch(first + (r * p.left.line_stride) + fetched, 0, 2);
      // Without a fence, GCC vectorizes this loop and drops its prefetches.
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    if (is_tall) {
      tiles::fetch_rows<kVectors, true>(
          p.epilogue.result + (row * p.epilogue.stride) + column + kFloatsInLine - 1,
          p.epilogue.stride, kRows);
    }
    Vector sums[kRows][kVectors];
    for_each_in_tile<kRows, kVectors>([&](int r, int v) { sums[r][v] = hn::Zero(Floats()); });
    const float* left[kRows];
    for (int r = 0; r < kRows; ++r) left[r] = first + (r * p.left.line_stride);
    const float* panel = p.right.data + (column * column_stride);
    std::int64_t k = 0;
    std::int64_t steps = p.depth;
    do {
      Vector right[kVectors];
      for (int v = 0; v < kVectors; ++v) {
        right[v] = Whole().load(panel + (v / kMostVectors * kWidth * column_stride) +
                                (v % kMostVectors * kLanes));
      }
      for_each_in_tile<kRows, kVectors>([&](int r, int v) {
        sums[r][v] = hn::MulAdd(splat(load_unaligned(left[r] + k)), right[v], sums[r][v]);
      });
      panel += p.right.depth_stride;
      k += p.left.depth_stride;
    } while (--steps != 0);
    // The fence keeps the epilogue's addresses out of the loop's registers.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const RegisterEpilogue epilogue = p.epilogue.at(row, column);
    const std::int64_t rest = end - column - ((kVectors - 1) * kLanes);
    if (rest >= kLanes) {
      tiles::store_tile(sums, epilogue, Whole());
    } else {
      tiles::store_tile(sums, epilogue, Part{static_cast<std::size_t>(rest)});
    }
  }
}

template <int... kIndex>
constexpr auto tile_functions(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiply_tiles<(kIndex % kTileHeight) + 1, (kIndex / kTileHeight) + 1>...};
}

void multiply_all_tiles(const GemmBlock& p) {
  static constexpr auto kTiles =
      tile_functions(std::make_integer_sequence<int, kTileHeight * kMostVectors>());
  const std::int64_t whole = p.columns / kWidth * kWidth;
  for (std::int64_t row = 0, height = 0; row < p.rows; row += height) {
    // A tile of one or two rows would stall on the latency of its multiply-adds. So the last two
    // tiles share their rows if they can, and otherwise that tile is made wider.
    const std::int64_t rest = p.rows - row;
    const bool shares = !p.is_left_packed && rest > kTileHeight && rest <= kTileHeight + 2;
    height = shares ? rest / 2 : std::min(rest, kTileHeight);
    const std::int64_t wide = height <= 2 ? p.columns / (4 * kLanes) * (4 * kLanes) : 0;
    if (wide > 0) (height == 1 ? multiply_tiles<1, 4> : multiply_tiles<2, 4>)(p, row, 0, wide);
    const auto multiply = [&](std::int64_t vectors, std::int64_t begin, std::int64_t end) {
      if (begin < end) kTiles[((vectors - 1) * kTileHeight) + height - 1](p, row, begin, end);
    };
    multiply(kMostVectors, wide, whole);
    multiply((p.columns - whole + kLanes - 1) / kLanes, whole, p.columns);
  }
}

/// Adds `kSteps` steps of the depth, from `k` on, to the one row of the result.
template <int kSteps>
HWY_FLATTEN void sweep_row(const GemmBlock& p, std::int64_t k) {
  Vector factors[kSteps];
  const float* right[kSteps];
  for (int i = 0; i < kSteps; ++i) {
    factors[i] = splat(load_unaligned(p.left.at(0, k + i).data));
    right[i] = p.right.at(0, k + i).data;
  }
  float* const result = p.epilogue.result;
  for_each_vector(p.columns, [&](std::int64_t column, auto access) {
    Vector sum = factors[0] * access.load(right[0] + column);
    for (int i = 1; i < kSteps; ++i)
      sum = hn::MulAdd(factors[i], access.load(right[i] + column), sum);
    access.store(sum + access.load(result + column), result + column);
  });
}

void multiply_one_row(const GemmBlock& p) {
  constexpr int kSteps = 8;
  const RegisterEpilogue epilogue = p.epilogue;
  for_each_vector(p.columns, [&](std::int64_t column, auto access) {
    Vector start = epilogue.bias != nullptr ? access.load(epilogue.bias + column) : splat(0);
    if (epilogue.addend != nullptr) start += access.load(epilogue.addend + column);
    access.store(start, epilogue.result + column);
  });
  std::int64_t k = 0;
  for (; k + kSteps <= p.depth; k += kSteps) sweep_row<kSteps>(p, k);
  for (; k < p.depth; ++k) sweep_row<1>(p, k);
  if (!epilogue.clamps()) return;
  for_each_vector(p.columns, [&](std::int64_t column, auto access) {
    float* const place = epilogue.result + column;
    access.store(clamped(access.load(place), splat(epilogue.low), splat(epilogue.high)), place);
  });
}

/// Applies the epilogue to the first `count` of four sums in a row.
HWY_INLINE void store_dots(hn::Vec<Quad> sums, const RegisterEpilogue& epilogue,
                           std::size_t count) {
  const Quad quad;
  if (epilogue.bias != nullptr) sums += hn::LoadN(quad, epilogue.bias, count);
  if (epilogue.addend != nullptr) sums += hn::LoadN(quad, epilogue.addend, count);
  sums = hn::ResizeBitCast(
      quad, clamped(hn::ResizeBitCast(Floats(), sums), splat(epilogue.low), splat(epilogue.high)));
  if (count == 4) return hn::StoreU(sums, quad, epilogue.result);
  hn::StoreN(sums, quad, epilogue.result, count);
}

/// Where fewer than `kColumns` columns are left, it repeats the last and drops those sums.
template <int kRows, int kColumns>
HWY_FLATTEN void multiply_dots(const GemmBlock& p, std::int64_t row, std::int64_t column) {
  const std::int64_t count = std::min<std::int64_t>(kColumns, p.columns - column);
  const float* left[kRows];
  const float* right[kColumns];
  for (int r = 0; r < kRows; ++r) left[r] = p.left.at(row + r, 0).data;
  for (int c = 0; c < kColumns; ++c)
    right[c] = p.right.at(column + std::min<std::int64_t>(c, count - 1), 0).data;
  // It prefetches the lines that come next in the factor that has more of them. A tile with all the
  // multiply-adds has time for one line, so successive ones take turns.
  constexpr int kFetched = kRows * kColumns == 12 ? 1 : std::max(kRows, kColumns);
  const GemmFactor upcoming =
      p.rows > p.columns ? p.left.at(row + kRows, 0)
                         : p.right.at(column + kColumns + (kFetched == 1 ? row / 3 % 4 : 0), 0);
  Vector sums[kRows][4];
  for_each_in_tile<kRows, 4>([&](int r, int c) { sums[r][c] = hn::Zero(Floats()); });
  for_each_vector(p.depth, [&](std::int64_t k, auto access) {
    for (int i = 0; i < kFetched; ++i) __builtin_prefetch(upcoming.at(i, 0).data + k, 0, 2);
    Vector rows[kRows];
    for (int r = 0; r < kRows; ++r) rows[r] = access.load(left[r] + k);
    for_each_in_tile<kColumns, 1>([&](int c, int /*unused*/) {
      const Vector factor = access.load(right[c] + k);
      for (int r = 0; r < kRows; ++r) sums[r][c] = hn::MulAdd(rows[r], factor, sums[r][c]);
    });
  });
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const RegisterEpilogue epilogue = p.epilogue.at(row, column);
  const Floats tag;
  const auto fold = [&](Vector a, Vector b) {
    return hn::InterleaveLower(tag, a, b) + hn::InterleaveUpper(tag, a, b);
  };
  for_each_in_tile<kRows, 1>([&](int r, int /*unused*/) {
    const auto [low, high] =
        interleave_pairs(fold(sums[r][0], sums[r][1]), fold(sums[r][2], sums[r][3]));
    store_dots(sum_blocks(tag, low + high), epilogue.at(r, 0), static_cast<std::size_t>(count));
  });
}

void multiply_all_dots(const GemmBlock& p) {
  static constexpr std::array kNarrow{multiply_dots<1, 1>, multiply_dots<2, 1>,
                                      multiply_dots<3, 1>};
  static constexpr std::array kWide{multiply_dots<1, 4>, multiply_dots<2, 4>, multiply_dots<3, 4>};
  for (std::int64_t column = 0; column < p.columns; column += 4) {
    const auto& by_height = column + 1 == p.columns ? kNarrow : kWide;
    for (std::int64_t row = 0, height = 0; row < p.rows; row += height) {
      height = p.rows - row == 4 ? 2 : std::min<std::int64_t>(p.rows - row, 3);
      by_height[height - 1](p, row, column);
    }
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(pack_panels);
HWY_EXPORT(multiply_all_tiles);
HWY_EXPORT(multiply_all_dots);
HWY_EXPORT(multiply_one_row);

GemmFactor pack_rows(const GemmFactor& given, std::int64_t rows, std::int64_t depth, float* to) {
  constexpr std::int64_t kStepsAhead = 8;
  const GemmFactor from = given;
  const std::int64_t copied = from.line_stride == 1 ? rows / kTileHeight * kTileHeight : 0;
  for (std::int64_t k = 0; k < depth; ++k) {
    float* const step = to + (k * kTileHeight);
    for (std::int64_t row = 0; row < copied; row += kTileHeight) {
      const float* const source = from.data + (k * from.depth_stride) + row;
      __builtin_prefetch(source + (kStepsAhead * from.depth_stride));
      std::memcpy(step + (row * depth), static_cast<const void*>(source),
                  kTileHeight * sizeof(float));
    }
    for (std::int64_t row = copied; row < rows; row += kTileHeight) {
      for (std::int64_t r = 0; r < std::min(kTileHeight, rows - row); ++r) {
        std::memcpy(step + (row * depth) + r, static_cast<const void*>(from.at(row + r, k).data),
                    sizeof(float));
      }
    }
  }
  return {to, 1, kTileHeight};
}

GemmFactor pack_lines(const GemmFactor& given, std::int64_t lines, std::int64_t depth, float* to) {
  const GemmFactor from = given;
  for (std::int64_t line = 0; line < lines; ++line) {
    for (std::int64_t k = 0; k < depth; ++k)
      std::memcpy(to + (line * depth) + k, static_cast<const void*>(from.at(line, k).data),
                  sizeof(float));
  }
  return {to, depth, 1};
}

GemmFactor pack_columns(const GemmFactor& from, std::int64_t columns, std::int64_t depth,
                        float* to) {
  HWY_DYNAMIC_DISPATCH(pack_panels)(from, columns, depth, to);
  return {to, 1, panel_shape().width};
}

void multiply_by_tiles(const GemmBlock& block) { HWY_DYNAMIC_DISPATCH(multiply_all_tiles)(block); }

void multiply_by_sweeps(const GemmBlock& block) { HWY_DYNAMIC_DISPATCH(multiply_one_row)(block); }

void multiply_by_dots(const GemmBlock& block) { HWY_DYNAMIC_DISPATCH(multiply_all_dots)(block); }

}  // namespace opweave::kernels
#endif
