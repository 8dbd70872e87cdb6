// Helpers that the int8 GEMM microkernels share. A word is 4 bytes of the depth, and a line is one
// word for each column of a panel.

#if defined(OW_INT8_MICROKERNEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_INT8_MICROKERNEL_INL
#undef OW_INT8_MICROKERNEL_INL
#else
#define OW_INT8_MICROKERNEL_INL
#endif

#include <cstring>

#include "kernels/cpu/gemm/microkernel-inl.hpp"
#include "kernels/cpu/int8/microkernel.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE::int8_tiles {

using Words = hn::RebindToSigned<Floats>;
using Sums = hn::Vec<Words>;
using Halves = hn::Repartition<std::int16_t, Words>;
using Unsigned = hn::Repartition<std::uint8_t, Words>;
using Signed = hn::Repartition<std::int8_t, Words>;
using tiles::for_each_in_tile;
using tiles::kWidth;

inline constexpr std::int64_t kVectorBytes = kLanes * kBytesInWord;
inline constexpr std::int64_t kLineBytes = kWidth * kBytesInWord;
inline constexpr std::uint8_t kSign = 0x80;

HWY_INLINE Sums broadcast_word(const void* bytes) {
  std::int32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return hn::Set(Words(), word);
}

/// `sum += product`, in assembly because GCC would otherwise issue all of a step's multiplications
/// before any addition, and spill the sums.
HWY_INLINE void add_now(Sums& sum, Sums product) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(product.raw));
#else
  sum += product;
#endif
}

/// Adds to each lane the dot product of its four bytes. For AVX2, this needs `has_avx_vnni`.
HWY_INLINE Sums add_dot_products(Sums sums, hn::Vec<Unsigned> left, hn::Vec<Signed> right) {
#if HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(left.raw), "x"(right.raw));
  return sums;
#else
  return hn::SumOfMulQuadAccumulate(Words(), left, right, sums);
#endif
}

/// A register tile's operands: left rows of `words` words, `pitch` bytes apart, and a panel with a
/// line for each word.
struct Factors {
  const std::byte* left;
  std::int64_t pitch;
  std::int64_t words;
  const std::byte* panel;
  /// What to prefetch, and how many bytes in each step. See `tiles::for_each_tile`.
  const std::byte* upcoming;
  std::int64_t pace;
};

/// Calls `step(sum, left, right)` for each word, and advances the pointers in `f` past those words.
template <int kRows, int kVectors, class Step>
HWY_INLINE void add_products(Sums (&sums)[kRows][kVectors], Factors& f, const Step& step) {
  const std::byte* const end = f.left + (f.words * kBytesInWord);
  do {
    Sums right[kVectors];
    for (int v = 0; v < kVectors; ++v)
      right[v] = hn::LoadU(Words(), reinterpret_cast<const std::int32_t*>(f.panel) + (v * kLanes));
    __builtin_prefetch(f.upcoming, 0, 2);
    if constexpr (kVectors > 2) __builtin_prefetch(f.upcoming + 64, 0, 2);
    for_each_in_tile<kRows, kVectors>(
        [&](int r, int v) { step(sums[r][v], broadcast_word(f.left + (r * f.pitch)), right[v]); });
    f.panel += kLineBytes;
    f.upcoming += f.pace;
  } while ((f.left += kBytesInWord) != end);
}

/// Stores a register tile in rows that are a panel's width apart.
template <int kRows, int kVectors>
HWY_INLINE void store_tile(const Sums (&sums)[kRows][kVectors], std::int32_t* to) {
  for_each_in_tile<kRows, kVectors>(
      [&](int r, int v) { hn::StoreU(sums[r][v], Words(), to + (r * kWidth) + (v * kLanes)); });
}

}  // namespace opweave::kernels::HWY_NAMESPACE::int8_tiles
HWY_AFTER_NAMESPACE();

#endif
