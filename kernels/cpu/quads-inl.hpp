// What the tiles of 8-bit products share.

#if defined(OW_QUADS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_QUADS_INL
#undef OW_QUADS_INL
#else
#define OW_QUADS_INL
#endif

#include <cstring>

#include "kernels/cpu/panel-inl.hpp"
#include "kernels/cpu/quads.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE::quads {

using Words = hn::RebindToSigned<Floats>;
using Sums = hn::Vec<Words>;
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

/// Into rows of a panel's width.
template <int kRows, int kVectors>
HWY_INLINE void store_tile(const Sums (&sums)[kRows][kVectors], std::int32_t* to) {
  for_each_in_tile<kRows, kVectors>(
      [&](int r, int v) { hn::StoreU(sums[r][v], Words(), to + (r * kWidth) + (v * kLanes)); });
}

}  // namespace opweave::kernels::HWY_NAMESPACE::quads
HWY_AFTER_NAMESPACE();

#endif
