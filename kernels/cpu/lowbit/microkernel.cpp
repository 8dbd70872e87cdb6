// A register tile is up to 6 rows by 2 vectors, or 4 by 2 where there are 16 registers. It is half
// as wide as the f32 GEMM's, because each element needs two registers: an integer dot product over
// one group, and the float sum of all groups. The codes are unpacked in registers, once for all
// rows of the tile.
//
// A tile's activations are stored chunk by chunk, with the rows interleaved, so one pointer walks
// them all. As int8, they are cut into *spans* that lie within one block, and a header precedes the
// chunks of each span. For 4-bit codes, each 8 elements are ordered 0 2 4 6 1 3 5 7, to meet the
// low and then the high halves of a word's bytes.

#include "kernels/cpu/lowbit/microkernel.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "kernels/cpu/simd/isa.hpp"

// Like int8/microkernel.cpp, this file is also compiled for VNNI.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON | HWY_ALL_SVE)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/lowbit/microkernel.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/int8/microkernel-inl.hpp"
#include "kernels/cpu/simd/widening-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using int8_tiles::broadcast_word, int8_tiles::Halves, int8_tiles::Signed, int8_tiles::Sums,
    int8_tiles::Unsigned, int8_tiles::Words, tiles::for_each_in_tile;

constexpr int kVectors = 2;
constexpr int kHeight = kLanes == 16 ? 6 : 4;
constexpr std::int64_t kWidth = kVectors * kLanes;
constexpr std::int64_t kLineBytes = kWidth * kWordBytes;

/// The header of one row's span.
struct SpanHeader {
  float scale;
  /// The sum of the span's int8 values, and that times minus the middle code.
  float sum;
  std::int32_t offset;
};

HWY_INLINE Vector load_group_values(const GroupValues& values, std::int64_t i) {
  const auto as = [&]<class T>(T /*type*/) { return reinterpret_cast<const T*>(values.data) + i; };
  if (values.element == Element::f32) return load_widened(as(float()));
  if (values.element == Element::f16) return load_widened(as(hwy::float16_t()));
  if (values.element == Element::bf16) return load_widened(as(hwy::bfloat16_t()));
  const hn::Rebind<std::int8_t, Words> bytes;
  const Sums wide = hn::PromoteTo(Words(), hn::LoadU(bytes, as(std::int8_t())));
  return hn::ConvertTo(Floats(), wide & hn::Set(Words(), values.element == Element::u8 ? 255 : -1));
}

/// Walks along a panel's lines. It gives s8 codes as unsigned, with 128 added.
template <int kBits>
class LineReader {
 public:
  static constexpr int kLinesInChunk = kLowBitChunk * kBits / 8 / kWordBytes;

  HWY_INLINE LineReader(const LowBitFormat& format, const LowBitTile& tile)
      : line_(tile.panel.codes),
        upcoming_(tile.upcoming),
        pace_(tile.pace),
        flip_(hn::BitCast(Words(), hn::Set(Unsigned(), format.is_signed ? 128 : 0))) {}

  HWY_INLINE void next(Sums (&words)[kVectors]) {
    for (int v = 0; v < kVectors; ++v) {
      words[v] = hn::LoadU(Words(), reinterpret_cast<const std::int32_t*>(line_) + (v * kLanes));
      if constexpr (kBits == 8) words[v] = hn::Xor(words[v], flip_);
    }
    for (std::int64_t i = 0; i < kLineBytes; i += 64) __builtin_prefetch(upcoming_ + i, 0, 2);
    line_ += kLineBytes;
    upcoming_ += pace_;
  }

 private:
  const std::byte* line_;
  const std::byte* upcoming_;
  std::int64_t pace_;
  Sums flip_;
};

/// The scales are a second stream from memory, which the kernels also read ahead.
HWY_INLINE void fetch_scales(const GroupValues& scales, std::int64_t i) {
  constexpr std::int64_t kGroupsAhead = 16;
  const std::byte* const ahead = scales.advanced(i + (kGroupsAhead * kWidth)).data;
  for (std::int64_t b = 0; b < kLineBytes; b += 64) __builtin_prefetch(ahead + b, 0, 2);
}

template <int kRows>
HWY_INLINE void store_sums(const Vector (&sums)[kRows][kVectors], const LowBitTile& tile) {
  for_each_in_tile<kRows, kVectors>([&](int r, int v) {
    Whole().store(sums[r][v], tile.sums + (r * tile.stride) + (v * kLanes));
  });
}

/// f32 activations, by weights that are dequantized in registers.
template <int kBits>
struct FloatKernel {
  static std::int64_t packed_row_bytes(const LowBitFormat& format) {
    return hwy::DivCeil(format.depth, kLowBitChunk) * kLowBitChunk * std::int64_t{sizeof(float)};
  }

  static void pack(const LowBitFormat& format, const float* x, int row, int rows, std::byte* tile) {
    float* to = reinterpret_cast<float*>(tile) + (row * kLowBitChunk);
    std::int64_t k = 0;
    for (; k + kLowBitChunk <= format.depth; k += kLowBitChunk, to += rows * kLowBitChunk)
      std::memcpy(to, x + k, kLowBitChunk * sizeof(float));
    if (k < format.depth) std::fill(std::copy(x + k, x + format.depth, to), to + kLowBitChunk, 0);
  }

  template <int kRows>
  static HWY_FLATTEN void multiply(const LowBitFormat& format, const LowBitTile& tile) {
    constexpr int kCodesInWord = 32 / kBits;
    Vector sums[kRows][kVectors];
    for_each_in_tile<kRows, kVectors>([&](int r, int v) { sums[r][v] = hn::Zero(Floats()); });
    LineReader<kBits> lines(format, tile);
    const auto* x = reinterpret_cast<const float*>(tile.activations);
    for (std::int64_t k = 0, place = 0; k < format.depth; place += kWidth) {
      Vector scales[kVectors];
      Vector zero_points[kVectors];
      fetch_scales(tile.panel.scales, place);
      for (int v = 0; v < kVectors; ++v) {
        scales[v] = load_group_values(tile.panel.scales, place + (v * kLanes));
        zero_points[v] = tile.panel.zero_points.data == nullptr
                             ? splat(format.default_zero_point())
                             : load_group_values(tile.panel.zero_points, place + (v * kLanes));
        zero_points[v] += splat(format.is_signed ? 128 : 0);
      }
      for (const std::int64_t end = format.end_of_group_at(k); k < end; k += kLowBitChunk) {
        HWY_UNROLL(1)
        for (int line = 0; line < lines.kLinesInChunk; ++line, x += kCodesInWord) {
          Sums words[kVectors];
          lines.next(words);
          HWY_UNROLL(4)
          for (int i = 0; i < kCodesInWord; ++i) {
            Vector weights[kVectors];
            for (int v = 0; v < kVectors; ++v) {
              const Sums code = words[v] & hn::Set(Words(), (1 << kBits) - 1);
              words[v] = hn::ShiftRight<kBits>(words[v]);
              weights[v] = (hn::ConvertTo(Floats(), code) - zero_points[v]) * scales[v];
            }
            for_each_in_tile<kRows, kVectors>([&](int r, int v) {
              sums[r][v] = hn::MulAdd(splat(x[(r * kLowBitChunk) + i]), weights[v], sums[r][v]);
            });
          }
        }
        x += (kRows - 1) * kLowBitChunk;
      }
    }
    store_sums(sums, tile);
  }
};

/// The dot products of int8 values with `code - middle`, in each lane over one span.
template <int kBits, bool kHasDotProduct>
struct Dot {
  /// Without an instruction for it, 4-bit products are summed in 16 bits, which hold 16 of them.
  static constexpr bool kIsNarrow = kBits == 4 && !kHasDotProduct;
  static constexpr std::int64_t kLongestSpan = kIsNarrow ? 32 : 128;

  static HWY_INLINE Sums start(const SpanHeader& header) {
    return kHasDotProduct ? hn::Set(Words(), header.offset) : hn::Zero(Words());
  }

  static HWY_INLINE void add(Sums& dot, Sums code_words, Sums value_words) {
    const auto codes = hn::BitCast(Unsigned(), code_words);
    const auto values = hn::BitCast(Signed(), value_words);
    if constexpr (kHasDotProduct) {
      dot = int8_tiles::add_dot_products(dot, codes, values);
    } else if constexpr (kIsNarrow) {
      const auto pairs = hn::SatWidenMulPairwiseAdd(Halves(), codes, values);
      dot = hn::BitCast(Words(), hn::BitCast(Halves(), dot) + pairs);
    } else {
      // A pair of products by unsigned codes could saturate. With the codes centered, and their
      // signs moved to the values, it is at most 2 * 128 * 127.
      const auto centered = hn::BitCast(Signed(), hn::Xor(codes, hn::Set(Unsigned(), 128)));
      const auto pairs =
          hn::SatWidenMulPairwiseAdd(Halves(), hn::BitCast(Unsigned(), hn::Abs(centered)),
                                     hn::IfNegativeThenNegOrUndefIfZero(centered, values));
      dot += hn::WidenMulPairwiseAdd(Words(), pairs, hn::Set(Halves(), 1));
    }
#if HWY_ARCH_X86
    // GCC would otherwise put off the additions, and spill the products.
    asm volatile("" : "+v"(dot.raw));
#endif
  }

  static HWY_INLINE Vector finish(Sums dot, const SpanHeader& header) {
    if constexpr (kIsNarrow) {
      dot = hn::WidenMulPairwiseAdd(Words(), hn::BitCast(Halves(), dot), hn::Set(Halves(), 1)) +
            hn::Set(Words(), header.offset);
    }
    return hn::ConvertTo(Floats(), dot);
  }
};

/// int8 activations, with integer dot products that are rescaled once for each span.
template <int kBits, bool kHasDotProduct>
struct Int8Kernel {
  using Products = Dot<kBits, kHasDotProduct>;
  static constexpr std::int64_t kLongestBlock = 128;

  static HWY_INLINE std::int64_t span_of(const LowBitFormat& format) {
    return std::min(format.activation_block, Products::kLongestSpan);
  }

  static std::int64_t packed_row_bytes(const LowBitFormat& format) {
    const std::int64_t span = span_of(format);
    return hwy::DivCeil(format.depth, span) * (span + std::int64_t{sizeof(SpanHeader)});
  }

  /// Rounds a block to int8, and gives its scale.
  static HWY_INLINE float quantize(const float* x, std::int64_t count, std::int32_t* values) {
    // As integers, the magnitudes keep their order, and a NaN is the greatest.
    Sums magnitudes = hn::Zero(Words());
    for (std::int64_t i = 0; i < count; i += kLanes)
      magnitudes = hn::Max(magnitudes, hn::BitCast(Words(), hn::Abs(Whole().load(x + i))));
    const Vector largest = hn::BitCast(Floats(), hn::MaxOfLanes(Words(), magnitudes));
    const Mask is_finite = hn::IsFinite(largest);
    const Mask has_steps = hn::And(is_finite, largest > splat(0));
    for (std::int64_t i = 0; i < count; i += kLanes) {
      const Vector steps = Whole().load(x + i) / largest * splat(kLargestActivation);
      hn::StoreU(hn::NearestInt(hn::IfThenElseZero(has_steps, steps)), Words(), values + i);
    }
    return hn::GetLane(select(is_finite, largest, hn::NaN(Floats()))) / kLargestActivation;
  }

  static HWY_INLINE void store_chunk(const std::int32_t* values, std::byte* to) {
    const hn::Rebind<std::int8_t, Words> narrow;
    const hn::Full128<std::int8_t> whole;
    std::int8_t bytes[kLowBitChunk];
    for (std::int64_t i = 0; i < kLowBitChunk; i += kLanes)
      hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(Words(), values + i)), narrow, bytes + i);
    auto chunk = hn::LoadU(whole, bytes);
    if constexpr (kBits == 4) {
      chunk = hn::TableLookupBytes(chunk, hn::Dup128VecFromValues(whole, 0, 2, 4, 6, 1, 3, 5, 7, 8,
                                                                  10, 12, 14, 9, 11, 13, 15));
    }
    hn::StoreU(chunk, whole, reinterpret_cast<std::int8_t*>(to));
  }

  static HWY_FLATTEN void pack(const LowBitFormat& format, const float* x, int row, int rows,
                               std::byte* tile) {
    const std::int64_t depth = format.depth;
    const std::int64_t block = format.activation_block;
    const std::int64_t span = span_of(format);
    for (std::int64_t k = 0; k < depth; k += block) {
      float padded[kLongestBlock];
      const float* from = x + k;
      if (k + block > depth) {
        std::fill(std::copy(from, x + depth, padded), padded + block, 0);
        from = padded;
      }
      std::int32_t values[kLongestBlock];
      const float scale = quantize(from, block, values);
      for (std::int64_t first = 0; first < block && k + first < depth; first += span) {
        Sums sums = hn::Zero(Words());
        for (std::int64_t i = 0; i < span; i += kLanes)
          sums += hn::LoadU(Words(), values + first + i);
        const std::int32_t sum = hn::ReduceSum(Words(), sums);
        reinterpret_cast<SpanHeader*>(tile)[row] = {scale, static_cast<float>(sum),
                                                    -sum * (1 << (kBits - 1))};
        tile += rows * sizeof(SpanHeader);
        for (std::int64_t i = 0; i < span; i += kLowBitChunk, tile += rows * kLowBitChunk)
          store_chunk(values + first + i, tile + (row * kLowBitChunk));
      }
    }
  }

  template <int kRows>
  static HWY_INLINE void add_chunk(Sums (&dots)[kRows][kVectors], LineReader<kBits>& lines,
                                   const std::byte* x) {
    HWY_UNROLL(4)
    for (int line = 0; line < LineReader<kBits>::kLinesInChunk; ++line) {
      Sums words[kVectors];
      lines.next(words);
      HWY_UNROLL(2)
      for (int half = 0; half < 8 / kBits; ++half, x += kWordBytes) {
        Sums codes[kVectors];
        for (int v = 0; v < kVectors; ++v) {
          codes[v] = half == 0 ? words[v] : hn::ShiftRight<4>(words[v]);
          if constexpr (kBits == 4) codes[v] = codes[v] & hn::Set(Words(), 0x0F0F0F0F);
        }
        for_each_in_tile<kRows, kVectors>([&](int r, int v) {
          Products::add(dots[r][v], codes[v], broadcast_word(x + (r * kLowBitChunk)));
        });
      }
    }
  }

  template <int kRows>
  static HWY_FLATTEN void multiply(const LowBitFormat& format, const LowBitTile& tile) {
    Vector sums[kRows][kVectors];
    for_each_in_tile<kRows, kVectors>([&](int r, int v) { sums[r][v] = hn::Zero(Floats()); });
    LineReader<kBits> lines(format, tile);
    const LowBitPanels panel = tile.panel;
    const std::int64_t span = span_of(format);
    const std::byte* x = tile.activations;
    for (std::int64_t k = 0; k < format.depth;) {
      const std::int64_t place = (k >> format.group_shift) * kWidth;
      const auto* const headers = reinterpret_cast<const SpanHeader*>(x);
      x += kRows * sizeof(SpanHeader);
      fetch_scales(panel.scales, place);
      Sums dots[kRows][kVectors];
      for_each_in_tile<kRows, kVectors>(
          [&](int r, int v) { dots[r][v] = Products::start(headers[r]); });
      const std::int64_t end = std::min(k + span, format.depth);
      do {
        add_chunk(dots, lines, x);
        x += kRows * kLowBitChunk;
        k += kLowBitChunk;
      } while (k < end);

      HWY_UNROLL(2)
      for (int v = 0; v < kVectors; ++v) {
        Vector products[kRows];
        HWY_UNROLL(6)
        for (int r = 0; r < kRows; ++r) products[r] = Products::finish(dots[r][v], headers[r]);
        if (panel.zero_points.data != nullptr) {
          const Vector from_middle = load_group_values(panel.zero_points, place + (v * kLanes)) -
                                     splat(format.default_zero_point());
          HWY_UNROLL(6)
          for (int r = 0; r < kRows; ++r)
            products[r] = hn::NegMulAdd(from_middle, splat(headers[r].sum), products[r]);
        }
        const Vector scales = load_group_values(panel.scales, place + (v * kLanes));
        HWY_UNROLL(6)
        for (int r = 0; r < kRows; ++r)
          sums[r][v] = hn::MulAdd(products[r], scales * splat(headers[r].scale), sums[r][v]);
      }
    }
    store_sums(sums, tile);
  }
};

template <class Kernel, int... kIndex>
LowBitMicrokernel routines(const LowBitFormat& format,
                           std::integer_sequence<int, kIndex...> /*indices*/) {
  static constexpr std::array kByHeight = {Kernel::template multiply<kIndex + 1>...};
  return {kHeight, Kernel::packed_row_bytes(format), Kernel::pack, kByHeight.data()};
}

template <int kBits>
LowBitMicrokernel routines_of_width(const LowBitFormat& format, bool int8_activations) {
  constexpr auto kHeights = std::make_integer_sequence<int, kHeight>();
  if (!int8_activations) return routines<FloatKernel<kBits>>(format, kHeights);
#if HWY_TARGET == HWY_AVX2
  if (has_avx_vnni()) return routines<Int8Kernel<kBits, true>>(format, kHeights);
#endif
  return routines<Int8Kernel<kBits, !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3_DL>>(format, kHeights);
}

LowBitMicrokernel choose_routines(const LowBitFormat& format, bool int8_activations) {
  return (format.bits == 4 ? routines_of_width<4> : routines_of_width<8>)(format, int8_activations);
}

std::int64_t width_of_panels() { return kWidth; }

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(choose_routines);
HWY_EXPORT(width_of_panels);

LowBitMicrokernel lowbit_microkernel(const LowBitFormat& format, bool int8_activations) {
  return HWY_DYNAMIC_DISPATCH(choose_routines)(format, int8_activations);
}

std::int64_t lowbit_panel_width() { return HWY_DYNAMIC_DISPATCH(width_of_panels)(); }

}  // namespace opweave::kernels
#endif
