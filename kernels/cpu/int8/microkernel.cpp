// The register tile is that of gemm/microkernel-inl.hpp, with a dot product of four bytes in each
// lane. This file is also compiled for the instruction sets that have such dot products: VNNI, and
// Highway's NEON_BF16. Elsewhere Highway widens to 16 bits.

#include "kernels/cpu/int8/microkernel.hpp"

#include <cstring>

#include "kernels/cpu/simd/isa.hpp"

#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON | HWY_ALL_SVE)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/microkernel.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/int8/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using namespace int8_tiles;

bool has_only_saturating_product() { return HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3; }

template <bool kIsSigned, int kRows, int kVectors>
HWY_FLATTEN void multiply_tile(const Int8Tile& p, std::int64_t row, const std::int8_t* upcoming,
                               std::int64_t pace) {
  Sums sums[kRows][kVectors];
  for_each_in_tile<kRows, kVectors>([&](int r, int v) { sums[r][v] = hn::Zero(Words()); });
  const std::int64_t words = (p.left.bytes + kBytesInWord - 1) / kBytesInWord;
  const std::int8_t* panel = p.panel;
  for (std::int64_t segment = 0; segment < p.left.segments; ++segment) {
    const std::uint8_t* left[kRows];
    bool is_all_padding = true;
    for (int r = 0; r < kRows; ++r) {
      left[r] = p.left.start(segment, row + r);
      is_all_padding = is_all_padding && left[r] == p.left.zeros;
    }
    if (is_all_padding) {
      panel += words * kLineBytes;
      continue;
    }
    std::int64_t k = 0;
    do {
      hn::Vec<Signed> right[kVectors];
      for (int v = 0; v < kVectors; ++v) right[v] = hn::LoadU(Signed(), panel + (v * kVectorBytes));
      __builtin_prefetch(upcoming, 0, 2);
      if constexpr (kVectors > 2) __builtin_prefetch(upcoming + 64, 0, 2);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        auto word = hn::BitCast(Unsigned(), broadcast_word(left[r] + k));
        if constexpr (kIsSigned) word = hn::Xor(word, hn::Set(Unsigned(), kSign));
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v)
          sums[r][v] = add_dot_products(sums[r][v], word, right[v]);
      }
      panel += kLineBytes;
      upcoming += pace;
    } while ((k += kBytesInWord) != words * kBytesInWord);
  }
  store_tile(sums, p.sums + (row * kWidth));
}

template <bool kIsSigned, int... kIndex>
constexpr auto tile_functions(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{
      multiply_tile<kIsSigned, (kIndex % kTileHeight) + 1, (kIndex / kTileHeight) + 1>...};
}

void multiply_bytes(const Int8Tile& p) {
  constexpr auto kShapes = std::make_integer_sequence<int, kTileHeight * tiles::kMostVectors>();
  static constexpr std::array kTiles = {tile_functions<false>(kShapes),
                                        tile_functions<true>(kShapes)};
  const auto* const by_height = &kTiles[p.left.is_signed][(p.columns - 1) / kLanes * kTileHeight];
  const std::int64_t steps = p.left.segments * ((p.left.bytes + kBytesInWord - 1) / kBytesInWord);
  tiles::for_each_tile(
      p.left.rows, p.columns, steps, p.upcoming_bytes,
      [&](std::int64_t row, std::int64_t rows, std::int64_t ahead, std::int64_t pace) {
        by_height[rows - 1](p, row, p.upcoming + ahead, pace);
      });
}

void add_up_rows(const ByteRows& left, std::int32_t* sums) {
  const auto flip = hn::Set(Unsigned(), left.is_signed ? kSign : 0);
  for (std::int64_t row = 0; row < left.rows; ++row) {
    Sums sum = hn::Zero(Words());
    for (std::int64_t segment = 0; segment < left.segments; ++segment) {
      for (std::int64_t k = 0; k < left.bytes; k += kVectorBytes) {
        const auto count = static_cast<std::size_t>(std::min(left.bytes - k, kVectorBytes));
        const auto bytes = hn::LoadNOr(flip, Unsigned(), left.start(segment, row) + k, count);
        sum = hn::SumOfMulQuadAccumulate(Words(), hn::Xor(bytes, flip), hn::Set(Signed(), 1), sum);
      }
    }
    sums[row] = hn::ReduceSum(Words(), sum);
  }
}

/// One line of a panel, from four rows of a matrix whose columns are adjacent.
HWY_INLINE void interleave(const std::uint8_t* from, std::int64_t stride, std::uint8_t* line) {
  const hn::CappedTag<std::uint8_t, kWidth> d;
  for (std::int64_t c = 0; c < kWidth; c += hn::MaxLanes(d)) {
    const auto row = [&](int i) { return hn::LoadU(d, from + (i * stride) + c); };
    hn::StoreInterleaved4(row(0), row(1), row(2), row(3), d, line + (c * kBytesInWord));
  }
}

HWY_FLATTEN void pack_bytes(const ByteColumns& given, std::int8_t* panel, std::int32_t* sums) {
  const ByteColumns w = given;
  const std::uint8_t flip = w.is_signed ? 0 : kSign;
  const auto offset = hn::BitCast(Signed(), hn::Set(Unsigned(), w.to_unsigned ? kSign : 0));
  Sums totals[tiles::kMostVectors];
  for (Sums& total : totals) total = hn::Zero(Words());
  for (std::int64_t segment = 0; segment < w.segments; ++segment) {
    for (std::int64_t k = 0; k < w.bytes; k += kBytesInWord, panel += kLineBytes) {
      const std::uint8_t* const from = w.data + (((segment * w.bytes) + k) * w.depth_stride);
      const std::int64_t count = std::min(kBytesInWord, w.bytes - k);
      alignas(64) std::uint8_t line[kLineBytes];
      if (count < kBytesInWord || w.columns < kWidth) std::memset(line, flip, sizeof line);
      if (count == kBytesInWord && w.depth_stride == 1) {
        for (std::int64_t c = 0; c < w.columns; ++c)
          std::memcpy(line + (c * kBytesInWord), from + (c * w.column_stride), kBytesInWord);
      } else if (count == kBytesInWord && w.column_stride == 1 && w.columns == kWidth) {
        interleave(from, w.depth_stride, line);
      } else {
        for (std::int64_t c = 0; c < w.columns; ++c) {
          for (std::int64_t i = 0; i < count; ++i)
            line[(c * kBytesInWord) + i] = from[(c * w.column_stride) + (i * w.depth_stride)];
        }
      }
      for (int v = 0; v < tiles::kMostVectors; ++v) {
        const auto bytes = hn::Load(Unsigned(), line + (v * kVectorBytes));
        const auto weights = hn::BitCast(Signed(), hn::Xor(bytes, hn::Set(Unsigned(), flip)));
        hn::StoreU(hn::Xor(weights, offset), Signed(), panel + (v * kVectorBytes));
        totals[v] = hn::SumOfMulQuadAccumulate(Words(), hn::Set(Unsigned(), 1), weights, totals[v]);
      }
    }
  }
  for (int v = 0; v < tiles::kMostVectors; ++v) hn::StoreU(totals[v], Words(), sums + (v * kLanes));
}

/// Each byte is zero-extended to 32 bits, so the pairwise multiply-add of 16-bit values gives just
/// that byte's product.
template <int kRows, class Access>
HWY_INLINE void multiply_lanes(const DepthwiseTile& p, std::int64_t row, std::int64_t column,
                               Access access) {
  const hn::Rebind<std::uint8_t, Words> narrow;
  const hn::Repartition<std::int16_t, Words> halves;
  const auto flip = hn::Set(narrow, p.left.is_signed ? kSign : 0);
  Sums sums[kRows];
  for (Sums& sum : sums) sum = hn::Zero(Words());
  for (std::int64_t tap = 0; tap < p.left.segments; ++tap) {
    const auto weights =
        hn::BitCast(halves, hn::LoadU(Words(), p.weights + (tap * kWidth) + column));
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      const std::uint8_t* const from = p.left.start(tap, row + r) + p.channel + column;
      hn::Vec<decltype(narrow)> bytes;
      if constexpr (std::is_same_v<Access, Whole>) {
        bytes = hn::LoadU(narrow, from);
      } else {
        bytes = hn::LoadN(narrow, from, access.count);
      }
      const auto lanes = hn::BitCast(halves, hn::PromoteTo(Words(), hn::Xor(bytes, flip)));
      sums[r] += hn::WidenMulPairwiseAdd(Words(), lanes, weights);
    }
  }
  for (int r = 0; r < kRows; ++r)
    hn::StoreU(sums[r], Words(), p.sums + ((row + r) * kWidth) + column);
}

HWY_FLATTEN void multiply_by_channel(const DepthwiseTile& given) {
  const DepthwiseTile p = given;
  for_each_vector(p.channels, [&](std::int64_t column, auto access) {
    std::int64_t row = 0;
    for (; row + kTileHeight <= p.left.rows; row += kTileHeight)
      multiply_lanes<kTileHeight>(p, row, column, access);
    for (; row < p.left.rows; ++row) multiply_lanes<1>(p, row, column, access);
  });
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(has_only_saturating_product);
HWY_EXPORT(multiply_bytes);
HWY_EXPORT(add_up_rows);
HWY_EXPORT(pack_bytes);
HWY_EXPORT(multiply_by_channel);

bool prefers_avx2_microkernel() {
  return HWY_DYNAMIC_DISPATCH(has_only_saturating_product)() && !has_avx_vnni();
}

void multiply_int8(const Int8Tile& tile) { HWY_DYNAMIC_DISPATCH(multiply_bytes)(tile); }

void sum_rows(const ByteRows& left, std::int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(add_up_rows)(left, sums);
}

void pack_panel(const ByteColumns& weights, std::int8_t* panel, std::int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(pack_bytes)(weights, panel, sums);
}

void multiply_channels(const DepthwiseTile& tile) {
  HWY_DYNAMIC_DISPATCH(multiply_by_channel)(tile);
}

}  // namespace opweave::kernels
#endif
