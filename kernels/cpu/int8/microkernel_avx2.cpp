// The register tile is that of gemm/microkernel-inl.hpp. A lane's four products take three
// instructions: multiply bytes into 16-bit sums, widen those to 32 bits, and add. An outlier costs
// about as much as three ordinary words.

#include "kernels/cpu/int8/microkernel_avx2.hpp"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/microkernel_avx2.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/int8/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using namespace int8_tiles;

HWY_INLINE Sums in_pairs(hn::Vec<Halves> halves) {
  return hn::WidenMulPairwiseAdd(Words(), halves, hn::Set(Halves(), 1));
}

/// `add_now(sum, in_pairs(halves))`. It reads the vector of ones from memory, because the tile
/// leaves none of the 16 registers free.
HWY_INLINE void add_pairs(Sums& sum, hn::Vec<Halves> halves) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  alignas(64) static constexpr auto kOnes = [] {
    std::array<std::int16_t, 2 * kLanes> ones{};
    ones.fill(1);
    return ones;
  }();
  asm volatile("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0"
               : "+v"(sum.raw), "+v"(halves.raw)
               : "m"(kOnes));
#else
  sum += in_pairs(halves);
#endif
}

class Centering {
 public:
  Centering(const ByteRows& left, std::int32_t center, const CenteredRows& centered)
      : left_(left), center_(center), to_(centered), outlier_(centered.outliers) {}

  HWY_INLINE void take_rows() {
    const std::int64_t whole = left_.bytes / kVectorBytes * kVectorBytes;
    const auto rest = static_cast<std::size_t>(left_.bytes - whole);
    const auto is_in_rest = hn::FirstN(Signed(), rest);
    const std::int64_t pitch = to_.words / left_.segments * kBytesInWord;
    for (row_ = 0; row_ < left_.rows; ++row_) {
      to_.outliers_before[row_] = static_cast<std::int32_t>(outlier_ - to_.outliers);
      Sums sum = hn::Zero(Words());
      for (std::int64_t segment = 0; segment < left_.segments; ++segment) {
        const auto* const from = reinterpret_cast<const std::int8_t*>(left_.start(segment, row_));
        for (std::int64_t k = 0; k < whole; k += kVectorBytes)
          sum += take(signed_form(hn::LoadU(Signed(), from + k)), (segment * pitch) + k);
        if (rest == 0) continue;
        const auto bytes =
            hn::BitCast(Signed(), last_words(from + whole, (pitch - whole) / kBytesInWord));
        sum += take(hn::IfThenElse(is_in_rest, signed_form(bytes), signed_center()),
                    (segment * pitch) + whole);
      }
      to_.sums[row_] = hn::ReduceSum(Words(), sum) + std::exchange(sum_set_aside_, 0);
      to_.offsets[row_] = static_cast<std::int32_t>(std::int64_t{to_.sums[row_]} * -kSign);
    }
    to_.outliers_before[left_.rows] = static_cast<std::int32_t>(outlier_ - to_.outliers);
  }

 private:
  using Bytes = hn::Vec<Signed>;

  /// AVX2 can mask whole words, which Highway's `LoadN` does not rely on.
  HWY_INLINE static Sums last_words(const std::int8_t* from, std::int64_t count) {
#if HWY_TARGET == HWY_AVX2 && !HWY_IS_ASAN
    return hn::MaskedLoad(hn::FirstN(Words(), count), Words(),
                          reinterpret_cast<const std::int32_t*>(from));
#else
    return hn::BitCast(Words(), hn::LoadN(Signed(), from, count * kBytesInWord));
#endif
  }

  HWY_INLINE Bytes signed_form(Bytes bytes) const {
    return hn::Xor(bytes, hn::BitCast(Signed(), hn::Set(Unsigned(), left_.is_signed ? 0 : kSign)));
  }
  HWY_INLINE Bytes signed_center() const {
    return hn::Set(Signed(), static_cast<std::int8_t>(center_ - kSign));
  }

  /// Centers a vector of bytes, sets its outliers aside, and stores it at this offset in the row.
  /// Returns the sum of each word that it stored.
  HWY_INLINE Sums take(Bytes bytes, std::int64_t place) {
    const auto sums_of = [](Bytes values) {
      return hn::SatWidenMulPairwiseAdd(Halves(), hn::Set(Unsigned(), 1), values);
    };
    Bytes values = hn::SaturatedSub(bytes, signed_center());
    auto pairs = sums_of(values);
    const auto is_large = hn::VecFromMask(Halves(), hn::Abs(pairs) > hn::Set(Halves(), kSign));
    const Bytes is_cut = hn::Xor(values, bytes - signed_center());
    const Sums faults = hn::Or(hn::BitCast(Words(), is_large), hn::BitCast(Words(), is_cut));
    const auto is_ordinary = faults == hn::Zero(Words());
    if (HWY_UNLIKELY(!hn::AllTrue(Words(), is_ordinary))) {
      set_aside(bytes, faults, place / kBytesInWord);
      values = hn::BitCast(Signed(), hn::IfThenElseZero(is_ordinary, hn::BitCast(Words(), values)));
      pairs = sums_of(values);
    }
    hn::StoreU(values, Signed(), to_.values + (row_ * to_.words * kBytesInWord) + place);
    return in_pairs(pairs);
  }

  HWY_INLINE void set_aside(Bytes bytes, Sums faults, std::int64_t first_word) {
    alignas(64) std::int8_t given[kVectorBytes];
    hn::Store(bytes, Signed(), given);
    auto is_left = faults != hn::Zero(Words());
    do {
      const std::size_t lane = hn::FindKnownFirstTrue(Words(), is_left);
      const auto value = [&](std::size_t i) {
        const int centered = given[(lane * kBytesInWord) + i] + kSign - center_;
        sum_set_aside_ += centered;
        return static_cast<std::int16_t>(centered);
      };
      *outlier_++ = {static_cast<std::int32_t>(row_),
                     static_cast<std::int32_t>(first_word + lane),
                     {value(0), value(2)},
                     {value(1), value(3)}};
      is_left = hn::AndNot(hn::FirstN(Words(), lane + 1), is_left);
    } while (!hn::AllFalse(Words(), is_left));
  }

  const ByteRows left_;
  const std::int32_t center_;
  const CenteredRows to_;
  Outlier* outlier_;
  std::int64_t row_ = 0;
  std::int32_t sum_set_aside_ = 0;
};

HWY_FLATTEN void center_bytes(const ByteRows& left, std::int32_t center, const CenteredRows& to) {
  Centering(left, center, to).take_rows();
}

template <int kRows, int kVectors>
HWY_FLATTEN void multiply_tile(const Avx2Tile& p, std::int64_t row, const std::int8_t* upcoming,
                               std::int64_t pace) {
  Sums sums[kRows][kVectors];
  const std::int32_t* const offsets = p.left.offsets + p.first_row + row;
  for_each_in_tile<kRows, kVectors>(
      [&](int r, int v) { sums[r][v] = hn::Set(Words(), offsets[r]); });
  const std::int64_t pitch = p.left.words * kBytesInWord;
  const auto bytes = [](const void* place) { return static_cast<const std::byte*>(place); };
  Factors factors{bytes(p.left.values) + ((p.first_row + row) * pitch),
                  pitch,
                  p.left.words,
                  bytes(p.panel),
                  bytes(upcoming),
                  pace};
  add_products(sums, factors, [](Sums& sum, Sums left, Sums right) {
    add_pairs(sum, hn::SatWidenMulPairwiseAdd(Halves(), hn::BitCast(Unsigned(), right),
                                              hn::BitCast(Signed(), left)));
  });
  store_tile(sums, p.sums + (row * kWidth));
}

HWY_FLATTEN void multiply_outliers(const Avx2Tile& given) {
  const Avx2Tile p = given;
  const Outlier* const end = p.left.outliers + p.left.outliers_before[p.first_row + p.rows];
  for (const Outlier* o = p.left.outliers + p.left.outliers_before[p.first_row]; o != end; ++o) {
    const auto even = hn::BitCast(Halves(), broadcast_word(o->even.data()));
    const auto odd = hn::BitCast(Halves(), broadcast_word(o->odd.data()));
    const std::uint8_t* const line = p.panel + (o->word * kLineBytes);
    std::int32_t* const sums = p.sums + ((o->row - p.first_row) * kWidth);
    for (int v = 0; v < tiles::kMostVectors; ++v) {
      const auto weights = hn::LoadU(Unsigned(), line + (v * kVectorBytes));
      const auto times = [](auto values, auto some) {
        return hn::WidenMulPairwiseAdd(Words(), values, hn::BitCast(Halves(), some));
      };
      const hn::RebindToUnsigned<Halves> wide;
      const Sums sum = times(even, hn::PromoteEvenTo(wide, weights)) +
                       times(odd, hn::PromoteOddTo(wide, weights));
      hn::StoreU(hn::LoadU(Words(), sums + (v * kLanes)) + sum, Words(), sums + (v * kLanes));
    }
  }
}

template <int... kIndex>
constexpr auto tile_functions(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiply_tile<(kIndex % kTileHeight) + 1, (kIndex / kTileHeight) + 1>...};
}

void multiply_rows(const Avx2Tile& p) {
  static constexpr auto kTiles =
      tile_functions(std::make_integer_sequence<int, kTileHeight * tiles::kMostVectors>());
  const auto* const by_height = &kTiles[(p.columns - 1) / kLanes * kTileHeight];
  tiles::for_each_tile(
      p.rows, p.columns, p.left.words, p.upcoming_bytes,
      [&](std::int64_t row, std::int64_t rows, std::int64_t ahead, std::int64_t pace) {
        by_height[rows - 1](p, row, p.upcoming + ahead, pace);
      });
  multiply_outliers(p);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(center_bytes);
HWY_EXPORT(multiply_rows);

// Two values at the zero point must stay within the bound of 128, so the center is within 64 of any
// u8 zero point. After a ReLU, a center above the zero point leaves twice the room for values.
std::int32_t center_for(std::int32_t zero_point) { return std::clamp(zero_point, 64, 255 - 64); }

void center_rows(const ByteRows& left, std::int32_t center, const CenteredRows& centered) {
  HWY_DYNAMIC_DISPATCH(center_bytes)(left, center, centered);
}

void multiply_avx2(const Avx2Tile& tile) { HWY_DYNAMIC_DISPATCH(multiply_rows)(tile); }

}  // namespace opweave::kernels
#endif
